"""A whole recording as one table for each asset."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from monitor.config.root import Config
from monitor.decode.selection import ChannelSelector
from monitor.model.arrays import Flags, Floats, Ints
from monitor.model.readings import Cell, Readings, Rows
from monitor.sources.files.spool import ReadingSpool


@dataclass(frozen=True, slots=True)
class Recording:
    asset: str
    names: tuple[str, ...]
    times: Ints
    values: Floats  # [row, channel]
    is_fresh: Flags  # False where a value is missing, or only held from an earlier row.

    def get_readings(self, start: int, stop: int, values: Floats | None = None) -> Readings:
        """Return those rows as readings, with `values` replacing their own if given."""
        table = self.values[start:stop] if values is None else values
        readings = Readings.from_table(self.asset, self.names, self.times[start:stop], table)
        return readings.select_indexes(self.is_fresh[start:stop].ravel())


def align_recordings(batches: Iterable[list[Readings]], config: Config) -> dict[str, Recording]:
    if config.channels.group or config.channels.map:
        # The selector interleaves the assets that it merges only within a batch.
        batches = [[*chain.from_iterable(batches)]]
    selector, spool = ChannelSelector(config.channels), ReadingSpool()
    for readings in chain.from_iterable(map(selector.select_channels, batches)):
        spool.append_readings(readings)
    return {asset: _align_readings(asset, spool, config) for asset in spool.channels}


def _align_readings(asset: str, spool: ReadingSpool, config: Config) -> Recording:
    """Use the file's own rows, or the grid's if channels mostly report at different times."""
    names, read_parts = tuple(spool.channels[asset]), partial(spool.read_asset, asset, asset)
    counts, part_times = zip(
        *((len(part), np.unique(part.time)) for part in read_parts()), strict=True
    )
    times = np.unique(np.concatenate(part_times))
    if 2 * sum(counts) <= len(times) * len(names):
        from monitor.grid.grid import Grid

        grid = Grid(config.get_asset_settings(asset).grid, config.bounds)
        blocks = [rows for part in read_parts() for rows in grid.push_readings(part)]
        if blocks := blocks + grid.finish_input():
            return _join_blocks(asset, blocks)
    columns = {name: column for column, name in enumerate(names)}
    values = np.full((len(times), len(names)), np.nan)
    for part in read_parts():
        column = np.array([columns[name] for name in part.names])[part.channel]
        values[times.searchsorted(part.time), column] = part.value
    return Recording(asset, names, times, values, ~np.isnan(values))


def _join_blocks(asset: str, blocks: list[Rows]) -> Recording:
    names = dict.fromkeys(name for block in blocks for name in block.channels)
    columns = {name: column for column, name in enumerate(names)}
    times = np.concatenate([block.times for block in blocks])
    values = np.full((len(times), len(names)), np.nan)
    is_fresh, start = np.zeros(values.shape, bool), 0
    for block in blocks:
        index = slice(start, start + len(block.times)), [columns[name] for name in block.channels]
        values[index], is_fresh[index] = block.values, block.cells == Cell.FRESH
        start += len(block.times)
    return Recording(asset, tuple(names), times, values, is_fresh)
