from tests.chaos.harness import ChaosHarness
from tests.chaos.peers import check_peers_with_backlog_on_two_replicas


def test_two_replicas_give_the_events_of_replay(kafka, tmp_path):
    with ChaosHarness(kafka, tmp_path, seed=1) as harness:
        check_peers_with_backlog_on_two_replicas(harness)
