import numba
import numpy as np

from monitor.peers.centre import select_median


def test_select_median_equals_numpy():
    compiled, random = numba.njit(lambda *a: select_median(*a)), np.random.default_rng(0)
    for count in range(1, 200):
        values = random.integers(count % 7 * 20 + 1, size=count + 3).astype(float)
        assert compiled(values.copy(), count) == np.median(values[:count])
