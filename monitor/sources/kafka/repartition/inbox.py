"""Turns one partition of the repartition topic back into ordered readings. No I/O."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import msgspec
import numpy as np
from msgspec import Struct, field, msgpack

from monitor.model.readings import Readings
from monitor.model.state import State
from monitor.sources.kafka import merge
from monitor.sources.kafka.interleave import EARLIEST
from monitor.sources.kafka.merge import Merge, Partition
from monitor.sources.kafka.repartition.messages import (
    VERSION,
    AssetTransfer,
    Fragment,
    Segment,
    SourceStatus,
    decode_envelope,
    unpack_blocks,
)

OVERDUE_SECONDS = 3  # A source with no status for this long throttles the other sources.
# In offsets. A larger gap between fragments means that their sender crashed.
MAX_FRAGMENT_DISTANCE = 10_000


class _LastReading(Struct, array_like=True):
    segment_stop: int
    channel: str
    time: int
    value: float


class _SourcePosition(Struct):
    """How much of one source partition has been received."""

    topic: str
    partition: int
    generation: str
    next_offset: int = -1
    last_readings: dict[str, _LastReading] = field(default_factory=dict)  # By asset.


class _PartialEnvelope(Struct):
    envelope_id: bytes
    last_offset: int
    chunks: list[bytes]


class _InboxState(Struct):
    positions: list[_SourcePosition]
    partial_envelopes: list[_PartialEnvelope]
    transfer_ids: dict[str, str]


@dataclass(slots=True)
class _SourceProgress:
    status_time: float  # The connected time of its latest status.
    status: SourceStatus | None = None
    watermark: float = -math.inf
    settled_offset: int = -1


class Inbox:
    def __init__(self, saved: State | None = None) -> None:
        state = msgspec.convert(saved, _InboxState) if saved else _InboxState([], [], {})
        self.merge = Merge(can_pause=False)
        self._positions = {
            (position.topic, position.partition): position for position in state.positions
        }
        self._partial = {partial.envelope_id: partial for partial in state.partial_envelopes}
        self._transfer_ids = state.transfer_ids
        self._progress: dict[Partition, _SourceProgress] = {}
        self._connected_time = 0.0
        self._watermark = -math.inf

    def save(self) -> State:
        positions, partial = list(self._positions.values()), list(self._partial.values())
        state = _InboxState(positions, partial, self._transfer_ids)
        return dict(msgspec.to_builtins(state, builtin_types=[bytes]))

    def set_sources(self, sources: Iterable[Partition], connected_time: float) -> None:
        """Set the partitions whose readings are awaited."""
        self._progress = {source: _SourceProgress(connected_time) for source in sources}

    def set_time(self, connected_time: float, watermark: float | None) -> None:
        """`watermark` is that of this inbox's own partition."""
        self._connected_time = connected_time
        self._watermark = -math.inf if watermark is None else watermark

    def receive_message(self, value: bytes, offset: int) -> list[tuple[AssetTransfer, bool]]:
        """Process one message, and return its transfers with whether each is a duplicate.

        Raises ValueError if the message is invalid.
        """
        fragment = msgpack.decode(value, type=Fragment)
        if fragment.version != VERSION:
            raise ValueError(f"repartition message version {fragment.version} is not supported")
        chunks = self._assemble_envelope(fragment, offset)
        if chunks is None:
            return []
        envelope = decode_envelope(chunks)
        for encoded in envelope.segments:
            self._receive_segment(msgpack.decode(encoded, type=Segment), offset)
        for status in envelope.statuses:
            self._receive_status(status)
        known = self._transfer_ids
        transfers = [
            (transfer, known.get(transfer.asset) == transfer.transfer_id)
            for transfer in envelope.transfers
        ]
        known |= {transfer.asset: transfer.transfer_id for transfer in envelope.transfers}
        return transfers

    def _assemble_envelope(self, fragment: Fragment, offset: int) -> list[bytes] | None:
        if self._partial:
            cutoff = offset - MAX_FRAGMENT_DISTANCE
            self._partial = {
                envelope_id: partial
                for envelope_id, partial in self._partial.items()
                if partial.last_offset > cutoff
            }
        key = fragment.envelope_id
        partial = self._partial.pop(key, None) or _PartialEnvelope(key, offset, [])
        if fragment.index == len(partial.chunks):  # Otherwise a retry has duplicated it.
            partial.chunks.append(fragment.data)
            partial.last_offset = offset
        if len(partial.chunks) == fragment.count:
            return partial.chunks
        if partial.chunks:
            self._partial[key] = partial
        return None

    def _get_position(self, source: Partition, generation: str) -> _SourcePosition:
        position = self._positions.get(source)
        if position is None or position.generation != generation:
            position = self._positions[source] = _SourcePosition(*source, generation)
        return position

    def _receive_segment(self, segment: Segment, offset: int) -> None:
        source = segment.topic, segment.partition
        position = self._get_position(source, segment.generation)
        if segment.stop <= position.next_offset:
            return
        batch, last_readings = unpack_blocks(segment), position.last_readings
        if segment.start < position.next_offset:
            items = last_readings.items()
            batch = _remove_overlap(
                batch,
                {
                    asset: last_reading
                    for asset, last_reading in items
                    if last_reading.segment_stop > segment.start
                },
            )
        position.next_offset = segment.stop
        for readings in batch:
            last = (
                readings.names[readings.channel.item(-1)],
                readings.time.item(-1),
                readings.value.item(-1),
            )
            last_readings[readings.asset] = _LastReading(segment.stop, *last)
        self.merge.add_batch(source, batch, offset, is_live=segment.is_live)

    def _receive_status(self, status: SourceStatus) -> None:
        source = status.topic, status.partition
        position = self._get_position(source, status.generation)
        if status.next_offset > position.next_offset >= 0:  # That fetch had nothing for this inbox.
            self.merge.add_batch(source, [])
        position.next_offset = max(position.next_offset, status.next_offset)
        self.merge.frontiers[source] = status.frontier
        if progress := self._progress.get(source):
            progress.status, progress.status_time = status, self._connected_time
            progress.watermark = self._watermark - status.delay_seconds
            progress.settled_offset = max(progress.settled_offset, status.settled_offset)

    def list_absent_sources(self, timeout: float) -> list[Partition]:
        """List the sources that have sent no status for `timeout` seconds."""
        cutoff = self._watermark - timeout
        return [
            source for source, progress in self._progress.items() if progress.status_time < cutoff
        ]

    def _get_lagging_sources(self) -> set[Partition]:
        return {
            source
            for source, progress in self._progress.items()
            if not progress.status or progress.status.state == "lagging"
        }

    def get_blocking_sources(self) -> set[Partition]:
        """Return the lagging, stalled and overdue sources, for which readings are held."""
        overdue = self.list_absent_sources(OVERDUE_SECONDS)
        return self._get_lagging_sources().union(self._list_stalled_sources(), overdue)

    def _list_stalled_sources(self) -> list[Partition]:
        items = self._progress.items()
        return [
            source
            for source, progress in items
            if progress.status and progress.status.state == "stalled"
        ]

    def get_awaited_frontiers(self) -> dict[Partition, int]:
        """Return the frontier of each source that readings are being held for.

        A stalled source delays only its own assets, until they take too much memory.
        """
        awaited = self.get_blocking_sources()
        if self.merge.held_counts.total() <= merge.MAX_HELD_READINGS:
            awaited.difference_update(self._list_stalled_sources())
        return {source: self.merge.frontiers.get(source, EARLIEST) for source in awaited}

    def get_watermarks(self) -> dict[Partition, float]:
        return {source: progress.watermark for source, progress in self._progress.items()}

    def release_readings(self) -> list[Readings]:
        """Return the readings that may be scored.

        A source has no timeout: if its replica has failed, the group assigns it to another.
        """
        settled_offset = min(
            (
                progress.settled_offset
                for progress in self._progress.values()
                if not progress.status or progress.status.state == "caught_up"
            ),
            default=math.inf,
        )
        return self.merge.release_readings(
            self._get_lagging_sources(), settled_offset, stalled=self._list_stalled_sources()
        )

    def prune_assets(self, kept: Collection[str]) -> None:
        self.merge.prune_assets(kept)
        for position in self._positions.values():
            items = position.last_readings.items()
            position.last_readings = {name: last for name, last in items if name in self.merge}


def _remove_overlap(
    batch: list[Readings], last_readings: dict[str, _LastReading]
) -> list[Readings]:
    """Remove each asset's readings up to its last received one.

    After a crash, a forwarder decodes the same messages in different fetches. Readings carry no
    offsets, so the end of the overlap is found by content.
    """
    kept: list[Readings] = []
    for readings in batch:
        last = last_readings.get(readings.asset)
        if last and last.channel in readings.names:
            is_match = readings.channel == readings.names.index(last.channel)
            is_match &= readings.time == last.time
            is_match &= (readings.value == last.value) | math.isnan(last.value)
            if len(matches := np.flatnonzero(is_match)):
                del last_readings[readings.asset]
                kept = [held for held in kept if held.asset != readings.asset]
                readings = readings.select_indexes(slice(matches[0] + 1, None))
        if len(readings):
            kept.append(readings)
    return kept
