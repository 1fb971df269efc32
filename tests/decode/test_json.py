import json
import math
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.decode import Message
from tests.decode.writers import NOW, build_message, create_decoder, decode_messages

WIDE = {"timestamp": 1772615730.25, "asset": "pump-2", "values": {"flow": 41.0, "pressure": 6.25}}
NARROW = {"timestamp": "2026-03-04T09:15:30.25Z", "asset": "pump-2", "channel": "flow", "value": 41}
FLOW, PRESSURE = ("pump-2", "flow", NOW, 41.0), ("pump-2", "pressure", NOW, 6.25)


def build_message_with_value(text):
    return f'{{"asset": "pump-2", "values": {{"odd": {text}, "flow": 41}}}}'


def test_both_native_shapes_share_a_topic():
    readings, decoded = decode_messages(WIDE, NARROW)
    assert readings == [FLOW, PRESSURE, FLOW]
    assert (decoded.rejected, decoded.failures) == ({}, [])


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(WIDE, indent="\t").replace("\n", "\r\n") + "\n",
        "\ufeff" + json.dumps(WIDE),
        json.dumps(dict(reversed(WIDE.items()))),
        json.dumps([NARROW, NARROW | {"channel": "pressure", "value": 6.25}]),
        json.dumps(NARROW) + "\n" + json.dumps(NARROW | {"channel": "pressure", "value": 6.25}),
        json.dumps(WIDE | {"site": {"asset": "other", "values": [1, {}, []]}}),
        json.dumps(WIDE).replace("flow", "\\u0066low").replace("asset", "\\u0061sset"),
    ],
)
def test_equivalent_serializations(text):
    assert decode_messages(text)[0] == [FLOW, PRESSURE]


@pytest.mark.parametrize(
    ("text", "value", "reason"),
    [
        ("true", 1, None),
        ("false", 0, None),
        ('"58.5"', 58.5, None),
        ('" +1E2 "', 100, None),
        ('"ON"', 1, None),
        ("123456789012345678901234567890", 1.2345678901234568e29, None),
        ("null", None, "null"),
        ('""', None, "null"),
        ("NaN", None, "not_finite"),
        ("-Infinity", None, "not_finite"),
        ('"Infinity"', None, "not_finite"),
        ("1e999", None, "not_finite"),
        ("1.#INF", None, "text"),
        ('"I/O Timeout"', None, "text"),
        ('"1,234"', None, "text"),
        ('"1_000"', None, "text"),
        ("1.2.3", None, "text"),
        ("-", None, "text"),
        ("1e", None, "text"),
        ("[1, 2, 3]", None, "text"),
        ("-9999", None, "sentinel"),
        ("-999.9000244140625", None, "sentinel"),
    ],
)
def test_invalid_value_affects_only_its_reading(text, value, reason):
    readings, decoded = decode_messages(
        build_message_with_value(text), channels={"sentinels": [-9999, -999.9]}
    )
    assert readings == [("pump-2", "odd", NOW, value), FLOW]
    assert (decoded.rejected, decoded.failures) == ({reason: 1} if reason else {}, [])


def test_numbers_round_exactly_as_in_python():
    random = np.random.default_rng(0)
    doubles = random.normal(size=20_000) * 10.0 ** random.integers(-70, 70, 20_000)
    texts = [*map(repr, doubles.tolist()), *map(repr, random.random(20_000, np.float32).tolist())]
    texts += [f"{value:.{n % 20}f}" for n, value in enumerate(random.normal(0, 99, 20_000))]
    # Halfway between two doubles, and the nearest decimals on either side.
    halfway = [
        (2 * mantissa + 1) * 5**decimals
        for mantissa in range(2**52, 2**52 + 500)
        for decimals in range(3)
    ]
    texts += [f"{item + off}e-{n % 3}" for n, item in enumerate(halfway) for off in (-1, 0, 1)]
    texts += ["-0.0", "5e-324", "1.7976931348623157e308", "0.000000000000000000001234", "1e23"]
    records = [build_message(f'{{"channel": "x", "value": {text}}}') for text in texts]
    (readings,) = create_decoder().decode_records(records).readings
    assert readings.value.tobytes() == struct.pack(f"{len(texts)}d", *map(float, texts))


@pytest.mark.parametrize(
    "halves",
    [
        ('{"asset": "a", "values": {"x": 1', "}}"),
        ('{"asset": "a', '", "values": {"x": 1}}'),
        ('{"asset": "a\\', '"", "values": {"x": 1}}'),
        ('[{"values": {"x": 1}},', '{"values": {"x": 1}}]'),
        ('{"values": {"x": 1}}\0{"values": {"x": 1}}', '{"values": {"x": 1,}}'),
        ('{"values": {"x": 1]}', '{"values": {"x" 1}}'),
        ('{"values": {"x": 1}} and more', "not json"),
        ("{'values': {'x': 1}}", " "),
    ],
)
def test_malformed_message_does_not_affect_others(halves):
    records = [build_message(item) for item in (WIDE, *halves, NARROW)]
    readings, decoded = decode_messages(*records)
    assert readings == [FLOW, PRESSURE, FLOW]
    assert decoded.rejected == {"malformed": 2}
    assert decoded.failures == [
        (record, "the message is not valid JSON") for record in records[1:3]
    ]


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        ({"flow": 41}, "no_readings"),
        ("41", "no_readings"),
        ({"value": 41}, "bad_name"),
        (b'{"asset": "\xff", "values": {"x": 1}}', "bad_name"),
        (b'{"values": {"\\ud800": 1}}', "bad_name"),
        (NARROW | {"timestamp": "yesterday"}, "bad_time"),
        (NARROW | {"timestamp": [1, 2]}, "bad_time"),
    ],
)
def test_message_without_readings_fails(document, reason):
    readings, decoded = decode_messages(document)
    assert (readings, decoded.rejected, len(decoded.failures)) == ([], {reason: 1}, 1)


def test_tombstone_is_ignored():
    readings, decoded = decode_messages(Message(None), NARROW)
    assert (readings, decoded.rejected, decoded.failures) == ([FLOW], {}, [])


def test_bad_quality_makes_the_value_missing():
    readings, decoded = decode_messages(NARROW | {"quality": "Bad"}, NARROW | {"quality": 192})
    assert (readings, decoded.rejected) == ([(*FLOW[:3], None), FLOW], {"bad_quality": 1})


names = st.text(st.characters(codec="utf-8", exclude_characters=".\x1e\x1f"), min_size=1)
leaves = st.floats() | st.integers(-(2**70), 2**70) | st.booleans() | st.none()
groups = st.recursive(leaves, lambda inner: st.dictionaries(names, inner, max_size=4))


def _list_leaves(node, path):
    if not isinstance(node, dict):
        is_number = node is not None and math.isfinite(node)
        return [(".".join(path), float(node) if is_number else None)]
    return [leaf for key, inner in node.items() for leaf in _list_leaves(inner, [*path, key])]


@given(names, st.dictionaries(names, groups), st.booleans(), st.sampled_from([None, 0, 2]))
def test_standard_library_output_round_trips(asset, values, is_ascii, indent):
    text = json.dumps({"asset": asset, "values": values}, ensure_ascii=is_ascii, indent=indent)
    assert decode_messages(text)[0] == [
        (asset, name, NOW, value) for name, value in _list_leaves(values, [])
    ]
