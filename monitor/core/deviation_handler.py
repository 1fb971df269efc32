"""Opens a fault when a score passes its limit."""

import numpy as np
from msgspec.structs import replace

from monitor.core.explanations import explain_deviation
from monitor.core.sensor_state import DETECTOR_NAMES, SensorState
from monitor.detectors.sensors import IS_TRANSIENT, STATISTICS
from monitor.diagnosis import deviations
from monitor.diagnosis.conditions import Rank, Subject
from monitor.diagnosis.context import Assessment, Context, Series
from monitor.diagnosis.corrections import Correction
from monitor.diagnosis.faults import Exceedance, Fault
from monitor.diagnosis.isolation import GROUP_SIZE, MAX_FAULTY, is_confirmed, isolate_faults
from monitor.diagnosis.swaps import find_partner
from monitor.model.arrays import Floats
from monitor.scales.scale import TimeScale

SPIKE_INDEX = list(DETECTOR_NAMES).index("spike")
# The E-score also rises next to a faulty neighbour, and Grubbs' G at a load change. Each counts
# only while the channel's own prediction score reaches this fraction of its limit.
MIN_CONFIRMATION = 0.85
EPISODE_WINDOWS = 4  # Long windows after which an ambiguous diagnosis may be deferred again.


def confirm_window_ratios(window_ratios: Floats, ratios: Floats) -> Floats:
    """Return the E-score and Grubbs ratios[2, ...], or 0 where `ratios` do not confirm them."""
    count = window_ratios.shape[-1]
    confirmations = np.stack([ratios[:SPIKE_INDEX].max(0), ratios[SPIKE_INDEX]])[..., :count]
    return np.where(confirmations > MIN_CONFIRMATION, np.fmax(window_ratios, 0), 0)


def handle_exceedance(state: SensorState, index: int) -> bool:
    """Diagnose time scale `index`. Return False if the evidence is inconclusive."""
    scale = state.bank.scales[index]
    if scale.is_stale(state.row):
        scale.update_model(state.row, state.bank.compute_spreads(), state.feedback)
    context = state.get_context(index)
    scores = context.score_targets(np.arange(len(state.is_testable)))
    ratios, limits = _add_window_scores(state, scores, index)
    ratios = ratios * state.is_enabled[:, None] * state.is_testable
    worst = ratios.max(0)
    suspects = np.flatnonzero(worst > 1)
    if not len(suspects):
        return True

    suspects = suspects[np.argsort(-worst[suspects], kind="stable")]
    checked = suspects[:MAX_FAULTY].tolist()
    if not any(
        is_confirmed(context, scores, ratios[:, candidate], candidate) for candidate in checked
    ):
        return False
    faulty, runner_up = isolate_faults(context, scores, suspects)
    channel = faulty[0] if faulty else int(worst.argmax())
    exceedance = get_exceedance(
        ratios, limits, channel if worst[channel] > 1 else int(worst.argmax())
    )
    series = deviations.read_analyzed_series(context, channel, faulty[1:2])
    onset = deviations.locate_onset(context, series, exceedance.detector)
    is_explained = explain_deviation(state, context, faulty or [channel], series, onset, worst)
    if is_explained or not faulty:
        return False
    if not (
        faults := create_swap_faults(state, context, scores, channel, series, onset, exceedance)
    ):
        # Steps and spikes are transient, so their diagnosis cannot be deferred.
        is_lasting = ratios[: len(STATISTICS)][~IS_TRANSIENT].max() > 1
        if runner_up is not None and is_lasting and _defer_isolation(state, scale):
            return False
        if len(faulty) >= GROUP_SIZE:
            members = np.union1d(suspects, faulty)
            diagnosis = deviations.diagnose_group(context, members, worst[members], exceedance)
        else:
            members = np.array([channel])
            diagnosis = deviations.diagnose_channel(context, channel, series, onset, exceedance)
            if runner_up is not None and is_lasting:
                runner_up_hint = f". If it is in order, check {state.channels[runner_up]}"
                diagnosis = replace(diagnosis, summary=diagnosis.summary + runner_up_hint)
        faults = [
            deviations.create_fault(context, member, diagnosis, series, onset) for member in members
        ]
    for fault in faults:
        open_fault(state, fault)
    state.update_feedback()
    return True


def get_exceedance(ratios: Floats, limits: Floats, column: int) -> Exceedance:
    """Return the highest score of `column`, from tables [detector, column]."""
    best = ratios[:, column].argmax()
    limit = float(limits[best, column])
    return Exceedance(str(DETECTOR_NAMES[best]), float(ratios[best, column]) * limit, limit)


def create_swap_faults(
    state: SensorState,
    context: Context,
    scores: Assessment,
    channel: int,
    series: Series,
    onset: int,
    exceedance: Exceedance,
) -> list[Fault]:
    """Return the faults of both ends if `channel` is crossed with another, and otherwise none."""
    recent = [
        fault.channel
        for fault in state.faults
        if fault.subject == Subject("sensors", fault.channel)
        and fault.is_excluding
        and not (fault.partner or fault.dismissal)
        and fault.detected >= series.edges[onset]
    ]
    ratios = scores.ratios * state.is_enabled[: len(STATISTICS), None]
    worst = scores.ratios.max(0)
    partner = find_partner(context, channel, series, onset, worst, np.isin(state.channels, recent))
    faults = []
    for own, other in ((channel, partner), (partner, channel)) if partner is not None else ():
        if own == partner:
            series = deviations.read_analyzed_series(context, own, [other])
            if ratios[:, own].max() > 1:
                exceedance = get_exceedance(ratios, scores.limits, own)
        diagnosis = deviations.diagnose_channel(context, own, series, onset, exceedance, other)
        faults.append(deviations.create_fault(context, own, diagnosis, series, onset))
        faults[-1].partner = state.channels[other]
    return faults


def open_fault(state: SensorState, fault: Fault) -> None:
    until, count = state.faults.relapses.pop(fault.channel, (0, 0))
    if state.row < until:
        delay = (fault.review_row - state.row) * 2**count
        fault = replace(fault, relapse_count=count, review_row=state.row + delay)
    if fault.rank == Rank.SPIKE:
        state.faults.corrections.add_corrections(
            Correction(fault.channel, fault.onset + 2, fault.onset + 4)
        )
    state.add_fault(fault)


def _defer_isolation(state: SensorState, scale: TimeScale) -> bool:
    """Return True for one long window from the first ambiguous diagnosis of an episode."""
    window_rows = scale.windows.long * scale.block_time // state.period
    starts = state.faults.deferral_rows
    if state.row - starts.setdefault(scale.block_time, state.row) > EPISODE_WINDOWS * window_rows:
        starts[scale.block_time] = state.row
    return state.row - starts[scale.block_time] < window_rows


def _add_window_scores(state: SensorState, scores: Assessment, index: int) -> tuple[Floats, Floats]:
    """Return ratios and limits of all detectors. Only the shortest scale has window scores."""
    ratios, limits = (np.pad(table, ((0, 2), (0, 0))) for table in (scores.ratios, scores.limits))
    if not index:
        window = slice(len(STATISTICS), None), slice(len(state.channels))
        limits[window] = state.window_detectors.limits * state.limit_factors[window]
        window_ratios = state.window_detectors.scores / limits[window]
        ratios[window] = confirm_window_ratios(window_ratios, scores.ratios)
    return ratios, limits
