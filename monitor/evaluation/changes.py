"""How each channel differs between two recordings, beyond the E-score.

The E-score uses absolute correlations, so it cannot see an inverted, shifted or rescaled channel.
Each measure here runs from 0 to 1.
"""

from typing import NamedTuple

import numpy as np

from monitor.model.arrays import Floats, Ints

LEVEL_SCALE = 4  # A shift of this many standard deviations scores 1 - 1/e.
# Two channels are crossed if exchanging them removes this much of their distance from the
# reference, both as a fraction and in absolute terms.
MIN_CROSSING_FRACTION, MIN_CROSSING_GAIN = 0.5, 1.0
MAX_LOG_RATIO = 10.0  # Also used for a channel that has become constant.
CORRELATION_WEIGHT = 2
MIN_FLIPPED_WEIGHT = 2 / 3
STANDARD_ERRORS = 4  # The variances of two healthy recordings may differ by this many.


class Profile(NamedTuple):
    means: Floats
    deviations: Floats
    correlations: Floats  # Zero on the diagonal.
    variance_errors: Floats  # The relative standard error of each variance.


def measure_inversion(reference: Profile, test: Profile, neighbours: Ints) -> Floats:
    """Score the strength of the correlations with `neighbours`, if most of them changed sign."""
    before, after = (
        np.take_along_axis(profile.correlations, neighbours, axis=1)
        for profile in (reference, test)
    )
    has_flipped = before * after < 0
    # Weak neighbours have arbitrary signs, so they get a low weight.
    weights = before**2 + 1e-12
    weights /= weights.sum(axis=1, keepdims=True)
    strengths = (weights * has_flipped * np.minimum(np.abs(before), np.abs(after))).sum(axis=1)
    # A neighbour of an inverted channel has one flipped correlation too.
    is_inverted = (weights * has_flipped).sum(axis=1) >= MIN_FLIPPED_WEIGHT
    return np.where(is_inverted, 1 - (1 - strengths) ** 2, 0)


def measure_level_change(reference: Profile, test: Profile, neighbours: Ints) -> Floats:
    """Score the shift of the mean that no neighbour shares. A change of the process moves both."""
    shifts = _standardize_shifts(test.means - reference.means, reference.deviations)
    correlations = np.take_along_axis(reference.correlations, neighbours, axis=1)
    residuals = np.abs(shifts[:, None] - correlations * shifts[neighbours]).min(axis=1)
    change: Floats = -np.expm1(-np.minimum(np.abs(shifts), residuals) / LEVEL_SCALE)
    return change


def measure_scale_change(reference: Profile, test: Profile, neighbours: Ints) -> Floats:
    """Score the change of the standard deviation that no neighbour shares.

    The variance of a rarely active channel, such as a standby pump, rests on a few rows. So only
    the change beyond the reference's sampling error counts.
    """
    margins = STANDARD_ERRORS * reference.variance_errors
    bounds = (reference.deviations * np.sqrt((1 + sign * margins).clip(0)) for sign in (-1, 1))
    changes = _compute_log_ratio(test.deviations, test.deviations.clip(*bounds))
    weights = np.take_along_axis(reference.correlations, neighbours, axis=1) ** 2
    residuals = np.abs(changes[:, None] - weights * changes[neighbours]).min(axis=1)
    change: Floats = -np.expm1(-np.minimum(np.abs(changes), residuals))
    return change


def find_crossed_pairs(reference: Profile, test: Profile) -> dict[int, int]:
    """Return the partner of each channel, where each now resembles the other's reference."""
    distances = _compute_distances(reference, test)
    own = np.diagonal(distances)
    kept_cost, exchanged_cost = own[:, None] + own, distances + distances.T
    gains = kept_cost - exchanged_cost
    is_crossed = (gains >= MIN_CROSSING_GAIN) & (gains >= MIN_CROSSING_FRACTION * kept_cost)
    is_closer = distances < own[:, None]
    pairs = np.argwhere(np.triu(is_crossed & is_closer & is_closer.T))
    partners: dict[int, int] = {}
    for first, second in pairs[np.argsort(exchanged_cost[*pairs.T], kind="stable")].tolist():
        if first not in partners and second not in partners:
            partners |= {first: second, second: first}
    return partners


def _compute_distances(reference: Profile, test: Profile) -> Floats:
    """Return [i, j]: the distance from channel i of the test to channel j of the reference."""
    spreads = np.maximum(test.deviations[:, None], reference.deviations)
    levels = np.log1p(np.abs(_standardize_shifts(test.means[:, None] - reference.means, spreads)))
    scales = np.abs(_compute_log_ratio(test.deviations[:, None], reference.deviations))
    # Compare the two rows of correlations, without the entries of i and j themselves.
    after, before = test.correlations, reference.correlations
    norms = (after**2).sum(axis=1)[:, None] + (before**2).sum(axis=1) - after**2 - before**2
    differences = (norms - 2 * after @ before).clip(0)
    distances: Floats = levels + scales + CORRELATION_WEIGHT * np.sqrt(differences / (norms + 1))
    return distances


def _standardize_shifts(shifts: Floats, deviations: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.nan_to_num(shifts / deviations).clip(-1e6, 1e6)


def _compute_log_ratio(after: Floats, before: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.log(after / before)).clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)
