"""Starts the daemon, reloads it on SIGHUP, and stops it on SIGTERM or SIGINT."""

import asyncio
import gc
import logging
import os
import signal
import socket
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from monitor.config.root import Config
from monitor.core.warm import warm_kernels
from monitor.daemon.heap import trim_heap_periodically
from monitor.daemon.logs import limit_logs
from monitor.daemon.scoring import ScoringResult
from monitor.daemon.self_monitoring import SelfMonitor
from monitor.daemon.service import Daemon
from monitor.model.errors import InputError
from monitor.sources.files.references import ReferenceRecordings
from monitor.sources.kafka.client import build_connection_options
from monitor.web.server import Server, serve_http

log = logging.getLogger(__name__)

DRAIN_TIMEOUT_SECONDS = 1.5
STOP_TIMEOUT_SECONDS = 9.5


class Feed(Protocol):
    """A source of readings. `compile_kernels` and `apply_config` run on the worker thread."""

    def get_alert_file(self, config: Config) -> Path | None:
        """Return the path of the file that persists `monitor` alerts, or None."""

    def compile_kernels(self, config: Config) -> None: ...

    def apply_config(self, config: Config) -> None: ...

    async def run(self) -> None:
        """Run until cancelled."""

    async def close(self) -> None: ...


class Lifecycle:
    def __init__(self, daemon: Daemon, feed: Feed, load: Callable[[], Config]) -> None:
        self._daemon = daemon
        self._feed = feed
        self._load = load
        self._initial_config = daemon.config
        self._stop, self._reload = asyncio.Event(), asyncio.Event()
        self._is_warm = False

    def run(self, on_listening: Callable[[Server], None]) -> None:
        limit_logs()
        try:
            asyncio.run(self._run_services(on_listening))
        except* (InputError, BrokenPipeError) as errors:  # The command line reports these.
            error: BaseException = errors
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            raise error from None

    async def _run_services(self, on_listening: Callable[[Server], None]) -> None:
        daemon, loop = self._daemon, asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGHUP, self._reload.set)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])  # Blocked during start-up.
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._request_stop)
        async with (
            serve_http(daemon, daemon.metrics, daemon.config.http) as server,
            asyncio.TaskGroup() as tasks,
        ):
            daemon.config = replace(daemon.config, http=server.settings)
            daemon.outbox.apply_config(daemon.config)
            on_listening(server)
            delivery_task = tasks.create_task(daemon.outbox.run())
            instance = f"group {daemon.config.kafka.group_id} on {socket.gethostname()}"
            self_monitor = SelfMonitor(daemon, instance, self._feed.get_alert_file(daemon.config))
            self_monitor_task = tasks.create_task(self_monitor.run())
            feed_task = tasks.create_task(self._run_feed(server))
            await self._stop.wait()
            feed_task.cancel()
            self_monitor_task.cancel()
            await asyncio.wait([feed_task, self_monitor_task])
            self_monitor.resolve_all()
            async with daemon.state_lock:
                await daemon.outbox.wait_until_drained(DRAIN_TIMEOUT_SECONDS)
            self_monitor.save()
            await self._feed.close()
            delivery_task.cancel()

    async def _run_feed(self, server: Server) -> None:
        await self._daemon.run_on_worker(partial(self._warm_up, self._daemon.config))
        self._is_warm = True
        gc.collect()
        gc.freeze()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._feed.run())
            tasks.create_task(trim_heap_periodically())
            while await self._reload.wait():
                self._reload.clear()
                await self._try_reload(server)

    def _warm_up(self, config: Config) -> None:
        warm_kernels(config)
        self._feed.compile_kernels(config)
        threadpool_limits(1)  # All BLAS libraries are loaded by now.

    def _request_stop(self) -> None:
        if not self._is_warm:  # Nothing has been read, and the compiler cannot be interrupted.
            os._exit(0)
        if not self._stop.is_set():
            log.info("Stopping")
            self._stop.set()
            self._daemon.health_state.set_not_ready("Stopping.")
            deadline = threading.Timer(STOP_TIMEOUT_SECONDS, _force_exit)
            deadline.daemon = True
            deadline.start()

    async def _try_reload(self, server: Server) -> None:
        daemon = self._daemon
        try:
            config, references = await asyncio.to_thread(self._read_config)
            config = replace(config, http=replace(config.http, listen=server.settings.listen))
            await daemon.run_on_worker(partial(self._warm_up, config))
            daemon.outbox.apply_config(config)
        except InputError as error:
            daemon.health_state.set_problem(
                "config", f"The reload failed, so the previous config stays in use: {error}"
            )
            daemon.metrics.config_valid.set(0)
            return

        def apply_new_config() -> ScoringResult:
            scoring = daemon.scoring
            daemon.config, scoring.references = config, references
            self._feed.apply_config(config)
            return scoring.build_result(
                scoring.engine.apply_config(config), list(scoring.engine.assets)
            )

        await daemon.apply_change(apply_new_config, list(daemon.get_assets()))
        server.apply_settings(config.http)
        daemon.input_health.alert_after = config.delivery.monitor_alert_after.seconds
        daemon.input_health.reset_counts()
        daemon.metrics.apply_config(config)
        daemon.metrics.config_valid.set(1)
        daemon.health_state.set_problem("config", None)
        log.info("Reloaded the config")

    def _read_config(self) -> tuple[Config, ReferenceRecordings]:
        new, old = self._load(), self._initial_config
        build_connection_options(new.kafka)  # Reads the certificates.
        fixed = {
            "http.listen": new.http.listen != old.http.listen,
            "kafka.group_id": new.kafka.group_id != old.kafka.group_id,
            "kafka.outputs": new.kafka.outputs != old.kafka.outputs,
            "state.directory": new.state.directory != old.state.directory,
            "state.topic": new.state.topic != old.state.topic,
        }
        if changed := [key for key, differs in fixed.items() if differs]:
            raise InputError(f"a change of {' and '.join(changed)} needs a restart")
        return new, ReferenceRecordings(new)


def _force_exit() -> None:
    log.error("Shutdown timed out; the next start resumes from the last checkpoint")
    os._exit(1)
