"""Splits blocks into frequency bands, and derives the features that predictions are made from."""

import numpy as np

from monitor.model.arrays import Flags, Ints, Singles, inlined, jitable, kernel
from monitor.model.lanes import (
    WIDTH,
    Lanes,
    broadcast_single,
    load,
    load_clipped,
    store,
    store_clipped,
    to_bitmask,
    where,
)

# Bands: the value, its first difference, and its deviation from a trailing mean.
LEVEL, CHANGE, SWING = range(BAND_COUNT := 3)
# Features of a predictor: its value, its trailing mean, and (for LEVEL only) its square.
CURRENT, LAGGED, CURVED = range(3)

MAX_BRIDGED_BLOCKS = 3  # Consecutive missing blocks that the SWING filter tolerates.
STEP_LOOKBACK_BLOCKS = MAX_BRIDGED_BLOCKS + 1  # The furthest block that a step is measured from.
LAG_BLOCKS = 6
SWING_BLOCKS = 3 * WIDTH  # One day of hourly blocks.
MAX_DELAY_BLOCKS = 16  # A longer transport delay is a few blocks at the next time scale.
# The blocks before a block on which its prediction depends.
CONTEXT_BLOCKS = MAX_BRIDGED_BLOCKS + SWING_BLOCKS + MAX_DELAY_BLOCKS + 1
MAX_CURVED_DEVIATION = np.float32(2.5)
ZERO, ONE, NAN = np.float32(0), np.float32(1), np.float32(np.nan)


@inlined
def compute_curve(z: np.float32) -> np.float32:
    """Return z^2, continued linearly beyond MAX_CURVED_DEVIATION to keep extrapolation bounded."""
    inner = min(abs(z), MAX_CURVED_DEVIATION)
    return inner * (abs(z) + abs(z) - inner)


@kernel
def compute_signals(values: Singles, joined: Flags) -> Singles:
    """Return signals[band, CURRENT or LAGGED, column, block] from values[column, block].

    All filters have finite support, so a block's signals do not depend on where the input starts.
    """
    column_count, block_count = values.shape
    signals = np.empty((BAND_COUNT, 2, column_count, block_count), np.float32)
    edges = _find_restarts(values)
    # A jump across a gap in time is only in LEVEL.
    continuity = np.zeros(block_count + WIDTH, np.float32)
    continuity[:block_count] = joined
    steps = np.full(SWING_BLOCKS + block_count + WIDTH, NAN)
    for column in range(column_count):
        _compute_bands(values[column], continuity, edges, steps, signals, column)
    return signals


@kernel
def _find_restarts(values: Singles) -> Ints:
    """Return 0, the blocks at which most channels resume after a long gap, and the block count.

    A stop, or a gateway's outage, hides the steps of some channels and not those of others. All
    SWING filters restart after it, so that they cover the same steps.
    """
    column_count, block_count = values.shape
    missing_counts = np.zeros(block_count, np.int32)
    for column in range(column_count):
        for block in range(block_count):
            missing_counts[block] += np.int32(values[column, block] != values[column, block])
    edges, count, gap_length = np.zeros(block_count + 2, np.int64), 1, 0
    for block in range(block_count):
        is_missing = 2 * missing_counts[block] > column_count
        if gap_length > MAX_BRIDGED_BLOCKS and not is_missing:
            edges[count], count = block, count + 1
        gap_length = gap_length + 1 if is_missing else 0
    edges[count] = block_count
    return edges[: count + 1]


@jitable
def _compute_bands(
    levels: Singles, continuity: Singles, edges: Ints, steps: Singles, signals: Singles, column: int
) -> None:
    """Fill one column of `signals`. `steps` is a buffer with a prefix of NaN."""
    changes, swings = signals[CHANGE, CURRENT, column], signals[SWING, CURRENT, column]
    for block in range(0, len(levels), WIDTH):
        value = load_clipped(levels, block)
        change, step = _compute_steps(levels, block, value, load(continuity, (block,)))
        store_clipped(signals[LEVEL, CURRENT, column], block, value)
        store_clipped(changes, block, change)
        store(steps, (block + SWING_BLOCKS - 1,), step)
    if len(levels):
        changes[0] = levels[0] * ZERO
    for index in range(len(edges) - 1):
        start, stop = edges[index], edges[index + 1]
        for offset in range(SWING_BLOCKS if index else 0):
            steps[start + offset] = ZERO
        _sum_steps(levels[start:stop], steps[start:], swings[start:stop])
    for band in range(BAND_COUNT):
        _fill_trailing_means(signals[band, CURRENT, column], signals[band, LAGGED, column])


@inlined
def _compute_steps(
    levels: Singles, block: int, value: Lanes, continuity: Lanes
) -> tuple[Lanes, Lanes]:
    """Return the change from the previous block, and the step from the last one with a value."""
    zero, previous = broadcast_single(0), load_clipped(levels, block - 1)
    change = where(zero < continuity, value - previous, value * zero + previous * zero)
    if to_bitmask(change == change) == 255:
        return change, change
    last = recent = previous
    for distance in range(2, STEP_LOOKBACK_BLOCKS + 1):
        recent = last
        last = where(last == last, last, load_clipped(levels, block - distance))
    step = where((zero < continuity) & (last == last), value - last, value * zero)
    missing_step = where(recent == recent, zero, recent)
    return where(previous == previous, step, previous), where(step == step, step, missing_step)


@inlined
def _sum_steps(levels: Singles, steps: Singles, swings: Singles) -> None:
    """The deviation from a trailing mean is a sum of the steps, weighted by a ramp.

    Each third of the ramp is a shorter ramp plus a constant, so one vector's sums serve three.
    """
    first_ramp, _ = _sum_vector_steps(steps, 0)
    second_ramp, second_sum = _sum_vector_steps(steps, WIDTH)
    for block in range(0, len(levels), WIDTH):
        third_ramp, third_sum = _sum_vector_steps(steps, block + 2 * WIDTH)
        total = first_ramp + second_ramp + third_ramp
        total = total + broadcast_single(WIDTH) * (second_sum + third_sum + third_sum)
        total = total + load_clipped(levels, block) * broadcast_single(0)
        store_clipped(swings, block, total * broadcast_single(1 / SWING_BLOCKS))
        first_ramp, second_ramp, second_sum = second_ramp, third_ramp, third_sum


@inlined
def _sum_vector_steps(steps: Singles, start: int) -> tuple[Lanes, Lanes]:
    """Return the sums of the WIDTH steps from `start` on: weighted by their offset, and plain."""
    total = ramp = load(steps, (start + WIDTH - 1,))
    for offset in range(WIDTH - 2, 0, -1):
        total = total + load(steps, (start + offset,))
        ramp = ramp + total
    first = load(steps, (start,))
    return ramp + first * broadcast_single(0), total + first


@inlined
def _fill_trailing_means(signal: Singles, means: Singles) -> None:
    """Average the LAG_BLOCKS before each block."""
    for block in range(min(LAG_BLOCKS, len(signal))):
        means[block] = signal[block]
    count = len(signal) - LAG_BLOCKS
    for start in range(count if count < WIDTH else 0):
        means[start + LAG_BLOCKS] = compute_trailing_mean(signal, start)
    for vector_start in range(0, count if count >= WIDTH else 0, WIDTH):
        start = min(vector_start, count - WIDTH)  # The last vector overlaps the one before it.
        total = load(signal, (start,))
        for lag in range(1, LAG_BLOCKS):
            total = total + load(signal, (start + lag,))
        if to_bitmask(total == total) != 255:
            total, current = broadcast_single(0), load(signal, (start + LAG_BLOCKS,))
            for lag in range(LAG_BLOCKS):
                value = load(signal, (start + lag,))
                total = total + where(value == value, value, current)
        store(means, (start + LAG_BLOCKS,), total * broadcast_single(1 / LAG_BLOCKS))


@inlined
def compute_trailing_mean(signal: Singles, start: int) -> np.float32:
    """Average LAG_BLOCKS from `start`. The block after them replaces a missing value."""
    total, current = np.float32(0), signal[start + LAG_BLOCKS]
    for lag in range(LAG_BLOCKS):
        value = signal[start + lag]
        total += value if value == value else current
    return total * np.float32(1 / LAG_BLOCKS)
