"""Converts parsed Protobuf messages to values that msgspec encodes as JSON.

It works a field at a time over many messages, so that every loop over messages runs in C.
"""

from collections.abc import Mapping, Sized
from itertools import chain, compress, islice, repeat
from operator import attrgetter, methodcaller
from typing import Any

import msgspec
import numpy as np
from google.protobuf import json_format, message_factory

from monitor.decode.envelopes import format_decimal
from monitor.decode.formats.protobuf_batch import MessageGroup
from monitor.decode.formats.protobuf_schema import DECIMAL_TYPE
from monitor.decode.reasons import Reason, RejectedError
from monitor.decode.tree import MAX_DEPTH, MAX_NODES
from monitor.model.times import SECOND


class MessageConverter:
    """Fields keep the schema's names. An unset field is omitted, and an implicit zero is 0."""

    def __init__(self, map_entries: Mapping[str, Any]) -> None:
        """`map_entries` has the entry descriptor of each map field, by the field's full name."""
        self._map_entries = map_entries
        self._struct_types: dict[str, type[msgspec.Struct]] = {}
        self._remaining_fields = 0

    def convert_batch(self, descriptor: Any, group: MessageGroup) -> list[Any]:
        """Raises RejectedError if the messages have over MAX_NODES fields in all."""
        self._remaining_fields = MAX_NODES
        return self._convert_messages(descriptor, group, 1)

    def _convert_messages(self, descriptor: Any, group: MessageGroup, depth: int) -> list[Any]:
        if not group.count:
            return []
        if depth > MAX_DEPTH:
            raise RejectedError(Reason.TOO_DEEP)
        name = descriptor.full_name
        if name == "google.protobuf.Timestamp":
            seconds, nanos = (self._get_column(field, group, depth) for field in descriptor.fields)
            return [
                whole * SECOND + part // 1000 for whole, part in zip(seconds, nanos, strict=True)
            ]
        if name == DECIMAL_TYPE:
            return [format_decimal(item.value or b"\0", item.scale) for item in group.messages]
        if descriptor.file.name == "google/protobuf/wrappers.proto":
            return self._get_column(descriptor.fields[0], group, depth)
        if name.startswith("google.protobuf."):
            return list(map(_convert_well_known, group.messages))
        self._reserve_fields(group.count * len(descriptor.fields))
        columns = [self._convert_field(field, group, depth) for field in descriptor.fields]
        if not columns:
            return [{}] * group.count
        return list(map(self._get_struct_type(descriptor), *columns))

    def _convert_field(self, field: Any, group: MessageGroup, depth: int) -> list[Any]:
        if field.is_repeated:
            return self._convert_repeated(field, group, depth)
        if not field.has_presence or _is_complete(group.get_merged_field(field), group.count):
            return self._get_column(field, group, depth)
        is_set = list(map(methodcaller("HasField", field.name), group.messages))
        subset = MessageGroup(
            sum(is_set), lambda: [*compress(group.messages, is_set)], group.merged
        )
        values = iter(self._get_column(field, subset, depth))
        return [next(values) if flag else msgspec.UNSET for flag in is_set]

    def _convert_repeated(self, field: Any, group: MessageGroup, depth: int) -> list[Any]:
        containers = list(map(attrgetter(field.name), group.messages))
        lengths = list(map(len, containers))
        self._reserve_fields(sum(lengths))
        items = MessageGroup(
            sum(lengths),
            # A slice copies a container in C; iterating over it calls into Python for each item.
            lambda: list(chain.from_iterable(container[:] for container in containers)),
            group.get_merged_field(field),
        )
        if not (entry := self._map_entries.get(field.full_name)):
            elements = iter(self._convert_values(field, items, depth + 1))
            return list(map(list, map(islice, repeat(elements), lengths)))
        key, value = entry.fields
        parse_entry = message_factory.GetMessageClass(entry).FromString
        merged = None if value.message_type else items.merged
        entries = MessageGroup(items.count, lambda: [*map(parse_entry, items.messages)], merged)
        keys, values = self._get_column(key, entries, depth), None
        if key.type == key.TYPE_STRING and _is_complete(entries.get_merged_field(key), items.count):
            values = _restore_defaults(items, keys, entries.get_merged_field(value), value)
        elif key.type == key.TYPE_BOOL:
            keys = list(map(str, keys))
        pairs = zip(keys, values or self._get_column(value, entries, depth + 1), strict=True)
        return list(map(dict, map(islice, repeat(pairs), lengths)))

    def _get_column(self, field: Any, group: MessageGroup, depth: int) -> list[Any]:
        """Return a singular field of each message, with its default where it is unset."""
        values = MessageGroup(
            group.count,
            lambda: list(map(attrgetter(field.name), group.messages)),
            group.get_merged_field(field),
        )
        return self._convert_values(field, values, depth)

    def _convert_values(self, field: Any, values: MessageGroup, depth: int) -> list[Any]:
        if field.message_type:
            return self._convert_messages(field.message_type, values, depth + 1)
        if field.enum_type:
            names = {number: item.name for number, item in field.enum_type.values_by_number.items()}
            return list(map(names.get, values.messages, values.messages))
        return values.merged[:] if _is_complete(values.merged, values.count) else values.messages

    def _get_struct_type(self, descriptor: Any) -> type[msgspec.Struct]:
        if descriptor.full_name not in self._struct_types:
            names = {f"field_{index}": field.name for index, field in enumerate(descriptor.fields)}
            struct_type = msgspec.defstruct("Message", list(names), rename=names, gc=False)
            self._struct_types[descriptor.full_name] = struct_type
        return self._struct_types[descriptor.full_name]

    def _reserve_fields(self, count: int) -> None:
        self._remaining_fields -= count
        if self._remaining_fields < 0:
            raise RejectedError(Reason.TOO_LARGE)


def _is_complete(column: Any, count: int) -> bool:
    """Return whether `column` has a scalar for each of `count` messages. Writers omit zeros."""
    return isinstance(column, Sized) and len(column) == count


def _restore_defaults(
    entries: MessageGroup, keys: list[str], column: Any, field: Any
) -> list[Any] | None:
    """Return a map's values with the zeros that Rust and C# omit, or None if that is not possible.

    An encoded entry without a value is its key and two bytes. A key that is long or not ASCII takes
    more, which the count reveals.
    """
    if column is None or len(column) == entries.count:
        return None
    entry_sizes, key_sizes = (
        np.fromiter(map(len, items), int) for items in (entries.messages, keys)
    )
    has_value = entry_sizes > key_sizes + 2
    if has_value.sum() != len(column):
        return None
    values = np.full(entries.count, field.default_value, object)
    values[has_value] = np.fromiter(column[:], object)
    return list(values.tolist())


def _convert_well_known(message: Any) -> Any:
    try:
        return json_format.MessageToDict(message)
    except (json_format.Error, TypeError, ValueError):  # Such as an Any of an unknown type.
        return None
