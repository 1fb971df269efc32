"""The plain webhook: each event as JSON, signed as https://www.standardwebhooks.com describes."""

import base64
import hmac
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from monitor.config.delivery import WebhookReceiver
from monitor.config.http import HttpSettings
from monitor.config.links import build_alert_url
from monitor.delivery.http import Request
from monitor.delivery.receivers.base import Sender
from monitor.model.events import Event


def build_event_body(event: Event, settings: HttpSettings) -> dict[str, Any]:
    body: dict[str, Any] = msgspec.to_builtins(event)
    return body | {"link": build_alert_url(settings, event)}


class Webhook(Sender):
    settings: WebhookReceiver

    def build_body(self, events: Sequence[Event]) -> Any:
        (event,) = events
        return build_event_body(event, self.http_settings)

    def build_request(self, events: Sequence[Event]) -> Request:
        request = super().build_request(events)
        # Receivers de-duplicate on this id, so an alert's two events must differ in it.
        message_id = f"{events[0].id}-{events[0].status}"
        timestamp = str(int(time.time()))
        headers = {"webhook-id": message_id, "webhook-timestamp": timestamp}
        signed = f"{message_id}.{timestamp}.".encode() + (request.body or b"")
        if keys := self.settings.get_signing_keys():
            headers["webhook-signature"] = " ".join(_compute_signature(key, signed) for key in keys)
        return replace(request, headers=headers)


def _compute_signature(key: bytes, content: bytes) -> str:
    return "v1," + base64.b64encode(hmac.digest(key, content, "sha256")).decode()
