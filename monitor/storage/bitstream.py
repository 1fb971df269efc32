"""Writes and reads integers at any bit position of an array of words.

Each function returns the position after what it has written or read. The words after a write's
position must be 0, and a spare word must follow the last one in use.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.model.arrays import Ints, inlined, jitable
from monitor.model.bits import count_leading_zeros, count_trailing_zeros

Words = NDArray[np.uint64]

WIDTH_BITS, SHIFT_BITS = 7, 6
MAX_SHIFT = 62
NO_CODES = MAX_SHIFT + 1  # In place of the shift, if all numbers are 0.
SHIFT_PER_MEAN = 0.96  # The best 2^shift is the power of two below the mean code times this.


@inlined
def write_bits(words: Words, position: int, code: int, width: int) -> int:
    """`code` must have no bit above `width`."""
    u = np.uint64
    index, shift = u(position >> 6), u(position & 63)
    words[index] |= u(code) << shift
    words[index + u(1)] = u(code) >> u(1) >> (u(63) - shift)
    return position + width


@inlined
def read_bits(words: Words, position: int, width: int) -> tuple[int, int]:
    u = np.uint64
    index, shift = u(position >> 6), u(position & 63)
    code = words[index] >> shift | words[index + u(1)] << u(1) << (u(63) - shift)
    return position + width, int(np.int64(code & (~u(0) >> u(64 - width) if width else u(0))))


@inlined
def write_number(words: Words, position: int, number: int) -> int:
    """Write the width of a signed number, and then the number."""
    code = _fold_sign(number)
    width = 64 - count_leading_zeros(code)
    return write_bits(words, write_bits(words, position, width, WIDTH_BITS), code, width)


@inlined
def read_number(words: Words, position: int) -> tuple[int, int]:
    position, width = read_bits(words, position, WIDTH_BITS)
    position, code = read_bits(words, position, width)
    return position, _unfold_sign(code)


@jitable
def write_rice_codes(words: Words, position: int, numbers: Ints) -> int:
    """Write a shift, each code's bits below the shift, and then each code's quotient in unary.

    With the two parts apart, reading one code does not wait for the code before it.
    """
    u, total = np.uint64, 0.0
    for number in numbers:
        total += 2 * abs(float(number))
    if not total:
        return write_bits(words, position, NO_CODES, SHIFT_BITS)
    mean = int(min(total / len(numbers) * SHIFT_PER_MEAN, 2.0**MAX_SHIFT))
    shift = 63 - count_leading_zeros(mean | 1)
    position = write_bits(words, position, shift, SHIFT_BITS)
    for number in numbers:
        position = write_bits(words, position, _fold_sign(number) & (1 << shift) - 1, shift)
    for number in numbers:
        position += int(np.int64(u(_fold_sign(number)) >> u(shift))) + 1
        words[u(position - 1 >> 6)] |= u(1) << u(position - 1 & 63)
    return position


@jitable
def read_rice_codes(words: Words, position: int, numbers: Ints) -> int:
    position, shift = read_bits(words, position, SHIFT_BITS)
    if shift == NO_CODES:
        for index in range(len(numbers)):
            numbers[index] = 0
        return position
    start = word_stop = position + shift * len(numbers)  # Of the next quotient.
    word = 0
    for index in range(len(numbers)):
        while not word:
            word_stop, word = read_bits(words, word_stop, 64)
        stop = word_stop - 64 + count_trailing_zeros(word)
        position, remainder = read_bits(words, position, shift)
        numbers[index] = stop - start << shift | remainder
        start, word = stop + 1, int(np.int64(np.uint64(word) & np.uint64(word) - np.uint64(1)))
    for index in range(len(numbers)):
        numbers[index] = _unfold_sign(numbers[index])
    return start


@inlined
def _fold_sign(number: int) -> int:
    """Map 0, -1, 1, -2, ... to the bit patterns 0, 1, 2, 3, ..."""
    return number << 1 ^ number >> 63


@inlined
def _unfold_sign(code: int) -> int:
    return int(np.int64(np.uint64(code) >> np.uint64(1))) ^ -(code & 1)
