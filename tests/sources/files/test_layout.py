import pytest

from monitor.model.errors import InputError

T = 1772615730


def build_table(header, *rows):
    return "\n".join(
        [f"timestamp,{header}", *(f"{T + index},{row}" for index, row in enumerate(rows))]
    )


def test_excluded_columns_are_reported(read_content):
    content = build_table(
        "flow,mode,anomaly,spare,tmp_1,running", "1,auto,0,,5,on", "2,hand,1,,6,OFF"
    )
    result = read_content(content, exclude=["tmp_*", "nothing"])
    assert result.values == {"flow": [1, 2], "running": [1, 0]}
    assert result.notes.replace("plant.csv: ", "").splitlines() == [
        "read 4 readings of 1 asset, 2 channels: flow, running",
        "nothing matches 'nothing' in files.exclude",
        "excluded, as labels (files.labels): anomaly",
        "excluded, by option: tmp_1",
        "excluded, as non-numeric: mode, spare",
    ]
    assert "anomaly" in read_content(content, labels=[]).values


def test_control_characters_in_names_are_escaped(read_content):
    assert r"\x1b[2Jflow" in read_content(build_table("\x1b[2Jflow", "1")).notes


def test_free_text_is_not_a_channel(read_content):
    rows = [f"{row},{'batch ' * bool(row % 20)}{row}" for row in range(100)]
    assert list(read_content(build_table("flow,comment", *rows)).values) == ["flow"]


def test_channel_starts_at_its_first_number(read_content, small_blocks):
    result = read_content(build_table("flow,late", *["1,Scan Off"] * 300, *["1,2"] * 300))
    assert result.values["late"].count(2) == 300
    assert result.statistics.missing_counts.total() == 300
    assert not result.statistics.exclusion_reasons


def test_label_column_is_read_on_request(read_content):
    content = build_table("flow,Attack", "1,Normal", "2,Attack", "3,0.0", "4,1")
    assert read_content(content, label="attack").values["Attack"] == [0, 1, 0, 1]
    with pytest.raises(InputError, match="no column 'Atack'; did you mean 'Attack'"):
        read_content(content, label="Atack")


@pytest.mark.parametrize("name", ["asset", "Machine ID", "pump"])
def test_interleaved_assets(read_content, name):
    rows = [f"{T + index},{pump},{index},1" for index in range(3) for pump in ("north", "south")]
    result = read_content("\n".join([f"timestamp,{name},flow,speed", *rows]))
    assert [row[0] for row in result.rows] == ["north"] * 6 + ["south"] * 6


@pytest.mark.parametrize(
    ("name", "cells", "assets"),
    [
        ("pump", ["north", "south"] * 20, {"north", "south"}),
        ("sensor_id", ["1"] * 20 + ["2"] * 20, {"1", "2"}),
        ("mode", ["auto"] * 20 + ["hand"] * 20, {"default"}),
    ],
)
def test_assets_with_disjoint_times_are_not_merged(read_content, name, cells, assets):
    result = read_content(build_table(f"{name},flow,speed", *(f"{cell},1,2" for cell in cells)))
    assert set(result.statistics.assets) == assets
    assert list(result.values) == ["flow", "speed"]


def test_excluding_every_column(read_content):
    with pytest.raises(InputError, match=r"found no readings.*by option: timestamp, flow"):
        read_content(build_table("flow", "1"), exclude=["*"])


def test_asset_keeps_leading_zeros_and_own_channels(read_content):
    result = read_content(build_table("asset,flow,speed", "007,1,", "7,,2"))
    assert [row[:2] for row in result.rows] == [("007", "flow"), ("7", "speed")]


@pytest.mark.parametrize(
    "header", ["tag,value", "channel,value", "Name,Wert", "Messstelle,value", "sensor_id,reading"]
)
def test_long_tables(read_content, header):
    result = read_content(
        build_table(header, "flow,1", "speed,2", "flow,", "speed,Bad", "mode,auto", "x,1"),
        exclude=["x"],
    )
    assert result.values == {"flow": [1, None], "speed": [2, None]}
    assert result.statistics.missing_counts == {"null": 1, "'Bad'": 1}
    assert "non-numeric: mode" in result.notes


def test_long_table_with_configured_columns(read_content):
    content = "wann,wo,was,wieviel,wie\n1772615730,p,7,1.5,gut\n1772615731,p,7,2.5,schlecht\n"
    columns = {"time": "wann", "asset": "wo", "channel": "was", "value": "wieviel"}
    names = {f"{role}_column": name for role, name in (columns | {"quality": "wie"}).items()}
    result = read_content(content, **names, good_quality=["gut"])
    assert [(row[0], row[1], row[3]) for row in result.rows] == [("p", "7", 1.5), ("p", "7", None)]


@pytest.mark.parametrize("header", ["signal,value", "path,v"])
def test_sensors_named_like_long_table_columns(read_content, header):
    assert len(read_content(build_table(header, "1.5,2", "2.25,3", "3.75,4")).values) == 2


def test_wincc(read_content):
    result = read_content(
        '"VarName";"TimeString";"VarValue";"Validity";"Time_ms"\n'
        '"PT204";"04.03.2026 10:15:30";6,25;1;46085427430,5556\n'
        '"PT204";"04.03.2026 10:15:31";0;0;46085427442,1296\n'
        '"$RT_OFF$";"04.03.2026 10:15:32";0;2;46085427453,7037\n'
        '"$RT_COUNT$";4;;;;;\n'
    )
    assert result.rows == [
        ("default", "PT204", "2026-03-04 10:15:30", 6.25),
        ("default", "PT204", "2026-03-04 10:15:31", None),
    ]
    assert result.statistics.missing_counts == {"bad_quality": 1}


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("quality", "Good", "Bad_NotFound"),
        ("quality", "192", "0"),
        ("quality", "0", "2150694912"),
        ("quality", "0x0", "0x80310000"),
        ("StatusCode", "0", "2147483648"),
        ("q", "true", "false"),
        ("quality", "0xC0", "0x0"),
        ("quality", "100", "0"),
        ("Confidence", "85", "-1"),
        ("is_valid", "1", "0"),
        ("Status", "{ok}", "{fault}"),
    ],
)
def test_quality_schemes(read_content, name, good, bad):
    content = build_table(f"tag,value,{name}", f"flow,1,{good}", f"flow,2,{bad}", "flow,3,")
    assert read_content(content).values["flow"] == [1, None, 3]


def test_binary_quality_requires_the_setting(read_content):
    content = build_table("tag,value,status", "flow,1,0", "flow,2,1")
    with pytest.raises(InputError, match=r"ambiguous quality codes 0, 1.*files\.good_quality"):
        read_content(content)
    assert read_content(content, good_quality=["0"]).values["flow"] == [1, None]


def test_quality_column_per_value(read_content):
    header = "flow,flow_quality,speed,speed Quality,air,air_quality"
    result = read_content(
        build_table(header, "1,Good,5,192,1,31", "2,Bad,6,192,2,47", "3,Good,7,0,3,52")
    )
    assert result.values == {
        "flow": [1, None, 3],
        "speed": [5, 6, None],
        "air": [1, 2, 3],
        "air_quality": [31, 47, 52],
    }


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("a_qc", "OK", "BAD"),
        ("a valid", "1", "0"),
        ("a Confidence", "100", "0"),
        ("Status", "Good", "Bad"),
    ],
)
def test_other_quality_columns_of_a_wide_table(read_content, name, good, bad):
    content = build_table(f"a,{name}", f"1,{good}", f"2,{bad}", f"3,{good}")
    assert read_content(content).values == {"a": [1, None, 3]}


def test_only_constant_columns_with_metadata_names_are_excluded(read_content):
    rows = ["p,17,52.5,13.4,0", "q,18,48.1,11.6,0", "p,17,52.5,13.5,0"]
    result = read_content(build_table("asset,site_id,Latitude,Longitude,humid", *rows))
    assert list(result.values) == ["Longitude", "humid"]
    assert "as constant metadata: site_id, Latitude" in result.notes


def test_time_column_per_value(read_content):
    result = read_content(
        "flow Time;flow ValueY;speed Time;speed ValueY\n"
        "14.03.2026 10:00:00;1;14.03.2026 10:00:01;5\n"
        "14.03.2026 10:00:02;2;14.03.2026 10:00:05;6\n"
        "14.03.2026 10:00:04;3;;\n"
    )
    assert [(row[1][:4], row[2][-2:], row[3]) for row in result.rows] == [
        ("flow", "00", 1),
        ("spee", "01", 5),
        ("flow", "02", 2),
        ("flow", "04", 3),
        ("spee", "05", 6),
    ]


def test_only_quality_code_is_good_and_a_sign_may_be_padded(read_content):
    content = build_table("tag,value,IQuality", "flow,+ 1.5,3", "flow,-  2.5,3")
    result = read_content(content)
    assert (result.values, result.statistics.exclusion_reasons) == ({"flow": [1.5, -2.5]}, {})
