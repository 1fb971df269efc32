import gzip
import json
import zlib

import msgspec
import pytest

from monitor.decode import Message
from monitor.decode.formats import sparkplug_births
from tests.decode.writers import (
    NOW,
    NOW_MS,
    Payload,
    build_message,
    build_sparkplug,
    build_sparkplug_json,
    create_decoder,
    flatten_readings,
)

PUMP = "north/edge7/pump2"
# Written by the pysparkplug library.
LIBRARY_BIRTH = bytes.fromhex(
    "08ca8886c1cb3312120a026938100118ca8886c1cb33200150f20112140a03693136100218ca8886c1cb33200250d4"
    "fd0312160a03693332100318ca8886c1cb3320035090ddfbff0f121b0a03693634100418ca8886c1cb33200458809c"
    "e8afedffffffff0112160a03753332100518ca8886c1cb3320075080d0acf30e121b0a03753634100618ca8886c1cb"
    "332008588090808080808080800112130a0166100718ca8886c1cb332009650000c84012100a0162100818ca8886c1"
    "cb33200b700112150a03617272100918ca8886c1cb33201682010201021801"
)
LIBRARY_DATA = bytes.fromhex("08ca8886c1cb33120c100118b29086c1cb3350ff011802")


def decode_messages(*records):
    decoded = create_decoder(format="sparkplug").decode_records(records)
    return flatten_readings(decoded.readings), decoded


def build_node_birth(session, **times):
    control = {"name": "Node Control/Rebirth", "datatype": 11, "boolean_value": False}
    channels = {"name": "Load", "datatype": 10, "double_value": 0.5}
    return build_sparkplug("north/NBIRTH/edge7", build_bd_seq(session), control, channels, **times)


def build_bd_seq(session):
    return {"name": "bdSeq", "datatype": 4, "long_value": session}


def build_device_birth(name="Temp", **times):
    metric = {"name": name, "alias": 12, "datatype": 2, "int_value": 3}
    return build_sparkplug("north/DBIRTH/edge7/pump2", metric, **times)


def build_data(**metric):
    return build_sparkplug(
        "north/DDATA/edge7/pump2", {"alias": 12, "int_value": 4294967282} | metric
    )


def test_each_datatype_written_by_pysparkplug():
    readings, decoded = decode_messages(
        Message(LIBRARY_BIRTH, b"spBv1.0/north/DBIRTH/edge7/pump2"),
        Message(LIBRARY_DATA, b"7", [("topic", b"spBv1.0/north/DDATA/edge7/pump2")]),
    )
    values = {"i8": -14, "i16": -300, "i32": -70_000, "i64": -5e9, "u32": 4e9}
    values |= {"u64": 2**63 + 2048, "f": 6.25, "b": 1}
    after_birth = [(PUMP, name, NOW, value) for name, value in values.items()]
    assert readings == [*after_birth, (PUMP, "i8", NOW + 1_000_000, -1)]
    assert decoded.rejected == {"unsupported_type": 1}


def test_alias_follows_the_latest_birth():
    readings, decoded = decode_messages(
        build_data(),
        build_device_birth(),
        build_data(),
        build_device_birth("Level"),
        build_data(),
        build_node_birth(1),
        build_data(),
    )
    assert [(name, value) for asset, name, _, value in readings if asset == PUMP] == [
        ("Temp", 3),
        ("Temp", -14),
        ("Level", 3),
        ("Level", -14),
    ]
    assert (decoded.rejected, len(decoded.failures)) == ({"unknown_alias": 2}, 2)


def test_quality_null_and_backfill():
    def build_with_quality(code):
        values = [{"type": 12, "string_value": "bar"}, {"type": 3, "int_value": code}]
        return build_data(properties={"keys": ["engUnit", "Quality"], "values": values})

    records = [
        build_with_quality(192),
        build_with_quality(0),
        build_with_quality(500),
        build_data(is_null=True),
        build_data(is_historical=True),
    ]
    readings, decoded = decode_messages(build_device_birth(), *records)
    assert [reading[3] for reading in readings] == [3, -14, None, None, None]
    assert (decoded.rejected, decoded.failures) == (
        {"bad_quality": 2, "null": 1, "historical": 1},
        [],
    )


def test_node_death_ends_each_value_once_in_node_time():
    def build_death(session):
        return build_sparkplug(
            "north/NDEATH/edge7", build_bd_seq(session), sent=1, received=NOW_MS + 309_000
        )

    clock_offset = {"received": NOW_MS + 300_000}
    births = build_node_birth(2, **clock_offset), build_device_birth(**clock_offset)
    assert len(decode_messages(*births, build_death(1))[0]) == 2
    readings, decoded = decode_messages(
        *births, build_death(2), build_death(2), build_device_birth()
    )
    assert readings == [
        ("north/edge7", "Load", NOW, 0.5),
        ("north/edge7", "Load", NOW + 9_000_000, None),
        (PUMP, "Temp", NOW, 3),
        (PUMP, "Temp", NOW + 9_000_000, None),
        (PUMP, "Temp", NOW, 3),
    ]
    assert decoded.rejected == {"offline": 2}


def test_device_death_does_not_affect_the_node():
    readings, _ = decode_messages(
        build_node_birth(1), build_device_birth(), build_sparkplug("north/DDEATH/edge7/pump2")
    )
    assert [reading[0] for reading in readings if reading[3] is None] == [PUMP]


def test_template_members_are_channels_but_definitions_are_not():
    def build_motor(speed, **template):
        return {
            "metrics": [{"name": "Speed", "int_value": speed} | template.pop("member", {})]
        } | template

    typed = {"datatype": 1}
    definition = {
        "name": "Motor",
        "template_value": build_motor(0, member=typed, is_definition=True),
    }
    instance = {
        "name": "M1",
        "alias": 5,
        "datatype": 19,
        "template_value": build_motor(7, member=typed),
    }
    update = {"alias": 5, "timestamp": NOW_MS + 1, "template_value": build_motor(255)}
    readings, _ = decode_messages(
        build_sparkplug("g/NBIRTH/n", definition, instance), build_sparkplug("g/NDATA/n", update)
    )
    assert readings == [("g/n", "M1/Speed", NOW, 7), ("g/n", "M1/Speed", NOW + 1000, -1)]


def test_commands_and_states_are_ignored():
    command = build_sparkplug("north/DCMD/edge7/pump2", {"name": "Setpoint", "double_value": 1})
    readings, decoded = decode_messages(
        command, Message(b'{"online":true}', b"spBv1.0/STATE/scada")
    )
    assert (readings, decoded.failures) == ([], [])


def test_malformed_birth_is_not_applied():
    truncated = build_device_birth("Level")
    readings, decoded = decode_messages(
        build_device_birth(),
        truncated._replace(value=truncated.value[:-4]),
        truncated._replace(key=None),
        build_data(),
    )
    assert [reading[1] for reading in readings] == ["Temp", "Temp"]
    (_, malformed), (_, unaddressed) = decoded.failures
    assert malformed == "the message is not a Sparkplug B payload"
    assert unaddressed.startswith("no MQTT topic")


def test_births_survive_a_restart():
    before, after = create_decoder(format="sparkplug"), create_decoder(format="sparkplug")
    before.decode_records([build_node_birth(1), build_device_birth()])
    after.restore(msgspec.msgpack.decode(msgspec.msgpack.encode(before.save())))
    assert flatten_readings(after.decode_records([build_data()]).readings) == [
        (PUMP, "Temp", NOW, -14)
    ]


def test_birth_registry_is_bounded(monkeypatch):
    monkeypatch.setattr(sparkplug_births, "MAX_BYTES", 10_000)
    decoder = create_decoder(format="sparkplug")
    metric = {"name": "a", "alias": 1, "double_value": 1}
    decoded = decoder.decode_records(
        [build_sparkplug(f"g/NBIRTH/{node}", metric) for node in range(500)]
    )
    assert len(decoded.readings) == 500
    assert 0 < len(decoder.save()["births"]) < 50


def test_device_death_uses_the_payload_time():
    death = build_sparkplug(
        "north/DDEATH/edge7/pump2", sent=NOW_MS + 5000, received=NOW_MS + 60_000
    )
    readings, _ = decode_messages(build_device_birth(), death)
    assert readings[-1] == (PUMP, "Temp", NOW + 5_000_000, None)


@pytest.mark.parametrize("compress", [zlib.compress, gzip.compress])
def test_compressed_payload(compress):
    def wrap_body(body):
        algorithm = {"name": "algorithm", "string_value": "GZIP"}
        payload = Payload(uuid="SPBV1.0_COMPRESSED", body=body, metrics=[algorithm])
        return inner._replace(value=payload.SerializeToString())

    inner = build_sparkplug("g/NDATA/n", {"name": "flow", "double_value": 41})
    records = (
        wrap_body(compress(inner.value)),
        wrap_body(compress(bytes(2**24))),
        wrap_body(b"invalid"),
        inner,
    )
    readings, decoded = decode_messages(*records)
    assert readings == [("g/n", "flow", NOW, 41)] * 2
    assert decoded.rejected == {"too_large": 1, "malformed": 1}


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        *(({"int_value": value}, value) for value in (0, 127, 256, 32_767, 65_536, 2**31 - 1)),
        *(({"int_value": value}, None) for value in (128, 65_531, 3_000_000_000)),
        ({"long_value": 3_000_000_000}, 3e9),
        ({"long_value": 2**64 - 5}, None),
        ({"int_value": 65_531, "datatype": 2}, -5),
    ],
)
def test_integer_without_datatype_is_missing_if_its_sign_is_ambiguous(metric, expected):
    readings, decoded = decode_messages(build_sparkplug("g/NDATA/n", {"name": "a"} | metric))
    assert readings == [("g/n", "a", NOW, expected)]
    assert decoded.rejected == ({"unknown_datatype": 1} if expected is None else {})


def test_data_message_without_metrics_is_counted():
    assert decode_messages(build_sparkplug("g/NDATA/n"))[1].rejected == {"no_readings": 1}


def decode_json(*records):
    decoded = create_decoder(format="sparkplug-json").decode_records(records)
    return flatten_readings(decoded.readings), decoded


def test_json_births_aliases_qualities_and_deaths():
    def build_json_data(**metric):
        return build_sparkplug_json("g/DDATA/n/d", {"name": None, "alias": 7, "value": -5} | metric)

    session = {"name": "bdSeq", "dataType": "Int64", "value": 3}
    motor = {
        "name": "M1",
        "dataType": "Template",
        "value": {"metrics": [{"name": "7", "value": 9}]},
    }
    definition = {"name": "M", "value": motor["value"] | {"isDefinition": True}}
    table = {"name": "log", "dataType": "DataSet", "value": {"rows": [[1]]}}
    readings, decoded = decode_json(
        build_sparkplug_json("g/NBIRTH/n", session, definition),
        build_sparkplug_json(
            "g/DBIRTH/n/d", {"name": "a", "alias": 7, "value": True}, motor, table
        ),
        build_json_data(timestamp=NOW_MS + 1),
        build_json_data(properties={"Quality": {"type": "Int32", "value": 500}}),
        build_json_data(isNull=True),
        build_json_data(isHistorical=True),
        build_json_data(alias=8),
        build_sparkplug_json("g/DCMD/n/d", {"name": "a", "value": 0}),
        build_sparkplug_json("g/NDEATH/n", session | {"value": 2}),
        build_sparkplug_json("g/NDEATH/n", session, received=NOW_MS + 2),
    )
    assert [(name, time - NOW, value) for _, name, time, value in readings] == [
        *(("a", 0, 1), ("M1/7", 0, 9), ("a", 1000, -5), ("a", 0, None), ("a", 0, None)),
        *(("a", 2000, None), ("M1/7", 2000, None)),
    ]
    reasons = "bad_quality", "null", "historical", "unknown_alias", "unsupported_type"
    assert decoded.rejected == dict.fromkeys(reasons, 1) | {"offline": 2}


def test_json_topic_may_be_an_object_a_string_or_the_key():
    document = json.loads(build_sparkplug_json("g/NDATA/a", {"name": "x", "value": 1}).value)
    readings, decoded = decode_json(
        build_message([document, document | {"topic": "spBv1.0/g/NDATA/b"}]),
        build_message(document["payload"], key=b"spBv1.0/g/NDATA/c"),
        build_message(document["payload"]),
    )
    assert [reading[0] for reading in readings] == ["g/a", "g/b", "g/c"]
    assert decoded.rejected == {"malformed": 1}
