"""Naive reference implementations of the kernels."""

import numpy as np
from scipy import optimize, stats


def compute_correlations(values, min_count=3):
    """Pearson's r over the rows that each pair shares; 0 for a constant, and on the diagonal."""
    is_present = ~np.isnan(values)
    matrix = np.zeros((values.shape[1],) * 2)
    for i, j in zip(*np.tril_indices(len(matrix), -1), strict=True):
        pair = values[is_present[:, i] & is_present[:, j]][:, [i, j]]
        has_enough_rows = (
            len(pair) >= max(min_count // 2, 3)
            and is_present[:, [i, j]].sum(axis=0).min() >= min_count
        )
        if has_enough_rows and np.ptp(pair, axis=0).all():
            matrix[i, j] = matrix[j, i] = np.corrcoef(pair.T)[0, 1]
    return matrix


def solve_sigma(strengths, perplexity):
    distances = np.append(-np.log(strengths[strengths > 0]), 0)
    if perplexity is None or len(distances) <= perplexity:
        return 1.0

    def compute_perplexity_error(log_sigma):
        return np.exp(stats.entropy(np.exp(-distances / np.exp(log_sigma)))) - perplexity

    return np.exp(optimize.brentq(compute_perplexity_error, np.log(1e-6), np.log(1e6), xtol=1e-14))


def compute_e_scores(reference, test, k=3, perplexity=None, min_count=3):
    usable = np.all(
        [(~np.isnan(rows)).sum(axis=0) >= min_count for rows in (reference, test)], axis=0
    )
    before, after = (np.abs(compute_correlations(rows, min_count)) for rows in (reference, test))
    scores = np.full(len(usable), np.nan)
    for i in np.flatnonzero(usable):
        others = np.setdiff1d(np.flatnonzero(usable), i)
        sets = [others[np.argsort(-a[i, others], kind="stable")[:k]] for a in (before, after)]
        sigma = solve_sigma(before[i, sets[0]], perplexity)
        scores[i] = max(
            abs(
                compute_tightness(after[i, neighbours], sigma)
                - compute_tightness(before[i, neighbours], sigma)
            )
            for neighbours in sets
        )
    return scores


def compute_tightness(strengths, sigma):
    with np.errstate(divide="ignore"):
        total = np.exp(np.log(strengths) / sigma).sum()
    return total / (1 + total)


def count_grubbs_outliers(sample, alpha=0.05, sides=2):
    sample, outlier_count = sample[~np.isnan(sample)], 0
    while (n := len(sample)) >= 3 and np.ptp(sample):
        t = stats.t.isf(alpha / (sides * n), n - 2)
        deviations = np.abs(sample - sample.mean()) / sample.std(ddof=1)
        if deviations.max() <= (n - 1) / np.sqrt(n) * np.sqrt(t**2 / (n - 2 + t**2)):
            break
        sample, outlier_count = np.delete(sample, deviations.argmax()), outlier_count + 1
    return outlier_count
