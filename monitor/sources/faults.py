"""Sensor fault models, for the simulator and for injection into recordings."""

from dataclasses import dataclass
from typing import Literal, Self, get_args

import numpy as np

from monitor.model.arrays import Floats
from monitor.sources.noise import hash_normal

FaultKind = Literal[
    "frozen", "unplugged", "swapped", "inverted", "noisy", "offset", "gain", "drift", "spike"
]
FAULT_KINDS: tuple[FaultKind, ...] = get_args(FaultKind)


@dataclass(frozen=True, slots=True)
class Fault:
    kind: FaultKind
    channel: str
    start: int  # The first faulty row.
    rows: int = 600  # Until the repair. A spike always lasts one row.
    partner: str | None = None  # The other channel of a `swapped` fault.
    size: float = 1.0  # Scales the error; a negative size reverses an offset, drift or spike.

    def __post_init__(self) -> None:
        if (self.kind == "swapped") != (self.partner is not None):
            raise ValueError("partner is required for kind 'swapped', and invalid otherwise")

    @property
    def stop(self) -> int:
        return self.start + (1 if self.kind == "spike" else self.rows)

    @property
    def faulty_channels(self) -> tuple[str, ...]:
        return (self.channel,) if self.partner is None else (self.channel, self.partner)


@dataclass(frozen=True, slots=True)
class Baseline:
    """Each channel's statistics before a fault. Errors are scaled by `spread`."""

    mean: Floats
    spread: Floats
    last: Floats

    @classmethod
    def from_healthy_rows(cls, healthy: Floats) -> Self:
        masked = np.ma.masked_invalid(healthy)
        latest = len(healthy) - 1 - np.isfinite(healthy)[::-1].argmax(0)
        last = healthy[latest, np.arange(healthy.shape[1])]
        return cls(masked.mean(0).filled(np.nan), masked.std(0).filled(np.nan), last)


def inject_fault(
    fault: Fault, names: tuple[str, ...], table: Floats, baseline: Baseline, first_row: int = 0
) -> None:
    """Apply `fault` in place to `table`, whose rows are numbered from `first_row`."""
    rows = np.arange(max(fault.start, first_row), min(fault.stop, first_row + len(table)))
    indexes, column = rows - first_row, names.index(fault.channel)
    true_values, mean, spread = (
        table[indexes, column],
        baseline.mean[column],
        baseline.spread[column],
    )
    error = fault.size * spread
    match fault.kind:
        case "frozen":
            readings = np.full(len(rows), baseline.last[column])
        case "unplugged":  # A floating input.
            readings = mean + 0.3 * error * hash_normal(column, rows)
        case "swapped":  # Each input is still scaled to its own range.
            other = names.index(fault.partner or "")
            ratio = spread / baseline.spread[other]
            readings = mean + (table[indexes, other] - baseline.mean[other]) * ratio
            table[indexes, other] = baseline.mean[other] + (true_values - mean) / ratio
        case "inverted":
            readings = 2 * mean - true_values
        case "noisy":
            readings = true_values + 0.7 * error * hash_normal(column, rows)
        case "offset":
            readings = true_values + 1.5 * error
        case "gain":
            readings = mean + 2**fault.size * (true_values - mean)
        case "drift":
            readings = true_values + 3 * error * (rows - fault.start + 1) / fault.rows
        case "spike":
            readings = true_values + 8 * error
    table[indexes, column] = np.where(np.isnan(true_values), np.nan, readings)
