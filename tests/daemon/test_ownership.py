"""State moving between replicas and through restarts, without a broker."""

import asyncio
import errno
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from monitor.model.actions import Accept, Mute, Pin
from monitor.model.errors import InputError
from monitor.sources.kafka.intake import PartitionState
from monitor.state.directory import DirectoryStore
from tests.chaos.harness import SCORING, build_faulty_plant
from tests.daemon.in_process import InProcessReplica
from tests.state import fixture


@pytest.fixture
def start(tmp_path):
    return lambda *slots, **settings: InProcessReplica(
        DirectoryStore(tmp_path), SCORING | settings
    ).acquire_slots(*slots)


@pytest.fixture
async def alerting_replica(start):
    """A replica with an active alert, and a checkpoint of it."""
    replica = await start(0, **fixture.SETTINGS)
    await replica.feed_batch(fixture.build_plant().read_batch(fixture.SAVED_ROWS))
    await replica.checkpoints.save_changed()
    assert replica.list_alerting_channels() == ["flow"]
    return replica


async def test_restart_before_every_batch_changes_no_event(start):
    uninterrupted, events = InProcessReplica(None, SCORING), []
    uninterrupted.intake.open_partition(PartitionState("plant", 0, 0))
    await uninterrupted.feed_batch(build_faulty_plant(3, assets=1).read_batch(3000))
    for batch in build_faulty_plant(3, assets=1).iterate_batches(107, 3000):
        replica = await start(0)
        await replica.feed_batch(batch)
        await replica.checkpoints.save_changed()
        events += replica.events
    assert len(events) >= 2
    assert events == uninterrupted.events
    assert replica.count_pending() == len(events)


async def test_asset_moves_with_its_slot_and_old_owner_is_fenced(start):
    old, batch = await start(0, 1), build_faulty_plant(1, assets=2).read_batch(300)
    for slot in (0, 1):
        await old.feed_batch([batch[slot]], slot)
    await old.checkpoints.save_changed()
    new = await start(1)
    assert (list(new.daemon.get_assets()), new.get_offset(1)) == (["compressor-1"], 300)

    await old.feed_batch([batch[1]], 1)
    await old.checkpoints.save_changed()
    assert old.daemon.is_revoked
    assert not old.daemon.get_assets()
    assert (await start(1)).get_offset(1) == 300
    await old.acquire_slots(0)
    assert list(old.daemon.get_assets()) == ["pump-1"]


async def test_state_in_memory_is_kept_if_the_slot_is_unclaimed(start):
    replica = await start(0)
    await replica.feed_batch(build_faulty_plant(1, assets=1).read_batch(300))
    await replica.acquire_slots(0, 1)
    assert (replica.get_offset(), list(replica.daemon.get_assets())) == (300, ["pump-1"])


async def test_slots_that_share_an_asset_are_saved_together(start):
    replica, plant = await start(0, 1, 2), build_faulty_plant(1, assets=1)
    for slot in (0, 2):
        await replica.feed_batch(plant.read_batch(150), slot)
    await replica.checkpoints.save_changed()
    labels = (await replica.store.read_catalog()).labels
    assert sorted(label.slots for label in labels) == [(0, 2), (1,)]
    assert not (await start(2)).daemon.get_assets()
    assert (await start(0)).daemon.get_assets()["pump-1"].row_count > 250


async def test_duplicate_state_of_an_asset_leaves_no_alert_open(alerting_replica, start):
    other, plant = await start(1, **fixture.SETTINGS), fixture.build_plant()
    plant.start += plant.period  # Its alert gets another id.
    await other.feed_batch(plant.read_batch(fixture.SAVED_ROWS), 1)
    await other.checkpoints.save_changed()
    pending_count, before = (
        alerting_replica.count_pending() + other.count_pending(),
        len(alerting_replica.events),
    )
    await alerting_replica.acquire_slots(0, 1)
    ended = [(event.id, event.resolution) for event in alerting_replica.events[before:]]
    assert ended == [(other.events[-1].id, "superseded")]
    assert alerting_replica.events[-1].summary.startswith("The alert on flow is superseded")
    assert (alerting_replica.list_alerting_channels(), alerting_replica.count_pending()) == (
        ["flow"],
        pending_count + 1,
    )


async def test_corrupt_checkpoint_falls_back_to_the_previous_one(start, tmp_path, caplog):
    replica = await start(0)
    for batch in build_faulty_plant(1, assets=2).iterate_batches(200, 400):
        await replica.feed_batch(batch)
        await replica.checkpoints.save_changed()
    newest = max(tmp_path.glob("*.checkpoint"))
    newest.write_bytes(newest.read_bytes()[:-1])  # The first asset loads before this shows.
    resumed = await start(0)
    assert resumed.get_offset() == 400
    assert [snapshot.row_count <= 200 for snapshot in resumed.daemon.get_assets().values()] == [
        True,
        True,
    ]
    assert "corrupt (truncated); trying the previous one" in caplog.text


async def test_changed_config_keeps_valid_state(alerting_replica, start):
    resumed = await start(0, **fixture.SETTINGS, grubbs={"alpha": 0.01})
    assert resumed.list_alerting_channels() == ["flow"]


async def test_asset_keeps_its_alert_when_it_moves_to_another_topic(alerting_replica, start):
    resumed = await start(0, **fixture.SETTINGS, kafka={"topics": [{"name": "other"}]})
    plant = fixture.build_plant()
    plant.row = fixture.SAVED_ROWS
    await resumed.feed_batch(plant.read_batch(5), topic="other")
    await resumed.advance_time(59)
    assert (resumed.list_alerting_channels(), resumed.events) == (["flow"], [])


async def test_asset_retires_if_its_topic_is_removed_from_the_config(alerting_replica, start):
    resumed = await start(0, **fixture.SETTINGS, kafka={"topics": [{"name": "other"}]})
    await resumed.advance_time(61)
    assert [(event.channel, event.resolution) for event in resumed.events] == [("flow", "retired")]
    assert not resumed.daemon.get_assets()
    restarted = await start(0, **fixture.SETTINGS)
    assert (restarted.count_pending(), restarted.events) == (resumed.count_pending(), [])


async def test_slot_without_a_partition_is_adopted(start):
    replica = await start(0, 1)
    await replica.feed_batch(build_faulty_plant(1, assets=1).read_batch(300), 1)
    await replica.checkpoints.save_changed()
    successor = await start(0)
    await successor.acquire_slots(0, adopt=lambda slot: True)
    assert list(successor.daemon.get_assets()) == ["pump-1"]


async def test_deleted_directory_is_written_again(alerting_replica, start, tmp_path):
    shutil.rmtree(tmp_path)
    await alerting_replica.acquire_slots(0)
    assert await alerting_replica.checkpoints.save_changed()
    assert (await start(0, **fixture.SETTINGS)).list_alerting_channels() == ["flow"]


async def test_scoring_continues_during_an_upload_and_silence_alerts_wait_for_it(
    alerting_replica, monkeypatch
):
    stage, is_uploading, may_finish = (
        alerting_replica.store.stage_checkpoint,
        asyncio.Event(),
        asyncio.Event(),
    )

    async def stage_slowly(label, frames):
        is_uploading.set()
        await may_finish.wait()
        await stage(label, frames)

    monkeypatch.setattr(alerting_replica.store, "stage_checkpoint", stage_slowly)
    silence = asyncio.create_task(alerting_replica.advance_time(7200))
    await is_uploading.wait()
    await alerting_replica.feed_batch(fixture.build_plant().read_batch(5))
    assert alerting_replica.daemon.outbox.get_stats()["webhook"].held_count == 1
    may_finish.set()
    await silence
    assert alerting_replica.daemon.outbox.get_stats()["webhook"].held_count == 0
    assert alerting_replica.checkpoints.stored_offsets == {("plant", 0): fixture.SAVED_ROWS}


async def test_actions_are_stored_before_they_return(alerting_replica, start):
    mute = Mute(asset="pump-1", channel="speed", until=datetime.now(UTC) + timedelta(hours=1))
    await alerting_replica.daemon.apply_action(mute)
    await alerting_replica.daemon.apply_action(Accept(asset="pump-1"))
    resumed = await start(0, **fixture.SETTINGS)
    assert (resumed.daemon.get_mutes(), resumed.list_alerting_channels()) == ([mute], [])
    assert resumed.count_pending() == alerting_replica.count_pending()


async def test_full_disk_is_a_problem_until_a_write_succeeds(
    alerting_replica, monkeypatch, tmp_path
):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr("os.fsync", raise_disk_full)
        with pytest.raises(InputError, match="not stored"):
            await alerting_replica.daemon.apply_action(Accept(asset="pump-1"))
    assert any(
        "No space left" in problem for problem in alerting_replica.daemon.get_health().problems
    )
    assert not list(tmp_path.glob("*.staged"))
    await alerting_replica.checkpoints.save_changed()
    assert not any(
        "No space" in problem for problem in alerting_replica.daemon.get_health().problems
    )


async def test_state_is_not_stored_after_a_failed_step(alerting_replica, start):
    await alerting_replica.feed_batch(fixture.build_plant().read_batch(5))
    with pytest.raises(ZeroDivisionError):
        await alerting_replica.daemon.run_scoring_task(lambda: 1 / 0)
    await alerting_replica.checkpoints.save_changed()
    assert (await start(0, **fixture.SETTINGS)).get_offset() == fixture.SAVED_ROWS


async def test_action_that_fails_behind_a_routine_checkpoint_is_stored_later(
    alerting_replica, start, monkeypatch
):
    store, publishing, action_applied = alerting_replica.store, asyncio.Event(), asyncio.Event()
    publish = store.publish_checkpoint

    async def publish_then_fill_disk(label):
        if publishing.is_set():
            raise OSError(errno.ENOSPC, "No space left on device")
        publishing.set()
        await action_applied.wait()
        await publish(label)

    def request_save(assets):
        action_applied.set()
        return alerting_replica.checkpoints.request_save(assets)

    with monkeypatch.context() as patched:
        patched.setattr(store, "publish_checkpoint", publish_then_fill_disk)
        patched.setattr(alerting_replica.daemon, "request_save", request_save)
        alerting_replica.checkpoints.mark_all_dirty()
        routine = asyncio.create_task(alerting_replica.checkpoints.save_changed())
        await publishing.wait()
        with pytest.raises(InputError, match="not stored"):
            await alerting_replica.daemon.apply_action(Pin(asset="pump-1"))
        await routine
    await alerting_replica.checkpoints.save_changed()
    assert (await start(0, **fixture.SETTINGS)).daemon.get_assets()["pump-1"].is_pinned
