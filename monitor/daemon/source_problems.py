"""Describes the topics and partitions that a connected replica cannot read."""

from collections.abc import Collection, Mapping

from monitor.daemon.health import HealthState
from monitor.model.text import format_list
from monitor.sources.kafka.member import GroupMember
from monitor.sources.kafka.merge import Partition, describe_partition

SOURCE_PROBLEMS = ("topic", "partition", "transaction", "decoding", "group", "repartition")


def _format_partitions(partitions: Collection[Partition]) -> str:
    return format_list([describe_partition(partition) for partition in sorted(partitions)])


def update_source_problems(
    health: HealthState,
    member: GroupMember,
    topics: Collection[str],
    missing_topics: Collection[str],
    stalled: Mapping[Partition, str],
    absent_sources: Collection[Partition],
) -> None:
    texts: dict[str, str] = {}
    if missing_topics:
        texts["topic"] = (
            f"No topic {format_list(missing_topics)} is visible; "
            "create it, or check the name and the ACLs."
        )
    if unresponsive := member.list_unresponsive():
        texts["partition"] = (
            f"No response for {_format_partitions(unresponsive)}; check its leader."
        )
    if blocked := member.list_blocked():
        texts["transaction"] = (
            f"An open transaction blocks {_format_partitions(blocked)}; "
            "commit or abort it in its producer."
        )
    if stalled:
        texts["decoding"] = f"Decoding waits: {next(iter(stalled.values()))}"
    if partly_read := member.position.partly_read_topics:
        texts["group"] = (
            f"Only some replicas are configured for {format_list(partly_read)}, so some partitions "
            "are not read; give all replicas the same kafka.topics."
        )
    if absent_sources:
        texts["repartition"] = (
            f"No replica is forwarding {_format_partitions(absent_sources)}, so scoring waits; "
            "check the other replicas."
        )
    if len(missing_topics) == len(topics):
        health.set_not_ready(texts.pop("topic"), is_error=True)
    else:
        health.set_ready()
    for key in SOURCE_PROBLEMS:
        health.set_problem(key, texts.get(key), "critical")
