"""Tests whether one reading can be a measurement of its channel."""

import numpy as np

from monitor.model.arrays import inlined, jitable
from monitor.model.snapshot import Role
from monitor.validation.records import MAX_STATE_VALUES, SEED_COUNT, Failure

# Values that loggers, buses and probes send in place of a reading, with 0 to 2 decimal places.
ERROR_VALUES = (
    *(-999.0, -9999.0, -99999.0, -999999.0, -999.9, -9999.9, -999.99, -999.25, -6999.0, -7999.0),
    *(-127.0, -32767.0, -32768.0, -3276.8, -327.68, -2147483648.0, 2147483647.0),
    *(32767.0, 3276.7, 65535.0, 6553.5, 655.35, 4294967295.0, 7999.0, 9999.0, 99999.0, 999999.0),
)
MIN_ERROR_MAGNITUDE = 127.0
MAX_MAGNITUDE = 1e19  # Above any 64-bit integer: an overflow marker, or swapped bytes.
REGISTER_SIZES = (2.0**16, 2.0**16 / 10, 2.0**16 / 100, 2.0**32, 2.0**32 / 10, 2.0**32 / 100)
# A reading is invalid MAX_EXCURSION range widths outside the range. The bound is wider for about
# the first WARM_UP_READINGS.
MAX_EXCURSION, WARM_UP_READINGS = 3.0, 200
MAX_ZERO_EXCURSION = 0.5  # A dead input often reads exactly 0.
MIN_RELATIVE_WIDTH = 0.05  # The minimum range width, as a fraction of the level.
REST_ZONE = 0.03  # The share of the range, at each end, in which a machine rests or saturates.

NONE, ERROR_VALUE, JUMP = Failure.NONE.value, Failure.ERROR_VALUE.value, Failure.JUMP.value
OUT_OF_LIMITS, MEASUREMENT = Failure.OUT_OF_LIMITS.value, Role.MEASUREMENT.value


@inlined
def is_analog(channel: np.record, settings: np.record) -> bool:
    """Return whether the channel is a measurement with an established range."""
    has_varied = channel.distinct_count > (1 if settings.is_role_set else MAX_STATE_VALUES)
    return bool(channel.role == MEASUREMENT and has_varied and channel.valid_count >= SEED_COUNT)


@inlined
def classify_reading(channel: np.record, settings: np.record, value: float) -> int:
    """Return the failure that `value` shows, or NONE."""
    if not settings.min_value <= value <= settings.max_value:
        return OUT_OF_LIMITS
    if channel.low <= value <= channel.high:
        return NONE
    return _classify_outlier(channel, settings, value)


@jitable
def _classify_outlier(channel: np.record, settings: np.record, value: float) -> int:
    is_seeded = channel.valid_count >= SEED_COUNT
    # Until the range is known, use the previous reading.
    low, high = (channel.low, channel.high) if is_seeded else (channel.last, channel.last)
    level, width = max(abs(low), abs(high)), high - low
    distance = max(low - value, value - high) if channel.valid_count else np.inf
    is_far = distance > max(width, MIN_RELATIVE_WIDTH * level)
    if abs(value) > MAX_MAGNITUDE:
        return ERROR_VALUE
    if is_far and abs(value) >= MIN_ERROR_MAGNITUDE:
        for error_value in ERROR_VALUES:
            if abs(value - error_value) < 1e-7 * abs(value):
                return ERROR_VALUE
    if not is_analog(channel, settings):
        return NONE
    for size in REGISTER_SIZES:  # A small negative number that was read as unsigned.
        if is_far and 0 < size - value < width + level < size / 16:
            return ERROR_VALUE
    excursion = (MAX_EXCURSION if value else MAX_ZERO_EXCURSION) * (
        1 + WARM_UP_READINGS / channel.valid_count
    )
    return JUMP if distance > excursion * max(width, MIN_RELATIVE_WIDTH * level) else NONE


@inlined
def classify_level(channel: np.record, value: float) -> None:
    """Set `is_resting` and `is_zero` for a valid value."""
    width, inside = channel.high - channel.low, min(value - channel.low, channel.high - value)
    is_at_end = (inside <= REST_ZONE * width) & (-width / 4 <= inside)
    # Keep a rest value even if a faulty reading has extended the range past it.
    if channel.rests[0] == channel.rests[0] or channel.rests[1] == channel.rests[1]:
        for rest in channel.rests:
            is_at_end |= abs(value - rest) <= REST_ZONE * width / 2
    channel.is_resting = is_at_end | (value == channel.rest_value) | (value == 0)
    zone = REST_ZONE * channel.high
    channel.is_zero = abs(value) < zone and channel.low > -zone and channel.role == MEASUREMENT


@jitable
def estimate_range(channel: np.record) -> None:
    """Set the range from the seeds, leaving out those that are far from their majority."""
    seeds = channel.seeds
    for index in range(1, SEED_COUNT):
        while index and seeds[index - 1] > seeds[index]:
            seeds[index - 1], seeds[index] = seeds[index], seeds[index - 1]
            index -= 1
    channel.origin = seeds[SEED_COUNT // 2]
    width = max(seeds[-SEED_COUNT // 4] - seeds[SEED_COUNT // 4], abs(channel.origin) / 20)
    max_distance = MAX_EXCURSION * (1 + WARM_UP_READINGS / SEED_COUNT) * width if width else np.inf
    channel.low = channel.high = channel.origin
    for seed in seeds:
        if abs(seed - channel.origin) <= max_distance:
            channel.low, channel.high = min(channel.low, seed), max(channel.high, seed)
    if not channel.low <= channel.last <= channel.high:
        channel.last = channel.origin
