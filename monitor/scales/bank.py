"""All time scales of one asset."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from monitor.aggregation.store import BlockStore
from monitor.detectors.terms import Windows
from monitor.model.arrays import Flags, Floats, Ints, Singles
from monitor.model.state import State
from monitor.model.times import SECOND
from monitor.prediction.signals import CONTEXT_BLOCKS
from monitor.scales.feedback import Feedback
from monitor.scales.scale import TimeScale
from monitor.windows.shape import Shape

DURATIONS = tuple(int(seconds * SECOND) for seconds in (0.01, 0.1, 1, 10, 60, 600, 3600, 6 * 3600))
MIN_BLOCK_ROWS = 3
BLOCK_WINDOWS = Windows(short=24, long=120, hop=4)
MIN_SHORT_WINDOW = 12
MIN_PINNED_SHARE = 0.25  # A scale that holds a smaller fraction of the reference is not pinned.


class Scores(NamedTuple):
    """Consecutive hops of one time scale."""

    scale_index: int
    rows: Ints  # The row count at which each hop's result is known.
    deviations: Singles  # [statistic, hop, column]


class ScaleBank:
    """`scales[0]` holds single rows, and the others hold blocks of increasing length."""

    def __init__(self, shape: Shape, period: int, column_count: int, row: int) -> None:
        self.period, self._hop = period, shape.hop
        short = max(shape.lookback // 5, MIN_SHORT_WINDOW)
        store = BlockStore(0, column_count, row)
        self.scales = [TimeScale(store, Windows(short, shape.lookback, shape.hop), period)]
        self.scales += [
            TimeScale(BlockStore(duration, column_count, row), BLOCK_WINDOWS, duration)
            for duration in DURATIONS
            if duration >= MIN_BLOCK_ROWS * period
        ]
        self.is_pinned = False
        self._is_packed = False  # No store has blocks that `pack_blocks` would compress.

    def append(self, features: Singles, times: Ints, joined: Flags) -> None:
        for scale in self.scales:
            scale.store.append(features, times, joined)

    def compute_spreads(self) -> Floats:
        """Return each column's standard deviation at the time scale where it is largest."""
        deviations = [scale.model.profiles["deviation"] for scale in self.scales]
        return np.asarray(np.fmax.reduce(deviations), np.float64)

    def update_scales(self, row: int, feedback: Feedback) -> None:
        self._is_packed = False
        for scale in reversed(self.scales):
            if scale.is_update_due(row):
                scale.update_model(row, self.compute_spreads(), feedback)
            if scale.store.duration:
                scale.store.round_blocks(scale.store.count_blocks(row))

    def round_rows(self, row: int) -> None:
        """Round the single rows that scoring from `row` on no longer reads."""
        scale = self.scales[0]
        if scale.store.round_blocks(row - scale.windows.long - CONTEXT_BLOCKS):
            self._is_packed = False

    def pack_blocks(self) -> None:
        for scale in () if self._is_packed else self.scales:
            scale.store.pack_blocks()
            if scale.reference:
                scale.reference.pack_blocks()
        self._is_packed = True

    def score_hops(self, start: int, stop: int, feedback: Feedback) -> list[Scores]:
        """Score the hops of each armed scale that end after row `start`, up to row `stop`."""
        results = []
        for index, scale in enumerate(self.scales):
            store, hop = scale.store, scale.windows.hop
            first, last = store.count_blocks(start) // hop + 1, store.count_blocks(stop) // hop
            if first > last or not np.count_nonzero(scale.model.block_counts):
                continue
            ends = np.arange(first * hop, last * hop + 1, hop)
            targets = np.arange(len(feedback.is_faulty))
            deviations = scale.compute_deviations(scale.model, targets, ends, feedback)
            rows = ends
            if store.duration:
                rows = store.get_closing_rows(ends)
                rows += -rows % self._hop
            results.append(Scores(index, rows, deviations))
        return results

    def get_limits(self, feedback: Feedback) -> Floats:
        return np.array([scale.get_limits(feedback) for scale in self.scales])

    def relearn_columns(self, columns: Ints, row: int, feedback: Feedback) -> None:
        """Disarm `columns` at each scale until their data from `row` on is trained on."""
        for scale in self.scales:
            scale.relearn_columns(columns, row, feedback)

    def reset_columns(self, columns: Ints) -> None:
        for scale in self.scales:
            scale.reset_columns(columns)

    def refit_shortest_scale(self, feedback: Feedback) -> None:
        """Fit the shortest scale again, for other window lengths."""
        self.scales[0].refit_targets(np.arange(len(feedback.is_faulty)), feedback)

    def pin_reference(self, row: int, feedback: Feedback) -> None:
        """Train on all blocks so far, and on no later ones."""
        first_row = self.scales[-1].store.get_row(0)
        for scale in reversed(self.scales):
            scale.update_model(row, self.compute_spreads(), feedback, holdoff=False)
        longest = max((scale.block_time for scale in self.scales if scale.is_fitted), default=0)
        for scale in self.scales:
            share = (row - scale.store.get_row(0)) / max(row - first_row, 1)
            if share >= MIN_PINNED_SHARE or scale.block_time >= longest:
                scale.reference = deepcopy(scale.store)
        self.is_pinned = True

    def unpin_reference(self) -> None:
        self.is_pinned = False
        for scale in self.scales:
            scale.reference = None

    def reindex_columns(self, origins: Ints) -> None:
        self._is_packed = False
        for scale in self.scales:
            scale.reindex_columns(origins)

    def save(self) -> State:
        return {
            "is_pinned": self.is_pinned,
            "scales": [scale.save() | {"block_time": scale.block_time} for scale in self.scales],
        }

    def restore(self, state: State) -> None:
        """Restore the scales that this period shares with the saved one."""
        self.is_pinned = state["is_pinned"]
        saved = {
            (not index, saved_scale["block_time"]): saved_scale
            for index, saved_scale in enumerate(state["scales"])
        }
        for index, scale in enumerate(self.scales):
            if match := saved.get((not index, scale.block_time)):
                scale.restore(match)
