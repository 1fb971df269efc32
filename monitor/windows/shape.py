"""The window lengths, in rows."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from monitor.config.scoring import WindowSettings

MIN_WINDOW_ROWS = 3
MIN_LOOKBACK_ROWS = 40
MAX_UPDATE_LOOKBACKS = 3  # The longest model update interval, in lookbacks.


@dataclass(frozen=True)
class Shape:
    test: int
    reference: int
    hop: int

    @classmethod
    def from_settings(cls, settings: WindowSettings, period: int) -> Self:
        test = max(settings.test.to_rows(period), MIN_WINDOW_ROWS)
        reference = max(settings.reference.to_rows(period), test)
        return cls(test, reference, min(max(settings.hop.to_rows(period), 1), test))

    @cached_property
    def lookback(self) -> int:
        """The rows that a sensor detector reads: at least the test window, in whole hops."""
        return self.count_hops(max(self.test, MIN_LOOKBACK_ROWS, 2 * self.hop)) * self.hop

    @cached_property
    def depth(self) -> int:
        """The rows that an asset keeps."""
        return max(
            self.reference + self.test + self.hop, (MAX_UPDATE_LOOKBACKS + 2) * self.lookback
        )

    def count_hops(self, rows: float) -> int:
        """Return the number of hops that cover `rows` rows."""
        return math.ceil(rows / self.hop)
