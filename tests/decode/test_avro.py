import json
import uuid
from datetime import datetime
from decimal import Decimal

import pytest

from monitor.decode import Message, RetryLaterError
from monitor.decode.formats import confluent
from monitor.model.errors import InputError
from tests.decode.writers import (
    NOW,
    NOW_MS,
    build_avro,
    build_record_schema,
    create_decoder,
    decode_messages,
    flatten_readings,
)

NARROW = build_record_schema(channel="string", value=["null", "double"])
FLOW = {"channel": "flow", "value": 6.25}
READING = ("default", "flow", NOW, 6.25)


@pytest.fixture
def registry(schema_registry):
    schema_registry.schemas["/schemas/ids/1"] = {"schema": json.dumps(NARROW)}
    schema_registry.topic = {"format": "avro", "registry": schema_registry.settings}
    return schema_registry


@pytest.fixture
def build_schema_topic(tmp_path):
    def build_topic(schema, **settings):
        (tmp_path / "a.avsc").write_text(json.dumps(schema))
        return {"format": "avro", "schema_file": str(tmp_path / "a.avsc")} | settings

    return build_topic


def test_every_type_written_by_fastavro(build_schema_topic):
    decimal = {"logicalType": "decimal", "precision": 9, "scale": 2}
    point = build_record_schema("plant.Point", x="float", next=["null", "plant.Point"])
    schema = build_record_schema(
        at={"type": "long", "logicalType": "local-timestamp-micros"},
        unit="long",
        state={"type": "enum", "name": "State", "symbols": ["GOOD", "BAD"]},
        count="int",
        on="boolean",
        nothing="null",
        text="string",
        price={"type": "bytes"} | decimal,
        cost={"type": "fixed", "name": "Cost", "size": 4} | decimal,
        first=point,
        others={"type": "array", "items": "plant.Point"},
        extra={"type": "map", "values": "double"},
    )
    document = {
        "at": datetime(2026, 3, 4, 10, 15, 30, 250_000),
        "unit": 2**60 + 1,
        "state": "GOOD",
        "count": -70_000,
        "on": True,
        "nothing": None,
        "text": "7.5",
        "price": Decimal("-6.25"),
        "cost": Decimal("1234.56"),
        "first": {"x": 0.5, "next": {"x": 1.5, "next": None}},
        "others": [],
        "extra": {"a": 1e300, "b": float("inf")},
    }
    fields = {"value": "**", "time": "at", "asset": "unit", "quality": "state"}
    topic = build_schema_topic(schema, fields=fields, zone="Europe/Berlin")
    readings, _ = decode_messages(
        build_avro(schema, document), build_avro(schema, document | {"state": "BAD"}), **topic
    )
    values = {"count": -70_000, "on": 1, "nothing": None, "text": 7.5, "price": -6.25}
    values |= {"cost": 1234.56, "first.x": 0.5, "first.next.x": 1.5, "first.next.next": None}
    values |= {"extra.a": 1e300, "extra.b": None}
    good = [(str(2**60 + 1), name, NOW, value) for name, value in values.items()]
    assert readings == good + [(*reading[:3], None) for reading in good]


def test_blocks_with_byte_size(build_schema_topic):
    item = build_avro(NARROW, FLOW).value[5:]
    body = b"\1" + bytes([2 * len(item)]) + item + b"\2" + item + b"\0"
    topic = build_schema_topic({"type": "array", "items": NARROW})
    assert decode_messages(bytes(5) + body, **topic)[0] == [READING] * 2


def test_mismatched_message_does_not_affect_others(build_schema_topic):
    good = build_avro(NARROW, FLOW).value
    broken = [
        good[:-1],
        good + b"\0",
        good[:10] + b"\4",
        good[:10] + b"\1" + good[11:],
        b'{"value": 1}',
        b"\0\0",
    ]
    readings, decoded = decode_messages(good, *broken, good, **build_schema_topic(NARROW))
    assert (readings, decoded.rejected) == ([READING] * 2, {"malformed": 6})


@pytest.mark.parametrize(
    ("schema", "body", "reason"),
    [
        ({"type": "array", "items": "null"}, b"\xfe\xff\xff\xff\xff\x7f\0", "too_large"),
        (build_record_schema(me="Reading"), bytes(10), "too_deep"),
    ],
)
def test_small_message_cannot_cause_unbounded_work(build_schema_topic, schema, body, reason):
    assert decode_messages(bytes(5) + body * 4, **build_schema_topic(schema))[1].rejected == {
        reason: 1
    }


def test_invalid_schema_file_is_named(build_schema_topic):
    with pytest.raises(InputError, match=r"cannot load the Avro schema .*a\.avsc"):
        create_decoder(**build_schema_topic(build_record_schema(a="dubble")))


def test_schemas_are_fetched_once_with_references(registry):
    guid, outer = uuid.UUID(int=7), build_record_schema("Outer", values="Inner")
    inner = build_record_schema("Inner", flow="double")
    registry.schemas["/subjects/a%2Fb/versions/2?deleted=true"] = {"schema": json.dumps(inner)}
    registry.schemas[f"/schemas/guids/{guid}"] = {
        "schema": json.dumps(outer),
        "references": [{"name": "Inner", "subject": "a/b", "version": 2}],
    }
    body = build_avro(inner, {"flow": 6.25}).value[5:]
    in_header = Message(body, None, [("__value_schema_id", b"\1" + guid.bytes)], NOW_MS)
    decoder = create_decoder(**registry.topic)
    for _ in range(2):
        assert (
            flatten_readings(decoder.decode_records([build_avro(NARROW, FLOW), in_header]).readings)
            == [READING] * 2
        )
    assert [login for _, login in registry.requests] == ["Basic YTpi"] * 3


@pytest.mark.parametrize("fault", [(503, {}), (401, {}), (404, "no such page"), (200, "a portal")])
def test_registry_outage_loses_no_message(registry, fault):
    decoder, records = create_decoder(**registry.topic), [build_avro(NARROW, FLOW)]
    registry.fault = fault
    with pytest.raises(RetryLaterError, match="the schema registry at"):
        decoder.decode_records(records)
    registry.fault = None
    assert flatten_readings(decoder.decode_records(records).readings) == [READING]


def test_unreachable_registry_is_reported(registry):
    registry.shutdown()
    registry.server_close()
    with pytest.raises(RetryLaterError, match=r"cannot be reached.*refused"):
        create_decoder(**registry.topic).decode_records([build_avro(NARROW, FLOW)])


def test_unknown_schema_is_cached_and_requested_again(registry, monkeypatch):
    registry.schemas["/schemas/ids/3"] = {"schema": "syntax = 'proto3';", "schemaType": "PROTOBUF"}
    registry.schemas["/schemas/ids/4"] = {"schema": "{"}
    records = [build_avro(NARROW, FLOW, schema_id) for schema_id in (1, 2, 2, 3, 4)]
    caching_decoder = create_decoder(**registry.topic)
    assert [caching_decoder.decode_records(records).rejected for _ in range(2)] == [
        {"unknown_schema": 4}
    ] * 2
    assert len(registry.requests) == 4

    monkeypatch.setattr(confluent, "NOT_FOUND_TTL_SECONDS", 0)
    retrying_decoder = create_decoder(**registry.topic)
    retrying_decoder.decode_records(records)
    registry.schemas["/schemas/ids/2"] = registry.schemas["/schemas/ids/1"]
    assert flatten_readings(retrying_decoder.decode_records(records).readings) == [READING] * 3


def test_invalid_defaults_and_logical_types_are_ignored(build_schema_topic):
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 2, "scale": 4}
    schema = build_record_schema(channel="string", value="double", default=decimal)
    schema["fields"][0]["default"] = None
    record = build_avro(
        build_record_schema(channel="string", value="double", default="bytes"),
        FLOW | {"default": b"x"},
    )
    assert decode_messages(record, **build_schema_topic(schema))[0] == [READING]


@pytest.mark.parametrize(("scale", "expected"), [(2, 123.45), (-1, 123_450)])
def test_debezium_decimal_and_local_time(build_schema_topic, scale, expected):
    schema = build_record_schema(
        channel="string",
        timestamp={"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"},
        value=build_record_schema(
            "io.debezium.data.VariableScaleDecimal", scale="int", value="bytes"
        ),
    )
    value = {"scale": scale, "value": (12345).to_bytes(2)}
    record = build_avro(schema, {"channel": "a", "timestamp": NOW + 3600 * 10**6, "value": value})
    readings, _ = decode_messages(record, **build_schema_topic(schema, zone="Europe/Berlin"))
    assert readings == [("default", "a", NOW, expected)]
