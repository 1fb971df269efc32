"""The worklist: each sensor's measured condition, ranked by priority."""

import csv
import io
from collections.abc import Iterable
from datetime import datetime
from typing import Literal, get_args

from msgspec import Struct, to_builtins

# In descending priority.
SensorStatus = Literal["alerting", "accepted", "deviating", "unchecked", "ok"]
STATUSES: tuple[SensorStatus, ...] = get_args(SensorStatus)
MIN_PEER_DEVIATION = 0.03
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n")


class WorklistEntry(Struct, frozen=True, kw_only=True):
    """None is unknown. Biases are observed minus expected, in the channel's unit."""

    asset: str
    channel: str
    status: SensorStatus
    kind: str | None = None  # The kind of the active alert.
    unit: str = ""  # From `channels.map`.
    bias: float | None = None  # Includes `accepted_bias`.
    bias_uncertainty: float | None = None
    accepted_bias: float = 0.0
    trend_per_day: float | None = None
    gain_error: float | None = None  # A fraction.
    peer_deviation: float | None = None
    hours_invalid: float = 0.0
    hours_flat: float = 0.0
    hours_missing: float = 0.0
    last_calibration: datetime | None = None
    note: str = ""  # The note of the last calibration.

    @property
    def bias_z_score(self) -> float:
        return abs(self.bias or 0) / self.bias_uncertainty if self.bias_uncertainty else 0.0

    @property
    def peer_priority(self) -> float:
        deviation = self.peer_deviation or 0.0
        is_relevant = self.status != "ok" and abs(deviation) >= MIN_PEER_DEVIATION
        return compute_peer_priority(deviation) if is_relevant else 0.0


def compute_peer_priority(deviation: float) -> float:
    """Return the size of a peer deviation, with a deficit counted double."""
    return max(deviation, -2 * deviation)


def rank_entries(entries: Iterable[WorklistEntry]) -> list[WorklistEntry]:
    """Return the worst first: by status, peer deviation, and bias over its uncertainty."""
    return sorted(
        entries,
        key=lambda entry: (
            STATUSES.index(entry.status),
            -entry.peer_priority,
            -entry.bias_z_score,
            entry.peer_deviation or 0.0,
            entry.asset,
            entry.channel,
        ),
    )


def format_worklist_csv(entries: Iterable[WorklistEntry]) -> str:
    """Text that a spreadsheet would evaluate as a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(WorklistEntry.__struct_fields__)
    for entry in entries:
        writer.writerow(
            f"'{cell}"
            if isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_PREFIXES)
            else cell
            for cell in to_builtins(entry).values()
        )
    return buffer.getvalue()
