"""Reads the tags of files or of a topic into a `TagSample`."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from monitor.config.channels import ChannelSettings
from monitor.config.root import Config
from monitor.decode import build_decoder
from monitor.decode.selection import ChannelSelector
from monitor.model.errors import InputError
from monitor.sources.files import FileReader
from monitor.sources.kafka.inspector import TopicInspector
from monitor.sources.tags.sample import MAX_TAGS, TagSample

TOPIC_WAIT_SECONDS = 10
INFERENCE_MESSAGES = 1000  # Per partition; also the size of a decoded batch.


def sample_files(
    paths: Sequence[Path], config: Config, log_note: Callable[[str], None]
) -> TagSample:
    config, sample = _remove_channel_rules(config), TagSample()
    reader = FileReader(paths, config.files, bounds=config.bounds)
    for batch in map(ChannelSelector(config.channels).select_channels, reader):
        for readings in batch:
            sample.add_readings(readings)
    for note in reader.format_notes():
        log_note(note)
    return sample


def sample_topic(
    name: str, message_count: int, config: Config, log_note: Callable[[str], None]
) -> TagSample:
    config, sample = _remove_channel_rules(config), TagSample()
    inspector = TopicInspector(config, None, log_note)
    topic = inspector.select_topic(name, None, None)
    partitions = inspector.read_sample(topic, message_count, False, TOPIC_WAIT_SECONDS)
    heads = [records[:INFERENCE_MESSAGES] for records in partitions]
    topic = inspector.infer_profile(topic, heads, keep_format=False)[0].topic
    for records in partitions:
        decoder = build_decoder(topic, config.bounds, ChannelSelector(config.channels))
        for start in range(0, len(records), INFERENCE_MESSAGES):
            for readings in decoder.decode_records(
                records[start : start + INFERENCE_MESSAGES]
            ).readings:
                sample.add_readings(readings)
    if not sample.indexes:
        raise InputError(f"no message of {name} decodes; see `peek {name}`")
    return sample


def _remove_channel_rules(config: Config) -> Config:
    """All tags may be in one asset, and an existing `channels.map` must not rename them."""
    bounds = replace(config.bounds, channels_per_asset=MAX_TAGS)
    channels = ChannelSettings(sentinels=config.channels.sentinels)
    return replace(config, channels=channels, bounds=bounds)
