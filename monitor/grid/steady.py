"""Two shortcuts for steady input, which leave the state that `placement` would.

`place_steady_readings` takes a third of the time per reading, and `place_steady_rows` a tenth.
"""

import math

import numpy as np

from monitor.grid.closing import FRESH, advance_head, get_cell
from monitor.grid.fingerprints import is_entry_due, record_row
from monitor.grid.intervals import ON_CHANGE_LEVEL, compare_values, is_steady, record_value
from monitor.grid.lone_idle import is_lone_idle_check_due
from monitor.grid.phase import locate_time
from monitor.grid.rate_change import TOLERANCE
from monitor.grid.records import NEVER, OVERFLOW_SLOT, Record, Records
from monitor.grid.rejections import record_activity
from monitor.grid.skew import ON_TIME
from monitor.model.arrays import Codes, Floats, Ints, inlined, jitable
from monitor.model.times import MAX_TIME


@jitable
def place_steady_readings(
    clock: Record, channels: Records, ring: Records,
    slots: Ints, name_indices: Ints, timestamps: Ints, values: Floats, start: int,
) -> int:  # fmt: skip
    """Place readings that are on time, for the only open row, and one period after their channel's.

    Stop before any other reading, and before the last that the row waits for. Return its index.
    """
    row, time = clock.head_row, clock.cached_time
    is_open = get_cell(ring, row, OVERFLOW_SLOT).time >= time and clock.latest_time >= time
    is_usual = not (clock.is_sampling or clock.spacing or clock.buffered_count)
    is_head = _is_at_head(clock) and clock.newest_row == row
    if not (is_open and is_usual and is_head and 0 <= time < MAX_TIME):
        return start
    min_interval, max_interval = _get_interval_range(clock)
    index, stop, tick = start, min(start + clock.awaited_count - 1, len(timestamps)), clock.tick
    while index < stop:
        position = np.uint64(index)
        slot = slots[np.uint64(name_indices[position])]
        if slot <= OVERFLOW_SLOT or timestamps[position] != time:
            break
        channel, cell = channels[np.uint64(slot)], get_cell(ring, row, slot)
        interval = time - channel.latest_time
        if not (
            (min_interval <= interval <= max_interval)
            & _is_next_row(channel, row, time)
            & (cell.time == NEVER)
            & channel.is_awaited
        ):
            break
        _record_arrival(channel, row, tick, time, interval)
        cell.time, cell.value = time, values[position]
        index += 1
    if index > start:
        _count_arrivals(clock, index - start)
        clock.awaited_count -= index - start
    return index


@jitable
def locate_columns(
    clock: Record, channels: Records, slots: Ints, name_indices: Ints, timestamps: Ints,
    start: int, columns: Ints, positions: Ints,
) -> bool:  # fmt: skip
    """Return whether the readings from `start` have each column once, and all columns are steady.

    Fill `positions[slot]` with the distance of each one's reading from `start`.
    """
    width, row = len(columns), clock.head_row
    if not 0 < width == clock.channel_count <= len(timestamps) - start:
        return False
    time, previous_time = timestamps[start], channels[columns[0]].latest_time
    for slot in range(len(positions)):
        positions[slot] = -1
    for position in range(width):
        slot = slots[np.uint64(name_indices[start + position])]
        if slot <= OVERFLOW_SLOT or positions[slot] >= 0:
            return False
        channel, positions[slot] = channels[slot], position
        if not (
            _is_next_row(channel, row, time)
            & is_steady(clock, channel, row)
            & (channel.latest_time == previous_time)
            & (channel.due_row == row)
            & (channel.latest_tick == clock.tick - 1)
            & channel.is_allocated
            & channel.is_column
        ):
            return False
    return True


@jitable
def place_steady_rows(
    clock: Record, channels: Records, ring: Records, entry_times: Ints, hashes: Codes,
    name_indices: Ints, timestamps: Ints, values: Floats, start: int,
    columns: Ints, positions: Ints,
    row_times: Ints, row_values: Floats, row_cells: Codes, row_count: int,
) -> int:  # fmt: skip
    """Place and close whole rows that have one timestamp, finite values and the first's names.

    No row may be open, and `locate_columns` must have succeeded. The channels are updated only
    when a fingerprint reads them, and at the end. Return the new `row_count`.
    """
    u, width, index, first_row = np.uint64, len(columns), start, row_count
    time, interval = channels[columns[0]].latest_time, 0
    while row_count < len(row_times) and index + width <= len(timestamps):
        next_time, mismatch_count = timestamps[index], 0
        for position in range(width):
            mismatch_count += (
                (name_indices[u(index + position)] != name_indices[u(start + position)])
                | (timestamps[u(index + position)] != next_time)
                | (not abs(values[u(index + position)]) < math.inf)
            )
        if mismatch_count or not _open_steady_row(clock, next_time, next_time - time):
            break
        for column in range(width):
            row_values[u(row_count), column] = values[u(index + positions[u(columns[column])])]
        for column in range(width):
            row_cells[u(row_count), column] = FRESH
        time, interval, index, row_count = next_time, next_time - time, index + width, row_count + 1
        _count_arrivals(clock, width)
        if is_entry_due(clock):
            rows = row_values[first_row:row_count]
            _commit_rows(channels, columns, rows, clock.head_row, clock.tick, time, interval)
            record_row(clock, channels, entry_times, hashes, time)
            first_row = row_count
        marker = get_cell(ring, clock.head_row, OVERFLOW_SLOT)
        marker.time = time
        row_times[row_count - 1] = advance_head(clock, marker, row_count == 1)
    rows = row_values[first_row:row_count]
    _commit_rows(channels, columns, rows, clock.head_row - 1, clock.tick - 1, time, interval)
    return row_count


@inlined
def _open_steady_row(clock: Record, time: int, interval: int) -> bool:
    """Make the head row the newest, if `time` is in it and closing it needs no decision."""
    is_pending = clock.is_offset_evaluation_due | clock.is_rate_vote_due | clock.small_step_rows
    is_unusual = clock.is_sampling | clock.spacing | clock.buffered_count | clock.is_flushing
    is_changing = clock.is_resumed | clock.is_full | clock.has_column_change
    if is_pending or is_unusual or is_changing or is_lone_idle_check_due(clock):
        return False
    if not 0 <= time <= min(clock.overlap_start, MAX_TIME - 1) or time == clock.cached_time:
        return False
    locate_time(clock, time)  # After False, `placement` continues from the cached result.
    min_interval, max_interval = _get_interval_range(clock)
    if not (_is_at_head(clock) and min_interval <= interval <= max_interval):
        return False
    clock.newest_row, clock.latest_time = clock.head_row, max(clock.latest_time, time)
    return True


@jitable
def _commit_rows(
    channels: Records, columns: Ints, rows: Floats, row: int, tick: int, time: int, interval: int
) -> None:
    """Update the channels for rows[index, column]. The other arguments describe the last row."""
    for column in range(len(columns) if len(rows) else 0):
        channel = channels[np.uint64(columns[column])]
        previous, has_repeated = channel.value, channel.has_repeated
        # Only the last two values matter, unless the channel's first repeat is among the others.
        for index in range(max(len(rows) - 2, 0) if has_repeated else 0, len(rows) - 1):
            value = rows[np.uint64(index), column]
            previous, has_repeated = value, has_repeated | compare_values(previous, value)[1]
        channel.value, channel.has_repeated = previous, has_repeated
        record_value(channel, rows[-1, column])
        _record_arrival(channel, row, tick, time, interval)
        channel.row, channel.valid_row, channel.due_row = row, row, row + 1
        channel.time, channel.valid_tick, channel.has_heartbeat = time, tick, False
        channel.reading_count += len(rows)


@inlined
def _is_at_head(clock: Record) -> bool:
    """Return whether the cached time is near the centre of the head row."""
    is_centred = 5 * (abs(clock.cached_phase) + 1) <= 4 * clock.step
    return bool(is_centred and clock.cached_row == clock.head_row)


@inlined
def _get_interval_range(clock: Record) -> tuple[int, int]:
    """Return the intervals at which a reading takes the next row, and confirms the period."""
    step, tolerance = clock.step, int(TOLERANCE * clock.period)
    return (
        max(9 * step // 16 + 1, clock.period - tolerance),
        min(3 * step // 2 - 1, clock.period + tolerance),
    )


@inlined
def _is_next_row(channel: Record, row: int, time: int) -> bool:
    """Return whether a reading is the next of a periodic channel whose clock is right."""
    return bool(
        ((channel.clock_offset | channel.rate_score) == 0)
        & (channel.latest_row == row - 1)
        & (channel.latest_timestamp < time)
        & (channel.irregularity < ON_CHANGE_LEVEL)
        & (channel.skew_kind == ON_TIME)
    )


@inlined
def _record_arrival(channel: Record, row: int, tick: int, time: int, interval: int) -> None:
    channel.latest_timestamp = channel.latest_time = time
    channel.latest_row = channel.arrival_row = row
    channel.latest_tick, channel.latest_interval = tick, interval
    channel.expects_more, channel.is_awaited, channel.sets_period = False, False, True


@inlined
def _count_arrivals(clock: Record, count: int) -> None:
    """Record `count` readings at the cached time."""
    record_activity(clock, clock.cached_time)
    clock.phase_error_sum += clock.cached_phase * count
    clock.phase_error_count += count
