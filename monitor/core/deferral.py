"""Defers work on a live asset: readings until one can end a hop, and a hop that can complete no
on-delay until the next one ends.

A fleet brings a row per asset per batch, and each call into the grid costs as much as many rows.
Results do not depend on batch boundaries, so joining the readings of a hop changes none.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from monitor.model.readings import PackedReadings, Readings
from monitor.model.state import State
from monitor.model.times import SECOND

if TYPE_CHECKING:
    from monitor.core.pipeline import Pipeline

# These bound the delay of rejection counts, and the memory for held readings.
MAX_DEFERRED_TIME = 15 * SECOND
MAX_DEFERRED_PARTS = 32
INT, FLOAT = np.dtype(np.int64), np.dtype(np.float64)
ARRAY_FIELDS = ("channel", "time", "value")

Columns = tuple[bytes, bytes, bytes]  # The ARRAY_FIELDS, all with items of one size.
Span = tuple[tuple[str, ...], int, int, int, int]  # The other arguments of `add_span`.


class DeferredReadings:
    """Holds copies, as bytes: they are cheap to join, and keep no decoded batch in memory."""

    __slots__ = ("_asset", "_latest_time", "_names", "_parts", "_stop_time")

    def __init__(self, asset: str) -> None:
        self._asset = asset
        self._names: tuple[str, ...] = ()
        self._parts: list[Columns] = []
        self._latest_time = self._stop_time = 0

    def open_interval(self, names: tuple[str, ...], latest_time: int, stop_time: int) -> None:
        """Accept readings of `names` that are after `latest_time` and before `stop_time`."""
        self._names, self._latest_time = names, latest_time
        self._stop_time = min(stop_time, latest_time + MAX_DEFERRED_TIME)

    def add_readings(self, readings: Readings) -> bool:
        """Return whether `readings` were accepted."""
        time = readings.time
        # Most refusals need no copy.
        return bool(time.item(-1) < self._stop_time) and self.add_span(
            _encode_columns(readings), readings.names, 0, None, time.item(0), time.item(-1)
        )

    def add_span(
        self, columns: Columns, names: tuple[str, ...],
        start: int, stop: int | None, first_time: int, last_time: int,
    ) -> bool:  # fmt: skip
        """Like `add_readings`, for the bytes from `start` to `stop` of `columns`."""
        is_new = self._latest_time < first_time <= last_time < self._stop_time
        if is_new and self._can_append(names):
            channel, time, value = columns
            self._parts.append((channel[start:stop], time[start:stop], value[start:stop]))
            self._latest_time = last_time
            return True
        return False

    def take_readings(self, following: Readings | None = None) -> list[Readings]:
        """Return the held readings and then `following`, and close the interval."""
        if following is not None and self._parts and self._can_append(following.names):
            self._parts.append(_encode_columns(following))
            following = None
        batch = self._join_parts()
        self._parts, self._stop_time = [], self._latest_time
        return batch if following is None else [*batch, following]

    def save(self) -> list[State]:
        return [
            {"names": list(part.names)} | {name: getattr(part, name) for name in ARRAY_FIELDS}
            for part in self._join_parts()
        ]

    def restore(self, state: list[State]) -> None:
        self._parts, self._stop_time = [], self._latest_time
        for part in state:
            self._names = tuple(part["names"])
            readings = Readings(self._asset, self._names, *(part[name] for name in ARRAY_FIELDS))
            self._parts.append(_encode_columns(readings))

    def _can_append(self, names: tuple[str, ...]) -> bool:
        is_same = names is self._names or names == self._names
        return is_same and len(self._parts) < MAX_DEFERRED_PARTS

    def _join_parts(self) -> list[Readings]:
        """Return at most one part."""
        if not self._parts:
            return []
        channel, time, value = map(bytearray().join, zip(*self._parts, strict=True))
        arrays = np.frombuffer(channel, INT), np.frombuffer(time, INT), np.frombuffer(value, FLOAT)
        return [Readings(self._asset, self._names, *arrays)]


def describe_spans(packed: PackedReadings) -> tuple[Columns, Iterator[Span]]:
    """Return the arguments of `add_span` for each asset."""
    edges, offsets = packed.edges, (packed.edges * INT.itemsize).tolist()
    times = packed.time[edges[:-1]].tolist(), packed.time[edges[1:] - 1].tolist()
    return _encode_columns(packed), zip(packed.names, offsets, offsets[1:], *times, strict=False)


def _encode_columns(readings: Readings | PackedReadings) -> Columns:
    return (
        readings.channel.astype(INT, copy=False).tobytes(),
        readings.time.astype(INT, copy=False).tobytes(),
        readings.value.astype(FLOAT, copy=False).tobytes(),
    )


def can_defer_hop(pipeline: "Pipeline") -> bool:
    """Return whether exactly one hop is complete, and it may be scored with the next one.

    Two hops cost little more than one, and a diagnosis needs two consecutive hops past a limit.
    Only the scales of an hour or more have no such on-delay. Their alerts may be sent a hop later.
    """
    sensors, hop = pipeline.sensors, pipeline.shape.hop
    stop = sensors.row // hop * hop + hop
    if (
        not stop <= pipeline.row_count < min(stop + hop, pipeline.update_row)
        or pipeline.process
        or hop * pipeline.period > MAX_DEFERRED_TIME
        or sensors.faults.review_row <= stop
        or np.count_nonzero(pipeline.scanner.was_exceeded)
    ):
        return False
    rows = pipeline.history.read_rows(sensors.row, stop)
    return not sensors.validator.would_change(rows.values, rows.cells, sensors.row)
