"""Compresses a chunk of rows without loss, apart from the sign of a zero.

Each column becomes integers. Related channels move together, so the differences of a column's
integers are predicted as a multiple of those of a reference: an earlier column, or a slope.

A chunk is its length in words, then for each column: its factor's index, whether it has a NaN and
if so their mask, its first integer, the distance to its reference, the multiple, and the errors of
the prediction as Rice codes.
"""

from collections.abc import Sequence

import numpy as np

from monitor.model.arrays import Floats, Ints, Singles, inlined, kernel
from monitor.storage.bitstream import (
    Words,
    read_bits,
    read_number,
    read_rice_codes,
    write_bits,
    write_number,
    write_rice_codes,
)
from monitor.storage.integers import CHUNK_ROWS, convert_to_integers, convert_to_values

DIFFERENCE_COUNT = CHUNK_ROWS - 1
FACTOR_BITS, DISTANCE_BITS, FRACTION_BITS = 8, 6, 5  # A multiple is a fixed-point number.
WINDOW_COLUMNS = 1 << DISTANCE_BITS  # A column and its possible references.
SLOPE = 0  # In place of a distance.
MAX_MULTIPLE = 2.0**52
MIN_REFERENCE_GAIN = 1.25  # A smaller ratio of squared errors does not repay the multiple's bits.
MAX_COLUMN_WORDS = CHUNK_ROWS + 6


def pack_chunk(table: Floats) -> bytes:
    """`table[row, column]` has CHUNK_ROWS rows."""
    return _pack_columns(table).tobytes()


def unpack_chunks(chunks: Sequence[bytes], column_count: int) -> Floats:
    """Return the first `column_count` columns of consecutive chunks, as [row, column]."""
    table = np.empty((len(chunks) * CHUNK_ROWS, column_count))
    _unpack_columns(np.frombuffer(b"".join(chunks), np.uint64), table)
    return table


@kernel
def _pack_columns(table: Floats) -> Words:
    words, position = np.zeros(table.shape[1] * MAX_COLUMN_WORDS + 3, np.uint64), 64
    values, integers = np.empty(CHUNK_ROWS), np.empty(CHUNK_ROWS, np.int64)
    patterns, errors = values.view(np.int64), np.empty(DIFFERENCE_COUNT, np.int64)
    differences = _create_differences()
    directions = np.empty((WINDOW_COLUMNS, CHUNK_ROWS), np.float32)
    for column in range(table.shape[1]):
        for row in range(CHUNK_ROWS):
            values[row] = table[row, column]
        factor_index, nan_mask = convert_to_integers(values, patterns, integers)
        own = column % WINDOW_COLUMNS
        for row in range(DIFFERENCE_COUNT):
            differences[own, row] = integers[row + 1] - integers[row]
        distance, multiple = _select_reference(differences, directions, column)
        reference = _get_reference_index(column, distance)
        for row in range(DIFFERENCE_COUNT):
            errors[row] = differences[own, row] - _predict_difference(
                differences[reference, row], multiple
            )
        position = write_bits(words, position, factor_index, FACTOR_BITS)
        position = write_bits(words, position, int(nan_mask != 0), 1)
        position = write_bits(words, position, nan_mask, CHUNK_ROWS if nan_mask else 0)
        position = write_number(words, position, integers[0])
        position = write_bits(words, position, distance, DISTANCE_BITS)
        position = write_number(words, position, multiple)
        position = write_rice_codes(words, position, errors)
    word_count = position // 64 + 2
    words[0] = word_count
    return words[:word_count]


@kernel
def _unpack_columns(words: Words, table: Floats) -> None:
    values, integers = np.empty(CHUNK_ROWS), np.empty(CHUNK_ROWS, np.int64)
    differences, errors = _create_differences(), np.empty(DIFFERENCE_COUNT, np.int64)
    first_word = 0
    for first_row in range(0, len(table), CHUNK_ROWS):
        position, rows = 64 * (first_word + 1), table[first_row : first_row + CHUNK_ROWS]
        for column in range(table.shape[1]):
            position, factor_index = read_bits(words, position, FACTOR_BITS)
            position, has_nan = read_bits(words, position, 1)
            position, nan_mask = read_bits(words, position, CHUNK_ROWS * has_nan)
            position, integer = read_number(words, position)
            position, distance = read_bits(words, position, DISTANCE_BITS)
            position, multiple = read_number(words, position)
            position = read_rice_codes(words, position, errors)
            own, reference = column % WINDOW_COLUMNS, _get_reference_index(column, distance)
            integers[0] = integer
            for row in range(DIFFERENCE_COUNT):
                difference = errors[row] + _predict_difference(
                    differences[reference, row], multiple
                )
                integer += difference
                differences[own, row], integers[row + 1] = difference, integer
            convert_to_values(integers, factor_index, nan_mask, values)
            for row in range(CHUNK_ROWS):
                rows[row, column] = values[row]
        first_word += int(np.int64(words[first_word]))


@kernel
def _create_differences() -> Ints:
    """Return a ring of differences[column, row], followed by the reference for a slope."""
    differences = np.empty((WINDOW_COLUMNS + 1, DIFFERENCE_COUNT), np.int64)
    differences[WINDOW_COLUMNS] = 1 << FRACTION_BITS
    return differences


@inlined
def _get_reference_index(column: int, distance: int) -> np.uint64:
    return np.uint64(WINDOW_COLUMNS if distance == SLOPE else (column - distance) % WINDOW_COLUMNS)


@inlined
def _predict_difference(difference: int, multiple: int) -> int:
    """An overflow is harmless: packing and unpacking wrap around in the same way."""
    return difference * multiple >> FRACTION_BITS


@kernel
def _select_reference(differences: Ints, directions: Singles, column: int) -> tuple[int, int]:
    """Return the distance and the multiple of the reference with the least squared error.

    `directions` is a ring like `differences`, of unit vectors. The column's own is added to it.
    """
    own, total, squares = column % WINDOW_COLUMNS, 0.0, 0.0
    for row in range(DIFFERENCE_COUNT):
        total += differences[own, row]
        squares += float(differences[own, row]) ** 2
    scale = 1 / np.sqrt(squares) if squares else 0.0
    for row in range(CHUNK_ROWS):  # The last element only completes a SIMD vector.
        directions[own, row] = differences[own, row] * scale if row < DIFFERENCE_COUNT else 0
    if not squares:
        return SLOPE, 0
    best_distance, best_share = SLOPE, total**2 / (squares * DIFFERENCE_COUNT)
    best_share = 1 - (1 - best_share) / MIN_REFERENCE_GAIN + 1e-5
    for distance in range(1, min(column + 1, WINDOW_COLUMNS)):
        reference, cosine = _get_reference_index(column, distance), np.float32(0)
        for row in range(CHUNK_ROWS):
            cosine += directions[own, row] * directions[reference, row]
        if cosine**2 > best_share:
            best_distance, best_share = distance, float(cosine**2)
    product = reference_squares = 0.0
    for row in range(DIFFERENCE_COUNT):
        difference = float(differences[_get_reference_index(column, best_distance), row])
        product += difference * differences[own, row]
        reference_squares += difference**2
    multiple = np.rint(product / reference_squares * (1 << FRACTION_BITS))
    return best_distance, int(multiple) if abs(multiple) < MAX_MULTIPLE else 0
