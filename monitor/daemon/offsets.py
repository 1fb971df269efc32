"""Where each assigned partition is read from, and what is committed for it."""

import logging
from collections.abc import Collection, Mapping

from aiokafka.errors import GroupAuthorizationFailedError, KafkaError

from monitor.daemon.checkpoints import CheckpointCoordinator
from monitor.daemon.connection import Connection
from monitor.daemon.service import Daemon
from monitor.sources.kafka.adapter.requests import TopicInfo
from monitor.sources.kafka.intake import Intake, PartitionState, Position
from monitor.sources.kafka.merge import Partition, describe_partition

log = logging.getLogger(__name__)

# The first character of a commit's metadata says whether a checkpoint holds that offset.
CHECKPOINTED, NOT_CHECKPOINTED = "#", "-"


class OffsetManager:
    def __init__(
        self,
        daemon: Daemon,
        connection: Connection,
        intake: Intake,
        checkpoints: CheckpointCoordinator,
    ) -> None:
        self._daemon = daemon
        self._connection = connection
        self._member = connection.member
        self._intake = intake
        self._checkpoints = checkpoints
        self._initial_offsets: dict[Partition, int] = {}
        self._committed: dict[Partition, tuple[int, str]] = {}

    async def open_partitions(
        self, partitions: Collection[Partition], topics: Mapping[str, TopicInfo]
    ) -> None:
        """Give each partition a position that is valid in its topic. Needs the state lock."""
        self._committed, positions = {}, self._intake.positions
        if new_partitions := sorted(set(partitions) - positions.keys()):
            committed = await self._connection.fetch_committed()
            for partition in new_partitions:
                offset = await self._find_initial_offset(partition, *committed.get(partition, ()))
                self._intake.open_partition(PartitionState(*partition, offset))
                self._initial_offsets[partition] = offset
        for partition in positions.keys() & partitions:
            position, topic_id = positions[partition], topics[partition[0]].topic_id
            if position.topic_id and topic_id and position.topic_id != topic_id:
                log.warning("The topic of %s was recreated", describe_partition(partition))
                self._restart_partition(
                    partition, await self._member.find_earliest_offset(partition), topic_id
                )
            position.generation = position.generation or topic_id
            position.topic_id = topic_id

    async def _find_initial_offset(
        self, partition: Partition, committed: int = -1, metadata: str = ""
    ) -> int:
        earliest = await self._member.find_earliest_offset(partition)
        if committed > earliest and metadata.startswith(CHECKPOINTED):
            self._daemon.report_loss(
                "lost_state",
                "A checkpoint is missing or corrupt, so its assets are rebuilt from what the topic "
                "retains. Their mutes, pins and other actions are lost; close any alert that is "
                "not raised again. Replicas need one state.directory, or state.topic.",
            )
            return earliest
        if committed >= 0:
            return committed
        is_source = partition[0] != self._intake.repartition_topic
        if is_source and self._connection.settings.start == "latest":
            return await self._member.find_latest_offset(partition)
        return earliest

    def _restart_partition(self, partition: Partition, offset: int, generation: str) -> None:
        position: Position = self._intake.positions[partition]
        position.offset, position.generation = offset, generation
        self._initial_offsets[partition] = offset
        self._checkpoints.discard_stored_offset(partition)

    def handle_reset(self, partition: Partition, requested: int, earliest: int) -> None:
        """Handle a `requested` offset that is out of range, by continuing at `earliest`."""
        location, position = describe_partition(partition), self._intake.positions[partition]
        if earliest > requested:
            position.offset = earliest
            self._daemon.metrics.lost_messages.inc(earliest - requested)
            self._daemon.report_loss(
                f"lost_messages:{partition[0]}",
                f"Retention deleted {earliest - requested:,} unread messages of {location};"
                " increase the retention.",
            )
        else:
            log.warning("The log of %s was truncated or recreated", location)
            self._restart_partition(partition, earliest, f"{position.topic_id}@{requested}")
            self._member.refresh_assignment()

    async def commit_offsets(
        self, partitions: Collection[Partition], metadata: Mapping[Partition, str]
    ) -> None:
        """Commit the stored offsets, for lag monitors and as evidence of a checkpoint."""
        stored, offsets = self._checkpoints.stored_offsets, {}
        for partition in partitions:
            prefix = CHECKPOINTED if partition in stored else NOT_CHECKPOINTED
            offset = stored.get(partition, self._initial_offsets.get(partition))
            if offset is not None:
                offsets[partition] = offset, prefix + metadata.get(partition, "")
        problem = None
        try:
            is_needed = offsets and offsets != self._committed and not self._daemon.is_revoked
            if is_needed and await self._member.commit_offsets(offsets):
                self._committed = offsets
        except KafkaError as error:
            problem = f"Cannot commit offsets: {error!r}."
            if isinstance(error, GroupAuthorizationFailedError):
                problem += " Grant Read on the group."
        self._daemon.health_state.set_problem("commit", problem)
