"""Converts the values of one column to integers and back, exactly apart from the sign of a zero.

Readings are mostly short decimals or singles, so they become integers once they are multiplied by
a power of ten or of two. A single may also be the one nearest to a short decimal. Values that
have no such factor are represented by their bit patterns.
"""

import numpy as np

from monitor.model.arrays import Floats, Ints, inlined, jitable
from monitor.model.bits import count_trailing_zeros

CHUNK_ROWS = 64  # A mask of the rows is one word.
DECIMAL_COUNT, MAX_EXPONENT = 16, 111
# By index: the factors of decimals, those of decimals rounded to singles, and the powers of two.
FIRST_SINGLE, FIRST_POWER = DECIMAL_COUNT, 2 * DECIMAL_COUNT
FACTORS = np.array(
    2 * [10.0**decimals for decimals in range(DECIMAL_COUNT)]
    + [2.0**exponent for exponent in range(-MAX_EXPONENT, MAX_EXPONENT + 1)]
)
BIT_PATTERN = len(FACTORS)  # In place of a factor's index.
MAX_INTEGER = 2.0**51  # Below this, a product is rounded to the right integer.
MANTISSA_BITS, EXPONENT_BIAS = 52, 1023
TESTED_ROWS = 16  # A wrong factor is usually rejected after this many rows.


@jitable
def convert_to_integers(values: Floats, patterns: Ints, integers: Ints) -> tuple[int, int]:
    """Fill `integers`, and return the factor's index and the mask of the rows that are NaN.

    `patterns` is a view of `values`. A NaN repeats the integer next to it.
    """
    factor_index = _select_factor(values, patterns)
    if factor_index == BIT_PATTERN:
        for row in range(CHUNK_ROWS):
            integers[row] = patterns[row]
        return BIT_PATTERN, 0
    factor, integer, nan_mask = FACTORS[factor_index], np.int64(0), 0
    for row in range(CHUNK_ROWS - 1, -1, -1):
        integer = integer if values[row] != values[row] else np.int64(np.rint(values[row] * factor))
        integers[row], nan_mask = integer, nan_mask << 1 | (values[row] != values[row])
    return factor_index, nan_mask


@jitable
def convert_to_values(integers: Ints, factor_index: int, nan_mask: int, values: Floats) -> None:
    """This is not inlined: a kernel may multiply by the reciprocal, which is not exact."""
    if factor_index == BIT_PATTERN:
        for row in range(CHUNK_ROWS):
            values[row] = np.int64(integers[row]).view(np.float64)
        return
    for row in range(CHUNK_ROWS):
        values[row] = _divide_by_factor(float(integers[row]), factor_index)
    for row in range(CHUNK_ROWS if nan_mask else 0):
        values[row] = np.nan if nan_mask >> row & 1 else values[row]


@inlined
def _divide_by_factor(integer: float, factor_index: int) -> float:
    value = float(integer / FACTORS[factor_index])
    return float(np.float32(value)) if FIRST_SINGLE <= factor_index < FIRST_POWER else value


@inlined
def _select_factor(values: Floats, patterns: Ints) -> int:
    """Return the index of the least exact factor, or BIT_PATTERN."""
    power_index = _find_power_of_two(values, patterns)
    is_binary = _is_exact(values, power_index)
    first = FIRST_SINGLE if is_binary else 0
    for factor_index in range(first, first + DECIMAL_COUNT):
        if is_binary and FACTORS[factor_index] >= FACTORS[power_index]:
            break
        if _is_exact(values, factor_index):
            return factor_index
    return power_index if is_binary else BIT_PATTERN


@inlined
def _find_power_of_two(values: Floats, patterns: Ints) -> int:
    """Return the index of the least power of two that makes all `values` integers."""
    exponent = -MAX_EXPONENT
    for row in range(CHUNK_ROWS):
        zero_count = count_trailing_zeros(patterns[row] | 1 << MANTISSA_BITS)
        magnitude = (patterns[row] >> MANTISSA_BITS & 2047) - EXPONENT_BIAS
        needed = MANTISSA_BITS - zero_count - magnitude
        exponent = max(exponent, needed if values[row] != 0 else -MAX_EXPONENT)
    return FIRST_POWER + MAX_EXPONENT + min(exponent, MAX_EXPONENT)


@inlined
def _is_exact(values: Floats, factor_index: int) -> bool:
    """Return whether each value is NaN, or an integer divided by the factor."""
    for start in range(0, CHUNK_ROWS, TESTED_ROWS):
        count = 0
        for value in values[start : start + TESTED_ROWS]:
            integer = np.rint(value * FACTORS[factor_index])
            is_equal = _divide_by_factor(integer, factor_index) == value
            count += (value != value) | (is_equal & (abs(integer) < MAX_INTEGER))
        if count < TESTED_ROWS:
            return False
    return True
