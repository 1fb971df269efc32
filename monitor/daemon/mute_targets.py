"""Expands a mute or an unmute into one action per target, and into its effects on training."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec.structs import replace

from monitor.config.globs import matches_glob
from monitor.model.actions import ExcludePeriod, Mute, Unmute
from monitor.model.errors import InputError
from monitor.model.snapshot import AssetSnapshot

MAX_TARGETS = 10_000


def expand_globs(
    action: Mute | Unmute, snapshots: Mapping[str, AssetSnapshot]
) -> list[Mute | Unmute]:
    """Return one action for each matching asset or channel. An exact name is never a glob."""
    actions: list[Mute | Unmute] = []
    for asset in _select_names(list(snapshots), action.asset):
        if action.channel is None:
            actions.append(replace(action, asset=asset))
        else:
            channels = _select_names(snapshots[asset].channels, action.channel)
            actions += (replace(action, asset=asset, channel=name) for name in channels)
    if len(actions) > MAX_TARGETS:
        raise InputError(f"the globs match over {MAX_TARGETS:,} targets; omit the channel")
    return actions


def list_exclusions(
    actions: Sequence[Mute | Unmute], ended: Sequence[Mute], now: datetime
) -> list[ExcludePeriod]:
    """Return the changes to training. The exclusions of the `ended` mutes stop at `now`."""
    ends: dict[tuple[str, str | None, datetime], datetime] = {}
    for mute in ended:
        if mute.exclude_from_training and isinstance(mute.since, datetime):
            ends[mute.asset, mute.channel, mute.since] = max(mute.since, now)
    for action in actions:
        if isinstance(action.since, datetime):
            key = action.asset, action.channel, action.since
            if isinstance(action, Unmute):
                ends[key] = action.since
            elif action.exclude_from_training:
                ends[key] = action.until
    channels = defaultdict(list)
    for (asset, channel, since), until in ends.items():
        channels[asset, since, until].append(channel)
    return [
        ExcludePeriod(asset=asset, channels=tuple(names), since=since, until=until)
        for (asset, since, until), names in channels.items()
    ]


def _select_names(names: Sequence[str], pattern: str) -> list[str]:
    return (
        [pattern] if pattern in names else [name for name in names if matches_glob(name, pattern)]
    )
