"""Finds the blocks in which the rest of the asset was in a state outside the training data.

A sensor fault does not move the other channels, so an error that is confined to such blocks is a
model error: a standby pump's first run, a storm, or two units that run together.
"""

from dataclasses import replace

import numpy as np

from monitor.aggregation.corrections import CORRECTION, MASK
from monitor.diagnosis.context import Context, Series
from monitor.diagnosis.isolation import GROUP_SIZE
from monitor.diagnosis.statistics import compute_deviation, compute_mean
from monitor.diagnosis.transitions import GUARD_COUNT
from monitor.model.arrays import Flags, Floats, Ints, kernel
from monitor.prediction.model import compute_correlations
from monitor.prediction.signals import LAG_BLOCKS

MAX_COLUMNS = 32  # The most correlated columns are used.
TRAINING_STRIDE = 7  # Leaves out most of the states that are too brief to have been learned.
STATE_STEP = 4.0  # The distance between two adjacent values of a state.
MIN_NOVELTY, MIN_EXTRAPOLATION = 2.0, 6.0  # In standard deviations.
# A novel distance exceeds NOVELTY_FACTOR times this quantile of those before the onset.
NOVELTY_FACTOR, USUAL_QUANTILE = 2.5, 0.9
MAX_USUAL_ERROR = 0.5  # A well-predicted block's error, relative to the largest since the onset.


def find_novel_blocks(
    context: Context, series: Series, onset: int, faulty: list[int], steps: Floats
) -> Flags:
    """Return the blocks of `series` in which the channels other than `faulty` are in a new state.

    `steps` is the smallest change of each column that is a state, and NaN for a measurement.
    """
    training = context.scale.read_training_blocks(context.feedback, faulty[0]).values
    is_usable = 2 * np.isfinite(training).sum(1) > training.shape[1]
    is_usable &= ~context.feedback.is_excluded
    is_usable[faulty[0]] = False
    center = compute_mean(training.T)
    unit = np.fmax(np.fmin(compute_deviation(training.T), steps / STATE_STEP), 1e-30)
    latest = (series.values.T - center) / unit
    known = np.nan_to_num((training.T[::TRAINING_STRIDE] - center) / unit)

    def find_blocks(columns: Ints) -> Flags:
        novelty = measure_novelty(latest.take(columns, 1), known.take(columns, 1))
        return _find_unusual(series, onset, novelty, MIN_NOVELTY)

    # One measurement may be a second faulty sensor, but one state is evidence in itself.
    is_novel = find_blocks(np.flatnonzero(is_usable & ~np.isnan(steps)).repeat(2))
    # Sensors that share a supply fail together, so only the states can explain a group.
    if len(faulty) < GROUP_SIZE:
        others = np.setdiff1d(np.flatnonzero(is_usable & np.isnan(steps)), faulty)
        relations = np.abs(compute_correlations(training, np.array(faulty[:1]))[0, others])
        is_novel |= find_blocks(others[np.argsort(-relations, kind="stable")[:MAX_COLUMNS]])
    if len(faulty) == 1:
        distances = np.sqrt(np.nan_to_num(series.leverage), dtype=float)
        is_novel |= _find_unusual(series, onset, distances, MIN_EXTRAPOLATION)
    return is_novel


def _find_unusual(series: Series, onset: int, distances: Floats, min_distance: float) -> Flags:
    """Flag the blocks whose `distances` far exceed those of well-predicted earlier blocks."""
    errors = np.nan_to_num(np.abs(series.observed - series.expected))
    earlier = distances[: max(onset - GUARD_COUNT, GUARD_COUNT)]
    is_usual = errors[: len(earlier)] < MAX_USUAL_ERROR * errors[onset:].max()
    # If the error predates `series`, its onset is unknown: compare with all earlier blocks.
    usual = np.quantile(earlier[is_usual] if is_usual.any() else earlier, USUAL_QUANTILE)
    return np.asarray(distances > max(NOVELTY_FACTOR * usual, min_distance))


def mask_blocks(context: Context, series: Series, channels: Ints, is_masked: Flags) -> Context:
    """Return a context that masks the `is_masked` blocks of `channels`, and their lags."""
    blocks = np.flatnonzero(is_masked)
    masks = np.zeros((len(channels), len(blocks)), CORRECTION)
    masks["column"], masks["shift"] = channels[:, None], MASK
    masks["start"] = series.edges[np.maximum(blocks - 1, 0)]
    masks["stop"] = series.edges[np.minimum(blocks + LAG_BLOCKS, len(is_masked))]
    corrections = np.concatenate([context.feedback.corrections, masks.ravel()])
    return replace(context, feedback=replace(context.feedback, corrections=corrections))


@kernel
def measure_novelty(latest: Floats, training: Floats) -> Floats:
    """Return each row's distance to the nearest row of `training`. Tables are [row, column].

    The distance is the second largest difference of a column. NaN differences are ignored.
    """
    novelty = np.full(len(latest), np.inf)
    for row in range(len(latest)):
        for other in range(len(training)):
            largest = second = 0.0
            for column in range(latest.shape[1]):
                difference = abs(latest[row, column] - training[other, column])
                if difference > second:
                    largest, second = max(difference, largest), min(difference, largest)
                    if second >= novelty[row]:
                        break
            novelty[row] = min(second, novelty[row])
    return novelty
