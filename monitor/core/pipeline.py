"""The stages after the grid, for one asset at one sampling period.

Rows are scored in whole hops, as many per call as possible. Everything that changes how later rows
score happens at a row that the data alone determines, so batch boundaries change no result:
an update of the models, a change that validation sees, a diagnosis, or the review of a fault.
"""

import numpy as np
from msgspec.structs import replace

from monitor.aggregation.corrections import OPEN
from monitor.alerts.lifecycle import Lifecycle
from monitor.calibration.peaks import HALF_LIFE
from monitor.config.channels import ChannelSettings
from monitor.config.root import AssetSettings
from monitor.core.actions import review_accepted_faults
from monitor.core.deferral import can_defer_hop
from monitor.core.deviation_handler import handle_exceedance
from monitor.core.exceedances import ExceedanceScanner
from monitor.core.failure_handler import close_failure, expire_failures, handle_validation
from monitor.core.fault_review import review_faults
from monitor.core.sensor_state import SensorState
from monitor.core.validated import create_validated_rows
from monitor.core.views import create_plot, create_trace
from monitor.detectors.windows import EScore, Grubbs
from monitor.diagnosis.conditions import Condition, Subject
from monitor.diagnosis.process import ProcessMonitor
from monitor.diagnosis.summaries import round_finite
from monitor.model.arrays import Floats, Ints
from monitor.model.columns import find_origins
from monitor.model.events import Event, Resolution
from monitor.model.snapshot import Output
from monitor.model.state import State
from monitor.scales.scale import FIT_INTERVAL, MAX_FIT_INTERVAL_WINDOWS
from monitor.validation.rewinder import Rewinder
from monitor.windows.history import EarlierRows, History, RowBlock
from monitor.windows.shape import Shape

PROCESS = Subject("process")
# NaN means unknown throughout the core, so an operation that yields it is no error.
allow_nan = np.errstate(all="ignore")


class Pipeline:
    def __init__(
        self,
        settings: AssetSettings,
        channel_settings: ChannelSettings,
        period: int,
        alerts: Lifecycle,
        row: int = 0,
    ) -> None:
        self.settings, self.period, self.alerts = settings, period, alerts
        self.shape = shape = Shape.from_settings(settings.windows, period)
        self.sensors = SensorState(
            alerts.asset, settings.alerts, channel_settings, shape, period, row
        )
        self.scanner = ExceedanceScanner(self.sensors)
        self.history = self._create_history(0, row)
        self.e_score = EScore(0, shape, settings.e_score)
        self.grubbs = Grubbs(shape, settings.grubbs)
        self.process: ProcessMonitor | None = None
        self.reference: RowBlock | None = None  # Pinned rows for the E-score and process detectors.
        self.row_count = row  # Rows received. Those after `sensors.row` are not scored yet.
        self._schedule_update(row)
        self.time = 0  # The time of the latest scored row.

    @property
    def channels(self) -> tuple[str, ...]:
        return self.sensors.channels

    def get_scored_rows(self, max_count: int = OPEN) -> RowBlock:
        """Return the same rows, however the input was split into batches."""
        count = min(self.shape.depth - self.shape.hop, max_count)
        return self.history.read_rows(self.sensors.row - count, self.sensors.row)

    def pack_history(self) -> None:
        """Compress the rows and blocks that scoring rarely reads."""
        if not self.process:
            self.history.pack_rows(self.sensors.row - self.shape.test)
        self.sensors.bank.pack_blocks()

    def push_rows(
        self, rows: RowBlock, output: Output | None, trace: bool = False, *, may_defer: bool = False
    ) -> None:
        """Score `rows`. With no `output`, they are a healthy recording and are only learned.

        With `may_defer`, a hop that `can_defer_hop` accepts is scored with the next one.
        """
        done, total = 0, len(rows.times)
        while done < total:
            count = min(max(self.update_row - self.row_count, 1), total - done)
            self.history.append(rows if count == total else rows[done : done + count])
            done, self.row_count = done + count, self.row_count + count
            if not (may_defer and can_defer_hop(self)):
                self.score_complete_hops(output, trace)

    def score_complete_hops(self, output: Output | None, trace: bool = False) -> bool:
        """Return whether there were any."""
        row, stop = self.sensors.row, self.row_count // self.shape.hop * self.shape.hop
        while self.sensors.row < stop:
            self._advance_hops(output, trace)
        return row < stop

    @allow_nan
    def set_channels(self, channels: tuple[str, ...]) -> None:
        origins = find_origins(self.channels, channels)
        is_changed = channels != self.channels
        self.sensors.set_channels(channels)
        self.scanner.reindex_channels(origins)
        if is_changed:
            self.history.reindex_channels(origins)
            self.reference = self.reference and self.reference.reindex_channels(origins)
            self._reset_e_score()
            self.reset_process()

    def _create_history(self, channel_count: int, row: int) -> History:
        depth = self.shape.depth + self.shape.hop  # One hop may be deferred.
        return History(channel_count, depth, row)

    def _reset_e_score(self) -> None:
        self.e_score = EScore(len(self.channels), self.shape, self.settings.e_score)
        if self.reference:
            self.e_score.fit_reference(self.reference)

    def reset_process(self) -> None:
        previous, self.process = self.process, None
        if self.settings.process.detectors:
            self.process = ProcessMonitor(self.channels, self.shape, self.settings)
            self.process.diagnosis = previous.diagnosis if previous else None
            if self.reference:
                self.process.pin_reference(self.reference)
            else:
                self.process.update_models(self.get_healthy_rows())

    def pin_reference(self, reference: RowBlock) -> None:
        self.reference = reference
        self.sensors.bank.pin_reference(self.sensors.row, self.sensors.feedback)
        self.e_score.fit_reference(reference)
        if self.process:
            self.process.pin_reference(reference)

    def end_reference(self, sample: RowBlock) -> None:
        """Pin the models trained on a recording, and switch to live rows."""
        sensors = self.sensors
        for fault in sensors.faults:
            if fault.source == "validation":
                close_failure(sensors, fault, "retired")
            else:
                sensors.faults.remove(fault, "retired")
        sensors.validator.clear_failures()
        sensors.update_feedback()
        self.row_count = sensors.row
        self.history = self._create_history(len(self.channels), sensors.row)
        self.pin_reference(sample)

    def unpin_reference(self) -> None:
        self.reference = None
        self.sensors.bank.unpin_reference()
        self._reset_e_score()
        if self.process:
            self.process.unpin_reference()

    def emit_events(self, output: Output, process_resolution: Resolution = "retired") -> None:
        """Fire and resolve alerts to match the current conditions."""
        faults = self.sensors.faults
        conditions = faults.get_conditions()
        for subject, (diagnosis, rank, _) in conditions.items():
            alert = self.alerts.alerts.get(subject)
            if subject.channel is not None and (not alert or rank > alert.rank):
                channel, detectors = (
                    self.channels.index(subject.channel),
                    self.sensors.window_detectors,
                )
                scores = {
                    "e_score": round_finite(detectors.scores[0, channel]),
                    "grubbs_outliers": int(detectors.outliers[channel]),
                }
                conditions[subject] = Condition(replace(diagnosis, **scores), rank)
        if self.process and self.process.diagnosis:
            conditions[PROCESS] = Condition(self.process.diagnosis)
        resolutions, faults.resolutions = faults.resolutions | {PROCESS: process_resolution}, {}
        for event in self.alerts.update_alerts(conditions, resolutions, self.time):
            output.events.append(event)
            if event.status == "firing":
                self._attach_evidence(event, output)

    def save(self) -> State:
        return {
            "period": self.period,
            "rows": [self.sensors.row, self.row_count, self.updated_row],
            "time": self.time,
            "sensors": self.sensors.save(),
            "scanner": self.scanner.save(),
            "history": self.history.save(),
            "reference": self.reference.save() if self.reference else None,
            "correlations": self.e_score.save(),
            "process": self.process and self.process.save(),
            "built_for": self._describe_settings(),
        }

    def restore(self, state: State) -> None:
        """Keep all of `state` that the present settings and period leave valid."""
        _, self.row_count, updated_row = state["rows"]
        self._schedule_update(updated_row)
        self.time = state["time"]
        self.sensors.restore(state["sensors"])
        self.scanner.restore(state["scanner"])
        self.history.restore(state["history"])
        self.reference = RowBlock.from_state(state["reference"]) if state["reference"] else None
        self.set_channels(self.channels)
        is_valid = {
            key: state["built_for"].get(key) == own
            for key, own in self._describe_settings().items()
        }
        if is_valid["correlations"]:
            self.e_score = EScore(len(self.channels), self.shape, self.settings.e_score)
            self.e_score.restore(state["correlations"])
        else:
            self._reset_e_score()
        is_same_period = state["period"] == self.period
        self.restore_process(state["process"], state["built_for"]["process"] * is_same_period)
        if not is_valid["windows"]:
            self.sensors.bank.refit_shortest_scale(self.sensors.feedback)

    def restore_process(self, state: State | None, built_for: str) -> None:
        """Keep the process alert, and the models too if they were built for these settings."""
        if state and built_for == self._describe_settings()["process"]:
            self.process = ProcessMonitor(self.channels, self.shape, self.settings)
            self.process.restore(state)
            return
        self.reset_process()
        if self.process and state:
            self.process.restore_diagnosis(state)

    def _describe_settings(self) -> dict[str, str]:
        return {
            "windows": repr((self.shape.lookback, self.period)),
            "correlations": repr((self.shape, self.period, self.settings.e_score)),
            "process": repr((self.shape, self.settings.process)),
        }

    def _schedule_update(self, updated_row: int) -> None:
        """Set `update_row`, at which the models are next updated."""
        lookback = self.shape.lookback
        max_windows = min(FIT_INTERVAL // self.period // lookback, MAX_FIT_INTERVAL_WINDOWS)
        if self.settings.process.detectors:
            max_windows = 1
        window_count = updated_row // lookback
        self.updated_row = updated_row
        self.update_row = (window_count + max(min(window_count // 8, max_windows), 1)) * lookback

    @allow_nan
    def _advance_hops(self, output: Output | None, trace: bool) -> None:
        """Validate and score the waiting hops, up to the first that validation must act on."""
        sensors, history, hop = self.sensors, self.history, self.shape.hop
        first_row = min(history.packed_stop, sensors.row - self.shape.test)
        window = history.read_rows(history.start if self.process else first_row, self.row_count)
        offset = len(window) - self.row_count  # Add to a row to get its index in `window`.
        start, stop = sensors.row + offset, self.row_count // hop * hop + offset
        values, cells = window.values[start:stop], window.cells[start:stop]
        rewinder = Rewinder(sensors.validator, values, cells, sensors.row, hop)
        features, has_changed = rewinder.validate_batch()
        stop = start + len(features)
        sensors.bank.append(features, window.times[start:stop], window.joined[start:stop])
        if output is None:
            for scores in sensors.bank.score_hops(sensors.row, stop - offset, sensors.feedback):
                sensors.bank.scales[scores.scale_index].record_scores(scores.deviations)
            sensors.advance_to_row(stop - offset)
        else:
            ends = np.arange(stop - (stop - start - 1) // hop * hop, stop + 1, hop)
            self._score_hops(window, ends, offset, rewinder, output, trace)
            rewinder.finish_batch()
        if has_changed:
            values = history.read_values(sensors.row - self.shape.reference, sensors.row)
            handle_validation(sensors, values, output is None)
        is_process_normal = sensors.row >= self.update_row and self._update_models(
            output is not None
        )
        if output is not None and (has_changed or is_process_normal):
            self.emit_events(output, "new_normal")

    def _score_hops(
        self,
        window: RowBlock,
        ends: Ints,
        offset: int,
        rewinder: Rewinder,
        output: Output,
        trace: bool,
    ) -> None:
        """Score the hops that stop at `ends` in `window`."""
        sensors, hop = self.sensors, self.shape.hop
        earlier = None
        if self.history.start < -offset:
            earlier = EarlierRows(self.history, -offset)
        scores = np.array(
            [self.e_score.score_hops(window, ends, earlier), self.grubbs.score_hops(window, ends)]
        )
        outliers = self.grubbs.outliers
        while len(ends):
            count = max(-((ends.item(0) - offset - sensors.faults.review_row) // hop) + 1, 1)
            segment = self.scanner.scan_rows(ends[:count] - offset, scores[:, :count], trace)
            count = len(segment.rows)
            sensors.window_detectors.record_scores(scores[:, :count], outliers[:count])
            process_ratios = self._assess_process(window, ends[:count], output)
            if trace:
                times, e_scores = window.times[ends[:count] - 1], scores[0, :count]
                ratios = segment.ratios | process_ratios
                output.traces.append(create_trace(self, times, e_scores, outliers[:count], ratios))
            sensors.advance_to_row(segment.rows.item(-1))
            self.time = window.times.item(ends.item(count - 1) - 1)
            if output.validated is not None:
                rows = window[ends[0] - hop : ends[count - 1]]
                output.validated.append(create_validated_rows(sensors, self.alerts.asset, rows))
            ends, scores, outliers = ends[count:], scores[:, count:], outliers[count:]
            if segment.scale_index is None and sensors.faults.review_row > sensors.row:
                continue
            rewinder.seek_row(sensors.row)
            if segment.scale_index is not None:
                if not handle_exceedance(sensors, segment.scale_index):
                    self.scanner.postpone_diagnosis(segment.scale_index)
                self.emit_events(output)
            if sensors.faults.review_row <= sensors.row:
                review_accepted_faults(sensors)
                review_faults(sensors)
                expire_failures(sensors)
                self.emit_events(output)

    def _assess_process(self, window: RowBlock, ends: Ints, output: Output) -> dict[str, Floats]:
        """Update the process alert for the hops at `ends`, and return each detector's ratios."""
        if not self.process:
            return {}
        assessment = self.process.score_hops(window, ends)
        flagged = {
            fault.channel
            for fault in self.sensors.faults
            if fault.source != "silence" and not fault.dismissal
        }
        for hop in self.process.apply_delays(assessment, flagged):
            self.time = int(window.times[ends[hop] - 1])
            self.emit_events(output, "recovered")
        return {
            name: assessment.scores[name][:, None] / limit
            for name, limit in assessment.limits.items()
        }

    def _update_models(self, is_live: bool) -> bool:
        """Return True if the process alert has lasted so long that it is now taken as normal."""
        sensors, row_count = self.sensors, self.sensors.row - self.updated_row
        self._schedule_update(sensors.row)
        sensors.update_feedback()
        sensors.bank.update_scales(sensors.row, sensors.feedback)
        # The reference window holds a fault's rows long after its repair.
        is_healthy = ~sensors.feedback.is_faulty[: len(self.channels)]
        corrections = sensors.feedback.training_corrections
        is_healthy[corrections["column"][corrections["stop"] > sensors.row - self.shape.depth]] = (
            False
        )
        decay = 0.5 ** (row_count * self.period / HALF_LIFE)
        sensors.window_detectors.update_limits(row_count / self.shape.lookback, is_healthy, decay)
        return bool(
            is_live and self.process and self.process.update_models(self.get_healthy_rows())
        )

    def get_healthy_rows(self) -> RowBlock:
        rows = self.get_scored_rows()
        trusted, first_row = rows.trusted, self.sensors.row - len(rows)
        for column, start, stop, _ in self.sensors.feedback.training_corrections.tolist():
            trusted[max(start - first_row, 0) : max(stop - first_row, 0), column] = False
        return rows.mask_cells(trusted)

    def _attach_evidence(self, event: Event, output: Output) -> None:
        channel = event.channels[0].channel if event.channels else event.channel
        if channel is not None and (evidence := create_plot(self, channel)):
            output.evidence[event.id] = evidence
