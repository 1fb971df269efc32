"""Samples a topic without joining a group, so that no offset moves."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError

from monitor.config.kafka import KafkaSettings
from monitor.config.scalars import suggest_name
from monitor.sources.kafka.adapter.fetching import limit_poll_size
from monitor.sources.kafka.admin import SourceError, close_quietly
from monitor.sources.kafka.client import build_connection_options
from monitor.sources.kafka.probe import Cluster

MAX_BYTES = 2**26
TIMEOUT_SECONDS = 30
POLL_MILLISECONDS = 200

HISTORY_TIMEOUT_SECONDS = 15
HISTORY_FETCHES = 64  # Fetches of about 1 MiB, spread over the partitions and their offsets.
RECORDS_PER_FETCH = RECORDS_PER_KEY = 40
MAX_KEYS_SAMPLED_IN_FULL, MAX_KEYS = 200, 20_000  # Further keys get one record each.

Records = dict[TopicPartition, list[ConsumerRecord]]


async def sample_topic(
    settings: KafkaSettings,
    cluster: Cluster,
    topic: str,
    count: int,
    *,
    from_start: bool = False,
    wait_seconds: float = 0,
) -> list[list[ConsumerRecord]]:
    """Return about `count` records by partition, or those that an empty topic receives in time."""
    if topic not in cluster.partitions:
        remedy = suggest_name(topic, cluster.partitions) or "check the name and the ACLs"
        raise SourceError(f"no such topic is visible; {remedy}")
    partitions = [TopicPartition(topic, number) for number in range(cluster.partitions[topic])]
    records: Records = defaultdict(list)
    try:
        async with _open_consumer(settings, partitions, TIMEOUT_SECONDS + wait_seconds) as consumer:
            if stops := await _seek_partitions(consumer, partitions, count, from_start):
                await _read_until_offsets(consumer, stops, records)
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait_seconds):
                        await _read_live(consumer, count, records)
    except TopicAuthorizationFailedError:
        raise SourceError("not authorized to read the topic; check the ACLs") from None
    except (KafkaError, TimeoutError) as error:
        if not records:
            raise SourceError(
                f"cannot read the topic: {str(error) or 'no leader answered'}"
            ) from None
    return [records[partition] for partition in sorted(records)]


async def extend_with_history(
    settings: KafkaSettings, sample: Sequence[Sequence[ConsumerRecord]]
) -> list[list[ConsumerRecord]]:
    """Prepend older records to each partition's sample: some at even intervals, and of each key.

    After a bulk publish, the newest records hold only the last assets.
    """
    stops = {TopicPartition(part[0].topic, part[0].partition): part[0].offset for part in sample}
    selector = _HistorySelector(record for part in sample for record in part)
    history: Records = defaultdict(list)
    fetch_count = max(2, HISTORY_FETCHES // len(stops))
    with suppress(KafkaError, TimeoutError):
        async with _open_consumer(settings, list(stops), HISTORY_TIMEOUT_SECONDS) as consumer:
            starts = await consumer.beginning_offsets(list(stops))
            positions = dict(starts)
            for index in range(fetch_count):
                pending = set()
                for partition, stop in stops.items():
                    start = starts[partition]
                    offset = max(
                        positions[partition], start + (stop - start) * index // fetch_count
                    )
                    if offset < stop:
                        consumer.seek(partition, offset)
                        pending.add(partition)
                while pending:
                    with limit_poll_size():
                        fetched = await consumer.getmany(*pending, timeout_ms=POLL_MILLISECONDS)
                    for partition, records in fetched.items():
                        older = (record for record in records if record.offset < stops[partition])
                        history[partition] += selector.select_records(older)
                        positions[partition] = records[-1].offset + 1
                        pending.discard(partition)
    return [[*history[partition], *part] for partition, part in zip(stops, sample, strict=True)]


class _HistorySelector:
    def __init__(self, known: Iterable[ConsumerRecord]) -> None:
        self._key_counts = Counter(record.key for record in known)
        self._remaining_bytes = MAX_BYTES

    def select_records(self, records: Iterable[ConsumerRecord]) -> list[ConsumerRecord]:
        selected, counts = [], self._key_counts
        for index, record in enumerate(records):
            quota = (
                RECORDS_PER_KEY
                if len(counts) < MAX_KEYS_SAMPLED_IN_FULL
                else len(counts) < MAX_KEYS
            )
            if (
                index < RECORDS_PER_FETCH or counts[record.key] < quota
            ) and self._remaining_bytes > 0:
                selected.append(record)
                counts[record.key] += 1
                self._remaining_bytes -= len(record.value or b"")
        return selected


@asynccontextmanager
async def _open_consumer(
    settings: KafkaSettings, partitions: list[TopicPartition], timeout_seconds: float
) -> AsyncIterator[AIOKafkaConsumer]:
    consumer = AIOKafkaConsumer(
        **build_connection_options(settings),
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        fetch_max_wait_ms=50,  # A seek waits for the fetch in flight.
    )
    try:
        async with asyncio.timeout(timeout_seconds):
            await consumer.start()
            consumer.assign(partitions)
            yield consumer
    finally:
        await close_quietly(consumer.stop())


async def _seek_partitions(
    consumer: AIOKafkaConsumer, partitions: list[TopicPartition], count: int, from_start: bool
) -> dict[TopicPartition, int]:
    """Seek to each partition's part of the sample, and return the offset at which it ends."""
    starts = await consumer.beginning_offsets(partitions)
    ends = await consumer.end_offsets(partitions)
    non_empty = [partition for partition in partitions if ends[partition] > starts[partition]]
    stops = {}
    for partition in non_empty:
        quota = -(-count // len(non_empty))
        start = starts[partition] if from_start else max(starts[partition], ends[partition] - quota)
        consumer.seek(partition, start)
        stops[partition] = min(start + quota, ends[partition])
    return stops


async def _read_until_offsets(
    consumer: AIOKafkaConsumer, stops: dict[TopicPartition, int], records: Records
) -> None:
    remaining_bytes = dict.fromkeys(stops, MAX_BYTES // len(stops))
    while stops:
        with limit_poll_size():
            fetched = await consumer.getmany(*stops, timeout_ms=POLL_MILLISECONDS)
        for partition, stop in list(stops.items()):
            received = [record for record in fetched.get(partition, ()) if record.offset < stop]
            if received:
                records[partition] += received
                remaining_bytes[partition] -= _count_bytes(received)
            if remaining_bytes[partition] <= 0 or await consumer.position(partition) >= stop:
                consumer.pause(partition)
                del stops[partition]


async def _read_live(consumer: AIOKafkaConsumer, count: int, records: Records) -> None:
    remaining_bytes = MAX_BYTES
    while count > 0 and remaining_bytes > 0:
        with limit_poll_size():
            fetched = await consumer.getmany(timeout_ms=POLL_MILLISECONDS, max_records=count)
        for partition, received in fetched.items():
            records[partition] += received
            count -= len(received)
            remaining_bytes -= _count_bytes(received)


def _count_bytes(records: Iterable[ConsumerRecord]) -> int:
    return sum(len(record.value or b"") for record in records)
