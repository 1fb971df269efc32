"""Sums in a fixed order. With BLAS or a running sum, a row's result would vary with its batch."""

import numpy as np

from monitor.model.arrays import Floats, Ints, kernel


def multiply_matrices(rows: Floats, matrix: Floats) -> Floats:
    """Return `rows @ matrix`."""
    result = np.zeros((len(rows), matrix.shape[1]))
    _multiply_matrices(np.ascontiguousarray(rows), np.ascontiguousarray(matrix), result)
    return result


def compute_window_means(table: Floats, ends: Ints, window: int) -> Floats:
    """Return the mean of the `window` rows before each end. NaN and absent rows count as 0."""
    result = np.zeros((len(ends), table.shape[1]))
    _sum_windows(np.ascontiguousarray(table), np.ascontiguousarray(ends), window, result)
    return result / window


def sum_rows(table: Floats) -> Floats:
    return multiply_matrices(table, np.ones((table.shape[1], 1)))[:, 0]


def distribute_scores(scores: Floats, weights: Floats) -> Floats:
    """Split each row's score among its channels, by weight."""
    weights = weights + np.finfo(float).tiny
    return scores[:, None] * (weights / sum_rows(weights)[:, None])


@kernel
def _multiply_matrices(rows: Floats, matrix: Floats, result: Floats) -> None:
    for row in range(rows.shape[0]):
        for inner in range(rows.shape[1]):
            value = rows[row, inner]
            for column in range(matrix.shape[1]):
                result[row, column] += value * matrix[inner, column]


@kernel
def _sum_windows(table: Floats, ends: Ints, window: int, result: Floats) -> None:
    for hop in range(len(ends)):
        for row in range(max(ends[hop] - window, 0), ends[hop]):
            for column in range(table.shape[1]):
                value = table[row, column]
                result[hop, column] += value if value == value else 0.0
