import json
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from monitor.config.root import Config
from monitor.evaluation.recordings import align_recordings
from monitor.model.errors import InputError
from monitor.sources.files import FileReader

T = 1772615730
FIRST, SECOND = "2026-03-04 09:15:30", "2026-03-04 09:15:31"


def build_json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_parquet_types(read_content):
    frame = pl.DataFrame(
        {
            "embedding": [[1], [2]],
            "at": [datetime.fromtimestamp(T + index, UTC) for index in range(2)],
            "asset": pl.Series(["p", "p"], dtype=pl.Categorical),
            "flow": pl.Series([1.5, float("nan")], dtype=pl.Float32),
            "count": [None, 7],
            "open": [True, False],
            "level": [Decimal("6.25"), Decimal("6.5")],
            "text": ["2.5", "Bad Input"],
        }
    ).with_columns(pl.col("at").dt.convert_time_zone("Asia/Tokyo"))
    result = read_content(frame, "plant [1].parquet", zone="Europe/Berlin")
    assert result.times == [FIRST, SECOND]
    assert result.rows[0][0] == "p"
    assert result.values == {
        "flow": [1.5, None],
        "count": [7],
        "open": [1, 0],
        "level": [6.25, 6.5],
        "text": [2.5, None],
    }
    assert "embedding" in result.statistics.exclusion_reasons


@pytest.mark.parametrize(
    "time", [datetime(2026, 3, 4, 10, 15, 30), T * 1000, T + 0.0, "04.03.2026 10:15:30"]
)
def test_parquet_times(read_content, time):
    frame = pl.DataFrame({"time": [time], "tag": ["flow"], "value": [1]})
    assert read_content(frame, "a.parquet", zone="Europe/Berlin").rows == [
        ("default", "flow", FIRST, 1)
    ]


def test_json_rows(read_content, small_blocks):
    content = build_json_lines(
        *({"ts": T + index, "flow": index, "bearing": {"temp": "58.5"}} for index in range(100)),
        {"ts": T + 100, "flow": float("nan"), "late": True, "bearing": None},
    )
    result = read_content(content + "{broken\n", "a.jsonl.gz")
    assert result.values == {"flow": [*range(100), None], "bearing.temp": [58.5] * 100, "late": [1]}
    assert "first line 102: not a JSON object" in result.notes


def test_native_messages_keep_arrival_order(read_content):
    content = build_json_lines(
        {"timestamp": T + 1, "asset": "p", "values": {"flow": 1, "speed": None, "label": 0}},
        {"timestamp": "2026-03-04T09:15:30Z", "asset": "p", "channel": "flow", "value": 2},
        {"timestamp": T + 1, "asset": "p", "values": {"speed": 3, "spare": 4}},
    )
    result = read_content(content + "\n{broken\n", "a.ndjson", exclude=["spa*"])
    assert result.rows == [
        ("p", "flow", SECOND, 1),
        ("p", "speed", SECOND, None),
        ("p", "flow", FIRST, 2),
        ("p", "speed", SECOND, 3),
    ]
    assert "skipped 1 row that cannot be decoded, first line 5" in result.notes
    assert result.statistics.missing_counts == {"null": 1}
    assert list(result.statistics.exclusion_reasons) == ["label", "spare"]


@pytest.mark.parametrize("order", ["newest first", "tag after tag"])
def test_unordered_native_messages_are_sorted(read_content, order):
    pairs = [(tag, index) for tag in "ab" for index in range(5)]
    if order == "newest first":
        pairs.sort(key=lambda pair: -pair[1])
    content = build_json_lines(
        *({"timestamp": T + index, "channel": tag, "value": index} for tag, index in pairs)
    )
    assert [row[3] for row in read_content(content, "a.jsonl").rows] == sorted(
        index for _, index in pairs
    )


def test_topic_dump(read_content):
    result = read_content(f"pump flow=41.5,rpm=1480i {T}000000000\n", "dump.txt", format="influx")
    assert result.rows == [("pump", "flow", FIRST, 41.5), ("pump", "rpm", FIRST, 1480)]


def test_json_array_error_names_the_remedy(read_content):
    with pytest.raises(InputError, match="one object a line"):
        read_content(json.dumps([{"timestamp": T, "flow": 1}], indent=1), "a.json")


def test_recording_is_tabulated_by_asset(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(f"timestamp,asset,a,label,b\n{T + 1},p,1,1,\n{T},p,2,0,3\n{T},q,4,0,5\n")
    tables = align_recordings(FileReader(path, Config().files), Config())
    assert tables["p"].names == ("a", "b")
    assert tables["p"].times.tolist() == [T * 10**6, (T + 1) * 10**6]
    np.testing.assert_equal(tables["p"].values, [[2, 3], [1, np.nan]])
    assert tables["q"].values.tolist() == [[4, 5]]


def test_json_with_a_new_key_in_every_row_is_rejected(read_content):
    content = build_json_lines(*({"ts": T, f"key{row}": 1} for row in range(50_000)))
    with pytest.raises(InputError, match="columns; split it"):
        read_content(content, "a.jsonl")
