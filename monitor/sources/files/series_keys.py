"""Finds the columns that separate concurrent series, by their contents.

Ignoring such a column would merge several sensors or machines into one.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import polars as pl

from monitor.decode.times import NO_TIME
from monitor.model.arrays import Floats, Ints
from monitor.model.errors import InputError
from monitor.sources.files.context import ReadStatistics

TIME = "\0time"  # The parsed time, as an extra column of a sample.
EDGE_ROWS = 32
MAX_SAMPLE_ROWS = 200_000
MIN_SWITCH_COUNT = 20
# Two machines in random order switch in half of the rows. The tags of a long table may have very
# unequal rates, so its first key needs fewer switches.
MIN_SWITCH_FRACTION, MIN_TAG_SWITCH_FRACTION = 0.4, 0.15
MIN_DISTINCT_GAIN = 1.2


def find_key_columns(
    sample: pl.DataFrame,
    keys: Sequence[str],
    texts: Sequence[str],
    integers: Sequence[str],
    *,
    is_narrow: bool = False,
) -> list[str]:
    """Return `keys` and those of `texts` and `integers` that separate their series further."""
    keys = list(keys)
    ordered = sample.sort([*keys, TIME], maintain_order=True) if texts or integers else sample
    distinct_count = sample.select(*keys, TIME).n_unique() if texts or integers else 0
    for name in (*texts, *integers):
        if name in keys or sample[name].n_unique() == 1:
            continue
        switch_count = _count_switches(ordered[name], ordered.select(keys))
        fraction = MIN_TAG_SWITCH_FRACTION if is_narrow and not keys else MIN_SWITCH_FRACTION
        is_alternating = switch_count >= max(MIN_SWITCH_COUNT, fraction * len(sample))
        refined_count = distinct_count
        if MIN_DISTINCT_GAIN * distinct_count <= len(sample):
            refined_count = sample.select(*keys, TIME, name).n_unique()
        shares_times = refined_count >= MIN_DISTINCT_GAIN * distinct_count
        if name not in texts:
            # A noisy integer sensor also alternates and makes rows distinct. An identifier makes
            # all rows distinct with few values, or alternates only after sorting by time.
            value_count = sample[name].n_unique()
            shares_times &= refined_count >= 0.9 * len(sample)
            shares_times &= value_count * distinct_count <= 3 * len(sample)
            is_alternating &= 10 * _count_switches(sample[name], pl.DataFrame()) < switch_count
        if is_alternating or shares_times:
            keys.append(name)
            ordered = sample.sort([*keys, TIME], maintain_order=True)
            distinct_count = refined_count
    return keys


def sample_series_edges(
    frames: Iterable[pl.DataFrame], labels: list[str], get_times: Callable[[pl.DataFrame], Ints]
) -> pl.DataFrame:
    """Return the first and last rows of each combination of `labels`, over the whole table.

    The first frame of an export that is sorted by tag may hold a single series.
    """
    index = pl.int_range(pl.len()).over(labels)
    is_edge = (index < EDGE_ROWS) | (index >= pl.len().over(labels) - EDGE_ROWS)
    sample = pl.DataFrame()
    for frame in frames:
        frame = frame[labels].cast(pl.String).with_columns(pl.Series(TIME, get_times(frame)))
        frame = frame.filter(pl.col(TIME) != NO_TIME)
        sample = pl.concat([sample, frame], how="diagonal").filter(is_edge)
        if len(sample) > MAX_SAMPLE_ROWS:
            break
    return sample


def check_repeated_times(
    times: Ints,
    series: Ints,
    get_values: Callable[[], Floats],
    time_name: str,
    statistics: ReadStatistics,
) -> None:
    """Raise if over 40% of the rows repeat a time with other values, unless they are one signal.

    In one signal with truncated times, the step between rows is the same within a timestamp as
    across two, and smaller than the step to the same position in the next timestamp.
    """
    order = np.lexsort((times, series))
    is_same_series = np.diff(series[order]) == 0
    is_repeat = is_same_series & (np.diff(times[order]) == 0)
    if is_repeat.sum() <= max(3, 0.4 * len(times)):
        return
    values = np.nan_to_num(get_values()[order], nan=np.nan, posinf=np.nan, neginf=np.nan)
    steps = np.abs(np.diff(values, axis=0))
    if 2 * (steps[is_repeat] > 0).any(axis=1).sum() <= is_repeat.sum():
        return  # Exact duplicates, which the grid counts.
    lag = round(len(times) / (len(times) - is_repeat.sum()))
    within = _average_steps(steps[is_repeat])
    across = _average_steps(steps[is_same_series & ~is_repeat])
    lagged = _average_steps(np.abs(values[lag:] - values[:-lag]))
    is_continuous = (within < 0.8 * lagged) & (within < 1.5 * across) & (across < 1.5 * within)
    problem = f"most rows repeat the time in {time_name!r} with other values"
    remedy = f"if the export dropped the seconds, pass --exclude {time_name!r} and --period"
    if 2 * is_continuous.sum() <= np.count_nonzero(within):
        raise InputError(
            f"{problem}, and no column distinguishes them; name the column of tags with"
            f" --channel-column or of machines with --asset-column, or, {remedy}"
        )
    statistics.add_note(f"{problem}; {remedy}")


def _count_switches(column: pl.Series, keys: pl.DataFrame) -> int:
    """Count the changes of `column` between adjacent rows with the same `keys`."""
    is_switch = column.ne_missing(column.shift())
    for key in keys:
        is_switch &= key.eq_missing(key.shift())
    return int(is_switch.sum())


def _average_steps(steps: np.ndarray) -> np.ndarray:
    is_finite = np.isfinite(steps)
    return np.asarray(np.where(is_finite, steps, 0).sum(axis=0) / is_finite.sum(axis=0).clip(1))
