"""Timestamps OPC UA heartbeats, which repeat a value with its original source timestamp."""

from hashlib import blake2b

import numpy as np

from monitor.decode.catalog import CHANNEL_BITS, Catalog
from monitor.decode.interning import InternTable
from monitor.decode.times import NO_TIME
from monitor.decode.tree import Tree
from monitor.model.arrays import Floats, Ints, kernel
from monitor.model.state import State, Stateful
from monitor.model.times import SECOND

# A channel's row holds its latest change. An asset's row holds its clock offset in SENT_TIME.
SOURCE_TIME, SENT_TIME, VALUE_BITS = range(3)
MAX_ROWS = 2**19
MAX_TRANSPORT_DELAY = 10 * SECOND  # A larger lag of a fresh value is an offset between clocks.


@kernel
def _timestamp_heartbeats(
    table: Ints, rows: Ints, sent_times: Ints, bits: Ints, times: Ints
) -> None:
    for index in range(len(times)):
        channel, asset = np.uint64(rows[index, 0]), np.uint64(rows[index, 1])
        time, sent_time = times[index], sent_times[index]
        if time == table[channel, SOURCE_TIME] and bits[index] == table[channel, VALUE_BITS]:
            if sent_time > table[channel, SENT_TIME]:
                times[index] = max(time, sent_time - table[asset, SENT_TIME])
            continue
        # A channel's first value may be of any age, so only a change reveals the offset.
        if 0 < table[channel, SOURCE_TIME] < time:
            lag = sent_time - time
            table[asset, SENT_TIME] = lag if abs(lag) > MAX_TRANSPORT_DELAY else 0
        table[channel, SOURCE_TIME], table[channel, SENT_TIME] = time, sent_time
        table[channel, VALUE_BITS] = bits[index]


class HeartbeatTracker(Stateful):
    """Rows are keyed by a hash of the name, which keeps the checkpoint small."""

    def __init__(self) -> None:
        self._rows: dict[bytes, int] = {}
        self._table = np.zeros((0, 3), np.int64)
        self._series_rows = InternTable((np.int64, 2))

    def timestamp_heartbeats(
        self,
        tree: Tree,
        catalog: Catalog,
        series: Ints,
        times: Ints,
        sent_times: Ints,
        values: Floats,
    ) -> Ints:
        """Return `times`, with each repeated reading moved to the time at which it was sent."""
        if len(self._rows) > MAX_ROWS:
            self.restore({"keys": b"", "table": b""})

        def find_rows(index: int) -> list[int]:
            asset, channel = catalog.get_names(int(series[index]))
            keys = (
                blake2b(name.encode(), digest_size=8).digest()
                for name in (f"{asset}\0{channel}", asset)
            )
            return [self._rows.setdefault(key, len(self._rows)) for key in keys]

        self._series_rows.clear_if_changed(catalog)
        ids = self._series_rows.intern_pairs(
            tree, series >> CHANNEL_BITS, series & (1 << CHANNEL_BITS) - 1
        )
        rows = self._series_rows.get_values(ids, find_rows)
        if len(self._rows) > len(self._table):
            self._table = np.pad(self._table, ((0, len(self._rows)), (0, 0)))
        sent_times = np.where(sent_times == NO_TIME, times, sent_times)
        _timestamp_heartbeats(self._table, rows, sent_times, values.view(np.int64), times)
        return times

    def save(self) -> State:
        return {"keys": b"".join(self._rows), "table": self._table[: len(self._rows)].tobytes()}

    def restore(self, state: State) -> None:
        keys = state["keys"]
        self._rows = {keys[start : start + 8]: start // 8 for start in range(0, len(keys), 8)}
        self._table = np.frombuffer(state["table"], np.int64).reshape(-1, 3).copy()
        self._series_rows.clear_entries()
