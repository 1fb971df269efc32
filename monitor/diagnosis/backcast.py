"""Distinguishes a changed sensor from a model whose training data lacks the operating range."""

import numpy as np

from monitor.diagnosis.context import Context
from monitor.diagnosis.isolation import find_main_source
from monitor.diagnosis.statistics import compute_mean
from monitor.model.arrays import Floats, Singles
from monitor.prediction.model import fit_predictors, predict
from monitor.prediction.signals import LEVEL, compute_signals

MAX_ERROR_SHARE = 0.35  # The largest error of a good fit, relative to the error since the onset.


def is_unchanged(context: Context, channel: int, onset_row: int) -> bool:
    """Return whether a model of the blocks since `onset_row` also predicts the earlier blocks.

    After a fault it does not: its error on the earlier blocks is as large as the current model's
    error on the later ones.
    """
    scale, feedback, targets = context.scale, context.feedback, np.array([channel])
    blocks = scale.store.read(scale.store.start, context.stop, feedback.corrections)
    onset = int(blocks.edges.searchsorted(onset_row))
    if min(onset, len(blocks.times) - onset) < scale.min_blocks:
        return False
    values, signals = blocks.values, compute_signals(blocks.values, blocks.joined)
    predicted = predict(values, signals, targets, scale.model.predictors[targets]).predicted
    before, after = _measure_errors(values[channel] - predicted[LEVEL, 0], onset)
    if not before < MAX_ERROR_SHARE * after:
        return False  # A slow drift is older than its estimated onset.
    later, usable = (values[:, onset:].copy(), signals[..., onset:].copy()), ~feedback.is_excluded
    for _ in range(2):
        predictors, held_out = fit_predictors(*later, targets, usable)
        expected = predict(values, signals, targets, predictors).predicted[LEVEL, 0]
        expected[onset:] = held_out.predicted[LEVEL, 0]
        errors = _measure_errors(values[channel] - expected, onset)
        if not (errors < MAX_ERROR_SHARE * after).all():
            return False
        # Two swapped channels predict each other on both sides, so refit without the main source.
        usable[find_main_source(predictors[0])] = False
    return True


def _measure_errors(residuals: Singles, onset: int) -> Floats:
    """Return the mean absolute residual before block `onset`, and from it on."""
    return np.array([compute_mean(part) for part in np.split(np.abs(residuals), [onset])])
