"""Measures each channel's signals in the training data, to give the statistics their units."""

import numpy as np

from monitor.model.arrays import Ints, Records, Singles, inlined, kernel
from monitor.prediction.signals import CHANGE, CURRENT, LEVEL, NAN, ONE, SWING, ZERO

# The scale of a channel's signals in the training data, in its own unit.
PROFILE = np.dtype(
    [
        ("spread", "f4"),  # The standard deviation, over all time scales.
        ("change", "f4"),  # Mean absolute values.
        ("swing", "f4"),
        ("change_error", "f4"),
        ("unexplained", "f4"),  # Relative prediction error in the better of LEVEL and SWING.
        ("sample_size", "f4"),  # The independent excursions that channel and prediction shared.
        ("low", "f4"),
        ("high", "f4"),
        ("deviation", "f4"),  # The standard deviation at this time scale.
    ]
)


@inlined
def _keep_if(value: np.float32, is_kept: bool) -> float:
    return float(np.float64(value if is_kept else ZERO))


@kernel
def compute_profiles(
    values: Singles,
    signals: Singles,
    targets: Ints,
    predicted: Singles,
    leverage: Singles,
    profiles: Records,
) -> Ints:
    """Fill `profiles`, except `spread`, and return each target's count of scored blocks."""
    counts, scored_levels = np.zeros(len(targets), np.int64), np.empty(values.shape[1], np.float32)
    for index, target in enumerate(targets):
        level, expected = signals[LEVEL, CURRENT, target], predicted[LEVEL, index]
        change, swing = signals[CHANGE, CURRENT, target], signals[SWING, CURRENT, target]
        expected_change, expected_swing = predicted[CHANGE, index], predicted[SWING, index]
        count = total = squares = errors = swings = swing_errors = 0.0
        changes = change_errors = swing_sizes = 0.0
        for block in range(len(level)):  # With no branch, this loop is vectorized.
            error = values[target, block] - expected[block]
            change_error = change[block] - expected_change[block]
            swing_error = swing[block] - expected_swing[block]
            is_scored = not np.isnan(error + change_error + swing_error)
            scored_levels[block] = level[block] if is_scored else NAN
            count += _keep_if(ONE, is_scored)
            total += _keep_if(level[block], is_scored)
            squares += _keep_if(level[block], is_scored) ** 2
            errors += _keep_if(error, is_scored) ** 2
            swings += _keep_if(swing[block], is_scored) ** 2
            swing_errors += _keep_if(swing_error, is_scored) ** 2
            changes += _keep_if(abs(change[block]), is_scored)
            change_errors += _keep_if(abs(change_error), is_scored)
            swing_sizes += _keep_if(abs(swing[block]), is_scored)
        low, high = np.float32(np.inf), np.float32(-np.inf)
        for value in scored_levels:
            low, high = value if value < low else low, value if value > high else high
        variance = max(squares / count - (total / count) ** 2, 0.0)
        profile, counts[index] = profiles[index], count
        profile.deviation, profile.change_error = np.sqrt(variance), change_errors / count
        profile.low, profile.high = low, high
        profile.change, profile.swing = changes / count, swing_sizes / count
        profile.unexplained = np.sqrt(min(errors / count / variance, swing_errors / swings))
        # The quadratic covariation over the variance, at the lag that maximizes it. Sensor noise
        # is independent of the prediction, so a higher sampling rate does not raise it.
        covariation, lag = 0.0, 1
        while 3 * lag < len(level):
            total = 0.0
            for block in range(lag, len(level), lag):
                step = np.float64(level[block] - level[block - lag])
                product = step * (expected[block] - expected[block - lag])
                total += product if product == product else 0.0
            covariation, lag = max(covariation, total), 3 * lag
        profile.sample_size = covariation / (2 * variance) if variance > 0 else 0.0
    return counts
