"""Sends alerts of kind `monitor`, independently of the source and the state lock."""

import asyncio
import time
from pathlib import Path

from monitor.daemon.monitor_alerts import MonitorAlertFile, MonitorAlerts, MonitorAlertState
from monitor.daemon.service import Daemon, log_event
from monitor.model.events import Event

CHECK_INTERVAL_SECONDS = 0.5


class SelfMonitor:
    def __init__(self, daemon: Daemon, instance: str, path: Path | None) -> None:
        self._daemon = daemon
        self._alerts = MonitorAlerts(instance)
        self._file = MonitorAlertFile(path) if path else None
        self._overflow_counts: dict[str, int] = {}
        if self._file:
            state = self._file.read_state()
            self._alerts.restore(state.alerts, time.monotonic())
            daemon.outbox.restore(state.outbox, list(state.alerts.values()))

    async def run(self) -> None:
        """Run until cancelled."""
        while True:
            self._check_receivers()
            on_delay = self._daemon.config.delivery.monitor_alert_after.seconds
            problems = self._daemon.health_state.get_problems()
            self._publish_events(self._alerts.update_alerts(problems, time.monotonic(), on_delay))
            await asyncio.sleep(CHECK_INTERVAL_SECONDS)

    def resolve_all(self) -> None:
        self._publish_events(self._alerts.resolve_all())

    def save(self) -> None:
        if self._file:
            outbox = self._daemon.outbox.save_monitor_alerts()
            self._file.write_state(MonitorAlertState(self._alerts.get_active(), outbox))

    def _publish_events(self, events: list[Event]) -> None:
        if events:
            self._daemon.outbox.add_events(events)
            self._daemon.metrics.count_events(events)
        for event in events:
            log_event(event)
        self.save()

    def _check_receivers(self) -> None:
        health, outbox = self._daemon.health_state, self._daemon.outbox
        stats_by_name = outbox.get_stats()
        for name in self._overflow_counts.keys() - stats_by_name.keys():
            health.set_problem(f"receiver:{name}", None)
            del self._overflow_counts[name]
        for name, stats in stats_by_name.items():
            text = stats.problem and f"Receiver {name} is failing: {stats.problem}."
            health.set_problem(f"receiver:{name}", text)
            overflow_count = stats.dropped_counts["overflow"]
            if (
                overflow_count > self._overflow_counts.setdefault(name, 0)
                and not stats.pending_count
            ):
                self._overflow_counts[name] = overflow_count
                outbox.announce_active_alerts()
                self._daemon.report_loss(
                    f"lost_events:{name}",
                    f"Receiver {name} has lost {overflow_count:,} events to delivery.max_pending. "
                    "Active alerts are sent again, but close any that it still shows as open.",
                )
