"""Aligns the members' readings into rows, and compares each row."""

import math

import numpy as np

from monitor.config.peers import MIN_MEMBERS
from monitor.model.arrays import Flags, Floats, Ints, Records, inlined, jitable, kernel
from monitor.peers.centre import (
    MIN_LEVEL,
    estimate_centre,
    get_level,
    select_median,
    update_level,
    update_role,
)
from monitor.peers.deviations import update_deviations
from monitor.peers.records import COUNTER, MEASUREMENT, NEVER, PLOT_ROWS, UNKNOWN
from monitor.peers.trips import update_trips

# A row starts at its first reading and spans this share of the period. So it holds one round of
# polls at any phase, and an inexact period does not accumulate.
ROW_SPAN = 0.75
MAX_INTERVAL_GROWTH = 1.25  # Per reading, so that a gap hardly changes the period.


@kernel
def compare_rows(
    clock_array: Records,
    channels: Records,
    cells: Records,
    members: Ints,
    columns: Ints,
    times: Ints,
    values: Floats,
    index: int,
    horizon: int,
) -> tuple[int, bool]:
    """Process the time-sorted readings from `index` on, in rows that end by `horizon`.

    A column of -1 is the member's `running` condition. Stop after a row that sets a cell's
    `has_changed`. Return the index of the next reading, and whether there was such a row.
    """
    clock = clock_array[0]
    scratch = np.empty(cells.size)
    is_blocked = np.empty(len(cells), np.bool_)
    while index < len(times):
        end_time = times[index] + max(int(ROW_SPAN * clock.period), 1)
        if end_time > horizon:
            break
        while index < len(times) and times[index] < end_time:
            if columns[index] < 0:
                for column in range(len(channels)):
                    cells[members[index], column].is_idle = values[index] == 0
            else:
                _store_reading(cells[members[index], columns[index]], times[index], values[index])
            index += 1
        clock.cursor, clock.time = end_time, times[index - 1]
        if _compare_row(clock, channels, cells, scratch, is_blocked):
            return index, True
    return index, False


@inlined
def _store_reading(cell: np.record, time: int, value: float) -> None:
    if time == cell.time:
        return
    if cell.time != NEVER:
        interval = time - cell.time
        max_interval = int(MAX_INTERVAL_GROWTH * cell.interval) + 1
        cell.interval = min(interval, max_interval) if cell.interval else interval
    cell.time, cell.value, cell.is_fresh = time, value, True


@jitable
def _compare_row(
    clock: np.record, channels: Records, cells: Records, scratch: Floats, is_blocked: Flags
) -> bool:
    count, has_measurement = 0, False
    for column in range(len(channels)):
        has_measurement |= channels[column].role == MEASUREMENT
    for member in range(len(cells)):
        is_blocked[member] = False
        for column in range(len(channels)):
            cell = cells[member, column]
            is_blocked[member] |= cell.trip_rows > 0 or cell.cooldown_rows > 0
            if cell.is_fresh and cell.interval:
                scratch[count] = cell.interval
                count += 1
    if count:
        clock.period = int(select_median(scratch, count))
    plot_index, has_changed = clock.row_count % PLOT_ROWS, False
    clock.plot_times[plot_index] = clock.time
    clock.row_count += 1
    for column in range(len(channels)):
        channel, peers = channels[column], cells[:, column]
        _read_signals(clock, channel, peers)
        # A counter repeats a measurement's faults, and adds glitches of its own.
        can_alert = not (channel.role == COUNTER and has_measurement)
        _compare_channel(clock, channel, peers, scratch, is_blocked, can_alert)
        if not channel.is_role_set:
            update_role(channel, peers)
        for member in range(len(peers)):
            cell = peers[member]
            cell.plot[0, plot_index], cell.plot[1, plot_index] = cell.signal, cell.expected
            cell.is_fresh = False
            cell.has_changed |= clock.time >= cell.excluded_until
            has_changed |= cell.has_changed
    return has_changed


@jitable
def _read_signals(clock: np.record, channel: np.record, peers: Records) -> None:
    """A value that is not fresh but within its interval counts towards the centre only."""
    for member in range(len(peers)):
        cell = peers[member]
        age = clock.time - cell.time
        cell.is_fresh |= age < cell.hold
        cell.change = cell.expected = math.nan
        signal = cell.value if cell.is_fresh or age < ROW_SPAN * cell.interval else math.nan
        if cell.is_fresh:
            if cell.time - cell.previous_time < 1.5 * cell.interval:
                cell.change = cell.value - cell.previous_value
            cell.previous_time, cell.previous_value = cell.time, cell.value
        if channel.role == COUNTER:
            signal = cell.change if cell.change >= 0 else math.nan
            step = abs(signal - cell.signal)
            if step > 1e-6 * signal:
                channel.quantum = min(channel.quantum, step)
        cell.signal = math.nan if cell.is_idle else signal


@jitable
def _compare_channel(
    clock: np.record,
    channel: np.record,
    peers: Records,
    scratch: Floats,
    is_blocked: Flags,
    can_alert: bool,
) -> None:
    centre, spread, reference_count, is_minority = estimate_centre(
        peers, scratch, channel.centres[0]
    )
    if math.isnan(centre):
        return
    update_level(channel, peers, centre, clock.time)
    for member in range(len(peers)):
        peers[member].expected = peers[member].ratio * centre
    update_trips(clock, channel, peers, centre, spread, is_minority, can_alert)
    if get_level(channel, centre) >= MIN_LEVEL:
        can_fire = can_alert and channel.role != UNKNOWN and reference_count >= MIN_MEMBERS
        update_deviations(clock, channel, peers, scratch, is_blocked, centre, spread, can_fire)
