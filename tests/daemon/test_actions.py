"""An operator's actions, and a daemon that is killed straight after each."""

from monitor.sources.simulator import Fault, Plant
from tests.chaos.harness import HEALTHY_ROWS, ChaosHarness

TOKEN = "a-token-that-is-long-enough"
MUTE = {"action": "mute", "asset": "pump-1", "channel": "flow", "until": "2999-01-01T00:00:00Z"}


def test_each_action_survives_a_crash(kafka, tmp_path):
    def send_action_and_crash(**action):
        monitor.send_action(TOKEN, **action)
        monitor.kill()
        monitor.start()
        monitor.wait_until(has_caught_up, "the rows")

    def has_caught_up():
        rows = [asset["rows"] for asset in monitor.request_api("assets")["assets"]]
        return len(rows) == len(machines) and min(rows) >= harness.plant.row - 20

    def get_firing():
        return {alert["asset"]: alert for alert in monitor.request_api("alerts")["firing"]}

    def get_limit(alert):
        channels = monitor.request_api(f"assets/{alert['asset']}")["channels"]
        [channel] = [channel for channel in channels if channel["channel"] == alert["channel"]]
        return channel["limits"][alert["detector"]]

    def get_resolutions():
        return {event["id"]: event.get("resolution") for event in harness.webhook.events}

    with ChaosHarness(kafka, tmp_path, seed=0) as harness:
        machines = Plant(2).machines
        faults = {
            asset: [Fault("offset", machine.names[0], HEALTHY_ROWS, 1000, size=2)]
            for asset, machine in machines.items()
        }
        harness.plant = Plant(2, faults=faults)
        # With no routine checkpoint, only the action itself can have stored anything.
        harness.config |= {"http": {"token": TOKEN}, "state": {"interval": "1h"}}
        harness.publish_rows(HEALTHY_ROWS + 150)
        monitor = harness.create_replica().start()
        monitor.wait_until(has_caught_up, "the rows")
        monitor.wait_until(lambda: get_firing().keys() == machines.keys(), "an alert on each asset")
        accepted_alert, false_alert = get_firing().values()

        send_action_and_crash(action="accept", asset=accepted_alert["asset"])
        assert list(get_firing().values()) == [false_alert]

        before = get_limit(false_alert)
        send_action_and_crash(action="false", asset=false_alert["asset"], alert=false_alert["id"])
        assert get_firing() == {}
        assert get_limit(false_alert) > before

        send_action_and_crash(action="pin", asset=false_alert["asset"])
        pinned = [
            asset["asset"] for asset in monitor.request_api("assets")["assets"] if asset["pinned"]
        ]
        assert pinned == [false_alert["asset"]]

        send_action_and_crash(**MUTE)
        assert monitor.request_api("mutes") == {"mutes": [MUTE]}
        expected_resolutions = {accepted_alert["id"]: "accepted", false_alert["id"]: "false_alert"}
        monitor.wait_until(lambda: get_resolutions() == expected_resolutions, "both resolutions")
