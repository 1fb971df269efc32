"""How long a whole asset may go without a new reading.

The caller measures that time with its own clock. This module sets the timeout from the asset's
interval, and from the pattern of its uploads.
"""

import numpy as np

from monitor.config.grid import GridSettings
from monitor.grid.intervals import MIN_READING_COUNT, ON_CHANGE_LEVEL
from monitor.grid.records import NEVER, Record, Records
from monitor.grid.skew import AHEAD, ON_TIME
from monitor.grid.timeouts import DEFAULT_SILENCE, MAX_ON_CHANGE_HOLD
from monitor.model.state import Stateful
from monitor.model.times import SECOND

SILENT_INTERVALS = 10
MIN_PAUSE = DEFAULT_SILENCE // 2  # A shorter pause does not separate two uploads.
SILENT_UPLOADS, UPLOAD_DECAY = 3, 0.95
MAX_FIRST_UPLOAD_TIMEOUTS = 3  # A first upload that spans more timeouts is treated as a backlog.
MAX_CLOCK_STEP_WAIT = 600 * SECOND


def get_base_timeout(settings: GridSettings, clock: Record) -> int:
    interval = clock.max_row_distance * clock.period
    default = max(DEFAULT_SILENCE, int(SILENT_INTERVALS * interval))
    timeout = settings.silence.microseconds if settings.silence else default
    return max(timeout, settings.hold.microseconds if settings.hold else 0)


class SilenceTimeout(Stateful):
    """All durations are in microseconds."""

    SAVED = ("pause", "pause_stream_time", "pause_covered_time", "upload_timeout")

    def __init__(self, settings: GridSettings) -> None:
        self.pause = 0  # The length of the latest pause, so far.
        self.pause_stream_time = NEVER
        self.pause_covered_time = 0
        self.upload_timeout = 0
        self.has_duplicate = False  # Since the previous call of `update_timeout`.
        self._heartbeat_time = 0  # Within the current pause.
        self._settings = settings

    def update_timeout(self, clock: Record, channels: Records, quiet_time: int) -> int:
        """Record that no new reading has arrived for `quiet_time`, and return the timeout."""
        timeout = get_base_timeout(self._settings, clock)
        if quiet_time < MIN_PAUSE:
            return timeout
        if clock.latest_time != self.pause_stream_time:
            self._start_pause(clock, timeout)
        self.pause = max(self.pause, quiet_time)
        if self.has_duplicate:
            self.has_duplicate, self._heartbeat_time = False, quiet_time
        if quiet_time < timeout:
            return timeout
        channels = channels[channels["is_column"]]
        if _reports_by_exception(channels):
            timeout += min(self._heartbeat_time, MAX_ON_CHANGE_HOLD)
        if self._settings.silence:
            return timeout
        timeout += _get_clock_step_wait(clock, channels)
        return max(timeout, self.upload_timeout, _get_provisional_timeout(clock, channels))

    def _start_pause(self, clock: Record, base_timeout: int) -> None:
        """Readings since the previous pause are an upload if their times cover only that pause."""
        covered_time = int(clock.covered_time) - self.pause_covered_time
        elapsed_time = int(clock.latest_time) - self.pause_stream_time
        if not self.pause:
            is_upload = base_timeout <= covered_time <= MAX_FIRST_UPLOAD_TIMEOUTS * base_timeout
            self.upload_timeout = covered_time + MIN_PAUSE if is_upload else 0
        elif 2 * covered_time >= self.pause and elapsed_time <= 1.1 * self.pause + DEFAULT_SILENCE:
            decayed_timeout = int(UPLOAD_DECAY * self.upload_timeout)
            self.upload_timeout = max(SILENT_UPLOADS * self.pause, decayed_timeout)
        else:
            self.upload_timeout = 0
        self.pause = self._heartbeat_time = 0
        self.pause_stream_time = int(clock.latest_time)
        self.pause_covered_time = int(clock.covered_time)


def _reports_by_exception(channels: Records) -> bool:
    """Return whether duplicates may be heartbeats, since no channel is due."""
    is_periodic = (
        (channels["reading_count"] >= MIN_READING_COUNT)
        & (channels["irregularity"] < ON_CHANGE_LEVEL)
        & ~channels["has_heartbeat"]
    )
    return bool(len(channels) and not is_periodic.any())


def _get_clock_step_wait(clock: Record, channels: Records) -> int:
    """Return the span of the buffered readings, which may follow a backward clock step."""
    runs = channels[(channels["skew_kind"] != ON_TIME) & (channels["skew_kind"] != AHEAD)]
    if clock.is_resend or clock.is_collision or not clock.buffered_count:
        return 0
    span = int((runs["skew_time"] - runs["skew_first_time"]).max(initial=0))
    return min(span, MAX_CLOCK_STEP_WAIT)


def _get_provisional_timeout(clock: Record, channels: Records) -> int:
    """Allow for the latest interval to recur, since the sampling rate may have changed."""
    channels = channels[channels["latest_tick"] >= clock.tick - 3]
    if not len(channels):
        return 0
    interval = int(channels["latest_interval"].min())
    has_recurred = np.median(channels["rate_score"]) < 0
    is_plausible = has_recurred or interval <= clock.max_provisional_interval * clock.period
    return 3 * interval // 2 if is_plausible else 0
