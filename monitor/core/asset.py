"""One asset in the core: its grid, its scorer and its silence."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from monitor.config.root import Config
from monitor.core.deferral import DeferredReadings
from monitor.core.scorer import Scorer
from monitor.core.silence import AssetSilence
from monitor.grid.grid import Activity, Grid
from monitor.model.actions import Accept, MarkFalse, ScoringAction
from monitor.model.history import AssetHistory
from monitor.model.readings import Readings, Rows
from monitor.model.snapshot import AssetSnapshot, Coverage, Output
from monitor.model.state import State
from monitor.model.times import SECOND


class Asset:
    """Shares nothing with other assets, so each may run on a thread of its own."""

    def __init__(self, name: str, config: Config, *, trace: bool) -> None:
        self.name = name
        self.settings = config.get_asset_settings(name)
        self.scorer = Scorer(name, self.settings, config.channels, trace=trace)
        self.silence = AssetSilence(name)
        self.history = AssetHistory()
        self.deferred = DeferredReadings(name)
        self._bounds = config.bounds
        self.grid = self._create_grid()

    def push_readings(self, readings: Readings | None, output: Output) -> None:
        """Process the deferred readings, and then `readings` if there are any."""
        for part in self.deferred.take_readings(readings):
            self._process_readings(part, output)

    def allow_deferral(self, names: tuple[str, ...]) -> None:
        """Let `deferred` take the readings of `names` that cannot end the current hop."""
        row_count = self.scorer.count_deferrable_rows()
        if row_count and not self.silence.is_silent and not self.grid.rejected:
            self.deferred.open_interval(names, *self.grid.predict_interval(row_count))

    def _process_readings(self, readings: Readings, output: Output) -> None:
        for update in self.grid.process_readings(readings):
            if isinstance(update, Rows):
                self.scorer.push_rows(update, output)
            elif isinstance(update, Activity):
                output.active_assets.add(self.name)
                if self.silence.is_silent:
                    output.events += self.silence.resolve_alert("recovered", update.time)
            elif not self.silence.is_silent:
                timeout = update.timeout
                output.events += self.silence.fire_alert(
                    update.time, timeout, timeout / SECOND, True
                )

    def finish_input(self, output: Output) -> None:
        self.push_readings(None, output)
        for rows in self.grid.finish_input():
            self.scorer.push_rows(rows, output)
        self.scorer.finish_input(output)

    def pin_reference(self, recording: Iterable[Readings]) -> None:
        def read_rows(grid: Grid) -> Iterator[Rows]:
            for readings in recording:
                yield from grid.push_readings(readings)
            yield from grid.finish_input()

        self.scorer.pin_reference(read_rows(self._create_grid()))
        self.grid.set_min_period(self.scorer.period)

    def check_silence(self, quiet_seconds: float, output: Output) -> None:
        if quiet_seconds * SECOND >= self.grid.get_pause_time():
            self.push_readings(None, output)
            self.scorer.score_complete_hops(output)
        timeout = self.grid.update_silence_timeout(quiet_seconds)
        if timeout is not None and quiet_seconds * SECOND >= timeout and not self.silence.is_silent:
            for rows in self.grid.flush_rows():
                self.scorer.push_rows(rows, output)
            self.scorer.score_complete_hops(output)
            output.events += self.silence.fire_alert(self.grid.time, timeout, quiet_seconds, False)

    def get_snapshot(self) -> AssetSnapshot | None:
        snapshot, alert = self.scorer.get_snapshot(), self.silence.alert
        if snapshot and (offsets := self.grid.get_clock_offsets()):
            snapshot = replace(snapshot, clock_offsets=offsets)
        if snapshot is None or not (self.silence.is_silent or self.scorer.is_suspended):
            return snapshot
        alerts = (*snapshot.alerts, alert) if alert else snapshot.alerts
        coverage = np.full_like(snapshot.coverage, Coverage.MISSING)
        return replace(snapshot, alerts=alerts, coverage=coverage)

    def apply_action(self, action: ScoringAction, output: Output) -> None:
        alert = self.silence.alert
        if alert and isinstance(action, MarkFalse) and action.alert == alert.id:
            output.events += self.silence.resolve_alert("false_alert")
            return
        is_accepted = alert and isinstance(action, Accept) and action.channel is None
        if self.scorer.channels or not is_accepted:
            self.scorer.apply_action(action, output)
        if is_accepted:
            output.events += self.silence.resolve_alert("accepted")
            output.reply = f"{self.name} is not monitored until it reports again."

    def suspend_alerts(self, output: Output) -> None:
        self.scorer.suspend_alerts(output)
        output.events += self.silence.resolve_alert("retired")

    def save(self) -> State:
        return {
            "grid": self.grid.save(),
            "scorer": self.scorer.save(),
            "silence": self.silence.save(),
            "history": self.history.save(),
            "deferred": self.deferred.save(),
        }

    def restore(self, state: State, output: Output) -> None:
        self.grid.restore(state["grid"])
        self.scorer.restore(state["scorer"], output)
        self.silence.restore(state["silence"])
        self.history = AssetHistory.restore(state.get("history"))
        self.deferred.restore(state.get("deferred", []))
        settings = self.scorer.channel_settings
        if excluded := settings.find_excluded(self.name, self.scorer.channels):
            # Flush deferred readings, which would re-add the channels.
            self.push_readings(None, output)
            for channel in excluded:
                self.grid.retire_channel(channel)
            self.scorer.remove_channels(excluded, output)

    def _create_grid(self) -> Grid:
        running = self.settings.running
        return Grid(self.settings.grid, self._bounds, running.channel if running else None)
