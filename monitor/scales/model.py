"""One time scale's fitted model: its limits, and scores in relation to them."""

from typing import Any, NamedTuple, Self

import numpy as np

from monitor.calibration import limits as calibration
from monitor.detectors.formulas import REPETITION
from monitor.detectors.profiles import PROFILE
from monitor.detectors.sensors import (
    IS_AMPLITUDE,
    IS_RELATIONAL,
    IS_TRANSIENT,
    IS_TWO_SIDED,
    MARGINS,
    STATISTICS,
    WINDOW_INDEXES,
)
from monitor.detectors.terms import SHORT
from monitor.model.arrays import Flags, Floats, Ints, Records, Singles, copy_records
from monitor.model.times import DAY
from monitor.prediction.regression import create_predictors

# The largest factor by which evicted blocks, which still set the peaks, enlarge the sample size.
MAX_SAMPLE_CARRY = 2.0
# From this block time on, healthy peaks often come from a single predictor. Confirmation by a
# second model removes those, so the limits are multiplied by CONFIRMED_FACTOR.
MIN_CONFIRMED_TIME, CONFIRMED_FACTOR = DAY // 24, 0.85
BIAS_INDEX = int(IS_TWO_SIDED.argmax())  # The bias statistic of the long window.
BIAS_EXPONENT = 1.5  # Turns the peak of the bias into a relative error.
MIN_NOISE_SHARE = 0.15
MAX_PREDICTION_FACTOR = 10.0  # A channel whose limits are widened by more is not armed.
# The effective sample count of one long window, by statistic. It holds several short windows, but
# few of the rare events that the non-relational statistics respond to.
WINDOW_WEIGHTS = np.where(IS_RELATIONAL, np.where(WINDOW_INDEXES == SHORT, 1.4, 1.0), 0.6)
# REPETITION counts each row as a sample.
WINDOW_WEIGHTS[[statistic.formula == REPETITION for statistic in STATISTICS]] = 1.0
# Exponents of the weakness and excursion factors, by statistic. A step depends mostly on the
# channel's own signal.
PREDICTION_EXPONENTS = IS_RELATIONAL * np.where(IS_TRANSIENT, 0.3, 1.0)
SAMPLE_EXPONENTS = IS_RELATIONAL * np.where(IS_TRANSIENT, 0.15, 1.0)


class Model(NamedTuple):
    """The first axis of each array is the target. Snapshots and checkpoints share the arrays."""

    predictors: Records
    profiles: Records
    centers: Singles  # [target, statistic]
    peaks: Singles
    limits: Singles  # NaN where the statistic is not armed.
    block_counts: Ints

    @classmethod
    def create_empty(cls, count: int) -> Self:
        centers, peaks, limits = np.full((3, count, len(STATISTICS)), np.nan, np.float32)
        profiles, block_counts = np.zeros(count, PROFILE), np.zeros(count, np.int64)
        return cls(create_predictors(count), profiles, centers, peaks, limits, block_counts)

    def select_targets(self, targets: Ints) -> Self:
        tables: list[Any] = [table[targets] for table in self]
        return type(self)(*tables)

    def replace_targets(self, targets: Ints, other: Self) -> Self:
        """Return a copy that has `other` in place of `targets`."""
        if np.array_equal(targets, np.arange(len(self.limits))):
            return other
        tables = list(map(copy_records, self))
        for table, rows in zip(tables, other, strict=True):
            table[targets] = rows
        return type(self)(*tables)


def select_confirmed(block_time: int) -> Flags:
    """Return the statistics whose exceedances a second model must confirm, at a time scale."""
    return IS_RELATIONAL & ~IS_TRANSIENT & (block_time >= MIN_CONFIRMED_TIME)


def compute_scale_limits(
    peaks: Floats,
    profiles: Records,
    counts: Ints,
    evicted_count: Floats,
    window_blocks: int,
    block_time: int,
) -> Floats:
    """Return limits[target, statistic] from the peaks of `counts` stored and earlier blocks."""
    # Load follows a daily cycle, so each day of history adds one excursion.
    sample_size = profiles["sample_size"] + counts * (block_time / DAY)
    sample_size *= np.minimum(1 + evicted_count / counts, MAX_SAMPLE_CARRY)
    # Sensor noise averages out of the bias, so its peak shows how closely the level has held.
    unexplained = profiles["unexplained"][:, None]
    bias = (peaks[:, BIAS_INDEX] * profiles["spread"] / profiles["deviation"])[:, None]
    errors = np.where(IS_AMPLITUDE, unexplained, np.fmin(unexplained, bias**BIAS_EXPONENT))
    factors = calibration.compute_excursion_factor(sample_size[:, None], errors) ** SAMPLE_EXPONENTS
    factors *= calibration.compute_weakness_factor(unexplained) ** PREDICTION_EXPONENTS
    factors[~(factors < MAX_PREDICTION_FACTOR)] = np.nan
    window_counts = (counts + evicted_count) / window_blocks
    history_time = (counts + evicted_count) * block_time
    locality = calibration.compute_locality_factor(
        profiles["deviation"] / profiles["spread"], history_time
    )
    # A peak near 0 with a weak prediction only shows that the statistic has not been exercised.
    min_peaks = np.fmin(unexplained, 1) * MARGINS[1] / calibration.MAX_TOLERANCE_PER_PEAK
    limits = calibration.compute_limits(np.maximum(peaks, min_peaks * IS_RELATIONAL), MARGINS)
    limits *= calibration.compute_sample_factor(window_counts[:, None] * WINDOW_WEIGHTS)
    limits *= np.where(
        select_confirmed(block_time) & (WINDOW_INDEXES != SHORT), CONFIRMED_FACTOR, 1
    )
    return limits * factors * locality[:, None] ** PREDICTION_EXPONENTS


def compute_ratios(deviations: Floats | Singles, limits: Floats) -> Floats:
    """Return score / limit from deviations[statistic, ...], with 0 where it is unknown."""
    ratios: Floats = np.divide(deviations, limits)
    ratios[IS_TWO_SIDED] = np.abs(ratios[IS_TWO_SIDED])
    return np.fmax(ratios, 0, out=ratios)


def compute_noise_levels(peaks: Floats | Singles) -> Floats:
    """Return the size against which a deviation is evidence, from peaks[..., statistic]."""
    return np.asarray(peaks + MIN_NOISE_SHARE * MARGINS[1])
