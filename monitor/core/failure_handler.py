"""Opens and closes faults when a channel's validation status changes."""

from itertools import compress

import numpy as np
from msgspec.structs import replace

from monitor.core.explanations import relearn_if_rounded, relearn_transition
from monitor.core.sensor_state import SensorState
from monitor.diagnosis import failures
from monitor.diagnosis.conditions import Rank, Subject
from monitor.diagnosis.corrections import Correction
from monitor.diagnosis.evidence import read_plotted_series
from monitor.diagnosis.faults import Fault
from monitor.diagnosis.isolation import GROUP_SIZE
from monitor.diagnosis.summaries import describe_fault
from monitor.diagnosis.tracking import LOSS_DETECTORS
from monitor.diagnosis.transitions import find_transition, has_correlated_channel, has_rare_switch
from monitor.model.arrays import Floats, Ints
from monitor.model.events import Diagnosis, Resolution
from monitor.model.times import DAY, SECOND
from monitor.validation.kernel import MIN_ESTABLISHED_READINGS
from monitor.validation.records import MAX_STATE_VALUES, Failure, Presence

RANKS = {Failure.SPIKE: Rank.SPIKE, Failure.INTERMITTENT: Rank.INTERMITTENT}
RAMP_TIME = 60 * SECOND  # The time that is masked before and after a stop or a start.
ABRUPT_WINDOWS = 16  # A flat run within this many windows of a step belongs to the same fault.
CONTEXT_ROWS = 600  # The rows before a failure that its readings are compared with.
MAX_PLAUSIBLE_TIME = 7 * DAY  # A level that a group of channels holds this long is learned.


def handle_validation(state: SensorState, values: Floats, is_reference: bool) -> None:
    """`values[row, channel]` are the raw rows up to the current one."""
    state.apply_roles()
    records = state.validator.records
    if records["failure"].any():  # Their diagnosis reads the time scales.
        state.update_feedback()
    for fault in state.faults:
        record = records[state.channels.index(fault.channel)]
        if fault.source == "validation" and record["failure"] != fault.failure:
            close_failure(state, fault, "recovered")
    for channel in np.flatnonzero(records["failure"]).tolist():
        if records["failure"][channel] and not state.faults.get(
            "validation", state.channels[channel]
        ):
            _open_failure(state, channel, values, is_reference)
    if ramp_rows := min(RAMP_TIME // state.period, state.shape.lookback // 2):
        ramp = state.row - ramp_rows, state.row + ramp_rows
        switched = compress(state.channels, records["has_switched"].tolist())
        state.faults.corrections.add_corrections(*(Correction(name, *ramp) for name in switched))
    records["has_switched"] = False
    _update_silences(state)
    state.update_feedback()


def close_failure(state: SensorState, fault: Fault, resolution: Resolution) -> None:
    state.remove_fault(fault, resolution)
    channel = state.channels.index(fault.channel)
    if fault.is_excluding:
        state.faults.corrections.add_corrections(Correction(fault.channel, fault.onset, state.row))
    if fault.diagnosis.kind == "process":  # An operating mode: its recurrence is valid.
        record = state.validator.records[channel]
        levels = np.array([[record["failed_value"]]])
        state.validator.extend_range(np.array([channel]), levels)
        record["rest_value"] = 0 if abs(levels) < abs(record["last"]) / 2 else record["rest_value"]


def expire_failures(state: SensorState) -> None:
    """Learn the level that a group of channels has kept since it jumped there."""
    for fault in state.faults:
        if fault.source == "validation" and fault.review_row <= state.row:
            close_failure(state, fault, "new_normal")
            channels = np.array([state.channels.index(fault.channel)])
            state.update_feedback()
            state.bank.relearn_columns(channels, state.row, state.feedback)


def _open_failure(state: SensorState, channel: int, values: Floats, is_reference: bool) -> None:
    records, name = state.validator.records, state.channels[channel]
    record = records[channel]
    failure, onset = Failure(record["failure"]), int(record["onset_row"])
    fault = Fault(
        source="validation",
        channel=name,
        diagnosis=failures.diagnose_failure(name, record, _get_expected(state, channel)),
        rank=RANKS.get(failure, Rank.FAILURE),
        onset=onset,
        detected=state.row,
        failure=failure,
    )
    values = values[-(state.row - onset) - CONTEXT_ROWS :]
    start = max(len(values) - (state.row - onset), 0)
    if failure <= Failure.INTERMITTENT and record["invalid_type"] == Failure.JUMP:
        is_valid = (records["last_invalid"] == 0) | (
            records["reading_count"] - records["last_invalid"] > len(values)
        )
        is_state = records["distinct_count"] <= MAX_STATE_VALUES
        if has_rare_switch(values[: start + 2], is_state) or has_correlated_channel(
            values, channel, is_valid
        ):
            state.validator.extend_range(np.array([channel]), values[start:, [channel]])
            return
    elif failure > Failure.INTERMITTENT:
        group = failures.find_simultaneous(records, channel)
        # A jump that coincides with a changeover is not a unit change.
        others = np.where(np.isin(np.arange(len(records)), group), np.nan, values)
        has_switched = (
            _find_transition_channels(state, others, start, np.arange(len(records))) is not None
        )
        is_plausible = failure == Failure.JUMP and failures.is_plausible_jump(
            records[group], values[start:, group], has_switched
        )
        # Exact zeros on all channels indicate a lost link: a stopped machine still has noise.
        instruments = np.flatnonzero(state.validator.find_instruments())
        is_all_zero = len(instruments) >= GROUP_SIZE and not values[start:, instruments].any()
        if is_all_zero and record["valid_count"] >= MIN_ESTABLISHED_READINGS and not is_reference:
            group = instruments
        elif is_plausible and _accept_if_explained(state, group, values, start, is_reference):
            return
        if failure == Failure.FLAT and _is_only_rounded(state, channel, values, start):
            return
        names = [state.channels[column] for column in group]
        if joined := _find_group_diagnosis(state, fault):
            fault.diagnosis = joined
        elif len(group) >= GROUP_SIZE:
            fault.diagnosis = failures.diagnose_group_failure(names, failure, is_plausible)
        elif is_plausible and _is_exchange(state, group):
            partner = names[names[0] == name]
            summary = describe_fault("swapped", name, (None, None), (), 1, partner)
            fault.diagnosis = replace(fault.diagnosis, kind="swapped", summary=summary)
            fault.partner = partner
        if fault.diagnosis.kind == "process" and values[-1, channel] != 0:
            fault.review_row = onset + max(
                MAX_PLAUSIBLE_TIME // state.period, state.shape.reference
            )
        # Stiction and clipping cause flat runs, which belong to the existing fault.
        deviation = state.faults.get("sensors", name)
        if failure == Failure.FLAT and deviation and deviation.rank == Rank.FAULT:
            windows = ABRUPT_WINDOWS if deviation.is_abrupt else 1
            is_same = onset < deviation.detected + windows * deviation.window_rows
            is_same |= deviation.diagnosis.detector in LOSS_DETECTORS
            fault.rank = Rank.FAULT if is_same else Rank.FAILURE
    if not state.may_alert(fault.diagnosis.detector):
        fault.dismissal = "retired"
    state.add_fault(fault)


def _get_expected(state: SensorState, channel: int) -> float:
    context = state.get_context(0)
    expected = read_plotted_series(context, channel).expected
    return float(expected[-1] + context.origins[channel]) if len(expected) else np.nan


def _accept_if_explained(
    state: SensorState, group: Ints, values: Floats, start: int, is_reference: bool
) -> bool:
    """Accept a jump as valid at a stop or a start, or if the range is not yet established."""
    records = state.validator.records
    moved_channels = _find_transition_channels(state, values, start, group)
    if (
        moved_channels is None
        and not is_reference
        and records["valid_count"][group].min() >= MIN_ESTABLISHED_READINGS
    ):
        return False
    moved_channels = group if moved_channels is None else np.union1d(moved_channels, group)
    state.validator.extend_range(group, values[start:, group])
    relearn_transition(
        state, moved_channels, state.row - (len(values) - start), values[-1, moved_channels]
    )
    return True


def _find_transition_channels(
    state: SensorState, values: Floats, start: int, suspects: Ints
) -> Ints | None:
    records = state.validator.records
    # A run signal's role is not inferred until some time after its first change.
    is_instrument = state.validator.find_instruments() & (records["distinct_count"] > 2)
    return find_transition(values, start, suspects, is_instrument, records["rest_value"] == 0)


def _is_only_rounded(state: SensorState, channel: int, values: Floats, start: int) -> bool:
    latest = values[start:]
    record = state.validator.records[channel]
    error = max(record["high"] - record["low"], 0) / 8
    return relearn_if_rounded(state, channel, latest, error)


def _is_exchange(state: SensorState, group: Ints) -> bool:
    """Whether each of two channels has jumped into the range of the other."""
    own, other = state.validator.records[group], state.validator.records[group[::-1]]
    margin, value = (other["high"] - other["low"]) / 4, own["failed_value"]
    return len(group) == 2 and bool(
        ((other["low"] - margin < value) & (value < other["high"] + margin)).all()
    )


def _find_group_diagnosis(state: SensorState, fault: Fault) -> Diagnosis | None:
    """Return the diagnosis of a group that began to fail at the same time, if there is one."""
    for other in state.faults:
        is_simultaneous = abs(other.onset - fault.onset) <= failures.MAX_ONSET_DISTANCE
        if other.subject == Subject("validation") and is_simultaneous:
            return other.diagnosis
    return None


def _update_silences(state: SensorState) -> None:
    """Raise one alert per silent channel, or one on the asset for several in a test window."""
    presence, faults = state.validator.records["presence"], state.faults
    for fault in faults:
        if fault.source == "silence" and not presence[state.channels.index(fault.channel)]:
            faults.remove(fault, "recovered")
    silent = (state.channels[column] for column in np.flatnonzero(presence == Presence.SILENT))
    names = [name for name in silent if not faults.get("silence", name)]
    recent = [
        fault.channel
        for fault in faults
        if fault.source == "silence" and state.row - fault.detected < state.shape.lookback
    ]
    is_group = len(names) + len(recent) >= GROUP_SIZE
    shared = failures.diagnose_silence(None, names + recent) if names and is_group else None
    for name in names:
        diagnosis = shared or failures.diagnose_silence(name, [name])
        faults.add(
            Fault(
                source="silence",
                channel=name,
                diagnosis=diagnosis,
                rank=Rank.FAULT,
                onset=state.row,
                detected=state.row,
            )
        )
