"""Infers the `fields` of a topic whose messages have no known layout."""

import re
from collections import Counter

import numpy as np
from msgspec.structs import replace

from monitor.config.root import Config
from monitor.config.topics import Fields, Topic
from monitor.decode.profile import Sample, TopicProfile
from monitor.decode.reasons import Reason
from monitor.decode.roles import TIME_KEY, Role, find_by_role, normalize_name
from monitor.decode.times import YEAR_2000
from monitor.model.readings import DEFAULT_ASSET

SPLIT_AT_LAST_SEPARATOR = r"(?P<asset>.+)[/.](?P<channel>.+)"
NATIVE_PATHS = {
    "value": ("value", "values.**"),
    **{key: (key,) for key in ("channel", "asset", "quality")},
    "time": ("timestamp",),
}
MAX_NAME_CANDIDATES = 20
MIN_MESSAGE_IDS = 10
DEBEZIUM_ROW = "after."
DEBEZIUM_TIMES = ("source.ts_ms", "ts_ms")
DEBEZIUM_FILTER = {"op": "c|r|u"}  # Creates, snapshot reads and updates.


class FieldInferrer:
    """Reads every scalar as a channel named by its path, and classifies the paths."""

    def __init__(self, topic: Topic, config: Config, sample: Sample) -> None:
        self._topic, self._config, self._sample = topic, Config(bounds=config.bounds), sample
        all_fields = Fields(value="**", channel="$path", asset=(), time=(), quality=())
        paths = self._build_profile(all_fields).assets.get(DEFAULT_ASSET, {})
        is_debezium = "op" in paths and any(path.startswith(DEBEZIUM_ROW) for path in paths)
        self._prefix = DEBEZIUM_ROW if is_debezium else ""
        self._envelope_times = [path for path in DEBEZIUM_TIMES if is_debezium and path in paths]
        self._paths = {path: item for path, item in paths.items() if path.startswith(self._prefix)}

    def infer_fields(self) -> Fields:
        """Return only what differs from the native shapes."""
        time_like = [path for path in self._paths if TIME_KEY.search(path)]
        named = self._find_paths(Role.TIME, Role.TIME_HINT)
        candidates = dict.fromkeys([*named, *time_like, *self._envelope_times])
        time = next(filter(self._is_time, filter(_is_expressible, candidates)), None)
        if keyed := self._infer_keyed_fields(time or ""):
            return keyed
        fields = self._infer_narrow_fields(time) or self._infer_wide_fields(time)
        fields = replace(fields, time=time, only=DEBEZIUM_FILTER if self._prefix else None)
        fields = self._add_quality(fields, self._find_qualities())
        native = [key for key, paths in NATIVE_PATHS.items() if getattr(fields, key) in paths]
        return replace(fields, **dict.fromkeys(native))

    def list_name_paths(self) -> list[str]:
        """Return the fields that could name an asset."""
        paths = filter(self._is_name, filter(_is_expressible, self._paths))
        return sorted(paths, key=self._is_numeric)[:MAX_NAME_CANDIDATES]

    def _infer_keyed_fields(self, time: str) -> Fields | None:
        """Handle top-level keys that are sensors or devices, each with a time of its own."""
        counts = Counter(path.partition(".")[2] for path in self._paths)
        shared = [member for member, count in counts.items() if member and count > 1]
        if (time := time.partition(".")[2]) not in shared or len(shared) == 1:
            return None
        fields = Fields(value=("*.values.**", "*.**"), asset="$1", channel="$2")
        for value in find_by_role(shared, Role.VALUE, Role.VALUE_HINT)[:1]:
            fields = Fields(value=f"*.{value}", asset=self._find_asset(), channel="$1")
        qualities = [f"*.{name}" for name in find_by_role(shared, Role.QUALITY, Role.QUALITY_HINT)]
        return self._add_quality(replace(fields, time=f"*.{time}"), qualities)

    def _infer_narrow_fields(self, time: str | None) -> Fields | None:
        values = list(filter(self._is_numeric, self._find_paths(Role.VALUE, Role.VALUE_HINT)))
        value = next(iter(values), None)
        if value and "." in value and self._count_key(value) > 1:
            return None  # Each sensor has an object of its own, as in `flow.value`.
        channels = list(filter(self._is_name, self._find_paths(Role.CHANNEL, Role.CHANNEL_HINT)))
        has_channel_in_values = any(path.rpartition(".")[0] == "values" for path in channels)
        if value is None or (value.startswith("values.") and not has_channel_in_values):
            return None
        channel = next(iter(channels), None)
        assets = [path for path in self._find_paths(Role.ASSET, Role.ASSET_HINT) if path != channel]
        asset = next((path for path in assets if "sensor" not in _get_key(path)), None)
        assigned = {value, time, asset, *self._find_qualities()}
        others = set(filter(self._is_numeric, self._paths)) - assigned
        if (channel is None or _get_key(value) in ("state", "avg", "mean")) and others:
            return None
        if channel is None and not has_recurring_keys(self._sample):
            return None
        pattern = None if asset else SPLIT_AT_LAST_SEPARATOR
        return Fields(value=value, channel=channel or "$key", asset=asset, pattern=pattern)

    def _infer_wide_fields(self, time: str | None) -> Fields:
        asset = self._find_asset()
        numeric = [
            path for path in self._paths if self._is_numeric(path) and path not in (time, asset)
        ]
        if self._prefix:
            row_ids = [
                path for path in self._find_paths(Role.ROW_NUMBER) if not self._is_name(path)
            ]
            if not row_ids:
                return Fields(value=f"{self._prefix}**", asset=asset)
            paths = tuple(path for path in numeric if path not in row_ids and _is_expressible(path))
            return Fields(value=paths, asset=asset, pattern=r"after\.(?P<channel>.+)")
        groups = Counter(path.partition(".")[0] if "." in path else "" for path in numeric)
        group = max(groups, key=groups.__getitem__, default="")
        # Beside a group that holds all but a few of the numbers, those are metadata.
        is_grouped = group and groups.keys() <= {group, ""} and groups[group] > groups[""]
        is_object = is_grouped and self._build_profile(Fields(value=f"{group}.**")).usable_count
        return Fields(value=f"{group}.**" if is_object else "**", asset=asset)

    def _add_quality(self, fields: Fields, candidates: list[str]) -> Fields:
        for quality in candidates[:1]:
            for good in (None, "opc-ua"):
                profile = self._build_profile(replace(fields, quality=quality, good=good))
                if 2 * profile.rejected[Reason.BAD_QUALITY] <= profile.reading_count:
                    return profile.topic.fields
            return replace(fields, quality=())
        return fields

    def _find_asset(self) -> str | None:
        """A key that several objects have, such as each sensor's `unit`, names no asset."""
        paths = self._find_paths(Role.ASSET, Role.ASSET_HINT)
        paths += [
            path
            for path in self._find_paths(Role.SOURCE_HINT)
            if "." not in path or self._count_key(path) == 1
        ]
        assets = (path for path in paths if self._is_name(path) and not path.startswith("values."))
        return next(assets, "$key" if has_recurring_keys(self._sample) else None)

    def _count_key(self, path: str) -> int:
        return sum(_get_key(other) == _get_key(path) for other in self._paths)

    def _find_qualities(self) -> list[str]:
        # Beside several readings, a status is more often the machine's.
        paths = self._find_paths(Role.QUALITY, Role.QUALITY_HINT)
        return [path for path in paths if _get_key(path) != "status"]

    def _find_paths(self, *roles: Role) -> list[str]:
        paths = list(filter(_is_expressible, self._paths))
        keys = find_by_role(map(_get_key, paths), *roles)
        return [path for key in keys for path in paths if _get_key(path) == key]

    def _is_numeric(self, path: str) -> bool:
        return len(self._paths[path].usable_values) > 0

    def _is_name(self, path: str) -> bool:
        """Whether the field holds text or recurring integers, unlike a row id or a measurement."""
        values = self._paths[path].usable_values
        if _get_key(path) == "id" and not len(values):  # It may identify the message.
            assets = self._build_profile(Fields(value="**", asset=path, time=())).assets
            return 2 * len(assets) <= max(len(self._paths[path].values), 2 * MIN_MESSAGE_IDS)
        is_recurring = 2 * len(np.unique(values)) <= max(len(values), 2)
        return is_recurring and bool((values == values.round()).all())

    def _is_time(self, path: str) -> bool:
        fields = Fields(value="**", channel="$topic", asset=(), time=path, quality=())
        profile = self._build_profile(replace(fields, value=f"{self._prefix}**"))
        is_recent = all(np.median(channel.times) > YEAR_2000 for channel in profile.channels)
        return is_recent and profile.reading_count > profile.rejected[Reason.BAD_TIME]

    def _build_profile(self, fields: Fields) -> TopicProfile:
        return TopicProfile(replace(self._topic, fields=fields), self._config, self._sample)


def has_recurring_keys(sample: Sample) -> bool:
    """Whether the record keys name something, and are not a new id for each record."""
    keys = [record.key for records in sample for record in records]
    return all(keys) and 2 * len(set(keys)) <= len(keys)


def _get_key(path: str) -> str:
    return normalize_name(path.rpartition(".")[2])


def _is_expressible(path: str) -> bool:
    return not re.search(r"[${}*\[]", path)
