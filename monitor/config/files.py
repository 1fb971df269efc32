"""How files are read. Whatever is unset is inferred from the file."""

from typing import Literal

from monitor.config.topics import Fields, check_name_pattern
from monitor.config.types import Duration, Section, Zone, check_positive

# The text formats that need nothing from a record but its value.
DumpFormat = Literal[
    "json",
    "telegraf-json",
    "kepware",
    "opc-ua",
    "senml",
    "connect",
    "influx",
    "sparkplug-json",
    "sitewise",
]


class FileSettings(Section, frozen=True):
    encoding: str = "utf-8-sig"
    """For text without a byte order mark, such as `cp1252`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where `1,234` is ambiguous."""
    time_column: str | None = None
    time_format: str | None = None
    """`day-first`, `month-first`, `s`, `ms`, `us`, `ns`, `spreadsheet`, or a strftime pattern."""
    zone: Zone = Zone("UTC")
    """For times without an offset."""
    period: Duration | None = None
    """Between the rows of a file without times. Unset, it is 1s."""
    sort: bool | None = None
    """Unset, several files and long, reversed or shuffled ones are sorted by time."""
    asset_column: str | None = None
    channel_column: str | None = None
    value_column: str | None = None
    quality_column: str | None = None
    good_quality: tuple[str, ...] = ()
    """Needed if the codes are only 0 and 1, because systems disagree on which is good."""
    sheet: str | None = None
    """Unset, every sheet with a time column is read."""
    path_pattern: str | None = None
    """A regular expression for each file's path, with the groups `asset` or `channel`."""
    format: DumpFormat | None = None
    """For a dump of a topic, with one message per line."""
    fields: Fields = Fields()
    """For a dump of a topic."""
    exclude: tuple[str, ...] = ()
    """Globs for columns to omit."""
    labels: tuple[str, ...] = (
        "label",
        "labels",
        "anomaly",
        "is_anomaly",
        "changepoint",
        "attack",
        "att_flag",
        "class",
    )
    """Columns that hold labels, not readings."""

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(
                f"{self.encoding!r} is not a text encoding; use one such as cp1252 or utf-16"
            ) from None
        check_positive("period", self.period)
        if self.path_pattern:
            check_name_pattern("path_pattern", self.path_pattern)
        keywords = ("day-first", "month-first", "s", "ms", "us", "ns", "spreadsheet")
        if self.time_format not in (*keywords, None) and "%" not in (self.time_format or ""):
            raise ValueError(
                f"{self.time_format!r} is not a time format; use {', '.join(keywords)}"
                " or a pattern such as %d.%m.%Y %H:%M:%S"
            )
