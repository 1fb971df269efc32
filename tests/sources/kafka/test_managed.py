"""Token logins and the limits of managed clusters, on the real broker and loopback servers."""

import base64
import hashlib
import hmac
import os
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import msgspec
import pytest

from monitor.config.root import build_config
from monitor.sources.kafka import tokens as tokens_module
from monitor.sources.kafka.client import build_connection_options
from monitor.sources.kafka.probe import probe_cluster
from monitor.sources.kafka.sample import sample_topic
from monitor.sources.native import OutgoingMessage
from monitor.sources.publisher import Publisher
from tests.servers.oauth import TokenServer
from tests.servers.proxy import MAX_REQUEST_BYTES, LimitingProxy

MSK = {"mechanism": "AWS_MSK_IAM", "region": "eu-west-1"}
ACCESS_KEY, SECRET_KEY = "AKIDUMMY", "dummy-secret-key"


def build_settings(address, sasl=None):
    return build_config({"kafka": {"bootstrap_servers": [address], "sasl": sasl}}).kafka


@pytest.fixture(autouse=True)
def isolate_credentials(monkeypatch, tmp_path):
    """The AWS signer sees only dummy keys, and never asks the instance metadata service."""
    monkeypatch.setattr(tokens_module, "_current_provider", None)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)


@pytest.fixture
def tokens(kafka):
    with TokenServer(kafka.directory) as server:
        yield server


async def test_oauth_clients_publish_and_read_with_one_token(kafka, tokens):
    sasl = tokens.build_sasl(extensions={"logicalCluster": "lkc-1"})
    settings, topic = build_settings(kafka.addresses["OAUTH"], sasl), kafka.create_topic()
    await Publisher(settings, topic, None, 0).publish_messages(
        [OutgoingMessage(0, b"k", b"hello")], list
    )
    [[record]] = await sample_topic(settings, await probe_cluster(settings), topic, 10)
    assert (record.value, len(tokens.posts)) == (b"hello", 1)


async def test_token_is_refreshed_before_it_expires(kafka, tokens):
    tokens.lifetime = 0
    provider = tokens_module.get_token_provider(build_settings("host:1", tokens.build_sasl()).sasl)
    for _ in range(2):
        await provider.token()
    assert len(tokens.posts) == 2


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"client_secret": "wrong-s3cret"}, "HTTP 401 (invalid_client)"),
        ({"scope": "another-audience"}, "the token was refused"),
        (None, "token_url is not reachable"),
    ],
)
async def test_oauth_failure_names_its_cause(kafka, tokens, overrides, expected):
    settings = build_settings(kafka.addresses["OAUTH"], tokens.build_sasl(**overrides or {}))
    if overrides is None:
        tokens.stop()
    [problem] = (await probe_cluster(settings)).problems.values()
    assert expected in problem
    assert "s3cret" not in problem


async def test_msk_token_is_a_url_signed_with_signature_version_4():
    options = build_connection_options(build_settings("host:1", MSK))
    token = await options["sasl_oauth_token_provider"].token()
    url = urlsplit(base64.urlsafe_b64decode(token + "==").decode())
    query = dict(parse_qsl(url.query))
    signature, _ = query.pop("X-Amz-Signature"), query.pop("User-Agent")
    access_key, scope = query["X-Amz-Credential"].split("/", 1)
    canonical = urlencode(sorted(query.items()), quote_via=quote)
    request = f"GET\n/\n{canonical}\nhost:{url.netloc}\n\nhost\n{hashlib.sha256().hexdigest()}"
    digest = hashlib.sha256(request.encode()).hexdigest()
    key = f"AWS4{SECRET_KEY}".encode()
    for part in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{query['X-Amz-Date']}\n{scope}\n{digest}"):
        key = hmac.digest(key, part.encode(), "sha256")
    assert (access_key, query["Action"], signature) == (
        ACCESS_KEY,
        "kafka-cluster:Connect",
        key.hex(),
    )
    assert scope.endswith("/eu-west-1/kafka-cluster/aws4_request")


async def test_msk_token_reaches_the_broker_as_oauthbearer(kafka):
    """The test broker verifies only JWTs, so it refuses this token."""
    [problem] = (
        await probe_cluster(build_settings(kafka.addresses["OAUTH"], MSK))
    ).problems.values()
    assert "the token was refused" in problem


async def test_missing_aws_credentials_are_named(kafka, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    [problem] = (
        await probe_cluster(build_settings(kafka.addresses["OAUTH"], MSK))
    ).problems.values()
    assert "no usable AWS credentials" in problem


@pytest.mark.parametrize(
    ("sasl", "expected"),
    [
        ({"mechanism": "PLAIN", "username": "a"}, "needs password"),
        ({"mechanism": "OAUTHBEARER", "client_id": "a"}, "needs token_url and client_secret"),
        (MSK | {"password": "a"}, "does not use password"),
    ],
)
def test_sasl_keys_must_match_the_mechanism(sasl, expected):
    with pytest.raises(msgspec.ValidationError, match=expected):
        build_settings("host:1", sasl)


async def test_publish_stays_below_the_request_limit_of_event_hubs(kafka):
    topic = kafka.create_topic(partitions=16)
    messages = [OutgoingMessage(0, b"%d" % index, b"x" * 10_000) for index in range(1000)]
    with LimitingProxy(kafka) as proxy:
        publisher = Publisher(build_settings(proxy.address), topic, None, 0)
        await publisher.publish_messages(messages, list)
    assert publisher.sent_count == 1000
    assert MAX_REQUEST_BYTES // 2 < proxy.max_request_bytes <= MAX_REQUEST_BYTES


def test_connections_are_renewed_within_the_idle_limit_of_event_hubs():
    options = build_connection_options(build_settings("127.0.0.1:9093"))
    assert max(options["connections_max_idle_ms"], options["metadata_max_age_ms"]) < 240_000
