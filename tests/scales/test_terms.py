"""The pooled terms equal their definitions, computed in numpy."""

import numpy as np
import pytest

from monitor.detectors import terms as t
from monitor.detectors.profiles import PROFILE, compute_profiles
from monitor.prediction.model import fit_predictors, predict
from monitor.prediction.signals import CHANGE, CURRENT, LEVEL, SWING, compute_signals
from tests.core.engine_driver import generate_coupled

WINDOWS = t.Windows(short=24, long=120, hop=10)


def compute_expected_terms(prediction, profile):
    observed, predicted = prediction.signals[:, CURRENT, 0], prediction.predicted[:, 0]
    errors, leverage = observed - predicted, prediction.leverage[0]
    weight = np.maximum(2 / (2 + leverage), 0.4 / np.sqrt(1 + leverage))
    residual = np.clip(errors[LEVEL] * weight / profile["spread"], -4, 4)
    level_change = np.diff(predicted[LEVEL], prepend=np.nan)
    own, due, curved = (
        np.fmin(np.abs(change) / profile["change"], 4)
        for change in (observed[CHANGE], predicted[CHANGE], level_change)
    )
    terms = {
        t.RESIDUAL: residual,
        t.ABSOLUTE_RESIDUAL: np.abs(residual),
        t.OBSERVED_CHANGE: own,
        t.PREDICTED_CHANGE: due,
        t.LEVEL_CHANGE: curved,
        t.SHORTFALL: np.maximum(np.minimum(due, curved) - own, 0),
        t.OBSERVED_SWING: np.minimum(np.abs(observed[SWING]) / profile["swing"], 4),
        t.PREDICTED_SWING: np.minimum(np.abs(predicted[SWING]) / profile["swing"], 4),
        t.CHANGE_EXCESS: (own - due) / (own + due + 0.2),
        t.OPPOSED_CHANGE: due * (1 - np.sign(observed[CHANGE] * predicted[CHANGE])),
        t.LEAD: np.clip(-errors[SWING] / profile["swing"], -4, 4) * np.sign(observed[CHANGE]),
        t.WEIGHT: weight,
    }
    is_known = np.isfinite(errors).all(0)
    return {term: np.where(is_known, values, np.nan) for term, values in terms.items()}


@pytest.mark.parametrize("seed", range(4))
def test_window_means_match_their_definitions(seed):
    random = np.random.default_rng(seed)
    values = generate_coupled(900, 6, seed=seed).T.astype(np.float32, order="C")
    values[:, random.integers(0, 900, 3)] += 40
    values[random.random(values.shape) < 0.01 * seed] = np.nan
    signals = compute_signals(values, np.ones(900, bool))
    _, prediction = fit_predictors(values, signals, np.array([0]), np.ones(6, bool))
    profiles, ends = np.zeros(1, PROFILE), np.sort(random.integers(150, 900, 20))
    compute_profiles(*prediction, profiles)
    profiles["spread"] = profiles["deviation"]
    pooled = t.pool_terms(prediction, profiles, ends, WINDOWS, is_averaged=False)
    for term, series in compute_expected_terms(prediction, profiles[0]).items():
        for window, length in ((t.SHORT, WINDOWS.short), (t.LONG, WINDOWS.long)):
            parts = [series[end - length : end] for end in ends]
            expected = [
                np.nanmean(part) if 3 * np.isfinite(part).sum() > length else np.nan
                for part in parts
            ]
            np.testing.assert_allclose(pooled[0, :, window, term, 0], expected, atol=1e-4)


@pytest.mark.parametrize("is_averaged", [False, True])
def test_terms_depend_on_neither_the_other_targets_nor_the_other_hops(is_averaged):
    random = np.random.default_rng(0)
    values = generate_coupled(403, 11).T.astype(np.float32, order="C")
    values[:, 380:] += 30 * (random.random((11, 1)) < 0.4)
    values[random.random(values.shape) < 0.01] += 40
    signals, targets = compute_signals(values, np.ones(403, bool)), np.arange(11)
    predictors, held_out = fit_predictors(values, signals, targets, np.ones(11, bool))
    profiles, ends = np.zeros(11, PROFILE), np.arange(3, 404, 10)
    compute_profiles(*held_out, profiles)
    profiles["spread"] = profiles["deviation"]
    prediction = predict(values, signals, targets, predictors)
    expected = t.pool_terms(prediction, profiles, ends, WINDOWS, is_averaged)
    assert expected[:, -1, t.SHORT, t.STEP].any()
    for target in targets[:, None]:
        prediction = predict(values, signals, target, predictors[target])
        actual = t.pool_terms(prediction, profiles[target], ends[-1:], WINDOWS, is_averaged)
        panel, lane = divmod(target[0], 8)
        np.testing.assert_allclose(actual[0, 0, ..., 0], expected[panel, -1, ..., lane], 1e-6, 1e-9)
