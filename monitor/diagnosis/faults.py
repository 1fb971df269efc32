"""The active faults of one asset, and the corrections from past faults."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct, field

from monitor.aggregation.corrections import OPEN
from monitor.diagnosis.conditions import Condition, Rank, Source, Subject
from monitor.diagnosis.corrections import Correction, CorrectionSet, tabulate_corrections
from monitor.diagnosis.schedules import ScheduleSet
from monitor.model.arrays import Flags, Floats, Ints, Records
from monitor.model.events import Diagnosis, Resolution
from monitor.model.state import State


class Exceedance(NamedTuple):
    """The score that raised an alert."""

    detector: str
    score: float
    threshold: float


class Signature(Struct):
    """Each statistic's mean score over noise level at one time scale, during a fault."""

    sums: list[float]
    weights: list[float]

    @property
    def means(self) -> Floats:
        return np.divide(self.sums, np.maximum(self.weights, 1))

    def add_scores(self, scores: Floats, weights: Ints) -> None:
        self.sums = (self.sums + weights * scores).tolist()
        self.weights = (self.weights + weights).tolist()


class Fault(Struct, kw_only=True, eq=False):
    """Row numbers count from the asset's first row."""

    source: Source
    channel: str
    diagnosis: Diagnosis  # The current diagnosis. Its `channel` is None for a group fault.
    rank: int
    onset: int
    detected: int
    time: int = 0  # The stream time of its detection.
    review_row: int = OPEN
    overdue_row: int = OPEN  # A scheduled fault has no alert until this row.
    dismissal: Resolution | None = None  # Set if an operator resolved the alert of an active fault.
    accepted_row: int | None = None
    partner: str | None = None  # The other channel of a swap.
    failure: int = 0  # The `Failure` value, if validation detected the fault.
    # The remaining fields apply to a fault that a model detected.
    block_time: int = 0
    window_rows: int = 0
    signatures: dict[int, Signature] = field(default_factory=dict)  # By block time.
    # The range of expected values at which its errors were large.
    exposed_range: list[float] = field(default_factory=list)
    trigger: Exceedance | None = None  # None if it was migrated from format 1.
    is_abrupt: bool = False
    step_size: float = 0.0  # In noise levels of the channel's bias.
    step_row: int = 0  # The row of the channel's latest step.
    reviewed_row: int = 0
    diagnosed_row: int = 0  # The diagnosis is renewed whenever the fault's age has doubled.
    strength: float = 0.0  # The mean of its highest score over limit.
    peak_ratio: float = 0.0
    dismissed_ratio: float = 0.0  # The baseline score / limit for `has_worsened`.
    present_rows: int = 0  # Rows from its onset until it was last observed.
    normal_rows: int = 0  # Rows since it was last observed.
    relapse_count: int = 0

    @property
    def subject(self) -> Subject:
        is_shared = self.source == "validation" and self.diagnosis.channel is not None
        return Subject("sensors" if is_shared else self.source, self.diagnosis.channel)

    @property
    def is_alerting(self) -> bool:
        return not self.dismissal and self.overdue_row == OPEN

    @property
    def is_excluding(self) -> bool:
        """Whether the channel is kept out of training and prediction."""
        return self.rank >= Rank.FAULT and self.source != "silence"


class FaultSet:
    def __init__(self) -> None:
        self._faults: dict[tuple[Source, str], Fault] = {}
        self.corrections, self.schedules = CorrectionSet(), ScheduleSet()
        self.resolutions: dict[Subject, Resolution] = {}  # Since alerts were last updated.
        # The rows at which marginal faults were resolved as `new_normal`.
        self.shift_rows: list[int] = []
        # The expiry row and the relapse count, by channel.
        self.relapses: dict[str, tuple[int, int]] = {}
        # The row of the first deferred isolation, by block time.
        self.deferral_rows: dict[int, int] = {}

    def __iter__(self) -> Iterator[Fault]:
        return iter(list(self._faults.values()))

    @property
    def review_row(self) -> int:
        if not self._faults:
            return OPEN
        return min(min(fault.review_row, fault.overdue_row) for fault in self._faults.values())

    def get(self, source: Source, channel: str) -> Fault | None:
        return self._faults.get((source, channel))

    def add(self, fault: Fault) -> None:
        self._faults[fault.source, fault.channel] = fault

    def remove(self, fault: Fault, resolution: Resolution) -> None:
        del self._faults[fault.source, fault.channel]
        if fault.is_alerting:
            self.resolutions[fault.subject] = resolution

    def retain_channels(self, channels: set[str]) -> None:
        self.corrections.retain_channels(channels)
        self.schedules.retain_channels(channels)
        self.relapses = {
            name: relapse for name, relapse in self.relapses.items() if name in channels
        }

    def get_conditions(self) -> dict[Subject, Condition]:
        conditions: dict[Subject, Condition] = {}
        for fault in self._faults.values():
            other = conditions.get(fault.subject)
            if fault.is_alerting and (other is None or fault.rank > other.rank):
                conditions[fault.subject] = Condition(fault.diagnosis, fault.rank)
        return conditions

    def find_faulty(self, columns: Sequence[str], *, grouped: bool = False) -> Flags:
        names = {
            fault.channel
            for fault in self._faults.values()
            if fault.is_excluding and (not grouped or fault.subject == Subject("sensors"))
        }
        return np.fromiter(map(names.__contains__, columns), np.bool_, len(columns))

    def tabulate_masks(self, columns: Sequence[str]) -> Records:
        """Return the rows of the active faults, which are kept out of training."""
        masks = (
            Correction(fault.channel, fault.onset, OPEN) for fault in self if fault.is_excluding
        )
        return tabulate_corrections(masks, columns)

    def save(self) -> State:
        return {
            "faults": msgspec.to_builtins(list(self)),
            "corrections": self.corrections.save(),
            "schedules": self.schedules.save(),
            "relapses": msgspec.to_builtins(self.relapses),
            "shift_rows": self.shift_rows.copy(),
            "deferral_rows": [list(item) for item in self.deferral_rows.items()],
        }

    def restore(self, state: State) -> None:
        for fault in msgspec.convert(state["faults"], list[Fault]):
            self.add(fault)
        self.corrections.restore(state["corrections"])
        self.schedules.restore(state["schedules"])
        self.shift_rows = list(state["shift_rows"])
        self.deferral_rows = dict(state["deferral_rows"])
        self.relapses = msgspec.convert(state["relapses"], dict[str, tuple[int, int]])
