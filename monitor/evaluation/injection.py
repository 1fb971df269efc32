"""Injects one sensor fault at a time into a healthy recording, and checks the first alert."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from monitor.core.engine import Engine
from monitor.evaluation.recordings import Recording
from monitor.evaluation.replay import Replay
from monitor.evaluation.runner import OfflineRunner
from monitor.model.alerts import AlertRecord
from monitor.model.arrays import Floats
from monitor.model.readings import Readings
from monitor.model.state import State
from monitor.sources.faults import FAULT_KINDS, Baseline, Fault, inject_fault
from monitor.windows.correlation import compute_correlation_matrix
from monitor.windows.shape import MIN_WINDOW_ROWS, Shape

FAULT_WINDOWS = 5  # The duration of a fault, in test windows.
MAX_PARTNER_CORRELATION = 0.5
CELLS_PER_BATCH = 2**19


class Trial(NamedTuple):
    channel: str
    kind: str
    delay_rows: int | None  # None unless the first alert named this channel and no other.


class FaultInjectionRunner:
    """Runs one asset's recording. Every trial starts from a checkpoint of the healthy run."""

    def __init__(self, recording: Recording, replay: Replay) -> None:
        self.recording, self._replay = recording, replay
        self.row_count = len(recording.times)
        period = int(np.median(np.diff(recording.times))) if self.row_count > 1 else 1
        self._shape = Shape.from_settings(
            replay.config.get_asset_settings(recording.asset).windows, max(period, 1)
        )
        self._batch_rows = CELLS_PER_BATCH // len(recording.names) + 1
        self.fault_rows = FAULT_WINDOWS * self._shape.test
        self.first_armed_row = self.row_count
        self.healthy_run = replay.create_runner()

    def run_healthy_recording(self) -> None:
        self.healthy_run.run(self._read_healthy_batches())

    def draw_onsets(self, count: int, rng: np.random.Generator) -> list[int]:
        """Return a row from each of `count` equal parts of the armed rows, if there are enough."""
        last = self.row_count - self.fault_rows
        if last < self.first_armed_row:
            return []
        # Wait for a full reference window if the recording is long enough.
        midpoint = (self.first_armed_row + last) // 2
        first = max(self.first_armed_row, min(self._shape.reference, midpoint))
        fractions = (np.arange(count) + rng.random(count)) / count
        return sorted(set((first + fractions * (last - first)).astype(int).tolist()))

    def run_trials(
        self, onsets: Sequence[int], channels: Sequence[str], rng: np.random.Generator
    ) -> Iterator[Trial]:
        runner, row = OfflineRunner(self._replay.config, self._replay.references), 0
        for onset in onsets:
            for start in range(row, onset, self._batch_rows):
                stop = min(start + self._batch_rows, onset)
                runner.process_batch([self.recording.get_readings(start, stop)])
            state, row = runner.engine.save(self.recording.asset), onset
            history = self.recording.values[max(onset - self._shape.reference, 0) : onset]
            baseline = Baseline.from_healthy_rows(history)
            for fault in self._generate_faults(onset, channels, history, rng):
                yield Trial(fault.channel, fault.kind, self._run_trial(state, fault, baseline))

    def _read_healthy_batches(self) -> Iterator[list[Readings]]:
        """Batches are small until alerts are armed, to find that row."""
        start = 0
        while start < self.row_count:
            was_armed = self.first_armed_row <= start
            stop = start + (self._batch_rows if was_armed else self._shape.test)
            yield [self.recording.get_readings(start, stop)]
            engine = self.healthy_run.engine
            snapshot = None if was_armed else engine.get_snapshot(self.recording.asset)
            if snapshot and snapshot.is_armed:
                self.first_armed_row = min(stop, self.row_count)
            start = stop

    def _generate_faults(
        self, onset: int, channels: Sequence[str], history: Floats, rng: np.random.Generator
    ) -> Iterator[Fault]:
        """Faults scale with a channel's spread, so a constant or silent channel gets none."""
        names, correlations = (
            self.recording.names,
            np.abs(compute_correlation_matrix(history, MIN_WINDOW_ROWS)[0]),
        )
        is_varying = np.fmax.reduce(history) > np.fmin.reduce(history)
        for name in channels:
            column = names.index(name)
            others = np.setdiff1d(np.flatnonzero(is_varying), column)
            is_fresh = self.recording.is_fresh[onset : onset + self.fault_rows, column]
            start = onset + int(is_fresh.argmax())
            for kind in FAULT_KINDS if is_varying[column] and is_fresh.any() else ():
                partner, size = None, 1.0
                if kind == "swapped":
                    if not len(others):
                        continue
                    strengths = correlations[column, others]
                    limit = max(strengths.min(), MAX_PARTNER_CORRELATION)
                    partner = names[rng.choice(others[strengths <= limit])]
                elif kind in ("offset", "drift", "spike"):
                    size = float(rng.choice([-1, 1]))
                yield Fault(kind, name, start, onset + self.fault_rows - start, partner, size)

    def _run_trial(self, state: State, fault: Fault, baseline: Baseline) -> int | None:
        """Return the delay in rows, or None if the fault was not named."""
        recording, engine = self.recording, Engine(self._replay.config)
        engine.restore(recording.asset, state)
        onset = fault.start + fault.rows - self.fault_rows
        table = recording.values[onset : onset + self.fault_rows].copy()
        inject_fault(fault, recording.names, table, baseline, onset)
        for start in range(0, self.fault_rows, self._shape.test):
            values = table[start : start + self._shape.test]
            readings = recording.get_readings(onset + start, onset + start + len(values), values)
            # An alert that the healthy run raises too is unrelated to the fault.
            alerts = [
                AlertRecord(event)
                for event in engine.process_batch([readings]).events
                if event.status == "firing" and event.id not in self.healthy_run.alerts.records
            ]
            if alerts:
                first = [alert for alert in alerts if alert.start_time == alerts[0].start_time]
                if not all(
                    alert.channels and alert.channels[0] in fault.faulty_channels for alert in first
                ):
                    return None
                return max(int(recording.times.searchsorted(first[0].start_time)) - fault.start, 0)
        return None
