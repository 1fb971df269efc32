"""Parses cells into numbers: with either decimal mark, thousands separators or a unit."""

import math
import re
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.config.names import normalize_unicode
from monitor.decode.reasons import Reason
from monitor.decode.values import parse_value_text
from monitor.model.arrays import Flags, Floats, Ints
from monitor.model.errors import InputError
from monitor.sources.files.columns import encode_column

# By decimal mark: a number, with or without thousands separators.
NUMBER_PATTERNS = {
    ".": r"^[-+]?([1-9]\d{0,2}([,'’\s]\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?$",  # noqa: RUF001
    ",": r"^[-+]?([1-9]\d{0,2}([.'’\s]\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?$",  # noqa: RUF001
}
NEGATIVE = re.compile(r"^\N{MINUS SIGN}(.+)|^\((.+)\)$|^(.+)-$")
CURRENCY_SIGNS = "$€£¥"
NUMBER_CHARACTERS = "0123456789+-.,' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{MINUS SIGN}"
EXPONENT_AND_UNIT = re.compile(
    r"(?:[eE][-+]?\d+\s*)?((?![xeE]\d|\()(?:deg |[KM] |[^\W\d_]|[%°‰/·²³()-]|(?<=[mHO])[23]){1,12})"
)
PREFIXES = {"": 1.0, "n": 1e-9, "µ": 1e-6, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "c": 1e-2, "h": 1e2}
PREFIXES |= {"k": 1e3, "K": 1e3, "K ": 1e3, "M": 1e6, "M ": 1e6, "G": 1e9, "T": 1e12}
PREFIXES |= {"Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40}
COUNT_SCALES = {"": 1.0, "K": 1e3, "Mil": 1e6, "Bil": 1e9}
DURATION_SCALES = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "mins": 60.0}
DURATION_SCALES |= {"hour": 3600.0, "hours": 3600.0, "day": 86400.0, "days": 86400.0}
MAX_TEXT_LENGTH = 40

NOT_FINITE, EMPTY, BAD_QUALITY = range(3)  # The first entries of `Cells.causes`.
CAUSES = (Reason.NOT_FINITE, Reason.NULL, Reason.BAD_QUALITY)


class Cells(NamedTuple):
    values: Floats  # [row, column]
    has_number: Flags  # Where the value is finite.
    cause_indices: np.ndarray  # [row, column]; meaningful only where the value is not finite.
    causes: list[str]  # CAUSES, then each distinct text that is not a number.


class NumberParser:
    """Parses one table, whose decimal mark is inferred at the first comma.

    Grafana rescales each cell (950 W, 1.2 kW), so a channel is converted to its first common unit.
    """

    def __init__(self, decimal_mark: str | None, separator: str) -> None:
        # The columns that Polars alone can be expected to parse, each with its decimal mark.
        self.float_columns: dict[str, str | None] = {}
        self._decimal_mark, self._separator = decimal_mark, separator
        self._units: dict[int, str] = {}  # By channel. Empty for plain numbers.

    def parse_frame(self, frame: pl.DataFrame, channels: Ints) -> Cells:
        """`channels` has the shape of `frame`."""
        dtypes = frame.dtypes
        is_text = np.array([isinstance(dtype, pl.String) for dtype in dtypes])
        cause_indices, causes = np.zeros(frame.shape, np.int32), list[str](CAUSES)
        typed = frame[:, ~is_text] if is_text.any() else frame
        if {type(dtype) for dtype in dtypes} - {pl.Float64, pl.String}:
            typed = typed.cast(pl.Float64)
        # Numpy transposes twice as fast as `to_numpy(order="c")`.
        columns = typed.to_numpy().reshape(len(frame), typed.width)
        if is_text.any():
            values = np.empty(frame.shape)
            values[:, ~is_text] = columns
            parsed = self._parse_texts(frame[:, is_text], channels.T[is_text].ravel(), causes)
            values.T[is_text], cause_indices.T[is_text] = parsed
        else:
            values = columns.copy(order="C")
        if not (has_number := np.isfinite(values)).all() and typed.null_count().to_numpy().any():
            cause_indices[:, ~is_text] = typed.select(pl.all().is_null()).to_numpy() * EMPTY
        return Cells(values, has_number, cause_indices, causes)

    def _parse_texts(
        self, frame: pl.DataFrame, channels: Ints, causes: list[str]
    ) -> tuple[Floats, Ints]:
        """Return the values and their cause indices as [column, row], and extend `causes`."""
        texts = pl.concat(frame.get_columns()).str.strip_chars().fill_null("")
        is_empty, plain = (texts == "").to_numpy(), self._cast_plain_numbers(texts)
        values, is_plain = plain.to_numpy(writable=True), plain.is_not_null().to_numpy()
        rows = np.flatnonzero(~is_plain & ~is_empty)
        numbers, units, row_units = _split_units(texts.gather(rows))
        if self._decimal_mark is None:
            self._decimal_mark = self._infer_decimal_mark(numbers, texts.filter(is_plain))
            if self._decimal_mark == ",":
                return self._parse_texts(frame, channels, causes)
        values[rows] = self._parse_formatted_numbers(numbers)
        if any(units) or self._units:
            unit_indices, has_number = np.full(len(texts), len(units)), np.isfinite(values)
            unit_indices[rows] = row_units
            values[has_number] *= self._find_factors(
                channels[has_number], unit_indices[has_number], [*units, ""]
            )
        is_float = (is_plain | is_empty).reshape(frame.width, -1).all(axis=1)
        for name in frame.columns:
            self.float_columns.pop(name, None)
        if {"K", "Mil", "Bil"}.isdisjoint(self._units.values()):  # Else 950 must be rescaled too.
            self.float_columns |= dict.fromkeys(
                compress(frame.columns, is_float), self._decimal_mark
            )
        unparsed, cause_indices = rows[np.isnan(values[rows])], is_empty * EMPTY
        distinct, indices = encode_column(texts.gather(unparsed))
        cause_indices[unparsed] = len(causes) + indices
        causes += (repr(text[:MAX_TEXT_LENGTH]) for text in distinct)
        return values.reshape(frame.width, -1), cause_indices.reshape(frame.width, -1)

    def _cast_plain_numbers(self, texts: pl.Series) -> pl.Series:
        if self._decimal_mark == ",":  # A point is a thousands separator, and fails the cast.
            texts = texts.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
        return texts.cast(pl.Float64, strict=False)

    def _parse_formatted_numbers(self, texts: pl.Series) -> Floats:
        plain = self._cast_plain_numbers(texts)
        values, rows = plain.to_numpy(writable=True), plain.is_null().arg_true()
        distinct, indices = encode_column(texts.gather(rows))
        values[rows.to_numpy()] = np.array([self._parse_number(text) for text in distinct])[indices]
        return values

    def _parse_number(self, text: str) -> float:
        text = normalize_unicode(text)  # Full-width digits and signs.
        signed = re.sub(rf"^([-+])[ {CURRENCY_SIGNS}]+", r"\1", NEGATIVE.sub(r"-\1\2\3", text))
        for mark in (",", ".") if self._decimal_mark == "," else (".", ","):
            if re.match(NUMBER_PATTERNS[mark], signed) and any(map(str.isdigit, signed)):
                text = re.sub(rf"[^\d{mark}eE+-]", "", signed).replace(",", ".")
                break
        return parse_value_text(text)[0]

    def _infer_decimal_mark(self, others: pl.Series, plain: pl.Series) -> str | None:
        if not others.str.contains(",", literal=True).any():
            return None
        texts = pl.concat([others, plain])
        texts = texts.filter(texts.str.contains(r"\d[.,]|[.,]\d"))
        fits_point, fits_comma = (texts.str.contains(NUMBER_PATTERNS[mark]) for mark in ".,")
        with_comma = texts.filter(texts.str.contains(",", literal=True) & (fits_point | fits_comma))
        if with_comma.is_empty():
            return None
        comma_lead = int(fits_comma.sum()) - int(fits_point.sum())
        if comma_lead or self._separator == ";":
            return "." if comma_lead < 0 else ","
        raise InputError(
            f"the comma in {with_comma[0]} could mark decimals or thousands;"
            " pass --decimal , or --decimal ."
        )

    def _find_factors(self, channels: Ints, unit_indices: Ints, units: list[str]) -> Floats:
        """Return each cell's factor to the unit of its channel: NaN if it cannot be converted."""
        pairs = pl.Series(channels * len(units) + unit_indices)
        distinct = pairs.value_counts(sort=True).to_series()
        keys = [(pair // len(units), units[pair % len(units)]) for pair in distinct]
        with_plain_numbers = {channel for channel, unit in keys if not unit}
        for channel, unit in keys:
            is_count = unit in COUNT_SCALES and channel in with_plain_numbers  # Not kelvin.
            self._units.setdefault(channel, "" if is_count else unit)
        factors = pl.Series(
            [_get_factor(unit, self._units[key]) for key, unit in keys], dtype=pl.Float64
        )
        return pairs.replace_strict(distinct, factors).to_numpy()


def _split_units(texts: pl.Series) -> tuple[pl.Series, list[str], Ints]:
    """Return `texts` without their units, the units, and each text's index into those."""
    texts = texts.str.strip_chars(CURRENCY_SIGNS)
    suffixes = texts.str.strip_chars_start(NUMBER_CHARACTERS)
    has_number = suffixes.str.len_bytes() < texts.str.len_bytes()
    distinct, indices = encode_column(suffixes.set(~has_number, None))
    units = [match[1] if match else "" for match in map(EXPONENT_AND_UNIT.fullmatch, distinct)]
    numbers = texts.str.strip_suffix(pl.Series(units, dtype=pl.String).gather(indices))
    return numbers.str.strip_chars(), units, indices


@lru_cache(maxsize=1024)
def _get_factor(unit: str, target: str) -> float:
    for scales in (COUNT_SCALES, DURATION_SCALES):
        if unit in scales and target in scales:
            return scales[unit] / scales[target]
    for prefix, scale in PREFIXES.items():
        base = unit.removeprefix(prefix)
        target_scale = PREFIXES.get(target.removesuffix(base))
        if base and unit.startswith(prefix) and target.endswith(base) and target_scale:
            return scale / target_scale
    return math.nan if unit else 1.0
