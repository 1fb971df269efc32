"""Decoding in the daemon."""

import json

import pytest

from monitor.config.root import build_config
from monitor.daemon.pipeline import is_sparse_batch
from monitor.sources.kafka.intake import DecodeResult, Intake, PartitionState
from monitor.sources.native import encode_native_messages
from tests.chaos.harness import HEALTHY_ROWS, PARTITIONS, TAIL_ROWS, ChaosHarness
from tests.decode.writers import AVRO_SCHEMA, WRITERS

write_avro = WRITERS["avro"].write


@pytest.fixture
def failing_registry(schema_registry):
    schema_registry.schemas["/schemas/ids/1"] = {"schema": json.dumps(AVRO_SCHEMA)}
    login = schema_registry.settings | {"password": "not-for-the-log"}
    schema_registry.topic = {"format": "avro", "registry": login}
    schema_registry.fault = 503, {}
    return schema_registry


@pytest.mark.parametrize(
    ("assets", "messages_each", "partitions", "expected"),
    [(1000, 3, 12, True), (100, 1, 12, False), (1000, 200, 12, False), (1000, 10, 3, False)],
)
def test_only_batches_of_a_large_slow_fleet_are_sparse(assets, messages_each, partitions, expected):
    fetched = {("plant", slot): [None] * messages_each for slot in range(partitions)}
    assert is_sparse_batch(fetched, assets) is expected


def test_failing_registry_is_requested_once_for_all_partitions(failing_registry):
    intake = Intake(
        build_config({"kafka": {"topics": [{"name": "plant"} | failing_registry.topic]}})
    )
    fetched = {("plant", slot): [write_avro("pump", 0, {"flow": 1.0})] for slot in range(12)}
    for partition in fetched:
        intake.open_partition(PartitionState(*partition, 0))
    intake.decode_fetched(fetched, (), result := DecodeResult())
    assert (result.stalled.keys(), len(failing_registry.requests)) == (fetched.keys(), 1)


def test_avro_waits_for_its_registry_then_matches_replay(kafka, tmp_path, failing_registry):
    def publish_row_batch(rows):
        for number, readings in enumerate(harness.plant.read_batch(rows)):
            documents = (
                json.loads(message.value) for message in encode_native_messages([readings])
            )
            times = harness.plant.get_times(harness.plant.row - rows, harness.plant.row).tolist()
            records = (
                write_avro(readings.asset, time, document["values"])
                for time, document in zip(times, documents, strict=True)
            )
            slot = number % PARTITIONS
            kafka.produce_messages(
                harness.topic, [{"value": message.value, "partition": slot} for message in records]
            )
            harness.published_count += rows

    with ChaosHarness(kafka, tmp_path, seed=5) as harness:
        harness.config["kafka"]["topics"][0] |= failing_registry.topic
        harness.publish_rows = publish_row_batch
        publish_row_batch(HEALTHY_ROWS + 5 * TAIL_ROWS)
        monitor = harness.create_replica().start()
        monitor.wait_for_log("Decoding waits: the schema registry .* answered HTTP 503")
        monitor.wait_until(
            lambda: monitor.get_metric("consumer_lag_messages") == harness.published_count, "lag"
        )
        monitor.wait_until(lambda: not monitor.get_metric("source_connected"), "the outage to show")
        assert "Decoding waits" in monitor.get("/readyz")[1]
        assert (monitor.get_metric("messages_total"), harness.count_committed()) == (0, 0)

        failing_registry.fault = None
        monitor.wait_until(lambda: monitor.get_metric("source_connected"), "the outage to end")
        assert monitor.get("/readyz") == (200, "ok\n")
        expected, problems = harness.stop_and_verify()
    assert len(expected) >= 2
    assert problems == []
    assert "not-for-the-log" not in monitor.log
