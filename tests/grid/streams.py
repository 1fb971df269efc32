"""Streams of (name, time, value), and what a grid makes of them."""

from dataclasses import dataclass

import numpy as np

from monitor.config.root import build_config
from monitor.grid.grid import Grid
from monitor.model.readings import Cell, Readings
from monitor.model.times import SECOND

T0 = 1_772_615_730 * SECOND
HOUR, DAY = 3600 * SECOND, 86400 * SECOND
ABSENT = 255  # The cell of a channel that is not a column.


def build_stream(rows, names="abc", period=SECOND, shift=0):
    """Each value is the number of its row."""
    rows = range(rows) if isinstance(rows, int) else rows
    return [(name, T0 + shift + round(row * period), float(row)) for row in rows for name in names]


def build_gateway_stream(rows, get_second_rows, shift=0, period=SECOND, names=("abc", "xy")):
    """After each of `rows`, a second gateway sends `get_second_rows(row)`, shifted by `shift`."""
    get_shift = shift if callable(shift) else lambda _: shift
    stream = []
    for row in range(rows) if isinstance(rows, int) else rows:
        stream += build_stream([row], names[0], period)
        stream += build_stream(get_second_rows(row), names[1], period, get_shift(row))
    return stream


def merge_streams(*streams):
    return sorted((reading for stream in streams for reading in stream), key=lambda r: r[1])


def build_readings(stream, asset="rig", names=None):
    names = tuple(names or dict.fromkeys(name for name, _, _ in stream))
    index = {name: index for index, name in enumerate(names)}
    return Readings(
        asset,
        names,
        np.array([index[name] for name, _, _ in stream], np.int64),
        np.array([time for _, time, _ in stream], np.int64),
        np.array([value for _, _, value in stream], float),
    )


def create_grid(bounds=None, **settings):
    config = build_config({"grid": settings, "bounds": bounds or {}})
    return Grid(config.grid, config.bounds)


def flatten_blocks(blocks):
    """A plain row for each: (time, period, resumed, {name: (cell, value or None)})."""
    return [
        (time, rows.period, rows.resumed and index == 0, _get_row_cells(rows, index))
        for rows in blocks
        for index, time in enumerate(rows.times.tolist())
    ]


def _get_row_cells(rows, index):
    values = [None if value != value else value for value in rows.values[index].tolist()]
    return dict(
        zip(rows.channels, zip(rows.cells[index].tolist(), values, strict=True), strict=True)
    )


@dataclass
class Result:
    rows: list
    rejected: dict

    @property
    def times(self):
        return [row[0] for row in self.rows]

    @property
    def period(self):
        return self.rows[-1][1]

    @property
    def resumed(self):
        return [index for index, row in enumerate(self.rows) if row[2]]

    def get_cells(self, name):
        return [row[3].get(name, (ABSENT,))[0] for row in self.rows]

    def get_values(self, name):
        return [row[3].get(name, (ABSENT, None))[1] for row in self.rows]

    def get_fresh_values(self, name):
        pairs = zip(self.get_cells(name), self.get_values(name), strict=True)
        return [value for cell, value in pairs if cell == Cell.FRESH]

    def is_table(self, rows, names="abc"):
        """Return whether these are exactly the rows of `build_stream`, all fresh."""
        rows = list(range(rows) if isinstance(rows, int) else rows)
        return all(self.get_values(name) == self.get_fresh_values(name) == rows for name in names)


def run_grid(stream, finish=True, **settings):
    grid = create_grid(**settings)
    blocks = grid.push_readings(build_readings(stream))
    return Result(
        flatten_blocks(blocks + (grid.finish_input() if finish else [])), dict(grid.rejected)
    )
