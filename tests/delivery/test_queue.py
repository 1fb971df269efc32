"""The rules of one receiver's queue, on a simulated clock."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.config.root import build_config
from monitor.delivery.mutes import Mutes
from monitor.delivery.queue import Holds, Queue
from monitor.model.actions import Mute, Unmute
from monitor.model.times import SECOND
from tests.web.samples import START, build_alert, resolve_alert

RECENT = START // SECOND + 400
NEXT_DAY = RECENT + 86_400
FLOW, SPEED, FAN = (
    build_alert(),
    build_alert(channel="speed"),
    build_alert("fan-1", severity="critical"),
)


def build_queue(kind="webhook", holds=None, delivery=None, **receiver):
    receivers = [{"type": kind, "url": "http://127.0.0.1/"} | receiver]
    config = build_config({"receivers": receivers, "delivery": delivery or {}})
    return Queue(config.receivers[0], config.delivery, holds or Holds())


def add_events(queue, now, *events):
    for event in events:
        queue.add_event(event, now)


def deliver_ready(queue, now):
    queue.reapply_rules(now)
    sent = []
    while notification := next(iter(queue.iterate_sendable()), None):
        queue.mark_delivered(notification)
        sent.append(notification.event)
    return sent


def add_mute(holds, end_time, channel=None):
    holds.mutes.restore(
        Mute(asset="pump-2", channel=channel, until=datetime.fromtimestamp(end_time, UTC))
    )


@pytest.fixture
def holds():
    return Holds()


@pytest.mark.parametrize(
    ("route", "expected"),
    [
        ({}, [FLOW, FAN]),
        ({"assets": ["pump-*"]}, [FLOW]),
        ({"severities": ["critical"]}, [FAN]),
        ({"kinds": ["frozen", "silent"]}, []),
        ({"assets": ["pump-*"], "severities": ["critical"]}, []),
    ],
)
def test_routing(route, expected):
    queue = build_queue(**route)
    add_events(queue, RECENT, FLOW, FAN)
    assert deliver_ready(queue, RECENT) == expected


def test_asset_name_with_brackets_can_be_routed():
    assert build_queue(assets=["line[2]"]).receiver.accepts_event(build_alert("line[2]"))


def test_resolution_follows_its_alert_after_a_route_change():
    queue = build_queue()
    add_events(queue, RECENT, FLOW)
    deliver_ready(queue, RECENT)
    queue.receiver = build_queue(assets=["other"]).receiver
    add_events(queue, RECENT, resolve_alert(FLOW))
    assert deliver_ready(queue, RECENT) == [resolve_alert(FLOW)]
    assert not queue.announced


def test_active_alert_is_sent_when_the_mute_ends(holds):
    queue = build_queue(holds=holds)
    add_mute(holds, RECENT + 60, "flow")
    add_events(queue, RECENT, FLOW, SPEED, FAN)
    assert deliver_ready(queue, RECENT + 59) == [SPEED, FAN]
    assert deliver_ready(queue, RECENT + 61) == [FLOW]


def test_alert_that_resolves_within_a_mute_is_never_sent(holds):
    queue = build_queue(holds=holds)
    add_mute(holds, RECENT + 60)
    add_events(queue, RECENT, FLOW, resolve_alert(FLOW))
    assert deliver_ready(queue, RECENT + 61) == []
    assert queue.dropped["muted"] == 2


def test_resolution_of_a_sent_alert_ignores_a_mute(holds):
    queue = build_queue(holds=holds)
    add_events(queue, RECENT, FLOW)
    deliver_ready(queue, RECENT)
    add_mute(holds, RECENT + 60)
    add_events(queue, RECENT, resolve_alert(FLOW))
    assert deliver_ready(queue, RECENT) == [resolve_alert(FLOW)]


def test_resolution_of_an_alert_in_flight_ignores_a_mute(holds):
    queue = build_queue(holds=holds)
    add_events(queue, RECENT, FLOW)
    (in_flight,) = queue.iterate_sendable()
    in_flight.may_have_arrived = True
    add_mute(holds, RECENT + 60)
    add_events(queue, RECENT, resolve_alert(FLOW))
    queue.mark_delivered(in_flight)
    assert deliver_ready(queue, RECENT) == [resolve_alert(FLOW)]


def test_backlog_pages_only_for_active_alerts(holds):
    queue = build_queue("pagerduty", holds, routing_key="key")
    holds.lagging_assets = frozenset({"pump-2"})
    for event in (FLOW, resolve_alert(FLOW), SPEED):
        add_events(queue, NEXT_DAY, event)
        assert deliver_ready(queue, NEXT_DAY) == []
    holds.lagging_assets = frozenset()
    assert deliver_ready(queue, NEXT_DAY) == [SPEED, resolve_alert(FLOW)]
    assert queue.dropped["stale"] == 1


def test_plain_webhook_gets_every_event_of_a_backlog(holds):
    queue = build_queue(holds=holds)
    holds.lagging_assets = frozenset({"pump-2"})
    events = [FLOW, resolve_alert(FLOW), SPEED]
    add_events(queue, NEXT_DAY, *events)
    assert deliver_ready(queue, NEXT_DAY + 3600) == events


@pytest.mark.parametrize(("lagging", "now"), [({"pump-2"}, RECENT), ({"fan-1"}, NEXT_DAY)])
def test_recent_events_and_caught_up_assets_are_not_held(holds, lagging, now):
    queue = build_queue("slack", holds)
    holds.lagging_assets = frozenset(lagging)
    add_events(queue, now, FLOW, resolve_alert(FLOW))
    assert deliver_ready(queue, now) == [FLOW, resolve_alert(FLOW)]


def test_monitor_that_never_catches_up_still_pages(holds):
    queue = build_queue("slack", holds)
    holds.lagging_assets = frozenset({"pump-2"})
    add_events(queue, NEXT_DAY, FLOW)
    assert deliver_ready(queue, NEXT_DAY + 299) == []
    assert deliver_ready(queue, NEXT_DAY + 301) == [FLOW]


def test_receiver_is_not_paged_for_alerts_resolved_during_its_outage():
    queue = build_queue("slack")
    add_events(queue, RECENT, FLOW, resolve_alert(FLOW), SPEED)
    assert deliver_ready(queue, NEXT_DAY) == [SPEED, resolve_alert(FLOW)]


def test_full_queue_drops_a_resolved_alert_first():
    queue = build_queue(delivery={"max_pending": 3})
    add_events(queue, RECENT, SPEED, FLOW, resolve_alert(FLOW), FAN)
    assert deliver_ready(queue, RECENT) == [SPEED, FAN]
    assert queue.dropped["overflow"] == 2


def test_full_queue_of_active_alerts_drops_the_oldest():
    queue = build_queue(delivery={"max_pending": 2})
    add_events(queue, RECENT, SPEED, FLOW, FAN)
    assert deliver_ready(queue, RECENT) == [FLOW, FAN]


def test_deferred_events_rotate_and_do_not_block_others():
    queue = build_queue()
    add_events(queue, RECENT, FLOW, SPEED)
    for notification in list(queue.iterate_sendable()):
        queue.defer_notification(notification, 30, RECENT)
    add_events(queue, RECENT, resolve_alert(FLOW), FAN)
    assert deliver_ready(queue, RECENT) == [FAN]
    assert deliver_ready(queue, RECENT + 31) == [FLOW, resolve_alert(FLOW)]
    assert deliver_ready(queue, RECENT + 61) == [SPEED]


STEPS = st.sampled_from([FLOW, SPEED, FAN, "mute", "lag", "wait", "deliver"])


@given(st.sampled_from(["webhook", "slack"]), st.lists(STEPS, max_size=30))
def test_receiver_ends_with_exactly_the_active_alerts(kind, steps):
    holds, now, sent, seen = Holds(), NEXT_DAY, [], []
    queue = build_queue(kind, holds)
    for step in steps:
        if step == "mute":
            add_mute(holds, now + 300)
        elif step == "lag":
            holds.lagging_assets ^= {"pump-2"}
        elif step == "wait":
            now += 200
        elif step == "deliver":
            sent += deliver_ready(queue, now)
        elif seen.count(step) < 2:
            add_events(queue, now, resolve_alert(step) if step in seen else step)
            seen.append(step)
    sent += deliver_ready(queue, now + 1000)
    assert not queue.pending
    assert len(sent) + queue.dropped.total() == len(seen)
    latest = {event.id: event for event in sent}
    active = {event for event in seen if seen.count(event) == 1}
    assert {event for event in latest.values() if event.status == "firing"} == active
    assert set(queue.announced.values()) == active


def test_a_scheduled_mute_covers_only_its_period_and_leaves_the_current_one():
    def build_mute(start, stop):
        since, until = (datetime.fromtimestamp(RECENT + offset, UTC) for offset in (start, stop))
        return Mute(asset="pump-2", since=since, until=until)

    mutes, current, scheduled = Mutes(), build_mute(0, 10), build_mute(100, 200)
    assert mutes.add_mute(current, RECENT) == mutes.add_mute(scheduled, RECENT) == []
    is_covered = [mutes.is_muted(build_alert(), RECENT + offset) for offset in (5, 50, 150, 250)]
    assert is_covered == [True, False, True, False]
    assert mutes.remove_mute(Unmute(asset="pump-2"), RECENT) == [current]
    assert mutes.remove_mute(Unmute(asset="pump-2", since=scheduled.since), RECENT) == [scheduled]
    assert mutes.list_unexpired(RECENT) == []
