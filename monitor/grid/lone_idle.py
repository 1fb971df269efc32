"""Finds a report-by-exception channel that stays idle while the other such channels change.

Its own timing cannot distinguish idle from failed, so its hold spans a long weekend. A machine stop
makes many channels idle together, so only the time that a channel is idle alone counts towards the
shorter timeout here.
"""

from monitor.grid.intervals import IRREGULAR_HOLD_INTERVALS, is_silent
from monitor.grid.records import Record, Records
from monitor.model.arrays import inlined, jitable

CHECKS_PER_TIMEOUT = 12
MIN_PEER_COUNT = 3
CHANNELS_PER_LONE_CHANNEL = 10  # More than one idle channel in this many indicates a stop.


@inlined
def _has_presumed_hold(clock: Record, channel: Record) -> bool:
    is_presumed = channel.max_idle_ticks >= clock.presumed_idle_ticks
    return bool(channel.is_column and channel.configured_hold < 0 and is_presumed)


@inlined
def _is_idle(clock: Record, channel: Record, check_ticks: int) -> bool:
    timeout = max(IRREGULAR_HOLD_INTERVALS * channel.max_interval, check_ticks)
    return bool(clock.tick - channel.valid_tick >= timeout)


@inlined
def is_lone_idle_check_due(clock: Record) -> bool:
    check_ticks = max(clock.lone_idle_timeout // CHECKS_PER_TIMEOUT, 1)
    return bool(clock.lone_idle_timeout and clock.tick % check_ticks == 0)


@jitable
def check_lone_idle(clock: Record, channels: Records) -> None:
    """Add to `lone_idle_ticks`, and end the hold of each channel that reaches its timeout."""
    check_ticks = max(clock.lone_idle_timeout // CHECKS_PER_TIMEOUT, 1)
    idle_count = active_count = 0
    for slot in range(1, len(channels)):
        channel = channels[slot]
        if _has_presumed_hold(clock, channel) and not is_silent(clock, channel):
            is_idle = _is_idle(clock, channel, check_ticks)
            idle_count, active_count = idle_count + is_idle, active_count + (not is_idle)
    max_idle_count = max((idle_count + active_count) // CHANNELS_PER_LONE_CHANNEL, 1)
    is_running = active_count >= MIN_PEER_COUNT and idle_count <= max_idle_count
    for slot in range(1, len(channels)):
        channel = channels[slot]
        idle_ticks = clock.tick - channel.valid_tick
        if idle_ticks <= check_ticks:  # It has reported since the previous check.
            channel.max_lone_idle_ticks = max(channel.max_lone_idle_ticks, channel.lone_idle_ticks)
            channel.lone_idle_ticks = 0
        elif is_running and _has_presumed_hold(clock, channel):
            channel.lone_idle_ticks += check_ticks * _is_idle(clock, channel, check_ticks)
            timeout = max(clock.lone_idle_timeout, 2 * channel.max_lone_idle_ticks)
            if channel.lone_idle_ticks >= timeout:
                channel.silence_timeout = min(channel.silence_timeout, idle_ticks)
                channel.hold = min(channel.hold, channel.silence_timeout - 1)
