"""One peer group. Its rows are compared in event time, so the order of arrival does not matter."""

import numpy as np

from monitor.config.peers import PeerSettings
from monitor.config.root import AssetSettings
from monitor.diagnosis.summaries import round_finite
from monitor.model.arrays import Floats, Ints
from monitor.model.events import Event
from monitor.model.readings import Readings
from monitor.model.snapshot import Evidence, Output, PeerStatus
from monitor.model.state import State, restore_records, save_records
from monitor.peers.alerts import FaultSource, is_comparable
from monitor.peers.kernel import compare_rows
from monitor.peers.member import Chunk, Member, concatenate_chunks
from monitor.peers.records import (
    COUNTER,
    MEASUREMENT,
    NEVER,
    create_cells,
    create_channels,
    create_clock,
)
from monitor.peers.views import compute_deviations, create_diagnosis, create_plot

MAX_BUFFERED_READINGS = 2**21  # Beyond this, the older half is compared without waiting.
RELATED_SCORE = 0.4  # A channel with this score shares the deviation of another.
MAX_CLOCK_STEP_ROWS = 200  # After a longer step back of the members' clocks, the group follows.


class PeerGroup:
    def __init__(self, settings: PeerSettings) -> None:
        self.settings = settings
        self.members: dict[str, Member] = {}
        self.buffered_count = 0
        self.channels = create_channels(len(settings.channels))
        self.cells = create_cells(0, len(settings.channels))
        self._clock = create_clock()
        self._indexed_members: list[Member] = []
        self._horizon = NEVER
        self._deviations: tuple[Floats, Floats] | None = None

    @property
    def time(self) -> int:
        return int(self._clock["time"][0])

    @property
    def period(self) -> int:
        return int(self._clock["period"][0])

    @property
    def is_full(self) -> bool:
        return self.buffered_count > MAX_BUFFERED_READINGS

    def add_member(
        self, name: str, settings: AssetSettings, roles: list[str | None], state: State | None
    ) -> Member:
        """`roles` has the configured role of each channel, and `state` is from `save_member`."""
        index, names = len(self.members), self.settings.channels
        if index == len(self.cells):
            self.cells = np.concatenate([self.cells, create_cells(index + 1, len(names))])
        member = self.members[name] = Member(name, index, names, settings)
        self._indexed_members.append(member)
        cells = self.cells[index]
        if state:
            self._restore_member(member, state)
        cells["sensitivity"] = settings.alerts.sensitivity
        for column, (channel, role) in enumerate(zip(names, roles, strict=True)):
            hold = settings.grid.get_hold(channel)
            cells["hold"][column] = hold.microseconds if hold else 0
            self.channels["is_role_set"][column] = bool(role)
            if role:
                self.channels["role"][column] = COUNTER if role == "counter" else MEASUREMENT
        self._deviations = None
        return member

    def remove_member(self, name: str) -> None:
        member, last = self.members.pop(name), self._indexed_members.pop()
        self.buffered_count -= sum(len(chunk.times) for chunk in member.chunks)
        self.cells[member.index] = self.cells[last.index]
        self.cells[last.index] = create_cells(1, len(self.channels))[0]
        if last is not member:
            last.index, self._indexed_members[member.index] = member.index, last
        self._deviations = None

    def add_readings(self, readings: Readings) -> None:
        self.buffered_count += self.members[readings.asset].add_readings(readings)

    def compare_until(self, horizon: int, output: Output) -> int:
        """Compare the rows that end by `horizon`. Return the count of readings that were late."""
        if horizon == self._horizon and not self.is_full:
            return 0
        self._horizon, self._deviations = horizon, None
        newest_time = max(member.time for member in self._indexed_members)
        if self.period and NEVER < newest_time < self.time - MAX_CLOCK_STEP_ROWS * self.period:
            self._clock["cursor"] = NEVER
            self.cells["time"] = self.cells["previous_time"] = NEVER
        chunks = [concatenate_chunks(member.chunks) for member in self._indexed_members]
        indices = np.repeat(np.arange(len(chunks)), [len(chunk.times) for chunk in chunks])
        readings = concatenate_chunks(chunks)
        order = np.argsort(readings.times, kind="stable")
        members, (columns, times, values) = indices[order], readings.select_indexes(order)
        if self.is_full:
            horizon = max(horizon, min(int(times[len(times) // 2]), newest_time))
        index = late_count = int(np.searchsorted(times, self._clock["cursor"][0]))
        cells, has_changed = self.cells[: len(chunks)], True
        while has_changed:
            index, has_changed = compare_rows(
                self._clock, self.channels, cells, members, columns, times, values, index, horizon
            )
            for member_index in np.flatnonzero(cells["has_changed"].any(1)):
                self._handle_changes(self._indexed_members[member_index], output)
        if index > late_count:
            output.changed_assets.update(self.members)
        # Only readings with a wrong, future date can remain in such numbers.
        self._keep_readings(readings, indices, order[index:][:MAX_BUFFERED_READINGS])
        for member in self._indexed_members:
            if member.alerts.has_pending_events:
                self.publish_events(member, member.alerts.release_events(self.time), output)
        return late_count

    def flush_rows(self, output: Output) -> int:
        """Compare the last rows, as when every member has stopped. See `compare_until`."""
        newest_time = max(member.time for member in self._indexed_members)
        late_count = self.compare_until(newest_time + self.period + 1, output)
        for member in self._indexed_members:
            self.publish_events(member, member.alerts.flush_events(), output)
        return late_count

    def delay_event(self, event: Event, period: int, output: Output) -> bool:
        """Delay one of a member's own events, unless no peer alert could explain it."""
        if not is_comparable(event):
            return False
        member = self.members[event.asset]
        member.alerts.delay_event(event, period)
        if event.status == "firing" and (plot := output.evidence.pop(event.id, None)):
            member.delayed_plots[event.id] = plot
        return True

    def publish_events(self, member: Member, events: list[Event], output: Output) -> None:
        output.events += events
        for event in events:
            plot = member.delayed_plots.pop(event.id, None)
            if event.detector == "peer" and event.status == "firing":
                plot = self.get_plot(member.name, str(event.channel))
            if plot:
                output.evidence[event.id] = plot
        if member.delayed_plots:
            pending = member.alerts.get_pending_ids() & member.delayed_plots.keys()
            member.delayed_plots = {key: member.delayed_plots[key] for key in pending}

    def retire_alerts(self, name: str, output: Output) -> None:
        """A fault that persists when the member reports again is detected again."""
        member = self.members[name]
        for field in ("is_tripped", "is_deviating", "trip_rows"):
            self.cells[field][member.index] = 0
        self.publish_events(member, member.alerts.retire_alerts(self.time), output)

    def get_statuses(self, name: str) -> tuple[PeerStatus, ...]:
        if self._deviations is None:
            self._deviations = compute_deviations(self.channels, self.cells[: len(self.members)])
        index = self.members[name].index
        deviations, limits = (table[index] for table in self._deviations)
        return tuple(
            PeerStatus(
                group=self.settings.name,
                channel=channel,
                deviation=round_finite(deviations[column]),
                is_deviating=bool(abs(deviations[column]) > limits[column]),
                score=round_finite(self.cells["score"][index, column]),
            )
            for column, channel in enumerate(self.settings.channels)
        )

    def get_plot(self, name: str, channel: str) -> Evidence | None:
        if channel not in self.settings.channels:
            return None
        cell = self.get_cell(self.members[name], channel)
        return create_plot(name, channel, self._clock[0], cell)

    def get_cell(self, member: Member, channel: str) -> np.record:
        """Return a writable view."""
        cell: np.record = self.cells[member.index, self.settings.channels.index(channel)]
        return cell

    def save_member(self, name: str) -> State:
        """Each member's state has a copy of the group's, so members can be moved one by one."""
        member = self.members[name]
        return {
            "group": self.settings.name,
            "names": list(self.settings.channels),
            "clock": save_records(self._clock),
            "channels": save_records(self.channels),
            "cells": save_records(self.cells[member.index]),
            "readings": [array.copy() for array in concatenate_chunks(member.chunks)],
            "time": member.time,
            "exclusions": [list(period) for period in member.exclusions],
            "undo_records": dict(member.undo_records),
            "alerts": member.alerts.save(),
        }

    def _restore_member(self, member: Member, state: State) -> None:
        if state["clock"]["row_count"][0] > self._clock["row_count"][0]:
            restore_records(self._clock, state["clock"])
            restore_records(self.channels, state["channels"])
        restore_records(self.cells[member.index], state["cells"])
        member.time, member.chunks = state["time"], [Chunk(*map(np.array, state["readings"]))]
        member.exclusions = list(map(tuple, state["exclusions"]))
        member.undo_records = dict(state["undo_records"])
        member.alerts.restore(state["alerts"])
        self.buffered_count += len(member.chunks[0].times)

    def _keep_readings(self, readings: Chunk, members: Ints, kept: Ints) -> None:
        kept = np.sort(kept)
        readings = readings.select_indexes(kept)
        bounds = np.searchsorted(members[kept], np.arange(len(self.members) + 1)).tolist()
        for member, start, stop in zip(self._indexed_members, bounds, bounds[1:], strict=False):
            member.chunks = [readings.select_indexes(slice(start, stop))] if stop > start else []
        self.buffered_count = len(kept)

    def _handle_changes(self, member: Member, output: Output) -> None:
        cells, names, time = self.cells[member.index], self.settings.channels, self.time
        alerts = member.alerts
        self.publish_events(member, alerts.release_events(time - 1), output)
        sources: dict[FaultSource, str] = {"trip": "is_tripped", "peers": "is_deviating"}
        for source, flag in sources.items():
            faulty = alerts.get_faulty_channels(source)
            for column in np.flatnonzero(cells[flag] & member.can_alert).tolist():
                if names[column] not in faulty:
                    is_trip, role = source == "trip", self.channels["role"][column]
                    arguments = self.settings.name, names[column], role, cells[column], is_trip
                    is_related = is_trip | cells[flag] | (cells["score"] >= RELATED_SCORE)
                    related = [names[index] for index in np.flatnonzero(is_related)]
                    events = alerts.begin_fault(source, create_diagnosis(*arguments), related, time)
                    self.publish_events(member, events, output)
            if ended := faulty.intersection(names[i] for i in np.flatnonzero(~cells[flag])):
                events = alerts.end_fault(source, ended, time, self.period)
                self.publish_events(member, events, output)
        member.load_exclusions(cells, time)
        cells["has_changed"] = False
