"""Infers a channel's role from how its value changes."""

import numpy as np

from monitor.model.arrays import inlined
from monitor.model.snapshot import Role
from monitor.validation.records import MAX_STATE_VALUES, SEED_COUNT

MEASUREMENT, STATE, SETPOINT, COUNTER, ANGLE = (role.value for role in Role)
MIN_COUNTER_CHANGES = 100  # More than the steps of a coarse temperature that warms up.
MAX_COUNTER_FALL_SHARE = 0.01
MAX_SETPOINT_CHANGE_SHARE = 0.01  # The largest fraction of readings in which a setpoint changes.
MAX_COARSE_WIDTH = 0.5  # Range / level of a coarse measurement. State codes have a larger ratio.
MEAN_WEIGHTS = 1 / np.arange(1, 1001)  # Of a running mean, which then becomes an exponential one.
FULL_TURN = 360.0
MAX_WRAP_TURN = 15.0
MAX_WRAP_CHANGE = 6.0  # Times the mean change, for a step across the ends of an angle's range.


@inlined
def is_wrap(channel: np.record, value: float) -> bool:
    """Whether `value` is a short turn from the last one, across 0/360 or -180/180 degrees."""
    turn = FULL_TURN - abs(value - channel.last)
    if not turn < MAX_WRAP_TURN or turn < 0 or value == 0 or channel.valid_count < SEED_COUNT:
        return False
    low, high = min(channel.low, value), max(channel.high, value)
    is_in_range = (low >= 0 and high <= FULL_TURN) or max(-low, high) <= FULL_TURN / 2
    return bool(is_in_range and turn < MAX_WRAP_CHANGE * channel.mean_change < FULL_TURN / 2)


@inlined
def record_change(channel: np.record, value: float) -> None:
    change = abs(value - channel.last)
    channel.change_count += 1
    # A lookup is several times faster than a division.
    weight = MEAN_WEIGHTS[np.uint64(min(channel.change_count, len(MEAN_WEIGHTS)) - 1)]
    channel.mean_change += (change - channel.mean_change) * weight
    channel.fall_count += is_fall(value - channel.last, channel.high - channel.low)
    if change < channel.quantum / 2 or channel.change_count == 1:
        channel.quantum, channel.quantum_count = change, 0
    channel.quantum_count += is_quantum(change, channel.quantum)


@inlined
def is_fall(step: float, range_width: float) -> bool:
    """Return whether `step` is a decrease that is too small to be a counter's reset."""
    # The direction is random, so a branch on it would be mispredicted half of the time.
    return (step < 0) & (-2 * step < range_width)


@inlined
def is_quantum(change: float, quantum: float) -> bool:
    return change < 1.5 * quantum


@inlined
def record_distinct(channel: np.record, value: float) -> None:
    count = channel.distinct_count
    if count > MAX_STATE_VALUES:
        return
    for index in range(count):
        if channel.distinct[index] == value:
            return
    channel.distinct[min(count, MAX_STATE_VALUES - 1)] = value
    channel.distinct_count += 1


@inlined
def infer_role(channel: np.record) -> int:
    changes = channel.change_count
    is_in_turn = channel.high - channel.low <= FULL_TURN
    if (channel.role == ANGLE and is_in_turn) or not changes:
        return int(channel.role)
    is_rarely_changed = changes < MAX_SETPOINT_CHANGE_SHARE * channel.repeat_count
    # A coarse measurement, or one with a deadband, mostly moves by its smallest step.
    is_coarse = 2 * channel.quantum_count >= changes
    if channel.distinct_count <= MAX_STATE_VALUES:
        width = max(channel.high, channel.last) - min(channel.low, channel.last)
        is_narrow = width < MAX_COARSE_WIDTH * abs(channel.last)
        if is_coarse and is_narrow and channel.distinct_count > 2 and changes > MAX_STATE_VALUES:
            return MEASUREMENT
        return SETPOINT if is_rarely_changed and channel.distinct_count > 2 else STATE
    if changes >= MIN_COUNTER_CHANGES and channel.fall_count <= MAX_COUNTER_FALL_SHARE * changes:
        return COUNTER
    return SETPOINT if is_rarely_changed and not is_coarse else MEASUREMENT
