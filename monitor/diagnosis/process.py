"""Runs an asset's process detectors: their training, their limits and their alert."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from monitor.calibration.limits import compute_limits
from monitor.config.root import AssetSettings
from monitor.detectors.process import DETECTORS
from monitor.detectors.process.arithmetic import sum_rows
from monitor.model.arrays import Flags, Floats, Ints
from monitor.model.events import Contribution, Diagnosis, Event
from monitor.model.state import State, Stateful
from monitor.windows.history import RowBlock
from monitor.windows.shape import Shape

FIRST_FIT_ROWS = 600
MIN_HEALTHY_SHARE = 0.1  # The share of healthy rows left in a sliding reference.
MAX_LISTED_CHANNELS = 10
MIN_LISTED_SHARE = 0.02
FALSE_ALERT_MARGIN = 1.2
MIN_TIME = -(2**62)


@dataclass(frozen=True, slots=True)
class Assessment:
    """Consecutive hops. Scores and limits are NaN until a detector has learned."""

    channels: tuple[str, ...]
    shares: dict[str, Floats]  # [hop, channel]
    scores: dict[str, Floats]
    limits: dict[str, float]
    abnormal: Flags

    def diagnose_hop(self, hop: int) -> Diagnosis:
        ratios = {name: self.scores[name][hop] / limit for name, limit in self.limits.items()}
        name = max(ratios, key=lambda name: np.nan_to_num(ratios[name], nan=-1))
        score, limit = np.nan_to_num([self.scores[name][hop], self.limits[name]]).tolist()
        shares = np.nan_to_num(self.shares[name][hop]) / (score or 1)
        leading = np.argsort(-shares, kind="stable")[:MAX_LISTED_CHANNELS]
        channels = tuple(
            Contribution(self.channels[channel], round(float(shares[channel]), 3))
            for rank, channel in enumerate(leading)
            if not rank or shares[channel] >= MIN_LISTED_SHARE
        )
        names_text = ", ".join(
            f"{contribution.channel} ({contribution.share:.0%})" for contribution in channels[:3]
        )
        return Diagnosis(
            channel=None,
            kind="process",
            detector=name,
            score=score,
            threshold=limit,
            summary=f"the process has left its normal behaviour, most of all in {names_text}",
            channels=channels,
        )


class ProcessMonitor(Stateful):
    """Depends only on the rows and their times, so a replay gives the same result."""

    SAVED = (
        "limits",
        "limit_factors",
        "pinned",
        "frozen",
        "since",
        "fitted_at",
        "fitted_rows",
        "faults",
        "streak",
        "latest",
    )

    def __init__(self, channels: tuple[str, ...], shape: Shape, settings: AssetSettings) -> None:
        self.channels, self.shape, self.settings = channels, shape, settings
        names: tuple[str, ...] = settings.process.detectors
        self.detectors = {name: DETECTORS[name](shape, settings.process) for name in names}
        self.limits: dict[str, float] = dict.fromkeys(names, np.nan)
        self.limit_factors: dict[str, float] = dict.fromkeys(names, 1.0)
        self.pinned = self.frozen = False  # Pinned but not frozen: still filling its reference.
        self.since = self.fitted_at = MIN_TIME
        self.fitted_rows = 0
        self.faults: list[tuple[int, int]] = []  # Times at which the alert was active.
        self.diagnosis: Diagnosis | None = None  # The diagnosis of the active alert.
        self.streak = 0  # Consecutive hops that contradict the alert's state.
        self.latest: dict[str, tuple[float, float]] = {}  # Each detector's score and limit.

    def pin_reference(self, block: RowBlock) -> None:
        self.pinned = True
        self.frozen = self._fit_detectors(self._mask_faults(block))

    def unpin_reference(self) -> None:
        self.pinned = self.frozen = False

    def update_models(self, block: RowBlock) -> bool:
        """Refit once the reference has grown or changed by half. Call once per test window.

        Return True if an alert has been active for so long that its rows are now learned as normal.
        """
        block, is_active = (
            block[-self.shape.reference - self.shape.test :],
            bool(self.diagnosis or self.streak),
        )
        if len(block) <= self.shape.test:
            return False
        self._record_fault(block.times, is_active)
        if self.frozen:
            return False
        reference = block[: -self.shape.test]
        healthy = self._mask_faults(reference)
        usable = healthy.trusted.any(axis=1)
        rows, new_row_count = (
            int(usable.sum()),
            int((usable & (healthy.times > self.fitted_at)).sum()),
        )
        if is_active:
            is_expired = rows < MIN_HEALTHY_SHARE * len(reference) and not self.pinned
            if is_expired:
                self.faults = []
            if is_expired and self._fit_detectors(block):
                self.diagnosis, self.streak = None, 0
                return True
            return False
        has_enough_rows = rows >= max(
            min(FIRST_FIT_ROWS, self.shape.reference), self.fitted_rows // 2
        )
        full = rows == self.shape.reference
        due = 2 * new_row_count >= self.fitted_rows or (self.pinned and full)
        if has_enough_rows and due and self._fit_detectors(healthy):
            self.frozen = self.pinned and full
        return False

    def reset_reference(self, block: RowBlock) -> None:
        """Discard the reference, and retrain from the latest rows on."""
        self.limits = dict.fromkeys(self.limits, np.nan)
        self.since = int(block.times[-min(self.shape.test, len(block))]) if len(block) else MIN_TIME
        self.frozen, self.fitted_rows, self.faults = False, 0, []
        self.diagnosis, self.streak = None, 0

    def raise_limit(self, event: Event) -> str:
        """Resolve a false alert, and raise its detector's limit above the score."""
        score, limit = self.latest.get(event.detector, (event.score, event.threshold))
        factor = FALSE_ALERT_MARGIN * max(float(np.fmax(score, event.score) / limit), 1.0)
        self.diagnosis, self.streak = None, 0
        self.limit_factors = self.limit_factors | {
            event.detector: self.limit_factors.get(event.detector, 1.0) * factor
        }
        return f"Raised the limit of {event.detector} from {limit:.3g} to {limit * factor:.3g}."

    def restore_limits(self) -> bool:
        """Undo every `raise_limit`, and return whether there was one."""
        previous, self.limit_factors = self.limit_factors, dict.fromkeys(self.limit_factors, 1.0)
        return previous != self.limit_factors

    def score_hops(self, block: RowBlock, ends: Ints) -> Assessment:
        shares, scores, limits = {}, {}, {}
        abnormal = np.zeros(len(ends), bool)
        for name, detector in self.detectors.items():
            limits[name] = (
                self.limits[name] * self.limit_factors[name] / self.settings.alerts.sensitivity
            )
            shares[name] = detector.score_hops(block, ends)
            missing = np.isnan(shares[name])
            totals = sum_rows(np.where(missing, 0.0, shares[name]))
            scores[name] = np.where(missing.all(axis=1), np.nan, totals)
            abnormal |= scores[name] > limits[name]
        self.latest = {name: (float(scores[name][-1]), limits[name]) for name in limits}
        return Assessment(self.channels, shares, scores, limits, abnormal)

    def apply_delays(self, assessment: Assessment, flagged: Collection[str]) -> Iterator[int]:
        """Apply the on-delay and off-delay, and yield each hop that changes `diagnosis`."""
        if not (self.diagnosis or self.streak or assessment.abnormal.any()):
            return
        settings = self.settings.process
        for hop, is_abnormal in enumerate(assessment.abnormal.tolist()):
            self.streak = self.streak + 1 if is_abnormal != bool(self.diagnosis) else 0
            if self.streak < (settings.resolve_after if self.diagnosis else settings.fire_after):
                continue
            diagnosis = None if self.diagnosis else assessment.diagnose_hop(hop)
            # A channel in `flagged` has its own alert.
            if diagnosis is None or diagnosis.channels[0].channel not in flagged:
                self.diagnosis, self.streak = diagnosis, 0
                yield hop

    def save(self) -> State:
        models = {name: detector.save() for name, detector in self.detectors.items()}
        return super().save() | {
            "detectors": models,
            "diagnosis": msgspec.to_builtins(self.diagnosis),
        }

    def restore_diagnosis(self, state: State) -> None:
        self.diagnosis = msgspec.convert(state["diagnosis"], Diagnosis | None)

    def restore(self, state: State) -> None:
        super().restore(state)
        self.restore_diagnosis(state)
        for name, detector in self.detectors.items():
            detector.restore(state["detectors"][name])

    def _record_fault(self, times: Ints, is_active: bool) -> None:
        self.faults = [fault for fault in self.faults if fault[1] >= times[0]]
        if is_active:
            # The fault may have begun before the last call, and may last almost to the next.
            start = int(times[-min(2 * self.shape.test, len(times))])
            self.faults.append((start, int(times[-1] + (times[-1] - start) // 2)))

    def _mask_faults(self, block: RowBlock) -> RowBlock:
        healthy = block.times >= self.since
        for start, stop in self.faults:
            healthy &= (block.times < start) | (block.times > stop)
        return block.mask_cells(healthy[:, None])

    def _fit_detectors(self, reference: RowBlock) -> bool:
        for name, detector in self.detectors.items():
            detector.fit_reference(reference)
            if not len(detector.held_out):
                return False
            self.limits[name] = float(
                compute_limits(np.array(detector.peak), np.array(detector.margin))
            )
        self.fitted_at = int(reference.times[-1])
        self.fitted_rows = min(int(reference.trusted.any(axis=1).sum()), self.shape.reference)
        return True
