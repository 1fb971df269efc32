"""Converts a table with a time column for each tag, as trend exports have, to a long table."""

from itertools import pairwise
from typing import NamedTuple

import polars as pl

from monitor.decode.roles import QUALITY_OF_COLUMN, TIME_WORD_SUFFIX, Role, has_role, normalize_name
from monitor.sources.files.header import is_unnamed
from monitor.sources.files.time_parsers import contains_serial_times, find_timestamp_columns


class ColumnPair(NamedTuple):
    channel: str
    time: str
    value: str
    quality: str | None


def find_column_pairs(sample: pl.DataFrame) -> list[ColumnPair]:
    """Return the pairs if each time column is followed by one value and at most one quality.

    Under a repeated name, a time column may have several values.
    """
    names = [column.name for column in sample if column.count()]
    times = set(find_timestamp_columns(sample[:, names]))
    for name, following in pairwise(names):
        is_hinted = TIME_WORD_SUFFIX.search(name) or has_role(name, Role.TIME)
        if (is_hinted or all(map(is_unnamed, (following, names[1])))) and contains_serial_times(
            sample[name]
        ):
            times.add(name)
    starts = [index for index, name in enumerate(names) if name in times]
    is_single_tag = len(names) == 2 and is_unnamed(names[1]) and not has_role(names[0], Role.TIME)
    if starts[:1] != [0] or (len(starts) < 2 and not is_single_tag):
        return []
    pairs = []
    for start, stop in pairwise([*starts, len(names)]):
        time, *values = names[start:stop]
        quality = values.pop() if len(values) == 2 and _is_quality_name(values[1]) else None
        if not values or (len(values) > 1 and len(set(map(normalize_name, times))) > 1):
            return []
        for value in values:
            is_generic = is_unnamed(value) or has_role(value, Role.VALUE)
            channel = (TIME_WORD_SUFFIX.sub("", time) or value) if is_generic else value
            pairs.append(ColumnPair(channel, time, value, quality))
    # One `value` among other names is a long table with an extra time column.
    is_mixed = len({has_role(pair.value, Role.VALUE) for pair in pairs}) > 1
    return [] if is_mixed else pairs


def stack_pairs(frame: pl.DataFrame, pairs: list[ColumnPair]) -> pl.DataFrame:
    """Return `frame` itself if there are no `pairs`."""
    parts = [
        frame.select(
            timestamp=pl.col(pair.time),
            channel=pl.lit(pair.channel),
            value=pl.col(pair.value).cast(pl.String),
            **{"quality": pl.col(pair.quality).cast(pl.String)} if pair.quality else {},
        ).drop_nulls("timestamp")
        for pair in pairs
    ]
    return pl.concat(parts, how="diagonal_relaxed") if parts else frame


def _is_quality_name(name: str) -> bool:
    return bool(QUALITY_OF_COLUMN.match(name)) or has_role(name, Role.QUALITY, Role.QUALITY_HINT)
