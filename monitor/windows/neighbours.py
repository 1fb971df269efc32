"""Finds each channel's most correlated channels.

A candidate's key is its r^2, with its index in the lowest bits of the mantissa. A chain of maxima
and minima then keeps the best keys of eight channels at once. A key that is not positive is no
neighbour.
"""

from typing import NamedTuple

import numpy as np

from monitor.model.arrays import Flags, Floats, Ints, inlined, jitable, kernel
from monitor.model.bits import count_leading_zeros
from monitor.model.lanes import (
    WIDTH,
    broadcast,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    to_bitmask,
    transpose_rows,
    where,
)
from monitor.windows.moments import RowRange, Window
from monitor.windows.pairs import MIN_SQUARE, fill_squares

NO_NEIGHBOUR = -1
SIGN_BIT = -(2**63)
ROWS = tuple(range(WIDTH))
DIAGONAL_PENALTY = -2 * np.eye(WIDTH)


class Ranking(NamedTuple):
    """Buffers for `rank_neighbours`."""

    keys: Floats  # [rank, padded channel], best first.
    key_bits: Ints  # A view of `keys`.
    # [padded channel]: the bits that a candidate adds to its key. The last is the mask of r^2.
    tags: Floats
    tag_bits: Ints
    tiles: Floats  # [side, i, j]


@kernel
def create_ranking(rank_count: int, width: int) -> Ranking:
    keys, tags = np.empty((rank_count, width)), np.empty(width + 1)
    tags.view(np.int64)[width] = -1 << 64 - count_leading_zeros(width - 1)
    return Ranking(
        keys, keys.view(np.int64), tags, tags.view(np.int64), np.empty((2, WIDTH, WIDTH))
    )


@jitable
def rank_neighbours(
    window: Window, row_range: RowRange, usable: Flags, ranking: Ranking,
    partners: Ints, strengths: Floats,
) -> None:  # fmt: skip
    """Fill partners[rank, channel] and their |r|, best first; on a tie, the lower index."""
    keys, _, _, tag_bits, tiles = ranking
    width, tile, transposed = keys.shape[1], tiles[0], tiles[1]
    index_mask = ~tag_bits[width]
    for channel in range(width):
        is_usable = channel < len(usable) and usable[channel]
        tag_bits[channel] = index_mask - channel if is_usable else SIGN_BIT
    for rank in range(len(keys)):
        for first in range(0, width, WIDTH):
            store(keys, (rank, first), broadcast(0.0))
    for upper in range(width // WIDTH):
        for lower in range(upper + 1):
            fill_squares(window, row_range, upper, lower, tile)
            if upper == lower:
                for row in range(WIDTH):
                    penalties = load(DIAGONAL_PENALTY, (row, 0))
                    store(tile, (row, 0), load(tile, (row, 0)) + penalties)
            elif _has_column_candidate(tile, keys[-1], upper * WIDTH):
                transpose_rows(tile, ROWS, 0, transposed, 0)
                _insert_candidates(ranking, transposed, lower * WIDTH, upper * WIDTH)
            if _has_row_candidate(tile, keys[-1], lower * WIDTH):
                _insert_candidates(ranking, tile, upper * WIDTH, lower * WIDTH)
    _decode_keys(ranking, usable, partners, strengths)


@inlined
def _has_row_candidate(tile: Floats, last_keys: Floats, first: int) -> bool:
    """Return whether any row of `tile` may enter the keys of the panel that starts at `first`."""
    highest = load(tile, (0, 0))
    for row in range(1, WIDTH):
        highest = maximum(highest, load(tile, (row, 0)))
    return bool(to_bitmask(highest < load(last_keys, (first,))) != 255)


@inlined
def _has_column_candidate(tile: Floats, last_keys: Floats, first: int) -> bool:
    """Like `_has_row_candidate`, for the transpose of `tile`."""
    excess = load(tile, (0, 0)) - broadcast(last_keys[np.uint64(first)])
    for row in range(1, WIDTH):
        own = load(tile, (row, 0)) - broadcast(last_keys[np.uint64(first + row)])
        excess = maximum(excess, own)
    return bool(to_bitmask(excess < broadcast(0.0)) != 255)


@inlined
def _insert_candidates(ranking: Ranking, squares: Floats, first_candidate: int, first: int) -> None:
    """Merge squares[candidate, lane] into the keys of the panel that starts at `first`."""
    keys, tags = ranking.keys, ranking.tags[first_candidate:]
    mask = broadcast(tags[-1])
    for row in range(0, WIDTH, 4):
        a = load(squares, (row, 0)) & mask | broadcast(tags[row])
        b = load(squares, (row + 1, 0)) & mask | broadcast(tags[row + 1])
        c = load(squares, (row + 2, 0)) & mask | broadcast(tags[row + 2])
        d = load(squares, (row + 3, 0)) & mask | broadcast(tags[row + 3])
        for rank in range(len(keys)):
            best = load(keys, (rank, first))
            best, a = maximum(best, a), minimum(best, a)
            best, b = maximum(best, b), minimum(best, b)
            best, c = maximum(best, c), minimum(best, c)
            best, d = maximum(best, d), minimum(best, d)
            store(keys, (rank, first), best)


@inlined
def _decode_keys(ranking: Ranking, usable: Flags, partners: Ints, strengths: Floats) -> None:
    keys, key_bits, tags, tag_bits, _ = ranking
    for rank in range(len(keys)):
        for channel in range(len(usable)):
            bits = key_bits[rank, channel]
            partners[rank, channel] = (
                ~(bits | tag_bits[-1]) if (bits > 0) & usable[channel] else NO_NEIGHBOUR
            )
        for first in range(0, keys.shape[1], WIDTH):
            squares = load(keys, (rank, first)) & broadcast(tags[-1])
            strength = sqrt(minimum(squares, broadcast(1.0)))
            is_zero = squares < broadcast(2 * MIN_SQUARE)
            store(strengths, (rank, first), where(is_zero, broadcast(0.0), strength))
