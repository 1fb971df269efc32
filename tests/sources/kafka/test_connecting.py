import random
import subprocess

import pytest
from aiokafka import AIOKafkaProducer

from monitor.config.root import build_config
from monitor.model.errors import InputError
from monitor.sources.kafka.client import build_connection_options
from monitor.sources.kafka.probe import probe_cluster
from monitor.sources.kafka.sample import sample_topic
from tests.decode.fuzz import generate_records, sort_by_asset
from tests.decode.writers import WRITERS, create_decoder, flatten_readings
from tests.servers import find_free_ports
from tests.servers.kafka import PASSWORD, USER

TRUST = {"ca_file": "ca.crt"}
MUTUAL = TRUST | {"cert_file": "client.crt", "key_file": "client.key"}


def build_login(mechanism, password=PASSWORD):
    return {"mechanism": mechanism, "username": USER, "password": password}


def build_settings(kafka, listener, tls=None, sasl=None):
    if tls:
        tls = {k: str(kafka.directory / v) if "file" in k else v for k, v in tls.items()}
    address = kafka.addresses.get(listener, listener)
    return build_config({"kafka": {"bootstrap_servers": [address], "tls": tls, "sasl": sasl}}).kafka


async def read_sample(settings, topic, count=1000, **options):
    return await sample_topic(settings, await probe_cluster(settings), topic, count, **options)


@pytest.mark.parametrize("compression", [None, "gzip", "snappy", "lz4", "zstd"])
async def test_every_compression_is_read(kafka, compression):
    records, readings = generate_records(WRITERS["native wide"], random.Random(0), 200)
    # The broker itself compresses, so this is Java's framing and not aiokafka's own.
    topic = kafka.create_topic(config={"compression.type": compression or "uncompressed"})
    kafka.produce_messages(topic, [record.value for record in records])
    (fetched,) = await read_sample(build_settings(kafka, "PLAINTEXT"), topic)
    assert sort_by_asset(
        flatten_readings(create_decoder().decode_records(fetched).readings)
    ) == sort_by_asset(readings)
    stored = (kafka.directory / "data" / f"{topic}-0" / f"{0:020}.log").read_bytes()
    assert stored[22] & 7 == [None, "gzip", "snappy", "lz4", "zstd"].index(compression)


@pytest.mark.parametrize(
    ("listener", "tls", "sasl"),
    [
        ("TLS", TRUST, None),
        ("MTLS", MUTUAL, None),
        ("SASL", None, build_login("PLAIN")),
        ("SASL", None, build_login("SCRAM-SHA-256")),
        ("SASLTLS", TRUST, build_login("PLAIN")),
        ("SASLTLS", TRUST, build_login("SCRAM-SHA-512")),
    ],
)
async def test_produce_and_consume_over_a_secure_listener(kafka, listener, tls, sasl):
    settings, topic = build_settings(kafka, listener, tls, sasl), kafka.create_topic()
    async with AIOKafkaProducer(**build_connection_options(settings)) as producer:
        await producer.send_and_wait(topic, b"hello")
    assert [[record.value for record in part] for part in await read_sample(settings, topic)] == [
        [b"hello"]
    ]


@pytest.mark.parametrize(
    ("listener", "tls", "sasl", "expected"),
    [
        ("TLS", None, None, "set kafka.tls"),
        ("PLAINTEXT", TRUST, None, "remove kafka.tls"),
        ("TLS", {"ca_file": "client.crt"}, None, "not trusted"),
        ("MTLS", TRUST, None, "cert_file"),
        ("SASL", None, None, "set kafka.sasl"),
        ("PLAINTEXT", None, build_login("PLAIN"), "remove kafka.sasl"),
        ("SASL", None, build_login("PLAIN", "wrong-horse"), "login was refused"),
        ("SASLTLS", TRUST, build_login("SCRAM-SHA-256", "wrong-horse"), "login was refused"),
    ],
)
async def test_refused_connection_names_its_cause(kafka, listener, tls, sasl, expected):
    cluster = await probe_cluster(build_settings(kafka, listener, tls, sasl))
    (problem,) = cluster.problems.values()
    assert not cluster.is_usable
    assert expected in problem
    assert "horse" not in problem


async def test_broker_host_name_is_verified(kafka):
    address = kafka.addresses["TLS"].replace("127.0.0.1", "localhost")
    cluster = await probe_cluster(build_settings(kafka, address, TRUST))
    assert "Hostname mismatch" in cluster.problems[address]


async def test_closed_port_is_reported(kafka):
    address = f"127.0.0.1:{find_free_ports(1)[0]}"
    assert "refused" in (await probe_cluster(build_settings(kafka, address))).problems[address]


async def test_encrypted_key_needs_its_password(kafka):
    command = ["openssl", "pkey", "-in", "client.key", "-aes256", "-passout", "pass:open"]
    subprocess.run([*command, "-out", "locked.key"], cwd=kafka.directory, check=True)  # noqa: ASYNC221
    locked = MUTUAL | {"key_file": "locked.key"}
    with pytest.raises(InputError, match="key_password"):
        build_connection_options(build_settings(kafka, "MTLS", locked))
    unlocked = build_settings(kafka, "MTLS", locked | {"key_password": "open"})
    assert (await probe_cluster(unlocked)).is_usable


@pytest.mark.parametrize(("from_start", "offsets"), [(False, [7, 8, 9]), (True, [0, 1, 2])])
async def test_sample_is_divided_among_non_empty_partitions(kafka, from_start, offsets):
    topic = kafka.create_topic(partitions=3)
    kafka.produce_messages(
        topic, [{"value": b"x", "partition": number % 2} for number in range(20)]
    )
    sample = await read_sample(build_settings(kafka, "PLAINTEXT"), topic, 6, from_start=from_start)
    assert [[record.offset for record in records] for records in sample] == [offsets] * 2
