"""Readings as they enter the core, and the rows that the grid resamples them to."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

import numpy as np

from monitor.model.arrays import Codes, Floats, Ints

DEFAULT_ASSET = "default"


@dataclass(slots=True)  # Not frozen, which would take four times as long to build.
class Readings:
    """One asset's readings in the order of arrival, as three arrays of one length."""

    asset: str
    names: tuple[str, ...]
    channel: Ints  # Indexes `names`.
    time: Ints
    value: Floats  # NaN: the sensor reported an unusable value.

    @classmethod
    def from_table(cls, asset: str, names: Sequence[str], times: Ints, table: Floats) -> Self:
        """Create readings from a table with a row per time and a column per name."""
        channel = np.tile(np.arange(len(names)), len(times))
        return cls(asset, tuple(names), channel, np.repeat(times, len(names)), table.ravel())

    def select_indexes(self, indexes: slice | np.ndarray) -> "Readings":
        return Readings(
            self.asset, self.names, self.channel[indexes], self.time[indexes], self.value[indexes]
        )

    def __len__(self) -> int:
        return len(self.value)


@dataclass(slots=True)
class PackedReadings:
    """The readings of many assets, one asset after another, with no object for each."""

    assets: list[str]
    names: list[tuple[str, ...]]  # By asset.
    edges: Ints  # Asset i has the readings from edges[i] up to edges[i + 1], and at least one.
    channel: Ints
    time: Ints
    value: Floats

    @classmethod
    def from_readings(cls, readings: Readings) -> Self:
        arrays = readings.channel, readings.time, readings.value
        return cls([readings.asset], [readings.names], np.array([0, len(readings)]), *arrays)

    def select_asset(self, index: int) -> Readings:
        span = slice(self.edges.item(index), self.edges.item(index + 1))
        arrays = self.channel[span], self.time[span], self.value[span]
        return Readings(self.assets[index], self.names[index], *arrays)

    def split_by_asset(self) -> list[Readings]:
        # There may be as many assets as readings, so `map` runs these loops in C.
        edges = self.edges.tolist()
        spans = list(map(slice, edges, edges[1:]))
        columns: list[Any] = [
            map(array.__getitem__, spans) for array in (self.channel, self.time, self.value)
        ]
        return list(map(Readings, self.assets, self.names, *columns))


class Cell(IntEnum):
    """The origin of one channel's value in one row."""

    FRESH = 0
    HELD = 1  # Forward-filled from an earlier reading.
    MISSING = 2
    SILENT = 3  # Missing for longer than the silence timeout.


@dataclass(frozen=True, slots=True)
class Rows:
    """Consecutive rows of one asset. A change of channels starts a new block."""

    channels: tuple[str, ...]
    period: int
    times: Ints
    values: Floats  # [row, channel], C order; finite where FRESH or HELD, else NaN.
    cells: Codes  # [row, channel]
    resumed: bool = False  # A gap or a clock step precedes the first row.
