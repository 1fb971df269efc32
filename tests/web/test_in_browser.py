from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from monitor.config.http import HttpSettings
from monitor.config.links import build_alert_url
from monitor.model.actions import Accept, MarkFalse, Pin, Unmute
from tests.servers.browser import has_horizontal_overflow
from tests.web.controls import click_button, confirm_dialog
from tests.web.samples import MARKUP_NAME, TOKEN, build_alert, build_snapshot, run_server


def test_notification_link_opens_evidence_without_external_requests(page, server):
    loaded = []
    page.on("response", lambda response: loaded.append((response.url, response.status)))
    page.goto(build_alert_url(server.settings, build_alert()))
    evidence = page.locator("#then")
    expect(evidence.get_by_role("img", name="flow, observed and expected")).to_be_in_viewport()
    expect(evidence.get_by_role("img", name="pressure")).to_be_visible()
    expect(evidence.get_by_role("row", name="pressure 0.97 0.08")).to_be_visible()
    assert evidence.locator("path.observed").bounding_box()["width"] > 600
    assert {(url.startswith(server.url), status) for url, status in loaded} == {(True, 200)}


def test_updates_preserve_input_and_focus(page, server, monitor):
    page.goto(server.url)
    page.keyboard.press("/")
    page.keyboard.type("pump")
    page.keyboard.press("ArrowLeft")
    rows = page.locator("#listing tbody th")
    expect(rows).to_have_text(["pump-2", "pump-3", "pump-10"])
    monitor.set_snapshot(build_snapshot("pump-3", alerts=(build_alert("pump-3"),)))
    expect(page.get_by_role("heading", level=1)).to_have_text("2 alerts on 2 of 5 assets")
    search = page.get_by_role("searchbox")
    expect(search).to_be_focused()
    assert search.evaluate("box => [box.value, box.selectionStart]") == ["pump", 3]

    link = rows.get_by_role("link", name="pump-10")
    link.focus()
    monitor.set_snapshot(build_snapshot("pump-10", alerts=(build_alert("pump-10"),)))
    monitor.set_snapshot(build_snapshot("pump-2"))
    expect(rows).to_have_text(["pump-3", "pump-10", "pump-2"])
    expect(link).to_be_focused()


def test_the_page_reports_an_unreachable_daemon_and_recovers(page, monitor):
    with run_server(monitor, HttpSettings(listen="127.0.0.1:0")) as server:
        page.goto(server.url)
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(page.get_by_role("heading", level=1)).to_have_text("1 alert on 1 of 5 assets")
    monitor.set_snapshot(build_snapshot("pump-2"))
    with run_server(monitor, server.settings):
        expect(page.get_by_role("heading", level=1)).to_have_text("No alerts on 5 assets")
        expect(page.get_by_role("alert")).to_be_hidden()


def test_mute_can_be_set_by_keyboard(page, server, monitor):
    def tab_to_text(text):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent").strip() == text:
                return page.keyboard.press("Enter")
        pytest.fail(f"Tab never reached {text}")

    page.goto(server.url)
    with page.expect_navigation():
        tab_to_text("pump-2 / flow")
    tab_to_text("Mute")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Tab")
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("alert")).to_contain_text("not the monitor's token")
    page.keyboard.type(TOKEN[:4])
    monitor.set_snapshot(build_snapshot("pump-2", alerts=(build_alert(summary="Worse now."),)))
    expect(page.get_by_text("Worse now.")).to_be_attached()
    page.keyboard.type(TOKEN[4:] + "\n")
    expect(page.get_by_role("button", name="Unmute")).to_be_focused()
    (mute,) = monitor.actions
    assert (mute.asset, mute.channel) == ("pump-2", "flow")
    assert timedelta(hours=7) < mute.until - datetime.now(UTC) <= timedelta(hours=8)


def test_every_button_sends_its_action_for_names_with_markup(page, server, monitor):
    alert = build_alert(MARKUP_NAME, MARKUP_NAME)
    monitor.set_snapshot(build_snapshot(MARKUP_NAME, [MARKUP_NAME], alerts=(alert,)))
    page.goto(f"{build_alert_url(server.settings, alert)}#token={TOKEN}")
    assert TOKEN not in page.url
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"{MARKUP_NAME} / {MARKUP_NAME}")
    for label in ("Mark false", "Accept as normal"):
        click_button(page, label)
        confirm_dialog(page)
    page.locator(".crumbs").get_by_role("link", name=MARKUP_NAME).click()
    page.wait_for_load_state()
    click_button(page, "Pin reference")
    confirm_dialog(page)
    click_button(page, "Mute")
    page.get_by_role("combobox").select_option("")
    page.get_by_label("Until, in your local time").fill("2001-01-01T12:00")
    page.locator("#submit").click()
    expect(page.get_by_role("alert")).to_contain_text("must be in the future")
    page.get_by_label("Until, in your local time").fill("2999-01-15T12:00")
    confirm_dialog(page)
    click_button(page, "Unmute")
    confirm_dialog(page)
    assert monitor.actions.pop(3).until.year == 2999
    assert monitor.actions == [
        MarkFalse(asset=MARKUP_NAME, alert=alert.id),
        Accept(asset=MARKUP_NAME, channel=MARKUP_NAME),
        Pin(asset=MARKUP_NAME),
        Unmute(asset=MARKUP_NAME),
    ]
    assert page.locator("img").count() == 0


def test_every_view_fits_a_phone_and_follows_the_theme(page, server, monitor):
    long_name = "Line_4." * 20
    alert = build_alert(long_name, long_name)
    monitor.set_snapshot(build_snapshot(long_name, [long_name, "speed"], alerts=(alert,)))
    page.set_viewport_size({"width": 340, "height": 700})
    views = ("", "alerts", f"alert?id={alert.id}", f"asset?name={long_name}")
    for view in (*views, f"channel?asset={long_name}&name={long_name}"):
        assert page.goto(server.url + view).ok
        assert not has_horizontal_overflow(page), view
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 246, 249)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 19, 27)")


def test_page_works_under_a_path_prefix(page, server, monitor):
    def forward_request(route):
        url = route.request.url.replace("http://plant.example/monitor/", server.url)
        assert url.startswith(server.url)
        route.fulfill(response=route.fetch(url=url))

    page.route("**/*", forward_request)
    page.goto(f"http://plant.example/monitor/#token={TOKEN}")
    with page.expect_navigation():
        page.get_by_role("link", name="pump-3").click()
    click_button(page, "Pin reference")
    confirm_dialog(page)
    assert monitor.actions == [Pin(asset="pump-3")]
    page.unroute_all(behavior="ignoreErrors")


def test_cross_site_page_cannot_read_or_send_actions(chromium, server, monitor):
    # With CSP off, the 403 page simulates a site whose name was rebound to the monitor.
    page = chromium.new_page(bypass_csp=True)
    assert page.goto(server.url.replace("127.0.0.1", "other.example")).status == 403
    outcomes = page.evaluate(
        """([url, token]) => {
            const body = JSON.stringify({action: "pin", asset: "fan"});
            const headers = {Authorization: `Bearer ${token}`};
            return Promise.all([
                fetch("/api/assets"),
                fetch("/metrics", {headers: {"Accept-Language": ""}}),
                fetch(url + "api/assets"),
                fetch(url + "api/actions", {method: "POST", body, headers}),
                fetch(url + "api/actions", {method: "POST", body, headers, mode: "no-cors"}),
            ].map((request) => request.then((response) => response.status, () => "blocked")));
        }""",
        [server.url, TOKEN],
    )
    page.close()
    assert outcomes == [403, 403, "blocked", "blocked", "blocked"]
    assert not monitor.actions
