import msgspec
import pytest

from tests.decode.writers import (
    NOW,
    NOW_MS,
    build_message,
    create_decoder,
    decode_messages,
    flatten_readings,
    format_iso_time,
)

SECOND, BAD = 1_000_000, 0x80310000


def build_data_value(value, seconds=0):
    return {"Value": value, "SourceTimestamp": format_iso_time(NOW + seconds * SECOND)}


def build_network_message(payload, seconds=0, **header):
    timestamp = format_iso_time(NOW + seconds * SECOND)
    data_set = {"DataSetWriterId": 1, "Timestamp": timestamp, "Payload": payload} | header
    return {"MessageType": "ua-data", "PublisherId": "edge", "Messages": [data_set]}


def decode_values(*documents, **topic):
    readings, decoded = decode_messages(*documents, format="opc-ua", **topic)
    return {name: value for _, name, _, value in readings}, decoded.rejected


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        (
            {"P.Flow": build_data_value(41), "P.Status": build_data_value(1)},
            {"P.Flow": 41, "P.Status": 1},
        ),
        (
            {"P.Flow": 41, "P.Status": BAD, "Status": BAD},
            {"P.Flow": 41, "P.Status": BAD, "Status": BAD},
        ),
        ({"M": build_data_value({"Speed": 9, "Amps": 7})}, {"M.Speed": 9, "M.Amps": 7}),
        ({"M": {"Speed": 9, "Status": "Running_2"}}, {"M.Speed": 9, "M.Status": 2}),
        ({"Tank": {"Value": 5, "Limit": 9}}, {"Tank.Value": 5, "Tank.Limit": 9}),
        (
            {"Z": [{"A": 1, "Value": 2}, {"A": 3, "Value": 4}]},
            {"Z.0.A": 1, "Z.0.Value": 2, "Z.1.A": 3, "Z.1.Value": 4},
        ),
        ({"M": {"Type": 22, "Body": {"TypeId": {"Id": 7}, "Body": {"X": 1}}}}, {"M.X": 1}),
        ({"M": {"UaType": 22, "Value": {"UaTypeId": "i=7", "X": 1}}}, {"M.X": 1}),
        (
            {"M": {"Value": {"X": 1, "Y": 2}, "Status": {"Symbol": "Bad"}}},
            {"M.X": None, "M.Y": None},
        ),
        (
            {"a": {"SourceTimestamp": format_iso_time(NOW)}, "b": {}, "c": [1, 2]},
            dict.fromkeys("abc"),
        ),
    ],
)
@pytest.mark.parametrize("headers", ["both", "data set", "network", "none"])
def test_payload_structures_under_any_headers(payload, expected, headers):
    message = build_network_message(payload)
    documents = {
        "both": message,
        "data set": message["Messages"],
        "network": message | {"Messages": [payload]},
        "none": payload,
    }
    assert decode_values(documents[headers])[0] == expected


@pytest.mark.parametrize(
    ("network", "data_set", "asset"),
    [
        ({"PublisherId": "e"}, {"DataSetWriterId": 1}, "e/1"),
        ({"PublisherId": "e"}, {"DataSetWriterId": 1, "DataSetWriterName": "pump"}, "e/pump"),
        ({"PublisherId": "e", "WriterGroupName": "g"}, {"DataSetWriterId": 1}, "e/g/1"),
        ({"PublisherId": "e", "DataSetWriterGroup": "g"}, {"DataSetWriterName": "p"}, "e/g/p"),
        ({}, {"PublisherId": "e", "WriterGroupName": "g", "DataSetWriterId": 0}, "e/g/0"),
        ({"PublisherId": "e"}, {}, "e"),
        ({}, {}, "oven"),
    ],
)
def test_asset_names(network, data_set, asset):
    document = network | {"Messages": [data_set | {"Payload": {"a": 1}}]}
    record = build_message(document, headers=[("subject", b"oven")])
    assert decode_messages(record, format="opc-ua")[0] == [(asset, "a", NOW, 1)]


def test_samples_are_named_by_endpoint():
    sample = {"NodeId": "s=M", "ApplicationUri": "urn:plc", "Value": build_data_value({"X": 1})}
    readings, _ = decode_messages([sample | {"EndpointUrl": url} for url in "ab"], format="opc-ua")
    assert readings == [("a", "s=M.X", NOW, 1), ("b", "s=M.X", NOW, 1)]


def test_message_status_applies_only_without_data_values():
    raw = build_network_message({"a": 0, "b": {"Type": 11, "Body": 0}}, Status=BAD)
    assert decode_values(raw) == ({"a": None, "b": None}, {"bad_quality": 2})
    mixed = build_network_message({"a": {"Value": 1}, "b": {"StatusCode": BAD}}, Status=BAD)
    assert decode_values(mixed) == ({"a": 1, "b": None}, {"bad_quality": 1})


def test_null_source_time_falls_back_to_the_server_time():
    times = {
        "SourceTimestamp": "0001-01-01T00:00:00Z",
        "ServerTimestamp": format_iso_time(NOW - SECOND),
    }
    readings, _ = decode_messages(
        build_network_message({"a": {"Value": 1} | times}), format="opc-ua"
    )
    assert readings == [("edge/1", "a", NOW - SECOND, 1)]


def test_everything_but_control_messages_is_counted():
    _, rejected = decode_values(
        {"MessageType": "ua-status", "PublisherId": "edge", "Status": 2},
        build_network_message({}, MessageType="ua-keepalive"),
        {"PublisherId": "edge", "flow": 1},
        build_network_message(
            {"a": build_data_value(1) | {"Extra": 2}, "m": [[1, 2]]}, SequenceNumber=5
        ),
    )
    assert rejected == {"no_readings": 1, "unmapped_field": 3}


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("clock_offset", [0, 3600])
def test_heartbeat_gets_the_timestamp_of_its_message(restarts, clock_offset):
    # The value, its source time and the message's time. The third is a redelivery.
    steps = [(1, -900, 0), (2, 10, 10), (2, 10, 10), (2, 10, 600), (3, 700, 700)]
    decoder, times = create_decoder(format="opc-ua"), []
    for value, source, sent in steps:
        if restarts:
            state = msgspec.msgpack.decode(msgspec.msgpack.encode(decoder.save()))
            (decoder := create_decoder(format="opc-ua")).restore(state)
        document = build_network_message(
            {"a": build_data_value(value, source)}, sent + clock_offset
        )
        readings = flatten_readings(decoder.decode_records([build_message(document)]).readings)
        times += [(time - NOW) // SECOND for _, _, time, _ in readings]
    assert times == [-900, 10, 10, 600, 700]


def test_heartbeat_without_message_time_uses_the_record_time():
    sample = {"NodeId": "a", "Value": build_data_value(1)}
    records = [build_message(sample, timestamp=NOW_MS + delay) for delay in (5, 60_000)]
    assert [item[2] for item in decode_messages(*records, format="opc-ua")[0]] == [
        NOW,
        NOW + 60 * SECOND,
    ]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"asset": "{PublisherId}/{Messages.DataSetWriterId}"}, ("edge/1", "a", NOW - SECOND, 1)),
        ({"time": "Messages.Timestamp"}, ("edge/pump", "a", NOW, 1)),
        ({"channel": "{PublisherId}.{$1}"}, ("edge/pump", "edge.a", NOW - SECOND, 1)),
        ({"value": "Messages.Payload.*.Value"}, ("edge/pump", "a", NOW - SECOND, 1)),
        (
            {"quality": "Messages.Payload.*.Ok", "good": "auto"},
            ("edge/pump", "a", NOW - SECOND, None),
        ),
    ],
)
def test_configured_fields_take_precedence(fields, expected):
    payload = {"a": build_data_value(1, -1) | {"Ok": False}}
    document = build_network_message(payload, DataSetWriterName="pump")
    assert decode_messages(document, format="opc-ua", fields=fields)[0] == [expected]
