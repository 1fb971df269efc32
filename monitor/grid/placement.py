"""The kernel that places readings in open rows, and closes the rows that are ready.

It takes one reading at a time and keeps all state in records, so no result depends on where a
batch ends. It returns a status when it needs memory, a name or a decision, and can be resumed.
"""

import numpy as np

from monitor.grid.buffering import (
    MIN_BACKWARD_ROUNDS,
    append_reading,
    check_buffer,
    count_sample,
    vote_against_buffer,
)
from monitor.grid.closing import (
    advance_head,
    commit_head,
    count_awaited,
    get_cell,
    is_awaited,
    is_in_gap,
    write_row,
)
from monitor.grid.fingerprints import compare_reading, is_entry_due, record_row
from monitor.grid.intervals import ON_CHANGE_LEVEL, accepts_heartbeat, commit_reading
from monitor.grid.lone_idle import check_lone_idle, is_lone_idle_check_due
from monitor.grid.phase import locate_time, select_row, spread_timestamp
from monitor.grid.rate_change import has_rate_changed, update_rate_score
from monitor.grid.records import (
    BLOCK_ENDS,
    COLUMN_CHANGE,
    DONE,
    EVALUATE_OFFSETS,
    NAME_TOO_LONG,
    NEVER,
    NEW_NAME,
    NO_ROOM,
    OVERFLOW_SLOT,
    OVERLAP,
    RATE_CHANGE,
    RING_FULL,
    STALLED,
    UNKNOWN,
    Record,
    Records,
)
from monitor.grid.rejections import (
    BAD_TIME,
    DUPLICATE,
    LATE,
    NOT_REJECTED,
    TOO_LONG,
    TOO_MANY,
    classify_repeat,
    is_stalled,
    record_activity,
)
from monitor.grid.skew import (
    AHEAD,
    ON_TIME,
    REWOUND,
    can_adopt_shared_offset,
    confirm_small_step,
    end_run,
    suspect_small_step,
    track_lag,
)
from monitor.grid.steady import locate_columns, place_steady_readings, place_steady_rows
from monitor.model.arrays import Codes, Floats, Ints, inlined, jitable, kernel
from monitor.model.times import MAX_TIME

SHORTCUT_RETRY_ROWS = 16  # After `place_steady_rows` did not apply, so that trying costs little.


@inlined
def _advance_to_time(clock: Record, channels: Records, time: int) -> int:
    """Locate a new time. Decisions are made here, so that they never split a message."""
    if clock.is_offset_evaluation_due:
        return EVALUATE_OFFSETS
    if clock.is_rate_vote_due:
        clock.is_rate_vote_due = 0
        if has_rate_changed(clock, channels):
            return RATE_CHANGE
    locate_time(clock, time)
    is_in_window = clock.cached_row <= clock.newest_row + clock.window_rows
    return OVERLAP if is_in_window and time > clock.overlap_start else DONE


@inlined
def _record_arrival(clock: Record, channel: Record, time: int, row: int, phase: int) -> None:
    """Record the timing of a channel's newest reading."""
    interval, step = time - channel.latest_time, clock.step
    channel.latest_time, channel.latest_row = time, row
    channel.latest_tick = clock.tick + max(row - clock.head_row, 0)
    channel.arrival_row = clock.newest_row
    channel.expects_more = interval <= 9 * step // 16 and 2 * (phase + interval) < step
    if interval < MAX_TIME:  # Otherwise `latest_time` was NEVER.
        update_rate_score(clock, channel, interval)


@inlined
def _fill_cell(
    clock: Record, channel: Record, ring: Records, slot: int, row: int, time: int, value: float
) -> int:
    """Put a reading in an open row. Return the reason for rejecting it, if there is one."""
    cell, marker = get_cell(ring, row, slot), get_cell(ring, row, OVERFLOW_SLOT)
    reason = NOT_REJECTED
    if time > cell.time:
        if time < channel.latest_time:
            clock.max_disorder = max(clock.max_disorder, channel.latest_time - time)
        cell.time, cell.value = time, value
    elif time == cell.time and slot != OVERFLOW_SLOT:
        reason = classify_repeat(clock, channel, value, cell.value)
    marker.time = max(marker.time, time)
    if slot != OVERFLOW_SLOT and clock.awaited_count >= 0:
        clock.awaited_count -= channel.is_awaited
        channel.is_awaited = is_awaited(clock, channel, get_cell(ring, clock.head_row, slot))
        clock.awaited_count += channel.is_awaited
    if clock.newest_row - row > clock.base_lateness:
        clock.burst_row = clock.newest_row  # The extended lateness is still needed.
    return reason


@jitable
def _commit_late_reading(clock: Record, channel: Record, row: int, time: int, value: float) -> int:
    """Apply a channel's newest reading from the next row on, as its own row has closed."""
    clock.awaited_count = -1
    if clock.newest_row - row > clock.lateness:
        track_lag(clock, channel, time, value)
    elif channel.skew_kind != ON_TIME:
        end_run(clock, channel)
    commit_reading(clock, channel, max(row, channel.row), time, value)
    return LATE if clock.head_row - row > channel.hold else NOT_REJECTED


@jitable
def _handle_outlier(
    clock: Record, channel: Record, buffer: Records, entry_times: Ints, hashes: Codes,
    slot: int, timestamp: int, time: int, value: float,
) -> tuple[int, int]:  # fmt: skip
    """Handle a reading that is outside the window, or not new. Return a status and a reason."""
    if time == channel.time:
        reason = classify_repeat(clock, channel, value, channel.value)
        is_old = clock.cached_row < clock.head_row - clock.window_rows
        if reason == DUPLICATE and is_old and accepts_heartbeat(channel):
            commit_reading(clock, channel, clock.head_row - 1, time, value)
            clock.awaited_count = -1
        return DONE, reason
    is_in_run = channel.skew_kind != ON_TIME and slot != OVERFLOW_SLOT
    if is_in_run and time == channel.skew_time and not clock.spacing:
        return DONE, classify_repeat(clock, channel, value, channel.skew_value)
    is_ahead = clock.cached_row > clock.newest_row
    status = check_buffer(clock, buffer, timestamp, 0 if is_ahead else MIN_BACKWARD_ROUNDS)
    if status != DONE:
        return status, NOT_REJECTED
    if slot != OVERFLOW_SLOT:
        previous_time = channel.skew_time if channel.skew_kind == AHEAD else channel.latest_time
        if is_ahead and time > previous_time:  # This may be the first reading after an outage.
            record_activity(clock, time)
            channel.latest_interval = time - previous_time
        track_lag(clock, channel, time, value)
        if channel.skew_kind == REWOUND:
            compare_reading(clock, channel, slot, entry_times, hashes, time, value)
            if clock.is_resend and not channel.mismatch_count:
                return DONE, DUPLICATE
    append_reading(clock, buffer, slot, timestamp, value)
    return DONE, NOT_REJECTED


@inlined
def _place_readings(
    clock: Record, channels: Records, ring: Records, buffer: Records, rejected: Ints,
    entry_times: Ints, hashes: Codes,
    slots: Ints, name_indices: Ints, timestamps: Ints, values: Floats, start: int,
) -> tuple[int, int]:  # fmt: skip
    """Continue until the head row may be ready to close. Return a status and the next index."""
    for index in range(start, len(timestamps)):
        position = np.uint64(index)  # Unsigned, to spare numba's check for a negative index.
        lookup = slots[np.uint64(name_indices[position])]
        timestamp, value = timestamps[position], values[position]
        if lookup == UNKNOWN:
            return NEW_NAME, index
        if lookup == NAME_TOO_LONG or not 0 <= timestamp < MAX_TIME:
            rejected[TOO_LONG if lookup == NAME_TOO_LONG else BAD_TIME] += 1
            continue
        slot = max(lookup, OVERFLOW_SLOT)
        channel, reason, may_close = channels[slot], NOT_REJECTED, False
        time = corrected = timestamp + channel.clock_offset
        if clock.is_sampling:
            status = check_buffer(clock, buffer, timestamp, 0)
            if status != DONE:
                return status, index
            append_reading(clock, buffer, slot, timestamp, value)
            count_sample(clock, channel, slot, time)
        else:
            if clock.spacing and slot != OVERFLOW_SLOT:
                time = spread_timestamp(clock, channel, corrected)
            if time != clock.cached_time:
                status = _advance_to_time(clock, channels, time)
                if status != DONE:
                    return status, index
            row, phase, is_next_sample = select_row(clock, channel, time)
            is_new = time > channel.latest_time
            window = clock.window_rows
            is_in_window = clock.head_row - window <= clock.cached_row <= clock.newest_row + window
            if is_in_window and (is_new or row >= clock.head_row):
                if row - clock.head_row >= len(ring):
                    return RING_FULL, index
                has_advanced = row > clock.newest_row
                if row > clock.newest_row + 1 and channel.latest_row >= clock.newest_row - 1:
                    suspect_small_step(clock, row - channel.latest_row - 1, row)
                clock.newest_row = max(clock.newest_row, row)
                clock.latest_time = max(clock.latest_time, time)
                if row < clock.head_row:
                    reason = _commit_late_reading(clock, channel, row, time, value)
                if is_new:
                    if corrected > channel.latest_timestamp and slot and reason == NOT_REJECTED:
                        record_activity(clock, time)
                    channel.latest_timestamp = corrected
                    _record_arrival(clock, channel, time, row, phase)
                    if is_next_sample and channel.irregularity < ON_CHANGE_LEVEL:
                        clock.phase_error_sum += phase
                        clock.phase_error_count += 1
                    if clock.buffered_count:
                        vote_against_buffer(clock, channels, buffer, rejected, has_advanced)
                if row >= clock.head_row:
                    if is_new and channel.skew_kind != ON_TIME:
                        end_run(clock, channel)
                    reason = _fill_cell(clock, channel, ring, slot, row, time, value)
                may_close = has_advanced or clock.awaited_count <= 0
            elif not is_in_window and slot and can_adopt_shared_offset(clock, channel, timestamp):
                channel.clock_offset = clock.shared_offset
                return DONE, index
            else:
                status, reason = _handle_outlier(
                    clock, channel, buffer, entry_times, hashes, slot, timestamp, time, value
                )
                if status != DONE:
                    return status, index
                may_close = clock.awaited_count < 0
        if lookup == NO_ROOM:
            clock.is_full = 1
            rejected[TOO_MANY] += 1
        elif reason != NOT_REJECTED and slot != OVERFLOW_SLOT:
            rejected[reason] += 1
            if is_stalled(clock):
                clock.stalled_count = 0
                return STALLED, index + 1
        if may_close:
            return DONE, index + 1
    return DONE, len(timestamps)


@kernel
def place_on_grid(
    state: Records, channels: Records, ring: Records, buffer: Records, rejected: Ints,
    entry_times: Ints, hashes: Codes,
    slots: Ints, name_indices: Ints, timestamps: Ints, values: Floats, index: int,
    columns: Ints, row_times: Ints, row_values: Floats, row_cells: Codes,
) -> tuple[int, int, int, int, int]:  # fmt: skip
    """Place the readings from `index` on, and write the rows that close.

    Return the status, the next index, the number of rows written, the sum of `rejected`, and the
    time of the first new reading or NEVER.
    """
    clock, status, row_count = state[0], DONE, 0
    positions, retry_row = np.empty(len(channels), np.int64), 0
    while status == DONE:
        marker = get_cell(ring, clock.head_row, OVERFLOW_SLOT)
        is_filled = marker.time != NEVER
        if clock.head_row < clock.newest_row or is_filled:
            if clock.awaited_count < 0:
                clock.awaited_count = count_awaited(clock, channels, ring)
            is_overdue = clock.is_flushing or clock.newest_row - clock.head_row > clock.lateness
            if is_overdue or not clock.awaited_count:
                is_gap = not is_filled and is_in_gap(clock, ring)
                if is_gap or (clock.spacing and not is_filled):  # Spreading leaves empty rows.
                    clock.is_resumed |= is_gap
                    clock.head_row, clock.awaited_count = clock.head_row + 1, -1
                elif row_count == len(row_times) or (row_count and clock.is_resumed):
                    status = BLOCK_ENDS
                elif commit_head(clock, channels, ring):
                    status = COLUMN_CHANGE
                else:
                    write_row(clock, channels, columns, row_values, row_cells, row_count)
                    if is_filled and is_entry_due(clock):
                        record_row(clock, channels, entry_times, hashes, marker.time)
                    if is_filled and is_lone_idle_check_due(clock):
                        check_lone_idle(clock, channels)
                    if clock.small_step_rows:
                        confirm_small_step(clock)
                    row_times[row_count] = advance_head(clock, marker, row_count == 0)
                    row_count += 1
                continue
        if is_filled and index:
            index = place_steady_readings(
                clock, channels, ring, slots, name_indices, timestamps, values, index
            )
        elif not is_filled and clock.head_row == clock.newest_row + 1 and row_count >= retry_row:
            first_row = row_count
            if locate_columns(
                clock, channels, slots, name_indices, timestamps, index, columns, positions
            ):
                row_count = place_steady_rows(
                    clock, channels, ring, entry_times, hashes, name_indices, timestamps, values,
                    index, columns, positions, row_times, row_values, row_cells, row_count,
                )  # fmt: skip
                index += (row_count - first_row) * len(columns)
            retry_row = row_count + (1 if row_count > first_row else SHORTCUT_RETRY_ROWS)
        if index == len(timestamps):
            break
        status, index = _place_readings(
            clock, channels, ring, buffer, rejected, entry_times, hashes,
            slots, name_indices, timestamps, values, index,
        )  # fmt: skip
    activity_time, clock.activity_time = clock.activity_time, NEVER
    return status, index, row_count, rejected.sum(), activity_time
