"""Detectors that measure from the nearest centre of a k-means cluster."""

import numpy as np
from threadpoolctl import threadpool_limits

from monitor.detectors.process.arithmetic import distribute_scores
from monitor.detectors.process.base import SEED, RowDetector, RowScorer
from monitor.model.arrays import Floats, Ints

MIN_DISTANCE = 0.05  # In standard deviations. Avoids division by 0 with duplicate rows.
ROWS_PER_CLUSTER = 20


class Cluster(RowDetector):
    name = "cluster"

    def fit(self, sample: Floats, regularisation: Floats) -> RowScorer:
        from scipy.spatial.distance import cdist

        centres, labels = find_clusters(sample, self.settings.clusters)
        radii = self._compute_radii(np.linalg.norm(sample - centres[labels], axis=1), labels)

        def score_rows(rows: Floats) -> Floats:
            distances = cdist(rows, centres)
            nearest = distances.argmin(axis=1)
            return distribute_scores(
                distances.min(axis=1) / radii[nearest], (rows - centres[nearest]) ** 2
            )

        return score_rows

    def _compute_radii(self, distances: Floats, labels: Ints) -> Floats:
        return np.ones(labels.max() + 1)


class RelativeCluster(Cluster):
    """The distance over the median distance of that cluster's own rows."""

    name = "relative_cluster"

    def _compute_radii(self, distances: Floats, labels: Ints) -> Floats:
        medians = [np.median(distances[labels == label]) for label in range(labels.max() + 1)]
        return np.maximum(medians, MIN_DISTANCE)


def find_clusters(sample: Floats, max_count: int) -> tuple[Floats, Ints]:
    """Return the centres of the non-empty clusters, and each row's label."""
    from sklearn.cluster import KMeans

    distinct = len(np.unique(sample.round(3), axis=0))
    count = max(min(max_count, distinct, len(sample) // ROWS_PER_CLUSTER), 1)
    with threadpool_limits(1, "openmp"):  # Threads would make the summation order vary.
        model = KMeans(count, n_init=1, max_iter=50, random_state=SEED).fit(sample)
    used, labels = np.unique(model.labels_, return_inverse=True)
    return model.cluster_centers_[used], labels
