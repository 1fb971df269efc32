"""Which channels are monitored, and how they group into assets."""

import math
import re
from collections.abc import Iterable

from msgspec import field

from monitor.config.globs import GlobSet, matches_channel
from monitor.config.tag_map import RoleName, TagMap
from monitor.config.types import Section, Span


def check_regex(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None


class Group(Section, frozen=True):
    match: str
    """A regular expression for the whole of `asset/channel`."""
    asset: str
    """The new names. `\\1` or `\\g<name>` inserts a group."""
    channel: str | None = None
    """The new names. `\\1` or `\\g<name>` inserts a group."""

    def __post_init__(self) -> None:
        pattern = check_regex(self.match)
        try:
            for template in (self.asset, self.channel or ""):
                pattern.sub(template, "")
        except (re.error, IndexError) as error:
            raise ValueError(f"{error}; use only the groups that `match` has") from None


class ChannelLimits(Section, frozen=True):
    min: float = -math.inf
    max: float = math.inf
    max_flat: Span | None = None
    """How long the value may stay unchanged. Unset, it is learned."""

    def __post_init__(self) -> None:
        if not self.min < self.max:
            raise ValueError(f"min ({self.min:g}) must be below max ({self.max:g})")


class ChannelSettings(Section, frozen=True):
    include: tuple[str, ...] = ()
    """If set, only these are monitored."""
    exclude: tuple[str, ...] = ()
    """Overrides `include`."""
    group: tuple[Group, ...] = ()
    """Moves channels between assets, after `include` and `exclude`."""
    sentinels: tuple[float, ...] = ()
    """Values that mean a missing reading."""
    roles: dict[str, RoleName] = field(default_factory=dict)
    """By glob. Unset, they are inferred."""
    limits: dict[str, ChannelLimits] = field(default_factory=dict)
    """Fixed limits, by glob."""
    map: TagMap | None = None
    """A CSV file of tags. Overrides `group`."""

    def get_units(self) -> dict[tuple[str, str], str]:
        return self.map.units if self.map else {}

    def get_role(self, asset: str, channel: str) -> str | None:
        """Return the role from `roles` or else from `map`, or None if it is to be inferred."""
        for pattern, role in self.roles.items():
            if matches_channel(asset, channel, pattern):
                return role
        return self.map.roles.get((asset, channel)) if self.map else None

    def find_excluded(self, asset: str, channels: Iterable[str]) -> list[str]:
        """Return the monitored channels that `include` and `exclude` no longer select."""
        # The globs see a channel's name before `group` moves it, so `include` cannot be checked.
        include = GlobSet(() if self.group or self.map else self.include)
        exclude = GlobSet(self.exclude)
        return [
            name
            for name in (channels if include or exclude else ())
            if exclude.find_matches(name, f"{asset}/{name}")
            or (include and not include.find_matches(name, f"{asset}/{name}"))
        ]
