"""Recognizes a column of times by its contents, and infers how it is encoded."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import polars as pl

from monitor.config.files import FileSettings
from monitor.config.types import UNIT_SECONDS
from monitor.decode.time_text import (
    AMBIGUOUS_DATES,
    TextTimeParser,
    infer_date_format,
    parse_with_format,
)
from monitor.decode.times import NO_TIME, YEAR_2000, Unit, convert_epochs
from monitor.model.arrays import Flags, Floats, Ints
from monitor.model.errors import InputError
from monitor.model.times import DAY
from monitor.sources.files.columns import matches_mostly, parse_floats, sample_column
from monitor.sources.files.context import ReadStatistics

SPREADSHEET_DAYS = (32_874, 54_789)  # 1990 to 2050.
# Each has the count at 1970, the milliseconds per count, and whether the times are local.
SPREADSHEET_EPOCH = (25_569, DAY / 1000, True)
TICK_EPOCHS = ((116_444_736e9, 1e-4, False), (621_355_968e9, 1e-4, True))  # FILETIME and .NET.
EPOCH_UNITS: dict[str | None, Unit] = {"s": "s", "ms": "ms", "us": "us", "ns": "ns"}
SECONDS_PER_UNIT = {**UNIT_SECONDS, "us": 1e-6}
RUN_SAMPLE_ROWS = 16
TIME_OF_DAY = r"^\s*\d\d?:\d\d(:\d\d([.,]\d+)?)?(\s*[AP]M)?\s*$"
COMPACT_DATE = r"^(19|20)\d\d[01]\d[0-3]\d([0-2]\d[0-5]\d[0-5]\d)?$"

# Returns each row's time or NO_TIME, and whether it is a local time.
TimeParser = Callable[[pl.Series], tuple[Ints, Flags | bool]]


def find_timestamp_columns(sample: pl.DataFrame) -> list[str]:
    """Return the columns whose contents alone identify them as times."""
    # Test one cell first, because there may be thousands of columns.
    middle_row = sample.row(len(sample) // 2) if sample.width else ()
    return [
        column.name
        for column, cell in zip(sample, middle_row, strict=True)
        if not re.fullmatch(r"-?\d+[.,]?\d*( \D+)?", str(cell)) and _contains_timestamps(column)
    ]


def contains_serial_times(column: pl.Series, *, allows_days: bool = True) -> bool:
    """Whether the values are monotonic Unix times of this century, or spreadsheet days."""
    numbers = _get_finite_numbers(column)
    if len(numbers) < 2 or (low := numbers.min()) == (high := numbers.max()):
        return False
    steps, times = np.diff(numbers), convert_epochs(numbers)
    is_epoch = low >= 9e8 and (times >= YEAR_2000).all() and (times < 3 * YEAR_2000).all()
    is_day = allows_days and SPREADSHEET_DAYS[0] < low < high < SPREADSHEET_DAYS[1]
    return bool((is_epoch or is_day) and max((steps >= 0).mean(), (steps <= 0).mean()) > 0.9)


def infer_time_parser(
    sample: pl.Series,
    read_column: Callable[[], Iterator[pl.Series]],
    settings: FileSettings,
    statistics: ReadStatistics,
) -> TimeParser:
    """`read_column` reads the whole column again, for when `sample` is ambiguous."""
    if sample.dtype.is_temporal():
        return _parse_temporal
    time_format, texts = settings.time_format, sample_column(sample)
    if time_format and "%" in time_format:
        return partial(_parse_texts, TextTimeParser.for_strptime(time_format))
    if time_format in EPOCH_UNITS:
        return partial(_parse_epochs, EPOCH_UNITS[time_format], 1)
    if time_format == "spreadsheet":
        return partial(_parse_counts, *SPREADSHEET_EPOCH)
    if matches_mostly(texts, TIME_OF_DAY):
        statistics.add_note(f"{sample.name} has no date, so the first day is taken as 2000-01-01")
        statistics.time_origin = YEAR_2000
        return _TimeOfDayParser()
    numbers = _get_finite_numbers(texts)
    if 2 * len(numbers) > len(texts) and not matches_mostly(texts, COMPACT_DATE):
        return _infer_numeric_parser(numbers, sample.name, statistics)
    if (date_format := infer_date_format(texts, time_format)) is None:
        raise build_time_error(sample)
    if date_format in AMBIGUOUS_DATES and time_format is None:
        date_format = _resolve_date_order(date_format, read_column(), statistics)
    parser = TextTimeParser.for_dates(date_format)
    parser(texts)  # This orders its formats, so that no large column is parsed in vain.
    return partial(_parse_texts, parser)


def build_time_error(unreadable: pl.Series) -> InputError:
    return InputError(
        f"cannot read {get_first_text(unreadable)} in column {unreadable.name!r} as a time; give"
        " its pattern with --time-format, or name another column with --time-column"
    )


def get_first_text(column: pl.Series) -> str:
    return repr(str(next(iter(column.drop_nulls()), "")).strip("\0")[:60])


def _contains_timestamps(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype.is_temporal()
    texts = sample_column(column, 20)
    return matches_mostly(texts, r"\d:\d\d|^\d+[-/.]\w+[-/.]\d+$") and (
        matches_mostly(texts, TIME_OF_DAY) or infer_date_format(texts) is not None
    )


def _get_finite_numbers(column: pl.Series) -> Floats:
    numbers = parse_floats(sample_column(column))
    return numbers[np.isfinite(numbers)]


def _parse_texts(parser: TextTimeParser, column: pl.Series) -> tuple[Ints, Flags]:
    texts = column.cast(pl.String)
    if len(set(head := texts.head(RUN_SAMPLE_ROWS).to_list())) == len(head):
        return parser(texts)
    # A long table repeats each time for every tag, so parse each run once.
    lengths, distinct = texts.rle().struct.unnest()
    times, is_local = parser(distinct)
    return times.repeat(lengths.to_numpy()), is_local.repeat(lengths.to_numpy())


def _parse_temporal(column: pl.Series) -> tuple[Ints, bool]:
    if column.dtype in (pl.Duration, pl.Time):
        times, is_local = column.cast(pl.Duration("us")).to_physical() + YEAR_2000, False
    else:
        times, is_local = column.dt.epoch("us"), getattr(column.dtype, "time_zone", None) is None
    return times.fill_null(NO_TIME).to_numpy(writable=True), is_local


def _parse_epochs(unit: Unit, scale: float, column: pl.Series) -> tuple[Ints, bool]:
    return convert_epochs(parse_floats(column) * scale, unit), False


def _parse_counts(
    origin: float, milliseconds: float, is_local: bool, column: pl.Series
) -> tuple[Ints, bool]:
    with np.errstate(over="ignore"):
        epochs = np.rint((parse_floats(column) - origin) * milliseconds)
    return convert_epochs(epochs, "ms"), is_local


def _infer_numeric_parser(numbers: Floats, name: str, statistics: ReadStatistics) -> TimeParser:
    """Choose between spreadsheet days, ticks, Unix time and elapsed time."""
    low, median, high = np.quantile(numbers, [0.1, 0.5, 0.9], method="nearest")
    if SPREADSHEET_DAYS[0] < low and high < SPREADSHEET_DAYS[1]:
        if np.array_equal(numbers, numbers.round(3)):
            raise InputError(
                f"{median:g} in column {name!r} could be seconds or a spreadsheet's date;"
                " pass --time-format s or --time-format spreadsheet"
            )
        return partial(_parse_counts, *SPREADSHEET_EPOCH)
    for epoch in TICK_EPOCHS:
        if YEAR_2000 < (median - epoch[0]) / 10 < 3 * YEAR_2000:
            return partial(_parse_counts, *epoch)
    if median > 1e8:
        return partial(_parse_epochs, "auto", 1)
    unit = match[1] if (match := re.search(r"[\W_](ms|us|min|h)\W*$", name)) else "s"
    statistics.add_note(f"{name} is taken as {unit} since the start of 1970")
    statistics.time_origin = 0
    return partial(_parse_epochs, "s", SECONDS_PER_UNIT[unit])


class _TimeOfDayParser:
    """Parses times without a date. A step back of over half a day is midnight."""

    def __init__(self) -> None:
        self._parser = TextTimeParser.for_dates("%Y-%m-%d")
        self._previous_time: int | None = None

    def __call__(self, column: pl.Series) -> tuple[Ints, bool]:
        times, _ = self._parser("2000-01-01 " + column.str.strip_chars())
        if (is_valid := times != NO_TIME).any():
            start = times[is_valid][0] if self._previous_time is None else self._previous_time
            times[is_valid] = np.unwrap(np.append(start, times[is_valid]), period=DAY)[1:]
            self._previous_time = int(times[is_valid][-1])
        return times, False


def _resolve_date_order(
    day_first: str, columns: Iterable[pl.Series], statistics: ReadStatistics
) -> str:
    """Decide by any day past the 12th, or else by the order that gives consecutive days."""
    formats, dates = (day_first, AMBIGUOUS_DATES[day_first]), set[str]()
    for column in columns:
        dates.update(column.str.extract(r"(\d+[-/]\d+[-/]\d+)").drop_nulls().unique())
        parsed = [parse_with_format(pl.Series(sorted(dates)), order) for order in formats]
        day_count, month_count = (int((times != NO_TIME).sum()) for times in parsed)
        if day_count != month_count:
            return formats[day_count < month_count]
    if np.array_equal(parsed[0], parsed[1]):
        return day_first
    for date_format, times, order in zip(formats, parsed, ("day", "month"), strict=True):
        if len(dates) > 1 and (np.diff(np.sort(times[times != NO_TIME])) == DAY).all():
            statistics.add_note(f"dates are taken as {order} first, which makes them consecutive")
            return date_format
    raise InputError(
        f"the date {min(dates)} could have its day or its month first;"
        " pass --time-format day-first or --time-format month-first"
    )
