"""The statistics of a group's channel: the robust centre of each row, its level and its role."""

import math

import numpy as np

from monitor.config.peers import MIN_MEMBERS
from monitor.model.arrays import Floats, Records, inlined, jitable
from monitor.model.times import DAY
from monitor.peers.records import COUNTER, MEASUREMENT, NEVER

ZERO_RATIO = 0.1  # A member below this share of its expected value is stopped.
MIN_RUNNING_SHARE = 0.2  # If fewer members run, the group is at rest.
MIN_LEVEL = 0.15  # A fraction of the peak. Below it, ratios are too noisy to learn or to test.
PEAK_MEMORY = 10 * DAY
RECENT_MEMORY = 2 * DAY  # The time constant of `peer_deviation`.
MIN_MEASUREMENT_FALLS, MIN_COUNTER_RISES = 2.0, 80.0  # In rows.
MAX_COUNTED_RISES = 20_000.0
MIN_MEASUREMENT_FALL_SHARE, MAX_COUNTER_FALL_SHARE = 0.2, 0.1  # Falls, as fractions of the rises.


@jitable
def select_rank(values: Floats, count: int, rank: int) -> float:
    """Return the value of `rank` in `values[:count]`, which is partitioned around that index."""
    low, high = 0, count - 1
    while low < high:
        pivot, left, right = values[rank], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        if right < rank:
            low = left
        if rank < left:
            high = right
    return float(values[rank])


@jitable
def select_median(values: Floats, count: int) -> float:
    """Return the median of `values[:count]`, reordering them."""
    upper = select_rank(values, count, count // 2)
    return upper if count % 2 else (upper + select_rank(values, count // 2, count // 2 - 1)) / 2


@jitable
def estimate_centre(
    peers: Records, scratch: Floats, previous_magnitude: float
) -> tuple[float, float, int, bool]:
    """Return the median of the running members' signals, each divided by its usual ratio.

    Also return their median absolute deviation, their count, and whether they are a minority.
    The centre is 0 for a group at rest, and NaN if too few members have reported.
    """
    can_exclude, count = _can_exclude_deviating(peers), 0
    for member in range(len(peers)):
        cell = peers[member]
        if not (math.isnan(cell.signal) or (cell.is_deviating and can_exclude)):
            scratch[count] = abs(cell.signal / cell.ratio)
            count += 1
    if count < MIN_MEMBERS - 1:
        return math.nan, math.nan, 0, False
    min_count = max(MIN_MEMBERS - 1, math.ceil(MIN_RUNNING_SHARE * count))
    magnitude = select_rank(scratch, count, count - min_count)
    cutoff = ZERO_RATIO * magnitude
    if MIN_MEMBERS <= len(peers) <= 1 / MIN_RUNNING_SHARE:
        cutoff = max(cutoff, _find_single_member_cutoff(peers, magnitude, previous_magnitude))
    running_count = repeat_count = 0
    for member in range(len(peers)):
        cell = peers[member]
        if abs(cell.signal / cell.ratio) > cutoff > 0 and not (cell.is_deviating and can_exclude):
            scratch[running_count] = cell.signal / cell.ratio
            running_count += 1
            repeat_count += cell.change == 0
    if not running_count:
        return 0.0, 0.0, 0, False
    centre, is_minority = select_median(scratch, running_count), 2 * running_count <= count
    # The centre cannot rise on values that have not changed: those are frozen, in a group at rest.
    if is_minority and repeat_count == running_count and abs(centre) > 2 * previous_magnitude:
        return 0.0, 0.0, 0, False
    for index in range(running_count):
        scratch[index] = abs(scratch[index] - centre)
    return centre, select_median(scratch, running_count), running_count, is_minority


@jitable
def _find_single_member_cutoff(peers: Records, second: float, previous_magnitude: float) -> float:
    """Return a cutoff that one member exceeds, if it keeps running while the others are at zero.

    `second` is the second largest magnitude. The result is 0 if the group was at rest in the
    previous row, or if the member is deviating or repeats its value, as a faulty sensor would.
    """
    for member in range(len(peers)):
        cell = peers[member]
        cutoff = ZERO_RATIO * min(abs(cell.signal / cell.ratio), previous_magnitude)
        is_running = abs(cell.signal / cell.ratio) > second and cell.change != 0
        if is_running and not cell.is_deviating and second < cutoff:
            return float(cutoff)
    return 0.0


@jitable
def _can_exclude_deviating(peers: Records) -> bool:
    """Return whether enough of the other members run to form a centre."""
    cutoff, healthy_count = 0.0, 0
    for member in range(len(peers)):
        cell = peers[member]
        if cell.is_deviating and not math.isnan(cell.signal):
            cutoff = max(cutoff, ZERO_RATIO * abs(cell.signal / cell.ratio))
    for member in range(len(peers)):
        cell = peers[member]
        healthy_count += abs(cell.signal / cell.ratio) > cutoff and not cell.is_deviating
    return healthy_count >= MIN_MEMBERS - 1


@inlined
def get_level(channel: np.record, centre: float) -> float:
    """Return the centre's magnitude as a share of its peak."""
    return float(abs(centre) / max(channel.peak, abs(centre))) if centre and channel.peak else 0.0


@jitable
def update_level(channel: np.record, peers: Records, centre: float, time: int) -> None:
    """Decay the peaks and the recent ratios. A level counts once it has lasted for three rows."""
    elapsed_time = max(time - channel.time, 0) if channel.time != NEVER else 0
    peak_decay = math.exp(-elapsed_time / PEAK_MEMORY)
    recent_decay = math.exp(-elapsed_time / RECENT_MEMORY)
    magnitude = min(abs(centre), channel.centres[0], channel.centres[1])
    channel.centres[0], channel.centres[1] = abs(centre), channel.centres[0]
    channel.time, channel.peak = time, max(channel.peak * peak_decay, magnitude)
    channel.min_centre = min(channel.min_centre * peak_decay, math.copysign(magnitude, centre))
    channel.max_centre = max(channel.max_centre * peak_decay, math.copysign(magnitude, centre))
    for member in range(len(peers)):
        cell = peers[member]
        cell.peak *= peak_decay
        cell.recent_sum *= recent_decay
        cell.recent_precision *= recent_decay
        cell.recent_weight *= recent_decay


@jitable
def update_role(channel: np.record, peers: Records) -> None:
    """Infer whether the channel is a counter: one that falls only when it is reset."""
    count = rise_count = fall_count = 0
    for member in range(len(peers)):
        cell = peers[member]
        count += not math.isnan(cell.change)
        rise_count += cell.change > 0
        fall_count += 0 < -cell.change < abs(cell.value)
    if count < MIN_MEMBERS - 1:
        return
    channel.rise_count += rise_count / count
    channel.fall_count += fall_count / count
    if channel.rise_count > MAX_COUNTED_RISES:
        channel.rise_count, channel.fall_count = channel.rise_count / 2, channel.fall_count / 2
    role, rises = channel.role, channel.rise_count
    if channel.fall_count >= max(MIN_MEASUREMENT_FALLS, MIN_MEASUREMENT_FALL_SHARE * rises):
        role = MEASUREMENT
    elif rises >= MIN_COUNTER_RISES and channel.fall_count <= MAX_COUNTER_FALL_SHARE * rises:
        role = COUNTER
    if (role == COUNTER) != (channel.role == COUNTER):
        _reset_channel(channel, peers)
    channel.role = role


@jitable
def _reset_channel(channel: np.record, peers: Records) -> None:
    """Clear the statistics of the previous role. A trip stays until the member runs."""
    channel.peak = channel.weight = channel.min_centre = channel.max_centre = 0
    channel.centres[0] = channel.centres[1] = 0
    for member in range(len(peers)):
        cell = peers[member]
        cell.ratio, cell.signal, cell.score = 1.0, math.nan, math.nan
        cell.weight = cell.peak = cell.recent_sum = cell.recent_precision = cell.recent_weight = 0
        cell.has_changed |= cell.is_deviating
        cell.is_deviating = False
        cell.trip_rows *= cell.is_tripped
