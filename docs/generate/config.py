"""The config reference, from the settings' types and the docstring under each field."""

import ast
import inspect
from collections import Counter
from itertools import chain, pairwise
from pathlib import Path
from typing import get_args

from msgspec import NODEFAULT
from msgspec import inspect as types

from docs.generate.markdown import format_list, join_lines
from monitor.config import process
from monitor.config.root import Config
from monitor.config.scalars import BOUNDS, describe_type, list_member_types
from monitor.config.topics import Format
from monitor.config.types import Secret, Span
from monitor.model.detectors import DetectorName
from monitor.model.events import Kind

# Choices that another page explains.
LINKED_CHOICES = {
    frozenset(get_args(choices)): link
    for choices, link in (
        (DetectorName, "[detectors](../methods.md)"),
        (process.DetectorName, "[detectors](../process.md#detectors)"),
        (Format, "[formats](formats.md#messages)"),
        (Kind, "[kinds](../alerts.md#kinds)"),
    )
}


def generate_lines():
    return format_subsections(types.type_info(Config), "", {})


def read_field_docstrings(section_class):
    """Return the docstring under each field, including inherited ones that are not redefined."""
    docstrings = {}
    for base in reversed(section_class.__mro__):
        if base.__module__.startswith("monitor."):
            for field, following in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
                if isinstance(field, ast.AnnAssign):
                    is_documented = isinstance(following, ast.Expr)
                    docstrings[field.target.id] = (
                        join_lines(following.value.value) if is_documented else ""
                    )
    return docstrings


def find_sections(value_type):
    """Yield the section types that a value, or each item of it, may have."""
    for member in list_member_types(value_type):
        if isinstance(member, types.StructType):
            yield member
        elif isinstance(member, types.CollectionType):
            yield from find_sections(member.item_type)
        elif isinstance(member, types.DictType):
            yield from find_sections(member.value_type)


def format_default(field):
    value = field.default
    if value is NODEFAULT or value in (None, ()):
        return ""
    if isinstance(value, tuple):
        return f"[{', '.join(map(str, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    return str(value.get_value() if isinstance(value, Secret) else value)


def format_range(number_type):
    if number_type.ge is not None and number_type.le is not None:
        return f"{number_type.ge:g} to {number_type.le:g}"
    bounds = ((words, getattr(number_type, name)) for name, words in BOUNDS.items())
    return ", ".join(f"{words} {bound:g}" for words, bound in bounds if bound is not None)


def format_type(value_type, has_default=False):
    """Describe the type, but neither plain text nor what the default already shows."""
    match value_type:
        case types.LiteralType():
            return LINKED_CHOICES.get(frozenset(value_type.values)) or describe_type(value_type)
        case types.IntType() | types.FloatType():
            return format_range(value_type) or ("" if has_default else "number")
        case types.UnionType():
            names = [format_type(member) for member in list_member_types(value_type)]
            return ", or ".join(filter(None, names))
        case types.CustomType() if not has_default or value_type.cls in (Path, Secret, Span):
            return describe_type(value_type).removeprefix("a ")
        case types.CollectionType() if not has_default:
            item = format_type(value_type.item_type)
            return f"list of {item}" if item else "list"
        case types.DictType():
            item = format_type(value_type.value_type)
            return f"map to {item}" if item else "map"
        case types.BoolType() if not has_default:
            return "boolean"
    return ""


def describe_fields(section):
    """Yield the term and description of each field that is not a subsection."""
    docstrings = read_field_docstrings(section.cls)
    for field in section.fields:
        if not any(find_sections(field.type)):
            default = format_default(field)
            term = f"`{field.encode_name}: {default}`" if default else f"`{field.encode_name}`"
            notes = ("required" * field.required, format_type(field.type, bool(default)))
            if note := "; ".join(filter(None, notes)):
                term += f" ({note})"
            yield term, docstrings.get(field.name, "")


def format_subsections(section, prefix, documented_keys):
    docstrings = read_field_docstrings(section.cls)
    for field in section.fields:
        key = prefix + field.encode_name
        variants = list(find_sections(field.type))
        # The page's introduction covers `assets`, which only repeats other sections.
        if not variants or key == "assets":
            continue
        is_list = isinstance(field.type, types.CollectionType)
        introduction = f"{'A list. ' * is_list}{docstrings.get(field.name, '')}".strip()
        yield from ("", f"### `{key}`")
        if first_key := documented_keys.get(variants[0].cls):
            yield from ("", f"The same keys as `{first_key}`. {introduction}".strip())
            continue
        documented_keys[variants[0].cls] = key
        yield from ("", introduction) if introduction else ()
        yield from format_variants(variants)
        yield from format_subsections(variants[0], f"{key}.", documented_keys)


def format_variants(variants):
    """Yield the fields that most variants share, then each variant's own."""
    lists = [list(describe_fields(variant)) for variant in variants]
    counts = Counter(chain.from_iterable(lists))
    shared = [item for item, count in counts.items() if 2 * count > len(variants)]
    yield from format_list(shared)
    for variant, items in zip(variants, lists, strict=True):
        if variant.tag:
            yield from ("", f"With `{variant.tag_field}: {variant.tag}`:")
            yield from format_list(item for item in items if item not in shared)
