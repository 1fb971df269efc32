"""Moves per-channel data between two sets of channels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.model.arrays import Ints


def find_origins(old: Sequence[str], new: Sequence[str]) -> Ints:
    """Return the index in `old` of each name in `new`, or -1."""
    indexes = {name: index for index, name in enumerate(old)}
    return np.array([indexes.get(name, -1) for name in new], np.int64)


def reindex_table(table: NDArray[Any], origins: Ints, fill: Any) -> NDArray[Any]:
    """Return a copy whose last axis follows `origins`, with `fill` where the origin is -1."""
    result = np.full((*table.shape[:-1], len(origins)), fill, table.dtype)
    result[..., origins >= 0] = table[..., origins[origins >= 0]]
    return result
