"""Where checkpoints are kept."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from monitor.config.types import Duration, Section


class StateSettings(Section, frozen=True):
    directory: Path = Path("state")
    """Holds the latest 2 checkpoints. Replicas must share it."""
    topic: str | None = None
    """Holds the latest 4 in place of `directory`. Created if absent; it needs
    `cleanup.policy=compact` and two or more partitions."""
    interval: Duration = Duration("10s")
    """The shortest time between checkpoints. Costly ones are spaced further apart."""
    max_daily_gigabytes: Annotated[float, Meta(gt=0)] = 50
    """Routine checkpoints are delayed, by up to a day, to stay within this."""
