"""Hashes of closed rows, which distinguish a resend from a backward clock step.

Both repeat timestamps, but only a resend repeats the values. The table keeps its first entry, and
other rows at geometrically growing distances: a row of age N has an entry within N/16 rows.
"""

import numpy as np

from monitor.grid.records import FOREVER, NEVER, Record, Records
from monitor.model.arrays import Codes, Ints, inlined, jitable
from monitor.model.state import State

TICKS_PER_ENTRY, ENTRIES_PER_LEVEL, LEVEL_COUNT = 4, 16, 20
ENTRY_COUNT = 1 + ENTRIES_PER_LEVEL * LEVEL_COUNT
TIME, COVERED_TIME = range(2)  # The columns of `FingerprintTable.times`.

# A fingerprint is 0 for no reading, or else a 7-bit hash and this bit. A constant channel matches
# after a clock step too, so only the match of a value that had changed is evidence.
CHANGED_BIT = 0x80
MIN_MATCHES = 3  # Fewer matches may be hash collisions.
MATCHES_PER_MISMATCH = 4  # With fewer matches per mismatch, the values count as new.


class FingerprintTable:
    def __init__(self) -> None:
        self.times: Ints = np.empty((0, 2), np.int64)  # [entry, column]
        self.hashes: Codes = np.empty((0, 0), np.uint8)  # [entry, slot]

    def resize_table(self, slot_count: int) -> None:
        if not len(self.times):
            self.times = np.full((ENTRY_COUNT, 2), NEVER)
        kept = self.hashes[:, :slot_count]
        self.hashes = np.zeros((ENTRY_COUNT, slot_count), np.uint8)
        self.hashes[: len(kept), : kept.shape[1]] = kept

    def was_scored(self, time: int, clock: Record) -> bool:
        """Return whether `time` is as near to an entry as the rows between entries are."""
        times, covered_times = self.times[self.times[:, TIME] != NEVER].T
        ages = clock.covered_time - covered_times
        max_distance = ages // 8 + 2 * TICKS_PER_ENTRY * int(clock.max_row_distance * clock.step)
        return bool((np.abs(times - time) <= max_distance).any())

    def contains_any(self, times: Ints) -> bool:
        return bool(np.isin(self.times[:, TIME], times).any())

    def get_first_time(self) -> int:
        return int(self.times[0, TIME])

    def discard_after(self, time: int, *, keeps_first: bool) -> None:
        is_later = self.times[:, TIME] > time
        is_later[0] &= not keeps_first
        self.times[is_later], self.hashes[is_later] = NEVER, 0

    def shift_times(self, duration: int) -> None:
        self.times[self.times[:, TIME] != NEVER, TIME] += duration

    def save(self) -> State:
        indices = np.flatnonzero(self.times[:, TIME] != NEVER)
        return {"indices": indices, "times": self.times[indices], "hashes": self.hashes[indices]}

    def restore(self, state: State) -> None:
        """Call `resize_table` first."""
        if len(indices := state["indices"]):
            self.times[indices], self.hashes[indices] = state["times"], state["hashes"]


def is_resend(channels: Records) -> bool:
    """Return whether the current runs of `channels` repeat values that were scored."""
    return bool(channels["match_count"].sum() >= MIN_MATCHES and not has_new_values(channels))


def has_new_values(channels: Records) -> bool:
    mismatch_count = channels["mismatch_count"].sum()
    return bool(MATCHES_PER_MISMATCH * mismatch_count > channels["match_count"].sum())


@inlined
def _mix_bits(bits: np.uint64) -> np.uint64:
    """The finalizer of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def _hash_reading(clock: Record, channel: Record, slot: int, time: int, value: float) -> int:
    # A spread time cannot be derived again from a resent timestamp.
    timestamp = 0 if clock.spacing else time - channel.clock_offset
    value_bits = np.float64(value).view(np.uint64) if value == value else np.uint64(0)
    bits = _mix_bits(_mix_bits(np.uint64(timestamp + slot)) ^ value_bits)
    return max(int(np.int64(bits >> np.uint64(57))), 1)


@inlined
def is_entry_due(clock: Record) -> bool:
    return bool(clock.tick % TICKS_PER_ENTRY == 1)


@jitable
def record_row(clock: Record, channels: Records, times: Ints, hashes: Codes, time: int) -> None:
    """Store the head row, at a tick for which `is_entry_due`."""
    entry, number, level = 0, clock.tick // TICKS_PER_ENTRY, 0
    if times[0, TIME] != NEVER:
        # Level k is a ring of the entries whose number has k trailing zero bits.
        while number % 2 == 0 and level < LEVEL_COUNT - 1:
            number, level = number // 2, level + 1
        entry = 1 + level * ENTRIES_PER_LEVEL + number // 2 % ENTRIES_PER_LEVEL
    times[entry, TIME], times[entry, COVERED_TIME] = time, clock.covered_time
    for slot in range(1, len(channels)):
        channel, fingerprint = channels[slot], 0
        if channel.row == clock.head_row:
            fingerprint = _hash_reading(clock, channel, slot, channel.time, channel.value)
            fingerprint |= CHANGED_BIT if channel.has_changed else 0
        hashes[entry, slot] = fingerprint


@jitable
def _seek_entry(channel: Record, slot: int, times: Ints, hashes: Codes, min_time: int) -> None:
    channel.fingerprint_time, channel.fingerprint, channel.has_matched = FOREVER, 0, False
    for entry in range(len(times)):
        if min_time <= times[entry, TIME] < channel.fingerprint_time and hashes[entry, slot]:
            channel.fingerprint_time, channel.fingerprint = times[entry, TIME], hashes[entry, slot]


@jitable
def compare_reading(
    clock: Record, channel: Record, slot: int, times: Ints, hashes: Codes, time: int, value: float
) -> None:
    """Count a match or a mismatch each time that a run of old timestamps passes an entry."""
    tolerance = 2 * clock.max_disorder  # The entry's reading may arrive this much out of order.
    if time - tolerance > channel.fingerprint_time:
        if channel.has_matched:
            channel.match_count += channel.fingerprint >= CHANGED_BIT
        else:
            channel.mismatch_count += channel.fingerprint != 0
        _seek_entry(channel, slot, times, hashes, time + tolerance)
    margin = 2 * (clock.step + (clock.resolution if clock.spacing else 0))
    if 0 <= channel.fingerprint_time - time <= margin:
        reading_hash = _hash_reading(clock, channel, slot, time, value)
        channel.has_matched |= reading_hash == channel.fingerprint % CHANGED_BIT
