"""Adds the asset labels and units of `channels.map` to events and worklist entries."""

from collections.abc import Iterable

from msgspec import UNSET
from msgspec.structs import replace

from monitor.config.tag_map import TagMap
from monitor.model.events import Event
from monitor.model.worklist import WorklistEntry


def annotate_events(events: Iterable[Event], tag_map: TagMap | None) -> list[Event]:
    if tag_map is None:
        return list(events)
    return [
        replace(
            event,
            labels=tag_map.labels.get(event.asset, UNSET),
            unit=tag_map.units.get((event.asset, event.channel or ""), UNSET),
        )
        for event in events
    ]


def annotate_entries(entries: list[WorklistEntry], tag_map: TagMap | None) -> list[WorklistEntry]:
    if tag_map is None:
        return entries
    return [
        replace(item, unit=tag_map.units.get((item.asset, item.channel), "")) for item in entries
    ]
