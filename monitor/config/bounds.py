"""Input size limits, which bound the cost of excessive input."""

from typing import Annotated

from msgspec import Meta

from monitor.config.types import Section

Count = Annotated[int, Meta(ge=1)]


class Bounds(Section, frozen=True):
    message_bytes: Count = 8 * 2**20
    """Also applies after decompression."""
    name_length: Count = 512
    """In characters."""
    assets: Count = 10_000
    """Per process. A further one replaces an asset that has no rows or is silent, or else is
    rejected."""
    channels_per_asset: Count = 4096
    """At most 32,768 apply. A further one replaces a silent channel, or else is rejected."""
