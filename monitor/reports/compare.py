"""The report of a comparison: which channels changed, how, and whether k matters."""

from pathlib import Path

import numpy as np

from monitor.evaluation.comparison import ChannelChange, Comparison, ComparisonResult
from monitor.model.arrays import Floats
from monitor.model.readings import Readings
from monitor.model.snapshot import Evidence
from monitor.reports.axes import build_linear_axis, build_number_axis
from monitor.reports.evidence import MAX_NEIGHBOURS, Figure, draw_figure
from monitor.reports.formatting import UTC_FORMAT, format_fixed, format_number
from monitor.reports.html import write_report
from monitor.reports.plots import (
    Plot,
    Shape,
    count_bins,
    draw_histogram,
    draw_line,
    draw_vertical_line,
)
from monitor.reports.quality import ChannelQuality, QualityStatistics
from monitor.reports.replay import MAX_FIGURES, MAX_OUTLINES

MAX_LABELLED_CHANNELS = 6  # The number of series colours.
MAX_CHARTED_CHANNELS = 40
CELLS_PER_BATCH = 2**20
MAX_LISTED_NEIGHBOURS = 3


def format_finding(change: ChannelChange) -> str:
    """Describe the channel's largest change, as reference -> test."""
    if change.finding == "crossed":
        return f"crossed with {change.crossed_with}"
    if change.finding in ("level", "scale"):
        name, values = (
            ("mean", change.mean) if change.finding == "level" else ("std", change.deviation)
        )
        return f"{name} {format_number(values[0])} -> {format_number(values[1])}"
    return change.finding or ""


def format_correlations(change: ChannelChange, count: int = MAX_LISTED_NEIGHBOURS) -> str:
    """List the correlations that changed most, as reference -> test."""
    neighbours = sorted(
        change.neighbours, key=lambda neighbour: -abs(neighbour.test - neighbour.reference)
    )
    return ", ".join(
        f"{neighbour.channel} {format_fixed(neighbour.reference)} -> {format_fixed(neighbour.test)}"
        for neighbour in neighbours[:count]
    )


def write_compare_report(path: Path, result: ComparisonResult, config_path: Path | None) -> None:
    assets = sorted(
        result.assets, key=lambda asset: -max(change.score for change in asset.channels)
    )
    max_plotted_assets = MAX_FIGURES // MAX_LABELLED_CHANNELS
    write_report(
        path,
        "compare.html",
        UTC_FORMAT,
        result=result,
        config_path=config_path,
        sections=[
            _build_section(asset, rank < max_plotted_assets) for rank, asset in enumerate(assets)
        ],
        has_outlines=2 * sum(len(asset.channels) for asset in assets) <= MAX_OUTLINES,
        format_finding=format_finding,
        format_correlations=format_correlations,
    )


def _build_section(comparison: Comparison, has_figures: bool) -> dict[str, object]:
    ranking = comparison.rank_channels()
    counts = count_bins(comparison.e_scores[comparison.k], 1.0)
    return {
        "comparison": comparison,
        "changes": [comparison.channels[index] for index in ranking],
        "by_k": _draw_e_scores_by_k(comparison),
        "histogram": draw_histogram("E-score", {"": counts}, 1.0),
        "figures": [
            (comparison.channels[index], _draw_channel(comparison, index))
            for index in (ranking[:MAX_LABELLED_CHANNELS] if has_figures else ())
        ],
        "quality": {
            "Reference": _measure_quality(comparison, comparison.reference),
            "Test": _measure_quality(comparison, comparison.test),
        },
    }


def _draw_e_scores_by_k(comparison: Comparison) -> Plot:
    k_values = sorted(comparison.e_scores)
    table = np.array([comparison.e_scores[k] for k in k_values])
    ranking = np.argsort(-comparison.e_scores[comparison.k], kind="stable")[:MAX_CHARTED_CHANNELS]
    labels = {float(index): str(k) for index, k in enumerate(k_values)}
    x = build_linear_axis(-0.3, len(k_values) - 0.7, labels)
    y = build_number_axis(0, 1.1 * float(np.fmax.reduce(table, axis=None, initial=0.05)))
    positions = x.to_position(np.arange(len(k_values)))
    paths = [draw_line(positions, y.to_position(table[:, index])) for index in ranking]
    shapes = [Shape("".join(paths[MAX_LABELLED_CHANNELS:]), "line faint")]
    for rank, index in enumerate(ranking[:MAX_LABELLED_CHANNELS]):
        shapes.append(Shape(paths[rank], f"line series-{rank}", comparison.channels[index].channel))
    mark = draw_vertical_line(positions[k_values.index(comparison.k)])
    return Plot(
        "E-scores by the number of neighbours", x, y, [*shapes, Shape(mark, "mark", "chosen k")]
    )


def _draw_channel(comparison: Comparison, index: int) -> Figure:
    """Plot the reference and the test end to end."""
    names = [change.channel for change in comparison.channels]
    change = comparison.channels[index]
    neighbours = change.neighbours[:MAX_NEIGHBOURS]
    columns = [index, *(names.index(neighbour.channel) for neighbour in neighbours)]
    table = np.concatenate((comparison.reference[:, columns], comparison.test[:, columns]))
    reference_count, test_count = len(comparison.reference), len(comparison.test)
    evidence = Evidence(
        asset=comparison.asset,
        channel=change.channel,
        times=np.arange(len(table)),
        observed=table[:, 0],
        expected=_predict_target(table[:, 0], table[:, 1:], reference_count),
        neighbours=tuple(change.neighbours),
        neighbour_values=table[:, 1:],
    )
    # Each file gets half of the width, so that a short test remains visible.
    positions = np.append(np.linspace(0, 0.5, reference_count), np.linspace(0.5, 1, test_count))
    labels = {0.25: f"reference, {reference_count:,} rows", 0.75: f"test, {test_count:,} rows"}
    marks = [Shape(draw_vertical_line(0.5), "mark", "test begins")]
    return draw_figure(evidence, build_linear_axis(0, 1, labels), positions, marks)


def _predict_target(target: Floats, predictors: Floats, training_count: int) -> Floats:
    """Fit by least squares on the first `training_count` rows, and predict all rows."""
    with np.errstate(all="ignore"):
        rows = np.flatnonzero(np.isfinite(target**2 + (predictors**2).sum(1))[:training_count])
        if len(rows) <= predictors.shape[1] or not predictors.size:
            return np.full(len(target), np.nan)
        centred, mean = predictors - predictors[rows].mean(axis=0), target[rows].mean()
        return np.asarray(mean + centred @ np.linalg.lstsq(centred[rows], target[rows] - mean)[0])


def _measure_quality(comparison: Comparison, table: Floats) -> list[ChannelQuality]:
    statistics, names = QualityStatistics(), [change.channel for change in comparison.channels]
    batch_rows = max(1, CELLS_PER_BATCH // table.shape[1])
    for start in range(0, len(table), batch_rows):
        block = table[start : start + batch_rows]
        rows = np.arange(start, start + len(block))
        statistics.add_readings(Readings.from_table(comparison.asset, names, rows, block))
    return statistics.describe_channels()
