"""The peer of `replay`: reads a file with pandas, and recomputes E-scores and Grubbs each hop."""

import sys

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.kernels import SHAPE, create_recomputing_scorer

TEST, REFERENCE, HOP, ALPHA = SHAPE.test, SHAPE.reference, SHAPE.hop, 0.05


def count_grubbs_outliers(test, limits):
    """Test all channels at once, and repeat for those that had an outlier."""
    counts, channels = np.zeros(test.shape[1], int), np.arange(test.shape[1])
    while len(channels) and len(test) > 3:
        distance = np.abs(test - test.mean(axis=0))
        has_outlier = distance.max(axis=0) > limits[len(test)] * test.std(axis=0, ddof=1)
        channels, test = channels[has_outlier], test[:, has_outlier]
        counts[channels] += 1
        kept = np.arange(len(test))[:, None] != distance[:, has_outlier].argmax(axis=0)
        test = test.T[kept.T].reshape(len(channels), len(test) - 1).T
    return counts


def main(path):
    if path.endswith(".csv"):
        frame = pd.read_csv(path, parse_dates=["timestamp"], index_col="timestamp")
    else:
        frame = pd.read_parquet(path).set_index("timestamp")
    values = np.ascontiguousarray(frame.to_numpy())
    sizes = np.arange(3, TEST + 1)
    t = stats.t.isf(ALPHA / (2 * sizes), sizes - 2)
    limits = dict(zip(sizes, (sizes - 1) / np.sqrt(sizes * (1 + (sizes - 2) / t**2)), strict=True))
    e_scores, highest, flags = create_recomputing_scorer(values), 0.0, 0
    for end in range(REFERENCE + TEST, len(values) + 1, HOP):
        test = values[end - TEST : end]
        highest = max(highest, e_scores([end])[0].max())
        flags += np.count_nonzero(count_grubbs_outliers(test, limits))
    print(f"highest E-score {highest:.3f}, {flags} Grubbs flags")


if __name__ == "__main__":
    main(sys.argv[1])
