"""No reading is lost, whatever the keying and whatever happens while a batch is being scored."""

import asyncio
import gzip
import random
from contextlib import asynccontextmanager, suppress

import pytest
from aiokafka import TopicPartition

from monitor.config.root import build_config
from monitor.daemon import offsets, repartitioning
from monitor.daemon.kafka_feed import KafkaFeed
from monitor.daemon.service import Daemon
from monitor.sources.kafka import intake, member
from monitor.sources.kafka.repartition.messages import encode_fragments
from monitor.sources.native import encode_native_messages
from monitor.sources.simulator import Plant
from tests.servers import wait_until
from tests.servers.daemon import START_SECONDS

ROW_COUNT = 400


def publish_by_tag(kafka, topic, readings, partitions=(0, 1), encode=bytes):
    messages = [
        {"value": encode(encoded.value), "partition": partition}
        for partition in partitions
        for encoded in encode_native_messages(
            [readings.select_indexes(readings.channel % 2 == partition)]
        )
    ]
    kafka.produce_messages(topic, messages)


@asynccontextmanager
async def run_feed(kafka, topic, directory, before_scoring=None, **topic_settings):
    """Run a replica in this process, and await `before_scoring(feed)` before each batch."""
    settings = {"bootstrap_servers": [kafka.address], "group_id": topic}
    settings["topics"] = [{"name": topic} | topic_settings]
    daemon = Daemon(build_config({"kafka": settings, "state": {"directory": str(directory)}}))
    feed, score = KafkaFeed(daemon), daemon.run_scoring_task
    feed.compile_kernels(daemon.config)

    async def score_after_hook(*arguments):
        await before_scoring(feed)
        await score(*arguments)

    if before_scoring:
        daemon.run_scoring_task = score_after_hook
    task = asyncio.create_task(feed.run())
    try:
        yield daemon
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
        await feed.close()


async def assert_all_readings_accepted(daemon, expected_count):
    def has_scored_all():
        return daemon.metrics.readings.collect()[0].samples[0].value >= expected_count

    await asyncio.to_thread(wait_until, has_scored_all, "all readings", START_SECONDS)
    assert not +daemon.scoring.engine.rejected


@pytest.fixture
def topic(kafka):
    return kafka.create_topic(partitions=2)


async def test_rebalance_during_a_batch_does_not_end_the_backlog(
    kafka, topic, tmp_path, monkeypatch
):
    monkeypatch.setattr(member, "MAX_POLL_RECORDS", 100)
    kafka.create_topic(f"{topic}.repartition", 2)
    [readings] = Plant(1, 4).read_batch(ROW_COUNT)
    await asyncio.to_thread(publish_by_tag, kafka, topic, readings)
    batch_count, statuses = 0, []

    def record_statuses(envelope, max_bytes):
        statuses.extend(envelope.statuses)
        return encode_fragments(envelope, max_bytes)

    async def start_rebalance(feed):
        nonlocal batch_count
        batch_count += 1
        if batch_count == 3:
            feed._connection.member.subscribe_to_topics([topic, f"{topic}.repartition"])
            await asyncio.sleep(repartitioning.FLUSH_INTERVAL_SECONDS)

    monkeypatch.setattr(repartitioning, "encode_fragments", record_statuses)
    async with run_feed(kafka, topic, tmp_path, start_rebalance) as daemon:
        await assert_all_readings_accepted(daemon, len(readings))
    assert batch_count > 3
    assert {status.next_offset for status in statuses if status.state == "caught_up"} == {ROW_COUNT}


async def test_partition_that_is_fetched_but_not_decoded_is_awaited(
    kafka, topic, tmp_path, monkeypatch
):
    monkeypatch.setattr(intake, "GZIP_SLICE_BYTES", 2000)
    monkeypatch.setattr(intake, "MAX_GZIP_READINGS", 300)
    [readings] = Plant(1, 4).read_batch(ROW_COUNT)
    await asyncio.to_thread(publish_by_tag, kafka, topic, readings, encode=gzip.compress)
    async with run_feed(kafka, topic, tmp_path, envelope="gzip") as daemon:
        await assert_all_readings_accepted(daemon, len(readings))


@pytest.mark.parametrize("is_repartitioned", [False, True])
async def test_old_fetch_response_does_not_settle_newer_readings(
    kafka, topic, tmp_path, is_repartitioned
):
    if is_repartitioned:
        kafka.create_topic(f"{topic}.repartition", 2)
    plant, feeds = Plant(1, 4), []
    [first], [second] = plant.read_batch(ROW_COUNT), plant.read_batch(ROW_COUNT)
    await asyncio.to_thread(publish_by_tag, kafka, topic, first)

    async def record_feed(feed):
        feeds.append(feed)

    async with run_feed(kafka, topic, tmp_path, record_feed) as daemon:
        await assert_all_readings_accepted(daemon, len(first))
        consumer, delayed = feeds[0]._connection.member._consumer, TopicPartition(topic, 1)
        consumer.pause(delayed)  # Its latest response, with no lag, stays the latest.
        await asyncio.sleep(0.1)
        await asyncio.to_thread(publish_by_tag, kafka, topic, second)
        await asyncio.sleep(2.5)
        consumer.resume(delayed)
        await assert_all_readings_accepted(daemon, len(first) + len(second))


@pytest.mark.parametrize("is_repartitioned", [False, True])
async def test_backlog_without_keys_is_scored_in_order(
    kafka, topic, tmp_path, monkeypatch, is_repartitioned
):
    """Kafka's default partitioner writes each batch of unkeyed messages to a random partition."""
    monkeypatch.setattr(member, "MAX_POLL_RECORDS", 70)
    if is_repartitioned:
        kafka.create_topic(f"{topic}.repartition", 2)
    batch, generator = Plant(3, 4).read_batch(ROW_COUNT), random.Random(0)
    messages, partition = [], 0
    for encoded in sorted(encode_native_messages(batch), key=lambda message: message.time):
        partition ^= generator.random() < 0.01
        messages.append({"value": encoded.value, "partition": partition})
    await asyncio.to_thread(kafka.produce_messages, topic, messages)
    async with run_feed(kafka, topic, tmp_path) as daemon:
        await assert_all_readings_accepted(daemon, sum(map(len, batch)))
        row_counts = [
            daemon.scoring.engine.get_snapshot(readings.asset).row_count for readings in batch
        ]
    assert min(row_counts) >= ROW_COUNT - 10


async def test_refused_commit_is_a_problem(kafka, topic, tmp_path, monkeypatch):
    monkeypatch.setattr(offsets, "NOT_CHECKPOINTED", "-" * 1025)  # The broker accepts 1,024 bytes.
    async with run_feed(kafka, topic, tmp_path) as daemon:
        get_problems = daemon.health_state.get_problems
        await asyncio.to_thread(wait_until, lambda: "commit" in get_problems(), "the problem")
        assert "OffsetMetadataTooLarge" in get_problems()["commit"].text
