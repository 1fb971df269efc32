"""Follows a fault that a model detected, to decide when it has ended.

A fault's signature is the mean of its scores. The projection of the latest scores on it is about 1
while the fault lasts and 0 after a repair, even if no single score is past its limit. So a step
that a short window detected stays active on the bias that longer ones measure.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.detectors.sensors import IS_TRANSIENT, WINDOW_INDEXES
from monitor.diagnosis.context import Context
from monitor.diagnosis.faults import Fault, Signature
from monitor.model.arrays import Flags, Floats
from monitor.model.events import Resolution
from monitor.model.times import DAY
from monitor.scales.model import compute_noise_levels

REVIEWS_PER_AGE = 16
MAX_REVIEW_INTERVAL = DAY // 4
# The longest window, as a fraction of the fault's age. Longer ones delay a recovery.
MAX_WINDOW_SHARE = 1 / 6
MIN_PROJECTION, MIN_PROJECTION_AFTER_STEP = 0.4, 0.6
MIN_SIGNATURE = 0.4  # Relative to the healthy peak. A weaker signature is noise.
CLEAR_SIGNATURE, MAX_WEAK_DELAY = 2.5, 4.0  # A weaker one needs up to this many off-delays.
CLEAR_STEP_RATIO = 1.8
MIN_VISIBLE_STEP = 12.0  # In noise levels. The bias of a larger step shows whether it persists.
RELEASE_RATIO, MAX_RECOVERED_RATIO = 0.9, 0.7
OFF_DELAY_SHARE = 0.15  # The off-delay, as a fraction of the fault's duration.
MAX_OFF_DELAY = 2 * DAY
MAX_RELAPSES = 4  # Each doubles the off-delay.
# The fraction of a window in `exposed_range` that counts as full exposure.
FULL_EXPOSURE_SHARE = 0.1
MIN_EXPOSURE = 0.1  # Applies after one day, as the process may never revisit `exposed_range`.
# These detect a channel that moves less than predicted.
LOSS_DETECTORS = ("attenuation", "stiction")
WORSENING_FACTOR = 1.75
MARGINAL_STRENGTH = 2.0
MARGINAL_SIGNATURE, CONCLUSIVE_SIGNATURE = 3.5, 7.0
SHIFT_DISCOUNT = 0.15  # Discounts the evidence, per earlier fault that was learned as normal.
# The shorter of these lets the next time scale confirm a fault.
MIN_LIFETIME_WINDOWS, MIN_LIFETIME = 6, 8 * DAY
MARGINAL_TIME = 35 * DAY
MARGINAL_HISTORIES = 2  # A marginal fault is learned after this multiple of the history before it.


class Observation(NamedTuple):
    """A fault's latest scores at one time scale, by statistic."""

    signature: Signature
    scores: Floats  # Over their noise levels; 0 where unknown.
    is_known: Flags
    ratio: float  # The highest known score over its limit.


def review_fault(
    fault: Fault, column: int, contexts: Sequence[Context], period: int, shift_count: int
) -> Resolution | None:
    """Update `fault` from the latest scores at each scale. Return its resolution, or None."""
    row, hop = contexts[0].row, contexts[0].scale.windows.hop
    age, elapsed = row - fault.onset, row - fault.reviewed_row
    interval = min(age // REVIEWS_PER_AGE, MAX_REVIEW_INTERVAL // period)
    fault.reviewed_row, fault.review_row = row, row + max(interval // hop, 2) * hop
    selected = _select_windows(fault, column, contexts, age, period)
    observations = [_observe_fault(fault, column, *window) for window in selected]
    if not any(observation.is_known.any() for observation in observations):
        return None  # With no valid readings or predictors there is no evidence of a recovery.
    signature = np.concatenate(
        [observation.is_known * observation.signature.means for observation in observations]
    )
    scores = np.concatenate([observation.scores for observation in observations])
    ratio, size = max(observation.ratio for observation in observations), np.abs(signature).max()
    projection = signature**3 @ scores / (signature**4).sum() if size > MIN_SIGNATURE else 0.0
    # A second step, well after the one that began the fault, indicates a repair.
    is_undone = fault.step_row > fault.detected + fault.window_rows // 3
    has_stepped = is_undone and row - fault.step_row < 3 * fault.window_rows
    # Without a second step, a clear step persists even if its bias is too small to track.
    is_clear_step = fault.is_abrupt and fault.peak_ratio > CLEAR_STEP_RATIO
    is_clear_step &= fault.step_size < MIN_VISIBLE_STEP
    is_present = (
        ratio > RELEASE_RATIO
        or projection > (MIN_PROJECTION_AFTER_STEP if has_stepped else MIN_PROJECTION)
        or (is_clear_step and size < CLEAR_SIGNATURE and not is_undone)
        or age < fault.window_rows
        or not any(any(signature.weights) for signature in fault.signatures.values())
    )
    exposure = 1.0
    is_loss = fault.exposed_range or fault.diagnosis.detector in LOSS_DETECTORS
    if is_loss and fault.subject.channel and not has_stepped:
        exposure = _update_exposure(fault, column, selected[0][0], ratio > RELEASE_RATIO)
        exposure = max(exposure, MIN_EXPOSURE * ((age - fault.present_rows) * period > DAY))
    fault.normal_rows += round(exposure * elapsed)
    if is_present:
        fault.normal_rows, fault.present_rows = 0, age
        for observation in observations:
            observation.signature.add_scores(observation.scores, elapsed * observation.is_known)
    fault.strength += (min(ratio, 10) - fault.strength) * elapsed / max(row - fault.detected, 1)
    fault.peak_ratio = max(fault.peak_ratio, ratio)
    off_delay = min(OFF_DELAY_SHARE * fault.present_rows, MAX_OFF_DELAY / period)
    off_delay = max(off_delay, fault.window_rows / 2)
    if not has_stepped:
        off_delay *= np.clip((CLEAR_SIGNATURE / max(size, 1e-9)) ** 2, 1, MAX_WEAK_DELAY)
    is_normal = fault.normal_rows >= off_delay * 2**fault.relapse_count
    if is_normal and not _is_present_in_long_windows(fault, column, contexts, age * period):
        return "recovered"
    is_expired = row - fault.detected > _compute_lifetime(fault, size, period, shift_count)
    return "new_normal" if is_expired else None


def has_worsened(fault: Fault, column: int, context: Context) -> bool:
    """Return whether a dismissed fault's ratio exceeds WORSENING * `dismissed_ratio`."""
    scores = context.score_targets(np.array([column]))
    ratio = float(scores.ratios[~IS_TRANSIENT, 0].max())
    if not fault.dismissed_ratio or context.row - fault.onset < 2 * fault.window_rows:
        fault.dismissed_ratio = max(fault.dismissed_ratio, ratio, 1 / WORSENING_FACTOR)
    return ratio > WORSENING_FACTOR * fault.dismissed_ratio


def _is_present_in_long_windows(
    fault: Fault, column: int, contexts: Sequence[Context], age: int
) -> bool:
    """Return whether a longer scale is near a limit, in a window that the fault has filled twice.

    Such a window is too slow to time a repair, but detects faults that the shorter ones miss.
    """
    for context in contexts:
        scale = context.scale
        is_filled = 2 * np.take(scale.windows, WINDOW_INDEXES) * scale.block_time <= age
        if scale.block_time > fault.block_time and is_filled.any():
            ratios = context.score_targets(np.array([column])).ratios[:, 0]
            if ratios[is_filled & ~IS_TRANSIENT].max() > MAX_RECOVERED_RATIO:
                return True
    return False


def _observe_fault(fault: Fault, column: int, context: Context, is_used: Flags) -> Observation:
    assessment = context.score_targets(np.array([column]))
    # Peaks, unlike limits, exist for a channel that has lost its predictors.
    scores = assessment.deviations[:, 0] / compute_noise_levels(assessment.model.peaks[0])
    is_known = is_used & np.isfinite(scores)
    signature = fault.signatures.setdefault(
        context.scale.block_time, Signature([0.0] * len(scores), [0.0] * len(scores))
    )
    ratio = float((assessment.ratios[:, 0] * is_known).max())
    return Observation(signature, np.where(is_known, scores.clip(-10, 10), 0), is_known, ratio)


def _update_exposure(fault: Fault, column: int, context: Context, is_evident: bool) -> float:
    """Return the exposure, from 0 to 1: how much of the latest window was in `exposed_range`.

    A sensor that clips, or has lost gain, reads correctly in a part of its range.
    """
    model = context.scale.model.select_targets(np.array([column]))
    series = context.read_series(column, model, context.scale.windows.long)
    errors = np.nan_to_num(np.abs(series.observed - series.expected))
    if is_evident and errors.any():
        levels = [*fault.exposed_range, *series.expected[errors > errors.max() / 2]]
        fault.exposed_range = [float(min(levels)), float(max(levels))]
    low, high = fault.exposed_range or (-np.inf, np.inf)
    share = ((low <= series.expected) & (series.expected <= high)).mean()
    return min(float(share) / FULL_EXPOSURE_SHARE, 1)


def _compute_lifetime(fault: Fault, size: float, period: int, shift_count: int) -> float:
    """Return the rows after which a marginal fault is learned as normal.

    False alerts exceed a limit slightly and briefly, so weak evidence gives a much shorter time.
    """
    if fault.strength >= MARGINAL_STRENGTH:
        return np.inf
    rows = MARGINAL_TIME / period
    if size < MARGINAL_SIGNATURE:
        rows = min(rows, MARGINAL_HISTORIES * fault.onset)
    evidence = (fault.strength + fault.peak_ratio - 1) / (1 + SHIFT_DISCOUNT * shift_count)
    evidence = max(evidence, size / CONCLUSIVE_SIGNATURE)
    shortest = min(MIN_LIFETIME_WINDOWS * fault.window_rows, MIN_LIFETIME / period)
    return max(rows * min(evidence, 1) ** 4, shortest, fault.window_rows)


def _select_windows(
    fault: Fault, column: int, contexts: Sequence[Context], age: int, period: int
) -> list[tuple[Context, Flags]]:
    """Return the scales that suit a fault of `age` rows, each with the statistics to use."""
    armed = [
        context
        for context in contexts
        if context.scale.block_time == fault.block_time
        or np.isfinite(context.scale.model.limits[column, 0])
    ]
    longest = max(MAX_WINDOW_SHARE * age, fault.window_rows)
    selected = []
    for context in armed:
        scale = context.scale
        block_rows = scale.block_time / period
        # Skip a scale whose history is shorter than the fault, unless it is the longest.
        is_stale = scale.capacity * block_rows < age or scale.block_time < fault.block_time
        is_used = np.take(scale.windows, WINDOW_INDEXES) * block_rows <= longest
        is_used = (is_used | (scale.block_time == fault.block_time)) & ~IS_TRANSIENT
        if is_used.any() and (not is_stale or context is armed[-1]):
            selected.append((context, is_used))
    return selected
