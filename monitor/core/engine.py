"""The core: batches of readings in, events and snapshots out."""

import os
from collections import Counter
from collections.abc import Iterable, KeysView, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime

from monitor.config.root import Config
from monitor.core.admission import EvictionPolicy
from monitor.core.annotations import annotate_events
from monitor.core.asset import Asset
from monitor.core.deferral import describe_spans
from monitor.core.members import extend_snapshot, extend_worklist
from monitor.model.actions import AnyAction, ScoringAction
from monitor.model.errors import InputError
from monitor.model.history import AssetHistory
from monitor.model.readings import PackedReadings, Readings
from monitor.model.snapshot import AssetSnapshot, Evidence, Output
from monitor.model.state import State
from monitor.model.worklist import WorklistEntry
from monitor.peers.actions import apply_peer_action
from monitor.peers.group import PeerGroup
from monitor.peers.registry import PeerRegistry

# With fewer readings, Python overhead dominates and threads contend for the GIL.
MIN_READINGS_PER_THREAD = 20_000
# From this many assets on, readings are deferred and history is packed. Neither changes a result.
MIN_FLEET_ASSETS = 50
MIN_PAIRING_ASSETS = 250  # From this many on, hops are scored in pairs while that delays no event.


class Engine:
    """Synchronous and not thread-safe, with no I/O and no clock."""

    def __init__(
        self,
        config: Config,
        *,
        trace: bool = False,
        validate: bool = False,
        threads: int | None = None,
    ) -> None:
        self.rejected: Counter[str] = Counter()
        self._config = config
        self._trace, self._validate = trace, validate
        self._threads = threads or _count_cores()
        self._assets: dict[str, Asset] = {}
        self._eviction = EvictionPolicy()
        self._peers = PeerRegistry()

    @property
    def assets(self) -> KeysView[str]:
        return self._assets.keys()

    def process_batch(self, batch: Sequence[Readings], *, is_ordered: bool = True) -> Output:
        """Score a batch. `is_ordered` says that no later batch has an earlier time.

        Without it, peer groups are compared only in `compare_peers`.
        """
        output = self._create_output()
        work: dict[str, list[Readings]] = {}
        for readings in batch:
            if not readings.value.size:
                continue
            if asset := self._assets.get(readings.asset):
                if readings.asset not in work and asset.deferred.add_readings(readings):
                    output.deferred_assets.add(readings.asset)
                    continue
            else:
                if len(self._assets) >= self._config.bounds.assets:
                    self._score_pending(work, output)  # An asset that gets rows cannot be evicted.
                if not self._admit_asset(readings, output):
                    continue
            work.setdefault(readings.asset, []).append(readings)
            self._eviction.record_readings(readings)
        self._score_pending(work, output)
        output.active_assets |= output.deferred_assets
        if self._delay_events(output):
            assets = dict.fromkeys(readings.asset for readings in batch)
            self._peers.advance_groups(assets, output, is_ordered=is_ordered)
        return self._record_events(output)

    def defer_readings(self, batches: Sequence[PackedReadings]) -> tuple[list[str], list[Readings]]:
        """Hold the readings that cannot end a hop, as `process_batch` would, but far faster.

        Return their assets, and the other readings, which must go to `process_batch` next.
        """
        if len(self._assets) < MIN_FLEET_ASSETS:
            return [], [readings for packed in batches for readings in packed.split_by_asset()]
        deferred, others, refused = [], [], set()
        for packed in batches:
            columns, spans = describe_spans(packed)
            for index, (name, span) in enumerate(zip(packed.assets, spans, strict=True)):
                asset = self._assets.get(name)
                if asset and name not in refused and asset.deferred.add_span(columns, *span):
                    deferred.append(name)
                else:
                    refused.add(name)
                    others.append(packed.select_asset(index))
        return deferred, others

    def finish_input(self) -> Output:
        """Close the rows that are still open at the end of the input."""
        output = self._create_output()
        for asset in self._assets.values():
            asset.finish_input(output)
            self._collect_counts(asset)
        if self._delay_events(output):
            self._peers.flush_groups(output)
        return self._record_events(output)

    def compare_peers(self, now: float, watermarks: Mapping[str, float]) -> Output:
        """Compare peer groups. Each asset's input has been read up to its time in `watermarks`."""
        output = Output()
        self._peers.compare_complete_rows(now, watermarks, self._config, output)
        return self._record_events(output)

    def pin_reference(self, asset: str, readings: Iterable[Readings]) -> None:
        """Take a healthy recording as the reference, before the asset's first live reading."""
        if asset not in self._assets and len(self._assets) < self._config.bounds.assets:
            self._add_asset(asset)
        if asset in self._assets:
            self._assets[asset].pin_reference(readings)

    def check_silence(self, quiet_seconds: Mapping[str, float]) -> Output:
        """Alert on assets that have been quiet too long, by the caller's clock."""
        output = self._create_output()
        for name, seconds in quiet_seconds.items():
            if asset := self._assets.get(name):
                asset.check_silence(seconds, output)
                self._collect_counts(asset)
                if asset.silence.is_silent:
                    self._eviction.silent[name] = None
                    self._update_member(asset)
        self._delay_events(output)
        return self._record_events(output)

    def get_snapshot(self, asset: str) -> AssetSnapshot | None:
        snapshot = self._assets[asset].get_snapshot() if asset in self._assets else None
        if snapshot and (group := self._peers.groups_by_asset.get(asset)):
            snapshot = extend_snapshot(snapshot, group)
        if not (snapshot and snapshot.alerts and self._config.channels.map):
            return snapshot
        alerts = annotate_events(snapshot.alerts, self._config.channels.map)
        return replace(snapshot, alerts=tuple(alerts))

    def get_evidence(self, asset: str, channel: str) -> Evidence | None:
        """Plot the channel against its peers if it has a peer alert, or else its neighbours."""
        if group := self._peers.groups_by_asset.get(asset):
            subjects = group.members[asset].alerts.lifecycle.alerts
            if any(subject.channel == channel for subject in subjects):
                return group.get_plot(asset, channel)
        return self._assets[asset].scorer.get_evidence(channel) if asset in self._assets else None

    def get_peer_plot(self, asset: str, channel: str) -> Evidence | None:
        group = self._peers.groups_by_asset.get(asset)
        return group.get_plot(asset, channel) if group else None

    def apply_action(self, action: ScoringAction) -> Output:
        if action.asset not in self._assets:
            raise InputError(f"no asset is called {action.asset!r}; the status page lists them")
        output, asset = Output(), self._assets[action.asset]
        if group := self._peers.groups_by_asset.get(action.asset):
            self._apply_member_action(asset, group, action, output)
        else:
            asset.apply_action(action, output)
        return self._record_events(output)

    def record_action(self, action: AnyAction, received_time: datetime) -> None:
        if asset := self._assets.get(action.asset):
            asset.history = asset.history.add_action(action, received_time)

    def get_history(self, asset: str) -> AssetHistory | None:
        return self._assets[asset].history if asset in self._assets else None

    def get_worklist(self, name: str) -> list[WorklistEntry]:
        if (snapshot := self.get_snapshot(name)) is None:
            return []
        entries = self._assets[name].scorer.get_worklist(snapshot, self._assets[name].history)
        return extend_worklist(entries, snapshot)

    def get_long_plot(self, name: str, channel: str, duration: int) -> Evidence | None:
        asset = self._assets.get(name)
        return asset.scorer.get_long_plot(channel, duration) if asset else None

    def save(self, asset: str) -> State:
        state, group = self._assets[asset].save(), self._peers.groups_by_asset.get(asset)
        return state | {"peers": group.save_member(asset)} if group else state

    def restore(self, asset: str, state: State) -> Output:
        """Resume from `state`, keeping what the present config leaves valid."""
        output = Output()
        self._peers.remove_asset(asset)
        restored = self._assets[asset] = Asset(asset, self._config, trace=self._trace)
        restored.restore(state, output)
        if len(self._assets) >= MIN_FLEET_ASSETS:
            restored.scorer.pack_history()
        if self._config.peers or "peers" in state:
            self._restore_member(restored, state.get("peers"), output)
        if not restored.grid.has_period:
            self._eviction.add_new_asset(asset, restored.grid.time)
        return self._record_events(output)

    def drop_asset(self, asset: str) -> None:
        """Remove an asset without resolving its alerts, as when its partition is reassigned."""
        self._assets.pop(asset, None)
        self._eviction.remove(asset)
        self._peers.remove_asset(asset)

    def suspend_asset(self, asset: str) -> Output:
        """Resolve the asset's alerts as retired, and keep its state for its next reading."""
        output = Output()
        self._assets[asset].suspend_alerts(output)
        if group := self._peers.groups_by_asset.get(asset):
            self._delay_events(output)
            group.retire_alerts(asset, output)
        return self._record_events(output)

    def retire_asset(self, asset: str) -> Output:
        """Resolve the asset's alerts as retired, and drop it."""
        output = self.suspend_asset(asset)
        self.drop_asset(asset)
        return output

    def apply_config(self, config: Config) -> Output:
        output, previous = Output(), self._config
        is_all_changed = (config.bounds, config.channels) != (previous.bounds, previous.channels)
        self._config = config
        member_states = {}
        if config.peers != previous.peers:  # No group may keep members of the previous config.
            member_states = {name: self.save(name) for name in self._peers.groups_by_asset}
            self._peers, is_all_changed = PeerRegistry(), True
        for name, asset in list(self._assets.items()):
            if is_all_changed or asset.settings != config.get_asset_settings(name):
                state = member_states.pop(name, None) or self.save(name)
                output.events += self.restore(name, state).events
        return self._annotate_output(output)

    def _create_output(self) -> Output:
        return Output(validated=[] if self._validate else None)

    def _record_events(self, output: Output) -> Output:
        if self._peers.late_count:
            self.rejected["late_for_peers"] += self._peers.late_count
            self._peers.late_count = 0
        for event in self._annotate_output(output).events:
            if asset := self._assets.get(event.asset):
                asset.history = asset.history.add_event(event, output.evidence.get(event.id))
        return output

    def _annotate_output(self, output: Output) -> Output:
        output.events = annotate_events(output.events, self._config.channels.map)
        return output

    def _score_pending(self, work: dict[str, list[Readings]], output: Output) -> None:
        """Score the readings in `work`, and clear it."""
        jobs = [(self._assets[name], parts) for name, parts in work.items()]
        work.clear()
        large = sum(len(parts[0]) >= MIN_READINGS_PER_THREAD for _, parts in jobs)
        if (threads := min(large, self._threads)) > 1:
            with ThreadPoolExecutor(threads) as pool:
                for part in pool.map(
                    lambda job: _push_parts(job[0], job[1], self._create_output()), jobs
                ):
                    output.events += part.events
                    output.evidence |= part.evidence
                    output.traces += part.traces
                    if output.validated is not None:
                        output.validated += part.validated or ()
                    output.active_assets |= part.active_assets
        else:
            for asset, parts in jobs:
                _push_parts(asset, parts, output)
        is_fleet = len(self._assets) >= MIN_FLEET_ASSETS
        pairs_hops = len(self._assets) >= MIN_PAIRING_ASSETS and not self._validate
        for asset, parts in jobs:
            output.deferred_assets.discard(asset.name)
            if is_fleet:
                asset.scorer.pack_history()
            # A peer group needs each member's readings as they arrive.
            if is_fleet and asset.name not in self._peers.groups_by_asset:
                asset.allow_deferral(parts[-1].names)
                asset.scorer.pairs_hops = pairs_hops
            self._collect_counts(asset)
            self._update_member(asset, parts)

    def _update_member(self, asset: Asset, parts: Iterable[Readings] = ()) -> None:
        if group := self._peers.groups_by_asset.get(asset.name):
            for readings in parts:
                group.add_readings(readings)
            member = group.members[asset.name]
            member.time, member.is_silent = asset.grid.time, asset.silence.is_silent

    def _delay_events(self, output: Output) -> bool:
        """Pass the members' own events to their groups. Return whether there is any group."""
        if self._peers.groups_by_asset:
            self._peers.delay_events(output, lambda name: self._assets[name].scorer.period)
        return bool(self._peers.groups_by_asset)

    def _restore_member(self, asset: Asset, state: State | None, output: Output) -> None:
        snapshot = asset.get_snapshot()
        alerts = snapshot.alerts if snapshot else ()
        self._peers.add_asset(asset.name, self._config, state, alerts, output)
        self._update_member(asset)

    def _apply_member_action(
        self, asset: Asset, group: PeerGroup, action: ScoringAction, output: Output
    ) -> None:
        member, peer_output = group.members[asset.name], Output()
        reply = apply_peer_action(group, member, action, peer_output)
        try:
            asset.apply_action(action, output)
        except InputError:
            if not reply:  # Otherwise, the action was about the peer comparison alone.
                raise
        self._delay_events(output)
        output.events += peer_output.events
        output.evidence |= peer_output.evidence
        output.reply = f"{output.reply} {reply}".strip()
        group.publish_events(member, member.alerts.flush_events(), output)

    def _add_asset(self, name: str) -> Asset:
        asset = self._assets[name] = Asset(name, self._config, trace=self._trace)
        self._peers.add_asset(name, self._config, None, (), Output())
        return asset

    def _admit_asset(self, readings: Readings, output: Output) -> bool:
        bounds = self._config.bounds
        if len(readings.asset) > bounds.name_length:
            self.rejected["name_too_long"] += len(readings)
        elif len(self._assets) >= bounds.assets and not self._evict_asset_for(readings, output):
            self.rejected["too_many_assets"] += len(readings)
        else:
            self._add_asset(readings.asset)
            self._eviction.add_new_asset(readings.asset, int(readings.time[0]))
        return readings.asset in self._assets

    def _evict_asset_for(self, readings: Readings, output: Output) -> bool:
        name = self._eviction.select_asset_to_evict(readings)
        if name is not None:
            self.rejected += Counter(too_many_assets=self._assets[name].grid.buffered_count)
            output.events += self.retire_asset(name).events
        return name is not None

    def _collect_counts(self, asset: Asset) -> None:
        if not asset.silence.is_silent:
            self._eviction.silent.pop(asset.name, None)
        if asset.grid.rejected:
            self.rejected += asset.grid.rejected
            asset.grid.rejected.clear()
        if asset.grid.has_period:
            self._eviction.mark_started(asset.name)


def _push_parts(asset: Asset, parts: list[Readings], output: Output) -> Output:
    for readings in parts:
        asset.push_readings(readings, output)
    return output


def _count_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
