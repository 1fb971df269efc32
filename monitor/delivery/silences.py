"""Combines silences that begin together into one notification and one resolution. No I/O.

Each member stays in the queue as an event of its own, so routes, mutes and checkpoints apply as
usual. A group has the id of its first alert, so even that alert's own resolution closes it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from monitor.delivery.notifications import PendingNotification
from monitor.delivery.silence_messages import build_group_event, get_onset
from monitor.model.events import Event

# An asset's last reading precedes a failure by up to one interval, which sets its timeout too.
MIN_ONSET_TOLERANCE, TOLERANCE_PER_TIMEOUT = 30.0, 0.25
FOLLOW_UP_FACTOR = 10  # A group that has grown by this factor is announced again.

# Returns a provisional event for each asset that is overdue since the given one stopped reporting.
OverdueFinder = Callable[[Event], Iterable[Event]]


class Membership(Struct, frozen=True, array_like=True):
    group_id: str
    listed_count: int  # The assets and channels that the group's notification has named.


class GroupMessage(NamedTuple):
    notifications: list[PendingNotification]
    event: Event | None  # None if an earlier message covers them.
    membership: Membership
    remaining: Sequence[Event] = ()  # The members that a resolution leaves silent.


def has_same_onset(first: Event, second: Event) -> bool:
    earlier, later = sorted((first, second), key=get_onset)
    tolerance = max(MIN_ONSET_TOLERANCE, TOLERANCE_PER_TIMEOUT * earlier.threshold)
    return first.severity == second.severity and get_onset(later) - get_onset(earlier) <= tolerance


class SilenceGroups:
    def __init__(self, find_overdue: OverdueFinder) -> None:
        self.memberships: dict[str, Membership] = {}  # By the id of an announced alert.
        self._find_overdue = find_overdue

    def plan_messages(
        self,
        waiting: Iterable[PendingNotification],
        announced: Mapping[str, Event],
        wait_seconds: float,
        now: float,
    ) -> Iterator[GroupMessage]:
        """Yield the messages that are due. The other notifications keep waiting."""
        self.memberships = {
            key: membership for key, membership in self.memberships.items() if key in announced
        }
        groups = defaultdict(list)
        for alert_id, membership in self.memberships.items():
            groups[membership.group_id].append(announced[alert_id])
        anchors = {key: min(events, key=lambda event: event.time) for key, events in groups.items()}
        firing, resolved = defaultdict(list), defaultdict(list)
        for notification in sorted(waiting, key=lambda notification: notification.queue_time):
            event = notification.event
            if event.status == "resolved":
                resolved[self._get_membership(event).group_id].append(notification)
            else:
                matches = (key for key, anchor in anchors.items() if has_same_onset(anchor, event))
                group_id = next(matches, event.id)
                anchors.setdefault(group_id, event)
                firing[group_id].append(notification)
        for group_id, notifications in firing.items():
            if now - notifications[0].queue_time >= wait_seconds:
                yield self._plan_firing(group_id, groups[group_id], notifications)
        for group_id, notifications in resolved.items():
            elapsed_seconds = now - notifications[-1].queue_time - wait_seconds
            if group_id not in firing:
                yield from self._plan_resolution(groups[group_id], notifications, elapsed_seconds)

    def _get_membership(self, event: Event) -> Membership:
        return self.memberships.get(event.id) or Membership(event.id, 1)

    def _plan_firing(
        self, group_id: str, members: list[Event], notifications: list[PendingNotification]
    ) -> GroupMessage:
        events = [*members, *(notification.event for notification in notifications)]
        listed_count = max(
            (self._get_membership(notification).listed_count for notification in members), default=0
        )
        if listed_count > 1 and len(events) < FOLLOW_UP_FACTOR * listed_count:
            return GroupMessage(notifications, None, Membership(group_id, listed_count))
        assets = {event.asset for event in events}
        overdue = [
            snapshot for snapshot in self._find_overdue(events[0]) if snapshot.asset not in assets
        ]
        membership = Membership(group_id, len(events) + len(overdue))
        return GroupMessage(notifications, build_group_event(group_id, events, overdue), membership)

    def _plan_resolution(
        self, members: list[Event], notifications: list[PendingNotification], elapsed_seconds: float
    ) -> Iterator[GroupMessage]:
        """Once half have resolved, the others are split off after their timeout."""
        events = [notification.event for notification in notifications]
        resolved_ids, membership = {event.id for event in events}, self._get_membership(events[0])
        remaining = [member for member in members if member.id not in resolved_ids]
        is_due = all(elapsed_seconds >= member.threshold for member in remaining)
        if is_due and len(remaining) <= len(events):
            event = build_group_event(membership.group_id, events, remaining)
            yield GroupMessage(notifications, event, membership, remaining)
