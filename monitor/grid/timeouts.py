"""Converts the settings to counts of rows, once the period is known."""

from monitor.config.grid import GridSettings
from monitor.config.types import Duration
from monitor.grid.closing import MAX_BRIDGED_ROWS
from monitor.grid.records import FOREVER, Record
from monitor.grid.skew import MAX_OPEN_ROWS
from monitor.model.times import DAY, HOUR, MINUTE, SECOND

DEFAULT_LATENESS, MIN_LATE_ROWS, MAX_LATE_ROWS = 15 * SECOND, 5, 500
DEFAULT_SILENCE = 60 * SECOND
PROBATION, MIN_PROBATION_ROWS = DAY, 100
MAX_ON_CHANGE_HOLD = 7 * DAY // 2  # Covers a long weekend.
LONE_IDLE_TIMEOUT, MIN_LONE_IDLE_ROWS = HOUR, 24
# A burst up to this long extends the lateness at its first occurrence.
MAX_FIRST_BURST, MIN_FIRST_BURST_ROWS = 15 * MINUTE, 20
# After a pause up to this long, the next reading is awaited for a similar time.
MAX_PROVISIONAL_INTERVAL, MIN_PROVISIONAL_ROWS = 2 * HOUR, 100


def configure_clock(settings: GridSettings, clock: Record) -> None:
    period = int(clock.period)

    def count_rows(duration: int) -> int:
        return -(-duration // period)

    def get_rows(setting: Duration | None, default: int) -> int:
        return count_rows(setting.microseconds) if setting else default

    lateness = min(max(count_rows(DEFAULT_LATENESS), MIN_LATE_ROWS), MAX_LATE_ROWS)
    clock.base_lateness = min(get_rows(settings.lateness, lateness), MAX_OPEN_ROWS)
    clock.lateness = max(clock.base_lateness, 0 if settings.lateness else clock.lateness)
    burst_rows = min(max(count_rows(MAX_FIRST_BURST), MIN_FIRST_BURST_ROWS), MAX_OPEN_ROWS)
    clock.max_burst_lag = 0 if settings.lateness else burst_rows
    clock.window_rows = max(clock.window_rows, clock.base_lateness, MIN_LATE_ROWS)

    spread_rows = count_rows(int(clock.resolution)) if clock.spacing else 0
    clock.min_bridged_rows = min(get_rows(settings.hold, 0) + spread_rows, MAX_BRIDGED_ROWS) + 1
    clock.max_bridged_rows = max(clock.max_bridged_rows, clock.min_bridged_rows, 4)

    clock.silence_timeout = get_rows(settings.silence, count_rows(DEFAULT_SILENCE))
    clock.retire_timeout = get_rows(settings.retire, FOREVER)
    probation_rows = max(count_rows(PROBATION), MIN_PROBATION_ROWS)
    clock.probation_timeout = min(clock.retire_timeout, probation_rows)
    if settings.silence:
        clock.silence_hold_count = 1
        clock.presumed_idle_ticks = clock.max_provisional_interval = clock.lone_idle_timeout = 0
    else:
        clock.silence_hold_count = 3
        max_hold = get_rows(settings.retire, 2 * count_rows(MAX_ON_CHANGE_HOLD)) // 2
        clock.presumed_idle_ticks = max_hold // 2
        clock.lone_idle_timeout = max(count_rows(LONE_IDLE_TIMEOUT), MIN_LONE_IDLE_ROWS)
        provisional_rows = count_rows(MAX_PROVISIONAL_INTERVAL)
        clock.max_provisional_interval = max(provisional_rows, MIN_PROVISIONAL_ROWS)

    # A configured period is tracked only within the range of clock drift.
    clock.max_step_deviation = period // (50 if settings.period or clock.min_period else 4)
    clock.follows_rate = not settings.period


def configure_channel(settings: GridSettings, period: int, name: str, channel: Record) -> None:
    hold = settings.get_hold(name)
    channel.configured_hold = hold.microseconds // period if hold else -1
    if hold:
        channel.hold = channel.configured_hold
