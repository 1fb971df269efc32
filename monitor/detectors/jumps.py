"""Measures the spike and step size at each block, counting only the unpredicted part of a jump."""

from monitor.detectors.panel import (
    CHANGE_ERROR,
    CHANGES,
    LEVEL_ERROR,
    LEVELS,
    WEIGHTS,
    Profile,
    read_block,
)
from monitor.model.arrays import Singles, inlined
from monitor.model.lanes import (
    Lanes,
    absolute,
    broadcast_single,
    maximum,
    minimum,
    to_bitmask,
    where,
)

STEP_BLOCKS = 8  # Blocks averaged on each side of a step.
STEP_LOOKBACK_BLOCKS = 2 * STEP_BLOCKS + 1  # The earlier blocks that `compute_step` reads.
MIN_ACTIVITY = 0.03  # In units of `spread`. Keeps a negligible step on a quiet signal small.
MAX_STEP = 2.0  # In units of `spread`.
ADJACENT_WEIGHT = 0.6  # A process needs a few blocks to move, so the adjacent ones weigh more.
# A jump is discounted only below these weights, as it hardly depends on the predicted level.
FULL_SPIKE_WEIGHT, FULL_STEP_WEIGHT = 0.5, 0.33


@inlined
def _compute_jump(change: Lanes, error: Lanes) -> Lanes:
    """Return the signed part of a change that is both observed and unexplained."""
    zero, smaller = broadcast_single(0), where(absolute(change) < absolute(error), change, error)
    is_above = zero < error
    return where(zero < change, where(is_above, smaller, zero), where(is_above, zero, smaller))


@inlined
def _read_jump(series: Singles, block: int) -> Lanes:
    change, error = read_block(series, CHANGES, block), read_block(series, CHANGE_ERROR, block)
    return _compute_jump(change, error)


@inlined
def compute_spike(series: Singles, block: int, profile: Profile) -> Lanes:
    """Return the part of the previous block's jump that `block` undoes."""
    zero, full_weight = broadcast_single(0), broadcast_single(FULL_SPIKE_WEIGHT)
    first, second = _read_jump(series, block - 1), _read_jump(series, block)
    size = minimum(absolute(second), absolute(first))
    weight = minimum(full_weight, read_block(series, WEIGHTS, block - 1))
    is_reversal = ((zero < first) & (second < zero)) | ((first < zero) & (zero < second))
    scale = broadcast_single(1) / (profile.spread * full_weight)
    return where(is_reversal, size * weight * scale, zero)


@inlined
def compute_range_excess(series: Singles, block: int, profile: Profile, spike: Lanes) -> Lanes:
    """Return the part of `spike` that lies beyond the training range, which counts twice."""
    zero, scale = broadcast_single(0), broadcast_single(1) / profile.spread
    level = read_block(series, LEVELS, block - 1)
    excess = maximum((profile.low - level) * scale, (level - profile.high) * scale)
    return where(zero < excess, minimum(spike, excess), zero)


@inlined
def compute_step(series: Singles, block: int, profile: Profile, gap: int) -> Lanes:
    """Return the size of the jump over 1 + `gap` blocks that has proved to last at `block`."""
    zero, half, last = broadcast_single(0), broadcast_single(0.5), block - STEP_BLOCKS
    first, gap_weight = last - gap, broadcast_single(gap)
    if first < STEP_BLOCKS:
        return zero
    floor = profile.change_error * half + broadcast_single(MIN_ACTIVITY) * profile.spread
    error = read_block(series, CHANGE_ERROR, first)
    error = error + gap_weight * read_block(series, CHANGE_ERROR, last)
    is_large = profile.change_error + profile.change_error + floor < absolute(error)
    if not to_bitmask(is_large):
        return zero
    change = read_block(series, CHANGES, first) + gap_weight * read_block(series, CHANGES, last)
    jump, shift, activity = _compute_jump(change, error), zero, absolute(change - error) * half
    for distance in range(1, STEP_BLOCKS + 1):
        before, after = first - distance, last + distance
        earlier = read_block(series, LEVEL_ERROR, before)
        shift = shift + (read_block(series, LEVEL_ERROR, after) - earlier)
        weight = broadcast_single(0.3 / STEP_BLOCKS + ADJACENT_WEIGHT * (distance == 1))
        sizes = _measure_activity(series, before) + _measure_activity(series, after)
        activity = activity + sizes * weight
    lasting = where(jump < zero, zero - shift, shift) * broadcast_single(1 / STEP_BLOCKS)
    size = minimum(minimum(absolute(jump), lasting), broadcast_single(MAX_STEP) * profile.spread)
    weight = read_block(series, WEIGHTS, last + 1) / broadcast_single(FULL_STEP_WEIGHT)
    step = size / (activity + floor) * minimum(weight, broadcast_single(1))
    return where(is_large & (zero < lasting) & (zero < step), step, zero)


@inlined
def _measure_activity(series: Singles, block: int) -> Lanes:
    change, error = read_block(series, CHANGES, block), read_block(series, CHANGE_ERROR, block)
    return minimum(absolute(change), absolute(error))
