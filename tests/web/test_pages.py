import asyncio
import re

import pytest

from monitor.config.http import HttpSettings
from monitor.config.links import build_alert_path
from monitor.model.events import Contribution
from monitor.model.status import Health
from monitor.web import pages
from tests.web.samples import build_alert, build_snapshot, resolve_alert, send_request

ALERT = "/" + build_alert_path(build_alert())


def get_row_names(server, path):
    return re.findall(r'<tr id="(?:asset|channel)-([^"]+)"', send_request(server, path).text)


def test_assets_are_sorted_by_state_and_can_be_filtered(server):
    assert get_row_names(server, "/") == ["pump-2", "fan", "press", "pump-3", "pump-10"]
    assert get_row_names(server, "/?state=healthy") == ["pump-3", "pump-10"]
    assert get_row_names(server, "/?q=10+PUMP") == ["pump-10"]


def test_large_fleet_is_paginated_with_bounded_page_size(server, monitor):
    for number in range(1000):
        monitor.set_snapshot(
            build_snapshot(f"unit-{number}", alerts=(build_alert(f"unit-{number}"),))
        )
    for path in ("/", "/alerts"):
        assert len(send_request(server, path).text) < 200_000
    assert get_row_names(server, "/?q=unit&page=2") == [f"unit-{n}" for n in range(50, 100)]
    assert get_row_names(server, "/?q=unit&page=999")[-1] == "unit-999"
    assert get_row_names(server, "/?q=unit&page=nonsense")[0] == "unit-0"


def test_a_wide_asset_lists_alerting_channels_first_and_sorts_by_score(server, monitor):
    channels = [f"c{number}" for number in range(2000)]
    monitor.set_snapshot(build_snapshot("wide", channels, alerts=(build_alert("wide", "c1500"),)))
    assert get_row_names(server, "/asset?name=wide") == ["c1500", *channels[:49]]
    assert get_row_names(server, "/asset?name=wide&sort=e_score")[0] == "c1999"
    assert get_row_names(server, "/asset?name=wide&sort=ratio")[0] == "c0"


def test_a_resolved_alert_keeps_its_evidence_and_shows_its_resolution(server, monitor):
    monitor.set_snapshot(build_snapshot("pump-2"))
    monitor.events.append(resolve_alert(build_alert(), "new_normal"))
    text = send_request(server, ALERT).text
    assert "learned as the new normal" in text
    assert "When it fired" in text
    assert "Mark false" not in text


def test_alert_link_falls_back_to_channel_then_asset(server, monitor):
    monitor.stored_evidence.clear()
    monitor.events.clear()
    text = send_request(server, ALERT).text
    assert "rows of that time are no longer kept" in text
    assert "flow, observed and expected" in text

    monitor.set_snapshot(build_snapshot("pump-2"))
    text = send_request(server, ALERT).text
    assert "This is its channel as it is now" in text
    assert "flow, observed and expected" in text

    monitor.set_snapshot(build_snapshot("pump-2", ["speed"]))
    assert 'href="asset?name=pump-2"' in send_request(server, ALERT).text

    monitor.snapshots = {}
    response = send_request(server, ALERT)
    assert response.status == 404
    assert "another replica" in response.text


def test_an_alert_on_the_asset_ranks_its_channels(server, monitor):
    parts = (Contribution("speed", 0.7), Contribution("flow", 0.3))
    alert = build_alert("fan", None, kind="process", channels=parts, neighbours=())
    monitor.set_snapshot(build_snapshot("fan", alerts=(alert,), process={"pca": (6.0, 3.0)}))
    text = send_request(server, "/" + build_alert_path(alert)).text
    assert "70%" in text
    assert "speed, observed and expected" in text
    assert "2.00" in send_request(server, "/asset?name=fan").text


def test_a_busy_scorer_does_not_block_the_page(server, monitor, monkeypatch):
    monkeypatch.setattr(pages, "EVIDENCE_TIMEOUT_SECONDS", 0.01)
    monitor.get_evidence = lambda asset, channel: asyncio.Event().wait()
    assert "flow, observed and expected" in send_request(server, "/").text


@pytest.mark.parametrize(
    ("problems", "expected"), [((), "not scoring"), (("No broker answers.",), "No broker answers.")]
)
def test_health_problems_are_shown(server, monitor, problems, expected):
    monitor.snapshots = {}
    monitor.state = Health(live=True, ready=False, problems=problems)
    text = send_request(server, "/").text
    assert expected in text
    assert "Waiting for readings" in text


def test_buttons_are_disabled_with_a_reason_without_a_token(server):
    assert " disabled>Mark false" not in send_request(server, ALERT).text
    server.apply_settings(HttpSettings())
    text = send_request(server, ALERT).text
    assert " disabled>Mark false" in text
    assert "Actions are off" in text


def test_a_channel_shows_its_clock_offset(server, monitor):
    monitor.set_snapshot(build_snapshot("fan", clock_offsets={"flow": 20 * 10**6}))
    assert "20 s behind, corrected" in send_request(server, "/channel?asset=fan&name=flow").text
    assert "corrected" not in send_request(server, "/channel?asset=fan&name=speed").text
