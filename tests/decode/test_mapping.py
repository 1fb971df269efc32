import re
from pathlib import Path

import msgspec
import pytest

from monitor.config.load import load_config
from monitor.decode import build_decoder
from tests.decode.writers import (
    NOW,
    NOW_MS,
    build_message,
    create_decoder,
    decode_messages,
    flatten_readings,
)

CASES = {
    "flat": (
        {"value": "**", "asset": "machine", "time": "ts"},
        {"ts": NOW_MS, "machine": "pump", "flow": 1, "bearing": {"temp": "2"}},
        [("pump", "flow", 1), ("pump", "bearing.temp", 2)],
    ),
    "listed keys": (
        {"value": ["flow", "bearing.temp"], "default_asset": "pump"},
        {"flow": 1, "seq": 9, "bearing": {"temp": 2}},
        [("pump", "flow", 1), ("pump", "bearing.temp", 2)],
    ),
    "arrays in arrays": (
        {"value": "units.tags.v", "channel": "units.tags.id", "asset": "{site}/{units.no}"},
        {
            "units": [
                {"tags": [{"v": 1, "id": "a"}, {"id": "b", "v": 2}], "no": 7},
                {"tags": [{"v": 3, "id": "a"}]},
            ],
            "site": "north",
        },
        [("north/7", "a", 1), ("north/7", "b", 2), ("default", "a", 3)],
    ),
    "names as keys": (
        {"value": "*.*.v", "asset": "$1", "channel": "$2", "quality": "*.*.ok"},
        {
            "pump": {"PT.PV": {"v": 1, "ok": True}, "b": {"v": 2, "ok": False}},
            "fan": {"a": {"v": 3}},
        },
        [("pump", "PT.PV", 1), ("pump", "b", None), ("fan", "a", 3)],
    ),
    "part of a key": ({"value": "temp_*"}, {"temp_in": 1, "rpm": 2}, [("default", "temp_in", 1)]),
    "positions": (
        {"value": "points.1", "time": "points.0", "channel": "tag"},
        {"tag": "a", "points": [[NOW_MS, 1], [NOW, 2]]},
        [("default", "a", 1), ("default", "a", 2)],
    ),
    "a pattern on the tag": (
        {"value": "payload", "channel": "topic", "pattern": "(?P<asset>.+)/(?P<channel>.+)"},
        [{"topic": "north/pump/flow", "payload": 1}, {"topic": "rain", "payload": 2}],
        [("north/pump", "flow", 1), ("default", "rain", 2)],
    ),
    "the record's parts": (
        {"value": "0", "asset": "{$topic}/{$key}", "channel": ["$header.absent", "$header.tag"]},
        build_message("6.25", key=b"pump", headers=[("tag", b"old"), ("tag", b"flow")]),
        [("plant/pump", "flow", 6.25)],
    ),
    "listed qualities": (
        {"quality": "status", "good": ["0", "fine*"]},
        [{"values": {"a": 1}, "status": status} for status in (0, "Fine!", 192)],
        [("default", "a", 1), ("default", "a", 1), ("default", "a", None)],
    ),
    "the record's time": (
        {"time": "$record"},
        {"timestamp": 5, "values": {"a": 1}},
        [("default", "a", 1)],
    ),
}


@pytest.mark.parametrize(("fields", "document", "expected"), CASES.values(), ids=CASES)
def test_custom_field_mapping(fields, document, expected):
    readings, decoded = decode_messages(document, fields=fields)
    assert readings == [(asset, channel, NOW, value) for asset, channel, value in expected]
    assert decoded.failures == []


def test_filtered_messages_are_not_counted():
    readings, decoded = decode_messages(
        build_message({"kind": "data", "values": {"a": 1}}, key=b"selected"),
        build_message({"kind": "test", "values": {"a": None}}, key=b"selected"),
        build_message({"kind": "order"}, key=b"selected"),
        build_message({"order": 3}, key=b"other"),
        fields={"only": {"kind": "data", "$key": "select.*"}},
    )
    assert (readings, decoded.rejected, decoded.failures) == ([("default", "a", NOW, 1)], {}, [])


@pytest.mark.parametrize(
    ("topic", "message_pattern"),
    [
        ({"name": "a/b"}, "not a valid topic name"),
        ({"format": "avro"}, "registry or schema_file"),
        ({"schema_file": "a.avsc"}, "format: avro"),
        ({"format": "connect", "envelope": "gzip"}, "remove `envelope`"),
        ({"format": "sparkplug", "fields": {"asset": "a"}}, "channels.group"),
        ({"format": "avro", "registry": {"url": "registry:8081"}}, "http://"),
        ({"format": "avro", "registry": {"url": "http://me:pw@127.0.0.1"}}, "no credentials"),
        ({"fields": {"pattern": "(a"}}, "not a regular expression"),
        ({"fields": {"pattern": "(a)"}}, "needs a group"),
        ({"fields": {"asset": "{a"}}, "stray brace"),
        ({"fields": {"asset": "$partition"}}, "is unknown"),
        ({"fields": {"value": "$key"}}, "is unknown"),
        ({"fields": {"time": "$field"}}, "is unknown"),
        ({"fields": {"value": "values[].v"}}, "brackets"),
        ({"channels": {"group": [{"match": "a", "asset": "\\1"}]}}, "only the groups"),
    ],
)
def test_invalid_setting_names_the_remedy(topic, message_pattern):
    with pytest.raises(msgspec.ValidationError, match=message_pattern):
        create_decoder(**topic)


def test_documented_examples_decode(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "input.md").read_text()
    examples = re.findall(r"^\| `(.+)`[ \w()]* \| `(\{value.+)` \|$", page, re.MULTILINE)
    assert len(examples) == 7
    for text, fields in examples:
        (tmp_path / "a.yaml").write_text(f"kafka: {{topics: [{{name: a, fields: {fields}}}]}}")
        config = load_config(tmp_path / "a.yaml")
        decoded = build_decoder(*config.kafka.topics, config.bounds).decode_records(
            [build_message(text, key=b"flow")]
        )
        assert [(name, value) for _, name, _, value in flatten_readings(decoded.readings)] == [
            ("flow", 41)
        ]


def test_wildcard_quality_does_not_match_inside_a_dotted_key():
    readings, _ = decode_messages(
        {"P.Flow": 41, "P.Status": 0}, fields={"value": "*", "quality": "*.Status"}
    )
    assert [(name, value) for _, name, _, value in readings] == [("P.Flow", 41), ("P.Status", 0)]


@pytest.mark.parametrize(
    ("topic", "document", "paths"),
    [
        ({}, {"values": {"a": 1}, "b": 2, "c": {"d": 3}, "id": "7", "note": "x"}, ["b", "c.d"]),
        ({"fields": {"time": "$record"}}, {"timestamp": 5, "values": {"a": 1}}, []),
        ({"fields": {"value": "a"}}, {"a": 1, "b": 2}, []),
        (
            {"fields": {"value": "data.*"}},
            {"seq": 1, "data": {"a": 1, "m": {"b": 2}}},
            ["data.m.b"],
        ),
        ({"format": "telegraf-json"}, {"name": "m", "tags": {"n": 1}, "fields": {"a": 1}}, []),
        ({"format": "senml"}, [{"n": "a", "v": 1, "ut": 5}, {"n": "b", "s": 2}], ["s"]),
    ],
)
def test_numbers_outside_the_mapping_are_counted(topic, document, paths):
    decoder = create_decoder(**topic)
    decoded = decoder.decode_records([build_message(document)] * 2)
    assert decoded.rejected == ({"unmapped_field": 2 * len(paths)} if paths else {})
    assert list(decoder.unmapped_paths) == paths
