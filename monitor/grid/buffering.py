"""The buffer of readings that cannot be placed yet.

It holds the sample from which the period is inferred, and otherwise the readings outside the
window, until stream time either jumps to them or advances without them.
"""

from monitor.grid.records import (
    BUFFER_FULL,
    DONE,
    EVALUATE_BUFFER,
    NEVER,
    OVERFLOW_SLOT,
    Record,
    Records,
)
from monitor.grid.rejections import DUPLICATE, FUTURE, LATE, NAME_COLLISION, record_activity
from monitor.model.arrays import Ints, inlined, jitable, kernel

MAX_BUFFERED_READINGS = 2**20
SAMPLE_SIZE, MAX_SAMPLE_SIZE = 17, 400  # Distinct timestamps of one channel.
MIN_FORWARD_ROUNDS, MIN_BACKWARD_ROUNDS = 2, 8


@inlined
def check_buffer(clock: Record, buffer: Records, timestamp: int, min_count: int) -> int:
    """Return DONE if a reading can be buffered. No evaluation splits one timestamp's readings."""
    is_due = clock.timestamp_count >= max(clock.evaluation_count, min_count)
    if is_due and timestamp != clock.buffered_timestamp:
        return EVALUATE_BUFFER
    if clock.buffered_count >= MAX_BUFFERED_READINGS:
        return EVALUATE_BUFFER
    return BUFFER_FULL if clock.buffered_count == len(buffer) else DONE


@inlined
def append_reading(clock: Record, buffer: Records, slot: int, timestamp: int, value: float) -> None:
    if not clock.buffered_count:
        clock.buffered_row = clock.newest_row
    reading = buffer[clock.buffered_count]
    reading.slot, reading.time, reading.value = slot, timestamp, value
    clock.buffered_count += 1
    clock.timestamp_count += timestamp != clock.buffered_timestamp
    clock.buffered_timestamp = timestamp


@jitable
def count_sample(clock: Record, channel: Record, slot: int, time: int) -> None:
    """Count a reading of the sample, and request its evaluation once it is large enough."""
    if time == channel.sample_time:
        return
    previous_time = max(channel.sample_time, channel.latest_time)
    if time > previous_time and slot != OVERFLOW_SLOT:
        record_activity(clock, time)
        channel.latest_interval = time - previous_time
    channel.sample_time = time
    channel.sample_count += 1
    is_sampled = channel.sample_count == SAMPLE_SIZE
    clock.sampled_channel_count += is_sampled
    if clock.period:  # After a rate change, `sets_period` marks the channels that changed.
        is_complete = is_sampled and channel.sets_period
    else:
        is_complete = 4 * clock.sampled_channel_count >= max(clock.channel_count, 1)
    if is_complete or channel.sample_count >= MAX_SAMPLE_SIZE:
        clock.evaluation_count = 0


@inlined
def _restart_evaluation(clock: Record) -> None:
    clock.stalled_index, clock.timestamp_count = clock.buffered_count, 0
    clock.buffered_timestamp, clock.evaluation_count = NEVER, MIN_FORWARD_ROUNDS


@inlined
def clear_buffer(clock: Record) -> None:
    clock.buffered_count = clock.vote_count = clock.is_collision = 0
    _restart_evaluation(clock)


@jitable
def _reject_buffered(clock: Record, channels: Records, buffer: Records, rejected: Ints) -> None:
    for index in range(clock.buffered_count):
        reading = buffer[index]
        if reading.slot == OVERFLOW_SLOT:
            continue
        channel = channels[reading.slot]
        if reading.time + channel.clock_offset > clock.latest_time:
            rejected[FUTURE] += 1
        elif clock.is_collision:
            rejected[NAME_COLLISION] += 1
        elif clock.is_resend or channel.match_count > channel.mismatch_count:
            rejected[DUPLICATE] += 1
        else:
            rejected[LATE] += 1
    clear_buffer(clock)


@kernel
def reject_buffer(state: Records, channels: Records, buffer: Records, rejected: Ints) -> None:
    _reject_buffered(state[0], channels, buffer, rejected)


@jitable
def vote_against_buffer(
    clock: Record, channels: Records, buffer: Records, rejected: Ints, has_advanced: bool
) -> None:
    """Count an accepted reading as evidence that stream time has not jumped."""
    clock.vote_count += 1
    is_stale = clock.newest_row - clock.buffered_row > clock.window_rows
    if is_stale or clock.vote_count >= clock.buffered_count:
        _reject_buffered(clock, channels, buffer, rejected)
    elif has_advanced:
        _restart_evaluation(clock)
