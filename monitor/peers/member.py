"""One member of a peer group: its readings that wait to be compared, and its alerts."""

from typing import NamedTuple

import numpy as np

from monitor.config.root import AssetSettings
from monitor.model.arrays import Floats, Ints, Records
from monitor.model.readings import Readings
from monitor.model.snapshot import Evidence
from monitor.peers.alerts import MemberAlerts
from monitor.peers.records import FOREVER, NEVER
from monitor.validation.values import ERROR_VALUES, MAX_MAGNITUDE

RUNNING_COLUMN, UNUSED_COLUMN = -1, -2
SORTED_ERROR_VALUES = np.array([*sorted(ERROR_VALUES), np.inf])


class Chunk(NamedTuple):
    columns: Ints
    times: Ints
    values: Floats

    def select_indexes(self, indices: Ints | slice) -> "Chunk":
        return Chunk(self.columns[indices], self.times[indices], self.values[indices])


EMPTY_CHUNK = Chunk(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))


def concatenate_chunks(chunks: list[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    return Chunk(*map(np.concatenate, zip(EMPTY_CHUNK, *chunks, strict=True)))


class Member:
    def __init__(
        self, name: str, index: int, channels: tuple[str, ...], settings: AssetSettings
    ) -> None:
        self.name, self.index = name, index
        self.alerts = MemberAlerts(name)
        self.chunks: list[Chunk] = []
        self.delayed_plots: dict[str, Evidence] = {}  # By alert id. Not checkpointed.
        self.undo_records: dict[str, list[float]] = {}  # By channel.
        self.exclusions: list[tuple[str, int, int]] = []  # Channel, start time and stop time.
        self.time = NEVER  # The time of the newest reading that its grid has accepted.
        self.is_silent = False
        self.can_alert = settings.alerts.detectors is None or "peer" in settings.alerts.detectors
        self._running = settings.running
        # A compared channel is never the running condition, because that would hide its trips.
        self._columns = {settings.running.channel: RUNNING_COLUMN} if settings.running else {}
        self._columns |= {channel: column for column, channel in enumerate(channels)}

    def load_exclusions(self, cells: Records, time: int) -> None:
        """Discard the periods that ended by `time`, and copy each channel's next one to `cells`."""
        self.exclusions = [period for period in self.exclusions if period[2] > time]
        cells["excluded_from"] = cells["excluded_until"] = FOREVER
        for channel, start_time, stop_time in sorted(self.exclusions, reverse=True):
            cell = cells[self._columns[channel]]
            cell["excluded_from"], cell["excluded_until"] = start_time, stop_time

    def add_readings(self, readings: Readings) -> int:
        """Buffer the readings of the compared channels, and return their count."""
        lookup = np.array([self._columns.get(name, UNUSED_COLUMN) for name in readings.names])
        columns = lookup[readings.channel]
        selected = np.flatnonzero(columns != UNUSED_COLUMN)
        columns, values = columns[selected], readings.value[selected].astype(float, copy=False)
        is_valid = np.abs(values) < MAX_MAGNITUDE
        nearest = np.searchsorted(SORTED_ERROR_VALUES[:-1], values)
        is_valid &= SORTED_ERROR_VALUES[nearest] != values
        values[~is_valid] = np.nan
        if running := self._running:
            above = -np.inf if running.above is None else running.above
            below = np.inf if running.below is None else running.below
            is_running = ~((values <= above) | (values >= below))
            values = np.where(columns == RUNNING_COLUMN, is_running, values)
        if len(selected):
            self.chunks.append(Chunk(columns, readings.time[selected], values))
        return len(selected)
