"""A mute holds back the notification of a peer alert, like any other."""

from datetime import UTC, datetime

import pytest

from monitor.model.actions import Mute, Unmute
from monitor.state.directory import DirectoryStore
from tests.daemon.in_process import InProcessReplica
from tests.peers.test_peer_alerts import GROUP, create_farm, scale_output


@pytest.mark.parametrize("channel", [None, "ac_power"])
async def test_a_muted_trip_is_held_until_the_mute_ends(tmp_path, channel):
    farm = create_farm(6, 2)
    scale_output(farm, [0, 1], 140, None)
    replica = await InProcessReplica(DirectoryStore(tmp_path), {"peers": [GROUP]}).acquire_slots(0)
    daemon, target = replica.daemon, {"asset": "inverter-1", "channel": channel}
    await replica.feed_batch(farm.read_batch(0, 130))
    await daemon.apply_action(Mute(**target, until=datetime(2999, 1, 1, tzinfo=UTC)))
    await replica.feed_batch(farm.read_batch(130, 150))
    await replica.advance_time(1)
    await replica.advance_time(60)  # Longer than the group waits for late readings.
    assert [(event.asset, event.detector) for event in replica.events] == [
        ("inverter-1", "peer"),
        ("inverter-2", "peer"),
    ]
    stats = daemon.outbox.get_stats()["webhook"]
    assert (stats.pending_count, stats.held_count) == (2, 1)
    await daemon.apply_action(Unmute(**target))
    assert daemon.outbox.get_stats()["webhook"].held_count == 0
