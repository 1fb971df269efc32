"""Detects members whose ratio to the group's centre has changed, at several time scales."""

import math

import numpy as np

from monitor.model.arrays import Flags, Floats, Records, inlined, jitable
from monitor.model.times import DAY
from monitor.peers.centre import get_level, select_median
from monitor.peers.records import SCALE_COUNT, TIME_CONSTANTS

MIN_BASELINE_ROWS = 4.0  # Row counts here are weighted by the group's level.
MIN_ARMED_ROWS = 12.0
MIN_VARYING_HISTORY = DAY / 8
BASELINE_MEMORY, MIN_MEMORY_ROWS = 15 * DAY, 400.0
# A limit is the largest of: a multiple of the member's or the group's historical noise; a multiple
# of the members' median deviation now, which rises under broken cloud; and a floor.
# The multiples are by time scale, because short averages have heavier tails.
NOISE_MULTIPLES = (6.5, 6.0, 5.0, 4.5, 4.5, 4.5)
SPREAD_MULTIPLES = (8.0, 7.0, 6.0, 6.0, 6.0, 6.0)
MIN_LIMIT = 0.03
# A fixed ratio fits worse the more the level varies, and errors by time of day cancel only over
# days. So the floor is a share of the level's coefficient of variation that falls with duration.
FLOOR_DURATION, FLOOR_EXPONENT = DAY / 2, 0.7
FLOOR_SHARE, MIN_FLOOR_SHARE, MAX_FLOOR_SHARE = 0.16, 0.12, 1.0
WARM_UP_ROWS = 24.0  # Limits are doubled after this many rows, and approach their final value.
SPREAD_MEMORY, MIN_SPREAD_GAIN, MAX_SPREAD_GAIN = DAY / 48, 0.01, 0.25
# This fraction of a usual ratio's distance from 1 may be an additive offset.
MAX_OFFSET_SHARE = 0.15
MIN_RUN_LENGTH = 3
SATURATED_RATIO, WIDE_VARIATION = 0.96, 0.15
# Members clip at different levels, so rows near the peak get a low weight in the recent ratio.
CLIPPING_LEVEL, CLIPPED_ROW_WEIGHT, MIN_SPREAD = 0.85, 0.1, 0.005
MIN_RECOVERY_ROWS = 4.0
RECOVERY_AGE_SHARE, MAX_RECOVERY_TIME = 0.5, DAY / 8  # An older fault takes longer to end.


@jitable
def update_deviations(
    clock: np.record,
    channel: np.record,
    peers: Records,
    scratch: Floats,
    is_blocked: Flags,
    centre: float,
    spread: float,
    can_fire: bool,
) -> None:
    """Test and then learn one row. `is_blocked` marks the members in or just after a trip."""
    level = get_level(channel, centre)
    weight = level * channel.peak
    max_weight = channel.peak * max(BASELINE_MEMORY / max(clock.period, 1), MIN_MEMORY_ROWS)
    channel.weight = min(channel.weight + weight, max_weight)
    gain, error = weight / channel.weight, weight - channel.mean_level
    channel.mean_level += gain * error
    channel.variance = (1 - gain) * (channel.variance + gain * error**2)
    variation = math.sqrt(channel.variance) / channel.mean_level
    if variation > WIDE_VARIATION:  # Ratios at low levels do not hold at the peak.
        can_fire &= channel.weight * clock.period >= MIN_VARYING_HISTORY * channel.peak
    reliability = _update_spread(channel, spread / abs(centre), gain, clock.period)
    precision = weight / max(spread / abs(centre), channel.recent_spread, MIN_SPREAD) ** 2
    if level > CLIPPING_LEVEL and variation > WIDE_VARIATION:
        precision *= CLIPPED_ROW_WEIGHT
    for member in range(len(peers)):
        cell = peers[member]
        cell.deviation = math.nan
        if cell.is_fresh and not (math.isnan(cell.signal) or is_blocked[member] or cell.trip_rows):
            _measure_deviation(channel, cell, centre, level * reliability, variation)
    for scale in range(SCALE_COUNT):
        duration = TIME_CONSTANTS[scale] * max(clock.period, 1)
        share = FLOOR_SHARE * (FLOOR_DURATION / duration) ** FLOOR_EXPONENT
        floor = max(MIN_LIMIT, variation * min(max(share, MIN_FLOOR_SHARE), MAX_FLOOR_SHARE))
        _update_limits(channel, peers, scratch, scale, floor, channel.mean_level / weight)
    for member in range(len(peers)):
        cell = peers[member]
        if math.isnan(cell.deviation):
            continue
        cell.recent_sum += precision * cell.ratio * (1 + cell.deviation)
        cell.recent_precision += precision
        cell.recent_weight += weight * reliability
        _update_score(cell)
        if cell.is_deviating:
            # While the peers clip, a derated member's ratio looks normal.
            if level <= SATURATED_RATIO or variation <= WIDE_VARIATION:
                _test_recovery(cell, level * reliability, MAX_RECOVERY_TIME / max(clock.period, 1))
        elif can_fire and cell.score > 1 and _is_persistent(cell):
            cell.is_deviating = cell.has_changed = True
            cell.fault_size, cell.recovery = cell.means[cell.scale], 0
            cell.recovery_rows = max(MIN_RECOVERY_ROWS, TIME_CONSTANTS[cell.scale] / 2)
        elif clock.time < cell.excluded_from:
            _learn_row(cell, centre, weight, max_weight)


@inlined
def _update_spread(channel: np.record, spread: float, gain: float, period: int) -> float:
    """Return the row's inverse-variance weight, which is below 1 while the members disagree."""
    recent_gain = min(max(period / SPREAD_MEMORY, MIN_SPREAD_GAIN), MAX_SPREAD_GAIN)
    channel.recent_spread += max(recent_gain, gain) * (spread - channel.recent_spread)
    channel.usual_spread += gain * (spread - channel.usual_spread)
    spread = max(spread, channel.recent_spread)
    return float(min(channel.usual_spread / spread, 1.0) ** 2) if spread else 1.0


@inlined
def _measure_deviation(
    channel: np.record, cell: np.record, centre: float, row_weight: float, variation: float
) -> None:
    ratio = cell.signal / centre
    if not cell.weight:
        if ratio <= 0:
            return
        cell.last_ratios[0] = cell.last_ratios[1] = cell.ratio = ratio
    # The median of three rows removes single outliers.
    first, second = cell.last_ratios[0], cell.last_ratios[1]
    cell.last_ratios[0], cell.last_ratios[1] = ratio, first
    ratio = max(min(first, second), min(max(first, second), ratio))
    deviation = ratio / cell.ratio - 1
    is_warming_up = cell.weight < MIN_BASELINE_ROWS * channel.peak
    deviation = max(deviation, -0.9) if is_warming_up else min(max(deviation, -1.0), 1.0)
    cell.peak = max(cell.peak, min(abs(cell.signal), abs(ratio * centre)))
    # Discount deviations that clipping explains: the member, or its peers, at their maximum.
    is_saturated = get_level(channel, centre) > SATURATED_RATIO
    if deviation < 0:
        is_saturated = abs(cell.signal) > SATURATED_RATIO * cell.peak
    cell.deviation = deviation
    if is_warming_up:
        for scale in range(SCALE_COUNT + 1):
            cell.means[scale] = 0
    elif not (is_saturated and variation > WIDE_VARIATION):
        for scale in range(SCALE_COUNT + 1):
            cell.means[scale] += (
                (deviation - cell.means[scale]) * row_weight / TIME_CONSTANTS[scale]
            )


@jitable
def _update_limits(
    channel: np.record, peers: Records, scratch: Floats, scale: int, floor: float, mean_ratio: float
) -> None:
    """A member's limit is infinite until its baseline is longer than the time scale."""
    min_weight = channel.peak * max(MIN_ARMED_ROWS, 2 * TIME_CONSTANTS[scale])
    count = 0
    for member in range(len(peers)):
        cell = peers[member]
        if not (math.isnan(cell.deviation) or cell.is_deviating):
            scratch[count] = abs(cell.means[scale])
            count += 1
    # In a small group, one faulty member raises the median.
    spread = select_median(scratch, count) * (count - 1) / (count + 1) if count else 0.0
    count = 0
    for member in range(len(peers)):
        if peers[member].weight >= min_weight:
            scratch[count] = peers[member].variances[scale]
            count += 1
    group_variance = select_median(scratch, count) if count else 0.0
    for member in range(len(peers)):
        cell = peers[member]
        if math.isnan(cell.deviation) or cell.is_deviating:
            continue
        cell.limits[scale] = math.inf
        if cell.weight >= min_weight:
            noise = math.sqrt(max(cell.variances[scale], group_variance))
            limit = max(NOISE_MULTIPLES[scale] * noise, floor)
            limit *= 1 + (WARM_UP_ROWS + TIME_CONSTANTS[scale]) * channel.peak / cell.weight
            offset_error = min(abs(cell.ratio - 1), MAX_OFFSET_SHARE) * abs(mean_ratio - 1)
            limit = max(limit, SPREAD_MULTIPLES[scale] * spread) + offset_error
            cell.limits[scale] = limit * cell.limit_factor / cell.sensitivity


@inlined
def _update_score(cell: np.record) -> None:
    cell.score = math.nan
    for scale in range(SCALE_COUNT):
        score = abs(cell.means[scale]) / cell.limits[scale]
        if cell.limits[scale] < math.inf and not score <= cell.score:
            cell.score, cell.scale = score, scale
    sign = 1 if cell.deviation > 0 else -1
    if abs(cell.deviation) < abs(cell.means[cell.scale]) / 2:
        cell.run_length = 0
    else:
        cell.run_length = cell.run_length + sign if cell.run_length * sign > 0 else sign


@inlined
def _is_persistent(cell: np.record) -> bool:
    return bool(
        abs(cell.run_length) >= MIN_RUN_LENGTH and cell.run_length * cell.means[cell.scale] > 0
    )


@inlined
def _learn_row(cell: np.record, centre: float, weight: float, max_weight: float) -> None:
    cell.weight = min(cell.weight + weight, max_weight)
    gain = weight / cell.weight
    # A member that nears its limit adapts more slowly, so that a fault is not learned first.
    damping = max(1 - cell.score, 0.0) if cell.score > 0 else 1.0
    cell.ratio *= 1 + gain * damping * cell.deviation
    cell.noise += gain * (abs(cell.deviation * centre) - cell.noise)
    for scale in range(SCALE_COUNT):
        # The difference of two means is band-passed, so a drift does not raise its own limit.
        band = min(abs(cell.means[scale] - cell.means[scale + 1]), cell.limits[scale] / 3)
        cell.variances[scale] += gain * damping**2 * (band**2 - cell.variances[scale])


@inlined
def _test_recovery(cell: np.record, row_weight: float, max_rows: float) -> None:
    """A CUSUM of the rows that are nearer to the baseline than to the fault."""
    evidence = min(max(1 - 2 * cell.deviation / cell.fault_size, -1.0), 1.0)
    cell.recovery = max(cell.recovery + row_weight * evidence, 0.0)
    if not cell.recovery and cell.recovery_rows < max_rows:
        cell.recovery_rows += RECOVERY_AGE_SHARE * row_weight
    if cell.recovery >= cell.recovery_rows:
        cell.is_deviating, cell.has_changed, cell.run_length = False, True, 0
        for scale in range(SCALE_COUNT + 1):
            cell.means[scale] = 0
