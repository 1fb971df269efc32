import subprocess
import sys

import pytest
import yaml


@pytest.fixture
def run_notify(tmp_path, webhook):
    receivers = [
        {"type": "webhook", "name": "log", "url": webhook.url, "assets": ["only-this"]},
        {"type": "slack", "url": webhook.url + "/s3cret"},
    ]
    (tmp_path / "monitor.yaml").write_text(yaml.safe_dump({"receivers": receivers}))
    webhook.get_response = lambda post: 200 if post.path == "/hook" else 403
    command = [sys.executable, "-m", "monitor", "notify", "--config", tmp_path / "monitor.yaml"]
    return lambda *options: subprocess.run([*command, *options], capture_output=True, text=True)


def test_each_receiver_gets_a_test_alert_and_its_resolution(run_notify, webhook):
    result = run_notify()
    assert result.stdout == "log: sent\nslack: failed: HTTP 403 Forbidden; check the credentials\n"
    assert (result.returncode, result.stderr) == (1, "")
    sent = [(event["kind"], event["status"]) for event in webhook.events]
    assert sent == [("test", "firing"), ("test", "resolved")]


def test_receiver_and_no_resolve_options(run_notify, webhook):
    assert run_notify("--receiver", "log", "--no-resolve").returncode == 0
    assert [post.json["status"] for post in webhook.posts] == ["firing"]


def test_unknown_receiver_error_lists_the_receivers(run_notify, webhook):
    result = run_notify("--receiver", "teams")
    assert (result.returncode, webhook.posts) == (2, [])
    assert "choose from log, slack" in result.stderr
