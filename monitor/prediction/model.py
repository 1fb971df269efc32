"""Fits and applies the per-channel regressions. Both are pure functions of their arguments."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from monitor.model.arrays import Flags, Ints, Records, Singles, kernel
from monitor.prediction import regression, weights
from monitor.prediction.signals import BAND_COUNT, CHANGE, CURRENT, LEVEL

MIN_PRESENT_SHARE = 0.7  # A predictor must be present in this fraction of its target's blocks.
MAX_DENSE_COLUMNS = 96  # On a wider asset, each target selects from a shortlist.
SHORTLIST_SIZE = 8  # Per target and per band that is searched.
TARGETS_PER_SHORTLIST = 8
MIN_GRAM_TARGETS = 4  # For fewer, the whole Gram matrix costs more than the rows that they read.


class Prediction(NamedTuple):
    """The targets' signals beside their predictions, in the channels' units."""

    values: Singles  # [column, block]; NaN marks the blocks that are not scored.
    signals: Singles  # [band, feature, column, block]
    targets: Ints  # Column indexes.
    predicted: Singles  # [band, target, block]
    leverage: Singles  # [target, block]; about 1 within the training data, and more outside it.


def predict(values: Singles, signals: Singles, targets: Ints, predictors: Records) -> Prediction:
    return Prediction(values, signals, targets, *regression.predict_bands(signals, predictors))


def fit_predictors(
    values: Singles, signals: Singles, targets: Ints, usable: Flags
) -> tuple[Records, Prediction]:
    """Return each target's predictors among the `usable` columns, and cross-validated predictions.

    The folds are contiguous, because neighbouring blocks are not independent.
    """
    predictors = regression.create_predictors(len(targets))
    predicted = np.full((BAND_COUNT, len(targets), values.shape[1]), np.nan, np.float32)
    leverage = np.zeros(predicted.shape[1:], np.float32)
    present = ~np.isnan(signals[LEVEL, CURRENT])
    counts = _count_present(present)
    for group, rows in _group_by_presence(present, counts, targets):
        positions = np.cumsum(rows)
        row_count = positions.item(-1)
        shared_counts = counts if row_count == len(rows) else _count_present(present & rows)
        candidates = usable & (shared_counts >= MIN_PRESENT_SHARE * row_count)
        edges = positions.searchsorted(np.linspace(0, row_count, weights.FOLD_COUNT + 1))
        edges[-1] = len(rows)
        for batch, columns in _create_shortlists(signals, rows, targets, group, candidates):
            indexes = columns.searchsorted(targets[batch])
            for band in range(BAND_COUNT):
                selected = np.zeros((len(batch), predictors.shape[2]), predictors.dtype)
                features, moments = regression.standardize_features(
                    signals[band], columns, rows, band == LEVEL
                )
                gram = features @ features.T if len(batch) >= MIN_GRAM_TARGETS else features[:0]
                shares = regression.select_predictors(
                    features, gram, moments, columns, indexes, candidates[columns], selected
                )
                regression.add_delayed_predictors(features, columns, indexes, shares, selected)
                weights.fit_weights(
                    signals[band], targets, batch, edges, band,
                    selected, predicted[band], leverage,
                )  # fmt: skip
                predictors[batch, band] = selected
    return predictors, Prediction(values, signals, targets, predicted, leverage)


def compute_correlations(signal: Singles, columns: Ints) -> Singles:
    """Return correlations[columns, column] of signal[column, block]; 0 for a constant column."""
    features, _ = regression.standardize_features(
        np.stack([signal, signal]), np.arange(len(signal)), np.ones(signal.shape[1], np.bool_), True
    )
    z = features[: len(signal)]
    z /= np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1e-30)
    correlations: Singles = z[columns] @ z.T
    return correlations


@kernel
def _count_present(present: Flags) -> Ints:
    """Return `present.sum(1)`, which numpy computes several times more slowly."""
    counts = np.empty(len(present), np.int64)
    for column in range(len(present)):
        count = 0
        for block in range(present.shape[1]):
            count += present[column, block]
        counts[column] = count
    return counts


def _group_by_presence(
    present: Flags, column_counts: Ints, targets: Ints
) -> Iterator[tuple[Ints, Flags]]:
    """Yield indexes of `targets` that can share a Gram matrix, and the blocks that it covers."""
    rows = np.asarray(present.any(0))
    counts = column_counts[targets]
    is_dense = counts >= max(MIN_PRESENT_SHARE * rows.sum(), 1)
    if is_dense.any():
        yield np.flatnonzero(is_dense), rows
    groups: dict[bytes, list[int]] = {}
    for index in np.flatnonzero(~is_dense & (counts > 0)).tolist():
        groups.setdefault(present[targets[index]].tobytes(), []).append(index)
    for group in groups.values():
        yield np.array(group), present[targets[group[0]]]


def _create_shortlists(
    signals: Singles, rows: Flags, targets: Ints, group: Ints, candidates: Flags
) -> Iterator[tuple[Ints, Ints]]:
    """Yield batches of `group` with the sorted columns to search, which include the targets."""
    if len(candidates) <= MAX_DENSE_COLUMNS:
        yield group, np.union1d(np.flatnonzero(candidates), targets[group])
        return
    shortlists = []
    for band in (LEVEL, CHANGE):
        correlations = compute_correlations(signals[band, CURRENT][:, rows], targets[group])
        ranking = np.argpartition(-np.abs(correlations) * candidates, SHORTLIST_SIZE + 1)
        shortlists.append(ranking[:, : SHORTLIST_SIZE + 1].copy())
    table = np.hstack([*shortlists, targets[group, None]])
    # Related targets have similar shortlists, so sorting by them keeps each union small.
    order = np.argsort(shortlists[0].min(1), kind="stable")
    for start in range(0, len(group), TARGETS_PER_SHORTLIST):
        batch = order[start : start + TARGETS_PER_SHORTLIST]
        yield group[batch], np.unique(table[batch])
