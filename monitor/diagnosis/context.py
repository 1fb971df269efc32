"""A read-only view of one time scale at one row, for diagnosis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.model.arrays import Floats, Ints, Singles
from monitor.prediction.signals import CONTEXT_BLOCKS, LEVEL
from monitor.scales.feedback import Feedback
from monitor.scales.model import Model, compute_ratios
from monitor.scales.scale import TimeScale


class Assessment(NamedTuple):
    """The scores of `targets` under one model. Tables are [statistic, target]."""

    targets: Ints
    model: Model
    deviations: Singles
    limits: Floats
    ratios: Floats


class Series(NamedTuple):
    """A channel's latest blocks and their prediction, minus the channel's origin."""

    observed: Floats
    expected: Floats
    values: Floats  # [column, block], of all columns.
    times: Ints
    edges: Ints
    leverage: Singles  # [block]; about 1 within the training data.


@dataclass(frozen=True, slots=True)
class Context:
    scale: TimeScale
    row: int
    feedback: Feedback
    channels: tuple[str, ...]  # The names of the leading columns.
    origins: Floats  # The offset that validation has subtracted from each channel.

    @property
    def stop(self) -> int:
        return self.scale.store.count_blocks(self.row)

    def score_targets(self, targets: Ints, without: Sequence[int] | None = None) -> Assessment:
        """Score `targets` with their present model, or with one that is fitted `without` some."""
        scale, feedback = self.scale, self.feedback
        model = scale.model.select_targets(targets)
        if without is not None:
            is_left_out = np.isin(np.arange(len(feedback.is_excluded)), without)
            if len(stale := np.flatnonzero(scale.find_dependents(is_left_out)[targets])):
                refitted = scale.fit_model(targets[stale], feedback, without)
                model = model.replace_targets(stale, refitted)
        deviations = scale.compute_deviations(model, targets, np.array([self.stop]), feedback)[:, 0]
        limits = model.limits.T * feedback.limit_factors[:, targets]
        return Assessment(targets, model, deviations, limits, compute_ratios(deviations, limits))

    def read_series(self, channel: int, model: Model, block_count: int) -> Series:
        """`model` has `channel` as its only target."""
        start, targets = self.stop - block_count, np.array([channel])
        blocks, prediction = self.scale.predict_blocks(
            model, targets, start, self.stop, self.feedback
        )
        first = max(len(blocks.times) - block_count, min(CONTEXT_BLOCKS, len(blocks.times) // 4))
        values = blocks.values[:, first:].astype(float)
        expected = prediction.predicted[LEVEL, 0, first:].astype(float)
        if not model.block_counts[0]:
            expected[:] = np.nan
        times, edges = blocks.times[first:], blocks.edges[first:]
        return Series(
            values[channel], expected, values, times, edges, prediction.leverage[0, first:]
        )
