"""Turns conditions into events. Nothing else in the core creates an event.

Invariants:
- A subject has at most one active alert. It fires once and resolves at most once, under one id.
- An alert's fields stay as they were when it fired.
- An event carries the time of the row at which it was decided.
"""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from monitor.diagnosis.conditions import Condition, Subject
from monitor.diagnosis.summaries import describe_resolution
from monitor.model.events import Event, Resolution, compute_alert_id
from monitor.model.state import State
from monitor.model.times import to_datetime


class Change(Enum):
    """How a subject's condition compares with its alert."""

    ABSENT = auto()
    PRESENT = auto()
    MORE_SEVERE = auto()


class Transition(NamedTuple):
    resolves: bool
    fires: bool


# By whether the subject has an active alert, and by the change.
TRANSITIONS = {
    (False, Change.ABSENT): Transition(resolves=False, fires=False),
    (False, Change.PRESENT): Transition(resolves=False, fires=True),
    (True, Change.PRESENT): Transition(resolves=False, fires=False),
    (True, Change.MORE_SEVERE): Transition(resolves=True, fires=True),
    (True, Change.ABSENT): Transition(resolves=True, fires=False),
}


class Alert(Struct, frozen=True):
    subject: Subject
    rank: int
    event: Event


class Lifecycle:
    """The active alerts of one asset."""

    def __init__(self, asset: str) -> None:
        self.asset = asset
        self.alerts: dict[Subject, Alert] = {}

    def update_alerts(
        self,
        conditions: Mapping[Subject, Condition],
        resolutions: Mapping[Subject, Resolution],
        time: int,
    ) -> list[Event]:
        """Fire and resolve alerts to match `conditions`. `resolutions` covers the absent ones."""
        events = []
        for subject in dict.fromkeys((*self.alerts, *conditions)):
            alert, condition = self.alerts.get(subject), conditions.get(subject)
            change = Change.PRESENT if condition else Change.ABSENT
            if alert and condition and condition.rank > alert.rank:
                change = Change.MORE_SEVERE
            transition = TRANSITIONS[alert is not None, change]
            if transition.resolves:
                resolution = "superseded" if condition else resolutions.get(subject, "retired")
                events.append(self._resolve_alert(subject, resolution, time))
            if transition.fires and condition:
                events.append(self._fire_alert(subject, condition, time))
        return events

    def find_subject(self, alert: str) -> Subject | None:
        return next((key for key, active in self.alerts.items() if active.event.id == alert), None)

    def save(self) -> State:
        return {"alerts": msgspec.to_builtins(list(self.alerts.values()))}

    def restore(self, state: State) -> None:
        alerts = msgspec.convert(state["alerts"], list[Alert])
        self.alerts = {alert.subject: alert for alert in alerts}

    def _fire_alert(self, subject: Subject, condition: Condition, time: int) -> Event:
        diagnosis = condition.diagnosis
        event = Event(
            id=compute_alert_id(
                self.asset, diagnosis.channel, diagnosis.kind, condition.onset_time or time
            ),
            status="firing",
            time=to_datetime(time),
            since=to_datetime(time),
            asset=self.asset,
            severity=condition.severity,
            **asdict(diagnosis),
        )
        self.alerts[subject] = Alert(subject, condition.rank, event)
        return event

    def _resolve_alert(self, subject: Subject, resolution: Resolution, time: int) -> Event:
        return create_resolved_event(self.alerts.pop(subject).event, resolution, time)


def create_resolved_event(firing: Event, resolution: Resolution, time: int) -> Event:
    return replace(
        firing,
        status="resolved",
        time=max(to_datetime(time), firing.time),
        summary=describe_resolution(firing, resolution),
        resolution=resolution,
    )
