"""Formats numbers, times and identifiers for display."""

import math
from dataclasses import dataclass
from datetime import datetime

from monitor.model.events import Resolution
from monitor.model.times import DAY, SECOND, format_time, from_datetime, to_datetime

NO_VALUE = "\N{EN DASH}"
UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
RESOLUTIONS: dict[Resolution | None, str] = {
    "recovered": "recovered",
    "new_normal": "learned as the new normal",
    "accepted": "accepted as normal",
    "recalibrated": "recalibrated",
    "replaced": "sensor replaced",
    "false_alert": "marked false",
    "retired": "channel or asset gone",
    "superseded": "superseded",
    None: "resolved",
}


@dataclass(frozen=True, slots=True)
class TimeFormat:
    """Formats times in UTC, or as the time elapsed since `origin` for a file without dates."""

    origin: int | None = None

    @property
    def zone(self) -> str:
        return "UTC" if self.origin is None else "elapsed"

    def format_time(self, time: datetime | float) -> str:
        time = from_datetime(time) if isinstance(time, datetime) else int(time)
        if self.origin is None:
            return format_time(time)
        return f"{self.format_date(time)} {to_datetime(time):%H:%M:%S}"

    def format_date(self, time: int, *, has_year: bool = False) -> str:
        if self.origin is None:
            return f"{to_datetime(time):%Y-%m-%d}" if has_year else f"{to_datetime(time):%d %b}"
        return f"day {(time - self.origin) // DAY + 1:,}"

    def format_short_time(self, time: int) -> str:
        return f"{self.format_date(time)} {to_datetime(time):%H:%M}"


UTC_FORMAT = TimeFormat()


def format_number(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return NO_VALUE
    if 1e5 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:,.5g}" if abs(value) >= 100 else f"{value:.4g}"


def format_fixed(value: float) -> str:
    """Use two decimals, so that a column of scores is aligned."""
    return f"{value:z.2f}" if abs(value) < 100 else format_number(value)


def format_percent(fraction: float) -> str:
    """Only exactly 0 and 1 are shown as 0% and 100%."""
    if not math.isfinite(fraction):
        return NO_VALUE
    if 0 < fraction < 0.01:
        return "<1%"
    return ">99%" if 0.99 < fraction < 1 else f"{fraction:.0%}"


def format_duration(microseconds: float) -> str:
    if not math.isfinite(microseconds):
        return NO_VALUE
    seconds = max(0, microseconds) / SECOND
    for unit, length in UNITS:
        if seconds >= length * (1 if unit == "s" else 2):
            return f"{round(seconds / length, 1 if seconds < 10 * length else 0):g} {unit}"
    return f"{seconds * 1000:.3g} ms" if seconds else "0 s"


def format_resolution(resolution: Resolution | None) -> str:
    return RESOLUTIONS.get(resolution, str(resolution))


def format_identifier(identifier: str) -> str:
    return identifier.lower().replace("_", " ")
