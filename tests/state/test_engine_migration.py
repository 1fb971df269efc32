"""Checkpoints that release 809bfbe wrote with default settings. They are never written again.

Each holds 3,000 rows of `build_plant()`, an active alert on `flow`, and a mute of that channel.
"""

import shutil

import pytest

from monitor.sources.simulator import Fault, Plant
from monitor.state.directory import DirectoryStore
from tests.daemon.in_process import InProcessReplica
from tests.state.fixture import DIRECTORY

SAVED_ROWS, REPAIR_ROW = 3000, 4000


def build_plant(*later_faults):
    fault = Fault("offset", "flow", 2800, rows=REPAIR_ROW - 2800)
    plant = Plant(1, 5, seed=1, faults={"pump-1": [fault, *later_faults]})
    plant.row = SAVED_ROWS
    return plant


@pytest.mark.parametrize("reference", ["sliding", "pinned"])
async def test_alerts_mutes_and_pins_survive_and_a_new_fault_needs_no_warm_up(tmp_path, reference):
    shutil.copy(DIRECTORY / f"version-1-{reference}.checkpoint", tmp_path / "1_1_1.checkpoint")
    replica = await InProcessReplica(DirectoryStore(tmp_path), {}).acquire_slots(0)
    snapshot = replica.daemon.get_assets()["pump-1"]
    [alert] = snapshot.alerts
    assert (snapshot.row_count, snapshot.is_pinned) == (SAVED_ROWS, reference == "pinned")
    assert [mute.channel for mute in replica.daemon.get_mutes()] == ["flow"]
    assert replica.events == []

    plant = build_plant(Fault("offset", "power", SAVED_ROWS + 300, rows=400))
    await replica.feed_batch(plant.read_batch(400))
    assert replica.list_alerting_channels() == ["flow", "power"]
    await replica.feed_batch(plant.read_batch(REPAIR_ROW - SAVED_ROWS - 400))
    assert replica.list_alerting_channels() == ["flow"]
    await replica.feed_batch(plant.read_batch(600))
    last = replica.events[-1]
    assert (last.id, last.resolution, len(replica.events)) == (alert.id, "recovered", 3)
