"""The kernel of Grubbs' test, on eight channels at a time.

A window is summarized in segments, which the windows of later hops share.
"""

import math

import numpy as np

from monitor.model.arrays import Floats, Ints, inlined, jitable, kernel
from monitor.model.lanes import (
    WIDTH,
    Lanes,
    broadcast,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    to_bitmask,
    where,
)
from monitor.windows.panels import read_panel

MIN_SEGMENT_ROWS = 8
# The count, mean, sum of squared deviations, minimum and maximum of some values.
Summary = tuple[Lanes, Lanes, Lanes, Lanes, Lanes]
SUMMARY_SIZE = 5
# The values, the window's rows and first channel, the summaries of its panel, the slots of its
# whole segments from the latest on, and their length.
Window = tuple[Floats, range, int, Floats, Ints, int]


@kernel
def count_outliers(
    values: Floats, ends: Ints, hop: int, critical_ratios: Floats, counts: Ints, extremes: Floats
) -> None:
    """`critical_ratios[n]` is the critical G^2 / (n - 1), up to the window's length.

    `extremes` receives the largest G of any round. `hop` is the usual distance between `ends`.
    """
    test, stride = len(critical_ratios) - 1, -(-MIN_SEGMENT_ROWS // hop)
    slot_count = test // hop + 1
    summaries = np.empty((-(-values.shape[1] // WIDTH), slot_count, SUMMARY_SIZE, WIDTH))
    stops = np.full(slot_count, -1)  # The row at which the segment in each slot stops.
    slots, buffer = np.empty(slot_count, np.int64), np.empty(WIDTH)
    for index, end in enumerate(ends):
        rows, length = range(max(end - test, 0), end), stride * hop
        slot, segment_count = end // hop % slot_count, (rows.stop - rows.start) // length
        for segment in range(segment_count):
            slots[segment], stop = slot, end - segment * length
            if stops[slot] != stop:
                stops[slot] = stop
                _summarize_segment(values, range(stop - length, stop), summaries, slot)
            slot -= stride if slot >= stride else stride - slot_count
        for panel in range(len(summaries)):
            window = values, rows, panel * WIDTH, summaries[panel], slots[:segment_count], length
            count, extreme = _test_panel(window, critical_ratios, buffer)
            lanes = range(min(WIDTH, values.shape[1] - panel * WIDTH))
            store(buffer, (0,), count)
            for lane in lanes:
                counts[index, panel * WIDTH + lane] = buffer[lane]
            store(buffer, (0,), extreme)
            for lane in lanes:
                extremes[index, panel * WIDTH + lane] = buffer[lane]


@inlined
def _test_panel(window: Window, critical_ratios: Floats, buffer: Floats) -> tuple[Lanes, Lanes]:
    """Return the count of outliers, and the largest G.

    Removing an outlier makes equal values more extreme, so all of them are removed in one round.
    """
    low, high = broadcast(-math.inf), broadcast(math.inf)
    present = extreme = broadcast(0.0)
    while True:
        count, mean, squares, smallest, largest = _summarize_window(window, low, high)
        present = maximum(present, count)
        store(buffer, (0,), count)
        for lane in range(WIDTH):
            buffer[lane] = critical_ratios[np.uint32(buffer[lane])]
        is_upward = mean - smallest < largest - mean
        farthest = where(is_upward, largest - mean, mean - smallest)
        squared = farthest * farthest * (count - broadcast(1.0)) / squares
        extreme = maximum(extreme, where(smallest < largest, squared, broadcast(0.0)))
        is_outlier = (smallest < largest) & (load(buffer, (0,)) * squares < farthest * farthest)
        if not to_bitmask(is_outlier):
            return present - count, sqrt(extreme)
        high = where(is_outlier & is_upward, largest, high)
        low = where(is_outlier, where(is_upward, low, smallest), low)


@inlined
def _summarize_window(window: Window, low: Lanes, high: Lanes) -> Summary:
    """Summarize the values between `low` and `high`. Only a segment with others is read again."""
    values, rows, first, summaries, slots, length = window
    zero = count = total = squares = broadcast(0.0)
    smallest, largest, shift = broadcast(math.inf), broadcast(-math.inf), broadcast(math.nan)
    for segment, stop in enumerate(range(rows.stop, rows.start, -length)):
        is_current = segment < len(slots)
        if is_current:
            own = summaries[np.uint64(slots[segment])]
            part = (
                load(own, (0, 0)),
                load(own, (1, 0)),
                load(own, (2, 0)),
                load(own, (3, 0)),
                load(own, (4, 0)),
            )
            is_current = to_bitmask((low < part[3]) & (part[4] < high)) == 255
        if not is_current:
            part = _summarize_rows(
                values, range(max(stop - length, rows.start), stop), first, low, high
            )
        shift = where(shift == shift, shift, part[1])
        distance = where(zero < part[0], part[1] - shift, zero)
        count, total = count + part[0], total + part[0] * distance
        squares = squares + (part[2] + part[0] * distance * distance)
        smallest, largest = minimum(smallest, part[3]), maximum(largest, part[4])
    mean = total / count
    return count, shift + mean, squares - total * mean, smallest, largest


@jitable
def _summarize_segment(values: Floats, rows: range, summaries: Floats, slot: int) -> None:
    for panel in range(len(summaries)):
        part = _summarize_rows(
            values, rows, panel * WIDTH, broadcast(-math.inf), broadcast(math.inf)
        )
        own = summaries[panel, slot]
        for field in range(SUMMARY_SIZE):
            store(own, (field, 0), part[field])


@inlined
def _summarize_rows(values: Floats, rows: range, first: int, low: Lanes, high: Lanes) -> Summary:
    """Summarize the values between `low` and `high`. The mean of none is NaN."""
    zero = count = total = squares = broadcast(0.0)
    smallest, largest = broadcast(math.inf), broadcast(-math.inf)
    # Shifting by one of the values bounds the cancellation in a single pass to the count.
    shift = missing = broadcast(math.nan)
    for row in rows:
        value = read_panel(values, row, first)
        shift = where((low < value) & (value < high), value, shift)
        if to_bitmask(shift == shift) == 255:
            break
    for row in rows:
        value = read_panel(values, row, first)
        is_inside = (low < value) & (value < high)
        deviation = where(is_inside, value - shift, zero)
        count = count + where(is_inside, broadcast(1.0), zero)
        total, squares = total + deviation, squares + deviation * deviation
        value = value + where(is_inside, zero, missing)
        smallest, largest = minimum(smallest, value), maximum(largest, value)
    mean = total / maximum(count, broadcast(1.0))
    return count, shift + mean, squares - total * mean, smallest, largest
