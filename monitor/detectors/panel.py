"""Loads a panel: the series and profiles of eight targets, with one target per SIMD lane."""

from typing import NamedTuple

import numpy as np

from monitor.model.arrays import Ints, Records, Singles, inlined, jitable
from monitor.model.lanes import (
    WIDTH,
    Lanes,
    absolute,
    broadcast_single,
    load,
    maximum,
    sqrt,
    store,
    transpose_rows,
    where,
)
from monitor.prediction.signals import CHANGE, CURRENT, LEVEL, SWING

# The first axis of series[index, block, lane].
(
    LEVELS,
    CHANGES,
    SWINGS,
    PREDICTED_LEVELS,
    LEVEL_ERROR,  # Observed minus predicted.
    CHANGE_ERROR,
    SWING_ERROR,
    KNOWN,  # 1 where all three bands have an error, and otherwise 0.
    WEIGHTS,  # The discount for leverage; 0 where the block is not known.
) = range(SERIES_COUNT := 9)

HALF_WEIGHT_LEVERAGE = 2.0
# Far from the training data, the weight is at least this over the predictors' distance.
EXTRAPOLATION_WEIGHT = 0.4
MIN_UNIT = 1e-15  # A channel that has been constant scores 0 until it moves.


class Profile(NamedTuple):
    """Fields of `PROFILE`. A scale is the reciprocal of a band's unit."""

    spread: Lanes
    low: Lanes
    high: Lanes
    change_error: Lanes
    level_scale: Lanes
    change_scale: Lanes
    swing_scale: Lanes


@inlined
def load_profile(profiles: Records, indexes: Ints, fields: Singles) -> Profile:
    """Return `profiles[indexes]`. `fields` is a buffer of six vectors."""
    for lane in range(WIDTH):
        own = profiles[indexes[lane]]
        fields[0, lane], fields[1, lane], fields[2, lane] = own.spread, own.low, own.high
        fields[3, lane], fields[4, lane], fields[5, lane] = own.change_error, own.change, own.swing
    spread, one, floor = load(fields, (0, 0)), broadcast_single(1), broadcast_single(MIN_UNIT)
    return Profile(
        spread,
        load(fields, (1, 0)),
        load(fields, (2, 0)),
        load(fields, (3, 0)),
        one / maximum(spread, floor),
        one / maximum(load(fields, (4, 0)), floor),
        one / maximum(load(fields, (5, 0)), floor),
    )


@inlined
def read_block(series: Singles, index: int, block: int) -> Lanes:
    return load(series, (index, block, 0))


@jitable
def load_series(
    values: Singles,
    signals: Singles,
    predicted: Singles,
    leverage: Singles,
    rows: Ints,
    start: int,
    series: Singles,
) -> None:
    """Fill `series` from block `start` on. `rows` has each lane's target index, then its column."""
    indexes, columns = rows[0], rows[1]
    _transpose_rows(values, columns, start, series[LEVELS])
    _transpose_rows(signals[CHANGE, CURRENT], columns, start, series[CHANGES])
    _transpose_rows(signals[SWING, CURRENT], columns, start, series[SWINGS])
    _transpose_rows(predicted[LEVEL], indexes, start, series[PREDICTED_LEVELS])
    # The loop below replaces these three in place.
    _transpose_rows(predicted[CHANGE], indexes, start, series[CHANGE_ERROR])
    _transpose_rows(predicted[SWING], indexes, start, series[SWING_ERROR])
    _transpose_rows(leverage, indexes, start, series[WEIGHTS])
    zero, one = broadcast_single(0), broadcast_single(1)
    half_leverage = broadcast_single(HALF_WEIGHT_LEVERAGE)
    for block in range(start, values.shape[1]):
        level = read_block(series, LEVELS, block) - read_block(series, PREDICTED_LEVELS, block)
        change = read_block(series, CHANGES, block) - read_block(series, CHANGE_ERROR, block)
        swing = read_block(series, SWINGS, block) - read_block(series, SWING_ERROR, block)
        is_known = absolute(level + change + swing) < broadcast_single(np.inf)
        distance = read_block(series, WEIGHTS, block)
        floor = broadcast_single(EXTRAPOLATION_WEIGHT) / sqrt(one + distance)
        weight = maximum(floor, half_leverage / (half_leverage + distance))
        store(series, (LEVEL_ERROR, block, 0), level)
        store(series, (CHANGE_ERROR, block, 0), change)
        store(series, (SWING_ERROR, block, 0), swing)
        store(series, (KNOWN, block, 0), where(is_known, one, zero))
        store(series, (WEIGHTS, block, 0), where(is_known, weight, zero))


@jitable
def _transpose_rows(table: Singles, rows: Ints, start: int, output: Singles) -> None:
    """Set output[block, lane] to table[rows[lane], block], from block `start` on."""
    if table.shape[1] >= WIDTH:
        transpose_rows(table, rows, start, output, 0)
        return
    for block in range(table.shape[1]):
        for lane in range(WIDTH):
            output[block, lane] = table[rows[lane], block]
