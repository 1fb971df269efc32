"""The messages of the repartition topic.

An `Envelope` is encoded as MessagePack, compressed, and split into `Fragment`s that fit the
topic's message limit.
"""

import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Literal

import cramjam
import numpy as np
from msgspec import Raw, Struct, msgpack

from monitor.model.readings import Readings

VERSION = 1
COMPRESSION_LEVEL = 1

# A stalled source has messages that it cannot decode yet.
SourceState = Literal["caught_up", "lagging", "stalled"]


class Segment(Struct, frozen=True, array_like=True):
    """The readings for one inbox from the source offsets `start` to `stop`."""

    topic: str
    partition: int
    generation: str  # Offsets are comparable only within one generation.
    start: int
    stop: int
    is_live: bool
    blocks: list[tuple[str, bytes, int]]  # Asset, encoded channel names and reading count.
    channel: bytes  # These three hold the blocks' arrays, concatenated.
    time: bytes
    value: bytes


class SourceStatus(Struct, frozen=True, array_like=True):
    """Follows the source's segments, and is sent to every inbox even if there are none."""

    topic: str
    partition: int
    generation: str
    next_offset: int
    state: SourceState
    frontier: int  # The event time that the source has reached.
    delay_seconds: float  # It has forwarded every message that is older than this.
    # It has forwarded every message that was written before this offset of the inbox's partition.
    settled_offset: int = -1


class AssetTransfer(Struct, frozen=True, array_like=True):
    """Moves an asset's state to the inbox of its routing key."""

    asset: str
    transfer_id: str  # The same if a crash makes the sender repeat it.
    checkpoint: bytes


class Envelope(Struct, frozen=True):
    transfers: list[AssetTransfer] = []
    segments: list[Raw] = []
    statuses: list[SourceStatus] = []


class Fragment(Struct, frozen=True, array_like=True):
    version: int
    envelope_id: bytes
    index: int
    count: int
    data: bytes


@lru_cache(maxsize=2**15)
def get_target_partition(routing_key: str, partition_count: int) -> int:
    digest = blake2b(routing_key.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest) % partition_count


_encode_names = lru_cache(maxsize=2**14)(msgpack.encode)


@lru_cache(maxsize=2**14)
def _decode_names(encoded: bytes) -> tuple[str, ...]:
    return tuple(msgpack.decode(encoded))


def pack_blocks(
    batch: Sequence[Readings],
) -> tuple[list[tuple[str, bytes, int]], bytes, bytes, bytes]:
    """Return the last four fields of a `Segment`."""
    return (
        [(readings.asset, _encode_names(readings.names), len(readings)) for readings in batch],
        np.concatenate([readings.channel for readings in batch]).astype("<i4").tobytes(),
        np.concatenate([readings.time for readings in batch]).astype("<i8", copy=False).tobytes(),
        np.concatenate([readings.value for readings in batch]).astype("<f8", copy=False).tobytes(),
    )


def unpack_blocks(segment: Segment) -> list[Readings]:
    channel = np.frombuffer(segment.channel, "<i4").astype(np.int64)
    time = np.frombuffer(segment.time, "<i8").astype(np.int64)
    value = np.frombuffer(segment.value, "<f8").astype(np.float64)
    batch, stop = [], 0
    for asset, names, count in segment.blocks:
        span, stop = slice(stop, stop + count), stop + count
        batch.append(Readings(asset, _decode_names(names), channel[span], time[span], value[span]))
    return batch


def encode_fragments(envelope: Envelope, max_bytes: int) -> Iterator[bytes]:
    data = bytes(cramjam.zstd.compress(msgpack.encode(envelope), COMPRESSION_LEVEL))
    envelope_id, starts = os.urandom(8), range(0, len(data), max_bytes)
    for index, start in enumerate(starts):
        chunk = data[start : start + max_bytes]
        yield msgpack.encode(Fragment(VERSION, envelope_id, index, len(starts), chunk))


def decode_envelope(chunks: Sequence[bytes]) -> Envelope:
    return msgpack.decode(bytes(cramjam.zstd.decompress(b"".join(chunks))), type=Envelope)
