"""Which slots this replica owns, and how it loads them from their checkpoints.

Slots that share an asset form a *group*, which is saved as one. A checkpoint holds the offsets
that its state belongs to, so a replay from any checkpoint, however old, gives the same events.
"""

import logging
from collections.abc import Collection
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial

from monitor.daemon.asset_codec import AssetCheckpointCodec
from monitor.daemon.service import Daemon
from monitor.sources.kafka.intake import Intake
from monitor.sources.kafka.merge import Partition
from monitor.state.format import CheckpointReader, CorruptCheckpointError
from monitor.state.store import Catalog, Label, Store

log = logging.getLogger(__name__)


@dataclass(slots=True)
class PartitionGroup:
    slots: set[int]
    assets: list[str] = field(default_factory=list)


class Ownership:
    """Every method needs the state lock."""

    def __init__(self, daemon: Daemon, intake: Intake) -> None:
        self.slots: set[int] = set()
        self.epoch = 0
        self._daemon = daemon
        self._intake = intake
        self._codec = AssetCheckpointCodec(daemon, intake)

    def list_groups(self, assets_with_outbox: Collection[str]) -> list[PartitionGroup]:
        groups = {slot: PartitionGroup({slot}) for slot in self.slots}
        asset_slots = self._intake.get_asset_slots()
        if self.slots:  # A retired asset may still have undelivered events.
            for asset in assets_with_outbox:
                asset_slots[asset] = asset_slots.get(asset) or {min(self.slots)}
        for asset, all_slots in asset_slots.items():
            if slots := all_slots & self.slots:
                group = groups[min(slots)]
                group.assets.append(asset)
                for slot in slots:
                    if (other := groups[slot]) is not group:
                        group.slots |= other.slots
                        group.assets += other.assets
                        groups |= dict.fromkeys(other.slots, group)
        return [group for slot, group in groups.items() if slot == min(group.slots)]

    async def release_slots_except(self, slots: set[int], catalog: Catalog) -> None:
        """Keep in memory only the groups within `slots` that no other replica has claimed."""
        kept = [
            group
            for group in self.list_groups(self._daemon.outbox.save())
            if group.slots <= slots and not catalog.is_fenced(group.slots, self.epoch)
        ]
        self.slots = {slot for group in kept for slot in group.slots}
        await self._codec.drop_assets_except({asset for group in kept for asset in group.assets})
        intake = self._intake
        intake.close_partitions(intake.positions.keys() - set(intake.list_partitions(self.slots)))

    async def load_slots(self, store: Store, slots: set[int]) -> dict[Partition, int]:
        """Load each of `slots` from its newest intact checkpoint, and return their offsets."""
        offsets: dict[Partition, int] = {}
        for label in (await store.read_catalog()).list_covering(slots):
            if missing := (slots - self.slots).intersection(label.slots):
                try:
                    offsets |= await self._load_checkpoint(store, label, missing)
                except CorruptCheckpointError as error:
                    log.error(
                        "Checkpoint %d of partitions %s is corrupt (%s); trying the previous one",
                        *(label.sequence, list(label.slots), error),
                    )
                    self._daemon.metrics.damaged_checkpoints.inc()
                    await store.discard_checkpoint(label)
        self.slots |= slots
        return offsets

    async def _load_checkpoint(
        self, store: Store, label: Label, slots: set[int]
    ) -> dict[Partition, int]:
        daemon, intake = self._daemon, self._intake
        previous_assets = {*intake.get_asset_slots(), *daemon.outbox.save()}
        try:
            async with aclosing(store.read(label)) as chunks:
                reader = CheckpointReader(chunks)
                manifest = await reader.read_manifest()
                states = [state for state in manifest.partitions if state.partition in slots]
                for state in states:
                    intake.open_partition(state)
                for _ in range(manifest.assets):
                    part = await reader.read_asset()
                    if part.home in slots:
                        inbox_slot = part.home if part.is_repartitioned else None
                        task = partial(self._codec.restore, part, inbox_slot)
                        daemon.publish_result(await daemon.run_on_worker(task))
                        daemon.health_state.record_progress()
        except BaseException:
            await self._codec.drop_assets_except(previous_assets)
            intake.close_partitions(intake.list_partitions(slots))
            raise
        self.slots |= slots
        log.info("Resumed partitions %s from checkpoint %d", sorted(slots), label.sequence)
        return {(state.topic, state.partition): state.offset for state in states}
