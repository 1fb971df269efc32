"""Decodes fetched records, and passes the readings to the merge or the forwarder.

Runs on the worker thread. `positions` always matches the state of the decoders, the merges, the
forwarder and the engine.
"""

import logging
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import cast

import cramjam
from msgspec import Struct

from monitor.config.peers import find_peer_group
from monitor.config.root import Config
from monitor.decode import Decoder, RetryLaterError, build_decoder
from monitor.decode.selection import ChannelSelector
from monitor.model.readings import PackedReadings
from monitor.model.state import State
from monitor.model.text import escape_control_characters
from monitor.sources.kafka.adapter.fetching import FetchedRecord
from monitor.sources.kafka.dead_letters import DecodeFailure
from monitor.sources.kafka.member import Fetched
from monitor.sources.kafka.merge import Merge, Partition, compute_frontier, describe_partition
from monitor.sources.kafka.repartition.forwarder import Forwarder, PendingSegment
from monitor.sources.kafka.repartition.inbox import Inbox
from monitor.sources.kafka.repartition.messages import AssetTransfer, get_target_partition

log = logging.getLogger(__name__)

# A gzip envelope expands by up to 1,032 times, so such messages are decoded in small slices, and
# the rest of a poll is fetched again once it has produced this many readings.
GZIP_SLICE_BYTES = 2**16
MAX_GZIP_READINGS = 2**22


class PartitionState(Struct):
    """What a checkpoint holds for one partition."""

    topic: str
    partition: int
    offset: int  # The next offset to read.
    decoder: State = {}
    topic_id: str = ""
    generation: str = ""  # Changes whenever the partition's offsets are reset.
    unforwarded: list[PendingSegment] = []
    inbox: State | None = None


@dataclass(slots=True)
class Position:
    offset: int
    topic_id: str = ""
    generation: str = ""


@dataclass(slots=True)
class DecodeResult:
    message_counts: Counter[str] = field(default_factory=Counter)  # By topic.
    rejected: Counter[str] = field(default_factory=Counter)
    failures: list[DecodeFailure] = field(default_factory=list)
    unfinished: list[Partition] = field(default_factory=list)  # To be fetched again.
    stalled: dict[Partition, str] = field(default_factory=dict)  # With the cause.
    # With the inbox's slot, and whether it is a duplicate.
    transfers: list[tuple[int, AssetTransfer, bool]] = field(default_factory=list)
    gzip_reading_count: int = 0
    packed: list[tuple[Partition, PackedReadings]] = field(default_factory=list)  # Not merged.


class Intake:
    def __init__(self, config: Config) -> None:
        self.positions: dict[Partition, Position] = {}
        self.merge = Merge()  # For readings that do not go through the repartition topic.
        self.forwarder = Forwarder()
        self.inboxes: dict[int, Inbox] = {}  # By slot.
        self.target_count = 0  # The repartition topic's partitions; 0 while it is not in use.
        self.repartition_topic = config.kafka.repartition_topic
        self._decoders: dict[Partition, Decoder] = {}
        self.apply_config(config)

    def apply_config(self, config: Config) -> None:
        saved = [self.save_partition(partition) for partition in self._decoders]
        self._config = config
        self.selector = ChannelSelector(config.channels)
        self.topics = {topic.name: topic for topic in config.kafka.topics}
        for state in saved:
            self.open_partition(state)

    def get_routing_key(self, asset: str) -> str:
        """Assets with the same key are scored by the same replica."""
        group = find_peer_group(self._config.peers, asset)
        return f"peers/{group.name}" if group else asset

    def get_target(self, asset: str) -> int:
        return get_target_partition(self.get_routing_key(asset), self.target_count)

    def open_partition(self, state: PartitionState) -> None:
        partition = state.topic, state.partition
        if state.topic == self.repartition_topic:
            self.inboxes[state.partition] = Inbox(state.inbox)
        elif state.topic in self.topics:
            arguments = self.topics[state.topic], self._config.bounds, self.selector
            decoder = build_decoder(*arguments)
            try:
                decoder.restore(state.decoder or decoder.save())
            except KeyError:  # The topic's format has changed.
                decoder = build_decoder(*arguments)
            self._decoders[partition] = decoder
            self.forwarder.set_pending(partition, state.unforwarded)
        else:
            self.close_partitions([partition])
            return
        self.positions[partition] = Position(state.offset, state.topic_id, state.generation)

    def save_partition(self, partition: Partition) -> PartitionState:
        position = self.positions[partition]
        state = PartitionState(*partition, position.offset)
        state.topic_id, state.generation = position.topic_id, position.generation
        if partition in self._decoders:
            state.decoder = self._decoders[partition].save()
            state.unforwarded = self.forwarder.get_pending(partition)
        else:
            state.inbox = self.inboxes[partition[1]].save()
        return state

    def close_partitions(self, partitions: Iterable[Partition]) -> None:
        for partition in list(partitions):
            self._decoders.pop(partition, None)
            self.positions.pop(partition, None)
            self.forwarder.drop_source(partition)
            if partition[0] == self.repartition_topic:
                self.inboxes.pop(partition[1], None)

    def list_partitions(self, slots: Collection[int]) -> list[Partition]:
        return [partition for partition in self.positions if partition[1] in slots]

    def list_merges(self) -> list[Merge]:
        return [self.merge, *(inbox.merge for inbox in self.inboxes.values())]

    def is_live(self, asset: str) -> bool:
        return any(asset in merge and merge.is_live(asset) for merge in self.list_merges())

    def get_asset_slots(self) -> dict[str, set[int]]:
        """Return the slots whose offsets each asset's state depends on."""
        partitions = self.merge.get_partitions()
        slots = {asset: {slot for _, slot in lanes} for asset, lanes in partitions.items()}
        for slot, inbox in self.inboxes.items():
            for asset in inbox.merge.get_partitions():
                slots.setdefault(asset, set()).add(slot)
        if self._config.peers:  # A group's members are saved together, at the same offsets.
            shared: dict[str, set[int]] = {}
            for asset, own_slots in slots.items():
                slots[asset] = shared.setdefault(self.get_routing_key(asset), set())
                slots[asset] |= own_slots
        return slots

    def prune_assets(self, kept: Collection[str]) -> None:
        self.merge.prune_assets(kept)
        for inbox in self.inboxes.values():
            inbox.prune_assets(kept)

    def decode_fetched(
        self,
        fetched: Fetched,
        backlog: Collection[Partition],
        result: DecodeResult,
        *,
        may_bypass: bool = False,
    ) -> None:
        """With `may_bypass`, readings that need no merge are left in `result.packed`."""
        causes: dict[str, str] = {}  # By topic, so that a registry that hangs costs one timeout.
        for partition, records in fetched.items():
            if partition in self._decoders:
                try:
                    if cause := causes.get(partition[0]):
                        raise RetryLaterError(cause)
                    self._decode_source(partition, records, result, partition not in backlog)
                except RetryLaterError as error:
                    result.stalled[partition] = causes[partition[0]] = str(error)
                    result.unfinished.append(partition)
            elif partition in self.positions:
                self._decode_inbox(partition, records, result)
        is_live = may_bypass and not (backlog or result.unfinished)
        if not (is_live and self.merge.try_bypass(result.packed)):
            self._merge_packed(result.packed, backlog)
            result.packed = []
        if result.failures:
            partition, record, cause = result.failures[0]
            location = f"{describe_partition(partition)}, offset {record.offset}"
            count = len(result.failures)
            log.warning(
                "Skipped %d message(s), first at %s: %s",
                count,
                location,
                escape_control_characters(cause),
            )

    def _decode_source(
        self,
        partition: Partition,
        records: list[FetchedRecord],
        result: DecodeResult,
        is_live: bool,
    ) -> None:
        position, is_gzip = self.positions[partition], self.topics[partition[0]].envelope == "gzip"
        for chunk in _slice_by_size(records, GZIP_SLICE_BYTES) if is_gzip else [records]:
            if is_gzip and result.gzip_reading_count > MAX_GZIP_READINGS:
                result.unfinished.append(partition)
                return
            decoded = self._decoders[partition].decode_records(chunk)
            start, position.offset = position.offset, chunk[-1].offset + 1
            if self.target_count:
                span, batch = (position.generation, start, position.offset), decoded.readings
                self.forwarder.add_batch(partition, batch, span, self.get_target, is_live=is_live)
            else:
                result.packed += [(partition, packed) for packed in decoded.packed]
            result.message_counts[partition[0]] += len(chunk)
            result.failures += [
                DecodeFailure(partition, cast(FetchedRecord, record), cause)
                for record, cause in decoded.failures
            ]
            if decoded.rejected:
                result.rejected += decoded.rejected
            if is_gzip:
                result.gzip_reading_count += sum(len(packed.time) for packed in decoded.packed)

    def _merge_packed(
        self, batches: list[tuple[Partition, PackedReadings]], backlog: Collection[Partition]
    ) -> None:
        for partition, parts in groupby(batches, itemgetter(0)):
            batch = [readings for _, packed in parts for readings in packed.split_by_asset()]
            self.merge.add_batch(
                partition, batch, time.monotonic(), is_live=partition not in backlog
            )
            self.merge.frontiers[partition] = compute_frontier(batch)

    def _decode_inbox(
        self, partition: Partition, records: list[FetchedRecord], result: DecodeResult
    ) -> None:
        slot = partition[1]
        for record in records:
            try:
                transfers = self.inboxes[slot].receive_message(record.value or b"", record.offset)
                result.transfers += [(slot, *transfer) for transfer in transfers]
            except (ValueError, cramjam.DecompressionError) as error:
                result.rejected["malformed"] += 1
                cause = f"the message is not a repartition message ({error})"
                result.failures.append(DecodeFailure(partition, record, cause))
        result.message_counts[partition[0]] += len(records)
        self.positions[partition].offset = records[-1].offset + 1


def _slice_by_size(
    records: Sequence[FetchedRecord], max_bytes: int
) -> Iterator[list[FetchedRecord]]:
    chunk: list[FetchedRecord] = []
    size = 0
    for record in records:
        size += len(record.value or b"")
        if chunk and size > max_bytes:
            yield chunk
            chunk, size = [], len(record.value or b"")
        chunk.append(record)
    yield chunk
