"""Handles the lags that `skew` measures: estimates a clock offset, or extends the lateness."""

import numpy as np

from monitor.grid.fingerprints import FingerprintTable, has_new_values, is_resend
from monitor.grid.records import CHANNEL_TIMES, FOREVER, NEVER, Record, Records
from monitor.grid.skew import (
    AHEAD,
    DELAYED,
    MIN_CATCH_UP_WINDOWS,
    ON_TIME,
    REWOUND,
    SMALL_STEP_CONFIRMATIONS,
    UNSEEN,
    extend_lateness,
    get_lag_tolerance,
    get_window_duration,
)
from monitor.model.arrays import Flags

# The stable windows that an offset needs where the lag could be a slowly shrinking backlog.
AMBIGUOUS_WINDOW_COUNT = 4
# Windows without a fingerprint match, after which old timestamps count as a clock offset.
MAX_UNVERIFIED_WINDOW_COUNT = 24


def find_live_time(clock: Record, channels: Records) -> int | None:
    """Return the time of the channels that are live while stream time follows a backlog."""
    duration = MIN_CATCH_UP_WINDOWS * get_window_duration(clock)
    is_live = (
        (channels["skew_kind"] == AHEAD)
        & (channels["catch_up_window_count"] >= MIN_CATCH_UP_WINDOWS)
        & (channels["skew_time"] - channels["skew_first_time"] >= duration)
        & (channels["skew_time"] > clock.latest_time)
    )
    return int(channels["skew_time"][is_live].min()) if is_live.any() else None


def estimate_offsets(clock: Record, channels: Records, table: FingerprintTable) -> Records:
    """Return the increment of each channel's clock offset. Equal lags get equal increments."""
    changes = _correct_small_step(clock, channels)
    is_pending = channels["is_allocated"] & (channels["skew_kind"] != ON_TIME)
    tolerance = get_lag_tolerance(clock)
    while (counts := channels["stable_window_count"] * is_pending).any():
        most_stable = channels[counts.argmax()]
        lag = int(most_stable.stable_lag)
        is_member = is_pending & (
            (np.abs(channels["stable_lag"] - lag) <= tolerance)
            | (np.abs(channels["window_lag"] - lag) <= tolerance)
        )
        is_pending &= ~is_member
        if _is_clock_offset(clock, channels, is_member, most_stable, table):
            # The jump in the channels' own timestamps keeps their exact alignment with the others.
            jumps = channels["skew_jump"][is_member]
            jumps = np.sort(jumps[np.abs(jumps + lag) <= 2 * tolerance])
            changes[is_member] = -jumps[len(jumps) // 2] if len(jumps) else lag
    return changes


def _correct_small_step(clock: Record, channels: Records) -> Records:
    """Move the channels that lag since a confirmed step forward, whichever clock has stepped."""
    changes = np.zeros(len(channels), np.int64)
    if clock.small_step_count >= SMALL_STEP_CONFIRMATIONS:
        lags = channels["arrival_row"] - channels["latest_row"]
        is_recent = channels["arrival_row"] >= clock.newest_row - 1
        is_lagging = is_recent & (np.abs(lags - clock.small_step_rows) <= 1)
        lagging = channels[is_lagging]
        if has_new_values(lagging) or not lagging["match_count"].any():
            changes[is_lagging] = clock.small_step_rows * clock.period
        clock.small_step_rows = clock.small_step_count = 0
    return changes


def _is_clock_offset(
    clock: Record, channels: Records, is_member: Flags, most_stable: Record, table: FingerprintTable
) -> bool:
    members, lag_rows = channels[is_member], int(most_stable.stable_lag // clock.step)
    is_resent = most_stable.skew_kind == REWOUND and is_resend(members)
    if most_stable.skew_kind == DELAYED or is_resent:
        # The timestamps are right, and a shift would misalign these channels with the others.
        if lag_rows <= clock.max_burst_lag:
            extend_lateness(clock, lag_rows)
            channels["latest_tick"][is_member], clock.awaited_count = clock.tick, -1
            return False
        return not is_resent and most_stable.stable_window_count >= AMBIGUOUS_WINDOW_COUNT
    if most_stable.skew_kind == UNSEEN:
        return bool(most_stable.stable_window_count >= AMBIGUOUS_WINDOW_COUNT)
    has_match = bool(members["match_count"].any())
    is_unverified = (
        most_stable.skew_kind == REWOUND
        and not has_new_values(members)
        and (most_stable.stable_window_count < MAX_UNVERIFIED_WINDOW_COUNT or has_match)
        and most_stable.skew_time < most_stable.latest_time
        and table.was_scored(int(most_stable.skew_time), clock)
    )
    if is_unverified and clock.max_provisional_interval:
        _postpone_silence(clock, channels, is_member)
    return not is_unverified


def _postpone_silence(clock: Record, channels: Records, is_member: Flags) -> None:
    timeouts = channels["silence_timeout"]
    is_reporting = is_member & (clock.tick - channels["valid_tick"] < timeouts)
    duration = (MAX_UNVERIFIED_WINDOW_COUNT + 6) * get_window_duration(clock)
    timeouts[is_reporting] = np.maximum(timeouts[is_reporting], duration // clock.step)


def apply_offsets(clock: Record, channels: Records, changes: Records) -> None:
    slots = np.flatnonzero(changes)
    channels["clock_offset"] += changes
    channels["skew_kind"][slots] = ON_TIME
    clock.shared_offset = channels["clock_offset"][slots[0]]
    clock.shared_offset_row = clock.newest_row


def adopt_majority_clock(
    clock: Record, channels: Records, ring: Records, table: FingerprintTable
) -> None:
    """Shift stream time to the clock of most channels, if it now follows a minority."""
    offsets = np.sort(channels["clock_offset"][channels["is_allocated"]])
    offset = int(offsets[len(offsets) // 2])
    share = np.mean(np.abs(offsets - offset) <= get_lag_tolerance(clock))
    if share <= 0.5 or abs(offset) <= clock.window_rows * clock.step:
        return
    channels["clock_offset"][channels["is_allocated"]] -= offset
    for times in (ring["time"], *(channels[field] for field in CHANNEL_TIMES)):
        times[times != NEVER] -= offset
    for field in ("anchor_time", "latest_time", "emitted_time", "shared_offset"):
        clock[field] -= offset
    table.shift_times(-offset)
    channels["skew_kind"] = ON_TIME
    clock.cached_time, clock.overlap_start, clock.is_resumed = NEVER, FOREVER, 1
