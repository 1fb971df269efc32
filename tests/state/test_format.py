import shutil

import numpy as np
import pytest

from monitor.model.errors import InputError
from monitor.state.directory import DirectoryStore
from monitor.state.format import (
    MAGIC,
    PREAMBLE,
    VERSION,
    AssetPart,
    CheckpointReader,
    CorruptCheckpointError,
    Manifest,
    build_frame,
    build_preamble,
    serialize_part,
)
from tests.daemon.in_process import InProcessReplica
from tests.state import fixture


def build_checkpoint(state):
    parts = Manifest([], 1), AssetPart("pump", 0, {}, state, None)
    return build_preamble() + b"".join(build_frame(serialize_part(part)) for part in parts)


async def read_engine_state(data):
    async def iterate_chunks():
        for start in range(0, len(data), 7):
            yield data[start : start + 7]

    reader = CheckpointReader(iterate_chunks())
    assert (await reader.read_manifest()).assets == 1
    return (await reader.read_asset()).engine


async def test_arrays_and_special_numbers_round_trip():
    arrays = [
        np.array([[np.nan, -0.0], [np.inf, 1e-320]]).T,
        np.arange(9, dtype=np.int16)[::2],
        np.zeros((0, 3), np.float32),
        np.array(True),
    ]
    plain = {"nan": float("inf"), "count": np.int64(2**62), "raw": b"\0", "none": None}
    state = await read_engine_state(build_checkpoint({"arrays": arrays, "plain": plain}))
    assert state["plain"] == plain
    for before, after in zip(arrays, state["arrays"], strict=True):
        assert (after.dtype, after.shape) == (before.dtype, before.shape)
        assert after.tobytes() == before.tobytes()
        assert after.flags.writeable


def test_objects_are_refused_and_not_pickled():
    with pytest.raises(NotImplementedError):
        build_checkpoint({"array": np.array([object()])})


async def test_every_truncation_and_flipped_byte_is_detected():
    data = build_checkpoint({"values": np.arange(5.0)})
    for at in range(len(data)):
        for corrupted in (data[:at], data[:at] + bytes([data[at] ^ 0x42]) + data[at + 1 :]):
            with pytest.raises(CorruptCheckpointError):
                await read_engine_state(corrupted)


async def test_newer_format_is_not_reported_as_corruption():
    with pytest.raises(InputError, match="newer sensor-monitor"):
        await read_engine_state(PREAMBLE.pack(MAGIC, VERSION + 1, VERSION + 1))


async def assert_resumes_with_active_alert(directory):
    replica = await InProcessReplica(DirectoryStore(directory), fixture.SETTINGS).acquire_slots(0)
    assert (replica.get_offset(), replica.list_alerting_channels()) == (
        fixture.SAVED_ROWS,
        ["flow"],
    )
    assert replica.count_pending() >= 1
    [alert] = replica.daemon.get_assets()["pump-1"].alerts
    plant = fixture.build_plant()
    plant.row = fixture.SAVED_ROWS
    await replica.feed_batch(plant.read_batch(400))
    assert (alert.id, "resolved") in [(event.id, event.status) for event in replica.events]


@pytest.mark.parametrize("version", [1, 2])
async def test_stored_fixture_resumes_with_active_alert(tmp_path, version):
    shutil.copy(fixture.DIRECTORY / f"version-{version}.checkpoint", tmp_path / "1_1_1.checkpoint")
    await assert_resumes_with_active_alert(tmp_path)


async def test_current_format_round_trip_resumes_with_active_alert(tmp_path):
    await fixture.write_checkpoint(tmp_path)
    [path] = tmp_path.glob("*.checkpoint")
    assert path.read_bytes().startswith(PREAMBLE.pack(MAGIC, VERSION, VERSION))
    await assert_resumes_with_active_alert(tmp_path)
