"""Seeded fleets of identical machines that share their weather or their load."""

from dataclasses import dataclass

import numpy as np

from monitor.model.arrays import Flags, Floats, Ints
from monitor.model.readings import Readings
from monitor.model.times import DAY, HOUR, MINUTE
from monitor.sources.simulator.plant import START


@dataclass(slots=True)
class Fleet:
    """The tables are [row, member], and may be edited to inject faults."""

    assets: list[str]
    times: Ints
    tables: dict[str, Floats]  # By channel.
    is_reported: Flags
    level: Floats  # By row: the group's load, as a share of its maximum.

    def read_batch(self, start: int = 0, stop: int | None = None) -> list[Readings]:
        batch, rows = [], slice(start, stop)
        for member, asset in enumerate(self.assets):
            reported = self.is_reported[rows, member]
            table = np.stack([table[rows, member][reported] for table in self.tables.values()], 1)
            times = self.times[rows][reported]
            batch.append(Readings.from_table(asset, tuple(self.tables), times, table))
        return batch

    def add_counters(self, channel: str) -> None:
        """Integrate `channel` into `daily_yield` and `total_yield`."""
        energy = self.tables[channel] * (self.times[1] - self.times[0]) / HOUR
        total = np.cumsum(energy, axis=0)
        day_starts = np.searchsorted(self.times, self.times // DAY * DAY)
        self.tables["daily_yield"] = total - (total - energy)[day_starts]
        self.tables["total_yield"] = total + 10.0 ** (5 + np.arange(len(self.assets)) % 5)


def create_solar_farm(
    member_count: int,
    day_count: int,
    seed: int,
    *,
    period: int = 15 * MINUTE,
    size_spread: float = 0.012,
    cloud_spread: float = 0.2,
) -> Fleet:
    """Inverters with local cloud, unequal orientation, clipping and missing reports."""
    random = np.random.default_rng(seed)
    times = START + period * np.arange(day_count * DAY // period)
    shape, days = (len(times), member_count), (times - START) // DAY
    hours = (times % DAY / HOUR)[:, None]
    sun = np.maximum(np.sin(np.pi * (hours - 6) / 12.5), 0) ** 1.3
    sun = sun * (1 + random.normal(0, 0.012, member_count) * (12.25 - hours))
    cloudiness = random.beta(0.9, 1.1, day_count)[days, None]
    cloud = 1 / (1 + np.exp(-2 * _create_noise(random, (len(times), 1), HOUR / period)))
    local_cloud = _create_noise(random, shape, 10 * MINUTE / period)
    local_cloud *= np.exp(0.4 * _create_noise(random, (len(times), 1), HOUR / period))
    light = sun * (1 - 0.85 * cloudiness * cloud)
    light *= np.exp(cloud_spread * cloudiness * 4 * cloud * (1 - cloud) * local_cloud)
    soiling = 1 + 0.006 * _create_noise(random, shape, 10 * DAY / period)
    sizes = 1400 * np.exp(random.normal(0, size_spread, member_count))
    output = light * soiling * random.normal(1, 0.006, shape)
    output[output < random.uniform(0.002, 0.02, member_count)] = 0  # The start-up threshold.
    output = np.minimum(output, random.uniform(0.8, 0.95, member_count))
    dc_power = (sizes * output).round(2)
    ac_power = (dc_power * (0.98 - 0.008 * output) * random.normal(1, 0.001, shape)).round(2)
    return Fleet(
        [f"inverter-{number + 1}" for number in range(member_count)],
        times,
        {"ac_power": ac_power, "dc_power": dc_power},
        _create_report_mask(random, shape),
        np.median(output, axis=1) / 0.87,
    )


def create_pump_station(member_count: int, row_count: int, seed: int, period: int) -> Fleet:
    """Pumps on one header, whose shares of the load wander, and that all stop at times."""
    random = np.random.default_rng(seed)
    shape, column = (row_count, member_count), (row_count, 1)
    load = (
        0.7 + 0.08 * _create_noise(random, column, 40) + 0.08 * _create_noise(random, column, 900)
    )
    load = load * (_create_noise(random, column, 600) > -1.6)
    share = (
        1 + 0.012 * _create_noise(random, shape, 30) + 0.006 * _create_noise(random, shape, 2000)
    )
    speed = load * share
    sizes = np.exp(random.normal(0, 0.1, member_count))
    ambient = 15 + 6 * _create_noise(random, column, DAY / period)
    heat = _filter_low_pass(speed**2, 12)
    tables = {
        "flow": 60 * sizes * speed + random.normal(0, 0.3, shape),
        "power": 45 * sizes * speed**3 * random.normal(1, 0.01, shape),
        "bearing_temp": ambient + 40 * heat + random.normal(0, 2, member_count),
    }
    tables["bearing_temp"] += random.normal(0, 0.15, shape)
    assets = [f"pump-{number + 1}" for number in range(member_count)]
    times = START + period * np.arange(row_count)
    return Fleet(assets, times, tables, _create_report_mask(random, shape), load[:, 0])


def _create_report_mask(random: np.random.Generator, shape: tuple[int, int]) -> Flags:
    """Single reports are lost, and single members and the whole fleet have outages."""
    is_reported = (random.random(shape) > 0.015) & (_create_noise(random, shape, 100) < 2.5)
    return np.asarray(is_reported & (_create_noise(random, (shape[0], 1), 20) < 2.3))


def _create_noise(random: np.random.Generator, shape: tuple[int, int], rows: float) -> Floats:
    """Return an autoregressive process of unit variance, with a time constant of `rows`."""
    decay, noise = np.exp(-1 / rows), random.standard_normal(shape)
    noise[1:] *= np.sqrt((1 + decay) / (1 - decay))
    return _filter_low_pass(noise, rows)


def _filter_low_pass(table: Floats, rows: float) -> Floats:
    filtered, gain = table.copy(), 1 - np.exp(-1 / rows)
    for row in range(1, len(table)):
        filtered[row] = filtered[row - 1] + gain * (table[row] - filtered[row - 1])
    return filtered
