"""Finds quality columns, and which of their codes mean good. Zero is good only in some schemes."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from monitor.config.names import normalize_unicode
from monitor.decode.roles import QUALITY_OF_COLUMN, Role, has_role, normalize_name
from monitor.decode.values import FIRST_UNCERTAIN_STATUS, GOOD_OPC_DA_CODES, is_good_quality
from monitor.model.arrays import Flags
from monitor.model.errors import InputError
from monitor.sources.files.columns import encode_column, matches_mostly

QUALITY_WORDS = re.compile(r"good|ok|bad|uncertain|stale|true|false|.*\b0x\w", re.IGNORECASE)
MAX_QUALITY_CODES = 20
# Wonderware Historian: 0 is good, 1 bad, 16 doubtful, and 133 a good initial value.
WONDERWARE_CODES, WONDERWARE_GOOD = {"0", "1", "16", "133"}, ("", "0", "133")
POSITIVE_CODES = ("", "[1-9]*", "0[.,]*")  # A confidence or a percentage: bad only at 0 or -1.

Scheme = str | tuple[str, ...]


class QualityColumn(NamedTuple):
    name: str
    scheme: Scheme

    def find_bad_rows(self, frame: pl.DataFrame) -> Flags:
        texts, indices = encode_column(frame[self.name])
        is_good = [is_good_quality(_normalize_code(text), self.scheme) for text in texts]
        return ~np.array(is_good, bool)[indices]


def select_quality_column(
    candidates: Sequence[pl.Series], good: tuple[str, ...], values: pl.Series | None = None
) -> QualityColumn:
    """Return the first of `candidates` whose codes are unambiguous, given `files.good_quality`."""
    candidates = sorted(candidates, key=lambda column: not _get_codes(column))
    for column in candidates:
        if scheme := ("", *good) if good else _infer_scheme(column, values):
            return QualityColumn(column.name, scheme)
    name, codes = candidates[0].name, ", ".join(_get_codes(candidates[0])[:5])
    raise InputError(
        f"ambiguous quality codes {codes} in column {name!r}; set files.good_quality,"
        f" or pass --exclude {name!r}"
    )


def find_column_qualities(sample: pl.DataFrame, names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """In a wide table, yield each value column that has its own quality column, and that column."""
    known = set(names)
    for previous, name in pairwise(names):
        owner, stem = None, normalize_name(name).rstrip("0123456789")
        if re.search(r"\d\)?$", name) and has_role(stem, Role.QUALITY, Role.QUALITY_HINT):
            owner = previous  # As in Tag1, Sts_01, Tag2, Sts_02.
        elif match := QUALITY_OF_COLUMN.match(name):
            candidates = (match[1] + suffix for suffix in ("", " Value", ".Value", "_value"))
            owner = next((other for other in candidates if other in known), None)
        is_certain = stem == "sts" or stem.endswith(("confidence", "valid"))
        if owner and (is_certain or contains_quality_codes(sample[name])):
            yield owner, name


def contains_quality_codes(column: pl.Series) -> bool:
    """Whether the values are those of a quality, and not of a sensor such as air quality."""
    codes = _get_codes(column)
    if len(codes) > MAX_QUALITY_CODES:
        return False
    if all(map(str.isdecimal, codes)):
        return "192" in codes or normalize_name(column.name).endswith(("validity", "statuscode"))
    return any(re.match("good|bad|uncertain", code, re.IGNORECASE) for code in codes)


def is_mostly_good(column: pl.Series) -> bool:
    """Whether the contents alone identify a quality column, whatever its name."""
    return matches_mostly(column, r"(?i)^\s*(good\b|192\b|\{ok\})")


def _normalize_code(text: str) -> str:
    return re.sub(r"[.,]0+$", "", normalize_unicode(text).strip().strip("{ }"))


def _get_codes(column: pl.Series) -> list[str]:
    return sorted({*map(_normalize_code, column.drop_nulls().unique().cast(pl.String))} - {""})


def _infer_scheme(column: pl.Series, values: pl.Series | None) -> Scheme | None:
    codes, name = _get_codes(column), normalize_name(column.name)
    numbers = [int(code) for code in codes if code.isdecimal() and len(code) <= 10]
    if name.endswith("statuscode") or max(numbers, default=0) >= FIRST_UNCERTAIN_STATUS:
        return "opc-ua"
    if name.endswith(("validity", "valid")) or any(
        number in GOOD_OPC_DA_CODES for number in numbers
    ):
        return "auto"
    if "0xc0" in map(str.lower, codes):  # OPC DA in hexadecimal, where 0x0 is bad.
        return "", "0x[c-f]?"
    if codes == ["0"]:  # No export is entirely bad.
        return "opc-ua"
    if codes in ([], ["1"]) or any(map(QUALITY_WORDS.match, codes)):
        return "auto"
    if name.endswith(("confidence", "percentgood")) or codes == ["0", "100"]:
        return POSITIVE_CODES if matches_mostly(column, r"\d") else ("*",)
    if len(codes) == 1 and has_role(column.name, Role.QUALITY) and not column.has_nulls():
        return "", codes[0]
    texts = column.cast(pl.String).fill_null("").str.strip_chars()
    if matches_mostly(texts, "^$"):  # FactoryTalk marks only the exceptions, with a letter.
        return ("",)
    if values is not None and "0" in codes and WONDERWARE_CODES.issuperset(codes):
        has_number = values.cast(pl.String).str.contains(r"\d").fill_null(False)
        if len(codes) > 2 or "1" not in codes or not (has_number & (texts == "1")).any():
            return WONDERWARE_GOOD
    return None
