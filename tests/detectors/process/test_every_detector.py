"""The checks that every process detector must pass."""

from functools import cache
from typing import get_args

import numpy as np
import pytest

from monitor.calibration.limits import compute_limits
from monitor.config.process import DetectorName, ProcessSettings
from monitor.detectors.process import DETECTORS
from monitor.windows.shape import Shape
from tests.process_data import generate_healthy_rows, round_trip_state, to_row_block

SHAPE, SETTINGS = Shape(60, 600, 5), ProcessSettings()
ENDS = np.arange(5, 401, 5)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
for_each_detector = pytest.mark.parametrize("name", DETECTORS)


def fit_detector(name, values):
    detector = DETECTORS[name](SHAPE, SETTINGS)
    detector.fit_reference(to_row_block(values))
    return detector


@cache
def get_fitted_detector(name):
    return fit_detector(name, generate_healthy_rows(600))


def compute_ratios(detector, values):
    limit = compute_limits(detector.peak, detector.margin)
    return np.nansum(detector.score_hops(to_row_block(values), ENDS), axis=1) / limit


def generate_test_rows(fault=0.0, missing=0.0, channels=6):
    values = generate_healthy_rows(400, channels, seed=1)
    values[200:300, 2] += fault
    values[np.random.default_rng(0).random(values.shape) < missing] = np.nan
    return values


def test_the_config_names_every_detector():
    assert tuple(DETECTORS) == get_args(DetectorName)


@for_each_detector
def test_scores_healthy_rows_below_the_limit_and_identifies_the_faulty_channel(name):
    detector, is_faulty = get_fitted_detector(name), (ENDS > 220) & (ENDS <= 300)
    assert compute_ratios(detector, generate_test_rows()).max() < 1
    assert compute_ratios(detector, generate_test_rows(fault=9))[is_faulty].min() > 1
    assert (
        detector.score_hops(to_row_block(generate_test_rows(fault=9)), ENDS[is_faulty])
        .sum(axis=0)
        .argmax()
        == 2
    )


@for_each_detector
def test_a_missing_channel_raises_no_alarm(name):
    values = generate_test_rows(missing=0.02)
    values[100:, 0], values[300:] = np.nan, np.nan
    scores = get_fitted_detector(name).score_hops(to_row_block(values), ENDS)
    assert np.isnan(scores[ENDS > 110, 0]).all()
    assert np.isnan(scores[ENDS > 310]).all()
    assert (scores[ENDS <= 300, 1:] >= 0).all()
    assert compute_ratios(get_fitted_detector(name), values).max() < 1


@for_each_detector
def test_a_reference_with_gaps_a_glitch_and_dead_channels(name):
    reference, values = generate_healthy_rows(600, 8), generate_test_rows(fault=12, channels=8)
    reference[np.random.default_rng(0).random(reference.shape) < 0.03] = np.nan
    reference[77, 2], reference[:, 6], reference[:, 7], values[:, 6] = 1e30, 0.1, np.nan, 0.1
    values[390, 1] = np.finfo(float).max
    actual = compute_ratios(fit_detector(name, reference), values)
    assert actual[ENDS <= 200].max() < 1 < actual[(ENDS > 220) & (ENDS <= 300)].min()
    assert np.isfinite(actual).all()


@for_each_detector
@pytest.mark.parametrize("channels", [1, 3])
def test_a_flat_reference_does_not_alert_on_flat_rows(name, channels):
    detector = fit_detector(name, np.full((60, channels), 0.1))
    assert compute_ratios(detector, np.full((400, channels), 0.1)).max() < 1


@for_each_detector
def test_too_short_a_reference_gives_no_score(name):
    assert np.isnan(
        fit_detector(name, generate_healthy_rows(20)).score_hops(
            to_row_block(generate_test_rows()), ENDS
        )
    ).all()


@pytest.mark.parametrize("name", ["dynamic", "knn"])
def test_the_state_does_not_grow_with_the_reference(name):
    sizes = [
        round_trip_state(fit_detector(name, generate_healthy_rows(rows)).save())[1]
        for rows in (3000, 30_000)
    ]
    assert sizes[1] < 1.05 * sizes[0]


@pytest.mark.parametrize("name", ["dynamic", "relation", "gaussian"])
def test_a_wide_asset_is_modelled_in_groups(name):
    detector = fit_detector(name, generate_healthy_rows(900, 150))
    assert len(detector.baseline.get_group_slices()) == 3
    assert compute_ratios(detector, generate_test_rows(channels=150)).max() < 1
    assert compute_ratios(detector, generate_test_rows(fault=9, channels=150))[ENDS == 250] > 1
    assert (
        detector.score_hops(
            to_row_block(generate_test_rows(fault=9, channels=150)), np.array([250])
        ).argmax()
        == 2
    )
