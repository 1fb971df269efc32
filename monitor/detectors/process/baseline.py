"""Standardizes channels, and splits a wide asset into groups that are cheap to model."""

from typing import NamedTuple, Self

import numpy as np

from monitor.detectors.process.normal import interpolate_gaps
from monitor.model.arrays import Floats, Ints

MIN_ROWS = 50
MAX_GROUP_CHANNELS = 64
ROWS_PER_CHANNEL = 8  # With fewer, a group's covariance would be mostly noise.
OUTLIER_RANGE_FACTOR = 100  # Relative to the range between the 2% and 98% quantiles.
MAX_Z_SCORE = 1e6
DRIFT_WINDOW_DIVISOR = 8  # Variation slower than the reference's length over this is drift.


class Baseline(NamedTuple):
    columns: Ints  # The channels that can be modelled, ordered by correlation.
    mean: Floats
    scale: Floats
    regularisation: Floats  # The fraction of scale^2 that is the allowance for drift.
    drift_fraction: float  # The mean fraction of a channel's variance that is drift.
    groups: int

    @classmethod
    def from_reference(cls, values: Floats, wander: float) -> Self | None:
        """Fit to a reference without outliers. Return None if it has too few values."""
        values = values[~np.isnan(values).all(axis=1)]
        present = (~np.isnan(values)).sum(axis=0)
        columns = np.flatnonzero(present >= max(MIN_ROWS, len(values) / 2))
        if not len(columns):
            return None
        table = interpolate_gaps(values[:, columns])
        mean = table[0] + (table - table[0]).mean(axis=0)
        std = (table - mean).std(axis=0)
        is_varying = std > 0
        std[~is_varying] = 1e-6 * np.where(mean, np.abs(mean), 1)[~is_varying]
        table = (table - mean) / std
        slow = compute_drift_fraction(table)
        # The reference covers only part of a drifting channel's range.
        drift_variance = wander * slow**3
        groups = -(-len(columns) // min(MAX_GROUP_CHANNELS, len(table) // ROWS_PER_CHANNEL))
        order = _order_by_correlation(table) if groups > 1 else np.arange(len(columns))
        scale, regularisation = (
            std * np.sqrt(1 + drift_variance),
            drift_variance / (1 + drift_variance),
        )
        drift_fraction = float(slow[is_varying].mean()) if wander and is_varying.any() else 0.0
        return cls(
            columns[order], mean[order], scale[order], regularisation[order], drift_fraction, groups
        )

    def standardize_values(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return ((values[:, self.columns] - self.mean) / self.scale).clip(
                -MAX_Z_SCORE, MAX_Z_SCORE
            )

    def get_group_slices(self) -> list[slice]:
        """Return each group's columns in a standardized table."""
        edges = [len(self.columns) * group // self.groups for group in range(self.groups + 1)]
        return list(map(slice, edges, edges[1:]))


def mask_outliers(values: Floats) -> Floats:
    """Replace extreme values with NaN, so that one reading cannot set a channel's scale."""
    values = np.where(np.abs(values) < 1e100, values, np.nan)
    low, high = np.quantile(interpolate_gaps(values), [0.02, 0.98], axis=0)
    margin = OUTLIER_RANGE_FACTOR * np.where(
        high > low, high - low, 1e4 * np.maximum(np.abs(high), 1)
    )
    return np.where((low - margin < values) & (values < high + margin), values, np.nan)


def compute_drift_fraction(table: Floats) -> Floats:
    """Return the fraction of each channel's variance that remains after a long moving average."""
    span, totals = len(table) // DRIFT_WINDOW_DIVISOR, np.cumsum(table, axis=0)
    slow = ((totals[span:] - totals[:-span]) / span).var(axis=0)
    return np.asarray(np.minimum(slow / np.maximum(table.var(axis=0), 1e-12), 1))


def _order_by_correlation(table: Floats) -> Ints:
    from scipy.cluster.hierarchy import leaves_list, linkage

    distances = 1 - np.abs(table.T @ table / len(table)).clip(max=1)
    tree = linkage(distances[np.triu_indices(len(distances), 1)], "average")
    return np.asarray(leaves_list(tree), np.int64)
