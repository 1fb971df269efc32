"""Limits on metric cardinality."""

from typing import Annotated

from msgspec import Meta

from monitor.config.types import Section


class MetricsSettings(Section, frozen=True):
    channels: Annotated[int, Meta(ge=0)] = 10_000
    """How many have series. Alerts come first, then the highest `peak_ratio` or E-score. All are
    still scored."""
    detailed_channels: Annotated[int, Meta(ge=0)] = 2_000
    """How many of those also export `score` and `limit`."""
    worklist: bool = True
