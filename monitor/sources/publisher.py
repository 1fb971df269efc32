"""Sends readings to a topic, at a multiple of their own rate or as fast as possible."""

import asyncio
import time
from collections.abc import Callable, Iterable

from aiokafka.errors import KafkaError

from monitor.config.kafka import KafkaSettings
from monitor.model.errors import InputError
from monitor.model.times import SECOND
from monitor.sources.kafka.probe import probe_cluster
from monitor.sources.kafka.producer import Producer
from monitor.sources.native import OutgoingMessage

REQUEST_TIMEOUT_SECONDS = 15
DELIVERY_TIMEOUT_SECONDS = 60  # An idempotent producer would otherwise retry for ever.
MAX_MESSAGE_BYTES = 8 * 2**20
MIN_SLEEP_SECONDS = 0.01
MAX_PENDING_BYTES = 2**19


class Publisher:
    def __init__(self, kafka: KafkaSettings, topic: str, speed: float | None, start: int) -> None:
        """At `speed` 60, each minute after stream time `start` takes a second. None is no limit."""
        self.sent_count = 0  # Messages that the broker has acknowledged.
        self._kafka, self._topic, self._speed = kafka, topic, speed
        self._start, self._monotonic_start = start, 0.0

    async def publish_messages(
        self, messages: Iterable[OutgoingMessage], on_progress: Callable[[], None]
    ) -> None:
        producer = Producer(
            self._kafka,
            DELIVERY_TIMEOUT_SECONDS,
            auto_create=True,
            enable_idempotence=True,
            max_batch_size=2**18,
            max_request_size=MAX_MESSAGE_BYTES,
            request_timeout_ms=REQUEST_TIMEOUT_SECONDS * 1000,
        )
        try:
            await producer.start()
            self._monotonic_start = time.monotonic()
            await self._send_messages(producer, messages, on_progress)
        except (KafkaError, TimeoutError) as error:
            after = f" after {self.sent_count:,} messages" if self.sent_count else ""
            cause = await self._describe_failure(error)
            raise InputError(f"cannot publish to {self._topic}{after}: {cause}") from None
        finally:
            await producer.close()

    async def _describe_failure(self, error: Exception) -> str:
        cluster = await probe_cluster(self._kafka)
        for broker, problem in cluster.problems.items():
            if problem:
                return f"{broker}: {problem}"
        if self._topic not in cluster.partitions:
            return "there is no such topic, or this user may not see it; create it first"
        return f"{str(error) or 'no response'}; see the broker's log"

    async def _send_messages(
        self,
        producer: Producer,
        messages: Iterable[OutgoingMessage],
        on_progress: Callable[[], None],
    ) -> None:
        pending: list[tuple[bytes, bytes]] = []
        pending_bytes = 0
        for message in messages:
            if pending_bytes >= MAX_PENDING_BYTES or self._get_delay(message) > MIN_SLEEP_SECONDS:
                await self._send_pairs(producer, pending)
                pending, pending_bytes = [], 0
                on_progress()
                await asyncio.sleep(self._get_delay(message))
            pending.append((message.key, message.value))
            pending_bytes += len(message.value)
        await self._send_pairs(producer, pending)

    async def _send_pairs(self, producer: Producer, pairs: list[tuple[bytes, bytes]]) -> None:
        await producer.send_all(self._topic, pairs)
        await producer.flush()
        self.sent_count += len(pairs)

    def _get_delay(self, message: OutgoingMessage) -> float:
        """Return the seconds until the message is due."""
        if self._speed is None:
            return 0
        due_time = self._monotonic_start + (message.time - self._start) / SECOND / self._speed
        return due_time - time.monotonic()
