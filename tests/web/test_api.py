import json
import logging
from datetime import UTC, datetime
from urllib.parse import quote

import pytest

from monitor.config.http import HttpSettings
from monitor.config.types import Secret
from monitor.model.actions import Accept, MarkFalse, Mute, Pin, Unmute, Unpin
from monitor.model.events import Contribution
from monitor.model.snapshot import Coverage
from monitor.model.times import SECOND
from tests.web.samples import (
    MARKUP_NAME,
    START,
    TOKEN,
    build_alert,
    build_snapshot,
    resolve_alert,
    send_request,
)

PIN = '{"action": "pin", "asset": "pump-2"}'


def get_json(server, path):
    return json.loads(send_request(server, path).text)


def post_action(server, body, **headers):
    return send_request(
        server, "/api/actions", body, **{"Authorization": f"Bearer {TOKEN}"} | headers
    )


def test_asset_list_has_each_state(server, monitor):
    monitor.set_snapshot(build_snapshot("dead", coverage=Coverage.CONSTANT))
    assets = {summary["asset"]: summary for summary in get_json(server, "/api/assets")["assets"]}
    assert {name: summary["state"] for name, summary in assets.items()} == {
        "dead": "unwatched",
        "fan": "warming_up",
        "press": "idle",
        "pump-2": "alerting",
        "pump-3": "healthy",
        "pump-10": "healthy",
    }
    assert assets["fan"]["warm_up"] == pytest.approx(0.4)
    assert assets["fan"]["coverage"]["warming_up"] == 4
    assert assets["pump-2"]["alerts"] == [build_alert().id]


def test_asset_with_markup_name_lists_channels_with_null_for_nan(server, monitor):
    monitor.set_snapshot(
        build_snapshot(MARKUP_NAME, coverage=Coverage.WARMING_UP, process={"pca": (2.0, 3.0)})
    )
    asset = get_json(server, f"/api/assets/{quote(MARKUP_NAME, safe='')}")
    assert asset["asset"] == MARKUP_NAME
    assert asset["process"] == {"pca": {"score": 2.0, "limit": 3.0}}
    assert asset["channels"][0]["channel"] == "flow"
    assert asset["channels"][0]["limits"] == {"residual": None}


def test_alerts_are_listed_by_severity_and_fetched_with_evidence(server, monitor):
    critical, old = build_alert("fan", severity="critical"), build_alert("pump-3")
    monitor.set_snapshot(build_snapshot("fan", alerts=(critical,)))
    monitor.events += [old, resolve_alert(old)]
    alerts = get_json(server, "/api/alerts")
    assert [event["id"] for event in alerts["firing"]] == [critical.id, build_alert().id]
    assert [event["id"] for event in alerts["resolved"]] == [old.id]
    assert len(get_json(server, f"/api/alerts/{critical.id}")["evidence"]["observed"]) == 400
    assert get_json(server, f"/api/alerts/{old.id}")["resolved"]["resolution"] == "recovered"


@pytest.mark.parametrize("path", ["/api/assets/nothing", "/api/alerts/nothing"])
def test_an_unknown_name_is_not_found(server, path):
    assert send_request(server, path).status == 404
    assert get_json(server, path)["error"].startswith("no s")


def test_every_action_reaches_the_monitor(server, monitor):
    for fields in (
        {"action": "mute", "channel": "flow", "until": "2999-01-01T01:00:00+01:00"},
        {"action": "unmute"},
        {"action": "accept", "channel": "flow"},
        {"action": "pin"},
        {"action": "unpin"},
        {"action": "false", "alert": "abc"},
    ):
        assert post_action(server, json.dumps(fields | {"asset": "fan"})).status == 200
    assert monitor.actions == [
        Mute(asset="fan", channel="flow", until=datetime(2999, 1, 1, tzinfo=UTC)),
        Unmute(asset="fan"),
        Accept(asset="fan", channel="flow"),
        Pin(asset="fan"),
        Unpin(asset="fan"),
        MarkFalse(asset="fan", alert="abc"),
    ]
    assert [mute["channel"] for mute in get_json(server, "/api/mutes")["mutes"]] == ["flow"]


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", "Bearer é", f"Basic {TOKEN}"])
def test_an_action_needs_the_token(server, monitor, header):
    response = post_action(server, PIN, Authorization=header)
    assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert not monitor.actions


def test_token_header_works_with_proxy_authorization(server):
    assert (
        post_action(server, PIN, Authorization="Basic bWU6cHc=", X_Monitor_Token=TOKEN).status
        == 200
    )


@pytest.mark.parametrize("token", [None, Secret(""), Secret(" \n")])
def test_actions_are_forbidden_without_configured_token(server, monitor, token):
    server.apply_settings(HttpSettings(token=token))
    response = post_action(server, PIN, Authorization="Bearer ")
    assert response.status == 403
    assert "http.token" in response.text
    assert not monitor.actions


def test_an_action_is_logged_as_json_on_one_line(server, caplog):
    caplog.set_level(logging.INFO)
    post_action(server, json.dumps({"action": "accept", "asset": "fan", "channel": "a\n\x85"}))
    expected = r'Action from 127.0.0.1: {"action":"accept","asset":"fan","channel":"a\n\x85"}'
    assert expected in caplog.messages


def test_a_reload_replaces_the_token(server):
    server.apply_settings(HttpSettings(token=Secret("new\n")))
    assert post_action(server, PIN).status == 401
    assert post_action(server, PIN, Authorization="Bearer new").status == 200


def test_cross_site_action_is_forbidden_with_valid_token(server, monitor):
    assert post_action(server, PIN, Sec_Fetch_Site="cross-site").status == 403
    assert not monitor.actions


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("", 400, "not an action"),
        (b'{"action": "pin", "asset": "\xff"}', 400, "not an action"),
        ('{"x": ' + "[" * 30_000, 400, "not an action"),
        ('{"action": "explode", "asset": "fan"}', 400, "explode"),
        ('{"action": "accept", "asset": "fan", "chanel": "flow"}', 400, "chanel"),
        ('{"action": "pin", "asset": "nothing"}', 400, "no asset is named"),
        ('{"action": "mute", "asset": "fan"}', 400, "until"),
        ('{"action": "mute", "asset": "fan", "until": "2999-01-01T00:00:00"}', 400, "time zone"),
        ('{"action": "mute", "asset": "fan", "until": "2001-01-01T00:00:00Z"}', 400, "future"),
        (PIN + " " * 70_000, 413, "size"),
    ],
    ids=range(10),
)
def test_invalid_action_is_rejected_with_its_cause(server, monitor, body, status, cause):
    response = post_action(server, body)
    assert response.status == status
    assert cause in json.loads(response.text)["error"]
    assert not monitor.actions


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", "pump-2 fan pump-3"),
        ("asset=pump-2&_=1", "pump-2"),
        ("asset=pump-*", "pump-2 pump-3"),
        ("asset=pump", ""),
        ("channel=speed", "fan pump-3"),
        ("kind=Frozen", "pump-3"),
        ("status=firing", "pump-2 fan"),
        ("status=resolved&channel=speed", "pump-3"),
        ("status=accepted", "pump-3"),
        ("status=recovered", ""),
        ("since=2026-03-04T09:12:00Z", "pump-2 fan"),
        ("since=2026-03-04T10:11:00+01:00", "pump-2 fan pump-3"),
        ("until=2026-03-04 09:12", "fan pump-3"),
        ("until=2026-03-04", ""),
    ],
)
def test_alerts_are_filtered(server, monitor, query, expected):
    contributions = (Contribution("speed", 1.0),)
    process = build_alert("fan", None, START + 100 * SECOND, kind="process", channels=contributions)
    frozen = build_alert("pump-3", "speed", START + SECOND, kind="frozen")
    monitor.set_snapshot(build_snapshot("fan", alerts=(process,)))
    monitor.events += [frozen, resolve_alert(frozen, "accepted", START + 90 * SECOND)]
    alerts = get_json(server, f"/api/alerts?{query.replace(' ', '%20')}")
    assert [alert["asset"] for alert in alerts["firing"] + alerts["resolved"]] == expected.split()


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("assets=fan", "unknown parameter 'assets'"),
        ("asset=a&asset=b", "once"),
        ("kind=broken", "kind must be one of"),
        ("status=open", "firing, resolved"),
        ("since=yesterday", "ISO 8601"),
        ("since=0001-01-01T00:00%2B10:00", "ISO 8601"),
        ("since=2026-02-01&until=2026-01-01", "later than"),
    ],
)
def test_invalid_filter_is_rejected_with_its_cause(server, query, cause):
    response = send_request(server, f"/api/alerts?{query}")
    assert response.status == 400
    assert cause in json.loads(response.text)["error"]
