"""A simulated pump's readings, with helpers to alter their times and to summarize events."""

from dataclasses import replace

import numpy as np

from monitor.config.root import build_config
from monitor.core.engine import Engine
from monitor.model.readings import Readings
from monitor.model.times import SECOND, from_datetime
from monitor.sources.simulator import START, Plant

PUMP = "pump-1"


def create_engine(threads=None, **document):
    return Engine(build_config(document), threads=threads)


def generate_pump_readings(rows, *faults):
    return Plant(1, faults={PUMP: faults}).read_batch(rows)[0]


def get_rows(readings):
    return (readings.time - START) // SECOND


def match_channels(readings, *names):
    return np.isin(readings.channel, [readings.names.index(name) for name in names])


def shift_times(readings, is_shifted, offset):
    return replace(readings, time=readings.time + offset * is_shifted)


def generate_steady_readings(asset, rows, start=0):
    """Return the readings of a small, healthy asset."""
    at = np.arange(start, start + rows)
    return Readings.from_table(asset, "ab", START + SECOND * at, np.sin(at / 9)[:, None] * [1, 2])


def summarize_events(events):
    return [(event.status, event.channel, event.kind) for event in events]


def get_alerted_channels(events):
    return [event.channel for event in events if event.status == "firing"]


def get_event_row(event):
    return (from_datetime(event.time) - START) // SECOND
