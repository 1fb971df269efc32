"""Coupled signals with known faults, and an engine to run them through."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from monitor.config.root import build_config
from monitor.core.engine import Engine
from monitor.model.readings import Readings
from monitor.model.times import SECOND, from_datetime
from monitor.sources.faults import Baseline, Fault, inject_fault
from tests.process_data import round_trip_state

ONSET = 3000
ASSET = "rig"


def create_names(count):
    return tuple(f"c{number}" for number in range(count))


def generate_causes(row_count, count=1, seed=0, memory=0.95):
    shocks = np.random.default_rng(seed).normal(size=(row_count + 1000, count))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)[1000:]


def generate_coupled(row_count=4400, channels=8, causes=2, seed=0, memory=0.95):
    """Channel i follows cause i % causes, with a scale, a level and noise of its own."""
    random = np.random.default_rng(seed + 1000)
    hidden = generate_causes(row_count, causes, seed, memory)[:, np.arange(channels) % causes]
    signals = hidden + random.normal(0, 0.1, hidden.shape)
    return signals * random.uniform(1, 5, channels) + random.uniform(50, 200, channels)


def create_fault(kind, channel="c0", start=ONSET, **options):
    return Fault(kind, channel, start, **options)


def inject_faults(table, *faults):
    table = table.copy()
    for fault in faults:
        inject_fault(
            fault,
            create_names(table.shape[1]),
            table,
            Baseline.from_healthy_rows(table[: fault.start]),
        )
    return table


@dataclass
class Alert:
    event: object
    fired: int
    resolved: float = np.inf
    resolution: str | None = None

    @property
    def channel(self):
        return self.event.channel

    @property
    def kind(self):
        return self.event.kind


class EngineDriver:
    """One asset, fed in order. `events` collects all that its engine has emitted."""

    def __init__(self, period=1, **settings):
        self.period, self.settings = int(period * SECOND), settings
        self.engine = Engine(build_config(settings))
        self.row, self.events = 0, []

    def create_readings(self, table, first_row, names=None):
        times = (first_row + np.arange(len(table))) * self.period
        return Readings.from_table(ASSET, names or create_names(table.shape[1]), times, table)

    def push_rows(self, table, names=None):
        self.events += self.engine.process_batch(
            [self.create_readings(table, self.row, names)]
        ).events
        self.row += len(table)
        return self

    def push_until(self, table, row=None):
        return self.push_rows(table[self.row : row])

    def pin_reference(self, table):
        starts = range(0, len(table), 20_000)
        parts = (self.create_readings(table[row : row + 20_000], row) for row in starts)
        self.engine.pin_reference(ASSET, parts)
        self.row = len(table)
        return self

    def apply_action(self, action, **fields):
        output = self.engine.apply_action(action(asset=ASSET, **fields))
        self.events += output.events
        return output

    def restart_engine(self, **settings):
        """Resume from a checkpoint's bytes, with `settings` if any are given."""
        state, _ = round_trip_state(self.engine.save(ASSET))
        self.settings = settings or self.settings
        self.engine = Engine(build_config(self.settings))
        self.events += self.engine.restore(ASSET, state).events
        return self

    @property
    def snapshot(self):
        return self.engine.get_snapshot(ASSET)

    @property
    def alerts(self):
        alerts = {}
        for event in self.events:
            row = from_datetime(event.time) // self.period
            if event.status == "firing":
                assert event.id not in alerts
                alerts[event.id] = Alert(event, row)
            else:
                assert alerts[event.id].resolution is None
                alerts[event.id].resolved, alerts[event.id].resolution = row, event.resolution
        return list(alerts.values())

    @property
    def outcomes(self):
        return [(alert.channel, alert.resolution) for alert in self.alerts]


def find_alerts(table, period=1, **settings):
    return EngineDriver(period, **settings).push_rows(table).alerts


def find_outcomes(table, period=1, **settings):
    return EngineDriver(period, **settings).push_rows(table).outcomes
