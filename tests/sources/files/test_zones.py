from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from monitor.model.errors import InputError

# Summer time ends in New York at 06:00 UTC.
INSTANTS = [datetime(2026, 11, 1, 3, tzinfo=UTC) + timedelta(minutes=5 * row) for row in range(72)]
UTC_TIMES = [f"{instant:%F %T}" for instant in INSTANTS]
LOCAL_TIMES = [instant.astimezone(ZoneInfo("America/New_York")) for instant in INSTANTS]


def build_row(name, zone, time_name="time", time="2026-01-15 12:00:00"):
    return f"{time_name};{name};flow\n{time};{zone};1.5\n"


@pytest.mark.parametrize("direction", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize(
    ("name", "format_zone"),
    [
        ("tz_cd", datetime.tzname),
        ("site_clock", datetime.tzname),
        ("Time Zone", lambda time: time.tzinfo.key),
        ("zone", lambda time: time.tzinfo.key),
        ("offset", lambda time: time.isoformat()[-6:]),
        ("tz", lambda time: f"{time:%z}"),
        ("GMT offset hours", lambda time: time.utcoffset() / timedelta(hours=1)),
        ("utc_offset_minutes", lambda time: time.utcoffset() // timedelta(minutes=1)),
    ],
)
def test_zone_column_gives_utc_times(read_content, small_blocks, name, format_zone, direction):
    lines = [f"{time:%F %T},{format_zone(time)},{row}.5" for row, time in enumerate(LOCAL_TIMES)]
    result = read_content("\n".join([f"datetime,{name},flow", *lines[::direction]]))
    assert result.times == UTC_TIMES
    assert result.series == {"default:flow": [row + 0.5 for row in range(72)]}
    assert "goes back" not in result.notes


def test_usgs_export(read_content):
    header = "# Provisional data\n#\nagency_cd\tsite_no\tdatetime\ttz_cd\t1_00060\t1_00060_cd\n"
    rows = [
        f"USGS\t05331000\t2026-11-01 01:{minute:02}\t{zone}\t{minute}.5\tP\n"
        for zone in ("CDT", "CST")
        for minute in range(0, 60, 15)
    ]
    result = read_content(header + "5s\t15s\t20d\t6s\t14n\t10s\n" + "".join(rows))
    assert result.times == UTC_TIMES[36:60:3]
    assert list(result.series) == ["default:1_00060"]


def test_each_asset_has_its_own_zone(read_content):
    result = read_content(
        "time,asset,tag,value,timezone\n"
        "2026-07-01 12:00,a,flow,1,Europe/Berlin\n2026-07-01 12:00,b,flow,2,UTC+5:30\n"
    )
    times = dict(row[::2] for row in result.rows)
    assert times == {"a": "2026-07-01 10:00:00", "b": "2026-07-01 06:30:00"}


def test_ambiguous_abbreviation_requires_the_zone_option(read_content):
    with pytest.raises(InputError, match=r"'CST' in column 'tz' could be UTC-06:00 or .*--zone"):
        read_content(build_row("tz", "CST"))
    result = read_content(build_row("tz", "CST"), zone="Asia/Shanghai")
    assert result.times == ["2026-01-15 04:00:00"]


@pytest.mark.parametrize("zone", ["Eastern", "-300", "+25:00", "Mars/Olympus"])
def test_unreadable_zone_is_an_error_unless_excluded(read_content, zone):
    with pytest.raises(InputError, match="in column 'timezone' as a time zone"):
        read_content(build_row("timezone", zone))
    result = read_content(build_row("timezone", zone), exclude=["timezone"], zone="US/Eastern")
    assert result.times == ["2026-01-15 17:00:00"]


@pytest.mark.parametrize(
    ("time_name", "time"),
    [
        ("time", "2026-01-15T12:00:00Z"),
        ("time", "1768478400"),
        ("time_utc", "2026-01-15 12:00:00"),
        ("Date/Time (UTC-05:00)", "2026-01-15 07:00:00"),
    ],
)
def test_zone_column_does_not_shift_absolute_times(read_content, time_name, time):
    result = read_content(build_row("utc_offset", "-5", time_name, time), zone="Europe/Berlin")
    assert result.rows == [("default", "flow", "2026-01-15 12:00:00", 1.5)]


def test_empty_zone_uses_the_option_or_skips_the_row(read_content):
    content = build_row("tz", "EST") + "2026-01-15 12:01:00;;2.5\n"
    assert "skipped 1 row with no readable time" in read_content(content).notes
    assert read_content(content, zone="US/Eastern").times[1] == "2026-01-15 17:01:00"


def test_torque_and_region_are_not_zones(read_content):
    rows = "".join(f"2026-01-15 12:00:0{row},WEST,{row},-5\n" for row in range(4))
    result = read_content("time,zone,Tz,offset\n" + rows)
    assert (result.times[0], list(result.values)) == ("2026-01-15 12:00:00", ["Tz", "offset"])
