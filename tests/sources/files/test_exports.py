"""The layouts of vendors' exports, and of exports with unrecognized column names."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from monitor.model.errors import InputError

TAGS, ROW_COUNT = ["a", "b", "c"], 60
VALUES = dict(
    zip(TAGS, np.random.default_rng(0).normal(50, 1, (3, ROW_COUNT)).round(3).tolist(), strict=True)
)
START = datetime(2026, 3, 15)


def build_long_table(header, template, *, by_tag=False, jitter_ms=0):
    keys = [(tag, row) for tag in TAGS for row in range(ROW_COUNT)]
    lines = [header]
    for index, (tag, row) in enumerate(keys if by_tag else sorted(keys, key=lambda key: key[1])):
        number = TAGS.index(tag)
        time = START + timedelta(seconds=row, milliseconds=jitter_ms * number)
        epoch_ms = 1_773_532_800_000 + 1000 * row
        fields = {"tag": tag, "n": number, "t": time, "ms": epoch_ms, "i": index}
        lines.append(template.format(v=VALUES[tag][row], **fields))
    return "\r\n".join(lines) + "\r\n"


INFLUX_HEADER = (
    "#group,false,false,true,false,false,true,true,true\n"
    "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,double,string,string,string\n"
    "#default,_result,,,,,,,\n"
    ",result,table,_start,_time,_value,_field,_measurement,location"
)
# The header, a row, and the name of each series.
LONG_EXPORTS = {
    "Home Assistant": (
        "entity_id,state,last_changed",
        "sensor.{tag},{v},{t:%FT%T.%f}Z",
        "sensor.{tag}",
    ),
    "InfluxDB": (
        INFLUX_HEADER,
        ",,{n},2026-03-15T00:00:00Z,{t:%FT%T.%f}Z,{v},temperature,plant,{tag}",
        "temperature/{tag}",
    ),
    "Ignition": (
        "tagid,intvalue,floatvalue,stringvalue,datevalue,dataintegrity,t_stamp",
        "10{n},,{v},,,192,{ms}",
        "10{n}",
    ),
    "FactoryTalk": (
        ";Date,Time,Millitm,Tagname,Value,Status,Marker",
        "{t:%m/%d/%Y,%T},120,{tag},{v},,",
        "{tag}",
    ),
    "Wonderware": (
        "DateTime,TagName,Value,vValue,Quality,QualityDetail,OPCQuality,wwRetrievalMode",
        "{t:%F %T.%f},{tag},{v},{v},0,192,192,DELTA",
        "{tag}",
    ),
    "aggregates": ("Tag,Time,Min,Avg,Max", "{tag},{t},{i}.5,{v},{i}.75", "{tag}"),
    "unknown names": ("Quand,Quoi,Combien", "{t},{tag},{v}", "{tag}"),
    "unknown with a counter": (
        "Lfd,Wann,Was,Wo,Ist,Flag",
        "{i},{t},Pump {tag},{tag},{v},0",
        "{tag}",
    ),
    "Zabbix": ("itemid,clock,value", "230{n},{ms},{v}", "230{n}"),
    "Home Assistant's database": (
        "state_id,metadata_id,state,last_updated,old_state_id",
        "1{i:03},{n},{v},{t},2{i:03}",
        "{n}",
    ),
    "extra time": ("time,tag,received,value", "{t},{tag},{t},{v}", "{tag}"),
    "unknown numeric id": ("Quand,Kanal,Combien", "{t:%F %T},{n},{v}", "{n}"),
    "unknown with attributes": (
        "Nr,Wann,Stelle,Messwert,Einheit,Grenze,Guete",
        "{i},{t},{tag},{v},bar,9{n}.5,192",
        "{tag}",
    ),
}


@pytest.mark.parametrize("order", ["by time", "by tag", "by tag, in many blocks"])
@pytest.mark.parametrize(("header", "template", "name"), LONG_EXPORTS.values(), ids=LONG_EXPORTS)
def test_long_export_yields_a_channel_per_sensor(
    read_content, request, header, template, name, order
):
    if "blocks" in order:
        request.getfixturevalue("small_blocks")
    by_tag = order != "by time"
    content = build_long_table(header, template, by_tag=by_tag, jitter_ms=7)
    expected = {f"default:{name.format(tag=tag, n=n)}": VALUES[tag] for n, tag in enumerate(TAGS)}
    assert read_content(content).series == expected


def test_tags_that_recur_under_another_key_belong_to_assets(read_content):
    rows = [
        f"{START + timedelta(seconds=row)},{field},{pump},{row + offset}"
        for offset, pump in enumerate(["north", "south"])
        for field in ("flow", "head")
        for row in range(3)
    ]
    assert read_content("\n".join(["_time,_field,site,_value", *rows])).series == {
        "north:flow": [0, 1, 2],
        "north:head": [0, 1, 2],
        "south:flow": [1, 2, 3],
        "south:head": [1, 2, 3],
    }


def test_value_columns_by_data_type_are_merged(read_content):
    content = "tagid,intvalue,floatvalue,dataintegrity,t_stamp\n" + "".join(
        f"1,{row},,192,{1773532800000 + row}\n2,,{row}.5,{192 * (row != 1)},{1773532800000 + row}\n"
        for row in range(3)
    )
    assert read_content(content).values == {"1": [0, 1, 2], "2": [0.5, None, 2.5]}


def test_factorytalk_status_letters_and_milliseconds(read_content):
    result = read_content(
        "Date,Time,Millitm,Tagname,Value,Status,Marker\n"
        "03/15/2026,00:00:00,120,a,1,,B\n03/15/2026,00:00:01,5,a,0,E,\n03/15/2026,00:00:02,0,a,3,,E\n"
    )
    assert result.values == {"a": [1, None, 3]}
    assert [time[17:] for time in result.times] == ["00.120000", "01.005000", "02"]


def test_status_column_after_each_value(read_content):
    content = (
        "Time,flow,Sts_00,head,Sts_01\n1772615730,1,,5,\n1772615731,0,E,6,\n1772615732,3,,7,\n"
    )
    assert read_content(content).values == {"flow": [1, None, 3], "head": [5, 6, 7]}


@pytest.mark.parametrize("rows", [("1,133", "2,0", "0,1"), ("1,0", "2,0", "NULL,1")])
def test_wonderware_quality_codes(read_content, rows):
    lines = [f"{1772615730 + index},a,{row}" for index, row in enumerate(rows)]
    assert read_content("\n".join(["DateTime,TagName,Value,Quality", *lines])).values == {
        "a": [1, 2, None]
    }


PAIRED_ROWS = "15-Mar-26 00:00:00,1,15-Mar-26 00:00:01,5\n15-Mar-26 00:00:02,2,,\n"


@pytest.mark.parametrize(
    "header",
    [
        "flow,,head,\nNumber of Values:,2,Number of Values:,1\n",
        "flow,,head\n",
        ",flow,,head\n",
        "flow,,head,\nTimestamp,Value,Timestamp,Value\n",
        "flow Time,flow,head Time,head\n",
    ],
)
def test_time_column_for_each_tag(read_content, header):
    result = read_content(header + PAIRED_ROWS)
    assert result.values == {"flow": [1, 2], "head": [5]}
    assert "skipped" not in result.notes


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("flow Time,flow,head Time,head", "177353280{0},{0},177353290{0},1{0}"),
        ("flow,,head,", "46096.{0}001,{0},46097.{0}001,1{0}"),
        ("Time,flow,x,Time,head", "2026-03-15 00:00:0{0},{0},7,2026-03-15 00:01:0{0},1{0}"),
    ],
    ids=["Unix times", "spreadsheet days", "several values"],
)
def test_other_tables_with_several_time_columns(read_content, header, row):
    result = read_content("\n".join([header, *map(row.format, range(3))]), exclude=["x"])
    assert [row[3] for row in result.rows] == [0, 1, 2, 10, 11, 12]
    assert list(result.values) == ["flow", "head"]


def test_ms_column_is_time_only_where_seconds_repeat(read_content):
    rows = [f"{1772615730 + row // 2},{row % 2 * 500},{row}.5" for row in range(4)]
    assert read_content("\n".join(["time,ms,flow", *rows])).times[1].endswith("30.500000")
    assert list(read_content("\n".join(["time,ms,flow", *rows[1::2]])).values) == ["ms", "flow"]


def test_consecutive_sensors_under_unknown_names_require_the_option(read_content):
    rows = [f"{1772615730 + row},{TAGS[row // 30]},{row}.5" for row in range(90)]
    with pytest.raises(InputError, match="pass --channel-column 'Quoi'"):
        read_content("\n".join(["Quand,Quoi,Combien", *rows]))


def test_pi_datalink_with_a_single_tag(read_content):
    content = "flow,\nNumber of Values:,2\n15-Mar-26 00:00:00,1\n15-Mar-26 00:00:02,2\n"
    assert read_content(content).values == {"flow": [1, 2]}


def test_time_value_and_quality_for_each_tag(read_content):
    content = (
        "flow,,,head,,\nTime,Value,Quality,Time,Value,Quality\n"
        "2026-03-15 00:00:00,1,Good,2026-03-15 00:00:01,5,Bad\n"
        "2026-03-15 00:00:02,2,Good,2026-03-15 00:00:03,6,Good\n"
    )
    assert read_content(content).values == {"flow": [1, 2], "head": [None, 6]}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["21.5 °C", "-3 °C", "No data"], [21.5, -3, None]),
        (["45%", "45.5%", "1e2%"], [45, 45.5, 100]),
        (["950 W", "1.2 kW", "980 W"], [950, 1200, 980]),
        (["1.5 kWh", "2 MWh", "900 kWh"], [1.5, 2000, 900]),
        (["900 ms", "1.5 s", "800 ms"], [900, 1500, 800]),
        (["950", "1.2 K", "1.5 K"], [950, 1200, 1500]),
        (["300 K", "301 K", "302 K"], [300, 301, 302]),
        (["21,5 m3/h", "22,5 m3/h", "1.022,5 m3/h"], [21.5, 22.5, 1022.5]),
        (["20 °C", "70 °F", "21 °C"], [20, None, 21]),
        (["$1,200.50", "-$3.25", "4.5 €"], [1200.5, -3.25, 4.5]),
        (["950 req/s", "1.2K req/s", "980 req/s"], [950, 1200, 980]),
        (["20", "404 Error", "21"], [20, None, 21]),
    ],
)
@pytest.mark.parametrize("prefix", ["", "x;"], ids=["wide", "long"])
def test_units_in_cells(read_content, cells, expected, prefix):
    lines = [f"{1772615730 + row};{prefix}{cell}" for row, cell in enumerate(cells)]
    header = "Time;tag;value" if prefix else "Time;x"
    assert read_content("\n".join([header, *lines])).values["x"] == pytest.approx(expected)


def test_unit_of_the_first_block_applies_to_later_blocks(read_content, small_blocks):
    cells = ["900 W"] * 200 + ["1.1 kW"] * 200
    content = "Time,x\n" + "".join(f"{1772615730 + i},{cell}\n" for i, cell in enumerate(cells))
    assert read_content(content).values["x"] == pytest.approx([900] * 200 + [1100] * 200)


def test_no_break_space_does_not_split_a_name(read_content):
    result = read_content(
        "time,asset,tag,value\n1772615730,pump 1,oil temp,1\n"
        "1772615731,pump\xa01,oil\u202ftemp\xa0,2\n1772615732,\u200bpump 1,oil temp\0\0,3\n"
    )
    assert result.series == {"pump 1:oil temp": [1, 2, 3]}


@pytest.mark.parametrize(
    ("header", "template", "jitter_ms", "message"),
    [
        ("time,tag,value", "{t},,{v}", 0, "the tag column 'tag' is empty"),
        ("time,value", "{t},{v}", 0, "no column distinguishes them.*--channel-column"),
        ("time,flow,head", "{t},{v},{n}{v}", 0, "no column distinguishes them.*--asset-column"),
        ("time,tag,raw,scaled", "{t},{tag},{v},{i}.5", 0, "sensors or machines.*--value-column"),
        ("time,address,x", "{t},{n},{v}", 7, "number the sensors.*--channel-column 'address'"),
    ],
)
def test_ambiguous_layout_names_the_option(read_content, header, template, jitter_ms, message):
    with pytest.raises(InputError, match=message):
        read_content(build_long_table(header, template, jitter_ms=jitter_ms))


def test_second_machine_beyond_the_first_block_is_not_merged(read_content, small_blocks):
    content = build_long_table("time,pump,flow,head", "{t},{tag},{v},{i}.5", by_tag=True)
    with pytest.raises(InputError, match="column 'pump' changes from a to b; pass --asset-column"):
        read_content(content)
    assert read_content(content, asset_column="pump").series["c:flow"] == VALUES["c"]


def test_integer_sensors_are_not_keys(read_content):
    rng = np.random.default_rng(0)
    rows = [f"{1772615730 + i},{i % 2},{rng.integers(4)},{i // 100},{i}.5" for i in range(300)]
    result = read_content("\n".join(["time,relay,level,step,flow", *rows]))
    assert list(result.series) == [f"default:{name}" for name in ("relay", "level", "step", "flow")]


def test_long_table_without_times(read_content):
    assert read_content("tag,value\na,1\nb,2\na,3\n").values == {"a": [1, 3], "b": [2]}


@pytest.mark.parametrize(
    ("header", "template", "name"),
    [
        ("statistic_id,unit,start,mean", "sensor.{tag},u{n},{t},{v}", "default:sensor.{tag}"),
        ("Time,NodeId,Value", "{t},ns=2;s={tag},{v}", "default:ns=2;s={tag}"),
        ("itemid,clock,value_min,value_avg", "{n},{ms},{i}.5,{v}", "default:{n}"),
        ("entity_id,key,ts,dbl_v", "pump{n},{tag},{ms},{v}", "default:{tag}"),
        ("id,value,feed_id,created_at", "0F{i}X,{v},77{n},{t}", "default:77{n}"),
    ],
    ids=["unit column", "OPC UA node ids", "Zabbix trends", "ThingsBoard", "row id"],
)
def test_attribute_does_not_replace_the_tag(read_content, header, template, name):
    expected = {name.format(tag=tag, n=n): VALUES[tag] for n, tag in enumerate(TAGS)}
    assert read_content(build_long_table(header, template)).series == expected


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ('"Date Time, GMT+01:00"', "2026-03-15 14:00:0{}"),
        ("Time (UTC-5)", "2026-03-15 08:00:0{}"),
        ("Time (Europe/Berlin)", "2026-03-15 14:00:0{}"),
        ("Time", "2026-03-15 14:00:0{} GMT+0100"),
        ("Time", "Sun Mar 15 13:00:0{} UTC 2026"),
        ("Time", "1341805320{}0000000"),
        ("Time", "6390917640{}0000000"),
        ("Year,Month,Day,Hour,Minute,Second", "2026,3,15,13,0,{}"),
        ("Year,DOY,Hour,Minute,Second", "2026,74,13,0,{}"),
        ("Date,Hour,Second", "2026-03-15,13,{}"),
        ("DATE,TIME", "20260315,13000{}"),
        ("Time,Year,Hour", "2026-03-15 13:00:0{},2026,14"),
    ],
)
def test_zone_in_header_ticks_and_date_parts(read_content, header, cells):
    lines = [f"{header},flow", *(f"{cells.format(row)},{row}.5" for row in range(3))]
    result = read_content("\n".join(lines))
    assert result.times == [f"2026-03-15 13:00:0{row}" for row in range(3)]
    assert list(result.values) == ["flow"]


@pytest.mark.parametrize("unit", ["dB(A)", "kW-Min", "mmH2O", "deg C"])
def test_compound_units(read_content, unit):
    content = f"Time,x\n1772615730,1.5 {unit}\n1772615731,2.5 {unit}\n"
    assert read_content(content).values == {"x": [1.5, 2.5]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "Time,a,b\n1772615730,1,2\n1772615731,1,2\nTime,b,a\n1772615732,2,1",
            "later header has 'b'",
        ),
        (
            "Time,Value\n"
            + "".join(f"{1772615730 + 99 * row},1\n" for row in range(30))
            + "Time,Value\n1772615731,2",
            "a table for each sensor",
        ),
        ("Tag,09:00:00,09:00:01,09:00:02\na,1,2,3\nb,4,5,6", "transpose the table"),
        ("Date,Time,a\n2026-03-15,09:00:00,1\n,09:00:01,2\n,09:00:02,3", "no date. 09:00:01"),
    ],
)
def test_layout_that_would_be_misread_is_an_error(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content)
