"""Rounds old blocks, so that they pack into about 9 bits each.

A chunk of one column is rounded to a step of 1/64 to 1/128 of its usual change between blocks. The
sign of each change is preserved, so a value repeats exactly where it did before.
"""

import math

import numpy as np

from monitor.model.arrays import Floats, Ints, Singles, inlined, kernel
from monitor.model.lanes import (
    WIDTH,
    Lanes,
    absolute,
    broadcast,
    load,
    load_clipped,
    maximum,
    minimum,
    round_to_even,
    store,
    store_clipped,
    to_doubles,
    to_singles,
    where,
)
from monitor.storage.integers import CHUNK_ROWS

STEP_SHIFT = 6  # The step is the power of two below the geometric mean change, over 2 to this.
MAX_ERROR_STEPS = 1.5  # Preserving the signs of many tiny changes could move a value further.
OUTLIER_OCTAVES = 8  # A change this far above the mean is left out of it.
MANTISSA_BITS, EXPONENT_BIAS, INFINITY_PATTERN = 23, 127, 0x7F800000


@kernel
def round_chunks(values: Singles) -> None:
    """Round values[block, column] in place. Its length is a multiple of CHUNK_ROWS."""
    column_count = values.shape[1]
    steps, rounded = np.empty(column_count), np.empty((CHUNK_ROWS, WIDTH), np.float32)
    changes = np.empty((CHUNK_ROWS - 1, column_count), np.float32)
    for start in range(0, len(values), CHUNK_ROWS):
        chunk = values[start : start + CHUNK_ROWS]
        _select_steps(chunk, changes, steps)
        for first in range(0, column_count, WIDTH):
            _round_panel(chunk, first, load_clipped(steps, first), rounded)


@kernel
def _select_steps(chunk: Singles, changes: Singles, steps: Floats) -> None:
    """The step is 0 where a flat run may continue in an adjacent chunk, which has another step."""
    for block in range(len(changes)):
        for column in range(len(steps)):
            changes[block, column] = abs(chunk[block + 1, column] - chunk[block, column])
    # A positive float's bit pattern is close to a linear function of its logarithm.
    patterns = changes.view(np.int32)
    means = _average_patterns(patterns, np.full(len(steps), INFINITY_PATTERN))
    means = _average_patterns(patterns, means + (OUTLIER_OCTAVES << MANTISSA_BITS))
    for column in range(len(steps)):
        has_run = chunk[0, column] == chunk[1, column] or chunk[-1, column] == chunk[-2, column]
        step = math.ldexp(1.0, (means[column] >> MANTISSA_BITS) - EXPONENT_BIAS - STEP_SHIFT)
        steps[column] = step if means[column] and not has_run else 0


@kernel
def _average_patterns(patterns: np.ndarray, limits: Ints) -> Ints:
    """Average each column's patterns that are above 0 and below its limit; 0 if there are none."""
    totals, counts = np.zeros(len(limits), np.int64), np.zeros(len(limits), np.int64)
    for row in range(len(patterns)):
        for column in range(len(limits)):
            is_counted = (patterns[row, column] > 0) & (patterns[row, column] < limits[column])
            totals[column] += patterns[row, column] if is_counted else 0
            counts[column] += is_counted
    return totals // np.maximum(counts, 1)


@inlined
def _round_panel(chunk: Singles, first: int, steps: Lanes, rounded: Singles) -> None:
    """Round the columns from `first` on whose errors stay small. `rounded` is a buffer."""
    zero, one = broadcast(0), broadcast(1)
    scales, errors = one / steps, where(steps == zero, broadcast(np.inf), zero)
    previous = previous_code = broadcast(np.nan)
    for block in range(CHUNK_ROWS):
        value = to_doubles(load_clipped(chunk[block], first))
        exact = value * scales
        code = where(value == previous, previous_code, round_to_even(exact))
        code = where(previous < value, maximum(code, previous_code + one), code)
        code = where(value < previous, minimum(code, previous_code - one), code)
        errors, previous, previous_code = maximum(errors, absolute(code - exact)), value, code
        store(rounded, (block, 0), to_singles(code * steps))
    is_far = broadcast(MAX_ERROR_STEPS) < errors
    for block in range(CHUNK_ROWS):
        value = where(is_far, load_clipped(chunk[block], first), load(rounded, (block, 0)))
        store_clipped(chunk[block], first, value)
