"""The checkpoint coordinator: the only user of the store, and the record of what is stored.

A write copies a group's state under the state lock, then encodes and uploads it outside that
lock, so scoring continues. The copy shares the packed history and the models, which are immutable.
`_store_lock` is always acquired before the state lock.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any

from aiokafka.errors import KafkaError

from monitor.daemon.asset_codec import AssetCheckpointCodec
from monitor.daemon.checkpoint_schedule import CheckpointSchedule
from monitor.daemon.ownership import Ownership, PartitionGroup
from monitor.daemon.service import Daemon
from monitor.sources.kafka.intake import Intake
from monitor.sources.kafka.merge import Partition
from monitor.state.format import AssetPart, Manifest, build_frame, build_preamble, serialize_part
from monitor.state.store import Catalog, Label, Store

log = logging.getLogger(__name__)

CHECKS_PER_INTERVAL, MIN_CHECK_SECONDS, MAX_CHECK_SECONDS = 10, 0.1, 1.0
COMPRESSION_BATCH_BYTES = 2**20
STORE_ERRORS = (OSError, KafkaError)


class StoreError(Exception):
    """The checkpoints that an assignment needs cannot be read at present."""


@dataclass(slots=True)
class _Copy:
    label: Label
    offsets: dict[Partition, int]
    outboxes: dict[str, bytes | None]
    manifest: bytes
    parts: deque[AssetPart]
    size: int = 0


class CheckpointCoordinator:
    def __init__(self, daemon: Daemon, intake: Intake, store: Store | None) -> None:
        daemon.request_save = self.request_save
        self.stored_offsets: dict[Partition, int] = {}
        self._daemon = daemon
        self._intake = intake
        self._store = store
        self._store_lock = asyncio.Lock()
        self._ownership = Ownership(daemon, intake)
        self._codec = AssetCheckpointCodec(daemon, intake)
        self._schedule = CheckpointSchedule(time.monotonic())
        self._dirty_slots: set[int] = set()  # Changed without a new offset.
        self._stored_outboxes: dict[str, bytes] = {}
        self._cost_seconds = 0.0

    async def replace_store(self, store: Store | None) -> None:
        async with self._store_lock:
            self._store = store

    def mark_all_dirty(self) -> None:
        self._dirty_slots |= self._ownership.slots

    def mark_quiet_assets_dirty(self) -> None:
        """Silence timers advance without a new offset, and should survive a planned handover."""
        asset_slots = self._intake.get_asset_slots()
        for asset in self._daemon.scoring.timers.quiet_seconds:
            self._dirty_slots |= asset_slots.get(asset, set())

    def discard_stored_offset(self, partition: Partition) -> None:
        """Drop the stored offset after an offset reset, so that it is not committed."""
        self.stored_offsets.pop(partition, None)
        self._dirty_slots.add(partition[1])

    async def acquire_slots(
        self, slots: set[int], adopt: Callable[[int], bool] | None = None
    ) -> None:
        """Own `slots`, and those that `adopt` selects among the slots that have state.

        A slot outlives its partitions when a topic is deleted, or recreated with fewer.
        """
        daemon, ownership = self._daemon, self._ownership
        async with self._store_lock, daemon.state_lock:
            store = self._store
            assert store
            slots = slots | set(filter(adopt or slots.__contains__, ownership.slots))
            try:
                await self._claim_and_load(store, slots, adopt or slots.__contains__)
            except OSError as error:
                cause = f"cannot read checkpoints from {store.location}: {_describe_error(error)}"
                if daemon.is_revoked or slots != ownership.slots:
                    raise StoreError(cause) from error
                self._record_failure(store, error)  # The in-memory state suffices.

    async def _claim_and_load(
        self, store: Store, slots: set[int], adopt: Callable[[int], bool]
    ) -> None:
        daemon, ownership = self._daemon, self._ownership
        catalog = await store.read_catalog()
        slots = slots | {slot for label in catalog.labels for slot in label.slots if adopt(slot)}
        await ownership.release_slots_except(set() if daemon.is_revoked else slots, catalog)
        daemon.is_revoked, ownership.epoch = False, catalog.get_next_epoch()
        positions = self._intake.positions
        self.stored_offsets = {
            partition: offset
            for partition, offset in self.stored_offsets.items()
            if partition in positions
        }
        try:
            await store.claim_slots(slots, ownership.epoch)
        except OSError as error:  # A full disk must not stop the scoring.
            self._record_failure(store, error)
        self._dirty_slots |= slots - ownership.slots
        self.stored_offsets |= await ownership.load_slots(store, slots)

    async def run(self) -> None:
        """Write routine checkpoints until cancelled."""
        daemon = self._daemon
        while True:
            seconds = daemon.config.state.interval.seconds / CHECKS_PER_INTERVAL
            await asyncio.sleep(min(max(seconds, MIN_CHECK_SECONDS), MAX_CHECK_SECONDS))
            # While slots load, a round would cover only some of them and understate its size.
            async with self._store_lock:
                busy_seconds = daemon.scoring.busy_seconds
            if self._schedule.is_due(daemon.config.state, busy_seconds, time.monotonic()):
                await self.save_changed()
            daemon.metrics.checkpoint_interval.set(self._schedule.budget_interval)

    async def save_changed(self) -> bool:
        """Write every group that has changed. Returns False if a write fails."""
        cost_before, is_stored = (
            self._cost_seconds,
            await self._save_slots(self._ownership.slots, True),
        )
        cost, busy_seconds = self._cost_seconds - cost_before, self._daemon.scoring.busy_seconds
        self._schedule.record_round(cost, busy_seconds, time.monotonic())
        return is_stored

    def request_save(self, assets: Collection[str]) -> Coroutine[Any, Any, bool]:
        """Mark the assets as changed, and return the coroutine that writes them."""
        asset_slots, owned = self._intake.get_asset_slots(), self._ownership.slots
        slots = {slot for asset in assets for slot in asset_slots.get(asset) or owned} & owned
        self._dirty_slots |= slots
        return self._save_slots(slots, False)

    async def _save_slots(self, slots: Collection[int], is_routine: bool) -> bool:
        remaining, is_stored = set(slots), True
        while remaining:
            # Shield a write in progress, so that `stored_offsets` stays consistent with the store.
            is_stored &= await asyncio.shield(self._save_next_group(remaining, is_routine))
        return is_stored

    async def _save_next_group(self, remaining: set[int], is_routine: bool) -> bool:
        """Write one changed group among `remaining`, and remove the slots that are done."""
        daemon = self._daemon
        async with self._store_lock:
            store, start_time, copy = self._store, time.monotonic(), None
            if store is None or daemon.is_revoked or daemon.is_inconsistent:
                remaining.clear()
                return False
            try:
                catalog = await self._repair_store(store)
                async with daemon.state_lock:
                    copy = await self._copy_next_group(remaining, catalog, is_routine)
                if copy is None:
                    return not daemon.is_revoked
                if await self._write_copy(store, copy):
                    self._record_success(copy, time.monotonic() - start_time)
                    return True
            except STORE_ERRORS as error:
                self._record_failure(store, error)
            self._dirty_slots.update(copy.label.slots if copy else ())
            remaining.clear()
            return False

    async def _repair_store(self, store: Store) -> Catalog:
        """Return the catalog, after accounting for checkpoints that were deleted from the store."""
        catalog, slots = await store.read_catalog(), self._ownership.slots
        if unclaimed := slots - catalog.claims.keys():
            await store.claim_slots(unclaimed, self._ownership.epoch)
        self._dirty_slots |= slots.difference(*(label.slots for label in catalog.labels))
        return catalog

    async def _copy_next_group(
        self, remaining: set[int], catalog: Catalog, is_routine: bool
    ) -> _Copy | None:
        daemon, intake, epoch = self._daemon, self._intake, self._ownership.epoch
        start_time, outboxes = time.monotonic(), daemon.outbox.save()
        for group in self._ownership.list_groups(outboxes):
            is_requested = not remaining.isdisjoint(group.slots)
            remaining -= group.slots
            is_dirty = not self._dirty_slots.isdisjoint(group.slots)
            if is_requested and (is_dirty or (is_routine and self._has_changed(group, outboxes))):
                break
        else:
            remaining.clear()
            return None
        if self._check_fenced(catalog, group.slots) or daemon.is_inconsistent:
            return None
        label = catalog.get_next_label(tuple(sorted(group.slots)), epoch)
        partitions = intake.list_partitions(group.slots)
        offsets = {partition: intake.positions[partition].offset for partition in partitions}

        def copy_state() -> tuple[bytes, deque[AssetPart]]:
            locations = [
                location for asset in group.assets for location in self._codec.list_locations(asset)
            ]
            manifest = Manifest(
                [intake.save_partition(partition) for partition in partitions], len(locations)
            )
            parts = (
                self._codec.build_part(location, outboxes.get(location.asset), label.slots[0])
                for location in locations
            )
            return serialize_part(manifest), deque(parts)

        self._dirty_slots -= group.slots
        manifest, parts = await daemon.run_on_worker(copy_state)
        self._cost_seconds += time.monotonic() - start_time
        own_outboxes = {asset: outboxes.get(asset) for asset in group.assets}
        return _Copy(label, offsets, own_outboxes, manifest, parts)

    def _has_changed(self, group: PartitionGroup, outboxes: Mapping[str, bytes]) -> bool:
        positions, partitions = self._intake.positions, self._intake.list_partitions(group.slots)
        return any(
            positions[partition].offset != self.stored_offsets.get(partition)
            for partition in partitions
        ) or (
            any(outboxes.get(asset) != self._stored_outboxes.get(asset) for asset in group.assets)
        )

    async def _write_copy(self, store: Store, copy: _Copy) -> bool:
        await store.stage_checkpoint(copy.label, self._compress_copy(copy))
        if self._check_fenced(await store.read_catalog(), copy.label.slots):
            await store.discard_checkpoint(copy.label)
            return False
        await store.publish_checkpoint(copy.label)
        return True

    async def _compress_copy(self, copy: _Copy) -> AsyncIterator[bytes]:
        """Yield the checkpoint's bytes, and free each part of the copy once it is compressed."""

        def compress_batch() -> bytes:
            start_time, frames, size = time.thread_time(), [], 0
            while copy.parts and size < COMPRESSION_BATCH_BYTES:
                frames.append(build_frame(serialize_part(copy.parts.popleft())))
                size += len(frames[-1])
            self._cost_seconds += time.thread_time() - start_time
            return b"".join(frames)

        data = build_preamble() + await asyncio.to_thread(build_frame, copy.manifest)
        copy.size = len(data)
        yield data
        while copy.parts:
            data = await asyncio.to_thread(compress_batch)
            copy.size += len(data)
            yield data

    def _check_fenced(self, catalog: Catalog, slots: Collection[int]) -> bool:
        if catalog.is_fenced(slots, self._ownership.epoch):
            log.warning("Another replica has claimed these partitions; releasing them")
            self._daemon.revoke_ownership()
        return self._daemon.is_revoked

    def _record_success(self, copy: _Copy, seconds: float) -> None:
        metrics, outboxes = self._daemon.metrics, self._stored_outboxes | copy.outboxes
        self.stored_offsets |= copy.offsets
        self._stored_outboxes = {asset: saved for asset, saved in outboxes.items() if saved}
        self._schedule.record_write(copy.label.slots, copy.size)
        self._daemon.health_state.set_problem("checkpoint", None)
        metrics.checkpoint_seconds.observe(seconds)
        metrics.checkpoint_bytes.set(copy.size)
        metrics.checkpoint_time.set_to_current_time()

    def _record_failure(self, store: Store, error: Exception) -> None:
        self._daemon.metrics.checkpoint_failures.inc()
        self._daemon.health_state.set_problem(
            "checkpoint",
            f"Cannot write checkpoints to {store.location}: {_describe_error(error)}. Scoring "
            "continues, but a restart would resume from the last one; check its space and access.",
        )


def _describe_error(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or repr(error)
