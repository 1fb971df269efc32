"""The limits of the E-score and Grubbs' G, from their own past peaks."""

import numpy as np

from monitor.calibration import limits as calibration
from monitor.detectors.windows import WINDOW_DETECTORS
from monitor.model.arrays import Flags, Floats, Ints
from monitor.model.columns import reindex_table
from monitor.model.state import Stateful
from monitor.scales.recording import accumulate_window_scores

MARGINS = np.array(list(WINDOW_DETECTORS.values())).T[:, :, None]
# Scores are learned this many intervals late, after any fault in them is detected.
HOLDOFF_INTERVALS = 2
MIN_WINDOW_COUNT = 2


class WindowDetectors(Stateful):
    """Tables are [detector, channel]."""

    SAVED = ("pending", "peaks", "window_counts", "limits", "scores", "outliers", "flagged_hops")

    def __init__(self, channel_count: int) -> None:
        table = (len(WINDOW_DETECTORS), channel_count)
        self.pending = np.full((HOLDOFF_INTERVALS, *table), np.nan)  # Peaks, the latest last.
        self.peaks, self.limits, self.scores = (np.full(table, np.nan) for _ in range(3))
        self.window_counts = np.zeros(table)
        self.outliers = np.zeros(channel_count, np.int64)
        self.flagged_hops = np.zeros(channel_count, np.int64)

    def record_scores(self, scores: Floats, outliers: Ints) -> None:
        """Record scores[detector, hop, channel] and the Grubbs outliers[hop, channel]."""
        self.flagged_hops = accumulate_window_scores(
            np.ascontiguousarray(scores), outliers, self.pending[-1], self.flagged_hops
        )
        self.scores, self.outliers = scores[:, -1].copy(), outliers[-1].copy()

    def update_limits(self, window_count: float, is_healthy: Flags, decay: float) -> None:
        """End an interval of `window_count` test windows, and learn the oldest pending one."""
        self.pending[..., ~is_healthy] = np.nan
        self.peaks = np.fmax(self.peaks * decay, self.pending[0])
        self.window_counts += window_count * ~np.isnan(self.pending[0])
        self.pending = np.concatenate([self.pending[1:], np.full_like(self.pending[:1], np.nan)])
        counts = np.where(self.window_counts >= MIN_WINDOW_COUNT, self.window_counts, np.nan)
        limits = calibration.compute_limits(self.peaks, MARGINS)
        self.limits = limits * calibration.compute_sample_factor(2 * counts + 2)

    def reindex_channels(self, origins: Ints) -> None:
        for name in self.SAVED:
            table = getattr(self, name)
            is_count = name in ("window_counts", "outliers", "flagged_hops")
            setattr(self, name, reindex_table(table, origins, 0 if is_count else np.nan))
