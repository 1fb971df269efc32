"""An asset's latest rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.model.arrays import Codes, Flags, Floats, Ints, kernel
from monitor.model.readings import Cell, Rows
from monitor.model.state import State, Stateful
from monitor.storage.buffer import RowBuffer
from monitor.windows.panels import MAX_MAGNITUDE

FIELDS = ("values", "cells", "times", "joined")


@dataclass(slots=True)
class RowBlock:
    """Rows, oldest first. Tables are [row, channel]."""

    values: Floats
    cells: Codes
    times: Ints
    joined: Flags  # False where a gap or a pause precedes the row.

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | Flags) -> "RowBlock":
        return RowBlock(self.values[rows], self.cells[rows], self.times[rows], self.joined[rows])

    @property
    def trusted(self) -> Flags:
        """False where the value is missing, or was masked by `mask_cells`."""
        return self.cells <= Cell.HELD.value

    def mask_cells(self, is_trusted: Flags) -> "RowBlock":
        """Return a block with the same values, whose other cells are not trusted."""
        cells = np.where(is_trusted, self.cells, np.maximum(self.cells, Cell.MISSING.value))
        return RowBlock(self.values, cells, self.times, self.joined)

    @staticmethod
    def from_rows(rows: Rows) -> "RowBlock":
        joined = np.empty(len(rows.times), np.bool_)
        joined.fill(True)
        if rows.resumed:
            joined[:1] = False
        return RowBlock(rows.values, rows.cells, rows.times, joined)

    @staticmethod
    def from_state(state: State) -> "RowBlock":
        return RowBlock(*(state[name] for name in FIELDS))

    @staticmethod
    def create_empty(row_count: int, channel_count: int) -> "RowBlock":
        return RowBlock(
            np.full((row_count, channel_count), np.nan),
            np.full((row_count, channel_count), Cell.MISSING, np.uint8),
            np.zeros(row_count, np.int64),
            np.zeros(row_count, np.bool_),
        )

    @staticmethod
    def concatenate(parts: Sequence["RowBlock"]) -> "RowBlock":
        """Concatenate `parts` into a new block."""
        return RowBlock(
            *(np.concatenate([getattr(part, name) for part in parts]) for name in FIELDS)
        )

    def save(self) -> State:
        return {name: getattr(self, name).copy() for name in FIELDS}

    def reindex_channels(self, origins: Ints) -> "RowBlock":
        """Return a block whose column i is column `origins[i]`, or missing where that is -1."""
        if np.array_equal(origins, np.arange(self.values.shape[1])):
            return self
        result = RowBlock.create_empty(len(self), len(origins))
        kept = origins >= 0
        for name in ("values", "cells"):
            getattr(result, name)[:, kept] = getattr(self, name)[:, origins[kept]]
        result.times[:], result.joined[:] = self.times, self.joined
        return result


class History(Stateful):
    """Holds the latest rows appended, and at least the `depth` rows before them.

    Rows are counted from the asset's first.
    """

    def __init__(self, channel_count: int, depth: int, first_row: int) -> None:
        self.depth = depth
        empty = RowBlock.create_empty(0, channel_count)
        self._rows = RowBuffer(first_row, *(getattr(empty, name) for name in FIELDS))

    def __len__(self) -> int:
        return self._rows.stop - self._rows.start

    @property
    def start(self) -> int:
        return self._rows.start

    @property
    def packed_stop(self) -> int:
        """From this row on, a read returns views, which are valid until the next change."""
        return self._rows.packed_stop

    def read_rows(self, start: int, stop: int) -> RowBlock:
        """Rows that are no longer held are left out."""
        return RowBlock(*self._rows.read_rows(max(start, self._rows.start), stop))

    def read_values(self, start: int, stop: int) -> Floats:
        return self._rows.read_rows(max(start, self._rows.start), stop, 1)[0]

    def append(self, rows: RowBlock) -> None:
        buffer, count = self._rows, len(rows.times)
        buffer.evict_rows(buffer.stop - self.depth)
        buffer.reserve_rows(count)
        size = buffer.stop - buffer.packed_stop
        values, cells, times, joined = buffer.tables
        _write_rows(
            values, cells, times, joined, size, rows.values, rows.cells, rows.times, rows.joined
        )
        buffer.stop += count

    def pack_rows(self, stop: int) -> None:
        """Compress the rows before `stop`. That changes no value, but makes them slower to read."""
        self._rows.pack_rows(stop)

    def reindex_channels(self, origins: Ints) -> None:
        def reindex_tables(*tables: np.ndarray) -> list[np.ndarray]:
            rows = RowBlock(*tables).reindex_channels(origins)
            return [getattr(rows, name) for name in FIELDS]

        self._rows.transform_tables(reindex_tables)

    def save(self) -> State:
        self._rows.evict_rows(self._rows.stop - self.depth)
        return self._rows.save()

    def restore(self, state: State) -> None:
        self._rows.restore(state)


class EarlierRows(NamedTuple):
    """The rows of `history` before a block that starts at `first_row`."""

    history: History
    first_row: int

    @property
    def start(self) -> int:
        """Indexes count from the block's first row, so this one is negative."""
        return self.history.start - self.first_row

    def read_values(self, start: int, stop: int) -> Floats:
        return self.history.read_values(self.first_row + start, self.first_row + stop)


@kernel
def _write_rows(
    stored_values: Floats, stored_cells: Codes, stored_times: Ints, stored_joined: Flags,
    start: int, values: Floats, cells: Codes, times: Ints, joined: Flags,
) -> None:  # fmt: skip
    for row in range(len(times)):
        offset = start + row
        stored_times[offset], stored_joined[offset] = times[row], joined[row]
        for channel in range(values.shape[1]):
            value = values[row, channel]
            stored_values[offset, channel] = (
                np.copysign(MAX_MAGNITUDE, value) if abs(value) > MAX_MAGNITUDE else value
            )
        for channel in range(values.shape[1]):
            stored_cells[offset, channel] = cells[row, channel]
