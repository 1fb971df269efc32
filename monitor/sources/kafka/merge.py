"""Restores the time order of each asset's readings from several partitions.

In a backlog, one fetch holds minutes of one partition, so the asset's readings in another partition
would all be late. An asset therefore has a *lane* per partition, and a reading is released once no
lagging partition can still deliver an earlier one. Order within a lane never changes.

Live readings of one time also arrive a moment apart. Blocks carry a `sequence`, and wait until the
caller declares it settled, or until a settled block of the asset has a later time.
"""

import math
from collections import Counter, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median_low

import numpy as np

from monitor.decode.selection import concatenate_readings
from monitor.model.arrays import Ints
from monitor.model.readings import PackedReadings, Readings
from monitor.model.state import State
from monitor.sources.kafka.interleave import EARLIEST, LATEST, interleave_lanes

Partition = tuple[str, int]

MAX_HELD_READINGS = 500_000  # Per partition.
# The limit of a merge that cannot pause its input, as a multiple of MAX_HELD_READINGS.
OVERFLOW_FACTOR = 16
FRONTIER_SAMPLE_SIZE = 15
TAIL_READINGS = 4096


def describe_partition(partition: Partition) -> str:
    return f"partition {partition[1]} of {partition[0]}"


def _get_end_time(times: Ints) -> int:
    """Return the earlier of a block's last two distinct times, in case the last is wrong."""
    last = times.item(-1)
    if times.item(0) == last:
        return int(last)
    # A backlog's block is long, and its last time rarely covers this many readings.
    times = times[-TAIL_READINGS:] if times.item(-min(TAIL_READINGS, len(times))) != last else times
    return int(min(last, times[np.flatnonzero(times != last)[-1]]))


def compute_frontier(batch: Sequence[Readings]) -> int:
    """Estimate the event time that a partition has reached, from its latest fetch."""
    return median_low(_get_end_time(readings.time) for readings in batch[-FRONTIER_SAMPLE_SIZE:])


@dataclass(slots=True)
class _AssetLanes:
    lanes: dict[Partition, list[Readings]] = field(default_factory=dict)
    clock: int = EARLIEST
    unsettled: deque[tuple[float, int]] | None = None  # Each block's sequence and last time.
    settled_time: int = EARLIEST


class Merge:
    def __init__(self, *, can_pause: bool = True) -> None:
        """With `can_pause`, the caller pauses the partitions in `get_full_partitions`."""
        self.held_counts = Counter[Partition]()  # Has a key for the partition of every lane.
        self.waiting_assets: dict[str, _AssetLanes] = {}  # The assets that have held readings.
        self.frontiers: dict[Partition, int] = {}
        self.has_overflowed = False  # Readings were released early. The caller resets it.
        self._can_pause = can_pause
        self._needs_ordering = False  # Whether a waiting asset may have unsettled blocks.
        self._assets: dict[str, _AssetLanes] = {}
        self._groups: dict[tuple[Partition, ...], dict[str, None]] | None = (
            None  # See `group_assets`.
        )
        self._live_assets: set[str] = set()  # Each has had a reading that was not in a backlog.
        # The assets in each partition's latest fetch.
        self._recent_assets: dict[Partition, set[str]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._assets

    def add_batch(
        self,
        partition: Partition,
        batch: Sequence[Readings],
        sequence: float = 0,
        *,
        is_live: bool = True,
    ) -> None:
        assets, names, reading_count = self._assets, set(), 0
        for readings in batch:
            name = readings.asset
            asset = assets.get(name)
            if asset is None or partition not in asset.lanes:
                asset = self._add_lane(name, partition)
            asset.lanes[partition].append(readings)
            self.waiting_assets[name] = asset
            names.add(name)
            reading_count += len(readings.time)
            if len(asset.lanes) > 1 or not self._can_pause:
                asset.unsettled = asset.unsettled or deque()
                asset.unsettled.append((sequence, int(readings.time[-1])))
                self._needs_ordering = True
        self.held_counts[partition] += reading_count
        self._recent_assets[partition] = names
        if is_live:
            self._live_assets |= names

    def try_bypass(self, batches: Sequence[tuple[Partition, PackedReadings]]) -> bool:
        """Return whether live `batches` can be scored at once, in place of `add_batch`.

        That is so if each asset has only ever had this lane, and holds no readings.
        """
        groups = self.group_assets()
        for partition, packed in batches:
            is_sole_lane = all(map(groups.get((partition,), {}).__contains__, packed.assets))
            if not (is_sole_lane and self.waiting_assets.keys().isdisjoint(packed.assets)):
                return False
        for partition, packed in batches:
            self._recent_assets[partition] = names = set(packed.assets)
            self._live_assets |= names
            edges = packed.edges[-FRONTIER_SAMPLE_SIZE - 1 :].tolist()
            times = map(packed.time.__getitem__, map(slice, edges, edges[1:]))
            self.frontiers[partition] = median_low(map(_get_end_time, times))
        return True

    def _add_lane(self, name: str, partition: Partition) -> _AssetLanes:
        asset, self._groups = self._assets.setdefault(name, _AssetLanes()), None
        asset.lanes.setdefault(partition, [])
        return asset

    def get_full_partitions(self) -> set[Partition]:
        limit = MAX_HELD_READINGS * (1 if self._can_pause else OVERFLOW_FACTOR)
        return {partition for partition, count in self.held_counts.items() if count > limit}

    def release_readings(
        self,
        lagging: Collection[Partition] = (),
        settled_sequence: float = math.inf,
        *,
        stalled: Collection[Partition] = (),
        excluded: Collection[str] = (),
    ) -> list[Readings]:
        """Return the readings that may be scored.

        An asset waits while it has a lane in a `stalled` partition, or is in `excluded`.
        """
        if not (lagging or stalled or excluded or self._needs_ordering):
            return self._release_all()
        names = [name for name in self.waiting_assets if name not in excluded]
        unblocked = names
        if stalled:
            unblocked = [
                name for name in names if self.waiting_assets[name].lanes.keys().isdisjoint(stalled)
            ]
        frontiers = {partition: self.frontiers.get(partition, EARLIEST) for partition in lagging}
        batch = self._release_assets(unblocked, frontiers, lagging, settled_sequence)
        # Clocks that disagree can fill every lagging partition while it waits for the others.
        for awaited in (lagging, ()):
            full = self.get_full_partitions()
            if full and not self._can_pause:
                self.has_overflowed = True
                batch += self._release_assets(names, {}, awaited)
            elif lagging and full.issuperset(lagging):
                batch += self._release_assets(unblocked, {}, awaited, settled_sequence)
        self._needs_ordering &= bool(self.waiting_assets)
        return batch

    def _release_all(self) -> list[Readings]:
        """The usual case of a live fleet, in which each asset has one lane and nothing waits."""
        batch: list[Readings] = []
        for asset in self.waiting_assets.values():
            for blocks in asset.lanes.values():
                batch += blocks
                blocks.clear()
        self.waiting_assets.clear()
        self.held_counts = Counter(dict.fromkeys(self.held_counts, 0))
        return batch

    def _release_assets(
        self,
        names: Iterable[str],
        frontiers: Mapping[Partition, int],
        lagging: Collection[Partition],
        settled_sequence: float = math.inf,
    ) -> list[Readings]:
        batch: list[Readings] = []
        recent = self._recent_assets
        for name in names:
            asset = self.waiting_assets.get(name)
            if asset is None:
                continue
            horizon = (
                self._advance_settled_time(asset, settled_sequence) if asset.unsettled else LATEST
            )
            if horizon == EARLIEST:
                continue
            # A partition whose latest fetch lacked the asset may deliver it from its frontier on.
            for partition, frontier in frontiers.items():
                if frontier < horizon and name not in recent.get(partition, ()):
                    horizon = frontier
            if len(asset.lanes) == 1:
                batch += self._release_blocks(asset, horizon)
            else:
                awaited = [
                    partition in lagging and name in recent.get(partition, ())
                    for partition in asset.lanes
                ]
                batch += self._release_interleaved(asset, horizon, awaited)
            if not (lagging and asset.unsettled):
                asset.settled_time = EARLIEST
            if not any(asset.lanes.values()):
                del self.waiting_assets[name]
                asset.unsettled = None
        return batch

    @staticmethod
    def _advance_settled_time(asset: _AssetLanes, settled_sequence: float) -> int:
        """Return the event time up to which the asset's readings have settled."""
        while asset.unsettled and asset.unsettled[0][0] <= settled_sequence:
            asset.settled_time = max(asset.settled_time, asset.unsettled.popleft()[1])
        return asset.settled_time if asset.unsettled else LATEST

    def _release_blocks(self, asset: _AssetLanes, horizon: int) -> list[Readings]:
        """The usual case of an asset with one lane, which needs no copy."""
        [(partition, blocks)] = asset.lanes.items()
        ready = []
        while blocks and (horizon == LATEST or _get_end_time(blocks[0].time) <= horizon):
            ready.append(blocks.pop(0))
            self.held_counts[partition] -= ready[-1].value.size
        return ready

    def _release_interleaved(
        self, asset: _AssetLanes, horizon: int, awaited: list[bool]
    ) -> list[Readings]:
        sizes = [sum(map(len, blocks)) for blocks in asset.lanes.values()]
        if any(is_awaited and not size for is_awaited, size in zip(awaited, sizes, strict=True)):
            return []
        stops = np.cumsum(sizes)
        heads = stops - sizes
        readings = concatenate_readings([block for lane in asset.lanes.values() for block in lane])
        order = np.empty(len(readings), np.int64)
        count, asset.clock = interleave_lanes(
            readings.time, heads, stops, np.array(awaited), asset.clock, horizon, order
        )
        bounds = zip(asset.lanes, sizes, heads.tolist(), stops.tolist(), strict=True)
        for partition, size, head, stop in bounds:
            asset.lanes[partition] = (
                [readings.select_indexes(slice(head, stop))] if head < stop else []
            )
            self.held_counts[partition] -= size - (stop - head)
        return [readings.select_indexes(order[:count])] if count else []

    def get_partitions(self) -> dict[str, tuple[Partition, ...]]:
        """Return the partitions that each asset has been seen on."""
        return {name: tuple(asset.lanes) for name, asset in self._assets.items()}

    def group_assets(self) -> Mapping[tuple[Partition, ...], Mapping[str, None]]:
        """Return the inverse of `get_partitions`. It is cached, as each second needs it."""
        if self._groups is None:
            self._groups = {}
            for name, partitions in self.get_partitions().items():
                self._groups.setdefault(partitions, {})[name] = None
        return self._groups

    def is_live(self, name: str) -> bool:
        return name in self._live_assets

    def prune_assets(self, kept: Collection[str]) -> None:
        """Remove assets that the engine refused or evicted, unless they have held readings."""
        self.drop_assets(self._assets.keys() - kept - self.waiting_assets.keys())

    def drop_assets(self, names: Iterable[str]) -> None:
        for name in names:
            self._groups = None
            self._live_assets.discard(name)
            self.waiting_assets.pop(name, None)
            for partition, blocks in self._assets.pop(name, _AssetLanes()).lanes.items():
                self.held_counts[partition] -= sum(map(len, blocks))
                self._recent_assets.get(partition, set()).discard(name)

    def save(self, name: str) -> State:
        asset = self._assets.get(name, _AssetLanes())
        lanes = [
            [
                *partition,
                [[block.names, block.channel, block.time, block.value] for block in blocks],
            ]
            for partition, blocks in asset.lanes.items()
        ]
        return {"clock": asset.clock, "is_live": self.is_live(name), "lanes": lanes}

    def restore(self, name: str, state: State, sequence: float = 0) -> None:
        """Add saved readings. Two replicas may each transfer a segment of the same lane."""
        asset = self._assets.setdefault(name, _AssetLanes())
        asset.clock = state["clock"]
        if state["is_live"]:
            self._live_assets.add(name)
        self._needs_ordering, self._groups = True, None
        for topic, index, saved in state["lanes"]:
            partition = topic, index
            blocks = [Readings(name, tuple(names), *arrays) for names, *arrays in saved]
            lane = asset.lanes.setdefault(partition, [])
            older_count = sum(block.time[0] < blocks[0].time[0] for block in lane) if blocks else 0
            lane[older_count:older_count] = blocks
            self.held_counts[partition] += sum(map(len, blocks))
            self._recent_assets.setdefault(partition, set()).add(name)
            if blocks:
                self.waiting_assets[name] = asset
                asset.unsettled = asset.unsettled or deque([(sequence, EARLIEST)])
                end_time = _get_end_time(blocks[-1].time)
                self.frontiers[partition] = min(self.frontiers.get(partition, LATEST), end_time)


def list_saved_partitions(state: State) -> list[Partition]:
    return [(topic, index) for topic, index, _ in state["lanes"]]
