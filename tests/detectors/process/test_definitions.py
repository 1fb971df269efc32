"""Each detector against its textbook definition, or on its intended case."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.neighbors import LocalOutlierFactor

from monitor.config import process
from monitor.config.process import ProcessSettings
from monitor.detectors.process import DETECTORS
from monitor.detectors.process.arithmetic import compute_window_means, multiply_matrices
from monitor.detectors.process.information import compute_entropy, compute_information_gain
from monitor.detectors.process.likelihood import compute_likelihood_gain
from monitor.detectors.process.normal import Normal
from monitor.windows.shape import Shape
from tests.process_data import generate_healthy_rows

SAMPLE, ROWS = generate_healthy_rows(300) - 50, 1.5 * (generate_healthy_rows(20, seed=1) - 50)


def compute_scores(name, sample=SAMPLE, rows=ROWS, **settings):
    detector = DETECTORS[name](Shape(60, 600, 5), ProcessSettings(**settings))
    return detector.fit(sample, np.zeros(sample.shape[1]))(rows).sum(axis=1)


def test_gaussian_is_the_mahalanobis_distance():
    expected = cdist(ROWS, [SAMPLE.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(np.cov(SAMPLE.T)))
    np.testing.assert_allclose(compute_scores("gaussian"), expected[:, 0], rtol=1e-4)


def test_pca_is_the_reconstruction_error():
    model = PCA(0.9).fit(SAMPLE)
    errors = ROWS - model.inverse_transform(model.transform(ROWS))
    np.testing.assert_allclose(compute_scores("pca"), np.linalg.norm(errors, axis=1))


def test_neighbour_distance_and_relative_density():
    distances = cdist(ROWS, SAMPLE)
    kth, sample_kth = np.sort(distances)[:, 9], np.sort(cdist(SAMPLE, SAMPLE))[:, 10]
    np.testing.assert_allclose(compute_scores("knn"), kth)
    neighbour_mean = sample_kth[np.argsort(distances)[:, :10]].mean(axis=1)
    np.testing.assert_allclose(compute_scores("relative_density"), kth / neighbour_mean)


def test_lof_agrees_with_scikit_learn():
    expected = LocalOutlierFactor(10, novelty=True).fit(SAMPLE)
    np.testing.assert_allclose(compute_scores("lof"), -expected.score_samples(ROWS))


def test_relative_distance_allows_for_a_loose_cluster():
    noise = np.random.default_rng(0).normal(size=(400, 2))
    sample = np.vstack([0.1 * noise[:200], 20 + noise[200:]])
    rows = np.array([[1.0, 0], [22, 20]])
    np.testing.assert_allclose(
        compute_scores("cluster", sample, rows, clusters=2), [1, 2], atol=0.2
    )
    tight, loose = compute_scores("relative_cluster", sample, rows, clusters=2)
    assert tight > 4 * loose


def test_the_mixture_detects_the_gap_between_two_modes():
    sample = np.random.default_rng(0).normal(size=(400, 2)) * 0.1 + np.repeat([[-1], [1]], 200, 0)
    rows = np.array([[0.0, 0], [1, 1]])
    assert np.diff(compute_scores("mixture", sample, rows, clusters=2)) < -5
    assert np.diff(compute_scores("gaussian", sample, rows)) > 0


def test_moving_an_outlier_raises_the_likelihood():
    gain = compute_likelihood_gain(np.log([0.4, 1e-6]), np.log(0.05), share=0.02)
    np.testing.assert_allclose(gain, np.log([0.001 / 0.392, 0.001 / 0.98e-6]))
    assert gain[0] < 0 < gain[1]


def test_information_gain_of_the_height_and_weight_survey():
    counts, unusual = np.array([20.0, 15, 40, 20, 5]), np.array([0.0, 0, 0, 0, 5])
    assert compute_entropy(counts) == pytest.approx(2.08, abs=0.005)
    assert compute_entropy(counts - unusual) == pytest.approx(1.89, abs=0.005)
    assert compute_information_gain(counts, unusual) == pytest.approx(0.19, abs=0.005)


def test_a_gap_is_filled_by_regression_on_the_other_channels():
    rows = ROWS.copy()
    rows[:, 0] = np.nan
    weights = np.linalg.lstsq(np.c_[SAMPLE[:, 1:], np.ones(300)], SAMPLE[:, 0])[0]
    filled = Normal.fit(SAMPLE, np.zeros((6, 6))).impute_missing(rows)
    np.testing.assert_allclose(filled[:, 0], np.c_[ROWS[:, 1:], np.ones(20)] @ weights, atol=1e-4)


def test_the_kernels_match_numpy():
    np.testing.assert_allclose(multiply_matrices(ROWS, SAMPLE.T), ROWS @ SAMPLE.T)
    gapped = np.where(ROWS > 2, np.nan, ROWS)
    expected = [np.nansum(gapped[:2], axis=0) / 5, np.nansum(gapped[7:12], axis=0) / 5]
    np.testing.assert_allclose(compute_window_means(gapped, np.array([2, 12]), 5), expected)


def test_without_scikit_learn_the_config_error_names_the_extra(monkeypatch):
    monkeypatch.setattr(process, "find_spec", lambda name: None)
    assert ProcessSettings(detectors=process.BUILT_IN_DETECTORS).detectors
    with pytest.raises(ValueError, match=r"lof needs scikit-learn.*sensor-monitor\[process\]"):
        ProcessSettings(detectors=("gaussian", "lof"))
