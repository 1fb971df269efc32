"""Searching, filtering and muting in Chromium, through to their effect."""

import re
from datetime import UTC, datetime

import numpy as np
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from monitor.config.http import HttpSettings
from monitor.config.links import build_alert_url
from monitor.model.actions import Mute, Pin
from monitor.model.events import get_diagnosis
from monitor.model.status import Health
from monitor.model.times import SECOND, from_datetime
from tests.servers.browser import has_horizontal_overflow
from tests.web.controls import click_button, confirm_dialog
from tests.web.samples import (
    MARKUP_NAME,
    START,
    TOKEN,
    build_alert,
    build_snapshot,
    resolve_alert,
    run_server,
)

MUTE_END = datetime(2999, 1, 2, 3, 4, tzinfo=UTC)


def add_mute(monitor, asset, channel=None):
    monitor.muted[asset, channel] = Mute(asset=asset, channel=channel, until=MUTE_END)


def test_channel_unmute_reports_remaining_asset_mute(page, server, monitor):
    add_mute(monitor, "pump-2")
    add_mute(monitor, "pump-2", "flow")
    page.goto(f"{server.url}channel?asset=pump-2&name=flow#token={TOKEN}")
    click_button(page, "Unmute")
    expect(page.get_by_role("dialog")).to_contain_text("all of pump-2 is still muted")
    confirm_dialog(page)
    expect(page.get_by_role("status")).to_contain_text("all of pump-2 is still muted")
    assert list(monitor.muted) == [("pump-2", None)]


@pytest.mark.parametrize("mute_fails", [False, True])
def test_overlapping_actions_each_report_their_own_result(page, server, monitor, mute_fails):
    pending = []
    page.route("**/api/actions", lambda route: pending.append(route), times=1)
    page.goto(f"{server.url}asset?name=pump-3#token={TOKEN}")
    click_button(page, "Mute")
    page.locator("#submit").click()
    page.get_by_role("button", name="Close").click()
    click_button(page, "Pin reference")
    confirm_dialog(page)
    click_button(page, "Accept as normal")
    pending[0].abort() if mute_fails else pending[0].continue_()
    mute_result = "Mute: pump-3. No response" if mute_fails else "Done. Mute: pump-3"
    expect(page.locator("#toasts p")).to_contain_text(["Done. Pin reference: pump-3", mute_result])
    expect(page.get_by_role("dialog")).to_contain_text("Accept as normal: pump-3")
    assert [type(action) for action in monitor.actions] == [Pin] + [Mute] * (not mute_fails)


def test_the_fleet_is_searched_by_channel(page, server, monitor):
    monitor.set_snapshot(build_snapshot("boiler", ["steam_temp", "flow"]))
    page.goto(server.url)
    page.get_by_role("searchbox").fill("STEAM")
    expect(page.locator("#listing tbody th a")).to_have_text(["boiler", "steam_temp"])
    page.get_by_role("link", name="steam_temp").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("steam_temp")


def test_alerts_are_searched_and_filtered(page, server, monitor):
    frozen = build_alert("pump-3", "speed", START, kind="frozen")
    monitor.events += [frozen, resolve_alert(frozen, "false_alert", START + 60 * SECOND)]
    page.goto(f"{server.url}alerts")
    rows, active, resolved = page.locator("#listing tbody th"), "pump-2 / flow", "pump-3 / speed"
    for field, value, expected in (
        (page.get_by_role("searchbox"), "firing", active),
        (page.get_by_role("searchbox"), "marked false", resolved),
        (page.get_by_label("Asset", exact=True), "*-2", active),
        (page.get_by_label("Channel"), "speed", resolved),
        (page.get_by_label("Active since"), "2026-03-04T09:12", active),
        (page.get_by_label("Active until"), "2026-03-04T09:12", resolved),
    ):
        field.fill(value)
        expect(rows).to_have_text([expected])
        field.fill("")
        expect(rows).to_have_text([active, resolved])
    page.get_by_label("Status").select_option("resolved")
    expect(rows).to_have_text([resolved])
    page.get_by_label("Kind").select_option("decoupled")
    expect(page.get_by_text("No alerts match.")).to_be_visible()
    page.reload()
    expect(page.get_by_label("Status")).to_have_value("resolved")
    assert page.goto(f"{server.url}alerts?since=never").status == 400
    expect(page.locator("#filter-error")).to_contain_text("ISO 8601")


def test_the_end_of_a_mute_is_visible_on_a_phone(page, server, monitor):
    add_mute(monitor, "pump-2")
    page.set_viewport_size({"width": 340, "height": 700})
    for url in (build_alert_url(server.settings, build_alert()), server.url):
        page.goto(url)
        expect(page.get_by_text("muted until 2999-01-02 03:04 UTC").first).to_be_in_viewport()
        assert not has_horizontal_overflow(page)


def test_bar_is_red_only_with_an_alert(page, server, monitor):
    monitor.set_snapshot(build_snapshot("pump-3", peak_ratio=np.full(4, 1.3)))
    monitor.set_snapshot(
        build_snapshot("pump-2", peak_ratio=np.full(4, 1.3), alerts=(build_alert(),))
    )
    page.goto(server.url)
    for asset, colour in (("pump-2", "rgb(196, 38, 46)"), ("pump-3", "rgb(29, 95, 209)")):
        expect(page.locator(f"#asset-{asset} .bar rect").last).to_have_css("fill", colour)
    expect(page.locator("#asset-pump-3")).to_contain_text("1.30 (no alert)")


def test_a_silence_alert_has_an_age(page, server, monitor):
    start = from_datetime(datetime.now(UTC)) - 3 * 3600 * SECOND
    alert = build_alert("fan", None, start, kind="silent", neighbours=())
    monitor.set_snapshot(build_snapshot("fan", time=start - 60 * SECOND, alerts=(alert,)))
    page.goto(server.url)
    expect(page.locator(f"#card-{alert.id} h3 small")).to_have_text("3 h")


def test_a_link_that_is_opened_during_start_up_waits_for_the_alert(page, server, monitor):
    snapshots, monitor.snapshots, monitor.events = monitor.snapshots, {}, []
    monitor.state = Health(live=True, ready=False)
    assert page.goto(build_alert_url(server.settings, build_alert())).status == 503
    expect(page.get_by_role("heading", level=1)).to_have_text("Not loaded yet")
    monitor.snapshots, monitor.state = snapshots, Health(live=True, ready=True)
    expect(page.get_by_role("heading", level=1)).to_contain_text("pump-2 / flow")


@pytest.mark.parametrize("fragment", ["#token=", "#token=%", "#token=%20"])
def test_empty_token_in_a_link_does_not_block_a_valid_one(page, server, monitor, fragment):
    page.goto(f"{server.url}asset?name=pump-3{fragment}")
    click_button(page, "Pin reference")
    if fragment == "#token=%":  # It is a token, although a wrong one.
        page.locator("#submit").click()
    page.get_by_label("Token").fill(TOKEN)
    confirm_dialog(page)
    assert monitor.actions == [Pin(asset="pump-3")]


def test_focus_stays_in_the_page_after_an_unmute(page, server, monitor):
    add_mute(monitor, "pump-3")
    add_mute(monitor, "fan")
    page.goto(f"{server.url}#token={TOKEN}")
    for next_focus in (
        page.locator("#mutes tr", has_text="fan").get_by_role("button"),
        page.get_by_role("main"),
    ):
        page.get_by_role("button", name="Unmute").first.focus()
        page.keyboard.press("Enter")
        confirm_dialog(page)
        expect(next_focus).to_be_focused()


def test_the_offline_notice_is_in_utc(chromium, monitor):
    page = chromium.new_page(timezone_id="Asia/Kolkata")
    with run_server(monitor, HttpSettings(listen="127.0.0.1:0")) as server:
        page.goto(server.url)
    expect(page.get_by_role("alert")).to_contain_text("UTC")
    text = re.search(r"at (.*) UTC", page.get_by_role("alert").inner_text())[1]
    page.close()
    assert abs((datetime.fromisoformat(f"{text}Z") - datetime.now(UTC)).total_seconds()) < 600


def test_labels_filter_the_fleet_the_alerts_the_worklist_and_the_api(page, server, monitor):
    monitor.set_snapshot(build_snapshot("pump-3", alerts=(build_alert("pump-3"),)))
    monitor.labels = {"pump-2": {"area": "north"}, "pump-3": {"area": MARKUP_NAME}}
    for path in ("alerts", "worklist", ""):
        page.goto(server.url + path)
        page.get_by_label("Area").select_option(MARKUP_NAME)
        expect(page.locator("#listing tbody th")).to_have_text([re.compile("pump-3")])
    expect(page.get_by_role("heading", level=1)).to_have_text("1 alert on 1 of 1 asset")
    page.locator("#state-alerting").click()
    expect(page.get_by_label("Area")).to_have_value(MARKUP_NAME)
    for path, key in (("assets", "assets"), ("alerts", "firing"), ("worklist", "channels")):
        items = page.request.get(f"{server.url}api/{path}?label.area=n*").json()[key]
        assert [item["asset"] for item in items] == ["pump-2"]


def test_plots_and_readings_have_their_units(page, server, monitor):
    monitor.units = {("pump-2", "flow"): "<m³/h>", ("pump-2", "pressure"): "bar"}
    page.goto(f"{server.url}channel?asset=pump-2&name=flow")
    expect(page.locator("figcaption .unit")).to_have_text(["(<m³/h>)", "(bar)"])
    expect(page.locator("#now .facts")).to_contain_text("41 <m³/h>")


def test_alert_page_shows_current_and_initial_diagnosis(page, server, monitor):
    alert = build_alert()
    diagnoses = {alert.id: replace(get_diagnosis(alert), summary="flow reads 40 too low")}
    changes = {"alerts": (alert,), "diagnoses": diagnoses, "observed": np.full(4, 15.3)}
    monitor.set_snapshot(build_snapshot("pump-2", **changes))
    page.goto(build_alert_url(server.settings, alert))
    expect(page.locator(".lead")).to_contain_text(["At firing: flow no longer", "40 too low"])
    expect(page.locator("#deviation dd")).to_have_text(["-14.3", "-40"])
    for path in ("", "channel?asset=pump-2&name=flow"):
        page.goto(server.url + path)
        expect(page.get_by_role("main")).to_contain_text("flow reads 40 too low")
        expect(page.get_by_role("main")).not_to_contain_text("no longer follows")


def test_the_mute_dialog_fits_a_phone(page, server):
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(f"{server.url}asset?name=pump-3")
    click_button(page, "Mute")
    assert page.get_by_role("dialog").evaluate("node => node.scrollWidth <= node.clientWidth")
