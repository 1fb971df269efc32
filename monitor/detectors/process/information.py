"""The information that a row adds to the reference: Gain(x) = Info(D) - Info(D without x)."""

import numpy as np

from monitor.detectors.process.base import RowDetector, RowScorer
from monitor.model.arrays import Floats, Ints

EDGES = np.array([-3.5, -1.3, -0.4, 0.4, 1.3, 3.5])  # In standard deviations.
LEVELS = len(EDGES) + 1


class Information(RowDetector):
    """Entropy over the levels of a channel and of its closest partner.

    Over all channels at once every row would be unique, and all would gain the same.
    """

    name = "information"

    def fit(self, sample: Floats, regularisation: Floats) -> RowScorer:
        centred, channels = sample - sample.mean(axis=0), np.arange(sample.shape[1])
        coupling = np.abs(centred.T @ centred)
        np.fill_diagonal(coupling, -1)
        partners = coupling.argmax(axis=1)

        def find_bins(rows: Floats) -> Ints:
            levels = np.digitize(rows, EDGES)
            return levels * LEVELS + levels[:, partners]

        counts = np.array(
            [np.bincount(column, minlength=LEVELS**2) for column in find_bins(sample).T]
        )
        added = np.eye(LEVELS**2)
        bits = np.array(
            [compute_information_gain(column + added, added) for column in counts]
        ) * len(sample)
        return lambda rows: np.maximum(bits[channels, find_bins(rows)], 0)


def compute_information_gain(counts: Floats, removed: Floats) -> Floats:
    """Return the decrease in entropy, in bits, when `removed` is subtracted from `counts`."""
    return compute_entropy(counts) - compute_entropy(counts - removed)


def compute_entropy(counts: Floats) -> Floats:
    probabilities = counts / counts.sum(axis=-1, keepdims=True)
    return np.asarray(
        -(probabilities * np.log2(np.where(probabilities > 0, probabilities, 1))).sum(axis=-1)
    )
