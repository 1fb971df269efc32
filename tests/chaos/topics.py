"""Topics that are shared, deleted or recreated, and input that is large or has one-off names."""

import gzip
import json
import signal
import time

from tests.chaos.harness import HEALTHY_ROWS, PARTITIONS


def check_shared_group(harness):
    harness.start_publishing()
    first = harness.create_replica().start()
    other_topics = [{"name": harness.broker.create_topic(partitions=PARTITIONS)}]
    other = harness.create_replica()
    other.write_config(
        harness.config | {"kafka": harness.config["kafka"] | {"topics": other_topics}}
    )
    assert other.start(wait=False).process.wait(120) == 2
    assert "its own kafka.group_id" in other.log
    harness.wait_for_asset_distribution(first)
    harness.assert_matches_replay()


def check_recreated_while_stopped(harness):
    harness.publish_rows(HEALTHY_ROWS)
    monitor = harness.create_replica().start()
    monitor.wait_for_metric("messages_total", harness.published_count)
    assert monitor.stop() == 0
    harness.broker.delete_topic(harness.topic)
    harness.broker.create_topic(harness.topic, PARTITIONS)
    harness.published_count = 0
    harness.publish_rows(HEALTHY_ROWS + 500)  # The new log is longer than the old one.
    monitor.start().wait_for_metric("messages_total", harness.published_count)
    harness.assert_matches_replay()


def check_deleted_then_recreated_smaller(harness):
    """The assets of the partitions that are gone keep their state, and their alerts resolve."""
    harness.publish_rows(HEALTHY_ROWS + 400)
    monitor = harness.create_replica().start()
    monitor.wait_for_metric("messages_total", harness.published_count)
    harness.broker.delete_topic(harness.topic)
    monitor.wait_for_problem(f"No topic {harness.topic} is visible")
    assert harness.topic not in harness.broker.list_topics()
    assert monitor.get("/readyz")[0] == 503
    harness.broker.create_topic(harness.topic, 1)
    harness.published_count, harness.partitioner = 0, lambda index, readings: [(0, readings)]
    harness.publish_rows(1000)
    harness.assert_matches_replay()


def check_deleted_with_active_alerts(harness):
    """A monitor alert replaces them, and they fire again when the readings resume."""
    harness.set_alert_delay("5s")
    channel = harness.plant.machines["pump-1"].names[0]
    harness.config["channels"] = {"limits": {channel: {"max": -1e9}}}
    harness.publish_rows(200)
    monitor = harness.create_replica().start()
    monitor.wait_for_metric("messages_total", harness.published_count)
    sensor_alert = harness.wait_for_event(kind="out_of_limits")
    harness.broker.delete_topic(harness.topic)

    def find_topic_alerts():  # A slow start also raises a `source` alert.
        alerts = harness.find_events(kind="monitor", detector="source", status="firing")
        return [
            event for event in alerts if f"No topic {harness.topic} is visible" in event["summary"]
        ]

    [monitor_alert] = monitor.wait_until(find_topic_alerts, "the alert on the topic")
    harness.wait_for_event(id=sensor_alert["id"], resolution="retired")
    monitor.wait_for_metric("asset_alerts", 0)
    assert {asset["state"] for asset in monitor.request_api("assets")["assets"]} == {"unwatched"}
    harness.broker.create_topic(harness.topic, PARTITIONS)
    harness.publish_rows(50)
    harness.wait_for_event(id=monitor_alert["id"], resolution="recovered")
    subject = {key: sensor_alert[key] for key in ("asset", "channel", "kind", "status")}
    monitor.wait_until(lambda: len(harness.find_events(**subject)) == 2, "the second alert")


def check_one_of_two_topics_missing(harness):
    harness.config["kafka"]["topics"].append({"name": f"{harness.topic}.absent"})
    harness.start_publishing()
    harness.create_replica().start().wait_for_problem(r"No topic \S+absent is visible")
    harness.assert_matches_replay()
    assert f"{harness.topic}.absent" not in harness.broker.list_topics()


def check_assets_change_topic(harness):
    harness.publish_rows(HEALTHY_ROWS + 400)
    monitor = harness.create_replica().start()
    monitor.wait_until(lambda: harness.count_committed() == harness.published_count, "the commit")
    harness.topic = harness.broker.create_topic(partitions=PARTITIONS)
    harness.config["kafka"]["topics"] = [{"name": harness.topic}]
    monitor.write_config(harness.config)
    monitor.send_signal(signal.SIGHUP)
    monitor.wait_for_log("Reloaded")
    harness.publish_rows(1000)
    harness.assert_matches_replay()


def check_decompression_limits(harness):
    harness.allowed_problems = {"lost_messages"}
    enveloped = harness.broker.create_topic()
    harness.config["kafka"]["topics"].append({"name": enveloped, "envelope": "gzip"})
    harness.config["channels"] = {"exclude": ["ignored/*"]}
    monitor = harness.create_replica().start()
    baseline_mib = monitor.get_memory_mib()
    monitor.stop()
    options = {"compression_type": "gzip", "max_request_size": 2**30}
    sizes = [20 * 10**6] * 40 + [400 * 10**6]
    for index, size in enumerate(sizes):
        message = {"value": b" " * size, "partition": index % PARTITIONS}
        harness.broker.produce_messages(harness.topic, [message], **options)
    row = {"asset": "wide", "timestamp": 1_700_000_000, "values": {"flow": 1}}
    harness.broker.produce_messages(
        enveloped, [gzip.compress(json.dumps([row] * 50_000).encode())] * 200
    )
    harness.publish_rows(100)
    monitor.start().wait_for_metric("messages_total", harness.published_count + 240)
    assert monitor.get_metric("readings_total") == 4800 + 200 * 50_000
    assert "too large once decompressed" in harness.wait_for_event(kind="monitor")["summary"]
    assert monitor.get_memory_mib() - baseline_mib < 450, (baseline_mib, monitor.get_memory_mib())


def check_one_off_asset_names(harness):
    harness.set_alert_delay()
    monitor = harness.create_replica().start()
    for round_index in range(4):
        rows = (
            {
                "asset": f"one-off-{round_index}-{index}",
                "timestamp": time.time(),
                "values": {"flow": 1},
            }
            for index in range(10_000)
        )
        harness.broker.produce_messages(harness.topic, [json.dumps(row).encode() for row in rows])
        harness.publish_rows(50)
    harness.wait_for_asset_distribution(monitor)
    assert (
        "too_many_assets" in harness.wait_for_event(kind="monitor", detector="rejected")["summary"]
    )


SCENARIOS = {
    check_shared_group: ["directory"],
    check_recreated_while_stopped: ["directory"],
    check_deleted_then_recreated_smaller: ["directory", "topic"],
    check_deleted_with_active_alerts: ["directory"],
    check_one_of_two_topics_missing: ["directory"],
    check_assets_change_topic: ["directory"],
    check_decompression_limits: ["directory"],
    check_one_off_asset_names: ["directory"],
}
