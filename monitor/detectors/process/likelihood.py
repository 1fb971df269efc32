"""Likelihood-based detectors."""

import math

import numpy as np

from monitor.detectors.process.arithmetic import distribute_scores, multiply_matrices, sum_rows
from monitor.detectors.process.base import RowDetector, RowScorer
from monitor.detectors.process.clusters import find_clusters
from monitor.detectors.process.normal import Normal
from monitor.model.arrays import Floats

COMPONENT_RIDGE = 1e-3  # A small cluster's smallest eigenvalue is poorly estimated.
REFIT_COUNT = 3


class Gaussian(RowDetector):
    """The Mahalanobis distance, whose square is Hotelling's T2."""

    name = "gaussian"

    def fit(self, sample: Floats, regularisation: Floats) -> RowScorer:
        normal = Normal.fit(sample, np.diag(regularisation))

        def score_rows(rows: Floats) -> Floats:
            squared, contributions = _compute_mahalanobis(normal, rows)
            return distribute_scores(np.sqrt(squared), contributions)

        return score_rows


class Mixture(RowDetector):
    """How much the log-likelihood rises when a row moves from the majority to the outliers.

    The majority is a mixture of normals, fitted again without the reference rows whose move raises
    the likelihood. Outliers are uniform over the reference's range.
    """

    name = "mixture"

    def fit(self, sample: Floats, regularisation: Floats) -> RowScorer:
        uniform = -np.log(np.ptp(sample, axis=0) + 2 * np.sqrt(regularisation * 3) + 1).sum()
        _, labels = find_clusters(sample, self.settings.clusters)
        majority = np.ones(len(sample), bool)
        for _ in range(REFIT_COUNT):
            components = _fit_components(sample[majority], labels[majority], regularisation)
            density = _compute_log_density(components, sample)[0]
            gain = compute_likelihood_gain(density, uniform, self.settings.contamination)
            majority = gain <= max(np.median(gain), 0)

        def score_rows(rows: Floats) -> Floats:
            density, contributions = _compute_log_density(components, rows)
            rise = (
                compute_likelihood_gain(density, uniform, self.settings.contamination) - gain.min()
            )
            return distribute_scores(np.sqrt(2 * np.maximum(rise, 0)), contributions)

        return score_rows


def compute_likelihood_gain(majority: Floats, outliers: float, share: float) -> Floats:
    """Return the log-likelihood gain from classifying a row as an outlier, from log-densities."""
    return math.log(share / (1 - share)) + outliers - majority


def _compute_mahalanobis(normal: Normal, rows: Floats) -> tuple[Floats, Floats]:
    """Return the squared distance, and its reduction if each channel alone were corrected."""
    gradient = multiply_matrices(rows - normal.mean, normal.precision)
    squared = np.maximum(sum_rows(gradient * (rows - normal.mean)), 0)
    return squared, gradient**2 / normal.precision.diagonal()


def _fit_components(
    sample: Floats, labels: np.ndarray, regularisation: Floats
) -> list[tuple[float, Normal]]:
    """Fit a normal to each cluster, with the log of its weight times its peak density."""
    components = []
    for label in np.unique(labels):
        members = sample[labels == label]
        normal = Normal.fit(members, np.diag(regularisation + COMPONENT_RIDGE + 1 / len(members)))
        peak = np.linalg.slogdet(normal.precision / (2 * np.pi))[1] / 2
        components.append((np.log(len(members) / len(sample)) + peak, normal))
    return components


def _compute_log_density(
    components: list[tuple[float, Normal]], rows: Floats
) -> tuple[Floats, Floats]:
    """Also return each channel's contribution under the most likely component."""
    squares, contributions = zip(
        *(_compute_mahalanobis(normal, rows) for _, normal in components), strict=True
    )
    logs = np.array([peak for peak, _ in components])[:, None] - np.array(squares) / 2
    return np.logaddexp.reduce(logs), np.array(contributions)[
        logs.argmax(axis=0), np.arange(len(rows))
    ]
