"""Detectors that reduce a row's dimensions, and score the reconstruction error."""

import warnings

import numpy as np

from monitor.detectors.process.arithmetic import distribute_scores, multiply_matrices, sum_rows
from monitor.detectors.process.base import SEED, RowDetector, RowScorer
from monitor.model.arrays import Floats

MAX_TRAINING_ROWS = 40_000  # A bound on steps, since a time limit would not be deterministic.
HIDDEN_UNITS = 32


class Pca(RowDetector):
    name = "pca"

    def fit(self, sample: Floats, regularisation: Floats) -> RowScorer:
        mean, axes = sample.mean(axis=0), _find_principal_axes(sample, self.settings.explained)
        remainder = np.eye(len(mean)) - axes.T @ axes
        return lambda rows: _score_errors(multiply_matrices(rows - mean, remainder))


class Autoencoder(RowDetector):
    name = "autoencoder"

    def fit(self, sample: Floats, regularisation: Floats) -> RowScorer:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPRegressor

        bottleneck_size = max(len(_find_principal_axes(sample, self.settings.explained)), 1)
        hidden_size = max(HIDDEN_UNITS, 2 * bottleneck_size)
        groups = self.baseline.groups if self.baseline else 1
        training_rows = max(MAX_TRAINING_ROWS // groups, MAX_TRAINING_ROWS // 8)
        network = MLPRegressor(
            hidden_layer_sizes=(hidden_size, bottleneck_size, hidden_size),
            activation="tanh",
            learning_rate_init=0.01,
            batch_size=min(100, len(sample)),
            max_iter=min(training_rows // len(sample), 200),
            random_state=SEED,
        )
        # The iteration count is limited on purpose. `catch_warnings` is not thread-safe.
        warnings.filterwarnings(
            "ignore", category=ConvergenceWarning, module=MLPRegressor.__module__
        )
        network.fit(sample, sample if sample.shape[1] > 1 else sample[:, 0])
        *hidden, last = zip(network.coefs_, network.intercepts_, strict=True)

        def score_rows(rows: Floats) -> Floats:
            signal = rows
            for weights, bias in hidden:
                signal = np.tanh(multiply_matrices(signal, weights) + bias)
            return _score_errors(rows - multiply_matrices(signal, last[0]) - last[1])

        return score_rows


def _find_principal_axes(sample: Floats, explained: float) -> Floats:
    """Return the principal components for the variance fraction `explained`, but never all."""
    _, sizes, axes = np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False)
    variances = np.cumsum(sizes**2)
    count = np.searchsorted(variances, explained * variances[-1]) + 1
    return axes[: min(int(count), int((sizes > 1e-9).sum()), len(axes) - 1)]


def _score_errors(errors: Floats) -> Floats:
    return distribute_scores(np.sqrt(sum_rows(errors**2)), errors**2)
