"""Assigns an id to each series, and groups readings by asset into a batch."""

from dataclasses import replace

import numpy as np

from monitor.config.bounds import Bounds
from monitor.decode.reasons import CODE, Reason
from monitor.decode.selection import ChannelSelector
from monitor.model.arrays import Floats, Ints, kernel
from monitor.model.readings import PackedReadings, Readings

# A series id packs an asset index and a channel index. A negative id is minus a reason code.
CHANNEL_BITS = 32
IGNORED = -255
MAX_BYTES = 2**27
BYTES_PER_ENTRY = 200


@kernel
def _group_by_asset(
    series: Ints, time: Ints, value: Floats,
    counts: Ints, ends: Ints, channels: Ints, times: Ints, values: Floats,
) -> None:  # fmt: skip
    """A stable counting sort by asset."""
    for series_id in series:
        counts[np.uint64(series_id >> CHANNEL_BITS)] += 1
    for asset in range(1, len(ends)):
        ends[asset] = ends[asset - 1] + counts[asset - 1]
    for index in range(len(series)):
        asset = series[index] >> CHANNEL_BITS
        target = np.uint64(ends[np.uint64(asset)])
        ends[np.uint64(asset)] += 1
        channels[target] = series[index] - (asset << CHANNEL_BITS)
        times[target], values[target] = time[index], value[index]


class Catalog:
    def __init__(self, bounds: Bounds, selector: ChannelSelector) -> None:
        self._bounds = bounds
        self._selector = selector
        self._indices: dict[str, tuple[int, dict[str, int]]] = {}
        self._assets: list[str] = []
        self._names: list[tuple[str, ...]] = []
        self._channel_lists: list[list[str]] = []
        self._distinct_names: dict[str, str] = {}  # So that a fleet's assets share the strings.
        self._bytes = 0

    @property
    def is_full(self) -> bool:
        return self._bytes > MAX_BYTES

    def register_series(self, asset: str, channel: str) -> int:
        if max(len(asset), len(channel)) > self._bounds.name_length:
            return -CODE[Reason.NAME_TOO_LONG]
        target = self._selector.resolve_name(asset, channel)
        if target is None:
            return IGNORED
        asset, channel = target
        if not (asset and channel):
            return -CODE[Reason.BAD_NAME]
        if asset not in self._indices:
            self._indices[asset] = len(self._assets), {}
            self._assets.append(asset)
            self._names.append(())
            self._channel_lists.append([])
            self._bytes += 2 * BYTES_PER_ENTRY + len(asset)
        asset_index, channels = self._indices[asset]
        if channel not in channels:
            channel = self._distinct_names.setdefault(channel, channel)
            channels[channel] = len(channels)
            self._channel_lists[asset_index].append(channel)
            self._names[asset_index] = ()
            self._bytes += BYTES_PER_ENTRY + len(channel)
        return asset_index << CHANNEL_BITS | channels[channel]

    def get_names(self, series: int) -> tuple[str, str]:
        asset_index, channel = divmod(series, 1 << CHANNEL_BITS)
        return self._assets[asset_index], self._channel_lists[asset_index][channel]

    def get_full_name(self, series: int) -> str:
        return "/".join(self.get_names(series))

    def build_batch(self, series: Ints, time: Ints, value: Floats) -> list[PackedReadings]:
        counts, ends = np.zeros((2, len(self._assets)), np.int64)
        columns = np.empty_like(series), np.empty_like(time), np.empty_like(value)
        _group_by_asset(series, time, value, counts, ends, *columns)
        present = counts.nonzero()[0]
        asset_indices, edges = present.tolist(), np.zeros(len(present) + 1, np.int64)
        edges[1:] = ends[present]
        names = [self._names[index] or self._get_channel_names(index) for index in asset_indices]
        assets = list(map(self._assets.__getitem__, asset_indices))
        packed, max_count = (
            PackedReadings(assets, names, edges, *columns),
            self._bounds.channels_per_asset,
        )
        if max(map(len, names), default=0) <= max_count:
            return [packed] if assets else []
        return [
            PackedReadings.from_readings(
                compact_names(item) if len(item.names) > max_count else item
            )
            for item in packed.split_by_asset()
        ]

    def _get_channel_names(self, asset_index: int) -> tuple[str, ...]:
        """Return the same tuple until the asset gains a channel, so callers can cache on it."""
        if not self._names[asset_index]:
            self._names[asset_index] = tuple(self._channel_lists[asset_index])
        return self._names[asset_index]


def compact_names(readings: Readings) -> Readings:
    """Drop the unused names, so that later stages do not process them in every batch."""
    is_used = np.bincount(readings.channel) > 0
    names = tuple(readings.names[index] for index in np.flatnonzero(is_used).tolist())
    return replace(readings, names=names, channel=(is_used.cumsum() - 1)[readings.channel])
