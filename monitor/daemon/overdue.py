"""Finds the assets that stopped reporting with a silent one, but have not timed out yet."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from monitor.delivery.silences import MIN_ONSET_TOLERANCE
from monitor.model.events import Event
from monitor.model.snapshot import AssetSnapshot
from monitor.model.times import SECOND

OVERDUE_PERIODS = 2


def find_overdue_assets(
    silence: Event,
    snapshots: Mapping[str, AssetSnapshot],
    quiet_seconds: Mapping[str, float],
    labels: Mapping[str, Mapping[str, str]],
) -> Iterator[Event]:
    """Yield a copy of `silence` for each, to which routes and mutes can be applied."""
    if silence.channel is not None or (reference := quiet_seconds.get(silence.asset)) is None:
        return
    for asset, snapshot in snapshots.items():
        seconds, period = quiet_seconds.get(asset, 0.0), snapshot.period / SECOND
        is_overdue = seconds > max(OVERDUE_PERIODS * period, reference / 2)
        is_simultaneous = abs(seconds - reference) <= period + MIN_ONSET_TOLERANCE
        if is_overdue and is_simultaneous:
            yield replace(silence, asset=asset, labels=dict(labels.get(asset, {})))
