"""An asset is silent exactly when it has had no accepted reading for `grid.silence`."""

import asyncio
import json
import signal
import threading
import time
from contextlib import contextmanager

from aiokafka import AIOKafkaProducer

from tests.chaos.harness import PARTITIONS

PERIOD_SECONDS = 0.1
DAY_SECONDS = 86_400


def build_row(asset, timestamp, partition):
    values = {f"channel-{partition}-{index}": timestamp % (7 + index) for index in range(2)}
    row = {"asset": asset, "timestamp": round(timestamp, 1), "values": values}
    return {"value": json.dumps(row).encode(), "partition": partition}


@contextmanager
def publish_live(harness, build_messages):
    """Publish `build_messages(timestamp)` ten times a second."""
    is_done = threading.Event()

    async def publish_until_done():
        async with AIOKafkaProducer(bootstrap_servers=harness.broker.address) as producer:
            timestamp = round(time.time())
            while not is_done.is_set():
                timestamp += PERIOD_SECONDS
                await asyncio.sleep(timestamp - time.time())
                for message in build_messages(timestamp):
                    await producer.send(harness.topic, **message)

    thread = threading.Thread(target=asyncio.run, args=(publish_until_done(),))
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()


def publish_history(harness, asset, end, partition=0):
    times = [round(end) - PERIOD_SECONDS * index for index in range(100, 0, -1)]
    messages = [build_row(asset, timestamp, partition) for timestamp in times]
    harness.broker.produce_messages(harness.topic, messages)
    return messages


def list_silent_assets(harness):
    return [event["asset"] for event in harness.find_events(kind="silent", status="firing")]


def check_busy_asset_on_all_partitions(harness, replica_count=1):
    """It does not stop the timer of a gateway that only resends its last message."""
    harness.config["grid"] = {"silence": "4s"}
    *_, last_message = publish_history(harness, "resending", time.time())

    def build_messages(timestamp):
        return [last_message, *(build_row("busy", timestamp, n) for n in range(PARTITIONS))]

    with publish_live(harness, build_messages):
        for _ in range(replica_count):
            harness.create_replica().start()
        harness.wait_for_event(kind="silent", asset="resending", seconds=30)
        time.sleep(3)
        assert [event["asset"] for event in harness.find_events(kind="silent")] == ["resending"]


def check_silence_through_repartitioning(harness):
    harness.broker.create_topic(f"{harness.group}.repartition", PARTITIONS)
    check_busy_asset_on_all_partitions(harness, replica_count=2)


def check_frequent_reconnects(harness):
    harness.config["grid"] = {"silence": "8s"}
    publish_history(harness, "stopped", time.time())
    monitor = harness.create_replica().start()
    for attempt in range(12):
        if list_silent_assets(harness):
            break
        time.sleep(3)
        kafka = harness.config["kafka"] | {"session_timeout": f"{7 + attempt}s"}
        monitor.write_config(harness.config | {"kafka": kafka})
        monitor.send_signal(signal.SIGHUP)
    assert list_silent_assets(harness) == ["stopped"]
    assert monitor.get_metric("consumer_restarts_total") >= 2


def check_open_transaction(harness):
    """It hides the readings behind it, on its own partition only."""
    harness.config["grid"] = {"silence": "6s"}

    async def hold_transaction():
        options = {"bootstrap_servers": harness.broker.address, "transactional_id": harness.group}
        async with AIOKafkaProducer(**options) as producer, producer.transaction():
            await producer.send_and_wait(harness.topic, **build_row("other", time.time(), 0))
            publish_history(harness, "stopped", time.time(), partition=1)
            await asyncio.to_thread(monitor.wait_for_problem, "open transaction blocks partition 0")

    with publish_live(harness, lambda timestamp: [build_row("hidden", timestamp, 0)]):
        monitor = harness.create_replica().start()
        monitor.wait_until(lambda: "hidden" in monitor.get("/api/assets")[1], "its rows")
        asyncio.run(hold_transaction())
        monitor.wait_until(lambda: monitor.get("/readyz")[1] == "ok\n", "the commit")
        time.sleep(2)
        assert list_silent_assets(harness) == ["stopped"]


def check_first_start_on_old_backlog(harness):
    harness.config["grid"] = {"silence": "2s"}
    publish_history(harness, "retired", time.time() - 30 * DAY_SECONDS)
    publish_history(harness, "just-stopped", time.time() - 600)
    monitor = harness.create_replica().start()
    harness.wait_for_event(kind="silent", asset="just-stopped")
    for _ in range(2):
        monitor.wait_until(lambda: len(monitor.request_api("alerts")["firing"]) == 2, "both alerts")
        assert monitor.stop() == 0
        monitor.start()
    publish_history(harness, "retired", time.time())
    monitor.wait_until(lambda: monitor.request_api("alerts")["resolved"], "its return")
    assert not harness.find_events(asset="retired", status="resolved")
    later_alert = harness.wait_for_event(kind="silent", asset="retired")  # It has stopped again.
    assert later_alert["id"] != monitor.request_api("alerts")["resolved"][0]["id"]


SCENARIOS = dict.fromkeys(
    (
        check_busy_asset_on_all_partitions,
        check_silence_through_repartitioning,
        check_frequent_reconnects,
        check_open_transaction,
        check_first_start_on_old_backlog,
    ),
    ("directory",),
)
