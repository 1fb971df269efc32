"""Stream time is whole microseconds since the Unix epoch."""

from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MAX_TIME = 84_006 * DAY  # The year 2200. A valid time is from 0 up to this; others are `bad_time`.
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_datetime(time: int) -> datetime:
    return EPOCH + timedelta(microseconds=time)


def from_datetime(timestamp: datetime) -> int:
    return (timestamp - EPOCH) // timedelta(microseconds=1)


def format_time(time: int) -> str:
    """Format a stream time in UTC, to the second."""
    return f"{to_datetime(int(time)):%Y-%m-%d %H:%M:%S}"
