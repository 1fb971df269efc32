"""Builds a descriptor pool from a registry's Protobuf descriptors."""

import importlib
import re
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from typing import Any

from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

from monitor.decode.reasons import Reason, RejectedError

# A registry lists no references to these files. In order of their dependencies.
WELL_KNOWN_FILES = (
    *("any", "descriptor", "duration", "empty", "field_mask", "source_context", "struct"),
    *("timestamp", "type", "api", "wrappers"),
)
DECIMAL_FILE, DECIMAL_TYPE = "confluent/type/decimal.proto", "confluent.type.Decimal"
# The registry omits these too. They hold no readings, so their types are read as wire types.
UNAVAILABLE_FILE = re.compile("confluent/|google/type/")
UNAVAILABLE_TYPE = re.compile(r"\.?(confluent\.(?!type\.Decimal)|google\.type\.)")
UNAVAILABLE_ENUM = re.compile(r"\.(Month|DayOfWeek|CalendarPeriod)$")


class ProtobufSchema:
    def __init__(self, files: Sequence[Any]) -> None:
        """`files` are FileDescriptorProtos, the message's last. Raises ValueError."""
        self._pool, self._file = descriptor_pool.DescriptorPool(), files[-1]
        self._entry_types: dict[str, str] = {}  # By the full name of each map field.
        builtin = set()
        for name in WELL_KNOWN_FILES:
            descriptor = importlib.import_module(f"google.protobuf.{name}_pb2").DESCRIPTOR
            builtin.add(self._pool.AddSerializedFile(descriptor.serialized_pb).name)
        self._pool.Add(_build_decimal_file())
        try:
            for file in files:
                if file.name not in builtin and not UNAVAILABLE_FILE.match(file.name):
                    self._pool.Add(self._adapt_file(file))
            entry_types = self._entry_types.items()
            self.map_entries = {
                field: self._pool.FindMessageTypeByName(name) for field, name in entry_types
            }
        except TypeError as error:
            raise ValueError(str(error)) from None

    def find_descriptor(self, indexes: Sequence[int]) -> Any:
        """`indexes` lead from the file through its nested messages."""
        names, messages = [self._file.package], self._file.message_type
        for index in indexes:
            # Source text has no entry types, and the indexes count messages as it lists them.
            declared = [message for message in messages if not message.options.map_entry]
            if not 0 <= index < len(declared):
                raise RejectedError(Reason.MALFORMED, "the schema has no type at the message index")
            names, messages = [*names, declared[index].name], declared[index].nested_type
        return self._pool.FindMessageTypeByName(".".join(filter(None, names)))

    def _adapt_file(self, original: Any) -> Any:
        file = deepcopy(original)
        public = [file.dependency[i] for i in file.public_dependency if i < len(file.dependency)]
        dependencies = [name for name in file.dependency if not UNAVAILABLE_FILE.match(name)]
        file.dependency[:] = [*dependencies, DECIMAL_FILE]
        file.public_dependency[:] = [
            dependencies.index(name) for name in public if name in dependencies
        ]
        for member in ("weak_dependency", "service", "extension"):
            file.ClearField(member)
        for name, message in _walk_messages(file.package, file.message_type):
            entries = {item.name for item in message.nested_type if item.options.map_entry}
            if message.options.map_entry and [field.number for field in message.field] != [1, 2]:
                raise ValueError(f"{name} is not a valid map entry")
            message.options.ClearField("map_entry")
            for field in message.field:
                entry_name = field.type_name.rpartition(".")[2]
                if entry_name in entries and field.label == field.LABEL_REPEATED:
                    # As a list of encoded entries, a map keeps its order and needs no hashing.
                    self._entry_types[f"{name}.{field.name}"] = f"{name}.{entry_name}"
                    field.type = field.TYPE_BYTES
                    field.ClearField("type_name")
                if UNAVAILABLE_TYPE.match(field.type_name):
                    is_enum = UNAVAILABLE_ENUM.search(field.type_name)
                    field.type = field.TYPE_INT32 if is_enum else field.TYPE_BYTES
                    field.ClearField("type_name")
        return file


def _walk_messages(scope: str, messages: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    for message in messages:
        name = f"{scope}.{message.name}".lstrip(".")
        yield name, message
        yield from _walk_messages(name, message.nested_type)


def _build_decimal_file() -> Any:
    file = FileDescriptorProto(name=DECIMAL_FILE, package="confluent.type", syntax="proto3")
    file.message_type.add(name="Decimal").field.extend(
        FieldDescriptorProto(name=name, number=number, type=kind, label="LABEL_OPTIONAL")
        for name, number, kind in (("value", 1, "TYPE_BYTES"), ("scale", 3, "TYPE_INT32"))
    )
    return file
