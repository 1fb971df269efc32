"""Assigns slots to the members of the group. Slot N is partition N of every topic.

Kafka's range assignor keeps those partitions together only if all topics have the same size.
"""

from collections.abc import Collection, Mapping
from typing import Any

from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)
from msgspec import Struct, json

PROTOCOL_VERSION = 0


class MemberPriority(Struct, frozen=True, order=True):
    """Of two monitors with unrelated topics, the one with the lower value keeps the group."""

    is_new: bool = False  # It has not had an assignment yet.
    start_time_ms: int = 0


class GroupPosition(Struct, frozen=True):
    """A member owns the slots that equal `index` modulo `member_count`."""

    index: int = 0
    member_count: int = 0  # 0 if it owns no slot.
    conflicting_topics: tuple[str, ...] = ()  # Set if another monitor has the group.
    partly_read_topics: tuple[str, ...] = ()  # The topics that only some members subscribe to.

    def owns_slot(self, slot: int) -> bool:
        return self.member_count > 0 and slot % self.member_count == self.index


class SlotAssignor:
    name = "sensor-monitor-slots"

    def __init__(self, priority: MemberPriority, internal_topic: str) -> None:
        self.priority = priority
        self.position = GroupPosition()
        self._internal_topic = internal_topic

    def metadata(self, topics: Collection[str]) -> Any:
        user_data = json.encode(self.priority)
        return ConsumerProtocolMemberMetadata(PROTOCOL_VERSION, sorted(topics), user_data)

    def on_assignment(self, assignment: Any) -> None:
        self.position = json.decode(assignment.user_data or b"{}", type=GroupPosition)

    def assign(self, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        accepted = self._select_replicas(members)
        all_topics = set().union(*accepted.values())
        partly_read = tuple(sorted(all_topics - all_topics.intersection(*accepted.values())))
        positions = dict.fromkeys(members, GroupPosition(0, 0, tuple(sorted(all_topics))))
        for index, member in enumerate(sorted(accepted)):
            positions[member] = GroupPosition(index, len(accepted), (), partly_read)
        assignments = {}
        for member, position in positions.items():
            partitions = [
                (
                    topic,
                    sorted(filter(position.owns_slot, cluster.partitions_for_topic(topic) or ())),
                )
                for topic in sorted(members[member].subscription)
            ]
            assignments[member] = ConsumerProtocolMemberAssignment(
                PROTOCOL_VERSION, partitions, json.encode(position)
            )
        return assignments

    def _select_replicas(self, members: Mapping[str, Any]) -> dict[str, set[str]]:
        """Return the topics of the top-priority member, and of those that share one with it."""

        def get_priority(member: str) -> MemberPriority:
            return json.decode(members[member].user_data or b"{}", type=MemberPriority)

        topics = {
            member: set(metadata.subscription) - {self._internal_topic}
            for member, metadata in members.items()
        }
        priority_topics = topics[min(members, key=get_priority)]
        return {
            member: subscription
            for member, subscription in topics.items()
            if subscription & priority_topics
        }
