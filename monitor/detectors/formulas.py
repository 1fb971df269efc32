"""The formula of each sensor statistic, from one window's terms."""

from monitor.detectors import terms as t
from monitor.model.arrays import Singles, inlined
from monitor.model.lanes import Lanes, broadcast_single, load, log, maximum, minimum, sqrt

(
    RESIDUAL,
    BIAS,
    GAIN,
    CHANGE_GAIN,
    CHANGE_LOSS,
    SHORTFALL,
    LAG,
    STICTION,
    OPPOSITION,
    NOISE,
    EXCURSION,
    REPETITION,
    STEP,
    SPIKE,
) = range(14)

# For ratios that a local disturbance raises while the predictors are constant.
WIDE_FLOOR = 0.3
MIN_RANGE_CHANGE_RATE = 0.15


@inlined
def read_term(terms: Singles, term: int) -> Lanes:
    return load(terms, (term, 0))


@inlined
def evaluate_formula(formula: int, terms: Singles, change_rate: Lanes) -> Lanes:
    """`terms` is [term, lane]. `change_rate` is the mean change per block, in units of `spread`."""
    observed, predicted = read_term(terms, t.OBSERVED_CHANGE), read_term(terms, t.PREDICTED_CHANGE)
    observed_swing = read_term(terms, t.OBSERVED_SWING)
    predicted_swing, zero = read_term(terms, t.PREDICTED_SWING), broadcast_single(0)
    floor, wide_floor = broadcast_single(t.AMPLITUDE_FLOOR), broadcast_single(WIDE_FLOOR)
    if formula == RESIDUAL:
        value = read_term(terms, t.ABSOLUTE_RESIDUAL)
    elif formula == BIAS:
        value = read_term(terms, t.RESIDUAL)
    elif formula == GAIN:
        # A gain stretches both bands; a local disturbance usually adds to one.
        change = (observed + wide_floor) / (predicted + wide_floor)
        value = log(minimum(change, (observed_swing + wide_floor) / (predicted_swing + wide_floor)))
    elif formula == CHANGE_GAIN:
        value = log((observed + floor) / (predicted + floor))
    elif formula == CHANGE_LOSS:
        # A predicted amplitude above its mean counts in part, as it may be a predictor's own event.
        expected = minimum(predicted, read_term(terms, t.LEVEL_CHANGE))
        value = log((minimum(expected, sqrt(expected)) + floor) / (observed + floor))
    elif formula == SHORTFALL:
        value = read_term(terms, t.SHORTFALL) / (observed + wide_floor)
    elif formula == LAG:
        value = read_term(terms, t.LEAD) / (observed_swing + predicted_swing + wide_floor)
    elif formula == STICTION:
        value = zero - read_term(terms, t.CHANGE_EXCESS)
    elif formula == OPPOSITION:
        value = read_term(terms, t.OPPOSED_CHANGE) / (predicted + wide_floor)
    elif formula == NOISE:
        # Reversals count for less while the other channels change too.
        value = read_term(terms, t.REVERSAL) / (maximum(zero, predicted) * change_rate + floor)
    elif formula == EXCURSION:
        # Discount slow channels: they set new extremes in normal operation.
        share = change_rate * broadcast_single(1 / MIN_RANGE_CHANGE_RATE)
        value = read_term(terms, t.OUT_OF_RANGE) * minimum(share, broadcast_single(1))
    elif formula == REPETITION:
        value = read_term(terms, t.REPEAT) / (read_term(terms, t.MID_RANGE) + floor)
    else:
        value = read_term(terms, t.STEP if formula == STEP else t.SPIKE)
    return value
