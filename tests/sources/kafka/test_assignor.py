from types import SimpleNamespace

from monitor.sources.kafka.adapter.assignor import GroupPosition, MemberPriority, SlotAssignor

SIZES = {"plant": 5, "lab": 2, "internal": 1}
CLUSTER = SimpleNamespace(partitions_for_topic=lambda topic: set(range(SIZES[topic])))


def assign_partitions(**members):
    """Each member is its topics and priority. Returns its partitions and position."""
    assignors = {name: SlotAssignor(member[1], "internal") for name, member in members.items()}
    metadata = {name: assignors[name].metadata(member[0]) for name, member in members.items()}
    results = {}
    for name, assignment in next(iter(assignors.values())).assign(CLUSTER, metadata).items():
        assignors[name].on_assignment(assignment)
        results[name] = dict(assignment.assignment), assignors[name].position
    return results


def test_partition_n_of_topics_of_different_sizes_has_one_owner():
    member = ["plant", "lab"], MemberPriority()
    assert assign_partitions(a=member, b=member) == {
        "a": ({"lab": [0], "plant": [0, 2, 4]}, GroupPosition(0, 2)),
        "b": ({"lab": [1], "plant": [1, 3]}, GroupPosition(1, 2)),
    }


def test_new_monitor_of_other_topics_is_refused_even_if_its_clock_is_behind():
    results = assign_partitions(
        a=(["lab", "internal"], MemberPriority(True, 1)),
        b=(["plant", "internal"], MemberPriority(False, 2)),
    )
    assert results["a"] == ({"internal": [], "lab": []}, GroupPosition(0, 0, ("plant",)))
    assert results["b"][0]["plant"] == [0, 1, 2, 3, 4]


def test_topic_that_only_some_replicas_read_is_reported():
    results = assign_partitions(
        a=(["plant"], MemberPriority()), b=(["plant", "lab"], MemberPriority())
    )
    assert [position.partly_read_topics for _, position in results.values()] == [("lab",)] * 2
