"""Plots a channel's observed and expected values above its neighbours' values."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from monitor.model.arrays import Floats
from monitor.model.events import Event, Neighbour
from monitor.model.snapshot import Evidence
from monitor.model.times import from_datetime
from monitor.reports.axes import Axis, build_row_axis, build_value_axis
from monitor.reports.formatting import UTC_FORMAT, TimeFormat
from monitor.reports.plots import Plot, Shape, draw_band, draw_line, draw_vertical_line

MAX_NEIGHBOURS = 4


@dataclass(frozen=True, slots=True)
class Figure:
    asset: str
    channel: str
    sensor: Plot
    neighbour_plots: list[Plot]
    neighbours: tuple[Neighbour, ...]


def draw_evidence(
    evidence: Evidence | None,
    alert: Event | None = None,
    max_neighbours: int = MAX_NEIGHBOURS,
    time_format: TimeFormat = UTC_FORMAT,
    records: Iterable[tuple[datetime, str]] = (),
) -> Figure | None:
    """Plot `evidence` over time, and mark `alert` and the labelled `records` in range."""
    if evidence is None or not len(evidence.times):
        return None
    axis, positions = build_row_axis(evidence.times, time_format)
    marks = []
    if alert and evidence.times[0] <= (fired := from_datetime(alert.since)) <= evidence.times[-1]:
        marks.append(
            Shape(draw_vertical_line(float(axis.to_position(fired))), "mark", "alert fired")
        )
    for timestamp, label in records:
        # A record that is newer than the last block is marked at the end.
        if (time := min(from_datetime(timestamp), int(evidence.times[-1]))) >= evidence.times[0]:
            line = draw_vertical_line(float(axis.to_position(time)))
            marks.append(Shape(line, "mark record", label))
    return draw_figure(evidence, axis, positions, marks, max_neighbours)


def draw_figure(
    evidence: Evidence,
    x: Axis,
    positions: Floats,
    marks: list[Shape],
    max_neighbours: int = MAX_NEIGHBOURS,
) -> Figure:
    y = build_value_axis(evidence.observed, evidence.expected)
    observed, expected = y.to_position(evidence.observed), y.to_position(evidence.expected)
    shapes = [Shape(draw_line(positions, observed), "line observed", "observed")]
    if np.isfinite(expected).any():
        gap = Shape(draw_band(positions, observed, expected), "gap")
        shapes = [gap, Shape(draw_line(positions, expected), "line expected", "expected"), *shapes]
    sensor = Plot(f"{evidence.channel}, observed and expected", x, y, marks + shapes)
    neighbour_plots = []
    for column, neighbour in enumerate(evidence.neighbours[:max_neighbours]):
        values = evidence.neighbour_values[:, column]
        y = build_value_axis(values, max_ticks=3)
        shape = Shape(draw_line(positions, y.to_position(values)), "line neighbour")
        neighbour_plots.append(Plot(neighbour.channel, x, y, [*marks, shape]))
    return Figure(evidence.asset, evidence.channel, sensor, neighbour_plots, evidence.neighbours)
