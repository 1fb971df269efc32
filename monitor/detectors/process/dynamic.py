"""Predicts each channel from the others and from the rows before.

A fault shifts a channel's errors or makes them larger: a strong one shows in the short window, and
a weak one in the long.
"""

import numpy as np

from monitor.config.process import ProcessSettings
from monitor.detectors.process.arithmetic import compute_window_means
from monitor.detectors.process.baseline import Baseline
from monitor.detectors.process.prediction import PredictionDetector
from monitor.model.arrays import Floats, Ints
from monitor.windows.shape import Shape

LONG_WINDOW_FACTOR = 10  # Relative to the short window.
MAX_ERROR = 5.0  # Errors are clipped to this, to bound an outlier's influence.
STRONG_FAULT_SCORE = 5.5  # Rows above this skip the long window, which would delay recovery.
# Variances of a window's mean error and of its change in RMS: the minimum, times the window length,
# and the increase per squared drift fraction, since drift in the reference will continue.
MIN_VARIANCE = np.array([0.6, 0.5])[:, None]
DRIFT_VARIANCE = np.array([6.0, 1.0])[:, None]


class Dynamic(PredictionDetector):
    name = "dynamic"
    min_peak = 3.5

    def __init__(self, shape: Shape, settings: ProcessSettings) -> None:
        super().__init__(shape, settings)
        self.lags = min(settings.lags, self.depth // 4)
        self.long_window = min(LONG_WINDOW_FACTOR * self.window, self.depth // 2)
        self.context = self.long_window + self.window + self.lags

    def _compute_regularisation(self, drift_variance: Floats) -> Floats:
        # Drift shifts a channel and its lags equally.
        return np.kron(np.ones((self.lags + 1,) * 2), np.diag(drift_variance)).astype(float)

    def _estimate_deviations(self, errors: Floats, baseline: Baseline) -> Floats:
        variances = []
        for window in (self.window, self.long_window):
            ends = np.arange(min(window, len(errors) // 2), len(errors)) + 1
            changes = _compute_changes(errors, ends, window)
            observed = np.stack([(changes[:, 0] ** 2).mean(axis=0), changes[:, 1].var(axis=0)])
            variances.append(np.maximum(observed, MIN_VARIANCE / window))
        return np.asarray(
            np.sqrt(np.array(variances) + DRIFT_VARIANCE * baseline.drift_fraction**2)
        )

    def _score_channels(self, errors: Floats, ends: Ints) -> Floats:
        row_ends = np.arange(1, len(errors) + 1)
        short = (_compute_changes(errors, row_ends, self.window) / self.deviations[0]).max(axis=1)
        weak_errors = np.where(
            short.max(axis=1, keepdims=True) < STRONG_FAULT_SCORE, errors, np.nan
        )
        long = (_compute_changes(weak_errors, ends, self.long_window) / self.deviations[1]).max(
            axis=1
        )
        return np.asarray(np.maximum(short[ends - 1], long))


def _compute_changes(errors: Floats, ends: Ints, window: int) -> Floats:
    """[hop, 2, channel]: the size of the mean error, and the rise in root-mean-square error."""
    errors = errors.clip(-MAX_ERROR, MAX_ERROR)
    power = np.maximum(compute_window_means(errors**2 - 1, ends, window) + 1, 0)
    return np.stack(
        [np.abs(compute_window_means(errors, ends, window)), np.sqrt(power) - 1], axis=1
    )
