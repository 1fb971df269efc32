"""Infers the role of each column: by the settings, then by its name, then by its contents."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice

import polars as pl

from monitor.decode.roles import ID_NAME, Role, find_by_role, has_role, normalize_name
from monitor.decode.times import NO_TIME
from monitor.model.errors import InputError
from monitor.model.text import format_list
from monitor.sources.files import columns, quality
from monitor.sources.files.columns import count_runs, is_empty, is_numeric, is_row_number
from monitor.sources.files.context import ReadContext
from monitor.sources.files.series_keys import TIME, find_key_columns, sample_series_edges
from monitor.sources.files.timeline import Timeline, find_time_columns
from monitor.sources.files.zones import find_zone_column

MAX_CODE_COLUMNS = 16
MIN_TAG_COUNT = 3


@dataclass(slots=True)
class Layout:
    timeline: Timeline | None = None
    asset_columns: list[str] = field(default_factory=list)
    channel_columns: list[str] = field(default_factory=list)  # Empty in a wide table.
    # In a long table these are alternatives, one for each data type.
    value_columns: list[str] = field(default_factory=list)
    # Each with the value columns that it applies to.
    qualities: list[tuple[slice, quality.QualityColumn]] = field(default_factory=list)


class LayoutInferrer:
    def __init__(
        self,
        sample: pl.DataFrame,
        read_frames: Callable[[], Iterator[pl.DataFrame]],
        context: ReadContext,
    ) -> None:
        """`sample` is the first frame, and `read_frames` reads the whole table again."""
        self._sample, self._read_frames, self._context = sample, read_frames, context
        self._unassigned, self._layout = sample.columns, Layout()

    def infer_layout(self) -> Layout:
        """The label column, if any, is the last channel, whatever role it appears to have."""
        layout, settings = self._layout, self._context.settings
        labels = self._take_configured(self._context.label)
        for name in self._unassigned:
            if reason := self._context.get_exclusion_reason(name):
                self._exclude_columns([name], reason)
        layout.asset_columns = self._take_configured(settings.asset_column)
        layout.channel_columns = self._take_configured(settings.channel_column)
        layout.value_columns = self._take_configured(settings.value_column)
        qualities = self._take_configured(settings.quality_column)
        self._assign_time()
        if not layout.asset_columns:
            layout.asset_columns = self._take_columns(self._find_identifiers(Role.ASSET)[:1])
        is_named = self._find_columns(Role.VALUE) and self._find_identifiers(Role.CHANNEL)
        has_keys = layout.timeline or layout.channel_columns or is_named
        likely_qualities, likely_labels = self._assign_keys() if has_keys else ([], [])
        if layout.timeline:
            layout.timeline.unused_labels = [
                name for name in likely_labels if name in self._unassigned
            ]
        if not layout.channel_columns:
            self._assign_wide_columns(qualities)
        elif labels:
            raise InputError("labels need a wide file, with a column for each channel")
        else:
            values = self._sample[layout.value_columns[0]]
            self._add_quality(qualities or likely_qualities, slice(None), values)
            self._exclude_columns(self._unassigned, "beside the value column")
        layout.value_columns += labels
        return layout

    def _assign_time(self) -> None:
        names, others = self._take_configured(self._context.settings.time_column), list[str]()
        if not names:
            names, others = find_time_columns(self._sample[:, self._unassigned])
        if not self._take_columns(names):
            return
        timeline = Timeline(names, self._sample, self._read_frames, self._context)
        for name in self._find_columns(Role.TIME_PARTS, Role.MILLISECONDS):
            self._take_columns([name] if timeline.add_part(self._sample, name) else [])
        if zone_name := find_zone_column(self._sample, self._unassigned, names[-1]):
            if timeline.add_zone_column(self._sample, zone_name):
                self._take_columns([zone_name])
            else:
                others.append(zone_name)
        others = [name for name in others if name in self._unassigned]
        self._exclude_columns(others + self._find_columns(Role.TIME_PARTS), "as extra time columns")
        # Totals and repeated headers must not influence the roles.
        timed = self._sample.with_columns(pl.Series(TIME, timeline.sample_times))
        self._sample, self._layout.timeline = timed.filter(timed[TIME] != NO_TIME), timeline
        if self._sample.is_empty():
            raise InputError(f"the time column {names[0]!r} is empty; see --time-column")

    def _assign_keys(self) -> tuple[list[str], list[str]]:
        """Decide between long and wide, and assign the asset and channel columns.

        Returns the columns that may hold a long table's quality, and those that rarely change.
        """
        sample, layout = self._sample, self._layout
        values = layout.value_columns or self._find_columns(Role.VALUE)
        # Without a value column, an integer column called `signal` or `point` is a sensor.
        tags = self._find_identifiers(Role.CHANNEL, Role.CHANNEL_HINT, needs_id_name=not values)
        tags = layout.channel_columns or tags[:1]
        qualities = self._find_columns(Role.QUALITY, Role.QUALITY_HINT, Role.CONFIDENCE)
        names = [name for name in self._unassigned if name not in (*qualities, *tags)]
        numeric = dict.fromkeys(name for name in names if is_numeric(sample[name]))
        reserved = values or find_by_role(names, Role.VALUE_HINT)[:1]
        others = [name for name in names if name not in reserved]
        texts = [name for name in others if name not in numeric and not is_empty(sample[name])]
        all_codes = (name for name in others if name in numeric and columns.is_code(sample[name]))
        labels = [*texts, *islice(all_codes, MAX_CODE_COLUMNS)]
        qualities += [name for name in labels if quality.is_mostly_good(sample[name])]
        labels = [name for name in labels if name not in qualities]
        codes = [name for name in labels if name in numeric and not ID_NAME.search(name)]
        texts = [name for name in labels if name not in codes]

        sensors = (
            name
            for name in numeric
            if name not in labels + qualities and not is_row_number(sample[name])
        )
        is_narrow = bool(reserved) or len([*islice(sensors, 2)]) <= 1
        keys, key_sample = self._find_keys([*layout.asset_columns, *tags], texts, codes, is_narrow)
        measurements = [name for name in numeric if name not in (*keys, *qualities)]
        if values and not (tags or keys) and set(measurements) <= set(values):
            self._check_tags(self._find_columns(Role.CHANNEL, Role.CHANNEL_HINT)[:1])
            names = [name for name in texts if not has_role(name, Role.ATTRIBUTE)]
            keys = names if len(names) == 1 else []
        if not (tags and values):
            values = self._find_values(reserved, measurements, tags, keys, key_sample)
        if values:
            keys.sort(key=lambda name: -key_sample[name].n_unique())  # Tags outnumber machines.
            self._assign_long_keys([*tags, *keys], values, key_sample)
        else:
            keys = self._assign_wide_keys(tags, keys)
            self._check_unused_labels([] if keys else labels, measurements)
        for name in keys:
            role = "channel" if name in layout.channel_columns else "asset"
            note = f"{name} distinguishes the series, so it is used as the {role}"
            self._context.statistics.add_note(note)
        return qualities, list(filter(self._has_long_runs, tags + labels))

    def _find_keys(
        self, known: list[str], texts: list[str], codes: list[str], is_narrow: bool
    ) -> tuple[list[str], pl.DataFrame]:
        """Return the key columns beyond `known`, and the sample that they were inferred from."""
        sample, timeline = self._sample, self._layout.timeline
        if not timeline:
            return [], sample
        texts = [name for name in texts if 2 * sample[name].n_unique() <= len(sample)]
        # Of a tag and its description, which separate the same series, the shorter is the name.
        sizes = {name: columns.sample_column(sample[name]).str.len_bytes().mean() for name in texts}
        texts.sort(
            key=lambda name: (has_role(name, Role.ATTRIBUTE), is_numeric(sample[name]), sizes[name])
        )
        keys = find_key_columns(sample, known, texts, codes, is_narrow=is_narrow)
        codes = list(filter(self._has_long_runs, codes))
        labels = list(dict.fromkeys([*keys, *texts, *codes]))
        if is_narrow and labels != known and len([*islice(self._read_frames(), 2)]) > 1:
            sample = sample_series_edges(self._read_frames(), labels, timeline.create_previewer())
            keys = find_key_columns(sample, keys, texts, codes, is_narrow=True)
        return keys[len(known) :], sample

    def _find_values(
        self,
        named: list[str],
        measurements: list[str],
        tags: list[str],
        keys: list[str],
        key_sample: pl.DataFrame,
    ) -> list[str]:
        """Return the value columns of a long table, or nothing if a row has several sensors."""
        sample, keys = self._sample, [*tags, *keys]
        if not keys:
            return []
        others = varying = [name for name in measurements if name not in named]
        if len(others) <= MAX_CODE_COLUMNS:
            varying = [  # Without the attributes of a tag or a reading, such as limits or an id.
                name
                for name in others
                if sample.select(*keys, name).n_unique() > sample[keys].n_unique()
                and not (named and 2 * sample[name].count() < len(sample))
                and not is_row_number(sample[name])
                and not has_role(name, Role.AGGREGATE)
            ]
        is_tag_like = (
            find_by_role(tags, Role.CHANNEL) or key_sample[keys].n_unique() >= MIN_TAG_COUNT
        )
        if named or (is_tag_like and varying):
            others = varying
        if not others or set(named) & set(measurements):
            return [] if others else named
        filled_counts = sample.select(pl.sum_horizontal(pl.col(others).is_not_null())).to_series()
        return others if len(others) == 1 or (tags and filled_counts.max() == 1) else []

    def _assign_long_keys(self, keys: list[str], values: list[str], sample: pl.DataFrame) -> None:
        self._check_tags(keys[:1])
        # Tags that recur under another key are the channels of several assets. A tag that never
        # varies, such as a single Influx field, needs the other keys to name the channel.
        layout, is_constant = self._layout, sample[keys[0]].n_unique() == 1
        devices = find_by_role(keys, Role.ASSET_HINT) if has_role(keys[0], Role.CHANNEL) else []
        tags = {keys[0], *set(find_by_role(keys, Role.CHANNEL, Role.CHANNEL_HINT)) - set(devices)}
        layout.channel_columns = self._take_columns(
            name for name in keys if is_constant or name in tags
        )
        layout.asset_columns += self._take_columns(
            name for name in keys if name not in layout.channel_columns
        )
        first, *others = sorted(values, key=lambda name: is_empty(self._sample[name]))
        rows_with_first = self._sample.filter(self._sample[first].cast(pl.String) != "")
        alternatives = [
            name for name in others if not (rows_with_first[name].cast(pl.String) != "").any()
        ]
        layout.value_columns = self._take_columns([first, *alternatives])

    def _assign_wide_keys(self, tags: list[str], keys: list[str]) -> list[str]:
        sample, layout = self._sample, self._layout
        if layout.channel_columns:
            raise InputError("pass --value-column to name the column that holds the values")
        for tag in tags:
            texts, integers = ([], tags) if is_numeric(sample[tag]) else (tags, [])
            if tag in find_key_columns(sample, layout.asset_columns, texts, integers):
                if has_role(tag, Role.CHANNEL):
                    raise InputError(
                        f"column {tag!r} could name sensors or machines; pass --value-column"
                        f" to read one column of values, or --asset-column {tag!r} to read all"
                    )
                keys = [tag, *keys]
        if not (keys or layout.asset_columns):
            keys = self._find_identifiers(Role.ASSET_HINT, needs_id_name=True)[:1]
        layout.asset_columns += self._take_columns(keys)
        return keys

    def _assign_wide_columns(self, configured_qualities: list[str]) -> None:
        sample, layout = self._sample, self._layout
        owned = dict(quality.find_column_qualities(sample, self._unassigned))
        self._take_columns(owned.values())
        named = [
            name
            for name in self._find_columns(Role.QUALITY)
            if quality.contains_quality_codes(sample[name])
        ]
        named += [
            name
            for name in self._find_columns(Role.QUALITY_HINT)
            if quality.is_mostly_good(sample[name])
        ]
        self._add_quality(configured_qualities or named[:1], slice(None))
        numbers = self._find_columns(Role.ROW_NUMBER)
        self._exclude_columns(
            (name for name in numbers if is_row_number(sample[name])), "as row numbers"
        )
        self._exclude_columns(filter(self._is_metadata, self._unassigned), "as constant metadata")
        layout.value_columns += self._unassigned
        for index, name in enumerate(layout.value_columns):
            self._add_quality([owned[name]] if name in owned else [], slice(index, index + 1))
        if layout.timeline and not layout.asset_columns:
            layout.timeline.has_unnamed_series = bool(self._find_columns(Role.VALUE))

    def _add_quality(self, names: list[str], scope: slice, values: pl.Series | None = None) -> None:
        if names:
            candidates, good = (
                [self._sample[name] for name in names],
                self._context.settings.good_quality,
            )
            selected = quality.select_quality_column(candidates, good, values)
            self._layout.qualities.append((scope, selected))
            self._take_columns([selected.name])

    def _check_tags(self, names: list[str]) -> None:
        for name in names:
            filled_count = self._sample[name].cast(pl.String).str.contains(r"\S").sum()
            if 2 * filled_count < len(self._sample):
                raise InputError(
                    f"the tag column {name!r} is {'mostly ' if filled_count else ''}empty; export"
                    " it with a name in every row, or name another with --channel-column"
                )

    def _check_unused_labels(self, labels: list[str], measurements: list[str]) -> None:
        """Raise if the only measurement may be several sensors, although no times are shared."""
        for name in labels if len(measurements) <= 2 else ():
            column, run_count = self._sample[name], count_runs(self._sample[name])
            is_sectioned = MIN_TAG_COUNT <= run_count == column.n_unique() < len(column) / 20
            is_ambiguous = columns.is_cyclic(column) if name in measurements else is_sectioned
            if is_ambiguous and len({*measurements} - {name}) == 1:
                raise InputError(
                    f"column {name!r} could number the sensors or be a state; pass"
                    f" --channel-column {name!r} or --exclude {name!r}"
                )

    def _is_metadata(self, name: str) -> bool:
        """A constant column with any other name may be a stuck sensor, so it stays a channel."""
        if not (ID_NAME.search(name) or has_role(name, Role.METADATA)):
            return False
        rows = self._sample.select(*self._layout.asset_columns, name).drop_nulls().unique()
        return len(rows) == (rows.drop(name).n_unique() if rows.width > 1 else 1)

    def _has_long_runs(self, name: str) -> bool:
        return count_runs(self._sample[name]) <= 2 + len(self._sample) // 100

    def _find_columns(self, *roles: Role) -> list[str]:
        return find_by_role(self._unassigned, *roles)

    def _find_identifiers(self, *roles: Role, needs_id_name: bool = False) -> list[str]:
        """With `needs_id_name`, a column of integers must be named as an id or an index."""
        return [
            column.name
            for column in self._sample.select(self._find_columns(*roles))
            if columns.is_identifier(column)
            if not (needs_id_name and is_numeric(column))
            or normalize_name(column.name).endswith(("id", "index"))
        ]

    def _take_columns(self, names: Iterable[str]) -> list[str]:
        taken = dict.fromkeys(names)
        self._unassigned = [name for name in self._unassigned if name not in taken]
        return list(taken)

    def _take_configured(self, name: str | None) -> list[str]:
        """Take the column that a setting names, ignoring case if there is no exact match."""
        if name is None:
            return []
        names = self._unassigned
        if matches := [other for other in names if other.casefold() == name.casefold()]:
            return self._take_columns([name] if name in matches else matches[:1])
        similar = get_close_matches(name, names, 1)
        hint = f"did you mean {similar[0]!r}?" if similar else f"choose from {format_list(names)}"
        raise InputError(f"there is no column {name!r}; {hint}")

    def _exclude_columns(self, names: Iterable[str], reason: str) -> None:
        for name in self._take_columns(names):
            if self._sample[name].count() or normalize_name(name):
                self._context.statistics.exclusion_reasons.setdefault(name, reason)
