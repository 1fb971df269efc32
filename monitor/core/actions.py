"""The actions `accept` and `false`.

Both resolve the alert and keep the fault as dismissed, so the same condition does not alert again
and its rows stay excluded from training.
"""

from collections.abc import Mapping

import numpy as np

from monitor.aggregation.corrections import OPEN
from monitor.core.failure_handler import close_failure
from monitor.core.sensor_state import DETECTOR_NAMES, SensorState
from monitor.detectors.sensors import IS_TRANSIENT, STATISTICS
from monitor.diagnosis.conditions import Rank, Subject
from monitor.diagnosis.corrections import Correction
from monitor.diagnosis.failures import get_failure_type
from monitor.diagnosis.faults import Fault
from monitor.diagnosis.summaries import format_names
from monitor.model.errors import InputError
from monitor.model.events import Diagnosis, Event, Resolution, get_diagnosis
from monitor.validation.records import Failure

FALSE_ALERT_MARGIN = 1.25  # Ratio of a raised limit to the score that was marked false.
MAX_ACCEPTED_RATIO = 0.6  # If score / limit exceeds this after a shift, the history is discarded.
BIAS_INDEX = list(DETECTOR_NAMES).index("drift")


def accept_channel(state: SensorState, channel: str | None) -> str:
    """Accept the current readings as normal, for one channel or for all that have a fault."""
    faults = _add_partners(state, [f for f in state.faults if channel in (None, f.channel)])
    names = list(dict.fromkeys(fault.channel for fault in faults))
    state.record_undo_state(names or ([] if channel is None else [channel]))
    if channel is not None and not faults:  # The channel was recalibrated before any alert fired.
        diagnosis = Diagnosis(
            channel=channel, kind="deviates", detector="drift", score=0, threshold=1, summary=""
        )
        names, faults = [channel], [_create_dismissed_fault(state, channel, diagnosis)]
    for fault in faults:
        _dismiss_fault(state, fault, "accepted")
        if fault.source == "validation":
            _accept_failure(state, fault)
        elif fault.source == "sensors":
            scale = state.get_fault_context(fault).scale
            block_count = scale.windows.short if scale.store.duration else scale.windows.long
            fault.accepted_row = state.row
            fault.review_row = state.row + (block_count + 2) * scale.block_time // state.period
    state.update_feedback()
    unmonitored = [
        fault.channel for fault in state.faults if fault.source != "sensors" and fault in faults
    ]
    reply = f"Accepted {format_names(names)}." if names else "No channel had a fault."
    if unmonitored:
        reply += f" Not monitored until valid readings arrive: {format_names(unmonitored)}."
    return reply


def mark_alert_false(state: SensorState, subject: Subject, events: Mapping[Subject, Event]) -> str:
    """`events` are those of the active alerts."""
    event, diagnoses = (
        events[subject],
        {key: get_diagnosis(firing) for key, firing in events.items()},
    )
    if event.detector in ("silence", "invalid", "limits"):
        raise InputError(
            f"detector {event.detector} has no learned limit; accept or mute the channel, "
            "or change its settings"
        )
    faults = _add_partners(state, [fault for fault in state.faults if fault.subject == subject])
    state.record_undo_state(list(dict.fromkeys(fault.channel for fault in faults)))
    changes = []
    for fault in faults:
        _dismiss_fault(state, fault, "false_alert")
        raise_limit = _raise_validation_limit if fault.source == "validation" else _raise_limit
        fault.diagnosis = diagnoses.get(fault.subject, fault.diagnosis)
        changes.append(f"{fault.channel}: {raise_limit(state, fault)}")
    state.update_feedback()
    return f"Raised the limit of {format_names(changes)}."


def review_accepted_faults(state: SensorState) -> None:
    """Adapt each accepted channel's history to the window that has followed the action."""
    for fault in state.faults:
        if fault.accepted_row is not None and fault.review_row <= state.row:
            _adapt_history(state, fault, fault.accepted_row)


def _add_partners(state: SensorState, faults: list[Fault]) -> list[Fault]:
    partners = {fault.partner for fault in faults}
    return [fault for fault in state.faults if fault in faults or fault.channel in partners]


def _create_dismissed_fault(state: SensorState, channel: str, diagnosis: Diagnosis) -> Fault:
    fault = Fault(
        source="sensors",
        channel=channel,
        diagnosis=diagnosis,
        rank=Rank.FAULT,
        onset=state.row - state.shape.lookback,
        detected=state.row,
        review_row=state.row,
        dismissal="false_alert",
        block_time=state.period,
        window_rows=state.shape.lookback,
        reviewed_row=state.row - 1,
    )
    state.faults.add(fault)
    return fault


def _dismiss_fault(state: SensorState, fault: Fault, resolution: Resolution) -> None:
    fault.dismissal = state.faults.resolutions[fault.subject] = resolution


def _accept_failure(state: SensorState, fault: Fault) -> None:
    """Retrain after a change of level or unit. Error values and flat runs stay masked."""
    channel = state.channels.index(fault.channel)
    record = state.validator.records[channel]
    is_flat = fault.failure == Failure.FLAT and record["last"] == record["failed_value"]
    is_jump = get_failure_type(record) == Failure.JUMP
    if is_flat or (
        not is_jump and (record["invalid_run"] or fault.failure == Failure.INTERMITTENT)
    ):
        return
    if record["invalid_run"] and fault.failure == Failure.JUMP:
        state.validator.reset_channel(channel)
        state.discard_history(np.array([channel]), state.row)
    elif fault.failure == Failure.INTERMITTENT:
        state.validator.extend_range(np.array([channel]), np.array([[record["failed_value"]]]))
    record["failure"] = Failure.NONE
    close_failure(state, fault, "accepted")


def _raise_limit(state: SensorState, fault: Fault) -> str:
    detector, channel = fault.diagnosis.detector, state.channels.index(fault.channel)
    ratios = state.get_fault_context(fault).score_targets(np.array([channel])).ratios[:, 0]
    current = ratios[DETECTOR_NAMES[: len(STATISTICS)] == detector].max(initial=0)
    threshold = fault.diagnosis.threshold
    factor = FALSE_ALERT_MARGIN * max(float(current), fault.diagnosis.score / threshold, 1)
    factors = state.raised_limits.setdefault(fault.channel, {})
    factors[detector] = factors.get(detector, 1.0) * factor
    return f"{detector} from {threshold:.3g} to {threshold * factor:.3g}"


def _raise_validation_limit(state: SensorState, fault: Fault) -> str:
    channel = state.channels.index(fault.channel)
    record = state.validator.records[channel]
    if fault.failure == Failure.FLAT:
        record["longest_run"] = max(
            record["longest_run"], record["run_length"], fault.diagnosis.score
        )
        return f"frozen, to over {record['longest_run']:,} equal readings"
    state.validator.extend_range(np.array([channel]), np.array([[record["failed_value"]]]))
    close_failure(state, fault, "false_alert")
    if fault.is_excluding:  # The model would report the same readings.
        _create_dismissed_fault(state, fault.channel, fault.diagnosis)
    return f"jump, to {record['low']:.4g} .. {record['high']:.4g}"


def _adapt_history(state: SensorState, fault: Fault, accepted_row: int) -> None:
    """Shift the history by the current bias. Discard it if the scores stay high."""
    channel, faults = state.channels.index(fault.channel), state.faults
    targets = np.array([channel])
    context = state.get_fault_context(fault)
    series = context.read_series(
        channel, context.scale.model.select_targets(targets), context.scale.windows.long
    )
    residuals = (series.observed - series.expected)[series.edges[:-1] >= accepted_row]
    residuals = residuals[np.isfinite(residuals)]
    if not len(residuals) and context.scale.model.block_counts[channel]:
        fault.review_row = state.row + fault.window_rows  # No reading has arrived since the action.
        return
    model, previous = context.scale.model, faults.corrections.get_corrections(fault.channel)
    faults.remove(fault, "accepted")
    faults.corrections.add_corrections(Correction(fault.channel, fault.onset, accepted_row))
    noise = model.peaks[channel, BIAS_INDEX] * model.profiles["spread"][channel]
    if len(residuals) and abs(residuals.mean()) > noise / 2:
        faults.corrections.add_corrections(
            Correction(fault.channel, -OPEN, accepted_row, float(residuals.mean()))
        )
    for scale in state.bank.scales:
        scale.memory.discard_pending(targets)
    state.refit_channels(targets)
    ratios = state.get_fault_context(fault).score_targets(targets).ratios[:, 0]
    if ratios[~IS_TRANSIENT].max() <= MAX_ACCEPTED_RATIO:
        return
    if state.bank.is_pinned:  # The model cannot be refitted, so raise the limits instead.
        factors = state.raised_limits.setdefault(fault.channel, {})
        for detector in dict.fromkeys(DETECTOR_NAMES.tolist()):
            factors[detector] = (
                factors.get(detector, 1.0) * float(ratios.max()) / MAX_ACCEPTED_RATIO
            )
        state.update_feedback()
        return
    faults.corrections.set_corrections(fault.channel, previous)
    state.discard_history(targets, min(fault.detected, accepted_row))
