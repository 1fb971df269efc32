"""Validation runs ahead of scoring in a batch. A diagnosis must not see that, or its result would
depend on the batch size."""

from monitor.model.arrays import Codes, Floats, Singles, copy_records
from monitor.validation.validator import Validator


class Rewinder:
    """Validates whole hops of `values` and `cells`, which begin at `first_row`."""

    def __init__(
        self, validator: Validator, values: Floats, cells: Codes, first_row: int, hop: int
    ) -> None:
        self._validator, self._values, self._cells, self._hop = validator, values, cells, hop
        self._first_row = self._row = self._last_row = first_row
        # A single hop is never rewound.
        self._initial_records = copy_records(validator.records) if len(values) > hop else None

    def validate_batch(self) -> tuple[Singles, bool]:
        """Return the result of `Validator.validate_rows`."""
        features, has_changed = self._validator.validate_rows(
            self._values, self._cells, self._first_row, self._hop
        )
        self._row = self._last_row = self._first_row + len(features)
        return features, has_changed

    def seek_row(self, row: int) -> None:
        """Set the validator to its state at `row`. Successive rows must not decrease."""
        if row < self._row and self._initial_records is not None:
            self._validator.records = copy_records(self._initial_records)
            self._row = self._first_row
        while self._row < row:
            rows = slice(self._row - self._first_row, row - self._first_row)
            values, cells = self._values[rows], self._cells[rows]
            self._row += len(self._validator.validate_rows(values, cells, self._row, self._hop)[0])

    def finish_batch(self) -> None:
        """Return the validator to the last row that `validate_batch` has covered."""
        self.seek_row(self._last_row)
