"""Converts epoch numbers and local times to stream time."""

from collections.abc import Callable, Hashable
from datetime import timedelta, tzinfo
from typing import Any, Literal

import numpy as np

from monitor.model.arrays import Floats, Ints
from monitor.model.times import DAY, HOUR, MAX_TIME, MINUTE, to_datetime

Unit = Literal["auto", "s", "ms", "us", "ns"]

NO_TIME = -(2**63)
YEAR_2000 = 10_957 * DAY
MICROSECONDS_PER_UNIT = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
# 1e11 is the year 5138 in seconds and 1973 in milliseconds, so no real time is ambiguous.
UNIT_THRESHOLDS = np.array([1e11, 1e14, 1e17])
UNIT_SCALES = np.array(list(MICROSECONDS_PER_UNIT.values()))

# Within the repeated hour, a larger step back is the clock change and not a late reading.
MAX_REORDERING = 10 * MINUTE
MAX_TRACKED_SERIES = 2**18


def convert_epochs(epochs: Floats | Ints, unit: Unit = "auto") -> Ints:
    """Return stream times, or NO_TIME where out of range. `auto` infers the unit by magnitude."""
    scale = (
        MICROSECONDS_PER_UNIT.get(unit)
        or UNIT_SCALES[UNIT_THRESHOLDS.searchsorted(epochs, "right")]
    )
    with np.errstate(over="ignore"):
        times = np.rint(epochs * scale)
    return np.where((times >= 0) & (times < MAX_TIME), times, NO_TIME).astype(np.int64)


class LocalTimeConverter:
    """Converts local times to UTC, resolving the repeated autumn hour by each series' order."""

    def __init__(self, zone: tzinfo, *, direction: int = 1, has_duplicates: bool = True) -> None:
        """`direction` is -1 for newest-first input.

        Without `has_duplicates`, a repeated whole hour is the second occurrence of hourly data.
        """
        self.previous_times: dict[Any, int] = {}  # By series, within a repeated hour.
        self._zone, self._direction, self._has_duplicates = zone, direction, has_duplicates

    def convert_to_utc(self, local_times: Ints, get_series: Callable[[int], Hashable]) -> Ints:
        times, later_times = self._get_candidates(local_times)
        sign, previous_times = self._direction, self.previous_times
        for row in np.flatnonzero(times != later_times).tolist():
            series = get_series(row)
            if len(previous_times) >= MAX_TRACKED_SERIES and series not in previous_times:
                previous_times.clear()
            first, second = sorted((sign * int(times[row]), sign * int(later_times[row])))
            previous = previous_times.get(series, NO_TIME)
            is_repeat = previous == first and not (self._has_duplicates or local_times[row] % HOUR)
            selected = second if is_repeat or first < previous - MAX_REORDERING else first
            times[row], previous_times[series] = sign * selected, selected
        return times

    def _get_candidates(self, local_times: Ints) -> tuple[Ints, Ints]:
        """Return the first and last UTC instants at which the clock showed each time."""
        minutes, inverse = np.unique(local_times // MINUTE, return_inverse=True)
        naive = [to_datetime(minute * MINUTE).replace(tzinfo=None) for minute in minutes.tolist()]
        deltas = [
            self._zone.utcoffset(time.replace(fold=fold)) for time in naive for fold in (0, 1)
        ]
        offsets = np.array(deltas, timedelta).astype("m8[us]").astype(np.int64).reshape(-1, 2)
        first = local_times - offsets[inverse, 0]
        # In the hour that spring skips, fold 1 gives an earlier instant, which is not a candidate.
        return first, np.maximum(first, local_times - offsets[inverse, 1])
