"""Feeds corrupted messages to every decoder. For a long run, with array bounds checked:

NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) python -m tests.decode.fuzz ROUNDS [NAME...]
"""

import io
import json
import random
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import fastavro
import numpy as np

from monitor.decode.reasons import Reason
from monitor.model.times import MAX_TIME
from tests.decode.writers import (
    AVRO_SCHEMA,
    NOW,
    WRITERS,
    build_message,
    build_sparkplug,
    build_sparkplug_json,
    create_decoder,
    flatten_readings,
)

CHANNELS = ["flow_1", "speed_2", "heat_3"]
MUTATION_FRAGMENTS = [
    *(bytes([byte]) for byte in b'{}[]",:\\ \n\0=.-e09\x7f\x80\xff\x12\x01\x02'),
    *b'null NaN 1e999 "" {} [] \\u \\" \\ud800'.split(),
    *b'"Status":2150694912, "bv":1e308, "bt":-1e308,'.split(),
    b"\xff" * 9 + b"\x01",
    b"9" * 25,
    b"[" * 40,
    b'"timestamp":"2026-10-25 02:30:00",',
]
TEMPLATE = {"name": "m", "template_value": {"metrics": [{"name": "a", "int_value": 1}]}}
QUALITY = {"keys": ["Quality"], "values": [{"int_value": 0}]}
DECIMAL = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
OTHER_SEEDS = {
    "sparkplug": [
        build_sparkplug("plant/NBIRTH/pump0", TEMPLATE, {"name": "bdSeq", "long_value": 1}),
        build_sparkplug(
            "plant/NDATA/pump1", {"alias": 1, "string_value": "1", "properties": QUALITY}
        ),
        build_sparkplug("plant/NDEATH/pump1"),
    ],
    "opc-ua": [
        build_message({"a": {"X": 1, "Y": [{"Value": 2}, [3]]}, "b": {"Status": {"Code": 2**31}}}),
        build_message({"NodeId": "n", "Value": {"SourceTimestamp": "0001-01-01T00:00:00Z"}}),
    ],
    "senml": [build_message([{"bn": "p/", "bv": 1, "n": "a"}, {"u": "V"}, {"n": "b", "s": 1}])],
    "sparkplug-json": [
        build_sparkplug_json(
            "plant/NBIRTH/pump0",
            {"name": "m", "alias": 1, "value": {"metrics": [{"name": "a", "value": 1}]}},
        ),
        build_sparkplug_json(
            "plant/NDATA/pump0", {"alias": 1, "properties": {"Quality": {"value": 0}}}
        ),
        build_sparkplug_json("plant/NDEATH/pump0"),
    ],
    "influx": [
        build_message('plant,unit=pump0 Quality="Bad"'),
        build_message('plant,unit=pump0 a=1,Quality="OK"'),
        build_message('a\\ b,c=d\\,e f="g\\"h",i=1i,j=t 1\n# k\nl m=2'),
    ],
    "connect": [
        build_message(
            {
                "schema": {"fields": [{"field": "value"} | DECIMAL]},
                "payload": {"channel": "a", "value": "AnE="},
            }
        ),
        build_message({"schema": {"type": "bytes"}, "payload": "e30="}),
    ],
}


def generate_records(writer, rng, count):
    """Records of two assets, and the readings in them."""
    records = [
        item for asset in ("pump0", "pump1") for item in writer.write_births(asset, CHANNELS)
    ]
    readings = []
    for step in range(count):
        asset, time = f"pump{rng.randrange(2)}", NOW + rng.randrange(step + 1) * 250_000
        names = sorted(rng.sample(CHANNELS, rng.randint(1, 3) if writer.is_wide else 1))
        values = {name: rng.gauss(0, 100) for name in names}
        records.append(writer.write(asset, time, values))
        readings += [
            (writer.asset.format(asset), name, time, item) for name, item in values.items()
        ]
    return records, readings


def corrupt_record(record, rng):
    value = bytearray(record.value)
    for _ in range(rng.choice([0, 1, 1, 1, 2, 4])):
        offset, other = rng.randint(0, len(value)), rng.randint(0, len(value))
        fragment = rng.choice(
            [rng.choice(MUTATION_FRAGMENTS), rng.randbytes(1), b"", value[other:][:20]]
        )
        value[offset : offset + rng.choice([0, 0, 1, 1, 3, 999])] = fragment
    return record._replace(value=bytes(value))


def sort_by_asset(readings):
    return sorted(readings, key=lambda reading: reading[0])


def decode_calls(decoder, calls):
    results = [decoder.decode_records(call) for call in calls]
    return (
        sort_by_asset([item for decoded in results for item in flatten_readings(decoded.readings)]),
        sum((decoded.rejected for decoded in results), Counter()),
        [failure for decoded in results for failure in decoded.failures],
    )


def run_fuzz_round(writer, topic, seed):
    """One call must give what a call for each record gives, so records are independent."""
    rng = random.Random(seed)
    seeds = generate_records(writer, rng, 150)[0] + OTHER_SEEDS.get(writer.format, []) * 20
    records = [corrupt_record(record, rng) for record in seeds]
    topic = topic | {"zone": "Europe/Berlin"}
    readings, rejected, failures = single_call = decode_calls(create_decoder(**topic), [records])
    assert single_call == decode_calls(create_decoder(**topic), [[record] for record in records])
    assert set(rejected) <= set(Reason)
    for asset, channel, time, value in readings:
        assert (asset + channel).encode()
        assert -(10**11) < time < 2 * MAX_TIME
        assert value is None or np.isfinite(value)
    if writer.format in ORACLES:
        cause, parse = ORACLES[writer.format]
        rejected_records = {record for record, failure_cause in failures if failure_cause == cause}
        others = {record for record, _ in failures} - rejected_records
        for record in {record for record in records if record.value} - others:
            # fastavro takes a negative union index, which the specification does not allow.
            if record not in rejected_records or writer.format != "avro":
                assert (record in rejected_records) == _raises_error(parse, record.value), record
    return rejected


def _raises_error(parse, value):
    try:
        parse(value)
    except (ValueError, LookupError, EOFError, OverflowError, MemoryError):
        return True
    return False


def _parse_json(value):
    """The scanner does not validate strings and tokens, and accepts JSON Lines."""
    text = re.sub(rb'"([^"\\\0]|\\[^\0])*"', b'""', value.removeprefix(b"\xef\xbb\xbf"))
    text = re.sub(rb"[a-zA-Z0-9+./#-]+", b"0", text).decode("ascii").strip(" \t\r\n")
    while True:
        document, end = json.JSONDecoder().raw_decode(text)
        if not (text := text[end:].lstrip(" \t\r\n")):
            return
        if text[0] not in "[{" or not isinstance(document, list | dict):
            raise ValueError(text)


def _parse_avro(value):
    body = io.BytesIO(value[5:])
    fastavro.schemaless_reader(body, AVRO_SCHEMA, handle_unicode_errors="replace")
    if body.read():
        raise ValueError("bytes are left over")


# The scanner must reject exactly what a library rejects.
ORACLES = {
    "json": ("the message is not valid JSON", _parse_json),
    "avro": ("the message does not match its Avro schema", _parse_avro),
}


if __name__ == "__main__":
    np.seterr(all="raise", under="ignore")
    with tempfile.TemporaryDirectory() as directory:
        for name in sys.argv[2:] or WRITERS:
            writer = WRITERS[name]
            topic = writer.build_topic(Path(directory))
            counts = sum(
                (run_fuzz_round(writer, topic, seed) for seed in range(int(sys.argv[1]))), Counter()
            )
            print(name, {str(reason): count for reason, count in counts.items()}, flush=True)
