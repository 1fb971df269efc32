"""The format and fields of each topic."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from monitor.config.channels import check_regex
from monitor.config.security import Tls
from monitor.config.types import Secret, Section, Zone

Format = Literal[
    "json",
    "telegraf-json",
    "kepware",
    "umh-classic",
    "umh-core",
    "opc-ua",
    "senml",
    "connect",
    "influx",
    "sparkplug",
    "sparkplug-json",
    "sitewise",
    "avro",
    "protobuf",
]
SCHEMA_FORMATS = ("avro", "protobuf")
Choices = str | tuple[str, ...]

TOPIC_NAME = re.compile(r"[a-zA-Z0-9._-]{1,249}")
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
RECORD_FIELDS = r"key|topic|header\..+"


def to_tuple(choices: Choices | None) -> tuple[str, ...]:
    return (choices,) if isinstance(choices, str) else choices or ()


def split_template(template: str) -> list[str]:
    """Return literal text and fields, alternating. A template with no braces is one field."""
    return PLACEHOLDER.split(template) if "{" in template else ["", template, ""]


def check_topic_name(name: str) -> None:
    if not TOPIC_NAME.fullmatch(name):
        raise ValueError(
            f"{name!r} is not a valid topic name; Kafka allows letters, digits and ._-"
        )


def check_name_pattern(key: str, pattern: str) -> None:
    if not {"asset", "channel"} & set(check_regex(pattern).groupindex):
        raise ValueError(f"{key} needs a group (?P<asset>...) or (?P<channel>...)")


class Fields(Section, frozen=True):
    """The paths of the fields in a message. Each key given here replaces the format's own."""

    value: Choices | None = None
    """Paths."""
    channel: Choices | None = None
    """Paths or templates. Setting `asset` disables the format's `pattern`."""
    asset: Choices | None = None
    """Paths or templates. Setting `asset` disables the format's `pattern`."""
    default_asset: str | None = None
    """For a reading that names none."""
    pattern: str | None = None
    """A regular expression that splits the channel into the groups `asset` and `channel`."""
    time: Choices | None = None
    """Paths. `$record` is the Kafka record's time."""
    quality: Choices | None = None
    """Paths. A reading with none is good."""
    good: Literal["auto", "opc-ua"] | tuple[str, ...] | None = None
    """`auto` accepts `true`, 1, 192 to 255, `Good...`, `OK...` and a good `0x` status; `opc-ua`
    reads numbers as status codes. A list holds case-insensitive globs."""
    only: dict[str, str] | None = None
    """Regular expressions by path. A message whose field exists and does not match is skipped,
    uncounted."""

    def __post_init__(self) -> None:
        for expression in (self.only or {}).values():
            check_regex(expression)
        if self.pattern:
            check_name_pattern("pattern", self.pattern)
        _check_paths(to_tuple(self.value))
        _check_paths(to_tuple(self.time), f"{RECORD_FIELDS}|record")
        _check_paths([*to_tuple(self.quality), *(self.only or {})], RECORD_FIELDS)
        for template in to_tuple(self.channel) + to_tuple(self.asset):
            parts = split_template(template)
            if re.search("[{}]", "".join(parts[::2])):
                raise ValueError(f"{template!r} has a stray brace; write it like {{tags.unit}}")
            _check_paths(parts[1::2], f"{RECORD_FIELDS}|field|path|[1-9]")


def _check_paths(paths: Iterable[str], special: str = "(?!)") -> None:
    for path in paths:
        if path.startswith("$") and not re.fullmatch(special, path[1:]):
            raise ValueError(f"{path!r} is unknown here; write a path like values.flow")
        if "[]" in path or "[*]" in path:
            raise ValueError(f"{path!r}: arrays are traversed implicitly; remove the brackets")


class SchemaRegistry(Section, frozen=True):
    url: str
    username: str | None = None
    password: Secret | None = None
    tls: Tls | None = None

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("url must start with http:// or https:// and a host")
        if "@" in parts.netloc:
            raise ValueError("url must contain no credentials; use username and password")


class Topic(Section, frozen=True):
    name: str
    format: Format = "json"
    fields: Fields = Fields()
    """Each key replaces the format's own."""
    envelope: Literal["connect", "confluent", "gzip"] | None = None
    """Removed first. `confluent` is a schema id before JSON; `connect` also unwraps a message in a
    string or bytes."""
    time_unit: Literal["auto", "s", "ms", "us", "ns"] = "auto"
    time_format: str | None = None
    """A `strptime` pattern."""
    zone: Zone | None = None
    """For times without an offset. Unset, it is UTC."""
    registry: SchemaRegistry | None = None
    """A Confluent-compatible schema registry."""
    schema_file: Path | None = None
    """In place of a registry: an Avro schema, or a Protobuf descriptor set (`protoc
    --include_imports -o`)."""

    def __post_init__(self) -> None:
        check_topic_name(self.name)
        sources = (self.registry is not None) + (self.schema_file is not None)
        if self.format in SCHEMA_FORMATS and sources != 1:
            raise ValueError(f"format {self.format} needs either registry or schema_file")
        if self.format not in SCHEMA_FORMATS and sources:
            raise ValueError("registry and schema_file need `format: avro` or `format: protobuf`")
        if self.envelope and self.format in (*SCHEMA_FORMATS, "connect"):
            raise ValueError(f"format {self.format} has an envelope of its own; remove `envelope`")
        if self.format.startswith("sparkplug") and self.fields != Fields():
            raise ValueError("Sparkplug has no fields to map; rename with channels.group")
