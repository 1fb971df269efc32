import numpy as np
import pytest

from monitor.prediction.model import fit_predictors, predict
from monitor.prediction.regression import LEVEL_CONTEXT_BLOCKS, create_predictors, predict_levels
from monitor.prediction.signals import (
    CHANGE,
    CONTEXT_BLOCKS,
    CURRENT,
    LAGGED,
    LEVEL,
    MAX_DELAY_BLOCKS,
    SWING,
    compute_signals,
)
from tests.core.engine_driver import generate_causes


def create_signals(columns):
    values = np.array(columns, np.float32)
    return values, compute_signals(values, np.ones(values.shape[1], bool))


def fit_first(columns, usable=None):
    values, signals = create_signals(columns)
    usable = np.ones(len(values), bool) if usable is None else np.array(usable)
    predictors, held_out = fit_predictors(values, signals, np.array([0]), usable)
    return predictors, held_out, predict(values, signals, np.array([0]), predictors)


def test_bands_match_their_definitions():
    values, signals = create_signals(generate_causes(200).T)
    x, level = values[0].astype(float), signals[LEVEL, :, 0]
    for block in range(30, 200):
        assert level[LAGGED, block] == pytest.approx(x[block - 6 : block].mean(), abs=1e-5)
        change, swing = signals[[CHANGE, SWING], CURRENT, 0, block]
        assert change == pytest.approx(x[block] - x[block - 1], abs=1e-5)
        assert swing == pytest.approx(x[block] - x[block - 23 : block + 1].mean(), abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_signals_do_not_depend_on_where_the_input_starts(seed):
    random = np.random.default_rng(seed)
    values = generate_causes(400, 3, seed).T.astype(np.float32, order="C")
    values[random.random(values.shape) < 0.05], values[0, 90:130] = np.nan, np.nan
    values[1:, 95 : 101 + seed] = values[:2, 200:230] = np.nan
    joined = random.random(400) > 0.02
    whole = compute_signals(values, joined)
    part = compute_signals(values[:, 100:].copy(), joined[100:])
    expected = whole[..., 100 + CONTEXT_BLOCKS :]
    np.testing.assert_allclose(part[..., CONTEXT_BLOCKS:], expected, atol=1e-5)


@pytest.mark.parametrize("gap_length", [4, 10, 60])
def test_equal_channels_have_equal_swings_after_a_gap_in_most_of_them(gap_length):
    columns, stop = np.tile(generate_causes(300, 1).T, (3, 1)), 100 + gap_length
    columns[1:, 100:stop] = np.nan
    swings = create_signals(columns)[1][SWING, CURRENT]
    assert np.isfinite(swings[0, 30:]).all()
    np.testing.assert_array_equal(swings[1, stop:], swings[0, stop:])


@pytest.mark.parametrize("missing_share", [0, 0.05])
@pytest.mark.parametrize("width", [6, 120])
def test_the_fit_finds_the_true_predictors_and_matches_least_squares(width, missing_share):
    random = np.random.default_rng(width)
    others = generate_causes(2000, width, memory=0.5).T
    target = 7 + 2 * others[1] - others[4] + random.normal(0, 0.1, 2000)
    observed = np.where(random.random(2000) < missing_share, np.nan, target)
    predictors, _, prediction = fit_first([observed, *others])
    level = predictors[0, LEVEL, :-1]
    assert level["source"][level["weight"] != 0].tolist() == [2, 5]
    design = np.column_stack([np.ones(2000), others[1], others[4]])
    expected = design @ np.linalg.lstsq(design, target)[0]
    np.testing.assert_allclose(prediction.predicted[LEVEL, 0], expected, atol=0.02)


def test_held_out_predictions_have_not_seen_their_own_fold():
    source = generate_causes(1000)[:, 0]
    target = source + (np.arange(1000) >= 800) * 0.5
    _, held_out, _ = fit_first([target, source])
    assert (target - held_out.predicted[LEVEL, 0])[810:].mean() == pytest.approx(0.5, abs=0.05)


def test_an_excluded_column_is_not_used():
    source = generate_causes(1000)[:, 0]
    noisy = source + np.random.default_rng(0).normal(0, 0.3, 1000)
    predictors, _, _ = fit_first([source, source, noisy], [True, False, True])
    used = predictors[0, :, :-1]
    assert set(used["source"][used["weight"] != 0]) == {2}


def test_a_transport_delay_is_found():
    source = generate_causes(2011, memory=0.8)[:, 0]
    _, _, prediction = fit_first([source[:-11], source[11:]])
    np.testing.assert_allclose(prediction.predicted[LEVEL, 0, 20:], source[20:-11], atol=0.02)


@pytest.mark.parametrize("block_count", [3, 200])
def test_the_level_shortcut_equals_the_full_prediction(block_count):
    random = np.random.default_rng(0)
    values = random.normal(size=(5, 200))
    values, signals = create_signals(np.where(random.random((5, 200)) < 0.02, np.nan, values))
    predictors = create_predictors(5)
    for field, stop in (("source", 5), ("feature", 3), ("weight", 3), ("center", 2)):
        predictors[field] = random.integers(stop, size=predictors.shape)
    predictors["delay"] = (predictors["feature"] == CURRENT) * MAX_DELAY_BLOCKS
    predictors["inverse_spread"] = 0.5
    expected = predict(values, signals, np.arange(5), predictors).predicted[LEVEL].T
    latest = values[:, -block_count - LEVEL_CONTEXT_BLOCKS :].copy()
    actual = predict_levels(latest, predictors, block_count)
    np.testing.assert_allclose(actual, expected[-block_count:], atol=1e-5)
