"""Scores consecutive hops at all time scales, up to the first that needs a diagnosis."""

from typing import NamedTuple

import numpy as np

from monitor.core.deviation_handler import confirm_window_ratios
from monitor.core.sensor_state import DETECTOR_NAMES, SensorState
from monitor.detectors.sensors import IS_TWO_SIDED, STATISTICS
from monitor.model.arrays import Flags, Floats, Ints, Singles, kernel
from monitor.model.columns import reindex_table
from monitor.model.lanes import (
    WIDTH,
    absolute,
    broadcast,
    load,
    load_clipped,
    maximum,
    store,
    store_clipped,
    to_bitmask,
    to_doubles,
)
from monitor.model.state import Stateful
from monitor.model.times import HOUR, SECOND
from monitor.scales.bank import DURATIONS, Scores
from monitor.scales.model import compute_ratios

MAX_ON_DELAY = 2 * HOUR  # Wait for a second hop only if it is due within this time.
REPAIR_STEP_RATIO = 0.6  # A step score / limit above this on a faulty channel may be a repair.
PEAK_TIME = 60 * SECOND  # Longer than a usual scrape interval.
STEP_INDEX = list(DETECTOR_NAMES).index("step")


class Segment(NamedTuple):
    rows: Ints  # The stop row of each scored hop.
    scale_index: int | None  # The scale to diagnose at the last hop.
    ratios: dict[str, Floats]  # [hop, channel] by detector, if a trace was asked for.


class ExceedanceScanner(Stateful):
    """A scale needs a diagnosis once it has a score past its limit in two consecutive hops."""

    SAVED = ("was_exceeded", "resume_rows", "peaks", "peak_interval")

    def __init__(self, state: SensorState) -> None:
        self._state = state
        self._peak_rows = max(PEAK_TIME // state.period, state.shape.lookback)
        self.was_exceeded = np.zeros(len(DURATIONS) + 1, np.bool_)  # Indexed by time scale.
        self.resume_rows = np.zeros(len(DURATIONS) + 1, np.int64)
        self.peaks = np.full((2, 0), np.nan)  # Ratios of the previous interval, and of this one.
        self.peak_interval = 0

    def scan_rows(self, rows: Ints, window_scores: Floats, trace: bool) -> Segment:
        state, stop, scale_index = self._state, rows.item(-1), None
        results = state.bank.score_hops(state.row, stop, state.feedback)
        hop_ratios = [self._compute_hop_ratios(scores, window_scores) for scores in results]
        for scores, (_, is_exceeded) in zip(results[::-1], hop_ratios[::-1], strict=True):
            if np.count_nonzero(is_exceeded):
                due_rows = self._find_due_rows(scores, is_exceeded)
                if len(due_rows) and due_rows[0] <= stop:
                    stop, scale_index = int(due_rows[0]), scores.scale_index
        if scale_index is not None:
            rows = rows[: rows.searchsorted(stop, "right")]
        ratios = self._merge_scales(results, rows, window_scores) if trace else {}
        self._start_peak_interval(stop)
        peak_start = self.peak_interval * self._peak_rows
        for scores, (highest, is_exceeded) in zip(results, hop_ratios, strict=True):
            hop_count = _raise_peaks(
                self.peaks, scores.rows, highest, peak_start, self._peak_rows, stop
            )
            if hop_count:
                scale = state.bank.scales[scores.scale_index]
                scale.record_scores(scores.deviations[:, :hop_count])
                self._record_steps(scores, hop_count)
                self.was_exceeded[scores.scale_index] = is_exceeded[hop_count - 1]
        return Segment(rows, scale_index, ratios)

    def postpone_diagnosis(self, index: int) -> None:
        """Wait for more evidence before the next diagnosis at this scale."""
        state, scale = self._state, self._state.bank.scales[index]
        self.resume_rows[index] = (
            state.row + scale.windows.short * scale.block_time // state.period // 2
        )

    def reindex_channels(self, origins: Ints) -> None:
        self.peaks = reindex_table(self.peaks, origins, np.nan)

    def _compute_hop_ratios(self, scores: Scores, window_scores: Floats) -> tuple[Floats, Flags]:
        """Return the highest ratio[hop, column], and whether each hop has an exceedance."""
        state, deviations = self._state, scores.deviations
        highest, is_exceeded = np.empty(deviations.shape[1:]), np.empty(len(scores.rows), np.bool_)
        _find_exceedances(
            deviations, state.bank.scales[scores.scale_index].model.limits, state.limit_factors,
            IS_TWO_SIDED, state.is_enabled, state.is_testable, highest, is_exceeded,
        )  # fmt: skip
        if scores.scale_index:
            return highest, is_exceeded
        window_ratios = self._compute_window_ratios(window_scores)
        if np.count_nonzero(is_over := window_ratios > 1):
            hops = np.flatnonzero(is_over.any((0, 2)))
            ratios = self._compute_ratios(scores._replace(deviations=deviations[:, hops]))
            confirmed = confirm_window_ratios(window_ratios[:, hops], ratios)
            is_over = confirmed[state.is_enabled[len(STATISTICS) :]] > 1
            is_exceeded[hops] |= (is_over & state.is_testable[: is_over.shape[2]]).any((0, 2))
        return highest, is_exceeded

    def _compute_ratios(self, scores: Scores) -> Floats:
        limits = self._state.bank.scales[scores.scale_index].get_limits(self._state.feedback)
        return compute_ratios(scores.deviations, limits[:, None])

    def _compute_window_ratios(self, window_scores: Floats) -> Floats:
        factors = self._state.limit_factors[len(STATISTICS) :, : window_scores.shape[2]]
        limits: Floats = self._state.window_detectors.limits * factors
        return window_scores / limits[:, None]

    def _find_due_rows(self, scores: Scores, is_exceeded: Flags) -> Ints:
        """Return the rows of the hops at which a diagnosis is due."""
        index, is_due = scores.scale_index, is_exceeded
        scale = self._state.bank.scales[index]
        if scale.windows.hop * scale.block_time < MAX_ON_DELAY:
            is_due = is_due & np.append(self.was_exceeded[index], is_exceeded[:-1])
        return scores.rows[is_due & (scores.rows >= int(self.resume_rows[index]))]

    def _record_steps(self, scores: Scores, hop_count: int) -> None:
        state, scale = self._state, self._state.bank.scales[scores.scale_index]
        for fault in state.faults:
            if fault.block_time >= scale.block_time:
                channel = state.channels.index(fault.channel)
                limit = scale.model.limits[channel, STEP_INDEX] * REPAIR_STEP_RATIO
                limit *= state.limit_factors[STEP_INDEX, channel]
                is_step = scores.deviations[STEP_INDEX, :hop_count, channel] > limit
                fault.step_row = max([fault.step_row, *scores.rows[:hop_count][is_step].tolist()])

    def _start_peak_interval(self, row: int) -> None:
        for _ in range(min(row // self._peak_rows - self.peak_interval, 2)):
            self.peaks[0] = self.peaks[1]
            self.peaks[1] = np.nan
        self.peak_interval = row // self._peak_rows

    def _merge_scales(
        self, results: list[Scores], rows: Ints, window_scores: Floats
    ) -> dict[str, Floats]:
        """Return each detector's highest ratio over the scales, as it stood at each of `rows`."""
        state, count = self._state, len(self._state.channels)
        limits = state.bank.get_limits(state.feedback)
        merged = np.full((len(DETECTOR_NAMES), len(rows), count), np.nan)
        merged[len(STATISTICS) :] = self._compute_window_ratios(window_scores[:, : len(rows)])
        by_index = {scores.scale_index: scores for scores in results}
        for index, own in enumerate(limits):
            if state.bank.scales[index].is_fitted:
                ratios = compute_ratios(state.bank.scales[index].deviations, own)[:, None]
                if scores := by_index.get(index):
                    hops = scores.rows.searchsorted(rows, "right")
                    ratios = np.concatenate([ratios, self._compute_ratios(scores)], axis=1)[:, hops]
                ratios = np.where(np.isnan(own[:, None]), np.nan, ratios)[..., :count]
                np.fmax(merged[: len(STATISTICS)], ratios, out=merged[: len(STATISTICS)])
        names = dict.fromkeys(DETECTOR_NAMES.tolist())
        return {name: np.fmax.reduce(merged[name == DETECTOR_NAMES]) for name in names}


@kernel
def _find_exceedances(
    deviations: Singles, limits: Singles, limit_factors: Floats,
    is_two_sided: Flags, is_enabled: Flags, is_testable: Flags,
    highest: Floats, is_exceeded: Flags,
) -> None:  # fmt: skip
    """Fill `highest[hop, column]` with the maximum of `compute_ratios` over the statistics.

    A hop is exceeded if an enabled statistic of a testable column has a ratio above 1.
    `deviations` is [statistic, hop, column], and `limits` is [column, statistic].
    """
    statistic_count, hop_count, column_count = deviations.shape
    reciprocals = np.empty((statistic_count, WIDTH))
    is_exceeded[:] = False
    for first in range(0, column_count, WIDTH):
        testable_lanes = 0
        for column in range(first, min(first + WIDTH, column_count)):
            testable_lanes |= is_testable[column] << column - first
            for statistic in range(statistic_count):
                reciprocals[statistic, column - first] = limits[column, statistic]
        for statistic in range(statistic_count):
            own = load(reciprocals, (statistic, 0)) * load_clipped(limit_factors[statistic], first)
            store(reciprocals, (statistic, 0), broadcast(1) / own)
        for hop in range(hop_count):
            enabled = disabled = broadcast(0)
            for statistic in range(statistic_count):
                ratio = to_doubles(load_clipped(deviations[statistic, hop], first))
                ratio = ratio * load(reciprocals, (statistic, 0))
                ratio = absolute(ratio) if is_two_sided[statistic] else ratio
                if is_enabled[statistic]:
                    enabled = maximum(enabled, ratio)
                else:
                    disabled = maximum(disabled, ratio)
            store_clipped(highest[hop], first, maximum(enabled, disabled))
            is_exceeded[hop] |= to_bitmask(broadcast(1) < enabled) & testable_lanes != 0


@kernel
def _raise_peaks(
    peaks: Floats, rows: Ints, ratios: Floats, start: int, interval_rows: int, stop: int
) -> int:
    """Raise the `peaks` of the intervals before and from row `start` to ratios[hop, column].

    Return the count of hops up to row `stop`. Later ones are ignored.
    """
    for hop, row in enumerate(rows):
        if row > stop:
            return hop
        if row >= start - interval_rows:
            own = peaks[int(row >= start)]
            for column in range(len(own)):
                ratio = ratios[hop, column]
                own[column] = own[column] if own[column] > ratio else ratio
    return len(rows)
