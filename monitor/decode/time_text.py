"""The timestamp parser of files and messages, built on Polars' `str.to_datetime`."""

import re
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Self

import numpy as np
import polars as pl

from monitor.decode.times import NO_TIME
from monitor.model.arrays import Flags, Ints
from monitor.model.times import DAY, MAX_TIME

# A result outside 1900-2200 is an accidental match, such as year 4 in "04-03-26".
PLAUSIBLE_RANGE = (-25_567 * DAY, MAX_TIME)

ISO_DATES = ("%Y-%m-%d", "%Y%m%d")
YEAR_FIRST = (*ISO_DATES, "%Y/%m/%d", "%Y.%m.%d")
# Day-first formats, each with the month-first format that only the values can rule out.
AMBIGUOUS_DATES = {
    f"%d{separator}%m{separator}{year}": f"%m{separator}%d{separator}{year}"
    for separator, year in product("/-", ("%y", "%Y"))
}
DAY_FIRST = ("%d.%m.%y", "%d.%m.%Y", *AMBIGUOUS_DATES)
MONTH_FIRST = (*AMBIGUOUS_DATES.values(), "%m.%d.%y", "%m.%d.%Y")
MONTH_NAMED = (
    *(f"%d{sep}%B{sep}{year}" for sep, year in product(("-", " ", "/", ""), ("%y", "%Y"))),
    *("%B %d, %Y", "%B %d %Y", "%Y-%B-%d", "%a, %d %B %Y"),
)
TIMES_OF_DAY = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p", "%H%M%S%.f", "%H.%M.%S%.f")
OFFSETS = ("", "%#z")
UTC_SUFFIX = re.compile(r":\d\d:\d\d(?:\.(\d{3}|\d{6}|\d{9}))?(Z|\+00:?00|)$")


class TextTimeParser:
    """Parses each text with the first of `formats` that matches it."""

    def __init__(self, formats: Iterable[str]) -> None:
        self._formats = list(dict.fromkeys(formats))

    @classmethod
    def for_dates(cls, *date_formats: str) -> Self:
        """Accept any time of day after the date, or none: spreadsheets omit midnight."""
        return cls(
            date + "".join(parts)
            for date in date_formats
            for parts in (
                *product("T " if date in YEAR_FIRST else (" ", ", "), TIMES_OF_DAY, OFFSETS),
                (),
            )
        )

    @classmethod
    def for_strptime(cls, time_format: str) -> Self:
        """Translate the directives that mean something narrower in Polars than in Python."""
        translated = time_format.replace("%z", "%#z").replace(".%f", "%.f")
        formats = [translated.replace("%f", f"%{digits}f") for digits in (3, 6)]
        if re.search("%S[,:]%f", translated):  # `normalize_texts` rewrites these with a point.
            formats = [re.sub("%S[,:]%f", "%S%.f", translated), *formats]
        return cls(formats)

    def __call__(self, texts: pl.Series) -> tuple[Ints, Flags]:
        """Return each time or NO_TIME, and whether it is a local time without an offset."""
        times = parse_with_format(texts, self._formats[0])
        is_local = np.full(len(texts), not _has_offset(self._formats[0]))
        rows = np.flatnonzero(times == NO_TIME)
        if len(rows) == texts.null_count():
            return times, is_local & (times != NO_TIME)
        rows = rows[texts.gather(rows).is_not_null().to_numpy()]
        remaining = normalize_texts(texts.gather(rows))
        for time_format in list(self._formats):
            parsed = parse_with_format(remaining, time_format)
            if (is_match := parsed != NO_TIME).any():
                times[rows], is_local[rows] = parsed, not _has_offset(time_format)
                rows, remaining = rows[~is_match], remaining.filter(~is_match)
                if 2 * is_match.sum() > len(texts):  # Try the most common format first next time.
                    self._formats.sort(key=time_format.__ne__)
                if not len(rows):
                    break
        return times, is_local & (times != NO_TIME)


def parse_with_format(texts: pl.Series, time_format: str) -> Ints:
    """Return microseconds, or NO_TIME where `time_format` does not match. No offset means UTC."""
    if re.search("%[HI]", time_format) and "%M" not in time_format:
        texts, time_format = texts + " 00", time_format + " %M"  # Polars requires the minute.
    for candidate in dict.fromkeys((_narrow_to_fixed_width(time_format, texts), time_format)):
        parsed = texts.str.to_datetime(candidate, time_unit="us", strict=False, cache=False)
        if parsed.null_count() == texts.null_count():
            break
    times = parsed.to_numpy().view(np.int64)  # NaT equals NO_TIME.
    return np.where((times >= PLAUSIBLE_RANGE[0]) & (times <= PLAUSIBLE_RANGE[1]), times, NO_TIME)


def normalize_texts(texts: pl.Series) -> pl.Series:
    """Rewrite whitespace, SAS, ctime and compact spellings into forms that the formats cover."""
    return (
        texts.str.replace_all(r"\s+", " ")
        .str.strip_chars()
        .str.replace(r"^(\d\d[A-Za-z]{3}\d+):", "$1 ")
        .str.replace(r"^[A-Za-z]{3} ([A-Za-z]{3} \d+) ([\d:]+(?: UTC)?) (\d{4})$", "$1 $3 $2")
        .str.replace(r"(\d:\d\d:\d\d)[,:](\d+)", "$1.$2")
        .str.replace(r" ?(?:UTC|GMT)([-+][\d:]+)$", "$1")
        .str.replace(r" ?(UTC|GMT)$", "Z")
        .str.replace(r"^((?:19|20)\d{6})(\d{6})$", "$1 $2")
    )


def infer_date_format(texts: pl.Series, order: str | None = None) -> str | None:
    """Return the first date format that matches the most `texts`, given `files.time_format`."""
    by_order: dict[str | None, Sequence[str]] = {"day-first": DAY_FIRST, "month-first": MONTH_FIRST}
    dates = normalize_texts(texts).str.replace(r"(,? |T)\d\d?([:.]\d|\d{4}).*$", "")
    best_format, best_count = None, 0
    for date_format in (*YEAR_FIRST, *by_order.get(order, DAY_FIRST + MONTH_FIRST), *MONTH_NAMED):
        if best_count == len(dates):
            break
        if (count := int((parse_with_format(dates, date_format) != NO_TIME).sum())) > best_count:
            best_format, best_count = date_format, count
    return best_format


def _narrow_to_fixed_width(time_format: str, texts: pl.Series) -> str:
    """Specialize to the first text's fraction and offset, which parses several times faster."""
    suffix = UTC_SUFFIX.search(next(iter(texts.head(1)), None) or "")
    if not suffix or not time_format.endswith("%H:%M:%S%.f" + ("%#z" if suffix[2] else "")):
        return time_format
    fraction = f".%{len(suffix[1])}f" if suffix[1] else ""
    return time_format.replace("%.f", fraction).replace("%#z", suffix[2])


def _has_offset(time_format: str) -> bool:
    return any(directive in time_format for directive in ("%z", "%#z", "%:z", "%+", "%s"))
