"""Turns a window's moments into correlations: of one pair, or of a tile of 8 x 8 pairs."""

import math

import numpy as np

from monitor.model.arrays import Floats, inlined, jitable
from monitor.model.bits import count_trailing_zeros
from monitor.model.lanes import WIDTH, Lanes, broadcast, load, store, to_bitmask, where
from monitor.windows.moments import (
    BOTH_MISSING,
    CENTRE,
    ERROR_BOUND,
    LACKS_ROWS,
    MAX_ERROR_RATIO,
    MISSING,
    PRESENT,
    PRODUCT,
    SCALE,
    SQUARES,
    TOTAL,
    UNPAIRED_I,
    UNPAIRED_I_SQUARES,
    UNPAIRED_J,
    UNPAIRED_J_SQUARES,
    RowRange,
    Window,
    get_tile_offset,
)
from monitor.windows.panels import MAX_MAGNITUDE

MAX_PAIR_ERROR_RATIO = 10 * MAX_ERROR_RATIO
MIN_SHARED_ROWS = 3
MIN_SQUARE = 1e-300  # Added to each r^2 in a tile, so that none is 0 or subnormal.


@jitable
def _correlate_rows(row_range: RowRange, i: np.uint64, j: np.uint64) -> float:
    """Compute the correlation by Welford's method, for a pair whose sums have cancelled."""
    count = mean_x = mean_y = xx = yy = xy = 0.0
    for row in range(row_range.start, row_range.stop):
        x, y = row_range.values[row, i], row_range.values[row, j]
        if x == x and y == y:
            dx = max(min(x, MAX_MAGNITUDE), -MAX_MAGNITUDE) - mean_x
            dy = max(min(y, MAX_MAGNITUDE), -MAX_MAGNITUDE) - mean_y
            count += 1
            weight = (count - 1) / count
            xx, yy, xy = xx + weight * dx * dx, yy + weight * dy * dy, xy + weight * dx * dy
            mean_x, mean_y = mean_x + dx / count, mean_y + dy / count
    return xy / math.sqrt(xx * yy) if xx * yy > 0 else 0.0


@jitable
def _correlate_with_gaps(
    window: Window,
    row_range: RowRange,
    i: np.uint64,
    j: np.uint64,
    offset: np.uint64,
    lane: np.uint64,
) -> float:
    pairs, sums = window
    count = sums[PRESENT, i] - sums[MISSING, j] + pairs[BOTH_MISSING, offset, lane]
    if count < max(row_range.min_count // 2, MIN_SHARED_ROWS):
        return 0.0
    x, y = (
        sums[TOTAL, i] - pairs[UNPAIRED_I, offset, lane],
        sums[TOTAL, j] - pairs[UNPAIRED_J, offset, lane],
    )
    xx = sums[SQUARES, i] - pairs[UNPAIRED_I_SQUARES, offset, lane] - x * x / count
    yy = sums[SQUARES, j] - pairs[UNPAIRED_J_SQUARES, offset, lane] - y * y / count
    if (
        xx * MAX_PAIR_ERROR_RATIO < sums[ERROR_BOUND, i]
        or yy * MAX_PAIR_ERROR_RATIO < sums[ERROR_BOUND, j]
    ):
        if row_range.start < 0:
            sums[LACKS_ROWS, i] = 1
            return 0.0
        return _correlate_rows(row_range, i, j)
    return float((pairs[PRODUCT, offset, lane] - x * y / count) / math.sqrt(xx * yy))


@inlined
def compute_correlation(
    window: Window, row_range: RowRange, channel_a: int, channel_b: int
) -> float:
    """Return Pearson's r over pairwise-complete rows; 0 if a channel is constant or absent."""
    pairs, sums = window
    high, low = max(channel_a, channel_b), min(channel_a, channel_b)
    # Unsigned indexes spare numba's check for negative ones.
    i, j, lane = np.uint64(high), np.uint64(low), np.uint64(low & 7)
    offset = np.uint64(get_tile_offset(high >> 3, low >> 3) + (high & 7))
    scale = sums[SCALE, i] * sums[SCALE, j]
    if scale and sums[MISSING, i] + sums[MISSING, j]:
        return _correlate_with_gaps(window, row_range, i, j, offset, lane)
    return float(pairs[PRODUCT, offset, lane] * scale - sums[CENTRE, i] * sums[CENTRE, j])


@inlined
def compute_strength(window: Window, row_range: RowRange, channel_a: int, channel_b: int) -> float:
    return min(abs(compute_correlation(window, row_range, channel_a, channel_b)), 1.0)


@inlined
def fill_squares(window: Window, row_range: RowRange, upper: int, lower: int, tile: Floats) -> None:
    """Fill tile[i, j] with r^2 between the channels of the panels `upper` and `lower`."""
    pairs, sums = window
    offset, first = get_tile_offset(upper, lower), lower * WIDTH
    scales, centres = load(sums, (SCALE, first)), load(sums, (CENTRE, first))
    for row in range(WIDTH):
        i = np.uint64(upper * WIDTH + row)
        r = load(pairs, (PRODUCT, offset + row, 0)) * (broadcast(sums[SCALE, i]) * scales)
        r = r - broadcast(sums[CENTRE, i]) * centres
        store(tile, (row, 0), r * r + broadcast(MIN_SQUARE))
    missing = load(sums, (MISSING, first)) + load(sums, (MISSING, upper * WIDTH))
    if to_bitmask(broadcast(0.0) < missing):
        _correct_for_gaps(window, row_range, upper, lower, tile)


@jitable
def _correct_for_gaps(
    window: Window, row_range: RowRange, upper: int, lower: int, tile: Floats
) -> None:
    """Replace r^2 with that over pairwise-complete rows, where a channel has a gap."""
    sums, zero = window.sums, broadcast(0.0)
    offset, first = get_tile_offset(upper, lower), lower * WIDTH
    for row in range(WIDTH):
        i = upper * WIDTH + row
        missing = broadcast(sums[MISSING, i]) + load(sums, (MISSING, first))
        scales = broadcast(sums[SCALE, i]) * load(sums, (SCALE, first))
        has_gap = (zero < missing) & (zero < scales)
        if not to_bitmask(has_gap):
            continue
        squares, is_uncertain = _compute_squares_with_gaps(
            window, row_range, i, offset + row, first
        )
        store(tile, (row, 0), where(has_gap, squares, load(tile, (row, 0))))
        remaining = to_bitmask(has_gap & is_uncertain)
        while remaining:
            lane = count_trailing_zeros(remaining)
            remaining &= remaining - 1
            tile[row, lane] = (
                compute_correlation(window, row_range, i, first + lane) ** 2 + MIN_SQUARE
            )


@inlined
def _compute_squares_with_gaps(
    window: Window, row_range: RowRange, i: int, offset: int, first: int
) -> tuple[Lanes, Lanes]:
    """Return r^2 between channel i and a panel, and the pairs that need `compute_correlation`."""
    pairs, sums = window
    count = broadcast(sums[PRESENT, i]) - load(sums, (MISSING, first))
    count = count + load(pairs, (BOTH_MISSING, offset, 0))
    x = broadcast(sums[TOTAL, i]) - load(pairs, (UNPAIRED_I, offset, 0))
    y = load(sums, (TOTAL, first)) - load(pairs, (UNPAIRED_J, offset, 0))
    xx = broadcast(sums[SQUARES, i]) - load(pairs, (UNPAIRED_I_SQUARES, offset, 0))
    yy = load(sums, (SQUARES, first)) - load(pairs, (UNPAIRED_J_SQUARES, offset, 0))
    xx, yy = xx * count - x * x, yy * count - y * y
    xy = load(pairs, (PRODUCT, offset, 0)) * count - x * y
    margin = count * broadcast(1 / MAX_PAIR_ERROR_RATIO)
    is_uncertain = (
        (xx < margin * broadcast(sums[ERROR_BOUND, i]))
        | (yy < margin * load(sums, (ERROR_BOUND, first)))
        | (count < broadcast(max(row_range.min_count // 2, MIN_SHARED_ROWS)))
    )
    return xy * xy / (xx * yy) + broadcast(MIN_SQUARE), is_uncertain
