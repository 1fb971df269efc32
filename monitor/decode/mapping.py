"""A compiled field mapping: the role of each path in a message, and how readings are named."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from monitor.config.topics import split_template, to_tuple
from monitor.decode.presets import Preset
from monitor.decode.reasons import Reason, RejectedError
from monitor.model.readings import DEFAULT_ASSET

# A path is its keys, each after KEY_SEPARATOR. An array index is a key after INDEX_PREFIX.
KEY_SEPARATOR, INDEX_PREFIX = "\x1f", "\x1e"
KEY_CHARACTER = f"[^{KEY_SEPARATOR}{INDEX_PREFIX}]"

# Each field that a reading looks up has a slot, from 0 on. A number in an UNMAPPED field is
# counted as rejected, and one in a METADATA field is not.
TIME, QUALITY = 0, 1
VALUE, UNMAPPED, METADATA = -1, -2, -3
CACHED_PATHS = 1024

FieldLookup = Callable[[str], str | None]


class PathRole(NamedTuple):
    slot: int
    rank: int = 0  # Among the fields of one slot in one container, the lowest rank wins.
    scope_depth: int = 0  # How many levels above its container the field applies.


def compile_path(path: str, *, is_value: bool = False) -> re.Pattern[str]:
    """Compile each step with a wildcard to a group. A dot also matches a dot inside a key.

    After a wildcard that holds only for values: `*.Status` is no quality in the key `Pump.Status`.
    """
    expression, may_split_key = "", False
    for step in path.split("."):
        if "*" not in step:
            separator = f"{KEY_SEPARATOR}{INDEX_PREFIX}?"
            expression += (f"(?:{separator}|\\.)" if may_split_key else separator) + re.escape(step)
        elif step == "**":
            expression += f"{KEY_SEPARATOR}([^{INDEX_PREFIX}]+)"
        else:
            pattern = f"{KEY_CHARACTER}*".join(map(re.escape, step.split("*")))
            expression += f"{KEY_SEPARATOR}({pattern})"
        may_split_key = is_value or "*" not in step
    return re.compile(expression)


def format_path(path: str) -> str:
    return path[1:].replace(KEY_SEPARATOR, ".").replace(INDEX_PREFIX, "")


class FieldMapping:
    def __init__(self, preset: Preset, name_length: int) -> None:
        fields = preset.fields
        self.max_length = 2 * name_length + 256  # A path or a tag may hold both names, and more.
        self.good = fields.good or "auto"
        self._channels = list(map(split_template, to_tuple(fields.channel)))
        self._assets = list(map(split_template, to_tuple(fields.asset)))
        self._default_asset = fields.default_asset or DEFAULT_ASSET
        self._pattern = re.compile(fields.pattern, re.DOTALL) if fields.pattern else None
        self._has_explicit_values = preset.has_explicit_values

        templates = self._assets + self._channels
        naming = [name for parts in templates for name in parts[1::2] if not _is_path_field(name)]
        used = [*naming, *(fields.only or {}), *preset.extra_fields]
        # A path has one role, so a field that an alias in use also covers shares its slot.
        alias_of = {path: name for name in used for path in preset.aliases.get(name, ())}
        distinct = dict.fromkeys(alias_of.get(name, name) for name in used)
        slots = {name: slot for slot, name in enumerate(distinct, QUALITY + 1)}
        self.slots = {name: slots[alias_of.get(name, name)] for name in used}
        self.slot_count = QUALITY + 1 + len(slots)
        self.naming_slots = slice(
            QUALITY + 1, max(map(self.slots.__getitem__, naming), default=0) + 1
        )
        self.filters = {
            self.slots[name]: re.compile(text) for name, text in (fields.only or {}).items()
        }

        rules = [(TIME, path) for path in to_tuple(fields.time)]
        rules += [(QUALITY, path) for path in to_tuple(fields.quality)]
        rules += [
            (slots[name], path) for name in slots for path in preset.aliases.get(name, (name,))
        ]
        rules += [(METADATA, path) for path in preset.metadata]
        rules += [(VALUE, path) for path in to_tuple(fields.value)]
        self.has_wildcard = any("*" in path for path in to_tuple(fields.value))
        self.record_fields = [rule for rule in rules if rule[1][:1] == "$" and rule[1] != "$record"]
        self._rules = [
            (slot, compile_path(path, is_value=slot == VALUE))
            for slot, path in rules
            if path[:1] != "$"
        ]
        self.get_path_fields = lru_cache(CACHED_PATHS)(self._get_path_fields)

    def get_role(self, path: str) -> PathRole:
        if role := self._match_rules(path):
            return role
        ancestor, _, key = path.rpartition(KEY_SEPARATOR)
        while ancestor:
            if role := self._match_rules(ancestor):
                # An array of scalars is one `text` reading, so its elements are counted already.
                is_unmapped = role.slot == VALUE and not key.startswith(INDEX_PREFIX)
                return PathRole(UNMAPPED if is_unmapped else METADATA)
            ancestor = ancestor.rpartition(KEY_SEPARATOR)[0]
        return PathRole(METADATA if self._has_explicit_values else UNMAPPED)

    def build_names(self, get_field: FieldLookup) -> tuple[str, str]:
        """Return the asset and the channel, which is empty if the message names none."""
        channel = next(_fill_templates(self._channels, get_field), "")
        if len(channel) > self.max_length:
            raise RejectedError(Reason.NAME_TOO_LONG)
        match = self._pattern.fullmatch(channel) if self._pattern else None
        groups = match.groupdict() if match else {}
        asset = groups.get("asset") or next(_fill_templates(self._assets, get_field), None)
        return asset or self._default_asset, groups.get("channel") or channel

    def _match_rules(self, path: str) -> PathRole | None:
        for rank, (slot, pattern) in enumerate(self._rules):
            if match := pattern.fullmatch(path):
                fixed_suffix = path[match.end(pattern.groups) :] if pattern.groups else path
                return PathRole(slot, rank, fixed_suffix.count(KEY_SEPARATOR) - 1)
        return None

    def _get_path_fields(self, path: str) -> dict[str, str]:
        """Return `$path`, each wildcard's match (`$1`, `$2`...), and all of those as `$field`."""
        role = self._match_rules(path)
        match = self._rules[role.rank][1].fullmatch(path) if role else None
        parts = [part.replace(KEY_SEPARATOR, ".") for part in match.groups()] if match else []
        return build_path_fields(path, parts)


def build_path_fields(path: str, parts: list[str]) -> dict[str, str]:
    numbered = {f"${number}": part for number, part in enumerate(parts, 1)}
    return {"$path": format_path(path), "$field": ".".join(parts), **numbered}


def _is_path_field(name: str) -> bool:
    return name in ("$field", "$path") or (name[:1] == "$" and name[1:].isdigit())


def _fill_templates(templates: list[list[str]], get_field: FieldLookup) -> Iterator[str]:
    """Yield each template whose fields are all present."""
    for template in templates:
        parts = template.copy()
        parts[1::2] = [get_field(name) or "" for name in template[1::2]]
        if all(parts[1::2]):
            yield "".join(parts)
