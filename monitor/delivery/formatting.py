"""Human-readable text for an event, shared by all receivers."""

from collections.abc import Sequence
from datetime import UTC, datetime

from monitor.model.events import Event

MAX_LISTED_CHANNELS = 5
MAX_DIGEST_LINES = 10


class GroupEvent(Event, frozen=True, kw_only=True):
    """Several silences as one event. Its `asset` is their count."""

    shared: str


def format_subject(event: Event) -> str:
    return f"{event.asset} / {event.channel}" if event.channel else event.asset


def format_title(event: Event) -> str:
    state = "Resolved" if event.status == "resolved" else event.severity.capitalize()
    return f"{state}: {format_subject(event)} ({event.kind})"


def format_fields(event: Event) -> dict[str, str]:
    """Return the event's evidence as text, by label."""
    neighbours = [
        f"{neighbour.channel} (r {neighbour.reference:.2f} -> {neighbour.test:.2f})"
        for neighbour in event.neighbours
    ]
    channels = [
        f"{contribution.channel} ({contribution.share:.0%})" for contribution in event.channels
    ]
    unit = event.unit if isinstance(event.unit, str) else ""
    lines = {
        "Observed": _format_number(event.observed, unit),
        "Expected": _format_number(event.expected, unit),
        "Score": f"{event.score:.3g} against a limit of {event.threshold:.3g} ({event.detector})",
        "Neighbours": ", ".join(neighbours[:MAX_LISTED_CHANNELS]),
        "Channels": ", ".join(channels[:MAX_LISTED_CHANNELS]),
        "In common": event.shared if isinstance(event, GroupEvent) else "",
        "Since": _format_time(event.since),
        "Ended": _format_resolution(event) if event.status == "resolved" else "",
    }
    if event.kind == "monitor" or isinstance(event, GroupEvent):
        del lines["Score"]
    return {label: text for label, text in lines.items() if text}


def format_digest(resolved: Sequence[Event]) -> tuple[str, list[str]]:
    """Return a title and lines that summarize several resolutions."""
    lines = [
        f"{format_subject(event)} ({event.kind}): {_format_resolution(event)}"
        for event in resolved[-MAX_DIGEST_LINES:]
    ]
    if len(resolved) > len(lines):
        lines.append(f"and {len(resolved) - len(lines)} before these")
    return f"Resolved: {len(resolved)} alerts", lines


def truncate_text(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _format_resolution(event: Event) -> str:
    return f"{_format_time(event.time)}, {(event.resolution or 'resolved').replace('_', ' ')}"


def _format_time(timestamp: datetime) -> str:
    return f"{timestamp.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def _format_number(value: float | None, unit: str) -> str:
    return "" if value is None else f"{value:.6g} {unit}".rstrip()
