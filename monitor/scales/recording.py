"""Kernels that add the scores of some hops to running peaks. A live asset calls them each hop."""

import numpy as np

from monitor.model.arrays import Flags, Floats, Ints, Records, Singles, kernel


@kernel
def flag_misfits(
    highest: Floats, peaks: Singles, floors: Floats, factor: float, has_misfit: Flags
) -> None:
    """Flag each column whose highest[statistic, column] exceeds `factor` * (peak + floor)."""
    for column in range(len(peaks)):
        for statistic in range(len(highest)):
            limit = factor * (peaks[column, statistic] + floors[statistic])
            has_misfit[column] |= highest[statistic, column] > limit


@kernel
def raise_pending_peaks(
    highest: Floats, profiles: Records, is_degraded: Flags, sample_factors: Floats,
    is_level: Flags, is_transient: Flags, pending: Singles,
) -> None:  # fmt: skip
    """Raise `pending` to the finite `highest`, both [statistic, column], in the channels' units.

    All but the transient statistics are divided by the square root of `sample_factors`.
    """
    for column in range(highest.shape[1]):
        if is_degraded[column]:
            continue
        spread, discount = profiles[column].spread, 1 / np.sqrt(sample_factors[column])
        for statistic in range(len(highest)):
            score = highest[statistic, column] * (spread if is_level[statistic] else 1.0)
            score *= 1.0 if is_transient[statistic] else discount
            if pending[statistic, column] < score < np.inf:
                pending[statistic, column] = score


@kernel
def accumulate_window_scores(
    scores: Floats, outliers: Ints, peaks: Floats, flagged_hops: Ints
) -> Ints:
    """Raise peaks[detector, channel] to scores[detector, hop, channel], ignoring NaN.

    Return `flagged_hops` plus each channel's count of hops with outliers.
    """
    counts = flagged_hops.copy()
    for hop in range(len(outliers)):
        for detector in range(len(peaks)):
            for channel in range(len(counts)):
                score, peak = scores[detector, hop, channel], peaks[detector, channel]
                peaks[detector, channel] = score if score > peak or peak != peak else peak
        for channel in range(len(counts)):
            counts[channel] += outliers[hop, channel] > 0
    return counts
