"""A replica's components in the test's own process, fed directly and not by a broker."""

from types import SimpleNamespace

from monitor.config.root import build_config
from monitor.daemon.asset_lifetime import AssetLifetime
from monitor.daemon.checkpoints import CheckpointCoordinator
from monitor.daemon.service import Daemon
from monitor.sources.kafka.intake import DecodeResult, Intake, PartitionState
from monitor.sources.native import encode_native_messages

TOPIC = "plant"
BASE_CONFIG = {
    "kafka": {"topics": [{"name": TOPIC}]},
    "receivers": [{"type": "webhook", "url": "http://127.0.0.1:1/never-called"}],
}


class InProcessReplica:
    def __init__(self, store, settings):
        self.events = []
        self.store = store
        self.daemon = Daemon(build_config(BASE_CONFIG | settings), self.events.append)
        self.intake = Intake(self.daemon.config)
        self.checkpoints = CheckpointCoordinator(self.daemon, self.intake, store)
        self.lifetime = AssetLifetime(self.daemon, self.intake)

    async def acquire_slots(self, *slots, adopt=None):
        await self.checkpoints.acquire_slots(set(slots), adopt)
        for topic in self.intake.topics:
            for slot in slots:
                if (topic, slot) not in self.intake.positions:
                    self.intake.open_partition(PartitionState(topic, slot, 0))
        return self

    async def feed_batch(self, batch, slot=0, *, topic=TOPIC, is_backlog=False):
        partition = topic, slot
        records = [
            SimpleNamespace(
                value=message.value, key=None, headers=(), timestamp=None, offset=offset
            )
            for offset, message in enumerate(
                encode_native_messages(batch), self.get_offset(slot, topic)
            )
        ]

        def run_job():
            self.intake.decode_fetched(
                {partition: records}, [partition] * is_backlog, DecodeResult()
            )
            result = self.daemon.scoring.score_batch(self.intake.merge.release_readings())
            return self.lifetime.mark_historical(result)

        await self.daemon.run_scoring_task(run_job)

    async def advance_time(self, seconds, *, lagging=(), topics=None):
        """Let connected time pass. All partitions but those in `lagging` keep up with it."""
        timers = self.daemon.scoring.timers
        timers.connected_time += seconds
        watermarks = {
            partition: 0 if partition[1] in lagging else timers.connected_time
            for partition in self.intake.positions
        }
        topics = self.intake.topics if topics is None else topics
        is_stored = await self.daemon.apply_change(
            lambda: self.lifetime.check_assets(watermarks, (), topics)
        )
        if is_stored:
            await is_stored

    def get_offset(self, slot=0, topic=TOPIC):
        return self.intake.positions[topic, slot].offset

    def list_alerting_channels(self):
        return [
            alert.channel
            for snapshot in self.daemon.get_assets().values()
            for alert in snapshot.alerts
        ]

    def count_pending(self):
        return self.daemon.outbox.get_stats()["webhook"].pending_count
