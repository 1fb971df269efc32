"""A Slack incoming webhook. Users' text goes in plain_text objects, where nothing is markup."""

import html
from collections.abc import Sequence
from typing import Any

from monitor.delivery import formatting
from monitor.delivery.receivers.base import ChatSender
from monitor.model.events import Event

# https://api.slack.com/reference/block-kit/blocks
MAX_HEADER_LENGTH = 150
MAX_SECTION_LENGTH = 3000
MAX_FIELD_LENGTH = 2000
MAX_DIGEST_LINE_LENGTH = 250


class Slack(ChatSender):
    def build_body(self, events: Sequence[Event]) -> Any:
        event = events[-1]
        if len(events) > 1:
            title, lines = formatting.format_digest(events)
            text = "\n".join(
                formatting.truncate_text(line, MAX_DIGEST_LINE_LENGTH) for line in lines
            )
            evidence = []
        else:
            title, text = formatting.format_title(event), event.summary
            values = formatting.format_fields(event).items()
            fields = [
                _build_plain_text(f"{label}: {value}", MAX_FIELD_LENGTH) for label, value in values
            ]
            evidence = [{"type": "section", "fields": fields}]
        link = f"<{html.escape(self.build_link(event), quote=False)}|See the evidence>"
        return {
            "text": _escape_text(f"{title}\n{text}", MAX_SECTION_LENGTH),  # The push notification.
            "mrkdwn": False,
            "blocks": [
                {"type": "header", "text": _build_plain_text(title, MAX_HEADER_LENGTH)},
                {"type": "section", "text": _build_plain_text(text, MAX_SECTION_LENGTH)},
                *evidence,
                {"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": True}},
            ],
        }


def _build_plain_text(text: str, length: int) -> dict[str, Any]:
    return {"type": "plain_text", "text": _escape_text(text, length), "emoji": False}


def _escape_text(text: str, length: int) -> str:
    """Escape &, < and >, and truncate to `length` without splitting an entity."""
    escaped = html.escape(text, quote=False)
    if len(escaped) <= length:
        return escaped
    kept = escaped[: length - 1]
    if kept.rfind("&") > kept.rfind(";"):
        kept = kept[: kept.rfind("&")]
    return kept + "…"
