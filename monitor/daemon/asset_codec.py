"""Converts between an asset's checkpoint part and the merge, engine and outbox."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from monitor.alerts.lifecycle import create_resolved_event
from monitor.core.engine import Engine
from monitor.daemon.scoring import ScoringResult
from monitor.daemon.service import Daemon
from monitor.model.events import Event
from monitor.model.snapshot import AssetSnapshot, Output
from monitor.sources.kafka.intake import Intake
from monitor.sources.kafka.merge import Merge, list_saved_partitions
from monitor.state.format import AssetPart


class AssetLocation(NamedTuple):
    asset: str
    inbox_slot: int | None  # None for the direct merge.


class AssetCheckpointCodec:
    """Runs on the worker thread, except for `drop_assets_except`.

    While an asset moves to an inbox, it has readings in two merges. Each is a part, and the
    engine and the outbox go with the first.
    """

    def __init__(self, daemon: Daemon, intake: Intake) -> None:
        self._daemon = daemon
        self._scoring = daemon.scoring
        self._intake = intake

    def get_merge(self, inbox_slot: int | None) -> Merge:
        return self._intake.merge if inbox_slot is None else self._intake.inboxes[inbox_slot].merge

    def list_locations(self, asset: str) -> list[AssetLocation]:
        slots = (None, *self._intake.inboxes)
        locations = [AssetLocation(asset, slot) for slot in slots if asset in self.get_merge(slot)]
        return locations or [AssetLocation(asset, None)]

    def is_primary(self, location: AssetLocation) -> bool:
        return location == self.list_locations(location.asset)[0]

    def build_part(self, location: AssetLocation, outbox: bytes | None, slot: int) -> AssetPart:
        """`slot` is used as `home` for an asset that has only undelivered events left."""
        asset, inbox_slot = location
        engine, is_primary = self._scoring.engine, self.is_primary(location)
        merge = self.get_merge(inbox_slot).save(asset)
        lowest_slot = min((index for _, index in list_saved_partitions(merge)), default=slot)
        return AssetPart(
            name=asset,
            home=lowest_slot if inbox_slot is None else inbox_slot,
            merge=merge,
            engine=engine.save(asset) if is_primary and asset in engine.assets else None,
            outbox=outbox if is_primary else None,
            is_repartitioned=inbox_slot is not None,
            quiet_seconds=self._scoring.timers.quiet_seconds.get(asset, 0.0),
        )

    def restore(
        self, part: AssetPart, inbox_slot: int | None, *, is_duplicate: bool = False
    ) -> ScoringResult:
        """If `is_duplicate`, use only the engine state, and only if it has more rows."""
        merge = self.get_merge(inbox_slot)
        if not is_duplicate or part.name not in merge:
            sequence = 0
            if inbox_slot is not None:
                sequence = self._intake.positions[self._intake.repartition_topic, inbox_slot].offset
            merge.restore(part.name, part.merge, sequence)
        is_known = part.name in self._scoring.engine.assets
        output = self._restore_engine(part) if part.engine else Output()
        result = self._scoring.build_result(output, [part.name])
        snapshot = result.snapshots[part.name]
        if is_duplicate and is_known:
            output.events.clear()
        else:
            result.restored.append((part.outbox, snapshot.alerts if snapshot else ()))
        result.is_backlog = True
        return result

    def _restore_engine(self, part: AssetPart) -> Output:
        """If two replicas have each scored a share of the asset, keep the longer history."""
        assert part.engine
        engine, name = self._scoring.engine, part.name
        current = engine.get_snapshot(name)
        if current:
            scratch = Engine(self._daemon.config)
            output = scratch.restore(name, part.engine)
            saved = scratch.get_snapshot(name)
            if saved is None or saved.row_count <= current.row_count:
                output.events += _supersede_alerts(saved, current)
                return output
        output = engine.restore(name, part.engine)
        output.events += _supersede_alerts(current, engine.get_snapshot(name))
        self._scoring.timers.restore(name, part.quiet_seconds)
        return output

    def drop_assets(self, assets: Iterable[str]) -> None:
        names = list(assets)
        for merge in self._intake.list_merges():
            merge.drop_assets(names)
        self._scoring.drop_assets(names)

    async def drop_assets_except(self, kept: Collection[str]) -> None:
        def drop_unlisted_assets() -> set[str]:
            names = {*self._intake.get_asset_slots(), *self._scoring.engine.assets}.difference(kept)
            self.drop_assets(names)
            return names

        undelivered = set(self._daemon.outbox.save()).difference(kept)
        self._daemon.remove_assets(
            undelivered | await self._daemon.run_on_worker(drop_unlisted_assets)
        )


def _supersede_alerts(discarded: AssetSnapshot | None, kept: AssetSnapshot | None) -> list[Event]:
    if discarded is None:
        return []
    kept_ids = {alert.id for alert in kept.alerts} if kept else ()
    return [
        create_resolved_event(alert, "superseded", discarded.time)
        for alert in discarded.alerts
        if alert.id not in kept_ids
    ]
