"""The history across a rebalance, a reloaded tag map and grouped silences, on the real broker."""

import signal

from monitor.sources.simulator import Fault, Plant
from tests.chaos.harness import HEALTHY_ROWS, PARTITIONS, ChaosHarness
from tests.servers.webhook import Collector

TOKEN = "a-token-that-is-long-enough"
SCHEDULED_MUTE = {"since": "2998-01-01T00:00:00Z", "until": "2999-01-01T00:00:00Z"}


def read_history(*replicas):
    """Return the resolved alerts with their plots, the actions and the mutes of all replicas."""
    history = {"alerts": [], "actions": [], "mutes": []}
    for replica in replicas:
        resolved = replica.request_api("alerts")["resolved"]
        history["alerts"] += [replica.request_api(f"alerts/{event['id']}") for event in resolved]
        history["actions"] += replica.request_api("actions")["actions"]
        history["mutes"] += replica.request_api("mutes")["mutes"]
    return {name: sorted(items, key=repr) for name, items in history.items()}


def test_the_history_is_transferred_with_its_asset(kafka, tmp_path):
    with ChaosHarness(kafka, tmp_path, seed=0, store="topic") as harness:
        faults = {
            asset: [Fault("frozen", machine.names[0], HEALTHY_ROWS, 100)]
            for asset, machine in Plant(PARTITIONS).machines.items()
        }
        harness.plant = Plant(PARTITIONS, faults=faults)
        harness.config["http"] = {"token": TOKEN}
        harness.publish_rows(HEALTHY_ROWS + 500)
        first = harness.create_replica().start()
        first.wait_until(
            lambda: len(first.request_api("alerts")["resolved"]) >= PARTITIONS, "resolutions"
        )
        first.wait_until(
            lambda: harness.count_committed() == harness.published_count, "the last commit"
        )
        for event in first.request_api("alerts")["resolved"]:
            first.send_action(
                TOKEN, action="acknowledge", asset=event["asset"], alert=event["id"], by="a"
            )
        first.send_action(TOKEN, action="mute", asset="*", **SCHEDULED_MUTE)
        expected = read_history(first)
        assert all(alert["evidence"]["observed"] for alert in expected["alerts"])
        assert len(expected["mutes"]) == PARTITIONS

        second = harness.create_replica().start()
        harness.wait_for_asset_distribution(first, second)
        assert read_history(first, second) == expected
        assert read_history(second)["alerts"]
        assert first.stop() == 0
        harness.wait_for_asset_distribution(second)
        assert read_history(second) == expected


def test_a_reload_applies_a_changed_map_and_refuses_a_bad_row(kafka, tmp_path):
    def reload_map(*rows):
        (tmp_path / "tags.csv").write_text("\n".join(["tag,asset,channel,unit,area", *rows]))
        monitor.send_signal(signal.SIGHUP)

    def get_labels():
        return {
            asset["asset"]: asset.get("labels") for asset in monitor.request_api("assets")["assets"]
        }

    with ChaosHarness(kafka, tmp_path, seed=0) as harness:
        harness.plant = Plant(1)
        (tmp_path / "tags.csv").write_text("tag,asset,area\nflow,pump-1,north\n")
        harness.config["channels"] = {"map": "tags.csv"}
        harness.publish_rows(200)
        monitor = harness.create_replica().start()
        monitor.wait_until(lambda: get_labels() == {"pump-1": {"area": "north"}}, "the label")
        reload_map("flow,pump-1,,l/s,south", "pressure,skid,outlet,bar,")
        monitor.wait_for_log("Reloaded")
        harness.publish_rows(200)
        expected = {"pump-1": {"area": "south"}, "skid": None}
        monitor.wait_until(lambda: get_labels() == expected, "the new asset")
        assert [
            channel["channel"] for channel in monitor.request_api("assets/skid")["channels"]
        ] == ["outlet"]
        assert "(l/s)" in monitor.get("/channel?asset=pump-1&name=flow")[1]
        reload_map("flow,pump-1,,,east", "pressure,,,,")
        monitor.wait_for_log("tags.csv:3: asset is empty", 30)
        assert get_labels() == expected


def test_a_failed_gateway_is_one_page_and_one_resolution(kafka, tmp_path):
    with ChaosHarness(kafka, tmp_path, seed=0) as harness, Collector() as pager:
        harness.plant = Plant(9, 3)
        harness.config["grid"] = {"silence": "3s"}
        harness.config["delivery"]["group_wait"] = "2s"
        harness.config["receivers"] += [{"type": "pagerduty", "url": pager.url, "routing_key": "a"}]
        monitor = harness.create_replica().start()
        # The first rows may count as an old backlog, whose silence pages nobody.
        harness.publish_rows(50)
        monitor.wait_until(
            lambda: harness.count_committed() == harness.published_count, "the backlog"
        )
        harness.publish_rows(50)
        monitor.wait_until(lambda: pager.events, "the page", 40)
        harness.start_publishing()
        monitor.wait_until(lambda: len(pager.events) > 1, "the resolution", 40)
        trigger, resolve = pager.events[:2]
        assert trigger["payload"]["source"] == "9 assets"
        assert (resolve["event_action"], resolve["dedup_key"]) == ("resolve", trigger["dedup_key"])
        assert len(harness.find_events(kind="silent", status="firing")) >= 9
