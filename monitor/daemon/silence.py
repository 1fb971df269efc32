"""Measures, per asset, how long no reading has been accepted. No I/O and no clock.

`connected_time` advances only while Kafka responds, so an outage neither counts as silence nor
resets it. An asset is known to be quiet only up to the watermark of its own partitions, so lag
or an open transaction delays the timers of those partitions and no others.
"""

import math
from collections.abc import Collection, Iterable, Mapping

from monitor.sources.kafka.merge import Merge, Partition


class SilenceTimers:
    def __init__(self) -> None:
        self.connected_time = 0.0
        self.last_reading: dict[str, float] = {}  # A connected time, by asset.
        self.quiet_seconds: dict[str, float] = {}  # As of the latest `measure_quiet_times`.

    def start_timers(self, assets: Iterable[str]) -> None:
        for asset in assets:
            self.last_reading.setdefault(asset, self.connected_time)

    def reset_timers(self, assets: Iterable[str]) -> None:
        timers = dict.fromkeys(assets, self.connected_time)
        self.last_reading |= timers
        for asset in self.quiet_seconds.keys() & timers.keys():
            del self.quiet_seconds[asset]

    def restore(self, asset: str, quiet_seconds: float) -> None:
        self.last_reading[asset] = self.connected_time - quiet_seconds
        self.quiet_seconds[asset] = quiet_seconds

    def drop_timer(self, asset: str) -> None:
        self.last_reading.pop(asset, None)
        self.quiet_seconds.pop(asset, None)

    def measure_quiet_times(self, watermarks: Mapping[str, float]) -> dict[str, float]:
        """Return the quiet time of each asset that has had no reading for a second or more."""
        quiet = {
            asset: seconds
            for asset, watermark in watermarks.items()
            if (seconds := watermark - self.last_reading.get(asset, math.inf)) >= 1
        }
        self.quiet_seconds |= quiet
        return quiet


def compute_asset_watermarks(
    merge: Merge, watermarks: Mapping[Partition, float], blocking: Collection[Partition]
) -> dict[str, float]:
    """Return the connected time up to which each asset's readings have all been scored.

    The merge may hold any asset's readings for the `blocking` partitions.
    """
    overall = min(watermarks.values(), default=-math.inf)
    by_asset: dict[str, float] = {}
    for partitions, assets in merge.group_assets().items():
        own = (watermarks[partition] for partition in partitions if partition in watermarks)
        by_asset |= dict.fromkeys(assets, min(own, default=overall))
    for asset in merge.waiting_assets if blocking else ():
        del by_asset[asset]
    return by_asset
