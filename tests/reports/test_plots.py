import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from monitor.model.times import SECOND
from monitor.reports import formatting
from monitor.reports.axes import MAX_VALUE, build_row_axis, build_time_axis, build_value_axis
from monitor.reports.plots import (
    BIN_COUNT,
    COLUMN_COUNT,
    VIEW_SIZE,
    count_bins,
    draw_line,
    select_extremes,
)
from monitor.reports.timeline import PeakScores, draw_timeline
from tests.web.samples import START


@given(arrays(np.float64, st.integers(0, 20), elements=st.floats()))
def test_any_values_fit_their_axis(values):
    axis = build_value_axis(values, max_ticks=3)
    finite = values[np.isfinite(values)].clip(-MAX_VALUE, MAX_VALUE)
    assert ((axis.knots[0] < finite) & (finite < axis.knots[-1])).all()
    if len(finite) and np.ptp(finite) > 1e-9 * np.abs(finite).max() + 1e-200:
        assert np.ptp(axis.to_position(finite)) > 0.8
    labels = [tick.label for tick in axis.ticks]
    assert len(set(labels)) == len(labels)
    assert len(labels) >= 2 or not np.isfinite(values).any()


def test_small_changes_of_a_large_value_have_relative_labels():
    axis = build_value_axis(np.array([1e9 + 99, 1e9 + 101]))
    assert [tick.label for tick in axis.ticks] == ["+0", "+0.5", "+1", "+1.5", "+2"]
    assert axis.note == "relative to 1000000099"


@given(st.integers(0, 12).flatmap(lambda power: st.integers(0, 1000 * 10**power)))
def test_time_ticks_are_few_and_distinct(span):
    labels = [tick.label for tick in build_time_axis(START, START + span).ticks]
    assert 1 <= len(set(labels)) == len(labels) <= 6


def test_a_long_gap_is_removed_from_a_row_axis():
    times = START + np.r_[0:100, 200_000:200_100] * SECOND
    axis, positions = build_row_axis(times)
    assert np.diff(positions).max() < 0.01
    assert axis.to_position(times[150]) == pytest.approx(positions[150])


def test_downsampling_keeps_spikes_and_gaps():
    x = np.linspace(0, 1, 100_000)
    y = 0.5 + np.sin(x * 50) / 10
    y[12_345], y[77_777], y[40_000:50_000] = 1, 0, np.nan
    kept = select_extremes(x, y)
    assert len(kept) <= 2 * COLUMN_COUNT
    assert {12_345, 77_777} <= set(kept)
    path = draw_line(x, y)
    assert path.count("M") == 2
    heights = [int(number) for number in re.findall(r"\d+", path.replace("h0", ""))[1::2]]
    assert (min(heights), max(heights)) == (0, VIEW_SIZE)


def test_the_timeline_draws_nothing_across_a_gap():
    peaks = PeakScores()
    for day in (0, 3):
        peaks.add_ratios(
            START + (day * 86400 + np.arange(0, 40_000, 10)) * SECOND, np.full(4000, 0.5)
        )
    assert draw_timeline("pump", peaks, [], []).scores.shapes[0].path.count("M") == 2


def test_count_bins_includes_overflow_and_skips_nan():
    counts = count_bins(np.array([[0, 1.01, np.nan], [3, 1e30, np.inf]]), 3.0)
    assert (counts[0], counts[BIN_COUNT // 3], counts[-1], counts.sum()) == (1, 1, 3, 5)


@pytest.mark.parametrize(
    ("function", "value", "text"),
    [
        (formatting.format_number, 1e9 + 1, "1,000,000,001"),
        (formatting.format_number, np.nan, "\N{EN DASH}"),
        (formatting.format_percent, 0.0001, "<1%"),
        (formatting.format_percent, 0.9999, ">99%"),
        (formatting.format_duration, 10_000, "10 ms"),
        (formatting.format_duration, 150 * SECOND, "2.5 min"),
        (formatting.format_duration, 40 * 86400 * SECOND, "40 d"),
    ],
)
def test_formatters_return_expected_text(function, value, text):
    assert function(value) == text
