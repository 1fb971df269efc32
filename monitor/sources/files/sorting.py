"""Sorts any number of readings by time: an external merge sort through a scratch file."""

import tempfile
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import polars as pl

from monitor.model.arrays import Ints, concatenate_records
from monitor.model.errors import InputError
from monitor.model.readings import Readings
from monitor.sources.files.columns import group_rows
from monitor.sources.files.context import ReadStatistics
from monitor.sources.files.spool import translate_scratch_errors

RECORD = np.dtype([("time", "i8"), ("value", "f8"), ("asset", "i4"), ("channel", "i4")])
BATCH_READINGS = 2**19
SAMPLE_STRIDE = 2**10
READ_PHASE_FRACTION = 0.25  # The share of reading in the time to sort and score a file.
END_TIME = np.iinfo(np.int64).max
MIN_INTERLEAVED_READINGS = 4


def sort_by_time(
    batches: Iterable[list[Readings]], statistics: ReadStatistics
) -> Iterator[list[Readings]]:
    """The sort is stable. Empty batches are yielded to report progress until all input is read."""
    with tempfile.TemporaryFile() as scratch:
        runs = SortedRuns(scratch)
        for batch in filter(None, batches):
            runs.write_run(batch, statistics.source)
            statistics.progress *= READ_PHASE_FRACTION
            yield []
        statistics.source = ""
        assets = [(asset, tuple(channels)) for asset, channels in runs.channels.items()]
        for records, fraction in runs.merge_runs():
            statistics.progress = READ_PHASE_FRACTION + (1 - READ_PHASE_FRACTION) * fraction
            columns = (
                records["channel"].astype(int),
                records["time"].copy(),
                records["value"].copy(),
            )
            yield [
                Readings(*assets[asset], *columns).select_indexes(rows)
                for asset, rows in group_rows(records["asset"])
            ]


class SortedRuns:
    def __init__(self, scratch: IO[bytes]) -> None:
        self.channels: dict[str, dict[str, int]] = {}  # By asset, numbered in order of appearance.
        self._assets: dict[str, int] = {}
        self._scratch = scratch
        self._lengths: list[int] = []
        self._sources: list[str] = []
        self._sampled_times: list[Ints] = []

    def write_run(self, batch: list[Readings], source: str) -> None:
        run, start = np.empty(sum(map(len, batch)), RECORD), 0
        for readings in batch:
            channels = self.channels.setdefault(readings.asset, {})
            ids = np.array([channels.setdefault(name, len(channels)) for name in readings.names])
            part = run[start : (start := start + len(readings))]
            part["time"], part["value"] = readings.time, readings.value
            part["asset"] = self._assets.setdefault(readings.asset, len(self._assets))
            part["channel"] = ids[readings.channel]
        run = _sort_records(run)
        with translate_scratch_errors():
            self._scratch.write(run.data)
            self._scratch.flush()
        self._lengths.append(len(run))
        self._sources.append(source)
        self._sampled_times.append(run["time"][::SAMPLE_STRIDE].copy())

    def merge_runs(self) -> Iterator[tuple[np.ndarray, float]]:
        """Yield the records in order, about a batch at a time, with the fraction merged."""
        total, step = sum(self._lengths), BATCH_READINGS // SAMPLE_STRIDE
        if not total:
            return
        stops = np.cumsum(self._lengths)
        starts = stops - self._lengths
        next_times = np.full(len(stops), -END_TIME)
        cutoffs = np.sort(np.concatenate(self._sampled_times))[step::step].tolist()
        for cutoff in [*cutoffs, END_TIME]:
            # A new mapping releases the pages that are already merged.
            stored = np.memmap(self._scratch, RECORD, "r").view(np.ndarray)
            times, parts = stored["time"], {}
            for run in np.flatnonzero(next_times <= cutoff).tolist():
                stop = bisect_right(times, cutoff, starts[run], stops[run])
                if stop > starts[run]:
                    parts[run] = stored[starts[run] : stop]
                starts[run], next_times[run] = stop, times[stop] if stop < stops[run] else END_TIME
            self._check_overlap(parts)
            records = _sort_records(concatenate_records([stored[:0], *parts.values()]))
            yield records, 1 - (stops - starts).sum() / total

    def _check_overlap(self, parts: dict[int, np.ndarray]) -> None:
        """Raise if different files give one channel interleaved, different readings."""
        spans = np.array(sorted((part["time"][0], part["time"][-1]) for part in parts.values()))
        if len({self._sources[run] for run in parts}) < 2 or (spans[1:, 0] > spans[:-1, 1]).all():
            return
        frame = pl.concat(
            pl.from_numpy(part).with_columns(source=pl.lit(self._sources[run], pl.Categorical))
            for run, part in parts.items()
        )
        # Consecutive files take one run of a channel each; overlapping exports repeat readings.
        source = pl.col("source")
        return_count = source.rle_id().max() + 1 - source.n_unique()
        conflicts = (
            frame.unique(RECORD.names, keep="first", maintain_order=True)
            .sort("time", maintain_order=True)
            .group_by("asset", "channel", maintain_order=True)
            .having(return_count >= MIN_INTERLEAVED_READINGS, return_count >= pl.len() / 10)
            .agg(source.unique(maintain_order=True))
        )
        for asset, channel, (first, second, *_) in conflicts.iter_rows():
            name = list(list(self.channels.values())[asset])[channel]
            raise InputError(
                f"{first} and {second} have different values of {name!r} for the same period;"
                " if each is a machine, pass --path-pattern '(?P<asset>[^/]+)$', and if each is"
                " a sensor, --path-pattern '(?P<channel>[^/]+)$'"
            )


def _sort_records(records: np.ndarray) -> np.ndarray:
    times = records["time"]
    is_sorted = (times[1:] >= times[:-1]).all()
    return records if is_sorted else records.take(np.argsort(times, kind="stable"))
