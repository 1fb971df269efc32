"""How readings become rows."""

from msgspec import field

from monitor.config.globs import matches_glob
from monitor.config.types import Duration, Section, check_positive


class GridSettings(Section, frozen=True):
    period: Duration | None = None
    """Unset, it follows the fastest quarter of the channels, also after a lasting change, but is at
    least that of a pinned recording."""
    lateness: Duration | None = None
    """How long an incomplete row waits, up to 10,000 rows. Unset, 15s within 5 to 500 rows, or
    longer for a gateway that uploads late or in bursts."""
    hold: Duration | None = None
    """For all channels, or by glob."""
    holds: dict[str, Duration] = field(default_factory=dict)
    """For all channels, or by glob."""
    silence: Duration | None = None
    """Replaces the inferred silence timeouts, but is at least the hold."""
    retire: Duration | None = None
    """Removes a channel that is silent this long while others report. Unset, only a channel with
    under 100 readings and 1,000 rows expires, within a day."""

    def __post_init__(self) -> None:
        check_positive("period", self.period)

    def get_hold(self, channel: str) -> Duration | None:
        for pattern, hold in self.holds.items():
            if matches_glob(channel, pattern):
                return hold
        return self.hold
