"""Recognizes changes that are not faults: a stop, a start, a new state, or coarser readings."""

import numpy as np

from monitor.core.sensor_state import SensorState
from monitor.diagnosis.context import Context, Series
from monitor.diagnosis.failures import count_regular_holds, find_rounding_step
from monitor.diagnosis.novelty import find_novel_blocks, mask_blocks
from monitor.diagnosis.statistics import compute_mean
from monitor.diagnosis.transitions import LATEST_COUNT, find_transition, locate_largest_jump
from monitor.model.arrays import Floats, Ints
from monitor.model.snapshot import Role
from monitor.prediction.regression import MAX_PREDICTORS

# The highest score / limit that is attributed to a transition present in the training data.
MAX_KNOWN_TRANSITION_RATIO = 1.6
# The fraction of a score that may remain once the blocks of a new state are masked.
MAX_REMAINING_SCORE_SHARE = 0.6
# A new state that fills more than this fraction of a long window is learned.
MIN_LASTING_SHARE = 0.5
PROBABLE_HOLD_COUNT, CERTAIN_HOLD_COUNT = 4, 8
# The latest rows that are tested for rounding, and the training rows that they are compared with.
ROUNDED_ROWS, ROUNDING_SAMPLE_ROWS = (
    8,
    240,
)


def explain_deviation(
    state: SensorState,
    context: Context,
    faulty: list[int],
    series: Series,
    onset: int,
    worst_ratios: Floats,
) -> bool:
    """Return whether a change of operation explains `faulty[0]`, and relearn if it is new.

    `worst_ratios` is each column's highest score over limit.
    """
    channel, count = faulty[0], len(state.channels)
    values = series.values[:count].T + context.origins
    # Validation masks these during a stop.
    values[-LATEST_COUNT:, state.validator.records["is_zero"]] = 0
    error = compute_mean(np.abs(series.observed - series.expected)[-ROUNDED_ROWS:])
    if _explain_by_sampling(state, faulty):
        return True
    onset_row = int(series.edges[onset])
    moved_channels = _find_disturbing_transition(state, context, faulty, values, onset, onset_row)
    if moved_channels is not None and not _is_within_training(
        context, moved_channels, values[-1, moved_channels]
    ):
        relearn_transition(state, moved_channels, onset_row, values[-1, moved_channels])
        context.scale.relearn_columns(np.array([channel]), onset_row, state.feedback)
        return True
    return (
        (moved_channels is not None and worst_ratios.max() < MAX_KNOWN_TRANSITION_RATIO)
        or _explain_by_novelty(state, context, faulty, series, onset, int(worst_ratios.argmax()))
        or relearn_if_rounded(state, channel, values[-ROUNDED_ROWS:], error)
    )


def _find_disturbing_transition(
    state: SensorState,
    context: Context,
    faulty: list[int],
    values: Floats,
    onset: int,
    onset_row: int,
) -> Ints | None:
    """Return the channels of a stop, start or changeover that disturbs `faulty[0]`."""
    channel, count, scale = faulty[0], len(state.channels), context.scale
    if 0 <= scale.held_since[channel] < scale.store.count_blocks(onset_row):
        return None  # The deviation began before `onset_row`.
    predictors = scale.model.predictors[channel, :, :MAX_PREDICTORS]
    involved = np.append(predictors["source"][predictors["weight"] != 0], channel)
    involved = involved[involved < count]
    roles = state.feedback.is_instrument[:count], state.validator.records["rest_value"] == 0
    # A faulty reading must not make a known transition look new, or it would be learned.
    others = np.where(np.isin(np.arange(count), faulty), np.nan, values)
    jump = locate_largest_jump(others[:, involved], scale.windows.long)
    if (known := find_transition(others, jump, involved, *roles)) is not None:
        known = np.setdiff1d(known, faulty)
        if _is_within_training(context, known, values[-1, known]):
            return known
    return find_transition(values, onset, involved, *roles)


def relearn_transition(state: SensorState, channels: Ints, onset: int, levels: Floats) -> None:
    """Disarm `channels` at each scale whose training data has not reached their new `levels`."""
    for index, scale in enumerate(state.bank.scales):
        if not _is_within_training(state.get_context(index), channels, levels):
            scale.relearn_columns(channels, onset, state.feedback)


def relearn_if_rounded(state: SensorState, channel: int, latest: Floats, error: float) -> bool:
    """Reset `channel` if `latest[row, channel]` is explained by rounding to fewer decimals."""
    context = state.get_context(0)
    training = context.scale.read_training_blocks(state.feedback).values
    earlier = training[: len(state.channels), :ROUNDING_SAMPLE_ROWS] + context.origins[:, None]
    if not 0 < error <= find_rounding_step(latest[:, channel], earlier[channel]):
        return False
    # A single round value may be a forced one, unless other channels have lost decimals too.
    rounded_count = sum(
        find_rounding_step(*pair) > 0 for pair in zip(latest.T, earlier, strict=True)
    )
    if len(np.unique(latest[:, channel])) < 2 and rounded_count < 2:
        return False
    _reset_channel_history(state, channel)
    return True


def _explain_by_novelty(
    state: SensorState,
    context: Context,
    faulty: list[int],
    series: Series,
    onset: int,
    worst_column: int,
) -> bool:
    """Whether `faulty` and the `worst_column` deviate only in states that are new to the model."""
    records, scale = state.validator.records, context.scale
    steps = np.full(len(series.values), np.nan)
    is_state = np.isin(records["role"], (Role.STATE, Role.SETPOINT))
    is_state |= records["distinct_count"] == 2  # A run signal whose role is not yet inferred.
    steps[: len(records)][is_state] = records["quantum"][is_state]
    is_novel = find_novel_blocks(context, series, onset, faulty, steps)
    if not is_novel.any():
        return False
    targets = np.union1d(faulty, worst_column)
    before, after = (
        variant.score_targets(targets).ratios.max(0)
        for variant in (context, mask_blocks(context, series, targets, is_novel))
    )
    is_explained = after < MAX_REMAINING_SCORE_SHARE * before
    if not (is_explained & (before >= min(before.max(), 1))).any():
        return False
    if is_novel[-scale.windows.long :].mean() > MIN_LASTING_SHARE:
        scale.relearn_columns(
            targets[is_explained], series.edges[is_novel.argmax()], state.feedback
        )
    return True


def _explain_by_sampling(state: SensorState, channels: list[int]) -> bool:
    """Return whether one of `channels` now changes only at a regular, longer interval.

    That indicates a new sampling rate. At CERTAIN_HOLD_COUNT holds, the channel's history is reset.
    """
    scale = state.bank.scales[0]
    stop = scale.store.count_blocks(state.row)
    values = scale.store.read(scale.store.start, stop, state.feedback.corrections).values
    counts = {column: count_regular_holds(values[column]) for column in channels}
    for channel, count in counts.items():
        if count >= CERTAIN_HOLD_COUNT:
            _reset_channel_history(state, channel)
    return max(counts.values()) >= PROBABLE_HOLD_COUNT


def _reset_channel_history(state: SensorState, channel: int) -> None:
    """Discard the history of `channel`, whose resolution in value or in time has changed."""
    state.validator.reset_run_lengths(channel)
    state.discard_history(np.array([channel]), state.row)


def _is_within_training(context: Context, channels: Ints, levels: Floats) -> bool:
    values = context.scale.read_training_blocks(context.feedback).values[channels]
    low, high = (extremum.reduce(values, 1, initial=np.nan) for extremum in (np.fmin, np.fmax))
    stored, margin = levels - context.origins[channels], (high - low) / 4
    return bool(((low - margin < stored) & (stored < high + margin)).all())
