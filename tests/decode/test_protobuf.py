import base64
import json
import uuid

import pytest
from google.protobuf import descriptor_pool, message_factory, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.timestamp_pb2 import DESCRIPTOR as TIMESTAMP_FILE
from hypothesis import given
from hypothesis import strategies as st

from monitor.config.root import build_config
from monitor.decode import Message, RetryLaterError
from monitor.decode.formats.protobuf import CompiledSchema
from monitor.decode.inference import infer_topic
from monitor.model.errors import InputError
from tests.decode.writers import (
    NOW,
    NOW_MS,
    READING_FILE,
    Reading,
    build_protobuf,
    create_decoder,
    decode_messages,
    encode_map_entry,
)

POINT_FILE = """
name: "point.proto" package: "plant" syntax: "proto3"
enum_type {
  name: "Quality"
  value { name: "QUALITY_GOOD" number: 0 } value { name: "BAD" number: 1 }
}
message_type {
  name: "Point"
  field { name: "tag" number: 1 type: TYPE_STRING }
  field { name: "real" number: 2 type: TYPE_FLOAT oneof_index: 0 }
  field { name: "count" number: 3 type: TYPE_SINT64 oneof_index: 0 }
  field { name: "quality" number: 4 type_name: ".plant.Quality" }
  field { name: "next" number: 5 type_name: ".plant.Point" }
  oneof_decl { name: "value" }
}
"""
BATCH_FILE = """
name: "batch.proto" package: "plant" syntax: "proto3"
dependency: "point.proto" dependency: "google/protobuf/timestamp.proto"
message_type { name: "Other" }
message_type {
  name: "Outer"
  nested_type {
    name: "Batch"
    field { name: "sample_time" number: 1 type_name: ".google.protobuf.Timestamp" }
    field { name: "points" number: 2 label: LABEL_REPEATED type_name: ".plant.Point" }
  }
}
"""
FILES = [text_format.Parse(text, FileDescriptorProto()) for text in (POINT_FILE, BATCH_FILE)]
CLASSES = message_factory.GetMessages(
    [FileDescriptorProto.FromString(TIMESTAMP_FILE.serialized_pb), *FILES],
    descriptor_pool.DescriptorPool(),
)
Batch = message_factory.GetMessageClass(CLASSES["plant.Outer"].DESCRIPTOR.nested_types[0])
BATCH_INDEXES = b"\4\2\0"  # Two indexes, 1 and 0, as zigzag varints.
BATCH_FIELDS = {
    "value": ["points.real", "points.count"],
    "channel": "points.tag",
    "time": "sample_time",
    "quality": "points.quality",
}


def build_response(file, **members):
    schema = base64.b64encode(file.SerializeToString()).decode()
    return {"schemaType": "PROTOBUF", "schema": schema} | members


@pytest.fixture
def topic(schema_registry):
    batch_file = FileDescriptorProto(name="default", dependency=["confluent/meta.proto"])
    batch_file.MergeFrom(FILES[1])
    reference = {"name": "point.proto", "subject": "point", "version": 1}
    schema_registry.schemas |= {
        "/schemas/ids/1": {"schemaType": "PROTOBUF", "schema": "syntax = 'proto3';"},
        "/schemas/ids/1?format=serialized": build_response(READING_FILE),
        f"/schemas/guids/{uuid.UUID(int=1)}?format=serialized": build_response(READING_FILE),
        "/schemas/ids/2?format=serialized": build_response(batch_file, references=[reference]),
        "/subjects/point/versions/1?deleted=true&format=serialized": build_response(FILES[0]),
    }
    return {"format": "protobuf", "registry": schema_registry.settings}


def test_nested_message_with_references_oneof_and_enum(topic):
    points = [
        {"tag": "a", "real": 0.0},
        {"tag": "b", "count": -7},
        {"tag": "c", "real": 1, "quality": 1},
    ]
    batch = Batch(sample_time={"seconds": NOW // 10**6, "nanos": 250_000_000}, points=points)
    record = build_protobuf(batch, 2, BATCH_INDEXES)._replace(timestamp=1)
    readings, decoded = decode_messages(record, record, fields=BATCH_FIELDS, **topic)
    expected = [("default", name, NOW, value) for name, value in (("a", 0), ("b", -7), ("c", None))]
    assert (readings, decoded.rejected) == (expected * 2, {"bad_quality": 2})


def test_zero_is_a_reading_although_it_is_not_on_the_wire(topic):
    record = build_protobuf(Reading(timestamp=NOW / 1e6, asset="p", values={"a": 0}))
    assert decode_messages(record, **topic)[0] == [("p", "a", NOW, 0)]


def test_schema_guid_in_a_header(topic):
    body = Reading(timestamp=NOW / 1e6, values={"a": 1}).SerializeToString()
    record = Message(
        body, None, [("__value_schema_id", b"\1" + uuid.UUID(int=1).bytes + b"\0")], NOW_MS
    )
    assert decode_messages(record, **topic)[0] == [("default", "a", NOW, 1)]


def test_invalid_messages_do_not_affect_others(topic):
    valid = build_protobuf(Reading(timestamp=NOW / 1e6, values={"a": 1}))
    point = {"tag": "a"}
    for _ in range(40):
        point = {"next": point}
    invalid = [
        valid._replace(value=valid.value[:-1]),
        build_protobuf(Reading(), indexes=b"\2\6"),
        build_protobuf(Reading(), schema_id=9),
        build_protobuf(Batch(points=[point]), 2, BATCH_INDEXES),
        Message(b"\0\0\0\0\2" + BATCH_INDEXES + b"\x12\0" * 300_000),
    ]
    readings, decoded = decode_messages(
        *(item for record in invalid for item in (record, valid)), **topic
    )
    assert readings == [("default", "a", NOW, 1)] * 5
    assert decoded.rejected == {"malformed": 2, "unknown_schema": 1, "too_deep": 1, "too_large": 1}


def test_registry_outage_loses_no_message(topic, schema_registry):
    schema_registry.fault = 503, {}
    with pytest.raises(RetryLaterError):
        decode_messages(build_protobuf(Reading()), **topic)


def test_format_is_inferred_from_the_registry(topic):
    config = build_config({"kafka": {"topics": [topic | {"name": "a", "format": "avro"}]}})
    records = [build_protobuf(Reading(timestamp=NOW / 1e6, asset="p", values={"a": 1}))]
    profile = infer_topic(config.kafka.topics[0], config, [records], keep_format=False)
    assert (profile.topic.format, list(profile.assets["p"])) == ("protobuf", ["a"])


def test_source_text_as_schema_file_names_the_remedy(tmp_path):
    (tmp_path / "a.proto").write_text('syntax = "proto3"; message A {}')
    with pytest.raises(InputError, match="protoc --include_imports"):
        create_decoder(format="protobuf", schema_file=str(tmp_path / "a.proto"))


@given(
    st.lists(
        st.tuples(
            st.lists(st.sampled_from(["", "p", "q"]), max_size=2),
            st.lists(
                st.tuples(st.sampled_from(["a", "b", "ü", ""]), st.sampled_from([0, 1, 2])),
                max_size=3,
            ),
        ),
        min_size=1,
        max_size=6,
    )
)
def test_batch_conversion_equals_the_library_with_omitted_and_repeated_fields(messages):
    bodies = [
        b"".join(Reading(asset=asset).SerializeToString() for asset in assets)
        + b"".join(encode_map_entry(*entry) for entry in entries)
        for assets, entries in messages
    ]
    expected = [
        {"timestamp": 0, "asset": message.asset, "values": dict(message.values)}
        for message in map(Reading.FromString, bodies)
    ]
    texts = CompiledSchema([READING_FILE]).convert_to_json((0,), bodies)
    assert list(map(json.loads, texts)) == expected


def test_malformed_map_entry_fails_only_its_message(topic):
    valid = build_protobuf(Reading(timestamp=NOW / 1e6, values={"a": 1}))
    invalid = [
        valid._replace(value=valid.value + end) for end in (b"\x1a\1\x11", b"\x1a\3\n\1\xff")
    ]
    readings, decoded = decode_messages(valid, *invalid, valid, **topic)
    assert (len(readings), decoded.rejected) == (2, {"malformed": 2})
