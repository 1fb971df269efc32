"""A sliding range of rows, of which the oldest may be packed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.model.state import State
from monitor.storage.integers import CHUNK_ROWS
from monitor.storage.packing import pack_chunk, unpack_chunks

Table = NDArray[Any]

CAPACITY_STEP = 16  # Arbitrary capacities would fragment a fleet's heap.
MAX_SPARE_ROWS = CHUNK_ROWS + 2 * CAPACITY_STEP


class RowBuffer:
    """Parallel tables with one or two axes, whose values a double can represent.

    Rows keep their indexes. Those from `start` to `packed_stop` are packed, and those from there to
    `stop` are at the beginning of `tables`. To append, call `reserve_rows`, write to `tables` and
    advance `stop`.
    """

    __slots__ = ("_chunks", "packed_stop", "start", "stop", "tables")

    def __init__(self, start: int, *tables: Table) -> None:
        self.tables = list(tables)
        self.start = self.packed_stop = start
        self.stop = start + len(tables[0])
        self._chunks: list[bytes] = []

    def reserve_rows(self, count: int) -> None:
        if self.stop - self.packed_stop + count > len(self.tables[0]):
            self._reallocate_tables(count)

    def read_rows(self, start: int, stop: int, table_count: int | None = None) -> list[Table]:
        """Return rows of the first `table_count` tables. They are views if none is packed.

        Packing overwrites a view.
        """
        first, last = start - self.packed_stop, stop - self.packed_stop
        if first >= 0:
            return [table[first:last] for table in self.tables[:table_count]]
        tables = self.tables[:table_count]
        widths = [table.shape[1] if table.ndim > 1 else 1 for table in tables]
        first_chunk, skipped_count = divmod(start - self.start, CHUNK_ROWS)
        chunks = self._chunks[first_chunk : -((self.start - stop) // CHUNK_ROWS)]
        packed = unpack_chunks(chunks, sum(widths))[skipped_count:][: stop - start]
        results, column = [], 0
        for table, width in zip(tables, widths, strict=True):
            part = packed[:, column : column + width] if table.ndim > 1 else packed[:, column]
            parts = part, table[: max(last, 0)]
            results.append(np.concatenate(parts, dtype=table.dtype, casting="unsafe"))
            column += width
        return results

    def evict_rows(self, stop: int) -> None:
        """Drop the whole chunks before row `stop`."""
        if (chunk_count := (stop - self.start) // CHUNK_ROWS) > 0:
            del self._chunks[:chunk_count]
            self.start += chunk_count * CHUNK_ROWS
            if self.start > self.packed_stop:
                self._advance_tables(self.start)

    def pack_rows(self, stop: int) -> None:
        """Pack the whole chunks before row `stop`."""
        if (count := (stop - self.packed_stop) // CHUNK_ROWS * CHUNK_ROWS) > 0:
            rows = np.column_stack([table[:count] for table in self.tables]).astype(float, "C")
            self._chunks += map(pack_chunk, rows.reshape(-1, CHUNK_ROWS, rows.shape[1]))
            size, first = self.stop - self.packed_stop - count, self.tables[0]
            # Reuse tables that are mostly full. Frequent new ones would fragment the heap.
            if first.base is None and len(first) - size <= min(size, MAX_SPARE_ROWS):
                for table in self.tables:
                    table[:size] = table[count : count + size]
                self.packed_stop += count
            else:
                self._advance_tables(self.packed_stop + count)
                self._reallocate_tables(0)

    def transform_tables(self, transform: Callable[..., list[Table]]) -> None:
        """Replace the tables with `transform(*tables)`, which must keep the row count."""
        self.tables = transform(*self.read_rows(self.start, self.stop))
        self.packed_stop, self._chunks = self.start, []

    def save(self) -> State:
        tables = [table.copy() for table in self.read_rows(self.packed_stop, self.stop)]
        return {"start": self.start, "chunks": self._chunks.copy(), "tables": tables}

    def restore(self, state: State) -> None:
        self.start, self._chunks = state["start"], list(state["chunks"])
        self.tables = [table.copy() for table in state["tables"]]
        self.packed_stop = self.start + len(self._chunks) * CHUNK_ROWS
        self.stop = self.packed_stop + len(self.tables[0])

    def _advance_tables(self, row: int) -> None:
        self.tables = [table[row - self.packed_stop :] for table in self.tables]
        self.packed_stop = row

    def _reallocate_tables(self, added_count: int) -> None:
        """Spare capacity amortizes this copy."""
        size = self.stop - self.packed_stop
        # Packing shows that memory matters more, and it bounds the size of the copy.
        capacity = size + (added_count if self._chunks else size // 8 + 4 * added_count)
        capacity += -capacity % CAPACITY_STEP
        for index, table in enumerate(self.tables):
            self.tables[index] = np.empty((capacity, *table.shape[1:]), table.dtype)
            self.tables[index][:size] = table[:size]
