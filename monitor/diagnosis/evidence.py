"""Selects the blocks and the neighbours that an alert's plot shows."""

import numpy as np

from monitor.diagnosis.context import Context, Series
from monitor.diagnosis.statistics import correlate_pair
from monitor.model.arrays import Floats, Ints
from monitor.model.events import Neighbour
from monitor.model.snapshot import Evidence
from monitor.prediction.model import compute_correlations

NEIGHBOUR_COUNT = 3
MIN_CORRELATION = 0.3
PLOTTED_WINDOWS = 4


def find_neighbours(
    context: Context, channel: int, values: Floats
) -> tuple[Ints, tuple[Neighbour, ...]]:
    """Return the closest channels in training, with their correlation in values[column, block]."""
    training = context.scale.read_training_blocks(context.feedback).values[: len(context.channels)]
    reference = compute_correlations(training, np.array([channel]))[0]
    reference[channel] = 0
    shared_counts = (np.isfinite(values[: len(reference)]) & np.isfinite(values[channel])).sum(1)
    strengths = np.abs(reference) * (shared_counts >= 3)
    closest = np.argsort(-strengths, kind="stable")[:NEIGHBOUR_COUNT]
    closest = closest[strengths[closest] > MIN_CORRELATION]
    return closest, tuple(
        Neighbour(
            context.channels[other],
            round(float(reference[other]), 3),
            round(correlate_pair(values[channel], values[other]), 3),
        )
        for other in closest
    )


def read_plotted_series(context: Context, channel: int) -> Series:
    model = context.scale.model.select_targets(np.array([channel]))
    return context.read_series(channel, model, PLOTTED_WINDOWS * context.scale.windows.long)


def create_evidence(asset: str, context: Context, channel: int, series: Series) -> Evidence:
    latest = series.values[:, -context.scale.windows.long :]
    others, neighbours = find_neighbours(context, channel, latest)
    return Evidence(
        asset=asset,
        channel=context.channels[channel],
        times=series.times.copy(),
        observed=series.observed + context.origins[channel],
        expected=series.expected + context.origins[channel],
        neighbours=neighbours,
        neighbour_values=series.values[others].T + context.origins[others],
    )
