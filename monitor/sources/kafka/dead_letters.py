"""Copies messages that cannot be decoded to a topic, with their origin and the cause."""

import asyncio
import time
from collections.abc import Sequence
from typing import NamedTuple

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from monitor.config.kafka import KafkaSettings
from monitor.model.errors import InputError
from monitor.sources.kafka.adapter.fetching import FetchedRecord
from monitor.sources.kafka.admin import (
    MAX_VALUE_BYTES,
    SourceError,
    ensure_topic,
    get_max_value_bytes,
    read_topic_config,
)
from monitor.sources.kafka.merge import Partition
from monitor.sources.kafka.producer import Producer

TIMEOUT_SECONDS = 5
BACKOFF_SECONDS = 30


class DecodeFailure(NamedTuple):
    partition: Partition
    record: FetchedRecord
    cause: str


class DeadLetterWriter:
    """After a failure it skips messages for a while. They remain in their original topic."""

    def __init__(self, settings: KafkaSettings, admin: AIOKafkaAdminClient) -> None:
        self.problem: str | None = None
        self._settings = settings
        self._admin = admin
        self._producer: Producer | None = None
        self._max_value_bytes = MAX_VALUE_BYTES
        self._next_attempt = 0.0

    async def send_failures(self, failures: Sequence[DecodeFailure]) -> int:
        """Returns the number of messages that were written."""
        topic = self._settings.dead_letter_topic
        if not topic or not failures or time.monotonic() < self._next_attempt:
            return 0
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                producer = self._producer or await self._connect_producer(topic)
                for failure in failures:
                    record = failure.record
                    value = (record.value or b"")[: self._max_value_bytes]
                    headers = _build_headers(failure)
                    await producer.send(topic, value, record.key, headers=headers)
                await producer.flush()
        except (KafkaError, SourceError, InputError, TimeoutError) as error:
            self.problem = f"Cannot write to the dead-letter topic {topic}: {error!r}."
            self._next_attempt = time.monotonic() + BACKOFF_SECONDS
            await self.close()
            return 0
        self.problem = None
        return len(failures)

    async def _connect_producer(self, topic: str) -> Producer:
        await ensure_topic(self._admin, topic, 1)
        self._max_value_bytes = get_max_value_bytes(await read_topic_config(self._admin, topic))
        self._producer = Producer(self._settings, TIMEOUT_SECONDS)
        await self._producer.start()
        return self._producer

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            await producer.close()


def _build_headers(failure: DecodeFailure) -> list[tuple[str, bytes | None]]:
    (topic, partition), record, cause = failure
    fields = {
        "topic": topic,
        "partition": partition,
        "offset": record.offset,
        "bytes": len(record.value or b""),
        "cause": cause,
    }
    added = [
        (f"monitor.{key}", str(value).encode(errors="replace")) for key, value in fields.items()
    ]
    return [*record.headers, *added]
