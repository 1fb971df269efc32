"""Members of a peer group on different partitions and replicas give the events of `replay`."""

from monitor.sources.simulator.inverters import FIRST_TRIP_ROW, TRIP_INTERVAL_ROWS, create_inverters
from tests.servers import wait_until

PEERS = [{"name": "solar", "assets": "inverter-*", "channels": ["ac_power", "dc_power"]}]


def configure_group(harness):
    harness.config["peers"] = PEERS
    harness.plant.machines = create_inverters()
    harness.plant.faults = lambda *_: ()


def wait_for_single_owner(harness, *replicas):
    def has_single_owner():
        counts = sorted(len(replica.list_assets()) for replica in replicas)
        return counts == [0, len(harness.plant.machines)]

    replicas[0].wait_until(has_single_owner, "the group to be on one replica")


def verify_trips(harness):
    """Stop between two trips, and wait for the group's last event before the usual check."""
    harness.stop_publishing()
    trip_count = max(harness.plant.row - FIRST_TRIP_ROW, 0) // TRIP_INTERVAL_ROWS + 2
    stop_row = FIRST_TRIP_ROW + trip_count * TRIP_INTERVAL_ROWS - TRIP_INTERVAL_ROWS // 2
    harness.publish_rows(stop_row - harness.plant.row)

    def count_resolved():
        return len(
            {event["id"] for event in harness.find_events(kind="tripped", status="resolved")}
        )

    wait_until(lambda: count_resolved() >= trip_count, "every trip to resolve", 120)
    harness.assert_matches_replay(min_event_count=2 * trip_count)


def check_peers_with_backlog_on_two_replicas(harness):
    configure_group(harness)
    harness.publish_rows(5000)
    replicas = [harness.create_replica().start(wait=False) for _ in range(2)]
    for replica in replicas:
        replica.wait_for_log("Reading [1-4] partition")
    wait_for_single_owner(harness, *replicas)
    verify_trips(harness)


def check_peers_with_kills_and_scale_out(harness):
    configure_group(harness)
    harness.publish_rows(1400)
    harness.start_publishing()
    first = harness.create_replica().start()
    harness.wait_for_event(kind="tripped")
    first.kill()
    first.start()
    second = harness.create_replica().start()
    wait_for_single_owner(harness, first, second)
    for killed_replica in (first, second):
        harness.sleep_randomly(3)
        killed_replica.kill()
        killed_replica.start()
    verify_trips(harness)


SCENARIOS = {
    check_peers_with_backlog_on_two_replicas: ["directory"],
    check_peers_with_kills_and_scale_out: ["directory", "topic"],
}
