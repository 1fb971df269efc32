"""The correlations of the test and reference windows, and the E-scores that follow from them."""

import math
import mmap

import numpy as np

from monitor.config.scoring import EScoreSettings
from monitor.model.arrays import Flags, Floats, Ints
from monitor.model.lanes import WIDTH, pad_to_width
from monitor.model.state import State, Stateful
from monitor.windows import kernels, moments
from monitor.windows.history import EarlierRows
from monitor.windows.moments import RowRange, Window
from monitor.windows.shape import MIN_WINDOW_ROWS, Shape


class Correlations(Stateful):
    """Both windows' moments. On one machine, no batching or restart changes a bit of a result."""

    def __init__(self, channel_count: int, shape: Shape, settings: EScoreSettings) -> None:
        self.channel_count, self.shape, self.settings = channel_count, shape, settings
        self.started = self.pinned = False
        self._min_count = max(shape.test // 2, MIN_WINDOW_ROWS)
        # The first axis is the window. Few arguments keep the cost of a kernel call low.
        self._pairs, self._sums = _create_moments(2, channel_count)

    def advance_windows(
        self, values: Floats, ends: Ints, earlier: EarlierRows | None = None
    ) -> Floats:
        """Return E-scores [hop, channel]; NaN for a channel with too few values in either window.

        `ends` are a hop apart and continue from the previous call. `values` starts one hop before
        the reference window, or at the asset's first row. With `earlier`, which has the rows before
        it, it may start one hop before the test window.
        """
        values, ends = kernels.validate_arguments(values, ends)
        if not len(ends):
            return np.empty((0, self.channel_count))
        stride = self.shape.hop if self.started else moments.FILL
        if values.shape[1] != self.channel_count or ends.item(0) - max(stride, 0) < self.shape.test:
            raise ValueError("`values` does not contain the test window")
        scores = np.empty((len(ends), self.channel_count))
        done = self._slide_windows(values, ends, stride, earlier, scores)
        if earlier and done < len(ends):  # Rarely, the reference is computed from all of its rows.
            values = earlier.read_values(earlier.start, len(values))
            stride = 0 if done or self.started else stride
            self._slide_windows(values, ends[done:] - earlier.start, stride, None, scores[done:])
        self.started = True
        return scores

    def _slide_windows(
        self, values: Floats, ends: Ints, stride: int, earlier: EarlierRows | None, scores: Floats
    ) -> int:
        shape, reference = self.shape, 0 if self.pinned else self.shape.reference
        earlier_values, first_row, earlier_row = values, 0, 0
        if earlier and reference:
            first_row, length = earlier.start, shape.test + reference
            earlier_row = max(ends.item(0) - shape.hop - length, first_row)
            earlier_values = earlier.read_values(
                earlier_row, max(ends.item(-1) - length, first_row)
            )
        lengths = shape.test, reference, stride, self._min_count, first_row, earlier_row
        return kernels.advance_windows(
            self._pairs, self._sums, self.settings.k, values, earlier_values,
            ends, lengths, self.settings.perplexity or 0.0, scores,
        )  # fmt: skip

    def pin_reference(self, values: Floats) -> None:
        """Fix the reference window to `values`."""
        min_count = min(self._min_count, len(values))
        matrix, present = compute_correlation_matrix(values, min_count)
        _store_correlations(self._get_windows()[1], matrix, present * self._min_count)
        self.pinned = True

    def save(self) -> State:
        windows = [
            {"sums": window.sums.copy(), "pairs": window.pairs[: _count_used_planes(window)].copy()}
            for window in self._get_windows()
        ]
        return {"started": self.started, "pinned": self.pinned, "windows": windows}

    def restore(self, state: State) -> None:
        self.started, self.pinned = state["started"], state["pinned"]
        self._pairs, self._sums = _create_moments(2, self.channel_count)
        for window, saved in zip(self._get_windows(), state["windows"], strict=True):
            window.sums[:] = saved["sums"]
            window.pairs[: len(saved["pairs"])] = saved["pairs"]

    def _get_windows(self) -> list[Window]:
        return list(map(Window, self._pairs, self._sums))


def compute_correlation_matrix(values: Floats, min_count: int) -> tuple[Floats, Flags]:
    """Return the correlation matrix (0 on the diagonal), and which have `min_count` values."""
    rows, channel_count = values.shape
    pairs, sums = _create_moments(1, channel_count)
    window, matrix = Window(pairs[0], sums[0]), np.zeros((channel_count, channel_count))
    row_range = RowRange(np.require(values, np.float64, ["C", "W"]), 0, rows, min_count)
    kernels.fill_correlations(window, row_range, matrix)
    return matrix.clip(-1, 1), window.sums[moments.PRESENT, :channel_count] >= max(min_count, 1)


def _create_moments(window_count: int, channel_count: int) -> tuple[Floats, Floats]:
    """Return the `pairs` and `sums` of empty windows."""
    width = pad_to_width(channel_count)
    tile_rows = (width // WIDTH + 1) * width // 2
    shape = window_count, moments.PLANE_COUNT, tile_rows, WIDTH
    # Unlike the heap, a new mapping takes no memory for the planes that are never written.
    pairs = np.ndarray(
        shape, float, mmap.mmap(-1, 8 * math.prod(shape) + 1, access=mmap.ACCESS_COPY)
    )
    return pairs, np.zeros((window_count, moments.SUM_COUNT, width))


def _store_correlations(window: Window, matrix: Floats, present: Ints) -> None:
    """Store the correlations as the window's products, so that it needs no rows."""
    channel_count, panels = len(matrix), pad_to_width(len(matrix)) // WIDTH
    window.pairs[: _count_used_planes(window)] = 0
    window.sums[:] = 0
    tiles = np.pad(matrix, (0, pad_to_width(channel_count) - channel_count)).reshape(
        panels, WIDTH, panels, WIDTH
    )
    upper, lower = np.tril_indices(panels)
    window.pairs[moments.PRODUCT] = tiles[upper, :, lower].reshape(-1, WIDTH)
    window.sums[moments.SCALE, :channel_count] = matrix.any(axis=1)
    window.sums[moments.PRESENT, :channel_count] = present


def _count_used_planes(window: Window) -> int:
    if not (window.sums.any() or window.pairs[moments.PRODUCT].any()):
        return 0  # A copy would make the pages of an unused window resident.
    return moments.PLANE_COUNT if window.sums[moments.HAD_GAPS].any() else 1
