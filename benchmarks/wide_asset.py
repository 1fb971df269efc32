"""One asset of 2,000 channels at 100 Hz, through the whole core: does one core keep up?"""

import argparse
import resource
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import create_parser, format_against_target, print_table
from monitor.config.root import build_config
from monitor.core.engine import Engine
from monitor.core.warm import warm_kernels
from monitor.grid.grid import Grid
from monitor.model.readings import Readings
from monitor.model.times import SECOND
from monitor.sources.simulator import Fault, Plant

RATE, BATCH_ROWS = 100, 10
FULL_WINDOWS, TIMED_ROWS = 2600, 1200
ASSET = "pump-1"
CONFIG = build_config({})
RANDOM = np.random.default_rng(0)


def add_jitter_and_loss(readings: Readings) -> Readings:
    """Add jitter to each reading's time, and drop one reading in 1,000."""
    jitter = RANDOM.integers(-2000, 2000, len(readings))
    kept = np.flatnonzero(RANDOM.random(len(readings)) > 0.001)
    jittered = replace(readings, time=readings.time + jitter)
    return jittered.select_indexes(kept[np.argsort(jittered.time[kept], kind="stable")])


def measure_call(job: Callable[[Readings], object], readings: Readings) -> float:
    start = time.process_time()
    job(readings)
    return time.process_time() - start


def measure_case(
    channels: int, transform: Callable[[Readings], Readings], faults: list[Fault]
) -> list[object]:
    plant = Plant(1, channels, period=SECOND // RATE, faults={ASSET: faults})
    engine, grid = Engine(CONFIG, threads=1), Grid(CONFIG.grid, CONFIG.bounds)
    seconds, events = [], []
    for (original,) in plant.iterate_batches(BATCH_ROWS, FULL_WINDOWS + TIMED_ROWS):
        readings = transform(original)
        scoring = measure_call(
            lambda batch: events.extend(engine.process_batch([batch]).events), readings
        )
        seconds.append((scoring, measure_call(grid.push_readings, readings)))
    core, grid_seconds = np.array(seconds[-TIMED_ROWS // BATCH_ROWS :]).T
    alerting_channels = [event.channel or ASSET for event in events if event.status == "firing"]
    return [
        format_against_target(TIMED_ROWS / RATE / core.sum(), 1),
        1e3 * core.max(),
        1e9 * grid_seconds.sum() / (TIMED_ROWS * channels),
        ", ".join(alerting_channels) or "none",
    ]


def main(arguments: argparse.Namespace) -> None:
    channels = 200 if arguments.quick else 2000
    fault = Fault("offset", "pressure", FULL_WINDOWS + 100, rows=TIMED_ROWS)
    cases = {
        "whole rows": (lambda readings: readings, []),
        "whole rows, one faulty sensor": (lambda readings: readings, [fault]),
        "jitter and losses": (add_jitter_and_loss, []),
    }
    with threadpool_limits(1):
        warm_kernels(CONFIG)
        rows = [[name, *measure_case(channels, *case)] for name, case in cases.items()]
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    print_table(
        f"One asset of {channels:,} channels at {RATE} Hz, decoding aside (peak {memory:,.0f} MiB)",
        ["Input", "Faster than real time", "Slowest batch, ms", "Grid, ns a reading", "Alerts"],
        rows,
    )


if __name__ == "__main__":
    main(create_parser(__doc__).parse_args())
