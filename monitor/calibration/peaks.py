"""The highest live scores of the whole history, which outlast the blocks that gave them."""

import numpy as np

from monitor.model.arrays import Flags, Floats, Ints, Records, Singles
from monitor.model.columns import reindex_table
from monitor.model.state import State, Stateful
from monitor.model.times import DAY

HALF_LIFE = 365 * DAY


class PeakMemory(Stateful):
    """Tables are [statistic, column]. Scores stay pending until a fault would be detected."""

    SAVED = ("peaks", "pending", "pending_rows", "withheld")

    def __init__(self, statistic_count: int, column_count: int, row: int) -> None:
        self.peaks = np.zeros((statistic_count, column_count), np.float32)
        # Indexed by interval, the open one last.
        self.pending = np.zeros((1, *self.peaks.shape), np.float32)
        # The peaks during active faults. It is replaced, and never changed in place.
        self.withheld = _share_if_zero(self.peaks)
        self.pending_rows = np.array([row])  # Where each interval starts.

    def raise_peaks(self, scores: Floats | Singles) -> None:
        np.fmax(self.peaks, scores, out=self.peaks, casting="same_kind")

    def discard_pending(self, columns: Flags | Ints) -> None:
        self.pending[..., columns] = 0
        self._clear_withheld(columns)

    def learn_withheld(self, columns: Flags) -> None:
        if np.count_nonzero(columns):
            self.raise_peaks(self.withheld * columns)
            self._clear_withheld(columns)

    def end_fault(self, column: int, factor: float) -> None:
        """Learn a fault's scores times `factor`, which is 0 unless it was resolved as normal."""
        scores = np.maximum(self.withheld[:, column], self.pending[..., column].max(0))
        self.peaks[:, column] = np.maximum(self.peaks[:, column], factor * scores)
        self.discard_pending(np.array([column]))

    def reset_columns(self, columns: Flags | Ints) -> None:
        self.peaks[:, columns] = 0
        self.discard_pending(columns)

    def start_interval(
        self,
        row: int,
        trusted_row: int,
        masks: Records,
        is_held: Flags,
        guard_rows: int,
        period: float,
    ) -> None:
        """Start an interval at `row`, and learn those that ended by `trusted_row`.

        A column is not learned from an interval that starts within `guard_rows` after its mask. The
        scores of an active fault, and of the columns `is_held`, are withheld.
        """
        edges = np.append(self.pending_rows, row)
        count = int(edges[1:].searchsorted(trusted_row, "right"))
        for start, stop, scores in zip(edges[:count], edges[1:], self.pending, strict=False):
            overlapping = masks[(masks["start"] < stop) & (masks["stop"] > start - guard_rows)]
            if len(overlapping) or np.count_nonzero(is_held):
                is_active = is_held.copy()
                is_active[overlapping["column"][overlapping["stop"] > row]] = True
                self.withheld = _share_if_zero(np.maximum(self.withheld, scores * is_active))
                scores[:, overlapping["column"]] = scores[:, is_held] = 0
            self.peaks = np.maximum(
                self.peaks * 0.5 ** float((stop - start) * period / HALF_LIFE), scores
            )
        self.pending = np.concatenate([self.pending[count:], np.zeros_like(self.pending[:1])])
        self.pending_rows = edges[count:]

    def reindex_columns(self, origins: Ints) -> None:
        for name in ("peaks", "pending", "withheld"):
            setattr(self, name, reindex_table(getattr(self, name), origins, 0))

    def restore(self, state: State) -> None:
        super().restore(state)
        self.withheld = _share_if_zero(self.withheld)

    def _clear_withheld(self, columns: Flags | Ints) -> None:
        withheld = self.withheld.copy()
        withheld[:, columns] = 0
        self.withheld = _share_if_zero(withheld)


def _share_if_zero(table: Singles) -> Singles:
    """Most such tables in a fleet are zero, which a broadcast view holds in no memory."""
    return table if np.count_nonzero(table) else np.broadcast_to(np.float32(0), table.shape)
