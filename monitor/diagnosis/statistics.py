"""Statistics of the finite values. Unlike numpy's, they give NaN for none without a warning."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from monitor.model.arrays import Floats


def compute_mean(values: Any, axis: int = 0) -> Any:
    is_known = np.isfinite(values)
    return np.where(is_known, values, 0).sum(axis, float) / is_known.sum(axis)


def compute_deviation(values: Any) -> Any:
    return np.sqrt(compute_mean((values - compute_mean(values)) ** 2))


def compute_quantiles(table: Floats, shares: Sequence[float]) -> Floats:
    """Return quantiles[share, column] of table[row, column], by nearest rank."""
    ranks = np.outer(shares, np.maximum(np.isfinite(table).sum(0) - 1, 0)).round().astype(int)
    return np.take_along_axis(np.sort(table, axis=0), ranks, axis=0)


def correlate_pair(first: Floats, second: Floats) -> float:
    """Return the correlation over the blocks that both have; 0 if either is constant."""
    is_known = np.isfinite(first) & np.isfinite(second)
    if is_known.sum() < 3:
        return 0.0
    first, second = (values[is_known] - values[is_known].mean() for values in (first, second))
    norm = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / norm) if norm > 0 else 0.0
