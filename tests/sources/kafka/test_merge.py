import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.model.readings import PackedReadings, Readings
from monitor.model.times import SECOND
from monitor.sources.kafka import merge as merge_module
from monitor.sources.kafka.merge import Merge, compute_frontier

START, DAY = 1_772_582_400, 86_400
A, B, C = ("plant", 0), ("plant", 1), ("lab", 0)


def build_block(seconds, channel="flow", asset="pump"):
    """Each value is its reading's time, in seconds from the start."""
    seconds = np.asarray(seconds)
    times = (START + seconds) * SECOND
    return Readings.from_table(asset, [channel], times, seconds[:, None].astype(float))


def split_into_fetches(seconds, size, *names):
    return [[build_block(seconds[at : at + size], *names)] for at in range(0, len(seconds), size)]


def read_backlog(fetches, order=None, reload=False):
    """Read a backlog as the daemon does. Returns the released readings and the most held."""
    merge, remaining = Merge(), {partition: list(own) for partition, own in fetches.items()}
    released, max_held = [], 0
    while lagging := [partition for partition in remaining if remaining[partition]]:
        readable = [
            partition for partition in lagging if partition not in merge.get_full_partitions()
        ]
        partition = readable[order.randrange(len(readable)) if order else 0]
        batch = remaining[partition].pop(0)
        merge.add_batch(partition, batch)
        merge.frontiers[partition] = compute_frontier(batch)
        released += merge.release_readings(
            [partition for partition in lagging if remaining[partition]]
        )
        max_held = max(max_held, merge.held_counts.total())
        if reload:
            saved, merge = {name: merge.save(name) for name in merge.get_partitions()}, Merge()
            for name, state in saved.items():
                merge.restore(name, state)
    assert merge.held_counts.total() == 0
    return released, max_held


def list_values(released, asset="pump", channel=None):
    return [
        value
        for readings in released
        for index, value in zip(readings.channel, readings.value, strict=True)
        if readings.asset == asset and channel in (None, readings.names[index])
    ]


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(merge_module, "MAX_HELD_READINGS", 100)


def test_single_lane_is_released_at_once_without_a_copy():
    merge, readings = Merge(), build_block([3, 1, 2])
    merge.add_batch(A, [readings])
    assert merge.release_readings()[0] is readings


@given(st.randoms(use_true_random=False), st.lists(st.integers(1, 90), min_size=3, max_size=3))
def test_backlog_is_released_in_time_order_for_any_fetch_order(order, sizes):
    lanes = {A: np.arange(0, 300, 2), B: np.arange(1, 300, 2), C: np.arange(100, 300, 30)}
    fetches = {
        p: split_into_fetches(lanes[p], size, p[0]) for p, size in zip(lanes, sizes, strict=True)
    }
    released, _ = read_backlog(fetches, order)
    assert list_values(released) == sorted(np.concatenate(list(lanes.values())))
    assert list_values(released, channel="lab") == list(lanes[C])


def test_held_readings_survive_a_checkpoint(small_limit):
    fetches = {
        A: split_into_fetches(np.arange(0, 1000, 2), 30),
        B: split_into_fetches(np.arange(1, 1000, 2), 170, "head"),
    }
    assert list_values(read_backlog(fetches, reload=True)[0]) == list(range(1000))


@pytest.mark.parametrize("wrong", [DAY, -START, 20])
@pytest.mark.parametrize("index", [0, 1, 48, 49, 50, 333])
def test_wrong_timestamp_is_released_with_its_neighbours(small_limit, wrong, index):
    own = np.arange(0, 2000, 2)
    wrong_time = own[index] + wrong if wrong > 0 else wrong
    corrupted = np.insert(own, index, wrong_time + 1)
    fetches = {A: split_into_fetches(corrupted, 50), B: split_into_fetches(own + 1, 50, "head")}
    released, max_held = read_backlog(fetches)
    assert list_values(released, channel="flow") == list(corrupted)
    rest = list_values(released)
    rest.remove(wrong_time + 1)
    assert rest == list(range(2000))
    assert max_held <= 300


def test_clock_step_back_is_followed_in_all_partitions(small_limit):
    seconds = np.r_[0:1000, -3000:-2000]
    released, _ = read_backlog(
        {A: split_into_fetches(seconds[::2], 37), B: split_into_fetches(seconds[1::2], 50, "head")}
    )
    assert list_values(released) == list(seconds)


def test_asset_that_starts_late_in_a_busy_partition_is_merged(small_limit):
    busy = split_into_fetches(np.arange(1000), 50, "speed", "fan")
    for fetch, late in zip(
        busy[12:], split_into_fetches(np.arange(600, 1000), 50, "head"), strict=True
    ):
        fetch += late
    released, _ = read_backlog({A: split_into_fetches(np.arange(1000), 50), B: busy})
    assert np.diff(list_values(released)).min() >= 0
    assert len(list_values(released)) == 1400


def test_clock_offsets_use_bounded_memory_and_lose_nothing(small_limit):
    seconds = np.arange(3000)

    def build_fetch_pairs(ahead, behind):
        pairs = (
            split_into_fetches(seconds + DAY, 20, "x", ahead),
            split_into_fetches(seconds, 20, "x", behind),
        )
        return [first + other for first, other in zip(*pairs, strict=True)]

    released, max_held = read_backlog(
        {A: build_fetch_pairs("pump", "fan"), B: build_fetch_pairs("fan", "pump")}
    )
    assert len(list_values(released)) == len(list_values(released, "fan")) == 6000
    assert max_held <= 300


def test_live_readings_wait_until_their_sequence_has_settled():
    merge = Merge()
    merge.add_batch(A, [build_block(range(20))], 1)
    merge.add_batch(B, [build_block(range(20), "head")], 2)
    merge.add_batch(A, [build_block(range(20, 50))], 3)
    assert merge.release_readings((), 1) == []
    assert list_values(merge.release_readings((), 2)) == sorted([*range(20)] * 2)
    assert list_values(merge.release_readings((), 3)) == list(range(20, 50))


def test_live_lane_with_a_clock_offset_is_not_held_back():
    merge, released = Merge(), []
    for second in range(100):
        merge.add_batch(A, [build_block([second + 3600])], second)
        merge.add_batch(B, [build_block([second], "head")], second)
        released += merge.release_readings((), second - 1)
    assert len(list_values(released, channel="flow")) >= 98


def test_stalled_partition_holds_only_its_own_assets():
    merge = Merge()
    merge.add_batch(C, [build_block([0], "head")])
    merge.add_batch(A, [build_block([1]), build_block([1], asset="fan")])
    assert [readings.asset for readings in merge.release_readings(stalled=[C])] == ["fan"]


@pytest.mark.parametrize("starts", [(0, 10), (10, 0)])
def test_transferred_segments_of_a_lane_are_restored_in_order(starts):
    merge = Merge()
    merge.add_batch(A, [build_block(range(20, 30))])
    for start in starts:
        sender = Merge()
        sender.add_batch(A, [build_block(range(start, start + 10))])
        merge.restore("pump", sender.save("pump"))
    assert list_values(merge.release_readings()) == list(range(30))


def test_refused_names_are_pruned():
    merge = Merge()
    merge.add_batch(A, [build_block([0], asset=str(number)) for number in range(100)])
    merge.release_readings(())
    merge.prune_assets({"7"})
    assert list(merge.get_partitions()) == ["7"]


def test_only_known_assets_with_one_empty_lane_bypass_the_merge():
    first, second, merge = ("plant", 0), ("plant", 1), Merge()

    def create_readings(time):
        return Readings.from_table("pump", ["flow"], np.array([time]), np.ones((1, 1)))

    def try_bypass(partition):
        return merge.try_bypass([(partition, PackedReadings.from_readings(create_readings(7)))])

    assert not try_bypass(first)
    merge.add_batch(first, [create_readings(1)], is_live=False)
    assert not try_bypass(first)
    merge.release_readings()
    assert not try_bypass(second)
    assert not merge.is_live("pump")
    assert try_bypass(first)
    assert (merge.is_live("pump"), merge.frontiers[first]) == (True, 7)
    merge.add_batch(second, [create_readings(2)])
    merge.release_readings()
    assert not try_bypass(first)
