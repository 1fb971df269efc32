"""The status page of a running demo, in Chromium."""

import json
import subprocess
from datetime import UTC, datetime
from itertools import takewhile

import pytest
from playwright.sync_api import expect

from tests.servers.daemon import COMMAND, Replica
from tests.web.controls import click_button, confirm_dialog
from tests.web.samples import TOKEN


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Shared by the tests that do not need its first alert to be active. Each has its own asset."""
    with Replica(tmp_path_factory.mktemp("demo"), {"http": {"token": TOKEN}}, "demo") as replica:
        replica.start().wait_for_log("FIRING")
        yield replica


def test_replacement_is_recorded_from_the_worklist(page, replica):
    def run_command(*arguments):
        command = [*COMMAND, *arguments, "--config", demo.config_file]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    demo = replica({"http": {"token": TOKEN}}, "demo").start()
    demo.wait_for_log("FIRING.*pump-1 / flow")
    entries = json.loads(run_command("worklist", "--output", "json"))["channels"]
    alerting = takewhile(lambda entry: entry["status"] == "alerting", entries)
    assert ("pump-1", "flow") in [(entry["asset"], entry["channel"]) for entry in alerting]
    assert 'worklist_rank{asset="pump-1",channel="flow"' in demo.get("/metrics")[1]
    assert "pump-1,flow,alerting" in demo.get("/api/worklist.csv")[1]
    [alert] = demo.request_api("alerts?asset=pump-1&channel=flow")["firing"]
    run_command("act", "acknowledge", alert["id"], "--by", "day shift")

    page.goto(f"http://{demo.address}/worklist#token={TOKEN}")
    with page.expect_navigation():
        page.get_by_role("link", name="pump-1 / flow").click()
    with page.expect_navigation():
        page.get_by_role("link", name="Week").click()
    expect(page.locator("#now path.expected")).to_be_visible(timeout=5000)
    expect(page.locator("#now path.record")).to_have_count(1)
    click_button(page, "Replaced")
    page.get_by_label("Note").fill("<b>WO 7</b>")
    confirm_dialog(page)
    expect(page.locator("#records")).to_contain_text("<b>WO 7</b>")
    expect(page.locator("#records")).to_contain_text("day shift")
    expect(page.locator("#resolved")).to_contain_text("sensor replaced")
    actions = demo.request_api("actions?channel=flow")["actions"]
    assert [action["action"] for action in actions] == ["replaced", "acknowledge"]

    assert "matched" in run_command("act", "mute", "pump-*", "fl?w", "--for", "1h")
    assert ("pump-1", "flow") in {
        (mute["asset"], mute["channel"]) for mute in demo.request_api("mutes")["mutes"]
    }
    run_command("act", "unmute", "*", "*")
    assert demo.request_api("mutes") == {"mutes": []}


def test_alert_evidence_is_shown_and_its_asset_takes_actions(page, demo):
    page.goto(f"http://{demo.address}/alerts#token={TOKEN}")
    page.get_by_role("link", name="pump-1 / flow").first.click()
    evidence = page.locator("#then")
    expect(evidence.locator("path.expected")).to_be_visible()
    expect(evidence.locator("path.neighbour").first).to_be_visible()
    expect(evidence.get_by_role("table")).to_contain_text("Before")

    with page.expect_navigation():
        page.locator(".crumbs").get_by_role("link", name="pump-1").click()
    page.get_by_role("button", name="Pin reference").click()
    page.locator("#submit").click()
    expect(page.get_by_role("button", name="Unpin reference")).to_be_visible()
    assert json.loads(demo.get("/api/assets/pump-1")[1])["pinned"]

    mute = [*COMMAND, "act", "mute", "pump-1", "--for", "1h", "--config", demo.config_file]
    subprocess.run(mute, check=True)
    expect(page.get_by_role("heading", level=1)).to_contain_text("muted")


def test_the_demo_ranks_and_plots_its_peer_group(page, demo):
    page.goto(f"http://{demo.address}/")
    with page.expect_navigation():
        page.get_by_role("link", name="Peers").click()
    expect(page.locator("#member-inverter-3")).to_contain_text("deviating")
    expect(page.locator("#plot-inverter-3 path.expected")).to_be_visible()
    members = {member["asset"]: member for member in demo.request_api("peers")["members"]}
    assert -0.08 < members["inverter-3"]["deviation"] < -0.06
    assert 'peer_deviation_ratio{group="solar",asset="inverter-3"' in demo.get("/metrics")[1]
    page.goto(f"http://{demo.address}/worklist")
    expect(page.locator('[id="sensor-inverter-3:ac_power"]')).to_contain_text("%")


def test_a_mute_is_scheduled_on_the_page_and_a_past_period_is_excluded(page, demo):
    def get_limits():
        return [channel["limits"] for channel in demo.request_api("assets/fan-1")["channels"]]

    page.goto(f"http://{demo.address}/asset?name=fan-1#token={TOKEN}")
    click_button(page, "Mute")
    page.get_by_label("From, in").fill("2999-01-01T08:00")
    page.get_by_label("Exclude this period").check()
    confirm_dialog(page)
    expect(page.locator("#mutes")).to_contain_text("excluded from training")
    expect(page.locator("#heading .muted")).to_have_count(0)
    click_button(page, "Cancel mute")
    confirm_dialog(page)
    expect(page.locator("#mutes", has_text="fan-1")).to_have_count(0)

    def count_armed():
        return sum(limits["drift"] is not None for limits in get_limits())

    target = ["fan-1", "--since", "2020-01-01", "--config", demo.config_file]
    exclusion = ["--until", datetime.now(UTC).isoformat(), "--exclude-from-training"]
    assert count_armed()
    subprocess.run([*COMMAND, "act", "mute", *target, *exclusion], check=True)
    assert count_armed() == 0
    assert "fan-1" not in [mute["asset"] for mute in demo.request_api("mutes")["mutes"]]
    subprocess.run([*COMMAND, "act", "unmute", *target], check=True)
    assert count_armed()
