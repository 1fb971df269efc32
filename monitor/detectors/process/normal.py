"""A multivariate normal distribution, fitted to rows that may have gaps."""

from typing import NamedTuple, Self

import numpy as np

from monitor.detectors.process.arithmetic import multiply_matrices
from monitor.model.arrays import Floats

RIDGE = 1e-6  # Small, because a controller can make two channels almost collinear.


class Normal(NamedTuple):
    mean: Floats
    precision: Floats

    @classmethod
    def fit(cls, sample: Floats, regularisation: Floats) -> Self:
        """`regularisation` is added to the covariance."""
        mean = sample.mean(axis=0)
        centred = sample - mean
        covariance = centred.T @ centred / max(len(sample) - 1, 1)
        return cls(mean, np.linalg.inv(covariance + regularisation + RIDGE * np.eye(len(mean))))

    def impute_missing(self, rows: Floats) -> Floats:
        """Replace each missing value with its conditional mean given the other channels."""
        missing = np.isnan(rows)
        if not missing.any():
            return rows
        centred = np.where(missing, 0.0, rows - self.mean)
        by_pattern: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(missing.any(axis=1) & ~missing.all(axis=1)):
            by_pattern.setdefault(missing[row].tobytes(), []).append(int(row))
        for row_indexes in by_pattern.values():
            gaps = np.flatnonzero(missing[row_indexes[0]])
            weights = np.linalg.solve(self.precision[np.ix_(gaps, gaps)], self.precision[gaps])
            estimates = -multiply_matrices(centred[row_indexes], np.asarray(weights.T, np.float64))
            centred[np.array(row_indexes)[:, None], gaps] = estimates
        return np.where(missing, centred + self.mean, rows)


def drop_or_fill_gaps(rows: Floats) -> Floats:
    """Return the complete rows or, if under half are complete, all rows interpolated."""
    rows = rows[~np.isnan(rows).all(axis=1)]
    is_complete = ~np.isnan(rows).any(axis=1)
    return rows[is_complete] if 2 * is_complete.sum() >= len(rows) else interpolate_gaps(rows)


def interpolate_gaps(rows: Floats) -> Floats:
    filled, steps = rows.copy(), np.arange(len(rows))
    for column in np.flatnonzero(np.isnan(rows).any(axis=0)):
        known = ~np.isnan(rows[:, column])
        values = rows[known, column]
        filled[:, column] = np.interp(steps, steps[known], values) if len(values) else 0.0
    return filled
