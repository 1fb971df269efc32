"""Silence timers, historical assets and retirement, on a simulated clock."""

import time

import pytest

from monitor.model.times import SECOND
from monitor.sources.simulator import Plant
from monitor.state.directory import DirectoryStore
from tests.daemon.in_process import InProcessReplica
from tests.state import fixture

SETTINGS = {"grid": {"silence": "100s"}}
DAY_SECONDS = 86_400


@pytest.fixture
def start(tmp_path):
    def start_replica(*slots, **settings):
        return InProcessReplica(DirectoryStore(tmp_path), SETTINGS | settings).acquire_slots(*slots)

    return start_replica


def build_plant(asset_count=1, age_seconds=1000):
    return Plant(asset_count, 4, start=round(time.time() - age_seconds) * SECOND)


def list_silences(replica):
    return [(event.asset, event.status) for event in replica.events if event.kind == "silent"]


async def test_lag_delays_only_the_assets_of_the_lagging_partition(start):
    replica = await start(0, 1)
    for slot, readings in enumerate(build_plant(2).read_batch(100)):
        await replica.feed_batch([readings], slot)
    await replica.advance_time(99, lagging=[1])
    assert list_silences(replica) == []
    await replica.advance_time(2, lagging=[1])
    assert list_silences(replica) == [("pump-1", "firing")]
    await replica.advance_time(0)
    assert list_silences(replica) == [("pump-1", "firing"), ("compressor-1", "firing")]


async def test_duplicates_neither_reset_the_timer_nor_resolve_the_alert(start):
    replica, plant = await start(0), build_plant()
    await replica.feed_batch(plant.read_batch(99))
    last_row = plant.read_batch(1)
    await replica.feed_batch(last_row)
    for _ in range(3):
        await replica.advance_time(60)
        await replica.feed_batch(last_row)
    assert list_silences(replica) == [("pump-1", "firing")]


async def test_timer_survives_a_reassignment_and_a_handover(start):
    replica = await start(0)
    await replica.feed_batch(build_plant().read_batch(100))
    await replica.advance_time(40)
    await replica.acquire_slots(0)
    await replica.advance_time(40)
    replica.checkpoints.mark_quiet_assets_dirty()
    await replica.checkpoints.save_changed()
    successor = await start(0)
    await successor.advance_time(19)
    assert list_silences(successor) == []
    await successor.advance_time(2)
    assert list_silences(successor) == [("pump-1", "firing")]


async def test_silence_is_stored_so_that_it_resolves_after_a_crash(start):
    replica, plant = await start(0), build_plant()
    await replica.feed_batch(plant.read_batch(300))
    await replica.advance_time(101)
    resumed = await start(0)
    await resumed.feed_batch(plant.read_batch(10))
    assert list_silences(resumed) == [("pump-1", "resolved")]
    assert resumed.count_pending() == 2


@pytest.mark.parametrize(
    ("age_seconds", "is_backlog", "pending_count"),
    [(30 * DAY_SECONDS, True, 0), (30 * DAY_SECONDS, False, 1), (1000, True, 1)],
)
async def test_only_a_historical_asset_sends_no_silence_notification(
    start, age_seconds, is_backlog, pending_count
):
    replica = await start(0)
    await replica.feed_batch(build_plant(1, age_seconds).read_batch(100), is_backlog=is_backlog)
    await replica.advance_time(101)
    for instance in (replica, await start(0)):
        assert [alert.kind for alert in instance.daemon.get_assets()["pump-1"].alerts] == ["silent"]
        assert instance.count_pending() == pending_count


async def test_asset_that_stopped_long_before_the_others_is_not_current(start):
    replica = await start(0)
    old_pump, _ = build_plant(2, 30 * DAY_SECONDS).read_batch(100)
    _, recent_compressor = build_plant(2).read_batch(100)
    await replica.feed_batch([old_pump, recent_compressor], is_backlog=True)
    await replica.advance_time(0)
    assert replica.lifetime.select_current(["pump-1", "compressor-1"]) == ["compressor-1"]


async def test_asset_of_a_deleted_topic_is_not_silent_and_retires_later(start):
    replica = await start(0, grid={"silence": "100s", "retire": "1h"})
    await replica.feed_batch(build_plant().read_batch(100))
    await replica.advance_time(3599, topics=[])
    assert (list(replica.daemon.get_assets()), replica.events) == (["pump-1"], [])
    await replica.advance_time(2, topics=[])
    assert not replica.daemon.get_assets()


async def test_deleted_topic_resolves_alerts_and_its_return_raises_them_again(start):
    replica, plant = await start(0, **fixture.SETTINGS), fixture.build_plant()
    await replica.feed_batch(plant.read_batch(fixture.SAVED_ROWS))
    [firing] = replica.daemon.get_assets()["pump-1"].alerts
    for seconds in (0, 299):
        await replica.advance_time(seconds, topics=[])
    assert replica.list_alerting_channels() == ["flow"]
    await replica.advance_time(1, topics=[])
    assert (replica.events[-1].id, replica.events[-1].resolution) == (firing.id, "retired")

    resumed = await start(0, **fixture.SETTINGS)
    for instance in (replica, resumed):
        assert instance.daemon.get_assets()["pump-1"].state == "unwatched"
    await resumed.feed_batch(plant.read_batch(20))
    [event] = resumed.events
    assert (event.status, event.channel, event.id == firing.id) == ("firing", "flow", False)


async def test_asset_that_does_not_report_in_a_recreated_topic_is_silent(start):
    replica = await start(0)
    await replica.feed_batch(build_plant().read_batch(100))
    for seconds in (0, 600):
        await replica.advance_time(seconds, topics=[])
    for seconds in (0, 99):
        await replica.advance_time(seconds)
    assert list_silences(replica) == []
    await replica.advance_time(2)
    assert list_silences(replica) == [("pump-1", "firing")]
