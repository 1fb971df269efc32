import time
from contextlib import asynccontextmanager

import pytest
from aiokafka.admin import AIOKafkaAdminClient

from monitor.config.kafka import KafkaSettings
from monitor.sources.kafka import member as member_module
from monitor.sources.kafka.adapter import fetching
from monitor.sources.kafka.admin import SourceError


async def do_nothing():
    pass


@asynccontextmanager
async def join_group(kafka, *topics):
    settings = KafkaSettings((kafka.address,), group_id=topics[0])
    member = member_module.GroupMember(settings, "test", do_nothing)
    admin = AIOKafkaAdminClient(bootstrap_servers=kafka.address)
    try:
        await admin.start()
        await member.join_group(admin, topics)
        while not member.needs_assignment:
            await member.poll_records((), 0)
        member.start_reading(dict.fromkeys(member.take_assignment(), 0))
        yield member
    finally:
        await member.leave_group()
        await admin.close()


async def poll_until_caught_up(member):
    results = []
    while member.get_read_state().lagging:
        results.append(await member.poll_records((), 0))
    return results


async def poll_repeatedly(member):
    for _ in range(200):
        await member.poll_records((), 0)


async def test_crashed_fetch_task_is_detected(kafka, monkeypatch):
    async with join_group(kafka, kafka.create_topic()) as member:
        await poll_until_caught_up(member)
        member._consumer._fetcher._fetch_task.cancel()  # As in a crash: aiokafka raises nothing.
        monkeypatch.setattr(member_module, "STUCK_SECONDS", 1)
        with pytest.raises(SourceError, match="stuck"):
            await poll_repeatedly(member)


async def test_latest_offset_is_that_at_the_start_of_the_process(kafka):
    topic, before = kafka.create_topic(), member_module.START_TIME_MS - 1
    timestamps = before, before, int(time.time() * 1000)
    kafka.produce_messages(
        topic, [{"value": b"", "timestamp_ms": timestamp} for timestamp in timestamps]
    )
    async with join_group(kafka, topic, f"{topic}.absent") as member:
        assert await member.find_earliest_offset((topic, 0)) == 0
        assert await member.find_latest_offset((topic, 0)) == 2
    assert f"{topic}.absent" not in kafka.list_topics()


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
async def test_decompressed_size_is_bounded_per_poll_and_per_batch(kafka, monkeypatch, codec):
    monkeypatch.setattr(fetching, "MAX_POLL_BYTES", 250_000)
    monkeypatch.setattr(fetching, "MAX_BATCH_BYTES", 500_000)
    # The broker compresses, so this is Java's framing.
    topic = kafka.create_topic(partitions=2, config={"compression.type": codec})
    sizes = [100_000] * 5 + [600_000] + [100_000] * 6
    kafka.produce_messages(
        topic, [{"value": b"x" * size, "partition": n % 2} for n, size in enumerate(sizes)]
    )
    async with join_group(kafka, topic) as member:
        results = await poll_until_caught_up(member)
    counts = [sum(map(len, result.records.values())) for result in results]
    assert (sum(counts), max(counts)) == (11, 3)
    assert [batch for result in results for batch in result.oversized] == [((topic, 1), 2, 1)]
