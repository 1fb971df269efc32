"""Plots as SVG paths in a square, which `templates/plots.html` stretches to any width."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.evaluation.metrics import find_runs
from monitor.model.arrays import Flags, Floats, Ints
from monitor.reports.axes import Axis, build_linear_axis, build_number_axis

VIEW_SIZE = 1000
COLUMN_COUNT = 400  # Downsampling keeps each column's minimum and maximum, and so each spike.
BIN_COUNT = 60


class Shape(NamedTuple):
    path: str
    style: str  # CSS classes.
    label: str = ""  # Its entry in the legend.


@dataclass(frozen=True, slots=True)
class Plot:
    title: str
    x: Axis
    y: Axis
    shapes: Sequence[Shape]


def select_extremes(x: Floats, y: Floats, columns: int = COLUMN_COUNT) -> Ints:
    """Return the indices of the minimum and maximum of `y` in each column. `x` ascends."""
    points = np.arange(len(x))
    if len(x) <= 2 * columns:
        return points
    starts = np.unique(np.searchsorted(x, np.linspace(x[0], x[-1], columns, endpoint=False)))
    sizes = np.diff(starts, append=len(x))
    kept = []
    for reduction in (np.fmin, np.fmax):
        is_extreme = y == np.repeat(reduction.reduceat(y, starts), sizes)
        kept.append(np.maximum(starts, np.maximum.reduceat(points * is_extreme, starts)))
    return np.union1d(*kept)


def _format_points(x: Floats, y: Floats) -> str:
    pairs = np.rint(np.column_stack((x, 1 - y)) * VIEW_SIZE).astype(int)
    return " ".join(map(str, pairs.ravel().tolist()))


def _list_run_slices(is_finite: Flags) -> list[slice]:
    return [slice(*run) for run in find_runs(is_finite).tolist()]


def draw_line(x: Floats, y: Floats) -> str:
    """Return a path that is broken at NaN. The closing `h0` draws a single point as a dot."""
    kept = select_extremes(x, y)
    x, y = x[kept], y[kept]
    return "".join(
        f"M{_format_points(x[run], y[run])}h0" for run in _list_run_slices(np.isfinite(y))
    )


def draw_band(x: Floats, first: Floats, second: Floats) -> str:
    """Return the path of the area between two lines."""
    kept = select_extremes(x, first - second, COLUMN_COUNT // 2)
    x, first, second = x[kept], first[kept], second[kept]
    return "".join(
        f"M{_format_points(x[run], first[run])} {_format_points(x[run][::-1], second[run][::-1])}z"
        for run in _list_run_slices(np.isfinite(first + second))
    )


def draw_vertical_line(x: float) -> str:
    return f"M{x * VIEW_SIZE:.0f} 0V{VIEW_SIZE}"


def draw_horizontal_line(y: float) -> str:
    return f"M0 {(1 - y) * VIEW_SIZE:.0f}H{VIEW_SIZE}"


def draw_bar(left: float, right: float, height: float = 1.0) -> str:
    top = (1 - height) * VIEW_SIZE
    return f"M{left * VIEW_SIZE:.0f} {VIEW_SIZE}V{top:.0f}H{right * VIEW_SIZE:.0f}V{VIEW_SIZE}z"


def count_bins(scores: Floats, max_value: float) -> Ints:
    """Count in BIN_COUNT equal bins from 0 to `max_value`. The last includes all larger scores."""
    bins = (scores[~np.isnan(scores)].clip(0, max_value) * (BIN_COUNT / max_value)).astype(np.int64)
    return np.bincount(np.minimum(bins, BIN_COUNT - 1), minlength=BIN_COUNT)


def draw_histogram(
    title: str, groups: Mapping[str, Ints], max_value: float, limit: float | None = None
) -> Plot:
    """Draw the counts on a log scale, so that rare high scores are visible."""
    decades = len(str(max(int(counts.max()) for counts in groups.values())))
    powers = range(0, decades + 1, 1 + decades // 5)
    labels = {float(power): f"{10 ** (power % 3)}{' kMGT'[power // 3]}".strip() for power in powers}
    x, y = build_number_axis(0, max_value, 6), build_linear_axis(-0.3, decades, labels)
    shapes = []
    for index, (name, counts) in enumerate(groups.items()):
        filled = np.flatnonzero(counts)
        bars = zip(filled, y.to_position(np.log10(counts[filled])), strict=True)
        path = "".join(
            draw_bar(bin_index / BIN_COUNT, (bin_index + 0.85) / BIN_COUNT, height)
            for bin_index, height in bars
        )
        shapes.append(Shape(path, f"bars series-{index}", name))
    if limit is not None:
        shapes.append(Shape(draw_vertical_line(limit / max_value), "mark", "limit"))
    return Plot(title, x, y, shapes)
