"""Evaluates the sensor statistics from pooled terms[panel, hop, window, term, lane]."""

import numpy as np

from monitor.detectors.formulas import evaluate_formula, read_term
from monitor.detectors.sensors import IS_AMPLITUDE, STATISTICS, WINDOW_INDEXES
from monitor.detectors.terms import WEIGHT
from monitor.model.arrays import Records, Singles, inlined, kernel, unroll_calls
from monitor.model.lanes import WIDTH, Lanes, load_clipped, sqrt, store, store_clipped

FORMULAS = np.array([statistic.formula for statistic in STATISTICS])


@inlined
def _evaluate_statistic(index: int, arguments: tuple[Singles, Lanes, Singles, int, int]) -> None:
    terms, change_rates, values, hop, first = arguments
    value = evaluate_formula(FORMULAS[index], terms[WINDOW_INDEXES[index]], change_rates)
    store_clipped(values[index, hop], first, value)


# With a constant index, each call is compiled to its formula alone.
_evaluate_statistics = unroll_calls(_evaluate_statistic, len(STATISTICS))


@kernel
def compute_statistics(terms: Singles, profiles: Records) -> Singles:
    """Return values[statistic, hop, target]."""
    values = np.empty((len(FORMULAS), terms.shape[1], len(profiles)), np.float32)
    change_rates = np.empty(len(profiles), np.float32)
    for target in range(len(profiles)):
        change_rates[target] = profiles[target].change / profiles[target].spread
    for hop in range(terms.shape[1]):
        for panel in range(len(terms)):
            rates = load_clipped(change_rates, panel * WIDTH)
            _evaluate_statistics((terms[panel, hop], rates, values, hop, panel * WIDTH))
    return values


@kernel
def convert_to_deviations(values: Singles, terms: Singles, centers: Singles) -> Singles:
    """Subtract the healthy means centers[target, statistic] from `values` in place.

    The slope of a relation changes with the load, so extrapolation discounts an amplitude.
    """
    means, factors = centers.T.copy(), np.empty((2, len(terms) * WIDTH), np.float32)
    for hop in range(values.shape[1]):
        for panel in range(len(terms)):
            for window in range(2):
                weight = read_term(terms[panel, hop, window], WEIGHT)
                store(factors, (window, panel * WIDTH), sqrt(weight))
        for index in range(len(values)):
            window, is_discounted = WINDOW_INDEXES[index], IS_AMPLITUDE[index]
            for target in range(len(centers)):
                factor = factors[np.uint64(window), target] if is_discounted else np.float32(1)
                deviation = values[index, hop, target] - means[index, target]
                values[index, hop, target] = deviation * factor
    return values
