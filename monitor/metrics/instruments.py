"""The daemon's own instruments, and the scrape that adds the series of the snapshots."""

import asyncio
import io
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from itertools import chain
from typing import get_args

from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)

from monitor.config.root import Config
from monitor.decode.reasons import Reason
from monitor.delivery.worker import DeliveryStats
from monitor.grid.rejections import REASONS as GRID_REASONS
from monitor.metrics.alerts import MAX_ALERT_SERIES, render_alert_series, render_receiver_series
from monitor.metrics.assets import collect_label_texts, render_asset_series, render_label_series
from monitor.metrics.channels import render_channel_series
from monitor.metrics.family import PREFIX, Family, format_labels
from monitor.metrics.peers import render_peer_series
from monitor.metrics.worklist import render_worklist_series
from monitor.model.events import Event, Kind
from monitor.model.status import Monitor
from monitor.model.worklist import WorklistEntry

RESOLVED_ALERT_SECONDS = 300
WORKLIST_TIMEOUT_SECONDS = 0.25  # After this, a scrape exports the previous worklist.
MICROSECOND_BUCKETS = [float(f"{step}e{power}") for power in range(-6, 1) for step in (1, 3)]
MILLISECOND_BUCKETS = [float(f"{step}e{power}") for power in range(-3, 2) for step in (1, 3)]
PROBLEM = Family("problem", "1 for each problem that /readyz lists.")


class Metrics:
    """Used on the event loop, although the instruments may be updated from any thread."""

    def __init__(self, monitor: Monitor, config: Config) -> None:
        self._monitor = monitor
        self._settings = config.metrics
        self._tag_map = config.channels.map
        self._get_receiver_stats: Callable[[], Mapping[str, DeliveryStats]] = dict
        self._get_problems: Callable[[], Iterable[str]] = tuple
        self._resolved: deque[tuple[float, Event]] = deque(maxlen=MAX_ALERT_SERIES)
        self._refresh_worklist: Callable[[], Awaitable[object]] | None = None
        self._get_cached_worklist: Callable[[], Sequence[WorklistEntry]] = list
        self._render_lock = asyncio.Lock()
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._define_scoring()
        self._define_kafka()
        self._define_operations()

    def _define_scoring(self) -> None:
        self.messages = self._create_counter("messages", "Messages consumed.", "topic")
        self.readings = self._create_counter("readings", "Readings passed on to the grid.")
        self.rejected = self._create_counter("rejected", "Readings or messages not used.", "reason")
        self.hop_seconds = self._create_histogram(
            "hop", "Mean scoring time per hop in a batch.", MICROSECOND_BUCKETS
        )
        self.batch_seconds = self._create_histogram(
            "batch", "Time spent per batch.", MILLISECOND_BUCKETS
        )
        self._events = self._create_counter(
            "events", "Alerts fired and resolved, muted or not.", "status", "kind"
        )
        # These begin at zero, since increase() misses the first value of a series.
        self.count_rejected(dict.fromkeys([*Reason, *GRID_REASONS, "late_for_peers"], 0))
        for kind in sorted(set(get_args(Kind)) - {"test"}):
            self._events.labels("firing", kind)
            self._events.labels("resolved", kind)

    def _define_kafka(self) -> None:
        self.connected = self._create_gauge("source_connected", "1 while the source can be read.")
        self._lag = self._create_gauge("consumer_lag_messages", "This replica's total lag.")
        self._partition_lag = self._create_gauge(
            "partition_lag_messages", "The lag of each assigned partition.", "topic", "partition"
        )
        self.rebalances = self._create_counter("rebalances", "Assignments from the consumer group.")
        self.consumer_restarts = self._create_counter("consumer_restarts", "Consumers rebuilt.")
        self.lost_messages = self._create_counter(
            "lost_messages", "Messages that retention deleted unread."
        )
        self.dead_letters = self._create_counter(
            "dead_letters", "Messages sent to the dead-letter topic."
        )
        self.split_assets = self._create_gauge(
            "split_assets", "Assets that also reach another replica."
        )

        self.repartitioning = self._create_gauge(
            "repartitioning", "1 while the repartition topic is used."
        )

    def _define_operations(self) -> None:
        self.checkpoint_seconds = self._create_histogram(
            "checkpoint", "Time to write a checkpoint.", MILLISECOND_BUCKETS
        )
        self.checkpoint_bytes = self._create_gauge(
            "checkpoint_bytes", "Size of the latest checkpoint."
        )
        self.checkpoint_interval = self._create_gauge(
            "checkpoint_interval_seconds",
            "The interval that state.max_daily_gigabytes allows.",
        )
        self.checkpoint_time = self._create_gauge(
            "checkpoint_timestamp_seconds",
            "Time of the latest checkpoint, or 0.",
        )
        self.checkpoint_failures = self._create_counter(
            "checkpoint_failures", "Checkpoints not written."
        )
        self.damaged_checkpoints = self._create_counter(
            "damaged_checkpoints", "Corrupt checkpoints."
        )
        self.config_valid = self._create_gauge(
            "config_valid", "0 if the latest reload was refused."
        )
        self.config_valid.set(1)
        self._lags: dict[tuple[str, int], int] = {}
        self._live = self._create_gauge("live", "1 while /healthz passes.")
        self._ready = self._create_gauge("ready", "1 while /readyz passes.")
        build = self._create_gauge("build_info", "Always 1.", "version")
        build.labels(version("sensor-monitor")).set(1)

    def watch_receivers(self, stats: Callable[[], Mapping[str, DeliveryStats]]) -> None:
        self._get_receiver_stats = stats

    def watch_problems(self, get_keys: Callable[[], Iterable[str]]) -> None:
        self._get_problems = get_keys

    def watch_worklist(
        self,
        refresh: Callable[[], Awaitable[object]],
        get_cached: Callable[[], Sequence[WorklistEntry]],
    ) -> None:
        self._refresh_worklist, self._get_cached_worklist = refresh, get_cached

    async def _fetch_worklist(self) -> Sequence[WorklistEntry]:
        if not (self._settings.worklist and self._refresh_worklist):
            return ()
        with suppress(TimeoutError):
            async with asyncio.timeout(WORKLIST_TIMEOUT_SECONDS):
                await self._refresh_worklist()
        return self._get_cached_worklist()

    def apply_config(self, config: Config) -> None:
        self._settings = config.metrics
        self._tag_map = config.channels.map

    def count_rejected(self, counts: Mapping[str, int]) -> None:
        for reason, count in counts.items():
            self.rejected.labels(reason).inc(count)

    def count_events(self, events: Iterable[Event]) -> None:
        """Also retains resolved alerts, so that one between two scrapes is exported."""
        for event in events:
            self._events.labels(event.status, event.kind).inc()
            if event.status == "resolved":
                self._resolved.append((time.monotonic(), event))

    def set_lag(self, lags: Mapping[tuple[str, int], int]) -> None:
        """Set the lag of each (topic, partition) in `lags`, and remove the other series."""
        if lags == self._lags:
            return
        self._lags = dict(lags)
        self._lag.set(sum(lags.values()))
        self._partition_lag.clear()
        for (topic, partition), lag in lags.items():
            self._partition_lag.labels(topic, partition).set(lag)

    async def render_scrape(self) -> tuple[bytes, str]:
        """Return the body and content type of a scrape. Series are rendered on a thread."""
        async with self._render_lock:
            worklist = await self._fetch_worklist()
            health, assets = self._monitor.get_health(), self._monitor.get_assets()
            self._live.set(health.live)
            self._ready.set(health.ready)
            snapshots = [assets[name] for name in sorted(assets)]
            active = (alert for snapshot in snapshots for alert in snapshot.alerts)
            resolved = [event for event in self._list_recently_resolved() if event.asset in assets]
            problems = {key.partition(":")[0] for key in self._get_problems()}
            series = chain(
                [
                    PROBLEM.render_samples(
                        (format_labels(problem=kind), 1) for kind in sorted(problems)
                    )
                ],
                render_receiver_series(self._get_receiver_stats()),
                render_alert_series(active, resolved, self._monitor.get_mutes()),
                render_worklist_series(worklist),
                render_peer_series(snapshots, self._settings.channels),
                render_asset_series(snapshots),
                render_label_series(snapshots, self._tag_map),
                render_channel_series(
                    snapshots, self._settings, collect_label_texts(self._tag_map)
                ),
            )
            body = io.BytesIO()
            body.write(generate_latest(self.registry))
            lines = (text.encode(errors="replace") for text in series)
            await asyncio.to_thread(body.writelines, lines)
        return body.getvalue(), CONTENT_TYPE_PLAIN_0_0_4

    def _list_recently_resolved(self) -> list[Event]:
        while self._resolved and self._resolved[0][0] < time.monotonic() - RESOLVED_ALERT_SECONDS:
            self._resolved.popleft()
        return [event for _, event in self._resolved]

    def _create_counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(PREFIX + name, description, labels, registry=self.registry)

    def _create_gauge(self, name: str, description: str, *labels: str) -> Gauge:
        return Gauge(PREFIX + name, description, labels, registry=self.registry)

    def _create_histogram(self, name: str, description: str, buckets: Sequence[float]) -> Histogram:
        return Histogram(
            f"{PREFIX}{name}_seconds", description, buckets=buckets, registry=self.registry
        )
