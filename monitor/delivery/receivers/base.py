"""A sender formats events and makes one HTTP attempt. Queueing and retries are the worker's."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import aiohttp
import msgspec

from monitor.config.delivery import BaseReceiver
from monitor.config.http import HttpSettings
from monitor.config.links import build_alert_url, build_page_link, get_public_url
from monitor.delivery.formatting import GroupEvent
from monitor.delivery.http import Endpoint, Request
from monitor.delivery.notifications import PendingNotification
from monitor.model.events import Event

MAX_CONCURRENT_REQUESTS = 8
MAX_SCANNED_NOTIFICATIONS = 256


class Sender(ABC):
    min_interval = 0.0  # Seconds between two rounds of messages.
    resend_interval = 0.0  # Seconds between calls of `resend_active_alerts`; 0 disables them.

    def __init__(self, settings: BaseReceiver, http_settings: HttpSettings) -> None:
        self.settings = settings
        self.http_settings = http_settings
        self.endpoint = Endpoint(settings)
        self.url = self.endpoint.url

    @abstractmethod
    def build_body(self, events: Sequence[Event]) -> Any:
        """Return the JSON document for one group from `group_notifications`."""

    def group_notifications(
        self, notifications: Iterable[PendingNotification]
    ) -> list[list[PendingNotification]]:
        """Return the messages to send concurrently: one event each, at most one per asset."""
        first_by_asset: dict[str, list[PendingNotification]] = {}
        for notification in islice(notifications, MAX_SCANNED_NOTIFICATIONS):
            first_by_asset.setdefault(notification.event.asset, [notification])
        return list(first_by_asset.values())[:MAX_CONCURRENT_REQUESTS]

    def build_request(self, events: Sequence[Event]) -> Request:
        return Request(self.url, msgspec.json.encode(self.build_body(events)))

    async def send_events(self, session: aiohttp.ClientSession, events: Sequence[Event]) -> None:
        await self.endpoint.send_request(session, self.build_request(events))

    async def resend_active_alerts(
        self, session: aiohttp.ClientSession, active: Sequence[Event]
    ) -> bool:
        """Resend alerts to a service that expires them. Returns whether any were sent."""
        return False

    async def probe_endpoint(self, session: aiohttp.ClientSession) -> None:
        """Test the host's root URL, because any request to the real URL may trigger it."""
        root = Request(self.url.origin(), method="HEAD", accept_any_status=True)
        await self.endpoint.send_request(session, root)

    def build_link(self, event: Event) -> str:
        if isinstance(event, GroupEvent):
            return get_public_url(self.http_settings) + build_page_link("alerts", kind=event.kind)
        return build_alert_url(self.http_settings, event)


class ChatSender(Sender):
    """Sends one message per second, and combines consecutive resolutions into a digest."""

    min_interval = 1.0
    MIN_DIGEST_SIZE = 4

    def group_notifications(
        self, notifications: Iterable[PendingNotification]
    ) -> list[list[PendingNotification]]:
        waiting = list(notifications)
        resolved = [
            notification for notification in waiting if notification.event.status == "resolved"
        ]
        if len(resolved) >= self.MIN_DIGEST_SIZE and resolved[0] is waiting[0]:
            return [resolved]
        return [waiting[:1]] if waiting else []
