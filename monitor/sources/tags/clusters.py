"""Groups tags and assets by the correlation of their changes, from `TagSample.compute_changes`."""

from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import linkage, to_tree
from scipy.spatial.distance import squareform

from monitor.model.arrays import Ints, Singles

MAX_CLUSTERED_ITEMS = 6000  # The distances take 8 bytes for each pair.
MIN_CLUSTER_SIZE = 3
STEP_COUNT = 128  # Independent changes, so that a chance correlation is about 0.1.
CHANCE_DEVIATIONS = 4.5


def get_min_correlation(changes: Singles) -> float:
    """Return a correlation that unrelated tags rarely reach. It is over 1 for a short sample."""
    return CHANCE_DEVIATIONS / float(np.sqrt(np.clip(changes.shape[1], 1, STEP_COUNT)))


def find_clusters(similarities: Singles, minimum: float, max_size: int) -> Iterator[Ints]:
    """Yield the largest subtrees of an average linkage that are similar and small enough."""
    if len(similarities) < MIN_CLUSTER_SIZE:
        return
    distances = squareform((1 - similarities).clip(0), checks=False)
    nodes = [to_tree(linkage(distances, "average"))]
    while nodes:
        if (node := nodes.pop()).count < MIN_CLUSTER_SIZE:
            continue
        if node.dist <= 1 - minimum and node.count <= max_size:
            yield np.sort(node.pre_order())
        else:
            nodes += node.left, node.right
