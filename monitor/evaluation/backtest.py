"""Scores the alerts of a replay against a maintenance log."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np
from msgspec import Struct

from monitor.config.names import normalize_unicode
from monitor.evaluation.coverage import MonitoredTime
from monitor.evaluation.fault_log import LoggedFault
from monitor.evaluation.replay import ProgressCallback, Replay, ReplayResult
from monitor.model.alerts import AlertRecord
from monitor.model.errors import InputError
from monitor.model.events import Event
from monitor.model.readings import Readings
from monitor.model.snapshot import AssetSnapshot, Output
from monitor.model.text import format_list
from monitor.model.times import SECOND, to_datetime
from monitor.windows.shape import Shape

# `outside_recording` and `unknown_channel` are not scored: the recording lacks the fault.
Outcome = Literal["caught", "missed", "missed_in_warm_up", "outside_recording", "unknown_channel"]


class FaultResult(Struct, frozen=True):
    asset: str | None
    channel: str | None
    start: datetime
    end: datetime | None
    outcome: Outcome
    delay_seconds: float | None = None  # Negative if the alert fired before `start`.
    alert: Event | None = None


@dataclass(frozen=True, slots=True)
class BacktestResult:
    replay: ReplayResult
    faults: Sequence[FaultResult]
    unmatched_alerts: Sequence[AlertRecord]
    tolerance: int  # The largest of any asset, in microseconds.

    def count_faults(self, *outcomes: Outcome) -> int:
        return sum(fault.outcome in outcomes for fault in self.faults)

    def get_median_delay(self) -> float | None:
        delays = [fault.delay_seconds for fault in self.faults if fault.delay_seconds is not None]
        return float(np.median(np.maximum(delays, 0))) if delays else None

    def to_json(self) -> dict[str, object]:
        return {
            "caught": self.count_faults("caught"),
            "missed": self.count_faults("missed", "missed_in_warm_up"),
            "not_scored": self.count_faults("outside_recording", "unknown_channel"),
            "delay_seconds": self.get_median_delay(),
            "tolerance_seconds": self.tolerance / SECOND,
            "alerts": len(self.replay.alerts),
            "events": self.faults,
            "unmatched_alerts": [record.alert for record in self.unmatched_alerts],
        }


class _RecordingIndex:
    """Observes which channels a recording has, and which times it covers."""

    def __init__(self) -> None:
        self.spans: dict[str, tuple[int, int]] = {}
        self.monitored: defaultdict[str, MonitoredTime] = defaultdict(MonitoredTime)
        self.channels: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)  # By folded name.

    def add_batch(self, batch: Sequence[Readings], output: Output) -> None:
        for readings in filter(len, batch):
            times = [readings.time.min(), readings.time.max(), *self.spans.get(readings.asset, ())]
            self.spans[readings.asset] = int(min(times)), int(max(times))
            for name in readings.names:
                self.channels[_fold_name(name)].add((readings.asset, name))
        for trace in output.traces:
            self.monitored[trace.asset].add_trace(trace)

    def resolve_fault(self, fault: LoggedFault) -> tuple[str, str | None] | None:
        """Return the asset and channel that a log entry names, ignoring case and Unicode form."""
        candidates: list[tuple[str, str | None]] = [(asset, None) for asset in self.spans]
        if fault.channel is not None:
            candidates = sorted(self.channels.get(_fold_name(fault.channel), ()))
        if fault.asset is not None and len(self.spans) > 1:
            name = _fold_name(fault.asset)
            candidates = [sensor for sensor in candidates if _fold_name(sensor[0]) == name]
        candidates = [sensor for sensor in candidates if sensor[1] == fault.channel] or candidates
        if len(candidates) > 1:
            assets = format_list([asset for asset, _ in candidates])
            raise InputError(
                f"{fault.channel or 'a fault with no channel'!r} in --events could be on {assets};"
                " give its asset in a column named asset"
            )
        return candidates[0] if candidates else None


def run_backtest(
    replay: Replay,
    faults: Sequence[LoggedFault],
    tolerance: int | None,
    on_progress: ProgressCallback,
) -> BacktestResult:
    """`tolerance` widens each fault on both sides. It defaults to the asset's test window."""
    index = _RecordingIndex()
    replay.add_observer(index.add_batch, needs_traces=True)
    result = replay.run(on_progress)
    tolerances = {
        asset: _get_test_duration(replay, snapshot) if tolerance is None else tolerance
        for asset, snapshot in result.snapshots.items()
        if snapshot
    }
    alerts_by_asset = defaultdict(list)
    for record in result.alerts:
        alerts_by_asset[record.alert.asset].append(record)
    fault_results, matched_ids = [], set[str]()
    for fault in faults:
        sensor = index.resolve_fault(fault)
        asset, channel = sensor or fault[:2]
        matches = []
        if sensor:
            margin = tolerances.get(sensor[0], 0)
            matches = _find_matches(fault, channel, alerts_by_asset[sensor[0]], margin)
        matched_ids.update(record.alert.id for record in matches)
        outcome = (
            _get_outcome(fault, sensor[0], index, bool(matches)) if sensor else "unknown_channel"
        )
        first = matches[0] if outcome == "caught" else None
        fault_results.append(
            FaultResult(
                asset,
                channel,
                to_datetime(fault.start),
                None if fault.end is None else to_datetime(fault.end),
                outcome,
                (first.start_time - fault.start) / SECOND if first else None,
                first.alert if first else None,
            )
        )
    unmatched = [record for record in result.alerts if record.alert.id not in matched_ids]
    return BacktestResult(result, fault_results, unmatched, max(tolerances.values(), default=0))


def _fold_name(name: str) -> str:
    return normalize_unicode(name).casefold()


def _get_test_duration(replay: Replay, snapshot: AssetSnapshot) -> int:
    windows = replay.config.get_asset_settings(snapshot.asset).windows
    return Shape.from_settings(windows, snapshot.period).test * snapshot.period


def _find_matches(
    fault: LoggedFault, channel: str | None, alerts: Sequence[AlertRecord], tolerance: int
) -> list[AlertRecord]:
    """Return the alerts on `channel` that overlap the fault or fired within `tolerance` of it."""
    end = None if fault.end is None else fault.end + tolerance
    return [
        record
        for record in alerts
        if (channel is None or not record.channels or channel in record.channels)
        and record.overlaps_interval(None, end)
        and (
            record.overlaps_interval(fault.start, None)
            or record.start_time >= fault.start - tolerance
        )
    ]


def _get_outcome(
    fault: LoggedFault, asset: str, index: _RecordingIndex, has_match: bool
) -> Outcome:
    first_time, last_time = index.spans[asset]
    end = last_time if fault.end is None else fault.end
    if end < first_time or fault.start > last_time:
        return "outside_recording"
    if has_match:
        return "caught"
    armed_time = index.monitored[asset].start_time
    return "missed_in_warm_up" if armed_time is None or end < armed_time else "missed"
