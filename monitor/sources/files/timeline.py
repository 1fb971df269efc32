"""Finds a table's time columns, gives each row its UTC time, and checks the order of the rows."""

from collections import Counter
from collections.abc import Callable, Iterator
from copy import copy

import numpy as np
import polars as pl

from monitor.decode.roles import Role, find_by_role, normalize_name
from monitor.decode.times import NO_TIME, YEAR_2000
from monitor.model.arrays import Flags, Ints
from monitor.model.errors import InputError
from monitor.model.times import DAY, HOUR, MAX_TIME, MINUTE, SECOND
from monitor.sources.files import time_parsers
from monitor.sources.files.columns import (
    argsort_codes,
    group_rows,
    matches_mostly,
    parse_floats,
    sample_column,
)
from monitor.sources.files.context import ReadContext
from monitor.sources.files.header import is_unnamed
from monitor.sources.files.time_parsers import TimeParser, contains_serial_times
from monitor.sources.files.zones import ZoneConverter, find_header_zone

MAX_BACKWARD_FRACTION = 0.05  # A table with more steps back in time is sorted.
MAX_EPOCH_COLUMN = 4  # Further right, a large rising number is more likely a counter.
MIDNIGHT = r"[ T]00:00:00(\.0+)?$"
DATE_PART_FORMATS = {"year month day": "%Y %m %d", "year doy": "%Y %j", "year dayofyear": "%Y %j"}
# The unit of a column that is added to the time, and the next larger unit.
PART_UNITS = {"hour": (HOUR, DAY), "minute": (MINUTE, HOUR), "second": (SECOND, MINUTE)}
MILLISECOND_UNITS = (1000, SECOND)


def find_time_columns(sample: pl.DataFrame) -> tuple[list[str], list[str]]:
    """Return one column, a date and a time of day, or a date's parts; and all columns of times."""
    names, by_contents = sample.columns, time_parsers.find_timestamp_columns(sample)
    by_name, parts = find_by_role(names, Role.TIME), find_by_role(names, Role.DATE_PARTS)
    found = [*by_contents, *by_name, *parts]
    if not (by_name or by_contents) and _get_parts_format(parts[:3]):
        return parts[:3], found
    dates, times = [], []
    for name in dict.fromkeys([*by_contents, *by_name]):
        texts = sample_column(sample[name], 20).str.replace(MIDNIGHT, "")
        if matches_mostly(texts, rf"{time_parsers.TIME_OF_DAY}|^\d{{1,6}}$"):
            times.append(name)
        elif matches_mostly(texts, r"^[^:]*$" if name in by_contents else r"^(19|20)\d{6}$"):
            dates.append(name)

    def contains_epochs(name: str) -> bool:
        return contains_serial_times(sample[name], allows_days=False)

    candidates = (
        [name for name in by_name if name in by_contents or contains_epochs(name)]
        or [*by_contents, *by_name, *find_by_role(names[:1], Role.TIME_HINT)]
        or list(filter(contains_epochs, names[:MAX_EPOCH_COLUMN]))
    )
    is_split = dates and times and candidates[0] in dates + times
    return [dates[0], times[0]] if is_split else candidates[:1], found if candidates else []


class RowCounter:
    """The timeline of a table without a time column: each series' rows are a period apart."""

    def __init__(self, context: ReadContext) -> None:
        period, statistics = context.settings.period, context.statistics
        self._period = period.microseconds if period else SECOND
        self._row_counts: Counter[int] = Counter()
        note = f"no time column, so rows are {period or '1s'} apart from 2000-01-01"
        statistics.add_note(note if period else f"{note}; --period changes that")
        statistics.time_origin = YEAR_2000

    def get_times(self, frame: pl.DataFrame, series: Ints) -> Ints:
        indices = np.empty(len(series), np.int64)
        for series_id, rows in group_rows(series):
            start = self._row_counts[series_id]
            self._row_counts[series_id] += len(indices[rows])
            indices[rows] = np.arange(start, self._row_counts[series_id])
        if int(indices.max(initial=0)) * self._period >= MAX_TIME - YEAR_2000:
            raise InputError("at this period the rows run past the year 2200; pass a shorter one")
        return YEAR_2000 + indices * self._period


class Timeline:
    """A series is an asset of a wide table, or a channel of a long one."""

    def __init__(
        self,
        names: list[str],
        sample: pl.DataFrame,
        read_frames: Callable[[], Iterator[pl.DataFrame]],
        context: ReadContext,
    ) -> None:
        settings, statistics = context.settings, context.statistics
        self.names, self._statistics = names, statistics
        self.part_units: dict[str, tuple[int, int]] = {}  # By column, such as Hour or Millitm.
        self.unused_labels: list[str] = []  # Later rows may prove these columns to be keys.
        self.has_unnamed_series = self._has_repeated_header = False
        self._source: str | None = None
        self._header_zone = find_header_zone(names)
        self._zone = self._header_zone or settings.zone.info
        self._zone_column: str | None = None
        if str(self._zone) != str(settings.zone.info):
            statistics.add_note(f"the times are in {self._zone}, as the header says")
        if settings.period:
            statistics.add_note(
                f"the times are in {' and '.join(names)}, so the period is not used"
            )
        column = self._get_column(sample)
        self._parser = time_parsers.infer_time_parser(
            column, lambda: map(self._get_column, read_frames()), settings, statistics
        )
        self.sample_times = self.create_previewer()(sample)
        if 2 * (self.sample_times != NO_TIME).sum() < column.count():
            raise time_parsers.build_time_error(column.filter(self.sample_times == NO_TIME))

    def add_part(self, sample: pl.DataFrame, name: str) -> bool:
        """Add a column such as Hour to the time, if the time lacks it. Return whether it does."""
        unit, period = PART_UNITS.get(normalize_name(name), MILLISECOND_UNITS)
        has_time = self.sample_times != NO_TIME
        times, counts = self.sample_times[has_time], parse_floats(sample[name])[has_time]
        if normalize_name(name) == "ms":  # This may also be a measured duration.
            is_adjacent = sample.columns[sample.get_column_index(name) - 1] in self.names
            if not is_adjacent or np.diff(times).all():
                return False
        if (times % period).any() or ((counts < 0) | (counts * unit > period)).any():
            return False
        self.part_units[name] = unit, period
        self.sample_times = self.create_previewer()(sample)
        return True

    def add_zone_column(self, sample: pl.DataFrame, name: str) -> bool:
        """Apply a column of zones, unless the times have their own. Return whether it applies."""
        if self._header_zone or not np.any(self._parse_times(copy(self._parser), sample)[1]):
            return False
        self._statistics.add_note(f"the times are in the zone that column {name!r} gives")
        self._zone_column = name
        self.sample_times = self.create_previewer()(sample)
        return True

    def create_previewer(self) -> Callable[[pl.DataFrame], Ints]:
        """Return a stateless `get_times`, which applies no zone but that of a zone column."""
        parser, zones = copy(self._parser), ZoneConverter(self._zone, self._zone_column)

        def preview_times(frame: pl.DataFrame) -> Ints:
            times, is_local = self._parse_times(parser, frame)
            is_local &= bool(self._zone_column)
            return zones.convert_times(frame, times, is_local, np.arange(len(frame)))

        return preview_times

    def set_direction(self, times: Ints, series: Ints) -> None:
        """Infer from a sample whether the table is oldest first, newest first or shuffled."""
        order = argsort_codes(series)
        steps = np.diff(times[order])[np.diff(series[order]) == 0]
        backward_fraction = (steps < 0).sum() / max(np.count_nonzero(steps), 1)
        self.is_ordered = bool(backward_fraction <= MAX_BACKWARD_FRACTION)
        self._is_monotonic = self.is_ordered or backward_fraction >= 1 - MAX_BACKWARD_FRACTION
        self._sign = -1 if backward_fraction > 0.5 else 1
        self._converter = ZoneConverter(self._zone, self._zone_column, self._sign)

    def get_times(self, frame: pl.DataFrame, series: Ints) -> Ints:
        """Return NO_TIME for each row without a valid time."""
        times, is_local = self._parse_times(self._parser, frame)
        times = self._converter.convert_times(frame, times, is_local, series)
        if (is_invalid := (times < 0) | (times >= MAX_TIME)).any():
            times[is_invalid], skipped = NO_TIME, frame.filter(is_invalid)
            self._check_repeated_headers(skipped)
            example = time_parsers.get_first_text(self._get_column(skipped))
            self._statistics.count_skipped_rows("with no readable time", len(skipped), example)
        if self._is_monotonic and not is_invalid.all():
            rows = np.flatnonzero(~is_invalid) if is_invalid.any() else slice(None)
            labels = pl.DataFrame([frame[name][rows] for name in self.unused_labels])
            self._check_order(series[rows], times[rows] * self._sign, labels.cast(pl.String))
        return times

    def _get_column(self, frame: pl.DataFrame) -> pl.Series:
        if len(self.names) == 1:
            return frame[self.names[0]]
        cells = pl.col(self.names).cast(pl.String).str.strip_chars().str.strip_suffix(".0")
        if parts_format := _get_parts_format(self.names):
            dates = pl.concat_str(cells, separator=" ").str.to_date(parts_format, strict=False)
            return frame.select(dates).to_series()
        date, time = frame.select(cells)
        time = time.str.replace(r"^\d{5}$", "0$0")  # A compact time that lost its leading zero.
        return date.str.replace(MIDNIGHT, "").fill_null("(no date)") + " " + time

    def _parse_times(self, parser: TimeParser, frame: pl.DataFrame) -> tuple[Ints, Flags | bool]:
        times, is_local = parser(self._get_column(frame))
        for name, (unit, period) in self.part_units.items():
            offsets = np.nan_to_num(parse_floats(frame[name])).clip(0, period / unit) * unit
            times += np.where(times == NO_TIME, 0, np.rint(offsets).astype(np.int64))
        return times, is_local

    def _check_repeated_headers(self, untimed_rows: pl.DataFrame) -> None:
        """Raise if a header in the middle of the table names other columns than the first."""
        headers = untimed_rows.filter(pl.col(self.names[0]).cast(pl.String) == self.names[0])
        self._has_repeated_header |= not headers.is_empty()
        for column in headers:
            for cell in column.drop_nulls().unique(maintain_order=True).cast(pl.String):
                is_same = normalize_name(cell) in normalize_name(column.name)
                if not (is_same or is_unnamed(column.name)):
                    raise InputError(
                        f"a later header has {cell!r} in the column of {column.name!r};"
                        " save each table as a file of its own, and pass them all"
                    )

    def _check_order(self, series: Ints, times: Ints, labels: pl.DataFrame) -> None:
        """Note a step back. Raise where time restarts because a second series begins."""
        if self._source != self._statistics.source:
            self._source, self._start_time = self._statistics.source, int(times[0])
            self._last_rows = series[:0], times[:0], labels.clear()
        last_series, last_times, last_labels = self._last_rows
        series = np.concatenate([last_series, series])
        order = argsort_codes(series)
        series, times = series[order], np.concatenate([last_times, times])[order]
        is_last = np.append(series[1:] != series[:-1], True)
        last_rows = np.flatnonzero(is_last)
        if labels.width:
            labels = last_labels.vstack(labels)[order]
            last_labels = labels[last_rows]
        self._last_rows = series[last_rows], times[last_rows], last_labels
        previous = np.flatnonzero((times[1:] < times[:-1]) & ~is_last[:-1])
        before, after = times[previous], times[previous + 1]
        self._statistics.check_order(before, after)
        for row in previous[2 * (before - after) > np.abs(before - self._start_time)][:10].tolist():
            if self._has_repeated_header and self.has_unnamed_series:
                raise InputError(
                    "the header repeats and time goes back, as with a table for each sensor; save"
                    " each as a file of its own, and pass --path-pattern '(?P<channel>[^/]+)$'"
                )
            for name in self.unused_labels:
                # Later frames may be parsed as floats.
                old, new = (
                    str(cell).strip().removesuffix(".0") for cell in labels[name][row : row + 2]
                )
                if old != new:
                    raise InputError(
                        f"time starts again where column {name!r} changes from {old} to {new};"
                        f" pass --asset-column {name!r} or --channel-column {name!r} if these are"
                        f" different machines or sensors, and otherwise --exclude {name!r}"
                    )


def _get_parts_format(names: list[str]) -> str | None:
    return DATE_PART_FORMATS.get(" ".join(map(normalize_name, names)))
