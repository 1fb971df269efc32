import gzip
import random
import re
from itertools import product

import pytest

from monitor.config.root import build_config
from monitor.decode.inference import infer_topic
from tests.decode.fuzz import generate_records
from tests.decode.writers import NOW, NOW_MS, WRITERS, build_message, format_iso_time


def infer_profile(records, **topic):
    config = build_config({"kafka": {"topics": [{"name": "plant"} | topic]}})
    return infer_topic(config.kafka.topics[0], config, [records], keep_format=False)


def list_readings(profile):
    return sorted(
        (asset, name, time, value)
        for asset, channels in profile.assets.items()
        for name, channel in channels.items()
        for time, value in zip(channel.times.tolist(), channel.values.tolist(), strict=True)
    )


@pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)
def test_each_format_is_recognized_without_fields(writer, tmp_path):
    records, readings = generate_records(writer, random.Random(0), 40)
    profile = infer_profile(
        records, **writer.build_topic(tmp_path) if writer.format in ("avro", "protobuf") else {}
    )
    assert list_readings(profile) == sorted(readings)
    assert profile.topic.fields == type(profile.topic.fields)()


LAYOUTS = {
    "flat": lambda ms, a, b: [
        {"time": format_iso_time(ms * 1000), "machine": "pump", "a": a, "b": b}
    ],
    "a group": lambda ms, a, b: [
        {"ts": ms, "seq": 1, "deviceId": "pump", "data": {"a": a, "b": b}}
    ],
    "a late name": lambda ms, a, b: [
        {"uptime": 50, "eventTime": ms, "asset": "pump", "values": {"a": a, "b": b}}
    ],
    "Litmus": lambda ms, a, b: [
        {"deviceName": "pump", "deviceID": "d1", "tagName": tag, "success": True}
        | {"timestamp": ms, "value": value}
        for tag, value in (("a", a), ("b", b))
    ],
    "MQTT topics": lambda ms, a, b: [
        {"topic": f"pump/{tag}", "payload": value, "ts": ms, "quality": 0}
        for tag, value in (("a", a), ("b", b))
    ],
    "keys": lambda ms, a, b: [
        build_message({"ts": ms, "v": value}, key=key)
        for key, value in ((b"pump.a", a), (b"pump.b", b))
    ],
    "an array": lambda ms, a, b: [
        {"asset": "pump", "ts": ms, "tags": [{"name": "a", "val": a}, {"name": "b", "val": b}]}
    ],
    "Debezium": lambda ms, a, b: [
        {
            "before": None,
            "after": {"asset": "pump", "ts": ms, "a": a, "b": b},
            "op": "c",
            "ts_ms": ms + 9,
        },
        {
            "before": {"asset": "pump", "ts": ms, "a": a, "b": b},
            "after": None,
            "op": "d",
            "ts_ms": ms + 9,
        },
    ],
    "Debezium with a row id and no time": lambda ms, a, b: [
        {
            "after": {"id": ms % 1000, "machine": "pump", "a": a, "b": b},
            "op": "c",
            "source": {"ts_ms": ms},
        }
    ],
    "Debezium with a row per reading": lambda ms, a, b: [
        {
            "after": {"id": ms % 1000, "device": "pump", "tag": tag, "value": value, "ts": ms},
            "op": "r",
        }
        for tag, value in (("a", a), ("b", b))
    ],
    "headerless OPC UA": lambda ms, a, b: [
        build_message(
            {
                tag: {"Value": value, "SourceTimestamp": format_iso_time(ms * 1000)}
                for tag, value in (("a", a), ("b", b))
            },
            headers=[("subject", b"pump")],
        )
    ],
    "a sensor as the key": lambda ms, a, b: [
        {"device": "pump", "a": {"v": a, "ts": ms}, "b": {"v": b, "ts": ms}}
    ],
    "gzip": lambda ms, a, b: [gzip.compress(f"pump a={a},b={b} {ms}".encode())],
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_fields_are_inferred_for_other_json(layout):
    documents = [item for step in range(5) for item in layout(NOW_MS + step, step, -step)]
    records = [
        item if isinstance(item, tuple) else build_message(item, timestamp=1) for item in documents
    ]
    assert list_readings(infer_profile(records)) == [
        ("pump", name, NOW + 1000 * step, sign * step)
        for name, sign in (("a", 1), ("b", -1))
        for step in range(5)
    ]


@pytest.mark.parametrize(
    ("document", "has_key"),
    [
        ('{"timestamp": TIME, "cell": "NAME", "a": VALUE, "b": VALUE}', False),
        (
            '{"timestamp": TIME, "name": "TAG", "labels": {"instance": "NAME"}, "value": VALUE}',
            False,
        ),
        ('{"NAME": [{"ts": TIME, "values": {"TAG": VALUE}}]}', False),
        ('{"vals": [{"id": "TAG", "ts": TIME, "val": VALUE}]}', True),
        ('{"TAG": {"Value": VALUE, "SourceTimestamp": "2026-03-04T09:15:0STEPZ"}}', True),
        (
            '{"id": "NAME-TAG-TIME", "deviceName": "NAME", "origin": TIME,'
            ' "readings": [{"resourceName": "TAG", "value": "VALUE"}]}',
            False,
        ),
    ],
    ids=["unknown name", "Prometheus", "ThingsBoard", "Siemens", "Azure IoT Operations", "EdgeX"],
)
def test_machines_with_the_same_channels_are_separated(document, has_key):
    records = []
    for step, name, tag in product(range(4), "pq", "ab"):
        fields = {"TIME": NOW_MS + step, "STEP": step, "NAME": name, "TAG": tag, "VALUE": ord(name)}
        text = re.sub(
            "|".join(fields), lambda match, fields=fields: str(fields[match[0]]), document
        )
        records.append(build_message(text, key=name.encode() if has_key else None))
    profile = infer_profile(records)
    assert {(asset, name, value) for asset, name, _, value in list_readings(profile)} == {
        (name, tag, ord(name)) for name, tag in product("pq", "ab")
    }
    assert len(set(profile.assets["p"]["a"].times)) == 4


def test_every_sensor_with_its_own_value_object_is_read():
    document = {
        "source": {"id": "p"},
        "a": {"value": 1, "unit": "V"},
        "b": {"value": 2, "unit": "A"},
    }
    assert {"a.value", "b.value"} <= infer_profile([build_message(document)]).assets["p"].keys()


def test_single_channel_assets_are_merged():
    tagged = infer_profile([build_message(f"opcua,id={tag} pv=1") for tag in "ab"])
    assert {asset: list(channels) for asset, channels in tagged.assets.items()} == {
        "opcua": ["a/pv", "b/pv"]
    }
    dotted = infer_profile([build_message({"tag": f"{tag}.PV", "value": 1}) for tag in "ab"])
    assert {asset: list(channels) for asset, channels in dotted.assets.items()} == {
        "plant": ["a.PV", "b.PV"]
    }


@pytest.mark.parametrize("document", ["hello there", {"order": "late"}, b"\0\0\0\0\1\2"])
def test_nothing_is_inferred_without_readings(document):
    assert infer_profile([build_message(document)] * 3) is None
