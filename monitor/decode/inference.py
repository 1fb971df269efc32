"""Infers a topic's format from a sample, by trying each candidate with the real decoder."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from monitor.config.root import Config
from monitor.config.topics import SCHEMA_FORMATS, Fields, Format, Topic
from monitor.decode import Record
from monitor.decode.envelopes import CONFLUENT_PREFIX, build_unwrapper
from monitor.decode.field_inference import FieldInferrer, has_recurring_keys
from monitor.decode.formats.confluent import get_frames, is_valid_frame
from monitor.decode.formats.sparkplug_births import get_address
from monitor.decode.profile import Sample, TopicProfile
from monitor.decode.reasons import RejectedError
from monitor.decode.registry import RegistryClient
from monitor.model.readings import DEFAULT_ASSET

SIGNATURE_MESSAGES = 200
# These formats accept almost any JSON, so a message must also show their signature.
SPARKPLUG_JSON_SIGNATURE = re.compile(rb'(?s)(?=.*"metrics"|.*DEATH).*spBv1\.0')
OPC_UA_SIGNATURE = re.compile(
    rb'"(SourceTimestamp|DataSetWriter(Id|Name)|PublisherId|NodeId|UaType|Payload|ua-\w+)"'
)
SELF_DESCRIBING_FORMATS: tuple[Format, ...] = (
    "telegraf-json",
    "kepware",
    "sitewise",
    "senml",
    "influx",
)


def infer_topic(
    topic: Topic, config: Config, sample: Sample, *, keep_format: bool
) -> TopicProfile | None:
    """Return the profile of the first settings that decode the sample, if any do."""
    records = [record for records in sample for record in records if record.value]
    topic = replace(topic, fields=Fields())
    if not keep_format and topic.registry:
        topic = replace(topic, format=_infer_schema_format(topic, records))
    if not keep_format and topic.format not in SCHEMA_FORMATS:
        envelopes = Counter(_detect_envelope(record.value or b"") for record in records)
        envelope: Any = max(envelopes, key=envelopes.__getitem__, default=None)
        topic = replace(topic, format="json", envelope=envelope)
        for name in _list_candidate_formats(topic, config, records):
            profile = TopicProfile(replace(topic, format=name), config, sample)
            # A signature decides even without usable values: before a birth, or in an outage.
            is_signed = name.startswith("sparkplug") or (name == "opc-ua" and profile.reading_count)
            if profile.is_decodable or is_signed:
                return _correct_assets(profile, config, sample)
    if topic.format in ("json", "connect", *SCHEMA_FORMATS):
        topic = replace(topic, fields=FieldInferrer(topic, config, sample).infer_fields())
    profile = TopicProfile(topic, config, sample)
    return _correct_assets(profile, config, sample) if profile.is_decodable else None


def _infer_schema_format(topic: Topic, records: list[Record]) -> Format:
    assert topic.registry
    for frame, _ in Counter(filter(is_valid_frame, get_frames(records))).most_common(1):
        try:
            schema_type = RegistryClient(topic.registry).fetch_schema_type(frame[1:])
        except RejectedError:
            break
        return "protobuf" if schema_type == "PROTOBUF" else "avro"
    return topic.format


def _detect_envelope(message: bytes) -> str | None:
    if message.startswith(b"\x1f\x8b"):
        return "gzip"
    if message[:1] == b"\0" and message[CONFLUENT_PREFIX : CONFLUENT_PREFIX + 2] in (b'{"', b"[{"):
        return "confluent"
    return "connect" if re.match(rb'\s*\{\s*"schema"\s*:', message) else None


def _list_candidate_formats(
    topic: Topic, config: Config, records: list[Record]
) -> Iterator[Format]:
    texts = list(_unwrap_sample(topic, config, records))
    has_address = any(map(get_address, records))
    if any(SPARKPLUG_JSON_SIGNATURE.match(text) for text in texts) or (
        has_address and any(re.match(rb'(?s)\s*[\[{].*"metrics"', text) for text in texts)
    ):
        yield "sparkplug-json"
    if has_address:
        yield "sparkplug"
    keys = {record.key or b"" for record in records}
    if any(key.startswith(b"umh.v1.") for key in keys):
        yield "umh-core"
    elif "_historian" in topic.name or any(b"_historian" in key for key in keys):
        yield "umh-classic"
    if 2 * sum(bool(OPC_UA_SIGNATURE.search(text)) for text in texts) > len(texts):
        yield "opc-ua"
    yield from SELF_DESCRIBING_FORMATS


def _unwrap_sample(topic: Topic, config: Config, records: list[Record]) -> Iterator[bytes]:
    unwrap = build_unwrapper(topic, config.bounds) or bytes
    for record in records[:: len(records) // SIGNATURE_MESSAGES + 1]:
        try:
            yield unwrap(record.value or b"")[: 2**16]
        except RejectedError:
            continue


def _correct_assets(profile: TopicProfile, config: Config, sample: Sample) -> TopicProfile:
    if list(profile.assets) == [DEFAULT_ASSET]:
        return _split_default_asset(profile, config, sample)
    return _merge_single_channel_assets(profile, config, sample)


def _split_default_asset(profile: TopicProfile, config: Config, sample: Sample) -> TopicProfile:
    """If several machines share the channel names, find the key or the field that names them."""
    topic, paths = profile.topic, ["$key"] if has_recurring_keys(sample) else []
    if profile.find_name_collisions():
        paths += FieldInferrer(topic, config, sample).list_name_paths()
    for path in paths:
        fields = replace(topic.fields, asset=path, pattern=None)
        split = TopicProfile(replace(topic, fields=fields), config, sample)
        has_shared_names = len(split.channels) > len(profile.channels)
        is_recurring = 2 * len(split.channels) <= split.reading_count
        if has_shared_names and is_recurring and not split.find_name_collisions():
            return split
    return profile


def _merge_single_channel_assets(
    profile: TopicProfile, config: Config, sample: Sample
) -> TopicProfile:
    """If each sensor has become an asset, try a naming that puts them into one."""
    topic = profile.topic
    if not profile.has_only_single_channel_assets:
        return profile
    if topic.format in ("influx", "telegraf-json"):
        fields = Fields(asset="name", channel="{tags}/{$field}")
    elif topic.fields.pattern:
        fields = replace(topic.fields, pattern=None, default_asset=topic.name)
    else:
        return profile
    merged = TopicProfile(replace(topic, fields=fields), config, sample)
    return merged if merged.is_decodable else profile
