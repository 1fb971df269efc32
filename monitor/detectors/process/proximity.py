"""Detectors that measure from the reference rows themselves.

A channel's contribution is its squared distance from the nearest reference row.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from monitor.detectors.process.arithmetic import distribute_scores, sum_rows
from monitor.detectors.process.base import RowDetector, RowScorer
from monitor.detectors.process.clusters import MIN_DISTANCE
from monitor.model.arrays import Floats, Ints

# Takes rows, and the distances and indices of their k nearest reference rows.
Metric = Callable[[Floats, Floats, Ints], Floats]


class Proximity(RowDetector):
    def fit(self, sample: Floats, regularisation: Floats) -> RowScorer:
        from sklearn.neighbors import BallTree

        tree, k = BallTree(sample), min(self.settings.neighbours, len(sample) - 1)
        metric = self._create_metric(sample, tree, k)

        def score_rows(rows: Floats) -> Floats:
            distances, nearest = tree.query(rows, k)
            return distribute_scores(
                metric(rows, distances, nearest), (rows - sample[nearest[:, 0]]) ** 2
            )

        return score_rows

    @abstractmethod
    def _create_metric(self, sample: Floats, tree: Any, k: int) -> Metric: ...


class Knn(Proximity):
    """The distance to the k-th neighbour."""

    name = "knn"

    def _create_metric(self, sample: Floats, tree: Any, k: int) -> Metric:
        return lambda rows, distances, nearest: distances[:, -1]


class RelativeDensity(Proximity):
    """The distance to the k-th neighbour, over its mean among the k neighbours."""

    name = "relative_density"

    def _create_metric(self, sample: Floats, tree: Any, k: int) -> Metric:
        reach = np.maximum(tree.query(sample, k + 1)[0][:, -1], MIN_DISTANCE)
        return lambda rows, distances, nearest: distances[:, -1] * k / sum_rows(reach[nearest])


class Lof(Proximity):
    """The local outlier factor: scikit-learn's, except that repeated rows have a finite density."""

    name = "lof"

    def _create_metric(self, sample: Floats, tree: Any, k: int) -> Metric:
        distances, nearest = (result[:, 1:] for result in tree.query(sample, k + 1))
        reach = np.maximum(distances[:, -1], MIN_DISTANCE)

        def sum_reach_distances(distances: Floats, nearest: Ints) -> Floats:
            return sum_rows(np.maximum(distances, reach[nearest]))

        density = 1 / sum_reach_distances(distances, nearest)
        return lambda rows, row_distances, row_neighbours: (
            sum_reach_distances(row_distances, row_neighbours)
            * sum_rows(density[row_neighbours])
            / k
        )


class Svm(Proximity):
    """A one-class SVM's decision function, converted to a distance so that it is unbounded."""

    name = "svm"

    def _create_metric(self, sample: Floats, tree: Any, k: int) -> Metric:
        from sklearn.svm import OneClassSVM

        gamma = 1 / sample.shape[1]
        model = OneClassSVM(gamma=gamma, nu=self.settings.contamination).fit(sample)
        peak = model.score_samples(sample).max()

        def compute_scores(rows: Floats, distances: Floats, nearest: Ints) -> Floats:
            support = np.clip(model.score_samples(rows) / peak, 1e-12, 1)
            return np.asarray(np.sqrt(1 - np.log(support)))

        return compute_scores
