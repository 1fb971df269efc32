"""Writes readings in each format, with that format's own library where there is one."""

import io
import json
import struct
from collections.abc import Callable
from dataclasses import dataclass, field

import fastavro
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from monitor.config.bounds import Bounds
from monitor.config.root import build_config
from monitor.decode import Message, build_decoder
from monitor.decode.selection import ChannelSelector
from monitor.model.times import to_datetime

NOW = 1_772_615_730_250_000
NOW_MS = NOW // 1000

# Field numbers and types from Eclipse Tahu's sparkplug_b.proto. A star marks a repeated field.
SPARKPLUG = {
    "Payload": "1 timestamp uint64, 2 metrics *Metric, 3 seq uint64, 4 uuid string, 5 body bytes",
    "Metric": "1 name string, 2 alias uint64, 3 timestamp uint64, 4 datatype uint32, "
    "5 is_historical bool, 6 is_transient bool, 7 is_null bool, 9 properties PropertySet, "
    "10 int_value uint32, 11 long_value uint64, 12 float_value float, 13 double_value double, "
    "14 boolean_value bool, 15 string_value string, 16 bytes_value bytes, "
    "18 template_value Template",
    "Template": "2 metrics *Metric, 4 template_ref string, 5 is_definition bool",
    "PropertySet": "1 keys *string, 2 values *PropertyValue",
    "PropertyValue": "1 type uint32, 3 int_value uint32, 8 string_value string",
}


def _build_payload_class():
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug.proto")
    for name, members in SPARKPLUG.items():
        message = file.message_type.add(name=name)
        for number, member, kind in map(str.split, members.split(",")):
            label = kinds.LABEL_REPEATED if kind[0] == "*" else kinds.LABEL_OPTIONAL
            added = message.field.add(name=member, number=int(number), label=label)
            if (kind := kind.lstrip("*")) in SPARKPLUG:
                added.type, added.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                added.type = getattr(kinds, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _build_payload_class()


READING_FILE = text_format.Parse(
    """
    name: "reading.proto" syntax: "proto3"
    message_type {
      name: "Reading"
      field { name: "timestamp" number: 1 type: TYPE_DOUBLE }
      field { name: "asset" number: 2 type: TYPE_STRING }
      field { name: "values" number: 3 label: LABEL_REPEATED type_name: ".Reading.ValuesEntry" }
      nested_type {
        name: "ValuesEntry" options { map_entry: true }
        field { name: "key" number: 1 type: TYPE_STRING }
        field { name: "value" number: 2 type: TYPE_DOUBLE }
      }
    }
    """,
    descriptor_pb2.FileDescriptorProto(),
)
Reading = message_factory.GetMessages([READING_FILE], descriptor_pool.DescriptorPool())["Reading"]


def build_sparkplug(topic, *metrics, sent=NOW_MS, received=NOW_MS):
    payload = Payload(timestamp=sent, metrics=metrics, seq=1).SerializeToString()
    return Message(payload, f"spBv1.0/{topic}".encode(), timestamp=received)


def build_sparkplug_json(topic, *metrics, sent=NOW_MS, received=NOW_MS):
    keys = "groupId", "type", "edgeNodeId", "deviceId"
    address = {"namespace": "spBv1.0", **dict(zip(keys, topic.split("/"), strict=False))}
    payload = {"timestamp": sent, "metrics": metrics, "seq": 1}
    return build_message({"topic": address, "payload": payload}, timestamp=received)


def build_protobuf(message, schema_id=1, indexes=b"\0"):
    prefix = b"\0" + schema_id.to_bytes(4) + indexes
    return Message(prefix + message.SerializeToString(), timestamp=NOW_MS)


def encode_map_entry(key, value):
    """Encode a map entry as Rust and C# do, without a key or value that is the default."""
    entry = (bytes([0x0A, len(key.encode())]) + key.encode()) * bool(key)
    entry += (b"\x11" + struct.pack("<d", value)) * bool(value)
    return b"\x1a" + bytes([len(entry)]) + entry


def build_record_schema(name="Reading", **fields):
    members = [{"name": member, "type": kind} for member, kind in fields.items()]
    return {"type": "record", "name": name, "fields": members}


def build_avro(schema, document, schema_id=1):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, document)
    return Message(b"\0" + schema_id.to_bytes(4) + body.getvalue(), timestamp=NOW_MS)


def build_message(document, **record):
    """Return a record with these bytes or this text, or else with `document` as JSON."""
    if not isinstance(document, bytes | str):
        document = json.dumps(document, separators=(",", ":"))
    value = document.encode() if isinstance(document, str) else document
    return Message(value, **{"timestamp": NOW_MS} | record)


def create_decoder(bounds=None, channels=None, **topic):
    document = {"kafka": {"topics": [{"name": "plant"} | topic]}, "channels": channels or {}}
    config = build_config(document)
    return build_decoder(
        config.kafka.topics[0], Bounds(**bounds or {}), ChannelSelector(config.channels)
    )


def flatten_readings(batch):
    """(asset, channel, time, value) for each reading, with None for NaN."""
    return [
        (item.asset, item.names[channel], time, None if value != value else value)
        for item in batch
        for channel, time, value in zip(
            item.channel.tolist(), item.time.tolist(), item.value.tolist(), strict=True
        )
    ]


def decode_messages(*documents, **topic):
    """Return the readings in these messages, and the DecodedBatch."""
    records = [item if isinstance(item, Message) else build_message(item) for item in documents]
    decoded = create_decoder(**topic).decode_records(records)
    return flatten_readings(decoded.readings), decoded


def format_iso_time(time):
    return to_datetime(time).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _build_wide(asset, time, values):
    return {"timestamp": time / 1e6, "asset": asset, "values": values}


def _build_narrow(asset, time, values, format_time=lambda time: time / 1e6):
    ((channel, value),) = values.items()
    return {"timestamp": format_time(time), "asset": asset, "channel": channel, "value": value}


def _write_influx(asset, time, values):
    fields = ",".join(f"{channel}={value!r}" for channel, value in values.items())
    return build_message(f"plant,unit={asset} {fields} {time * 1000}\n")


def _write_telegraf(asset, time, values):
    tags = {"unit": asset}
    return build_message(
        {"fields": values, "name": "plant", "tags": tags, "timestamp": time // 1000}
    )


def _write_kepware(asset, time, values):
    items = [
        {"id": f"{asset}.{k}", "v": v, "q": True, "t": time // 1000} for k, v in values.items()
    ]
    return build_message({"timestamp": time // 1000, "values": items})


def _write_umh_classic(asset, time, values):
    return build_message(
        {"timestamp_ms": time // 1000} | values, key=f"{asset}._historian".encode()
    )


def _write_umh_core(asset, time, values):
    ((channel, value),) = values.items()
    key = f"umh.v1.{asset}._raw.{channel}".encode()
    return build_message({"timestamp_ms": time // 1000, "value": value}, key=key)


def _write_opc_ua(asset, time, values):
    payload = {
        name: {"Value": v, "SourceTimestamp": format_iso_time(time)} for name, v in values.items()
    }
    frame = {"DataSetWriterId": asset, "MessageType": "ua-deltaframe", "Payload": payload}
    return build_message({"MessageType": "ua-data", "PublisherId": "plant", "Messages": [frame]})


def _write_senml(asset, time, values):
    pack = [{"n": channel, "v": value} for channel, value in values.items()]
    return build_message([{"bn": f"{asset}/", "bt": time / 1e6} | pack[0], *pack[1:]])


def _write_connect(asset, time, values):
    def build_struct(document):
        kinds = {str: {"type": "string"}, float: {"type": "double"}}
        fields = [
            (kinds.get(type(value)) or build_struct(value)) | {"optional": False, "field": name}
            for name, value in document.items()
        ]
        return {"type": "struct", "fields": fields}

    payload = (_build_narrow if len(values) == 1 else _build_wide)(asset, time, values)
    return build_message({"schema": build_struct(payload), "payload": payload})


AVRO_SCHEMA = build_record_schema(
    timestamp="double", asset="string", values={"type": "map", "values": ["null", "double"]}
)
_PARSED_AVRO_SCHEMA = fastavro.parse_schema(AVRO_SCHEMA)


def _write_sparkplug_data(asset, time, values):
    metrics = [
        {"alias": int(channel.rpartition("_")[2]), "timestamp": time // 1000, "double_value": value}
        for channel, value in values.items()
    ]
    return build_sparkplug(f"plant/NDATA/{asset}", *metrics)


def _write_sparkplug_json(asset, time, values):
    metrics = [
        {"name": name, "timestamp": time // 1000, "dataType": "Double", "value": value}
        for name, value in values.items()
    ]
    return build_sparkplug_json(f"plant/NDATA/{asset}", *metrics)


def _write_sitewise(asset, time, values):
    timestamp = {"timeInSeconds": time // 10**6, "offsetInNanos": time % 10**6 * 1000}
    entries = [
        {
            "propertyAlias": f"/{asset}/{name}",
            "propertyValues": [
                {"value": {"doubleValue": value}, "timestamp": timestamp, "quality": "GOOD"}
            ],
        }
        for name, value in values.items()
    ]
    return build_message(entries[0] if len(entries) == 1 else {"entries": entries})


def _write_protobuf(asset, time, values):
    # The library writes a map in hash order. Concatenation merges messages, in a known order.
    record = build_protobuf(Reading(timestamp=time / 1e6, asset=asset))
    entries = (Reading(values={key: value}).SerializeToString() for key, value in values.items())
    return record._replace(value=record.value + b"".join(entries))


def _write_sparkplug_birth(asset, channels):
    """Its values are historical, so that it gives names and no readings."""
    metrics = [
        {"name": name, "alias": int(name.rpartition("_")[2]), "datatype": 10, "is_historical": True}
        for name in channels
    ]
    return [build_sparkplug(f"plant/NBIRTH/{asset}", *metrics)]


@dataclass
class Writer:
    """`write(asset, time, values)` gives one record. Channels must be named like `flow_7`."""

    format: str
    write: Callable
    asset: str = "{}"  # The template of the decoded asset name.
    is_wide: bool = True
    write_births: Callable = field(default=lambda asset, channels: [])

    def build_topic(self, directory):
        if self.format == "protobuf":
            descriptors = descriptor_pb2.FileDescriptorSet(file=[READING_FILE])
            (directory / "schema.desc").write_bytes(descriptors.SerializeToString())
            return {"format": "protobuf", "schema_file": str(directory / "schema.desc")}
        if self.format != "avro":
            return {"format": self.format}
        (directory / "schema.avsc").write_text(json.dumps(AVRO_SCHEMA))
        return {"format": "avro", "schema_file": str(directory / "schema.avsc")}


WRITERS = {
    "native wide": Writer("json", lambda *row: build_message(_build_wide(*row))),
    "native narrow": Writer("json", lambda *row: build_message(_build_narrow(*row)), is_wide=False),
    "native narrow, ISO": Writer(
        "json", lambda *row: build_message(_build_narrow(*row, format_iso_time)), is_wide=False
    ),
    "telegraf-json": Writer("telegraf-json", _write_telegraf, "plant/{}"),
    "influx": Writer("influx", _write_influx, "plant/{}"),
    "kepware": Writer("kepware", _write_kepware),
    "umh-classic": Writer("umh-classic", _write_umh_classic, "plant.{}"),
    "umh-core": Writer("umh-core", _write_umh_core, "{}._raw", is_wide=False),
    "opc-ua": Writer("opc-ua", _write_opc_ua, "plant/{}"),
    "senml": Writer("senml", _write_senml),
    "connect": Writer("connect", _write_connect),
    "avro": Writer("avro", lambda *row: build_avro(_PARSED_AVRO_SCHEMA, _build_wide(*row))),
    "sparkplug-json": Writer("sparkplug-json", _write_sparkplug_json, "plant/{}"),
    "sitewise": Writer("sitewise", _write_sitewise),
    "protobuf": Writer("protobuf", _write_protobuf),
    "sparkplug": Writer(
        "sparkplug", _write_sparkplug_data, "plant/{}", write_births=_write_sparkplug_birth
    ),
}
