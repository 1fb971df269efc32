from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from monitor.model.errors import InputError


def build_table(*times, name="timestamp"):
    return f"{name};flow\n" + "".join(f"{time};{row}\n" for row, time in enumerate(times))


@pytest.mark.parametrize(
    "text",
    [
        *("1773522930", "1773522930000", "1773522930000000", "1773522930000000000"),
        *("1773522930.0", "1773522930,000", "1.77352293e9", "46095.885763889", "20260314211530"),
        *("2026-03-14T21:15:30Z", "2026-03-14T22:15:30+01:00", "2026-03-14 16:15:30 -0500"),
        *("2026-03-14 21:15:30 UTC", "2026-03-14T21:15:30.0000000", "2026-03-14 21:15:30,000"),
        *("2026/03/14 21:15:30", "20260314T211530Z", "14.03.2026 21:15:30", "14.3.26 21:15:30"),
        *("14/03/2026 21:15:30", "3/14/2026 9:15:30 PM", "03-14-2026 21:15:30"),
        *("14-Mar-26 21:15:30", "14 March 2026 21:15:30", "Mar 14, 2026 9:15:30 pm"),
        *("14/03/2026, 21:15:30", " 2026-03-14  21:15:30 ", "14MAR2026:21:15:30"),
        *("Sat, 14 Mar 2026 21:15:30 GMT", "Sat Mar 14 21:15:30 2026"),
    ],
)
def test_formats_of_one_instant(read_content, text):
    assert read_content(build_table(text)).times == ["2026-03-14 21:15:30"]


@pytest.mark.parametrize("row_count", [199, 200, 201, 399])
def test_inference_does_not_depend_on_the_sample_size(read_content, row_count):
    result = read_content(build_table(*range(1773522930, 1773522930 + row_count)))
    assert (result.times[0], len(result.times)) == ("2026-03-14 21:15:30", row_count)


def test_formats_may_vary_within_a_column(read_content):
    result = read_content(build_table("3/14/2026 23:59:59.5", "3/15/2026", "3/15/2026 0:01"))
    assert result.times == [
        "2026-03-14 23:59:59.500000",
        "2026-03-15 00:00:00",
        "2026-03-15 00:01:00",
    ]


def test_ambiguous_date_requires_the_option(read_content):
    content = build_table("04/03/2026 10:00", "04/03/2026 10:01")
    with pytest.raises(InputError, match="04/03/2026 could have its day or its month first"):
        read_content(content)
    assert read_content(content, time_format="day-first").times[0] == "2026-03-04 10:00:00"
    assert read_content(content, time_format="month-first").times[0] == "2026-04-03 10:00:00"


def test_consecutive_days_resolve_the_date_order(read_content):
    result = read_content(build_table("3/4/2026 23:59", "3/5/2026 00:00"))
    assert result.times == ["2026-03-04 23:59:00", "2026-03-05 00:00:00"]
    assert "month first" in result.notes


def test_later_block_resolves_the_date_order(read_content, small_blocks):
    times = [*(f"3/4/2026 10:{row // 60}:{row % 60}" for row in range(600)), "3/14/2026 0:00"]
    assert read_content(build_table(*times)).times[0] == "2026-03-04 10:00:00"


def test_explicit_time_format(read_content):
    content = build_table("2026-073 21h15", "2026-073 21h16")
    with pytest.raises(InputError, match=r"cannot read '2026-073 21h15'.*--time-format"):
        read_content(content)
    assert read_content(content, time_format="%Y-%j %Hh%M").times[1] == "2026-03-14 21:16:00"


def test_explicit_format_with_fraction(read_content):
    result = read_content(build_table("14.03.2026 21:15:30.25"), time_format="%d.%m.%Y %H:%M:%S.%f")
    assert result.times == ["2026-03-14 21:15:30.250000"]


def test_zone_abbreviation_is_rejected(read_content):
    with pytest.raises(InputError, match="cannot read '2026-03-14 21:15:30 CST'"):
        read_content(build_table("2026-03-14 21:15:30 CST"))


def test_elapsed_times_and_spreadsheet_days(read_content):
    assert (
        read_content(build_table(0, 0.5, name="Time (s)")).times[1] == "1970-01-01 00:00:00.500000"
    )
    assert (
        read_content(build_table(0, 500, name="Time [ms]")).times[1] == "1970-01-01 00:00:00.500000"
    )
    assert read_content(build_table(0, 0.5, name="Time (min)")).times[1] == "1970-01-01 00:00:30"
    with pytest.raises(InputError, match="could be seconds or a spreadsheet's date"):
        read_content(build_table(46095.5, 46096))
    assert read_content(build_table(46095.5), time_format="spreadsheet").times == [
        "2026-03-14 12:00:00"
    ]


def test_times_of_day_continue_past_midnight(read_content):
    result = read_content(build_table("23:59:59", "00:00:00"))
    assert result.times == ["2000-01-01 23:59:59", "2000-01-02 00:00:00"]


def test_untimed_rows_are_a_period_apart_per_asset(read_content, small_blocks):
    content = "asset,flow\n" + "a,1\nb,2\n" * 500
    assert read_content(content).times[-1] == "2000-01-01 00:08:19"
    assert "no time column, so rows are 1s apart" in read_content(content).notes
    assert read_content(content, period="1h").times[25] == "2000-01-02 01:00:00"
    with pytest.raises(InputError, match="past the year 2200"):
        read_content(content, period="999d")


def test_invalid_time_skips_its_row(read_content):
    result = read_content(
        build_table("2026-03-14 21:15:30", "2026-03-14 25:61:00", "2026-03-14 21:15:32")
    )
    assert result.values["flow"] == [0, 2]
    assert "skipped 1 row with no readable time, first '2026-03-14 25:61:00'" in result.notes


def test_offset_overrides_the_zone(read_content):
    result = read_content(
        build_table("2026-07-01 12:00:00", "2026-07-01 12:00:00Z"), zone="Europe/Berlin"
    )
    assert result.times == ["2026-07-01 10:00:00", "2026-07-01 12:00:00"]


def build_autumn_times(minutes):
    start = datetime(2026, 10, 24, 22, tzinfo=UTC)
    instants = [start + timedelta(minutes=minute) for minute in range(0, 360, minutes)]
    local = [f"{item.astimezone(ZoneInfo('Europe/Berlin')):%F %T}" for item in instants]
    return [f"{item:%F %T}" for item in instants], local


@pytest.mark.parametrize("minutes", [1, 15, 60])
@pytest.mark.parametrize("direction", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("tags", [[""], ["flow;", "speed;"]], ids=["wide", "tag after tag"])
def test_repeated_autumn_hour(read_content, small_blocks, minutes, direction, tags):
    utc, local = build_autumn_times(minutes)
    lines = [f"{tag}{time};{row}" for tag in tags for row, time in [*enumerate(local)][::direction]]
    header = "tag;time;value" if tags[0] else "time;flow"
    result = read_content("\n".join([header, *lines]), zone="Europe/Berlin")
    assert result.times == utc
    assert list(result.values.values()) == [list(range(len(utc)))] * len(tags)


def test_repeated_hour_without_zone_is_noted(read_content):
    result = read_content(build_table(*build_autumn_times(1)[1]))
    assert "time goes back from 2026-10-25 02:59:00 to 2026-10-25 02:00:00" in result.notes
    assert "--zone" in result.notes


def test_repeated_hour_without_zone_is_noted_before_sorting(read_content):
    lines = [f"flow;{time};1" for time in build_autumn_times(1)[1]]
    assert "--zone" in read_content("\n".join(["tag;time;value", *lines])).notes


def test_dropped_seconds_are_noted(read_content):
    result = read_content(build_table(*["3/14/2026 9:15"] * 5, *["3/14/2026 9:16"] * 5))
    assert "dropped the seconds" in result.notes
