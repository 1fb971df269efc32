"""Learns each channel's reporting pattern, and from it the hold and the silence timeout.

Under report-by-exception a value is never sent twice in a row, and the deadband suppresses the
smallest changes. A polled, noisy sensor soon produces a repeat or a very small change.
"""

import math

from monitor.grid.records import NEVER, Record
from monitor.model.arrays import inlined, jitable

MIN_READING_COUNT = 5  # Readings needed before the pattern is used and silence is detected.
DECAY = 63 / 64
PERIODIC_HOLD_INTERVALS, IRREGULAR_HOLD_INTERVALS = 3, 10
MIN_RELATIVE_CHANGE = 1e-4  # A smaller change counts as a repeat.

# Levels of `irregularity`. Jitter and lost readings can reach the first two. The last takes many
# changes at widely different intervals, with no repeat among them.
ON_CHANGE_LEVEL, MAX_JITTER_LEVEL, CONFIRMED_ON_CHANGE_LEVEL = 9, 96, 160

# A slow channel whose first intervals vary is presumed to report by exception, until it has
# this many readings.
PRESUMPTION_READING_COUNT, PRESUMPTION_LEVEL, PRESUMPTION_INTERVAL = 32, 7, 10


@inlined
def _update_report_interval(clock: Record, channel: Record, row: int) -> None:
    """Update `interval`, `due_row` and `irregularity`."""
    interval, previous = row - channel.row, channel.interval
    has_skipped = clock.tick - channel.valid_tick > 1  # Other channels filled a row without it.
    differs = has_skipped and previous > 0 and 4 * abs(interval - previous) > previous
    differs_widely = differs and max(interval, previous) > 2 * min(interval, previous) + 1
    level = channel.irregularity
    if differs_widely and channel.has_changed and level >= ON_CHANGE_LEVEL:
        channel.irregularity = min(level + 16, CONFIRMED_ON_CHANGE_LEVEL)
    elif level > MAX_JITTER_LEVEL:
        channel.irregularity = level - 1 if channel.has_changed else MAX_JITTER_LEVEL
    elif differs:
        channel.irregularity = min(level + 4, MAX_JITTER_LEVEL)
    elif level:
        channel.irregularity = level - 1
    channel.due_row = row + (min(interval, max(previous, 1)) if has_skipped else 1)
    channel.interval = interval


@inlined
def _update_idle_time(clock: Record, channel: Record, is_repeat: bool) -> None:
    """Track the longest time without a report after which the value had changed."""
    idle_ticks = clock.tick - channel.valid_tick
    is_on_change = channel.irregularity >= ON_CHANGE_LEVEL
    if is_repeat and (not is_on_change or channel.max_idle_ticks == clock.presumed_idle_ticks):
        channel.max_idle_ticks = 0
    if is_on_change:
        channel.max_idle_ticks = max(channel.max_idle_ticks, idle_ticks)
        if channel.irregularity == CONFIRMED_ON_CHANGE_LEVEL:
            channel.max_idle_ticks = max(channel.max_idle_ticks, clock.presumed_idle_ticks)
    elif channel.has_changed and is_silent(clock, channel):
        # The first occurrence may have been an outage, so it only sets a marker.
        channel.max_idle_ticks = (
            max(channel.max_idle_ticks, idle_ticks) if channel.max_idle_ticks else 1
        )


@inlined
def _update_max_interval(channel: Record, interval: int, previous_interval: int) -> None:
    """Grow slowly after one long interval, which may be an outage, and at once after two."""
    limit = math.inf
    is_confirmed = 4 * abs(interval - previous_interval) <= previous_interval
    if channel.reading_count >= MIN_READING_COUNT and not is_confirmed:
        limit = channel.max_interval * (8 if channel.irregularity >= ON_CHANGE_LEVEL else 2)
    channel.max_interval = max(channel.max_interval * DECAY, min(float(interval), limit))


@inlined
def update_timeouts(clock: Record, channel: Record) -> None:
    """Derive `hold` and `silence_timeout` from the pattern."""
    if channel.configured_hold >= 0:
        channel.hold = channel.configured_hold
        channel.silence_timeout = max(clock.silence_timeout, channel.hold + 1)
        return
    idle_ticks = channel.max_idle_ticks
    if (
        channel.irregularity >= PRESUMPTION_LEVEL
        and channel.reading_count < PRESUMPTION_READING_COUNT
        and channel.max_interval >= PRESUMPTION_INTERVAL
        and not channel.has_repeated
    ):
        idle_ticks = max(idle_ticks, clock.presumed_idle_ticks)
    is_irregular = channel.irregularity >= ON_CHANGE_LEVEL
    interval_count = IRREGULAR_HOLD_INTERVALS if is_irregular else PERIODIC_HOLD_INTERVALS
    hold = int(channel.max_interval * interval_count)
    channel.hold = max(hold, 2 * idle_ticks)
    channel.silence_timeout = max(
        clock.silence_timeout, hold * clock.silence_hold_count + 1, channel.hold + 1
    )


@inlined
def is_silent(clock: Record, channel: Record) -> bool:
    is_overdue = clock.tick - channel.valid_tick >= channel.silence_timeout
    return bool(is_overdue and channel.reading_count >= MIN_READING_COUNT)


@inlined
def accepts_heartbeat(channel: Record) -> bool:
    """Return whether a resent reading may mean "unchanged", and not a stuck gateway."""
    return bool(
        channel.has_heartbeat
        or channel.irregularity >= ON_CHANGE_LEVEL
        or channel.max_idle_ticks > 0
        or channel.configured_hold >= 0
        or channel.reading_count < MIN_READING_COUNT
    )


@jitable
def _update_pattern(
    clock: Record, channel: Record, row: int, is_valid: bool, is_counted: bool, is_repeat: bool
) -> None:
    previous_interval = channel.interval
    if row > channel.row and channel.row != NEVER:
        _update_report_interval(clock, channel, row)
    if is_counted:
        interval, was_silent = row - channel.valid_row, is_silent(clock, channel)
        _update_idle_time(clock, channel, is_repeat)
        if channel.reading_count:
            _update_max_interval(channel, interval, previous_interval)
        update_timeouts(clock, channel)
        if was_silent and interval <= clock.max_provisional_interval:
            # The interval may have changed permanently. The next reading will show that.
            channel.silence_timeout = max(channel.silence_timeout, 3 * interval // 2)
    elif not is_valid and channel.configured_hold < 0:
        # A long presumed hold does not cover bad quality.
        grace_rows = max(clock.silence_timeout, int(30 * channel.max_interval) + 1)
        idle_ticks = clock.tick - channel.valid_tick
        channel.silence_timeout = min(channel.silence_timeout, idle_ticks + grace_rows)


@inlined
def is_steady(clock: Record, channel: Record, row: int) -> bool:
    """Return whether a reading in `row` repeats a pattern of one per row, which is learned."""
    return bool(
        (channel.interval == 1)
        & (row - channel.valid_row == 1)
        & (clock.tick - channel.valid_tick == 1)
        & (channel.max_interval == 1)
        & (channel.irregularity == 0)
        & (channel.max_idle_ticks == 0)
    )


@inlined
def compare_values(previous: float, value: float) -> tuple[bool, bool]:
    """Return whether `value` is a change, and whether it is a repeat. A NaN is neither."""
    change = abs(value - previous)
    is_comparable, is_large = change < math.inf, change > MIN_RELATIVE_CHANGE * abs(value)
    return is_comparable & is_large, is_comparable & (not is_large)


@inlined
def record_value(channel: Record, value: float) -> bool:
    """Make `value` the channel's current one, and return whether it repeats the previous one."""
    channel.has_changed, is_repeat = compare_values(channel.value, value)
    channel.value = value
    channel.has_repeated |= is_repeat
    return is_repeat


@inlined
def commit_reading(clock: Record, channel: Record, row: int, time: int, value: float) -> None:
    """Make a reading the channel's current one."""
    is_repeat = record_value(channel, value)
    channel.has_heartbeat = time == channel.time
    is_valid = math.isfinite(value)
    is_counted = is_valid and (row > channel.valid_row or not channel.reading_count)
    if is_valid and is_steady(clock, channel, row):
        channel.due_row = row + 1
    else:
        _update_pattern(clock, channel, row, is_valid, is_counted, is_repeat)
    channel.row, channel.time = row, time
    if is_counted:
        channel.reading_count += 1
        channel.valid_row, channel.valid_tick = row, clock.tick
        if not channel.is_column and channel.is_allocated:
            is_configured = channel.configured_hold >= 0 or channel.is_required
            clock.has_column_change |= is_configured or channel.reading_count > 1
