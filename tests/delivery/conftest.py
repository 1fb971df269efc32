import asyncio

import pytest

from monitor.config.root import build_config
from monitor.delivery.outbox import Outbox


@pytest.fixture
async def start_outbox():
    """Yield a function that starts an outbox from receivers and delivery settings."""
    tasks = []

    def create_running_outbox(*receivers, **delivery):
        settings = {"max_backoff": "20ms"} | delivery
        outbox = Outbox(build_config({"receivers": receivers, "delivery": settings}))
        tasks.append(asyncio.create_task(outbox.run()))
        return outbox

    yield create_running_outbox
    for task in tasks:
        task.cancel()
    for task in tasks:
        with pytest.raises(asyncio.CancelledError):
            await task


@pytest.fixture
def wait_until():
    """Return a function that polls a condition without blocking the event loop."""

    async def wait_for_condition(condition):
        async with asyncio.timeout(60):
            while not (result := condition()):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        return result

    return wait_for_condition
