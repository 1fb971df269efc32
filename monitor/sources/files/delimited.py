"""Delimited text. A corrupt line is skipped and counted; a systematic defect is an error."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import islice

import polars as pl

from monitor.model.errors import InputError
from monitor.sources.files.context import ReadStatistics
from monitor.sources.files.header import HEAD_ROWS, find_header, is_unnamed, make_unique_names
from monitor.sources.files.inputs import InputFile
from monitor.sources.files.tables import FloatColumns, Frames
from monitor.sources.files.text import CORRUPT, count_byte, describe_encoding_error, read_blocks

SEPARATORS = "\t;|,"  # In order of preference: a comma may also be a decimal mark.
HEAD_BYTES = 2**19
OVERFLOW = "\0overflow"
QUOTED_CELL = r'"(?:[^"]|"")*"'
MAX_DEFECT_FRACTION = 0.25


class DelimitedTable:
    def __init__(self, file: InputFile, encoding: str, max_columns: int) -> None:
        self.name, self._path, self._encoding = file.name, file.path, encoding
        head, _ = next(read_blocks(file.path, encoding, block_bytes=HEAD_BYTES), (b"", 0))
        lines = list(islice(io.StringIO(head.decode()), HEAD_ROWS))
        self.separator = _detect_separator(lines)
        rows, end_lines = _split_lines(lines, self.separator)
        is_single_column = all(len(row) <= 1 for row in rows)
        if is_single_column and re.search(r"\S +[-+]?[\d.]+\s*$", "".join(lines[-1:])):
            raise InputError("spaces separate its columns; separate them with commas or tabs")
        names, header_rows = find_header(rows)
        if set("".join(names)) & {CORRUPT, "\0"}:  # NUL: UTF-16 without a byte order mark.
            raise InputError(describe_encoding_error("the header", encoding))
        self.columns = make_unique_names(names, max_columns)
        self._header_lines = end_lines[header_rows - 1] if header_rows else 0
        named = [number for number, name in enumerate(self.columns, 1) if not is_unnamed(name)]
        self._min_cells = max(named, default=0)

    def read_frames(self, statistics: ReadStatistics, floats: FloatColumns | None = None) -> Frames:
        line_number = 1
        for block, progress in read_blocks(self._path, self._encoding, is_quoted=True):
            while block and line_number <= self._header_lines:
                block, line_number = block.partition(b"\n")[2], line_number + 1
            if has_quotes := b'"' in block:
                block = block.replace(f'{self.separator} "'.encode(), f'{self.separator}"'.encode())
            frame = None if CORRUPT.encode() in block else self._parse_block(block, floats or {})
            line_count = count_byte(block, b"\n") if has_quotes or frame is None else len(frame)
            if frame is None or len(frame) != line_count or self._has_ragged_rows(frame, block):
                block = self._remove_defects(block.decode(), line_number, statistics).encode()
                if (frame := self._parse_block(block, floats or {})) is None:
                    raise InputError(f"cannot parse from line {line_number} on; check the quotes")
            line_number += line_count
            frame.drop_in_place(OVERFLOW)
            yield frame, progress

    def _parse_block(self, block: bytes, floats: FloatColumns) -> pl.DataFrame | None:
        schema = {name: pl.Float64 if name in floats else pl.String for name in self.columns}
        has_decimal_comma = "," in floats.values()
        try:
            frame = pl.read_csv(
                block,
                has_header=False,
                separator=self.separator,
                schema=schema | {OVERFLOW: pl.String},
                truncate_ragged_lines=True,
                missing_columns="insert",
                extra_columns="ignore",
                raise_if_empty=False,
                decimal_comma=has_decimal_comma,
            )
        except pl.exceptions.ComputeError:
            return self._parse_block(block, {}) if floats else None
        if has_decimal_comma:
            # Polars would read the thousands point in 1.480 as a decimal mark too.
            counts = frame.select(pl.selectors.string().str.count_matches(".", literal=True).sum())
            if counts.to_numpy().sum() != count_byte(block, b"."):
                return self._parse_block(block, {})
        return frame

    def _has_ragged_rows(self, frame: pl.DataFrame, block: bytes) -> bool:
        if frame[OVERFLOW].count() and frame[OVERFLOW].str.contains(r"\S").any():
            return True
        # A line that lacks cells leaves a null in the last named column.
        if not frame.to_series(self._min_cells - 1).has_nulls():
            return False
        return count_byte(block, self.separator.encode()) != len(frame) * (len(self.columns) - 1)

    def _remove_defects(self, text: str, first_line: int, statistics: ReadStatistics) -> str:
        separator = re.escape(self.separator).replace("\\\t", r"\t")
        cell = rf'(?:{QUOTED_CELL} *|[^"\n{separator}]*)'
        record = f"{cell}(?:{separator}{cell})*"
        records = pl.Series([text]).str.extract_all(rf"(?:{record}|[^\n]*)\n")[0]
        line_counts = records.str.count_matches("\n", literal=True)
        line_numbers = first_line + line_counts.cum_sum() - line_counts
        unquoted = records.str.replace_all(QUOTED_CELL, "x")
        trimmed = unquoted.str.strip_chars_end(f"{self.separator} \n")
        cell_counts = unquoted.str.count_matches(self.separator, literal=True) + 1
        is_short = (cell_counts < self._min_cells) & (trimmed != "")
        is_corrupt = records.str.contains(CORRUPT, literal=True)

        # Some writers omit trailing empty cells, in runs of rows or in most rows.
        neighbours = cell_counts.shift(1), cell_counts.shift(-1)
        is_isolated = cell_counts.ne_missing(neighbours[0]) & cell_counts.ne_missing(neighbours[1])
        is_ragged = is_short.sum() > MAX_DEFECT_FRACTION * len(records)
        defects = {
            "with corrupt bytes or another --encoding": (
                is_corrupt,
                describe_encoding_error("", self._encoding),
            ),
            "with a stray quotation mark": (
                ~records.str.contains(rf"\A{record}\n\z"),
                " has a stray quotation mark; remove it, or double it inside a quoted cell",
            ),
            "with more cells than there are column names": (
                trimmed.str.count_matches(self.separator, literal=True) >= len(self.columns),
                f" has more cells than the {len(self.columns)} column names; name every column,"
                f" and quote any value that contains a {self.separator!r}",
            ),
            "with too few cells": (is_short & is_isolated & (not is_ragged), ""),
        }
        is_kept = pl.repeat(True, len(records), eager=True)
        for reason, (has_defect, error) in defects.items():
            if count := int((is_new := has_defect & is_kept).sum()):
                location = f"line {line_numbers.filter(is_new)[0]}"
                if count > max(1, MAX_DEFECT_FRACTION * len(records)):
                    raise InputError(location + error)
                statistics.count_skipped_rows(reason, count, location)
                is_kept &= ~is_new
        return str(records.filter(is_kept).str.join().item())


def _split_lines(lines: Sequence[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Return the rows, and the line number at which each ends."""
    # A stray quotation mark would consume the remaining lines, so only the header may span lines.
    lines = [
        *lines[:10],
        *(line.replace('"', "") if line.count('"') % 2 else line for line in lines[10:]),
    ]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        rows = [(row, reader.line_num) for row in reader]
    except csv.Error:
        return [], []
    return [row for row, _ in rows], [end_line for _, end_line in rows]


def _detect_separator(lines: Sequence[str]) -> str:
    """Return the first separator that splits most lines, or else the one that splits the most."""
    lines = [line for line in lines if line.strip()]
    present = [separator for separator in SEPARATORS if any(separator in line for line in lines)]
    if len(present) <= 1:
        return next(iter(present), ",")
    widths = {mark: [len(row) for row in _split_lines(lines, mark)[0]] for mark in present}
    counts = {mark: sum(width > 1 for width in widths[mark]) for mark in present}
    best = max(present, key=lambda mark: min(counts[mark], len(lines) // 2 + 1))
    # A separator that misses the header, which another one fits, is part of a cell: ns=2;s=flow.
    header = next((index for index, width in enumerate(widths[best]) if width > 1), 0) - 1
    for mark in present if header >= 0 else ():
        if len(distinct := set(widths[mark][header:])) == 1 and distinct != {1}:
            return mark
    return best
