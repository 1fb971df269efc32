"""Buffers decoded readings for the repartition topic. No I/O."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Raw, msgpack

from monitor.model.readings import Readings
from monitor.sources.kafka import merge
from monitor.sources.kafka.interleave import EARLIEST
from monitor.sources.kafka.merge import Partition, compute_frontier
from monitor.sources.kafka.repartition.messages import Segment, pack_blocks

PendingSegment = tuple[int, bytes]  # The target partition and the encoded segment.


@dataclass(slots=True)
class _Source:
    pending: list[PendingSegment] = field(default_factory=list)
    frontier: int = EARLIEST
    # The frontier and reading count of each fetch that the inboxes may still be holding.
    unmerged: deque[tuple[int, int]] = field(default_factory=deque)


class Forwarder:
    """Pending segments are part of a checkpoint, because its offsets are already past them."""

    def __init__(self) -> None:
        self._sources: dict[Partition, _Source] = defaultdict(_Source)

    def add_batch(
        self,
        source: Partition,
        batch: Sequence[Readings],
        span: tuple[str, int, int],
        get_target: Callable[[str], int],
        *,
        is_live: bool,
    ) -> None:
        """`span` is the generation, start offset and stop offset that `batch` was decoded from."""
        if not batch:
            return
        generation, start, stop = span
        state, by_target = self._sources[source], defaultdict(list)
        for readings in batch:
            by_target[get_target(readings.asset)].append(readings)
        for target, blocks in by_target.items():
            index, channel, time, value = pack_blocks(blocks)
            segment = Segment(
                *source, generation, start, stop, is_live, index, channel, time, value
            )
            state.pending.append((target, msgpack.encode(segment)))
        state.frontier = compute_frontier(batch)
        state.unmerged.append((state.frontier, sum(map(len, batch))))

    def get_frontier(self, source: Partition) -> int:
        return self._sources[source].frontier

    def get_pending(self, source: Partition) -> list[PendingSegment]:
        return list(self._sources[source].pending)

    def set_pending(self, source: Partition, pending: Iterable[PendingSegment]) -> None:
        self._sources[source].pending = list(pending)

    def collect_segments(self) -> dict[int, list[Raw]]:
        """Return the pending segments by target. Call `acknowledge_sent` before `add_batch`."""
        segments = defaultdict(list)
        for state in self._sources.values():
            for target, encoded in state.pending:
                segments[target].append(Raw(encoded))
        return segments

    def acknowledge_sent(self) -> None:
        for state in self._sources.values():
            state.pending = []

    def drop_source(self, source: Partition) -> None:
        self._sources.pop(source, None)

    def select_paused(self, awaited_frontiers: Mapping[Partition, int]) -> set[Partition]:
        """Return the sources that are so far ahead of an awaited one that inboxes would overflow.

        The source with the earliest frontier is never paused, so the group cannot deadlock.
        """
        paused = set()
        for source, state in self._sources.items():
            others = (
                other_frontier
                for other, other_frontier in awaited_frontiers.items()
                if other != source
            )
            horizon = min(others, default=state.frontier)
            if state.frontier <= horizon:
                state.unmerged.clear()
            while state.unmerged and state.unmerged[0][0] <= horizon:
                state.unmerged.popleft()
            if sum(count for _, count in state.unmerged) > merge.MAX_HELD_READINGS:
                paused.add(source)
        return paused
