"""A shortcut for the usual readings of a measurement: fresh, changing, and within its range.

It leaves the state that `kernel` would, in a fifth of the time, as that state stays in registers.
"""

import numpy as np

from monitor.model.arrays import Codes, Floats, Singles, inlined
from monitor.model.readings import Cell
from monitor.validation import roles
from monitor.validation.records import MAX_STATE_VALUES
from monitor.validation.values import REST_ZONE, classify_level

FRESH_CELL = Cell.FRESH.value
MIN_CHANGES_PER_REPEAT = 10  # With more repeats, most attempts would fail.


@inlined
def add_steady_readings(
    channel: np.record, settings: np.record, values: Floats, cells: Codes,
    column: int, first_row: int, features: Singles,
) -> bool:  # fmt: skip
    """Add all rows of `column`. If one is unusual, return False and leave `channel` unchanged."""
    if not _is_steady(channel, first_row, len(values)):
        return False
    low, high = max(channel.low, settings.min_value), min(channel.high, settings.max_value)
    if channel.low > -REST_ZONE * channel.high:  # Values near zero may be a stop.
        low = max(low, REST_ZONE * channel.high)
    width, quantum, origin = channel.high - channel.low, channel.quantum, channel.origin
    last, rate, mean_change, is_usual = channel.last, 0.0, channel.mean_change, True
    fall_count = quantum_count = 0
    for index in range(len(values)):
        value = values[index, column]
        rate, last = value - last, value
        is_usual &= (cells[index, column] == FRESH_CELL) & (low <= value) & (value <= high)
        is_usual &= abs(rate) > quantum / 2
        mean_change += (abs(rate) - mean_change) * roles.MEAN_WEIGHTS[-1]
        fall_count += roles.is_fall(rate, width)
        quantum_count += roles.is_quantum(abs(rate), quantum)
        features[index, column] = value - origin
    if is_usual:
        channel.reading_count += len(values)
        channel.valid_count += len(values)
        channel.change_count += len(values)
        channel.fall_count += fall_count
        channel.quantum_count += quantum_count
        channel.last, channel.rate, channel.mean_change = last, rate, mean_change
        channel.last_row = channel.run_row = first_row + len(values) - 1
        classify_level(channel, last)
    return is_usual


@inlined
def _is_steady(channel: np.record, first_row: int, row_count: int) -> bool:
    """Return whether changing values within the range would change only counts and means."""
    has_status = channel.failure | channel.presence | channel.invalid_run | channel.missing_run
    turn = roles.FULL_TURN - (channel.high - channel.low)
    return bool(
        (channel.role == roles.MEASUREMENT)
        & (has_status == 0)
        & (not (channel.is_zero | channel.is_stopped))
        & (channel.last_row == first_row - 1)
        & (channel.run_length == 1)
        & (channel.longest_run >= 1)
        & (channel.low <= channel.last)
        & (channel.last <= channel.high)
        & (min(channel.change_count, channel.valid_count) >= len(roles.MEAN_WEIGHTS))
        # It can become neither a state, a setpoint, a counter nor an angle.
        & (channel.distinct_count > MAX_STATE_VALUES)
        & (channel.change_count >= MIN_CHANGES_PER_REPEAT * channel.repeat_count)
        & (channel.fall_count > roles.MAX_COUNTER_FALL_SHARE * (channel.change_count + row_count))
        & ((turn < 0) | (turn > roles.MAX_WRAP_TURN))
    )
