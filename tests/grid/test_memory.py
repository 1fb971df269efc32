"""Memory follows the data that is held."""

import tracemalloc

import numpy as np
import pytest

from monitor.config.root import build_config
from monitor.core.engine import Engine
from monitor.grid.buffering import MAX_BUFFERED_READINGS
from monitor.model.readings import Readings
from monitor.model.times import SECOND
from monitor.state.format import serialize_part
from tests.grid.streams import DAY, T0, build_readings, build_stream, create_grid, run_grid


def measure_memory(batches):
    """Return the bytes that a grid holds after `batches`, and their peak."""
    run_grid(build_stream(50))  # Load the kernel first.
    tracemalloc.start()
    grid = create_grid()
    for readings in batches:
        grid.push_readings(readings)
    sizes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return sizes


def test_state_of_a_wide_asset_with_few_rows_is_small():
    names, times = [f"tag-{number}" for number in range(4000)], T0 + SECOND * np.arange(20)
    values, engine = np.random.default_rng(0).normal(size=(20, 4000)), Engine(build_config({}))
    engine.process_batch([Readings.from_table("rig", names, times, values)])
    assert len(serialize_part(engine.save("rig"))) < 50 * 2**20


def test_state_does_not_grow_with_a_channel_that_is_renamed_every_six_rows():
    stream = [
        reading for row in range(2000) for reading in build_stream([row], [*"abc", f"t{row // 6}"])
    ]
    engine = Engine(build_config({}))
    engine.process_batch([build_readings(stream)])
    assert len(serialize_part(engine.save("rig"))) < 10 * 2**20


def test_a_wide_asset():
    names = [f"tag-{number}" for number in range(4000)]
    times = T0 + SECOND * np.arange(20)
    size, peak = measure_memory([Readings.from_table("rig", names, times, np.ones((20, 4000)))])
    assert size < 4000 * 1000
    assert peak < 4000 * 4000


@pytest.mark.parametrize("lifetime", [2, 6, 150])
def test_renamed_channels_do_not_accumulate(lifetime):
    stream = []
    for row in range(1000 * lifetime // 3):
        stream += build_stream([row], [*"abc", f"tag-{row // lifetime}"])
    grid = create_grid()
    blocks = grid.push_readings(build_readings(stream))
    assert max(len(rows.channels) for rows in blocks) < 50 + 3 * 60 // lifetime
    allocations = [rows.values if rows.values.base is None else rows.values.base for rows in blocks]
    assert sum(array.size for array in allocations) < 3 * sum(rows.values.size for rows in blocks)
    assert sum(len(rows.times) for rows in blocks) > len(stream) // 4 - 20


def test_the_buffer_is_bounded_and_released():
    garbage = Readings.from_table("rig", "x", np.full(300_000, T0 + DAY), np.ones((300_000, 1)))
    garbage.time[::2] = T0 - DAY
    batches = [
        build_readings(build_stream(50)),
        *[garbage] * 5,
        build_readings(build_stream(range(50, 99))),
    ]
    size, peak = measure_memory(batches)
    assert size < 100_000
    assert peak < 5 * 24 * MAX_BUFFERED_READINGS
