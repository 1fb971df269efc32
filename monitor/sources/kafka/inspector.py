"""Samples a topic, and infers the config that decodes it."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec.structs import replace

from monitor.config.load import apply_overrides
from monitor.config.root import Config
from monitor.config.topics import SCHEMA_FORMATS, SchemaRegistry, Topic
from monitor.config.types import Secret
from monitor.decode import RetryLaterError
from monitor.decode.formats.confluent import get_frames, is_valid_frame
from monitor.decode.inference import infer_topic
from monitor.decode.profile import Sample, TopicProfile
from monitor.model.errors import InputError
from monitor.model.text import escape_control_characters
from monitor.sources.kafka.admin import SourceError
from monitor.sources.kafka.probe import probe_cluster
from monitor.sources.kafka.sample import extend_with_history, sample_topic

NEXT_STEPS = "# Add `receivers` to be notified of alerts, then: sensor-monitor run --config FILE\n"


class TopicInspector:
    def __init__(self, config: Config, broker: str | None, log_note: Callable[[str], None]) -> None:
        self._log_note = log_note
        logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
        if broker:
            try:
                servers = tuple(map(str.strip, broker.split(",")))
                config = replace(config, kafka=replace(config.kafka, bootstrap_servers=servers))
            except ValueError:
                raise InputError("write --broker as host:port") from None
        self._config = config
        self._cluster = asyncio.run(probe_cluster(config.kafka))
        if not self._cluster.is_usable:
            problems = self._cluster.problems.items()
            causes = (f"{server}: {problem}" for server, problem in problems if problem)
            raise InputError(
                escape_control_characters(next(causes, "the cluster has no broker yet"))
            )

    def select_topic(
        self, name: str | None, format_name: str | None, registry: str | None
    ) -> Topic:
        configured = {topic.name: topic for topic in self._config.kafka.topics}
        if name is None and len(configured) != 1:
            names = configured or sorted(
                item for item in self._cluster.partitions if item[:2] != "__"
            )
            raise InputError(f"name a topic; there are: {', '.join(names) or 'none'}")
        name = name or next(iter(configured))
        try:
            topic = configured.get(name) or Topic(name)
            if registry:
                settings = SchemaRegistry(registry)
                topic = replace(topic, format="avro", registry=settings, schema_file=None)
            return apply_overrides(topic, {"format": format_name}) if format_name else topic
        except ValueError as error:
            raise InputError(str(error)) from None

    def read_sample(self, topic: Topic, count: int, from_start: bool, wait: float) -> Sample:
        arguments = self._config.kafka, self._cluster, topic.name, count
        try:
            sample = asyncio.run(sample_topic(*arguments, from_start=from_start, wait_seconds=wait))
        except SourceError as error:
            raise InputError(escape_control_characters(f"{topic.name}: {error}")) from None
        if not sample:
            raise InputError(
                f"{topic.name} is empty, and nothing arrived in {wait:g} s; see --wait"
            )
        return sample

    def infer_profile(
        self, topic: Topic, sample: Sample, *, keep_format: bool
    ) -> tuple[TopicProfile, bool]:
        """Return a profile, and whether it decodes. A configured topic that decodes is kept."""
        try:
            current = TopicProfile(topic, self._config, sample)
            is_configured = topic in self._config.kafka.topics and topic != Topic(topic.name)
            if current.is_decodable and is_configured:
                return current, True
            inferred = infer_topic(topic, self._config, sample, keep_format=keep_format)
        except RetryLaterError as error:
            raise InputError(escape_control_characters(str(error))) from None
        if inferred is None:
            remedy = "set format and fields"
            if topic.format not in SCHEMA_FORMATS and is_valid_frame(get_frames(sample[0])[-1]):
                remedy = "the messages may be Avro or Protobuf, so pass --registry"
            self._log_note(f"{topic.name}: no known format reads most of its messages; {remedy}")
            return current, False
        if topic in self._config.kafka.topics and inferred.topic != topic:
            cause = (
                f" ({current.failures[0][1]})"
                if current.failures and not current.is_decodable
                else ""
            )
            self._log_note(
                f"{topic.name}: the config does not decode it{cause}; the settings below do"
            )
        return inferred, True

    def add_history(self, profile: TopicProfile, sample: Sample) -> TopicProfile:
        """Return the profile with older messages too, unless those have another format."""
        history = asyncio.run(extend_with_history(self._config.kafka, sample))
        try:
            extended = TopicProfile(profile.topic, self._config, history)
        except RetryLaterError:
            return profile
        return extended if extended.is_decodable else profile

    def format_config(self, profile: TopicProfile) -> str:
        kafka = self._config.kafka
        others = [topic for topic in kafka.topics if topic.name != profile.topic.name]
        config = Config(
            kafka=replace(kafka, topics=(*others, profile.topic)),
            channels=self._config.channels,
            bounds=self._config.bounds,
        )
        document = _convert_to_yaml(config, "")
        document["kafka"] = {"bootstrap_servers": list(kafka.bootstrap_servers)} | document["kafka"]
        text = yaml.safe_dump(document, sort_keys=False, width=1000)
        return NEXT_STEPS + text


def _convert_to_yaml(value: Any, key_path: str) -> Any:
    """Return the settings that differ from their defaults, with a variable for each secret."""
    if isinstance(value, msgspec.Struct):
        changed = [
            item.name
            for item in msgspec.structs.fields(value)
            if _differs_from_default(value, item)
        ]
        return {
            name: _convert_to_yaml(getattr(value, name), f"{key_path}_{name}") for name in changed
        }
    if isinstance(value, tuple):
        return [_convert_to_yaml(item, key_path) for item in value]
    if isinstance(value, Secret):
        return f"${{{key_path[1:].upper()}}}"
    if isinstance(value, Path):
        return str(value.absolute())
    return value if isinstance(value, str | float | int | dict) else str(value)


def _differs_from_default(section: msgspec.Struct, field: msgspec.structs.FieldInfo) -> bool:
    default = field.default_factory() if callable(field.default_factory) else field.default
    return bool(getattr(section, field.name) != default)
