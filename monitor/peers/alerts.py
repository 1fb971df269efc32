"""Turns a member's peer faults into events, without duplicating the alerts of its own detectors.

The member's own events are delayed until the group has compared the rows around them, so the
outcome depends on event time alone. One that a peer alert explains is withheld, and is published
only if it outlasts that peer alert by SETTLING_ROWS.
"""

from collections.abc import Collection, Iterable
from typing import Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from monitor.alerts.lifecycle import Lifecycle
from monitor.diagnosis.conditions import Condition, Subject
from monitor.model.events import Diagnosis, Event, Resolution
from monitor.model.state import State
from monitor.model.times import from_datetime, to_datetime
from monitor.peers.records import FOREVER
from monitor.peers.trips import TRIP_ROWS

SETTLING_ROWS = 240  # Two default test windows, in which the member's own scores recover.
FaultSource = Literal["trip", "peers"]


class Incident(Struct):
    """A member's trip or deviation, on one or more channels. It has at most one alert."""

    source: FaultSource
    diagnosis: Diagnosis
    faulty_channels: list[str]
    related_channels: list[str]  # The channels that are faulty or near their limit.
    is_dismissed: bool = False
    expiry_time: int = FOREVER  # Set when it ends.

    @property
    def subject(self) -> Subject:
        return Subject(self.source, self.diagnosis.channel)

    def explains_event(self, event: Event) -> bool:
        return self.source == "trip" or event.channel in (None, *self.related_channels)


class _AlertState(Struct):
    incidents: list[Incident] = field(default_factory=list)
    # The member's own events.
    delayed: list[tuple[int, Event]] = field(default_factory=list)  # With the time when it is due.
    withheld: dict[str, Event] = field(default_factory=dict)
    published: dict[str, Event] = field(default_factory=dict)


def is_comparable(event: Event) -> bool:
    """Return whether a peer alert could have the same cause as this event of the member's own."""
    return event.kind != "silent" and event.detector != "limits"


class MemberAlerts:
    def __init__(self, asset: str) -> None:
        self.lifecycle = Lifecycle(asset)
        self._state = _AlertState()

    @property
    def has_pending_events(self) -> bool:
        return bool(self._state.delayed or self._state.withheld or self._state.incidents)

    def list_active(self) -> list[Event]:
        """Return the firing events that have been published and not resolved."""
        peer_alerts = (alert.event for alert in self.lifecycle.alerts.values())
        return [*peer_alerts, *self._state.published.values()]

    def list_incidents(self) -> list[Incident]:
        return [incident for incident in self._state.incidents if incident.faulty_channels]

    def get_faulty_channels(self, source: FaultSource) -> set[str]:
        incidents = (incident for incident in self._state.incidents if incident.source == source)
        return {name for incident in incidents for name in incident.faulty_channels}

    def get_pending_ids(self) -> set[str]:
        return {*self._state.withheld, *(event.id for _, event in self._state.delayed)}

    def adopt_published(self, events: Iterable[Event]) -> None:
        """Record the alerts that fired before the asset became a member."""
        self._state.published |= {event.id: event for event in events if is_comparable(event)}

    def delay_event(self, event: Event, period: int) -> None:
        self._state.delayed.append((from_datetime(event.time) + TRIP_ROWS * period, event))

    def release_events(self, time: int) -> list[Event]:
        """Process the delayed events and the expiries that are due by `time`, in order."""
        state, events = self._state, list[Event]()
        while True:
            due_time = state.delayed[0][0] if state.delayed else FOREVER
            expiry_time = min(
                (incident.expiry_time for incident in state.incidents), default=FOREVER
            )
            if min(due_time, expiry_time) > min(time, FOREVER - 1):
                return events
            if due_time <= expiry_time:
                events += self._filter_event(state.delayed.pop(0)[1])
            else:
                state.incidents = [
                    incident for incident in state.incidents if incident.expiry_time > expiry_time
                ]
                events += self._publish_withheld(expiry_time)

    def flush_events(self) -> list[Event]:
        """Process every delayed event now."""
        delayed, self._state.delayed = self._state.delayed, []
        return [output for _, event in delayed for output in self._filter_event(event)]

    def begin_fault(
        self, source: FaultSource, diagnosis: Diagnosis, related: list[str], time: int
    ) -> list[Event]:
        channel = str(diagnosis.channel)
        for incident in self.list_incidents():
            if incident.source == source:
                incident.faulty_channels.append(channel)
                incident.related_channels = sorted({*incident.related_channels, *related})
                return []
        self._state.incidents.append(Incident(source, diagnosis, [channel], related))
        return self.update_alerts(time)

    def end_fault(
        self,
        source: FaultSource,
        channels: Collection[str],
        time: int,
        period: int,
        resolution: Resolution = "recovered",
    ) -> list[Event]:
        for incident in self.list_incidents():
            if incident.source == source:
                remaining = [name for name in incident.faulty_channels if name not in channels]
                incident.faulty_channels = remaining
                if not remaining:
                    incident.expiry_time = time + SETTLING_ROWS * period
        return self.update_alerts(time, resolution)

    def update_alerts(self, time: int, resolution: Resolution = "recovered") -> list[Event]:
        """A deviation does not fire while the member's own alert names the same channel."""
        alerted = {
            event.channel for event in self._state.published.values() if event.kind != "spike"
        }
        conditions = {
            incident.subject: Condition(incident.diagnosis)
            for incident in self.list_incidents()
            if not incident.is_dismissed
            and (
                incident.source == "trip"
                or incident.subject in self.lifecycle.alerts
                or alerted.isdisjoint(incident.related_channels)
            )
        }
        resolutions = dict.fromkeys(self.lifecycle.alerts, resolution)
        return self.lifecycle.update_alerts(conditions, resolutions, time)

    def retire_alerts(self, time: int) -> list[Event]:
        """End the peer alerts, and publish the member's own that are still active."""
        events = self.flush_events()
        self._state.incidents = []
        return events + self.update_alerts(time, "retired") + self._publish_withheld(time)

    def save(self) -> State:
        return self.lifecycle.save() | {"state": msgspec.to_builtins(self._state)}

    def restore(self, state: State) -> None:
        self.lifecycle.restore(state)
        self._state = msgspec.convert(state["state"], _AlertState)

    def _filter_event(self, event: Event) -> list[Event]:
        state = self._state
        if event.status == "resolved":
            if state.withheld.pop(event.id, None):
                return []
            firing = state.published.pop(event.id, event)
            events = [replace(event, since=firing.since, time=max(event.time, firing.time))]
            if event.resolution != "superseded":
                events += self.update_alerts(from_datetime(event.time))
            return events
        # A deviation that has not fired leaves the channel to the member's own alerts.
        if any(
            incident.explains_event(event)
            and (
                incident.is_dismissed
                or not incident.faulty_channels
                or incident.subject in self.lifecycle.alerts
            )
            for incident in state.incidents
        ):
            state.withheld[event.id] = event
            return []
        state.published[event.id] = event
        return [event]

    def _publish_withheld(self, time: int) -> list[Event]:
        withheld, self._state.withheld = self._state.withheld.values(), {}
        now = to_datetime(time)
        retimed = (
            replace(event, time=max(now, event.time), since=max(now, event.time))
            for event in withheld
        )
        return [output for event in retimed for output in self._filter_event(event)]
