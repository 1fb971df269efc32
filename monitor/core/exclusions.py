"""Periods of stream time that an operator has excluded from training. They are still scored."""

from collections.abc import Sequence

import msgspec
import numpy as np
from msgspec import Struct

from monitor.aggregation.corrections import CORRECTION, MASK, OPEN
from monitor.model.arrays import Records
from monitor.model.state import State
from monitor.scales.bank import ScaleBank

MAX_EXCLUSIONS_PER_TARGET = 64  # For the whole asset, and for each channel.


class Exclusion(Struct):
    """`start_row` and `stop_row` are OPEN until the stream reaches the corresponding time."""

    channel: str | None  # None for all channels.
    start_time: int
    stop_time: int
    start_row: int = OPEN
    stop_row: int = OPEN


class ExclusionSet:
    def __init__(self) -> None:
        self._exclusions: list[Exclusion] = []

    def set_period(self, channel: str | None, start_time: int, stop_time: int) -> int:
        """Replace the period of `channel` that starts at `start_time`, and return its old stop.

        An absent period is an empty one.
        """
        previous_stop = start_time
        for exclusion in list(self._exclusions):
            if (exclusion.channel, exclusion.start_time) == (channel, start_time):
                previous_stop = exclusion.stop_time
                self._exclusions.remove(exclusion)
        if start_time < stop_time:
            self._exclusions.append(Exclusion(channel, start_time, stop_time))
        own = [exclusion for exclusion in self._exclusions if exclusion.channel == channel]
        if len(own) > MAX_EXCLUSIONS_PER_TARGET:
            self._exclusions.remove(min(own, key=lambda exclusion: exclusion.stop_time))
        return previous_stop

    def resolve_rows(self, bank: ScaleBank, row: int) -> None:
        """Convert start and stop times to rows, where they lie within the first `row` rows."""
        for exclusion in self._exclusions:
            if exclusion.start_row == OPEN:
                exclusion.start_row = find_row(bank, exclusion.start_time, row, rounds_up=False)
            if exclusion.stop_row == OPEN:
                exclusion.stop_row = find_row(bank, exclusion.stop_time, row, rounds_up=True)

    def overlaps_rows(self, channel: str, start_row: int, stop_row: int) -> bool:
        return any(
            exclusion.channel in (None, channel)
            and max(exclusion.start_row, start_row) < min(exclusion.stop_row, stop_row)
            for exclusion in self._exclusions
        )

    def tabulate_masks(self, columns: Sequence[str], row: int) -> Records:
        """Return the masks of the rows before `row`."""
        indexes = {name: index for index, name in enumerate(columns if self._exclusions else ())}
        table = [
            (indexes[name], exclusion.start_row, min(exclusion.stop_row, row), MASK)
            for exclusion in self._exclusions
            if exclusion.start_row < exclusion.stop_row
            for name in (columns if exclusion.channel is None else [exclusion.channel])
            if name in indexes
        ]
        return np.array(table, CORRECTION)

    def save(self) -> State:
        return {"periods": msgspec.to_builtins(self._exclusions)}

    def restore(self, state: State | None) -> None:
        self._exclusions = msgspec.convert(state["periods"], list[Exclusion]) if state else []


def find_row(bank: ScaleBank, time: int, row: int, *, rounds_up: bool) -> int:
    """Return the first row at or after `time`, or OPEN if none of the first `row` rows is.

    The shortest scale that reaches back to `time` gives the result, rounded to its blocks.
    """
    result = OPEN
    for scale in bank.scales:
        store = scale.store
        blocks = store.read(store.start, store.count_blocks(row), np.empty(0, CORRECTION))
        # Search backwards, because the times of a pinned reference may follow the live ones.
        earlier = np.flatnonzero(blocks.times < time)
        index = int(earlier[-1]) + 1 if len(earlier) else 0
        if index == len(blocks.times):  # The shorter scales hold any later rows.
            break
        is_rounded_up = rounds_up and blocks.times[index] - store.duration < time
        result = min(result, int(blocks.edges[index + int(is_rounded_up)]))
        if len(earlier):
            break
    return result
