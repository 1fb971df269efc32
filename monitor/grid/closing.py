"""Decides whether the head row, the oldest open one, can close, and writes its cells."""

import math

import numpy as np

from monitor.grid.intervals import (
    DECAY,
    MIN_READING_COUNT,
    ON_CHANGE_LEVEL,
    commit_reading,
    is_silent,
)
from monitor.grid.records import NEVER, OVERFLOW_SLOT, Record, Records
from monitor.grid.rejections import has_coarse_timestamps
from monitor.model.arrays import Codes, Floats, Ints, inlined, jitable
from monitor.model.readings import Cell

FRESH, HELD, MISSING, SILENT = map(int, Cell)

MAX_BRIDGED_ROWS = 1000
# A channel is established after this many readings, or this many ticks from its first to its last.
ESTABLISHED_READING_COUNT, ESTABLISHED_TICKS = 100, 1000
MIN_EXPIRY_TICKS = 10


@inlined
def get_cell(ring: Records, row: int, slot: int) -> Record:
    return ring[np.uint64(row & (len(ring) - 1)), np.uint64(slot)]


@inlined
def _is_established(channel: Record) -> bool:
    has_lasted = channel.valid_tick - channel.first_tick >= ESTABLISHED_TICKS
    min_count = MIN_READING_COUNT if has_lasted else ESTABLISHED_READING_COUNT
    return bool(channel.is_required or channel.reading_count >= min_count)


@jitable
def _are_all_established(channels: Records) -> bool:
    count = 0
    for slot in range(1, len(channels)):
        count += channels[slot].is_allocated and not _is_established(channels[slot])
    return count == 0


@inlined
def _is_expired(clock: Record, channel: Record, can_evict_established: bool) -> bool:
    """Return whether to free the channel's slot. That is sooner while new names are refused."""
    if _is_established(channel):
        timeout = 0 if can_evict_established else clock.retire_timeout
    else:
        timeout = MIN_EXPIRY_TICKS if clock.is_full else clock.probation_timeout
    is_trusted = channel.reading_count >= MIN_READING_COUNT
    timeout = max(timeout, 2 * channel.silence_timeout if is_trusted else channel.hold)
    is_buffered = clock.replay_depth or (clock.buffered_count and channel.skew_kind)
    is_pending = is_buffered or channel.latest_row > clock.head_row or clock.is_sampling
    return bool(clock.tick - channel.valid_tick > timeout and not is_pending)


@inlined
def is_awaited(clock: Record, channel: Record, cell: Record) -> bool:
    """Return whether a channel may still report in the head row, where `cell` is its own."""
    if cell.time != NEVER:
        return bool(channel.expects_more and channel.latest_row == clock.head_row)
    if clock.spacing and channel.latest_row > clock.head_row:  # Spread readings are in order.
        return False
    is_due = channel.irregularity >= ON_CHANGE_LEVEL or clock.head_row >= channel.due_row
    is_reporting = clock.tick - channel.latest_tick <= max(channel.hold, 3)
    return bool(is_due and channel.is_allocated and is_reporting)


@inlined
def count_awaited(clock: Record, channels: Records, ring: Records) -> int:
    head_row, count = clock.head_row, 0
    for slot in range(1, len(channels)):
        channel = channels[slot]
        channel.is_awaited = is_awaited(clock, channel, get_cell(ring, head_row, slot))
        count += channel.is_awaited
    return count


@inlined
def commit_head(clock: Record, channels: Records, ring: Records) -> bool:
    """Move the head row's readings to their channels. Return whether the columns change."""
    head_row = clock.head_row
    can_evict_established = bool(clock.is_full and _are_all_established(channels))
    for slot in range(1, len(channels)):
        cell, channel = get_cell(ring, head_row, slot), channels[slot]
        if cell.time != NEVER:
            commit_reading(clock, channel, head_row, cell.time, cell.value)
            cell.time = NEVER
        is_idle = channel.is_allocated and channel.valid_tick != clock.tick
        if is_idle and _is_expired(clock, channel, can_evict_established):
            channel.is_allocated, clock.has_column_change = False, 1
    return bool(clock.has_column_change)


@jitable
def is_in_gap(clock: Record, ring: Records) -> bool:
    """Return whether the empty head row lies between filled rows too far apart to bridge."""
    last_row = clock.filled_row + clock.max_bridged_rows
    for row in range(clock.head_row + 1, min(last_row + 1, clock.head_row + len(ring))):
        if get_cell(ring, row, OVERFLOW_SLOT).time != NEVER:
            return False
    return bool(clock.newest_row > last_row)


@inlined
def write_row(
    clock: Record, channels: Records, columns: Ints, values: Floats, cells: Codes, index: int
) -> None:
    head_row = clock.head_row
    for column in range(len(columns)):
        channel = channels[np.uint64(columns[column])]
        age = head_row - channel.row
        if age <= channel.hold and math.isfinite(channel.value):
            values[index, column] = channel.value
            cells[index, column] = HELD if age else FRESH
        else:
            values[index, column] = math.nan
            cells[index, column] = SILENT if is_silent(clock, channel) else MISSING


@inlined
def advance_head(clock: Record, marker: Record, starts_block: bool) -> int:
    """Advance past a row that has been written, and return its time."""
    time = clock.emitted_time + clock.step
    if marker.time != NEVER:
        time, marker.time = marker.time, NEVER
        distance = min(float(clock.head_row - clock.filled_row), 2 * clock.max_row_distance)
        clock.max_row_distance = max(clock.max_row_distance * DECAY, distance, 1.0)
        bridged_rows = min(int(3 * clock.max_row_distance), MAX_BRIDGED_ROWS) + 1
        clock.max_bridged_rows = max(bridged_rows, clock.min_bridged_rows)
        clock.window_rows = max(bridged_rows + 1, clock.base_lateness)
        clock.filled_row = clock.head_row
        clock.tick += 1
    if starts_block:
        clock.is_block_resumed = clock.is_resumed
    if has_coarse_timestamps(clock) and not clock.spacing:
        clock.spacing = clock.resolution
    if clock.newest_row - clock.burst_row > 2 * clock.lateness:
        clock.lateness = clock.base_lateness
    clock.emitted_time = max(time, clock.emitted_time + 1)
    clock.covered_time += clock.step
    clock.head_row += 1
    clock.is_resumed, clock.is_full, clock.awaited_count = 0, 0, -1
    return int(clock.emitted_time)
