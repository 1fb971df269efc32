import asyncio
import json
import time

import pytest
from aiokafka import AIOKafkaConsumer

from tests.recordings import generate_pump_table, save_table
from tests.servers import find_free_ports

T = 1772615730
TABLE = f"timestamp,asset,a,b\n{T}.25,p,1,Bad\n{T + 60},p,2,3\n{T},q,4,\n{T + 60},q,5,6\n"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a.csv").write_text(TABLE)
    return tmp_path / "a.csv"


@pytest.fixture
def publish_and_fetch(run_cli, kafka):
    """Publishes to a new topic, and returns all that is in it."""

    async def fetch_records(topic):
        options = {"bootstrap_servers": kafka.address, "auto_offset_reset": "earliest"}
        async with AIOKafkaConsumer(topic, **options, fetch_max_wait_ms=20) as consumer:
            records = [await consumer.getone()]
            total = sum((await consumer.end_offsets(consumer.assignment())).values())
            return records + [await consumer.getone() for _ in range(total - 1)]

    def run_publish(*arguments, partitions=1):
        topic = kafka.create_topic(partitions=partitions)
        result = run_cli("publish", *arguments, "--broker", kafka.address, "--topic", topic)
        assert (result.code, result.out) == (0, ""), result.err
        records = asyncio.run(fetch_records(topic))
        assert f"sent {len(records):,} messages to {topic}" in result.err
        return records

    return run_publish


def parse_bodies(records):
    return [json.loads(record.value) for record in records]


def test_wide_messages_are_interleaved_by_time_and_are_keyed_by_asset(publish_and_fetch, file):
    records = publish_and_fetch(file)
    assert [record.key for record in records] == [b"q", b"p", b"p", b"q"]
    assert parse_bodies(records) == [
        {"timestamp": T, "asset": "q", "values": {"a": 4}},
        {"timestamp": T + 0.25, "asset": "p", "values": {"a": 1, "b": None}},
        {"timestamp": T + 60, "asset": "p", "values": {"a": 2, "b": 3}},
        {"timestamp": T + 60, "asset": "q", "values": {"a": 5, "b": 6}},
    ]


def test_narrow_messages(publish_and_fetch, file):
    messages = parse_bodies(publish_and_fetch(file, "--narrow"))
    assert len(messages) == 7
    assert messages[0] == {"timestamp": T, "asset": "q", "channel": "a", "value": 4}


def test_a_repeated_time_loses_no_reading(publish_and_fetch, file):
    file.write_text(f"timestamp,a,b\n{T},1,2\n{T},3,4\n")
    assert [item["values"] for item in parse_bodies(publish_and_fetch(file))] == [
        {"a": 1, "b": 2},
        {"a": 3, "b": 4},
    ]


def test_speed_delays_messages_and_now_shifts_their_times(publish_and_fetch, file):
    before = time.time()
    records = publish_and_fetch(file, "--speed", 60, "--now")
    times = [message["timestamp"] for message in parse_bodies(records)]
    assert before - 1 <= times[0] <= time.time()
    assert times[-1] - times[0] == 60
    assert records[-1].timestamp / 1000 >= before + 0.98


def test_published_messages_replay_to_the_same_events(publish_and_fetch, run_cli, tmp_path):
    file, dump = save_table(generate_pump_table(), tmp_path / "pump.csv"), tmp_path / "dump.jsonl"
    dump.write_bytes(b"\n".join(record.value for record in publish_and_fetch(file, partitions=3)))
    direct, republished = (
        run_cli("replay", item, "--output", "jsonl").out for item in (file, dump)
    )
    assert '"flow"' in direct
    assert republished == direct


def test_unthrottled_simulation_ends_at_the_current_time(publish_and_fetch):
    records = publish_and_fetch(
        "--simulate", "--rows", 300, "--speed", 0, "--period", "2s", partitions=3
    )
    assert len({(record.key, record.partition) for record in records}) == 4
    times = [item["timestamp"] for item in parse_bodies(records) if item["asset"] == "pump-1"]
    assert times == [times[0] + 2 * row for row in range(300)]
    assert time.time() - 300 < times[-1] <= time.time()


def test_the_config_gives_the_broker_and_the_native_topic(run_cli, kafka, file, tmp_path):
    topic = kafka.create_topic()
    (tmp_path / "plant.yaml").write_text(
        f"kafka:\n  bootstrap_servers: [{kafka.address}]\n"
        f"  topics: [{{name: telegraf, format: influx}}, {{name: {topic}}}]"
    )
    result = run_cli("publish", file, "--config", tmp_path / "plant.yaml")
    assert f"sent 4 messages to {topic}" in result.err


def test_unreachable_broker_prints_one_error_line(run_cli, file):
    address = f"127.0.0.1:{find_free_ports(1)[0]}"
    code, _, err = run_cli("publish", file, "--broker", address, "--topic", "t")
    assert code == 2
    assert err.startswith(f"error: cannot publish to t: {address}: ")
    assert err.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--topic t", "either a file or --simulate"),
        ("a.csv", "name the topic with --topic"),
        ("a.csv --topic a/b", "not a valid topic name"),
        ("a.csv --topic t --broker nowhere", "host:port"),
        ("a.csv --topic t --speed nan", "--speed must be"),
        ("a.csv --topic t --rows 5", "--rows is for --simulate"),
        ("--simulate --topic t --speed 0", "requires --rows"),
        ("--simulate --topic t --period 30d", "before 1970"),
        ("absent.csv --topic t", "no such file"),
    ],
)
def test_invalid_usage_exits_with_status_2(run_cli, arguments, message):
    unused = f"127.0.0.1:{find_free_ports(1)[0]}"
    code, _, err = run_cli("publish", "--broker", unused, *arguments.split())
    assert code == 2
    assert message in err


def test_several_files_are_one_recording(publish_and_fetch, tmp_path):
    for name, row in (("late", 1), ("early", 0)):
        (tmp_path / f"{name}.csv").write_text(f"when,pump,a\n{T + row},p,{row}\n")
    paths = tmp_path / "late.csv", tmp_path / "e*.csv"
    messages = parse_bodies(
        publish_and_fetch(*paths, "--time-column", "when", "--asset-column", "pump")
    )
    assert [(item["asset"], item["values"]["a"]) for item in messages] == [("p", 0), ("p", 1)]
