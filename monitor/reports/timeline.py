"""One asset's timeline: its highest score over limit, and when each alert was active."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.model.alerts import AlertRecord
from monitor.model.arrays import Floats, Ints
from monitor.model.events import Event
from monitor.reports.axes import MAX_GAP_STEPS, build_linear_axis, build_time_axis
from monitor.reports.formatting import UTC_FORMAT, TimeFormat
from monitor.reports.plots import (
    COLUMN_COUNT,
    Plot,
    Shape,
    draw_horizontal_line,
    draw_line,
    select_extremes,
)

MAX_LANES = 24
RATIO_TICKS = (0.1, 1, 10, 100)


class LabelledFault(NamedTuple):
    asset: str
    start: int
    stop: int


class Interval(NamedTuple):
    left: float
    right: float
    alert: Event | None  # None for a labelled fault.


@dataclass(frozen=True, slots=True)
class Timeline:
    asset: str
    start: int
    stop: int
    scores: Plot
    lanes: list[tuple[str, list[Interval]]]


class PeakScores:
    """The highest score over limit at each hop, downsampled with its peaks kept."""

    def __init__(self) -> None:
        self.times = np.empty(0)
        self.ratios = np.empty(0)

    def add_ratios(self, times: Ints, ratios: Floats) -> None:
        self.times = np.concatenate((self.times, times))
        self.ratios = np.concatenate((self.ratios, ratios))
        if len(self.times) > 4 * COLUMN_COUNT:
            self.times, self.ratios = self.downsample_points()

    def downsample_points(self) -> tuple[Floats, Floats]:
        order = np.argsort(self.times, kind="stable")
        kept = order[select_extremes(self.times[order], self.ratios[order])]
        return self.times[kept], self.ratios[kept]


def _draw_line_with_gaps(positions: Floats, heights: Floats) -> str:
    """Break the line at gaps, where there are no scores."""
    steps = np.diff(positions)
    max_step = max(4 / COLUMN_COUNT, MAX_GAP_STEPS * np.median(steps)) if len(steps) else 0
    gaps = np.flatnonzero(steps > max_step) + 1
    return "".join(map(draw_line, np.split(positions, gaps), np.split(heights, gaps)))


def draw_timeline(
    asset: str,
    peaks: PeakScores,
    alerts: Sequence[AlertRecord],
    faults: Sequence[LabelledFault],
    span: Sequence[int] = (),
    time_format: TimeFormat = UTC_FORMAT,
) -> Timeline | None:
    """`span` is the asset's first and last reading, so that unmonitored time is visible."""
    times, ratios = peaks.downsample_points()
    event_times = [*span, *times[:1], *times[-1:], *(record.start_time for record in alerts)]
    event_times += [record.end_time for record in alerts if record.end_time is not None]
    if not event_times:
        return None
    start, stop = int(min(event_times)), int(max(event_times))
    x = build_time_axis(start, stop, time_format)
    y = build_linear_axis(-1.2, 2.2, {float(np.log10(tick)): f"{tick:g}" for tick in RATIO_TICKS})
    heights = y.to_position(np.log10(np.maximum(ratios, 1e-9)))
    shapes = [
        Shape(
            _draw_line_with_gaps(x.to_position(times), heights),
            "line observed",
            "highest score \N{DIVISION SIGN} limit",
        ),
        Shape(draw_horizontal_line(float(y.to_position(0))), "mark", "limit"),
    ]
    by_channel = defaultdict(list)
    for record in alerts:
        end = stop if record.end_time is None else record.end_time
        left, right = x.to_position([record.start_time, end])
        by_channel[record.alert.channel or "whole asset"].append(
            Interval(left, right, record.alert)
        )
    lanes = list(by_channel.items())
    if len(lanes) > MAX_LANES:
        others = [interval for _, lane in lanes[MAX_LANES - 1 :] for interval in lane]
        lanes[MAX_LANES - 1 :] = [(f"{len(lanes) - MAX_LANES + 1} more channels", others)]
    if faults:
        positions = x.to_position([(fault.start, fault.stop) for fault in faults])
        lanes.insert(
            0, ("labelled faults", [Interval(left, right, None) for left, right in positions])
        )
    return Timeline(asset, start, stop, Plot(f"Scores of {asset} over time", x, y, shapes), lanes)
