"""Administrative requests: topics, their configs and the members of the group."""

import asyncio
from collections.abc import Awaitable, Mapping

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import (
    IncompatibleBrokerVersion,
    KafkaError,
    TopicAlreadyExistsError,
    for_code,
)

from monitor.model.text import escape_control_characters
from monitor.sources.kafka.adapter.requests import TopicInfo, describe_topics

CLOSE_TIMEOUT_SECONDS = 1.5
MAX_REPLICATION_FACTOR = 3
MAX_VALUE_BYTES = 900_000  # Below the default limit on a message of Kafka and of Event Hubs.
RECORD_OVERHEAD_BYTES = 2048  # For the batch header, the key and the record headers.


class SourceError(Exception):
    """The connection cannot be used. The text gives the cause, and the remedy if there is one."""


async def close_quietly(*closings: Awaitable[object]) -> None:
    """aiokafka's `stop` can hang, or raise a CancelledError of its own."""
    tasks = [asyncio.ensure_future(closing) for closing in closings]
    await asyncio.wait(tasks, timeout=CLOSE_TIMEOUT_SECONDS)
    for task in tasks:
        task.cancel()
        task.add_done_callback(lambda done: done.cancelled() or done.exception())


async def ensure_topic(
    admin: AIOKafkaAdminClient,
    name: str,
    partition_count: int,
    *configs: Mapping[str, str],
) -> TopicInfo:
    """Create the topic if it is absent, with the first of `configs` that the broker accepts."""
    if name not in (topics := await describe_topics(admin, [name])):
        await _create_topic(admin, name, partition_count, configs or ({},))
    while not (name in topics and topics[name].partition_count):
        await asyncio.sleep(0.05)
        topics = await describe_topics(admin, [name])
    return topics[name]


async def _create_topic(
    admin: AIOKafkaAdminClient,
    name: str,
    partition_count: int,
    configs: tuple[Mapping[str, str], ...],
) -> None:
    replicas = min(MAX_REPLICATION_FACTOR, len((await admin.describe_cluster())["brokers"]))
    for config in configs:
        topic = NewTopic(name, partition_count, replicas, None, dict(config))
        [(_, code, *messages)] = (await admin.create_topics([topic])).topic_errors
        if code in (0, TopicAlreadyExistsError.errno):
            return
    reason = escape_control_characters(
        ": ".join(filter(None, (for_code(code).__name__, *messages)))
    )
    settings = "".join(f", {key}={value}" for key, value in config.items())
    raise SourceError(
        f"cannot create the topic {name} ({reason}); "
        f"grant Create on it, or create it with {partition_count} partition(s){settings}"
    )


async def read_topic_config(admin: AIOKafkaAdminClient, name: str) -> dict[str, str]:
    """Return the topic's config, which is empty if the broker does not disclose it."""
    try:
        [response] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)])
    except (IncompatibleBrokerVersion, NotImplementedError):
        return {}
    *_, entries = response.resources[0]
    return {key: value for key, value, *_ in entries if value is not None}


def get_max_value_bytes(topic_config: Mapping[str, str]) -> int:
    limit = int(topic_config.get("max.message.bytes", 2**31))
    return min(MAX_VALUE_BYTES, max(limit - RECORD_OVERHEAD_BYTES, limit // 2))


async def find_member_ids(admin: AIOKafkaAdminClient, group: str, client_id: str) -> list[str]:
    try:
        [response] = await admin.describe_consumer_groups([group])
    except KafkaError:  # A new cluster has no coordinator yet.
        return []
    return [member[0] for member in response.groups[0][5] if member[1] == client_id]
