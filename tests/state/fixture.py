"""Writes the checkpoint of the present format that the tests keep: python -m tests.state.fixture

Once a format has been released, its file is never written again. A change that stops it from
loading needs a new `VERSION`, and code that reads the old one.
"""

import asyncio
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from monitor.sources.simulator import Fault, Plant
from monitor.state.directory import DirectoryStore
from monitor.state.format import VERSION
from tests.daemon.in_process import InProcessReplica

DIRECTORY = Path(__file__).parent
SETTINGS = {"windows": {"test": 20, "reference": 200, "hop": 10}}
SAVED_ROWS = 850


def build_plant():
    """An alert is active at `SAVED_ROWS`."""
    return Plant(1, 4, seed=1, faults={"pump-1": [Fault("frozen", "flow", 790, rows=100)]})


async def write_checkpoint(directory):
    replica = await InProcessReplica(DirectoryStore(directory), SETTINGS).acquire_slots(0)
    await replica.feed_batch(build_plant().read_batch(SAVED_ROWS))
    assert replica.list_alerting_channels() == ["flow"], replica.list_alerting_channels()
    await replica.checkpoints.save_changed()


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        asyncio.run(write_checkpoint(Path(directory)))
        [written] = Path(directory).glob("*.checkpoint")
        kept = shutil.copy(written, DIRECTORY / f"version-{VERSION}.checkpoint")
        print(f"{kept}: {written.stat().st_size:,} bytes")
