"""Forwarders and inboxes, connected by a list in place of the topic."""

import os
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.model.readings import Readings
from monitor.model.times import SECOND
from monitor.sources.kafka import merge
from monitor.sources.kafka.repartition.forwarder import Forwarder
from monitor.sources.kafka.repartition.inbox import Inbox
from monitor.sources.kafka.repartition.messages import (
    AssetTransfer,
    Envelope,
    SourceStatus,
    encode_fragments,
)

A, B = ("plant", 0), ("plant", 1)
TIMEOUT = 60


def build_block(source, start, stop):
    """Offset N holds a reading of second N, whose value is N."""
    seconds = np.arange(start, stop)
    values = seconds[:, None].astype(float)
    return Readings.from_table("pump", [f"tag-{source[1]}"], seconds * SECOND, values)


class Topic:
    def __init__(self):
        self.inbox, self.offset, self.released = Inbox(), 0, []
        self.inbox.set_sources([A, B], 0)
        self.flush_offsets = {A: -1, B: -1}

    def forward_batch(self, source, start, stop, state="caught_up", generation=""):
        forwarder, batch = Forwarder(), [build_block(source, start, stop)] * (stop > start)
        forwarder.add_batch(source, batch, (generation, start, stop), lambda asset: 0, is_live=True)
        settled_offset = self.flush_offsets[source] if state == "caught_up" else -1
        frontier = (stop - 1) * SECOND
        status = SourceStatus(*source, generation, stop, state, frontier, 0, settled_offset)
        for fragment in encode_fragments(
            Envelope([], forwarder.collect_segments()[0], [status]), 99
        ):
            self.inbox.receive_message(fragment, self.offset)
            self.offset += 1
        self.flush_offsets[source] = self.offset - 1
        self.released += self.inbox.release_readings()

    def forward_until_drained(self, stop, generation=""):
        for source in (A, B, A, B):
            self.forward_batch(source, stop, stop, generation=generation)

    def restart_inbox(self):
        lanes, self.inbox = self.inbox.merge.save("pump"), Inbox(self.inbox.save())
        self.inbox.merge.restore("pump", lanes, self.offset)
        self.inbox.set_sources([A, B], 0)

    def list_values(self):
        return [value for readings in self.released for value in readings.value]


@given(st.integers())
def test_each_reading_is_released_once_and_in_order_through_crashes(seed):
    generator = random.Random(seed)
    topic, offsets, end = Topic(), {A: 0, B: 0}, 200
    while sources := [source for source in offsets if offsets[source] < end]:
        source = generator.choice(sources)
        start, stop = offsets[source], min(end, offsets[source] + generator.randint(1, 40))
        topic.forward_batch(source, start, stop, "lagging")
        offsets[source] = stop
        if generator.random() < 0.15:  # The forwarder goes back to a checkpoint.
            offsets[source] = max(0, stop - generator.randint(1, 50))
        if generator.random() < 0.15:
            topic.restart_inbox()
    topic.forward_until_drained(end)
    assert topic.list_values() == sorted([*range(end)] * 2)


def test_live_burst_waits_for_the_slower_forwarder():
    topic = Topic()
    topic.forward_until_drained(0)
    topic.forward_batch(A, 0, 60)
    topic.forward_batch(B, 0, 0)  # Polled just before the burst.
    assert topic.list_values() == []
    topic.forward_batch(B, 0, 60)
    topic.forward_until_drained(60)
    assert topic.list_values() == sorted([*range(60)] * 2)


def test_absent_source_is_reported_and_awaited():
    topic = Topic()
    topic.inbox.set_time(100 * TIMEOUT, 100 * TIMEOUT)
    for _ in range(2):
        topic.forward_batch(A, 0, 10)
    assert (topic.list_values(), topic.inbox.list_absent_sources(TIMEOUT)) == ([], [B])
    assert topic.inbox.get_awaited_frontiers().keys() == {B}
    topic.forward_batch(B, 0, 10)
    topic.forward_until_drained(10)
    assert topic.list_values() == sorted([*range(10)] * 2)


def test_stalled_source_throttles_the_others_once_many_readings_wait(monkeypatch):
    monkeypatch.setattr(merge, "MAX_HELD_READINGS", 10)
    topic = Topic()
    topic.forward_batch(B, 0, 1, "stalled")
    topic.forward_batch(A, 0, 5)
    assert not topic.inbox.get_awaited_frontiers()
    topic.forward_batch(A, 5, 20)
    assert (topic.list_values(), topic.inbox.get_awaited_frontiers().keys()) == ([], {B})


def test_overflow_releases_the_readings_and_is_flagged(monkeypatch):
    monkeypatch.setattr(merge, "MAX_HELD_READINGS", 10)
    topic, limit = Topic(), 10 * merge.OVERFLOW_FACTOR
    topic.forward_batch(A, 0, limit, "lagging")
    assert (topic.list_values(), topic.inbox.merge.has_overflowed) == ([], False)
    topic.forward_batch(A, limit, limit + 1, "lagging")
    assert (len(topic.list_values()), topic.inbox.merge.has_overflowed) == (limit + 1, True)


def test_offsets_of_a_recreated_topic_are_not_duplicates():
    topic = Topic()
    for generation in ("old", "new"):
        topic.forward_batch(A, 0, 10, generation=generation)
        topic.forward_until_drained(10, generation)
    assert len(topic.list_values()) == 20


def test_interleaved_fragments_are_reassembled_and_repeats_are_marked():
    transfers = [AssetTransfer(name, "id", os.urandom(500)) for name in ("pump", "fan")]
    first, second = ([*encode_fragments(Envelope([transfer]), 200)] for transfer in transfers)
    repeated = encode_fragments(Envelope(transfers[:1]), 1000)
    inbox, received = Inbox(), []
    for offset, fragment in enumerate(
        [first[0], second[0], first[0], *first[1:], *second[1:], *repeated]
    ):
        received += inbox.receive_message(fragment, offset)
        inbox = Inbox(inbox.save())
    assert received == [(transfers[0], False), (transfers[1], False), (transfers[0], True)]


def test_foreign_message_is_invalid():
    with pytest.raises(ValueError, match=r"Expected|truncated"):
        Inbox().receive_message(b'{"flow": 1}', 0)


def test_only_the_forwarder_that_is_far_ahead_is_paused(monkeypatch):
    monkeypatch.setattr(merge, "MAX_HELD_READINGS", 100)
    forwarder = Forwarder()
    for source, stop in ((A, 500), (B, 200)):
        batch = [build_block(source, 0, stop)]
        forwarder.add_batch(source, batch, ("", 0, stop), lambda asset: 0, is_live=False)
    frontiers = {source: forwarder.get_frontier(source) for source in (A, B)}
    assert forwarder.select_paused(frontiers) == {A}
    assert forwarder.select_paused({A: frontiers[A]}) == set()
