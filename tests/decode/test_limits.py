import gzip
import json
import tracemalloc

import pytest

from monitor.decode import catalog
from monitor.decode.interning import InternTable
from monitor.decode.tree import Tree
from tests.decode.writers import (
    NOW,
    build_message,
    build_sparkplug,
    create_decoder,
    decode_messages,
    flatten_readings,
)

GOOD, READING = {"values": {"a": 1}}, ("default", "a", NOW, 1)


def test_message_size_limit():
    text = json.dumps(GOOD)
    readings, decoded = decode_messages(
        text.ljust(100), text.ljust(101), GOOD, bounds={"message_bytes": 100}
    )
    assert (readings, decoded.rejected) == ([READING] * 2, {"too_large": 1})


def test_gzip_is_not_inflated_past_the_limit():
    records = [gzip.compress(bytes(20_000_000)), gzip.compress(json.dumps(GOOD).encode())]
    readings, decoded = decode_messages(
        *records, envelope="gzip", bounds={"message_bytes": 100_000}
    )
    assert (readings, decoded.rejected) == ([READING], {"too_large": 1})


@pytest.mark.parametrize("format", ["json", "connect"])
@pytest.mark.parametrize(
    ("depth", "rejected"), [(30, {}), (31, {"too_deep": 1}), (10**6, {"too_deep": 1})]
)
def test_nesting_limit(format, depth, rejected):
    assert (
        decode_messages("[" * depth + json.dumps(GOOD) + "]" * depth, format=format)[1].rejected
        == rejected
    )


@pytest.mark.parametrize(
    ("format", "value"),
    [
        ("json", b"[" + b"0," * 2**20 + b"0]"),
        ("influx", b"m a=1\n" * 2**18),
        ("sparkplug", b"\x12\0" * 2**20),
    ],
    ids=lambda arguments: arguments[:9],
)
def test_field_count_limit(format, value):
    readings, decoded = decode_messages(
        build_message(value, key=b"spBv1.0/g/NBIRTH/n"), format=format
    )
    assert (readings, decoded.rejected) == ([], {"too_large": 1})


def test_sparkplug_template_nesting_limit():
    metric = {"name": "a", "double_value": 1}
    for _ in range(32):
        metric = {"name": "a", "template_value": {"metrics": [metric]}}
    assert decode_messages(build_sparkplug("g/NDATA/n", metric), format="sparkplug")[
        1
    ].rejected == {"too_deep": 1}


@pytest.mark.parametrize("length", [513, 2000, 100_000])
def test_long_name_rejects_only_its_readings(length):
    max_length_name, name = "é" * 512, "é" * length
    readings, decoded = decode_messages(
        {"values": {name: 2, "a": 1, max_length_name: 3}},
        {"asset": name, "values": {"a": 1}},
        {"channel": name, "value": 1},
    )
    assert readings == [READING, ("default", max_length_name, NOW, 3)]
    assert (decoded.rejected, len(decoded.failures)) == ({"name_too_long": 3}, 2)


def test_shared_long_name_is_decoded_once():
    items = [{"v": 1, "id": f"tag{number}"} for number in range(20_000)]
    oversized = "x" * 3_000_000
    document = {"site": oversized, "timestamp": oversized, "values": items}
    _, decoded = decode_messages(document, format="kepware", fields={"asset": "site"})
    assert decoded.rejected == {"name_too_long": 20_000}


def test_tags_are_joined_once_per_line(monkeypatch):
    calls, string = [], Tree.get_text
    monkeypatch.setattr(Tree, "get_text", lambda *arguments: calls.append(1) or string(*arguments))
    pairs = ",".join(f"k{number}=1" for number in range(200))
    assert len(decode_messages(f"m,{pairs} {pairs}", format="influx")[0]) == 200
    assert len(calls) < 400


def test_unbounded_names_use_bounded_memory(monkeypatch):
    monkeypatch.setattr(catalog, "MAX_BYTES", 500_000)
    monkeypatch.setattr(InternTable.__init__, "__defaults__", ("i8", 1024))
    decoder, memory_sizes = create_decoder(bounds={"channels_per_asset": 100}), []
    decode_messages(GOOD)
    tracemalloc.start()
    for round_index in range(16):
        numbers = range(round_index * 300, (round_index + 1) * 300)
        rows = [(asset, f"c{n}".ljust(200), NOW, n) for n in numbers for asset in ("one", f"a{n}")]
        records = [build_message({"asset": row[0], "values": {row[1]: row[3]}}) for row in rows]
        batch = decoder.decode_records(records).readings
        assert sorted(flatten_readings(batch)) == sorted(rows)
        assert max(len(readings.names) for readings in batch) <= 300
        memory_sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(memory_sizes[8:]) < 1.25 * max(memory_sizes[:8])


def test_names_tuple_is_reused():
    decoder = create_decoder()
    first, second = (
        decoder.decode_records([build_message(GOOD)]).readings[0].names for _ in range(2)
    )
    assert first is second
