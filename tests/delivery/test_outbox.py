"""The outbox against HTTP servers that fail as real ones do."""

import threading
from datetime import UTC, datetime, timedelta
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.config.root import build_config
from monitor.delivery.http import parse_retry_after
from monitor.delivery.outbox import Outbox
from monitor.delivery.worker import compute_backoff
from monitor.model.actions import Mute, Unmute
from monitor.model.errors import InputError
from tests.servers.webhook import Collector
from tests.web.samples import build_alert, resolve_alert

FLOW, SPEED, FAN = build_alert(), build_alert(channel="speed"), build_alert("fan-1")


def build_receiver(collector, **settings):
    return {"type": "webhook", "url": collector.url} | settings


def list_keys(events):
    return [(event.id, event.status) for event in events]


def list_received(collector):
    return [(event["id"], event["status"]) for event in collector.events]


def respond_in_sequence(*responses):
    remaining = iter(responses)
    return lambda post: next(remaining, 200)


def build_mute(asset, seconds=3600):
    return Mute(asset=asset, until=datetime.now(UTC) + timedelta(seconds=seconds))


@pytest.mark.parametrize("status", [500, 503, 429, 404, 401, 400, 302])
async def test_events_arrive_once_and_in_order_through_failures(start_outbox, webhook, status):
    failure = (status, {"Location": webhook.url + "/moved"})
    webhook.get_response = respond_in_sequence(failure, failure, 204, failure)
    outbox = start_outbox(build_receiver(webhook))
    events = [FLOW, SPEED, resolve_alert(FLOW), resolve_alert(SPEED)]
    outbox.add_events(events)
    assert await outbox.wait_until_drained(60)
    assert list_received(webhook) == list_keys(events)
    assert {post.path for post in webhook.posts} == {"/hook"}
    stats = outbox.get_stats()["webhook"]
    assert (stats.delivered_count, stats.failure_count, stats.pending_count, stats.problem) == (
        4,
        3,
        0,
        None,
    )


async def test_outage_loses_nothing_and_logs_no_secret(start_outbox, webhook, wait_until, caplog):
    outbox = start_outbox(build_receiver(webhook, url=webhook.url + "/s3cret"))
    webhook.stop()
    outbox.add_events([FLOW, resolve_alert(FLOW)])
    await wait_until(lambda: outbox.get_stats()["webhook"].failure_count >= 3)
    assert not await outbox.wait_until_drained(0.05)
    assert outbox.get_stats()["webhook"].oldest_seconds > 0
    webhook.start()
    assert await outbox.wait_until_drained(60)
    assert list_received(webhook) == list_keys([FLOW, resolve_alert(FLOW)])
    assert caplog.text.count("Connection refused") == 1
    assert "s3cret" not in caplog.text


async def test_retry_after_pauses_the_whole_receiver(start_outbox, webhook, wait_until):
    webhook.get_response = respond_in_sequence((429, {"Retry-After": "1"}))
    outbox = start_outbox(build_receiver(webhook))
    outbox.add_events([FLOW])
    await wait_until(lambda: outbox.get_stats()["webhook"].failure_count)
    outbox.add_events([FAN])
    assert await outbox.wait_until_drained(60)
    first, *later = webhook.posts
    assert min(post.arrival_time for post in later) - first.arrival_time >= 1


async def test_hanging_receiver_delays_no_other(start_outbox, webhook, wait_until):
    release = threading.Event()
    with Collector() as hanging:
        hanging.get_response = lambda post: 200 if release.wait(60) else 500
        outbox = start_outbox(build_receiver(hanging, timeout="50ms"), build_receiver(webhook))
        outbox.add_events([FLOW, resolve_alert(FLOW)])
        await wait_until(lambda: len(webhook.events) == 2)
        await wait_until(lambda: outbox.get_stats()["webhook"].problem == "no response in 50ms")
        release.set()
        assert await outbox.wait_until_drained(60)
        assert list_received(hanging).count((FLOW.id, "resolved")) >= 1


async def test_response_body_is_logged_without_secrets(start_outbox, webhook, caplog):
    webhook.get_response = respond_in_sequence(
        (400, {}, b"No route /hook/s3cret\x1b for key t0ken")
    )
    receiver = build_receiver(webhook, url=webhook.url + "/s3cret", headers={"X-Key": "t0ken"})
    outbox = start_outbox(receiver)
    outbox.add_events([FLOW])
    assert await outbox.wait_until_drained(60)
    assert list_received(webhook) == list_keys([FLOW])
    assert "No route /***/***\\x1b for key ***" in caplog.text


async def test_only_a_resolved_alert_is_dropped_after_long_refusal(
    start_outbox, webhook, wait_until, monkeypatch
):
    monkeypatch.setattr("monitor.delivery.worker.MAX_REFUSED_SECONDS", 0)
    webhook.get_response = lambda post: 200 if post.json["id"] == FAN.id else 400
    outbox = start_outbox(build_receiver(webhook))
    outbox.add_events([FLOW, resolve_alert(FLOW), SPEED, FAN])
    await wait_until(lambda: outbox.get_stats()["webhook"].dropped_counts["rejected"] == 2)
    assert outbox.get_stats()["webhook"].pending_count == 1


@pytest.mark.parametrize("is_restart", [False, True])
@pytest.mark.parametrize("names", [{}, {"name": "on-call"}])
def test_queue_follows_its_receiver_through_renaming_and_reordering(is_restart, names):
    pumps = {"type": "slack", "url": "http://127.0.0.1/a", "assets": ["pump-*"]}
    fans = {"type": "slack", "url": "http://127.0.0.1/b", "assets": ["fan-*"]}
    outbox = Outbox(build_config({"receivers": [pumps, fans]}))
    outbox.add_events([FLOW, resolve_alert(FLOW)])
    config = build_config({"receivers": [fans, pumps | names]})
    if is_restart:
        saved, outbox = outbox.save()["pump-2"], Outbox(config)
        outbox.restore(saved, [])
    else:
        outbox.apply_config(config)
    assert [stats.pending_count for stats in outbox.get_stats().values()] == [0, 2]


async def test_receiver_added_at_a_restart_gets_the_active_alerts(start_outbox, webhook):
    before = start_outbox(build_receiver(webhook))
    before.add_events([FLOW, SPEED, resolve_alert(SPEED)])
    assert await before.wait_until_drained(60)
    with Collector() as added:
        after = start_outbox(build_receiver(added), build_receiver(webhook))
        after.restore(before.save()["pump-2"], [FLOW])
        assert await after.wait_until_drained(60)
    assert (list_received(added), len(webhook.events)) == (list_keys([FLOW]), 3)


def test_suppressed_alerts_are_not_sent_until_they_are_current():
    receivers = [{"type": kind, "url": "http://127.0.0.1/"} for kind in ("webhook", "slack")]
    outbox, silence = (
        Outbox(build_config({"receivers": receivers})),
        build_alert(channel=None, kind="silent"),
    )

    def count_pending():
        return [stats.pending_count for stats in outbox.get_stats().values()]

    outbox.add_events([FLOW, silence], {FLOW.id, silence.id})
    assert count_pending() == [1, 0]
    outbox.unsuppress_assets(outbox.get_suppressed_assets())
    outbox.add_events([resolve_alert(silence)])
    assert count_pending() == [1, 1]


def test_monitor_alert_ignores_the_asset_route_and_stays_through_a_rebalance():
    receiver = {"type": "slack", "url": "http://127.0.0.1/", "assets": ["pump-*"]}
    outbox = Outbox(build_config({"receivers": [receiver]}))
    outbox.add_events([build_alert("sensor-monitor", None, kind="monitor")])
    outbox.drop_assets(["sensor-monitor"])
    assert (outbox.get_stats()["slack"].pending_count, outbox.save()) == (1, {})
    assert outbox.save_monitor_alerts()


async def test_repeatedly_refused_event_is_deferred(start_outbox, webhook, wait_until):
    webhook.get_response = lambda post: 500 if post.json["id"] == FLOW.id else 200
    outbox = start_outbox(build_receiver(webhook))
    outbox.add_events([FLOW, resolve_alert(FLOW), SPEED])
    assert await wait_until(lambda: list_received(webhook)) == list_keys([SPEED])
    webhook.get_response = respond_in_sequence()
    await wait_until(lambda: len(webhook.events) == 3)
    assert list_received(webhook) == list_keys([SPEED, FLOW, resolve_alert(FLOW)])


async def test_recovered_receiver_gets_all_deferred_events(start_outbox, webhook, wait_until):
    webhook.get_response = lambda post: 500
    outbox = start_outbox(build_receiver(webhook))
    events = [FLOW, SPEED, FAN, resolve_alert(FLOW)]
    outbox.add_events(events)
    await wait_until(lambda: outbox.get_stats()["webhook"].held_count == 4)
    assert outbox.get_stats()["webhook"].oldest_seconds > 0
    webhook.get_response = respond_in_sequence()
    await wait_until(lambda: len(webhook.events) == 4)
    assert sorted(list_received(webhook)) == sorted(list_keys(events))
    assert [key for key in list_received(webhook) if FLOW.id in key] == list_keys(
        [FLOW, resolve_alert(FLOW)]
    )


async def test_mute_ends_on_expiry_or_request(start_outbox, webhook, wait_until):
    outbox = start_outbox(build_receiver(webhook))
    brief, long = build_mute("fan-1", 0.3), build_mute("pump-2")
    outbox.update_mutes(brief)
    outbox.update_mutes(long)
    outbox.add_events([FLOW, FAN])
    assert await wait_until(lambda: list_received(webhook)) == list_keys([FAN])
    assert webhook.posts[0].arrival_time >= brief.until.timestamp()
    assert outbox.list_mutes() == [long]
    outbox.update_mutes(Unmute(asset="pump-2"))
    assert await outbox.wait_until_drained(60)
    assert list_received(webhook) == list_keys([FAN, FLOW])


async def test_asset_moves_to_another_outbox_with_its_state(start_outbox, webhook):
    old = Outbox(build_config({"receivers": [build_receiver(webhook)]}))
    old.update_mutes(mute := build_mute("fan-1"))
    old.add_events([FLOW, resolve_alert(FLOW), FAN, build_alert("stays")])
    state = old.save()
    old.drop_assets(["pump-2", "fan-1"])
    assert (old.save().keys(), old.list_mutes()) == ({"stays"}, [])

    new = start_outbox(build_receiver(webhook))
    new.restore(state["pump-2"], [])
    new.restore(state["fan-1"], [FAN])
    assert await new.wait_until_drained(60)
    assert list_received(webhook) == list_keys([FLOW, resolve_alert(FLOW)])
    assert (new.list_mutes(), new.get_stats()["webhook"].held_count) == ([mute], 1)


async def test_corrected_url_gets_the_queue_and_new_receiver_the_active_alerts(
    start_outbox, webhook, wait_until
):
    webhook.get_response = lambda post: 200 if post.path == "/hook" else 410
    outbox = start_outbox(build_receiver(webhook, url=webhook.url + "-old"))
    outbox.add_events([FLOW])
    await wait_until(lambda: outbox.get_stats()["webhook"].failure_count)
    with Collector() as added:
        outbox.apply_config(
            build_config({"receivers": [build_receiver(webhook), build_receiver(added)]})
        )
        outbox.add_events([SPEED])
        assert await outbox.wait_until_drained(60)
        assert (list_received(webhook), list_received(added)) == (list_keys([FLOW, SPEED]),) * 2


async def test_invalid_reload_changes_nothing(start_outbox, webhook, tmp_path):
    outbox = start_outbox(build_receiver(webhook))
    bad = build_receiver(webhook, name="other", ca_file=str(tmp_path / "absent.pem"))
    with pytest.raises(InputError, match=r"absent\.pem"):
        outbox.apply_config(build_config({"receivers": [bad]}))
    assert outbox.get_stats().keys() == {"webhook"}


async def test_overflow_is_logged_and_counted(start_outbox, webhook, caplog):
    outbox = start_outbox(build_receiver(webhook), max_pending=10)
    outbox.add_events([build_alert(f"pump-{number}") for number in range(25)])
    assert await outbox.wait_until_drained(60)
    assert (len(webhook.events), outbox.get_stats()["webhook"].dropped_counts["overflow"]) == (
        10,
        15,
    )
    assert "15 events lost" in caplog.text


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("7", 7),
        (formatdate(1_700_000_090, usegmt=True), 90),
        (formatdate(1_600_000_000, usegmt=True), 0),
        ("-5", 0),
        ("999999999", 3600),
        ("soon", 0),
        ("nan", 0),
        ("", 0),
    ],
)
def test_retry_after(header, seconds):
    assert parse_retry_after(header, now=1_700_000_000) == seconds


@given(
    st.text() | st.from_regex(r"\d{1,3} Feb \d{1,12} \d\d:\d\d(:\d\d)? ?\S{0,6}", fullmatch=True)
)
def test_any_retry_after_gives_a_bounded_delay(header):
    assert 0 <= parse_retry_after(header, now=1_700_000_000) <= 3600


@pytest.mark.parametrize(("failures", "max_delay"), [(1, 0.25), (4, 2), (10_000, 30)])
def test_backoff_doubles_up_to_its_cap_with_jitter(failures, max_delay):
    delays = {compute_backoff(failures, maximum=30) for _ in range(20)}
    assert len(delays) > 1
    assert max_delay / 2 <= min(delays) <= max(delays) <= max_delay
