"""Fast paths for the numbers and ISO 8601 times in a tree. Other spellings fall through."""

import math

import numpy as np

from monitor.decode.swar import count_digits, parse_leading_digits
from monitor.decode.times import NO_TIME
from monitor.decode.tree import END, FLOAT, KIND, START, TEXT, Nodes, Tree, Words, to_int64
from monitor.model.arrays import Codes, Flags, Floats, Ints, inlined, kernel
from monitor.model.bits import count_leading_zeros

ZERO, PLUS, MINUS, DOT, COLON, SPACE, LETTER_E, LETTER_T, LETTER_Z = b"0+-.: etz"
LOWER_CASE = 0x20
MAX_SCALAR_BYTES = 48
MAX_DIGITS = 19
MAX_EXACT_DIGITS = 10**15
INTEGER_POWERS = 10 ** np.arange(9, dtype=np.uint64)
EXACT_POWERS = np.array([float(10**power) for power in range(23)])
POWER_RANGE = 64
DAYS_IN_MONTH = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
DAYS_BEFORE_MONTH = np.cumsum(DAYS_IN_MONTH) - DAYS_IN_MONTH


def _split_power_of_ten(power: int) -> tuple[int, int]:
    """10**power as a 64-bit mantissa, rounded down, and a power of two."""
    scaled = (10 ** (power + POWER_RANGE) << 512) // 10**POWER_RANGE
    excess = scaled.bit_length() - 64
    return scaled >> excess, excess - 512


_POWERS = [_split_power_of_ten(power) for power in range(-POWER_RANGE, POWER_RANGE + 1)]
MANTISSAS = np.array([mantissa for mantissa, _ in _POWERS], np.uint64)
SCALES = np.array([2.0 ** (exponent + 64) for _, exponent in _POWERS])
INVERSE_POWERS_OF_TWO = 0.5 ** np.arange(64)


@inlined
def _scale_by_power_of_ten(digits: np.uint64, power: int) -> float:
    """digits * 10**power, correctly rounded, or NaN where 64 bits cannot decide the rounding.

    Short numbers use Clinger's fast path, and long ones the first step of Eisel-Lemire.
    """
    u = np.uint64
    if power == 0:
        return float(digits)
    if digits < u(MAX_EXACT_DIGITS) and abs(power) < len(EXACT_POWERS):
        if power < 0:
            return float(to_int64(digits) / EXACT_POWERS[-power])
        return float(to_int64(digits) * EXACT_POWERS[power])
    if digits == 0 or abs(power) > POWER_RANGE:
        return math.nan
    shift = u(count_leading_zeros(digits))
    digits <<= shift
    mantissa, half, low = MANTISSAS[u(power + POWER_RANGE)], u(32), u(0xFFFFFFFF)
    cross_product = (digits >> half) * (mantissa & low) + (
        (digits & low) * (mantissa & low) >> half
    )
    carry = (digits & low) * (mantissa >> half) + (cross_product & low)
    top = (digits >> half) * (mantissa >> half) + (cross_product >> half) + (carry >> half)
    # The true product lies between these two, whose odd last bits stand for a fraction.
    low_product = digits * mantissa
    lower_bound, upper_bound = float(top | u(1)), float((top + u(low_product > ~digits)) | u(1))
    if lower_bound != upper_bound or low_product == 0:
        return math.nan
    return float(lower_bound * SCALES[u(power + POWER_RANGE)] * INVERSE_POWERS_OF_TWO[shift])


@inlined
def parse_digits(words: Words, offset: int, end: int, number: np.uint64) -> tuple[np.uint64, int]:
    """Append the digits from `offset` on to `number`. Return it, and the offset after them."""
    u, count = np.uint64, 8
    while count == 8:
        word = words[u(offset)]
        count = min(count_digits(word), end - offset)
        if count > 0:
            number = number * INTEGER_POWERS[u(count)] + u(parse_leading_digits(word, count))
            offset += count
    return number, offset


@inlined
def parse_number(text: Codes, words: Words, offset: int, end: int) -> float:
    u = np.uint64
    negative = text[u(offset)] == MINUS
    first = offset + negative
    if 2 <= end - first <= 8:  # The usual reading: a few digits around a point, in one word.
        word, count = words[u(first)], end - first - 1
        point = min(count_digits(word), count)
        mask = (u(1) << u(8 * point)) - u(1)
        joined = word & mask | word >> u(8) & ~mask
        if text[u(first + point)] == DOT and count_digits(joined) >= count:
            value = float(parse_leading_digits(joined, count) / EXACT_POWERS[u(count - point)])
            return -value if negative else value
    digits, offset = parse_digits(words, first, end, u(0))
    count, power = offset - first, 0
    if offset < end and text[u(offset)] == DOT:
        point = offset + 1
        digits, offset = parse_digits(words, point, end, digits)
        count, power = count + offset - point, point - offset
    while count > MAX_DIGITS and (text[first] == ZERO or text[first] == DOT):
        count, first = count - (text[first] == ZERO), first + 1
    if 2 <= end - offset <= 5 and text[offset] | LOWER_CASE == LETTER_E:
        sign = text[offset + 1]
        offset += 2 if sign in (PLUS, MINUS) and end - offset > 2 else 1
        exponent, offset = parse_digits(words, offset, end, u(0))
        power += -to_int64(exponent) if sign == MINUS else to_int64(exponent)
    if offset < end or not 0 < count <= MAX_DIGITS:
        return math.nan
    value = _scale_by_power_of_ten(digits, power)
    return -value if negative else value


def parse_numbers(tree: Tree, nodes: Ints) -> Floats:
    """Return the finite number in each node. NaN means that the fast path cannot parse it."""
    values = np.empty(len(nodes))
    _parse_number_nodes(tree.text, tree.words, tree.nodes, tree.numbers, nodes, values)
    return values


@kernel
def _parse_number_nodes(
    text: Codes, words: Words, nodes: Nodes, numbers: Ints, node_indices: Ints, values: Floats
) -> None:
    for index in range(len(node_indices)):
        value = math.nan
        if index and node_indices[index] == node_indices[index - 1]:
            value = values[index - 1]
        elif node_indices[index] >= 0:
            node = np.uint64(node_indices[index])
            start, end = to_int64(nodes[node, START]), to_int64(nodes[node, END])
            if nodes[node, KIND] == TEXT and 0 < end - start <= MAX_SCALAR_BYTES:
                value = parse_number(text, words, start, end)
            elif nodes[node, KIND] >= FLOAT:
                bits = np.int64(numbers[node])
                value = float(bits.view(np.float64) if nodes[node, KIND] == FLOAT else bits)
                value = value if math.isfinite(value) else math.nan
        values[index] = value


@inlined
def _parse_two_digits(text: Codes, offset: int) -> int:
    """Return their value, or a number too large for any part of a time."""
    tens = to_int64(text[np.uint64(offset)]) - ZERO
    ones = to_int64(text[np.uint64(offset + 1)]) - ZERO
    return int(tens * 10 + ones) if 0 <= tens < 10 and 0 <= ones < 10 else 10_000


@kernel
def read_iso_times(
    text: Codes, nodes: Nodes, node_indices: Ints, times: Ints, local: Flags
) -> None:
    """Replace each NO_TIME whose node has the form 2026-03-04T09:15:30[.25][Z|+01:00]."""
    for index in range(len(node_indices)):
        node = node_indices[index]
        if node < 0 or times[index] != NO_TIME or nodes[node, KIND] != TEXT:
            continue
        offset, end = to_int64(nodes[node, START]), to_int64(nodes[node, END])
        if not (
            19 <= end - offset <= MAX_SCALAR_BYTES
            and text[offset + 4] == text[offset + 7] == MINUS
            and (text[offset + 10] | LOWER_CASE == LETTER_T or text[offset + 10] == SPACE)
            and text[offset + 13] == text[offset + 16] == COLON
        ):
            continue
        year = _parse_two_digits(text, offset) * 100 + _parse_two_digits(text, offset + 2)
        month, day = _parse_two_digits(text, offset + 5), _parse_two_digits(text, offset + 8)
        hour, minute = _parse_two_digits(text, offset + 11), _parse_two_digits(text, offset + 14)
        second, leap = _parse_two_digits(text, offset + 17), year % 4 == 0
        if not (
            1971 <= year < 2100 and 1 <= month <= 12 and hour < 24 and max(minute, second) < 60
        ):
            continue
        if not 1 <= day <= DAYS_IN_MONTH[month - 1] + (leap and month == 2):
            continue
        days = (year - 1970) * 365 + (year - 1969) // 4 + DAYS_BEFORE_MONTH[month - 1] + day - 1
        minutes = ((days + (leap and month > 2)) * 24 + hour) * 60 + minute
        offset, microseconds, digit_scale = offset + 19, 0, 100_000
        if offset + 1 < end and text[offset] == DOT and 0 <= text[offset + 1] - ZERO < 10:
            offset += 1
            while offset < end and 0 <= text[offset] - ZERO < 10:
                microseconds += (to_int64(text[offset]) - ZERO) * digit_scale
                offset, digit_scale = offset + 1, digit_scale // 10
        if (
            end - offset == 6
            and (text[offset] == PLUS or text[offset] == MINUS)
            and text[offset + 3] == COLON
        ):
            zone = _parse_two_digits(text, offset + 1) * 60 + _parse_two_digits(text, offset + 4)
            if zone >= 24 * 60:
                continue
            minutes += zone if text[offset] == MINUS else -zone
        elif offset < end and not (end - offset == 1 and text[offset] | LOWER_CASE == LETTER_Z):
            continue
        times[index] = (minutes * 60 + second) * 1_000_000 + microseconds
        local[index] = offset == end
