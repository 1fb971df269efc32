"""Bounds the decompressed size of a poll. aiokafka bounds only the compressed size of a fetch.

Importing this module installs the hooks. The bounds apply only within `limit_poll_size`.
"""

import asyncio
import gzip
import io
import struct
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import cramjam
import google_crc32c
import numpy as np
from aiokafka import TopicPartition, codec, conn
from aiokafka.consumer import fetcher
from aiokafka.errors import CorruptRecordException
from aiokafka.record import default_records, legacy_records
from aiokafka.record.memory_records import MemoryRecords

from monitor.decode.records import Record

MAX_POLL_BYTES = 32 * 2**20
MAX_BATCH_BYTES = 64 * 2**20  # Or twice the largest message, if that is more.
# https://kafka.apache.org/documentation/#recordbatch: the length, the format version and the
# checksum of all that follows. The length counts from its own end.
BATCH_HEADER, LENGTH_END, CRC32C_MAGIC = struct.Struct(">8xi4xbI"), 12, 2

Decompressor = Callable[[Any, int], bytes]


class FetchedRecord(Record, Protocol):
    """A record as it is unpacked from its batch. A ConsumerRecord adds its topic and partition."""

    @property
    def offset(self) -> int: ...


class _UnreadableBatchError(Exception):
    """A record batch is corrupt, or decompresses to more than the limit."""


@dataclass(slots=True)
class PollBudget:
    remaining_bytes: int
    max_batch_bytes: int
    is_raw: bool
    # The partition, first offset and message count of each batch that was skipped.
    skipped_batches: list[tuple[TopicPartition, int, int]] = field(default_factory=list)


_budget: ContextVar[PollBudget | None] = ContextVar("poll_budget", default=None)


@contextmanager
def limit_poll_size(max_message_bytes: int = 0, *, is_raw: bool = False) -> Iterator[PollBudget]:
    """`getmany` stops after MAX_POLL_BYTES of values, and keeps the rest for the next call.

    With `is_raw` it returns FetchedRecords, as a ConsumerRecord costs as much as a short decode.
    """
    budget = PollBudget(MAX_POLL_BYTES, max(MAX_BATCH_BYTES, 2 * max_message_bytes), is_raw)
    token = _budget.set(budget)
    try:
        yield budget
    finally:
        _budget.reset(token)


class _CheckedBatches:
    """The batches of a fetch response. It exposes the one that is being unpacked.

    It also verifies their checksums with the CPU's instruction, which aiokafka does not use.
    """

    def __init__(self, data: bytes) -> None:
        self._data, self._records, self._stop = data, MemoryRecords(data), 0
        self.has_next, self.size_in_bytes = self._records.has_next, self._records.size_in_bytes
        self.batch: Any = None

    def next_batch(self) -> Any:
        self.batch, start = self._records.next_batch(), self._stop
        length, magic, checksum = BATCH_HEADER.unpack_from(self._data, start)
        self._stop = start + LENGTH_END + length
        if magic < CRC32C_MAGIC:
            is_intact = self.batch.validate_crc()
        else:
            covered = self._data[start + BATCH_HEADER.size : self._stop]
            is_intact = google_crc32c.value(covered) == checksum
        if not is_intact:
            raise CorruptRecordException("a record batch has an invalid checksum")
        return self.batch


class _BoundedFetchResult(fetcher.FetchResult):  # type: ignore[misc]
    _partition_records: Any

    def __init__(self, partition: TopicPartition, *, partition_records: Any, **options: Any):
        super().__init__(partition, partition_records=partition_records, **options)
        self._tracker, partition_records._check_crcs = partition_records._records, False

    def getall(self, max_records: int | None = None) -> list[FetchedRecord]:
        budget = _budget.get()
        if budget is None:
            return list(super().getall(max_records))
        if not (self.check_assignment(self._topic_partition) and self.has_more()):
            return []
        records: list[FetchedRecord] = []
        remaining, is_drained = budget.remaining_bytes, False
        if remaining <= 0:
            return records
        if budget.is_raw:
            self._partition_records._consumer_record = lambda _, record: record
        try:
            for record in self._partition_records._records_iterator:
                records.append(record)
                remaining -= len(record.value or b"") + len(record.key or b"")
                if remaining <= 0 or len(records) == max_records:
                    break
            else:
                is_drained = True
        except _UnreadableBatchError:
            first, stop = self._partition_records.next_fetch_offset, self._tracker.batch.next_offset
            budget.skipped_batches.append((self._topic_partition, first, stop - first))
            self._partition_records.next_fetch_offset, remaining, is_drained = stop, 0, True
        budget.remaining_bytes = remaining
        self._update_position()
        if is_drained:
            self._partition_records = None
        return records


def _decompress_gzip(payload: Any, limit: int) -> bytes:
    with gzip.GzipFile(fileobj=io.BytesIO(payload)) as file:
        return file.read(limit + 1)


def _decompress_into_buffer(library: Any, payload: Any, limit: int) -> bytes:
    buffer = np.empty(limit, np.uint8)  # Pages that are not written take no memory.
    return buffer[: library.decompress_into(bytes(payload), buffer)].tobytes()


def _decompress_payload(
    unbounded: Callable[[Any], Any], bounded: Decompressor, payload: Any
) -> Any:
    budget = _budget.get()
    if budget is None:
        return unbounded(payload)
    try:
        data = bounded(payload, budget.max_batch_bytes)
    except (OSError, EOFError, cramjam.DecompressionError) as error:
        raise _UnreadableBatchError from error
    if len(data) > budget.max_batch_bytes:
        raise _UnreadableBatchError
    return data


class _FrameProtocol(conn.AIOKafkaProtocol):  # type: ignore[misc]
    """StreamReader would copy a large frame three times, and each time miss the CPU cache."""

    def __init__(self, closed: Any, reader: asyncio.StreamReader, **options: Any) -> None:
        super().__init__(closed, reader, **options)
        reader.readexactly = partial(_read_in_parts, weakref.proxy(reader))  # type: ignore[method-assign]


async def _read_in_parts(reader: asyncio.StreamReader, size: int) -> bytes:
    parts: list[bytes] = []
    remaining = size
    while remaining > 0:
        if not (part := await reader.read(remaining)):
            raise asyncio.IncompleteReadError(b"".join(parts), size)
        parts.append(part)
        remaining -= len(part)
    return b"".join(parts)


def _install_hooks() -> None:
    conn.AIOKafkaProtocol = _FrameProtocol
    fetcher.FetchResult, fetcher.MemoryRecords = _BoundedFetchResult, _CheckedBatches
    conn.READER_LIMIT = MAX_POLL_BYTES  # At 64 KiB, asyncio pauses the socket after each read.
    # Snappy needs no hook: its format cannot expand by more than about 21 times.
    decompressors: dict[str, Decompressor] = {
        "gzip_decode": _decompress_gzip,
        "lz4_decode": partial(_decompress_into_buffer, cramjam.lz4),
        "zstd_decode": partial(_decompress_into_buffer, cramjam.zstd),
    }
    for batch_class in (default_records.DefaultRecordBatch, legacy_records.LegacyRecordBatch):
        module = sys.modules[batch_class.__module__]
        for name, bounded in decompressors.items():
            setattr(module, name, partial(_decompress_payload, getattr(codec, name), bounded))


_install_hooks()
