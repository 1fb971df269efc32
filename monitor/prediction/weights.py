"""Fits the weights of the selected predictors by ridge regression, with cross-validation."""

import numpy as np

from monitor.model.arrays import Floats, Ints, Records, Singles, inlined, kernel
from monitor.prediction.regression import (
    MAX_PREDICTORS,
    MIN_RIDGE,
    RIDGE,
    get_source,
    predict_target,
)
from monitor.prediction.signals import CURRENT, CURVED, LEVEL, NAN, ONE, ZERO, compute_curve

FOLD_COUNT = 5
# The systems that are solved together, one per SIMD lane. System f leaves out fold f, if any.
SYSTEM_COUNT = 8
MAX_TERMS = MAX_PREDICTORS + 2  # The constant, the predictors, and last the target.
PADDING_BLOCKS = 32  # A fold is padded to a multiple of this, so no loop has a scalar remainder.


@kernel
def fit_weights(
    signals: Singles,
    targets: Ints,
    batch: Ints,
    edges: Ints,
    band: int,
    predictors: Records,
    predicted: Singles,
    leverage: Singles,
) -> None:
    """Set the weights of `predictors[index, slot]`, of `targets[batch]`, from complete blocks.

    `predicted[target, block]` receives each fold's prediction by a fit to the other folds.
    """
    longest = 0
    for fold in range(FOLD_COUNT):
        longest = max(longest, edges[fold + 1] - edges[fold])
    terms = np.zeros((MAX_TERMS, longest + -longest % PADDING_BLOCKS), np.float32)
    design = terms.copy()
    products = np.zeros((MAX_TERMS, MAX_TERMS, SYSTEM_COUNT))
    factors, ridges = np.empty_like(products), np.empty(SYSTEM_COUNT)
    for position, index in enumerate(batch):
        own, observed, count = predictors[position], signals[CURRENT, targets[index]], 0
        while count < MAX_PREDICTORS and own[count].weight != 0:
            count += 1
        # Centering preserves float32 precision.
        center = _compute_mean(observed) if band == LEVEL else ZERO
        for fold in range(FOLD_COUNT):
            start, stop = edges[fold], edges[fold + 1]
            _load_terms(signals, own[:count], observed[start:stop], center, start, terms)
            _zero_incomplete_blocks(terms, count + 2, design)
            _sum_products(design, count + 2, fold, products)
        _solve_ridge(products, count, band == LEVEL, ridges, factors)
        for fold in range(FOLD_COUNT + 1):
            for slot in range(count):
                own[slot].weight = factors[count + 1, slot + 1, fold]
            own[MAX_PREDICTORS].weight = factors[count + 1, 0, fold] + center
            if fold < FOLD_COUNT:
                start, stop = edges[fold], edges[fold + 1]
                output = predicted[index, start:stop], leverage[index, start:stop]
                predict_target(signals, own, start, *output, band == LEVEL)


@kernel
def _compute_mean(signal: Singles) -> np.float32:
    total, count = 0.0, 0
    for block in range(len(signal)):
        total += signal[block] if signal[block] == signal[block] else 0.0
        count += signal[block] == signal[block]
    return np.float32(total / max(count, 1))


@inlined
def _load_terms(
    signals: Singles,
    predictors: Records,
    observed: Singles,
    center: np.float32,
    start: int,
    terms: Singles,
) -> None:
    """Fill terms[term, block] from block `start` on. The constant is NaN where any term is."""
    constant, response = terms[0], terms[len(predictors) + 1]
    for block in range(len(constant)):
        constant[block] = NAN
    for block in range(len(observed)):
        response[block] = observed[block] - center
        constant[block] = observed[block] * ZERO + ONE
    for slot, predictor in enumerate(predictors):
        source, skipped = get_source(signals, predictor, start)
        mean, scale = predictor.center, predictor.inverse_spread
        is_curved, output = predictor.feature == CURVED, terms[slot + 1, skipped : len(observed)]
        for block in range(min(skipped, len(observed))):
            terms[slot + 1, block] = NAN
        for block in range(len(output)):
            z = (source[block] - mean) * scale
            output[block] = compute_curve(z) if is_curved else z
        for block in range(len(constant)):
            constant[block] += terms[slot + 1, block] * ZERO


@inlined
def _zero_incomplete_blocks(terms: Singles, size: int, design: Singles) -> None:
    for term in range(size):
        for block in range(terms.shape[1]):
            value = terms[term, block]
            design[term, block] = value if terms[0, block] == ONE else ZERO


@kernel
def _sum_products(design: Singles, size: int, fold: int, products: Floats) -> None:
    """Fill the lower triangle of products[..., fold] with the Gram matrix, in 2 x 2 tiles."""
    for i in range(0, size, 2):
        for j in range(0, i + 1, 2):
            a = b = c = d = ZERO
            for block in range(design.shape[1]):
                a += design[i, block] * design[j, block]
                b += design[i, block] * design[j + 1, block]
                c += design[i + 1, block] * design[j, block]
                d += design[i + 1, block] * design[j + 1, block]
            products[i, j, fold], products[i, j + 1, fold] = a, b
            products[i + 1, j, fold], products[i + 1, j + 1, fold] = c, d


@kernel
def _solve_ridge(
    products: Floats, count: int, has_intercept: bool, ridges: Floats, factors: Floats
) -> None:
    """Solve each system's normal equations. factors[count + 1, term, system] gets the weights."""
    target = count + 1
    systems = np.empty((target + 1, target + 1, SYSTEM_COUNT))
    for i in range(target + 1):
        for j in range(i + 1):
            total = 0.0
            for system in range(SYSTEM_COUNT):
                total += products[i, j, system]
            for system in range(SYSTEM_COUNT):
                systems[i, j, system] = total - products[i, j, system]
    for system in range(SYSTEM_COUNT):
        ridges[system] = MIN_RIDGE * max(systems[0, 0, system], 1.0)
    for _ in range(2):  # The first pass measures the unexplained variance that sets the ridge.
        _compute_factors(systems, ridges, 1e-9 if has_intercept else 1e30, factors)
        for system in range(SYSTEM_COUNT):
            variance = systems[target, target, system] - factors[target, 0, system] ** 2
            share = min(factors[target, target, system] ** 2 / (variance + 1e-60), 1)
            ridges[system] = max(systems[0, 0, system], 1.0) * (MIN_RIDGE + RIDGE * share)
    for i in range(count, -1, -1):
        for system in range(SYSTEM_COUNT):
            for k in range(i + 1, target):
                factors[target, i, system] -= factors[k, i, system] * factors[target, k, system]
            factors[target, i, system] /= factors[i, i, system]


@inlined
def _compute_factors(
    systems: Floats, ridges: Floats, intercept_ridge: float, factors: Floats
) -> None:
    """Compute the Cholesky factors of `systems`, with a ridge on each term but the target."""
    for i in range(len(systems)):
        for j in range(i + 1):
            entry = factors[i, j]
            for system in range(SYSTEM_COUNT):
                entry[system] = systems[i, j, system]
            for k in range(j):
                for system in range(SYSTEM_COUNT):
                    entry[system] -= factors[i, k, system] * factors[j, k, system]
            for system in range(SYSTEM_COUNT):
                if j < i:
                    entry[system] /= factors[j, j, system]
                else:
                    ridge = intercept_ridge if i == 0 else ridges[system] * (i < len(systems) - 1)
                    entry[system] = np.sqrt(max(entry[system] + ridge, 1e-60))
