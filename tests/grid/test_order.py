"""Readings that come late, twice, or with the wrong date, and clocks that step."""

import numpy as np
import pytest

from monitor.model.readings import Cell
from monitor.model.times import MAX_TIME, SECOND
from tests.grid.streams import DAY, HOUR, T0, build_stream, run_grid

TIME_ERRORS = {"future": DAY, "late": -T0}


@pytest.mark.parametrize("seed", range(5))
def test_disorder_within_the_lateness_does_not_change_the_rows(seed):
    stream, random = build_stream(500), np.random.default_rng(seed)
    result = run_grid(sorted(stream, key=lambda r: r[1] + random.integers(10 * SECOND)))
    assert result == run_grid(stream)


def test_a_reading_past_the_lateness_is_counted():
    stream = build_stream(100)
    stream.insert(3 * 55, stream.pop(3 * 50))
    result = run_grid(stream, lateness="2s")
    assert result.rejected == {"late": 1}
    assert (result.get_cells("a")[50], result.get_values("a")[50]) == (Cell.HELD, 49)
    assert run_grid(stream).is_table(100)


def test_a_late_change_is_not_lost():
    stream = [
        *build_stream(2, "s"),
        *build_stream(55),
        *build_stream([50], "s"),
        *build_stream(range(55, 100)),
    ]
    assert run_grid(stream, lateness="2s", hold="1h").get_values("s")[55:] == [50] * 45


def test_an_incomplete_row_waits_exactly_the_lateness():
    for extra, closed in [(15, 50), (16, 67)]:
        stream = build_stream(50) + build_stream([50], "ab") + build_stream(range(51, 51 + extra))
        assert len(run_grid(stream, finish=False).rows) == closed


def test_two_gateways_that_flush_alternately():
    stream = []
    for start in range(0, 600, 10):
        stream += build_stream(range(start, start + 10), "abc") + build_stream(
            range(start, start + 10), "xy"
        )
    assert run_grid(stream, finish=False).is_table(600, "abcxy")


def test_a_gateway_that_joins_with_a_lag_is_waited_for():
    stream = build_stream(50)
    for row in range(50, 300):
        stream += build_stream([row]) + build_stream([row - 8], "x")
    assert run_grid(stream).get_fresh_values("x")[-240:] == list(range(52, 292))


@pytest.mark.parametrize("period", [10_000, SECOND, HOUR])
@pytest.mark.parametrize("reason", TIME_ERRORS)
@pytest.mark.parametrize("names", ["a", "abc"])
@pytest.mark.parametrize("row", [0, 5, 70, 100])
def test_one_wrong_date_affects_no_other_reading(period, reason, names, row):
    wrong = build_stream(
        [row], names, period, shift=TIME_ERRORS[reason] + 20 * period * (reason == "future")
    )
    if row < 17 and reason == "future":  # Beyond the end of the sample, which may take it in.
        wrong = [(name, time + 100 * period, value) for name, time, value in wrong]
    result = run_grid(
        build_stream(row, period=period) + wrong + build_stream(range(row, 100), period=period)
    )
    assert result.is_table(100)
    assert (result.resumed, result.rejected) == ([], {reason: len(names)})


@pytest.mark.parametrize("time", [-(2**63), -1, MAX_TIME, 2**63 - 1])
def test_a_time_out_of_range_is_rejected(time):
    result = run_grid([("a", time, 1.0), *build_stream(50), ("a", time, 1.0)])
    assert result.is_table(50)
    assert result.rejected == {"bad_time": 2}


@pytest.mark.parametrize("period", [10_000, SECOND, HOUR])
@pytest.mark.parametrize("step", [3 * DAY, 3650 * DAY + 500_001, -3 * DAY - 1, -T0])
def test_a_clock_step_or_gap_loses_nothing_and_adds_no_rows(period, step):
    rows = 13_000 if period < SECOND and step < 0 else 300
    after = build_stream(range(100, rows), period=period, shift=step)
    result = run_grid(build_stream(100, period=period) + after, finish=False)
    assert result.is_table(rows)
    assert result.times[100:] == [time for _, time, _ in after[::3]]
    assert (result.resumed, result.rejected) == ([100], {})


def test_other_values_under_recent_timestamps_are_name_collisions():
    result = run_grid(build_stream(100) + build_stream(range(100, 300), shift=-30 * SECOND))
    assert result.is_table([*range(100), *range(130, 300)])
    assert result.rejected == {"name_collision": 90}


@pytest.mark.parametrize("seconds", [12.3, 30.4, 100.7])
def test_a_short_step_back_loses_nothing(seconds):
    stream = build_stream(200) + build_stream(range(200, 400), shift=-int(seconds * SECOND))
    result = run_grid(stream)
    assert result.is_table(400)
    assert (result.resumed, result.rejected) == ([200], {})


def test_a_temporary_clock_error():
    result = run_grid(
        build_stream(100) + build_stream(range(100, 110), shift=DAY) + build_stream(range(110, 400))
    )
    assert result.is_table(400)
    assert result.resumed == [100, 110]


def test_a_gap_within_the_first_readings():
    rows = [*range(5), *range(200_000, 200_100)]
    result = run_grid(build_stream(rows))
    assert result.is_table(rows)
    assert (result.period, result.resumed) == (SECOND, [5])


@pytest.mark.parametrize("gap", [4, 10, 30, 1000])
def test_a_gap_makes_no_channel_missing(gap):
    rows = [*range(100), *range(100 + gap, 200 + gap)]
    result = run_grid(build_stream(rows))
    assert result.is_table(rows)
    assert result.resumed == [100]


def test_a_gap_within_the_set_hold_is_held():
    result = run_grid(build_stream([*range(100), *range(140, 200)]), hold="1m")
    assert result.get_values("a") == [*range(100), *[99] * 40, *range(140, 200)]
    assert result.resumed == []


def test_a_slow_channel_is_not_held_over_a_weekend():
    stream = [r for row in range(600) for r in build_stream([row], "abc" + "s" * (row % 60 == 0))]
    result = run_grid(stream + build_stream(range(200_000, 200_030)))
    assert result.get_cells("s")[599:] == [Cell.HELD] + [Cell.MISSING] * 30
