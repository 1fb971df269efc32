"""Chooses the asset to evict when a new name arrives at `bounds.assets`.

Only a name that has reported at two different times can evict, so one-off names displace nothing.
The victim is the first of: an asset with a single timestamp, an asset without rows that has not
reported since the new name was last refused, and a silent asset.
"""

from collections import OrderedDict

from monitor.model.readings import Readings

MAX_REFUSED_NAMES = 100_000


class EvictionPolicy:
    """Each table is ordered by arrival, oldest first."""

    def __init__(self) -> None:
        self.silent: dict[str, None] = {}
        self._sequence = 0
        self._single_timestamps: OrderedDict[str, int] = OrderedDict()  # Timestamp by name.
        # Latest sequence number by name.
        self._sequences_without_rows: OrderedDict[str, int] = OrderedDict()
        # The sequence number and timestamp of the latest refusal, by name.
        self._refusals: OrderedDict[str, tuple[int, int]] = OrderedDict()

    def add_new_asset(self, name: str, time: int) -> None:
        self._single_timestamps[name] = time
        self._refusals.pop(name, None)

    def record_readings(self, readings: Readings) -> None:
        name = readings.asset
        if name in self._single_timestamps and readings.time[-1] != self._single_timestamps[name]:
            del self._single_timestamps[name]
        elif self._sequences_without_rows.pop(name, None) is None:
            return
        self._sequence += 1
        self._sequences_without_rows[name] = self._sequence

    def mark_started(self, name: str) -> None:
        """The asset has rows, so it cannot be evicted unless it is silent."""
        self._single_timestamps.pop(name, None)
        self._sequences_without_rows.pop(name, None)

    def remove(self, name: str) -> None:
        self.mark_started(name)
        self.silent.pop(name, None)

    def select_asset_to_evict(self, readings: Readings) -> str | None:
        """Return the asset that `readings.asset` replaces, or None to refuse it."""
        sequence, time = self._refusals.pop(readings.asset, (0, int(readings.time[0])))
        if readings.time[-1] != time:
            if self._single_timestamps:
                return next(iter(self._single_timestamps))
            name, last_sequence = next(iter(self._sequences_without_rows.items()), (None, sequence))
            if last_sequence < sequence:
                return name
            if self.silent:
                return next(iter(self.silent))
        self._sequence += 1
        self._refusals[readings.asset] = self._sequence, time
        if len(self._refusals) > MAX_REFUSED_NAMES:
            self._refusals.popitem(last=False)
        return None
