"""Selects the score and limit that a snapshot shows for each detector."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.core.sensor_state import DETECTOR_NAMES, SensorState
from monitor.detectors.sensors import IS_TWO_SIDED, STATISTICS
from monitor.model.arrays import Flags, Floats, Ints, Singles, kernel

INDEXES = {name: index for index, name in enumerate(dict.fromkeys(DETECTOR_NAMES.tolist()))}
DETECTOR_INDEXES = np.array([INDEXES[statistic.detector] for statistic in STATISTICS])
SCORE, LIMIT, RATIO = range(3)


@dataclass
class _ScoreTable:
    """In a fleet, few are ever read, so they are computed then. No input changes in place."""

    scales: list[tuple[Singles, Singles]]  # The deviations and the limits of each.
    window_scores: Floats
    window_limits: Floats
    limit_factors: Floats
    is_instrument: Flags

    @cached_property
    def values(self) -> Floats:
        """[field, detector, channel]"""
        table = np.empty((3, len(INDEXES), self.window_scores.shape[1]))
        table[RATIO], shared = -np.inf, (self.limit_factors, self.is_instrument)
        for scale in self.scales:
            _select_highest_ratios(*scale, *shared, IS_TWO_SIDED, DETECTOR_INDEXES, table)
        _write_window_scores(self.window_scores, self.window_limits, *shared, table)
        return table[:RATIO].copy()


class _DetectorValues(Mapping[str, Floats]):
    """One field of a table, by detector."""

    __slots__ = ("_field", "_table")

    def __init__(self, table: _ScoreTable, field: int) -> None:
        self._table, self._field = table, field

    def __getitem__(self, name: str) -> Floats:
        values: Floats = self._table.values[self._field, INDEXES[name]]
        return values

    def __iter__(self) -> Iterator[str]:
        return iter(INDEXES)

    def __len__(self) -> int:
        return len(INDEXES)


def select_detector_scores(state: SensorState) -> tuple[Mapping[str, Floats], Mapping[str, Floats]]:
    """Return each detector's score and limit at the scale and window of its highest ratio."""
    scales = [(scale.deviations, scale.model.limits) for scale in state.bank.scales]
    windows = state.window_detectors.scores, state.window_detectors.limits
    table = _ScoreTable(scales, *windows, state.limit_factors, state.feedback.is_instrument)
    return _DetectorValues(table, SCORE), _DetectorValues(table, LIMIT)


@kernel
def _select_highest_ratios(
    deviations: Singles,
    model_limits: Singles,
    limit_factors: Floats,
    is_instrument: Flags,
    is_two_sided: Flags,
    detector_indexes: Ints,
    table: Floats,
) -> None:
    """Update table[field, detector, channel] where one scale has a higher ratio.

    `deviations` is [statistic, column], and `model_limits` is [column, statistic].
    """
    own_limits = np.empty(table.shape[2])
    for statistic, detector in enumerate(detector_indexes):
        for channel in range(len(own_limits)):
            own_limits[channel] = model_limits[channel, statistic]
        scores, limits = table[SCORE, detector], table[LIMIT, detector]
        ratios, sign = table[RATIO, detector], 1.0 if is_two_sided[statistic] else 0.0
        for channel in range(len(scores)):
            deviation = deviations[statistic, channel]
            score = abs(deviation) * (sign if deviation < 0 else 1.0)
            limit = own_limits[channel] * limit_factors[statistic, channel]
            limit = limit if is_instrument[channel] else np.nan
            ratio = score / limit if score / limit >= 0 else -1.0
            is_higher = ratio > ratios[channel]  # A branch on this would often be mispredicted.
            scores[channel] = score if is_higher else scores[channel]
            limits[channel] = limit if is_higher else limits[channel]
            ratios[channel] = ratio if is_higher else ratios[channel]


@kernel
def _write_window_scores(
    scores: Floats, limits: Floats, limit_factors: Floats, is_instrument: Flags, table: Floats
) -> None:
    """Fill the last detectors of `table` from scores and limits, both [detector, channel]."""
    for index in range(-len(scores), 0):
        for channel in range(scores.shape[1]):
            limit = limits[index, channel] * limit_factors[index, channel]
            table[SCORE, index, channel] = scores[index, channel]
            table[LIMIT, index, channel] = limit if is_instrument[channel] else np.nan
