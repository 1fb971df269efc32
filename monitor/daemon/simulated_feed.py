"""Feeds the daemon from a simulated plant, paced by the wall clock."""

import asyncio
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from monitor.config.root import Config
from monitor.daemon.checkpoints import CheckpointCoordinator
from monitor.daemon.scoring import ScoringResult
from monitor.daemon.service import Daemon
from monitor.decode.selection import ChannelSelector
from monitor.model.times import SECOND
from monitor.sources.kafka.intake import Intake
from monitor.sources.simulator import Plant
from monitor.state.directory import DirectoryStore

PARTITION = ("simulator", 0)
STEP_SECONDS = 0.25
MAX_BATCH_ROWS = 5000


class SimulatedFeed:
    """Its checkpoints go to a temporary directory, which it removes when it stops."""

    def __init__(self, daemon: Daemon, plant: Plant) -> None:
        self._daemon = daemon
        self._plant = plant
        self._intake = Intake(daemon.config)
        self._checkpoints = CheckpointCoordinator(daemon, self._intake, None)
        self._cleanup = ExitStack()
        daemon.unmatched_settings.get_selector = lambda: self._selector
        self.apply_config(daemon.config)

    def get_alert_file(self, config: Config) -> None:
        return None

    def compile_kernels(self, config: Config) -> None:
        """Do nothing: this feed uses only the engine's kernels."""

    def apply_config(self, config: Config) -> None:
        self._selector = ChannelSelector(config.channels)

    async def run(self) -> None:
        daemon, plant, checkpoints = self._daemon, self._plant, self._checkpoints
        directory = self._cleanup.enter_context(TemporaryDirectory(prefix="sensor-monitor-demo-"))
        await checkpoints.replace_store(DirectoryStore(Path(directory)))
        await checkpoints.acquire_slots({PARTITION[1]})
        daemon.health_state.set_ready()
        daemon.metrics.connected.set(1)
        daemon.metrics.set_lag({PARTITION: 0})
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(checkpoints.run())
            while True:
                due_row = (round(time.time() * SECOND) - plant.start) // plant.period
                if (rows := min(due_row - plant.row, MAX_BATCH_ROWS)) > 0:
                    await daemon.run_scoring_task(partial(self._score_rows, rows))
                    daemon.metrics.messages.labels(PARTITION[0]).inc(rows * len(plant.machines))
                    checkpoints.mark_all_dirty()
                daemon.health_state.record_progress()
                await asyncio.sleep(STEP_SECONDS)

    def _score_rows(self, rows: int) -> ScoringResult:
        merge = self._intake.merge
        merge.add_batch(PARTITION, self._selector.select_channels(self._plant.read_batch(rows)))
        return self._daemon.scoring.score_batch(merge.release_readings(), is_ordered=True)

    async def close(self) -> None:
        await self._checkpoints.replace_store(None)
        self._cleanup.close()
