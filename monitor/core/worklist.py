"""Measures each sensor's bias, trend and gain error. It changes no state, and runs on request."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from monitor.aggregation.corrections import OPEN
from monitor.aggregation.store import Blocks
from monitor.core.actions import BIAS_INDEX
from monitor.core.sensor_state import SensorState
from monitor.core.steps import Step, find_onsets, find_steps, select_step
from monitor.core.views import compute_expected
from monitor.diagnosis.context import Context
from monitor.model.arrays import Floats, Ints
from monitor.model.history import AssetHistory
from monitor.model.snapshot import AssetSnapshot, Coverage, Role
from monitor.model.times import DAY, HOUR, from_datetime
from monitor.model.worklist import SensorStatus, WorklistEntry
from monitor.prediction.model import Prediction
from monitor.prediction.signals import CHANGE, CURRENT, LEVEL
from monitor.validation.records import Failure

SEARCHED_WINDOWS = 4  # Long windows in which the start of a deviation is searched for.
DEVIATING_SIGNIFICANCE = 2.0  # The least bias / uncertainty of a `deviating` sensor.
MIN_GAIN_CORRELATION = 0.9  # With a weaker prediction, the slope is not the sensor's gain.
MIN_UNCERTAINTY = 0.01  # A fraction of the channel's standard deviation.
OUTAGE_TYPES = {
    "invalid": "invalid",
    "out_of_limits": "invalid",
    "frozen": "flat",
    "silent": "missing",
}


class Deviation(NamedTuple):
    """One channel's blocks at one time scale, from the estimated start of its deviation."""

    bias: float
    uncertainty: float
    times: Ints
    observed: Floats
    expected: Floats

    def drop_missing(self) -> "Deviation":
        is_valid = np.isfinite(self.observed - self.expected)
        series = self.times[is_valid], self.observed[is_valid], self.expected[is_valid]
        return Deviation(self.bias, self.uncertainty, *series)

    def is_significant(self, error: float) -> bool:
        return abs(error) > DEVIATING_SIGNIFICANCE * self.uncertainty


def create_worklist(
    state: SensorState, snapshot: AssetSnapshot, history: AssetHistory, raw: Floats
) -> list[WorklistEntry]:
    """Return an entry for each measurement. `raw[row, channel]` has the latest scored rows."""
    deviations = _measure_scales(state)
    jumps = _measure_jumps(state, raw, int(snapshot.time))
    outages, calibrations = _sum_outage_times(snapshot, history), history.find_last_calibrations()
    alerts, entries = {alert.channel: alert for alert in snapshot.alerts}, []
    is_valid = ~np.isin(snapshot.coverage, (Coverage.MISSING, Coverage.INVALID))
    for channel in np.flatnonzero(snapshot.roles == Role.MEASUREMENT).tolist():
        name = state.channels[channel]
        deviation = deviations.get(channel) if is_valid[channel] else jumps.get(channel)
        deviation = deviation.drop_missing() if deviation else None
        alert, calibration = alerts.get(name), calibrations.get(name)
        accepted_bias = _sum_accepted_shifts(state, name)
        status = _classify_status(state, name, deviation, accepted_bias)
        entries.append(
            WorklistEntry(
                asset=snapshot.asset,
                channel=name,
                status="alerting" if alert else status,
                kind=snapshot.diagnoses.get(alert.id, alert).kind if alert else None,
                bias=deviation.bias + accepted_bias if deviation else None,
                bias_uncertainty=deviation.uncertainty if deviation else None,
                accepted_bias=accepted_bias,
                trend_per_day=_estimate_trend(deviation) if deviation else None,
                gain_error=_estimate_gain_error(deviation) if deviation else None,
                hours_invalid=outages[name, "invalid"] / HOUR,
                hours_flat=outages[name, "flat"] / HOUR,
                hours_missing=(outages[name, "missing"] + outages[None, "missing"]) / HOUR,
                last_calibration=calibration.time if calibration else None,
                note=getattr(calibration.action, "note", "") if calibration else "",
            )
        )
    return entries


def _measure_scales(state: SensorState) -> dict[int, Deviation]:
    """Return each channel's most significant deviation. If a step began it, that is its bias."""
    deviations: dict[int, Deviation] = {}
    steps: dict[int, list[Step]] = defaultdict(list)
    for index, scale in enumerate(state.bank.scales):
        if scale.is_fitted:
            context, columns = state.get_context(index), np.arange(len(scale.spreads))
            blocks, prediction = scale.predict_blocks(
                scale.model, columns, scale.store.start, context.stop, state.feedback
            )
            for channel, found in _measure_deviations(context, blocks, prediction).items():
                best = deviations.setdefault(channel, found)
                if abs(found.bias) / found.uncertainty > abs(best.bias) / best.uncertainty:
                    deviations[channel] = found
            residuals = blocks.values - prediction.predicted[LEVEL]
            residuals[scale.model.block_counts == 0] = np.nan
            changes = prediction.signals[CHANGE, CURRENT] - prediction.predicted[CHANGE]
            for channel, step in find_steps(residuals, changes):
                steps[channel].append(step)
    return {channel: _apply_step(own, steps[channel]) for channel, own in deviations.items()}


def _measure_deviations(
    context: Context, blocks: Blocks, prediction: Prediction
) -> dict[int, Deviation]:
    model, windows = context.scale.model, context.scale.windows
    block_count = SEARCHED_WINDOWS * windows.long
    targets = np.flatnonzero(
        context.feedback.is_instrument & np.isfinite(model.limits[:, BIAS_INDEX])
    )
    observed = blocks.values[targets, -block_count:].astype(float)
    expected = prediction.predicted[LEVEL][targets, -block_count:].astype(float)
    starts, biases, counts = find_onsets(observed - expected, windows.short, windows.long)
    # The peak is the largest mean error of a long window of held-out, healthy data.
    peaks = np.maximum(model.peaks[targets, BIAS_INDEX], MIN_UNCERTAINTY)
    uncertainties = peaks * model.profiles["spread"][targets] * np.sqrt(windows.long / counts)
    times, deviations = blocks.times[-block_count:], {}
    for index in np.flatnonzero((counts > 0) & (uncertainties > 0)).tolist():
        start, bias, uncertainty = starts[index], biases.item(index), uncertainties.item(index)
        series = times[start:], observed[index, start:], expected[index, start:]
        deviations[targets.item(index)] = Deviation(bias, uncertainty, *series)
    return deviations


def _apply_step(deviation: Deviation, steps: list[Step]) -> Deviation:
    bias = deviation.bias * deviation.is_significant(deviation.bias)
    if not (best := select_step(steps, bias) if steps else None):
        return deviation
    # The level may confirm a step that is no larger than some transients.
    uncertainty = min(best.uncertainty, max(deviation.uncertainty, abs(deviation.bias - best.size)))
    return deviation._replace(bias=best.size, uncertainty=uncertainty)


def _measure_jumps(state: SensorState, raw: Floats, time: int) -> dict[int, Deviation]:
    """Return the offsets that are so large that validation masks their readings."""
    faults = [fault for fault in state.faults if fault.failure == Failure.JUMP]
    scale, deviations = state.bank.scales[0], {}
    row_count = min(len(raw), scale.windows.long)
    estimates = compute_expected(state, row_count) if faults and row_count else raw[:0]
    for fault in faults:
        channel, count = (
            state.channels.index(fault.channel),
            min(state.row - fault.onset, row_count),
        )
        observed, expected = raw[-count:, channel], estimates[-count:, channel]
        valid = np.flatnonzero(np.isfinite(observed - expected))
        if len(valid) > 1 and np.ptp(observed[valid]) > 0:  # A constant is an error value.
            peak = np.fmax(scale.model.peaks[channel, BIAS_INDEX], MIN_UNCERTAINTY)
            deviations[channel] = Deviation(
                float((observed - expected)[valid].mean()),
                float(peak * scale.model.profiles["spread"][channel]),
                *(time + (valid - count) * state.period, observed[valid], expected[valid]),
            )
    return deviations


def _estimate_trend(deviation: Deviation) -> float | None:
    """Return the residual's slope per day, if the bias and its change are significant."""
    if not deviation.is_significant(deviation.bias):
        return None
    days = (deviation.times - deviation.times[0]) / DAY
    slope = np.cov(days, deviation.observed - deviation.expected)[0, 1] / days.var(ddof=1)
    return float(slope) if deviation.is_significant(slope * days[-1]) else None


def _estimate_gain_error(deviation: Deviation) -> float | None:
    """Return None unless the error is significant over the range of the expected values."""
    expected, observed = (
        series - series.mean() for series in (deviation.expected, deviation.observed)
    )
    variance, covariance = expected @ expected, expected @ observed
    is_related = covariance**2 > MIN_GAIN_CORRELATION**2 * variance * (observed @ observed)
    gain_error = float(covariance / variance - 1) if is_related else 0.0
    return gain_error if deviation.is_significant(gain_error * np.ptp(deviation.expected)) else None


def _sum_accepted_shifts(state: SensorState, name: str) -> float:
    """Sum the offsets accepted since the channel's last calibration or history reset."""
    corrections = state.faults.corrections.get_corrections(name)
    resets = (
        correction.stop
        for correction in corrections
        if correction.shift is None and correction.start == -OPEN
    )
    first_row = max([state.calibration_rows.get(name, -1), *resets])
    return float(
        sum(correction.shift or 0 for correction in corrections if correction.stop > first_row)
    )


def _classify_status(
    state: SensorState, name: str, deviation: Deviation | None, accepted_bias: float
) -> SensorStatus:
    fault = state.faults.get("sensors", name)
    if fault and fault.accepted_row == state.calibration_rows.get(name, -1):
        return "unchecked"  # Its history has not been adapted to the calibration yet.
    if accepted_bias or any(fault.channel == name and fault.dismissal for fault in state.faults):
        return "accepted"
    if deviation is None:
        return "unchecked"
    return "deviating" if deviation.is_significant(deviation.bias) else "ok"


def _sum_outage_times(
    snapshot: AssetSnapshot, history: AssetHistory
) -> Counter[tuple[str | None, str]]:
    """Return the duration of the retained alerts in stream time, by channel and outage type."""
    durations = Counter[tuple[str | None, str]]()
    for record in history.alerts.values():
        if outage_type := OUTAGE_TYPES.get(record.alert.kind):
            end = from_datetime(record.resolved.time) if record.resolved else int(snapshot.time)
            durations[record.alert.channel, outage_type] += max(end - record.start_time, 0)
    return durations
