"""Reviews the faults that a model detected, and closes those that tracking has resolved."""

import numpy as np

from monitor.aggregation.corrections import OPEN
from monitor.core.deviation_handler import create_swap_faults, get_exceedance, open_fault
from monitor.core.sensor_state import SensorState
from monitor.diagnosis import deviations
from monitor.diagnosis.backcast import is_unchanged
from monitor.diagnosis.conditions import Rank, Subject
from monitor.diagnosis.corrections import Correction
from monitor.diagnosis.faults import Fault
from monitor.diagnosis.tracking import MAX_RELAPSES, has_worsened, review_fault
from monitor.model.events import Diagnosis, Resolution

RELAPSE_WINDOWS = 5
MARGINAL_PEAK = 1.3  # A recovered fault that never passed this ratio is learned as normal.
MARGINAL_SPIKE = 2.0  # The same for spikes, whose healthy distribution has a heavier tail.
# The largest prediction error of a predictable channel, relative to its signal.
MAX_RELATED_ERROR = 0.85
MODE_FACTOR = 1.5  # A mode's recurrence may score this much higher than its first occurrence.
MAX_DILUTION = 50  # Scales whose window is longer than the mode by this factor are not retrained.


def review_faults(state: SensorState) -> None:
    """Review the faults that are due."""
    contexts = [state.get_context(index) for index in range(len(state.bank.scales))]
    ended: dict[Fault, Resolution] = {}
    for fault in state.faults:
        channel = state.channels.index(fault.channel)
        if fault.overdue_row <= state.row:
            scores = state.get_fault_context(fault).score_targets(np.array([channel]))
            if fault.source == "sensors" and scores.ratios.max() < 1:
                ended[fault] = "recovered"
                continue
            fault.overdue_row = OPEN
        if fault.source != "sensors" or fault.review_row > state.row:
            continue
        if fault.rank == Rank.SPIKE:
            ended[fault] = "recovered"
        elif fault.dismissal == "false_alert" and has_worsened(
            fault, channel, state.get_fault_context(fault)
        ):
            fault.dismissal, fault.dismissed_ratio = None, 0.0
            fault.diagnosis = _recompute_diagnosis(state, fault, channel) or fault.diagnosis
        elif resolution := review_fault(
            fault, channel, contexts, state.period, len(state.faults.shift_rows)
        ):
            if resolution == "recovered" or not state.bank.is_pinned:
                ended[fault] = resolution
        elif fault.subject.channel and state.row - fault.onset > 2 * (
            fault.diagnosed_row - fault.onset
        ):
            fault.diagnosis = _recompute_diagnosis(state, fault, channel) or fault.diagnosis
            context = state.get_fault_context(fault)
            if not state.bank.is_pinned and is_unchanged(context, channel, fault.onset):
                partner = state.faults.get("sensors", fault.partner) if fault.partner else None
                ended |= dict.fromkeys(filter(None, (fault, partner)), "new_normal")
    # Crossed wires are repaired together, though one end may look normal before that.
    remaining = {fault.channel for fault in state.faults if fault.source == "sensors"}
    remaining -= {fault.channel for fault in ended}
    for fault, resolution in ended.items():
        if fault.partner not in remaining:
            close_fault(state, fault, resolution)


def close_fault(state: SensorState, fault: Fault, resolution: Resolution) -> None:
    """End a fault. Its rows are learned if they were a mode or a marginal deviation."""
    faults, row, duration = state.faults, state.row, state.row - fault.onset
    state.remove_fault(fault, resolution)
    relapse_rows = max(RELAPSE_WINDOWS * fault.window_rows, duration)
    faults.relapses[fault.channel] = row + relapse_rows, min(fault.relapse_count + 1, MAX_RELAPSES)
    is_mode = fault.subject == Subject("sensors") or resolution == "new_normal"
    channel = state.channels.index(fault.channel)
    is_learned = is_mode or (_is_marginal(state, fault, channel) and not fault.dismissal)
    state.exclusions.resolve_rows(state.bank, row)
    if state.exclusions.overlaps_rows(fault.channel, fault.onset, row):
        is_mode = is_learned = False
    if is_learned and (resolution == "new_normal" or not is_mode) and row not in faults.shift_rows:
        faults.shift_rows.append(row)
    if not is_learned and fault.rank != Rank.SPIKE:
        faults.corrections.add_corrections(Correction(fault.channel, fault.onset, row))
    for scale in state.bank.scales:
        scale.memory.end_fault(channel, MODE_FACTOR if is_mode else is_learned)
    state.update_feedback()
    if is_learned and fault.rank != Rank.SPIKE:
        _learn_fault(state, fault, resolution)


def _is_marginal(state: SensorState, fault: Fault, channel: int) -> bool:
    """Return whether `fault` was weak enough to be normal operation, such as a tank's refill."""
    is_jump = fault.trigger is not None and fault.trigger.detector in deviations.JUMP_DETECTORS
    if is_jump and state.get_fault_context(fault).scale.usual_errors[channel] > MAX_RELATED_ERROR:
        return True
    return fault.peak_ratio < (MARGINAL_SPIKE if fault.rank == Rank.SPIKE else MARGINAL_PEAK)


def _learn_fault(state: SensorState, fault: Fault, resolution: Resolution) -> None:
    """Disarm the channel at the scales that must first train on the fault's rows.

    Longer scales stay armed for a single channel, as they may still confirm its deviation.
    """
    channels, duration = np.array([state.channels.index(fault.channel)]), state.row - fault.onset
    for scale in state.bank.scales:
        is_diluted = scale.windows.long * scale.block_time > MAX_DILUTION * duration * state.period
        if fault.subject.channel and scale.block_time > fault.block_time:
            scale.refit_targets(channels, state.feedback)
        elif resolution == "new_normal" or not is_diluted:
            scale.relearn_columns(channels, fault.onset, state.feedback)


def _recompute_diagnosis(state: SensorState, fault: Fault, channel: int) -> Diagnosis | None:
    """Return the fault's current diagnosis, or None while its channel cannot be scored."""
    context, fault.diagnosed_row = state.get_fault_context(fault), state.row
    scores = context.score_targets(np.arange(len(state.is_testable)))
    if fault.partner or not scores.ratios[:, channel].any():
        return None
    exceedance = get_exceedance(scores.ratios, scores.limits, channel)
    first = context.scale.store.count_blocks(fault.onset) - context.scale.windows.long
    if first < context.scale.store.start and fault.diagnosis.kind != "deviates":
        return None  # The blocks before the onset, needed for classification, were evicted.
    series = context.read_series(
        channel, scores.model.select_targets(np.array([channel])), context.stop - first
    )
    onset = min(int(series.edges.searchsorted(fault.onset)) + 2, len(series.observed) - 1)
    if not np.isfinite(series.observed - series.expected)[onset:].any():
        return None
    # The partner of a swap may have had no alert, because its predictor was excluded.
    if (
        (trigger := fault.trigger)
        and state.may_alert(trigger.detector)
        and not fault.dismissal
        and (pair := create_swap_faults(state, context, scores, channel, series, onset, trigger))
    ):
        fault.partner = pair[0].partner
        open_fault(state, pair[1])
        state.update_feedback()
        return pair[0].diagnosis
    diagnosis = deviations.diagnose_channel(context, channel, series, onset, exceedance)
    return diagnosis if diagnosis.kind != "spike" else None
