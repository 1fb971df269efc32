"""Groups of identical machines that are compared with each other."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from monitor.config.globs import matches_glob
from monitor.config.types import Section

MIN_MEMBERS = 3
Name = Annotated[str, Meta(min_length=1, max_length=200)]


class PeerSettings(Section, frozen=True):
    name: Name
    assets: Name | Annotated[tuple[Name, ...], Meta(min_length=1)]
    """Globs for the members. An asset joins only one group."""
    channels: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=64)]
    """Exact names. An alert names the first that is faulty."""

    def __post_init__(self) -> None:
        if len(set(self.channels)) < len(self.channels):
            raise ValueError(f"peer group {self.name!r} has a duplicate in channels")

    def has_member(self, asset: str) -> bool:
        patterns = (self.assets,) if isinstance(self.assets, str) else self.assets
        return any(matches_glob(asset, pattern) for pattern in patterns)


def find_peer_group(groups: Sequence[PeerSettings], asset: str) -> PeerSettings | None:
    return next((group for group in groups if group.has_member(asset)), None)
