"""The interface of a table, and the tables of Parquet and JSON Lines files."""

import json
import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl
import polars.selectors as cs

from monitor.sources.files.context import ReadStatistics
from monitor.sources.files.header import make_unique_names
from monitor.sources.files.inputs import InputFile, NoDataError
from monitor.sources.files.text import read_blocks

FRAME_CELLS = 2**19
SAMPLE_LINES = 20
MAX_BRACKETS_PER_LINE = 200  # Polars recurses on nesting, so deeper input must not reach it.
JSON_DECODER = json.JSONDecoder(parse_float=str, parse_int=str)

FloatColumns = Mapping[str, str | None]  # The decimal mark of each column expected to be numeric.
Frames = Iterator[tuple[pl.DataFrame, float]]  # Each with the fraction read so far.


class Table(Protocol):
    name: str
    columns: tuple[str, ...]
    separator: str

    def read_frames(self, statistics: ReadStatistics, floats: FloatColumns) -> Frames:
        """Yield frames of bounded size. Columns other than `floats` keep their text."""


def read_tables(
    tables: Sequence[Table], statistics: ReadStatistics, floats: FloatColumns
) -> Iterator[pl.DataFrame]:
    """Yield the frames of tables with the same columns, without blank rows or nested cells."""
    for table in tables:
        statistics.source = table.name
        for frame, fraction in table.read_frames(statistics, floats):
            statistics.update_progress(fraction)
            frame.columns = list(table.columns)
            if not all(map(_is_native_type, set(frame.dtypes))):
                frame = pl.DataFrame([_convert_to_native(column, statistics) for column in frame])
            if len(frame := _drop_blank_rows(frame)):
                yield frame


def _is_native_type(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal() or dtype in (pl.String, pl.Boolean)


def _convert_to_native(column: pl.Series, statistics: ReadStatistics) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        statistics.exclusion_reasons[column.name] = "as neither numbers nor text"
        column = pl.Series(column.name).extend_constant(None, len(column))
    return column if _is_native_type(column.dtype) else column.cast(pl.String)


def _drop_blank_rows(frame: pl.DataFrame) -> pl.DataFrame:
    if 0 in frame.null_count().row(0)[1:]:
        return frame
    first = frame.to_series()
    has_cells = first.str.contains(r"\S") if first.dtype == pl.String else first.is_not_null()
    if has_cells.all(ignore_nulls=False):
        return frame
    return frame.filter(pl.any_horizontal(has_cells, (~cs.first()).is_not_null()))


class ColumnarTable:
    """A Parquet file or a sheet of a workbook."""

    separator = ""

    def __init__(self, name: str, scan: pl.LazyFrame, columns: tuple[str, ...]) -> None:
        self.name, self.columns, self._scan = name, columns, scan

    @classmethod
    def from_parquet(cls, file: InputFile, max_columns: int) -> "ColumnarTable":
        scan = pl.scan_parquet(file.path, glob=False, hive_partitioning=False)
        return cls(file.name, scan, make_unique_names(scan.collect_schema().names(), max_columns))

    def read_frames(self, statistics: ReadStatistics, floats: FloatColumns) -> Frames:
        min_rows = FRAME_CELLS // len(self.columns) + 1
        stops = self._find_group_stops(min_rows)
        # `collect_batches` would decode several row groups ahead, whatever their size.
        for start, stop in pairwise([0, *stops]):
            frames = _split_frame(self._scan[start:stop].collect(), min_rows)
            while frames:
                start += len(frames[0])
                yield frames.popleft(), start / stops[-1]

    def _find_group_stops(self, min_rows: int) -> list[int]:
        """Return the end of each row group, with small groups joined up to `min_rows`."""
        stops, row_count = [0], 0
        for batch in self._scan.select(pl.first()).collect_batches():
            row_count += len(batch)
            if row_count - stops[-1] >= min_rows:
                stops.append(row_count)
        return sorted({*stops, row_count})[1:]


def _split_frame(frame: pl.DataFrame, min_rows: int) -> deque[pl.DataFrame]:
    """The last part is a copy, so that the next row group can reuse the memory of `frame`."""
    part_count = max(len(frame) // min_rows, 1)
    parts = deque(frame.iter_slices(math.ceil(len(frame) / part_count)))
    if part_count > 1:
        parts[-1] = parts[-1][np.arange(len(parts[-1]))]
    return parts


class JsonLinesTable:
    """Each object is a row, with a key for each column. Nested keys are joined by dots."""

    separator = ""

    def __init__(self, file: InputFile, encoding: str, max_columns: int) -> None:
        self.name, self._path, self._encoding = file.name, file.path, encoding
        # A key may first appear on the last line, so the columns take a pass of their own.
        keys: dict[str, None] = {}
        for block, _ in read_blocks(file.path, encoding):
            # Polars' inference is quadratic in the number of keys, so count them first.
            names = pl.Series([block.decode()]).str.extract_all(r'[{,]\s*"[^"]*"\s*:')[0].unique()
            if len(names) <= 4 * max_columns:
                names = _parse_json_block(block, 1, ReadStatistics()).columns
            if len(keys := keys | dict.fromkeys(names)) > max_columns:
                break
        if not keys:
            raise NoDataError(
                "no line is a JSON object; write one object a line, as `jq -c '.[]'` does"
                " for an array, or name the messages' format in files.format"
            )
        self._keys, self.columns = list(keys), make_unique_names(list(keys), max_columns)

    def read_frames(self, statistics: ReadStatistics, floats: FloatColumns) -> Frames:
        line_number = 1
        for block, progress in read_blocks(self._path, self._encoding):
            frame = _parse_json_block(block, line_number, statistics)
            line_number += block.count(b"\n")
            absent = set(self._keys) - set(frame.columns)
            yield (
                frame.with_columns(pl.lit(None).alias(key) for key in absent)[self._keys],
                progress,
            )


def has_native_messages(path: Path, encoding: str) -> bool:
    block, _ = next(read_blocks(path, encoding, block_bytes=2**16), (b"", 0))
    rows = filter(None, map(_parse_json_line, block.split(b"\n", SAMPLE_LINES)[:SAMPLE_LINES]))
    return any(
        "timestamp" in row
        and ({"channel", "value"} <= row.keys() or any(key.startswith("values.") for key in row))
        for row in rows
    )


def _parse_json_block(block: bytes, first_line: int, statistics: ReadStatistics) -> pl.DataFrame:
    lines = pl.Series([block.decode()]).str.split("\n")[0]
    if (lines.str.count_matches(r"[\[{]") <= MAX_BRACKETS_PER_LINE).all():
        with suppress(pl.exceptions.PolarsError):
            frame = pl.scan_ndjson(block, infer_schema_length=None).collect()
            while pl.Struct in frame.dtypes:
                frame = frame.unnest(cs.struct(), separator=".")
            return frame
    # Polars rejects a whole block for one corrupt line, NaN or type conflict.
    rows = []
    for number, line in enumerate(block.split(b"\n"), first_line):
        if (row := _parse_json_line(line)) is not None:
            rows.append(row)
        elif line.strip():
            example = f"line {number}: not a JSON object"
            statistics.count_skipped_rows("that cannot be decoded", 1, example)
    return pl.DataFrame(rows, infer_schema_length=None)


def _parse_json_line(line: bytes) -> dict[str, str | None] | None:
    try:
        record = JSON_DECODER.decode(line.decode())
        row = dict(_flatten_record(record, "")) if isinstance(record, dict) else None
        json.dumps(row, ensure_ascii=False).encode()  # Raises for a lone surrogate.
    except (ValueError, RecursionError):
        return None
    return row


def _flatten_record(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, str | None]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_record(value, f"{prefix}{key}.")
        else:
            yield prefix + key, None if value is None else str(value)
