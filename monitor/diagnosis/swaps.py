"""Finds pairs of swapped channels."""

from typing import Literal, get_args

import numpy as np

from monitor.diagnosis.context import Context, Series
from monitor.diagnosis.statistics import compute_deviation, compute_mean, correlate_pair
from monitor.model.arrays import Flags, Floats

MAX_PARTNERS = 2  # The best-correlated candidates that are refitted and tested.
MIN_BLOCKS = 10
MIN_FITTED_BLOCKS = 80  # Fewer may contain a single transition, which a line fits to any other.
MIN_ERROR_GROWTH = 2.5  # On both channels. The onset may have been estimated too late.
MAX_ERROR_SHARE = 0.35  # The largest error after the exchange, relative to that before it.
MAX_CROSSED_ERROR = 12.0  # Times the healthy error, as a guessed range is inexact.
MAX_FIT_SHARE = 0.6  # The same, relative to a linear fit of the channel's own values.

# How an input converts the other's signal: not at all, or to a range that is guessed or fitted.
Scaling = Literal["raw", "standardized", "fitted"]


def find_partner(
    context: Context, channel: int, series: Series, onset: int, ratios: Floats, is_new_fault: Flags
) -> int | None:
    """Return the channel that has carried this one's signal since block `onset`, and vice versa.

    `ratios` are each column's highest score over limit. `is_new_fault` marks the channels that
    have just been found faulty, since one end may be found before the other.
    """
    if len(series.observed) - onset < MIN_BLOCKS:
        return None
    values, feedback = series.values, context.feedback
    is_candidate = (feedback.is_instrument & ~feedback.is_excluded)[: len(is_new_fault)]
    is_candidate |= is_new_fault
    is_candidate[channel] = False
    # A swapped channel has lost its own signal, so its correlation changes at the onset.
    fits = [
        (correlate_pair(values[other, onset:], series.expected[onset:]), other)
        for other in np.flatnonzero(is_candidate).tolist()
    ]
    gains = sorted(
        (correlate_pair(values[other, :onset], series.expected[:onset]) / 2 - fit, other)
        for fit, other in fits
    )
    worst = int((ratios[: len(is_candidate)] * is_candidate).argmax())
    others = dict.fromkeys([worst, *(other for _, other in gains[:MAX_PARTNERS])])
    for other in others:
        if is_candidate[other] and _is_swapped(context, channel, other, series, onset):
            return other
    return None


def _is_swapped(context: Context, channel: int, other: int, series: Series, onset: int) -> bool:
    """Whether each of two channels fits the other's prediction, made without either of them."""
    count, origins = len(context.channels), context.origins
    values = series.values[:count] + origins[:, None]
    training = context.scale.read_training_blocks(context.feedback).values[:count]
    centers = compute_mean(training, 1) + origins
    spreads = context.scale.model.profiles["deviation"][:count].astype(float)

    def is_exchange(source: int, target: int, expected: Floats, scaling: Scaling) -> bool:
        """Whether `source` would fit `expected`, had it been wired to the input `target`."""
        expected, source_values = expected + origins[target], values[source]
        direct = np.abs(values[target] - expected)
        error = alternative_error = compute_mean(direct[onset:])
        if scaling == "standardized":
            source_values = (source_values - centers[source]) / spreads[source] * spreads[target]
            source_values += centers[target]
        crossed = compute_mean(np.abs(source_values - expected)[onset:])
        if scaling == "fitted":
            crossed, alternative_error = (
                _compute_fit_error(values[column, onset:], expected[onset:])
                for column in (source, target)
            )
        usual = min(compute_mean(direct[:onset]), compute_mean(direct[: onset // 2]))
        return bool(
            crossed
            < min(
                MAX_ERROR_SHARE * error,
                MAX_FIT_SHARE * alternative_error,
                MAX_CROSSED_ERROR * usual,
            )
            and error > MIN_ERROR_GROWTH * usual
        )

    pair = context.score_targets(np.array([channel, other]), [channel, other]).model
    own_expected, other_expected = (
        context.read_series(
            target, pair.select_targets(np.array([index])), len(series.observed)
        ).expected
        for index, target in enumerate((channel, other))
    )
    is_unpredictable = not pair.profiles["unexplained"][1] < 0.7
    return any(
        is_exchange(other, channel, own_expected, scaling)
        and (
            is_exchange(channel, other, other_expected, scaling)
            or (is_unpredictable and _tracks_expected_since(values[other], own_expected, onset))
        )
        for scaling in get_args(Scaling)
        if scaling != "fitted" or len(series.observed) - onset >= MIN_FITTED_BLOCKS
    )


def _tracks_expected_since(values: Floats, expected: Floats, onset: int) -> bool:
    """Whether the changes of `values` have followed `expected` since `onset`, and not before."""
    changes, expected_changes = np.diff(values), np.diff(expected)
    before = correlate_pair(changes[: onset - 1], expected_changes[: onset - 1])
    return abs(before) < 0.4 and correlate_pair(changes[onset:], expected_changes[onset:]) > 0.8


def _compute_fit_error(values: Floats, expected: Floats) -> float:
    """Return the mean absolute error of the best rising line from `values` to `expected`."""
    slope = max(correlate_pair(values, expected), 0) * compute_deviation(expected)
    scores = np.nan_to_num((values - compute_mean(values)) / compute_deviation(values))
    return float(compute_mean(np.abs(expected - compute_mean(expected) - slope * scores)))
