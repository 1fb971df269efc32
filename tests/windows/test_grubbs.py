import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.config.scoring import GrubbsSettings
from monitor.windows.grubbs import compute_critical_values, find_outliers
from tests import naive


@pytest.mark.parametrize(
    ("size", "sides", "limit"), [(10, 2, 2.290), (10, 1, 2.176), (120, 2, 3.445), (120, 1, 3.271)]
)
def test_published_limits(size, sides, limit):
    actual = compute_critical_values(np.array([size]), GrubbsSettings(sides=sides))
    assert actual[0] == pytest.approx(limit, abs=5e-4)


@given(st.integers(0, 999), st.integers(3, 40), st.sampled_from([1, 2]), st.integers(1, 11))
def test_counts_match_removing_one_outlier_at_a_time(seed, test, sides, channels):
    rng = np.random.default_rng(seed)
    values = rng.standard_t(1.5, size=(60, channels))
    values[:, ::2] = values[:, ::2].round()
    values[rng.random(values.shape) < 0.1] = np.nan
    hop = int(rng.integers(1, test + 1))
    ends = np.unique([*range(test, 60, hop)[:6], 60])
    expected = [
        [naive.count_grubbs_outliers(column, sides=sides) for column in values[end - test : end].T]
        for end in ends
    ]
    counts, _ = find_outliers(values, ends, test, hop, GrubbsSettings(sides=sides))
    assert counts.tolist() == expected


@pytest.mark.parametrize("hop", [1, 3, 10, 50, 120])
def test_hops_that_share_segments_have_the_results_of_separate_calls(hop):
    rng = np.random.default_rng(hop)
    values = 1e9 + rng.standard_t(3, size=(600, 11))
    values[rng.random(values.shape) < 0.02] = values[200:260, 3] = np.nan
    ends = np.arange(120, 601, hop)
    counts, extremes = find_outliers(values, ends, 120, hop, GrubbsSettings())
    for index, end in enumerate(ends):
        window = values[end - 120 : end]
        own = find_outliers(window, np.array([120]), 120, hop, GrubbsSettings())
        assert (own[0][0] == counts[index]).all()
        assert (own[1][0] == extremes[index]).all()
        distances = np.abs(window - np.nanmean(window, 0)) / np.nanstd(window, 0, ddof=1)
        is_clean = counts[index] == 0
        expected = np.nanmax(distances, 0)
        np.testing.assert_allclose(extremes[index, is_clean], expected[is_clean], 1e-5)


def test_constant_missing_and_extreme_channels():
    values = np.tile(np.sin(np.arange(120.0))[:, None], 5)
    values[:, 0], values[:, 1], values[:, 2] = 0.1, np.nan, values[:, 2] + 1e9
    values[5, 2] += 9
    values[[0, 50], 3] = 1e30, 9
    values[0, 4] = np.finfo(float).max
    counts = find_outliers(values, np.array([120]), 120, 10, GrubbsSettings())[0]
    assert counts.tolist() == [[0, 0, 1, 2, 1]]


def test_alpha_is_the_rate_of_flags_on_normal_data():
    values = np.random.default_rng(0).normal(size=(120, 10_000))
    flags = find_outliers(values, np.array([120]), 120, 10, GrubbsSettings())[0] > 0
    assert flags.mean() == pytest.approx(0.05, abs=0.007)
