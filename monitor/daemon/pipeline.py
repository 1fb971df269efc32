"""Takes the records of one poll through decoding, merging and scoring."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from monitor.daemon.asset_codec import AssetCheckpointCodec
from monitor.daemon.asset_lifetime import AssetLifetime
from monitor.daemon.connection import Connection
from monitor.daemon.repartitioning import Repartitioner
from monitor.daemon.scoring import ScoringResult
from monitor.daemon.service import Daemon
from monitor.model.readings import Readings
from monitor.sources.kafka.intake import DecodeResult, Intake
from monitor.sources.kafka.member import Fetched, PollResult
from monitor.sources.kafka.merge import Partition, describe_partition
from monitor.sources.kafka.progress import ReadState
from monitor.sources.kafka.splits import SplitDetector
from monitor.state.format import decode_single_asset

log = logging.getLogger(__name__)

OLD_RECORD_SECONDS = 30
MERGE_DELAY_SECONDS = 0.5  # How long an asset's readings wait for those on its other partitions.
BACKLOG_TAIL_SECONDS = 6  # The last readings of a backlog can be held for this long.
MIN_RETRY_SECONDS, RETRY_PER_COST = 1, 10
SPARSE_MIN_ASSETS, SPARSE_MIN_PARTITIONS, SPARSE_MAX_MESSAGES_PER_ASSET = 500, 6, 2
SPARSE_POLL_SECONDS = 1.0


def is_sparse_batch(fetched: Fetched, asset_count: int) -> bool:
    """In a large, slow fleet on many partitions, small batches cost as much as the scoring."""
    return (
        asset_count >= SPARSE_MIN_ASSETS
        and len(fetched) >= SPARSE_MIN_PARTITIONS
        and sum(map(len, fetched.values())) < SPARSE_MAX_MESSAGES_PER_ASSET * asset_count
    )


class Pipeline:
    def __init__(
        self, daemon: Daemon, connection: Connection, intake: Intake, repartitioner: Repartitioner
    ) -> None:
        self.splits = SplitDetector()
        self.is_backlog = True
        self.stalled: dict[Partition, str] = {}  # Not decodable at present, with the cause.
        self._daemon = daemon
        self._connection = connection
        self._member = connection.member
        self._intake = intake
        self._repartitioner = repartitioner
        self._codec = AssetCheckpointCodec(daemon, intake)
        self._lifetime = AssetLifetime(daemon, intake)
        self._retry_time = self._last_backlog_time = 0.0

    def select_paused(self) -> set[Partition]:
        intake = self._intake
        paused = (
            self._repartitioner.select_paused()
            if intake.target_count
            else intake.merge.get_full_partitions()
        )
        return paused | self.stalled.keys() if time.monotonic() < self._retry_time else paused

    async def process_poll(self, polled: PollResult, was_lagging: Collection[Partition]) -> None:
        """The read state is taken before the first await, as a rebalance may begin at any."""
        daemon, fetched, start_time = self._daemon, polled.records, time.monotonic()
        read_state = self._member.get_read_state()
        decoded = DecodeResult()
        self._record_oversized(polled)
        if fetched or any(merge.waiting_assets for merge in self._intake.list_merges()):
            await self._score_records(fetched, read_state, was_lagging, decoded)
        read_state = self._add_undecoded(read_state, decoded)
        if not read_state.lagging and is_sparse_batch(fetched, len(daemon.get_assets())):
            await asyncio.sleep(start_time + SPARSE_POLL_SECONDS - time.monotonic())
        if writer := daemon.outbox.topic_writers.get("validated"):
            await writer.wait_for_capacity()
        if read_state.lagging <= self._intake.merge.frontiers.keys():
            self.splits.record_poll()
        self.is_backlog = self._check_backlog(read_state.lagging)
        if not self.is_backlog:
            daemon.outbox.set_lagging(())
        if self._intake.target_count:
            await self._repartitioner.forward_pending(read_state)

    def _add_undecoded(self, read_state: ReadState, decoded: DecodeResult) -> ReadState:
        """Include the partitions whose records were fetched, but have to be fetched again."""
        stalled = read_state.stalled | self.stalled.keys()
        lagging = read_state.lagging.union(decoded.unfinished) - stalled
        return replace(read_state, lagging=lagging, stalled=stalled)

    def _check_backlog(self, lagging: Collection[Partition]) -> bool:
        intake = self._intake
        if lagging or (
            intake.target_count
            and any(inbox.get_blocking_sources() for inbox in intake.inboxes.values())
        ):
            self._last_backlog_time = time.monotonic()
            return True
        is_recent = time.monotonic() - self._last_backlog_time < BACKLOG_TAIL_SECONDS
        return is_recent and any(merge.waiting_assets for merge in intake.list_merges())

    async def _score_records(
        self,
        fetched: Fetched,
        read_state: ReadState,
        was_lagging: Collection[Partition],
        decoded: DecodeResult,
    ) -> None:
        daemon, intake = self._daemon, self._intake
        backlog = {*was_lagging, *(read_state.lagging - self.stalled.keys())}
        cutoff_ms = (time.time() - OLD_RECORD_SECONDS) * 1000
        is_old = any((records[0].timestamp or 0) < cutoff_ms for records in fetched.values())
        is_backlog = self._check_backlog(backlog) or self.is_backlog or is_old

        def decode_and_score() -> ScoringResult:
            for slot, inbox in intake.inboxes.items():
                watermark = read_state.watermarks.get((intake.repartition_topic, slot))
                inbox.set_time(daemon.scoring.timers.connected_time, watermark)
            start_time = time.monotonic()
            intake.decode_fetched(fetched, backlog, decoded, may_bypass=True)
            self._update_stalled(fetched, decoded, time.monotonic() - start_time)
            restored = [
                self._codec.restore(
                    decode_single_asset(transfer.checkpoint), slot, is_duplicate=repeat
                )
                for slot, transfer, repeat in decoded.transfers
            ]
            result = daemon.scoring.score_batch(
                self._release_readings(self._add_undecoded(read_state, decoded)),
                [packed for _, packed in decoded.packed],
            )
            for earlier in reversed(restored):
                result.prepend_result(earlier)
            result.is_backlog = is_backlog
            return self._lifetime.mark_historical(result)

        await daemon.run_scoring_task(decode_and_score, lambda: self._record_decoding(decoded))
        for partition in decoded.unfinished:
            if position := intake.positions.get(partition):
                self._member.rewind_partition(partition, position.offset)
        self._record_overflows()

    def _release_readings(self, read_state: ReadState) -> list[Readings]:
        intake, now = self._intake, time.monotonic()
        if intake.target_count:
            return [part for inbox in intake.inboxes.values() for part in inbox.release_readings()]
        unconfirmed: set[str] = set()
        if self._member.position.member_count > 1:
            known = self._daemon.scoring.engine.assets
            unscored = (asset for asset in intake.merge.waiting_assets if asset not in known)
            unconfirmed = self.splits.select_unconfirmed(unscored, now)
        lagging, stalled = read_state.lagging, read_state.stalled
        caught_up = (
            read_state.request_times.keys() - lagging - stalled - intake.merge.get_full_partitions()
        )
        request_time = min(map(read_state.request_times.__getitem__, caught_up), default=math.inf)
        release_before = min(request_time, now - MERGE_DELAY_SECONDS)
        return intake.merge.release_readings(
            lagging, release_before, stalled=stalled, excluded=unconfirmed
        )

    def _update_stalled(self, fetched: Fetched, decoded: DecodeResult, cost_seconds: float) -> None:
        untried = {
            partition: cause
            for partition, cause in self.stalled.items()
            if partition not in fetched
        }
        self.stalled = untried | decoded.stalled
        if decoded.stalled:  # Keep an unresponsive schema registry from starving other topics.
            self._retry_time = time.monotonic() + max(
                MIN_RETRY_SECONDS, RETRY_PER_COST * cost_seconds
            )

    async def _record_decoding(self, decoded: DecodeResult) -> None:
        daemon, causes = self._daemon, defaultdict(list)
        daemon.record_rejections(decoded.rejected)
        for (topic, _), _, cause in decoded.failures:
            causes[topic].append(cause)
        for topic, count in decoded.message_counts.items():
            if topic != self._intake.repartition_topic:
                daemon.metrics.messages.labels(topic).inc(count)
            daemon.input_health.record_messages(topic, count, causes[topic], time.monotonic())
        if decoded.failures:
            writer = self._connection.dead_letters
            daemon.metrics.dead_letters.inc(await writer.send_failures(decoded.failures))
            if writer.problem:
                daemon.report_loss("dead_letters", writer.problem)

    def _record_overflows(self) -> None:
        for inbox in self._intake.inboxes.values():
            if inbox.merge.has_overflowed:
                inbox.merge.has_overflowed = False
                self._daemon.report_loss(
                    "lost_order",
                    "Too many readings waited for another partition and were scored without it, "
                    "so its readings may be rejected as late. Check the other problems, and run "
                    f"no more replicas than {self._intake.repartition_topic} has partitions.",
                )

    def _record_oversized(self, polled: PollResult) -> None:
        for partition, offset, count in polled.oversized:
            where = f"offset {offset} of {describe_partition(partition)}"
            self._daemon.metrics.count_rejected({"too_large": count})
            self._daemon.report_loss(
                f"lost_messages:{partition[0]}",
                f"Skipped {count:,} message(s) at {where}: "
                "their batch is corrupt, or too large once decompressed; see bounds.message_bytes.",
            )
