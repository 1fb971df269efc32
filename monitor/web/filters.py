"""Selects assets and alerts by the query parameters that the page and the API share."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from typing import get_args

from monitor.config.globs import matches_glob
from monitor.config.names import get_natural_sort_key
from monitor.model.alerts import AlertRecord
from monitor.model.errors import InputError
from monitor.model.events import Kind, Resolution
from monitor.model.times import from_datetime, to_datetime
from monitor.model.worklist import WorklistEntry

PARAMETERS = ("asset", "channel", "kind", "status", "since", "until")
KINDS: tuple[str, ...] = get_args(Kind)
STATUSES: tuple[str, ...] = ("firing", "resolved", *get_args(Resolution))
MAX_PATTERN_LENGTH = 1024
LABEL_PREFIX = "label."  # As in `?label.area=north`.

Labels = Mapping[str, Mapping[str, str]]  # By asset, and then by name.


class LabelFilter:
    """Selects the assets whose labels each match a name or a glob."""

    def __init__(self, query: Mapping[str, str], labels: Labels) -> None:
        self.parameters = {
            key: value for key, value in query.items() if key.startswith(LABEL_PREFIX) and value
        }
        self._labels = labels

    def matches_asset(self, asset: str) -> bool:
        labels = self._labels.get(asset, {})
        return all(
            (value := labels.get(key.removeprefix(LABEL_PREFIX))) is not None
            and matches_glob(value, pattern)
            for key, pattern in self.parameters.items()
        )

    def select_entries(self, entries: Sequence[WorklistEntry]) -> Sequence[WorklistEntry]:
        if not self.parameters:
            return entries
        assets = set(filter(self.matches_asset, {entry.asset for entry in entries}))
        return [entry for entry in entries if entry.asset in assets]

    def select_records(self, records: Sequence[AlertRecord]) -> Sequence[AlertRecord]:
        if not self.parameters:
            return records
        assets = set(filter(self.matches_asset, self._labels))
        return [record for record in records if record.alert.asset in assets]

    def list_choices(self, assets: Iterable[str]) -> dict[str, list[str]]:
        """Return the values that `assets` have, and the selected ones, by parameter."""
        choices = defaultdict(set, {key: {value} for key, value in self.parameters.items()})
        for asset in assets:
            for name, value in self._labels.get(asset, {}).items():
                choices[LABEL_PREFIX + name].add(value)
        return {key: sorted(choices[key], key=get_natural_sort_key) for key in sorted(choices)}


@dataclass(frozen=True, slots=True)
class AlertFilter:
    """An empty field matches every alert."""

    asset: str = ""  # A name or a glob.
    channel: str = ""
    kind: str = ""
    status: str = ""
    since: int | None = None
    until: int | None = None

    @classmethod
    def from_query(cls, query: Mapping[str, str]) -> "AlertFilter":
        """Raise InputError for an invalid value. Other parameters are ignored."""
        since, until = (_parse_time(name, query.get(name, "")) for name in ("since", "until"))
        if since is not None and until is not None and since > until:
            raise InputError("since is later than until")
        asset, channel = query.get("asset", ""), query.get("channel", "")
        if max(len(asset), len(channel)) > MAX_PATTERN_LENGTH:
            raise InputError(f"asset and channel take at most {MAX_PATTERN_LENGTH} characters")
        kind = _parse_choice("kind", query.get("kind", ""), KINDS)
        status = _parse_choice("status", query.get("status", ""), STATUSES)
        return cls(asset, channel, kind, status, since, until)

    def select_records(self, records: Sequence[AlertRecord]) -> Sequence[AlertRecord]:
        """Make one pass per field that is set, and match each distinct name only once."""
        if self.kind:
            records = [record for record in records if record.alert.kind == self.kind]
        if self.asset:
            matches_asset = cache(partial(matches_glob, pattern=self.asset))
            records = [record for record in records if matches_asset(record.alert.asset)]
        if self.since is not None:
            since = to_datetime(self.since)
            records = [
                record for record in records if not record.resolved or record.resolved.time >= since
            ]
        if self.until is not None:
            until = to_datetime(self.until)
            records = [record for record in records if record.alert.since <= until]
        if self.status:
            records = [record for record in records if self.status in get_statuses(record)]
        if self.channel:
            matches_channel = cache(partial(matches_glob, pattern=self.channel))
            records = [record for record in records if any(map(matches_channel, record.channels))]
        return records


def get_statuses(record: AlertRecord) -> tuple[str, ...]:
    return ("resolved", record.resolved.resolution or "") if record.resolved else ("firing",)


def _parse_choice(name: str, text: str, choices: tuple[str, ...]) -> str:
    if (choice := text.strip().lower()) and choice not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}")
    return choice


def _parse_time(name: str, text: str) -> int | None:
    if not text:
        return None
    try:
        # An unescaped + before the offset arrives as a space.
        head, _, tail = text.strip().rpartition(" ")
        time = datetime.fromisoformat(f"{head}+{tail}" if ":" in head else text.strip())
        return from_datetime(time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        raise InputError(f"{name} must be an ISO 8601 time, such as 2030-01-31T18:00:00Z") from None
