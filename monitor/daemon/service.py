"""The daemon's state, whatever its source: the engine, the outbox, and the view of both.

The engine runs on one worker thread, so the event loop stays free for heartbeats and HTTP. Every
change of state holds `state_lock`. While it is free, offsets, engine and outbox are consistent.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TypeVar

from monitor.config.root import Config
from monitor.daemon.health import HealthState
from monitor.daemon.history import HistoryView
from monitor.daemon.input_health import InputHealth
from monitor.daemon.mute_targets import expand_globs, list_exclusions
from monitor.daemon.overdue import find_overdue_assets
from monitor.daemon.scoring import Scoring, ScoringResult
from monitor.daemon.unmatched_settings import UnmatchedSettings
from monitor.daemon.worklist import WorklistCache
from monitor.delivery.outbox import Outbox
from monitor.metrics import Metrics
from monitor.model.actions import Acknowledge, AnyAction, Mute, ScoringAction, Unmute
from monitor.model.alerts import AlertRecord
from monitor.model.errors import InputError
from monitor.model.events import Event
from monitor.model.history import ActionRecord
from monitor.model.snapshot import AssetSnapshot, Evidence, Output
from monitor.model.status import Health
from monitor.model.text import escape_control_characters, format_count
from monitor.model.worklist import WorklistEntry

log = logging.getLogger(__name__)

Result = TypeVar("Result")
ScoringTask = Callable[[], ScoringResult]
# Called under the state lock. The coroutine stores the assets, and returns whether it could.
SaveRequest = Callable[[Collection[str]], Coroutine[Any, Any, bool]]

MAX_STORE_WAIT_SECONDS = 60  # After this, events are sent although no checkpoint holds them.


def log_event(event: Event) -> None:
    text = f"{event.status} {event.kind} [{event.id}] {event.asset}: {event.summary}"
    log.info("Alert %s", escape_control_characters(text))


async def _save_nothing(assets: Collection[str]) -> bool:
    return True


class Daemon:
    def __init__(self, config: Config, announce: Callable[[Event], None] = log_event) -> None:
        self.config = config
        self.scoring = Scoring(config)
        self.outbox = Outbox(config, self._find_overdue_assets)
        for writer in self.outbox.topic_writers.values():
            writer.report_problem = self.report_loss
        self.health_state = HealthState()
        alert_after = config.delivery.monitor_alert_after.seconds
        self.input_health = InputHealth(self.health_state, alert_after)
        self.unmatched_settings = UnmatchedSettings()
        self.metrics = Metrics(self, config)
        self.metrics.watch_receivers(self.outbox.get_stats)
        self.metrics.watch_problems(self.health_state.get_problems)
        self.state_lock = asyncio.Lock()
        self.request_save: SaveRequest = _save_nothing
        self.is_revoked = False  # Another replica may own the assets by now.
        self.is_inconsistent = False  # A step failed halfway, so the state must not be stored.
        self._announce = announce
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="scoring")
        self._tasks: set[asyncio.Task[bool]] = set()
        self._snapshots: dict[str, AssetSnapshot] = {}
        self._history = HistoryView()
        self._worklist = WorklistCache(self.get_assets, self._measure_worklist)
        self.metrics.watch_worklist(
            self._worklist.refresh_within_budget, self._worklist.list_cached_entries
        )

    async def run_on_worker(self, task: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._worker, task)

    async def run_locked(self, step: Callable[[], Awaitable[Result]]) -> Result:
        """Once `step` has begun, it is finished even if the caller is cancelled."""

        async def run_and_release() -> Result:
            try:
                if self.is_inconsistent:
                    raise RuntimeError("an earlier step failed; a restart resumes from before it")
                return await step()
            except InputError:
                raise
            except Exception:
                self.is_inconsistent = True
                raise
            finally:
                self.state_lock.release()

        await self.state_lock.acquire()
        return await asyncio.shield(run_and_release())

    async def run_scoring_task(
        self, task: ScoringTask, on_result: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        """Run a task that a replay would repeat. No checkpoint precedes its `on_result`."""

        async def run_and_publish() -> None:
            start_time = time.perf_counter()
            result = await self.run_on_worker(task)
            if result.reading_count:
                self.metrics.batch_seconds.observe(time.perf_counter() - start_time)
            self.publish_result(result)
            if on_result:
                await on_result()

        await self.run_locked(run_and_publish)

    async def apply_change(
        self, task: ScoringTask, assets: Collection[str] = ()
    ) -> Awaitable[bool] | None:
        """Run a task that a replay would not repeat, and store its effect in the background.

        Its events are held until then, because a crash could otherwise leave an alert unresolved.
        If anything changed, the result is an awaitable of whether it was stored.
        """

        async def run_and_store() -> asyncio.Task[bool] | None:
            result = await self.run_on_worker(task)
            events = result.output.events
            self.outbox.hold_until_stored(events)
            self.publish_result(result)
            if not (changed := {*assets, *(event.asset for event in events)}):
                return None
            save = self._start_task(self.request_save(changed))
            return self._start_task(self._release_when_stored(save, events))

        return await self.run_locked(run_and_store)

    def _start_task(self, coroutine: Coroutine[Any, Any, bool]) -> asyncio.Task[bool]:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _release_when_stored(self, save: asyncio.Task[bool], events: list[Event]) -> bool:
        await asyncio.wait([save], timeout=MAX_STORE_WAIT_SECONDS)
        self.outbox.release_stored(events)
        return save.done() and save.result()

    def publish_result(self, result: ScoringResult) -> None:
        self.metrics.readings.inc(result.reading_count)
        self.record_rejections(result.rejected, result.reading_count)
        if result.hop_seconds is not None:
            self.metrics.hop_seconds.observe(result.hop_seconds)
        if self.is_revoked:
            return
        for asset, snapshot in result.snapshots.items():
            if snapshot:
                self._snapshots[asset] = snapshot
            else:
                self._snapshots.pop(asset, None)
        for asset in self._history.update_histories(result.histories):
            self._worklist.invalidate_asset(asset)
        if result.is_backlog and (
            result.output.events or any(alerts for _, alerts in result.restored)
        ):
            self.outbox.set_lagging(self._snapshots)
        for saved_outbox, alerts in result.restored:
            self.outbox.restore(saved_outbox, alerts)
        if result.validated_messages:
            self.outbox.topic_writers["validated"].add_messages(result.validated_messages)
        if result.output.events:
            self.outbox.add_events(result.output.events, result.historical_ids)
            self._record_events(result.output)

    def record_rejections(self, rejected: Mapping[str, int], reading_count: int = 0) -> None:
        self.metrics.count_rejected(rejected)
        self.input_health.record_readings(reading_count, rejected, time.monotonic())

    def _record_events(self, output: Output) -> None:
        self.metrics.count_events(output.events)
        self._history.add_events(output.events)
        for event in output.events:
            self._announce(event)

    def remove_assets(self, assets: Collection[str]) -> None:
        """Remove `assets` from the status page, the metrics and the outbox."""
        names = set(assets)
        self.outbox.drop_assets(names)
        self._snapshots = {
            key: snapshot for key, snapshot in self._snapshots.items() if key not in names
        }
        self._history.remove_assets(names)

    def revoke_ownership(self) -> None:
        """Remove all assets at once. This does not need the state lock."""
        self.is_revoked = True
        self.remove_assets([*self._snapshots, *self.outbox.save()])

    def _find_overdue_assets(self, silence: Event) -> Iterable[Event]:
        quiet_seconds = self.scoring.timers.quiet_seconds
        return find_overdue_assets(silence, self._snapshots, quiet_seconds, self.get_labels())

    def report_loss(self, key: str, text: str) -> None:
        self.health_state.report_loss(key, text, self.config.delivery.monitor_alert_after.seconds)

    def get_health(self) -> Health:
        findings = self.unmatched_settings.get_findings(self.config, self._snapshots)
        return replace(self.health_state.get_health(), unmatched_settings=findings)

    def get_assets(self) -> Mapping[str, AssetSnapshot]:
        return self._snapshots

    def get_alert_records(self) -> Mapping[str, Mapping[str, AlertRecord]]:
        return self._history.get_alert_records()

    def list_actions(self, asset: str | None = None) -> Sequence[ActionRecord]:
        return self._history.list_actions(asset)

    async def get_worklist(self) -> Sequence[WorklistEntry]:
        return await self._worklist.get_entries()

    async def _measure_worklist(self, asset: str) -> tuple[list[WorklistEntry], float]:
        def measure_entries() -> tuple[list[WorklistEntry], float]:
            start_time = time.thread_time()
            return self.scoring.engine.get_worklist(asset), time.thread_time() - start_time

        return await self.run_on_worker(measure_entries)

    async def get_long_plot(self, asset: str, channel: str, duration: int) -> Evidence | None:
        engine = self.scoring.engine
        return await self.run_on_worker(lambda: engine.get_long_plot(asset, channel, duration))

    async def get_peer_plot(self, asset: str, channel: str) -> Evidence | None:
        return await self.run_on_worker(lambda: self.scoring.engine.get_peer_plot(asset, channel))

    def get_labels(self) -> Mapping[str, Mapping[str, str]]:
        return self.config.channels.map.labels if self.config.channels.map else {}

    def get_units(self) -> Mapping[tuple[str, str], str]:
        return self.config.channels.get_units()

    def get_mutes(self) -> Sequence[Mute]:
        return self.outbox.list_mutes()

    def get_alert_evidence(self, alert: str) -> Evidence | None:
        return self._history.find_plot(alert)

    async def get_evidence(self, asset: str, channel: str) -> Evidence | None:
        return await self.run_on_worker(lambda: self.scoring.engine.get_evidence(asset, channel))

    async def apply_action(self, action: AnyAction) -> str:
        actions: Sequence[AnyAction] = [action]
        scoring_actions: Sequence[ScoringAction] = []
        if isinstance(action, Mute | Unmute):
            actions = targets = expand_globs(action, self._snapshots) or [action]
            self._check_target(targets[0])
            ended = self.outbox.update_mutes(*targets)
            scoring_actions = list_exclusions(targets, ended, datetime.now(UTC))
        else:
            self._check_target(action)
            scoring_actions = [] if isinstance(action, Acknowledge) else [action]
        assets, output = {target.asset for target in actions}, Output()

        def apply_to_engine() -> ScoringResult:
            for result in map(self.scoring.engine.apply_action, scoring_actions):
                output.events += result.events
                output.reply = result.reply
            for target in actions:
                self.scoring.engine.record_action(target, datetime.now(UTC))
            return self.scoring.build_result(output, assets)

        is_stored = await self.apply_change(apply_to_engine, assets)
        if is_stored and not await asyncio.shield(is_stored):
            raise InputError("done, but not stored yet, so a restart may undo it; see the log")
        if actions != [action]:
            noun = "channel" if getattr(action, "channel", None) else "asset"
            return f"The glob matched {format_count(len(actions), noun)}."
        return output.reply

    def _check_target(self, action: AnyAction) -> None:
        snapshot = self._snapshots.get(action.asset)
        if snapshot is None:
            raise InputError(
                f"no asset {action.asset!r} on this replica; send the action to its owner"
            )
        if isinstance(action, Mute) and action.channel not in (None, *snapshot.channels):
            raise InputError(f"{action.asset!r} has no channel {action.channel!r}")
        if isinstance(action, Acknowledge):
            retained_ids = self.get_alert_records().get(action.asset, ())
            if action.alert not in (*retained_ids, *(alert.id for alert in snapshot.alerts)):
                raise InputError(f"{action.asset!r} has no alert {action.alert!r}")
