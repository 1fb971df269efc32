import random
import subprocess
import sys

import pytest
import yaml

from tests.decode.fuzz import generate_records
from tests.decode.writers import NOW_MS, WRITERS, build_message
from tests.servers import find_free_ports
from tests.servers.kafka import PASSWORD, USER


@pytest.fixture
def create_config(tmp_path, kafka):
    def write_config(*topics, security=None, **sections):
        settings = {"bootstrap_servers": [kafka.address], "topics": list(topics)} | (security or {})
        (tmp_path / "monitor.yaml").write_text(yaml.safe_dump({"kafka": settings} | sections))
        return tmp_path / "monitor.yaml"

    return write_config


def create_filled_topic(kafka, records):
    topic = kafka.create_topic()
    kafka.produce_messages(
        topic, [{"value": record.value, "key": record.key} for record in records]
    )
    return topic


def build_flat_records(count):
    rows = (
        {"ts": NOW_MS + 500 * n, "machine": "p\x1b[2J", "flow": n, "mode": "a"}
        for n in range(count)
    )
    return [build_message(row) for row in rows]


def test_peek_reports_channels_rates_and_failures(kafka, run_cli):
    topic = create_filled_topic(kafka, [*build_flat_records(20), build_message(b"\x1b[31m oops")])
    result = run_cli("peek", topic, "--broker", kafka.address)
    assert result.code == 0
    assert "20 of 21 messages decode" in result.out
    assert ["p\\x1b[2J", "flow", "20", "0", "0.5", "s", "19"] in map(
        str.split, result.out.splitlines()
    )
    assert "1 failed: the message is not valid JSON\n  \\x1b[31m oops" in result.out
    assert "channels.exclude: mode" in result.out
    assert "\x1b" not in result.out


@pytest.mark.parametrize("name", ["flat", "keyed", "sparkplug", "sparkplug-json", "sitewise"])
def test_printed_config_passes_check(kafka, run_cli, tmp_path, name):
    keyed = [build_message({"v": 1, "q": 0}, key=key) for key in (b"a/b", b"a/c")] * 3
    records = {"flat": build_flat_records(5), "keyed": keyed}.get(name)
    records = records or generate_records(WRITERS[name], random.Random(0), 20)[0]
    topic = create_filled_topic(kafka, records)
    printed = run_cli("peek", topic, "--broker", kafka.address, "--output", "config").out
    (tmp_path / "printed.yaml").write_text(printed)
    result = run_cli("check", "--config", tmp_path / "printed.yaml")
    assert result.code == 0, result
    assert f"ok    topic {topic}: " in result.out
    assert "fail" not in result.out


def test_peek_masks_the_password(kafka, run_cli, create_config, tmp_path, monkeypatch):
    security = {
        "bootstrap_servers": [kafka.addresses["SASLTLS"]],
        "tls": {"ca_file": str(kafka.directory / "ca.crt")},
        "sasl": {"mechanism": "SCRAM-SHA-512", "username": USER, "password": PASSWORD},
    }
    config_path = create_config(
        {"name": create_filled_topic(kafka, build_flat_records(5))}, security=security
    )
    result = run_cli("peek", "--config", config_path, "--output", "config")
    assert PASSWORD not in result.out + result.err
    assert "the config does not decode it" in result.err
    (tmp_path / "printed.yaml").write_text(result.out)
    monkeypatch.setenv("KAFKA_SASL_PASSWORD", PASSWORD)
    assert run_cli("check", "--config", tmp_path / "printed.yaml").code == 0


def test_no_topic_or_group_is_created(kafka, run_cli, create_config):
    topic = create_filled_topic(kafka, build_flat_records(5))
    before = sorted(kafka.list_topics())
    security = {"dead_letter_topic": "unmade", "group_id": f"group-of-{topic}"}
    config_path = create_config({"name": topic}, {"name": topic + "s"}, security=security)
    assert run_cli("peek", topic, "--config", config_path).code == 0
    peeked = run_cli("peek", topic + "s", "--config", config_path)
    assert (peeked.code, f"did you mean {topic}?" in peeked.err) == (2, True)
    assert f"FAIL  topic {topic}s: no such topic" in run_cli("check", "--config", config_path).out
    assert sorted(kafka.list_topics()) == before
    assert topic not in str(kafka.run_admin_request(lambda client: client.list_consumer_groups()))


def test_peek_errors_name_the_remedy(kafka, run_cli):
    def run_peek(*arguments):
        return run_cli("peek", *arguments, "--broker", kafka.address)

    empty, avro = (
        kafka.create_topic(),
        create_filled_topic(kafka, [build_message(b"\0\0\0\0\1\2a")]),
    )
    assert empty in run_peek().err
    assert "nothing arrived in 0.2 s" in run_peek(empty, "--wait", 0.2).err
    assert "did you mean kepware?" in run_peek(empty, "--format", "kepwar").err
    result = run_peek(avro)
    assert (result.code, "pass --registry" in result.err) == (1, True)


def test_check_reports_every_failure(kafka, run_cli, create_config, webhook, tmp_path):
    closed = f"http://127.0.0.1:{find_free_ports(1)[0]}"
    topics = [
        {"name": create_filled_topic(kafka, build_flat_records(5)), "format": "influx"},
        {"name": "coded", "format": "avro", "registry": {"url": closed}},
        {"name": "filed", "format": "avro", "schema_file": "absent.avsc"},
    ]
    receivers = [
        {"type": "webhook", "name": "up", "url": webhook.url},
        {"type": "webhook", "name": "down", "url": f"{closed}/s3cret"},
    ]
    config_path = create_config(
        *topics, receivers=receivers, state={"directory": "monitor.yaml/state"}
    )
    result = run_cli("check", "--config", config_path)
    failures = [line for line in result.out.splitlines() if line.startswith("FAIL")]
    causes = [
        "not a writable directory",
        "line protocol",
        "schema registry",
        "absent.avsc",
        "receiver down",
    ]
    assert [cause in line for cause, line in zip(causes, failures, strict=True)] == [True] * 5
    assert (result.code, "ok    receiver up" in result.out, webhook.events) == (1, True, [])
    assert "s3cret" not in result.out


@pytest.mark.parametrize(("name", "code"), [("check", 1), ("peek", 2)])
def test_unreachable_broker_prints_one_line(tmp_path, name, code):
    settings = {
        "bootstrap_servers": [f"127.0.0.1:{find_free_ports(1)[0]}"],
        "topics": [{"name": "a"}],
    }
    (tmp_path / "a.yaml").write_text(yaml.safe_dump({"kafka": settings}))
    arguments = [sys.executable, "-m", "monitor", name, "--config", tmp_path / "a.yaml"]
    result = subprocess.run(arguments, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (code, code - 1)
    assert "connection refused" in result.stdout + result.stderr


@pytest.mark.parametrize("has_keys", [True, False])
def test_peek_finds_every_asset_after_a_bulk_publish(kafka, run_cli, has_keys):
    row_counts = {"a": 900, "b": 3 if has_keys else 900, "c": 900, "d": 900, "e": 900}
    records = [
        build_message(
            {
                "timestamp": NOW_MS + row,
                "asset": asset,
                "values": {"x": 1, "y": 2},
                "pad": " " * 999,
            },
            key=asset.encode() if has_keys else None,
        )
        for asset, row_count in row_counts.items()
        for row in range(row_count)
    ]
    topic = create_filled_topic(kafka, records)
    assert "assets 5" in run_cli("peek", topic, "--broker", kafka.address, "--messages", 500).out


def test_check_reports_collisions_unread_numbers_and_unmatched_settings(
    kafka, run_cli, create_config, webhook
):
    rows = ({"timestamp": NOW_MS, "asset": "pump", "values": {"x": n}, "rpm": 5} for n in range(3))
    topic = create_filled_topic(kafka, map(build_message, rows))
    receivers = [{"type": "webhook", "url": webhook.url, "assets": ["pupm"]}]
    result = run_cli("check", "--config", create_config({"name": topic}, receivers=receivers))
    assert result.code == 0
    assert "name collision between two sensors or machines; separate them with fields" in result.out
    assert "add to fields.value: rpm" in result.out
    assert "'pupm' matches no asset, so it is sent nothing; did you mean 'pump'?" in result.out


@pytest.mark.parametrize(
    ("policy", "expected"), [("compact", "ok    state"), ("delete", "FAIL  state")]
)
def test_check_inspects_an_existing_state_topic(kafka, run_cli, create_config, policy, expected):
    topic = kafka.create_topic(partitions=2, config={"cleanup.policy": policy})
    assert expected in run_cli("check", "--config", create_config(state={"topic": topic})).out
