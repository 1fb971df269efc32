"""A bounded sample of a recording of any length."""

from monitor.model.columns import find_origins
from monitor.windows.history import RowBlock

MAX_ROWS = 50_000  # The sample goes into every checkpoint.
SEGMENT_ROWS = 500  # Consecutive rows stay together, for the detectors that use earlier rows.


class RowSample:
    """Keeps every n-th segment of rows, and doubles n whenever that exceeds MAX_ROWS."""

    def __init__(self) -> None:
        self.row_count = 0  # The rows of the whole recording.
        self._stride = 1
        # Each part is stored with its segment index and its channels.
        self._parts: list[tuple[int, tuple[str, ...], RowBlock]] = []

    def add(self, channels: tuple[str, ...], rows: RowBlock) -> None:
        while len(rows):
            segment, offset = divmod(self.row_count, SEGMENT_ROWS)
            part, rows = rows[: SEGMENT_ROWS - offset], rows[SEGMENT_ROWS - offset :]
            self.row_count += len(part)
            if segment * SEGMENT_ROWS >= self._stride * MAX_ROWS:
                self._stride *= 2
                self._parts = [entry for entry in self._parts if not entry[0] % self._stride]
            if not segment % self._stride:
                self._parts.append((segment, channels, RowBlock.concatenate([part])))

    def get_rows(self, channels: tuple[str, ...]) -> RowBlock:
        parts = (
            rows.reindex_channels(find_origins(names, channels)) for _, names, rows in self._parts
        )
        sample = RowBlock.concatenate(list(parts))
        sample.joined[::SEGMENT_ROWS] &= self._stride == 1
        return sample
