import socket

import pytest

from monitor.config.http import HttpSettings
from monitor.config.links import build_alert_url, get_local_url
from monitor.model.errors import InputError
from monitor.model.status import Health
from tests.web.samples import build_alert, run_server, send_request


def test_probes_follow_health_and_report_the_reason(server, monitor):
    assert (send_request(server, "/healthz").status, send_request(server, "/readyz").status) == (
        200,
        200,
    )
    monitor.state = Health(live=True, ready=False, problems=("The broker is down.",))
    assert send_request(server, "/healthz").status == 200
    assert send_request(server, "/readyz")[:2] == (503, "not ok\nThe broker is down.\n")
    monitor.state = Health(live=False, ready=True)
    assert send_request(server, "/healthz").status == 503


def test_scrape_has_the_content_type_of_the_metrics(server):
    response = send_request(server, "/metrics")
    assert response.text == "up 1\n"
    assert response.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"


def test_bind_error_reports_the_address(server, monitor):
    busy = pytest.raises(InputError, match=f"cannot listen on {server.settings.listen}")
    with busy, run_server(monitor, server.settings):
        pass


@pytest.mark.parametrize("path", ["/", "/api/assets", "/api/alerts", "/metrics"])
def test_browser_request_with_unknown_host_is_forbidden(server, path):
    response = send_request(server, path, Host="rebound.example:9464", Accept_Language="en")
    assert response.status == 403
    assert "http.allowed_hosts" in response.text


def test_forwarded_host_header_is_ignored(server):
    assert (
        send_request(server, "/", Host="rebound.example", X_Forwarded_Host="localhost").status
        == 403
    )


@pytest.mark.parametrize("path", ["/metrics", "/healthz", "/readyz"])
def test_scrapers_and_probes_may_use_any_name(server, path):
    assert send_request(server, path, Host="monitor.plant.example:9464").status == 200


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9464", 200),
        ("[::1]:9464", 200),
        ("192.0.2.7", 200),
        ("monitor:9464", 200),
        ("monitor.plant.svc.cluster.local", 200),
        ("Plant.Example.", 200),
        ("a.proxy.example:8443", 200),
        ("plant.example.other.example", 403),
        ("127.0.0.1.other.example", 403),
        ("localhost.other.example", 403),
        ("[broken", 403),
    ],
)
def test_allowed_host_names(server, host, status):
    server.apply_settings(
        HttpSettings(external_url="https://plant.example/m", allowed_hosts=("*.proxy.example",))
    )
    assert send_request(server, "/", Host=host).status == status


@pytest.mark.parametrize("path", ["/", "/nowhere", "/api/assets", "/static/live.js"])
def test_every_response_has_csp_and_no_cors_header(server, path):
    headers = send_request(server, path, Origin="http://other.example").headers
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert "Access-Control-Allow-Origin" not in headers


@pytest.mark.parametrize(
    ("settings", "start"),
    [
        ({}, "http://127.0.0.1:9464/alert?id="),
        ({"listen": "[::1]:80"}, "http://[::1]:80/alert?id="),
        ({"listen": "0.0.0.0:80"}, f"http://{socket.gethostname()}:80/alert?id="),
        ({"external_url": "https://plant.example/m/"}, "https://plant.example/m/alert?id="),
    ],
)
def test_notification_link_follows_http_settings(settings, start):
    assert build_alert_url(HttpSettings(**settings), build_alert()).startswith(
        start + build_alert().id
    )


def test_long_names_are_omitted_from_the_link():
    event = build_alert("泵" * 512, "流" * 512)
    assert build_alert_url(HttpSettings(), event) == f"http://127.0.0.1:9464/alert?id={event.id}"


def test_a_wildcard_address_is_reached_on_loopback():
    assert get_local_url(HttpSettings(listen="0.0.0.0:80")) == "http://127.0.0.1:80/"


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"listen": "9464"}, "host:port"),
        ({"listen": ":9464"}, "0.0.0.0:9464"),
        ({"listen": "localhost:70000"}, "host:port"),
        ({"external_url": "plant.example"}, "https://"),
        ({"external_url": "https://me:secret@plant.example"}, "no login"),
        ({"allowed_hosts": ("https://plant.example",)}, "bare names"),
    ],
)
def test_invalid_setting_error_includes_the_remedy(settings, remedy):
    with pytest.raises(ValueError, match=remedy):
        HttpSettings(**settings)
