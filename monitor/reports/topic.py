"""Describes a sample of a topic, for `peek` and `check`."""

from collections.abc import Iterator

from monitor.decode.profile import TopicProfile
from monitor.decode.reasons import Reason, describe_name_collision
from monitor.model.readings import DEFAULT_ASSET
from monitor.model.text import format_list

MAX_DEFAULT_CHANNELS = 50


def format_summary(profile: TopicProfile) -> str:
    decoded_count = profile.message_count - len(profile.failures)
    return (
        f"{decoded_count:,} of {profile.message_count:,} messages decode; "
        f"readings {profile.reading_count:,}, assets {len(profile.assets):,}, "
        f"channels {len(profile.channels):,}"
    )


def find_warnings(profile: TopicProfile) -> Iterator[str]:
    """Yield the problems of a sample that decodes, but would be monitored badly."""
    if collisions := profile.find_name_collisions():
        yield f"{format_list(collisions)}: {describe_name_collision(profile.topic.format)}"
    if (tag_count := len(profile.assets.get(DEFAULT_ASSET, ()))) > MAX_DEFAULT_CHANNELS:
        yield f"{tag_count:,} tags are in the asset {DEFAULT_ASSET}; see `organize --topic`"
    if profile.has_only_single_channel_assets:
        yield "each asset has one channel, so none can be compared; see channels.group"
    if split_assets := [asset for asset, count in profile.partition_counts.items() if count > 1]:
        yield f"in several partitions, so replicas will repartition: {format_list(split_assets)}"
    non_numeric = {
        name: None
        for channels in profile.assets.values()
        for name, channel in channels.items()
        if not len(channel.usable_values)
    }
    if non_numeric:
        names = format_list(non_numeric)
        yield f"no number in the sample; if not sensors, add to channels.exclude: {names}"
    if profile.unmapped_paths:
        names = format_list(profile.unmapped_paths)
        yield f"numbers that are not read; if they are sensors, add to fields.value: {names}"
    if profile.rejected[Reason.UNKNOWN_ALIAS] or profile.rejected[Reason.UNKNOWN_DATATYPE]:
        yield "aliases and datatypes need an earlier birth; `peek --from-start` may reach it"
