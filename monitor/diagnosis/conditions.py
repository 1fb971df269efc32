"""The current faults of an asset, as conditions. Alerts follow conditions."""

from enum import IntEnum
from typing import Literal, NamedTuple

from monitor.model.events import Diagnosis, Severity

Source = Literal["sensors", "validation", "silence", "process", "asset", "peers", "trip"]


class Subject(NamedTuple):
    """What one alert is about. With no channel, it is a group of channels or the whole asset."""

    source: Source
    channel: str | None = None


class Rank(IntEnum):
    """A condition of a higher rank supersedes its subject's alert."""

    SPIKE = 0
    INTERMITTENT = 1
    FAULT = 2
    FAILURE = 3


class Condition(NamedTuple):
    diagnosis: Diagnosis
    rank: int = Rank.FAULT
    # If set, the alert id is derived from this instead of the firing time.
    onset_time: int | None = None

    @property
    def severity(self) -> Severity:
        if self.rank == Rank.SPIKE:
            return "info"
        is_asset_silent = self.diagnosis.kind == "silent" and self.rank == Rank.FAILURE
        return "critical" if self.diagnosis.kind == "process" or is_asset_silent else "warning"
