import numpy as np
import pytest

from monitor.model.readings import Cell
from monitor.model.times import SECOND
from tests.grid.streams import (
    DAY,
    HOUR,
    T0,
    build_readings,
    build_stream,
    create_grid,
    merge_streams,
    run_grid,
)

SEEDS = range(6)


@pytest.mark.parametrize("period", [100, 10_000, 700_000, SECOND, 180 * SECOND, HOUR, DAY])
def test_regular_data_is_unchanged_and_not_delayed(period):
    result = run_grid(build_stream(200, period=period, shift=123), finish=False)
    assert result.is_table(200)
    assert result.times == [T0 + 123 + row * period for row in range(200)]
    assert (result.period, result.resumed, result.rejected) == (period, [], {})


@pytest.mark.parametrize("rows", [2, 3, 10])
def test_a_stream_shorter_than_the_sample_is_emitted_by_finish(rows):
    assert run_grid(build_stream(rows)).is_table(rows)


@pytest.mark.parametrize("rate", [3, 7, 60])
def test_a_period_that_is_no_whole_number_of_microseconds(rate):
    assert run_grid(build_stream(3000, period=SECOND / rate)).is_table(3000)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("period", [10_000, SECOND, HOUR])
def test_jitter_of_whole_messages_neither_drops_nor_skips(seed, period):
    jitter = np.random.default_rng(seed).uniform(-0.3, 0.3, 1000) * period
    stream = [
        (name, t + int(jitter[int(row)]), row) for name, t, row in build_stream(1000, period=period)
    ]
    result = run_grid(stream)
    assert result.is_table(1000)
    assert result.period == period


@pytest.mark.parametrize("seed", SEEDS)
def test_jitter_of_single_readings_keeps_them_in_their_rows(seed):
    random = np.random.default_rng(seed)
    stream = [
        (name, t + random.integers(-300_000, 300_000), row) for name, t, row in build_stream(1000)
    ]
    assert run_grid(merge_streams(stream)).is_table(1000)


@pytest.mark.parametrize("settings", [{}, {"period": "1s"}])
@pytest.mark.parametrize("drift", [-0.03, -0.0002, 0.0002, 0.03])
def test_a_drifting_clock_is_followed(drift, settings):
    times = T0 + np.cumsum(SECOND * (1 + drift * np.minimum(np.arange(6000) / 500, 1))).astype(int)
    stream = [(name, times[int(row)], row) for name, _, row in build_stream(6000)]
    assert run_grid(stream, **settings).is_table(6000)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("scale", [0.997, 1, 1.003])
def test_a_poll_that_takes_the_whole_period(seed, scale):
    random, names = np.random.default_rng(seed), [f"tag{number:02}" for number in range(20)]
    stream = [
        (
            name,
            T0 + int(scale * SECOND * (row + index / 20 + random.uniform(-0.02, 0.02))),
            float(row),
        )
        for row in range(1000)
        for index, name in enumerate(names)
    ]
    result = run_grid(stream, period="1s")
    assert len(result.rows) <= 1001
    assert all(result.get_fresh_values(name) == list(range(1000)) for name in names)


def test_a_skipped_second_is_held():
    rows = [row for row in range(300) if row % 19 != 7]
    result = run_grid(build_stream(rows))
    assert result.times == [T0 + row * SECOND for row in range(300)]
    assert result.get_fresh_values("a") == rows
    assert set(result.get_cells("a")) == {Cell.FRESH, Cell.HELD}


@pytest.mark.parametrize("rate", [2, 2.5, 9.7, 10, 10.2, 100])
def test_whole_second_timestamps_on_faster_data(rate):
    stream = build_stream(4000, period=SECOND / rate, shift=370_000)
    result = run_grid([(name, t - t % SECOND, row) for name, t, row in stream], finish=False)
    assert result.period == pytest.approx(SECOND / rate, rel=0.05)
    assert result.get_fresh_values("a") == result.get_fresh_values("c") == list(range(4000))
    assert (len(result.rows), result.resumed) == (4000, [])


def test_whole_second_timestamps_with_occasional_collisions():
    stream = build_stream(4000, period=SECOND / 1.04)
    result = run_grid([(name, t - t % SECOND, row) for name, t, row in stream])
    assert all(result.get_values(name)[-3800:] == list(range(200, 4000)) for name in "abc")


def test_a_second_value_for_one_time_is_a_name_collision():
    result = run_grid(
        [*build_stream(50), ("a", T0 + 49 * SECOND, -1.0), *build_stream(range(50, 100))]
    )
    assert result.is_table(100)
    assert result.rejected == {"name_collision": 1}


def test_duplicates_do_not_shorten_the_period():
    result = run_grid([reading for row in range(100) for reading in build_stream([row, row])])
    assert result.is_table(100)
    assert (result.period, result.rejected) == (SECOND, {"duplicate": 300})


def test_slow_channels_are_held_and_delay_nothing():
    slow = build_stream(range(0, 900, 60), "vwxyz")
    result = run_grid(merge_streams(build_stream(900), slow), finish=False)
    assert result.is_table(900)
    assert result.get_values("z")[180:] == [row - row % 60 for row in range(180, 900)]
    assert result.get_fresh_values("z")[-12:] == list(range(180, 900, 60))


def test_one_fast_channel_does_not_set_the_period():
    result = run_grid(
        merge_streams(build_stream(100, "abcdefg"), build_stream(10_000, "v", period=10_000))
    )
    assert result.period == SECOND
    assert result.get_fresh_values("a") == list(range(100))
    assert result.get_cells("v") == [Cell.FRESH] * len(result.rows)


def test_a_set_period_takes_the_latest_reading_of_each_row():
    result = run_grid(build_stream(1000, period=100_000), period="1s")
    assert np.diff(result.get_fresh_values("a")[1:-1]).tolist() == [10] * (len(result.rows) - 3)
    assert result.rejected == {}


@pytest.mark.parametrize("seed", SEEDS)
def test_on_change_data_gets_its_scan_period_and_is_held(seed):
    random = np.random.default_rng(seed)
    stream = [r for r in build_stream(3000, "abcdef") if r[2] == 0 or random.random() < 0.25]
    result = run_grid(stream)
    assert result.period == SECOND
    latest, expected = None, {}
    for name, time, value in stream:
        expected[time] = latest = value if name == "a" else latest
    late_rows = list(zip(result.times, result.get_values("a"), strict=True))[200:]
    assert all(value == expected.get(time, value) is not None for time, value in late_rows)
    assert all(Cell.SILENT not in result.get_cells(name) for name in "abcdef")


def build_colliding_stream(names, period):
    """Two machines, at different levels, send `names` under the same timestamps."""
    stream = []
    for row in range(1000):
        stream += build_stream([row], "abcdef", period)
        stream += [
            (name, time, value + 5000) for name, time, value in build_stream([row], names, period)
        ]
    return stream


@pytest.mark.parametrize("period", [100_000, SECOND, 60 * SECOND])
@pytest.mark.parametrize("names", ["a", "abc", "abcdef"])
def test_a_name_collision_does_not_shorten_the_period(names, period):
    result = run_grid(build_colliding_stream(names, period), finish=True)
    assert result.is_table(1000, "abcdef")
    assert result.rejected == {"name_collision": 1000 * len(names)}


def test_live_rows_are_no_shorter_than_those_of_a_pinned_reference():
    grid = create_grid()
    grid.set_min_period(60 * SECOND)
    assert {rows.period for rows in grid.push_readings(build_readings(build_stream(2000)))} == {
        60 * SECOND
    }
