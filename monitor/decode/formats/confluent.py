"""Confluent's framing: a schema id before the message, or a GUID in a header."""

import time
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from monitor.config.bounds import Bounds
from monitor.config.topics import Topic
from monitor.decode.base import DecodedBatch
from monitor.decode.envelopes import CONFLUENT_PREFIX
from monitor.decode.mapped import MappedDecoder
from monitor.decode.reasons import Reason, RejectedError, RetryLaterError
from monitor.decode.records import Record, get_header
from monitor.decode.registry import NamedSchema, RegistryClient, SchemaType
from monitor.decode.selection import ChannelSelector
from monitor.model.errors import InputError

SCHEMA_HEADER = "__value_schema_id"
FRAME_SIZES = {0: CONFLUENT_PREFIX, 1: 17}  # By first byte: an id, or a GUID.
MAX_SCHEMAS, MAX_SCHEMA_BYTES = 10_000, 2**24
NOT_FOUND_TTL_SECONDS = 60
FETCH_BUDGET_SECONDS = 10  # After this, a call returns, and keeps the schemas fetched so far.

Schema = TypeVar("Schema")


class ConfluentDecoder(MappedDecoder, Generic[Schema]):
    """Fetches, compiles and caches the schemas of a format."""

    SCHEMA_TYPE: ClassVar[SchemaType]

    def __init__(self, topic: Topic, bounds: Bounds, selector: ChannelSelector) -> None:
        super().__init__(topic, bounds, selector)
        self._registry = RegistryClient(topic.registry) if topic.registry else None
        self._is_retry = False
        self.clear_schemas()
        try:
            self._file_schema = self.load_schema(topic.schema_file) if topic.schema_file else None
        except (OSError, ValueError) as error:
            name = self.SCHEMA_TYPE.title()
            raise InputError(
                f"cannot load the {name} schema {topic.schema_file}: {error}"
            ) from None

    @abstractmethod
    def compile_schema(self, schemas: list[NamedSchema]) -> Schema:
        """Compile the last of `schemas`, which may refer to the others. Raises ValueError."""

    @abstractmethod
    def load_schema(self, path: Path) -> Schema: ...

    def clear_schemas(self) -> None:
        self.schemas: dict[bytes, Schema] = {}  # By frame.
        self._errors: dict[bytes, tuple[float, str]] = {}  # The expiry and the cause, by frame.
        self._schema_bytes = 0

    def decode_records(self, records: Sequence[Record]) -> DecodedBatch:
        if self._registry:
            self._fetch_schemas(self._registry, set(get_frames(records)))
        return super().decode_records(records)

    def get_schema(self, frame: bytes) -> Schema:
        """Raises RejectedError if `frame` is invalid, or the registry has no schema for it."""
        if frame in self.schemas:
            return self.schemas[frame]
        if not is_valid_frame(frame):
            raise RejectedError(Reason.MALFORMED, "the message has no Confluent schema id")
        if self._file_schema is None:
            raise RejectedError(Reason.UNKNOWN_SCHEMA, self._errors[frame][1])
        if len(self.schemas) < MAX_SCHEMAS:
            self.schemas[frame] = self._file_schema
        return self._file_schema

    def _fetch_schemas(self, registry: RegistryClient, frames: set[bytes]) -> None:
        """All requests precede any decoding, so that a retry finds the decoder unchanged."""
        start = time.monotonic()
        is_full = len(self.schemas) + len(self._errors) > MAX_SCHEMAS
        if not self._is_retry and (is_full or self._schema_bytes > MAX_SCHEMA_BYTES):
            self.clear_schemas()
        for frame in filter(is_valid_frame, frames - self.schemas.keys()):
            if frame in self._errors and (self._is_retry or self._errors[frame][0] > start):
                continue
            try:
                if time.monotonic() > start + FETCH_BUDGET_SECONDS:
                    raise RetryLaterError("more schemas are still to be fetched")
                schemas = registry.fetch_schemas(frame[1:], self.SCHEMA_TYPE)
                self._schema_bytes += sum(len(schema.text) for schema in schemas)
                self.schemas[frame] = self.compile_schema(schemas)
            except RejectedError as error:
                self._errors[frame] = start + NOT_FOUND_TTL_SECONDS, str(error)
            except ValueError:
                cause = f"the message's schema is not valid {self.SCHEMA_TYPE.title()}"
                self._errors[frame] = start + NOT_FOUND_TTL_SECONDS, cause
            except RetryLaterError:
                self._is_retry = True
                raise
        self._is_retry = False


def get_frames(records: Sequence[Record]) -> list[bytes]:
    """Return the magic byte and id of each record. As in Confluent's clients, a header wins."""
    return [
        _trim_header(header)
        if record.headers and (header := get_header(record, SCHEMA_HEADER))
        else (record.value or b"")[:CONFLUENT_PREFIX]
        for record in records
    ]


def is_valid_frame(frame: bytes) -> bool:
    return bool(frame) and FRAME_SIZES.get(frame[0]) == len(frame)


def _trim_header(header: bytes) -> bytes:
    return header[: FRAME_SIZES.get(header[0])]  # Protobuf appends its message indexes.
