"""Why a reading is rejected, and the handling of two readings with one channel and time."""

from monitor.grid.records import NEVER, Record
from monitor.model.arrays import inlined, jitable

REASONS = (
    "duplicate", "name_collision", "late", "future", "bad_time", "too_many_channels",
    "name_too_long",
)  # fmt: skip
DUPLICATE, NAME_COLLISION, LATE, FUTURE, BAD_TIME, TOO_MANY, TOO_LONG = range(len(REASONS))
NOT_REJECTED = -1

# Isolated collisions more frequent than one in this many rows indicate coarse timestamps.
COLLISION_ROWS = 100
MIN_STALLED_ROUNDS = 200


@jitable
def classify_repeat(clock: Record, channel: Record, value: float, previous_value: float) -> int:
    """Return the reason for rejecting a second reading at the time of `previous_value`."""
    if value == previous_value or (value != value and previous_value != previous_value):
        return DUPLICATE
    clock.stalled_count += 1
    if clock.resolution:
        channel.rate_score = max(channel.rate_score, 0) + 3
    # A collision in every row is two sensors under one name, or a rate change.
    if clock.tick - channel.collision_tick >= 3:
        decay = (clock.tick - clock.collision_tick) * clock.channel_count
        clock.collision_score = max(clock.collision_score - decay, 0) + COLLISION_ROWS
        clock.collision_tick = clock.tick
    channel.collision_tick = clock.tick
    return NAME_COLLISION


@inlined
def has_coarse_timestamps(clock: Record) -> bool:
    """Return whether the data is slightly faster than the resolution of its timestamps."""
    threshold = 3 * COLLISION_ROWS * clock.channel_count
    return bool(clock.resolution and clock.collision_score > threshold)


@inlined
def is_stalled(clock: Record) -> bool:
    """Return whether values have kept changing under one timestamp for a silence timeout."""
    rounds = max(clock.silence_timeout, MIN_STALLED_ROUNDS)
    return bool(clock.stalled_count >= rounds * clock.channel_count)


@inlined
def record_activity(clock: Record, time: int) -> None:
    clock.stalled_count = 0
    if clock.activity_time == NEVER:
        clock.activity_time = time
