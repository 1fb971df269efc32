"""Reads tables: infers their layout from the first frame, then converts every frame.

A wide table names a cell's channel by its column, and a long one by its row. All else is shared.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import polars as pl

from monitor.config.names import clean_name
from monitor.decode.catalog import compact_names
from monitor.decode.times import NO_TIME
from monitor.model.arrays import Flags, Ints
from monitor.model.errors import InputError
from monitor.model.readings import DEFAULT_ASSET, Readings
from monitor.sources.files.columns import TAG_BITS, TAG_MASK, encode_column, group_rows
from monitor.sources.files.context import ReadContext, ReadStatistics
from monitor.sources.files.header import is_unnamed
from monitor.sources.files.inputs import NoDataError
from monitor.sources.files.layout import LayoutInferrer
from monitor.sources.files.numbers import BAD_QUALITY, CAUSES, EMPTY, Cells, NumberParser
from monitor.sources.files.pairs import find_column_pairs, stack_pairs
from monitor.sources.files.series_keys import check_repeated_times
from monitor.sources.files.tables import Table, read_tables
from monitor.sources.files.timeline import RowCounter

HEALTHY_LABELS = r"(?i)^\s*(normal|ok|good|healthy|nominal|none|no|false|0+([.,]0*)?)?\s*$"
KEY_SEPARATOR = "\x1f"
MAX_KEYS_PER_NAME = 10
TYPICAL_CHANNELS_PER_ASSET = 50
MAX_STATE_COUNT = 30  # A column with more distinct texts, and few numbers, is free text.
# A column or tag becomes a channel at its first number. Until then it may be text.
PENDING, ACTIVE, EXCLUDED = range(3)


class NameEncoder:
    """Numbers the distinct names that some columns give, with their cells joined by slashes."""

    def __init__(self, columns: list[str], max_count: int, context: ReadContext) -> None:
        self.ids: dict[str, int] = {}
        self._columns, self._max_count, self._context = columns, max_count, context
        self._known_keys, self._known_ids = pl.Enum([]), np.empty(0, np.int64)

    def encode_rows(self, frame: pl.DataFrame) -> Ints:
        if not self._columns:
            return np.zeros(len(frame), np.int64)
        keys, *others = (frame[name].cast(pl.String).fill_null("") for name in self._columns)
        for other in others:
            keys = keys + KEY_SEPARATOR + other
        indices = keys.cast(self._known_keys, strict=False)
        if indices.has_nulls():
            self._add_keys(keys.filter(indices.is_null()))
            indices = keys.cast(self._known_keys)
        return self._known_ids.take(indices.to_physical().to_numpy())

    def _add_keys(self, keys: pl.Series) -> None:
        texts, indices = encode_column(keys)
        names = ["/".join(filter(None, map(clean_name, key.split(KEY_SEPARATOR)))) for key in texts]
        for index in np.argsort(-np.bincount(indices), kind="stable"):  # Most frequent first.
            names[index] = self._context.resolve_spelling(names[index])
        ids = [self.ids.setdefault(name, len(self.ids)) for name in names]
        self._known_keys = pl.Enum(
            pl.concat([self._known_keys.categories, pl.Series("category", texts)])
        )
        self._known_ids = np.append(self._known_ids, ids)
        # Several keys may give one name, as with padding.
        if max(len(self.ids), len(self._known_ids) // MAX_KEYS_PER_NAME) > self._max_count:
            columns = " and ".join(map(repr, self._columns))
            raise InputError(
                f"there are over {self._max_count:,} names in {columns};"
                " raise bounds.assets, or pass --exclude for the column"
            )


class TableReader:
    def __init__(self, tables: Sequence[Table], context: ReadContext) -> None:
        statistics, bounds = context.statistics, context.bounds
        self._context, self._statistics = context, statistics
        self._parser = NumberParser(context.settings.decimal, tables[0].separator)
        frames = read_tables(tables, statistics, self._parser.float_columns)
        if (sample := next(frames, None)) is None:
            raise NoDataError("the table has column names but no rows; export it again")
        if pairs := [] if context.settings.time_column else find_column_pairs(sample):
            statistics.add_note("each channel has its own time column")
        sample = stack_pairs(sample, pairs)
        self._frames = chain([sample], (stack_pairs(frame, pairs) for frame in frames))

        def reread_frames() -> Iterator[pl.DataFrame]:
            return (
                stack_pairs(frame, pairs) for frame in read_tables(tables, ReadStatistics(), {})
            )

        layout = self._layout = LayoutInferrer(sample, reread_frames, context).infer_layout()
        max_tags = bounds.assets * TYPICAL_CHANNELS_PER_ASSET + bounds.channels_per_asset
        max_assets = bounds.assets + bounds.channels_per_asset
        self._assets = NameEncoder(layout.asset_columns, max_assets, context)
        self._tags = NameEncoder(layout.channel_columns, max_tags, context)
        self._column_names = tuple(map(context.resolve_spelling, layout.value_columns))
        self._states = np.empty(0, np.int64)  # By channel.
        self._column_indices = np.empty((0, len(layout.value_columns)), np.int64)
        self._cells_before_number: Counter[int] = Counter()
        self.has_times, self.needs_sorting = bool(layout.timeline), bool(layout.channel_columns)
        if (timeline := layout.timeline) and layout.value_columns:
            has_time = timeline.sample_times != NO_TIME
            sample, times = sample.filter(has_time), timeline.sample_times[has_time]
            series = self._identify_series(sample)
            timeline.set_direction(times, series)
            self.needs_sorting |= not timeline.is_ordered
            check_repeated_times(
                times,
                series,
                lambda: self._parse_cells(sample, series)[1].values,
                timeline.names[-1],
                statistics,
            )

    def read_batches(self) -> Iterator[list[Readings]]:
        timeline = self._layout.timeline or RowCounter(self._context)
        for frame in self._frames if self._layout.value_columns else ():
            series = self._identify_series(frame)
            times = timeline.get_times(frame, series)
            if not (has_time := times != NO_TIME).all():
                frame, series, times = frame.filter(has_time), series[has_time], times[has_time]
            if len(frame):
                yield list(self._extract_readings(frame, series, times))

    def _identify_series(self, frame: pl.DataFrame) -> Ints:
        return self._assets.encode_rows(frame) << TAG_BITS | self._tags.encode_rows(frame)

    def _parse_cells(self, frame: pl.DataFrame, series: Ints) -> tuple[Ints, Cells]:
        """Return the channel of each cell, and its value."""
        names = self._layout.value_columns
        frame = frame[names]
        if self._layout.channel_columns and len(names) > 1:
            frame = frame.select(pl.coalesce(pl.all().cast(pl.String).replace(["", "NULL"], None)))
        if self._context.label:
            frame = frame.with_columns(_convert_labels(frame[names[-1]]))
        if self._layout.channel_columns:
            channels = (series & TAG_MASK)[:, None]
        else:
            if len(self._column_indices) < len(frame):  # All batches share this array.
                self._column_indices = np.tile(np.arange(frame.width), (len(frame), 1))
            channels = self._column_indices[: len(frame)]
        return channels, self._parser.parse_frame(frame, channels)

    def _extract_readings(
        self, frame: pl.DataFrame, series: Ints, times: Ints
    ) -> Iterator[Readings]:
        is_long = bool(self._layout.channel_columns)
        names = tuple(self._tags.ids) if is_long else self._column_names
        channels, cells = self._parse_cells(frame, series)
        has_number = cells.has_number
        # An empty cell is a missing value in a long table, and no reading in a wide one.
        is_reading = np.ones_like(has_number)
        if not (is_long or has_number.all()):
            is_reading = cells.cause_indices != EMPTY
        self._states = np.append(self._states, np.full(len(names) - len(self._states), PENDING))
        if (self._states != ACTIVE).any():
            self._activate_channels(names, channels, cells, is_reading)
            is_reading &= (self._states == ACTIVE)[channels]
        for column, quality in self._layout.qualities:
            is_bad = quality.find_bad_rows(frame)[:, None] & has_number[:, column]
            cells.cause_indices[:, column][is_bad] = BAD_QUALITY
            has_number[:, column] &= ~is_bad
        if not has_number.all():
            cells.values[~has_number] = np.nan
            counts = np.bincount(cells.cause_indices[is_reading & ~has_number])
            for index in np.flatnonzero(counts):
                self._statistics.count_missing(cells.causes[index], int(counts[index]))
        assets, is_complete = list(self._assets.ids) or [""], is_reading.all()
        for asset, rows in group_rows(series >> TAG_BITS):
            row_times = times[rows]
            readings = Readings(
                assets[asset] or DEFAULT_ASSET,
                names,
                channels[rows if is_long else slice(len(row_times))].ravel(),
                row_times.repeat(channels.shape[1]),
                cells.values[rows].ravel(),
            )
            if not is_complete:
                readings = readings.select_indexes(is_reading[rows].ravel())
            if len(readings):
                yield readings if is_complete and not is_long else compact_names(readings)

    def _activate_channels(
        self, names: Sequence[str], channels: Ints, cells: Cells, is_reading: Flags
    ) -> None:
        statistics, excluded = self._statistics, self._statistics.exclusion_reasons
        cell_counts, number_counts = (
            np.bincount(channels[mask], minlength=len(names))
            for mask in (is_reading, cells.has_number)
        )
        for channel in np.flatnonzero(self._states == PENDING).tolist():
            name, cell_count = names[channel], int(cell_counts[channel])
            if self._layout.channel_columns and (
                not cell_count or self._skip_tag(name, cell_count)
            ):
                continue
            if 0 < 2 * number_counts[channel] < cell_count:
                indices = np.unique(cells.cause_indices[channels == channel])
                if (indices >= len(CAUSES)).sum() > MAX_STATE_COUNT:
                    self._states[channel], number_counts[channel] = EXCLUDED, 0
            if number_counts[channel]:
                self._states[channel] = ACTIVE
                excluded.pop(name, None)
                skipped_count = self._cells_before_number.pop(channel, 0)
                statistics.count_missing("before a channel's first number", skipped_count)
            elif name not in statistics.channels and (cell_count or not is_unnamed(name)):
                self._cells_before_number[channel] += cell_count
                excluded.setdefault(name, "as non-numeric")

    def _skip_tag(self, tag: str, row_count: int) -> bool:
        """Report a long table's tag if it is empty or excluded, and return whether it is."""
        # WinCC logs its own starts and stops, as in $RT_OFF$.
        reason = "as markers" if tag.startswith("$RT_") else self._context.get_exclusion_reason(tag)
        if not tag:
            location = f"in {self._layout.channel_columns[0]!r}"
            self._statistics.count_skipped_rows("with an empty tag", row_count, location)
        elif reason:
            self._statistics.exclusion_reasons[tag] = reason
        return bool(reason or not tag)


def _convert_labels(column: pl.Series) -> pl.Series:
    """Keep numbers, and map text to 0 if it means healthy and to 1 otherwise."""
    if column.dtype != pl.String:
        return column
    is_faulty = (~column.str.contains(HEALTHY_LABELS)).cast(pl.Float64)
    return column.str.strip_chars().cast(pl.Float64, strict=False).fill_null(is_faulty)
