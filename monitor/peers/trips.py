"""Detects members that read about zero while their group runs."""

import math

import numpy as np

from monitor.model.arrays import Records, inlined, jitable
from monitor.model.times import SECOND
from monitor.peers.centre import MIN_LEVEL, ZERO_RATIO, get_level
from monitor.peers.deviations import MIN_BASELINE_ROWS
from monitor.peers.records import COUNTER, UNKNOWN

TRIP_ROWS, RECOVERY_ROWS = 3, 2
MIN_TRIP_LEVEL = 0.05  # The least group level, as a fraction of its peak.
RECOVERED_RATIO = 0.25  # A trip ends above this fraction of the expected value.
UNKNOWN_SIZE_ZERO_RATIO = 0.01  # Replaces ZERO_RATIO until the member's usual ratio is known.
# Relative to the centre. A larger spread is noise around zero, as in the first night.
MAX_SPREAD, MAX_USUAL_SPREAD = 0.3, 0.15
MIN_NOISE_MULTIPLE = 5.0  # For a reading that is not exactly zero.
MIN_COUNTER_QUANTA = 4.0
# How long a member may start after its group; longer while the group's peak is still unknown.
START_TIMEOUT, FIRST_START_TIMEOUT = 300 * SECOND, 3600 * SECOND
MAX_COOLDOWN_ROWS = 64


@jitable
def update_trips(
    clock: np.record,
    channel: np.record,
    peers: Records,
    centre: float,
    spread: float,
    is_minority: bool,
    can_alert: bool,
) -> None:
    """A row in which the group is at rest is no evidence for a trip, nor for its end."""
    is_at_rest = get_level(channel, centre) < (MIN_LEVEL if is_minority else MIN_TRIP_LEVEL)
    if is_at_rest:
        channel.rest_time = clock.time
    # Zero is an ordinary value of a channel that takes both signs.
    is_signed = min(-channel.min_centre, channel.max_centre) > MIN_LEVEL * channel.peak
    can_trip = can_alert and not is_signed and spread <= MAX_SPREAD * abs(centre)
    can_trip &= channel.usual_spread <= MAX_USUAL_SPREAD
    if channel.role == COUNTER:
        can_trip &= centre >= MIN_COUNTER_QUANTA * channel.quantum
    elif channel.role == UNKNOWN and channel.rise_count:
        can_trip &= _is_rising(peers)  # Otherwise, zero may be the reset of a daily counter.
    is_first_start = channel.weight * clock.period < FIRST_START_TIMEOUT * channel.peak
    timeout = FIRST_START_TIMEOUT if is_first_start else START_TIMEOUT
    for member in range(len(peers)):
        cell = peers[member]
        if is_at_rest or cell.is_idle:
            cell.has_started = False
            cell.trip_rows *= cell.is_tripped
        elif cell.is_fresh and not math.isnan(cell.signal):
            if not _is_zero(channel, cell, centre):
                _count_running_row(cell)
            elif can_trip:
                is_due = cell.has_started or clock.time - channel.rest_time > timeout
                _count_zero_row(cell, abs(centre), is_due)


@jitable
def _is_rising(peers: Records) -> bool:
    net_rising_count = 0
    for member in range(len(peers)):
        cell = peers[member]
        if cell.value and not math.isnan(cell.change):
            net_rising_count += 1 if cell.change else -1
    return net_rising_count > 0


@inlined
def _is_zero(channel: np.record, cell: np.record, centre: float) -> bool:
    if cell.signal == 0:
        return bool(cell.weight or channel.role != UNKNOWN or channel.rise_count)
    if channel.role == UNKNOWN and (cell.change > 0 or not cell.weight):
        return False  # Possibly a counter that started later than the others.
    is_small = abs(cell.signal) <= ZERO_RATIO * abs(cell.expected)
    if cell.weight < MIN_BASELINE_ROWS * channel.peak:
        is_small &= abs(cell.signal) <= UNKNOWN_SIZE_ZERO_RATIO * abs(centre)
    min_centre = max(MIN_NOISE_MULTIPLE * cell.noise, MIN_LEVEL * channel.peak)
    return bool(is_small and (cell.trip_rows or abs(centre) > min_centre))


@inlined
def _count_zero_row(cell: np.record, level: float, is_due: bool) -> None:
    # On the first morning, the peak is not known yet and a row may prove to have been at rest.
    if not cell.is_tripped and (not cell.trip_rows or cell.trip_level < MIN_TRIP_LEVEL * level):
        cell.trip_rows, cell.trip_level = 0, level
    cell.trip_rows, cell.running_rows = cell.trip_rows + 1, 0
    if is_due and not cell.is_tripped and cell.trip_rows >= TRIP_ROWS + cell.extra_trip_rows:
        cell.is_tripped = cell.has_changed = True


@inlined
def _count_running_row(cell: np.record) -> None:
    cell.has_started = True
    if not cell.is_tripped:
        cell.trip_rows, cell.cooldown_rows = 0, max(cell.cooldown_rows - 1, 0)
    elif abs(cell.signal) > RECOVERED_RATIO * abs(cell.expected) or not cell.weight:
        cell.running_rows += 1
        if cell.running_rows >= RECOVERY_ROWS:
            # Temperatures lag, so the member's other channels are not tested for a while.
            cell.cooldown_rows = min(cell.trip_rows, MAX_COOLDOWN_ROWS)
            cell.trip_rows, cell.is_tripped, cell.has_changed = 0, False, True
