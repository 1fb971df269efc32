"""One Kafka connection's tasks: apply assignments, poll, and probe the cluster."""

import asyncio
import logging
import time
from functools import partial

from aiokafka.errors import KafkaError

from monitor.daemon.asset_lifetime import AssetLifetime
from monitor.daemon.checkpoints import CheckpointCoordinator
from monitor.daemon.connection import Connection
from monitor.daemon.offsets import OffsetManager
from monitor.daemon.pipeline import Pipeline
from monitor.daemon.repartitioning import Repartitioner
from monitor.daemon.service import Daemon
from monitor.daemon.source_problems import SOURCE_PROBLEMS, update_source_problems
from monitor.model.errors import InputError
from monitor.sources.kafka.adapter.requests import TopicInfo
from monitor.sources.kafka.admin import SourceError
from monitor.sources.kafka.intake import Intake
from monitor.sources.kafka.merge import Partition

log = logging.getLogger(__name__)

CHECK_INTERVAL_SECONDS = 1.0
MAX_CLOCK_STEP_SECONDS = 2.0
PROBE_INTERVAL_SECONDS = 1.0
PROBE_FAILURE_SECONDS = 8
ABSENT_SOURCE_SECONDS = 60  # Beyond the session timeout, to allow for a restore.


class GroupConflictError(InputError):
    """Another monitor, of other topics, is using the consumer group."""


class Session:
    def __init__(
        self,
        daemon: Daemon,
        connection: Connection,
        intake: Intake,
        checkpoints: CheckpointCoordinator,
    ) -> None:
        self.has_started = False
        self._daemon = daemon
        self._connection = connection
        self._member = connection.member
        self._intake = intake
        self._checkpoints = checkpoints
        self._offsets = OffsetManager(daemon, connection, intake, checkpoints)
        self._repartitioner = Repartitioner(daemon, connection, intake, checkpoints)
        self._pipeline = Pipeline(daemon, connection, intake, self._repartitioner)
        self._lifetime = AssetLifetime(daemon, intake)
        self._assigned: set[Partition] = set()
        self._topics: dict[str, TopicInfo] = {}  # The subscribed topics, as of the assignment.
        self._subscription = list(connection.source_topics)
        self._peers = daemon.config.peers  # Peer groups determine which replica scores an asset.
        self._is_responding = True
        self._last_poll_time = self._last_check_time = time.monotonic()

    async def run(self) -> None:
        """Run until cancelled, or until the connection fails."""
        if self._repartitioner.topic in await self._describe_topics():
            self._subscription.append(self._repartitioner.topic)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._probe_cluster_periodically())
                await self._member.join_group(self._connection.admin, self._subscription)
                while True:
                    await self._poll_and_process()
        finally:
            self._daemon.health_state.clear_problems(*SOURCE_PROBLEMS)

    async def _describe_topics(self) -> dict[str, TopicInfo]:
        return await self._connection.describe_topics(self._repartitioner.topic)

    async def _poll_and_process(self) -> None:
        daemon, member, pipeline = self._daemon, self._member, self._pipeline
        if member.needs_assignment:
            await self._apply_assignment()
            return
        was_lagging, was_backlog = member.get_read_state().lagging, pipeline.is_backlog
        polled = await member.poll_records(
            pipeline.select_paused(),
            daemon.scoring.timers.connected_time,
            daemon.config.bounds.message_bytes,
        )
        self._advance_connected_time()
        if daemon.is_revoked and not member.needs_assignment:
            raise SourceError("the partitions may have a new owner")
        if daemon.config.kafka != self._connection.settings or daemon.config.peers != self._peers:
            raise SourceError("the kafka or peers settings have changed")
        if not member.is_reading:
            return
        for partition, offsets in polled.resets.items():
            self._offsets.handle_reset(partition, *offsets)
        await pipeline.process_poll(polled, was_lagging)
        if not member.is_reading:
            return
        lags = member.get_lags()
        lag = sum(count for partition, count in lags.items() if partition not in pipeline.stalled)
        daemon.input_health.record_lag(lag, time.monotonic())
        if polled.records or not lag or pipeline.select_paused():
            daemon.health_state.record_progress()
        has_caught_up = was_backlog and not pipeline.is_backlog
        if time.monotonic() - self._last_check_time >= CHECK_INTERVAL_SECONDS or (
            has_caught_up and daemon.outbox.get_suppressed_assets()
        ):
            await self._run_periodic_checks()

    def _advance_connected_time(self) -> None:
        elapsed, self._last_poll_time = time.monotonic() - self._last_poll_time, time.monotonic()
        if self._is_responding and self._member.is_reading and not self._member.list_unresponsive():
            self._daemon.scoring.timers.connected_time += min(elapsed, MAX_CLOCK_STEP_SECONDS)

    async def _apply_assignment(self) -> None:
        daemon, intake, member = self._daemon, self._intake, self._member
        assigned, position = member.take_assignment(), member.position
        if position.conflicting_topics:
            self._raise_group_conflict(position.conflicting_topics)
        topics = await self._describe_topics()
        await self._checkpoints.acquire_slots({slot for _, slot in assigned}, position.owns_slot)
        if self._repartitioner.topic not in topics and (
            assets := self._list_split_assets(assigned)
        ):
            await self._repartitioner.create_topic(topics, assets)
            topics = await self._describe_topics()
        if self._subscribe_to_repartition_topic(topics):
            return
        self._topics = topics
        self._assigned = {
            partition
            for partition in assigned
            if partition[0] in topics and partition[1] < topics[partition[0]].partition_count
        }
        async with daemon.state_lock:
            await self._offsets.open_partitions(self._assigned, topics)
            self._assigned &= intake.positions.keys()  # A reload may have removed a topic.
            offsets = {
                partition: intake.positions[partition].offset for partition in self._assigned
            }
        await self._repartitioner.prepare_assignment(self._assigned, topics)
        if assigned != self._assigned or len(assigned) < self._count_owned_partitions():
            member.refresh_metadata()
        member.start_reading(offsets)
        self._pipeline.stalled, self._pipeline.is_backlog, self.has_started = {}, True, True
        daemon.outbox.set_lagging(daemon.get_assets())
        daemon.input_health.reset_counts()
        daemon.metrics.rebalances.inc()
        self._update_status()
        count = len(self._assigned)
        log.info("Reading %d partition(s), with %d asset(s)", count, len(daemon.get_assets()))
        await self.commit_offsets()

    def _count_owned_partitions(self) -> int:
        sizes = (info.partition_count for info in self._topics.values())
        return sum(self._member.position.owns_slot(slot) for size in sizes for slot in range(size))

    def _raise_group_conflict(self, other_topics: tuple[str, ...]) -> None:
        self._daemon.revoke_ownership()
        text = (
            f"another monitor reads {', '.join(other_topics)} in the consumer group "
            f"{self._connection.settings.group_id}; give each monitor its own kafka.group_id"
        )
        is_starting = self._connection.is_first and not self.has_started
        raise GroupConflictError(text) if is_starting else SourceError(text)

    def _list_split_assets(self, assigned: set[Partition]) -> list[str]:
        """List the assets that were repartitioned, or seen on another replica's partitions."""
        intake, position = self._intake, self._member.position
        assets = [
            asset for inbox in intake.inboxes.values() for asset in inbox.merge.get_partitions()
        ]
        if position.member_count > 1:  # A peer group's members may be on any partition.
            assets += [f"peer group {group.name}" for group in self._peers]
        return assets + [
            asset
            for asset, partitions in intake.merge.get_partitions().items()
            if not all(
                partition in assigned or position.owns_slot(partition[1])
                for partition in partitions
            )
        ]

    def _subscribe_to_repartition_topic(self, topics: dict[str, TopicInfo]) -> bool:
        topic = self._repartitioner.topic
        if topic not in topics or topic in self._subscription:
            return False
        self._subscription.append(topic)
        self._member.subscribe_to_topics(self._subscription)
        return True

    async def _run_periodic_checks(self) -> None:
        daemon, pipeline = self._daemon, self._pipeline
        self._last_check_time = time.monotonic()
        read_state = self._member.get_read_state(pipeline.stalled)
        arguments = read_state.watermarks, read_state.lagging | read_state.stalled, self._topics
        await daemon.apply_change(partial(self._lifetime.check_assets, *arguments))
        if not pipeline.is_backlog and (assets := daemon.outbox.get_suppressed_assets()):
            daemon.outbox.unsuppress_assets(self._lifetime.select_current(assets))
        daemon.input_health.update_problems()
        self._update_status()

    def _update_status(self) -> None:
        daemon, stalled = self._daemon, self._pipeline.stalled
        missing = [name for name in self._connection.source_topics if name not in self._topics]
        timeout = self._connection.settings.session_timeout.seconds + ABSENT_SOURCE_SECONDS
        inboxes = self._intake.inboxes.values()
        absent = {source for inbox in inboxes for source in inbox.list_absent_sources(timeout)}
        update_source_problems(
            daemon.health_state,
            self._member,
            self._connection.source_topics,
            missing,
            stalled,
            absent,
        )
        daemon.metrics.set_lag(self._member.get_lags())
        daemon.metrics.connected.set(self._is_responding and not (stalled or missing))

    async def commit_offsets(self) -> None:
        metadata, splits = {}, self._pipeline.splits
        if self._member.position.member_count > 1 and not self._intake.target_count:
            metadata = await self._daemon.run_on_worker(
                lambda: splits.build_metadata(self._intake.merge.get_partitions(), self._assigned)
            )
        await self._offsets.commit_offsets(self._assigned, metadata)

    async def _probe_cluster_periodically(self) -> None:
        """aiokafka raises nothing when brokers or topics disappear, so request their metadata."""
        last_response = time.monotonic()
        while True:
            await asyncio.sleep(PROBE_INTERVAL_SECONDS)
            try:
                await self._check_topics()
                await self.commit_offsets()
                await self._check_splits()
            except (KafkaError, TimeoutError):
                self._is_responding = False
                self._daemon.metrics.connected.set(0)
                if time.monotonic() - last_response > PROBE_FAILURE_SECONDS:
                    raise
            else:
                self._is_responding, last_response = True, time.monotonic()

    async def _check_topics(self) -> None:
        store, state_topic = self._connection.store, self._daemon.config.state.topic
        names = [state_topic] if state_topic else []
        if (
            self._member.position.member_count > 1
            or self._repartitioner.topic in self._subscription
        ):
            names.append(self._repartitioner.topic)
        topics = await self._connection.describe_topics(*names)
        if store and state_topic and topics.pop(state_topic, None) != store.info:
            raise SourceError(f"the state topic {state_topic} was deleted or changed")
        if self._member.is_reading and topics != self._topics:
            self._member.refresh_assignment()

    async def _check_splits(self) -> None:
        daemon, splits, merge = self._daemon, self._pipeline.splits, self._intake.merge
        if self._member.position.member_count < 2 or self._intake.target_count:
            splits.split_assets = {}
        elif self._member.is_reading:
            committed = await self._connection.fetch_committed()
            position = self._member.position
            other_metadata = {
                (name, slot): committed.get((name, slot), (0, ""))[1][1:]
                for name, info in self._topics.items()
                for slot in range(info.partition_count)
                if not position.owns_slot(slot)
            }
            await daemon.run_on_worker(
                lambda: splits.compare_assets(
                    merge.get_partitions(), other_metadata, time.monotonic()
                )
            )
        daemon.metrics.split_assets.set(len(splits.split_assets))
        if not splits.split_assets:
            daemon.health_state.set_problem("split", None)
        elif await self._repartitioner.create_topic(self._topics, splits.split_assets):
            splits.has_failed_to_repartition = False
            self._member.refresh_assignment()
        else:
            splits.has_failed_to_repartition = True
