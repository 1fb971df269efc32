"""Converts a table's local times to UTC, by the zone in its header, its rows or the settings."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import polars as pl

from monitor.config.names import normalize_unicode
from monitor.decode.roles import Role, has_role, normalize_name
from monitor.decode.times import NO_TIME, LocalTimeConverter
from monitor.model.arrays import Flags, Ints
from monitor.model.errors import InputError
from monitor.sources.files.columns import encode_column, group_rows, is_empty, is_numeric

OFFSET = r"([-+])(\d\d?)(?::?([0-5]\d))?\b"
ZONE_TEXT = re.compile(rf"[-+]\d\d:\d\d|(UTC|GMT) ?{OFFSET}|\w+/[\w/+-]+|[A-Z]{{2,4}}[TC]")
WORD_ABBREVIATIONS = {"WEST", "WET", "CAT", "EAT"}  # More likely a region or a state.
MAX_OFFSET = timedelta(hours=14)


class ZoneConverter:
    def __init__(self, default: tzinfo, column: str | None, direction: int = 1) -> None:
        """`column` gives each row's zone. `direction` is -1 for newest-first input."""
        self._default, self._column, self._direction = default, column, direction
        self._converters: dict[tzinfo, LocalTimeConverter] = {}

    def convert_times(
        self, frame: pl.DataFrame, times: Ints, is_local: Flags | bool, series: Ints
    ) -> Ints:
        """Convert `times` in place. A row with an empty zone and no default gets NO_TIME."""
        if not self._column and str(self._default) == "UTC":
            return times
        local_rows = np.flatnonzero(is_local & (times != NO_TIME))
        texts, indices = [""], np.zeros(len(local_rows), np.int64)
        if self._column:
            texts, indices = encode_column(frame[self._column].gather(local_rows))
        for index, selection in group_rows(indices):
            rows = local_rows[selection]
            zone = self._parse_cell(normalize_unicode(texts[index]).strip())
            if zone is None:
                times[rows] = NO_TIME
            elif (offset := zone.utcoffset(None)) is not None:
                times[rows] -= offset // timedelta(microseconds=1)
            else:
                converter = LocalTimeConverter(
                    zone, direction=self._direction, has_duplicates=False
                )
                converter = self._converters.setdefault(zone, converter)
                times[rows] = converter.convert_to_utc(times[rows], series[rows].__getitem__)
        return times

    def _parse_cell(self, text: str) -> tzinfo | None:
        if not (text and self._column):
            return None if str(self._default) == "UTC" else self._default
        if len(zones := _find_zones(text, self._column, self._default)) == 1:
            return zones[0]
        if zones:
            raise InputError(
                f"{text!r} in column {self._column!r} could be {' or '.join(map(str, zones))};"
                " pass --zone with a zone that uses it, such as America/Chicago for CST"
            )
        raise InputError(
            f"cannot read {text[:60]!r} in column {self._column!r} as a time zone; write it like"
            f" -05:00 or Europe/Berlin, or pass --exclude {self._column!r} and --zone"
        )


def find_header_zone(names: Sequence[str]) -> tzinfo | None:
    """Return the zone that the time columns' names state, as in `Time (UTC+01:00)`."""
    header = " ".join(names)
    for match in re.finditer(rf"(?:UTC|GMT) ?{OFFSET}|\w+/[\w/]+", header):
        if zones := _find_zones(match[0], "", UTC):
            return zones[0]
    letters = re.sub("[^a-z]", "", header.lower())
    return UTC if re.search("^(utc|gmt)|(utc|gmt)$", letters) else None


def find_zone_column(sample: pl.DataFrame, names: Iterable[str], time_name: str) -> str | None:
    """Return the first of `names` that holds zones, by its name or by its position and contents."""
    following = sample.columns[sample.get_column_index(time_name) + 1 :][:1]
    for name in names:
        is_candidate = name in following or has_role(name, Role.ZONE, Role.ZONE_HINT)
        if not is_candidate or is_empty(column := sample[name]):
            continue
        # Tz is also a torque.
        is_tz = normalize_name(name) == "tz" and (not is_numeric(column) or column.n_unique() <= 2)
        if is_tz or has_role(name, Role.ZONE):
            return name
        if column.dtype == pl.String and all(
            ZONE_TEXT.fullmatch(text)
            and text not in WORD_ABBREVIATIONS
            and _find_zones(text, name, UTC)
            for text in filter(None, map(str.strip, column.drop_nulls().unique()))
        ):
            return name
    return None


@cache
def _find_zones(text: str, column: str, default: tzinfo) -> list[tzinfo]:
    """Return each zone that `text` may mean: an offset, an IANA name or an abbreviation."""
    if text.upper() in ("UTC", "GMT", "Z"):
        return [UTC]
    if (offset := _parse_offset(text, column)) is not None:
        return [timezone(offset)] if abs(offset) <= MAX_OFFSET else []
    names = _list_zone_names()
    if "/" in text:
        return [ZoneInfo(text)] if text in names else []
    # The first set of zones that uses the abbreviation decides. tz_cd is the USGS's column.
    is_american = normalize_name(column).endswith("tzcd")
    american = (ZoneInfo(name) for name in names if is_american and name.startswith("US/"))
    dates = [datetime(year, month, 1) for year in (2015, 2025) for month in (1, 7)]
    for zones in ([default], american, map(ZoneInfo, names)):
        times = (date.replace(tzinfo=zone) for zone in zones for date in dates)
        if offsets := {time.utcoffset() for time in times if time.tzname() == text.upper()}:
            return [
                timezone(offset)
                for offset in sorted(candidate for candidate in offsets if candidate is not None)
            ]
    return []


def _parse_offset(text: str, column: str) -> timedelta | None:
    """A plain number is in hours, unless the name of `column` gives another unit."""
    unit = re.search(r"(?i)(minutes?|seconds?|(?<![a-z])(mins?|secs?|s))\W*$", column)
    if not unit and (match := re.fullmatch(rf"(?:UTC|GMT)? ?{OFFSET}", text)):
        sign, hours, minutes = match.groups("0")
        # -300 could be -3:00 or minutes.
        is_ambiguous = bool(re.fullmatch(r"[-+]\d{3}", text))
        offset = timedelta(hours=int(sign + hours), minutes=int(sign + minutes))
        return None if is_ambiguous else offset
    if not re.fullmatch(r"[-+]?\d{1,5}([.,]\d+)?", text):
        return None
    seconds = {"m": 60, "s": 1}[unit[0][0].lower()] if unit else 3600
    return timedelta(seconds=float(text.replace(",", ".")) * seconds)


_list_zone_names = cache(available_timezones)
