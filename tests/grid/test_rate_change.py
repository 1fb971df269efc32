"""A lasting change of the sampling interval, on all channels or on one."""

from itertools import groupby

import numpy as np
import pytest

from monitor.model.readings import Cell
from monitor.model.times import SECOND
from tests.grid.streams import (
    HOUR,
    T0,
    Result,
    build_readings,
    build_stream,
    create_grid,
    flatten_blocks,
    merge_streams,
    run_grid,
)


def build_phases(*phases, names="abc"):
    """Each phase is a period in seconds and a count of rows. Each value is its row's number."""
    intervals = np.concatenate([np.full(count, seconds * SECOND) for seconds, count in phases])
    times = T0 + np.cumsum(intervals).astype(int)
    return [(name, int(time), float(row)) for row, time in enumerate(times) for name in names]


def get_periods(result):
    return [period / SECOND for period, _ in groupby(row[1] for row in result.rows)]


@pytest.mark.parametrize(
    ("old", "new"), [(1, 1.5), (1, 2), (1, 10), (60, 600), (1, 3600), (0.01, 1)]
)
def test_a_longer_interval_becomes_the_period_and_loses_nothing(old, new):
    result = run_grid(build_phases((old, 2000), (new, 300)))
    assert get_periods(result) == [old, new]
    assert result.get_fresh_values("a") == list(range(2300))
    assert result.get_values("a")[-200:] == list(range(2100, 2300))
    assert Cell.SILENT not in result.get_cells("a")


@pytest.mark.parametrize(("old", "new"), [(1, 0.7), (2, 1), (600, 60), (60, 1)])
def test_a_shorter_interval_becomes_the_period(old, new):
    result = run_grid(build_phases((old, 2000), (new, 1000)))
    assert get_periods(result) == [old, new]
    assert result.get_values("a")[-300:] == list(range(2700, 3000))
    assert Cell.SILENT not in result.get_cells("a")


def test_a_period_inferred_from_an_idle_machine_is_replaced_early():
    result = run_grid(build_phases((600, 40), (1, 1000)))
    assert get_periods(result) == [600, 1]
    assert result.get_fresh_values("a")[-750:] == list(range(290, 1040))


def test_the_period_follows_any_number_of_changes():
    assert get_periods(run_grid(build_phases(*[(1, 500), (10, 100)] * 5))) == [1, 10] * 5


@pytest.mark.parametrize("seed", range(3))
def test_a_change_is_followed_under_jitter_and_staggered_polls(seed):
    random, stream = np.random.default_rng(seed), []
    for name, time, row in build_phases((1, 500), (10, 300), names="abcde"):
        fraction = "abcde".index(name) / 6 + random.uniform(-0.08, 0.08)
        stream.append((name, time + int(fraction * (1 if row < 500 else 10) * SECOND), row))
    result = run_grid(stream)
    assert get_periods(result) == [1, 10]
    assert result.get_fresh_values("e")[-250:] == list(range(550, 800))


def test_a_change_is_followed_under_whole_second_timestamps():
    stream = build_phases((1, 500), (0.1, 3000), (1, 200))
    result = run_grid([(name, time - time % SECOND, row) for name, time, row in stream])
    assert get_periods(result) == [1, 0.1, 1]


@pytest.mark.parametrize("phase", [(2, 10), (30, 5), (0.01, 500)])
def test_a_brief_change_keeps_the_period(phase):
    assert get_periods(run_grid(build_phases((1, 2000), phase, (1, 200)))) == [1]


@pytest.mark.parametrize("seed", range(3))
def test_readings_at_random_times_keep_the_period(seed):
    random = np.random.default_rng(seed)
    streams = [build_stream(np.cumsum(random.exponential(size=4000)), name) for name in "abc"]
    assert len(get_periods(run_grid(merge_streams(*streams)))) == 1


def test_a_configured_period_is_kept():
    assert get_periods(run_grid(build_phases((1, 200), (10, 200)), period="1s")) == [1]


def test_slow_channels_do_not_set_the_period_while_the_fast_ones_are_silent():
    stream = merge_streams(build_stream(500), build_stream(range(0, 9000, 60), "vwxyz"))
    assert get_periods(run_grid(stream)) == [1]


def test_a_silent_channel_stays_silent_across_a_change():
    stream = merge_streams(build_phases((1, 500), (600, 100)), build_stream(300, "x"))
    cells = run_grid(stream).get_cells("x")
    assert set(cells[cells.index(Cell.SILENT) :]) == {Cell.SILENT}


@pytest.mark.parametrize("interval", [10, 90, 300, 3600])
def test_one_channel_that_slows_down_is_silent_at_most_once(interval):
    end = 500 + 8 * interval
    stream = merge_streams(
        build_stream(end), build_stream([*range(500), *range(500, end, interval)], "x")
    )
    result = run_grid(stream)
    cells = result.get_cells("x")
    assert result.is_table(end)
    assert sum(cell == Cell.SILENT for cell, _ in groupby(cells)) == (interval > 60)
    assert set(cells[501 + 2 * interval :]) == {Cell.FRESH, Cell.HELD}


def test_one_channel_that_speeds_up_does_not_change_the_period():
    fast = build_phases((1, 500), (0.1, 5000), names="x")
    result = run_grid(merge_streams(build_phases((1, 1000)), fast))
    assert result.is_table(1000)
    assert set(result.get_cells("x")) == {Cell.FRESH}


@pytest.mark.parametrize(
    ("old", "new", "period"), [({}, {"period": "5s"}, 5), ({"period": "5s"}, {}, 1)]
)
def test_a_changed_setting_keeps_the_channels_and_the_position(old, new, period):
    grid, restored = create_grid(**old), create_grid(**new)
    grid.push_readings(build_readings(merge_streams(build_stream(1000), build_stream(600, "x"))))
    restored.restore(grid.save())
    result = Result(
        flatten_blocks(restored.push_readings(build_readings(build_stream(range(500, 2000))))), {}
    )
    assert result.period == period * SECOND
    assert min(result.get_fresh_values("a")) >= 990
    assert set(result.get_cells("x")) == {Cell.SILENT}


def test_a_pinned_period_is_not_shortened():
    grid = create_grid()
    grid.set_min_period(HOUR)
    blocks = grid.push_readings(build_readings(build_phases((3600, 50), (60, 3000))))
    assert {rows.period for rows in blocks} == {HOUR}
