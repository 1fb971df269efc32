"""Holds, silence, and channels that come and go."""

from math import inf, nan

import numpy as np
import pytest

from monitor.config.root import build_config
from monitor.grid.grid import Grid
from monitor.model.readings import Cell
from monitor.model.times import SECOND
from tests.grid.streams import (
    ABSENT,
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

FRESH, HELD, MISSING, SILENT = Cell
MINUTE = 60 * SECOND


def test_a_stopped_channel_is_held_then_missing_then_silent():
    result = run_grid(build_stream(100, "abcx") + build_stream(range(100, 300)), finish=False)
    assert result.is_table(300)
    assert result.get_cells("x") == [FRESH] * 100 + [HELD] * 3 + [MISSING] * 56 + [SILENT] * 141


@pytest.mark.parametrize(
    ("period", "settings", "rows"),
    [
        (HOUR, {}, 10),
        (10_000, {}, 6000),
        (SECOND, {"silence": "20s"}, 20),
        (SECOND, {"hold": "5m"}, 301),
    ],
)
def test_silence_timeout(period, settings, rows):
    stream = build_stream(100, "ax", period) + build_stream(range(100, 120 + rows), "a", period)
    assert run_grid(stream, **settings).get_cells("x").index(SILENT) == 99 + rows


def test_a_changed_silence_timeout_applies_to_steady_channels():
    grid, restored = create_grid(), create_grid(silence="10m")
    grid.push_readings(build_readings(build_stream(100, "ax")))
    restored.restore(grid.save())
    stream = build_stream(range(100, 200), "ax") + build_stream(range(200, 900), "a")
    result = Result(flatten_blocks(restored.push_readings(build_readings(stream))), {})
    assert result.get_cells("x").index(SILENT) == 699


@pytest.mark.parametrize("names", ["xabc", "abcx"])
def test_a_silent_channel_recovers(names):
    result = run_grid(
        build_stream(100, names)
        + build_stream(range(100, 300))
        + build_stream(range(300, 400), names)
    )
    assert result.get_cells("x")[301:] == [FRESH] * 99
    assert result.rejected == {}


def test_one_outage_does_not_extend_the_hold():
    stream = merge_streams(build_stream(2000), build_stream([*range(100), *range(1500, 1503)], "x"))
    assert run_grid(stream).get_cells("x")[1503:].count(HELD) <= 6


def draw_change_rows(rows):
    return np.flatnonzero(np.random.default_rng(0).random(rows) < 0.4).tolist()


def get_tag_cells(tag, rows, **settings):
    return run_grid(merge_streams(build_stream(rows, "a"), tag), **settings).get_cells("x")


def test_a_channel_sent_on_change_is_held_through_its_first_idle_period():
    assert set(get_tag_cells(build_stream(draw_change_rows(1500), "x"), 9000)[100:]) == {
        FRESH,
        HELD,
    }


def run_on_change_tags(row_count, idle_spans):
    """Run a periodic channel and six that are sent on change, except in their `idle_spans`."""
    streams = [build_stream(row_count, "p", MINUTE)]
    for seed, name in enumerate("abcdex"):
        is_sent = np.random.default_rng(seed).random(row_count) < 0.4
        for start, stop in idle_spans.get(name, ()):
            is_sent[start:stop] = False
        streams.append(build_stream(np.flatnonzero(is_sent).tolist(), name, MINUTE))
    return run_grid(merge_streams(*streams), period="1m")


def test_a_channel_sent_on_change_that_alone_stops_is_silent_within_hours():
    result = run_on_change_tags(1500, {"x": [(1000, 1500)]})
    assert 1060 <= result.get_cells("x").index(SILENT) <= 1200
    assert not any(SILENT in result.get_cells(name) for name in "abcde")


@pytest.mark.parametrize("names", ["ex", "abcdex"])
def test_channels_sent_on_change_that_are_idle_together_are_held(names):
    result = run_on_change_tags(4000, dict.fromkeys(names, ((1000, 3900),)))
    assert set(result.get_cells("x")[100:]) == {FRESH, HELD}


def test_a_channel_that_is_often_idle_alone_is_silent_only_once():
    result = run_on_change_tags(4000, {"x": [(start, start + 400) for start in (1000, 2000, 3000)]})
    cells = result.get_cells("x")
    assert (SILENT in cells[:1400], SILENT in cells[1420:]) == (True, False)


def test_a_silent_channel_does_not_hide_the_next_one():
    result = run_on_change_tags(2000, {"x": [(1000, 2000)], "a": [(1500, 2000)]})
    assert result.get_cells("a")[-1] == result.get_cells("x")[-1] == SILENT


@pytest.mark.parametrize("settings", [{"silence": "5m"}, {"hold": "5m"}, {"retire": "2h"}])
def test_a_channel_sent_on_change_is_silent_after_its_hold(settings):
    assert get_tag_cells(build_stream(draw_change_rows(1500), "x"), 6000, **settings)[-1] == SILENT


def test_a_channel_sent_on_change_that_reports_bad_quality_is_soon_silent():
    cells = get_tag_cells(
        [*build_stream(draw_change_rows(1500), "x"), ("x", T0 + 3000 * SECOND, nan)], 4000
    )
    assert cells[2999:3060] == [HELD] + [MISSING] * 60
    assert cells[3600] == SILENT


def test_a_channel_that_repeats_values_at_irregular_times_is_not_sent_on_change():
    tag = [(name, time, row // 20) for name, time, row in build_stream(draw_change_rows(1500), "x")]
    assert get_tag_cells(tag, 2100)[-1] == SILENT


def test_a_channel_that_changes_every_scan_and_pauses_is_silent_only_twice():
    cells = get_tag_cells(
        build_stream([row for row in range(9000) if row % 2000 < 1000], "x"), 9900
    )
    assert [cells[row] for row in range(1899, 9900, 2000)] == [SILENT] * 2 + [HELD] * 3


@pytest.mark.parametrize(("period", "lost"), [(1, 0), (1, 0.1), (1.5, 0), (2.5, 0.05)])
def test_a_noisy_polled_channel_that_stops_is_silent_despite_earlier_outages(period, lost):
    random = np.random.default_rng(0)
    rows = [row for row in np.arange(0, 9000, period) if row > 4000 or row % 1000 < 800]
    tag = [(name, time, random.normal(50, 0.5)) for name, time, _ in build_stream(rows, "x")]
    cells = get_tag_cells([reading for reading in tag if random.random() >= lost], 9500)
    assert cells[9070 if period == 1 and not lost else -1] == SILENT


def test_messages_at_irregular_times_stay_complete_and_a_stopped_channel_is_silent():
    rows = np.flatnonzero(np.random.default_rng(0).random(1200) < 0.7).tolist()
    result = run_grid(build_stream(rows[:600], "abcx") + build_stream(rows[600:]))
    assert result.get_fresh_values("a") == result.get_fresh_values("c") == rows
    assert result.get_cells("x")[-200:] == [SILENT] * 200


@pytest.mark.parametrize("unusable", [nan, inf])
def test_an_unusable_reading_ends_a_hold(unusable):
    stream = merge_streams(
        build_stream(100), build_stream([0], "s"), [("s", T0 + 40 * SECOND, unusable)]
    )
    assert run_grid(stream, hold="1h").get_cells("s")[39:] == [HELD] + [MISSING] * 60


def test_lasting_bad_quality_is_silence():
    stream = [
        (name, t, nan if name == "a" and row >= 100 else row) for name, t, row in build_stream(200)
    ]
    assert run_grid(stream).get_cells("a") == [FRESH] * 100 + [MISSING] * 59 + [SILENT] * 41


def test_a_tag_that_is_never_a_number_is_no_channel():
    stream = [(name, t, nan if name == "m" else row) for name, t, row in build_stream(100, "abcm")]
    result = run_grid(stream, finish=False)
    assert result.is_table(100)
    assert set(result.get_cells("m")) == {ABSENT}


def test_holds_by_name():
    stream = merge_streams(
        build_stream(200), build_stream([0], ["set[1]", "set_b"]), build_stream(50, "x")
    )
    result = run_grid(stream, holds={"set[1]": "100s", "set*": "1d"})
    assert result.get_cells("set[1]").count(HELD) == 100
    assert result.get_cells("set_b").count(HELD) == 199
    assert result.get_cells("x").count(HELD) == 3


@pytest.mark.parametrize(
    ("rows", "settings", "cell"),
    [
        ([0, 1, 2, 3, 5, 6, 12, 13, 20, 22, 29], {}, HELD),
        ([29], {}, HELD),
        (range(30), {"hold": "1m"}, HELD),
        (range(30), {}, SILENT),
    ],
)
def test_a_resent_reading_renews_the_hold_unless_the_channel_is_periodic(rows, settings, cell):
    stream = merge_streams(build_stream(30), build_stream(rows, "x"))
    for row in range(30, 3000):
        stream += build_stream([row]) + build_stream([29], "x") * (row % 30 == 0)
    assert set(run_grid(stream, **settings).get_cells("x")[300:]) == {cell}


def test_a_channel_that_has_changed_only_a_few_times_is_held():
    cells = get_tag_cells(build_stream([0, 40, 55, 300, 320], "x"), 20_000)
    assert set(cells[321:]) == {HELD}


def test_the_required_channel_is_a_column_from_its_only_reading():
    config = build_config({})
    grid = Grid(config.grid, config.bounds, "on")
    stream = build_stream([0], ["on", "other"], HOUR) + build_stream(300, period=HOUR)
    assert {rows.channels for rows in grid.push_readings(build_readings(stream))} == {
        ("a", "b", "c", "on")
    }


@pytest.mark.parametrize(("reading_count", "cell"), [(300, SILENT), (20, ABSENT)])
def test_only_a_short_lived_channel_expires_by_default(reading_count, cell):
    stream = merge_streams(build_stream(2000, "a", HOUR), build_stream(reading_count, "x", HOUR))
    assert run_grid(stream).get_cells("x")[-1] == cell


def test_retire_channel_removes_the_column_until_it_reports_again():
    grid = create_grid()
    grid.push_readings(build_readings(build_stream(200, "abcx") + build_stream(range(200, 300))))
    assert (grid.retire_channel("x"), grid.retire_channel("x")) == (True, False)
    stream = build_stream(range(300, 400)) + build_stream(range(400, 500), "abcx")
    result = Result(flatten_blocks(grid.push_readings(build_readings(stream))), grid.rejected)
    assert result.is_table(range(300, 500))
    assert result.get_cells("x") == [ABSENT] * 101 + [FRESH] * 99


@pytest.mark.parametrize("names", ["0abc", "abc0"])
def test_a_new_channel_joins_at_its_second_reading(names):
    result = run_grid(build_stream(100) + build_stream(range(100, 200), names), finish=False)
    assert result.is_table(200)
    assert result.get_cells("0") == [ABSENT] * 101 + [FRESH] * 99
    assert list(result.rows[-1][3]) == ["0", "a", "b", "c"]


def test_a_channel_retires_and_another_takes_its_slot():
    stream = (
        build_stream(100, "abcx")
        + build_stream(range(100, 500))
        + build_stream(range(500, 600), "abcy")
    )
    result = run_grid(stream, retire="5m", bounds={"channels_per_asset": 4})
    assert result.is_table(600)
    assert result.get_cells("x")[399:] == [SILENT] + [ABSENT] * 200
    assert (result.get_fresh_values("y"), result.rejected) == (list(range(501, 600)), {})


def test_channels_past_the_bound_are_counted():
    result = run_grid(build_stream(100, "abcde"), bounds={"channels_per_asset": 3})
    assert result.is_table(100)
    assert result.rejected == {"too_many_channels": 200}


def test_a_long_name_is_counted():
    result = run_grid(build_stream(100, ["a", "b" * 600]))
    assert (list(result.rows[-1][3]), result.rejected) == (["a"], {"name_too_long": 100})


def test_a_flood_of_names_never_reaches_the_rows():
    grid, blocks = create_grid(bounds={"channels_per_asset": 50}), []
    for row in range(300):
        unused = [f"unused-{row}-{number}" for number in range(100)] * (50 <= row < 200)
        blocks += grid.push_readings(
            build_readings(build_stream([row], [*unused, *"abc", *"n" * (row >= 210)]))
        )
    result = Result(flatten_blocks(blocks), grid.rejected)
    assert result.is_table(300)
    assert {name for row in result.rows for name in row[3]} == set("abcn")
    assert result.get_fresh_values("n")[-50:] == list(range(250, 300))
    assert len(grid.save()["registry"]["slots"]) <= 50


def test_an_earlier_flood_of_names_does_not_block_real_channels():
    unused = build_stream([0], [f"unused-{number}" for number in range(100)])
    result = run_grid(unused + build_stream(1000), bounds={"channels_per_asset": 50})
    assert result.period == SECOND
    assert result.get_fresh_values("a")[-500:] == list(range(500, 1000))


def test_a_flood_of_names_does_not_evict_an_established_channel():
    stream = build_stream(200, "abcx") + build_stream(range(200, 400))
    for row in range(400, 500):
        stream += build_stream([row], [*(f"unused-{row}-{number}" for number in range(9)), *"abc"])
    assert run_grid(stream, bounds={"channels_per_asset": 20}).get_cells("x")[-1] == SILENT


def test_at_the_bound_a_new_channel_replaces_a_silent_one():
    stream = build_stream(200, "abcx") + build_stream(range(200, 600), "abcy")
    result = run_grid(stream, bounds={"channels_per_asset": 4})
    assert (result.get_cells("x")[-1], result.get_cells("y")[-1]) == (ABSENT, FRESH)
