"""An event in a receiver's queue."""

from msgspec import Struct, field

from monitor.model.events import Event

EventKey = tuple[str, str]  # The alert id and the status.


class PendingNotification(Struct):
    event: Event
    queue_time: float = field(name="queued")  # Unix time.
    may_have_arrived: bool = False
    refusal_count: int = field(name="refusals", default=0)

    @property
    def key(self) -> EventKey:
        return self.event.id, self.event.status
