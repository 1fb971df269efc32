"""Row intervals that are masked or shifted when stored blocks are read.

The stores are never rewritten, so a correction applies to all time scales and can be undone.
"""

import numpy as np

from monitor.model.arrays import Ints, Records, Singles, concatenate_records, kernel

OPEN = 2**62  # The `stop` of an interval that has not ended.
MASK = np.nan  # The `shift` that removes values.
MIN_MASKED_SHARE = 0.1  # A block with fewer masked rows keeps its mean.
CORRECTION = np.dtype([("column", "i8"), ("start", "i8"), ("stop", "i8"), ("shift", "f8")])


def join_tables(first: Records, *others: Records) -> Records:
    """Concatenate tables of corrections, without a copy if the others are empty."""
    if not any(map(len, others)):
        return first
    return concatenate_records([first, *others])


@kernel
def apply_corrections(values: Singles, edges: Ints, corrections: Records) -> None:
    """Correct `values[column, block]` in place. Block b holds rows edges[b] to edges[b + 1]."""
    first_row, stop_row = edges[0], edges[-1]
    for correction in corrections:
        if correction.stop <= first_row or correction.start >= stop_row:
            continue
        first = max(np.searchsorted(edges, correction.start, "right") - 1, 0)
        last = min(np.searchsorted(edges, correction.stop), values.shape[1])
        for block in range(first, last):
            overlap = min(edges[block + 1], correction.stop) - max(edges[block], correction.start)
            share = overlap / (edges[block + 1] - edges[block])
            if share >= MIN_MASKED_SHARE:
                values[correction.column, block] += correction.shift * share
