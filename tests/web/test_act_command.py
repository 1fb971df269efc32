from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from monitor.cli.act import app
from monitor.model.actions import Accept, MarkFalse, Mute, Pin, Unmute, Unpin
from monitor.model.errors import InputError
from tests.servers import find_free_ports
from tests.web.samples import TOKEN, build_alert


@pytest.fixture
def run_action(server):
    def run_act(*arguments, token=TOKEN, url=server.url):
        environment = {"SENSOR_MONITOR_TOKEN": token, "SENSOR_MONITOR_URL": url}
        result = CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run_act


def test_each_command_sends_its_action(run_action, monitor):
    run_action("mute", "fan", "flow", "--until", "2999-01-01 01:00+01:00")
    run_action("unmute", "fan", "flow")
    run_action("accept", "fan")
    run_action("unpin", "fan")
    run_action("false", build_alert().id)
    assert run_action("pin", "fan") == "done: pin asset='fan'\n"
    assert monitor.actions == [
        Mute(asset="fan", channel="flow", until=datetime(2999, 1, 1, tzinfo=UTC)),
        Unmute(asset="fan", channel="flow"),
        Accept(asset="fan"),
        Unpin(asset="fan"),
        MarkFalse(asset="pump-2", alert=build_alert().id),
        Pin(asset="fan"),
    ]


def test_an_unmute_reports_the_mutes_that_remain(run_action):
    for target in (["fan"], ["fan", "flow"], ["fan", "speed"]):
        run_action("mute", *target, "--until", "2999-01-01 00:00Z")
    assert "all of fan is still muted, until 2999-01-01 00:00:00 UTC" in run_action(
        "unmute", "fan", "flow"
    )
    assert "still muted: speed." in run_action("unmute", "fan")
    assert run_action("unmute", "fan", "speed").endswith("Notifications are sent again.\n")


def test_the_config_gives_the_address_and_the_token(run_action, server, monitor, tmp_path):
    config = tmp_path / "monitor.yaml"
    config.write_text(f"http:\n  listen: {server.settings.listen}\n  token: {TOKEN}\n")
    run_action("mute", "fan", "--for", "2h", "--config", str(config), token=None, url=None)
    assert timedelta(hours=1) < monitor.actions[0].until - datetime.now(UTC) <= timedelta(hours=2)


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        (("pin", "fan"), {"token": None}, "set SENSOR_MONITOR_TOKEN"),
        (("pin", "fan"), {"token": "wrong"}, "token is missing or wrong"),
        (("pin", "fan"), {"token": "two\nlines"}, "one line"),
        (("pin", "fan"), {"url": "ftp://127.0.0.1"}, "--url must look like"),
        (("pin", "nothing"), {}, "no asset is named"),
        (("false", "nothing"), {}, "no such alert"),
        (("mute", "fan", "--since", "2020-01-01", "--for", "2h"), {}, "must be in the future"),
        (("mute", "fan", "--from", "2999-01-02", "--until", "2999-01-01"), {}, "before until"),
        (("mute", "fan"), {}, "needs an end"),
        (("mute", "fan", "--for", "2"), {}, "cannot read '2'"),
        (("mute", "fan", "--until", "tomorrow"), {}, "cannot read 'tomorrow'"),
    ],
)
def test_rejected_action_reports_its_cause(run_action, monitor, arguments, options, cause):
    with pytest.raises(InputError, match=cause):
        run_action(*arguments, **options)
    assert not monitor.actions


def test_a_connection_error_is_distinguished_from_an_api_error(run_action, server):
    with pytest.raises(InputError, match="no response from the monitor"):
        run_action("pin", "fan", url=f"127.0.0.1:{find_free_ports(1)[0]}")
    with pytest.raises(InputError, match=r"status 404\) is not from the monitor's API"):
        run_action("pin", "fan", url=server.url + "elsewhere")
