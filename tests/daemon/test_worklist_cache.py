from types import SimpleNamespace

import pytest

from monitor.daemon import worklist
from monitor.daemon.worklist import AGE_PER_COST, BURST_SECONDS, WorklistCache

ASSETS = [f"pump-{number}" for number in range(100)]
COST_SECONDS = BURST_SECONDS / 10


@pytest.fixture
def fleet(monkeypatch):
    async def measure_asset(name):
        fleet.measured.append(name)
        return [], COST_SECONDS

    fleet = SimpleNamespace(now=0.0, measured=[], cache=WorklistCache(ASSETS.copy, measure_asset))
    monkeypatch.setattr(worklist, "time", SimpleNamespace(monotonic=lambda: fleet.now))
    return fleet


async def test_scrapes_measure_every_asset_in_turn_within_the_budget(fleet):
    for second in range(0, 60 * AGE_PER_COST, 15):
        fleet.now = second
        await fleet.cache.refresh_within_budget()
        budget = BURST_SECONDS + second / AGE_PER_COST + COST_SECONDS
        assert len(fleet.measured) * COST_SECONDS <= budget + 1e-9
    assert fleet.measured[:200] == 2 * ASSETS


async def test_a_request_measures_all_assets_that_are_missing_or_expired(fleet):
    await fleet.cache.refresh_within_budget()
    await fleet.cache.get_entries()
    assert fleet.measured == ASSETS
    fleet.cache.invalidate_asset(ASSETS[7])
    await fleet.cache.get_entries()
    assert fleet.measured[len(ASSETS) :] == [ASSETS[7]]
    fleet.now += AGE_PER_COST * COST_SECONDS * len(ASSETS) + 1
    await fleet.cache.get_entries()
    assert fleet.measured[len(ASSETS) + 1 :] == ASSETS
