"""Builds the read-only views of an asset: its snapshot, plots and traces."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from monitor.calibration.limits import WEAK_PREDICTION
from monitor.core.detector_scores import select_detector_scores
from monitor.core.sensor_state import SensorState
from monitor.diagnosis.evidence import create_evidence, read_plotted_series
from monitor.model.arrays import Codes, Flags, Floats, Ints, Records, Singles, kernel
from monitor.model.snapshot import AssetSnapshot, Coverage, Evidence, Trace
from monitor.model.times import SECOND
from monitor.prediction.regression import LEVEL_CONTEXT_BLOCKS, predict_levels
from monitor.validation.records import SEED_COUNT, Failure

if TYPE_CHECKING:
    from monitor.core.pipeline import Pipeline

# Passed as an argument: a kernel's cache digest does not cover the validation package.
INTERMITTENT = Failure.INTERMITTENT.value


def create_snapshot(
    pipeline: "Pipeline", first_row: int, time: int, is_running: bool
) -> AssetSnapshot:
    """`first_row` is the row at which live data began."""
    state, values = pipeline.sensors, pipeline.get_scored_rows(1).values
    detectors, count = state.window_detectors, len(state.channels)
    observed = values[-1].copy() if len(values) else np.full(count, np.nan)
    horizons = _compute_horizons(state)
    warm_up = _compute_warm_up(state, horizons)
    coverage, roles, peak_ratio = _summarize_channels(
        state.validator.records, state.feedback.is_instrument, pipeline.scanner.peaks,
        warm_up, horizons, observed, len(values) > 0, INTERMITTENT,
    )  # fmt: skip
    scores, limits = select_detector_scores(state)
    conditions = state.faults.get_conditions()
    return AssetSnapshot(
        asset=pipeline.alerts.asset,
        channels=state.channels,
        time=time,
        period=pipeline.period,
        row_count=pipeline.row_count - first_row,
        hop_count=(state.row - first_row) // pipeline.shape.hop,
        is_running=is_running,
        is_stopped=state.validator.is_stopped(),
        is_pinned=state.bank.is_pinned,
        warm_up=warm_up,
        warm_up_reason=_explain_warm_up(state, warm_up, is_running),
        coverage=coverage,
        roles=roles,
        horizon_seconds=horizons / SECOND,
        e_score=detectors.scores[0],
        grubbs_outliers=detectors.outliers,
        grubbs_flagged_hops=detectors.flagged_hops,
        observed=observed,
        expected=compute_expected(state, 1)[-1] if len(values) else observed,
        scores=scores,
        limits=limits,
        peak_ratio=peak_ratio,
        process=dict(pipeline.process.latest) if pipeline.process else {},
        alerts=tuple(alert.event for alert in pipeline.alerts.alerts.values()),
        diagnoses={
            alert.event.id: conditions[subject].diagnosis
            for subject, alert in pipeline.alerts.alerts.items()
            if subject in conditions
        },
    )


def compute_expected(state: SensorState, row_count: int) -> Floats:
    """Return expected[row, channel] for the latest rows; NaN for a channel with no model."""
    context, count = state.get_context(0), len(state.channels)
    store, model = context.scale.store, context.scale.model
    if not np.count_nonzero(model.block_counts):
        return np.full((row_count, count), np.nan)
    start = state.row - row_count - LEVEL_CONTEXT_BLOCKS
    values = store.read(start, state.row, state.feedback.corrections).values
    predicted = predict_levels(values, model.predictors, row_count)
    return _add_origins(
        predicted, context.origins, model.block_counts, state.feedback.is_instrument
    )


@kernel
def _add_origins(
    predicted: Singles, origins: Floats, block_counts: Ints, is_instrument: Flags
) -> Floats:
    """Return expected[row, channel], with NaN for all but the fitted instruments."""
    expected = np.empty((len(predicted), len(origins)))
    for row in range(len(predicted)):
        for channel in range(len(origins)):
            is_known = block_counts[channel] > 0 and is_instrument[channel]
            expected[row, channel] = (
                predicted[row, channel] + origins[channel] if is_known else np.nan
            )
    return expected


def create_plot(pipeline: "Pipeline", name: str) -> Evidence | None:
    """Plot a channel at the time scale of its fault, or else row by row."""
    state, rows = pipeline.sensors, pipeline.get_scored_rows()
    if name not in state.channels or not len(rows):
        return None
    channel = state.channels.index(name)
    context = state.get_fault_context(state.faults.get("sensors", name))
    series = read_plotted_series(context, channel)
    evidence = create_evidence(pipeline.alerts.asset, context, channel, series)
    if context.scale.store.duration or not len(evidence.times):
        return evidence
    # Single rows are shown as they arrived, with the readings that validation has masked.
    rows = rows[-len(evidence.times) :]
    others = [state.channels.index(other.channel) for other in evidence.neighbours]
    is_instrument = state.feedback.is_instrument[channel]
    return replace(
        evidence,
        times=rows.times.copy(),
        observed=rows.values[:, channel].copy(),
        expected=np.where(is_instrument, evidence.expected[-len(rows) :], np.nan),
        neighbour_values=rows.values[:, others],
    )


def create_trace(
    pipeline: "Pipeline", times: Ints, e_scores: Floats, outliers: Ints, ratios: dict[str, Floats]
) -> Trace:
    return Trace(
        asset=pipeline.alerts.asset,
        channels=pipeline.channels,
        times=times,
        e_score=e_scores,
        grubbs_outliers=outliers,
        ratios=ratios,
    )


def _compute_horizons(state: SensorState) -> Floats:
    """Return the time that training withholds at each channel's longest armed scale."""
    horizons = np.zeros(len(state.channels))
    for scale in reversed(state.bank.scales):
        withheld = scale.store.count_blocks(state.row) if scale.reference else scale.updated_at
        horizon = max(withheld - scale.training_stop, scale.windows.long) * scale.block_time
        if not _fill_armed_channels(scale.model.limits, horizon, horizons):
            break
    return horizons


@kernel
def _fill_armed_channels(limits: Singles, value: int, output: Floats) -> int:
    """Set the armed channels that are still 0 in `output`, and return how many remain 0."""
    remaining_count = 0
    for channel in range(len(output)):
        if not output[channel] and abs(limits[channel, 0]) < np.inf:
            output[channel] = value
        remaining_count += not output[channel]
    return remaining_count


def _compute_warm_up(state: SensorState, horizons: Floats) -> Floats:
    """Return 1 once a scale is armed, or once it is clear that no other channel predicts this."""
    if np.count_nonzero(horizons) == len(horizons):
        return np.ones(len(horizons))
    scale, count = state.bank.scales[0], len(state.channels)
    needed = SEED_COUNT + scale.min_blocks * 4 / 3
    needed += -needed % scale.windows.long
    progress = np.minimum(state.validator.records["valid_count"] / needed, 0.99)
    is_fitted = scale.model.block_counts[:count] >= scale.min_blocks
    is_related = scale.model.profiles["unexplained"][:count] < WEAK_PREDICTION
    is_done = (horizons > 0) | (is_fitted & ~(is_related & state.feedback.is_instrument[:count]))
    return np.where(is_done, 1.0, progress)


@kernel
def _summarize_channels(
    records: Records, is_instrument: Flags, peaks: Floats,
    warm_up: Floats, horizons: Floats, observed: Floats, has_rows: bool, max_valid_failure: int,
) -> tuple[Codes, Codes, Floats]:  # fmt: skip
    """Return each channel's coverage, role and peak ratio. `records` are the validator's."""
    coverage, roles = np.empty(len(records), np.uint8), np.empty(len(records), np.uint8)
    peak_ratios = np.empty(len(records))
    for channel, record in enumerate(records):
        if has_rows and observed[channel] != observed[channel]:
            coverage[channel] = Coverage.MISSING.value
        elif record.failure > max_valid_failure:
            coverage[channel] = Coverage.INVALID.value
        elif warm_up[channel] < 1:
            coverage[channel] = Coverage.WARMING_UP.value
        elif record.distinct_count <= 1:
            coverage[channel] = Coverage.CONSTANT.value
        elif not is_instrument[channel]:
            coverage[channel] = Coverage.AUXILIARY.value
        elif horizons[channel] > 0:
            coverage[channel] = Coverage.COVERED.value
        else:
            coverage[channel] = Coverage.ISOLATED.value
        earlier, later = peaks[0, channel], peaks[1, channel]
        peak = later if later > earlier or earlier != earlier else earlier
        roles[channel], peak_ratios[channel] = (
            record.role,
            peak if is_instrument[channel] else np.nan,
        )
    return coverage, roles, peak_ratios


def _explain_warm_up(state: SensorState, warm_up: Floats, is_running: bool) -> str:
    count = np.count_nonzero(warm_up < 1)
    if not count:
        return ""
    if state.bank.is_pinned:
        return f"the pinned reference has too little data on {count} of the channels"
    if not is_running:
        return "the machine is not running, and nothing is learned until it does"
    if warm_up.min() == 0.99:
        return f"{count} of the channels have not yet varied enough to show how they relate"
    if count < len(warm_up):
        return f"{count} of the channels are new or have reported too little"
    remaining = state.validator.records["valid_count"].max() * (1 / max(warm_up.max(), 1e-3) - 1)
    return f"learning what is normal; about {round(remaining):,} more rows to go"
