"""Slides a window's sums and cross-products, at a cost that does not depend on its length.

Channels are grouped in panels of eight, and pairs in 8 x 8 tiles of the lower triangle. A missing
value counts as 0 in the products; five more planes sum each channel over the rows where the other
is missing, so that a correlation can use pairwise-complete rows.
"""

import math
from typing import NamedTuple

from monitor.model.arrays import Floats, Ints, inlined, jitable
from monitor.model.bits import count_trailing_zeros
from monitor.model.lanes import (
    WIDTH,
    broadcast,
    load,
    maximum,
    sqrt,
    store,
    to_bitmask,
    where,
)
from monitor.windows.panels import read_panel

# Planes of `Window.pairs`, for channels i > j. UNPAIRED_I sums i over the rows where j is missing.
PRODUCT, UNPAIRED_I, UNPAIRED_I_SQUARES, UNPAIRED_J, UNPAIRED_J_SQUARES, BOTH_MISSING = range(6)
PLANE_COUNT = 6
# Rows of `Window.sums`. ERROR_BOUND times the machine epsilon bounds the rounding error in
# SQUARES. r is PRODUCT * SCALE_i * SCALE_j - CENTRE_i * CENTRE_j if neither channel has a gap.
# LACKS_ROWS flags a channel whose correlation needed rows that `RowRange.values` does not have.
TOTAL, SQUARES, MISSING, ERROR_BOUND, SHIFT, PRESENT, SCALE, CENTRE, HAD_GAPS, LACKS_ROWS = range(
    SUM_COUNT := 10
)
# Planes of `Scratch.block`. A signed value is negated if its row is leaving the window.
VALUE, SIGNED, SQUARED, ABSENT, SIGNED_ABSENT = range(BLOCK_PLANE_COUNT := 5)
# Rows of `Scratch.panel_flags`.
SELECTED, GAP_ROWS = range(FLAG_COUNT := 2)

FILL = -1  # The stride of a window that has no rows yet.
BLOCK_ROWS = 32
MAX_ERROR_RATIO = 1e5  # Relative to the channel's sum of squares; keeps r within about 1e-11.
MIN_SQUARES = 1e-140


class Window(NamedTuple):
    pairs: Floats  # [plane, row of a tile, lane]
    sums: Floats  # [sum, channel], of values minus the channel's shift.


class Scratch(NamedTuple):
    block: Floats  # [plane, panel, row, lane]
    panel_flags: Ints  # [flag, panel]


class RowRange(NamedTuple):
    """A window's rows. A channel is present if it has at least `min_count` values in them.

    `start` is negative if `values` lacks the first of them.
    """

    values: Floats
    start: int
    stop: int
    min_count: int


@inlined
def get_tile_offset(upper: int, lower: int) -> int:
    return ((upper * (upper + 1) >> 1) + lower) * WIDTH


@inlined
def _add_tile(
    pairs: Floats, block: Floats, planes: tuple[int, int, int], upper: int, lower: int, rows: int
) -> None:
    """Add two panels' outer products to a plane, over the rows whose bits are set."""
    plane, left, right = planes
    for lane in range(0, WIDTH, 4):
        a = b = c = d = broadcast(0.0)
        remaining = rows
        while remaining:
            row = count_trailing_zeros(remaining)
            remaining &= remaining - 1
            right_lanes = load(block, (right, lower, row, 0))
            a = a + broadcast(block[left, upper, row, lane]) * right_lanes
            b = b + broadcast(block[left, upper, row, lane + 1]) * right_lanes
            c = c + broadcast(block[left, upper, row, lane + 2]) * right_lanes
            d = d + broadcast(block[left, upper, row, lane + 3]) * right_lanes
        offset = get_tile_offset(upper, lower) + lane
        store(pairs, (plane, offset, 0), load(pairs, (plane, offset, 0)) + a)
        store(pairs, (plane, offset + 1, 0), load(pairs, (plane, offset + 1, 0)) + b)
        store(pairs, (plane, offset + 2, 0), load(pairs, (plane, offset + 2, 0)) + c)
        store(pairs, (plane, offset + 3, 0), load(pairs, (plane, offset + 3, 0)) + d)


@jitable
def _add_block(pairs: Floats, scratch: Scratch, rows: int) -> None:
    block, panel_flags = scratch
    remaining = 0
    for panel in range(panel_flags.shape[1]):
        remaining |= panel_flags[GAP_ROWS, panel]
    while remaining:  # Only the rows with a gap need their squares.
        row, remaining = count_trailing_zeros(remaining), remaining & remaining - 1
        for panel in range(panel_flags.shape[1]):
            value = load(block, (VALUE, panel, row, 0))
            store(block, (SQUARED, panel, row, 0), value * value)
    for upper in range(panel_flags.shape[1]):
        for lower in range(upper + 1):
            if not panel_flags[SELECTED, upper] | panel_flags[SELECTED, lower]:
                continue
            _add_tile(pairs, block, (PRODUCT, SIGNED, VALUE), upper, lower, (1 << rows) - 1)
            gaps_i, gaps_j = panel_flags[GAP_ROWS, upper], panel_flags[GAP_ROWS, lower]
            if not gaps_i | gaps_j:
                continue
            for planes, gaps in (
                ((UNPAIRED_I, VALUE, SIGNED_ABSENT), gaps_j),
                ((UNPAIRED_I_SQUARES, SQUARED, SIGNED_ABSENT), gaps_j),
                ((UNPAIRED_J, SIGNED_ABSENT, VALUE), gaps_i),
                ((UNPAIRED_J_SQUARES, SIGNED_ABSENT, SQUARED), gaps_i),
                ((BOTH_MISSING, SIGNED_ABSENT, ABSENT), gaps_i & gaps_j),
            ):
                if gaps:
                    _add_tile(pairs, block, planes, upper, lower, gaps)


@jitable
def _load_block(
    sums: Floats, scratch: Scratch, tables: tuple[Floats, Floats], entering: range, leaving: range
) -> None:
    """Copy shifted rows to the scratch block, and add them to the selected panels' sums."""
    block, panel_flags = scratch
    zero, one, split = broadcast(0.0), broadcast(1.0), entering.stop - entering.start
    for panel in range(panel_flags.shape[1]):
        first, gap_rows = panel * WIDTH, 0
        shift = load(sums, (SHIFT, first))
        total = squares = missing = moved_squares = zero
        for row in range(split + leaving.stop - leaving.start):
            sign = broadcast(1.0 if row < split else -1.0)
            source = entering.start + row if row < split else leaving.start + row - split
            value = read_panel(tables[0] if row < split else tables[1], source, first) - shift
            is_present = value == value
            if to_bitmask(is_present) != 255:
                value, absent = where(is_present, value, zero), where(is_present, zero, one)
                gap_rows |= 1 << row
                store(block, (ABSENT, panel, row, 0), absent)
                store(block, (SIGNED_ABSENT, panel, row, 0), sign * absent)
                missing = missing + sign * absent
            signed = sign * value
            store(block, (VALUE, panel, row, 0), value)
            store(block, (SIGNED, panel, row, 0), signed)
            total, squares = total + signed, squares + signed * value
            moved_squares = moved_squares + value * value
        panel_flags[GAP_ROWS, panel] = gap_rows
        if gap_rows:
            sums[HAD_GAPS, first] = 1.0
        if panel_flags[SELECTED, panel]:
            before = load(sums, (SQUARES, first))
            store(
                sums,
                (ERROR_BOUND, first),
                load(sums, (ERROR_BOUND, first)) + maximum(before, zero) + moved_squares,
            )
            store(sums, (SQUARES, first), before + squares)
            store(sums, (TOTAL, first), load(sums, (TOTAL, first)) + total)
            store(sums, (MISSING, first), load(sums, (MISSING, first)) + missing)


@jitable
def _update_sums(
    window: Window, scratch: Scratch, tables: tuple[Floats, Floats], entering: range, leaving: range
) -> None:
    """`entering` indexes the first of `tables`, and `leaving` the second."""
    enter, leave = entering.start, leaving.start
    while enter < entering.stop or leave < leaving.stop:
        enter_count = min(entering.stop - enter, BLOCK_ROWS)
        leave_count = min(leaving.stop - leave, BLOCK_ROWS - enter_count)
        moving = range(enter, enter + enter_count), range(leave, leave + leave_count)
        _load_block(window.sums, scratch, tables, moving[0], moving[1])
        _add_block(window.pairs, scratch, enter_count + leave_count)
        enter, leave = enter + enter_count, leave + leave_count


@jitable
def _compute_scales(sums: Floats, panel_flags: Ints, row_range: RowRange) -> bool:
    """Compute each channel's scale, and select the panels that have lost precision."""
    zero, needs_rebuild = broadcast(0.0), False
    for panel in range(panel_flags.shape[1]):
        first = panel * WIDTH
        present = broadcast(row_range.stop - row_range.start) - load(sums, (MISSING, first))
        total, count = load(sums, (TOTAL, first)), maximum(present, broadcast(1.0))
        squares = load(sums, (SQUARES, first)) - total * total / count
        imprecise_lanes = to_bitmask(
            squares * broadcast(MAX_ERROR_RATIO) < load(sums, (ERROR_BOUND, first))
        )
        varies = (broadcast(MIN_SQUARES) < squares) & (broadcast(row_range.min_count - 1) < present)
        scale = where(varies, broadcast(1.0) / sqrt(squares), zero)
        store(sums, (PRESENT, first), present)
        store(sums, (SCALE, first), scale)
        store(sums, (CENTRE, first), total * scale / sqrt(count))
        panel_flags[SELECTED, panel] = imprecise_lanes
        needs_rebuild |= imprecise_lanes != 0
    return needs_rebuild


@jitable
def _recentre_panel(sums: Floats, row_range: RowRange, first: int) -> None:
    """Shift a panel by its means. A constant channel's is exact, so its sums stay exactly 0."""
    zero = total = count = broadcast(0.0)
    anchor = broadcast(math.nan)
    for row in range(row_range.start, row_range.stop):
        value = read_panel(row_range.values, row, first)
        anchor = where(anchor == anchor, anchor, value)
        total = total + where(value == value, value - anchor, zero)
        count = count + where(value == value, broadcast(1.0), zero)
    store(sums, (SHIFT, first), where(zero < count, anchor + total / count, zero))
    for name in (TOTAL, SQUARES, MISSING, ERROR_BOUND):
        store(sums, (name, first), zero)


@jitable
def _reset_selected_panels(window: Window, panel_flags: Ints, row_range: RowRange) -> None:
    pairs, sums = window
    for upper in range(panel_flags.shape[1]):
        if panel_flags[SELECTED, upper]:
            _recentre_panel(sums, row_range, upper * WIDTH)
        for lower in range(upper + 1):
            if panel_flags[SELECTED, upper] | panel_flags[SELECTED, lower]:
                # The gap planes are zero pages, which use no memory until written.
                gaps = sums[HAD_GAPS, upper * WIDTH] + sums[HAD_GAPS, lower * WIDTH]
                for plane in range(PLANE_COUNT if gaps else 1):
                    for lane in range(WIDTH):
                        store(
                            pairs, (plane, get_tile_offset(upper, lower) + lane, 0), broadcast(0.0)
                        )


@jitable
def slide_window(
    window: Window, scratch: Scratch, row_range: RowRange,
    stride: int, leaving_values: Floats, leaving: range,
) -> bool:  # fmt: skip
    """Add the last `stride` rows of `row_range` to a window, and remove leaving_values[leaving].

    With a `stride` of FILL, fill it. Return False if that or a rebuild needs rows that are lacking.
    """
    values, start, stop, _ = row_range
    for panel in range(scratch.panel_flags.shape[1]):
        scratch.panel_flags[SELECTED, panel] = 1
    if stride != FILL:
        _update_sums(window, scratch, (values, leaving_values), range(stop - stride, stop), leaving)
        if not _compute_scales(window.sums, scratch.panel_flags, row_range):
            return True
    if start < 0:
        return False
    _reset_selected_panels(window, scratch.panel_flags, row_range)
    _update_sums(window, scratch, (values, values), range(start, stop), range(0))
    _compute_scales(window.sums, scratch.panel_flags, row_range)
    return True
