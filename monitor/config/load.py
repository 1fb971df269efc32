"""Reads a config file. Each error is one line with the location, the key and the remedy."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

import msgspec.inspect
import yaml

from monitor.config.document import ConfigNodeError, ConfigReader
from monitor.config.root import AnySection, Config, build_config, convert_section
from monitor.config.scalars import list_member_types, parse_scalar
from monitor.model.errors import InputError
from monitor.model.text import escape_control_characters

MAX_CONFIG_BYTES = 2 * 2**20
NO_BREAK_SPACE = re.compile(rb"^[ -]*+([\w.-]++:)?\xc2\xa0", re.MULTILINE)
# Keyed by a pattern in PyYAML's message, which is not shown because it may quote a secret.
SYNTAX_ERRORS = {
    r"character '\\t'": "a tab; indent with spaces",
    "character '`'": "a backtick; remove the code fence, or put the value in quotes",
    "cannot start any token|alias|anchor|tag|alphabetic|chomping": (
        "a value starts with a character that YAML reserves; put the value in quotes"
    ),
    "escape": "a backslash inside double quotes; use single quotes",
    "quoted scalar": "a quotation mark that is never closed; close it",
    "single document": "a second document; remove the --- line",
    "flow": "a malformed [...] or {...}; close it, and put each ${...} inside it in quotes",
    "mapping values": "an unexpected colon; check the indentation, or put the value in quotes",
    "expected ':'": "no key; write `key: value`, with a plain space after the colon",
    "": "inconsistent indentation; align the line with its sibling keys",
}


def load_config(path: Path | None, unused: Collection[str] = ()) -> Config:
    """An `unused` section is validated, but keeps its defaults if a secret is unavailable."""
    if path is None:
        return Config()
    try:
        root = _parse_yaml(path)
        if root is None:
            return Config()
        reader = ConfigReader(path.absolute().parent, unused)
        return build_config(reader.read_node(root, msgspec.inspect.type_info(Config)))
    except ConfigNodeError as error:
        problem = f"{path}:{error.line}: {error}"
    except yaml.MarkedYAMLError as error:
        problem = f"{path}:{_describe_syntax_error(error)}"
    except yaml.YAMLError:
        problem = (
            f"{path}: the file is not UTF-8 text, or contains control characters; save it as UTF-8"
        )
    except RecursionError:
        problem = f"{path}: the YAML is nested too deeply, or has a recursive merge; flatten it"
    except msgspec.ValidationError as error:
        problem = f"{path}: {error}"
    except OSError as error:
        problem = f"{path}: {error.strerror}; give the path of a YAML config"
    raise InputError(escape_control_characters(problem))


def apply_overrides(section: AnySection, overrides: Mapping[str, str]) -> AnySection:
    """Return `section` with command-line values applied; `time_format` is `--time-format`."""
    for field in msgspec.structs.fields(section):
        if field.name in overrides:
            value_type = list_member_types(msgspec.inspect.type_info(field.type))[0]
            try:
                data = {field.name: parse_scalar(overrides[field.name], value_type, Path())}
                value = getattr(convert_section(data, type(section)), field.name)
            except (ValueError, OverflowError, msgspec.ValidationError) as error:
                raise InputError(f"--{field.name.replace('_', '-')}: {error}") from None
            section = msgspec.structs.replace(section, **{field.name: value})
    return section


def _parse_yaml(path: Path) -> yaml.Node | None:
    with path.open("rb") as file:
        data = file.read(MAX_CONFIG_BYTES + 1)
    if len(data) > MAX_CONFIG_BYTES:
        raise InputError(f"{path}: over {MAX_CONFIG_BYTES:,} bytes; give the path of a YAML config")
    if match := NO_BREAK_SPACE.search(data):
        line = data.count(b"\n", 0, match.end()) + 1
        raise InputError(f"{path}:{line}: a no-break space, as from a web page; type a plain one")
    root: yaml.Node | None = yaml.compose(data, yaml.SafeLoader)
    return root


def _describe_syntax_error(error: yaml.MarkedYAMLError) -> str:
    message = f"{error.context} {error.problem}"
    cause = next(cause for phrase, cause in SYNTAX_ERRORS.items() if re.search(phrase, message))
    is_unterminated = re.search("quoted scalar|flow|simple key", error.context or "")
    mark = error.context_mark if is_unterminated else error.problem_mark
    return f"{mark.line + 1 if mark else 1}: not valid YAML: {cause}"
