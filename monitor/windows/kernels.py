"""The compiled entry points to the functions in `moments` and `neighbours`."""

import math

import numpy as np

from monitor.model.arrays import Flags, Floats, Ints, jitable, kernel
from monitor.model.lanes import WIDTH
from monitor.windows.e_score import (
    REFERENCE_AT_REFERENCE,
    REFERENCE_AT_TEST,
    TEST_AT_REFERENCE,
    TEST_AT_TEST,
    VIEW_COUNT,
    score_hop,
)
from monitor.windows.moments import (
    BLOCK_PLANE_COUNT,
    BLOCK_ROWS,
    FILL,
    FLAG_COUNT,
    LACKS_ROWS,
    PRESENT,
    RowRange,
    Scratch,
    Window,
    slide_window,
)
from monitor.windows.neighbours import NO_NEIGHBOUR, create_ranking, rank_neighbours
from monitor.windows.pairs import compute_correlation, compute_strength


def validate_arguments(values: Floats, ends: Ints) -> tuple[Floats, Ints]:
    """Check bounds and return contiguous arrays, as the kernels do no checks."""
    if len(ends) and ends.item(-1) > len(values):
        raise ValueError(f"a hop ends at row {ends[-1]} of {len(values)}")
    return np.ascontiguousarray(values, np.float64), np.ascontiguousarray(ends, np.int64)


@jitable
def _fill_strengths(
    partners: Ints, usable: Flags, window: Window, row_range: RowRange, strengths: Floats
) -> None:
    """Fill strengths[rank, channel] with the |r| in `window` of the other window's `partners`."""
    for rank in range(len(partners)):
        for channel in range(len(usable)):
            partner = partners[rank, channel]
            if partner != NO_NEIGHBOUR:
                strengths[rank, channel] = compute_strength(window, row_range, channel, partner)
            else:
                strengths[rank, channel] = 0.0 if usable[channel] else math.nan


@kernel
def _create_scratch(window: Window) -> Scratch:
    panel_count = window.sums.shape[1] // WIDTH
    block = np.empty((BLOCK_PLANE_COUNT, panel_count, BLOCK_ROWS, WIDTH))
    return Scratch(block, np.empty((FLAG_COUNT, panel_count), np.int64))


@kernel
def advance_windows(
    pairs: Floats, sums: Floats, rank_count: int, values: Floats, earlier_values: Floats,
    ends: Ints, lengths: tuple[int, int, int, int, int, int], perplexity: float, scores: Floats,
) -> int:  # fmt: skip
    """Slide both windows to each end, fill scores[hop, channel], and return the count of hops done.

    The first axis of `pairs` and `sums` is the window: test, then reference.
    `lengths` are the test window, the reference (0 if pinned), the distance from the last end (or
    FILL), the minimum value count per channel, the index of the first row that exists, and that
    of the first in `earlier_values`, which has the rows that leave the reference window.

    A hop that needs other rows before `values` is not done, although its windows have moved.
    """
    test, reference = Window(pairs[0], sums[0]), Window(pairs[1], sums[1])
    scratch, usable = _create_scratch(test), np.empty(values.shape[1], np.bool_)
    strengths = np.empty((VIEW_COUNT, rank_count, sums.shape[2]))
    partners = np.empty((2, rank_count, len(usable)), np.int64)
    ranking = create_ranking(rank_count, sums.shape[2])
    test_rows, reference_rows, stride, min_count, first_row, earlier_row = lengths
    for hop in range(len(ends)):
        end = ends[hop]
        stride = end - ends[hop - 1] if hop else stride
        split = end - test_rows
        recent = RowRange(values, split, end, min_count)
        earlier = RowRange(values, max(split - reference_rows, first_row), split, min_count)
        slide_window(test, scratch, recent, stride, values, range(split - stride, split))
        previous_start = max(split - stride - reference_rows, first_row)
        leaving = range(previous_start - earlier_row, earlier.start - earlier_row)
        # A reference window that was empty is filled, to give it its shift.
        reference_stride = stride if previous_start < split - max(stride, 0) else FILL
        if reference_rows and not slide_window(
            reference, scratch, earlier, reference_stride, earlier_values, leaving
        ):
            return hop
        for channel in range(len(usable)):
            present = min(test.sums[PRESENT, channel], reference.sums[PRESENT, channel])
            usable[channel] = present >= min_count
        rank_neighbours(test, recent, usable, ranking, partners[0], strengths[TEST_AT_TEST])
        own = partners[1], strengths[REFERENCE_AT_REFERENCE]
        rank_neighbours(reference, earlier, usable, ranking, *own)
        _fill_strengths(partners[0], usable, reference, earlier, strengths[REFERENCE_AT_TEST])
        _fill_strengths(partners[1], usable, test, recent, strengths[TEST_AT_REFERENCE])
        if earlier.start < 0 and reference.sums[LACKS_ROWS].any():
            reference.sums[LACKS_ROWS] = 0
            return hop
        score_hop(strengths, perplexity, scores[hop])
    return len(ends)


@kernel
def fill_correlations(window: Window, row_range: RowRange, matrix: Floats) -> None:
    slide_window(window, _create_scratch(window), row_range, FILL, row_range.values, range(0))
    for i in range(len(matrix)):
        for j in range(i):
            matrix[i, j] = matrix[j, i] = compute_correlation(window, row_range, i, j)
