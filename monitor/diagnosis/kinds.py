"""Estimates a fault's onset and kind, from a channel's blocks and their prediction.

A kind is reported only if its model explains the blocks since the onset, and no other kind's does.
"""

from typing import NamedTuple

import numpy as np

from monitor.diagnosis.statistics import compute_deviation, compute_mean, correlate_pair
from monitor.model.arrays import Floats
from monitor.model.events import Kind

MIN_BLOCKS = 8
LAG_RATES = (0.3, 0.1, 0.03)  # Per block.
MAX_LAG_BLOCKS = 400  # After this many blocks, the slowest lag's response is negligible.
MIN_NOISE_RATIO = 1.7
FLAT_CHANGE, MIN_SLIP = 0.1, 3.0  # Times the usual predicted change.
MAX_FLAT_SHARE = 0.2  # The largest fraction of flat blocks before the onset.
# Costs are twice a negative log likelihood.
PARAMETER_COST = 2.0
MIN_COST_MARGIN = 6.0
MAX_FIT_ERROR = 6.0  # Times the healthy variance of the residual.
PARAMETER_COUNTS: dict[Kind, int] = {
    "noisy": 0,
    "offset": 1,
    "drift": 1,
    "decoupled": 1,
    "lag": 1,
    "clipped": 1,
    "stiction": 1,
    "gain": 2,
    "inverted": 2,
}


class Finding(NamedTuple):
    kind: Kind
    gain: float = 1.0


def estimate_onset(observed: Floats, expected: Floats) -> int:
    """Return the index that best splits the errors into a healthy part and a faulty one."""
    residual = observed - expected
    change, predicted = np.diff(observed, prepend=np.nan), np.diff(expected, prepend=np.nan)
    floor = 0.2 * compute_mean(np.abs(predicted)) + 1e-300
    features = np.array(
        [
            residual,
            np.sqrt(np.abs(residual)),
            np.sqrt(np.abs(change - predicted)),
            (np.abs(change) - np.abs(predicted)) / (np.abs(change) + np.abs(predicted) + floor),
        ]
    )
    is_known = np.isfinite(features)
    counts = np.maximum(is_known.sum(1, keepdims=True), 1)
    features = np.where(is_known, features, 0)
    features = np.where(is_known, features - features.sum(1, keepdims=True) / counts, 0)
    size, splits = len(observed), np.arange(1, len(observed))
    explained = np.cumsum(features, 1)[:, :-1] ** 2 * size / (splits * (size - splits))
    shares = explained / ((features**2).sum(1, keepdims=True) + 1e-300)
    return int(np.argmin(np.log(np.maximum(1 - shares, 1e-6)).sum(0)[: 1 - MIN_BLOCKS or None])) + 1


def classify_fault(observed: Floats, expected: Floats, onset: int, is_jump: bool) -> Finding:
    """`is_jump` is True if a spike test detected the fault."""
    residual = observed - expected
    healthy = residual[:onset][np.isfinite(residual[:onset])]
    is_known = np.isfinite(residual[onset:])
    actual, predicted = observed[onset:][is_known], expected[onset:][is_known]
    if len(healthy) < MIN_BLOCKS or not len(actual):
        return Finding("deviates")
    errors = np.abs(actual - predicted - np.median(healthy[-MIN_BLOCKS:]))
    if is_jump and errors[:3].max() == errors.max() and (errors[3:] < errors.max() / 3).all():
        return Finding("spike")
    if len(actual) < MIN_BLOCKS:
        return Finding("deviates")
    if kind := _classify_flat_runs(observed[:onset], actual, predicted):
        return Finding(kind)
    predicted = predicted + healthy.mean()
    slope = _fit_slope(actual, predicted)
    squares = _compute_squared_errors(actual, predicted, slope, healthy)
    floor, parameter_cost = 0.5 * healthy.var() + 1e-300, PARAMETER_COST
    # Errors that are correlated in time carry less evidence than their count suggests.
    autocorrelation = _compute_autocorrelation(healthy)
    if "noisy" in squares:
        autocorrelation = min(
            _compute_autocorrelation(actual - predicted), _compute_autocorrelation(actual)
        )
    evidence = max(len(actual) * (1 - autocorrelation) / (1 + autocorrelation), 2)
    if "noisy" in squares:
        # A free level is unlikely to match the prediction by chance (the Occam factor).
        variance = compute_deviation(observed[:onset]) ** 2
        parameter_cost += np.log1p(evidence * variance / max(min(squares.values()), floor))
    costs = {
        kind: evidence * np.log(max(square, floor)) + parameter_cost * PARAMETER_COUNTS[kind]
        for kind, square in squares.items()
    }
    best, runner_up = sorted(costs, key=costs.__getitem__)[:2]
    is_good_fit = squares[best] < MAX_FIT_ERROR * healthy.var() or best in ("noisy", "decoupled")
    if costs[runner_up] - costs[best] < MIN_COST_MARGIN or not is_good_fit:
        return Finding("deviates")
    return Finding(best, slope)


def _classify_flat_runs(earlier: Floats, actual: Floats, predicted: Floats) -> Kind | None:
    """Return the kind that the flat runs of `actual` show, if `earlier` blocks had few."""
    changes, usual = np.abs(np.diff(actual)), np.abs(np.diff(predicted))
    is_flat = changes <= FLAT_CHANGE * np.median(usual)
    if compute_mean(np.abs(np.diff(earlier)) <= FLAT_CHANGE * np.median(usual)) > MAX_FLAT_SHARE:
        return None
    if (changes > MIN_SLIP * usual.mean()).sum() >= 2 and is_flat.mean() > 0.6:
        return "stiction"
    levels, run_count = np.unique(actual[1:][changes == 0]), (np.diff(1 * (changes == 0)) > 0).sum()
    if (changes == 0).mean() > 2 * MAX_FLAT_SHARE and run_count >= 2:
        is_extreme = len(levels) == 1 and levels[0] in (actual.min(), actual.max())
        return "clipped" if is_extreme else "stiction" if len(levels) > 2 else "deviates"
    if np.ptp(actual[-MIN_BLOCKS:]) > 0:
        return None
    # Clipping is flat on one side only, and stiction only for small changes.
    min_excursion = min(predicted.max() - actual[-1], actual[-1] - predicted.min())
    is_frozen = np.ptp(actual[2:]) == 0 and min_excursion > compute_deviation(earlier) / 2
    return "frozen" if is_frozen else "deviates"


def _compute_autocorrelation(values: Floats) -> float:
    return max(correlate_pair(values[1:], values[:-1]), 0)


def _fit_slope(actual: Floats, predicted: Floats) -> float:
    return float(np.cov(actual, predicted, bias=True)[0, 1] / (predicted.var() + 1e-300))


def _compute_squared_errors(
    actual: Floats, predicted: Floats, slope: float, healthy: Floats
) -> dict[Kind, float]:
    """Return the mean squared residual of each kind's model."""
    residual, ramp = actual - predicted, np.arange(len(predicted), dtype=float)

    def compute_line_error(gain: float) -> float:
        return float((actual - gain * predicted).var())

    gains = [min(max(slope, 0.3), 0.7), max(slope, 1.4)]
    responses = (rate * (1 - rate) ** ramp[:MAX_LAG_BLOCKS] for rate in LAG_RATES)
    lagged = (
        np.convolve(predicted - predicted[0], response)[: len(predicted)] + predicted[0]
        for response in responses
    )
    ramps = (ramp + lead * len(ramp) for lead in (0, 0.5, 1))
    squares: dict[Kind, float] = {
        "offset": float(residual.var()),
        "drift": min(
            float(np.mean((residual - residual @ basis / (basis @ basis) * basis) ** 2))
            for basis in ramps
        ),
        "gain": min(map(compute_line_error, gains)),
        "inverted": compute_line_error(min(slope, -0.6)),
        "decoupled": compute_line_error(0),
        "lag": min(float(np.mean((actual - candidate) ** 2)) for candidate in lagged),
        "clipped": float(np.mean((actual - predicted.clip(actual.min(), actual.max())) ** 2)),
    }
    if np.mean(residual**2) < 2 * squares["clipped"]:
        del squares["clipped"]
    if np.diff(residual).std() > max(MIN_NOISE_RATIO * np.diff(healthy).std(), residual.std()):
        squares["noisy"] = float(np.mean(residual**2))
        for kind in ("offset", "drift"):  # These would not add noise.
            del squares[kind]
    return squares
