"""Feeds the daemon from Kafka, and reconnects whenever a connection fails."""

import asyncio
import logging
import time
from contextlib import suppress
from pathlib import Path

from aiokafka.errors import KafkaError

from monitor.config.root import Config
from monitor.daemon.checkpoints import CheckpointCoordinator, StoreError
from monitor.daemon.connection import Connection, build_client_id
from monitor.daemon.service import Daemon
from monitor.daemon.session import GroupConflictError, Session
from monitor.decode import warm_decoders
from monitor.model.errors import InputError
from monitor.sources.kafka.admin import SourceError
from monitor.sources.kafka.intake import Intake
from monitor.sources.kafka.interleave import warm_merge
from monitor.sources.kafka.probe import probe_cluster
from monitor.state.directory import get_group_directory, open_group_store
from monitor.state.format import NewerFormatError

log = logging.getLogger(__name__)

MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 0.25, 5.0
PAUSE_CHECK_SECONDS = 0.25
RELEASE_TIMEOUT_SECONDS = 45  # Below the rebalance timeout.
CLOSE_TIMEOUT_SECONDS = 5


class KafkaFeed:
    def __init__(self, daemon: Daemon) -> None:
        config = daemon.config
        store = None if config.state.topic else open_group_store(config)
        self._daemon = daemon
        self._intake = Intake(config)
        daemon.unmatched_settings.get_selector = lambda: self._intake.selector
        self._checkpoints = CheckpointCoordinator(daemon, self._intake, store)
        self._connection: Connection | None = None
        self._session: Session | None = None
        self._has_started = False

    def get_alert_file(self, config: Config) -> Path:
        return get_group_directory(config) / f"{build_client_id(config)}.json"

    def compile_kernels(self, config: Config) -> None:
        warm_decoders(config)
        warm_merge()

    def apply_config(self, config: Config) -> None:
        self._intake.apply_config(config)

    async def run(self) -> None:
        self._daemon.health_state.set_not_ready("Connecting to Kafka.")
        self._detect_process_pause(time.monotonic())
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._checkpoints.run())
            await self._consume_topics()

    async def _consume_topics(self) -> None:
        delay, is_first_attempt = MIN_RETRY_SECONDS, True
        while True:
            try:
                await self._run_session()
            except* (SourceError, StoreError, KafkaError, OSError, InputError) as errors:
                error = errors.exceptions[0]
                # Fatal only at start-up: later, a file may be absent briefly during a rotation.
                is_bad_config = (
                    is_first_attempt and not self._session and isinstance(error, InputError)
                )
                if is_bad_config or isinstance(error, NewerFormatError | GroupConflictError):
                    await self._tear_down_connection()
                    raise
                await self._report_failure(error)
            if self._session and self._session.has_started:
                self._daemon.metrics.consumer_restarts.inc()
                delay, self._has_started = MIN_RETRY_SECONDS, True
            await self._tear_down_connection()
            await asyncio.sleep(delay)
            delay, is_first_attempt = min(2 * delay, MAX_RETRY_SECONDS), False

    async def _run_session(self) -> None:
        daemon = self._daemon
        daemon.health_state.record_progress()
        connection = Connection(
            daemon.config, self._save_before_release, is_first=not self._has_started
        )
        self._connection = connection
        await connection.open()
        if connection.store:
            await self._checkpoints.replace_store(connection.store)
        self._session = Session(daemon, connection, self._intake, self._checkpoints)
        await self._session.run()

    async def _report_failure(self, error: Exception) -> None:
        daemon, cause = self._daemon, str(error)
        daemon.metrics.connected.set(0)
        if isinstance(error, KafkaError | OSError):
            if daemon.health_state.is_ready:
                daemon.health_state.set_not_ready("Connecting to Kafka.")
            with suppress(InputError):
                cluster = await probe_cluster(daemon.config.kafka)
                problems = [
                    f"{server}: {text}" for server, text in cluster.problems.items() if text
                ]
                cause = "; ".join(problems) or cause or "the broker does not respond"
        prefix = "Not scoring" if isinstance(error, StoreError) else "Not reading from Kafka"
        daemon.health_state.set_not_ready(f"{prefix}, retrying: {cause}", is_error=True)

    async def _save_before_release(self) -> None:
        """Store the state before a rebalance. It stays in memory, in case the slots return."""
        async with self._daemon.state_lock:
            self._checkpoints.mark_quiet_assets_dirty()
        with suppress(TimeoutError):
            async with asyncio.timeout(RELEASE_TIMEOUT_SECONDS):
                await self._checkpoints.save_changed()
        if self._session:
            await self._session.commit_offsets()

    def _detect_process_pause(self, last_time: float) -> None:
        """Detect a process pause, after which stale events could overtake the new owner's."""
        now = time.monotonic()
        if now - last_time > 0.8 * self._daemon.config.kafka.session_timeout.seconds:
            log.warning(
                "The process was paused for %.0f s; releasing its partitions", now - last_time
            )
            self._daemon.revoke_ownership()
        asyncio.get_running_loop().call_later(PAUSE_CHECK_SECONDS, self._detect_process_pause, now)

    async def _tear_down_connection(self) -> None:
        if self._connection and self._connection.store:
            await self._checkpoints.replace_store(None)
        async with self._daemon.state_lock:  # A step that is finishing may use the connection.
            await self._close_connection()

    async def _close_connection(self) -> None:
        connection, self._connection, self._session = self._connection, None, None
        if connection:
            await connection.close()

    async def close(self) -> None:
        try:
            async with asyncio.timeout(CLOSE_TIMEOUT_SECONDS):
                await self._save_before_release()
        except TimeoutError:
            log.warning("The final checkpoints timed out; the next start reads some messages again")
        finally:
            await self._close_connection()
