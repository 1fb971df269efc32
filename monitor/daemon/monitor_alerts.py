"""Turns the monitor's own problems into alerts of kind `monitor`.

They cannot be kept in a checkpoint, because the broker or the store may be the problem. A clean
stop resolves them, and a small local file persists them across a crash.
"""

import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from monitor.daemon.health import Problem
from monitor.model.events import Event, Resolution, compute_alert_id
from monitor.model.times import from_datetime

log = logging.getLogger(__name__)

ASSET = "sensor-monitor"
# The off-delay as a fraction of the on-delay. A shorter gap does not end a problem.
OFF_DELAY_FRACTION = 0.1
# A producer that commits every few minutes blocks its partitions most of the time.
NOT_DEBOUNCED = {"transaction"}


@dataclass(slots=True)
class _Episode:
    first_seen: float
    last_seen: float
    alert: Event | None = None


class MonitorAlerts:
    """No I/O; the monotonic time is passed in."""

    def __init__(self, instance: str) -> None:
        self._instance = instance
        self._episodes: dict[str, _Episode] = {}

    def update_alerts(
        self, problems: Mapping[str, Problem], now: float, on_delay: float
    ) -> list[Event]:
        events = []
        for key, problem in problems.items():
            episode = self._episodes.setdefault(key, _Episode(now, now))
            episode.last_seen = now
            duration = now - episode.first_seen
            if not episode.alert and (duration >= on_delay or problem.is_immediate):
                episode.alert = self._build_alert(key, problem, duration, on_delay)
                events.append(episode.alert)
        for key, episode in list(self._episodes.items()):
            if key not in problems:
                if now - episode.last_seen >= OFF_DELAY_FRACTION * on_delay:
                    events += self._resolve_alert(key, "recovered", "Recovered")
                elif key in NOT_DEBOUNCED:
                    episode.first_seen = now
        return events

    def resolve_all(self) -> list[Event]:
        keys = list(self._episodes)
        return [
            event
            for key in keys
            for event in self._resolve_alert(key, "retired", "The monitor has stopped")
        ]

    def get_active(self) -> dict[str, Event]:
        return {key: episode.alert for key, episode in self._episodes.items() if episode.alert}

    def restore(self, alerts: Mapping[str, Event], now: float) -> None:
        self._episodes |= {key: _Episode(-math.inf, now, alert) for key, alert in alerts.items()}

    def _build_alert(self, key: str, problem: Problem, duration: float, on_delay: float) -> Event:
        time = datetime.now(UTC)
        return Event(
            id=compute_alert_id(self._instance, key, "monitor", from_datetime(time)),
            status="firing",
            time=time,
            since=time,
            asset=ASSET,
            channel=None,
            kind="monitor",
            severity=problem.severity,
            detector=key.partition(":")[0],
            score=duration,
            threshold=0.0 if problem.is_immediate else on_delay,
            summary=f"{problem.text} ({self._instance})",
        )

    def _resolve_alert(self, key: str, resolution: Resolution, outcome: str) -> list[Event]:
        alert = self._episodes.pop(key).alert
        if alert is None:
            return []
        time, summary = max(datetime.now(UTC), alert.time), f"{outcome}: {alert.summary}"
        return [
            replace(alert, status="resolved", time=time, summary=summary, resolution=resolution)
        ]


class MonitorAlertState(msgspec.Struct):
    alerts: dict[str, Event] = {}
    outbox: bytes | None = None


class MonitorAlertFile:
    """Exists only while an alert is active or undelivered. A failure to write is only logged."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._state = MonitorAlertState()

    def read_state(self) -> MonitorAlertState:
        with suppress(OSError, msgspec.DecodeError):
            self._state = msgspec.json.decode(self._path.read_bytes(), type=MonitorAlertState)
        return self._state

    def write_state(self, state: MonitorAlertState) -> None:
        if state == self._state:
            return
        self._state, staged = state, self._path.with_suffix(".staged")
        try:
            if state == MonitorAlertState():
                self._path.unlink(missing_ok=True)
            else:
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                staged.write_bytes(msgspec.json.encode(state))
                staged.replace(self._path)
        except OSError as error:
            log.warning("Cannot write %s: %s", self._path, error.strerror)
