"""The E-score and Grubbs' G, which score each channel over the test window."""

import numpy as np

from monitor.config.scoring import EScoreSettings, GrubbsSettings
from monitor.detectors.base import Detector, Margin
from monitor.model.arrays import Floats, Ints
from monitor.model.state import State
from monitor.windows.correlation import Correlations
from monitor.windows.grubbs import find_outliers
from monitor.windows.history import EarlierRows, RowBlock
from monitor.windows.shape import Shape


class EScore(Detector):
    """The reference window slides until one is fitted. Hops must be scored in order."""

    name, margin = "e_score", Margin(1.5, 0.15)

    def __init__(self, channel_count: int, shape: Shape, settings: EScoreSettings) -> None:
        self._correlations, self._test_rows = (
            Correlations(channel_count, shape, settings),
            shape.test,
        )

    def fit_reference(self, reference: RowBlock) -> None:
        self._correlations.pin_reference(reference.values)

    def score_hops(self, block: RowBlock, ends: Ints, earlier: EarlierRows | None = None) -> Floats:
        full_ends = _select_full_hops(ends, self._test_rows)
        scores = self._correlations.advance_windows(block.values, full_ends, earlier)
        return _pad_first_hops(scores, len(ends), np.nan)

    def save(self) -> State:
        return self._correlations.save()

    def restore(self, state: State) -> None:
        self._correlations.restore(state)


class Grubbs(Detector):
    name, margin = "grubbs", Margin(1.1, 0.8)

    def __init__(self, shape: Shape, settings: GrubbsSettings) -> None:
        self._shape, self._settings = shape, settings
        self.outliers: Ints = np.zeros((0, 0), np.int64)  # [hop, channel], of the last call.

    def fit_reference(self, reference: RowBlock) -> None:
        """The test window is its own reference."""

    def score_hops(self, block: RowBlock, ends: Ints) -> Floats:
        test, hop = self._shape.test, self._shape.hop
        full_ends = _select_full_hops(ends, test)
        outliers, scores = find_outliers(block.values, full_ends, test, hop, self._settings)
        self.outliers = _pad_first_hops(outliers, len(ends), 0)
        return _pad_first_hops(scores, len(ends), np.nan)


WINDOW_DETECTORS = {kind.name: kind.margin for kind in (EScore, Grubbs)}


def _select_full_hops(ends: Ints, test: int) -> Ints:
    """Return the `ends` that have `test` rows before them."""
    return ends if len(ends) and ends.item(0) >= test else ends[ends >= test]


def _pad_first_hops(table: np.ndarray, hop_count: int, fill: float) -> np.ndarray:
    """Prepend the hops that end before the first test window is full."""
    missing_count = hop_count - len(table)
    return (
        np.pad(table, ((missing_count, 0), (0, 0)), constant_values=fill)
        if missing_count
        else table
    )
