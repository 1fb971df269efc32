"""Scores the stored blocks of one time scale with a fitted model."""

import numpy as np

from monitor.aggregation.store import Blocks, BlockStore
from monitor.calibration.limits import measure_means, measure_peaks
from monitor.detectors.sensors import IS_TWO_SIDED
from monitor.detectors.statistics import compute_statistics, convert_to_deviations
from monitor.detectors.terms import Windows, pool_terms
from monitor.model.arrays import Floats, Ints, Records, Singles
from monitor.prediction.model import Prediction, predict
from monitor.prediction.signals import CONTEXT_BLOCKS, compute_signals
from monitor.scales.model import Model


def predict_blocks(
    store: BlockStore, model: Model, targets: Ints, start: int, stop: int, corrections: Records
) -> tuple[Blocks, Prediction]:
    """Predict the blocks from `start` to `stop`, preceded by up to CONTEXT_BLOCKS more."""
    blocks = store.read(start - CONTEXT_BLOCKS, stop, corrections)
    signals = compute_signals(blocks.values, blocks.joined)
    return blocks, predict(blocks.values, signals, targets, model.predictors)


def compute_deviations(
    store: BlockStore,
    windows: Windows,
    model: Model,
    targets: Ints,
    ends: Ints,
    corrections: Records,
) -> Singles:
    """Return statistics less their healthy means, as [statistic, hop, target]."""
    start, stop = ends.item(0) - windows.long, ends.item(-1)
    _, prediction = predict_blocks(store, model, targets, start, stop, corrections)
    ends = ends - (stop - prediction.values.shape[1])
    if ends.item(0) < 0:
        ends = np.maximum(ends, 0)
    terms = pool_terms(prediction, model.profiles, ends, windows, store.duration > 0)
    return convert_to_deviations(compute_statistics(terms, model.profiles), terms, model.centers)


def measure_held_out(
    held_out: Prediction, profiles: Records, store: BlockStore, windows: Windows
) -> tuple[Singles, Floats]:
    """Return each statistic's mean and peak deviation from it, both [target, statistic]."""
    # A third of the short window finds the peak of either window closely enough.
    windows = windows._replace(hop=windows.short // 3)
    ends = np.arange(held_out.values.shape[1], windows.short, -windows.hop)[::-1]
    terms = pool_terms(held_out, profiles, ends.copy(), windows, store.duration > 0)
    statistics = compute_statistics(terms, profiles)
    centers = measure_means(statistics)
    return centers, measure_peaks(convert_to_deviations(statistics, terms, centers), IS_TWO_SIDED).T
