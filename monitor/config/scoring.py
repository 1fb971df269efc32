"""How an asset is scored, and when it alerts."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from monitor.config.types import Section, Span
from monitor.model.detectors import DetectorName


class WindowSettings(Section, frozen=True):
    test: Span = Span(120)
    """The latest rows."""
    reference: Span = Span(2400)
    """The rows before the test window, for the E-score and the process detectors."""
    hop: Span = Span(10)
    """The rows between two scorings."""
    pinned: Path | None = None
    """A healthy recording that assets without state train on, in place of their own history.
    Without an asset column, it serves every asset."""


class EScoreSettings(Section, frozen=True):
    k: Annotated[int, Meta(ge=1, le=64)] = 3
    """Neighbours per channel."""
    perplexity: Annotated[float, Meta(gt=1)] | None = None
    """Fits each channel's sigma; below k + 1."""

    def __post_init__(self) -> None:
        if self.perplexity is not None and self.perplexity >= self.k + 1:
            raise ValueError(f"perplexity must be below k + 1 = {self.k + 1}; lower it or raise k")


class GrubbsSettings(Section, frozen=True):
    alpha: Annotated[float, Meta(gt=0, lt=1)] = 0.05
    sides: Literal[1, 2] = 2


class AlertSettings(Section, frozen=True):
    sensitivity: Annotated[float, Meta(ge=0.1, le=10)] = 1.0
    """Divides every limit: above 1 finds weaker faults and raises more false alerts."""
    sensors: bool = True
    """Whether sensor detectors alert. They are scored either way."""
    detectors: tuple[DetectorName, ...] | None = None
    """If set, only these may alert."""


class RunningCondition(Section, frozen=True):
    channel: str
    above: float | None = None
    below: float | None = None

    def __post_init__(self) -> None:
        if self.above is None and self.below is None:
            raise ValueError("the running condition requires above, below or both")
