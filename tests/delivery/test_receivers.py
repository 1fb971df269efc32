"""What each service is sent. Slack, Teams and PagerDuty are loopback mocks."""

import base64
import re
import ssl
import subprocess

import msgspec
import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from monitor.config.delivery import name_receivers
from monitor.config.root import build_config
from monitor.delivery.check import check_receivers
from monitor.model.events import Contribution, Neighbour
from tests.servers.webhook import Collector
from tests.web.samples import build_alert, resolve_alert

FLOW = build_alert()
LINK = f"http://127.0.0.1:9464/alert?id={FLOW.id}&asset=pump-2&channel=flow"
MARKUP = "<!channel> & [win](http://127.0.0.1/) *now*"
LONG_NAME = "<&𝄞" * 171
LARGEST_EVENT = build_alert(
    LONG_NAME,
    LONG_NAME,
    summary=LONG_NAME * 20,
    neighbours=(Neighbour(LONG_NAME, 0.9, 0.1),) * 64,
    channels=(Contribution(LONG_NAME, 0.1),) * 2000,
)


def build_secret(filler):
    return "whsec_" + base64.b64encode(filler * 32).decode()


def find_texts(document, kind):
    """Return the text of every object of one type, at any depth."""
    if isinstance(document, dict):
        own = [document["text"]] if document.get("type") == kind else []
        return own + find_texts(list(document.values()), kind)
    parts = document if isinstance(document, list) else ()
    return [text for part in parts for text in find_texts(part, kind)]


@pytest.fixture
def send_events(start_outbox, webhook):
    async def deliver_events(kind, *events, **settings):
        outbox = start_outbox({"type": kind, "url": webhook.url} | settings)
        outbox.add_events(events)
        assert await outbox.wait_until_drained(60)
        return webhook.posts

    return deliver_events


async def test_the_webhook_body_is_the_event_and_a_link(send_events, webhook):
    url = webhook.url + "?sp=%2Frun&sig=a%2Bb"
    (sent,) = await send_events("webhook", FLOW, url=url, headers={"Authorization": "Bearer x"})
    assert sent.json == msgspec.json.decode(msgspec.json.encode(FLOW)) | {"link": LINK}
    assert sent.path == "/hook?sp=%2Frun&sig=a%2Bb"
    assert sent.headers["authorization"] == "Bearer x"
    assert sent.headers["content-type"] == "application/json"
    assert "webhook-signature" not in sent.headers


async def test_the_reference_library_accepts_the_signatures(send_events, webhook):
    webhook.get_response = lambda sent: 400 if len(webhook.posts) == 1 else 200
    event = build_alert(channel="Drehzahl ü")
    posts = await send_events(
        "webhook", event, resolve_alert(event), secret=f"{build_secret(b'a')} {build_secret(b'b')}"
    )
    for sent in posts:
        for key in (b"a", b"b"):
            assert Webhook(build_secret(key)).verify(sent.body, sent.headers)["id"] == event.id
        with pytest.raises(WebhookVerificationError):
            Webhook(build_secret(b"c")).verify(sent.body, sent.headers)
    attempt, retry, resolution = (sent.headers["webhook-id"] for sent in posts)
    assert attempt == retry != resolution


@pytest.mark.parametrize("kind", ["slack", "teams", "pagerduty", "alertmanager"])
async def test_message_has_summary_evidence_and_link(send_events, kind):
    (sent,) = await send_events(
        kind, FLOW, **({"routing_key": "key"} if kind == "pagerduty" else {})
    )
    body = sent.body.decode().replace("&amp;", "&").replace("&gt;", ">")
    for part in (FLOW.summary, "41", "55.3", "motor_current (r -0.94 -> -0.91)", LINK):
        assert part in body


async def test_monitor_alert_links_to_the_front_page_and_has_no_score(send_events):
    (sent,) = await send_events("slack", build_alert("sensor-monitor", None, kind="monitor"))
    assert b"<http://127.0.0.1:9464/|" in sent.body
    assert b"Score" not in sent.body


async def test_slack_escapes_markup_in_names(send_events):
    (sent,) = await send_events("slack", build_alert(channel=MARKUP))
    assert b"<!" not in sent.body
    assert "&lt;!channel&gt; &amp; [win]" in find_texts(sent.json, "plain_text")[0]
    (link,) = find_texts(sent.json, "mrkdwn")
    assert re.fullmatch(r"<http[^<>|* ]+\|See the evidence>", link)


async def test_slack_blocks_are_within_their_limits(send_events):
    (sent,) = await send_events("slack", LARGEST_EVENT)
    header, section, evidence, link = sent.json["blocks"]
    assert len(header["text"]["text"]) <= 150
    assert max(len(section["text"]["text"]), len(link["text"]["text"])) <= 3000
    assert len(evidence["fields"]) <= 10
    assert max(map(len, find_texts(evidence, "plain_text"))) <= 2000
    assert not re.search("&(?!lt;|gt;|amp;)", " ".join(find_texts(sent.json, "plain_text")))


async def test_teams_gets_an_adaptive_card_with_names_as_text(send_events):
    (sent,) = await send_events("teams", build_alert(channel=MARKUP))
    (attachment,) = sent.json["attachments"]
    assert sent.json["type"] == "message"
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert {block["type"] for block in attachment["content"]["body"]} == {"RichTextBlock"}
    assert MARKUP in find_texts(attachment, "TextRun")[0]


async def test_the_largest_teams_card_is_under_its_limit(send_events):
    (sent,) = await send_events("teams", LARGEST_EVENT)
    assert len(sent.json["attachments"][0]["content"]["body"]) > 5
    assert len(sent.body.decode().encode("utf-16")) < 28_000


@pytest.mark.parametrize("kind", ["slack", "teams"])
async def test_a_caught_up_backlog_is_one_alert_and_one_digest(start_outbox, webhook, kind):
    outbox = start_outbox({"type": kind, "url": webhook.url})
    outbox.set_lagging(["pump-2"])
    for number in range(200):
        resolved = build_alert(channel=f"old-{number}")
        outbox.add_events([resolved, resolve_alert(resolved)])
    outbox.add_events([FLOW])
    outbox.set_lagging([])
    assert await outbox.wait_until_drained(60)
    alert, digest = webhook.posts
    assert b"Warning: pump-2 / flow" in alert.body
    assert b"Resolved: 200 alerts" in digest.body
    assert digest.arrival_time - alert.arrival_time >= 1


async def test_pagerduty_triggers_and_resolves_under_one_key(send_events):
    posts = await send_events(
        "pagerduty", LARGEST_EVENT, resolve_alert(LARGEST_EVENT), routing_key="key"
    )
    trigger, resolve = (sent.json for sent in posts)
    address = {"routing_key": "key", "dedup_key": LARGEST_EVENT.id}
    assert trigger.items() >= (address | {"event_action": "trigger"}).items()
    assert resolve == address | {"event_action": "resolve"}
    assert len(trigger["payload"]["summary"]) == 1024
    assert (trigger["payload"]["source"], trigger["payload"]["severity"]) == (LONG_NAME, "warning")
    assert len(posts[0].body) < 512_000


async def test_a_proxy_is_used_when_set(send_events, webhook):
    with Collector() as upstream:
        (sent,) = await send_events("webhook", FLOW, url=upstream.url, proxy=webhook.url)
        assert (sent.path, upstream.posts) == (upstream.url, [])


async def test_check_reports_each_cause_and_sends_no_notification(webhook, tmp_path):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hook"
    names = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(f"{command} {names}".split(), cwd=tmp_path, check=True, capture_output=True)  # noqa: ASYNC221
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with Collector(tls) as secure, Collector() as stopped:
        stopped.stop()
        receivers = {
            "plain": {"url": webhook.url},
            "trusted": {"url": secure.url, "ca_file": str(tmp_path / "cert.pem")},
            "untrusted": {"url": secure.url},
            "down": {"url": stopped.url},
        }
        listed = [{"type": "webhook", "name": name} | rest for name, rest in receivers.items()]
        problems = await check_receivers(build_config({"receivers": listed}))
    assert (problems["plain"], problems["trusted"]) == (None, None)
    assert "certificate" in problems["untrusted"]
    assert problems["down"] == "cannot connect: Connection refused"
    assert webhook.posts == secure.posts == []


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"url": "s3cret.example/hook"}, "write it like https://"),
        ({"url": "http://127.0.0.1:s3cret/"}, "write it like https://"),
        ({"url": "http://127.0.0.1/ s3cret"}, "write it like https://"),
        ({"proxy": "s3cret"}, "proxy is not an HTTP URL"),
        ({"secret": "s3cret"}, "openssl rand"),
        ({"secret": ""}, "openssl rand"),
        ({"headers": {"X-Key": "s3cret\nX-More: 1"}}, "one-line value"),
        ({"url": "http://a:s3cret@127.0.0.1/", "headers": {"authorization": "x"}}, "not both"),
        ({"type": "pagerduty", "routing_key": ""}, "integration key"),
        ({"timeout": "0s"}, "longer than zero"),
    ],
)
def test_invalid_setting_error_has_a_remedy_and_no_secret(settings, remedy):
    with pytest.raises(msgspec.ValidationError, match=remedy) as error_info:
        build_config({"receivers": [{"type": "webhook", "url": "http://127.0.0.1/"} | settings]})
    assert "s3cret" not in str(error_info.value)


def test_receiver_names_are_unique():
    slack = {"type": "slack", "url": "http://127.0.0.1/"}
    config = build_config({"receivers": [slack, slack | {"name": "slack-2"}, slack]})
    assert list(name_receivers(config.receivers)) == ["slack", "slack-2", "slack-3"]
