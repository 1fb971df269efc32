"""The daemon as a process, against the real broker."""

import signal
import subprocess
import time

import numpy as np
import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import RecordsToDelete

from monitor.model.times import SECOND
from monitor.sources.native import encode_native_messages
from tests.chaos.harness import HEALTHY_ROWS, PARTITIONS, ChaosHarness, build_faulty_plant
from tests.servers import find_free_ports
from tests.servers.daemon import COMMAND


@pytest.fixture
def harness(kafka, tmp_path):
    with ChaosHarness(kafka, tmp_path, seed=5) as harness:
        yield harness


def test_config_without_topics_gives_one_error_line(tmp_path):
    (tmp_path / "empty.yaml").write_text("")
    command = [*COMMAND, "run", "--config", "empty.yaml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "names no topic" in done.stderr


def test_waits_for_broker_and_topic_and_reloads_only_a_valid_config(harness, kafka):
    def reload_config(config):
        monitor.write_config(config)
        monitor.send_signal(signal.SIGHUP)

    good = harness.config["kafka"] | {"topics": [{"name": f"{harness.topic}.later"}]}
    harness.config["kafka"] = good | {"bootstrap_servers": [f"127.0.0.1:{find_free_ports(1)[0]}"]}
    monitor = harness.create_replica().start(wait=False)
    monitor.wait_for_log("connection refused")
    assert (monitor.get("/healthz")[0], monitor.get("/readyz")[0]) == (200, 503)

    reload_config(harness.config | {"kafka": good})
    monitor.wait_for_log(r"No topic \S+later is visible")
    assert f"{harness.topic}.later" not in kafka.list_topics()
    harness.topic = kafka.create_topic(f"{harness.topic}.later", PARTITIONS)
    harness.publish_rows(200)
    harness.wait_for_asset_distribution(monitor)

    reload_config(harness.config | {"windows": {"tset": 5}})
    monitor.wait_for_log("the previous config stays in use: .*tset")
    assert monitor.get_metric("config_valid") == 0
    reload_config(harness.config | {"kafka": good, "channels": {"exclude": ["pump-*/*"]}})
    monitor.wait_until(lambda: monitor.get_metric("config_valid"), "the reload")
    before = monitor.get_metric("readings_total")
    harness.publish_rows(100)
    monitor.wait_until(lambda: monitor.get_metric("readings_total") == before + 3200, "four assets")
    assert monitor.stop() == 0
    assert harness.count_committed() == harness.published_count


async def test_bad_messages_are_dead_lettered_and_lost_messages_alert(harness, kafka):
    harness.config["kafka"]["dead_letter_topic"] = letters = f"{harness.topic}.dead"
    kafka.produce_messages(harness.topic, [{"value": b"{oops", "key": b"pump", "partition": 0}])
    harness.publish_rows(100)
    monitor = harness.create_replica().start()
    monitor.wait_until(lambda: monitor.get_metric("readings_total") == 4800, "the good messages")
    monitor.wait_until(lambda: monitor.get_metric("dead_letters_total"), "the dead letter")
    options = {"bootstrap_servers": kafka.address, "auto_offset_reset": "earliest"}
    async with AIOKafkaConsumer(letters, **options) as consumer:
        dead_letter = await consumer.getone()
    assert (dead_letter.key, dead_letter.value) == (b"pump", b"{oops")
    assert dict(dead_letter.headers)["monitor.offset"] == b"0"
    assert monitor.stop() == 0

    harness.publish_rows(100)
    deletions = {TopicPartition(harness.topic, 1): RecordsToDelete(before_offset=250)}
    kafka.run_admin_request(lambda admin: admin.delete_records(deletions))
    monitor.start()
    monitor.wait_until(lambda: monitor.get_metric("lost_messages_total") == 50, "the loss")
    monitor.wait_until(lambda: monitor.get_metric("messages_total") == 550, "all that is left")
    assert "Retention deleted 50 unread" in harness.wait_for_event(kind="monitor")["summary"]


def test_backlog_across_partitions_and_topics_matches_replay(harness, kafka):
    other = kafka.create_topic()
    harness.config["kafka"]["topics"].append({"name": other})
    harness.plant = build_faulty_plant(5, assets=1)
    [readings] = harness.plant.read_batch(HEALTHY_ROWS + 8000)  # More than one poll takes.
    row = np.arange(len(readings)) // len(readings.names)
    lanes = np.where(readings.channel < 2, PARTITIONS, row % PARTITIONS)
    for lane in range(PARTITIONS + 1):
        topic, partition = (other, 0) if lane == PARTITIONS else (harness.topic, lane)
        messages = encode_native_messages([readings.select_indexes(lanes == lane)], narrow=True)
        kafka.produce_messages(
            topic, [{"value": message.value, "partition": partition} for message in messages]
        )
    harness.published_count = len(readings)
    monitor = harness.create_replica().start()
    harness.webhook.wait_for_events(1)
    monitor.kill()
    monitor.start()
    expected, problems = harness.stop_and_verify()
    assert len(expected) >= 4
    assert problems == []


def test_backlog_does_not_page_for_resolved_alerts(harness, webhook):
    pager = {"type": "webhook", "url": webhook.url, "skip_stale": True}
    harness.config["receivers"].append(pager)
    harness.publish_rows(HEALTHY_ROWS + 1500)
    monitor = harness.create_replica().start()
    monitor.wait_until(
        lambda: monitor.get_metric("messages_total") == harness.published_count, "the backlog"
    )
    monitor.wait_until(lambda: not monitor.get_metric("outbox_pending_events"), "an empty outbox")

    def select_ids(events, status):
        return {event["id"] for event in events if event["status"] == status}

    resolved = select_ids(harness.webhook.events, "resolved")
    assert len(resolved) >= 5
    active = select_ids(harness.webhook.events, "firing") - resolved
    monitor.wait_until(lambda: select_ids(webhook.events, "firing") >= active, "active alerts")
    assert select_ids(webhook.events, "firing") == active


def test_silence_alert_survives_a_crash(harness):
    harness.config["grid"] = {"silence": "2s"}
    harness.plant = build_faulty_plant(5, assets=1)
    harness.plant.start = round(time.time() - 200) * SECOND
    harness.publish_rows(100)
    monitor = harness.create_replica().start()
    [firing] = harness.webhook.wait_for_events(1)
    assert (firing["kind"], firing["channel"]) == ("silent", None)
    monitor.kill()
    harness.publish_rows(10)
    monitor.start()
    list_keys = lambda: [(event["id"], event["status"]) for event in harness.webhook.events]  # noqa: E731
    monitor.wait_until(lambda: (firing["id"], "resolved") in list_keys(), "the resolution")
