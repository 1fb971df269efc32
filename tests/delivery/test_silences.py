"""Silences that begin together, on a simulated clock and against HTTP receivers."""

import json

import pytest

from monitor.config.root import build_config
from monitor.daemon.overdue import find_overdue_assets
from monitor.delivery.queue import Holds, Queue
from monitor.model.times import SECOND
from tests.servers.webhook import Collector
from tests.web.samples import START, build_alert, build_snapshot, resolve_alert


def build_silence(asset, period=1, delay=0, gateway="gw-7"):
    """The asset's last reading came up to one period before the failure."""
    timeout = max(60, 10 * period)
    time = START + int((delay - 0.9 * period + timeout) * SECOND)
    fields = {"kind": "silent", "detector": "silence", "threshold": timeout, "neighbours": ()}
    return build_alert(asset, None, time, labels={"gateway": gateway}, **fields)


class Timeline:
    def __init__(self, find_overdue=lambda _: (), group_wait="10s", **route):
        receivers = [{"type": "slack", "url": "http://127.0.0.1/"} | route]
        config = build_config({"receivers": receivers, "delivery": {"group_wait": group_wait}})
        self.queue = Queue(config.receivers[0], config.delivery, Holds(find_overdue=find_overdue))

    def simulate_delivery(self, *events):
        """Add each event at its time, and return the events that are sent."""
        events, sent = sorted(events, key=lambda event: event.time), []
        for now in range(
            int(events[0].time.timestamp()), int(events[-1].time.timestamp()) + 200, 3
        ):
            while events and events[0].time.timestamp() <= now:
                self.queue.add_event(events.pop(0), now)
            self.queue.reapply_rules(now)
            for message in self.queue.group_messages:
                self.queue.mark_group_delivered(message, now)
                sent.append(message.event)
            for notification in list(self.queue.iterate_sendable()):
                self.queue.mark_delivered(notification)
                sent.append(notification.event)
        return sent


def resolve_all(events, after=4000):
    return [
        resolve_alert(event, time=START + (after + index) * SECOND)
        for index, event in enumerate(events)
    ]


def test_silences_with_different_timeouts_are_one_notification_and_one_resolution():
    silences = [build_silence(f"rtu-{i}", (1, 5, 60, 300)[i % 4]) for i in range(45)]
    firing, resolved = Timeline().simulate_delivery(*silences, *resolve_all(silences))
    assert (firing.asset, resolved.asset, resolved.id) == ("23 assets", "45 assets", firing.id)
    assert firing.shared == "gateway = gw-7; names that start with rtu-"
    assert all(event.asset in resolved.summary for event in silences)


def test_unrelated_silences_and_other_kinds_are_sent_unchanged():
    events = [build_silence("a"), build_silence("b", delay=300), build_alert("c", time=START)]
    events += resolve_all(events)
    assert sorted(Timeline().simulate_delivery(*events), key=events.index) == events


def test_single_notification_is_followed_by_a_group_notification():
    silences = [build_silence("fast"), *(build_silence(f"slow-{i}", 60) for i in range(3))]
    sent = Timeline().simulate_delivery(*silences, *resolve_all(silences))
    assert [event.asset for event in sent] == ["fast", "4 assets", "4 assets"]
    assert {event.id for event in sent} == {silences[0].id}


def test_overdue_assets_are_listed_if_the_route_accepts_them():
    periods = {"fast": 1, "slow": 20, "hourly": 3600, "unrouted": 20, "long-gone": 20}
    snapshots = {
        name: build_snapshot(name, period=period * SECOND) for name, period in periods.items()
    }
    quiet_seconds = dict.fromkeys(periods, 75) | {"long-gone": 5000}
    timeline = Timeline(
        lambda event: find_overdue_assets(event, snapshots, quiet_seconds, {}), assets=["[!u]*"]
    )
    [firing] = timeline.simulate_delivery(build_silence("fast"), build_silence("slow", 20))
    assert firing.summary.endswith("from 1 asset: fast. Also overdue: slow.")


def test_an_asset_that_stays_silent_is_split_off_and_announced_again():
    silent, *others = silences = [build_silence(f"rtu-{i}") for i in range(5)]
    timeline = Timeline()
    _, resolved, repeated = timeline.simulate_delivery(*silences, *resolve_all(others, 500))
    assert resolved.summary.endswith("Still silent: rtu-0.")
    assert repeated == silent
    assert timeline.simulate_delivery(*resolve_all([silent])) == resolve_all([silent])
    assert not timeline.queue.pending


def test_one_recovery_does_not_resolve_the_group():
    silences = [build_silence(f"rtu-{i}") for i in range(5)]
    assert len(Timeline().simulate_delivery(*silences, *resolve_all(silences[:1], 500))) == 1


def test_a_group_wait_of_zero_sends_each_silence():
    silences = [build_silence(f"rtu-{i}") for i in range(5)]
    assert Timeline(group_wait="0s").simulate_delivery(*silences) == silences


@pytest.mark.parametrize("kind", ["slack", "teams", "pagerduty"])
async def test_a_group_survives_a_restart_and_the_webhook_gets_each_event(
    start_outbox, webhook, wait_until, kind
):
    silences = [build_silence(f"<rtu-{i}>") for i in range(45)]
    with Collector() as grouped:
        key = {"routing_key": "key"} if kind == "pagerduty" else {}
        receivers = (
            {"type": kind, "url": grouped.url} | key,
            {"type": "webhook", "url": webhook.url},
        )
        first = start_outbox(*receivers, group_wait="100ms")
        first.add_events(silences)
        await wait_until(
            lambda: not any(stats.pending_count for stats in first.get_stats().values())
        )
        second = start_outbox(*receivers, group_wait="100ms")
        for alert in silences:
            second.restore(first.save()[alert.asset], [alert])
        second.add_events(resolve_all(silences))
        await wait_until(
            lambda: not any(stats.pending_count for stats in second.get_stats().values())
        )
        firing, resolved = grouped.events
    assert all(f"rtu-{i}" in json.dumps(firing) for i in range(45))
    assert all(text in json.dumps(firing) for text in ("gateway = gw-7", "alerts?kind=silent"))
    assert resolved.get("dedup_key") == firing.get("dedup_key")
    assert len(webhook.events) == 90
