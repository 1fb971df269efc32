"""Tests on eight bytes at once in a little-endian word (SWAR), which avoid a branch per byte."""

import numpy as np

from monitor.decode.tree import to_int64
from monitor.model.arrays import inlined
from monitor.model.bits import count_trailing_zeros

ONES = np.uint64(0x0101010101010101)
TOP_BITS, ZEROS, QUOTES, BACKSLASHES, MINUSES = (ONES * np.uint64(byte) for byte in b'\x800"\\-')
ABOVE_NINE = ONES * np.uint64(0x7F - ord("9"))


@inlined
def _count_bytes_before_flag(flags: np.uint64) -> int:
    """Borrows and carries can flag later bytes wrongly, but never the first."""
    return count_trailing_zeros(flags & TOP_BITS) >> 3


@inlined
def count_plain_bytes(word: np.uint64) -> int:
    """Count the bytes before the first quote, backslash or zero."""
    quotes, backslashes = word ^ QUOTES, word ^ BACKSLASHES
    flags = ((quotes - ONES) | (backslashes - ONES) | (word - ONES)) & ~word
    return _count_bytes_before_flag(flags)


@inlined
def count_numeric_bytes(word: np.uint64) -> int:
    """Count the leading bytes that are among `-./0123456789`."""
    return _count_bytes_before_flag((word - MINUSES) | (word + ABOVE_NINE) | word)


@inlined
def count_digits(word: np.uint64) -> int:
    """Count the leading bytes that are digits."""
    return _count_bytes_before_flag((word - ZEROS) | (word + ABOVE_NINE) | word)


@inlined
def parse_leading_digits(word: np.uint64, count: int) -> int:
    """Return the number in the first `count` bytes, which must be 1 to 8 digits."""
    u = np.uint64
    digits = (word - ZEROS) << u(64 - 8 * count)
    digits = (digits * u(10) + (digits >> u(8))) & u(0x00FF00FF00FF00FF)
    digits = (digits * u(100) + (digits >> u(16))) & u(0x0000FFFF0000FFFF)
    return to_int64((digits * u(10_000) + (digits >> u(32))) & u(0xFFFFFFFF))
