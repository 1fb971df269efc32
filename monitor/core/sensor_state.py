"""The learned state of one asset's sensor stages, and the feedback between them."""

from functools import lru_cache

import msgspec
import numpy as np

from monitor.aggregation.corrections import OPEN, join_tables
from monitor.calibration.limits import compute_width_factor
from monitor.config.channels import ChannelSettings
from monitor.config.scoring import AlertSettings
from monitor.core.exclusions import ExclusionSet
from monitor.detectors.sensors import STATISTICS
from monitor.detectors.windows import WINDOW_DETECTORS
from monitor.diagnosis.context import Context
from monitor.diagnosis.corrections import Correction
from monitor.diagnosis.faults import Fault, FaultSet
from monitor.diagnosis.schedules import TOLERANCE
from monitor.model.arrays import Flags, Floats, Ints
from monitor.model.columns import find_origins
from monitor.model.events import Resolution
from monitor.model.snapshot import Role
from monitor.model.state import State, restore_records, save_records
from monitor.model.times import DAY
from monitor.scales.bank import ScaleBank
from monitor.scales.feedback import Feedback
from monitor.scales.window_detectors import WindowDetectors
from monitor.validation.validator import Validator
from monitor.windows.shape import Shape

# Each past spontaneous shift within SHIFT_MEMORY widens the asset's limits, up to MAX_SHIFT_FACTOR.
SHIFT_MEMORY, SHIFT_ALLOWANCE, MAX_SHIFT_FACTOR = 730 * DAY, 0.12, 1.36
# Widens the limits while a predictor is excluded: the stored peaks assume it.
DEGRADED_FACTOR = 1.15
# The detector of each statistic, and then of each window score.
DETECTOR_NAMES = np.array([*(statistic.detector for statistic in STATISTICS), *WINDOW_DETECTORS])


@lru_cache(maxsize=64)
def _create_limit_factors(column_count: int, factor: float) -> Floats:
    """Similar assets share the result, so it must not be changed."""
    return np.full((len(DETECTOR_NAMES), column_count), factor)


class SensorState:
    def __init__(
        self,
        asset: str,
        settings: AlertSettings,
        channel_settings: ChannelSettings,
        shape: Shape,
        period: int,
        row: int,
    ) -> None:
        self.settings, self.shape, self.period = settings, shape, period
        self.row = row  # All rows before this one have been scored.
        self.validator = Validator(asset, channel_settings)
        self.bank = ScaleBank(shape, period, 0, row)
        self.window_detectors = WindowDetectors(0)
        self.faults = FaultSet()
        self.exclusions = ExclusionSet()
        self.raised_limits: dict[str, dict[str, float]] = {}  # Factors by channel and detector.
        self.undo_records: dict[str, State] = {}
        self.calibration_rows: dict[str, int] = {}  # The row of each channel's latest calibration.
        self.is_enabled: Flags = np.array([self.may_alert(name) for name in DETECTOR_NAMES])
        self._columns: tuple[str, ...] = ()
        self._roles = np.zeros(0, np.int64)
        self.update_feedback()

    @property
    def channels(self) -> tuple[str, ...]:
        return self.validator.channels

    def advance_to_row(self, row: int) -> None:
        self.row = row
        self.bank.round_rows(row)

    def may_alert(self, detector: str) -> bool:
        enabled = self.settings.detectors
        return self.settings.sensors and (enabled is None or detector in enabled)

    def get_context(self, index: int) -> Context:
        """Return time scale `index` as of the current row."""
        scale = self.bank.scales[index]
        return Context(scale, self.row, self.feedback, self.channels, self._origins)

    def get_fault_context(self, fault: Fault | None) -> Context:
        """Return the time scale that detected `fault`, or else the shortest."""
        times = [scale.block_time for scale in self.bank.scales]
        is_known = fault is not None and fault.block_time in times
        return self.get_context(times.index(fault.block_time) if fault and is_known else 0)

    def add_fault(self, fault: Fault) -> None:
        """Add a fault that has just been detected, and withhold its alert if it is on schedule."""
        latest = self.bank.scales[0].store.read(self.row - 1, self.row, self.feedback.corrections)
        fault.time = int(latest.times[-1])
        duration = self.faults.schedules.predict_duration(fault.channel, fault.time)
        if duration and fault.diagnosis.detector != "limits":  # Never withhold a configured limit.
            fault.overdue_row = self.row + duration // self.period
            # Cover a late onset estimate, or each day's episode would enter training.
            fault.onset -= TOLERANCE // self.period
        self.faults.add(fault)

    def remove_fault(self, fault: Fault, resolution: Resolution) -> None:
        self.faults.remove(fault, resolution)
        if resolution == "recovered":
            duration = (self.row - fault.detected) * self.period
            self.faults.schedules.record_episode(fault.channel, fault.time, duration)

    def retire_disabled_faults(self) -> None:
        """End the alerts that the settings no longer allow."""
        for fault in self.faults:
            is_disabled = fault.source != "silence" and not self.may_alert(fault.diagnosis.detector)
            if is_disabled and not fault.dismissal:
                fault.dismissal = self.faults.resolutions[fault.subject] = "retired"

    def refit_channels(self, channels: Ints) -> None:
        """Fit `channels` at every time scale, after a change to their corrections."""
        self.update_feedback()
        for scale in self.bank.scales:
            scale.refit_targets(channels, self.feedback)
            scale.clear_deviations(channels)

    def record_undo_state(self, channels: list[str]) -> None:
        """Record the state of `channels` before an operator's action changes it."""
        faults, records = self.faults, self.validator.records
        for name in channels:
            index = self.channels.index(name)
            self.undo_records[name] = {
                "group": channels,
                "faults": msgspec.to_builtins([fault for fault in faults if fault.channel == name]),
                "corrections": msgspec.to_builtins(faults.corrections.get_corrections(name)),
                "raised_limits": dict(self.raised_limits.get(name, {})),
                "validation": save_records(records[index : index + 1]),
            }

    def undo_action(self, channel: str | None) -> list[str]:
        """Restore what the latest action on `channel`, or on each channel, has changed."""
        record = self.undo_records.get(channel) if channel is not None else None
        names = list(self.undo_records) if channel is None else record["group"] if record else []
        names, faults = [name for name in names if name in self.undo_records], self.faults
        for name in names:
            record, index = self.undo_records.pop(name), self.channels.index(name)
            for fault in faults:
                if fault.channel == name and fault.dismissal:
                    faults.remove(fault, "retired")
            for fault in msgspec.convert(record["faults"], list[Fault]):
                fault.reviewed_row, fault.normal_rows = self.row - 1, 0
                faults.add(fault)
            corrections = msgspec.convert(record["corrections"], list[Correction])
            faults.corrections.set_corrections(name, corrections)
            self.raised_limits[name] = dict(record["raised_limits"])
            restore_records(self.validator.records[index : index + 1], record["validation"])
        self.refit_channels(np.array([self.channels.index(name) for name in names], np.int64))
        return names

    def set_channels(self, channels: tuple[str, ...]) -> None:
        """Keep the state of the channels in `channels`, and retire the faults of the others."""
        kept = set(channels)
        for fault in self.faults:
            if fault.channel not in kept:
                self.faults.remove(fault, "retired")
        self.faults.retain_channels(kept)
        self.raised_limits = {name: own for name, own in self.raised_limits.items() if name in kept}
        self.undo_records = {name: own for name, own in self.undo_records.items() if name in kept}
        origins, known_roles = find_origins(self.channels, channels), self._roles
        self.window_detectors.reindex_channels(origins)
        self.validator.set_channels(channels, self.period)
        self._roles = self.validator.records["role"].copy()
        self._roles[origins >= 0] = known_roles[origins[origins >= 0]]
        self.apply_roles()
        self.update_feedback()

    def apply_roles(self) -> None:
        """Apply validation's roles. A channel whose encoding changes loses its history.

        Call `update_feedback` next.
        """
        self.validator.update_columns()
        roles = self.validator.records["role"]
        has_new_encoding = (roles != self._roles) & (np.maximum(roles, self._roles) >= Role.COUNTER)
        self._roles = roles.copy()
        if (columns := self.validator.columns) != self._columns:
            self.bank.reindex_columns(find_origins(self._columns, columns))
            self._columns = columns
        for fault in self.faults:
            if fault.source == "sensors" and roles[self.channels.index(fault.channel)]:
                self.faults.remove(fault, "retired")
        if has_new_encoding.any():
            self.discard_history(np.flatnonzero(has_new_encoding), self.row)

    def discard_history(self, channels: Ints, row: int) -> None:
        """Mask the rows of `channels` before `row`, and drop what was learned from them."""
        for channel in channels:
            self.faults.corrections.add_corrections(Correction(self.channels[channel], -OPEN, row))
        self.bank.reset_columns(channels)
        self.update_feedback()

    def update_feedback(self) -> None:
        """Rebuild `feedback` for the time scales. Call this after any change to `faults`."""
        columns, faults, count = self._columns, self.faults, len(self.channels)
        is_absent, is_instrument = np.zeros((2, len(columns)), np.bool_)
        is_absent[:count] = self.validator.records["presence"] > 0
        is_absent[count:] = is_absent[:count][self._roles == Role.ANGLE]
        is_instrument[:count] = self._roles == Role.MEASUREMENT
        self._origins = self.validator.records["origin"] * (self._roles < Role.COUNTER)
        factor = compute_width_factor(int(is_instrument.sum())) / self.settings.sensitivity
        faults.shift_rows = [
            row for row in faults.shift_rows if (self.row - row) * self.period < SHIFT_MEMORY
        ]
        factor *= min(1 + SHIFT_ALLOWANCE * len(faults.shift_rows), MAX_SHIFT_FACTOR)
        is_faulty = faults.find_faulty(columns)
        factor *= DEGRADED_FACTOR if is_faulty.any() else 1
        self.limit_factors = _create_limit_factors(len(columns), factor)
        if self.raised_limits:
            self.limit_factors = self.limit_factors.copy()
        for channel, factors in self.raised_limits.items():
            for detector, raised in factors.items():
                self.limit_factors[detector == DETECTOR_NAMES, columns.index(channel)] *= raised
        is_grouped = faults.find_faulty(columns, grouped=True)
        is_disturbing = is_faulty & ~is_grouped
        for scale in self.bank.scales if is_disturbing.any() else ():
            # A fault has disturbed the scores of the channels that were predicted from it.
            is_disturbed = scale.find_dependents(is_disturbing) & ~is_faulty & ~is_absent
            scale.memory.discard_pending(is_disturbed)
        self.exclusions.resolve_rows(self.bank, self.row)
        corrections = faults.corrections.get_table(columns)
        masks = faults.tabulate_masks(columns), self.exclusions.tabulate_masks(columns, self.row)
        self.feedback = Feedback(
            corrections=corrections,
            training_corrections=join_tables(corrections, *masks),
            is_excluded=is_faulty | is_absent,
            is_faulty=is_faulty,
            is_grouped=is_grouped,
            is_instrument=is_instrument,
            limit_factors=self.limit_factors[: len(STATISTICS)],
        )
        self.is_testable: Flags = is_instrument & ~is_faulty
        for scale in self.bank.scales:
            scale.replace_excluded_predictors(self.feedback)

    def save(self) -> State:
        return {
            "validator": self.validator.save(),
            "bank": self.bank.save(),
            "window_detectors": self.window_detectors.save(),
            "faults": self.faults.save(),
            "exclusions": self.exclusions.save(),
            "undo_records": self.undo_records.copy(),
            "calibration_rows": self.calibration_rows.copy(),
            "raised_limits": {name: own.copy() for name, own in self.raised_limits.items()},
        }

    def restore(self, state: State) -> None:
        """Call `set_channels` next, which applies the config."""
        self.validator.restore(state["validator"])
        self._columns, self._roles = self.validator.columns, self.validator.records["role"].copy()
        self.bank = ScaleBank(self.shape, self.period, len(self._columns), self.row)
        self.bank.restore(state["bank"])
        self.window_detectors.restore(state["window_detectors"])
        self.undo_records = state["undo_records"].copy()
        self.calibration_rows = dict(state.get("calibration_rows", {}))
        self.faults.restore(state["faults"])
        self.exclusions.restore(state.get("exclusions"))
        self.raised_limits = {name: own.copy() for name, own in state["raised_limits"].items()}
