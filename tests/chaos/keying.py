"""Replicas give the events of `replay` however the producer keys its messages."""

from tests.chaos.harness import HEALTHY_ROWS, PARTITIONS, partition_by_tag


def start_replicas(harness, count):
    replicas = [harness.create_replica().start(wait=False) for _ in range(count)]
    for replica in replicas:
        replica.wait_for_log(rf"Reading [1-{PARTITIONS - 1}] partition")
    return replicas


def wait_for_repartitioning(harness, *replicas):
    """Wait until every asset is on exactly one of the replicas, through the repartition topic."""

    def is_distributed():
        assets = sorted(asset for replica in replicas for asset in replica.list_assets())
        is_enabled = all(replica.get_metric("repartitioning") for replica in replicas)
        return is_enabled and assets == sorted(harness.plant.machines)

    replicas[0].wait_until(is_distributed, "repartitioning")


def check_keyed_by_asset(harness):
    replicas = start_replicas(harness, 2)
    harness.start_publishing()
    harness.wait_for_asset_distribution(*replicas)
    harness.assert_matches_replay()
    assert f"{harness.group}.repartition" not in harness.broker.list_topics()


def check_keyed_by_tag_from_the_start(harness):
    harness.partitioner = partition_by_tag
    replicas = start_replicas(harness, 2)
    harness.start_publishing()
    wait_for_repartitioning(harness, *replicas)
    harness.assert_matches_replay()


def check_keyed_by_tag_scale_out(harness, kill_count=1):
    harness.partitioner = partition_by_tag
    harness.start_publishing()
    first = harness.create_replica().start()
    harness.wait_for_new_events()
    assert not first.get_metric("repartitioning")
    second = harness.create_replica().start()
    wait_for_repartitioning(harness, first, second)
    for _ in range(kill_count):
        harness.sleep_randomly(2)
        killed_replica = harness.random.choice([first, second])
        killed_replica.kill()
        killed_replica.start()
    harness.assert_matches_replay()


def check_keyed_by_tag_with_kills(harness):
    check_keyed_by_tag_scale_out(harness, kill_count=12)


def check_kills_while_repartitioning_starts(harness):
    harness.partitioner = partition_by_tag
    harness.start_publishing()
    first = harness.create_replica().start()
    harness.wait_for_new_events()
    second = harness.create_replica().start(wait=False)
    first.wait_until(lambda: first.get_metric("repartitioning"), "the switch")
    for killed_replica in (first, second):
        harness.sleep_randomly(0.5)
        killed_replica.kill()
        killed_replica.start(wait=False)
    wait_for_repartitioning(harness, first, second)
    harness.assert_matches_replay()


def check_keyed_by_tag_with_backlog(harness):
    """One forwarder gets far ahead of the other, which the inboxes must absorb."""
    harness.partitioner = partition_by_tag
    harness.broker.create_topic(f"{harness.group}.repartition", PARTITIONS)
    harness.publish_rows(HEALTHY_ROWS + 50_000)
    replicas = [harness.create_replica().start(wait=False) for _ in range(2)]
    wait_for_repartitioning(harness, *replicas)
    harness.assert_matches_replay()


def check_assets_change_partition(harness):
    replicas = start_replicas(harness, 2)
    harness.start_publishing()
    harness.wait_for_asset_distribution(*replicas)
    harness.wait_for_new_events()
    with harness.publish_lock:
        harness.partitioner = lambda index, readings: [((index + 1) % PARTITIONS, readings)]
    wait_for_repartitioning(harness, *replicas)
    harness.assert_matches_replay()


def check_repartition_topic_deleted(harness):
    harness.partitioner = partition_by_tag
    replicas = start_replicas(harness, 2)
    harness.publish_rows(HEALTHY_ROWS)
    wait_for_repartitioning(harness, *replicas)
    for replica in replicas:
        harness.wait_for_checkpoints(replica)
    harness.broker.run_admin_request(
        lambda admin: admin.delete_topics([f"{harness.group}.repartition"])
    )
    for replica in replicas:
        replica.wait_for_log("repartition was recreated")
    harness.publish_rows(1000)
    harness.assert_matches_replay()


SCENARIOS = {
    check_keyed_by_asset: ["directory"],
    check_keyed_by_tag_from_the_start: ["directory"],
    check_keyed_by_tag_with_kills: ["directory", "topic"],
    check_kills_while_repartitioning_starts: ["directory", "topic"],
    check_keyed_by_tag_with_backlog: ["directory"],
    check_assets_change_partition: ["directory", "topic"],
    check_repartition_topic_deleted: ["directory"],
}
