"""One membership of the consumer group. After a failure it raises, and a new one is built."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import CommitFailedError, IllegalStateError, OffsetOutOfRangeError

from monitor.config.kafka import KafkaSettings
from monitor.sources.kafka.adapter import requests
from monitor.sources.kafka.adapter.assignor import GroupPosition, MemberPriority, SlotAssignor
from monitor.sources.kafka.adapter.fetching import FetchedRecord, limit_poll_size
from monitor.sources.kafka.admin import SourceError, close_quietly, find_member_ids
from monitor.sources.kafka.client import build_connection_options
from monitor.sources.kafka.merge import Partition, describe_partition
from monitor.sources.kafka.progress import FetchState, PartitionProgress, ReadState

log = logging.getLogger(__name__)

Fetched = Mapping[Partition, list[FetchedRecord]]

START_TIME_MS = time.time_ns() // 10**6
POLL_TIMEOUT_MS = 250
FETCH_WAIT_MS = 30  # Batches fetches. One fetch per message would use a whole core.
MAX_POLL_RECORDS = 50_000
REBALANCE_TIMEOUT_SECONDS = 60
COMMIT_TIMEOUT_SECONDS = 1.5
# Timeouts for a partition without progress.
UNRESPONSIVE_SECONDS = 3  # It is reported as a problem.
MAX_AWAITED_SECONDS = 10  # It then delays only its own assets, unless it has a known lag.
STUCK_SECONDS = 30  # The consumer is rebuilt.
OPEN_TRANSACTION_SECONDS = 10


@dataclass(slots=True)
class PollResult:
    records: Fetched = field(default_factory=dict)
    oversized: list[tuple[Partition, int, int]] = field(default_factory=list)  # Offset and count.
    # The requested offset and the first offset of each partition that was out of range.
    resets: dict[Partition, tuple[int, int]] = field(default_factory=dict)


class GroupMember(ConsumerRebalanceListener):  # type: ignore[misc]
    """After each rebalance `needs_assignment` is set, and nothing is read until `start_reading`."""

    def __init__(
        self,
        settings: KafkaSettings,
        client_id: str,
        before_revoke: Callable[[], Awaitable[None]],
        *,
        is_new: bool = True,
    ) -> None:
        self.needs_assignment = False
        self._is_assigned = self._is_started = False
        self._is_joining = True  # Unlike the previous flag, it changes after `before_revoke`.
        self._settings = settings
        self._client_id = client_id
        self._before_revoke = before_revoke
        self._progress: dict[Partition, PartitionProgress] = {}
        self._poll_time = 0.0
        self._previous_poll_end = -math.inf  # On the monotonic clock.
        self._previous_connected_time = -math.inf
        self._assignor = SlotAssignor(
            MemberPriority(is_new, START_TIME_MS), settings.repartition_topic
        )
        session_ms = round(settings.session_timeout.seconds * 1000)
        overrides = {"client_id": client_id, "metadata_max_age_ms": 30_000}
        self._consumer = AIOKafkaConsumer(
            **build_connection_options(settings) | overrides,
            group_id=settings.group_id,
            partition_assignment_strategy=(self._assignor,),
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1000, session_ms // 5),
            rebalance_timeout_ms=REBALANCE_TIMEOUT_SECONDS * 1000,
            request_timeout_ms=max(REBALANCE_TIMEOUT_SECONDS * 1000, session_ms) + 5000,
            fetch_max_wait_ms=FETCH_WAIT_MS,
            fetch_min_bytes=2**20,
            fetch_max_bytes=16 * 2**20,
            max_partition_fetch_bytes=4 * 2**20,
        )
        requests.disable_topic_creation(self._consumer)

    @property
    def position(self) -> GroupPosition:
        return self._assignor.position

    @property
    def is_reading(self) -> bool:
        """Whether the current assignment has been applied."""
        return self._is_started and self._is_assigned and not self.needs_assignment

    async def join_group(self, admin: AIOKafkaAdminClient, topics: Collection[str]) -> None:
        """Start joining. `poll_records` waits for the assignment. The topics need not exist."""
        group = self._settings.group_id
        dead_member_ids = await find_member_ids(admin, group, self._client_id)
        await self._consumer.start()
        self.subscribe_to_topics(topics)
        if dead_member_ids:
            await asyncio.sleep(0.2)  # Join first: the broker delays a group that was empty.
        for member_id in dead_member_ids:  # Otherwise the group waits for their session timeout.
            await requests.remove_group_member(admin, group, member_id)

    def subscribe_to_topics(self, topics: Collection[str]) -> None:
        self._progress, self.needs_assignment = {}, False
        self._is_assigned, self._is_joining = False, True
        self._consumer.subscribe(list(topics), listener=self)

    def refresh_assignment(self) -> None:
        """Request that the current assignment be applied again."""
        self.refresh_metadata()
        self.needs_assignment = self._is_assigned

    def refresh_metadata(self) -> None:
        requests.refresh_metadata(self._consumer)

    async def leave_group(self) -> None:
        await close_quietly(self._consumer.stop())

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self._progress, self.needs_assignment, self._is_assigned = {}, False, False
        await self._before_revoke()
        self._is_joining = True

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        for partition in assigned:
            self._consumer.seek(partition, 0)  # Otherwise aiokafka looks for a committed offset.
        self._consumer.pause(*assigned)
        self._progress, self.needs_assignment = {}, True
        self._is_assigned, self._is_joining = True, False
        if self.position.member_count:
            self._assignor.priority = MemberPriority(False, START_TIME_MS)

    def take_assignment(self) -> set[Partition]:
        self._progress, self.needs_assignment, self._is_started = {}, False, False
        self._consumer.pause(*self._consumer.assignment())
        return set(self._consumer.assignment())

    async def find_earliest_offset(self, partition: Partition) -> int:
        key = TopicPartition(*partition)
        return int((await self._consumer.beginning_offsets([key]))[key])

    async def find_latest_offset(self, partition: Partition) -> int:
        """Find the end as of the process's start, so that a partition added later is read whole."""
        key = TopicPartition(*partition)
        end = (await self._consumer.end_offsets([key]))[key]
        first = (await self._consumer.offsets_for_times({key: START_TIME_MS}))[key]
        return int(first.offset if first else end)

    def start_reading(self, offsets: Mapping[Partition, int]) -> None:
        if self._is_assigned and not self.needs_assignment:
            self._is_started = True
            for partition, offset in offsets.items():
                key = TopicPartition(*partition)
                self._consumer.seek(key, offset)
                self._consumer.resume(key)
                self._progress[key] = PartitionProgress(offset, self._poll_time)

    def rewind_partition(self, partition: Partition, offset: int) -> None:
        if progress := self._progress.get(partition):
            self._consumer.seek(TopicPartition(*partition), offset)
            progress.rewind_to(offset)

    async def poll_records(
        self, paused: Collection[Partition], connected_time: float, max_message_bytes: int = 0
    ) -> PollResult:
        """Return the next records of all partitions but `paused`. Empty around a rebalance."""
        progress, start_time, result = self._progress, time.monotonic(), PollResult()
        partitions = [partition for partition in progress if partition not in paused]
        if progress and not partitions:  # An empty list would mean all partitions.
            await asyncio.sleep(FETCH_WAIT_MS / 1000)
            partitions = [TopicPartition("", -1)]
        try:
            async with asyncio.timeout(2 * REBALANCE_TIMEOUT_SECONDS):
                with limit_poll_size(max_message_bytes, is_raw=True) as budget:
                    result.records = await self._consumer.getmany(
                        *partitions, timeout_ms=POLL_TIMEOUT_MS, max_records=MAX_POLL_RECORDS
                    )
        except OffsetOutOfRangeError as error:
            for partition, offset in error.args[0].items():
                result.resets[partition] = offset, await self.find_earliest_offset(partition)
                self.rewind_partition(partition, result.resets[partition][1])
            return result
        except TimeoutError:
            raise SourceError("a rebalance of the consumer group did not finish") from None
        self._poll_time += time.monotonic() - start_time
        if progress is not self._progress:
            return PollResult()
        result.oversized = budget.skipped_batches
        is_busy = any(
            progress[partition].lag for partition in result.records if partition in progress
        )
        for partition in progress:
            await self._update_progress(partition, is_paused=partition in paused, is_busy=is_busy)
        self._previous_connected_time, self._previous_poll_end = connected_time, time.monotonic()
        return result

    async def _update_progress(
        self, partition: Partition, *, is_paused: bool, is_busy: bool
    ) -> None:
        progress, consumer = self._progress[partition], self._consumer
        timestamp = consumer.last_poll_timestamp(partition)
        age_seconds = max(0.0, time.time() - (timestamp or 0) / 1000)
        state = FetchState(
            await consumer.position(partition),  # It is known, so this does not yield.
            consumer.last_stable_offset(partition),
            consumer.highwater(partition),
            timestamp,
            max(self._previous_poll_end, time.monotonic() - age_seconds),
        )
        # The response may have been prefetched at any time since the previous poll.
        progress.record_poll(state, self._poll_time, self._previous_connected_time, is_busy=is_busy)
        if is_paused:
            progress.last_progress = self._poll_time
        if self._poll_time - progress.last_progress > STUCK_SECONDS:
            raise SourceError(f"{describe_partition(partition)} is stuck or has no leader")

    def get_lags(self) -> dict[Partition, int]:
        return {partition: progress.lag or 0 for partition, progress in self._progress.items()}

    def get_read_state(self, undecodable: Collection[Partition] = ()) -> ReadState:
        """Valid only while `is_reading`. The `undecodable` partitions count as stalled."""
        cutoff, items = self._poll_time - MAX_AWAITED_SECONDS, self._progress.items()
        stalled = {
            key for key, progress in items if not progress.lag and progress.last_progress <= cutoff
        }
        stalled.update(undecodable, self.list_blocked())
        return ReadState(
            lagging={key for key, progress in items if progress.lag != 0} - stalled,
            stalled=stalled,
            watermarks={key: progress.watermark for key, progress in items},
            request_times={key: progress.request_time for key, progress in items},
        )

    def list_unresponsive(self) -> list[Partition]:
        cutoff = self._poll_time - UNRESPONSIVE_SECONDS
        return [key for key, progress in self._progress.items() if progress.last_progress < cutoff]

    def list_blocked(self) -> list[Partition]:
        """List the partitions that cannot be read past an open transaction."""
        cutoff = self._poll_time - OPEN_TRANSACTION_SECONDS
        items = self._progress.items()
        return [key for key, progress in items if (progress.blocked_since or math.inf) < cutoff]

    async def commit_offsets(self, offsets: Mapping[Partition, tuple[int, str]]) -> bool:
        """Commit offsets with their metadata. Returns False if a rebalance prevents it."""
        if self._is_joining:  # The broker would refuse, and aiokafka would then rejoin.
            return False
        try:
            async with asyncio.timeout(COMMIT_TIMEOUT_SECONDS):
                await self._consumer.commit(
                    {
                        TopicPartition(*partition): position
                        for partition, position in offsets.items()
                    }
                )
        except (CommitFailedError, IllegalStateError, TimeoutError):
            return False
        return True
