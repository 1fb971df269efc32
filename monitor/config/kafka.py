"""The broker and the consumer group."""

import re
from hashlib import blake2b
from typing import Literal

from monitor.config.security import Sasl, Tls
from monitor.config.topics import Topic, check_topic_name
from monitor.config.types import Duration, Section


class OutputTopics(Section, frozen=True):
    events: str | None = None
    """Each event, muted or not, as the webhook's body, keyed by asset. Deduplicate on `id` and
    `status`."""
    validated: str | None = None
    """Each row as a native message, with `quality` beside `values`. Deduplicate on `asset` and
    `timestamp`."""

    def __post_init__(self) -> None:
        for name in (self.events, self.validated):
            if name is not None:
                check_topic_name(name)


class KafkaSettings(Section, frozen=True):
    bootstrap_servers: tuple[str, ...] = ("localhost:9092",)
    topics: tuple[Topic, ...] = ()
    group_id: str = "sensor-monitor"
    start: Literal["earliest", "latest"] = "earliest"
    """Where a new group begins."""
    session_timeout: Duration = Duration("10s")
    """Until an unresponsive replica's assets move to the others."""
    tls: Tls | None = None
    """`{}` trusts the system's certificates. The server's certificate and name are always
    verified."""
    sasl: Sasl | None = None
    dead_letter_topic: str | None = None
    """Receives undecodable messages, cut to 900 kB, with the extra headers `monitor.topic`,
    `.partition`, `.offset`, `.bytes` and `.cause`."""
    outputs: OutputTopics = OutputTopics()
    """Topics to write, at least once. An absent one is created with one partition. Beyond 64 MiB
    queued, new messages are dropped and reported."""

    def __post_init__(self) -> None:
        names = [topic.name for topic in self.topics]
        if len(set(names)) < len(names):
            raise ValueError("a topic is listed twice; list each once")
        if self.dead_letter_topic in names:
            raise ValueError("dead_letter_topic is also read, which would loop; name another topic")
        for name in (self.outputs.events, self.outputs.validated):
            if name in (*names, self.repartition_topic):
                raise ValueError(f"the output topic {name} is also read, which would loop")
        if self.repartition_topic in names:
            raise ValueError(f"{self.repartition_topic} is the group's internal topic; remove it")
        if not self.bootstrap_servers:
            raise ValueError("bootstrap_servers is empty; give at least one host:port")
        for server in self.bootstrap_servers:
            if "/" in server or "," in server or not server.rpartition(":")[2].isdigit():
                raise ValueError("write each of bootstrap_servers as host:port, in a list")

    @property
    def repartition_topic(self) -> str:
        prefix = re.sub(r"[^a-zA-Z0-9._-]", "-", self.group_id)[:200]
        if prefix != self.group_id:
            prefix += "-" + blake2b(self.group_id.encode(), digest_size=4).hexdigest()
        return f"{prefix}.repartition"
