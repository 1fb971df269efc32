"""The bytes of a checkpoint: a version, then frames that each have a length and a checksum.

The first frame is the `Manifest` and each further one an `AssetPart`. A frame holds MessagePack,
compressed with Zstandard from format 2 on. Nothing in it can run code.
"""

import struct
import zlib
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

import cramjam
import msgspec
import numpy as np
from msgspec import Struct, msgpack

from monitor.model.errors import InputError
from monitor.model.state import State
from monitor.sources.kafka.intake import PartitionState
from monitor.state.migrations import migrate_asset_part, migrate_manifest

VERSION = 2
MAGIC = b"SMCK"
# The version is written twice, so that a flipped bit is not taken for a newer format.
PREAMBLE = struct.Struct("<4sHH")
FRAME_HEADER = struct.Struct("<QI")  # Length and CRC-32.
ARRAY_CODE = 1
COMPRESSION_LEVEL = 1

Part = TypeVar("Part")
Migrate = Callable[[State, int], State]


class CorruptCheckpointError(Exception):
    """The stored bytes fail their checksum, or are truncated."""


class NewerFormatError(InputError):
    """The checkpoint is intact, so it must be kept, but this release cannot read it."""

    def __init__(self, version: int) -> None:
        super().__init__(
            f"a checkpoint has format {version}, written by a newer sensor-monitor, and this "
            f"release reads formats up to {VERSION}; run the newer release, or set "
            "state.directory or state.topic to a new location"
        )


class Manifest(Struct, frozen=True):
    partitions: list[PartitionState]
    assets: int


class AssetPart(Struct, frozen=True):
    name: str
    home: int  # Its slot: that of its inbox, or the lowest that it has been seen on.
    merge: State  # Its partitions, and readings that were read but not yet scored.
    engine: State | None
    outbox: bytes | None
    is_repartitioned: bool = False
    quiet_seconds: float = 0.0


def pack_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        header = msgpack.encode((value.dtype.str, value.shape))
        data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
        return msgpack.Ext(ARRAY_CODE, b"".join((bytes([len(header)]), header, data)))
    raise NotImplementedError(f"a checkpoint cannot hold {type(value).__name__}")


def unpack_array(_code: int, data: memoryview) -> Any:
    start = 1 + data[0]
    dtype, shape = msgpack.decode(data[1:start])
    return np.frombuffer(data[start:], dtype).reshape(shape).copy()


def serialize_part(part: Manifest | AssetPart) -> bytes:
    return msgpack.encode(part, enc_hook=pack_array)


def build_preamble() -> bytes:
    return PREAMBLE.pack(MAGIC, VERSION, VERSION)


def build_frame(serialized: bytes) -> bytes:
    payload = memoryview(cramjam.zstd.compress(serialized, COMPRESSION_LEVEL))
    return FRAME_HEADER.pack(len(payload), zlib.crc32(payload)) + payload


def decode_single_asset(data: bytes) -> AssetPart:
    """Decode a preamble that is followed by one serialized asset part."""
    version = _parse_preamble(data[: PREAMBLE.size])
    return _deserialize_part(data[PREAMBLE.size :], AssetPart, migrate_asset_part, version)


def _parse_preamble(data: bytes | bytearray) -> int:
    magic, version, repeated_version = PREAMBLE.unpack(data)
    if magic != MAGIC or version != repeated_version or version < 1:
        raise CorruptCheckpointError("invalid header")
    if version > VERSION:
        raise NewerFormatError(version)
    return int(version)


def _deserialize_part(data: Any, part_class: type[Part], migrate: Migrate, version: int) -> Part:
    """A failure here is a bug and not corruption, so it must not discard the checkpoint."""
    tree = msgpack.decode(data, ext_hook=unpack_array)
    return msgspec.convert(migrate(tree, version), part_class)


class CheckpointReader:
    """Call `read_manifest`, then `read_asset` for each asset. Both raise CorruptCheckpointError.

    Frames of an older format are returned in the current one.
    """

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self.version = VERSION  # The stored version, once the manifest has been read.
        self._chunks = chunks
        self._buffer = bytearray()

    async def read_manifest(self) -> Manifest:
        self.version = _parse_preamble(await self._read_bytes(PREAMBLE.size))
        return _deserialize_part(await self._read_frame(), Manifest, migrate_manifest, self.version)

    async def read_asset(self) -> AssetPart:
        return _deserialize_part(
            await self._read_frame(), AssetPart, migrate_asset_part, self.version
        )

    async def _read_frame(self) -> Any:
        length, checksum = FRAME_HEADER.unpack(await self._read_bytes(FRAME_HEADER.size))
        payload = await self._read_bytes(length)
        if not payload or zlib.crc32(payload) != checksum:  # Zeroed bytes have a valid checksum.
            raise CorruptCheckpointError("checksum mismatch")
        return payload if self.version == 1 else memoryview(cramjam.zstd.decompress(payload))

    async def _read_bytes(self, size: int) -> bytearray:
        while len(self._buffer) < size:
            chunk = await anext(self._chunks, None)
            if chunk is None:
                raise CorruptCheckpointError("truncated")
            self._buffer += chunk
        data, self._buffer = self._buffer, self._buffer[size:]
        del data[size:]
        return data
