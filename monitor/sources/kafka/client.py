"""The connection options of every Kafka client."""

from typing import Any

from monitor.config.kafka import KafkaSettings
from monitor.sources.kafka.adapter.authentication import install_token_check
from monitor.sources.kafka.tokens import get_token_provider

# Event Hubs drops a connection that has been idle for 240 s, without closing it.
MAX_IDLE_MS = 180_000


def build_connection_options(settings: KafkaSettings) -> dict[str, Any]:
    """Return keyword arguments for aiokafka's consumer, producer and admin client."""
    sasl, tls = settings.sasl, settings.tls
    options: dict[str, Any] = {
        "bootstrap_servers": list(settings.bootstrap_servers),
        "client_id": "sensor-monitor",
        "security_protocol": ("SASL_" if sasl else "") + ("SSL" if tls else "PLAINTEXT"),
        "connections_max_idle_ms": MAX_IDLE_MS,
        "metadata_max_age_ms": MAX_IDLE_MS,
    }
    if tls:
        options["ssl_context"] = tls.create_context()
    if sasl and sasl.password:
        options["sasl_mechanism"] = sasl.mechanism
        options["sasl_plain_username"] = sasl.username
        options["sasl_plain_password"] = sasl.password.get_value()
    elif sasl:
        install_token_check()
        options["sasl_mechanism"] = "OAUTHBEARER"
        options["sasl_oauth_token_provider"] = get_token_provider(sasl)
    return options
