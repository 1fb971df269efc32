"""Decides which assets are silent, historical or retired. Runs on the worker thread."""

import time
from collections.abc import Collection, Mapping

from monitor.daemon.scoring import ScoringResult
from monitor.daemon.service import Daemon
from monitor.daemon.silence import compute_asset_watermarks
from monitor.model.times import SECOND
from monitor.sources.kafka.intake import Intake
from monitor.sources.kafka.merge import Partition

# An asset that was seen only in a backlog, and stopped this long ago, sends no notifications.
HISTORICAL_SECONDS = 86_400
# How long an asset whose topics have left the config may take to appear on another topic.
MIN_MOVE_SECONDS, MIN_MOVE_PERIODS = 60, 10
# The state of a deleted topic's assets is kept this long, or for `grid.retire`.
DELETED_TOPIC_SECONDS = 7 * 86_400


class AssetLifetime:
    def __init__(self, daemon: Daemon, intake: Intake) -> None:
        self._daemon = daemon
        self._scoring = daemon.scoring
        self._intake = intake
        self._deletion_times: dict[str, float] = {}  # When each asset's topics were first absent.
        self._suspended: set[str] = set()

    def mark_historical(self, result: ScoringResult) -> ScoringResult:
        cutoff = time.time() - HISTORICAL_SECONDS
        result.historical_ids = {
            event.id
            for event in result.output.events
            if event.status == "firing"
            and event.time.timestamp() < cutoff
            and not self._intake.is_live(event.asset)
        }
        return result

    def select_current(self, assets: Collection[str]) -> list[str]:
        """Select the assets that did not stop long before the rest of the backlog."""
        snapshots = self._daemon.get_assets()
        newest = min(
            max((snapshot.time for snapshot in snapshots.values()), default=0), time.time() * SECOND
        )
        return [
            asset
            for asset in assets
            if self._intake.is_live(asset)
            or (asset in snapshots and snapshots[asset].time > newest - HISTORICAL_SECONDS * SECOND)
        ]

    def check_assets(
        self,
        watermarks: Mapping[Partition, float],
        blocking: Collection[Partition],
        existing_topics: Collection[str],
    ) -> ScoringResult:
        """Raise silence alerts, and suspend or retire the assets whose topics are gone."""
        intake, scoring = self._intake, self._scoring
        intake.prune_assets(scoring.engine.assets)
        by_asset: dict[str, float] = {}
        if intake.target_count:
            for inbox in intake.inboxes.values():
                sources = inbox.get_blocking_sources()
                by_asset |= compute_asset_watermarks(inbox.merge, inbox.get_watermarks(), sources)
        else:
            by_asset = compute_asset_watermarks(intake.merge, watermarks, blocking)
        peer_result = scoring.compare_peers(by_asset)
        deleted, retired = self._select_without_topic(by_asset, existing_topics)
        suspensions = [
            scoring.build_result(scoring.engine.suspend_asset(asset), [asset])
            for asset in sorted(self._select_newly_suspended(deleted))
        ]
        result = scoring.check_silence(by_asset)
        for earlier in reversed([peer_result, *suspensions]):
            result.prepend_result(earlier)
        for asset in retired:
            result.output.events += scoring.engine.retire_asset(asset).events
            result.snapshots[asset] = None
        return self.mark_historical(result)

    def _select_newly_suspended(self, deleted: Collection[str]) -> set[str]:
        """Once the absent topic is a monitor alert, that alert replaces those of its assets."""
        now = self._scoring.timers.connected_time
        cutoff = now - self._daemon.config.delivery.monitor_alert_after.seconds
        # Restart the timers of the assets whose topic exists again.
        self._scoring.timers.reset_timers(self._deletion_times.keys() - deleted)
        self._deletion_times = {asset: self._deletion_times.get(asset, now) for asset in deleted}
        previous = self._suspended
        self._suspended = {
            asset for asset, timestamp in self._deletion_times.items() if timestamp <= cutoff
        }
        return (self._suspended - previous).intersection(self._scoring.engine.assets)

    def _select_without_topic(
        self, watermarks: dict[str, float], topics: Collection[str]
    ) -> tuple[list[str], list[str]]:
        """Return the assets whose topics are deleted, and the assets to retire.

        Also removes the assets without a topic from `watermarks`: they are not silent.
        """
        intake, timers, deleted, retired = self._intake, self._scoring.timers, [], []
        for merge in intake.list_merges():
            if all(topic in topics for topic, _ in merge.held_counts):
                continue
            for asset, partitions in merge.get_partitions().items():
                if any(topic in topics for topic, _ in partitions) or asset not in watermarks:
                    continue
                watermark, snapshot = (
                    watermarks.pop(asset),
                    self._scoring.engine.get_snapshot(asset),
                )
                if any(topic in intake.topics for topic, _ in partitions):
                    deleted.append(asset)
                    watermark = timers.connected_time
                    retire = self._daemon.config.get_asset_settings(asset).grid.retire
                    limit = retire.seconds if retire else DELETED_TOPIC_SECONDS
                else:
                    period = snapshot.period / SECOND if snapshot else 0
                    limit = max(MIN_MOVE_SECONDS, MIN_MOVE_PERIODS * period)
                if timers.measure_quiet_times({asset: watermark}).get(asset, 0) >= limit:
                    retired.append(asset)
        return deleted, [asset for asset in retired if asset in self._scoring.engine.assets]
