"""Switches the group to the repartition topic, and writes to that topic.

The topic's existence is the switch: a replica that finds a split asset creates it, and every
replica that sees it forwards all of its readings. Before that, a replica transfers the state of
each asset to the asset's inbox, and reports its sources as lagging so that the inboxes wait.
"""

import asyncio
import logging
import time
from collections import defaultdict, deque
from collections.abc import Collection, Mapping

from aiokafka.errors import KafkaError

from monitor.daemon.asset_codec import AssetCheckpointCodec, AssetLocation
from monitor.daemon.checkpoints import CheckpointCoordinator
from monitor.daemon.connection import OPEN_TIMEOUT_SECONDS, Connection
from monitor.daemon.service import Daemon
from monitor.model.text import format_list
from monitor.sources.kafka.adapter.requests import TopicInfo
from monitor.sources.kafka.admin import (
    SourceError,
    ensure_topic,
    get_max_value_bytes,
    read_topic_config,
)
from monitor.sources.kafka.intake import Intake
from monitor.sources.kafka.interleave import EARLIEST
from monitor.sources.kafka.merge import Partition
from monitor.sources.kafka.progress import ReadState
from monitor.sources.kafka.repartition.messages import (
    AssetTransfer,
    Envelope,
    SourceState,
    SourceStatus,
    encode_fragments,
)
from monitor.state.format import build_preamble, serialize_part

log = logging.getLogger(__name__)

FLUSH_INTERVAL_SECONDS = 0.5
CREATE_RETRY_SECONDS = 10
TRANSFER_BATCH_BYTES = 8 * 2**20
MAX_RECORDED_FLUSHES = 64
FRAGMENT_OVERHEAD_BYTES = 64


class Repartitioner:
    def __init__(
        self,
        daemon: Daemon,
        connection: Connection,
        intake: Intake,
        checkpoints: CheckpointCoordinator,
    ) -> None:
        self.topic = intake.repartition_topic
        self._daemon = daemon
        self._connection = connection
        self._intake = intake
        self._checkpoints = checkpoints
        self._codec = AssetCheckpointCodec(daemon, intake)
        self._sources: list[Partition] = []
        self._pending_transfers: list[AssetLocation] = []
        # When each recent flush was acknowledged, and its last offset in each target.
        self._flushes: deque[tuple[float, dict[int, int]]] = deque(maxlen=MAX_RECORDED_FLUSHES)
        self._max_fragment_bytes = 0
        self._last_flush = self._next_creation = 0.0

    async def create_topic(self, topics: Mapping[str, TopicInfo], assets: Collection[str]) -> bool:
        """Create the topic because `assets` are split. Returns whether it now exists."""
        if time.monotonic() < self._next_creation:
            return False
        sizes = (
            topics[name].partition_count
            for name in self._connection.source_topics
            if name in topics
        )
        try:
            async with asyncio.timeout(OPEN_TIMEOUT_SECONDS):
                await ensure_topic(self._connection.admin, self.topic, max(sizes, default=1))
        except (SourceError, KafkaError, TimeoutError) as error:
            self._next_creation = time.monotonic() + CREATE_RETRY_SECONDS
            self._daemon.health_state.set_problem(
                "split",
                f"Readings of {format_list(sorted(assets))} also reach another replica, so each "
                f"scores only a part, and repartitioning failed: {str(error) or 'timeout'}. "
                "Alternatively, key the messages by asset, or run one replica.",
                "critical",
            )
            return False
        log.info("Repartitioning through %s, because assets reach several replicas", self.topic)
        return True

    async def prepare_assignment(
        self, assigned: Collection[Partition], topics: Mapping[str, TopicInfo]
    ) -> None:
        """Prepare for an assignment. The topic is in use if `topics` has it."""
        intake, info = self._intake, topics.get(self.topic)
        intake.target_count = info.partition_count if info else 0
        self._sources = [partition for partition in assigned if partition[0] != self.topic]
        self._pending_transfers = []
        self._flushes.clear()
        self._daemon.metrics.repartitioning.set(bool(info))
        if info is None:
            return
        self._daemon.health_state.set_problem("split", None)
        config = await read_topic_config(self._connection.admin, self.topic)
        self._max_fragment_bytes = get_max_value_bytes(config) - FRAGMENT_OVERHEAD_BYTES
        all_sources = [
            (name, index)
            for name in self._connection.source_topics
            for index in range(topics[name].partition_count if name in topics else 0)
        ]
        for inbox in intake.inboxes.values():
            inbox.set_sources(all_sources, self._daemon.scoring.timers.connected_time)
        self._pending_transfers = [
            AssetLocation(asset, slot)
            for slot in (None, *intake.inboxes)
            for asset in self._codec.get_merge(slot).get_partitions()
            if slot != intake.get_target(asset)
        ]
        if self._pending_transfers:  # A crash then leads to the same transfers, with the same ids.
            await self._checkpoints.save_changed()

    def select_paused(self) -> set[Partition]:
        """Return the sources that must not be read at present."""
        if self._pending_transfers:
            return set(self._sources)
        inboxes = self._intake.inboxes.values()
        inbox = max(inboxes, key=lambda intake: intake.merge.held_counts.total(), default=None)
        awaited = inbox.get_awaited_frontiers() if inbox else {}
        return self._intake.forwarder.select_paused(awaited)

    async def forward_pending(self, read_state: ReadState) -> None:
        """Send the next transfers, or else the pending readings, with each source's status."""
        intake, transfers = self._intake, defaultdict(list)
        segments = intake.forwarder.collect_segments()
        is_urgent = self._pending_transfers or (
            segments and not read_state.lagging.isdisjoint(self._sources)
        )
        if not is_urgent and time.monotonic() - self._last_flush < FLUSH_INTERVAL_SECONDS:
            return
        self._last_flush = time.monotonic()
        moved = (
            await self._daemon.run_locked(self._build_transfers) if self._pending_transfers else {}
        )
        for location, transfer in moved.items():
            transfers[intake.get_target(location.asset)].append(transfer)
        statuses = self._build_statuses(read_state)

        def encode_envelopes() -> list[tuple[int, bytes]]:
            for target in [target for target in segments if target >= intake.target_count]:
                segments[target % intake.target_count] += segments.pop(target)
            return [
                (target, fragment)
                for target in range(intake.target_count)
                for fragment in encode_fragments(
                    Envelope(transfers[target], segments[target], statuses[target]),
                    self._max_fragment_bytes,
                )
            ]

        if any(statuses.values()) or moved or segments:
            await self._send_fragments(await self._daemon.run_on_worker(encode_envelopes))
        intake.forwarder.acknowledge_sent()
        if moved:
            await self._daemon.run_locked(lambda: self._drop_transferred(moved))
            if not self._pending_transfers:
                log.info("Transferred the assets' state to %s", self.topic)
                await self._checkpoints.save_changed()

    async def _send_fragments(self, fragments: list[tuple[int, bytes]]) -> None:
        producer = await self._connection.get_producer()
        futures = {}
        try:
            for target, fragment in fragments:
                futures[target] = await producer.send(self.topic, fragment, partition=target)
            await producer.flush()
        except (KafkaError, TimeoutError) as error:
            cause = f"cannot write to {self.topic} ({error!r})"
            raise SourceError(f"{cause}; check that it exists, and grant Write on it") from None
        offsets = {target: future.result().offset for target, future in futures.items()}
        self._flushes.append((time.monotonic(), offsets))

    def _build_statuses(self, read_state: ReadState) -> dict[int, list[SourceStatus]]:
        """Return the statuses by target."""
        intake, now = self._intake, self._daemon.scoring.timers.connected_time
        lagging = read_state.lagging | self.select_paused()
        statuses: dict[int, list[SourceStatus]] = {
            target: [] for target in range(intake.target_count)
        }
        for source in filter(intake.positions.__contains__, self._sources):
            position = intake.positions[source]
            state: SourceState = "lagging" if source in lagging else "caught_up"
            state = "stalled" if source in read_state.stalled else state
            frontier = (
                EARLIEST if self._pending_transfers else intake.forwarder.get_frontier(source)
            )
            delay = now - read_state.watermarks[source]
            fields = *source, position.generation, position.offset, state, frontier, delay
            is_covered = state == "caught_up"
            offsets = (
                self._find_flush_before(read_state.request_times[source]) if is_covered else {}
            )
            for target, target_statuses in statuses.items():
                target_statuses.append(SourceStatus(*fields, offsets.get(target, -1)))
        return statuses

    def _find_flush_before(self, request_time: float) -> dict[int, int]:
        """A response can be prefetched long before it is polled, and so precede later flushes."""
        return next(
            (
                offsets
                for timestamp, offsets in reversed(self._flushes)
                if timestamp <= request_time
            ),
            {},
        )

    async def _build_transfers(self) -> dict[AssetLocation, AssetTransfer]:
        intake, outboxes = self._intake, self._daemon.outbox.save()

        def serialize_transfers() -> dict[AssetLocation, AssetTransfer]:
            transfers: dict[AssetLocation, AssetTransfer] = {}
            size = 0
            while size < TRANSFER_BATCH_BYTES and len(transfers) < len(self._pending_transfers):
                location = self._pending_transfers[len(transfers)]
                part = self._codec.build_part(location, outboxes.get(location.asset), 0)
                partitions = sorted(intake.list_partitions([part.home]))
                offsets = [
                    (*partition, intake.positions[partition].offset) for partition in partitions
                ]
                transfer_id = repr(
                    [
                        partition
                        for partition in offsets
                        if (partition[0] == self.topic) == part.is_repartitioned
                    ]
                )
                data = build_preamble() + serialize_part(part)
                transfers[location] = AssetTransfer(location.asset, transfer_id, data)
                size += len(data)
            return transfers

        return await self._daemon.run_on_worker(serialize_transfers)

    async def _drop_transferred(self, locations: Collection[AssetLocation]) -> None:
        def drop_transferred() -> list[str]:
            assets = [location.asset for location in locations if self._codec.is_primary(location)]
            for asset, inbox_slot in locations:
                self._codec.get_merge(inbox_slot).drop_assets([asset])
            self._daemon.scoring.drop_assets(assets)
            return assets

        self._daemon.remove_assets(await self._daemon.run_on_worker(drop_transferred))
        del self._pending_transfers[: len(locations)]
        self._checkpoints.mark_all_dirty()
