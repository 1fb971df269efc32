"""Compiles Avro schemas into the tables that the scanner follows."""

import json
from typing import Any

import fastavro
import numpy as np

from monitor.decode.envelopes import DEBEZIUM_LOCAL_TIMES, VARIABLE_SCALE_DECIMAL
from monitor.decode.tree import HEAD
from monitor.model.arrays import Ints

# A type is a row: its code, then its first member and their count, or its scale and fixed size.
NULL_TYPE, BOOLEAN, LONG, LOCAL, SINGLE, DOUBLE, BYTES, DECIMAL, VARIABLE_DECIMAL = range(9)
ENUM, RECORD, LIST, MAP, UNION = range(9, 14)
PRIMITIVES = {
    "null": NULL_TYPE,
    "boolean": BOOLEAN,
    "int": LONG,
    "long": LONG,
    "float": SINGLE,
    "double": DOUBLE,
    "bytes": BYTES,
    "string": BYTES,
    "fixed": BYTES,
}
VARIABLE_SIZE = -1
MAX_SCALE = 79
LOGICAL_TYPE = "monitor.logicalType"


class AvroSchemaTable:
    def __init__(self) -> None:
        self._types: list[tuple[int, int, int]] = []
        self._members: list[tuple[int, int, int]] = []  # A type, and the span of a name.
        self._names = bytearray(HEAD)
        self._arrays: tuple[bytes, Ints, Ints] | None = None

    def add_schema(self, texts: list[str]) -> int:
        """Return the type of the last schema, which may refer to the others. Raises ValueError."""
        named: dict[str, Any] = {}
        self._arrays = None
        try:
            documents = (json.loads(text, object_hook=_relax_schema) for text in texts)
            parsed = [fastavro.parse_schema(document, named) for document in documents]
            return self._compile_type(parsed[-1], named, {})
        except Exception as error:  # fastavro raises many types for a malformed schema.
            raise ValueError(f"{type(error).__name__}: {error}") from None

    def get_arrays(self) -> tuple[bytes, Ints, Ints]:
        """Return the text that the members' names point into, the types and the members."""
        if self._arrays is None:
            types, members = (
                np.array(rows, np.int64).reshape(-1, 3) for rows in (self._types, self._members)
            )
            self._arrays = bytes(self._names), types, members
        return self._arrays

    def _compile_type(self, schema: Any, named: dict[str, Any], compiled: dict[str, int]) -> int:
        if isinstance(schema, str):
            if schema in compiled:
                return compiled[schema]
            schema = named.get(schema, {"type": schema})
        index = len(self._types)
        self._types.append((NULL_TYPE, 0, 0))
        if isinstance(schema, dict):
            if schema["type"] in ("record", "enum", "fixed"):
                compiled[schema["name"]] = index
            if scalar := _compile_scalar(schema):
                self._types[index] = scalar
                return index
        code, members = _get_members(schema)
        rows = [
            (self._compile_type(member, named, compiled), *self._add_name(name))
            for name, member in members
        ]
        self._types[index] = code, len(self._members), len(rows)
        self._members += rows
        return index

    def _add_name(self, name: str) -> tuple[int, int]:
        start = len(self._names)
        self._names += name.encode()
        return start, len(self._names)


def _relax_schema(attributes: dict[str, Any]) -> dict[str, Any]:
    """Hide defaults and logical types from fastavro's validation.

    Neither affects the encoding, and Confluent's registry accepts invalid ones.
    """
    attributes.pop("default", None)
    if "logicalType" in attributes:
        attributes[LOGICAL_TYPE] = attributes.pop("logicalType")
    return attributes


def _compile_scalar(schema: dict[str, Any]) -> tuple[int, int, int] | None:
    if schema.get("name") == VARIABLE_SCALE_DECIMAL and schema["type"] == "record":
        is_standard = [field["type"] for field in schema["fields"]] == ["int", "bytes"]
        return (VARIABLE_DECIMAL, 0, VARIABLE_SIZE) if is_standard else None
    if schema["type"] not in PRIMITIVES:
        return None
    code, logical_type = PRIMITIVES[schema["type"]], str(schema.get(LOGICAL_TYPE))
    size = min(max(int(schema["size"]), 0), 2**31) if schema["type"] == "fixed" else VARIABLE_SIZE
    if code == BYTES and logical_type == "decimal":
        scale, precision = schema.get("scale", 0), schema.get("precision")
        # The specification has a reader ignore an invalid logical type.
        if isinstance(precision, int) and scale in range(min(precision, MAX_SCALE) + 1):
            return DECIMAL, int(scale), size
    is_local = (
        logical_type.startswith("local-timestamp")
        or schema.get("connect.name") in DEBEZIUM_LOCAL_TIMES
    )
    return LOCAL if code == LONG and is_local else code, 0, size


def _get_members(schema: Any) -> tuple[int, list[tuple[str, Any]]]:
    if isinstance(schema, list):
        return UNION, [("", branch) for branch in schema]
    match schema["type"]:
        case "enum":
            return ENUM, [(symbol, "null") for symbol in schema["symbols"]]
        case "array":
            return LIST, [("", schema["items"])]
        case "map":
            return MAP, [("", schema["values"])]
    return RECORD, [(field["name"], field["type"]) for field in schema["fields"]]
