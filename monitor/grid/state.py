"""The arrays that the kernel works on: their allocation, and their saved form."""

import numpy as np

from monitor.config.bounds import Bounds
from monitor.grid.fingerprints import FingerprintTable
from monitor.grid.records import (
    CELL,
    CLOCK,
    NEVER,
    OVERFLOW_SLOT,
    READING,
    Record,
    Records,
    create_records,
    restore_records,
)
from monitor.grid.registry import ChannelRegistry
from monitor.model.arrays import Flags
from monitor.model.state import State, save_records

MIN_BUFFER_SIZE = 64
# Smaller arrays are never shrunk.
MAX_IDLE_BUFFER_SIZE, MAX_IDLE_RING_SIZE = 4096, 32


class GridState:
    def __init__(self, bounds: Bounds) -> None:
        self.registry = ChannelRegistry(bounds)
        self.clock_array = create_records(1, CLOCK)
        self.clock: Record = self.clock_array[0]
        self.ring = create_records((1, 1), CELL)  # Open rows, by number modulo a power of two.
        self.buffer = np.empty(0, READING)
        self.fingerprints = FingerprintTable()

    @property
    def channels(self) -> Records:
        return self.registry.records

    def get_buffered(self) -> Records:
        """Return a copy of the buffered readings, with their clock offsets applied."""
        readings = self.buffer[: self.clock.buffered_count].copy()
        readings["time"] += self.channels["clock_offset"][readings["slot"]]
        return readings

    def grow_buffer(self) -> None:
        self.buffer = np.resize(self.buffer, max(2 * len(self.buffer), MIN_BUFFER_SIZE))

    def grow_ring(self) -> None:
        self._allocate_ring(self._get_open_rows(), 2 * len(self.ring))

    def resize_slots(self) -> None:
        """Match the registry's number of slots."""
        slot_count = len(self.channels)
        if self.ring.shape[1] != slot_count:
            self._allocate_ring(self._get_open_rows()[:, :slot_count], len(self.ring))
        if self.clock.period and self.fingerprints.hashes.shape[1] != slot_count:
            self.fingerprints.resize_table(slot_count)
        self.clock.channel_count = len(self.registry.slots)

    def rebuild_columns(self, is_column: Flags) -> None:
        freed_slots = self.registry.rebuild_columns(is_column)
        self.ring["time"][:, freed_slots] = NEVER
        buffered_slots = self.buffer["slot"][: self.clock.buffered_count]
        buffered_slots[np.isin(buffered_slots, freed_slots)] = OVERFLOW_SLOT
        if len(self.fingerprints.hashes):
            self.fingerprints.hashes[:, freed_slots] = 0
        self.resize_slots()

    def release_unused_memory(self) -> None:
        clock = self.clock
        if len(self.buffer) > MAX_IDLE_BUFFER_SIZE and not clock.buffered_count:
            self.buffer = np.empty(0, READING)
        if len(self.ring) > MAX_IDLE_RING_SIZE and len(self.ring) > 4 * clock.lateness:
            self._allocate_ring(self._get_open_rows(), 1)

    def save(self) -> State:
        return {
            "registry": self.registry.save(),
            "clock": dict(zip(CLOCK.names or (), self.clock.item(), strict=True)),
            "ring": save_records(self._get_open_rows()),
            "buffer": save_records(self.buffer[: self.clock.buffered_count]),
            "fingerprints": self.fingerprints.save(),
        }

    def restore(self, state: State) -> None:
        for field, value in state["clock"].items():
            self.clock[field] = value
        self.registry.restore(state["registry"])
        self.buffer = restore_records(state["buffer"], READING)
        self._allocate_ring(restore_records(state["ring"], CELL)[:, : len(self.channels)], 1)
        self.resize_slots()
        self.fingerprints.restore(state["fingerprints"])

    def _get_open_rows(self) -> Records:
        head_row, size = self.clock.head_row, len(self.ring)
        rows = np.arange(head_row, min(self.clock.newest_row + 1, head_row + size))
        open_rows: Records = self.ring[rows % size]
        return open_rows

    def _allocate_ring(self, open_rows: Records, min_size: int) -> None:
        row_count, width = open_rows.shape
        size = 1 << (max(row_count, min_size) - 1).bit_length()
        self.ring = create_records((size, len(self.channels)), CELL)
        self.ring[(self.clock.head_row + np.arange(row_count)) % size, :width] = open_rows
