"""Describes the channels that isolation has found faulty."""

import numpy as np

from monitor.detectors.jumps import STEP_BLOCKS
from monitor.diagnosis.conditions import Rank
from monitor.diagnosis.context import Context, Series
from monitor.diagnosis.evidence import find_neighbours
from monitor.diagnosis.faults import Exceedance, Fault
from monitor.diagnosis.kinds import Finding, classify_fault, estimate_onset
from monitor.diagnosis.statistics import compute_deviation, compute_mean
from monitor.diagnosis.summaries import describe_fault, format_names, rank_channels, round_finite
from monitor.model.arrays import Floats, Ints
from monitor.model.events import Diagnosis
from monitor.scales.model import BIAS_INDEX, compute_noise_levels

ANALYZED_WINDOWS = 3
JUMP_DETECTORS = ("spike", "grubbs", "step")


def read_analyzed_series(context: Context, channel: int, without: list[int]) -> Series:
    model = context.score_targets(np.array([channel]), without).model
    return context.read_series(channel, model, ANALYZED_WINDOWS * context.scale.windows.long)


def locate_onset(context: Context, series: Series, detector: str) -> int:
    """Return the index in `series` at which a fault that `detector` found began."""
    if detector not in JUMP_DETECTORS:
        return estimate_onset(series.observed, series.expected)
    # These detectors respond to a single jump, for one window after it.
    windows = context.scale.windows
    count = windows.long if detector == "grubbs" else windows.short + 10
    jumps = np.nan_to_num(np.diff(series.observed - series.expected)[-count:])
    sizes = np.abs(jumps)
    if detector != "step":
        sizes = np.minimum(sizes, np.append(sizes[1:], 0))
    return len(series.observed) - len(jumps) + int(sizes.argmax())


def diagnose_channel(
    context: Context,
    channel: int,
    series: Series,
    onset: int,
    exceedance: Exceedance,
    partner: int | None = None,
) -> Diagnosis:
    is_jump = exceedance.detector in ("spike", "grubbs")
    finding = classify_fault(series.observed, series.expected, onset, is_jump)
    finding = finding if partner is None else Finding("swapped")
    errors = np.nan_to_num(np.abs(series.observed - series.expected)[onset:])
    # The quoted block is the worst for a spike, and otherwise the latest with a large error.
    is_quotable = errors >= (errors.max() if finding.kind == "spike" else np.quantile(errors, 0.75))
    block = onset + int(np.flatnonzero(is_quotable)[-1])
    origin, spread = context.origins[channel], float(compute_deviation(series.observed))
    observed, expected = (_round_to_signal(signal[block] + origin, spread) for signal in series[:2])
    first = min(onset, len(series.observed) - context.scale.windows.short)
    _, neighbours = find_neighbours(context, channel, series.values[:, max(first, 0) :])
    name, partner_name = context.channels[channel], None
    if partner is not None:
        partner_name = context.channels[partner]
    return Diagnosis(
        channel=name,
        kind=finding.kind,
        summary=describe_fault(
            finding.kind, name, (observed, expected), neighbours, finding.gain, partner_name
        ),
        observed=observed,
        expected=expected,
        neighbours=neighbours,
        **exceedance._asdict(),
    )


def diagnose_group(
    context: Context, channels: Ints, ratios: Floats, exceedance: Exceedance
) -> Diagnosis:
    order = np.argsort(-ratios, kind="stable")
    names = [context.channels[channel] for channel in channels[order]]
    return Diagnosis(
        channel=None,
        kind="process",
        summary=f"Several channels left normal together, most of all {format_names(names)}. "
        "Look at the machine, or at what these sensors share",
        channels=rank_channels(names, ratios[order]),
        **exceedance._asdict(),
    )


def create_fault(
    context: Context, channel: int, diagnosis: Diagnosis, series: Series, onset: int
) -> Fault:
    scale, is_spike = context.scale, diagnosis.kind == "spike"
    block_rows = (series.edges[-1] - series.edges[0]) / len(series.observed)
    window_rows = round(scale.windows.long * block_rows)
    return Fault(
        source="sensors",
        channel=context.channels[channel],
        diagnosis=diagnosis,
        rank=Rank.SPIKE if is_spike else Rank.FAULT,
        onset=int(series.edges[max(onset - 2, 0)]),
        detected=context.row,
        review_row=context.row + is_spike * window_rows,
        block_time=scale.block_time,
        window_rows=window_rows,
        diagnosed_row=context.row,
        trigger=Exceedance(diagnosis.detector, diagnosis.score, diagnosis.threshold),
        is_abrupt=diagnosis.detector == "step",
        step_size=_measure_step(context, channel, series, onset),
        reviewed_row=context.row - 1,
        peak_ratio=diagnosis.score / diagnosis.threshold,
    )


def _measure_step(context: Context, channel: int, series: Series, onset: int) -> float:
    """Return the largest shift of the residual since `onset`, over the noise level of its bias."""
    model, residuals = context.scale.model, series.observed - series.expected
    shifts = np.abs(residuals[onset:] - compute_mean(residuals[:onset][-STEP_BLOCKS:]))
    noise = compute_noise_levels(model.peaks[channel])[BIAS_INDEX]
    return float(np.nan_to_num(shifts / (noise * model.profiles["spread"][channel])).max())


def _round_to_signal(value: float, spread: float) -> float | None:
    """Drop the digits that single-precision storage has added."""
    if not spread > 0:
        return round_finite(value)
    return round_finite(round(float(value), 5 - int(np.floor(np.log10(spread)))))
