"""Detects a lasting change of the sampling interval, and converts the state to a new period.

Only the channels that have reported at the period vote, together with any that are faster.
"""

import numpy as np

from monitor.grid.intervals import MIN_READING_COUNT, ON_CHANGE_LEVEL, update_timeouts
from monitor.grid.records import NEVER, Record, Records
from monitor.model.arrays import Flags, inlined, jitable

TOLERANCE = 1 / 5  # A smaller change is left to the phase-locked loop.

# A faster rate needs this many readings. After the first INITIAL_TICKS, in which the machine may
# have been idle, they must also span this many rows.
MIN_FAST_READINGS, MIN_FAST_ROWS, INITIAL_TICKS = 200, 10, 1500
# A slower rate needs this many repeats of an interval, which span this many rows. That is early,
# since the sample that follows loses nothing, while held rows would distort the signal.
MIN_SLOW_READINGS, MIN_SLOW_ROWS = 2, 20
MAX_BACKOFF = 1024


@inlined
def update_rate_score(clock: Record, channel: Record, interval: int) -> None:
    previous, channel.latest_interval = channel.latest_interval, interval
    score = channel.rate_score
    if abs(interval - clock.period) <= TOLERANCE * clock.period:
        channel.sets_period = True
        if not score:
            return
        score = score - 1 if score > 0 else min(score + 1, 0)
    elif interval < clock.period:
        score = max(score, 0) + 1
    elif 3 * abs(interval - previous) <= previous:
        score = min(score, 0) - 1
    else:
        score = score - 1 if score > 0 else min(score + 1, 0)
    channel.rate_score = score
    # The vote visits every channel, so a fast channel does not request it at each reading.
    is_fast = score >= MIN_FAST_READINGS and (score % 50 == 0 or interval >= clock.period)
    is_slow = score <= -MIN_SLOW_READINGS and channel.sets_period
    clock.is_rate_vote_due |= clock.follows_rate and (is_fast or is_slow)


@inlined
def _is_faster(clock: Record, channel: Record) -> bool:
    count = channel.rate_score / clock.rate_backoff
    row_count = count * min(channel.latest_interval / clock.period, 1.0)
    has_lasted = row_count >= MIN_FAST_ROWS or clock.tick < INITIAL_TICKS
    return bool(count >= MIN_FAST_READINGS and has_lasted)


@inlined
def _is_slower(clock: Record, channel: Record) -> bool:
    count = -channel.rate_score / clock.rate_backoff
    row_count = count * channel.latest_interval / clock.period
    return bool(count >= MIN_SLOW_READINGS and row_count >= MIN_SLOW_ROWS)


@jitable
def has_rate_changed(clock: Record, channels: Records) -> bool:
    faster_count = slower_count = unchanged_count = undecided_count = 0
    for slot in range(1, len(channels)):
        channel = channels[slot]
        is_stopped = clock.tick - channel.latest_tick > max(channel.hold, 3)
        if _is_faster(clock, channel) and not is_stopped:
            faster_count += 1
        elif not channel.sets_period:
            continue
        elif is_stopped or channel.irregularity >= ON_CHANGE_LEVEL:
            undecided_count += 1
        elif _is_slower(clock, channel):
            slower_count += 1
        else:
            unchanged_count += 1
    can_shorten = 2 * clock.period > 3 * clock.min_period
    if can_shorten and faster_count > slower_count + unchanged_count:
        return True
    return slower_count > 3 * unchanged_count and slower_count >= undecided_count


def select_changed_channels(channels: Records) -> Flags:
    scores = channels["rate_score"]
    is_slower = (scores <= -MIN_SLOW_READINGS) & channels["sets_period"]
    is_changed: Flags = is_slower | (scores >= MIN_FAST_READINGS)
    return is_changed


def rescale_channels(clock: Record, channels: Records, old_period: int) -> None:
    """Convert each channel's row and tick counts to `clock.period`. No row may be open."""
    ratio, last_row = old_period / clock.period, clock.head_row - 1
    was_silent = (channels["reading_count"] >= MIN_READING_COUNT) & (
        clock.tick - channels["valid_tick"] >= channels["silence_timeout"]
    )
    for fields, origin in (
        (("row", "valid_row", "latest_row", "arrival_row"), last_row),
        (("valid_tick", "latest_tick"), clock.tick - 1),
    ):
        for field in fields:
            column = channels[field]
            is_set = column != NEVER
            column[is_set] = origin - np.ceil(np.maximum(origin - column[is_set], 0) * ratio)
    for field in ("interval", "max_idle_ticks"):
        channels[field] = np.ceil(channels[field] * ratio)
    channels["max_interval"] = np.maximum(channels["max_interval"] * ratio, 1)
    channels["due_row"] = clock.head_row
    for field, value in (("max_interval", 1), ("interval", 1), ("max_idle_ticks", 0)):
        channels[field][channels["sets_period"]] = value
    channels["sets_period"] = False
    for slot in np.flatnonzero(channels["reading_count"]):
        channel = channels[slot]
        update_timeouts(clock, channel)
        if was_silent[slot]:
            channel.valid_tick = min(channel.valid_tick, clock.tick - channel.silence_timeout)
