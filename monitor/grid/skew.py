"""Measures the lag of a channel whose readings miss the open rows.

Lag is stream time minus the reading's time. Transport only adds to it, so its minimum over a
window estimates the clock offset, as in NTP. That minimum is stable for a wrong clock, and falls
while a backlog is forwarded. `clock_offsets` acts on these measurements.
"""

from monitor.grid.intervals import ON_CHANGE_LEVEL
from monitor.grid.records import NEVER, Record
from monitor.model.arrays import inlined, jitable
from monitor.model.times import SECOND

# Values of `skew_kind`: how the run of missed readings began.
ON_TIME = 0
AHEAD = 1  # Later than the window.
REWOUND = 2  # Earlier than the channel's own latest reading.
DRIFTED = 3  # In sequence and without a pause.
DELAYED = 4  # In sequence, after a pause that explains the lag.
UNSEEN = 5  # The channel has had no reading placed.

MIN_WINDOW_ROWS, MIN_WINDOW_DURATION = 3, 10 * SECOND
MIN_CATCH_UP_WINDOWS = 6
MAX_OPEN_ROWS = 10_000
MIN_SMALL_STEP_ROWS, SMALL_STEP_CONFIRMATIONS = 3, 5


@inlined
def get_lag_tolerance(clock: Record) -> int:
    return int(max(3 * clock.step // 2, SECOND))


@inlined
def get_window_duration(clock: Record) -> int:
    return int(max(MIN_WINDOW_ROWS * clock.period - clock.period // 2, MIN_WINDOW_DURATION))


@inlined
def suspect_small_step(clock: Record, row_count: int, row: int) -> None:
    """Record a jump in the timestamps of channels that were aligned with all others.

    A step within the lateness leaves every reading in an open row, but in the wrong one. Rows then
    close with a constant lag of that size.
    """
    was_aligned = clock.newest_row - clock.head_row <= 1
    exceeds_disorder = row_count * clock.step > 3 * clock.max_disorder
    if was_aligned and exceeds_disorder and MIN_SMALL_STEP_ROWS <= row_count <= clock.lateness:
        clock.small_step_rows, clock.small_step_row, clock.small_step_count = row_count, row, 0


@inlined
def confirm_small_step(clock: Record) -> None:
    """Call as the head row closes."""
    excess = clock.newest_row - clock.head_row - clock.small_step_rows
    age = clock.head_row - clock.small_step_row
    if age <= 0 or (excess > 1 and age <= clock.lateness):  # The skipped rows delay these.
        return
    if abs(excess) > 1:
        clock.small_step_rows = clock.small_step_count = 0
    else:
        clock.small_step_count += 1
        clock.is_offset_evaluation_due |= clock.small_step_count >= SMALL_STEP_CONFIRMATIONS


@inlined
def _classify_run(clock: Record, channel: Record, time: int) -> int:
    if time > clock.latest_time:
        return AHEAD
    if channel.latest_time == NEVER:
        return UNSEEN
    if time < channel.latest_time:
        return REWOUND
    pause = (clock.newest_row - channel.arrival_row) * clock.step - (time - channel.latest_time)
    return DELAYED if 2 * pause >= clock.latest_time - time else DRIFTED


@inlined
def _start_run(clock: Record, channel: Record, time: int) -> None:
    channel.skew_kind = _classify_run(clock, channel, time)
    channel.skew_first_time, channel.skew_first_row = time, clock.newest_row
    channel.skew_jump = time - channel.latest_time - max(channel.interval, 1) * clock.period
    if channel.skew_kind == REWOUND:
        row_count = (clock.step // 2 - channel.skew_jump) // clock.step
        suspect_small_step(clock, row_count, clock.newest_row)
    channel.window_start, channel.stable_lag = clock.latest_time, NEVER
    channel.window_lag = channel.max_lag = clock.latest_time - time
    channel.stable_window_count = channel.catch_up_window_count = 0
    channel.fingerprint_time, channel.fingerprint = NEVER, 0
    channel.match_count = channel.mismatch_count = clock.is_resend = 0


@inlined
def _close_window(clock: Record, channel: Record) -> None:
    change = channel.window_lag - channel.stable_lag
    if abs(change) <= get_lag_tolerance(clock):
        channel.stable_window_count += 1
        channel.catch_up_window_count = 0
    else:
        # The lead of a live channel shrinks while the others forward a backlog.
        is_catching_up = channel.skew_kind == AHEAD and change > 0
        channel.catch_up_window_count = channel.catch_up_window_count + 1 if is_catching_up else 0
        channel.stable_lag, channel.stable_window_count = channel.window_lag, 0
    if channel.stable_window_count or channel.catch_up_window_count >= MIN_CATCH_UP_WINDOWS:
        clock.is_offset_evaluation_due = 1


@jitable
def track_lag(clock: Record, channel: Record, time: int, value: float) -> None:
    """Add a reading that missed the open rows to the channel's run."""
    lag = clock.latest_time - time
    if (
        channel.skew_kind == ON_TIME
        or (channel.skew_kind == AHEAD) != (lag < 0)
        or time < channel.skew_time - clock.window_rows * clock.step
    ):
        _start_run(clock, channel, time)
    elif time <= channel.skew_time:
        return
    elif clock.latest_time - channel.window_start >= get_window_duration(clock):
        _close_window(clock, channel)
        channel.window_start, channel.window_lag = clock.latest_time, lag
    channel.window_lag, channel.max_lag = min(channel.window_lag, lag), max(channel.max_lag, lag)
    channel.skew_time, channel.skew_value = time, value


@inlined
def can_adopt_shared_offset(clock: Record, channel: Record, timestamp: int) -> bool:
    """Return whether this is a rarely sent channel's first reading since its gateway's step."""
    is_rare = channel.irregularity >= ON_CHANGE_LEVEL or channel.interval != 1
    lag = clock.latest_time - timestamp - clock.shared_offset
    return bool(
        is_rare
        and channel.skew_kind == ON_TIME
        and channel.arrival_row <= clock.shared_offset_row != NEVER
        and channel.clock_offset != clock.shared_offset
        and abs(lag) <= get_lag_tolerance(clock)
    )


@inlined
def extend_lateness(clock: Record, lag_rows: int) -> None:
    """Make rows wait for readings that lag by `lag_rows`, for as long as such readings arrive."""
    clock.lateness = max(clock.lateness, min(3 * lag_rows // 2, MAX_OPEN_ROWS))
    clock.burst_row = clock.newest_row


@jitable
def end_run(clock: Record, channel: Record) -> None:
    """End the run of a channel that has caught up, and expect another burst if it was one."""
    lag_rows = channel.max_lag // clock.step
    is_burst = 2 * (clock.newest_row - channel.skew_first_row) < lag_rows
    if channel.skew_kind >= DRIFTED and is_burst and lag_rows > clock.base_lateness:
        # Waiting delays the other channels, so a long burst has to recur first.
        distance = clock.newest_row - clock.burst_row
        has_recurred = lag_rows <= 2 * min(distance, clock.burst_lag) and distance <= 2 * lag_rows
        if lag_rows <= clock.max_burst_lag or (
            clock.max_burst_lag and has_recurred and lag_rows <= MAX_OPEN_ROWS
        ):
            extend_lateness(clock, lag_rows)
        elif clock.lateness == clock.base_lateness:
            clock.burst_row, clock.burst_lag = clock.newest_row, lag_rows
    channel.skew_kind = ON_TIME
