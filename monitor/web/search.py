"""The search texts and sort orders of the status page's lists."""

from collections.abc import Mapping

import numpy as np

from monitor.config.names import get_natural_sort_key
from monitor.model.alerts import AlertRecord
from monitor.model.events import Event
from monitor.model.snapshot import AssetSnapshot
from monitor.reports.formatting import RESOLUTIONS

RESOLVED_TEXTS = {name: f"resolved {name or ''} {text}" for name, text in RESOLUTIONS.items()}


def find_peak(snapshot: AssetSnapshot) -> tuple[str, float] | None:
    """Return the channel with the highest recent score over limit."""
    ratios = snapshot.peak_ratio
    if np.isnan(ratios).all():
        return None
    index = int(np.nanargmax(ratios))
    return snapshot.channels[index], float(ratios[index])


def sort_channels(
    snapshot: AssetSnapshot, alerts_by_channel: Mapping[str | None, Event], sort: str | None
) -> list[int]:
    """The default order does not depend on the scores, so it is stable between updates."""
    if sort in ("ratio", "e_score"):
        scores = snapshot.peak_ratio if sort == "ratio" else snapshot.e_score
        return list(np.argsort(-scores, kind="stable"))
    names = snapshot.channels
    return sorted(
        range(len(names)),
        key=lambda index: (
            names[index] not in alerts_by_channel,
            get_natural_sort_key(names[index]),
        ),
    )


def match_channels(snapshot: AssetSnapshot, search: str) -> list[str]:
    """Return the channels that contain a word of `search` which the asset's name does not."""
    words = [word for word in search.casefold().split() if word not in snapshot.asset.casefold()]
    channels = snapshot.channels if words else ()
    return [name for name in channels if any(word in name.casefold() for word in words)]


def get_search_text(record: AlertRecord) -> str:
    alert, resolved = record.alert, record.resolved
    channels = "\n".join(record.channels) if alert.channel is None else alert.channel
    status = RESOLVED_TEXTS[resolved.resolution] if resolved else "active firing"
    return f"{alert.asset}\n{alert.kind}\n{alert.severity}\n{channels}\n{status}"
