"""The decoder of every format that is a tree of named fields: a scanner and a field mapping."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import numpy as np

from monitor.config.bounds import Bounds
from monitor.config.topics import Topic
from monitor.decode.base import Decoder, ExtractedReadings
from monitor.decode.catalog import IGNORED
from monitor.decode.field_index import SLOT, FieldIndex, FieldRows
from monitor.decode.formats.json import scan_json
from monitor.decode.interning import SMALL_TABLE_CAPACITY, InternTable
from monitor.decode.mapping import (
    INDEX_PREFIX,
    KEY_SEPARATOR,
    QUALITY,
    TIME,
    UNMAPPED,
    VALUE,
    FieldLookup,
    FieldMapping,
    PathRole,
    format_path,
)
from monitor.decode.presets import get_preset
from monitor.decode.reasons import CODE, Reason, RejectedError
from monitor.decode.records import RecordChunk, get_header
from monitor.decode.scalars import parse_numbers
from monitor.decode.selection import ChannelSelector
from monitor.decode.time_fields import TimeFieldParser
from monitor.decode.tree import ARRAY, KIND, MAX_BYTES_PER_CHARACTER, PARENT, Tree
from monitor.decode.values import is_good_quality
from monitor.model.arrays import Flags, Ints
from monitor.model.state import State

MAX_QUALITY_BYTES = 1024
MAX_UNMAPPED_EXAMPLES = 50


class MappedDecoder(Decoder):
    """A format with rules of its own overrides the public methods."""

    def __init__(self, topic: Topic, bounds: Bounds, selector: ChannelSelector) -> None:
        super().__init__(topic, bounds, selector)
        self._preset = get_preset(topic)
        self.mapping = FieldMapping(self._preset, bounds.name_length)
        self.time_parser = TimeFieldParser(topic)
        self.max_name_bytes = self.mapping.max_length * MAX_BYTES_PER_CHARACTER
        self._paths = InternTable((np.int64, len(PathRole._fields)))
        self._contexts, self._series = InternTable(), InternTable()
        self._unmapped = InternTable(np.bool_, SMALL_TABLE_CAPACITY)
        self._qualities = InternTable(np.bool_, SMALL_TABLE_CAPACITY)
        self._filters = {slot: InternTable(np.bool_) for slot in self.mapping.filters}

    def extract_readings(self, chunk: RecordChunk) -> ExtractedReadings:
        return self.extract_rows(chunk)[0]

    def extract_rows(self, chunk: RecordChunk) -> tuple[ExtractedReadings, FieldRows, Ints]:
        """Return the readings, their fields, and the nodes of the numbers that no rule covers."""
        tree = self.scan_chunk(chunk)
        paths = self._paths.intern_paths(tree)
        roles = self._paths.update_cache(paths, lambda node: self._get_role_or_default(tree, node))
        index = FieldIndex(tree, paths, roles, self.mapping.slot_count)
        self._add_record_fields(chunk, tree, index)
        rows = self.select_rows(chunk, tree, index)
        reading_paths = paths.take(rows.reading)
        series = self._identify_series(tree, rows, reading_paths)
        for slot in self._filters:
            is_filtered = self._is_filtered(tree, slot, rows.fields[slot])
            series[rows.expand_to_readings(is_filtered)] = IGNORED
        self._report_empty_messages(chunk, tree, index, rows)
        if len(unmapped := _select_numbers(tree, index.unmapped)):
            self._count_unmapped(chunk, tree, unmapped, rows.reading[series != IGNORED], paths)
        values, codes = self.parse_values(tree, rows.reading)
        if (is_bad := self.is_bad_quality(tree, rows.fields[QUALITY])).any():
            codes[rows.expand_to_readings(is_bad)] = CODE[Reason.BAD_QUALITY]
            is_quality_only = roles[reading_paths, SLOT] == QUALITY
            series[is_quality_only & (series == -CODE[Reason.BAD_NAME])] = -CODE[Reason.BAD_QUALITY]
        times = self.get_times(chunk, tree, rows, series)
        extracted = ExtractedReadings(tree, rows.reading, series, times, values, codes)
        self.adjust_readings(chunk, extracted, rows)
        return extracted, rows, unmapped

    def save(self) -> State:
        return {"clock": self.time_parser.save()}

    def restore(self, state: State) -> None:
        self.time_parser.restore(state["clock"])

    def scan_chunk(self, chunk: RecordChunk) -> Tree:
        return scan_json(chunk)

    def get_role(self, tree: Tree, node: int) -> PathRole:
        """Called once for each distinct path, like `get_path_fields`."""
        return self.mapping.get_role(self.build_path(tree, node))

    def get_path_fields(self, tree: Tree, node: int) -> dict[str, str]:
        return self.mapping.get_path_fields(self.build_path(tree, node))

    def build_names(self, get_field: FieldLookup) -> tuple[str, str]:
        return self.mapping.build_names(get_field)

    def select_rows(self, chunk: RecordChunk, tree: Tree, index: FieldIndex) -> FieldRows:
        """A bad quality without a value is a reading too, because it ends the last value's hold."""
        readings = index.readings
        if len(qualities := index.get_slot_nodes_without_readings(QUALITY)):
            readings = np.union1d(readings, qualities[self.is_bad_quality(tree, qualities)])
        return index.gather_rows(tree, readings)

    def get_times(self, chunk: RecordChunk, tree: Tree, rows: FieldRows, series: Ints) -> Ints:
        times, is_local = self.parse_row_times(chunk, tree, rows, rows.fields[TIME])
        times = rows.expand_to_readings(times)
        if is_local.any():
            local_rows = np.flatnonzero(rows.expand_to_readings(is_local) & (series >= 0))
            self.time_parser.convert_to_utc(
                times, local_rows, lambda row: self.catalog.get_full_name(int(series[row]))
            )
        return times

    def parse_row_times(
        self, chunk: RecordChunk, tree: Tree, rows: FieldRows, nodes: Ints
    ) -> tuple[Ints, Flags]:
        """Parse a time node for each row. Where it is absent, use the record's time."""
        times, is_local = self.time_parser.parse_times(tree, nodes)
        if len(absent := np.flatnonzero(nodes < 0)):
            messages = tree.get_message_indices(rows.get_first_readings(absent))
            times[absent] = chunk.get_record_times(messages)
        return times, is_local

    def adjust_readings(
        self, chunk: RecordChunk, extracted: ExtractedReadings, rows: FieldRows
    ) -> None:
        """Apply the format's last changes, in place."""

    def is_bad_quality(self, tree: Tree, nodes: Ints) -> Flags:
        def is_accepted(text: str) -> bool:
            return is_good_quality(text, self.mapping.good)

        return _find_rejected(self._qualities, tree, nodes, MAX_QUALITY_BYTES, is_accepted)

    def build_path(self, tree: Tree, node: int) -> str:
        path = ""
        while (parent := int(tree.nodes[node, PARENT])) >= 0:
            if tree.nodes[parent, KIND] != ARRAY:
                path = KEY_SEPARATOR + tree.get_key(node, self.mapping.max_length) + path
            elif tree.nodes[node, KIND] > ARRAY:
                path = f"{KEY_SEPARATOR}{INDEX_PREFIX}{tree.positions[node]}{path}"
            if len(path) > self.mapping.max_length:
                raise RejectedError(Reason.NAME_TOO_LONG)
            node = parent
        return path

    def list_record_texts(self, chunk: RecordChunk, name: str) -> list[bytes | None]:
        """Return the field `name`, such as `$key`, of each record."""
        if name == "$topic":
            return [self.topic.name.encode()] * len(chunk.records)
        if name == "$key":
            return [record.key for record in chunk.records]
        key = name.removeprefix("$header.")
        return [get_header(record, key) if record.headers else None for record in chunk.records]

    def _add_record_fields(self, chunk: RecordChunk, tree: Tree, index: FieldIndex) -> None:
        roots = tree.roots[:-1]
        for slot, name in self.mapping.record_fields:
            if any(texts := self.list_record_texts(chunk, name)):
                nodes = index.slot_nodes[roots, slot]
                index.slot_nodes[roots, slot] = np.where(
                    nodes < 0, tree.add_text_nodes(texts), nodes
                )

    def _get_role_or_default(self, tree: Tree, node: int) -> PathRole:
        try:
            return self.get_role(tree, node)
        except RejectedError:
            # A node under an invalid key becomes a reading, so that it is counted when dropped.
            return PathRole(VALUE if self.mapping.has_wildcard else UNMAPPED)

    def _identify_series(self, tree: Tree, rows: FieldRows, paths: Ints) -> Ints:
        @cache  # Many new channels may share one long name.
        def get_text(node: int) -> str | Reason:
            try:
                return tree.get_text(node, self.mapping.max_length) if node >= 0 else ""
            except RejectedError as error:
                return error.reason

        def register_series(reading: int) -> int:
            nodes = rows.fields[:, rows.row_indexes[reading]].tolist()

            def get_field(name: str) -> str | None:
                if name not in self.mapping.slots:
                    return path_fields.get(name)
                if isinstance(text := get_text(nodes[self.mapping.slots[name]]), Reason):
                    raise RejectedError(text)
                return text

            try:
                path_fields = self.get_path_fields(tree, int(rows.reading[reading]))
                return self.catalog.register_series(*self.build_names(get_field))
            except RejectedError as error:
                return -CODE[error.reason]

        naming = rows.fields[self.mapping.naming_slots]
        contexts = self._contexts.intern_fields(tree, naming, self.max_name_bytes)
        self._series.clear_if_changed(
            self.catalog, self._paths.generation, self._contexts.generation
        )
        ids = self._series.intern_pairs(tree, rows.expand_to_readings(contexts), paths)
        return self._series.get_values(ids, register_series)

    def _is_filtered(self, tree: Tree, slot: int, nodes: Ints) -> Flags:
        is_accepted = self.mapping.filters[slot].fullmatch
        return _find_rejected(self._filters[slot], tree, nodes, self.max_name_bytes, is_accepted)

    def _report_empty_messages(
        self, chunk: RecordChunk, tree: Tree, index: FieldIndex, rows: FieldRows
    ) -> None:
        """Count each message without readings, unless `fields.only` filters it."""
        is_empty = ~index.has_readings[tree.roots[:-1]]
        if not is_empty.any():
            return
        is_empty[tree.get_message_indices(rows.reading)] = False
        for slot in self._filters:
            nodes = index.get_slot_nodes(slot)
            is_empty[tree.get_message_indices(nodes[self._is_filtered(tree, slot, nodes)])] = False
            record_nodes = index.slot_nodes[tree.roots[:-1], slot].astype(np.int64)
            is_empty &= ~self._is_filtered(tree, slot, record_nodes)
        for message in np.flatnonzero(is_empty).tolist():
            if chunk.payloads[message] and self._preset.is_shared_topic:
                chunk.rejected[Reason.NO_READINGS] += 1
            elif chunk.payloads[message]:
                chunk.fail_message(message, Reason.NO_READINGS)

    def _count_unmapped(
        self, chunk: RecordChunk, tree: Tree, nodes: Ints, readings: Ints, paths: Ints
    ) -> None:
        """Count the `nodes` in messages that have `readings`."""
        has_readings = np.diff(readings.searchsorted(tree.roots)) > 0
        if not len(nodes := nodes[has_readings[tree.get_message_indices(nodes)]]):
            return
        chunk.rejected[Reason.UNMAPPED_FIELD] += len(nodes)

        def add_example(row: int) -> bool:
            if len(self.unmapped_paths) < MAX_UNMAPPED_EXAMPLES:
                with suppress(RejectedError):
                    self.unmapped_paths[format_path(self.build_path(tree, nodes[row]))] = None
            return True

        self._unmapped.clear_if_changed(self._paths.generation)
        ids = self._unmapped.intern_pairs(tree, paths[nodes], paths[nodes])
        self._unmapped.update_cache(ids, add_example)


def _select_numbers(tree: Tree, nodes: Ints) -> Ints:
    if len(nodes):
        nodes = nodes[tree.is_unquoted(nodes)]
        nodes = nodes[np.isfinite(parse_numbers(tree, nodes))]
    return nodes


def _find_rejected(
    table: InternTable,
    tree: Tree,
    nodes: Ints,
    max_bytes: int,
    is_accepted: Callable[[str], bool | re.Match[str] | None],
) -> Flags:
    """An absent node is accepted, and one that is not valid text is rejected."""
    if nodes.max(initial=-1) < 0:
        return np.zeros(len(nodes), np.bool_)

    def is_rejected(row: int) -> bool:
        if nodes[row] < 0:
            return False
        text = tree.get_text_or_none(nodes[row], max_bytes)
        return text is None or not is_accepted(text)

    return table.get_values(table.intern_fields(tree, nodes[None], max_bytes), is_rejected)
