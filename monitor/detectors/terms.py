"""The per-block terms that the sensor statistics are made of, pooled over two windows.

Eight targets are processed together, one per SIMD lane.
"""

from typing import NamedTuple

import numpy as np

from monitor.detectors.jumps import (
    STEP_LOOKBACK_BLOCKS,
    compute_range_excess,
    compute_spike,
    compute_step,
)
from monitor.detectors.panel import (
    CHANGE_ERROR,
    CHANGES,
    KNOWN,
    LEVEL_ERROR,
    LEVELS,
    PREDICTED_LEVELS,
    SERIES_COUNT,
    SWING_ERROR,
    SWINGS,
    WEIGHTS,
    Profile,
    load_profile,
    load_series,
    read_block,
)
from monitor.model.arrays import Floats, Ints, Records, Singles, inlined, jitable, kernel
from monitor.model.lanes import (
    WIDTH,
    Lanes,
    absolute,
    broadcast,
    broadcast_single,
    load,
    maximum,
    minimum,
    store,
    to_doubles,
    to_singles,
    where,
)
from monitor.prediction.model import Prediction

SHORT, LONG = range(2)  # Windows.
(
    RESIDUAL,  # In units of `spread`, discounted for leverage.
    ABSOLUTE_RESIDUAL,
    OBSERVED_CHANGE,  # Amplitudes, in units of the observed one's training mean.
    PREDICTED_CHANGE,
    LEVEL_CHANGE,  # The change of the LEVEL prediction, which follows a curved relation.
    SHORTFALL,  # How far the observed change is below both predicted changes.
    OBSERVED_SWING,
    PREDICTED_SWING,
    CHANGE_EXCESS,  # (|observed| - |predicted|) / (|observed| + |predicted|), from -1 to 1.
    OPPOSED_CHANGE,  # The predicted amplitude where the observed sign is the opposite.
    LEAD,  # How far the predicted swing is ahead, in the direction in which the channel moves.
    OUT_OF_RANGE,  # 1 beyond the training range, where the prediction is not.
    WEIGHT,  # The discount for leverage.
    REVERSAL,  # The unexplained part of a change that the next block undoes.
    MID_RANGE,  # 1 away from the ends of the training range, where a machine rests or saturates.
    REPEAT,  # 1 for a mid-range value that equals the previous one.
    BLOCK_COUNT,  # As a mean it is 1, or NaN if too few blocks are known.
    STEP,  # Maxima, not means.
    SPIKE,
) = range(TERM_COUNT := 19)

MAX_TERM = 4.0  # Bounds the weight of a brief excursion in a window's mean.
MAX_REVERSAL = 0.6  # Bounds the contribution of a single spike to the noise statistic.
AMPLITUDE_FLOOR = 0.1  # Added to both sides of a ratio, so that a signal at rest scores 0.
RANGE_MARGIN = 0.15  # In units of `spread`.
MID_RANGE_MARGIN = 0.05  # The fraction of the training range that is excluded at each end.
MEAN_COUNT = BLOCK_COUNT + 1  # The terms before the maxima.


class Windows(NamedTuple):
    """Lengths in blocks."""

    short: int
    long: int
    hop: int


def pool_terms(
    prediction: Prediction, profiles: Records, ends: Ints, windows: Windows, is_averaged: bool
) -> Singles:
    """Return terms[panel, hop, window, term, lane] for the windows that stop at ascending `ends`.

    `is_averaged` says that blocks are means of rows, which split a step and dilute a spike.
    The last target fills the rest of its panel.
    """
    return _pool_terms(*prediction, profiles, ends, *windows, is_averaged)


@kernel
def _pool_terms(
    values: Singles,
    signals: Singles,
    targets: Ints,
    predicted: Singles,
    leverage: Singles,
    profiles: Records,
    ends: Ints,
    short: int,
    long: int,
    hop_blocks: int,
    is_averaged: bool,
) -> Singles:
    block_count = values.shape[1]
    pooled = np.empty((-(-len(targets) // WIDTH), len(ends), 2, TERM_COUNT, WIDTH), np.float32)
    if not len(ends):
        return pooled
    start, jump_start = max(ends[0] - max(long, short), 0), max(ends[0] - short, 0)
    edges, edge_indexes = _find_edges(ends, short, long, hop_blocks)
    series = np.empty((SERIES_COUNT, block_count, WIDTH), np.float32)
    jumps = np.empty((block_count, 2, WIDTH), np.float32)
    sums = np.empty((len(edges), MEAN_COUNT, WIDTH))  # Cumulative sums from `start` to each edge.
    rows, fields = np.empty((2, WIDTH), np.int64), np.empty((6, WIDTH), np.float32)
    first_block = max(min(start - 1, jump_start - STEP_LOOKBACK_BLOCKS), 0)
    for first in range(0, len(targets), WIDTH):
        for lane in range(WIDTH):
            rows[0, lane] = min(first + lane, len(targets) - 1)
            rows[1, lane] = targets[rows[0, lane]]
        profile = load_profile(profiles, rows[0], fields)
        load_series(values, signals, predicted, leverage, rows, first_block, series)
        _accumulate_terms(series, profile, edges, is_averaged, sums, jumps)
        for block in range(jump_start, ends[-1]):
            store(jumps, (block, 0, 0), compute_step(series, block, profile, int(is_averaged)))
        for hop, end in enumerate(ends):
            terms = pooled[first // WIDTH, hop]
            for window, length in ((SHORT, short), (LONG, long)):
                bounds = edge_indexes[max(end - length, 0)], edge_indexes[end]
                _average_terms(sums, bounds, length, terms[window])
            _find_maxima(jumps, max(end - short, 0), end, terms)
            if is_averaged:
                _clear_row_terms(terms)
    return pooled


@kernel
def _find_edges(ends: Ints, short: int, long: int, hop: int) -> tuple[Ints, Ints]:
    """Return the blocks at which a window starts or stops, and by block its index among those.

    The edges of earlier hops are included, so that a sum is the same for any batch of hops.
    """
    start, stop = max(ends[0] - max(long, short), 0), ends[-1]
    indexes, edges = np.zeros(stop + 1, np.int64), np.empty(stop + 1 - start, np.int64)
    for length in (0, short, long):
        indexes[start + (stop - length - start) % hop :: hop] = 1
        for end in ends:
            indexes[max(end - length, 0)] = 1
    count = 0
    for block in range(start, stop + 1):
        if indexes[block]:
            edges[count], indexes[block] = block, count
            count += 1
    return edges[:count], indexes


@jitable
def _accumulate_terms(
    series: Singles, profile: Profile, edges: Ints, is_averaged: bool, sums: Floats, jumps: Singles
) -> None:
    """Fill sums[edge, term, lane], and the spikes in `jumps`.

    The sums are doubles, so that a difference does not depend on where they start.
    """
    for term in range(MEAN_COUNT):
        store(sums, (0, term, 0), broadcast(0.0))
    for edge in range(1, len(edges)):
        blocks, own = range(edges[edge - 1], edges[edge]), sums[edge - 1 :]
        _add_level_terms(series, blocks, profile, own)
        _add_change_terms(series, blocks, profile, own)
        _add_swing_terms(series, blocks, profile, own)
        if is_averaged:
            _add_row_terms(series, range(0), profile, own, jumps)
            for block in blocks:
                store(jumps, (block, 1, 0), broadcast_single(0))
        else:
            _add_row_terms(series, blocks, profile, own, jumps)


@inlined
def _add_to_sum(sums: Floats, term: int, total: Lanes) -> None:
    """Continue the sum at the first edge of `sums` to the second."""
    store(sums, (1, term, 0), load(sums, (0, term, 0)) + to_doubles(total))


@inlined
def _clip_value(value: Lanes, limit: float) -> Lanes:
    """Clip to +-limit. NaN becomes `limit`, so that a product with a weight of 0 is 0."""
    return maximum(minimum(broadcast_single(limit), value), broadcast_single(-limit))


@inlined
def _compute_amplitude(signal: Lanes, scale: Lanes, known: Lanes) -> Lanes:
    return minimum(broadcast_single(MAX_TERM), absolute(signal) * scale) * known


@inlined
def _add_level_terms(series: Singles, blocks: range, profile: Profile, sums: Floats) -> None:
    zero, one = broadcast_single(0), broadcast_single(1)
    range_margin = broadcast_single(RANGE_MARGIN) * profile.spread
    low, high = profile.low - range_margin, profile.high + range_margin
    residuals = sizes = outside = weights = count = zero
    for block in blocks:
        level, error = read_block(series, LEVELS, block), read_block(series, LEVEL_ERROR, block)
        weight = read_block(series, WEIGHTS, block)
        residual = _clip_value(error * profile.level_scale * weight, MAX_TERM)
        residual = where(weight == zero, zero, residual)
        residuals, sizes = residuals + residual, sizes + absolute(residual)
        is_outside = ((high < level) & (range_margin < error)) | (
            (level < low) & (error < zero - range_margin)
        )
        outside = outside + where(is_outside, minimum(one, weight + weight), zero)
        weights = weights + weight
        count = count + read_block(series, KNOWN, block)
    _add_to_sum(sums, RESIDUAL, residuals)
    _add_to_sum(sums, ABSOLUTE_RESIDUAL, sizes)
    _add_to_sum(sums, OUT_OF_RANGE, outside)
    _add_to_sum(sums, WEIGHT, weights)
    _add_to_sum(sums, BLOCK_COUNT, count)


@inlined
def _add_change_terms(series: Singles, blocks: range, profile: Profile, sums: Floats) -> None:
    zero, floor = broadcast_single(0), broadcast_single(2 * AMPLITUDE_FLOOR)
    scale = profile.change_scale
    observed_sum = predicted_sum = curved_sum = shortfalls = excess = opposed = zero
    for block in blocks:
        change, known = read_block(series, CHANGES, block), read_block(series, KNOWN, block)
        level_change = predicted_change = change - read_block(series, CHANGE_ERROR, block)
        if block:
            level_change = read_block(series, PREDICTED_LEVELS, block)
            level_change = level_change - read_block(series, PREDICTED_LEVELS, block - 1)
        observed = _compute_amplitude(change, scale, known)
        predicted = _compute_amplitude(predicted_change, scale, known)
        curved = _compute_amplitude(level_change, scale, known)
        product = (change * scale) * (predicted_change * scale)
        opposite = where(product == zero, predicted, zero)
        opposed = opposed + where(product < zero, predicted + predicted, opposite)
        observed_sum = observed_sum + observed
        predicted_sum = predicted_sum + predicted
        curved_sum = curved_sum + curved
        shortfalls = shortfalls + maximum(zero, minimum(predicted, curved) - observed)
        excess = excess + (observed - predicted) / (observed + predicted + floor)
    _add_to_sum(sums, OBSERVED_CHANGE, observed_sum)
    _add_to_sum(sums, PREDICTED_CHANGE, predicted_sum)
    _add_to_sum(sums, LEVEL_CHANGE, curved_sum)
    _add_to_sum(sums, SHORTFALL, shortfalls)
    _add_to_sum(sums, CHANGE_EXCESS, excess)
    _add_to_sum(sums, OPPOSED_CHANGE, opposed)


@inlined
def _add_swing_terms(series: Singles, blocks: range, profile: Profile, sums: Floats) -> None:
    zero, scale = broadcast_single(0), profile.swing_scale
    observed = predicted = leads = zero
    for block in blocks:
        swing, error = read_block(series, SWINGS, block), read_block(series, SWING_ERROR, block)
        change, known = read_block(series, CHANGES, block), read_block(series, KNOWN, block)
        observed = observed + _compute_amplitude(swing, scale, known)
        predicted = predicted + _compute_amplitude(swing - error, scale, known)
        direction = where(change < zero, known, zero) - where(zero < change, known, zero)
        leads = leads + _clip_value(error * scale, MAX_TERM) * direction
    _add_to_sum(sums, OBSERVED_SWING, observed)
    _add_to_sum(sums, PREDICTED_SWING, predicted)
    _add_to_sum(sums, LEAD, leads)


@inlined
def _add_row_terms(
    series: Singles, blocks: range, profile: Profile, sums: Floats, jumps: Singles
) -> None:
    """Add the terms that only single rows have, and write their spikes to `jumps`."""
    zero, margin = broadcast_single(0), broadcast_single(MID_RANGE_MARGIN)
    end_width = (profile.high - profile.low) * margin
    low, high = profile.low + end_width, profile.high - end_width
    reversals, inside_count, repeat_count = zero, zero, zero
    for block in blocks:
        level, known = read_block(series, LEVELS, block), read_block(series, KNOWN, block)
        spike = excess = zero
        if block:
            spike = compute_spike(series, block, profile)
            excess = compute_range_excess(series, block, profile, spike)
        store(jumps, (block, 1, 0), spike + excess)
        reversal = minimum(broadcast_single(MAX_REVERSAL), absolute(spike)) * known
        reversals = reversals + reversal
        inside = where((low < level) & (level < high), known, zero)
        inside_count = inside_count + inside
        is_repeat = read_block(series, CHANGES, block) == zero
        repeat_count = repeat_count + where(is_repeat, inside, zero)
    _add_to_sum(sums, REVERSAL, reversals)
    _add_to_sum(sums, MID_RANGE, inside_count)
    _add_to_sum(sums, REPEAT, repeat_count)


@inlined
def _average_terms(sums: Floats, bounds: tuple[int, int], length: int, terms: Singles) -> None:
    """Fill terms[term, lane] with the means between two edges."""
    start, stop = bounds
    count = load(sums, (stop, BLOCK_COUNT, 0)) - load(sums, (start, BLOCK_COUNT, 0))
    has_min_count = broadcast(length) < broadcast(3) * count
    weight = where(has_min_count, broadcast(1) / count, broadcast(np.nan))
    for term in range(MEAN_COUNT):
        total = load(sums, (stop, term, 0)) - load(sums, (start, term, 0))
        store(terms, (term, 0), to_singles(total * weight))


@inlined
def _find_maxima(jumps: Singles, start: int, stop: int, terms: Singles) -> None:
    step = spike = broadcast_single(0)
    for block in range(start, stop):
        step = maximum(step, load(jumps, (block, 0, 0)))
        spike = maximum(spike, load(jumps, (block, 1, 0)))
    store(terms, (SHORT, STEP, 0), step)
    store(terms, (SHORT, SPIKE, 0), spike)
    store(terms, (LONG, STEP, 0), broadcast_single(np.nan))
    store(terms, (LONG, SPIKE, 0), broadcast_single(np.nan))


@inlined
def _clear_row_terms(terms: Singles) -> None:
    for window in range(len(terms)):
        store(terms, (window, REVERSAL, 0), broadcast_single(np.nan))
        store(terms, (window, REPEAT, 0), broadcast_single(np.nan))
        store(terms, (window, SPIKE, 0), broadcast_single(np.nan))
