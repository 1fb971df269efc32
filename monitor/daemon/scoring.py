"""Drives the engine for the daemon. Runs on the worker thread."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from monitor.config.root import Config
from monitor.core.engine import Engine
from monitor.daemon.silence import SilenceTimers
from monitor.delivery.topics import TopicMessage, encode_validated_rows
from monitor.model.events import Event
from monitor.model.history import AssetHistory
from monitor.model.readings import PackedReadings, Readings
from monitor.model.snapshot import AssetSnapshot, Output
from monitor.sources.files.references import ReferenceRecordings

SNAPSHOT_INTERVAL_SECONDS = 1.0


@dataclass(slots=True)
class ScoringResult:
    """What the worker thread passes back to the event loop."""

    output: Output
    snapshots: dict[str, AssetSnapshot | None] = field(default_factory=dict)
    histories: dict[str, AssetHistory | None] = field(default_factory=dict)
    validated_messages: list[TopicMessage] = field(default_factory=list)
    rejected: Counter[str] = field(default_factory=Counter)
    reading_count: int = 0
    is_backlog: bool = False
    hop_seconds: float | None = None
    historical_ids: set[str] = field(default_factory=set)
    # The saved outbox and the active alerts of each asset that was restored.
    restored: list[tuple[bytes | None, tuple[Event, ...]]] = field(default_factory=list)

    def prepend_result(self, earlier: "ScoringResult") -> None:
        self.output.events[:0] = earlier.output.events
        self.output.evidence |= earlier.output.evidence
        self.snapshots = earlier.snapshots | self.snapshots
        self.histories = earlier.histories | self.histories
        self.validated_messages[:0] = earlier.validated_messages
        self.rejected += earlier.rejected
        self.restored[:0] = earlier.restored


class Scoring:
    def __init__(self, config: Config) -> None:
        self.references = ReferenceRecordings(config)
        self.engine = Engine(config, validate=config.kafka.outputs.validated is not None)
        self.timers = SilenceTimers()
        self.busy_seconds = 0.0
        self._hop_counts: dict[str, int] = {}
        self._changed_assets: set[str] = set()
        self._last_snapshot_time = self._busy_seconds_at_snapshot = 0.0
        self._reported_rejections = Counter[str]()

    def score_batch(
        self,
        batch: list[Readings],
        packed: Sequence[PackedReadings] = (),
        *,
        is_ordered: bool = False,
    ) -> ScoringResult:
        """No asset may be in both `batch` and `packed`."""
        start_time = time.perf_counter()
        reading_count = sum(len(part.time) for part in packed) + sum(map(len, batch))
        deferred, others = self.engine.defer_readings(packed)
        self.timers.reset_timers(deferred)
        batch = batch + others
        for asset, reference in self.references.find_references(batch, self.engine.assets):
            self.engine.pin_reference(asset, reference)
        output = self.engine.process_batch(batch, is_ordered=is_ordered)
        self.busy_seconds += time.perf_counter() - start_time
        known = self.engine.assets
        assets = {readings.asset for readings in batch if readings.asset in known}
        self.timers.start_timers(assets - output.active_assets)
        self.timers.reset_timers(output.active_assets)
        self._changed_assets |= assets - output.deferred_assets
        result = self.build_result(output)
        result.reading_count = reading_count
        return result

    def compare_peers(self, watermarks: Mapping[str, float]) -> ScoringResult:
        start_time = time.perf_counter()
        output = self.engine.compare_peers(self.timers.connected_time, watermarks)
        self.busy_seconds += time.perf_counter() - start_time
        self._changed_assets |= output.changed_assets
        return self.build_result(output)

    def check_silence(self, watermarks: Mapping[str, float]) -> ScoringResult:
        output = self.engine.check_silence(self.timers.measure_quiet_times(watermarks))
        self._changed_assets |= output.changed_assets
        return self.build_result(output, refresh_all=True)

    def drop_assets(self, assets: Iterable[str]) -> None:
        for asset in assets:
            self.engine.drop_asset(asset)
            self.timers.drop_timer(asset)
            self._hop_counts.pop(asset, None)

    def build_result(
        self, output: Output, changed: Iterable[str] = (), *, refresh_all: bool = False
    ) -> ScoringResult:
        """Snapshots are taken at once for an event or `changed`, and otherwise once a second."""
        result = ScoringResult(output)
        if output.validated:
            result.validated_messages = list(encode_validated_rows(output.validated))
        assets = {*changed, *(event.asset for event in output.events)}
        is_due = time.monotonic() - self._last_snapshot_time >= SNAPSHOT_INTERVAL_SECONDS
        if is_due or refresh_all:
            evicted = self.timers.last_reading.keys() - self.engine.assets
            self.drop_assets(evicted)
            assets |= self._changed_assets | evicted
            self._changed_assets, self._last_snapshot_time = set(), time.monotonic()
        result.snapshots = {asset: self.engine.get_snapshot(asset) for asset in assets}
        result.histories = {asset: self.engine.get_history(asset) for asset in assets}
        if is_due or refresh_all:
            result.hop_seconds = self._measure_hop_seconds(result.snapshots.values())
            result.rejected = self.engine.rejected - self._reported_rejections
            self._reported_rejections = self.engine.rejected.copy()
        return result

    def _measure_hop_seconds(self, snapshots: Iterable[AssetSnapshot | None]) -> float | None:
        counts = {snapshot.asset: snapshot.hop_count for snapshot in snapshots if snapshot}
        hops = sum(count - self._hop_counts.get(asset, count) for asset, count in counts.items())
        self._hop_counts |= counts
        if hops <= 0:
            return None
        seconds = self.busy_seconds - self._busy_seconds_at_snapshot
        self._busy_seconds_at_snapshot = self.busy_seconds
        return seconds / hops
