"""Predicts each channel from the others in the same row.

Drifting channels may still have a stable relation, so the drift allowance depends on the drift of
the prediction error in the reference.
"""

import numpy as np

from monitor.detectors.process.arithmetic import compute_window_means
from monitor.detectors.process.baseline import Baseline, compute_drift_fraction
from monitor.detectors.process.prediction import PredictionDetector
from monitor.model.arrays import Floats, Ints

RIDGE = 1e-4  # A fraction of the variance: errors are at least 1% of the standard deviation.
MAX_ERROR = 20.0  # Errors are clipped to this, so that one outlier cannot raise an alert.


class Relation(PredictionDetector):
    name = "relation"
    min_peak = 5.0

    def _compute_regularisation(self, drift_variance: Floats) -> Floats:
        return np.diag(RIDGE * (1 - drift_variance))

    def _estimate_deviations(self, errors: Floats, baseline: Baseline) -> Floats:
        return np.sqrt(
            1 + self.settings.wander * compute_drift_fraction(np.nan_to_num(errors)) ** 2
        )

    def _score_channels(self, errors: Floats, ends: Ints) -> Floats:
        errors = (errors / self.deviations).clip(-MAX_ERROR, MAX_ERROR)
        return np.abs(compute_window_means(errors, ends, self.window))
