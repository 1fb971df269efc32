"""Checkpoints in a compacted Kafka topic, for replicas that share no disk.

Partition 0 is a small index of claims and checkpoints. The bytes go to the other partitions in
chunks, and their index entry is written only once all have been acknowledged. Keys are reused
after `RING_SIZE` checkpoints, so compaction bounds the topic, even after crashes during a write.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping
from contextlib import aclosing
from urllib.parse import quote

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError, KafkaTimeoutError
from msgspec import Struct, json

from monitor.config.kafka import KafkaSettings
from monitor.model.errors import InputError
from monitor.sources.kafka.adapter.requests import TopicInfo, disable_topic_creation
from monitor.sources.kafka.admin import (
    MAX_VALUE_BYTES,
    close_quietly,
    ensure_topic,
    get_max_value_bytes,
    read_topic_config,
)
from monitor.sources.kafka.client import build_connection_options
from monitor.sources.kafka.producer import Producer
from monitor.state.store import Catalog, Label

INDEX_PARTITION = 0
PARTITION_COUNT = 4
RING_SIZE = 4
TIMEOUT_SECONDS = 20
REQUIRED_CONFIG = {"cleanup.policy": "compact"}
# The newest segment is never compacted. MSK Serverless and Express refuse these settings.
SEGMENT_CONFIG = {"segment.bytes": str(128 * 2**20), "segment.ms": str(600_000)}


class Claim(Struct, frozen=True, tag=True):
    slot: int
    epoch: int


class Entry(Struct, frozen=True, tag=True):
    label: Label
    partition: int
    start: int
    stop: int


def validate_state_topic(name: str, partition_count: int, config: Mapping[str, str]) -> None:
    policy = config.get("cleanup.policy", "compact")
    if partition_count < 2 or policy != "compact":
        raise InputError(
            f"state.topic {name} has {partition_count} partition(s) and cleanup.policy={policy}, "
            "but needs two or more and cleanup.policy=compact; change it, or name a topic that "
            "the monitor may create"
        )


async def inspect_state_topic(kafka: KafkaSettings, name: str, partition_count: int) -> bool:
    """Raise InputError if the topic is unusable. Returns whether its config could be read."""
    admin = AIOKafkaAdminClient(**build_connection_options(kafka))
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            await admin.start()
            config = await read_topic_config(admin, name)
    except (KafkaError, TimeoutError):
        config = {}
    finally:
        await close_quietly(admin.close())
    validate_state_topic(name, partition_count, config)
    return bool(config)


class TopicStore:
    def __init__(self, kafka: KafkaSettings, topic: str) -> None:
        self.location = f"the topic {topic}"
        self.info = TopicInfo(PARTITION_COUNT, "")
        self._topic = topic
        self._prefix = quote(kafka.group_id, safe="") + "/"  # Groups may share the topic.
        self._producer = Producer(kafka, TIMEOUT_SECONDS)
        self._consumer = AIOKafkaConsumer(
            **build_connection_options(kafka),
            request_timeout_ms=TIMEOUT_SECONDS * 1000,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=20,
        )
        disable_topic_creation(self._consumer)
        self._read_lock = asyncio.Lock()
        self._chunk_bytes = MAX_VALUE_BYTES
        self._index: dict[bytes, Claim | Entry] = {}
        self._index_offset = 0
        self._staged: dict[Label, Entry] = {}

    async def open(self, admin: AIOKafkaAdminClient) -> None:
        configs = REQUIRED_CONFIG | SEGMENT_CONFIG, REQUIRED_CONFIG
        self.info = await ensure_topic(admin, self._topic, PARTITION_COUNT, *configs)
        config = await read_topic_config(admin, self._topic)
        validate_state_topic(self._topic, self.info.partition_count, config)
        self._chunk_bytes = get_max_value_bytes(config)
        await self._producer.start()
        await self._consumer.start()

    async def close(self) -> None:
        await close_quietly(self._producer.close(), self._consumer.stop())

    def _build_key(self, name: str) -> bytes:
        return f"{self._prefix}{name}".encode()

    def _build_entry_key(self, label: Label) -> bytes:
        return self._build_key(f"checkpoint/{label.slots[0]}/{label.sequence % RING_SIZE}")

    async def _read_records(
        self, index: int, start: int, stop: int | None = None
    ) -> AsyncGenerator[ConsumerRecord]:
        partition = TopicPartition(self._topic, index)
        async with self._read_lock:
            if stop is None:
                stop = (await self._consumer.end_offsets([partition]))[partition]
            if start >= stop:
                return
            self._consumer.assign([partition])
            self._consumer.seek(partition, start)
            while await self._consumer.position(partition) < stop:
                fetched = await self._consumer.getmany(timeout_ms=TIMEOUT_SECONDS * 1000)
                if not fetched and await self._consumer.position(partition) < stop:
                    raise KafkaTimeoutError(f"{self._topic} did not respond")
                for record in fetched.get(partition, ()):
                    if record.offset < stop:
                        yield record
            self._consumer.pause(partition)

    async def read_catalog(self) -> Catalog:
        async for record in self._read_records(INDEX_PARTITION, self._index_offset):
            self._index_offset = record.offset + 1
            if record.value is None:
                self._index.pop(record.key, None)
            elif (record.key or b"").startswith(self._build_key("")):
                self._index[record.key] = json.decode(record.value, type=Claim | Entry)
        items = self._index.values()
        claims = {item.slot: item.epoch for item in items if isinstance(item, Claim)}
        return Catalog(claims, [item.label for item in items if isinstance(item, Entry)])

    async def _write_index(self, items: Mapping[bytes, Claim | Entry | None]) -> None:
        for key, item in items.items():
            value = None if item is None else json.encode(item)
            await self._producer.send(self._topic, value, key, INDEX_PARTITION)
        await self._producer.flush()

    async def claim_slots(self, slots: Iterable[int], epoch: int) -> None:
        claims = {self._build_key(f"claim/{slot}"): Claim(slot, epoch) for slot in slots}
        await self._write_index(claims)

    async def stage_checkpoint(self, label: Label, frames: AsyncIterator[bytes]) -> None:
        partition = 1 + label.slots[0] % (self.info.partition_count - 1)
        headers = [("label", json.encode(label))]
        offsets: list[int] = []
        async for chunk in _split_into_chunks(frames, self._chunk_bytes):
            key = self._build_entry_key(label) + b"/%d" % len(offsets)
            future = await self._producer.send(self._topic, chunk, key, partition, headers)
            await self._producer.flush()
            offsets.append(future.result().offset)
        self._staged[label] = Entry(label, partition, offsets[0], offsets[-1] + 1)

    async def publish_checkpoint(self, label: Label) -> None:
        await self._write_index({self._build_entry_key(label): self._staged.pop(label)})

    async def read(self, label: Label) -> AsyncGenerator[bytes]:
        entry = self._index[self._build_entry_key(label)]
        assert isinstance(entry, Entry)
        header, count = ("label", json.encode(label)), 0
        records = self._read_records(entry.partition, entry.start, entry.stop)
        async with aclosing(records):
            async for record in records:
                # Skip the chunks of other checkpoints, and duplicates from retries.
                if header in record.headers and record.key.endswith(b"/%d" % count):
                    count += 1
                    yield record.value

    async def discard_checkpoint(self, label: Label) -> None:
        if self._staged.pop(label, None) is None:
            await self._write_index({self._build_entry_key(label): None})


async def _split_into_chunks(frames: AsyncIterator[bytes], size: int) -> AsyncIterator[bytes]:
    pending = bytearray()
    async for frame in frames:
        pending += frame
        while len(pending) > size:
            yield bytes(pending[:size])
            del pending[:size]
    yield bytes(pending)
