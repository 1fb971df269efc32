"""Each channel's masks and shifts, from past faults, stops and operator actions."""

import math
import sys
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from msgspec import Struct

from monitor.aggregation.corrections import CORRECTION, MASK, join_tables
from monitor.model.arrays import Flags, Records
from monitor.model.columns import find_origins
from monitor.model.state import State, restore_records, split_fields

MAX_MASKS_PER_CHANNEL = 64


class Correction(Struct, frozen=True):
    channel: str
    start: int
    stop: int
    shift: float | None = None  # None masks the rows.


class CorrectionSet:
    """One table holds them all, as a machine that stops often leaves thousands."""

    def __init__(self) -> None:
        self._channels: tuple[str, ...] = ()  # The names of the table's columns.
        self._table: Records = np.empty(0, CORRECTION)  # Replaced, and never changed in place.

    def get_corrections(self, channel: str) -> list[Correction]:
        return self._list_records(self._table.compress(self._select_channel(channel)))

    def set_corrections(self, channel: str, corrections: list[Correction]) -> None:
        self._table = self._table.compress(~self._select_channel(channel))
        self._append_corrections(corrections)

    def add_corrections(self, *corrections: Correction) -> None:
        """A channel that exceeds the limit loses its shortest masks, the oldest first."""
        self._append_corrections(corrections)
        table = self._table
        masks = np.flatnonzero(np.isnan(table["shift"]))
        columns = table["column"][masks]
        counts = np.bincount(columns)
        if counts.max(initial=0) > MAX_MASKS_PER_CHANNEL:
            order = np.lexsort((table["stop"][masks] - table["start"][masks], columns))
            is_dropped = np.arange(len(masks)) < (counts.cumsum() - MAX_MASKS_PER_CHANNEL).repeat(
                counts
            )
            self._table = table.take(np.delete(np.arange(len(table)), masks[order[is_dropped]]))

    def retain_channels(self, channels: Collection[str]) -> None:
        self._reindex_channels(tuple(name for name in self._channels if name in channels))

    def get_table(self, columns: tuple[str, ...]) -> Records:
        """Return the corrections of `columns`. The caller must not change the table."""
        if self._channels == columns:
            return self._table
        self._reindex_channels(tuple(dict.fromkeys([*columns, *self._channels])))
        return self._table.compress(self._table["column"] < len(columns))

    def save(self) -> State:
        return {"channels": list(self._channels), "table": split_fields(self._table)}

    def restore(self, state: State) -> None:
        self._channels = tuple(map(sys.intern, state["channels"]))
        self._table = np.empty(len(state["table"]["column"]), CORRECTION)
        restore_records(self._table, state["table"])

    def _select_channel(self, channel: str) -> Flags:
        column = self._channels.index(channel) if channel in self._channels else -1
        return np.asarray(self._table["column"] == column)

    def _list_records(self, table: Records) -> list[Correction]:
        return [
            Correction(self._channels[column], start, stop, None if math.isnan(shift) else shift)
            for column, start, stop, shift in table.tolist()
        ]

    def _append_corrections(self, corrections: Sequence[Correction]) -> None:
        names = (correction.channel for correction in corrections)
        self._channels = tuple(dict.fromkeys([*self._channels, *names]))
        self._table = join_tables(self._table, tabulate_corrections(corrections, self._channels))

    def _reindex_channels(self, channels: tuple[str, ...]) -> None:
        columns = find_origins(channels, self._channels)[self._table["column"]]
        self._channels, self._table = channels, self._table.compress(columns >= 0)
        self._table["column"] = columns[columns >= 0]


def tabulate_corrections(corrections: Iterable[Correction], columns: Sequence[str]) -> Records:
    indexes = {name: index for index, name in enumerate(columns)}
    rows = [
        (
            indexes[correction.channel],
            correction.start,
            correction.stop,
            MASK if correction.shift is None else correction.shift,
        )
        for correction in corrections
        if correction.channel in indexes
    ]
    return np.array(rows, CORRECTION)
