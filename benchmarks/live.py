"""Shared by the benchmarks of the running daemon: a broker, batched publishing, and warm state."""

import asyncio
import os
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from zlib import crc32

from monitor.config.kafka import KafkaSettings
from monitor.config.load import load_config
from monitor.daemon.checkpoints import CheckpointCoordinator
from monitor.daemon.service import Daemon
from monitor.sources.kafka.intake import Intake
from monitor.sources.kafka.producer import Producer
from monitor.sources.native import encode_native_messages
from monitor.state.directory import open_group_store
from tests.servers.daemon import Replica
from tests.servers.kafka import Broker

WARM_ROWS = 2700
PRODUCE_TIMEOUT_SECONDS = 60


class PromptDeletionBroker(Broker):
    """Frees the disk as soon as records are deleted."""

    def _build_properties(self):
        timers = ("retention.check.interval", "initial.task.delay", "segment.delete.delay")
        items = {f"log.{name}.ms": 1000 for name in timers} | {"log.segment.bytes": 2**26}
        return super()._build_properties() | items


class Topic:
    def __init__(self, broker, partitions=4):
        self.broker, self.partitions = broker, partitions
        self.name = broker.create_topic(partitions=partitions)

    def get_partition(self, key):
        return crc32(key) % self.partitions

    @asynccontextmanager
    async def create_producer(self):
        producer = Producer(
            KafkaSettings((self.broker.address,)),
            PRODUCE_TIMEOUT_SECONDS,
            max_batch_size=900_000,
            partitioner=lambda key, *_: self.get_partition(key),
        )
        try:
            await producer.start()
            yield producer
        finally:
            await producer.close()

    async def send_messages(self, producer, messages):
        """Send (time, key, value) tuples, and wait until they are stored."""
        await producer.send_all(self.name, ((key, value) for _, key, value in messages))
        await producer.flush()

    def publish_batches(self, batches, *, narrow=False):
        async def send_batches():
            async with self.create_producer() as producer:
                for batch in batches:
                    await self.send_messages(producer, encode_native_messages(batch, narrow=narrow))

        asyncio.run(send_batches())


@contextmanager
def start_broker():
    """Yield a broker, and a directory for configs and state."""
    with (
        TemporaryDirectory() as directory,
        PromptDeletionBroker(Path(directory, "broker")) as broker,
    ):
        yield broker, Path(directory)


def pin_to_one_core():
    """Keep the calling process on one core."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def create_monitor(topic, directory, webhook, outputs=None):
    """Create an unstarted daemon with default settings, pinned to one core."""
    kafka = {"bootstrap_servers": [topic.broker.address], "topics": [{"name": topic.name}]}
    receivers = [{"type": "webhook", "url": webhook.url}]
    config = {"kafka": kafka | {"group_id": topic.name, "outputs": outputs or {}}}
    config["receivers"] = receivers
    config["state"] = {"directory": str(directory / "state")}
    return Replica(directory, config, preexec_fn=pin_to_one_core)


def read_cpu_seconds(monitor):
    """Read the daemon's CPU seconds from /proc, which adds no load to it."""
    fields = Path(f"/proc/{monitor.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def warm_up(monitor, topic, plant):
    """Write the checkpoints of a monitor whose windows are full."""
    batches = plant.iterate_batches(WARM_ROWS // 10, WARM_ROWS)
    asyncio.run(write_checkpoints(monitor, topic, set(range(topic.partitions)), batches))


async def write_checkpoints(monitor, topic, slots, batches, states=()):
    """Restore the (asset, state) pairs, score `batches` without Kafka, and store `slots`."""
    config = load_config(monitor.config_file)
    daemon, intake = Daemon(config, lambda event: None), Intake(config)
    checkpoints = CheckpointCoordinator(daemon, intake, open_group_store(config))
    await checkpoints.acquire_slots(slots)
    for asset, state in states:
        daemon.scoring.engine.restore(asset, state)
    for batch in batches:
        for readings in batch:
            partition = topic.name, topic.get_partition(readings.asset.encode())
            intake.merge.add_batch(partition, [readings])
        daemon.scoring.score_batch(intake.merge.release_readings())
    await checkpoints.save_changed()
