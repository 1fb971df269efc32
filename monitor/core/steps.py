"""Measures a step in a residual across its onset, where seasonal errors of the model cancel."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from monitor.model.arrays import Floats, Ints, Singles, inlined, kernel
from monitor.model.bits import count_trailing_zeros
from monitor.model.lanes import (
    WIDTH,
    absolute,
    broadcast,
    load_clipped,
    maximum,
    reduce_maximum,
    to_bitmask,
)

WIDTHS = np.array([1, 3, 12, 48, 192])  # Blocks that are averaged on each side of an onset.
MIN_WIDTH_COUNT = 6  # The minimum series length, in widths, to estimate the background step size.
MIN_COUNTED_WIDTH = 12  # A smaller width needs the same series length as this one.
# A step's size over the largest other step in its series: for a candidate, and for a conclusive
# one.
MIN_PROMINENCE, CONCLUSIVE_PROMINENCE = 1.5, 3.0
# The largest difference between two estimates of a step, relative to the first.
MAX_DISAGREEMENT = 0.5
LEVEL_BLOCKS = 120  # Blocks averaged for the level before the step, and for the current level.
MAX_LATER_CHANGE = 0.9  # A step is discarded once the level has changed by this fraction of it.


class Step(NamedTuple):
    size: float
    uncertainty: float  # The largest step elsewhere, or the level's change since the onset.
    prominence: float
    noise: float  # The mean size of the steps elsewhere.


def select_step(candidates: Sequence[Step], significant_bias: float) -> Step | None:
    """Return the least noisy candidate that agrees with a conclusive one, or else with the bias.

    Wide windows detect a step best, because short transients average out. Narrow ones size it best.
    """
    best = max(candidates, key=lambda step: step.prominence)
    size = best.size if best.prominence >= CONCLUSIVE_PROMINENCE else significant_bias
    agreeing = (step for step in candidates if abs(step.size - size) < MAX_DISAGREEMENT * abs(size))
    return min(agreeing, key=lambda step: step.noise, default=None)


@kernel
def find_onsets(residuals: Floats, min_count: int, max_count: int) -> tuple[Ints, Floats, Ints]:
    """Return the most likely start of a shift that lasts to the end of each residuals[row].

    Also return its mean over at most `max_count` blocks, and that count. The count is 0 unless the
    row has `min_count` known blocks, of which one is among the last `min_count`.
    """
    starts, counts = np.zeros(len(residuals), np.int64), np.zeros(len(residuals), np.int64)
    means, block_count = np.zeros(len(residuals)), residuals.shape[1]
    for row in range(len(residuals)):
        total, count, mean, best = 0.0, 0, 0.0, -1.0
        for block in range(block_count - 1, -1, -1):
            if np.isfinite(residuals[row, block]):
                total, count = total + residuals[row, block], count + 1
                mean = total / count if count <= max_count else mean
                if count >= min_count and total * total > best * count:
                    best, starts[row] = total * total / count, block
                    means[row], counts[row] = mean, min(count, max_count)
            elif not count and block == block_count - min_count:
                break
    return starts, means, counts


def find_steps(residuals: Singles, change_residuals: Singles) -> Iterator[tuple[int, Step]]:
    """Yield the lasting steps in each row of residuals[channel, block].

    The residuals of the first differences add up to a series with less short-term noise.
    """
    yield from _search_series(_sum_changes(change_residuals), residuals, WIDTHS[:2])
    yield from _search_series(residuals, residuals, WIDTHS)


@kernel
def _sum_changes(changes: Singles) -> Singles:
    """Return the cumulative sums of changes[row, block], with NaN where a change is."""
    path = np.empty_like(changes)
    for row in range(len(changes)):
        total = np.float32(0)
        for block, change in enumerate(changes[row]):
            total += change if change == change else np.float32(0)
            path[row, block] = total if change == change else change
    return path


def _search_series(series: Singles, residuals: Singles, widths: Ints) -> Iterator[tuple[int, Step]]:
    for row, size, shift, largest_other, noise in _find_prominent_steps(series, residuals, widths):
        change = abs(shift - size)
        if change <= MAX_LATER_CHANGE * abs(size):
            yield row, Step(size, max(largest_other, change), abs(size) / largest_other, noise)


@kernel
def _find_prominent_steps(
    series: Singles, residuals: Singles, widths: Ints
) -> list[tuple[int, float, float, float, float]]:
    """Return the row and the size of each step that stands out in series[row, block].

    The shift of `residuals` since then, and the largest and the mean size of the row's other
    steps, follow those.
    """
    steps = []
    table = np.zeros((4, series.shape[1] + 1))
    sums, counts, means, buffer = table[0], table[1], table[2], table[3]  # Unpacking adds strides.
    for row in range(len(series)):
        total = count = 0.0
        for block, value in enumerate(series[row]):
            total += value if np.isfinite(value) else 0.0
            count += np.isfinite(value)
            sums[block + 1], counts[block + 1] = total, count
        for width in widths:
            if count < MIN_WIDTH_COUNT * max(width, MIN_COUNTED_WIDTH):
                break
            differences = _subtract_windows(sums, counts, width, means, buffer)
            largest = _find_largest(differences)
            position = _find_size(differences, largest)
            near = slice(max(position - width - 1, 0), position + width + 2)
            size = differences[position]
            differences[near] = np.nan
            largest_other = _find_largest(differences)
            # A maximum near the end may belong to a step that fills only part of the later window.
            is_complete = position < len(differences) - 1 - width // 4
            if is_complete and largest > MIN_PROMINENCE * largest_other > 0:
                noise = float(np.nanmean(np.abs(differences)))
                shift = _measure_shift(residuals[row], position + width)
                steps.append((row, size, shift, largest_other, noise))
    return steps


@kernel
def _subtract_windows(
    sums: Floats, counts: Floats, width: int, means: Floats, buffer: Floats
) -> Floats:
    """Return the differences of adjacent window means, from cumulative `sums` and `counts`."""
    later_sums, later_counts = sums[width:], counts[width:]
    for start in range(len(later_sums)):
        count = later_counts[start] - counts[start]
        mean = (later_sums[start] - sums[start]) / count
        means[start] = mean if 2 * count > width else np.nan
    # The block between the two windows is skipped, because the onset may lie inside it.
    later_means = means[width + 1 : len(later_sums)]
    for start in range(len(later_means)):
        buffer[start] = later_means[start] - means[start]
    return buffer[: len(later_means)]


@inlined
def _find_largest(values: Floats) -> float:
    """Return the largest absolute value, ignoring NaN."""
    largest = broadcast(0.0)
    for first in range(0, len(values), WIDTH):
        largest = maximum(largest, absolute(load_clipped(values, first)))
    return float(reduce_maximum(largest))


@inlined
def _find_size(values: Floats, size: float) -> int:
    """Return the first index at which the absolute value is `size`, or else 0."""
    for first in range(0, len(values), WIDTH):
        lanes = to_bitmask(absolute(load_clipped(values, first)) == broadcast(size))
        if lanes:
            return first + count_trailing_zeros(lanes)
    return 0


@inlined
def _measure_shift(residuals: Singles, onset: int) -> float:
    """Return the latest level minus the level before `onset`."""
    return _measure_level(residuals[onset + 1 :]) - _measure_level(residuals[:onset])


@inlined
def _measure_level(residuals: Singles) -> float:
    """Return the mean of the last LEVEL_BLOCKS finite values; NaN if there is none."""
    total, count, block = 0.0, 0, len(residuals)
    while block and count < LEVEL_BLOCKS:
        block -= 1
        if np.isfinite(residuals[block]):
            total, count = total + residuals[block], count + 1
    return total / count
