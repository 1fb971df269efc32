"""Detection metrics by row, without point adjustment: each row counts separately."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from monitor.model.arrays import Flags, Floats, Ints
from monitor.model.times import SECOND


class Predictions(NamedTuple):
    """One asset's labelled rows, and one detector's output for them."""

    times: Ints
    is_faulty: Flags
    is_alarm: Flags
    ratios: Floats  # Score over limit; NaN where there is none.


class Metrics(Struct, frozen=True):
    """A metric is None if its denominator is zero, or if the detector scored no row."""

    precision: float | None
    recall: float | None
    f1: float | None
    false_alarm_rate: float | None
    pr_auc: float | None
    events: int
    events_caught: int
    delay_rows: float | None  # The median over the events caught.
    delay_seconds: float | None


def concatenate_predictions(assets: Iterable[Predictions]) -> Predictions:
    return Predictions(*map(np.concatenate, zip(*assets, strict=True)))


def compute_metrics(assets: Sequence[Predictions]) -> Metrics:
    _, is_faulty, is_alarm, ratios = concatenate_predictions(assets)
    event_count = sum(len(find_runs(asset.is_faulty)) for asset in assets)
    if np.isnan(ratios).all() and not is_alarm.any():
        return Metrics(None, None, None, None, None, event_count, 0, None, None)
    hit_count = (is_alarm & is_faulty).sum()
    delays = [
        (first - start, (asset.times[first] - asset.times[start]) / SECOND)
        for asset in assets
        for start, stop in find_runs(asset.is_faulty)
        if asset.is_alarm[first := start + asset.is_alarm[start:stop].argmax()]
    ]
    delay_rows, delay_seconds = np.median(delays, axis=0).tolist() if delays else (None, None)
    return Metrics(
        precision=compute_ratio(hit_count, is_alarm.sum()),
        recall=compute_ratio(hit_count, is_faulty.sum()),
        f1=compute_ratio(2 * hit_count, is_alarm.sum() + is_faulty.sum()),
        false_alarm_rate=compute_ratio(is_alarm.sum() - hit_count, (~is_faulty).sum()),
        pr_auc=compute_average_precision(ratios, is_faulty),
        events=event_count,
        events_caught=len(delays),
        delay_rows=delay_rows,
        delay_seconds=delay_seconds,
    )


def compute_average_precision(scores: Floats, is_faulty: Flags) -> float | None:
    """Return the step-wise area under the precision-recall curve. NaN scores rank last."""
    _, ranks = np.unique(-np.nan_to_num(scores, nan=-np.inf), return_inverse=True)
    hits = np.bincount(ranks, weights=is_faulty)
    return compute_ratio(hits @ (hits.cumsum() / np.bincount(ranks).cumsum()), is_faulty.sum())


def find_runs(flags: Flags) -> Ints:
    """Return the start and stop index of each run of True."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def compute_ratio(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator else None
