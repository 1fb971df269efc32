"""The interface of a checkpoint store.

State is kept by *slot*: partition N of every topic is slot N, and has one owner at a time. A new
owner claims its slots with a higher epoch, which fences the old one out.
"""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterable
from dataclasses import dataclass
from typing import Protocol

from msgspec import Struct


class Label(Struct, frozen=True, order=True):
    """Names a checkpoint. Of two that cover a slot, the greater is the newer."""

    epoch: int
    sequence: int
    slots: tuple[int, ...]


@dataclass(frozen=True)
class Catalog:
    claims: dict[int, int]  # The highest epoch of each slot.
    labels: list[Label]

    def list_covering(self, slots: Collection[int]) -> list[Label]:
        """List the checkpoints that hold any of `slots`, newest first."""
        found = (label for label in self.labels if any(slot in slots for slot in label.slots))
        return sorted(found, reverse=True)

    def is_fenced(self, slots: Collection[int], epoch: int) -> bool:
        """Whether a later owner has claimed or written any of `slots`."""
        claimed = any(self.claims.get(slot, 0) > epoch for slot in slots)
        return claimed or any(label.epoch > epoch for label in self.list_covering(slots))

    def get_next_label(self, slots: tuple[int, ...], epoch: int) -> Label:
        """A new owner skips one number, which the old one may still be writing."""
        newest = next(iter(self.list_covering(slots)), Label(epoch, 0, slots))
        return Label(epoch, newest.sequence + (1 if newest.epoch == epoch else 2), slots)

    def get_next_epoch(self) -> int:
        """Return an epoch above all others. It is a timestamp, so that concurrent claims differ."""
        known = [*self.claims.values(), *(label.epoch for label in self.labels)]
        return max(max(known, default=0) + 1, time.time_ns() // 1000)


class Store(Protocol):
    """Any call may raise OSError or KafkaError."""

    location: str  # For messages.

    async def read_catalog(self) -> Catalog: ...

    async def claim_slots(self, slots: Iterable[int], epoch: int) -> None: ...

    async def stage_checkpoint(self, label: Label, frames: AsyncIterator[bytes]) -> None:
        """Write the bytes, without making them visible."""

    async def publish_checkpoint(self, label: Label) -> None:
        """Make the staged checkpoint durable and then visible, and delete old ones."""

    def read(self, label: Label) -> AsyncGenerator[bytes]: ...

    async def discard_checkpoint(self, label: Label) -> None:
        """Remove a checkpoint that is corrupt, or staged and then fenced."""

    async def close(self) -> None: ...
