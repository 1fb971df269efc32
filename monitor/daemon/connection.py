"""The Kafka clients of one connection."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from hashlib import blake2b

from aiokafka.admin import AIOKafkaAdminClient

from monitor.config.root import Config
from monitor.sources.kafka.adapter.requests import TopicInfo, describe_topics
from monitor.sources.kafka.admin import close_quietly
from monitor.sources.kafka.client import build_connection_options
from monitor.sources.kafka.dead_letters import DeadLetterWriter
from monitor.sources.kafka.member import GroupMember
from monitor.sources.kafka.merge import Partition
from monitor.sources.kafka.producer import Producer
from monitor.state.topic import TopicStore

OPEN_TIMEOUT_SECONDS = 20
REQUEST_TIMEOUT_SECONDS = 5
PRODUCE_TIMEOUT_SECONDS = 20


def build_client_id(config: Config) -> str:
    """No two live processes share a host and a port, so a member with this id has crashed."""
    address = f"{socket.gethostname()} {config.http.listen}"
    return f"sensor-monitor-{blake2b(address.encode(), digest_size=6).hexdigest()}"


class Connection:
    def __init__(
        self, config: Config, before_revoke: Callable[[], Awaitable[None]], *, is_first: bool
    ) -> None:
        self.settings = kafka = config.kafka
        self.is_first = is_first  # The process has not had an assignment yet.
        self.admin = AIOKafkaAdminClient(**build_connection_options(kafka))
        self.member = GroupMember(kafka, build_client_id(config), before_revoke, is_new=is_first)
        self.dead_letters = DeadLetterWriter(kafka, self.admin)
        self.store = TopicStore(kafka, config.state.topic) if config.state.topic else None
        self.source_topics = [topic.name for topic in kafka.topics]
        self._producer: Producer | None = None

    async def open(self) -> None:
        async with asyncio.timeout(OPEN_TIMEOUT_SECONDS):
            await self.admin.start()
            if self.store:
                await self.store.open(self.admin)

    async def get_producer(self) -> Producer:
        if self._producer is None:
            self._producer = Producer(self.settings, PRODUCE_TIMEOUT_SECONDS)
            await self._producer.start()
        return self._producer

    async def describe_topics(self, *other_names: str) -> dict[str, TopicInfo]:
        """Describe the source topics and `other_names`, leaving out those that are absent."""
        async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
            return await describe_topics(self.admin, [*self.source_topics, *other_names])

    async def fetch_committed(self) -> dict[Partition, tuple[int, str]]:
        """Return the offset and the metadata of each partition that has a commit."""
        async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
            committed = await self.admin.list_consumer_group_offsets(self.settings.group_id)
        return {
            key: (position.offset, position.metadata or "") for key, position in committed.items()
        }

    async def close(self) -> None:
        clients = (self.dead_letters, self.admin, self.store, self._producer)
        await close_quietly(
            self.member.leave_group(), *(client.close() for client in clients if client)
        )
