"""The event that represents a group of silences in a chat message or a page."""

import os
import re
from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from msgspec import UNSET
from msgspec.structs import asdict, replace

from monitor.delivery.formatting import GroupEvent, format_subject
from monitor.model.events import Event
from monitor.model.text import format_count
from monitor.model.times import SECOND, format_time

MAX_LIST_LENGTH = 1200  # Characters. Two lists must fit in a Slack section.
MIN_PREFIX_LENGTH = 2


def get_onset(event: Event) -> float:
    """Return the Unix time of a silent asset's last reading. Its `threshold` is the timeout."""
    return event.since.timestamp() - event.threshold


def build_group_event(group_id: str, events: Sequence[Event], others: Sequence[Event]) -> Event:
    """`others` are overdue if `events` are firing, and still silent if they are resolved."""
    first, is_firing = events[0], events[0].status == "firing"
    if len(events) == 1 and not others:
        return replace(first, id=group_id)
    noun = "channel" if any(event.channel for event in events) else "asset"
    subject = format_count(len(events), noun)
    onset = format_time(int(max(map(get_onset, events)) * SECOND))
    if is_firing:
        sentences = [f"No readings since {onset} UTC from {subject}"]
    elif all(event.resolution == "recovered" for event in events):
        sentences = [f"Readings arrive again from {subject}"]
    else:
        recovered_count = sum(event.resolution == "recovered" for event in events)
        sentences = [f"The alerts on {subject} have ended, {recovered_count:,} of them by recovery"]
    sentences[0] += f": {_format_subjects(events)}"
    if others:
        sentences.append(
            f"{'Also overdue' if is_firing else 'Still silent'}: {_format_subjects(others)}"
        )
    changes: dict[str, Any] = {
        "id": group_id,
        "asset": subject if len(events) > 1 else format_subject(first),
        "channel": None,
        "channels": (),
        "labels": UNSET,
        "since": min(event.since for event in events),
        "time": max(event.time for event in events),
        "summary": ". ".join(sentences) + ".",
    }
    return GroupEvent(**asdict(first) | changes, shared=_describe_shared([*events, *others]))


def _format_subjects(events: Sequence[Event]) -> str:
    names = sorted(map(format_subject, events))
    count = max(bisect(list(accumulate(len(name) + 2 for name in names)), MAX_LIST_LENGTH), 1)
    suffix = f" and {len(names) - count:,} more" if count < len(names) else ""
    return ", ".join(names[:count]) + suffix


def _describe_shared(events: Sequence[Event]) -> str:
    """Return the labels and the name prefix that all of `events` have."""
    labels = set.intersection(*(set(event.get_labels().items()) for event in events))
    parts = [f"{name} = {value}" for name, value in sorted(labels)]
    assets = sorted({event.asset for event in events})
    prefix = re.sub(r"\d+$", "", os.path.commonprefix(assets))  # noqa: RUF071
    if len(assets) == 1:
        parts.append(f"the asset {assets[0]}")
    elif len(prefix) >= MIN_PREFIX_LENGTH:
        parts.append(f"names that start with {prefix}")
    return "; ".join(parts) or "only the time; check a gateway or network that they use"
