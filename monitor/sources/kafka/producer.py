"""A producer whose requests stay below a size limit, and whose calls have a timeout."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.partitioner import DefaultPartitioner
from aiokafka.structs import RecordMetadata

from monitor.config.kafka import KafkaSettings
from monitor.sources.kafka.adapter.requests import disable_topic_creation
from monitor.sources.kafka.admin import close_quietly
from monitor.sources.kafka.client import build_connection_options

# Event Hubs closes the connection on a request over 1,046,528 bytes. aiokafka puts all batches
# for a broker in one request, so the unacknowledged bytes are limited instead.
MAX_UNACKNOWLEDGED_BYTES = 1_000_000
RECORD_OVERHEAD_BYTES = 100  # With the header of a batch that holds only this record.


class Producer:
    """For use by one task at a time. Calls raise KafkaError or TimeoutError."""

    def __init__(
        self, settings: KafkaSettings, timeout: float, *, auto_create: bool = False, **options: Any
    ) -> None:
        self._timeout = timeout
        options = {"acks": "all", "request_timeout_ms": round(timeout * 1000)} | options
        self._partitioner: Any = options.setdefault("partitioner", DefaultPartitioner())
        self._producer = AIOKafkaProducer(**build_connection_options(settings), **options)
        self._futures: list[asyncio.Future[RecordMetadata]] = []
        self._unacknowledged_bytes = 0
        if not auto_create:
            disable_topic_creation(self._producer)

    async def start(self) -> None:
        async with asyncio.timeout(self._timeout):
            await self._producer.start()

    async def close(self) -> None:
        for future in self._futures:
            future.cancel()
        await close_quietly(self._producer.stop())

    async def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | None = None,
        partition: int | None = None,
        headers: Sequence[tuple[str, bytes | None]] = (),
    ) -> asyncio.Future[RecordMetadata]:
        size = len(value or b"") + len(key or b"") + RECORD_OVERHEAD_BYTES
        if headers:
            size += sum(len(name) + len(content or b"") + 10 for name, content in headers)
        await self._reserve_bytes(size)
        future: asyncio.Future[RecordMetadata]
        future = await self._producer.send(topic, value, key, partition, headers=list(headers))
        self._futures.append(future)
        return future

    async def send_all(self, topic: str, messages: Iterable[tuple[bytes, bytes]]) -> None:
        """Send (key, value) pairs as whole batches, which costs far less than `send` for each."""
        async with asyncio.timeout(self._timeout):
            partitions = sorted(await self._producer.partitions_for(topic))
        get_partition = cache(lambda key: self._partitioner(key, partitions, partitions))
        by_partition = defaultdict(list)
        for message in messages:
            by_partition[get_partition(message[0])].append(message)
        for partition, pairs in by_partition.items():
            batch = self._producer.create_batch()
            for key, value in pairs:
                while batch.append(key=key, value=value, timestamp=None) is None:
                    await self._send_batch(topic, partition, batch)
                    batch = self._producer.create_batch()
            await self._send_batch(topic, partition, batch)

    async def _send_batch(self, topic: str, partition: int, batch: Any) -> None:
        await self._reserve_bytes(batch.size() + RECORD_OVERHEAD_BYTES)
        self._futures.append(await self._producer.send_batch(batch, topic, partition=partition))

    async def _reserve_bytes(self, size: int) -> None:
        if self._unacknowledged_bytes + size > MAX_UNACKNOWLEDGED_BYTES:
            await self.flush()
        self._unacknowledged_bytes += size

    async def flush(self) -> None:
        """Wait until the broker has acknowledged every message."""
        futures, self._futures, self._unacknowledged_bytes = self._futures, [], 0
        try:
            async with asyncio.timeout(self._timeout):
                for future in futures:
                    await future
        except BaseException:
            for future in futures:
                future.cancel()
            raise
