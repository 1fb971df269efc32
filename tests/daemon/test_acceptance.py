"""End-to-end tests without mocks."""

import re

from monitor.sources.native import encode_native_messages
from monitor.sources.simulator import Fault, Plant
from tests.chaos.harness import find_differences, run_replay
from tests.servers.daemon import START_SECONDS

ALERTS = "sensor_monitor_alert_firing == 1"


def test_swapped_channels_are_reported_to_the_webhook_and_prometheus(
    kafka, replica, webhook, prometheus, tmp_path
):
    swap = Fault("swapped", "flow", start=3000, rows=600, partner="pressure")
    plant, topic = Plant(2, seed=1, faults={"pump-1": [swap]}), kafka.create_topic(partitions=2)

    def publish_rows(rows):
        for readings, narrow in zip(plant.read_batch(rows), (False, True), strict=True):
            messages = encode_native_messages([readings], narrow=narrow)
            kafka.produce_messages(
                topic, [{"key": message.key, "value": message.value} for message in messages]
            )

    monitor = replica(
        {
            "kafka": {"bootstrap_servers": [kafka.address], "topics": [{"name": topic}]},
            "receivers": [{"type": "webhook", "url": webhook.url}],
            "grid": {"silence": "1h"},
        }
    )
    server = prometheus(monitor.address)
    publish_rows(2000)
    monitor.start()
    publish_rows(1400)

    def collect_channels(events):
        return {(event["asset"], event["channel"]) for event in events}

    faulty_channels = {("pump-1", "flow"), ("pump-1", "pressure")}
    monitor.wait_until(
        lambda: collect_channels(webhook.events) >= faulty_channels, "both sensors to be named"
    )
    assert collect_channels(webhook.events) == faulty_channels
    server.wait_for_series("count(sensor_monitor_e_score) == 20")
    server.wait_for_series("count(sensor_monitor_grubbs_flag) == 20")
    server.wait_for_series("sensor_monitor_readings_total == 68000")
    server.wait_for_series("sensor_monitor_consumer_lag_messages == 0")
    assert (
        collect_channels(labels for labels, _ in server.wait_for_series(ALERTS)) == faulty_channels
    )

    publish_rows(1200)
    expected = run_replay(tmp_path, plant, {})
    assert [event["status"] for event in expected].count("resolved") >= 2
    webhook.wait_for_events(len(expected))
    assert monitor.stop() == 0
    assert find_differences(expected, webhook.events) == []
    assert len(webhook.events) == len(expected)


def test_demo_names_a_fault_accepts_an_action_and_removes_its_files(replica, tmp_path):
    demo = replica({}, "demo").start()
    demo.wait_for_log(r"FIRING +pump-1 / flow", START_SECONDS)
    [token] = set(re.findall(r"#token=(\S+)", demo.log))
    demo.send_action(token, action="accept", asset="pump-1")
    demo.wait_for_log(r"RESOLVED +pump-1 / flow")
    assert demo.stop() == 0
    assert list(tmp_path.iterdir()) == [demo.config_file]
