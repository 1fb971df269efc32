"""Parses many Protobuf messages in a few library calls, with no Python object for each value.

Protobuf merges concatenated messages. Parsed with a schema in which every scalar is repeated and
every message is singular, a whole batch therefore becomes one list of values for each field.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError


@dataclass
class MessageGroup:
    """The messages at one path of a batch. Their Python objects are created on first use."""

    count: int
    load_messages: Callable[[], list[Any]]
    merged: Any = None  # All of them as one columnar message, if that is usable.

    @cached_property
    def messages(self) -> list[Any]:
        return self.load_messages()

    def get_merged_field(self, field: Any) -> Any:
        return getattr(self.merged, f"field_{field.number}", None)


class BatchParser:
    def __init__(self, descriptor: Any, map_entries: Mapping[str, Any]) -> None:
        file = FileDescriptorProto(name=f"batch/{descriptor.full_name}/")
        file.package = f"sensor_monitor_batch.{descriptor.full_name}"
        file.dependency.append(descriptor.file.name)
        item = {"name": "items", "number": 1, "label": "LABEL_REPEATED"}
        file.message_type.add(name="Encoded").field.add(**item, type="TYPE_BYTES")
        file.message_type.add(name="Parsed").field.add(**item, type_name=f".{descriptor.full_name}")
        self.descriptor = descriptor
        self._encoded_class, self._parsed_class = _add_classes(descriptor.file.pool, file, 2)
        columnar_file = _build_columnar_file(descriptor, map_entries)
        (self._columnar_class,) = _add_classes(descriptor_pool.DescriptorPool(), columnar_file, 1)

    def parse_batch(self, bodies: list[bytes]) -> MessageGroup:
        """Raises DecodeError if any of `bodies` is invalid."""
        data = self._encoded_class(items=bodies).SerializeToString()
        parsed = self._parsed_class.FromString(data)
        merged = None
        # A singular field that occurs twice would misalign the columns. Parsing drops the repeat.
        if len(parsed.SerializePartialToString()) == len(data):
            with suppress(DecodeError):  # A field of the wrong wire type, which `parsed` ignores.
                merged = self._columnar_class.FromString(b"".join(bodies))
        return MessageGroup(len(bodies), lambda: parsed.items[:], merged)


def _add_classes(pool: Any, file: Any, count: int) -> list[Any]:
    """Add `file` to `pool`, and return the classes of its first `count` messages."""
    types = pool.AddSerializedFile(file.SerializeToString()).message_types_by_name
    return [message_factory.GetMessageClass(types[item.name]) for item in file.message_type[:count]]


def _build_columnar_file(root: Any, map_entries: Mapping[str, Any]) -> Any:
    """Enums and groups are omitted, so they are read from the parsed messages."""
    file = FileDescriptorProto(name="columnar.proto", syntax="proto3")
    descriptors, indexes = [root], {root.full_name: 0}
    for index, descriptor in enumerate(descriptors):
        fields = file.message_type.add(name=f"Message{index}").field
        for field in descriptor.fields:
            identity = {"name": f"field_{field.number}", "number": field.number}
            child = map_entries.get(field.full_name, field.message_type)
            if child and field.type != field.TYPE_GROUP:
                target = indexes.setdefault(child.full_name, len(descriptors))
                if target == len(descriptors):
                    descriptors.append(child)
                fields.add(**identity, label="LABEL_OPTIONAL", type_name=f".Message{target}")
            elif field.type not in (field.TYPE_ENUM, field.TYPE_GROUP):
                fields.add(**identity, label="LABEL_REPEATED", type=field.type)
    return file
