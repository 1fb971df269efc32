"""The shared timestamp parser, against the standard library."""

from datetime import UTC, datetime
from itertools import product

import polars as pl
import pytest

from monitor.decode.time_text import TextTimeParser
from monitor.decode.times import NO_TIME
from monitor.model.times import from_datetime

SUFFIXES = list(map("".join, product(["", ".5", ".250", ".000125"], ["", "Z", "+00:00", "+02:00"])))


def to_microseconds(time):
    return from_datetime(time.replace(tzinfo=time.tzinfo or UTC))


@pytest.mark.parametrize("first_suffix", SUFFIXES)
def test_fixed_width_fast_path_does_not_affect_other_cells(first_suffix):
    parser = TextTimeParser.for_dates("%Y-%m-%d")
    for suffix in SUFFIXES:
        texts = [f"2026-03-04T09:15:30{end}" for end in (first_suffix, first_suffix, suffix)]
        expected = list(map(datetime.fromisoformat, texts))
        times, is_local = parser(pl.Series([*texts, None]))
        assert times.tolist() == [*map(to_microseconds, expected), NO_TIME]
        assert is_local.tolist()[:3] == [not time.tzinfo for time in expected]


@pytest.mark.parametrize(
    ("time_format", "text"),
    [
        ("%d.%m.%Y %H:%M:%S.%f", "04.03.2026 10:15:30.25"),
        ("%d.%m.%Y %H:%M:%S,%f", "04.03.2026 10:15:30,25"),
        ("%Y%m%d%H%M%S%f", "20260304101530250"),
        ("%Y-%m-%d %H:%M:%S:%f", "2026-03-04 10:15:30:250000"),
        ("%m/%d/%y %I:%M %p", "3/4/26 9:05 PM"),
        ("%Y-%m-%d %H", "2026-03-04 10"),
        ("%Y-%m-%d %I%p", "2026-03-04 10PM"),
        ("%d %b %Y", "04 Mar 2026"),
        ("%Y-%j %H:%M%z", "2026-073 21:15+0130"),
        ("%Y-%m-%dT%H:%M:%S%z", "2026-03-04T10:15:30Z"),
        ("%a %b %d %H:%M:%S %Y", "Wed Mar 04 10:15:30 2026"),
        ("%Y-%m-%d %H:%M:%S %Z", "2026-03-04 10:15:30 UTC"),
    ],
)
def test_strptime_formats_match_python(time_format, text):
    times, _ = TextTimeParser.for_strptime(time_format)(pl.Series(["invalid", text]))
    assert times.tolist() == [NO_TIME, to_microseconds(datetime.strptime(text, time_format))]
