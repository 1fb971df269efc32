"""An alert as one record: the event that fired it, and the event that resolved it."""

from collections.abc import Iterable

from msgspec import Struct

from monitor.model.events import Event
from monitor.model.times import from_datetime


class AlertRecord(Struct, frozen=True):
    alert: Event  # The firing event, or the resolving one if only that is known.
    resolved: Event | None = None

    @property
    def start_time(self) -> int:
        return from_datetime(self.alert.since)

    @property
    def end_time(self) -> int | None:
        return from_datetime(self.resolved.time) if self.resolved else None

    @property
    def channels(self) -> list[str]:
        """The alert's channel, or those that an alert on the asset lists."""
        if self.alert.channel is not None:
            return [self.alert.channel]
        return [contribution.channel for contribution in self.alert.channels]

    def overlaps_interval(self, start: int | None, end: int | None) -> bool:
        """Return whether it was active at any time from `start` to `end`. None is unbounded."""
        has_ended = start is not None and self.end_time is not None and self.end_time < start
        return not has_ended and (end is None or self.start_time <= end)


class AlertLog:
    """Pairs events by id. Records are in the order in which their alerts were first seen."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.records: dict[str, AlertRecord] = {}
        self.add_events(events)

    def add_events(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.status == "firing":
                self.records[event.id] = AlertRecord(event)
            else:
                record = self.records.get(event.id)
                self.records[event.id] = AlertRecord(record.alert if record else event, event)
