"""Sparse linear regression of each channel on features of the others."""

import numpy as np

from monitor.model.arrays import Flags, Floats, Ints, Records, Singles, inlined, kernel
from monitor.prediction.signals import (
    BAND_COUNT,
    CURRENT,
    CURVED,
    LAG_BLOCKS,
    LAGGED,
    LEVEL,
    MAX_DELAY_BLOCKS,
    NAN,
    ONE,
    ZERO,
    compute_curve,
    compute_trailing_mean,
)

MAX_PREDICTORS = 8
MIN_GAIN = 0.01  # The share of the unexplained variance that one more predictor must explain.
MIN_RIDGE = 1e-5  # Above the rounding error of a single-precision Gram matrix.
RIDGE = 0.15  # Times the unexplained variance, so that a close fit is not shrunk.
MAX_SHARE_WITHOUT_DELAY = 0.95
# The earlier blocks that `predict_levels` reads.
LEVEL_CONTEXT_BLOCKS = max(MAX_DELAY_BLOCKS, LAG_BLOCKS)
# Weights on the explained variance, by feature. CURVED extrapolates worst.
PREFERENCES = (1.0, 0.5, 0.2)

# One predictor's term is weight * feature((signal - center) * inverse_spread).
PREDICTOR = np.dtype(
    [
        ("source", "u2"),  # A column index. A channel has at most two columns.
        ("feature", "i1"),
        ("delay", "i1"),  # In blocks.
        ("center", "f4"),
        ("inverse_spread", "f4"),
        ("weight", "f4"),  # 0 marks an unused slot.
    ]
)


def create_predictors(target_count: int) -> Records:
    """Return an empty table [target, band, slot]. The last slot's weight is the intercept."""
    return np.zeros((target_count, BAND_COUNT, MAX_PREDICTORS + 1), PREDICTOR)


@kernel
def standardize_features(
    signals: Singles, columns: Ints, rows: Flags, is_centered: bool
) -> tuple[Singles, Floats]:
    """Return features[feature * column, block] of one band, and each column's center and spread.

    Blocks outside `rows` and missing values become 0.
    """
    count, block_count = len(columns), len(rows)
    features = np.empty(((3 if is_centered else 2) * count, block_count), np.float32)
    moments = np.zeros((2, count))
    for index in range(count):
        signal, size, total, squares = signals[CURRENT, columns[index]], ZERO, ZERO, 0.0
        for block in range(block_count):
            is_valid = rows[block] & (signal[block] == signal[block])
            size += ONE if is_valid else ZERO
            total += signal[block] if is_valid else ZERO
        divisor = max(float(size), 1.0)
        center = np.float32(total / divisor if is_centered else 0)
        for block in range(block_count):
            deviation = signal[block] - center
            deviation = deviation if rows[block] & (deviation == deviation) else ZERO
            squares += np.float64(deviation) ** 2
        spread = np.sqrt(squares / divisor)
        moments[0, index], moments[1, index] = center, spread
        if not spread > 1e-30:
            features[index::count] = 0
            continue
        scale = np.float32(1 / spread)
        for feature in (CURRENT, LAGGED):
            source, output = signals[feature, columns[index]], features[feature * count + index]
            for block in range(block_count):
                z = (source[block] - center) * scale
                output[block] = z if rows[block] & (z == z) else np.float32(0)
        if is_centered:
            source, output = features[index], features[CURVED * count + index]
            mean = np.float32(0)
            for block in range(block_count):
                output[block] = compute_curve(source[block])
                mean += output[block]
            mean /= np.float32(size)
            for block in range(block_count):
                output[block] -= mean if source[block] != 0 else np.float32(0)
    return features, moments


@kernel
def select_predictors(
    features: Singles, gram: Singles, moments: Floats,
    columns: Ints, targets: Ints, usable: Flags, predictors: Records,
) -> Floats:  # fmt: skip
    """Fill `predictors[target, slot]` by forward selection, and return the shares explained.

    `targets` index `columns`. `gram` is that of `features`, or empty to compute rows as needed.

    A Cholesky factor gains one row per predictor, so a target costs O(features), not O(features^2).
    """
    size, count = len(features), len(columns)
    factor, shares = np.empty((MAX_PREDICTORS, size)), np.empty(len(targets))
    covariance, variance, preference = np.empty(size), np.empty(size), np.empty(size)
    gains, squares, weights = np.empty(size), np.empty(size), np.empty(size)
    for j in range(size):
        squares[j] = gram[j, j] if len(gram) else _multiply_features(features, j, j)
        weights[j] = usable[j % count] * PREFERENCES[j // count]
    for index in range(len(targets)):
        target = targets[index]
        unexplained = squares[target]
        _load_gram_row(features, gram, target, covariance)
        for j in range(size):
            variance[j], preference[j] = squares[j] * (1 + MIN_RIDGE) + 1e-30, weights[j]
        preference[target::count] = 0
        for slot in range(MAX_PREDICTORS):
            best, best_gain = -1, MIN_GAIN * unexplained + MIN_RIDGE * squares[target]
            for j in range(size):
                penalized = variance[j] + RIDGE * unexplained
                gains[j] = preference[j] * covariance[j] * covariance[j] / penalized
            for j in range(size):
                if gains[j] > best_gain:
                    best, best_gain = j, gains[j]
            if best < 0:
                break
            row, pivot = factor[slot], np.sqrt(max(variance[best], 1e-30))
            _load_gram_row(features, gram, best, row)
            for earlier in range(slot):
                overlap = factor[earlier, best]
                for j in range(size):
                    row[j] -= overlap * factor[earlier, j]
            projection = covariance[best] / pivot
            for j in range(size):
                row[j] /= pivot
                covariance[j] -= projection * row[j]
                variance[j] = max(variance[j] - row[j] * row[j], 0.0)
            unexplained, preference[best] = max(unexplained - projection * projection, 0.0), 0.0
            predictor = predictors[index, slot]
            predictor.source, predictor.feature = columns[best % count], best // count
            predictor.center = moments[0, best % count]
            predictor.inverse_spread, predictor.weight = 1 / moments[1, best % count], 1
        shares[index] = 1 - unexplained / squares[target]
    return shares


@kernel
def _load_gram_row(features: Singles, gram: Singles, index: int, row: Floats) -> None:
    if len(gram):
        for j in range(len(row)):
            row[j] = gram[index, j]
    else:
        for j in range(len(row)):
            row[j] = _multiply_features(features, index, j)


@kernel
def _multiply_features(features: Singles, i: int, j: int) -> np.float32:
    total = np.float32(0)
    for block in range(features.shape[1]):
        total += features[i, block] * features[j, block]
    return total


@kernel
def add_delayed_predictors(
    features: Singles, columns: Ints, targets: Ints, shares: Floats, predictors: Records
) -> None:
    """Add a delayed copy of each target's first source, if that alone beats all its predictors.

    `shares` is the part of each target's variance that they explain.
    """
    for index in range(len(targets)):
        own, response = predictors[index], features[targets[index]]
        if own[0].weight == 0 or shares[index] > MAX_SHARE_WITHOUT_DELAY:
            continue
        source, best_delay, best_share = (
            features[np.searchsorted(columns, own[0].source)],
            0,
            shares[index],
        )
        norm = (source * source).sum() * (response * response).sum()
        for delay in range(1, MAX_DELAY_BLOCKS + 1):
            total, later = np.float32(0), response[delay:]
            for block in range(len(later)):
                total += later[block] * source[block]
            if total * total > best_share * norm:
                best_delay, best_share = delay, total * total / norm
        if best_delay:
            slot = min((own["weight"][:MAX_PREDICTORS] != 0).sum(), MAX_PREDICTORS - 1)
            own[slot] = own[0]
            own[slot].feature, own[slot].delay = CURRENT, best_delay


@kernel
def predict_bands(signals: Singles, predictors: Records) -> tuple[Singles, Singles]:
    """Return predicted[band, target, block], and the leverage[target, block] of LEVEL."""
    predicted = np.empty((BAND_COUNT, len(predictors), signals.shape[3]), np.float32)
    leverage = np.empty(predicted.shape[1:], np.float32)
    for band in range(BAND_COUNT):
        for index in range(len(predictors)):
            output = predicted[band, index], leverage[index]
            predict_target(signals[band], predictors[index, band], 0, *output, band == LEVEL)
    return predicted, leverage


@kernel
def predict_levels(values: Singles, predictors: Records, block_count: int) -> Singles:
    """Return predicted[block, target] of LEVEL, for the last `block_count` of `values`.

    For a few blocks, this is far cheaper than `compute_signals` and `predict_bands`.
    """
    start = max(values.shape[1] - block_count, 0)
    predicted = np.empty((values.shape[1] - start, len(predictors)), np.float32)
    for index in range(len(predictors)):
        own = predictors[index, LEVEL]
        for block in range(start, values.shape[1]):
            total = own[MAX_PREDICTORS].weight
            for slot in range(MAX_PREDICTORS):
                if own[slot].weight != 0:
                    total += _compute_level_term(values[own[slot].source], own[slot], block)
            predicted[block - start, index] = total
    return predicted


@inlined
def _compute_level_term(source: Singles, predictor: np.record, block: int) -> np.float32:
    block -= predictor.delay
    value = source[block] if block >= 0 else NAN
    if predictor.feature == LAGGED and block >= LAG_BLOCKS:
        value = compute_trailing_mean(source, block - LAG_BLOCKS)
    z = (value - predictor.center) * predictor.inverse_spread
    return np.float32(predictor.weight * (compute_curve(z) if predictor.feature == CURVED else z))


@inlined
def get_source(signals: Singles, predictor: np.record, start: int) -> tuple[Singles, int]:
    """Return a predictor's delayed signal from block `start`, and how many blocks it lacks."""
    signal = signals[LAGGED if predictor.feature == LAGGED else CURRENT, predictor.source]
    return signal[max(start - predictor.delay, 0) :], max(predictor.delay - start, 0)


@inlined
def predict_target(
    signals: Singles,
    predictors: Records,
    start: int,
    predicted: Singles,
    leverage: Singles,
    has_leverage: bool,
) -> None:
    """The leverage is a mean of the predictors' squared deviations.

    Half of it is weighted by |weight|. The rest is not, as any unusual input signals a new regime.
    """
    total_weight, count = np.float32(1e-30), 0
    for slot in range(MAX_PREDICTORS):
        total_weight += abs(predictors[slot].weight)
        count += predictors[slot].weight != 0
    intercept = predictors[MAX_PREDICTORS].weight
    for block in range(len(predicted)):
        predicted[block] = intercept
    for block in range(len(leverage) * has_leverage):
        leverage[block] = 0
    for slot in range(MAX_PREDICTORS):
        predictor = predictors[slot]
        weight, center, scale = predictor.weight, predictor.center, predictor.inverse_spread
        if weight == 0:
            continue
        is_curved = predictor.feature == CURVED
        share = np.float32((abs(weight) / total_weight + 1 / count) / 2)
        source, skipped = get_source(signals, predictor, start)
        for block in range(min(skipped, len(predicted))):
            predicted[block] = np.nan
        output, distances = predicted[skipped:], leverage[skipped:]
        for block in range(len(output)):
            z = (source[block] - center) * scale
            output[block] += weight * (compute_curve(z) if is_curved else z)
        if has_leverage:
            for block in range(len(output)):
                z = (source[block] - center) * scale
                distances[block] += share * z * z
