"""Validates a YAML node tree against the settings' types, so each error has a line and a key."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect as types
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from monitor.config.root import Config, convert_section, merge_settings
from monitor.config.scalars import (
    describe_type,
    list_member_types,
    match_choice,
    parse_scalar,
    suggest_name,
)
from monitor.config.secrets import Secrets, UnavailableError
from monitor.config.tag_map import TagMap

MAX_VALUE_COUNT = 200_000  # Limits the expansion of YAML aliases.
YAML_TAG = "tag:yaml.org,2002:"
KEY_PATTERN = re.compile(r"[\w.-]{1,40}")
# Omits the key, which may include a secret if the space after the colon is missing.
MALFORMED_KEY_MESSAGE = "unknown key; write `key: value`, with a plain space between"

Pairs = dict[str, tuple[Node, Node]]


class ConfigNodeError(Exception):
    def __init__(self, node: Node, key: str, problem: str, is_unavailable: bool = False) -> None:
        super().__init__(f"{key}: {problem}" if key else problem)
        self.line, self.is_unavailable = node.start_mark.line + 1, is_unavailable


class ConfigReader:
    """Converts YAML nodes to validated builtins. `unused` sections may have unavailable secrets."""

    def __init__(self, directory: Path, unused: Collection[str] = ()) -> None:
        self._directory, self._unused = directory, unused
        self._secrets = Secrets(directory)
        self._value_count = 0

    def read_node(self, node: Node, value_type: types.Type, key: str = "", base: Any = None) -> Any:
        """`base` holds the top-level settings that an asset's override is merged into."""
        self._count_value(node, key)
        if not node.tag.startswith(YAML_TAG):
            raise ConfigNodeError(
                node, key, "starts with !, which YAML takes as a tag; put it in quotes"
            )
        is_nullable = isinstance(value_type, types.UnionType) and value_type.includes_none
        if is_nullable and node.tag == f"{YAML_TAG}null" and node.value:
            return None
        choices = list_member_types(value_type)
        if sections := [member for member in choices if isinstance(member, types.StructType)]:
            return self._read_section(node, sections, key, base)
        scalars = [member for member in choices if not isinstance(member, types.CollectionType)]
        for member in choices:
            if isinstance(member, types.DictType):
                return self._read_map(node, member, key, base)
            if isinstance(member, types.CollectionType) and (
                isinstance(node, SequenceNode) or not scalars
            ):
                return self._read_list(node, member, key)
        return self._read_scalar(node, scalars, key, is_nullable)

    def _count_value(self, node: Node, key: str) -> None:
        self._value_count += 1
        if self._value_count > MAX_VALUE_COUNT:
            raise ConfigNodeError(
                node, key, f"over {MAX_VALUE_COUNT:,} values; use globs under assets"
            )

    @contextmanager
    def _locate_errors(self, node: Node, key: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, OverflowError, msgspec.ValidationError) as error:
            problem = self._secrets.redact_message(str(error))
            raise ConfigNodeError(node, key, problem, isinstance(error, UnavailableError)) from None

    def _read_scalar(
        self, node: Node, value_types: list[types.Type], key: str, is_nullable: bool
    ) -> Any:
        expected = describe_type(value_types[0])
        if not isinstance(node, ScalarNode):
            is_flow_mapping = isinstance(node, MappingNode) and node.flow_style
            hint = "; put text that starts with { in quotes" if is_flow_mapping else ""
            raise ConfigNodeError(node, key, f"must be {expected}, not a list or section{hint}")
        if _is_empty(node):
            raise ConfigNodeError(node, key, f"has no value; give it {expected}, or remove the key")
        with self._locate_errors(node, key):
            text = self._secrets.expand_placeholders(node.value)
            if is_nullable and node.value and not text:
                return None
            if isinstance(value_types[0], types.CustomType) and value_types[0].cls is TagMap:
                text = str(self._directory / Path(text).expanduser())
            for value_type in value_types if len(value_types) > 1 else ():
                with suppress(ValueError):
                    return parse_scalar(text, value_type, self._directory)
            return parse_scalar(text, value_types[0], self._directory)

    def _read_list(self, node: Node, value_type: types.CollectionType, key: str) -> list[Any]:
        """Treat a single item as a list of one."""
        if not isinstance(node, SequenceNode):
            return [] if _is_empty(node) else [self.read_node(node, value_type.item_type, key)]
        return [
            self.read_node(member, value_type.item_type, f"{key}[{index}]")
            for index, member in enumerate(node.value)
        ]

    def _read_map(
        self, node: Node, value_type: types.DictType, key: str, base: Any
    ) -> dict[Any, Any]:
        inherited = base if key == "assets" else None
        data = {}
        for name, (key_node, value) in self._read_pairs(node, key, "name").items():
            if ":" in name and _is_empty(value):
                raise ConfigNodeError(key_node, key, MALFORMED_KEY_MESSAGE)
            path = _join_key(key, name)
            entry = self.read_node(value, value_type.value_type, path, inherited)
            data[self.read_node(key_node, value_type.key_type, path)] = entry
        return data

    def _read_section(
        self, node: Node, value_types: list[types.StructType], key: str, base: Any
    ) -> dict[str, Any]:
        pairs = self._read_pairs(
            node, key, value_types[0].tag_field or next(iter(_get_fields(value_types[0])), "name")
        )
        value_type = self._select_variant(node, value_types, pairs, key)
        fields = _get_fields(value_type)
        data: dict[str, Any] = (
            {value_type.tag_field: value_type.tag} if value_type.tag_field else {}
        )
        for name, (key_node, _) in pairs.items():
            if name not in fields and name not in data:
                raise _create_unknown_key_error(key_node, key, value_type)
        base = {name: value for name, value in (base or {}).items() if name in fields}
        for name, field in fields.items():
            if name in pairs:
                inherited = data if name == "assets" else base.get(name)
                self._read_field(data, pairs[name][1], field, _join_key(key, name), inherited)
            elif field.required and name not in base:
                raise ConfigNodeError(
                    node, key, f"{name} is missing; add it, as {describe_type(field.type)}"
                )
        if key:
            with self._locate_errors(node, key):
                convert_section(merge_settings(base, data), value_type.cls)
        return data

    def _read_field(
        self, data: dict[str, Any], node: Node, field: types.Field, key: str, base: Any
    ) -> None:
        try:
            data[field.encode_name] = self.read_node(node, field.type, key, base)
        except ConfigNodeError as error:
            if not (error.is_unavailable and key in self._unused):
                raise

    def _select_variant(
        self, node: Node, value_types: list[types.StructType], pairs: Pairs, key: str
    ) -> types.StructType:
        field = value_types[0].tag_field
        by_tag = {value_type.tag: value_type for value_type in value_types}
        if field is None:
            return value_types[0]
        if field not in pairs:
            choices = ", ".join(map(str, by_tag))
            raise ConfigNodeError(node, key, f"{field} is missing; add one of {choices}")
        tag = pairs[field][1]
        with self._locate_errors(tag, _join_key(key, field)):
            return by_tag[
                match_choice(self.read_node(tag, types.StrType(), _join_key(key, field)), by_tag)
            ]

    def _read_pairs(self, node: Node, key: str, example: str) -> Pairs:
        """Return a mapping's key and value nodes, including those merged by `<<`."""
        if _is_empty(node):
            return {}
        if not isinstance(node, MappingNode):
            problem = (
                f"must hold keys, each written like `{example}: ...` with a space after the colon"
            )
            raise ConfigNodeError(node, key or "the config", problem)
        explicit: Pairs = {}
        merged: Pairs = {}
        for key_node, value in node.value:
            self._count_value(key_node, key)
            if not isinstance(key_node, ScalarNode):
                raise ConfigNodeError(key_node, key, "a key must be a plain name; put it in quotes")
            if key_node.tag == f"{YAML_TAG}merge":
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    merged = self._read_pairs(source, key, example) | merged
            elif key_node.value in explicit:
                first_line = explicit[key_node.value][0].start_mark.line + 1
                displayed_key = (
                    _join_key(key, key_node.value) if KEY_PATTERN.fullmatch(key_node.value) else key
                )
                raise ConfigNodeError(
                    key_node,
                    displayed_key,
                    f"is already set on line {first_line}; keep one of them",
                )
            else:
                explicit[key_node.value] = key_node, value
        return merged | explicit


def _is_empty(node: Node) -> bool:
    return node.tag == f"{YAML_TAG}null"


def _get_fields(value_type: types.StructType) -> dict[str, types.Field]:
    return {field.encode_name: field for field in value_type.fields}


def _join_key(key: str, name: str) -> str:
    return f"{key}.{name}" if key else name


def _create_unknown_key_error(
    key_node: Node, key: str, value_type: types.StructType
) -> ConfigNodeError:
    name = key_node.value
    if not KEY_PATTERN.fullmatch(name):
        return ConfigNodeError(key_node, key, MALFORMED_KEY_MESSAGE)
    parents = [
        path.removesuffix(name).rstrip(".")
        for path in _find_key_paths(name, types.type_info(Config))
    ]
    hint = suggest_name(name, _get_fields(value_type))
    if parents and not (hint and len(parents) > 1):
        locations = " or ".join(
            f"under {parent}" if parent else "at the top level" for parent in parents[:3]
        )
        hint = f"{hint} Or move it {locations}" if hint else f"it belongs {locations}"
    hint = hint or f"the keys here are {', '.join(_get_fields(value_type))}"
    return ConfigNodeError(key_node, _join_key(key, name), f"unknown key; {hint}")


def _find_key_paths(name: str, value_type: types.Type, key: str = "") -> dict[str, None]:
    """Return each config path, outside `assets`, that ends in the key `name`."""
    paths: dict[str, None] = {}
    for member in list_member_types(value_type):
        if isinstance(member, types.CollectionType):
            paths |= _find_key_paths(name, member.item_type, key)
        for field in member.fields if isinstance(member, types.StructType) else ():
            path = _join_key(key, field.encode_name)
            paths |= {path: None} if field.encode_name == name else {}
            paths |= _find_key_paths(name, field.type, path)
    return paths
