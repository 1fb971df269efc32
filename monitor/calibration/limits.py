"""A limit is the highest held-out score so far, plus a margin for what has not been seen yet.

A peak counts an episode once, however many rows it has, so limits do not depend on the sampling
rate.
"""

import numpy as np

from monitor.model.arrays import Flags, Floats, Singles, kernel
from monitor.model.lanes import (
    WIDTH,
    absolute,
    broadcast_single,
    load_clipped,
    maximum,
    store_clipped,
    to_doubles,
    where,
)
from monitor.model.times import DAY

# Caps the tolerance relative to the peak, so that an accurate model gets a tight limit.
MAX_TOLERANCE_PER_PEAK = 30.0
MAX_EVIDENCE_PER_EXCURSION = 3.5
# Each of these doubles a limit.
SMALL_WINDOW_COUNT = 6.0  # Long windows in the training data.
SMALL_SAMPLE_SIZE = 28.0  # Independent excursions of the signal.
WEAK_PREDICTION = 0.65  # Relative prediction error.
# LOCAL_SHARE is a fraction of the standard deviation over all scales.
LOCAL_SHARE, CYCLE_TIME = 0.8, 4 * DAY
USUAL_CHANNEL_COUNT = 32  # A wider asset divides the same false alert budget among more channels.
CHANNEL_COUNT_EXPONENT = 0.08
# By block duration, the factor on limits that sets a time scale's share of the false alert budget.
# Hourly windows span whole days, in which daily cycles cancel, so they get the largest share.
# Windows of weeks see seasons and wear, and get the smallest.
BUDGET_FACTORS = {0: 1.0, DAY // 144: 1.15, DAY // 24: 0.8, DAY // 4: 2.2}
DEFAULT_BUDGET_FACTOR = 1.3


def compute_limits(peaks: Floats | Singles, margins: Floats) -> Floats:
    """Return factor * peak + a smooth minimum of the tolerance and a multiple of the peak.

    The first axis of `margins` holds the fields of `Margin`.
    """
    factors, tolerances, min_shares = margins
    relative_tolerances = MAX_TOLERANCE_PER_PEAK * peaks + min_shares * tolerances
    limits: Floats = factors * peaks + tolerances * relative_tolerances / (
        np.hypot(tolerances, relative_tolerances) + 1e-300
    )
    return limits


def compute_sample_factor(window_count: Floats) -> Floats:
    """Widen the limits of a short history, whose peak underestimates later ones."""
    return 1 + (SMALL_WINDOW_COUNT / window_count) ** 2


def compute_excursion_factor(sample_size: Floats, errors: Floats) -> Floats:
    """Widen the limits of a relation that few excursions have confirmed.

    An excursion confirms more, the smaller the relative `errors` with which it was predicted.
    """
    evidence = sample_size * np.clip(-np.log(errors) / 2, 1, MAX_EVIDENCE_PER_EXCURSION)
    sample_deficit = SMALL_SAMPLE_SIZE / evidence
    return np.asarray(1 + np.minimum(sample_deficit**4, sample_deficit**2))


def compute_weakness_factor(unexplained: Floats) -> Floats:
    return 1 + (unexplained / WEAK_PREDICTION) ** 4


def compute_locality_factor(deviation_share: Floats, history_time: Floats) -> Floats:
    """Widen the limits of a scale that holds a small part of a channel's range, for its first week.

    Its peaks do not yet include the changes of shift and load that longer scales have shown.
    """
    locality = np.clip((LOCAL_SHARE - deviation_share) / (LOCAL_SHARE / 2), 0, 1)
    return 1 + locality * np.minimum(CYCLE_TIME / history_time, 1)


def get_budget_factor(block_duration: int) -> float:
    """`block_duration` is 0 for single rows."""
    return BUDGET_FACTORS.get(block_duration, DEFAULT_BUDGET_FACTOR)


def compute_width_factor(channel_count: int) -> float:
    return float(max(channel_count / USUAL_CHANNEL_COUNT, 1) ** CHANNEL_COUNT_EXPONENT)


@kernel
def measure_means(values: Singles) -> Singles:
    """Return means[target, statistic] of the known values[statistic, hop, target]."""
    totals = np.zeros((len(values), values.shape[2]), np.float32)
    counts = np.zeros_like(totals)
    for statistic in range(len(values)):
        for hop in range(values.shape[1]):
            for target in range(values.shape[2]):
                value = values[statistic, hop, target]
                totals[statistic, target] += value if value == value else np.float32(0)
                counts[statistic, target] += np.float32(value == value)
    return np.ascontiguousarray((totals / counts).T)


@kernel
def measure_peaks(deviations: Singles, is_two_sided: Flags) -> Floats:
    """Return peaks[statistic, target] of deviations[statistic, hop, target], or NaN."""
    peaks = np.empty((len(deviations), deviations.shape[2]))
    lowest = broadcast_single(-np.inf)
    for statistic in range(len(deviations)):
        for first in range(0, deviations.shape[2], WIDTH):
            highest = lowest
            for hop in range(deviations.shape[1]):
                value = load_clipped(deviations[statistic, hop], first)
                highest = maximum(highest, absolute(value) if is_two_sided[statistic] else value)
            peak = maximum(highest, broadcast_single(0))
            peak = where(lowest < highest, peak, broadcast_single(np.nan))
            store_clipped(peaks[statistic], first, to_doubles(peak))
    return peaks
