"""The base class and value types of config sections."""

import re
from zoneinfo import ZoneInfo, available_timezones

from msgspec import Struct

from monitor.model.times import SECOND

UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
MAX_DURATION_SECONDS = 100 * 365 * 86400
DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|s|min|m|h|d)")


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A part of the config. The docstring under each field is its entry in the reference."""


class Duration:
    """A length of time with its unit, such as `250ms`, `30s`, `10m`, `2h` or `1d`."""

    def __init__(self, text: object) -> None:
        match = DURATION.fullmatch(str(text).strip())
        if not match:
            raise ValueError(f"{text!r} is not a duration; write it like 250ms, 30s, 10m, 2h or 1d")
        self.text = match[0]
        self.seconds = float(match[1]) * UNIT_SECONDS[match[2]]
        if self.seconds > MAX_DURATION_SECONDS:
            raise ValueError(f"{self.text} is too long; keep it under 100 years")
        self.microseconds = round(self.seconds * SECOND)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Duration) and self.microseconds == other.microseconds

    def __hash__(self) -> int:
        return self.microseconds

    def __repr__(self) -> str:
        return self.text


def check_positive(key: str, duration: Duration | None) -> None:
    if duration and not duration.microseconds:
        raise ValueError(f"{key} must be longer than zero")


class Span:
    """A number of rows, such as `120`, or a duration, such as `2m`."""

    def __init__(self, value: object) -> None:
        text = str(value).strip()
        self.length: Duration | int = Duration(text) if DURATION.fullmatch(text) else 0
        if re.fullmatch(r"[0-9]{1,9}", text):
            self.length = int(text)
        if not getattr(self.length, "microseconds", self.length):
            raise ValueError(
                f"{text!r} is not a span; write rows, like 120, or a duration, like 2m"
            )

    def to_rows(self, period: int) -> int:
        if isinstance(self.length, int):
            return self.length
        return max(1, round(self.length.microseconds / period))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Span) and self.length == other.length

    def __hash__(self) -> int:
        return hash(self.length)

    def __repr__(self) -> str:
        return repr(self.length)


class Secret:
    """A string that is masked in `str` and `repr`."""

    def __init__(self, text: object) -> None:
        self._text = str(text)

    def get_value(self) -> str:
        return self._text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __repr__(self) -> str:
        return "<secret>"


class Zone:
    """A time zone's IANA name, such as `Europe/Berlin` or `UTC`."""

    def __init__(self, name: object) -> None:
        self.name = str(name)
        try:
            self.info = ZoneInfo(self.name)
        except (KeyError, ValueError, OSError):
            suffix = f"/{self.name}".lower().replace(" ", "_")
            similar = sorted(
                zone for zone in available_timezones() if f"/{zone}".lower().endswith(suffix)
            )
            hint = (
                f"did you mean {similar[0]}?" if similar else "use an IANA name like Europe/Berlin"
            )
            raise ValueError(f"{name!r} is not a time zone; {hint}") from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Zone) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name
