"""Applies `channels:` from the config: include, exclude, map, group and sentinels."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from monitor.config.channels import ChannelSettings
from monitor.config.globs import GlobSet
from monitor.decode.reasons import Reason
from monitor.model.arrays import Flags, Floats, Ints
from monitor.model.readings import Readings

MAX_CACHED_NAMES = 250_000

# An asset, its names, and the index among them of each old name (-1 if it is routed elsewhere).
Route = tuple[str, tuple[str, ...], Ints]


class ChannelSelector:
    """Decoders call `resolve_name` and `is_sentinel`. Other sources call `select_channels`."""

    def __init__(self, settings: ChannelSettings) -> None:
        self.rejected: Counter[str] = Counter()
        # The patterns that have matched a name, by key under `channels`.
        self.matched: dict[str, set[str]] = {"include": set(), "exclude": set(), "group": set()}
        self.has_input = False
        self._include = GlobSet(settings.include)
        self._exclude = GlobSet(settings.exclude)
        self._targets = settings.map.targets if settings.map else {}
        self._groups = [(re.compile(group.match), group) for group in settings.group]
        # A sentinel such as -999.9 is often rounded to a 32-bit float in transit.
        with np.errstate(over="ignore"):
            narrowed = np.array(settings.sentinels, np.float32)
        self.sentinels = np.union1d(settings.sentinels, narrowed)
        self._routes: dict[tuple[str, tuple[str, ...]], list[Route]] = {}
        self._cached_name_count = 0

    def resolve_name(self, asset: str, channel: str) -> tuple[str, str] | None:
        """Return the asset and channel after grouping, or None if the channel is not monitored."""
        full_name, self.has_input = f"{asset}/{channel}", True
        included = self._include.find_matches(channel, full_name)
        excluded = self._exclude.find_matches(channel, full_name)
        self.matched["include"] |= included
        self.matched["exclude"] |= excluded
        if excluded or (self._include and not included):
            return None
        if target := self._targets.get(full_name) or self._targets.get(channel):
            return target
        for pattern, group in self._groups:
            if match := pattern.fullmatch(full_name):
                self.matched["group"].add(group.match)
                name = match.expand(group.channel) if group.channel else channel
                return match.expand(group.asset), name
        return asset, channel

    def is_sentinel(self, values: Floats) -> Flags:
        return np.isin(values, self.sentinels)

    def select_channels(self, batch: list[Readings]) -> list[Readings]:
        self.has_input |= bool(batch)
        if self._include or self._exclude or self._groups or self._targets:
            parts = defaultdict(list)
            for readings in batch:
                for part in self._route_readings(readings):
                    parts[part.asset].append((readings.asset, part))
            batch = [
                merged
                for source_parts in parts.values()
                for merged in _interleave_by_time(source_parts)
            ]
        return (
            [self._mask_sentinels(readings) for readings in batch] if len(self.sentinels) else batch
        )

    def _mask_sentinels(self, readings: Readings) -> Readings:
        is_sentinel = self.is_sentinel(readings.value)
        if not is_sentinel.any():
            return readings
        self.rejected[Reason.SENTINEL] += int(is_sentinel.sum())
        return replace(readings, value=np.where(is_sentinel, np.nan, readings.value))

    def _route_readings(self, readings: Readings) -> Iterator[Readings]:
        key = readings.asset, readings.names
        if key not in self._routes:
            if self._cached_name_count > MAX_CACHED_NAMES:
                self._routes, self._cached_name_count = {}, 0
            self._routes[key] = self._build_routes(*key)
            self._cached_name_count += len(readings.names) + 1
        for asset, names, new_index in self._routes[key]:
            channel = new_index[readings.channel]
            is_kept = channel >= 0
            if is_kept.any():
                yield Readings(asset, names, channel, readings.time, readings.value).select_indexes(
                    is_kept
                )

    def _build_routes(self, asset: str, names: tuple[str, ...]) -> list[Route]:
        targets: dict[str, tuple[dict[str, int], Ints]] = defaultdict(
            lambda: ({}, np.full(len(names), -1))
        )
        for index, name in enumerate(names):
            if resolved := self.resolve_name(asset, name):
                indices, new_index = targets[resolved[0]]
                new_index[index] = indices.setdefault(resolved[1], len(indices))
        return [(target, tuple(indices), index) for target, (indices, index) in targets.items()]


def concatenate_readings(parts: Sequence[Readings]) -> Readings:
    """Concatenate one asset's readings, under the union of their names."""
    if len(parts) == 1:
        return parts[0]
    names, channels = parts[0].names, [part.channel for part in parts]
    if any(part.names != names for part in parts):
        names = tuple(dict.fromkeys(name for part in parts for name in part.names))
        index = {name: number for number, name in enumerate(names)}
        channels = [np.array([index[name] for name in part.names])[part.channel] for part in parts]
    times = np.concatenate([part.time for part in parts])
    values = np.concatenate([part.value for part in parts])
    return Readings(parts[0].asset, names, np.concatenate(channels), times, values)


def _interleave_by_time(source_parts: list[tuple[str, Readings]]) -> list[Readings]:
    """Interleave parts from different source assets, or one would make the others late."""
    parts = [part for _, part in source_parts]
    if len({source for source, _ in source_parts}) == 1:
        return parts
    latest_times = np.concatenate([np.maximum.accumulate(part.time) for part in parts])
    return [concatenate_readings(parts).select_indexes(np.argsort(latest_times, kind="stable"))]
