"""Checkpoints as files. Replicas may share the directory."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from monitor.config.root import Config
from monitor.model.errors import InputError
from monitor.state.store import Catalog, Label

RETAINED_COUNT = 2
READ_BYTES = 2**20
CHECKPOINT_NAME = re.compile(r"([0-9a-f]+)_(\d+)_(\d+)\.(checkpoint|staged)")
CLAIM_NAME = re.compile(r"(\d+)_(\d+)\.claim")


def _decode_slots(mask: int) -> tuple[int, ...]:
    return tuple(slot for slot in range(mask.bit_length()) if mask >> slot & 1)


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class DirectoryStore:
    """A file is named by its slots, epoch and sequence, and appears by an atomic rename."""

    def __init__(self, directory: Path) -> None:
        self.location = str(directory)
        self._directory = directory
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            cause = f"cannot create {directory}: {error.strerror}"
            raise InputError(f"{cause}; set state.directory to a writable directory") from error
        if not os.access(directory, os.R_OK | os.W_OK | os.X_OK):
            raise InputError(
                f"cannot write in {directory}; set state.directory to a writable directory"
            )

    def _get_path(self, label: Label, kind: str = "checkpoint") -> Path:
        mask = sum(1 << slot for slot in label.slots)
        return self._directory / f"{mask:x}_{label.epoch}_{label.sequence}.{kind}"

    def _match_files(self, pattern: re.Pattern[str]) -> list[re.Match[str]]:
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)  # It may have been deleted.
        return [
            found for path in self._directory.iterdir() if (found := pattern.fullmatch(path.name))
        ]

    def _list_labels(self, kind: str) -> list[Label]:
        files = (found for found in self._match_files(CHECKPOINT_NAME) if found[4] == kind)
        return [
            Label(int(match[2]), int(match[3]), _decode_slots(int(match[1], 16))) for match in files
        ]

    def _list_claims(self) -> list[tuple[int, int]]:
        return sorted((int(found[1]), int(found[2])) for found in self._match_files(CLAIM_NAME))

    def _read_catalog(self) -> Catalog:
        return Catalog(dict(self._list_claims()), self._list_labels("checkpoint"))

    async def read_catalog(self) -> Catalog:
        return await asyncio.to_thread(self._read_catalog)

    async def claim_slots(self, slots: Iterable[int], epoch: int) -> None:
        await asyncio.to_thread(self._claim_slots, set(slots), epoch)

    def _claim_slots(self, slots: set[int], epoch: int) -> None:
        for label in self._list_labels("staged"):  # Left by a crash.
            if slots.intersection(label.slots):
                self._get_path(label, "staged").unlink(missing_ok=True)
        for slot in slots:
            (self._directory / f"{slot}_{epoch}.claim").touch()
        for slot, older in self._list_claims():
            if slot in slots and older < epoch:
                (self._directory / f"{slot}_{older}.claim").unlink(missing_ok=True)

    async def stage_checkpoint(self, label: Label, frames: AsyncIterator[bytes]) -> None:
        path = self._get_path(label, "staged")
        try:
            with path.open("wb") as file:
                async for frame in frames:
                    await asyncio.to_thread(file.write, frame)
        except BaseException:
            with suppress(OSError):
                path.unlink()
            raise

    async def publish_checkpoint(self, label: Label) -> None:
        await asyncio.to_thread(self._publish_checkpoint, label)

    def _publish_checkpoint(self, label: Label) -> None:
        staged = self._get_path(label, "staged")
        try:
            _fsync(staged)
            staged.rename(self._get_path(label))
        finally:
            staged.unlink(missing_ok=True)
        _fsync(self._directory)
        catalog = self._read_catalog()
        for old in catalog.list_covering(label.slots):
            if not any(old in catalog.list_covering([slot])[:RETAINED_COUNT] for slot in old.slots):
                self._get_path(old).unlink(missing_ok=True)

    async def read(self, label: Label) -> AsyncGenerator[bytes]:
        with self._get_path(label).open("rb") as file:
            while chunk := await asyncio.to_thread(file.read, READ_BYTES):
                yield chunk

    async def discard_checkpoint(self, label: Label) -> None:
        for kind in ("checkpoint", "staged"):
            self._get_path(label, kind).unlink(missing_ok=True)

    async def close(self) -> None:
        pass


def get_group_directory(config: Config) -> Path:
    """Each consumer group has its own subdirectory, because it has its own offsets."""
    return config.state.directory / f"group-{quote(config.kafka.group_id, safe='')}"


def open_group_store(config: Config) -> DirectoryStore:
    return DirectoryStore(get_group_directory(config))
