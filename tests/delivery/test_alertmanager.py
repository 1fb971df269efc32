"""Against the real Alertmanager, which forwards its notifications to a webhook."""

import asyncio
import time

import pytest

from monitor.config.root import build_config
from monitor.delivery.check import check_receivers
from monitor.model.times import SECOND
from tests.servers.alertmanager import Alertmanager
from tests.web.samples import MARKUP_NAME, build_alert, resolve_alert


@pytest.fixture
def alertmanager(tmp_path, webhook):
    with Alertmanager(tmp_path, webhook.url) as server:
        yield server


def list_notified(webhook):
    alerts = [alert for message in webhook.events for alert in message["alerts"]]
    return {(alert["labels"]["alert_id"], alert["status"]) for alert in alerts}


async def test_alerts_fire_and_resolve_at_any_stream_time(
    start_outbox, alertmanager, webhook, wait_until
):
    old = build_alert(channel=MARKUP_NAME, labels={"area": "north", "kind": "a", "größe": "b"})
    tomorrow = build_alert(channel=None, time=int(time.time() + 86_400) * SECOND)
    outbox = start_outbox(
        {"type": "alertmanager", "url": alertmanager.url, "labels": {"site": "a"}}
    )
    outbox.add_events([old, tomorrow])
    await wait_until(
        lambda: list_notified(webhook) == {(old.id, "firing"), (tomorrow.id, "firing")}
    )
    alert = next(alert for alert in alertmanager.list_alerts() if "channel" in alert["labels"])
    assert (
        alert["labels"].items() >= {"asset": "pump-2", "channel": MARKUP_NAME, "site": "a"}.items()
    )
    labels = {"area": "north", "kind": "decoupled", "asset_kind": "a", "gru00f6u00dfe": "b"}
    assert alert["labels"].items() >= labels.items()
    assert alert["annotations"]["summary"] == old.summary
    assert old.id in alert["generatorURL"]

    outbox.add_events([resolve_alert(old), resolve_alert(tomorrow)])
    await wait_until(
        lambda: list_notified(webhook) >= {(old.id, "resolved"), (tomorrow.id, "resolved")}
    )
    assert alertmanager.list_alerts() == []
    assert outbox.get_stats()["alertmanager"].failure_count == 0


async def test_active_alert_is_resent_after_both_restart(start_outbox, alertmanager, wait_until):
    receiver = {"type": "alertmanager", "url": alertmanager.url + "/api/v2/alerts/"}
    before = start_outbox(receiver)
    before.add_events([event := build_alert()])
    assert await before.wait_until_drained(60)
    await asyncio.to_thread(alertmanager.stop)
    await asyncio.to_thread(alertmanager.start)
    assert alertmanager.list_alerts() == []

    state = before.save()
    before.drop_assets(state)
    after = start_outbox(receiver | {"resend": "250ms"})
    after.restore(state[event.asset], [event])
    (first,) = await wait_until(alertmanager.list_alerts)
    await wait_until(
        lambda: any(a["updatedAt"] > first["endsAt"] for a in alertmanager.list_alerts())
    )
    assert first["labels"]["alert_id"] == event.id

    after.drop_assets(state)
    await wait_until(lambda: not alertmanager.list_alerts())


async def test_resolution_is_resent_unchanged(start_outbox, webhook, wait_until):
    outbox = start_outbox({"type": "alertmanager", "url": webhook.url, "resend": "1s"})
    outbox.add_events([resolve_alert(build_alert())])
    await wait_until(lambda: len(webhook.events) >= 3)
    assert webhook.events[1] == webhook.events[2]


async def test_check_detects_a_wrong_path(alertmanager):
    urls = alertmanager.url, alertmanager.url + "/wrong"
    config = build_config({"receivers": [{"type": "alertmanager", "url": url} for url in urls]})
    assert await check_receivers(config) == {
        "alertmanager": None,
        "alertmanager-2": "HTTP 404 Not Found; check the url (response: 404 page not found)",
    }
    assert alertmanager.list_alerts() == []
