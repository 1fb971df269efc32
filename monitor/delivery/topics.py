"""Writes events and validated rows to Kafka topics, at least once.

A message stays queued until the broker acknowledges it, and queued messages are checkpointed with
their asset. So after a crash each one is either restored or produced again by the replay.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice

import msgspec
import numpy as np
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError
from msgspec import Struct

from monitor.config.kafka import KafkaSettings
from monitor.delivery.queue import Holds
from monitor.delivery.worker import compute_backoff
from monitor.model.errors import InputError
from monitor.model.times import SECOND
from monitor.model.validated import QUALITY_NAMES, ValidatedRows
from monitor.sources.kafka.admin import (
    MAX_VALUE_BYTES,
    SourceError,
    close_quietly,
    ensure_topic,
    get_max_value_bytes,
    read_topic_config,
)
from monitor.sources.kafka.client import build_connection_options
from monitor.sources.kafka.producer import Producer

log = logging.getLogger(__name__)

MAX_QUEUED_BYTES = 64 * 2**20  # Per topic. Above it, new messages are dropped and reported.
MAX_BATCH_MESSAGES = 5000
MAX_BATCH_BYTES = 2**18
# Above this, the input waits for a writer that has not failed, for a limited time per poll.
BACKPRESSURE_BYTES, MAX_BACKPRESSURE_SECONDS = 4 * 2**20, 5
TIMEOUT_SECONDS = 20
MAX_BACKOFF_SECONDS = 10
POLL_SECONDS, BACKPRESSURE_POLL_SECONDS = 0.1, 0.02

ProblemReporter = Callable[[str, str], None]  # Takes a key and a text.


class TopicMessage(Struct, frozen=True, array_like=True):
    owner: str | None  # The asset that it is stored with; None for a monitor alert.
    key: str
    value: bytes
    event_key: tuple[str, str] | None = None  # An event's id and status.


def encode_validated_rows(blocks: Iterable[ValidatedRows]) -> Iterator[TopicMessage]:
    """Yield a native wide message per row. NaN becomes null."""
    encode = msgspec.json.encode
    for rows in (block for block in blocks if block.channels):
        # The text around the numbers is encoded once. A dict per row would cost half as much again.
        prefixes = [b",%s:" % encode(name) for name in rows.channels]
        prefixes[0] = b',"asset":%s,"values":{%s' % (encode(rows.asset), prefixes[0][1:])
        pieces = [piece for prefix in (b'{"timestamp":', *prefixes) for piece in (prefix, b"")]
        pieces.append(b"")
        previous_codes, numbers = None, np.column_stack([rows.times / SECOND, rows.values])
        for row, codes in zip(numbers.tolist(), map(np.ndarray.tobytes, rows.quality), strict=True):
            if codes != previous_codes:
                names = dict(zip(rows.channels, map(QUALITY_NAMES.__getitem__, codes), strict=True))
                previous_codes, pieces[-1] = codes, b'},"quality":%s}' % encode(names)
            pieces[1::2] = encode(row)[1:-1].split(b",")
            yield TopicMessage(rows.asset, rows.asset, b"".join(pieces))


class TopicWriter:
    """Runs on the event loop."""

    def __init__(self, topic: str, settings: KafkaSettings, holds: Holds) -> None:
        self.topic, self.settings = topic, settings
        self.pending: deque[TopicMessage] = deque()
        self.report_problem: ProblemReporter = lambda _, text: log.error("%s", text)
        self._holds = holds
        self._queued_bytes = self._dropped_count = self._failure_count = 0
        self._max_value_bytes = MAX_VALUE_BYTES

    def add_messages(self, messages: Iterable[TopicMessage]) -> None:
        """The limit applies between calls, as one poll of a backlog can yield more than it."""
        added = list(messages)
        if self._queued_bytes > MAX_QUEUED_BYTES:
            self._report_dropped(len(added), f"the queue exceeds {MAX_QUEUED_BYTES >> 20} MiB")
        else:
            self.pending += added
            self._queued_bytes += sum(len(message.value) for message in added)

    async def wait_for_capacity(self) -> None:
        """Scoring a backlog is faster than writing its rows, which would overflow the queue."""
        for _ in range(round(MAX_BACKPRESSURE_SECONDS / BACKPRESSURE_POLL_SECONDS)):
            if self._queued_bytes <= BACKPRESSURE_BYTES or self._failure_count:
                return
            await asyncio.sleep(BACKPRESSURE_POLL_SECONDS)

    def drop_assets(self, assets: Collection[str]) -> None:
        self.pending = deque(message for message in self.pending if message.owner not in assets)
        self._queued_bytes = sum(len(message.value) for message in self.pending)

    async def run(self) -> None:
        while True:
            try:
                await self._connect_and_send()
            except (KafkaError, SourceError, InputError, OSError) as error:
                text = f"Cannot write to the output topic {self.topic}, retrying: {error!r}."
                self.report_problem(f"output_topic:{self.topic}", text)
                self._failure_count += 1
                await asyncio.sleep(compute_backoff(self._failure_count, MAX_BACKOFF_SECONDS))

    async def _connect_and_send(self) -> None:
        await self._wait_for_batch()
        admin = AIOKafkaAdminClient(**build_connection_options(self.settings))
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await admin.start()
                await ensure_topic(admin, self.topic, 1)
                config = await read_topic_config(admin, self.topic)
                self._max_value_bytes = get_max_value_bytes(config)
        finally:
            await close_quietly(admin.close())
        batch_bytes = min(MAX_BATCH_BYTES, self._max_value_bytes)
        producer = Producer(self.settings, TIMEOUT_SECONDS, max_batch_size=batch_bytes)
        try:
            await producer.start()
            while True:
                await self._send_batch(producer, await self._wait_for_batch())
        finally:
            await producer.close()

    async def _wait_for_batch(self) -> list[TopicMessage]:
        """Return the oldest messages, up to the first event that awaits its checkpoint."""
        while True:
            batch = []
            for message in islice(self.pending, MAX_BATCH_MESSAGES):
                if message.event_key in self._holds.unstored:
                    break
                batch.append(message)
            if batch:
                return batch
            await asyncio.sleep(POLL_SECONDS)

    async def _send_batch(self, producer: Producer, batch: list[TopicMessage]) -> None:
        sendable = [message for message in batch if len(message.value) <= self._max_value_bytes]
        pairs = ((message.key.encode(errors="replace"), message.value) for message in sendable)
        await producer.send_all(self.topic, pairs)
        await producer.flush()
        self._failure_count = 0
        self._report_dropped(len(batch) - len(sendable), "a message exceeds max.message.bytes")
        for message in batch:
            # `drop_assets` may have removed some of the batch in the meantime.
            if self.pending and self.pending[0] is message:
                self._queued_bytes -= len(self.pending.popleft().value)

    def _report_dropped(self, count: int, cause: str) -> None:
        if count:
            self._dropped_count += count
            text = f"Dropped {self._dropped_count:,} messages for the topic {self.topic}: {cause}."
            self.report_problem(f"output_dropped:{self.topic}", text)
