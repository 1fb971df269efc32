"""PagerDuty's Events API v2. The alert's id is the dedup key, so a retry is idempotent."""

from collections.abc import Sequence
from typing import Any

from monitor.config.delivery import PagerDutyReceiver
from monitor.delivery import formatting
from monitor.delivery.receivers.base import Sender
from monitor.model.events import Event

# https://developer.pagerduty.com/docs/events-api-v2-overview
MAX_SUMMARY_LENGTH = 1024


class PagerDuty(Sender):
    settings: PagerDutyReceiver

    def build_body(self, events: Sequence[Event]) -> Any:
        (event,) = events
        identity = {
            "routing_key": self.settings.routing_key.get_value().strip(),
            "dedup_key": event.id,
        }
        if event.status == "resolved":
            return identity | {"event_action": "resolve"}
        details = formatting.format_fields(event)
        if len(event.summary) > MAX_SUMMARY_LENGTH // 2:  # It may be truncated below.
            details["Summary"] = event.summary
        payload = {
            "summary": formatting.truncate_text(
                f"{event.asset}: {event.summary}", MAX_SUMMARY_LENGTH
            ),
            "source": event.asset,
            "severity": event.severity,
            "timestamp": event.time,
            "class": event.kind,
            "custom_details": details,
            **({"component": event.channel} if event.channel else {}),
        }
        return identity | {
            "event_action": "trigger",
            "payload": payload,
            "client": "sensor-monitor",
            "client_url": self.build_link(event),
            "links": [{"href": self.build_link(event), "text": "See the evidence"}],
        }
