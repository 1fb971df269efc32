"""Connects to each broker to find the cause of a failure, which aiokafka's clients do not give."""

import asyncio
import socket
import ssl
from dataclasses import dataclass, field
from typing import Any

from aiokafka import errors

from monitor.config.kafka import KafkaSettings
from monitor.sources.kafka.adapter.requests import open_connection, request_cluster_metadata
from monitor.sources.kafka.client import build_connection_options

TIMEOUT_SECONDS = 10
FAILURES = (OSError, EOFError, ValueError, errors.KafkaError)


@dataclass
class Cluster:
    problems: dict[str, str | None] = field(default_factory=dict)  # By broker.
    partitions: dict[str, int] = field(default_factory=dict)  # By topic.
    is_usable: bool = False


async def probe_cluster(settings: KafkaSettings) -> Cluster:
    """Requests all topics, because requesting one by name could create it."""
    options, cluster = build_connection_options(settings), Cluster()
    servers = options.pop("bootstrap_servers")
    advertised: set[str] = set()
    answers = await asyncio.gather(
        *(_request_metadata(server, settings, options) for server in servers)
    )
    for server, answer in zip(servers, answers, strict=True):
        cluster.problems[server] = answer if isinstance(answer, str) else None
        if isinstance(answer, dict):
            cluster.partitions = {
                topic["topic"]: len(topic["partitions"]) for topic in answer["topics"]
            }
            advertised |= {
                _format_address(broker["host"], broker["port"]) for broker in answer["brokers"]
            }
    others = sorted(advertised - cluster.problems.keys())
    answers = await asyncio.gather(
        *(_request_metadata(server, settings, options) for server in others)
    )
    for server, answer in zip(others, answers, strict=True):
        hint = "; the cluster advertises this address, so check its advertised.listeners"
        cluster.problems[server] = answer + hint if isinstance(answer, str) else None
    cluster.is_usable = any(cluster.problems[server] is None for server in advertised)
    return cluster


def _format_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


async def _request_metadata(
    server: str, settings: KafkaSettings, options: dict[str, Any]
) -> dict[str, Any] | str:
    """Return a broker's metadata, or the cause of its failure."""
    connection = None
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            connection = await open_connection(server, options)
            return await request_cluster_metadata(connection)
    except (*FAILURES, OverflowError) as error:
        return _describe_error(error, settings, is_connected=connection is not None)
    finally:
        if connection:
            connection.close()


def _describe_error(error: BaseException, settings: KafkaSettings, is_connected: bool) -> str:
    match error:
        case socket.gaierror():
            return "the host name was not found"
        case ConnectionRefusedError():
            return "connection refused; is the broker running, and on this port?"
        case ssl.SSLCertVerificationError():
            return f"the certificate is not trusted ({error.verify_message}); set kafka.tls.ca_file"
        case errors.UnsupportedSaslMechanismError():
            return "the broker does not offer this SASL mechanism; change kafka.sasl.mechanism"
        case errors.IllegalSaslStateError():
            return "this port takes no SASL login; remove kafka.sasl, or use another port"
        case errors.SaslAuthenticationFailed() if settings.sasl and not settings.sasl.password:
            return "the token was refused; check its issuer, audience and scope, or the IAM policy"
        case errors.SaslAuthenticationFailed():
            return "the login was refused; check the credentials in kafka.sasl"
        case TimeoutError():
            return (
                f"no answer in {TIMEOUT_SECONDS} s; check the address, the firewall and kafka.tls"
            )
        case errors.KafkaConnectionError() | ssl.SSLError() | ConnectionError():
            return _describe_disconnect(error, settings, is_connected)
    return str(error) or type(error).__name__


def _describe_disconnect(error: BaseException, settings: KafkaSettings, is_connected: bool) -> str:
    # Before authentication, a broker closes the connection on any request but ApiVersions.
    if is_connected and not settings.sasl:
        return "broker closed the connection; set kafka.sasl"
    if not settings.tls:
        return "broker closed the connection; if the port uses TLS set kafka.tls, or check the port"
    # With TLS 1.3, a client's certificate is refused only after the handshake seems to be over.
    if isinstance(error, errors.KafkaConnectionError) or "CERTIFICATE" in str(error):
        return "connection closed after the TLS handshake; check kafka.tls.cert_file and key_file"
    return "the TLS handshake failed; if the port is plain text, remove kafka.tls"
