"""The base of detectors that predict each channel from the others, and score the errors."""

from abc import abstractmethod

import numpy as np

from monitor.detectors.process.arithmetic import (
    compute_window_means,
    distribute_scores,
    multiply_matrices,
)
from monitor.detectors.process.base import ProcessDetector, split_folds
from monitor.detectors.process.baseline import Baseline
from monitor.detectors.process.normal import Normal, drop_or_fill_gaps
from monitor.model.arrays import Flags, Floats, Ints


class PredictionDetector(ProcessDetector):
    """Healthy errors have mean 0 and variance 1. The asset's score is its worst channel's."""

    SAVED = ("means", "precisions", "error_scale", "deviations")
    lags = 0
    deviations: Floats

    @abstractmethod
    def _compute_regularisation(self, drift_variance: Floats) -> Floats:
        """Return the matrix to add to a group's covariance, given each channel's drift."""

    @abstractmethod
    def _estimate_deviations(self, errors: Floats, baseline: Baseline) -> Floats:
        """Estimate the scale of the statistics in `_score_channels` from held-out errors."""

    @abstractmethod
    def _score_channels(self, errors: Floats, ends: Ints) -> Floats:
        """Scores [hop, channel], in standard deviations."""

    def _fit_rows(self, baseline: Baseline, rows: Floats, joined: Flags) -> Floats:
        known = ~np.isnan(rows).all(axis=1)
        errors, models = np.empty((known.sum(), rows.shape[1])), []
        for part in baseline.get_group_slices():
            table = self._add_lags(rows[:, part], joined)[known]
            regularisation = self._compute_regularisation(baseline.regularisation[part])
            for test_indexes, train_indexes in split_folds(len(table)):
                model = Normal.fit(drop_or_fill_gaps(table[train_indexes]), regularisation)
                errors[test_indexes, part] = self._compute_errors(model, table[test_indexes])
            models.append(Normal.fit(drop_or_fill_gaps(table), regularisation))
        self.means = [model.mean for model in models]
        self.precisions = [model.precision for model in models]
        self.error_scale = np.maximum(np.sqrt(np.nanmean(errors**2, axis=0)), 1)
        errors /= self.error_scale
        self.deviations = self._estimate_deviations(errors, baseline)
        return np.asarray(self._score_channels(errors, np.arange(1, len(errors) + 1)).max(axis=1))

    def _score_rows(self, baseline: Baseline, rows: Floats, joined: Flags, ends: Ints) -> Floats:
        groups = zip(
            map(Normal, self.means, self.precisions), baseline.get_group_slices(), strict=True
        )
        errors = np.hstack(
            [
                self._compute_errors(model, self._add_lags(rows[:, part], joined))
                for model, part in groups
            ]
        )
        scores = self._score_channels(errors / self.error_scale, ends)
        # A fault also biases the predictions of correlated channels, but its own error is largest.
        contributions = scores**2 * compute_window_means(errors**2, ends, self.window)
        return distribute_scores(scores.max(axis=1), contributions)

    def _add_lags(self, rows: Floats, joined: Flags) -> Floats:
        """Append to each row the `lags` previous rows, which are missing across a gap."""
        table = np.full((len(rows), self.lags + 1, rows.shape[1]), np.nan)
        table[:, 0] = rows
        for lag in range(self.lags):
            table[1:, lag + 1] = np.where(joined[1:, None], table[:-1, lag], np.nan)
        return table.reshape(len(rows), -1)

    def _compute_errors(self, model: Normal, table: Floats) -> Floats:
        width = table.shape[1] // (self.lags + 1)
        weights = model.precision[:, :width] / np.sqrt(model.precision.diagonal()[:width])
        errors = multiply_matrices(model.impute_missing(table) - model.mean, weights)
        return np.where(np.isnan(table[:, :width]), np.nan, errors)
