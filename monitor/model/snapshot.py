"""Immutable views of the core's state, safe to share between threads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

import numpy as np

from monitor.model.arrays import Codes, Floats, Ints
from monitor.model.events import Diagnosis, Event, Neighbour
from monitor.model.validated import ValidatedRows

# In descending priority.
AssetState = Literal["alerting", "unwatched", "warming_up", "idle", "stopped", "healthy"]


class Coverage(IntEnum):
    """A channel's monitoring status."""

    COVERED = 0
    WARMING_UP = 1
    CONSTANT = 2
    ISOLATED = 3  # No useful neighbour: only its own signal is checked.
    MISSING = 4
    INVALID = 5  # Its readings fail validation, so they are not scored.
    AUXILIARY = 6  # Its role is not `measurement`: it predicts others and is not tested itself.


class Role(IntEnum):
    MEASUREMENT = 0
    STATE = 1
    SETPOINT = 2
    COUNTER = 3
    ANGLE = 4


@dataclass(frozen=True, slots=True, kw_only=True)
class PeerStatus:
    """How one channel of a member compares with its peer group. None is unknown."""

    group: str
    channel: str
    deviation: float | None  # A fraction of the group's median.
    is_deviating: bool
    score: float | None  # The change from its usual ratio, over the limit.


@dataclass(frozen=True, slots=True, kw_only=True)
class AssetSnapshot:
    """An asset at its latest hop. Arrays are indexed like `channels`; NaN marks a missing value."""

    asset: str
    channels: tuple[str, ...]
    time: int
    period: int
    row_count: int
    hop_count: int
    is_running: bool
    is_stopped: bool  # Inferred from the readings, whereas `is_running` follows the config.
    is_pinned: bool
    warm_up: Floats  # From 0 to 1; alerts are armed at 1.
    warm_up_reason: str  # Empty once every channel is armed.
    coverage: Codes
    roles: Codes
    # The longest time over which a fault can develop and still be detected; 0 if not armed.
    horizon_seconds: Floats
    e_score: Floats
    grubbs_outliers: Ints  # The count in the test window; nonzero sets the flag.
    grubbs_flagged_hops: Ints  # A cumulative count, so that a scrape cannot miss a brief flag.
    observed: Floats
    expected: Floats
    scores: Mapping[str, Floats]  # By detector.
    limits: Mapping[str, Floats]
    peak_ratio: Floats  # The recent maximum of score / limit, so that a scrape cannot miss it.
    process: dict[str, tuple[float, float]]  # Score and limit of each process detector.
    alerts: tuple[Event, ...]  # The firing event of each active alert.
    diagnoses: dict[str, Diagnosis] = field(default_factory=dict)  # The current one, by alert id.
    # The microseconds added to the timestamps of each channel whose clock is wrong.
    clock_offsets: dict[str, int] = field(default_factory=dict)
    peers: tuple[PeerStatus, ...] = ()

    @property
    def warm_up_ratio(self) -> float:
        """The progress of the least advanced channel that is warming up; 1 if there is none."""
        if not (self.warm_up_reason and self.hop_count):
            return float(self.hop_count > 0)
        return float(self.warm_up[self.coverage == Coverage.WARMING_UP].min(initial=1.0))

    @property
    def is_armed(self) -> bool:
        """Whether any channel has finished its warm-up."""
        return bool((self.warm_up >= 1).any())

    @property
    def state(self) -> AssetState:
        """`healthy` needs current, valid readings that are being scored."""
        counts = np.bincount(self.coverage, minlength=len(Coverage))
        monitored_count = counts[Coverage.COVERED] + counts[Coverage.ISOLATED]
        if self.alerts:
            return "alerting"
        if not self.is_running:
            return "idle"
        if self.is_stopped and counts[Coverage.MISSING] < len(self.coverage):
            return "stopped"
        if counts[Coverage.WARMING_UP] > monitored_count:
            return "warming_up"
        return "healthy" if monitored_count else "unwatched"


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    """A channel's recent observed and expected values, for plotting."""

    asset: str
    channel: str
    times: Ints
    observed: Floats
    expected: Floats
    neighbours: tuple[Neighbour, ...]
    neighbour_values: Floats  # [row, neighbour]


@dataclass(frozen=True, slots=True, kw_only=True)
class Trace:
    """Scores of consecutive hops. Tables are [hop, channel]."""

    asset: str
    channels: tuple[str, ...]
    times: Ints
    e_score: Floats
    grubbs_outliers: Ints
    ratios: dict[str, Floats]  # Score over limit by detector; one column for a process detector.


@dataclass(slots=True)
class Output:
    """The results of one batch. Events are in order within each asset."""

    events: list[Event] = field(default_factory=list)
    evidence: dict[str, Evidence] = field(default_factory=dict)  # By alert id, as it fired.
    traces: list[Trace] = field(default_factory=list)  # Empty unless requested.
    validated: list[ValidatedRows] | None = None  # None unless requested.
    reply: str = ""  # What an operator's action changed.
    # The assets that had a new, accepted reading. Duplicates and resent readings do not count.
    active_assets: set[str] = field(default_factory=set)
    # The subset of `active_assets` whose snapshot is unchanged.
    deferred_assets: set[str] = field(default_factory=set)
    # The assets whose snapshot has changed without a reading, as when their peer group has rows.
    changed_assets: set[str] = field(default_factory=set)
