"""The base classes of process detectors."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cache
from typing import ClassVar

import numpy as np
from threadpoolctl import threadpool_limits

from monitor.config.process import ProcessSettings
from monitor.detectors.base import Detector, Margin
from monitor.detectors.process.arithmetic import compute_window_means, sum_rows
from monitor.detectors.process.baseline import Baseline, mask_outliers
from monitor.detectors.process.normal import Normal, drop_or_fill_gaps
from monitor.model.arrays import Flags, Floats, Ints
from monitor.model.state import State
from monitor.windows.history import RowBlock
from monitor.windows.shape import Shape

SEED = 0
FOLD_COUNT = 5
MAX_REFERENCE_CELLS = 2**20  # A larger reference is sampled in contiguous segments.
REFERENCE_ROW_BOUNDS = (2400, 20_000)
SEGMENT_COUNT = 20
MAX_SAMPLE_CELLS = 2**17
SAMPLE_ROW_BOUNDS = (300, 1500)

# Takes standardized rows without gaps, and splits each row's score among its channels.
RowScorer = Callable[[Floats], Floats]


class ProcessDetector(Detector):
    """Each channel's score is its share of the asset's, which is their sum.

    Scores are distances, not their squares, so that one margin suits every detector.
    """

    min_peak: ClassVar[float] = 1e-3  # Above 0, for a reference that never moves.

    def __init__(self, shape: Shape, settings: ProcessSettings) -> None:
        _limit_blas_threads()
        self.settings, self.margin = settings, Margin(settings.margin, 0)
        self.depth = shape.reference + shape.test
        self.window = min(max(settings.window, shape.hop), self.depth // 4) or 1
        self.context = self.window  # The rows that a hop's score depends on.
        self.baseline: Baseline | None = None
        self.held_out = np.empty(0)  # Cross-validated scores of the last reference.

    @property
    def peak(self) -> float:
        """The asset's healthy score, which its limit follows from."""
        return max(float(np.nanquantile(self.held_out, self.settings.quantile)), self.min_peak)

    def fit_reference(self, reference: RowBlock) -> None:
        """With too few rows, `held_out` is empty and the previous model is kept."""
        values, joined = _sample_reference(reference)
        baseline = Baseline.from_reference(values, self.settings.wander)
        self.held_out = np.empty(0)
        if baseline:
            self.baseline = baseline
            self.held_out = self._fit_rows(baseline, baseline.standardize_values(values), joined)

    def score_hops(self, block: RowBlock, ends: Ints) -> Floats:
        scores = np.full((len(ends), block.values.shape[1]), np.nan)
        if self.baseline and len(ends):
            first = max(ends[0] - self.context, 0)
            rows = self.baseline.standardize_values(block.values[first : ends[-1]])
            contributions = self._score_rows(
                self.baseline, rows, block.joined[first : ends[-1]], ends - first
            )
            is_observed = compute_window_means(1.0 - np.isnan(rows), ends - first, self.window) > 0
            scores[:, self.baseline.columns] = np.where(is_observed, contributions, np.nan)
        return scores

    def save(self) -> State:
        return {"baseline": list(self.baseline), **super().save()} if self.baseline else {}

    def restore(self, state: State) -> None:
        self.baseline = Baseline(*state["baseline"]) if state else None
        for name in self.SAVED if state else ():
            setattr(self, name, state[name])

    @abstractmethod
    def _fit_rows(self, baseline: Baseline, rows: Floats, joined: Flags) -> Floats:
        """Fit the standardized rows, and return their held-out scores."""

    @abstractmethod
    def _score_rows(
        self, baseline: Baseline, rows: Floats, joined: Flags, ends: Ints
    ) -> Floats: ...


class RowDetector(ProcessDetector):
    """A subclass implements only `fit`. The state is the sample, refitted on restore."""

    SAVED = ("sample",)
    sample: Floats
    _models: list[tuple[Normal, RowScorer]]

    @abstractmethod
    def fit(self, sample: Floats, regularisation: Floats) -> RowScorer:
        """Model one group of channels. A row's score must not depend on other rows."""

    def restore(self, state: State) -> None:
        super().restore(state)
        if self.baseline:
            self._models = self._fit_groups(self.baseline, self.sample)

    def _fit_rows(self, baseline: Baseline, rows: Floats, joined: Flags) -> Floats:
        rows = rows[~np.isnan(rows).all(axis=1)]
        scores = []
        for test_indexes, train_indexes in split_folds(len(rows)):
            models = self._fit_groups(baseline, _sample_rows(rows[train_indexes]))
            scores.append(
                sum_rows(
                    _score_groups(baseline, models, rows[test_indexes][: SAMPLE_ROW_BOUNDS[1]])
                )
            )
        self.sample = _sample_rows(rows)
        self._models = self._fit_groups(baseline, self.sample)
        column = np.concatenate(scores)[:, None]
        ends = np.arange(min(self.window, len(column)), len(column) + 1)
        return compute_window_means(column, ends, self.window)[:, 0]

    def _score_rows(self, baseline: Baseline, rows: Floats, joined: Flags, ends: Ints) -> Floats:
        return compute_window_means(_score_groups(baseline, self._models, rows), ends, self.window)

    def _fit_groups(self, baseline: Baseline, sample: Floats) -> list[tuple[Normal, RowScorer]]:
        groups = [
            (sample[:, group].copy(), baseline.regularisation[group])
            for group in baseline.get_group_slices()
        ]
        return [
            (Normal.fit(rows, np.diag(regularisation)), self.fit(rows, regularisation))
            for rows, regularisation in groups
        ]


def split_folds(rows: int) -> Iterator[tuple[Ints, Ints]]:
    """Yield test and training indexes. Folds are contiguous, as rows are autocorrelated."""
    for test_indexes in np.array_split(np.arange(rows), FOLD_COUNT):
        yield test_indexes, np.delete(np.arange(rows), test_indexes)


@cache
def _limit_blas_threads() -> None:
    """Set the limit process-wide, as fits run concurrently. Rounding depends on the count."""
    threadpool_limits(1, "blas")


def _score_groups(
    baseline: Baseline, models: list[tuple[Normal, RowScorer]], rows: Floats
) -> Floats:
    contributions = [
        score_rows(normal.impute_missing(rows[:, group]))
        for (normal, score_rows), group in zip(models, baseline.get_group_slices(), strict=True)
    ]
    return np.where(np.isnan(rows), 0.0, np.hstack(contributions))


def _sample_rows(rows: Floats) -> Floats:
    rows = drop_or_fill_gaps(rows)
    max_rows = int(np.clip(MAX_SAMPLE_CELLS // rows.shape[1], *SAMPLE_ROW_BOUNDS))
    return rows[np.sort(np.random.default_rng(SEED).permutation(len(rows))[:max_rows])]


def _sample_reference(block: RowBlock) -> tuple[Floats, Flags]:
    """Return the trusted values of a bounded sample, and which rows follow the previous one."""
    max_rows = int(np.clip(MAX_REFERENCE_CELLS // block.values.shape[1], *REFERENCE_ROW_BOUNDS))
    indexes = np.arange(len(block))
    if len(block) > max_rows:
        starts = np.linspace(0, len(block) - max_rows // SEGMENT_COUNT, SEGMENT_COUNT).astype(
            np.int64
        )
        indexes = (starts[:, None] + np.arange(max_rows // SEGMENT_COUNT)).ravel()
    joined = block.joined[indexes] & (np.diff(indexes, prepend=-2) == 1)
    values = np.where(block.trusted[indexes], block.values[indexes], np.nan)
    return mask_outliers(values) if len(values) else values, joined
