"""A second gateway, with channels x and y, whose clock is wrong or whose readings are delayed."""

from itertools import groupby

import numpy as np
import pytest

from monitor.config.root import build_config
from monitor.core.engine import Engine
from monitor.model.readings import Cell
from monitor.model.times import SECOND
from tests.grid.streams import (
    DAY,
    HOUR,
    T0,
    build_gateway_stream,
    build_readings,
    build_stream,
    run_grid,
)

OFFSETS = [-T0, -DAY, -HOUR, -20 * SECOND - 300_000, 20 * SECOND, HOUR + 400_000, 400 * DAY]


def send_current_row(row):
    return [row]


def is_aligned(result, row_count):
    """Return whether the last rows hold fresh readings that both gateways took together."""
    cells = result.get_cells("x")[-row_count:] + result.get_cells("a")[-row_count:]
    is_equal = result.get_values("x")[-row_count:] == result.get_values("a")[-row_count:]
    return is_equal and set(cells) == {Cell.FRESH}


def count_silences(result, name):
    return sum(cell == Cell.SILENT for cell, _ in groupby(result.get_cells(name)))


@pytest.mark.parametrize("offset", OFFSETS)
def test_a_clock_that_is_wrong_from_the_start_is_corrected(offset):
    stream = build_gateway_stream(400, send_current_row, offset)
    result, engine = run_grid(stream), Engine(build_config({}))
    assert result.is_table(400)
    assert is_aligned(result, 320)
    assert result.times == [T0 + row * SECOND for row in range(400)]
    readings = build_readings(stream)
    engine.process_batch([readings])
    assert engine.get_snapshot(readings.asset).clock_offsets == {"x": -offset, "y": -offset}


@pytest.mark.parametrize("names", [("abc", "xy"), ("ab", "xy"), ("abcdefg", "x"), ("a", "xyz")])
@pytest.mark.parametrize("offset", OFFSETS)
def test_a_clock_that_steps_and_returns_keeps_its_alignment(offset, names):
    stream = build_gateway_stream(
        5000, send_current_row, lambda row: offset * (4000 <= row < 4500), names=names
    )
    during, after = run_grid(stream[: 4500 * len("".join(names))]), run_grid(stream)
    assert is_aligned(during, 300)
    assert is_aligned(after, 300)
    assert count_silences(after, "x") == count_silences(after, "a") == 0
    assert after.times[-1] == T0 + 4999 * SECOND


@pytest.mark.parametrize(
    ("period", "offset"),
    [(50_000, -20 * SECOND), (60 * SECOND, -HOUR), (600 * SECOND, DAY), (HOUR, -DAY)],
)
def test_a_clock_step_at_other_periods(period, offset):
    stream = build_gateway_stream(
        3000, send_current_row, lambda row: offset * (row >= 1500), period
    )
    result = run_grid(stream)
    assert is_aligned(result, 800)
    assert count_silences(result, "x") == 0


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize(
    ("period", "rows"), [(1, -14), (1, -8), (1, 3), (1, 8), (900, -4), (900, 4)]
)
def test_a_step_within_the_lateness_keeps_the_alignment(period, rows, is_first):
    period *= SECOND
    stream = build_gateway_stream(
        900, send_current_row, lambda row: rows * period * (300 <= row < 600), period
    )
    if is_first:
        stream = sorted(stream, key=lambda reading: (reading[2], reading[0] in "abc"))
    assert is_aligned(run_grid(stream[: 5 * 600]), 270)
    assert is_aligned(run_grid(stream), 270)


@pytest.mark.parametrize("resends", [False, True])
def test_a_short_outage_or_resend_of_one_gateway_is_no_step(resends):
    def get_rows(row):
        return [row - 8 * (row >= 300)] if resends else [row] * (not 300 <= row < 308)

    assert is_aligned(run_grid(build_gateway_stream(600, get_rows), finish=False), 250)


@pytest.mark.parametrize("seed", range(3))
def test_an_offset_is_estimated_under_jitter(seed):
    random = np.random.default_rng(seed)
    stream = build_gateway_stream(1000, send_current_row, -HOUR)
    stream = [(name, time + random.integers(-200_000, 200_000), row) for name, time, row in stream]
    result = run_grid(stream)
    assert result.get_fresh_values("a") == list(range(1000))
    assert result.get_fresh_values("x")[-900:] == list(range(100, 1000))


@pytest.mark.parametrize("drift", [-0.004, 0.004])
def test_a_drifting_clock_stays_within_the_lateness(drift):
    result = run_grid(
        build_gateway_stream(12_000, send_current_row, lambda row: int(drift * row * SECOND))
    )
    pairs = zip(result.get_values("a"), result.get_values("x"), strict=True)
    assert max(abs(first - second) for first, second in pairs if first and second) <= 20
    assert min(len(result.get_fresh_values(name)) for name in "ax") > 11_700
    assert count_silences(result, "x") == count_silences(result, "a") == 0


def test_a_channel_sent_on_change_adopts_the_offset_of_its_gateway():
    stream = build_gateway_stream(2000, send_current_row, lambda row: HOUR * (row >= 1000))
    changes = [*np.flatnonzero(np.random.default_rng(0).random(1000) < 0.2), 1500]
    result = run_grid([reading for reading in stream if reading[0] != "y" or reading[2] in changes])
    assert result.get_values("y")[1500:] == [1500] * 500


def test_a_clock_that_stopped_during_an_outage_is_corrected():
    stream = build_gateway_stream(
        4000,
        lambda row: [] if 500 <= row < 3000 else [row],
        lambda row: -2500 * SECOND * (row >= 3000),
    )
    assert is_aligned(run_grid(stream), 900)


@pytest.mark.parametrize("delay", [20, 40, 600])
def test_a_constant_delay_is_waited_for_and_not_shifted(delay):
    def get_rows(row):
        return [row] if row < 500 else [row - delay] * (row >= 500 + delay)

    result = run_grid(build_gateway_stream(3000, get_rows), finish=False)
    assert is_aligned(result, 1000)
    assert result.get_fresh_values("a") == list(range(len(result.rows)))


@pytest.mark.parametrize("names", [("abc", "xy"), ("a", "xyz")])
@pytest.mark.parametrize("speed", [1.25, 2, 10, 5000])
def test_a_backlog_neither_delays_nor_repeats_the_other_gateway(speed, names):
    def count_sent(row):
        return row if row < 500 else max(500, min(row, int(500 + speed * (row - 4500))))

    end = int(4500 + 4000 / (speed - 1)) + 200
    stream = build_gateway_stream(
        end, lambda row: range(count_sent(row), count_sent(row + 1)), names=names
    )
    result = run_grid(stream)
    assert result.is_table(end, "a")
    assert (result.resumed, count_silences(result, "x")) == ([], 1)
    assert is_aligned(result, 150)
    assert (
        len(run_grid(stream[: len(stream) // 2], finish=False).rows)
        >= stream[len(stream) // 2 - 20][2] - 20
    )


def test_a_live_gateway_does_not_wait_for_the_backlog_of_a_common_outage():
    stream = build_stream(500, "abcxy") + build_gateway_stream(
        range(4500, 9000),
        lambda row: range(2 * row - 8500, 2 * row - 8498) if row < 8499 else [row - 1],
    )
    result = run_grid(stream)
    assert result.get_fresh_values("a")[-4400:] == list(range(4600, 9000))
    assert result.get_fresh_values("x")[-400:] == list(range(8599, 8999))


@pytest.mark.parametrize("offset", [0, -DAY])
@pytest.mark.parametrize(("interval", "max_silences"), [(20, 0), (75, 0), (600, 0), (2000, 1)])
def test_rows_wait_for_a_gateway_that_uploads_in_bursts(interval, max_silences, offset):
    def get_rows(row):
        return range(row + 1 - interval, row + 1) if (row + 1) % interval == 0 else []

    result = run_grid(build_gateway_stream(14 * interval, get_rows, offset))
    assert result.is_table(14 * interval)
    assert is_aligned(result, 3 * interval)
    assert count_silences(result, "x") <= max_silences


def test_two_gateways_that_upload_in_bursts_in_any_order():
    random, stream = np.random.default_rng(0), []
    for start in range(0, 1500, 75):
        for names in random.permutation(["abc", "xy"]):
            stream += build_stream(range(start, start + 75), str(names))
    result = run_grid(stream)
    assert is_aligned(result, 1400)
    assert count_silences(result, "x") == count_silences(result, "a") == 0


def test_the_lateness_returns_to_its_default_after_one_burst():
    def get_rows(row):
        return range(200, 301) if row == 300 else [row] * (row < 200 or 300 < row < 1000)

    assert len(run_grid(build_gateway_stream(1020, get_rows), finish=False).rows) == 1020


def test_a_configured_lateness_is_not_extended():
    def get_rows(row):
        return range(row - 74, row + 1) if row % 75 == 74 else []

    result = run_grid(build_gateway_stream(750, get_rows), lateness="10s")
    assert len(result.get_fresh_values("x")) < 200
