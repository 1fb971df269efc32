"""Alertmanager's API v2. Alerts expire there unless they are resent."""

import re
import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

import aiohttp

from monitor.config.delivery import AlertmanagerReceiver
from monitor.config.http import HttpSettings
from monitor.delivery import formatting
from monitor.delivery.http import Request
from monitor.delivery.notifications import PendingNotification
from monitor.delivery.receivers.base import Sender
from monitor.model.events import Event

ALERTS_PATH = "/api/v2/alerts"
MAX_ALERTS_PER_REQUEST = 64
RESENDS_TO_EXPIRY = 4  # The same as in Prometheus.
RESOLUTION_RESEND_COUNT = 5
OWN_LABELS = ("alertname", "asset", "channel", "kind", "severity", "alert_id")


class Alertmanager(Sender):
    settings: AlertmanagerReceiver

    def __init__(self, settings: AlertmanagerReceiver, http_settings: HttpSettings) -> None:
        super().__init__(settings, http_settings)
        root = self.url.path.rstrip("/").removesuffix(ALERTS_PATH)
        self.url = self.url.with_path(root + ALERTS_PATH, keep_query=True)
        self._status_url = self.url.with_path(root + "/api/v2/status", keep_query=True)
        self.resend_interval = settings.resend.seconds
        self._resolved: dict[str, tuple[Event, float]] = {}  # With the time of first delivery.

    def group_notifications(
        self, notifications: Iterable[PendingNotification]
    ) -> list[list[PendingNotification]]:
        message = list(islice(notifications, MAX_ALERTS_PER_REQUEST))
        return [message] if message else []

    def build_body(self, events: Sequence[Event]) -> Any:
        return [self._build_alert(event, datetime.now(UTC)) for event in events]

    async def send_events(self, session: aiohttp.ClientSession, events: Sequence[Event]) -> None:
        await super().send_events(session, events)
        for event in events:
            if event.status == "resolved":
                self._resolved.setdefault(event.id, (event, time.time()))

    async def resend_active_alerts(
        self, session: aiohttp.ClientSession, active: Sequence[Event]
    ) -> bool:
        cutoff = time.time() - RESOLUTION_RESEND_COUNT * self.resend_interval
        self._resolved = {key: entry for key, entry in self._resolved.items() if entry[1] > cutoff}
        events = [*active, *(event for event, _ in self._resolved.values())]
        for start in range(0, len(events), MAX_ALERTS_PER_REQUEST):
            await self.send_events(session, events[start : start + MAX_ALERTS_PER_REQUEST])
        return bool(events)

    async def probe_endpoint(self, session: aiohttp.ClientSession) -> None:
        await self.endpoint.send_request(session, Request(self._status_url, method="GET"))

    def _build_alert(self, event: Event, now: datetime) -> dict[str, Any]:
        # Alertmanager compares endsAt with the wall clock, not with stream time.
        if event.status == "firing":
            end_time = now + timedelta(seconds=RESENDS_TO_EXPIRY * self.resend_interval)
        elif event.id in self._resolved:
            end_time = datetime.fromtimestamp(self._resolved[event.id][1], UTC)
        else:
            end_time = now
        evidence = {label.lower(): text for label, text in formatting.format_fields(event).items()}
        return {
            "labels": self._build_labels(event),
            "annotations": {"summary": event.summary, **evidence},
            "startsAt": min(event.since, now, end_time),
            "endsAt": end_time,
            "generatorURL": self.build_link(event),
        }

    def _build_labels(self, event: Event) -> dict[str, str]:
        """The label set includes the id, so an old resolution cannot resolve a newer alert."""
        return {
            **{_format_label_name(name): value for name, value in event.get_labels().items()},
            "alertname": "SensorAlert",
            **self.settings.labels,
            "asset": event.asset,
            **({"channel": event.channel} if event.channel else {}),
            "kind": event.kind,
            "severity": event.severity,
            "alert_id": event.id,
        }


def _format_label_name(name: str) -> str:
    """Return an asset label's name in Prometheus' syntax, and distinct from OWN_LABELS."""
    escaped = re.sub(r"[^a-zA-Z0-9_]", lambda match: f"u{ord(match[0]):04x}", name)
    return f"asset_{escaped}" if escaped in OWN_LABELS or escaped[0].isdigit() else escaped
