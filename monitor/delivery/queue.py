"""One receiver's pending notifications, and which of them may be sent. No I/O and no clock.

The rules, in order:
1. An event that a replay would not repeat waits until a checkpoint holds it.
2. A muted alert waits until the mute ends. If it resolves first, neither event is sent.
3. With `skip_stale`, old events wait while their asset is catching up, for at most `stale_after`,
   and an alert that turns out to be long resolved is not announced. Its resolution is still sent,
   because the run before a crash may have announced it.
4. A resolution never overtakes its firing event, and is never muted.
5. For chat and paging, a silence waits until `silences.py` puts it in a message.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from monitor.config.delivery import BaseReceiver, DeliverySettings
from monitor.delivery.mutes import Mutes
from monitor.delivery.notifications import EventKey, PendingNotification
from monitor.delivery.silences import GroupMessage, OverdueFinder, SilenceGroups
from monitor.model.alerts import AlertRecord
from monitor.model.events import Event

DROP_REASONS = ("overflow", "rejected", "muted", "stale")


@dataclass
class Holds:
    """The reasons to hold events back, shared by all queues."""

    mutes: Mutes = field(default_factory=Mutes)
    lagging_assets: frozenset[str] = frozenset()
    primary_receivers: tuple[BaseReceiver, ...] = ()  # The receivers without `fallback`.
    unstored: set[EventKey] = field(default_factory=set)
    find_overdue: OverdueFinder = lambda _: ()


class Queue:
    def __init__(self, receiver: BaseReceiver, settings: DeliverySettings, holds: Holds) -> None:
        self.receiver = receiver
        self.settings = settings
        self.pending: dict[EventKey, PendingNotification] = {}  # Oldest first.
        self.ready: dict[EventKey, PendingNotification] = {}  # The sendable subset, in order.
        self.deferred: dict[EventKey, float] = {}  # The next attempt of each refused event.
        self.announced: dict[str, Event] = {}  # Delivered alerts that have not resolved.
        self.dropped: Counter[str] = Counter(dict.fromkeys(DROP_REASONS, 0))
        self.silence_groups = SilenceGroups(self._find_overdue)
        self.group_messages: list[GroupMessage] = []  # Due as of the latest `reapply_rules`.
        self._silences: dict[EventKey, PendingNotification] = {}  # Held by rule 5 alone.
        self._holds, self._rule_check_time = holds, 0.0
        self._unsent_alerts: dict[str, AlertRecord] = {}  # Both events are still pending.

    def accepts_event(self, event: Event) -> bool:
        others = self._holds.primary_receivers if self.receiver.fallback else ()
        return self.receiver.accepts_event(event) and not any(
            other.accepts_event(event) for other in others
        )

    def has_alert(self, alert_id: str) -> bool:
        return alert_id in self.announced or (alert_id, "firing") in self.pending

    def add_event(self, event: Event, now: float) -> None:
        """Queue `event` if the route accepts it, or has accepted its alert before."""
        if self.has_alert(event.id) or self.accepts_event(event):
            self.put_notification(PendingNotification(event, now), now)

    def put_notification(self, notification: PendingNotification, now: float) -> None:
        if notification.key in self.pending:
            return
        self.pending[notification.key] = notification
        event = notification.event
        if event.status == "resolved" and (firing := self.pending.get((event.id, "firing"))):
            self._unsent_alerts[event.id] = AlertRecord(firing.event, event)
            self._classify_notification(firing, now)
        self._classify_notification(notification, now)
        while len(self.pending) > self.settings.max_pending:
            self._evict_oldest()

    def reapply_rules(self, now: float) -> None:
        """Apply the rules again, after the time or a hold has changed."""
        self.ready.clear()
        self._silences.clear()
        self._rule_check_time = now
        notifications = list(self.pending.values())
        if self.receiver.skip_stale:  # Active alerts are more urgent than resolutions.
            notifications.sort(key=lambda notification: notification.event.status == "resolved")
        for notification in notifications:
            self._classify_notification(notification, now)
        self.group_messages, wait_seconds = [], self.settings.group_wait.seconds
        waiting, groups = self._silences.values(), self.silence_groups
        for message in list(groups.plan_messages(waiting, self.announced, wait_seconds, now)):
            if message.event is None:
                self.mark_group_delivered(message, now)
            else:
                self.group_messages.append(message)
                self.ready |= {
                    notification.key: notification for notification in message.notifications
                }

    def mark_group_delivered(self, message: GroupMessage, now: float) -> None:
        memberships, group_id = self.silence_groups.memberships, message.membership.group_id
        member_ids = [
            key for key, membership in memberships.items() if membership.group_id == group_id
        ]
        for notification in message.notifications:
            self.mark_delivered(notification)
            member_ids.append(notification.event.id)
        memberships |= dict.fromkeys(member_ids, message.membership)
        for event in message.remaining:  # They are announced again, as a new group.
            if self.announced.pop(event.id, None):
                self.put_notification(PendingNotification(event, now), now)

    def mark_delivered(self, notification: PendingNotification) -> None:
        event = notification.event
        if self._remove_notification(notification) and event.status == "firing":
            self.announced[event.id] = event

    def drop_notification(self, notification: PendingNotification, reason: str) -> None:
        self.dropped[reason] += self._remove_notification(notification)

    def defer_notification(
        self, notification: PendingNotification, delay: float, now: float
    ) -> None:
        """Let other events pass. Deferred events are retried in rotation, one per `delay`."""
        if notification.key in self.pending:
            self.deferred[notification.key] = max([now, *self.deferred.values()]) + delay

    def is_resolved(self, event: Event) -> bool:
        return event.status == "resolved" or event.id in self._unsent_alerts

    def remove_if(self, predicate: Callable[[Event], bool]) -> None:
        for notification in [
            notification for notification in self.pending.values() if predicate(notification.event)
        ]:
            self._remove_notification(notification)
        self.announced = {
            event.id: event for event in self.announced.values() if not predicate(event)
        }

    def iterate_sendable(self) -> Iterator[PendingNotification]:
        """Yield the ready notifications outside groups that can be sent in any order."""
        for notification in self.ready.values():
            event = notification.event
            if notification.key in self._silences:
                continue
            if event.status == "firing" or event.id not in self._unsent_alerts:
                yield notification

    def _classify_notification(self, notification: PendingNotification, now: float) -> None:
        event, key = notification.event, notification.key
        if event.status == "firing" and (record := self._unsent_alerts.get(event.id)):
            self._drop_suppressed_alert(record, now)
        if key not in self.pending or self._is_held(notification, now):
            self.ready.pop(key, None)
            self._silences.pop(key, None)
        elif self._is_groupable(event):
            self._silences[key] = notification
        else:
            self.ready[key] = notification

    def _is_groupable(self, event: Event) -> bool:
        if event.status == "resolved":
            return event.id in self.silence_groups.memberships and event.id in self.announced
        is_enabled = self.receiver.groups_silences and self.settings.group_wait.seconds > 0
        return is_enabled and event.kind == "silent"

    def _find_overdue(self, silence: Event) -> list[Event]:
        return [
            event
            for event in self._holds.find_overdue(silence)
            if self.accepts_event(event)
            and not self._holds.mutes.is_muted(event, self._rule_check_time)
        ]

    def _get_notifications(
        self, record: AlertRecord
    ) -> tuple[PendingNotification, PendingNotification]:
        return self.pending[record.alert.id, "firing"], self.pending[record.alert.id, "resolved"]

    def _drop_unsent_alert(self, record: AlertRecord, reason: str) -> bool:
        """Drop both events and return True, unless the receiver may have the firing event."""
        firing, resolved = self._get_notifications(record)
        if firing.may_have_arrived:
            return False
        self.drop_notification(firing, reason)
        self.drop_notification(resolved, reason)
        return True

    def _drop_suppressed_alert(self, record: AlertRecord, now: float) -> None:
        firing, resolved = self._get_notifications(record)
        is_stale = now - resolved.queue_time > self.settings.stale_after.seconds
        if self._holds.mutes.is_muted(record.alert, now):
            self._drop_unsent_alert(record, "muted")
        elif self.receiver.skip_stale and (is_stale or self._is_backlog(resolved, now)):
            self.drop_notification(firing, "stale")

    def _is_held(self, notification: PendingNotification, now: float) -> bool:
        event, key = notification.event, notification.key
        if key in self._holds.unstored or now < self.deferred.get(key, 0.0):
            return True
        if event.id in self._unsent_alerts:
            return event.status == "resolved" and (event.id, "firing") not in self.ready
        if event.status == "firing" and self._holds.mutes.is_muted(event, now):
            return True
        return self.receiver.skip_stale and self._is_backlog(notification, now)

    def _is_backlog(self, notification: PendingNotification, now: float) -> bool:
        stale_after = self.settings.stale_after.seconds
        return (
            notification.event.asset in self._holds.lagging_assets
            and notification.event.time.timestamp() < now - stale_after
            and now - notification.queue_time < stale_after
        )

    def _evict_oldest(self) -> None:
        """Drop the oldest resolved alert that was never sent, or else the oldest event."""
        for record in self._unsent_alerts.values():
            if self._drop_unsent_alert(record, "overflow"):
                return
        self.drop_notification(next(iter(self.pending.values())), "overflow")

    def _remove_notification(self, notification: PendingNotification) -> bool:
        key, event = notification.key, notification.event
        if self.pending.get(key) is not notification:  # It was dropped during the request.
            return False
        del self.pending[key]
        self.ready.pop(key, None)
        self._silences.pop(key, None)
        self.deferred.pop(key, None)
        self._unsent_alerts.pop(event.id, None)
        if event.status == "resolved":
            self.announced.pop(event.id, None)
        return True
