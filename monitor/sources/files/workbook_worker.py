"""The child process that converts Excel sheets to Arrow files, under a memory limit.

The parser allocates a sheet's whole rectangle of cells, and aborts the process if that fails.
This script imports nothing from the package, so that it starts quickly.
"""

import json
import re
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

GENERATED = "\x01"  # Precedes the number that the parser gives an empty or repeated name.
NUMBER = re.compile(r"-?[\d.]+")
ROUNDED_CELL = r"^-?0(\.0000|$)"
DAY_ZERO = "^1899-12-3[01] "  # The date of a cell that holds only a time of day.


def convert_workbook(path: str, sheet: str | None, output_directory: str) -> Iterator[object]:
    """Yield each sheet's name, its first row, and an Arrow file of the other rows."""
    # Columns of numbers stay numbers only if the parser takes the first row as their names.
    names = {"unnamed_column_prefix": GENERATED, "duplicate_column_separator": GENERATED}
    for index, (name, frame) in enumerate(_read_sheets(path, sheet, names).items()):
        first_row = [column.partition(GENERATED)[0] for column in frame.columns]
        if is_data := not any(first_row) or any(map(NUMBER.fullmatch, first_row)):
            frame = _read_sheets(path, name, {"dtypes": "string"}, has_header=False)[name]
            first_row = [""] * frame.width
        frame.columns = list(map(str, range(frame.width)))
        # A column that mixes text and numbers has nine decimals, which would erase a vacuum.
        if rounded := [column.name for column in frame if _may_be_rounded(column)]:
            exact = _read_sheets(path, name, {"dtypes": "float"}, has_header=not is_data)[name]
            frame = frame.with_columns(
                pl.when(pl.col(column).str.contains(ROUNDED_CELL))
                .then(pl.coalesce(exact.to_series(int(column)).cast(pl.String), column))
                .otherwise(column)
                .alias(column)
                for column in rounded
            )
        if frame.width:
            output_path = f"{output_directory}/{index}.arrow"
            frame.with_columns(map(_format_times_of_day, frame)).write_ipc(output_path)
            yield name, first_row, output_path


def _read_sheets(
    path: str, sheet: str | None, options: dict[str, str], *, has_header: bool = True
) -> dict[str, pl.DataFrame]:
    arguments: dict[str, Any] = {"sheet_name": [sheet]} if sheet else {"sheet_id": 0}
    arguments |= dict.fromkeys(("raise_if_empty", "drop_empty_rows", "drop_empty_cols"), False)
    arguments |= {"has_header": has_header, "infer_schema_length": None}
    sheets: dict[str, pl.DataFrame] = pl.read_excel(Path(path), read_options=options, **arguments)
    return sheets


def _format_times_of_day(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Duration:
        column = column + datetime(1899, 12, 31)
    if column.dtype == pl.Datetime and (column < datetime(1900, 1, 1)).any():
        column = column.cast(pl.String)
    return column.str.replace(DAY_ZERO, "") if column.dtype == pl.String else column


def _may_be_rounded(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return False
    is_all_zero = (column == "0").any() and not column.str.contains(r"^-?[\d.]*[1-9]").any()
    return is_all_zero or any(
        column.str.starts_with(start).any() for start in ("0.0000", "-0.0000")
    )


def serve_requests() -> None:
    """Answer each line of JSON on stdin with one on stdout."""
    for line in sys.stdin:
        *arguments, max_bytes = json.loads(line)
        with suppress(ValueError):  # The hard limit is lower already.
            hard_limit = resource.getrlimit(resource.RLIMIT_DATA)[1]
            resource.setrlimit(resource.RLIMIT_DATA, (max_bytes, hard_limit))
        try:
            reply: object = list(convert_workbook(*arguments))
        except Exception as error:  # The parser raises many types for a damaged file.
            reply = str(error).partition("\n")[0]
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    serve_requests()
