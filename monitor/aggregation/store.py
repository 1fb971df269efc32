"""A bounded series of block means."""

from typing import NamedTuple

import numpy as np

from monitor.aggregation.corrections import apply_corrections
from monitor.aggregation.rounding import round_chunks
from monitor.model.arrays import Flags, Floats, Ints, Records, Singles, inlined, kernel
from monitor.model.columns import reindex_table
from monitor.model.lanes import (
    WIDTH,
    broadcast_single,
    load_clipped,
    store_clipped,
    to_doubles,
    transpose_rows,
    where,
)
from monitor.model.state import State
from monitor.storage.buffer import RowBuffer
from monitor.storage.integers import CHUNK_ROWS

# The fields of the block that is being accumulated.
BUCKET, ROW_COUNT, LAST_TIME, JOINED, FIRST_ROW = range(5)
MAX_SUMMED_ROWS = 32  # Rows that are read once per panel, so they should stay in the CPU cache.


class Blocks(NamedTuple):
    """Consecutive blocks, oldest first."""

    values: Singles  # [column, block]; NaN is masked or missing.
    joined: Flags  # False for a block that follows a gap.
    times: Ints  # The time of each block's last row.
    edges: Ints  # Block b holds the rows from edges[b] up to edges[b + 1].


class BlockStore:
    """Means over calendar intervals of `duration`, or single rows if `duration` is 0.

    Blocks are numbered from the first one ever stored, so `evict_blocks` changes no index.
    """

    __slots__ = ("_open_block", "_open_sums", "_rounded_stop", "_rows", "duration", "start")

    def __init__(self, duration: int, column_count: int, first_row: int) -> None:
        self.duration = duration
        self.start = 0 if duration else first_row  # A single row's index is its row.
        # Each block's stop row, time, continuity and values. The block before `start` is kept for
        # its stop row.
        self._rows = RowBuffer(
            self.start - 1, np.array([first_row]), np.zeros(1, np.int64), np.zeros(1, np.bool_),
            np.full((1, column_count), np.nan, np.float32),
        )  # fmt: skip
        self._rounded_stop = self._rows.start
        self._open_block = np.array([0, 0, 0, 0, first_row])
        self._open_sums = np.zeros((2, column_count))  # The sum and count of valid values.

    @property
    def stop(self) -> int:
        return self._rows.stop

    @property
    def column_count(self) -> int:
        return int(self._open_sums.shape[1])

    def append(self, values: Singles, times: Ints, joined: Flags) -> None:
        """Add rows `values[row, column]`. A block closes when a row of another interval arrives."""
        rows, done = self._rows, 0
        while True:
            edges, block_times, block_joined, means = rows.tables
            done, size = _append_rows(
                values, times, joined, done, self.duration, self._open_block, self._open_sums,
                edges, block_times, block_joined, means, rows.stop - rows.packed_stop,
            )  # fmt: skip
            rows.stop = rows.packed_stop + size
            if done == len(times):
                return
            rows.reserve_rows(1 if self.duration else len(times) - done)

    def count_blocks(self, row: int) -> int:
        """Return the index after the last block that was closed once `row` rows had arrived."""
        if not self.duration:
            return min(max(row, self.start), self._rows.stop)
        if self._open_block.item(FIRST_ROW) < row:
            return self._rows.stop
        start = max(self._rows.packed_stop, self.start)
        if start == self.stop or self.get_row(start + 1) >= row:
            start = self.start
        return start + int(self._rows.read_rows(start, self.stop, 1)[0].searchsorted(row))

    def get_closing_rows(self, stops: Ints) -> Ints:
        """Return the least row counts for which `count_blocks` gives the ascending `stops`."""
        first = stops.item(0)
        edges: Ints = self._rows.read_rows(first - 1, stops.item(-1), 1)[0]
        return edges[stops - first] + bool(self.duration)

    def get_row(self, block: int) -> int:
        """Return the first row of a block."""
        block = max(block, self.start)
        return int(self._rows.read_rows(block - 1, block, 1)[0].item()) if self.duration else block

    def read(self, start: int, stop: int, corrections: Records) -> Blocks:
        start, stop = max(start, self.start), max(stop, self.start)
        edges, times, joined, values = self._rows.read_rows(min(start, stop) - 1, stop)
        return Blocks(_read_values(values[1:], edges, corrections), joined[1:], times[1:], edges)

    def evict_blocks(self, start: int) -> None:
        """Drop the blocks before index `start`."""
        self.start = max(start, self.start)
        self._rows.evict_rows(self.start - 1)
        self._rounded_stop = max(self._rounded_stop, self._rows.start)

    def round_blocks(self, stop: int) -> bool:
        """Round the whole chunks before index `stop`, and return whether there were any.

        Call it at rows that the data determines.
        """
        if (count := (stop - self._rounded_stop) // CHUNK_ROWS * CHUNK_ROWS) > 0:
            start, self._rounded_stop = self._rounded_stop, self._rounded_stop + count
            round_chunks(self._rows.read_rows(start, self._rounded_stop)[-1])
        return count > 0

    def pack_blocks(self) -> None:
        """Compress the rounded blocks. That changes no value, but makes them slower to read."""
        self._rows.pack_rows(self._rounded_stop)

    def reindex_columns(self, origins: Ints) -> None:
        self._rows.transform_tables(
            lambda *tables: [*tables[:-1], reindex_table(tables[-1], origins, np.nan)]
        )
        self._open_sums = reindex_table(self._open_sums, origins, 0)

    def save(self) -> State:
        return {
            "start": self.start,
            "rows": self._rows.save(),
            "rounded_stop": self._rounded_stop,
            "open_block": self._open_block.copy(),
            "open_sums": self._open_sums.copy(),
        }

    def restore(self, state: State) -> None:
        self._rows.restore(state["rows"])
        self.start, self._rounded_stop = state["start"], state["rounded_stop"]
        self._open_block, self._open_sums = state["open_block"].copy(), state["open_sums"].copy()


@kernel
def _read_values(values: Singles, edges: Ints, corrections: Records) -> Singles:
    """Return values[block, column] as [column, block], with `corrections` applied."""
    result = np.empty((values.shape[1], len(values)), np.float32)
    if min(values.shape) < WIDTH:
        for block in range(len(values)):
            for column in range(len(result)):
                result[column, block] = values[block, column]
    else:
        for start in range(0, len(values), WIDTH):
            b = min(start, len(values) - WIDTH)  # The last tile overlaps the one before it.
            blocks = b, b + 1, b + 2, b + 3, b + 4, b + 5, b + 6, b + 7
            transpose_rows(values, blocks, 0, result, b)
    apply_corrections(result, edges, corrections)
    return result


@kernel
def _append_rows(
    values: Singles, times: Ints, joined: Flags, start: int, duration: int,
    block: Ints, sums: Floats,
    edges: Ints, block_times: Ints, block_joined: Flags, means: Singles, size: int,
) -> tuple[int, int]:  # fmt: skip
    """Append from row `start` until the buffers are full. Return the next row and the new size."""
    row = start
    while row < len(times):
        bucket = times[row] // duration if duration else 0
        is_closing = not duration or (bucket != block[BUCKET] and block[ROW_COUNT])
        if is_closing and size == len(means):
            return row, size
        if not duration:
            for first in range(0, values.shape[1], WIDTH):
                store_clipped(means[size], first, load_clipped(values[row], first))
            block[FIRST_ROW] += 1
            edges[size], block_times[size] = block[FIRST_ROW], times[row]
            block_joined[size] = joined[row]
            row, size = row + 1, size + 1
            continue
        if is_closing:
            _take_means(sums, block[ROW_COUNT], means[size])
            block[FIRST_ROW] += block[ROW_COUNT]
            edges[size], block_times[size] = block[FIRST_ROW], block[LAST_TIME]
            block_joined[size] = block[JOINED]
            size += 1
            block[ROW_COUNT], block[JOINED] = 0, bucket == block[BUCKET] + 1
        stop, max_stop = row + 1, min(row + MAX_SUMMED_ROWS, len(times))
        while stop < max_stop and 0 <= times[stop] - bucket * duration < duration:
            stop += 1
        _add_to_sums(values[row:stop], sums)
        block[BUCKET], block[LAST_TIME] = bucket, times[stop - 1]
        block[ROW_COUNT], row = block[ROW_COUNT] + stop - row, stop
    return row, size


@inlined
def _add_to_sums(values: Singles, sums: Floats) -> None:
    zero, one = broadcast_single(0), broadcast_single(1)
    for first in range(0, values.shape[1], WIDTH):
        total, count = load_clipped(sums[0], first), zero
        for row in range(len(values)):
            value = load_clipped(values[row], first)
            total = total + to_doubles(where(value == value, value, zero))
            count = count + where(value == value, one, zero)
        store_clipped(sums[0], first, total)
        store_clipped(sums[1], first, load_clipped(sums[1], first) + to_doubles(count))


@inlined
def _take_means(sums: Floats, row_count: int, means: Singles) -> None:
    """Fill `means` and clear `sums`. A mean of fewer than half of the rows is NaN."""
    for column in range(len(means)):
        is_valid = 2 * sums[1, column] >= row_count
        means[column] = sums[0, column] / sums[1, column] if is_valid else np.nan
        sums[0, column] = sums[1, column] = 0
