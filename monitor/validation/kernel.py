"""The pass over the rows: it tracks each channel's failures, and emits its valid values."""

import numpy as np

from monitor.model.arrays import Codes, Floats, Ints, Records, Singles, inlined, jitable, kernel
from monitor.model.readings import Cell
from monitor.validation import roles
from monitor.validation.records import MAX_STATE_VALUES, SEED_COUNT, Failure, Presence
from monitor.validation.steady import add_steady_readings
from monitor.validation.values import (
    WARM_UP_READINGS,
    classify_level,
    classify_reading,
    estimate_range,
    is_analog,
)

NONE, SPIKE, INTERMITTENT, ERROR_VALUE, JUMP, OUT_OF_LIMITS, FLAT = (
    failure.value for failure in Failure
)
PRESENT, ABSENT, SILENT = (presence.value for presence in Presence)
FRESH_CELL, MISSING_CELL, SILENT_CELL = Cell.FRESH.value, Cell.MISSING.value, Cell.SILENT.value

# Counts are in readings.
STEADY_RUN = 8  # Fewer consecutive invalid readings are an episode, not a steady failure.
# With fewer valid readings, the range is too uncertain to report a single episode.
MIN_ESTABLISHED_READINGS = 600
EPISODE_MEMORY = 1000  # Episodes this close together are one intermittent failure.
OFF_DELAY = 48
MAX_SATURATION_DELAY = 2400
MAX_RELAPSES = 4  # Each doubles the off-delay.
MIN_FLAT_RUN = 12  # For a channel that never repeats a value.
SHARED_RUN = 20
FLAT_RUN_FACTOR = 3.0  # Times the longest run that was not a failure.
MAX_SMOOTH_CHANGE = 5.0  # Times the mean change.
SLIP_PENALTY = 24
ROLE_INTERVAL = 32
ABSENT_ROWS = 12


@kernel
def validate_rows(
    channels: Records,
    settings: Records,
    values: Floats,
    cells: Codes,
    first_row: int,
    hop: int,
    cosine_columns: Ints,
    features: Singles,
) -> tuple[int, bool]:
    """Fill features[row, column], with NaN for what is invalid or missing.

    Stops after a hop in which a channel's role, failure or presence changes. Returns the count of
    rows done, and whether that happened.
    """
    start, columns = 0, np.empty(len(channels), np.int64)
    while start < len(values):
        row = first_row + start
        stop, count = min(start + hop - row % hop, len(values)), 0
        hop_values, hop_cells, output = values[start:stop], cells[start:stop], features[start:stop]
        for column in range(len(channels)):
            is_done = stop - start > 1 and add_steady_readings(
                channels[column], settings[column], hop_values, hop_cells, column, row, output
            )
            columns[count], count = column, count + (not is_done)
        if _add_rows(
            channels, settings, columns[:count], hop_values, hop_cells, row, cosine_columns, output
        ):
            return stop, True
        start = stop
    return len(values), False


@jitable
def _add_rows(
    channels: Records, settings: Records, columns: Ints, values: Floats, cells: Codes,
    first_row: int, cosine_columns: Ints, features: Singles,
) -> bool:  # fmt: skip
    """Add the readings of `columns`, and return whether a channel's status has changed."""
    has_changed = False
    for index in range(len(values)):
        row = first_row + index
        has_long_run, zero_count, stopped_count = False, 0, 0
        for position in range(len(columns)):
            column = int(np.uint64(columns[position]))
            channel, value, cell = channels[column], values[index, column], cells[index, column]
            before = channel.role, channel.failure, channel.presence
            if cell == FRESH_CELL:
                _add_reading(channel, settings[column], value, row)
                has_long_run |= channel.run_length == SHARED_RUN and not channel.is_resting
            if cell >= MISSING_CELL or channel.presence or channel.missing_run:
                _update_presence(channel, cell)
            zero_count += channel.is_zero
            stopped_count += channel.is_stopped
            has_changed |= before != (channel.role, channel.failure, channel.presence)
            is_flat = channel.failure == FLAT and value == channel.failed_value
            if cell >= MISSING_CELL or channel.invalid_run or is_flat:
                value = np.nan
            if channel.valid_count < SEED_COUNT:
                features[index, column] = np.nan
            elif channel.role == roles.COUNTER:
                features[index, column] = channel.rate + 0 * value if channel.rate >= 0 else np.nan
            elif channel.role == roles.ANGLE:
                features[index, column] = np.sin(np.radians(value))
            else:
                features[index, column] = value - channel.origin
            if cosine_columns[column]:
                features[index, cosine_columns[column]] = np.cos(np.radians(value))
        if zero_count > 1 or stopped_count:
            has_changed |= _mask_stop(channels, features[index])
        if has_long_run:
            has_changed |= _flag_shared_runs(channels, settings, row)
    return has_changed


@jitable
def _mask_stop(channels: Records, features: Singles) -> bool:
    """Mask the measurements at zero while most are, and return whether that set has changed.

    A machine's relations do not hold at rest, and its stops would swamp their variance.
    """
    analog_count = zero_count = 0
    for channel in channels:
        if channel.role == roles.MEASUREMENT and channel.distinct_count > MAX_STATE_VALUES:
            analog_count += 1
            zero_count += channel.is_zero and not channel.invalid_run
    has_changed = False
    for column, channel in enumerate(channels):
        is_stopped = channel.is_zero and zero_count > max(analog_count // 2, 1)
        if is_stopped != channel.is_stopped:
            channel.is_stopped, channel.has_switched, has_changed = is_stopped, True, True
        features[column] = np.nan if is_stopped else features[column]
    return has_changed


@jitable
def _flag_shared_runs(channels: Records, settings: Records, row: int) -> bool:
    """Flag runs that most channels began together, which is rare even where long runs are not."""
    analog_count = shared_count = unusual_count = 0
    for column, channel in enumerate(channels):
        if is_analog(channel, settings[column]) and channel.valid_count >= MIN_ESTABLISHED_READINGS:
            is_shared = (
                _is_shared_run(channel) and row - channel.run_row >= settings[column].min_flat_rows
            )
            analog_count += 1
            shared_count += is_shared or channel.invalid_run >= STEADY_RUN
            is_unusual = channel.run_length > channel.longest_run and not channel.is_resting
            unusual_count += is_shared and is_unusual
    if not unusual_count or shared_count < 3 or 2 * shared_count <= analog_count:
        return False
    for column, channel in enumerate(channels):
        if (
            is_analog(channel, settings[column])
            and _is_shared_run(channel)
            and channel.failure < FLAT
        ):
            _flag_run(channel)
    return True


@inlined
def _is_shared_run(channel: np.record) -> bool:
    is_valid = channel.last != 0 and channel.last != channel.rest_value and not channel.invalid_run
    return bool(is_valid and SHARED_RUN <= channel.run_length <= SHARED_RUN + STEADY_RUN)


@inlined
def _add_reading(channel: np.record, settings: np.record, value: float, row: int) -> None:
    channel.reading_count += 1
    if not settings.is_role_set and roles.is_wrap(channel, value):
        channel.role = roles.ANGLE
    failure = classify_reading(channel, settings, value)
    if failure != NONE:
        _add_invalid(channel, failure, value, row)
        return
    if channel.invalid_run:
        _end_invalid_run(channel, value)
    if value == channel.last and channel.valid_count:
        _extend_run(channel, settings, row)
    else:
        _start_run(channel, value, row)
    channel.rate = value - channel.last
    if row - channel.last_row > 1:
        channel.rate /= row - channel.last_row
    channel.last, channel.last_row = value, row
    if channel.valid_count < SEED_COUNT:
        channel.seeds[channel.valid_count] = value
    channel.valid_count += 1
    if channel.valid_count == SEED_COUNT:
        estimate_range(channel)
    if channel.failure:
        _update_recovery(channel, settings, value)
    elif channel.valid_count % ROLE_INTERVAL == 0 and not settings.is_role_set:
        channel.role = roles.infer_role(channel)


@jitable
def _end_invalid_run(channel: np.record, value: float) -> None:
    is_back = 2 * abs(value - channel.last) < abs(channel.failed_value - channel.last)
    is_reportable = (
        channel.valid_count >= MIN_ESTABLISHED_READINGS or channel.invalid_type == OUT_OF_LIMITS
    )
    if is_back and is_reportable and not channel.failure:
        _set_failure(channel, SPIKE, channel.invalid_row)
    channel.invalid_run = 0


@jitable
def _set_failure(channel: np.record, failure: int, onset_row: int) -> None:
    if not channel.failure:
        is_relapse = 0 < channel.reading_count - channel.recovered_at < EPISODE_MEMORY
        is_relapse &= channel.recovered_at > 0
        channel.relapse_count = min(channel.relapse_count + 1, MAX_RELAPSES) if is_relapse else 0
    channel.failure, channel.onset_row = failure, onset_row
    channel.progress, channel.off_delay = 0, OFF_DELAY << channel.relapse_count


@jitable
def _add_invalid(channel: np.record, failure: int, value: float, row: int) -> None:
    if not channel.invalid_run:
        gap = channel.reading_count - channel.last_invalid
        if gap > EPISODE_MEMORY and not channel.failure:
            channel.episode_count, channel.longest_gap = 0, 0
        if channel.episode_count:
            channel.longest_gap = max(gap, channel.longest_gap)
        channel.episode_count += 1
        channel.invalid_row = row
    channel.invalid_run += 1
    channel.episode_length = channel.invalid_run
    channel.invalid_type, channel.last_invalid = failure, channel.reading_count
    channel.progress = 0
    if channel.failure != FLAT:
        channel.failed_value = value
    is_certain = failure != JUMP or channel.valid_count >= MIN_ESTABLISHED_READINGS
    if channel.invalid_run == (3 if failure == OUT_OF_LIMITS else STEADY_RUN):
        _set_failure(channel, failure, channel.invalid_row)
        channel.failed_value = value
    elif channel.episode_count > 1 and channel.failure < INTERMITTENT and is_certain:
        _set_failure(channel, INTERMITTENT, channel.invalid_row)


@inlined
def _compute_flat_limit(channel: np.record) -> float:
    """Runs on a coarse or slow channel have a heavy tail, which its history underestimates."""
    change_share = (channel.change_count + 1) / (channel.repeat_count + channel.change_count + 1)
    limit = max(MIN_FLAT_RUN / change_share**2, FLAT_RUN_FACTOR * channel.longest_run)
    return float(limit * (1 + WARM_UP_READINGS * (5.5 - 5 * change_share) / channel.valid_count))


@inlined
def _is_plausible_rest(channel: np.record) -> bool:
    """Return whether a flat run is at an end of the range or at zero, as at rest or at a limit.

    The models test such runs, unless a run makes up most of their history.
    """
    is_inside = channel.low < channel.last < channel.high and channel.last != channel.rest_value
    is_untested = 2 * channel.run_length > max(channel.valid_count, MIN_ESTABLISHED_READINGS)
    is_uncertain = is_inside and is_untested and channel.last != 0 and not channel.is_zero
    return bool(channel.is_resting and not is_uncertain)


@jitable
def _extend_run(channel: np.record, settings: np.record, row: int) -> None:
    channel.run_length += 1
    if channel.failure == FLAT and channel.last == channel.failed_value:
        if channel.run_length > MIN_FLAT_RUN:
            channel.progress, channel.last_flat = 0, channel.reading_count
        return
    if settings.max_flat_rows:
        is_flat = row - channel.run_row > settings.max_flat_rows
    elif channel.run_length < MIN_FLAT_RUN or _is_plausible_rest(channel):
        return
    else:
        is_flat = channel.run_length > _compute_flat_limit(channel)
        is_flat &= row - channel.run_row >= settings.min_flat_rows
        # One that has only risen may be a counter, whose role takes longer to infer.
        is_flat &= is_analog(channel, settings) and channel.fall_count > 0
    if is_flat:
        _flag_run(channel)


@jitable
def _flag_run(channel: np.record) -> None:
    _set_failure(channel, FLAT, channel.onset_row if channel.failure == FLAT else channel.run_row)
    # A value that has failed before counts as a later run of that failure.
    channel.flat_row = -1 if channel.last == channel.failed_value else channel.run_row
    channel.failed_value, channel.exit_side = channel.last, 0
    channel.last_flat = channel.reading_count


@inlined
def _start_run(channel: np.record, value: float, row: int) -> None:
    """End the previous run, and learn from it unless it was a failure."""
    if channel.failure == FLAT:
        _end_run_while_flat(channel, value)
    elif channel.valid_count:
        roles.record_change(channel, value)
        if not channel.is_resting or channel.role != roles.MEASUREMENT:
            channel.repeat_count += channel.run_length - 1
        if not channel.is_resting:
            channel.longest_run = max(channel.longest_run, channel.run_length)
        elif channel.run_length >= MIN_FLAT_RUN:
            side = int(2 * channel.last > channel.low + channel.high)
            channel.rests[side + 2 * (channel.rests[side] == channel.rests[side])] = channel.last
        if channel.valid_count >= SEED_COUNT:
            channel.low = min(channel.low, channel.last)
            channel.high = max(channel.high, channel.last)
    roles.record_distinct(channel, value)
    classify_level(channel, value)
    channel.run_length, channel.run_row = 1, row


@jitable
def _end_run_while_flat(channel: np.record, value: float) -> None:
    is_jump = abs(value - channel.last) > MAX_SMOOTH_CHANGE * channel.mean_change
    is_coarse = 20 * channel.repeat_count > channel.change_count
    if channel.last != channel.failed_value:
        # A run that ends in a jump indicates stiction.
        is_slip = channel.run_length > 1 and not channel.is_resting and (is_jump or not is_coarse)
        # A long run is no more evidence that the sensor moves than a short one.
        evidence = min(channel.run_length, MIN_FLAT_RUN / 2 if is_coarse else 1)
        progress = channel.progress + (-SLIP_PENALTY if is_slip else evidence)
        channel.progress = min(max(progress, 0), channel.off_delay)
    elif channel.run_row != channel.flat_row:
        if channel.run_length > MIN_FLAT_RUN:  # A repeated flat value indicates saturation.
            channel.exit_side = np.sign(value - channel.last)
    elif not is_jump and channel.run_length > _compute_flat_limit(channel):
        channel.exit_side = np.sign(value - channel.last)
        if is_coarse and channel.run_length < 2 * _compute_flat_limit(channel):
            channel.longest_run = channel.run_length
            channel.exit_side *= channel.valid_count > MAX_SATURATION_DELAY


@jitable
def _update_recovery(channel: np.record, settings: np.record, value: float) -> None:
    delay = channel.off_delay
    if channel.failure == FLAT:
        # A saturated sensor works on one side of its limit, so only the other side is evidence.
        if channel.exit_side * (value - channel.failed_value) < 0:
            channel.exit_side = 0
        timeout = max(MAX_SATURATION_DELAY, settings.saturation_rows)
        if channel.exit_side and channel.reading_count < channel.last_flat + timeout:
            return
    else:
        channel.progress += 1
        if channel.failure == INTERMITTENT:
            delay = 4 * min(channel.longest_gap, EPISODE_MEMORY) + EPISODE_MEMORY / 2
    if channel.progress < delay:
        return
    is_frequent = channel.episode_count > 2 and channel.longest_gap < EPISODE_MEMORY / 2
    if INTERMITTENT < channel.failure < FLAT and (
        is_frequent or channel.episode_length < OFF_DELAY
    ):
        channel.failure = INTERMITTENT  # Brief or frequent episodes are likely to recur.
    else:
        channel.failure, channel.recovered_at = NONE, channel.reading_count


@jitable
def _update_presence(channel: np.record, cell: int) -> None:
    is_missing = cell >= MISSING_CELL
    channel.missing_run = channel.missing_run + 1 if is_missing else 0
    channel.present_run = 0 if is_missing else channel.present_run + 1
    if cell == SILENT_CELL:
        channel.presence = SILENT
    elif channel.missing_run >= ABSENT_ROWS:
        channel.presence = max(channel.presence, ABSENT)
    elif channel.present_run >= ABSENT_ROWS:
        channel.presence = PRESENT
