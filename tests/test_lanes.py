"""The SIMD functions that are more than one instruction."""

import numba
import numpy as np
import pytest

from monitor.model.lanes import WIDTH, load_clipped, log, store_clipped


@numba.njit
def copy_shifted(source, shift, output):
    for first in range(0, len(output), WIDTH):
        store_clipped(output, first, load_clipped(source, first + shift))


@numba.njit
def compute_logarithms(values):
    output = np.empty_like(values)
    for first in range(0, len(values), WIDTH):
        store_clipped(output, first, log(load_clipped(values, first)))
    return output


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_clipped_accesses_stay_within_their_arrays(dtype):
    for length in range(20):
        for shift in range(-10, 11):
            source, output = np.arange(60, dtype=dtype), np.full(40, -1, dtype)
            copy_shifted(source[20 : 20 + length], shift, output[:length])
            indexes = np.arange(length) + shift
            expected = np.where((indexes >= 0) & (indexes < length), indexes + 20, np.nan)
            np.testing.assert_array_equal(output, [*expected, *[-1] * (40 - length)])


def test_log_has_single_precision():
    values = np.r_[np.geomspace(1e-30, 1e30, 5001), np.linspace(0.5, 2, 5001), 1, np.nan]
    values = values.astype(np.float32)
    np.testing.assert_allclose(compute_logarithms(values), np.log(values.astype(float)), 4e-7)
