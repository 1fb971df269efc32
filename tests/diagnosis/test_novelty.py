import numpy as np
import pytest

from monitor.diagnosis.novelty import measure_novelty


@pytest.mark.parametrize("seed", range(20))
def test_novelty_is_the_least_second_largest_difference(seed):
    random = np.random.default_rng(seed)
    column_count = random.integers(2, 12)
    latest, training = (random.normal(size=(n, column_count)) for n in random.integers(1, 40, 2))
    latest[random.random(latest.shape) < 0.1] = np.nan
    differences = np.nan_to_num(np.abs(latest[:, None] - training))
    expected = np.sort(differences)[..., -2].min(1)
    np.testing.assert_allclose(measure_novelty(latest, training), expected)


def test_one_column_alone_is_never_novel():
    assert measure_novelty(np.array([[100.0, 0.0, 0.0]]), np.zeros((3, 3))) == 0
