"""A Teams Workflows webhook. Users' text goes in TextRuns, which are not read as Markdown."""

from collections.abc import Sequence
from typing import Any

from monitor.delivery import formatting
from monitor.delivery.receivers.base import ChatSender
from monitor.model.events import Event

# A card over about 28 KB is accepted and then lost. These keep the largest well under that.
MAX_LINE_LENGTH = 250
MAX_SUMMARY_LENGTH = 2600
COLOURS = {"critical": "Attention", "warning": "Warning", "info": "Default"}


class Teams(ChatSender):
    def build_body(self, events: Sequence[Event]) -> Any:
        event = events[-1]
        if len(events) > 1:
            title, lines = formatting.format_digest(events)
            paragraphs = [_build_paragraph(_build_text_run(line)) for line in lines]
        else:
            title = formatting.format_title(event)
            paragraphs = [_build_paragraph(_build_text_run(event.summary, MAX_SUMMARY_LENGTH))] + [
                _build_paragraph(
                    _build_text_run(f"{label}: ", weight="Bolder"), _build_text_run(value)
                )
                for label, value in formatting.format_fields(event).items()
            ]
        colour = "Good" if event.status == "resolved" else COLOURS[event.severity]
        heading = _build_paragraph(
            _build_text_run(title, weight="Bolder", size="Medium", color=colour)
        )
        link = {
            "type": "Action.OpenUrl",
            "title": "See the evidence",
            "url": self.build_link(event),
        }
        card = {
            "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
            "type": "AdaptiveCard",
            "version": "1.2",
            "body": [heading, *paragraphs],
            "actions": [link],
            "msteams": {"width": "Full"},
        }
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        return {"type": "message", "attachments": [attachment]}


def _build_paragraph(*runs: dict[str, str]) -> dict[str, Any]:
    return {"type": "RichTextBlock", "inlines": runs}


def _build_text_run(text: str, length: int = MAX_LINE_LENGTH, **style: str) -> dict[str, str]:
    return {"type": "TextRun", "text": formatting.truncate_text(text, length), **style}
