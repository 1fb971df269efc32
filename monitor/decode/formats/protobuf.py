"""Protobuf in Confluent's framing. Google's library parses it, and the JSON scanner follows."""

import base64
from collections import defaultdict
from itertools import repeat
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

from monitor.decode import base
from monitor.decode.formats.confluent import FRAME_SIZES, SCHEMA_HEADER, ConfluentDecoder
from monitor.decode.formats.protobuf_batch import BatchParser
from monitor.decode.formats.protobuf_schema import ProtobufSchema
from monitor.decode.formats.protobuf_values import MessageConverter
from monitor.decode.reasons import Reason, RejectedError
from monitor.decode.records import RecordChunk, get_header
from monitor.decode.registry import NamedSchema

MAX_BATCH_MESSAGES = 512
BATCH_BYTES = 2**16  # Small enough for a batch's objects to stay in the CPU cache.
ENCODER = msgspec.json.Encoder()


class CompiledSchema:
    def __init__(self, files: list[Any]) -> None:
        self._schema = ProtobufSchema(files)
        self._converter = MessageConverter(self._schema.map_entries)
        self._parsers: dict[tuple[int, ...], BatchParser] = {}

    def convert_to_json(self, indexes: tuple[int, ...], bodies: list[bytes]) -> list[bytes]:
        if indexes not in self._parsers:
            descriptor = self._schema.find_descriptor(indexes)
            self._parsers[indexes] = BatchParser(descriptor, self._schema.map_entries)
        parser = self._parsers[indexes]
        try:
            documents = self._converter.convert_batch(parser.descriptor, parser.parse_batch(bodies))
        except DecodeError:
            raise RejectedError(
                Reason.MALFORMED, "the message does not match its Protobuf schema"
            ) from None
        return list(map(ENCODER.encode, documents))


class ProtobufDecoder(ConfluentDecoder[CompiledSchema]):
    SCHEMA_TYPE = "PROTOBUF"

    def compile_schema(self, schemas: list[NamedSchema]) -> CompiledSchema:
        files = []
        for name, text in schemas:
            try:
                files.append(FileDescriptorProto.FromString(base64.b64decode(text, validate=True)))
            except (ValueError, DecodeError):
                cause = "the registry returned no descriptor for format=serialized; use schema_file"
                raise RejectedError(Reason.UNKNOWN_SCHEMA, cause) from None
            files[-1].name = name or "message.proto/"  # Distinct from the name of any import.
        return CompiledSchema(files)

    def load_schema(self, path: Path) -> CompiledSchema:
        try:
            if files := list(FileDescriptorSet.FromString(path.read_bytes()).file):
                return CompiledSchema(files)
        except DecodeError:
            pass
        raise ValueError(
            "the file is not a descriptor set; write one with protoc --include_imports -o FILE"
        )

    def prepare_chunk(self, chunk: RecordChunk) -> int:
        """Replace each payload with its JSON, in batches, until the chunk is large enough."""
        start = size = 0
        mean_bytes = sum(map(len, chunk.payloads)) // len(chunk.payloads) + 1
        batch_size = max_batch_size = min(MAX_BATCH_MESSAGES, BATCH_BYTES // mean_bytes + 1)
        while start < len(chunk.payloads) and size <= base.CHUNK_BYTES:
            messages = range(start, min(start + batch_size, len(chunk.payloads)))
            try:
                chunk.payloads[start : messages.stop] = self._convert_messages(chunk, messages)
            except RejectedError as error:
                if len(messages) > 1:  # Bisect to the invalid message.
                    batch_size = len(messages) // 2
                    continue
                chunk.fail_message(start, error.reason, str(error))
            size += sum(map(len, chunk.payloads[start : messages.stop]))
            start, batch_size = messages.stop, min(2 * batch_size, max_batch_size)
        chunk.truncate_records(start)
        return size

    def _convert_messages(self, chunk: RecordChunk, messages: range) -> list[bytes]:
        span = slice(messages.start, messages.stop)
        payloads, records = chunk.payloads[span], chunk.records[span]
        if sum(map(len, payloads)) > self.bounds.message_bytes:
            raise RejectedError(Reason.TOO_LARGE)
        if payloads[0] and not any(record.headers for record in records):
            frame, indexes, prefix_size = _parse_prefix(payloads[0])
            if all(map(bytes.startswith, payloads, repeat(payloads[0][:prefix_size]))):
                bodies = list(map(itemgetter(slice(prefix_size, None)), payloads))
                return self.get_schema(frame).convert_to_json(indexes, bodies)
        groups: dict[tuple[bytes, tuple[int, ...]], dict[int, bytes]] = defaultdict(dict)
        for index, (record, payload) in enumerate(zip(records, payloads, strict=True)):
            header = get_header(record, SCHEMA_HEADER)
            if payload or (header and record.value is not None):  # All defaults encode to nothing.
                frame, indexes, prefix_size = _parse_prefix(header or payload)
                groups[frame, indexes][index] = payload if header else payload[prefix_size:]
        for (frame, indexes), members in groups.items():
            texts = self.get_schema(frame).convert_to_json(indexes, list(members.values()))
            for index, text in zip(members, texts, strict=True):
                payloads[index] = text
        return payloads


def _parse_prefix(data: bytes) -> tuple[bytes, tuple[int, ...], int]:
    """Return the frame, the message indexes, and the size of both.

    The indexes are zigzag varints after their count. A count of zero means the first message.
    """
    size = FRAME_SIZES.get(data[0], 0)
    numbers: list[int] = []
    bits = shift = 0
    for offset, byte in enumerate(data[size : size + 64] if size else b"", size + 1):
        bits, shift = bits | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append(bits >> 1 ^ -(bits & 1))
            bits = shift = 0
            if len(numbers) == numbers[0] + 1:
                return data[:size], tuple(numbers[1:]) or (0,), offset
    raise RejectedError(
        Reason.MALFORMED, "the message has no Confluent schema id and message indexes"
    )
