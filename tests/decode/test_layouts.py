"""Decoding by layout must give what scanning each message gives."""

import json
import random

import pytest

from monitor.config.bounds import Bounds
from monitor.config.root import build_config
from monitor.decode import repeated
from monitor.decode.mapped import MappedDecoder
from monitor.decode.repeated import RepeatedJsonDecoder
from monitor.decode.selection import ChannelSelector
from tests.decode.fuzz import corrupt_record, decode_calls
from tests.decode.writers import NOW, build_message, format_iso_time

ODD_VALUES = [None, True, "7.5", "bad", [1], {"a": 1}, -9999, 1e300, 10**25]
ODD_TIMES = [None, "", "yesterday", -5, 1e30, "1772615730"]
ODD_NAMES = ["", "é", 'a"b', 7, None, "x" * 5000, {"id": "a"}]
CHANNELS = {"exclude": ["pump-2/*", "heat"], "sentinels": [-9999]}


def build_wide(asset, time, values):
    return {"timestamp": time / 1e6, "asset": asset, "values": values}


def build_narrow(asset, time, values):
    channel = list(values)[time % len(values)]
    document = {"value": values[channel], "channel": channel, "asset": asset}
    return document | {"timestamp": format_iso_time(time), "quality": "good"}


def build_tags(asset, time, values):
    tags = [{"id": f"{asset}.{name}", "v": value, "q": True} for name, value in values.items()]
    return {"timestamp": time // 1000, "values": tags}


def build_keyed(asset, time, values):
    return {"unit": "bar", "data": values}


SHAPES = {
    "wide": (build_wide, {}),
    "narrow": (build_narrow, {}),
    "tags": (build_tags, {"format": "kepware"}),
    "keyed": (build_keyed, {"fields": {"value": "data.*", "asset": "$key", "channel": "$field"}}),
}


def generate_messages(build, rng, odd_share):
    for index in range(1500):
        asset = f"pump-{rng.randrange(5)}"
        names = ["flow", "heat", "level", "speed"][: 2 + int(asset[-1]) % 3]
        values = {name: round(rng.gauss(0, 100), rng.randrange(9)) for name in names}
        if rng.random() < odd_share:
            values[rng.choice(names)] = rng.choice(ODD_VALUES)
        document = build(asset, NOW + index * 1001, values)
        for field, choices in (
            ("timestamp", ODD_TIMES), ("asset", ODD_NAMES), ("quality", ["bad"]), ("count", [1]),
        ):  # fmt: skip
            if rng.random() < odd_share:
                document[field] = rng.choice(choices)
        key = asset.encode() if rng.random() > odd_share else None
        message = build_message(json.dumps(document), key=key, timestamp=NOW // 1000 + index)
        yield corrupt_record(message, rng) if rng.random() < odd_share else message


class CountingDecoder(RepeatedJsonDecoder):
    scanned_count = 0

    def scan_chunk(self, chunk):
        self.scanned_count += len(chunk.records)
        return super().scan_chunk(chunk)


def compare_decoders(messages, call_size, topic=None):
    """Return the share of the messages that were scanned."""
    topics = [{"name": "plant"} | (topic or {})]
    config = build_config({"kafka": {"topics": topics}, "channels": CHANNELS})
    arguments = config.kafka.topics[0], Bounds(), ChannelSelector(config.channels)
    calls = [messages[start : start + call_size] for start in range(0, len(messages), call_size)]
    decoder = CountingDecoder(*arguments)
    assert decode_calls(decoder, calls) == decode_calls(MappedDecoder(*arguments), calls)
    return decoder.scanned_count / len(messages)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(3))
def test_matched_and_scanned_messages_give_the_same_results(shape, seed):
    build, topic = SHAPES[shape]
    messages = list(generate_messages(build, random.Random(seed), 0.01))
    assert compare_decoders(messages, 20, topic) < 0.5


@pytest.mark.parametrize("shape", SHAPES)
def test_layouts_of_unusual_messages_change_no_result(shape, monkeypatch):
    monkeypatch.setattr(repeated, "MAX_FAILURES", 200)
    monkeypatch.setattr(repeated, "PAUSED_CHUNKS", 2)
    build, topic = SHAPES[shape]
    messages = list(generate_messages(build, random.Random(0), 0.15))
    repeats = [message for message in messages[:300] for _ in range(3)]
    assert compare_decoders(repeats + messages, 2, topic) < 1


def test_messages_with_a_time_for_each_reading_are_scanned():
    documents = [
        [build_wide("pump-1", NOW + index + shift, {"flow": 1.5}) for shift in (0, 10**6)]
        for index in range(50)
    ]
    assert compare_decoders(list(map(build_message, documents)), 5) == 1


def test_a_topic_whose_layouts_never_repeat_is_soon_only_scanned(monkeypatch):
    calls, match_payloads = [], repeated.LayoutSet.match_payloads
    monkeypatch.setattr(
        repeated.LayoutSet, "match_payloads", lambda *args: calls.append(1) or match_payloads(*args)
    )
    documents = [build_wide("pump-1", NOW, {f"tag-{index}": 1}) for index in range(500)]
    assert compare_decoders(list(map(build_message, documents)), 1) == 1
    assert len(calls) == repeated.MAX_FAILURES
