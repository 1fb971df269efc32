"""One asset, from its rows to its events."""

from collections.abc import Collection, Iterable

import numpy as np

from monitor.alerts.lifecycle import Lifecycle
from monitor.config.channels import ChannelSettings
from monitor.config.root import AssetSettings
from monitor.core.actions import accept_channel, mark_alert_false
from monitor.core.annotations import annotate_entries
from monitor.core.long_plots import create_long_plot
from monitor.core.maintenance import apply_exclusion, apply_maintenance
from monitor.core.pipeline import PROCESS, Pipeline, allow_nan
from monitor.core.running import RunningGate
from monitor.core.training import train_pipeline
from monitor.core.validated import create_unscored_rows
from monitor.core.views import create_plot, create_snapshot
from monitor.core.worklist import create_worklist
from monitor.diagnosis.summaries import format_names
from monitor.model.actions import (
    Accept,
    ExcludePeriod,
    MarkFalse,
    Pin,
    Recalibrated,
    Replaced,
    ScoringAction,
    Undo,
    Unpin,
)
from monitor.model.columns import find_origins
from monitor.model.errors import InputError
from monitor.model.events import Resolution
from monitor.model.history import AssetHistory
from monitor.model.readings import Rows
from monitor.model.snapshot import AssetSnapshot, Evidence, Output
from monitor.model.state import State
from monitor.model.validated import ValidatedRows
from monitor.model.worklist import WorklistEntry
from monitor.windows.history import RowBlock
from monitor.windows.sample import RowSample


class Scorer:
    """Rebuilds an asset's pipeline when its channels or sampling period change."""

    def __init__(
        self,
        asset: str,
        settings: AssetSettings,
        channel_settings: ChannelSettings,
        *,
        trace: bool = False,
    ) -> None:
        self.asset, self.settings, self.channel_settings = asset, settings, channel_settings
        self._trace = trace
        self._alerts = Lifecycle(asset)
        self._gate = RunningGate(settings.running)
        self._pipeline: Pipeline | None = None
        self._first_row = 0  # The first live row, after any reference.
        self._time = 0
        self.is_suspended = False
        self.pairs_hops = False  # Whether `can_defer_hop` is consulted.
        self._snapshot: AssetSnapshot | None = None

    def push_rows(self, rows: Rows, output: Output) -> None:
        if self.is_suspended and self._pipeline:
            self.is_suspended, self._snapshot = False, None
            self._pipeline.time = int(rows.times[0])
            self._emit_events(output)
        was_running, before = self._gate.running, self._pipeline and self._pipeline.sensors.row
        pipeline = self._feed_rows(rows, output)
        if not self._gate.running:  # The next hop may be hours away.
            self.score_complete_hops(output)
        self._time = rows.times.item(-1)
        if before != pipeline.sensors.row or not (was_running and self._gate.running):
            self._snapshot = None

    def score_complete_hops(self, output: Output) -> None:
        if self._pipeline and self._pipeline.score_complete_hops(output, self._trace):
            self._snapshot = None
            output.changed_assets.add(self.asset)

    def pack_history(self) -> None:
        if self._pipeline:
            self._pipeline.pack_history()

    def count_deferrable_rows(self) -> int:
        """Return how many more rows would change neither the scores nor the snapshot."""
        pipeline = self._pipeline
        if pipeline is None or self.is_suspended or not self._gate.running:
            return 0
        return pipeline.shape.hop - 1 - pipeline.row_count % pipeline.shape.hop

    @allow_nan
    def pin_reference(self, blocks: Iterable[Rows]) -> None:
        """Learn a healthy recording of any length, and keep it as the reference."""
        self._pipeline, sample = None, RowSample()
        for rows in blocks:
            self._feed_rows(rows, None, sample)
        pipeline, self._gate = self._pipeline, RunningGate(self.settings.running)
        count, needed = sample.row_count, 3 * pipeline.shape.lookback if pipeline else 1
        if pipeline is None or count < needed:
            self._pipeline = None
            raise InputError(
                f"the reference for {self.asset!r} has {count} rows in which the machine runs; "
                f"give {needed} or more, or shorten windows.test"
            )
        pipeline.end_reference(sample.get_rows(pipeline.channels))
        self._first_row, self._snapshot = pipeline.row_count, None

    @property
    def channels(self) -> tuple[str, ...]:
        return self._pipeline.channels if self._pipeline else ()

    @property
    def period(self) -> int:
        return self._pipeline.period if self._pipeline else 0

    def get_snapshot(self) -> AssetSnapshot | None:
        if self._snapshot is None:
            self._snapshot = self._create_snapshot()
        return self._snapshot

    @allow_nan
    def get_evidence(self, channel: str) -> Evidence | None:
        return create_plot(self._pipeline, channel) if self._pipeline else None

    @allow_nan
    def get_long_plot(self, channel: str, duration: int) -> Evidence | None:
        if self._pipeline is None:
            return None
        return create_long_plot(self._pipeline.sensors, self.asset, channel, duration)

    @allow_nan
    def get_worklist(self, snapshot: AssetSnapshot, history: AssetHistory) -> list[WorklistEntry]:
        if (pipeline := self._pipeline) is None:
            return []
        raw = pipeline.get_scored_rows(pipeline.shape.lookback).values
        entries = create_worklist(pipeline.sensors, snapshot, history, raw)
        return annotate_entries(entries, self.channel_settings.map)

    @allow_nan
    def apply_action(self, action: ScoringAction, output: Output) -> None:
        pipeline = self._pipeline
        if pipeline is None or not len(pipeline.history):
            raise InputError(f"{self.asset!r} has no rows yet; try again once it reports")
        channel = getattr(action, "channel", None)
        if channel is not None and channel not in pipeline.channels:
            raise InputError(f"{self.asset!r} has no channel {channel!r}")
        self._snapshot, resolution = None, _apply_action(pipeline, action, output)
        self._emit_events(output, resolution)

    @allow_nan
    def remove_channels(self, channels: Collection[str], output: Output) -> None:
        if pipeline := self._pipeline:
            self.score_complete_hops(output)
            pipeline.set_channels(tuple(name for name in pipeline.channels if name not in channels))
            self._emit_events(output)
            self._snapshot = None

    def finish_input(self, output: Output) -> None:
        """Output the rows of the last, incomplete hop."""
        self.score_complete_hops(output)
        pipeline = self._pipeline
        count = pipeline.row_count - pipeline.sensors.row if pipeline else 0
        if pipeline and count and output.validated is not None:
            rows = pipeline.history.read_rows(pipeline.sensors.row, pipeline.row_count)
            output.validated.append(create_unscored_rows(pipeline.sensors, self.asset, rows))

    def suspend_alerts(self, output: Output) -> None:
        """Resolve the alerts as retired. Their conditions stay, and fire again at the next row."""
        self.score_complete_hops(output)
        output.events += self._alerts.update_alerts({}, {}, self._time)
        self._snapshot, self.is_suspended = None, self._pipeline is not None

    def save(self) -> State:
        return {
            "alerts": self._alerts.save(),
            "gate": self._gate.save(),
            "time": self._time,
            "first_row": self._first_row,
            "is_suspended": self.is_suspended,
            "pipeline": self._pipeline and self._pipeline.save(),
        }

    @allow_nan
    def restore(self, state: State, output: Output) -> None:
        self._alerts.restore(state["alerts"])
        self._gate.restore(state["gate"])
        self._time, self._first_row, self._snapshot = state["time"], state["first_row"], None
        self.is_suspended = state.get("is_suspended", False)
        if saved := state["pipeline"]:
            self._restore_pipeline(saved, saved["period"])
        elif training := state.get("training"):
            self._pipeline = train_pipeline(training, self._create_pipeline(training["period"], 0))
            self._first_row = self._pipeline.row_count - training["row_count"]
        if self._pipeline:
            self._pipeline.sensors.retire_disabled_faults()
            self._emit_events(output)

    @allow_nan
    def _create_snapshot(self) -> AssetSnapshot | None:
        if not (self._pipeline and self._time):
            return None
        return create_snapshot(self._pipeline, self._first_row, self._time, self._gate.running)

    @allow_nan
    def _emit_events(self, output: Output, process_resolution: Resolution = "retired") -> None:
        if self._pipeline and not self.is_suspended:
            self._pipeline.emit_events(output, process_resolution)

    def _create_pipeline(self, period: int, row: int) -> Pipeline:
        return Pipeline(self.settings, self.channel_settings, period, self._alerts, row)

    def _restore_pipeline(self, state: State, period: int) -> Pipeline:
        self._pipeline = self._create_pipeline(period, state["rows"][0])
        self._pipeline.restore(state)
        return self._pipeline

    def _feed_rows(
        self, rows: Rows, output: Output | None, sample: RowSample | None = None
    ) -> Pipeline:
        block, pipeline = self._gate.filter_rows(rows), self._pipeline
        if output is not None and output.validated is not None and len(block) < len(rows.times):
            is_idle = ~np.isin(rows.times, block.times)
            idle = rows.times[is_idle], rows.values[is_idle]
            output.validated.append(ValidatedRows.from_unscored(self.asset, rows.channels, *idle))
        if sample:
            sample.add(rows.channels, block)
        if output is not None and not self._time:
            block.joined[:1] = False  # Live rows do not continue a reference.
        if pipeline is None:
            pipeline = self._pipeline = self._create_pipeline(rows.period, 0)
            pipeline.set_channels(rows.channels)
        if rows.channels == pipeline.channels:  # Equal names are compared faster if identical.
            pipeline.sensors.validator.channels = rows.channels
        while rows.channels != pipeline.channels or rows.period != pipeline.period:
            # Channels change at most once per test window, which bounds the cost of frequent new
            # names.
            pipeline.score_complete_hops(output, self._trace)
            lookback = pipeline.shape.lookback
            if len(block) and not pipeline.row_count % lookback:
                pipeline = self._adapt_pipeline(pipeline, rows, output)
            if not len(block):
                return pipeline
            count = pipeline.shape.lookback - pipeline.row_count % pipeline.shape.lookback
            origins = find_origins(rows.channels, pipeline.channels)
            pipeline.push_rows(block[:count].reindex_channels(origins), output, self._trace)
            block = block[count:]
        may_defer = self.pairs_hops and output is not None
        pipeline.push_rows(block, output, self._trace, may_defer=may_defer)
        return pipeline

    @allow_nan
    def _adapt_pipeline(self, pipeline: Pipeline, rows: Rows, output: Output | None) -> Pipeline:
        if rows.period != pipeline.period:
            pipeline = self._restore_pipeline(pipeline.save(), rows.period)
        channels = rows.channels
        if pipeline.reference or output is None:
            # Keep the channels of a pinned reference, as their models cannot be retrained.
            is_kept = pipeline.reference.trusted.any(0) if pipeline.reference else np.True_
            kept = np.array(pipeline.channels, object)[is_kept].ravel()
            channels = tuple(sorted({*kept, *channels}))
        if channels != pipeline.channels:
            pipeline.set_channels(channels)
            self._snapshot = None
            if output is not None:
                pipeline.emit_events(output)
        return pipeline


def _apply_action(pipeline: Pipeline, action: ScoringAction, output: Output) -> Resolution:
    """Set `output.reply`, and return how the process alert ends if the action has ended it."""
    sensors, process, asset = pipeline.sensors, pipeline.process, pipeline.alerts.asset
    match action:
        case Unpin():
            pipeline.unpin_reference()
        case Pin() if not sensors.bank.scales[0].is_fitted:
            raise InputError(f"{asset!r} is still warming up; pin it once alerts are armed")
        case Pin() if not pipeline.reference:
            pipeline.pin_reference(
                RowBlock.concatenate([pipeline.get_healthy_rows()[: -pipeline.shape.test]])
            )
        case Accept(channel=channel):
            output.reply = accept_channel(sensors, channel)
            if process and channel is None:
                process.reset_reference(pipeline.get_scored_rows())
            return "accepted"
        case Recalibrated() | Replaced():
            output.reply = apply_maintenance(pipeline, action)
        case ExcludePeriod():
            apply_exclusion(pipeline, action)
        case Undo(channel=channel):
            names = sensors.undo_action(channel)
            if not (names or (process and channel is None and process.restore_limits())):
                raise InputError(f"{channel or asset!r} has no accept or false action to undo")
            output.reply = f"Undone for {format_names(names) or 'the process detectors'}."
        case MarkFalse(alert=alert):
            subject = pipeline.alerts.find_subject(alert)
            if subject is None:
                raise InputError(f"{asset!r} has no active alert {alert!r}")
            events = {key: alert.event for key, alert in pipeline.alerts.alerts.items()}
            if process and subject == PROCESS:
                output.reply = process.raise_limit(events[subject])
            else:
                output.reply = mark_alert_false(sensors, subject, events)
            return "false_alert"
    return "retired"
