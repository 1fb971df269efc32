from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.model.times import SECOND, from_datetime, to_datetime
from tests.decode.writers import (
    NOW,
    build_message,
    create_decoder,
    decode_messages,
    flatten_readings,
)


def build_timed_message(time, **record):
    return build_message({"timestamp": time, "values": {"a": 1}}, **{"timestamp": 7} | record)


def decode_times(*records, **topic):
    return [reading[2] for reading in decode_messages(*records, **topic)[0]]


@pytest.mark.parametrize(
    "time",
    [
        1772615730.25,
        1772615730250,
        1772615730250000,
        1772615730250000000,
        "1772615730250",
        " 1772615730.25 ",
        1.77261573025e12,
        "2026-03-04T09:15:30.25Z",
        "2026-03-04 09:15:30.250000900",
        "2026-03-04T10:15:30.250+01:00",
        "2026-03-04T03:45:30,25-0530",
        "20260304T091530.25Z",
    ],
)
def test_formats_of_one_instant(time):
    assert decode_times(build_timed_message(time)) == [NOW]


@pytest.mark.parametrize(
    "time",
    [
        -1,
        1e30,
        20260304091530,
        True,
        "",
        "2026-02-29T00:00:00Z",
        "2026-03-04T09:15:30+25:00",
        "2026-13-01T00:00:00Z",
        "0001-01-01T00:00:00Z",
        "9999-12-31T23:59:59Z",
        "04/03/2026 09:15",
    ],
)
def test_invalid_time_is_counted(time):
    readings, decoded = decode_messages(build_timed_message(time))
    assert (readings, decoded.rejected) == ([], {"bad_time": 1})


def test_configured_unit_and_format():
    assert decode_times(build_timed_message(5000), time_unit="ms") == [5 * SECOND]
    time_settings = {"time_format": "%d.%m.%Y %H:%M:%S.%f", "zone": "Europe/Berlin"}
    assert decode_times(
        build_timed_message("04.03.2026 10:15:30.25"), build_timed_message(NOW), **time_settings
    ) == [NOW]


def test_missing_time_uses_the_record_time():
    assert decode_times(
        build_timed_message(None),
        build_timed_message(None, timestamp=-1),
        build_timed_message(None, timestamp=None),
    ) == [7000]


def test_zone_applies_only_to_local_times():
    records = (
        build_timed_message("2026-03-04T04:15:30.25"),
        build_timed_message("2026-03-04T09:15:30.25Z"),
        build_timed_message(NOW),
    )
    assert decode_times(*records, zone="America/New_York") == [NOW] * 3


@given(
    st.datetimes(datetime(1970, 1, 3), datetime(2199, 12, 29)),
    st.integers(-1439, 1439),
    st.sampled_from(["seconds", "milliseconds", "microseconds"]),
)
def test_iso_times_agree_with_the_standard_library(instant, minutes, precision):
    text = instant.replace(tzinfo=timezone(timedelta(minutes=minutes))).isoformat("T", precision)
    assert decode_times(build_timed_message(text)) == [from_datetime(datetime.fromisoformat(text))]


@pytest.mark.parametrize(("month", "day"), [(10, 24), (3, 28)])
@pytest.mark.parametrize("per_call", [1, 1000])
def test_clock_changes_with_reordering_and_restarts(month, day, per_call):
    start = from_datetime(datetime(2026, month, day, 23, 30, tzinfo=UTC))
    times = [start + (step ^ 1) * 120 * SECOND for step in range(1, 101)]  # Pairs are swapped.
    local_times = [to_datetime(time).astimezone(ZoneInfo("Europe/Berlin")) for time in times]
    records = [build_timed_message(f"{instant:%F %T}") for instant in local_times]
    decoded, state = [], None
    for first in range(0, len(records), per_call):
        decoder = create_decoder(zone="Europe/Berlin")
        decoder.restore(state or decoder.save())
        decoded += flatten_readings(
            decoder.decode_records(records[first : first + per_call]).readings
        )
        state = decoder.save()
    assert [reading[2] for reading in decoded] == times
