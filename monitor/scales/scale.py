"""One time scale: its blocks, and each channel's predictors and limits."""

from collections.abc import Sequence

import numpy as np

from monitor.aggregation.store import Blocks, BlockStore
from monitor.calibration import limits as calibration
from monitor.calibration.peaks import PeakMemory
from monitor.detectors.profiles import compute_profiles
from monitor.detectors.sensors import (
    IS_LEVEL,
    IS_RELATIONAL,
    IS_TRANSIENT,
    IS_TWO_SIDED,
    MARGINS,
    STATISTICS,
    WINDOW_INDEXES,
)
from monitor.detectors.terms import SHORT, Windows
from monitor.model.arrays import Flags, Floats, Ints, Singles
from monitor.model.columns import reindex_table
from monitor.model.state import State, restore_records, split_fields
from monitor.model.times import DAY
from monitor.prediction.model import Prediction, fit_predictors
from monitor.prediction.regression import MAX_PREDICTORS
from monitor.prediction.signals import compute_signals
from monitor.scales import scoring
from monitor.scales.feedback import Feedback
from monitor.scales.model import Model, compute_noise_levels, compute_scale_limits
from monitor.scales.recording import flag_misfits, raise_pending_peaks

# These three are counts of long windows.
MIN_TRAINING_WINDOWS = 2.5
MAX_HOLDOFF_WINDOWS = 4  # The latest quarter of the blocks, up to this, is not trained on.
MAX_FIT_INTERVAL_WINDOWS = 8
MIN_CAPACITY = 1920  # In blocks.
FIT_INTERVAL = 4 * DAY
FIT_GROWTH = 0.25  # Refit once the history has grown by this fraction.
MISFIT_FACTOR = 1.6  # A score above this multiple of the noise level is a misfit.
MAX_MISFIT_SHARE = 0.08  # Refit early if a larger fraction of the channels has a misfit.
# A channel is drifting above DRIFT_PEAK_FACTOR * peak + DRIFT_TOLERANCE_SHARE * tolerance.
DRIFT_PEAK_FACTOR, DRIFT_TOLERANCE_SHARE = 2.0, 0.05
MIN_DRIFT_RATIO = 0.2  # The minimum score / limit of a drift, so that a weak model is refitted.
MAX_HELD_CAPACITIES, MAX_HELD_TIME = 3, 60 * DAY
MAX_HELD_SHARE = 0.7  # The longest hold of a model, as a fraction of its training history.
MAX_TRACKING_ERROR = 0.5
# A model is degraded above MAX_DEGRADATION * `usual_errors`. Those grow by ERROR_RELAXATION per
# fit, so that a permanent loss of accuracy becomes the baseline.
MAX_DEGRADATION, ERROR_RELAXATION = 1.3, 1.02


NOISE_FLOORS = compute_noise_levels(np.zeros(len(STATISTICS)))
IS_DRIFTING = IS_RELATIONAL & (WINDOW_INDEXES != SHORT)


# The saved arrays whose last axis is the column, each with the value of a new column.
_COLUMN_DEFAULTS: dict[str, float | np.float32] = {
    "spreads": 0.0,
    "evicted_count": 0.0,
    "deviations": np.float32(np.nan),
    "usual_errors": np.inf,
    "has_misfit": False,
    "held_since": -1,
    "settle_rows": -1,
}


class TimeScale:
    spreads: Floats
    evicted_count: Floats
    deviations: Singles  # [statistic, column], of the latest hop. Snapshots share the array.
    usual_errors: Floats  # The prediction errors with all predictors available.
    has_misfit: Flags  # A score has passed its peak since the fit.
    held_since: Ints  # The block index since which the model is held, or -1.
    settle_rows: Ints  # The row at which a channel's new behaviour starts, or -1.

    def __init__(self, store: BlockStore, windows: Windows, block_time: int) -> None:
        columns = store.column_count
        self.store, self.windows, self.block_time = store, windows, block_time
        self.reference: BlockStore | None = None  # If pinned, it is trained on in place of `store`.
        self.model = Model.create_empty(columns)
        self.training_stop = self.updated_at = self.fitted_at = store.stop  # Block indexes.
        self.memory = PeakMemory(len(STATISTICS), columns, store.get_row(0))  # In channel units.
        self._is_outdated = np.zeros(columns, np.bool_)  # Cleared by `replace_excluded_predictors`.
        for name, value in _COLUMN_DEFAULTS.items():
            shape = (len(STATISTICS), columns) if name == "deviations" else columns
            setattr(self, name, np.full(shape, value))

    @property
    def min_blocks(self) -> int:
        return int(MIN_TRAINING_WINDOWS * self.windows.long)

    @property
    def capacity(self) -> int:
        return max(MIN_CAPACITY, 2 * MAX_HOLDOFF_WINDOWS * self.windows.long)

    @property
    def is_fitted(self) -> bool:
        return bool(np.count_nonzero(self.model.block_counts))

    def get_limits(self, feedback: Feedback) -> Floats:
        """Return limits[statistic, column]."""
        return self.model.limits.T * feedback.limit_factors

    def record_scores(self, deviations: Singles) -> None:
        """Record the peaks of deviations[statistic, hop, column]."""
        highest = calibration.measure_peaks(np.ascontiguousarray(deviations), IS_TWO_SIDED)
        flag_misfits(highest, self.model.peaks, NOISE_FLOORS, MISFIT_FACTOR, self.has_misfit)
        self.deviations = deviations[:, -1].copy()
        # The errors of a model that had little data overstate those of later ones.
        window_counts = (self.model.block_counts + self.evicted_count + 1) / self.windows.long
        # Transient statistics barely depend on the model, so they are not discounted.
        raise_pending_peaks(
            highest, self.model.profiles, self._find_degraded(),
            calibration.compute_sample_factor(window_counts),
            IS_LEVEL, IS_TRANSIENT, self.memory.pending[-1],
        )  # fmt: skip

    def is_update_due(self, row: int) -> bool:
        stop, long = self.store.count_blocks(row), self.windows.long
        interval = min(max(FIT_INTERVAL // self.block_time, long), MAX_FIT_INTERVAL_WINDOWS * long)
        return stop - self.updated_at >= min(
            interval, max((stop - self.store.start) // 4, long // 2)
        )

    def is_stale(self, row: int) -> bool:
        return self.store.count_blocks(row) - self.fitted_at >= self.windows.long

    def find_unsettled(self) -> Flags:
        """Return the columns whose new behaviour has not filled a long window of training data."""
        if self.reference or not np.count_nonzero(self.settle_rows >= 0):
            return np.zeros(len(self.settle_rows), np.bool_)
        return self.settle_rows >= self.store.get_row(self.training_stop - self.windows.long)

    def update_model(
        self, row: int, spreads: Floats, feedback: Feedback, holdoff: bool = True
    ) -> None:
        """Advance the training data to `row`, fit the healthy channels, and evict old blocks."""
        stop = self.updated_at = self.store.count_blocks(row)
        excess = max(stop - self.store.start - self.capacity, 0)
        if self.reference is None:
            withheld = min((stop - self.store.start) // 4, MAX_HOLDOFF_WINDOWS * self.windows.long)
            was_unsettled = self.find_unsettled()
            self.training_stop = max(stop - holdoff * withheld, self.training_stop)
            is_held = self._hold_drifting_channels(stop, feedback.is_faulty) & holdoff
            self.spreads = spreads
            store, masks = self.store, feedback.training_corrections
            block_rows = (store.get_row(stop) - store.get_row(0)) / max(stop - store.start, 1)
            self.memory.start_interval(
                row,
                store.get_row(self.training_stop),
                masks[np.isnan(masks["shift"]) & (masks["start"] >= 0)],
                is_held,
                round(self.windows.short * block_rows),
                self.block_time / max(block_rows, 1),
            )
            is_due = self.has_misfit.copy()
            if not holdoff or was_unsettled.any() or self._is_full_fit_due(stop, feedback):
                self.fitted_at, is_due[:] = stop, True
            self.has_misfit[:] = False
            self.refit_targets(np.flatnonzero(is_due & ~(feedback.is_faulty | is_held)), feedback)
            errors = self.model.profiles["unexplained"]
            is_complete = not (feedback.is_excluded | self.find_unsettled()).any()
            relaxed = np.inf if is_complete else ERROR_RELAXATION * self.usual_errors
            self.usual_errors = np.where(errors > 0, np.fmin(errors, relaxed), self.usual_errors)
            if (was_unsettled & ~self.find_unsettled()).any():
                # The held-out scores now show how a new mode disturbs each channel.
                self.memory.raise_peaks(self._convert_to_units(self.model.peaks.T.astype(float)))
            self.evicted_count += excess * (self.model.block_counts > 0)
        else:
            self.memory.discard_pending(np.arange(len(spreads)))
        self.store.evict_blocks(self.store.start + excess)

    def refit_targets(self, targets: Ints, feedback: Feedback) -> None:
        if len(targets):
            self.model = self.model.replace_targets(targets, self.fit_model(targets, feedback))

    def replace_excluded_predictors(self, feedback: Feedback) -> None:
        if not self.is_fitted:
            return
        is_unusable = feedback.is_excluded | self.find_unsettled()
        if has_unusable := np.count_nonzero(is_unusable):
            is_absent = feedback.is_excluded & ~feedback.is_faulty
            is_stale = self.find_dependents(is_unusable) & ~feedback.is_grouped & ~is_absent
        else:  # The original predictors are available again.
            is_stale = self._find_degraded() & (self.held_since < 0)
        if not len(targets := (is_stale | self._is_outdated).nonzero()[0]):
            return
        model = self.fit_model(targets, feedback)
        previous = self.model.profiles["unexplained"][targets]
        # A faulty channel keeps its predictors, as a weaker model could not confirm a recovery.
        is_weak = ~(model.profiles["unexplained"] < np.fmax(1.5 * previous, MAX_TRACKING_ERROR))
        is_kept = is_weak & feedback.is_faulty[targets] & ~self._is_outdated[targets]
        self.model = self.model.replace_targets(
            targets[~is_kept], model.select_targets(np.flatnonzero(~is_kept))
        )
        self._is_outdated[:] = False
        if not has_unusable:
            self.usual_errors[is_stale] = self.model.profiles["unexplained"][is_stale]

    def relearn_columns(self, columns: Ints, row: int, feedback: Feedback) -> None:
        if self.reference is None:
            limits = self.model.limits.copy()
            limits[columns], self.settle_rows[columns], self.held_since[columns] = np.nan, row, -1
            self.model = self.model._replace(limits=limits)
            self.clear_deviations(columns)
            self.replace_excluded_predictors(feedback)

    def reset_columns(self, columns: Ints) -> None:
        """Drop the models and peaks of `columns`, and the models that use them."""
        self.model = self.model.replace_targets(columns, Model.create_empty(len(columns)))
        self.evicted_count[columns] = self.spreads[columns] = 0
        self.memory.reset_columns(columns)
        self.clear_deviations(columns)
        self._is_outdated |= self.find_dependents(np.isin(np.arange(len(self.spreads)), columns))

    def clear_deviations(self, columns: Ints) -> None:
        self.deviations = self.deviations.copy()
        self.deviations[:, columns] = np.nan

    def find_dependents(self, columns: Flags) -> Flags:
        """Return the channels that are predicted from any of `columns`."""
        if not np.count_nonzero(columns):
            return np.zeros(len(self.model.predictors), np.bool_)
        predictors = self.model.predictors[..., :MAX_PREDICTORS]
        return np.asarray((columns[predictors["source"]] & (predictors["weight"] != 0)).any((1, 2)))

    def fit_model(self, targets: Ints, feedback: Feedback, without: Sequence[int] = ()) -> Model:
        """Return a model of `targets` that uses neither the excluded columns nor `without`."""
        blocks, model = self.read_training_blocks(feedback), Model.create_empty(len(targets))
        if len(blocks.times) < self.min_blocks or not len(targets):
            return model
        signals, is_unsettled = compute_signals(blocks.values, blocks.joined), self.find_unsettled()
        usable = ~(feedback.is_excluded | is_unsettled)
        usable[list(without)] = False
        predictors, held_out = fit_predictors(blocks.values, signals, targets, usable)
        profiles = model.profiles
        counts = compute_profiles(*held_out, profiles)
        profiles["spread"] = np.fmax(self.spreads[targets], profiles["deviation"])
        centers, peaks = scoring.measure_held_out(held_out, profiles, self.store, self.windows)
        units = np.where(IS_LEVEL, profiles["spread"][:, None], 1.0)
        is_armed = (counts >= self.min_blocks) & ~is_unsettled[targets] & (profiles["change"] > 0)
        peaks = np.maximum(peaks, self.memory.peaks.T[targets] / units)
        limits = calibration.get_budget_factor(self.store.duration) * compute_scale_limits(
            peaks, profiles, counts, self.evicted_count[targets], self.windows.long, self.block_time
        )
        limits[~is_armed] = np.nan
        model.centers[:], model.peaks[:], model.limits[:] = centers, peaks, limits
        return model._replace(predictors=predictors, block_counts=counts)

    def read_training_blocks(self, feedback: Feedback, channel: int | None = None) -> Blocks:
        """With a `channel`, leave out the blocks that its held model has not been fitted to."""
        store, stop = self.reference or self.store, self.training_stop
        if channel is not None and self.held_since[channel] >= 0:
            fitted_stop = self.held_since[channel] - MAX_HOLDOFF_WINDOWS * self.windows.long
            stop = min(stop, max(fitted_stop, store.start + self.capacity // 4))
        return store.read(store.start, stop, feedback.training_corrections)

    def predict_blocks(
        self, model: Model, targets: Ints, start: int, stop: int, feedback: Feedback
    ) -> tuple[Blocks, Prediction]:
        return scoring.predict_blocks(self.store, model, targets, start, stop, feedback.corrections)

    def compute_deviations(
        self, model: Model, targets: Ints, ends: Ints, feedback: Feedback
    ) -> Singles:
        return scoring.compute_deviations(
            self.store, self.windows, model, targets, ends, feedback.corrections
        )

    def reindex_columns(self, origins: Ints) -> None:
        """Call `replace_excluded_predictors` next."""
        kept = np.flatnonzero(origins >= 0)
        is_removed = ~np.isin(np.arange(len(self.spreads)), origins)
        self._is_outdated = reindex_table(self.find_dependents(is_removed), origins, False)
        new_indexes = np.zeros(len(self.spreads) + 1, np.int64)
        new_indexes[origins[kept]] = kept
        model = self.model.select_targets(origins[kept])
        model.predictors["source"] = new_indexes[model.predictors["source"]]
        self.model = Model.create_empty(len(origins)).replace_targets(kept, model)
        for store in filter(None, (self.store, self.reference)):
            store.reindex_columns(origins)
        self.memory.reindex_columns(origins)
        for name, value in _COLUMN_DEFAULTS.items():
            setattr(self, name, reindex_table(getattr(self, name), origins, value))

    def save(self) -> State:
        return {
            "store": self.store.save(),
            "reference": self.reference and self.reference.save(),
            "model": {name: split_fields(table) for name, table in self.model._asdict().items()},
            "memory": self.memory.save(),
            "indexes": [self.training_stop, self.updated_at, self.fitted_at],
        } | {name: getattr(self, name).copy() for name in _COLUMN_DEFAULTS}

    def restore(self, state: State) -> None:
        self.store.restore(state["store"])
        if state["reference"]:
            self.reference = BlockStore(self.store.duration, 0, 0)
            self.reference.restore(state["reference"])
        self.model = Model.create_empty(self.store.column_count)
        for name, table in self.model._asdict().items():
            restore_records(table, state["model"][name])
        self.memory.restore(state["memory"])
        self.training_stop, self.updated_at, self.fitted_at = state["indexes"]
        for name in _COLUMN_DEFAULTS:
            setattr(self, name, state[name].copy())

    def _is_full_fit_due(self, stop: int, feedback: Feedback) -> bool:
        """Fitting dominates the cost, so refit only after a misfit or substantial new history."""
        counts = (self.model.block_counts + self.evicted_count)[~feedback.is_excluded]
        interval = min(counts.min(initial=np.inf) * FIT_GROWTH, FIT_INTERVAL / self.block_time)
        has_changed = self.has_misfit.sum() > MAX_MISFIT_SHARE * len(self.has_misfit)
        return bool(has_changed or stop - self.fitted_at >= interval)

    def _convert_to_units(self, scores: Floats) -> Floats:
        """Convert scores[statistic, column] in place to the channels' units.

        Scores of a degraded model are not representative, and become 0.
        """
        profiles = self.model.profiles
        np.multiply(scores, profiles["spread"], scores, where=IS_LEVEL[:, None])
        np.copyto(scores, 0, where=self._find_degraded() | ~np.isfinite(scores))
        return scores

    def _find_degraded(self) -> Flags:
        return np.asarray(self.model.profiles["unexplained"] > MAX_DEGRADATION * self.usual_errors)

    def _hold_drifting_channels(self, stop: int, is_faulty: Flags) -> Flags:
        """Return the channels whose model is held, because their scores far exceed their peaks.

        Otherwise a drift below the limit would enter training, and the limit would rise with it.
        """
        model = self.model
        thresholds = DRIFT_PEAK_FACTOR * model.peaks + DRIFT_TOLERANCE_SHARE * MARGINS[1]
        thresholds = np.fmax(thresholds, MIN_DRIFT_RATIO * model.limits)
        latest = self.memory.pending[-1]
        is_suspect = (latest > self._convert_to_units(thresholds.T))[IS_DRIFTING].any(0)
        was_held = self.held_since >= 0
        # A model that is older than the stored blocks may just be out of date.
        is_suspect &= was_held | (stop - self.fitted_at <= self.capacity)
        is_suspect = np.where(latest.any(0), is_suspect, was_held)
        is_suspect &= np.isfinite(model.limits[:, 0]) & ~is_faulty
        self.memory.learn_withheld(was_held & ~is_suspect & ~is_faulty)
        self.held_since = np.where(
            is_suspect, np.where(self.held_since < 0, stop, self.held_since), -1
        )
        longest = min(MAX_HELD_CAPACITIES * self.capacity, MAX_HELD_TIME // self.block_time)
        history = model.block_counts + self.evicted_count
        is_current = stop - self.held_since < np.minimum(longest, MAX_HELD_SHARE * history)
        return np.asarray(is_suspect & is_current)
