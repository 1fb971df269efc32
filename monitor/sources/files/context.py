"""The settings, counters and notes of one pass over a recording."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from monitor.config.bounds import Bounds
from monitor.config.files import FileSettings
from monitor.config.globs import matches_glob
from monitor.config.names import normalize_unicode
from monitor.decode.roles import normalize_name
from monitor.model.arrays import Ints
from monitor.model.text import format_count, format_list
from monitor.model.times import MINUTE, format_time

MAX_REASON_COUNT = 50
SPARE_COLUMNS = 100


@dataclass(slots=True)
class ReadStatistics:
    progress: float = 0.0  # From 0 to 1.
    source: str = ""  # The file or sheet that is being read.
    source_count: int = 1
    reading_count: int = 0
    assets: dict[str, None] = field(default_factory=dict)  # Ordered sets.
    channels: dict[str, None] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    merged_names: dict[str, None] = field(default_factory=dict)
    exclusion_reasons: dict[str, str] = field(default_factory=dict)  # By column or tag.
    skipped_sources: dict[str, str] = field(default_factory=dict)  # The reason, by file or sheet.
    missing_counts: Counter[str] = field(default_factory=Counter)  # By reason.
    skipped_row_counts: Counter[str] = field(default_factory=Counter)  # By reason.
    time_origin: int | None = None  # The time assumed for the start of a file without dates.
    _first_skipped_rows: dict[str, str] = field(default_factory=dict)
    _started_sources: set[str] = field(default_factory=set)
    _has_step_back: bool = False

    def update_progress(self, fraction: float) -> None:
        """`fraction` is that of the current source."""
        self._started_sources.add(self.source)
        self.progress = (len(self._started_sources) - 1 + fraction) / self.source_count

    def add_note(self, text: str) -> None:
        self.notes[text] = None

    def count_missing(self, reason: str, count: int) -> None:
        if count:
            is_listed = reason in self.missing_counts or len(self.missing_counts) < MAX_REASON_COUNT
            self.missing_counts[reason if is_listed else "other text"] += count

    def count_skipped_rows(self, reason: str, count: int, example: str) -> None:
        self.skipped_row_counts[reason] += count
        location = f" in {self.source}" if self.source_count > 1 else ""
        self._first_skipped_rows.setdefault(reason, example + location)

    def check_order(self, previous_times: Ints, times: Ints) -> None:
        """Add a note on the first step back of over a minute. Newest-first times are negated."""
        if not self._has_step_back and len(rows := np.flatnonzero(previous_times - times > MINUTE)):
            self._has_step_back = True
            earlier, later = sorted((abs(previous_times[rows[0]]), abs(times[rows[0]])))
            self.add_note(
                f"time goes back from {format_time(later)} to {format_time(earlier)} UTC; if that"
                " is the end of summer time, pass --zone, and if the rows are out of order,"
                " set files.sort"
            )

    def format_totals(self) -> str:
        return (
            f"read {format_count(self.reading_count, 'reading')}"
            f" of {format_count(len(self.assets), 'asset')},"
            f" {format_count(len(self.channels), 'channel')}: {format_list(self.channels)}"
        )

    def format_notes(self) -> Iterator[str]:
        yield from self.notes
        if self.merged_names:
            yield f"merged names that differ only in Unicode form: {format_list(self.merged_names)}"
        for prefix, reasons in (
            ("excluded, ", self.exclusion_reasons),
            ("skipped, ", self.skipped_sources),
        ):
            for reason in dict.fromkeys(reasons.values()):
                names = [name for name in reasons if reasons[name] == reason]
                yield f"{prefix}{reason}: {format_list(names)}"
        if self.missing_counts:
            counts = [
                f"{reason} ({count:,})" for reason, count in self.missing_counts.most_common()
            ]
            total = format_count(self.missing_counts.total(), "missing value")
            yield f"{total}: {format_list(counts)}"
        for reason, count in self.skipped_row_counts.items():
            example = self._first_skipped_rows[reason]
            yield f"skipped {format_count(count, 'row')} {reason}, first {example}"


@dataclass(frozen=True, slots=True)
class ReadContext:
    settings: FileSettings
    bounds: Bounds
    label: str | None  # A column of labels that is read as a channel.
    statistics: ReadStatistics
    _spellings: dict[str, str] = field(default_factory=dict)  # By NFKC form.

    @property
    def max_columns(self) -> int:
        return 2 * self.bounds.channels_per_asset + SPARE_COLUMNS  # With a quality each.

    def resolve_spelling(self, name: str) -> str:
        """Return the first spelling seen of the names that are equal in NFKC.

        The NFKC form itself would no longer match a topic's or a config's name, such as `m³/h`.
        """
        spelling = self._spellings.setdefault(normalize_unicode(name), name)
        if spelling != name:
            self.statistics.merged_names[f"{name} as {spelling}"] = None
        return spelling

    def get_exclusion_reason(self, name: str) -> str | None:
        if any(matches_glob(name, pattern) for pattern in self.settings.exclude):
            return "by option"
        is_label = normalize_name(name) in map(normalize_name, self.settings.labels)
        return "as labels (files.labels)" if is_label else None
