"""Machines that can be read at any row, and a plant that reads them in batches."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Protocol

import numpy as np

from monitor.model.arrays import Floats, Ints
from monitor.model.readings import Readings
from monitor.model.times import SECOND
from monitor.sources.faults import Baseline, Fault, inject_fault
from monitor.sources.simulator.conditions import SHIFT_ROWS, generate_conditions
from monitor.sources.simulator.machines import MACHINES, SENSORS_PER_MACHINE

START = 1_772_582_400 * SECOND  # 2026-03-04T00:00:00Z
CHUNK_ROWS = 256  # Rows are generated in chunks, so they do not depend on the batch size.
DECIMALS = 4

# The faults of an asset that may overlap the rows from a start to a stop.
Schedule = Callable[[str, int, int], Iterable[Fault]]


class SimulatedAsset(Protocol):
    @property
    def names(self) -> tuple[str, ...]: ...

    def read(self, start: int, stop: int, faults: Iterable[Fault] = ()) -> Floats: ...


class Machine:
    def __init__(self, index: int, channels: int, seed: int) -> None:
        kind = list(MACHINES)[index % len(MACHINES)]
        self.name = f"{kind}-{index // len(MACHINES) + 1}"
        self._simulate = MACHINES[kind]
        self._key = int(np.random.default_rng([seed, index]).integers(2**31))
        self._sections = -(-channels // SENSORS_PER_MACHINE)
        sensors = self._simulate(generate_conditions(self._key, 0, 1, 1))
        self.names = tuple(
            f"{sensor}_{section + 1}" if section else sensor
            for section in range(self._sections)
            for sensor in sensors
        )[:channels]
        self._get_chunk = lru_cache(maxsize=1)(self._generate_chunk)
        self._get_baseline = lru_cache(maxsize=8)(self._compute_baseline)

    def read(self, start: int, stop: int, faults: Iterable[Fault] = ()) -> Floats:
        """Return rows `start` to `stop`, with a column for each of `names`."""
        table = np.empty((stop - start, len(self.names)))
        for first in range(start - start % CHUNK_ROWS, stop, CHUNK_ROWS):
            low, high = max(first, start), min(first + CHUNK_ROWS, stop)
            table[low - start : high - start] = self._get_chunk(first)[low - first : high - first]
        for fault in faults:
            if fault.start < stop and start < fault.stop:
                inject_fault(fault, self.names, table, self._get_baseline(fault.start), start)
                table = table.round(DECIMALS)
        return table

    def _generate_chunk(self, first: int) -> Floats:
        signals = self._simulate(
            generate_conditions(self._key, first, first + CHUNK_ROWS, self._sections)
        )
        random = np.random.default_rng([self._key, first % 2**64])
        table = random.standard_normal((CHUNK_ROWS, self._sections, SENSORS_PER_MACHINE))
        for sensor, (true_values, noise) in enumerate(signals.values()):
            table[:, :, sensor] = true_values + noise * table[:, :, sensor]
        return table.reshape(CHUNK_ROWS, -1)[:, : len(self.names)].round(DECIMALS)

    def _compute_baseline(self, row: int) -> Baseline:
        return Baseline.from_healthy_rows(self.read(row - 2 * SHIFT_ROWS, row))


class Plant:
    """The same arguments give the same readings, in batches of any size."""

    def __init__(
        self,
        assets: int = len(MACHINES),
        channels: int = SENSORS_PER_MACHINE,
        *,
        seed: int = 0,
        start: int = START,
        period: int = SECOND,
        faults: Mapping[str, Iterable[Fault]] | Schedule | None = None,
    ) -> None:
        machines = (Machine(index, channels, seed) for index in range(assets))
        self.machines: dict[str, SimulatedAsset] = {machine.name: machine for machine in machines}
        self.start, self.period = start, period
        self.row = 0  # The next row to read.
        self.faults = faults if callable(faults) else _create_fixed_schedule(faults or {})

    def get_times(self, start: int, stop: int) -> Ints:
        return self.start + self.period * np.arange(start, stop)

    def read_table(self, asset: str, start: int, stop: int) -> Floats:
        return self.machines[asset].read(start, stop, self.faults(asset, start, stop))

    def read_batch(self, rows: int) -> list[Readings]:
        """Return the next rows of every asset."""
        start, self.row = self.row, self.row + rows
        times = self.get_times(start, self.row)
        return [
            Readings.from_table(name, machine.names, times, self.read_table(name, start, self.row))
            for name, machine in self.machines.items()
        ]

    def iterate_batches(self, rows: int, total: int | None = None) -> Iterator[list[Readings]]:
        """Yield batches of `rows` rows, up to row `total` or indefinitely."""
        while total is None or self.row < total:
            yield self.read_batch(rows if total is None else min(rows, total - self.row))


def _create_fixed_schedule(faults: Mapping[str, Iterable[Fault]]) -> Schedule:
    listed = {asset: tuple(asset_faults) for asset, asset_faults in faults.items()}
    return lambda asset, start, stop: listed.get(asset, ())
