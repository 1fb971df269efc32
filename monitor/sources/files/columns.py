"""Operations on columns, and tests of what a column contains."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl

from monitor.decode.roles import normalize_name
from monitor.model.arrays import Floats, Ints

NUMBER = r"^\s*([-+]?[$€£¥]?[.,]?\d[\d.,\s]*([eE][-+]?\d+)?|(?i:true|false|on|off))\s*$"
NUMBER_WITH_UNIT = r"^\s*[-+]?\d+([.,]\d+\s*|\s+|[%°])[^\d\s.,:-]*[23]?\s*$"
FRACTIONAL = r"^\s*[-+]?\d*[.,]\d*[1-9]"
TAG_BITS = 32  # A series id has the id of its tag in these bits, and that of its asset above them.
TAG_MASK = 2**TAG_BITS - 1
MIN_UNIQUE_ROWS = 20  # An id that never repeats in this many rows identifies rows, not series.


def encode_column(column: pl.Series) -> tuple[list[str], Ints]:
    """Return the distinct texts in order of appearance, and each cell's index. Null is empty."""
    texts = column.cast(pl.String).fill_null("")
    distinct = texts.unique(maintain_order=True)
    return distinct.to_list(), texts.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(int)


def sample_column(column: pl.Series, count: int = 200) -> pl.Series:
    """Return up to `count` evenly spaced cells that are not null, as text."""
    column = column.drop_nulls()
    column = column.gather_every(math.ceil(len(column) / count) or 1)
    return (column.to_physical() if column.dtype == pl.Duration else column).cast(pl.String)


def parse_floats(column: pl.Series) -> Floats:
    """Parse plain numbers with either decimal mark. Any other cell is NaN."""
    numbers = column.cast(pl.Float64, strict=False)
    if column.dtype == pl.String and numbers.null_count() > column.null_count():
        texts = column.str.strip_chars().str.replace(",", ".", literal=True)
        numbers = texts.cast(pl.Float64, strict=False)
    return numbers.to_numpy()


def argsort_codes(codes: np.ndarray) -> slice | Ints:
    """Return a stable order of non-negative codes. It is a slice if they are sorted already."""
    if (codes[1:] >= codes[:-1]).all():
        return slice(None)
    if int(codes.max()) > TAG_MASK:  # Close the gap between the asset and the tag of a series id.
        tags = codes & TAG_MASK
        codes = (codes >> TAG_BITS) * (tags.max() + 1) + tags
    # Up to 16 bits, numpy uses a radix sort.
    return np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")


def group_rows(codes: np.ndarray) -> Iterator[tuple[int, slice | Ints]]:
    """Yield each code with its rows, in order. Sorted input gives slices, which copy nothing."""
    ordered = codes[order := argsort_codes(codes)]
    boundaries = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    for start, stop in pairwise([0, *boundaries.tolist(), len(codes)] if len(codes) else []):
        rows = slice(start, stop)
        yield int(ordered[start]), rows if isinstance(order, slice) else order[rows]


def matches_mostly(column: pl.Series, pattern: str) -> bool:
    """Whether most cells of a sample match `pattern`."""
    texts = sample_column(column)
    return 2 * int(texts.str.contains(pattern).sum()) > len(texts)


def is_empty(column: pl.Series) -> bool:
    return not sample_column(column).str.contains(r"\S").any()


def is_numeric(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return not column.dtype.is_temporal()
    # Test one cell first, because there may be thousands of columns.
    if re.match(NUMBER, column[len(column) // 2] or ""):
        return True
    return column.str.contains(NUMBER).any() or matches_mostly(column, NUMBER_WITH_UNIT)


def is_code(column: pl.Series) -> bool:
    """Whether the column holds few distinct integers, as an id or a status does."""
    if not re.fullmatch(r"\s*-?\d+(\.0)?\s*", str(column[len(column) // 2])):
        return False
    has_fractions = sample_column(column).str.contains(FRACTIONAL).any()
    return not has_fractions and 2 * column.n_unique() <= len(column)


def is_identifier(column: pl.Series) -> bool:
    """Whether the column could hold the names or ids of series."""
    if normalize_name(column.name) == "id" and column.n_unique() == len(column) >= MIN_UNIQUE_ROWS:
        return False
    return not (is_empty(column) or matches_mostly(column, FRACTIONAL) or is_row_number(column))


def is_row_number(column: pl.Series) -> bool:
    numbers = parse_floats(column)
    integers = numbers[np.isfinite(numbers) & (numbers == np.trunc(numbers))]
    steps = np.diff(integers)
    is_monotonic = max((steps > 0).sum(), (steps < 0).sum()) > 0.9 * len(steps)
    return 2 * len(integers) > len(column) and (is_monotonic or not normalize_name(column.name))


def is_cyclic(column: pl.Series) -> bool:
    """Whether the column repeats one sequence of three or more values, as polled addresses do."""
    period = column.n_unique()
    repeat_count = (column == column.shift(period)).sum()
    return 3 <= period <= len(column) / 3 and repeat_count > 0.9 * (len(column) - period)


def count_runs(column: pl.Series) -> int:
    return len(column.rle())
