"""Grubbs' test for outliers, repeated until it finds no more."""

from functools import lru_cache

import numpy as np
from scipy.special import stdtrit

from monitor.config.scoring import GrubbsSettings
from monitor.model.arrays import Floats, Ints
from monitor.windows.kernels import validate_arguments
from monitor.windows.outliers import count_outliers

MIN_SAMPLE_SIZE = 3


def compute_critical_values(sizes: Ints, settings: GrubbsSettings) -> Floats:
    """Return the critical value of G = max|x - mean| / s for each sample size."""
    t: Floats = stdtrit(sizes - 2, settings.alpha / (settings.sides * sizes))
    return (sizes - 1) / np.sqrt(sizes * (1 + (sizes - 2) / t**2))


@lru_cache(maxsize=64)
def _compute_critical_ratios(test: int, settings: GrubbsSettings) -> Floats:
    critical_ratios, sizes = np.full(test + 1, np.inf), np.arange(MIN_SAMPLE_SIZE, test + 1)
    critical_ratios[sizes] = compute_critical_values(sizes, settings) ** 2 / (sizes - 1)
    return critical_ratios


def find_outliers(
    values: Floats, ends: Ints, test: int, hop: int, settings: GrubbsSettings
) -> tuple[Ints, Floats]:
    """Return the outlier count and the largest G of the `test` rows before each end.

    Both are [hop, channel]. It is fastest if the `ends` are `hop` rows apart.
    """
    values, ends = validate_arguments(values, ends)
    shape = len(ends), values.shape[1]
    counts, extremes = np.empty(shape, np.int64), np.empty(shape)
    count_outliers(values, ends, hop, _compute_critical_ratios(test, settings), counts, extremes)
    return counts, extremes
