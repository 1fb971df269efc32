"""The output topics and the history, across a crash."""

import asyncio
import json

from aiokafka import AIOKafkaConsumer, TopicPartition

from monitor.config.root import build_config
from monitor.delivery import topics
from monitor.delivery.outbox import Outbox
from monitor.delivery.topics import TopicMessage
from monitor.sources.simulator import Fault, Plant
from tests.chaos.harness import ChaosHarness

TOKEN = "a-token-that-is-long-enough"
HEALTHY_ROWS = 3000


def read_topic(kafka, topic):
    async def read_records():
        async with AIOKafkaConsumer(bootstrap_servers=kafka.address) as consumer:
            partition, records = TopicPartition(topic, 0), []
            consumer.assign([partition])
            consumer.seek(partition, 0)
            end = (await consumer.end_offsets([partition]))[partition]
            while len(records) < end:
                records.append(await consumer.getone())
            return records

    records = asyncio.run(read_records()) if topic in kafka.list_topics() else []
    return [(record.key.decode(), json.loads(record.value)) for record in records]


def test_outputs_and_history_survive_a_crash(kafka, tmp_path):
    with ChaosHarness(kafka, tmp_path, seed=0) as harness:
        harness.plant = Plant(1, faults={"pump-1": [Fault("frozen", "flow", HEALTHY_ROWS, 5000)]})
        outputs = {name: f"{harness.topic}.{name}" for name in ("events", "validated")}
        harness.config["kafka"]["outputs"] = outputs
        harness.config["http"] = {"token": TOKEN}
        harness.publish_rows(HEALTHY_ROWS + 300)
        monitor = harness.create_replica().start()
        monitor.wait_until(lambda: monitor.request_api("alerts")["firing"], "an alert", 40)
        [alert] = monitor.request_api("alerts")["firing"]
        monitor.send_action(
            TOKEN, action="recalibrated", asset="pump-1", channel="flow", note="WO 7"
        )
        monitor.kill()
        harness.publish_rows(200)
        monitor.start()

        def read_rows():
            return {row["timestamp"]: row for _, row in read_topic(kafka, outputs["validated"])}

        monitor.wait_until(lambda: len(read_rows()) >= HEALTHY_ROWS + 480, "the rows", 40)
        times, rows = zip(*sorted(read_rows().items()), strict=True)
        assert times[-1] - times[0] == len(times) - 1
        assert rows[HEALTHY_ROWS - 1]["quality"]["flow"] == "good"
        assert rows[HEALTHY_ROWS + 250]["quality"]["flow"] == "estimated"
        harness.wait_for_event(40, id=alert["id"], status="resolved")

        def read_events():
            return {
                event["status"]: (key, event) for key, event in read_topic(kafka, outputs["events"])
            }

        monitor.wait_until(lambda: len(read_events()) == 2, "both events", 40)
        for key, event in read_events().values():
            assert key == "pump-1"
            assert event in harness.webhook.events
        stored = monitor.request_api(f"alerts/{alert['id']}")
        assert stored["resolved"]["resolution"] == "recalibrated"
        assert stored["evidence"]["observed"]
        assert [record["note"] for record in monitor.request_api("actions")["actions"]] == ["WO 7"]


async def test_a_large_batch_is_queued_whole_and_delays_the_input(monkeypatch):
    monkeypatch.setattr(topics, "MAX_QUEUED_BYTES", 100)
    monkeypatch.setattr(topics, "BACKPRESSURE_BYTES", 10)
    outbox = Outbox(build_config({"kafka": {"outputs": {"validated": "out"}}}))
    writer, problems = outbox.topic_writers["validated"], []
    writer.report_problem = lambda _, text: problems.append(text)
    for _ in range(2):
        writer.add_messages([TopicMessage("a", "a", b"{}")] * 80)
    assert len(writer.pending) == 80
    assert [text.split(" for")[0] for text in problems] == ["Dropped 80 messages"]
    waiting = asyncio.create_task(writer.wait_for_capacity())
    assert not (await asyncio.wait([waiting], timeout=0.03))[0]
    writer.drop_assets(["a"])
    await asyncio.wait_for(waiting, 2)


def test_unsent_messages_move_with_their_asset():
    config = build_config({"kafka": {"outputs": {"validated": "out"}}})
    first, second = Outbox(config), Outbox(config)
    messages = [TopicMessage(asset, asset, b"{}") for asset in "ab"]
    first.topic_writers["validated"].add_messages(messages)
    second.restore(first.save()["a"], [])
    first.drop_assets(["a"])
    assert [*second.topic_writers["validated"].pending] == messages[:1]
    assert [*first.topic_writers["validated"].pending] == messages[1:]
