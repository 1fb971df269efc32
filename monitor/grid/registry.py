"""Maps channel names to slots, and selects the slots that are columns of the rows."""

import sys

import numpy as np

from monitor.config.bounds import Bounds
from monitor.grid.closing import ESTABLISHED_TICKS
from monitor.grid.records import (
    CHANNEL,
    NAME_TOO_LONG,
    NO_ROOM,
    UNKNOWN,
    Record,
    Records,
    create_records,
    restore_records,
)
from monitor.model.arrays import Flags, Ints
from monitor.model.state import State, save_records

# Short-lived columns that have stopped may outnumber the other columns by this many.
MAX_EXTRA_STALE_COLUMNS = 16
MAX_CHANNEL_COUNT = 2**15  # Whatever the config allows: a predictor's column index has 16 bits.


class ChannelRegistry:
    def __init__(self, bounds: Bounds) -> None:
        self.slots: dict[str, int] = {}
        self.records: Records = create_records(1, CHANNEL)  # By slot.
        self.column_names: tuple[str, ...] = ()
        self.column_slots: Ints = np.empty(0, np.int64)
        self._bounds = bounds
        self._free_slots: list[int] = []
        self._cached_names: tuple[str, ...] | None = None
        self._cached_slots: Ints = np.empty(0, np.int64)

    def look_up_slots(self, names: tuple[str, ...]) -> Ints:
        """Return the slot of each name, or the reason why it has none."""
        if names is not self._cached_names and names != self._cached_names:
            default = NO_ROOM if self._is_full else UNKNOWN
            slots = [self.slots.get(name, default) for name in names]
            self._cached_slots = np.array(slots, np.int64)
        self._cached_names = names
        return self._cached_slots

    def register_channel(self, name: str, index: int) -> int | None:
        """Resolve the UNKNOWN at `index` of the latest lookup. Return its slot if that is new."""
        slot = None
        if name not in self.slots and len(name) <= self._bounds.name_length:
            if not self._free_slots:
                self._grow_arrays()
            slot = self.slots[name] = self._free_slots.pop()
            self.records[slot].is_allocated = True
        self._cached_slots[index] = self.slots.get(name, NAME_TOO_LONG)
        if self._is_full:
            self._cached_names = None
        return slot

    def select_columns(self, reading_counts: Ints) -> Flags:
        """A name becomes a column at its second reading, or at its first if the config names it."""
        records = self.records
        is_configured = records["is_required"] | (records["configured_hold"] >= 0)
        is_column: Flags = records["is_allocated"] & (reading_counts > ~is_configured)
        return is_column

    def evict_stale_columns(self, clock: Record, max_count: int) -> None:
        """Free the oldest short-lived columns, so that renamed channels do not accumulate."""
        records = self.records
        is_stale = (
            records["is_column"]
            & ~records["is_required"]
            & (records["skew_kind"] == 0)
            & (records["latest_row"] < clock.head_row)
            & (records["valid_tick"] - records["first_tick"] < ESTABLISHED_TICKS)
            & (clock.tick - records["valid_tick"] > records["silence_timeout"])
        )
        slots = np.flatnonzero(is_stale)
        excess = 2 * len(slots) - len(self.column_slots) - MAX_EXTRA_STALE_COLUMNS
        oldest_first = slots[np.argsort(records["valid_tick"][slots], kind="stable")]
        records["is_allocated"][oldest_first[: max(min(excess, max_count), 0)]] = False

    def rebuild_columns(self, is_column: Flags) -> Ints:
        """Add columns, and free the slots that are no longer allocated. Return those slots.

        Columns are sorted by name, so that no result depends on the order of arrival.
        """
        records = self.records
        records["is_column"] |= is_column
        is_allocated = records["is_allocated"].tolist()
        freed = np.array([slot for slot in self.slots.values() if not is_allocated[slot]], np.int64)
        records[freed] = create_records(1, CHANNEL)
        self.slots = {name: slot for name, slot in self.slots.items() if is_allocated[slot]}
        used_count = max(self.slots.values(), default=0) + 1
        if len(records) > 2 * _get_capacity(used_count):
            self.records = records = records[: _get_capacity(used_count)].copy()
        self._free_slots = [
            slot for slot in range(len(records) - 1, 0, -1) if not is_allocated[slot]
        ]
        self._cached_names = None
        is_selected = records["is_column"].tolist()
        self.column_names = tuple(
            sorted(name for name, slot in self.slots.items() if is_selected[slot])
        )
        self.column_slots = np.array([self.slots[name] for name in self.column_names], np.int64)
        return freed

    def save(self) -> State:
        return {"slots": self.slots.copy(), "records": save_records(self.records)}

    def restore(self, state: State) -> None:
        self.slots = {sys.intern(name): slot for name, slot in state["slots"].items()}
        self.records = restore_records(state["records"], CHANNEL)
        self.rebuild_columns(self.records["is_column"])

    @property
    def _is_full(self) -> bool:
        return len(self.slots) >= min(self._bounds.channels_per_asset, MAX_CHANNEL_COUNT)

    def _grow_arrays(self) -> None:
        size = len(self.records)
        records = create_records(_get_capacity(size), CHANNEL)
        records[:size] = self.records
        self.records = records
        self._free_slots = list(range(len(records) - 1, size - 1, -1))


def _get_capacity(slot_count: int) -> int:
    """Keep spare capacity low, because each row iterates over all slots."""
    return slot_count + max(slot_count // 8, 8)
