"""Computes the worklist on request, one asset at a time, so that scoring continues in between."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Collection
from typing import NamedTuple

from monitor.model.worklist import WorklistEntry, rank_entries

MIN_AGE_SECONDS = 2.0
AGE_PER_COST = 200  # Limits the worklist to 0.5% of the scoring thread's time.
BURST_SECONDS = 2.0  # The scoring time that scrapes may use in one burst.


class _Measurement(NamedTuple):
    entries: list[WorklistEntry]
    cost_seconds: float
    time: float  # On the monotonic clock.


class WorklistCache:
    def __init__(
        self,
        list_assets: Callable[[], Collection[str]],
        measure_asset: Callable[[str], Awaitable[tuple[list[WorklistEntry], float]]],
    ) -> None:
        """`measure_asset` returns an asset's entries, and the seconds that they cost."""
        self._list_assets, self._measure_asset = list_assets, measure_asset
        self._measurements: dict[str, _Measurement] = {}
        self._budget_time = -math.inf  # By this time, the budget has covered all measurements.
        self._refresh_task: asyncio.Task[None] | None = None

    def invalidate_asset(self, asset: str) -> None:
        self._measurements.pop(asset, None)

    async def get_entries(self) -> list[WorklistEntry]:
        """Return the entries of all assets. A cancelled caller leaves the refresh running."""
        while self._refresh_task and not self._refresh_task.done():
            await asyncio.shield(self._refresh_task)
        self._refresh_task = asyncio.create_task(self._refresh_entries(is_limited=False))
        await asyncio.shield(self._refresh_task)
        return rank_entries(self.list_cached_entries())

    async def refresh_within_budget(self) -> None:
        """For scrapes. A large fleet is measured over many calls, the oldest entries first."""
        if self._refresh_task is None or self._refresh_task.done():
            self._refresh_task = asyncio.create_task(self._refresh_entries(is_limited=True))
        await asyncio.shield(self._refresh_task)

    def list_cached_entries(self) -> list[WorklistEntry]:
        measurements = filter(None, map(self._measurements.get, self._list_assets()))
        return [entry for measurement in measurements for entry in measurement.entries]

    async def _refresh_entries(self, *, is_limited: bool) -> None:
        for name in self._list_due_assets():
            if is_limited and self._budget_time > time.monotonic():
                return
            entries, seconds = await self._measure_asset(name)
            now = time.monotonic()
            self._measurements[name] = _Measurement(entries, seconds, now)
            self._budget_time = max(self._budget_time, now - AGE_PER_COST * BURST_SECONDS)
            self._budget_time += AGE_PER_COST * seconds

    def _list_due_assets(self) -> list[str]:
        """List the assets whose entries are missing or have expired, the oldest first."""
        assets = self._list_assets()
        known = {
            name: measurement for name, measurement in self._measurements.items() if name in assets
        }
        self._measurements = known
        max_age = AGE_PER_COST * sum(measurement.cost_seconds for measurement in known.values())
        cutoff = time.monotonic() - max(max_age, MIN_AGE_SECONDS)
        times = {name: known[name].time if name in known else -math.inf for name in assets}
        return sorted((name for name in assets if times[name] <= cutoff), key=times.__getitem__)
