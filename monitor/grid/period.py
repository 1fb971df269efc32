"""Infers the period from a sample of readings."""

from dataclasses import dataclass

import numpy as np

from monitor.grid.records import OVERFLOW_SLOT, Records
from monitor.model.arrays import Flags, Ints
from monitor.model.times import HOUR, MINUTE, SECOND

MAX_CHANNELS = 64  # More do not improve the estimate.
MAX_COLLIDING_SOURCES = 4
ROUND_PERIODS = np.array(
    [digits * 10**power for power in range(6) for digits in (10, 20, 25, 40, 50)]
    + [seconds * SECOND for seconds in (3, 10, 15, 20, 30)]
    + [minutes * MINUTE for minutes in (1, 2, 5, 10, 15, 20, 30)]
    + [hours * HOUR for hours in (1, 2, 4, 6, 8, 12, 24)]
)


@dataclass(frozen=True, slots=True)
class Rate:
    step: int = SECOND  # As measured.
    period: int = SECOND  # Rounded to a usual value, if one is near.
    resolution: int = 0  # The timestamps' resolution, if it is no finer than the period.
    spacing: int = 0  # Between readings that share a timestamp, if any do.


def infer_rate(sample: Records) -> Rate | None:
    """Return the rate at the upper quartile of the channels, or None if none has two times."""
    readings = _select_fastest_channels(sample)
    intervals, is_same_channel = np.diff(readings["time"]), np.diff(readings["slot"]) == 0
    positive_intervals = intervals[is_same_channel & (intervals > 0)]
    if not len(positive_intervals):
        return None
    step = _estimate_step(positive_intervals)
    with np.errstate(all="ignore"):
        has_changed = np.abs(np.diff(readings["value"])) > 0  # False for a duplicate.
    collision_count = np.sum(is_same_channel & (intervals == 0) & has_changed)
    if collision_count >= max(len(positive_intervals) / 10, 2):
        count = _count_readings_per_step(intervals, is_same_channel, step)
        if count and not (round(count) <= MAX_COLLIDING_SOURCES and _is_interleaved(readings)):
            spacing = max(round(step / count), 1)
            return Rate(spacing, _round_period(spacing), round(step), spacing)
    measured = max(round(step), 1)
    if np.any(positive_intervals % measured):
        return Rate(measured, _round_period(measured))
    is_coarse = measured in (SECOND, MINUTE) and readings["time"][0] % measured == 0
    return Rate(measured, measured, measured if is_coarse else 0)


def _round_period(step: int) -> int:
    nearest = int(ROUND_PERIODS[np.abs(ROUND_PERIODS / step - 1).argmin()])
    return nearest if abs(nearest / step - 1) < 0.05 else step


def _select_fastest_channels(sample: Records) -> Records:
    """Return the readings of the channels near the upper quartile, sorted by slot and time."""
    readings = sample[sample["slot"] != OVERFLOW_SLOT]
    if len(readings) < len(sample) and np.bincount(readings["slot"], minlength=1).max() < 3:
        readings = sample[sample["slot"] == OVERFLOW_SLOT]
    counts = np.bincount(readings["slot"])
    sorted_counts = np.sort(counts[counts >= min(3, counts.max())])
    quartile = sorted_counts[len(sorted_counts) * 3 // 4]
    slots = np.flatnonzero((counts >= 0.75 * quartile) & (counts <= 1.5 * quartile))
    selected = readings[np.isin(readings["slot"], slots[:MAX_CHANNELS])]
    ordered: Records = selected[np.lexsort((selected["time"], selected["slot"]))]
    return ordered


def _estimate_step(intervals: Ints) -> float:
    """Return the sampling interval, given `intervals` with jitter and skipped samples."""
    ordered = np.sort(intervals)
    multiples = intervals / ordered[len(intervals) // 6]
    # Under report-by-exception, intervals are still multiples of the scan interval.
    is_scanned = np.mean(np.abs(multiples - np.round(multiples)) < 0.1) >= 0.9
    median = ordered[(len(intervals) - 1) // 2]
    multiples = np.round(multiples if is_scanned else intervals / median - 0.25)
    is_usable = (multiples <= 3) & (multiples >= is_scanned)
    step = intervals[is_usable].sum() / np.maximum(multiples[is_usable], 1).sum()
    # At random times, the shorter intervals alone would make the period too short.
    trimmed_mean = ordered[: len(intervals) * 7 // 8 + 1].mean()
    return float(step if is_scanned else max(step, 0.6 * trimmed_mean))


def _count_readings_per_step(intervals: Ints, is_same_channel: Flags, step: float) -> float:
    """Timestamps at a channel's ends or beside a gap may be incomplete, and are left out."""
    ends = np.flatnonzero((intervals != 0) | ~is_same_channel)
    multiples = np.where(is_same_channel[ends], np.round(intervals[ends] / step), np.inf)
    is_complete = (multiples[:-1] <= 2) & (multiples[1:] <= 2)
    step_count = multiples[1:][is_complete].sum()
    return float(np.diff(ends)[is_complete].sum() / step_count) if step_count else 0.0


def _is_interleaved(readings: Records) -> bool:
    """Return whether the readings that share a timestamp come from different sensors.

    Consecutive samples of one signal differ no more than samples a whole timestamp apart.
    """
    ratios = []
    for series in np.split(readings, np.flatnonzero(np.diff(readings["slot"])) + 1):
        is_first = np.append(True, np.diff(series["time"]) > 0)
        if 1 < is_first.sum() < len(series):
            with np.errstate(all="ignore"):
                within = np.abs(np.diff(series["value"]))[~is_first[1:]].mean()
                ratios.append(within / np.abs(np.diff(series["value"][is_first])).mean())
    ratios = [ratio for ratio in ratios if not np.isnan(ratio)]
    return 2 * sum(ratio > 2 for ratio in ratios) > len(ratios)
