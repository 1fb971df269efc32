"""Old timestamps: a resend is dropped, and a clock that was set back is followed."""

import numpy as np
import pytest

from monitor.grid.grid import Activity, Stall
from monitor.model.readings import Cell
from monitor.model.times import SECOND
from tests.grid.streams import (
    HOUR,
    T0,
    build_gateway_stream,
    build_readings,
    build_stream,
    create_grid,
    run_grid,
)


@pytest.mark.parametrize("period", [10_000, SECOND, HOUR])
@pytest.mark.parametrize("rewind", [1, 5, 60, 1000, 4321, 5000])
def test_a_rewind_is_never_scored_twice(rewind, period):
    result = run_grid(
        build_stream(5000, period=period) + build_stream(range(5000 - rewind, 5200), period=period)
    )
    assert result.is_table(5200)
    assert (result.resumed, sum(result.rejected.values())) == ([], 3 * rewind)
    assert result.rejected.get("late", 0) <= 15


def test_a_rewind_with_jitter_and_losses():
    random = np.random.default_rng(0)
    stream = [
        (name, time + random.integers(-200_000, 200_000), row)
        for name, time, row in build_stream(3000)
    ]
    resent = [reading for reading in stream[3000:7500] if random.random() > 0.05]
    assert run_grid(stream[:7500] + resent + stream[7500:]).is_table(3000)


def test_a_rewind_with_coarse_timestamps():
    stream = [
        (name, time - time % SECOND, row) for name, time, row in build_stream(9000, period=100_000)
    ]
    result = run_grid(stream[:24_000] + stream[6000:])
    assert result.get_fresh_values("a")[:8000] == list(range(8000))
    assert len(result.rows) < 9020


def test_a_rewind_across_a_gap():
    rows = [*range(2000), *range(200_000, 202_000)]
    assert run_grid(build_stream(rows[:3500]) + build_stream(rows[1700:])).is_table(rows)


def test_a_rewind_to_before_the_first_row_scores_only_the_unseen_rows():
    result = run_grid(build_stream(range(5000, 6000)) + build_stream(6500))
    assert result.is_table([*range(5000, 6000), *range(5000), *range(6000, 6500)])


def test_a_rewind_of_constant_values():
    stream = [(name, time, 1.0) for name, time, _ in build_stream(2000)]
    assert len(run_grid(stream[:4500] + stream[1500:]).rows) == 2000


def test_a_rewind_of_one_gateway_is_not_a_clock_offset():
    stream = build_gateway_stream(6000, lambda row: [row if row < 4000 else row - 1000])
    result = run_grid(stream)
    assert result.is_table(6000)
    assert result.get_fresh_values("x") == list(range(4000))
    assert result.get_cells("x")[-1] == Cell.SILENT


@pytest.mark.parametrize("step", [200 * SECOND, HOUR, 2 * HOUR])
@pytest.mark.parametrize("constant_names", ["", "cdefghij"])
def test_a_step_back_into_scored_time_loses_nothing(step, constant_names):
    names = "ab" + constant_names
    stream = build_stream(5000, names) + build_stream(range(5000, 9000), names, shift=-step)
    stream = [(name, time, 1.0 if name in constant_names else row) for name, time, row in stream]
    result = run_grid(stream)
    assert result.is_table(9000, "ab")
    assert result.rejected == {}


def test_two_sources_that_upload_under_one_name_are_not_repeated_steps():
    stream = []
    for start in range(0, 3000, 300):
        upload = build_stream(range(start, start + 300))
        stream += upload + [(name, time, -1 - row) for name, time, row in upload]
    result = run_grid(stream)
    assert len(result.resumed) == 1
    assert result.rejected["name_collision"] >= 5000


def get_markers(grid, stream):
    return [
        update
        for update in grid.process_readings(build_readings(stream))
        if isinstance(update, Activity | Stall)
    ]


@pytest.mark.parametrize(
    "stream",
    [
        build_stream([1999] * 500),
        build_stream(range(1000, 2000)),
        build_stream([0], shift=-T0),
        [("a", 2**63 - 1, 1.0)],
    ],
)
def test_a_rejected_reading_is_no_activity(stream):
    grid = create_grid()
    assert get_markers(grid, build_stream(2000)) == [Activity(T0)]
    assert get_markers(grid, stream) == []
    assert get_markers(grid, build_stream([2000])) == [Activity(T0 + 2000 * SECOND)]


def test_the_first_reading_after_an_outage_is_activity_but_its_duplicate_is_not():
    grid = create_grid()
    grid.push_readings(build_readings(build_stream(100)))
    assert get_markers(grid, build_stream([9000])) == [Activity(T0 + 9000 * SECOND)]
    assert get_markers(grid, build_stream([9000])) == []


@pytest.mark.parametrize("stuck_time", [T0 + 99 * SECOND, 0])
def test_changing_values_under_one_timestamp_are_a_stall(stuck_time):
    grid = create_grid()
    stuck = [(name, stuck_time, row) for name, _, row in build_stream(range(100, 400))]
    markers = get_markers(grid, build_stream(100) + stuck + build_stream(range(400, 500)))
    assert markers == [
        Activity(T0),
        Stall(T0 + 99 * SECOND, 60 * SECOND),
        Activity(T0 + 400 * SECOND),
    ]
    assert grid.rejected["name_collision"] >= 897


def test_one_stuck_gateway_is_silent_and_does_not_stall_the_asset():
    stream = [
        (name, min(time, T0 + 200 * SECOND) if name in "xy" else time, row)
        for name, time, row in build_stream(1000, "abcxy")
    ]
    assert get_markers(create_grid(), stream) == [Activity(T0)]
    result = run_grid(stream)
    assert result.is_table(1000)
    assert result.get_cells("x")[-1] == Cell.SILENT
