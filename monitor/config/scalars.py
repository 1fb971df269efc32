"""Parses a scalar by its field's type, so that `no` or `0123` can remain a string."""

import math
import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from msgspec import inspect as types

from monitor.config.tag_map import TagMap

BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


def parse_scalar(text: str, value_type: types.Type, directory: Path) -> Any:
    """Return a builtin value or raise ValueError. Only a custom type's error quotes `text`."""
    match value_type:
        case types.BoolType() if text.lower() in BOOLEANS:
            return BOOLEANS[text.lower()]
        case types.IntType() | types.FloatType():
            return _parse_number(text, value_type)
        case types.LiteralType():
            return match_choice(text, value_type.values)
        case types.StrType() if not value_type.pattern or re.search(value_type.pattern, text):
            return text
        case types.CustomType() if value_type.cls is Path:
            return str(resolve_path(text, directory))
        case types.CustomType():
            value_type.cls(text)
            return text
    raise ValueError(f"must be {describe_type(value_type)}")


def match_choice(text: str, choices: Iterable[Any]) -> Any:
    by_text = {str(choice).lower(): choice for choice in choices}
    if text.lower() in by_text:
        return by_text[text.lower()]
    hint = suggest_name(text, map(str, by_text.values()))
    raise ValueError(f"must be {_format_choices(by_text.values())}" + (f"; {hint}" if hint else ""))


def suggest_name(name: str, known: Iterable[str]) -> str:
    by_case = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name.lower(), by_case, 1, 0.65)
    return f"did you mean {by_case[matches[0]]}?" if matches else ""


def describe_type(value_type: types.Type) -> str:
    """Describe the type for an error message or the reference."""
    match value_type:
        case types.BoolType():
            return "true or false"
        case types.IntType() | types.FloatType():
            limits = [(words, getattr(value_type, name)) for name, words in BOUNDS.items()]
            within = " and ".join(
                f"{words} {limit:,.10g}" for words, limit in limits if limit is not None
            )
            noun = "a whole number" if isinstance(value_type, types.IntType) else "a number"
            return f"{noun}, {within}" if within else noun
        case types.LiteralType():
            return _format_choices(value_type.values)
        case types.StrType():
            return f"text that matches {value_type.pattern}" if value_type.pattern else "text"
        case types.CustomType() if value_type.cls is TagMap:
            return "a path"
        case types.CustomType():
            return f"a {value_type.cls.__name__.lower()}"
        case types.CollectionType() if isinstance(value_type.item_type, types.StrType):
            return "a list of text"
        case types.CollectionType():
            return f"a list, each {describe_type(value_type.item_type)}"
        case types.DictType():
            return f"a map of names, each to {describe_type(value_type.value_type)}"
        case types.UnionType():
            return ", or ".join(dict.fromkeys(map(describe_type, list_member_types(value_type))))
    return "a section"


def list_member_types(value_type: types.Type) -> list[types.Type]:
    """Return the members of a union, or the type itself, without NoneType."""
    members = value_type.types if isinstance(value_type, types.UnionType) else (value_type,)
    return [member for member in members if not isinstance(member, types.NoneType)]


def _format_choices(choices: Iterable[Any]) -> str:
    *others, last = (
        repr(choice) if re.fullmatch(r"\W", str(choice)) else str(choice) for choice in choices
    )
    return f"{', '.join(others)} or {last}" if others else last


def _parse_number(text: str, value_type: types.IntType | types.FloatType) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    is_integer = isinstance(value_type, types.IntType)
    is_in_range = all(
        getattr(number, f"__{name}__")(limit)
        for name in BOUNDS
        if (limit := getattr(value_type, name)) is not None
    )
    if not (is_in_range and math.isfinite(number)) or (is_integer and not number.is_integer()):
        hint = "; write it with a decimal point and no commas" if "," in text else ""
        raise ValueError(f"must be {describe_type(value_type)}{hint}")
    return int(number) if is_integer else number


def resolve_path(text: str, directory: Path) -> Path:
    try:
        return directory / Path(text).expanduser()
    except RuntimeError:
        raise ValueError("names an unknown user's home; write the path in full") from None
