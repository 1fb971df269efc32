"""The decoder of plain JSON, which is fastest when messages repeat a few layouts.

`MappedDecoder` makes every decision. This class reuses its results: the layout of one message for
all that match it, and the series of one match for all that have the same names.
"""

from collections import Counter

import numpy as np

from monitor.config.bounds import Bounds
from monitor.config.topics import Topic
from monitor.decode.base import ExtractedReadings
from monitor.decode.interning import InternTable
from monitor.decode.layouts import NO_LAYOUT, LayoutSet, Matches
from monitor.decode.mapped import MappedDecoder
from monitor.decode.mapping import QUALITY
from monitor.decode.records import RecordChunk
from monitor.decode.scalars import parse_numbers
from monitor.decode.selection import ChannelSelector
from monitor.decode.tree import HEAD, Tree
from monitor.model.arrays import Codes, Floats, Ints, kernel

# If these shares of a chunk's messages need a scan, it adds a layout, and it counts as a failure.
LEARNING_SHARE, FAILURE_SHARE = 1 / 8, 1 / 2
MAX_FAILED_STEPS_PER_READING = 3
# After this many more failures than successes, layouts are dropped for PAUSED_CHUNKS.
MAX_FAILURES, PAUSED_CHUNKS = 32, 1024
MAX_LAYOUTS, MAX_LAYOUT_BYTES, MAX_CACHED_SERIES = 32, 2**18, 2**20


class RepeatedJsonDecoder(MappedDecoder):
    def __init__(self, topic: Topic, bounds: Bounds, selector: ChannelSelector) -> None:
        super().__init__(topic, bounds, selector)
        # Local times depend on the order of messages, and a layout cannot see a record's quality.
        self._is_supported = not topic.zone and all(
            slot > QUALITY for slot, _ in self.mapping.record_fields
        )
        self._chunk_count = self._resume_count = self._series_count = self._failure_count = 0
        self._names, self._offsets = InternTable(), InternTable()
        self._clear_layouts()

    def extract_readings(self, chunk: RecordChunk) -> ExtractedReadings:
        self._chunk_count += 1
        if self._chunk_count < self._resume_count or not self._is_supported:
            return super().extract_readings(chunk)
        if not self._layouts:
            extracted, is_failure = self._scan_and_learn(chunk, True), True
        else:
            extracted, is_failure = self._match_or_scan(chunk)
        self._failure_count = max(self._failure_count + (1 if is_failure else -1), 0)
        if self._failure_count > MAX_FAILURES or self._series_count > MAX_CACHED_SERIES:
            self._clear_layouts()
            self._resume_count = self._chunk_count + PAUSED_CHUNKS
        return extracted

    def _clear_layouts(self) -> None:
        self._layouts = LayoutSet(self.mapping.naming_slots)
        self._cached_series = np.zeros(0, np.int64)  # A run for each value in `_offsets`.
        self._series_count = self._failure_count = 0

    def _match_or_scan(self, chunk: RecordChunk) -> tuple[ExtractedReadings, bool]:
        """Return the readings, and whether matching them has saved no time."""
        matches, count = self._layouts.match_payloads(chunk.payloads), len(chunk.records)
        extracted, new_count = self._expand_matches(chunk, matches)
        if len(missed := np.flatnonzero(matches.layouts == NO_LAYOUT)):
            part = chunk.select_records(missed, chunk.rejected)
            others = self._scan_and_learn(part, len(missed) > LEARNING_SHARE * count)
            chunk.causes |= {int(missed[index]): cause for index, cause in part.causes.items()}
            extracted = _merge_messages(extracted, others, missed)
        max_steps = MAX_FAILED_STEPS_PER_READING * (len(matches.values) + count)
        is_mostly_scanned = len(missed) + new_count > FAILURE_SHARE * count
        return extracted, is_mostly_scanned or matches.failed_step_count > max_steps

    def _scan_and_learn(self, chunk: RecordChunk, may_learn: bool) -> ExtractedReadings:
        """Add the layout of one message, if it has only valid numbers and nothing to report."""
        if not may_learn or len(self._layouts) == MAX_LAYOUTS:
            return super().extract_readings(chunk)
        sizes = list(map(len, chunk.payloads))
        extracted, rows, unmapped = self.extract_rows(chunk)
        tree, message = extracted.tree, self._chunk_count % len(sizes)
        readings = slice(*extracted.node.searchsorted(tree.roots[message : message + 2]).tolist())
        if (
            readings.start < readings.stop
            and sizes[message] <= MAX_LAYOUT_BYTES
            and message not in tree.get_message_indices(unmapped)
            and not extracted.reason_codes[readings].any()
            and not np.isnan(parse_numbers(tree, extracted.node[readings])).any()
        ):
            start = len(HEAD) + 1 + sum(sizes[:message]) + message
            self._layouts.add_layout(tree, rows, readings, slice(start, start + sizes[message]))
        return extracted

    def _expand_matches(
        self, chunk: RecordChunk, matches: Matches
    ) -> tuple[ExtractedReadings, int]:
        """Return the readings of the matched messages, and how many of those had new names."""
        tree, messages = matches.tree, np.flatnonzero(matches.layouts != NO_LAYOUT)
        layouts, time_nodes = matches.layouts[messages], matches.fields[0]
        times, _ = self.time_parser.parse_times(tree, time_nodes)
        if len(absent := np.flatnonzero(time_nodes < 0)):
            times[absent] = chunk.get_record_times(messages[absent])
        names = matches.fields[1:]
        for _, field in self.mapping.record_fields:
            nodes = tree.add_text_nodes(self.list_record_texts(chunk, field))
            names = np.vstack([names, nodes[messages]])
        counts = self._layouts.reading_counts[layouts]
        offsets, new_count = self._find_series(chunk, messages, tree, names, layouts)
        series, time = np.empty((2, len(matches.values)), np.int64)
        _expand_messages(self._cached_series, offsets, counts, times, series, time)
        all_counts = np.zeros(len(matches.layouts), np.int64)
        all_counts[messages] = counts
        codes = np.zeros(len(series), np.uint8)
        return _create_readings(all_counts, series, time, matches.values, codes), new_count

    def _find_series(
        self, chunk: RecordChunk, messages: Ints, tree: Tree, names: Ints, layouts: Ints
    ) -> tuple[Ints, int]:
        """Return where each message's series start in the cache, and the count of new runs."""
        new_rows: list[int] = []

        def reserve_run(row: int) -> int:
            new_rows.append(row)
            offset = self._series_count
            self._series_count += self._layouts.reading_counts.item(layouts.item(row))
            return offset

        name_ids = self._names.intern_fields(tree, names, self.max_name_bytes)
        self._offsets.clear_if_changed(self.catalog, self._layouts, self._names.generation)
        ids = self._offsets.intern_pairs(tree, name_ids, layouts)
        offsets = self._offsets.get_values(ids, reserve_run)
        if new_rows:
            samples = super().extract_readings(chunk.select_records(messages[new_rows], Counter()))
            self._cached_series = np.concatenate([self._cached_series, samples.series])
        return offsets, len(new_rows)


@kernel
def _expand_messages(
    cached_series: Ints, offsets: Ints, counts: Ints, times: Ints, series: Ints, time: Ints
) -> None:
    u, start = np.uint64, 0
    for message in range(len(counts)):
        offset, message_time = offsets[message], times[message]
        for index in range(counts[message]):
            series[u(start + index)] = cached_series[u(offset + index)]
            time[u(start + index)] = message_time
        start += counts[message]


def _create_readings(
    counts: Ints, series: Ints, time: Ints, value: Floats, codes: Codes
) -> ExtractedReadings:
    """Each message has `counts` of the readings. The tree has no nodes but their indexes."""
    tree = Tree.allocate_nodes(b"", len(counts), 0)
    tree.roots[0] = 0
    counts.cumsum(out=tree.roots[1:])
    return ExtractedReadings(tree, np.arange(len(series)), series, time, value, codes)


def _merge_messages(
    matched: ExtractedReadings, others: ExtractedReadings, missed: Ints
) -> ExtractedReadings:
    """Insert the readings of `others`, whose messages have the indexes `missed`."""
    counts, is_missed = np.diff(matched.tree.roots), np.zeros(len(matched.tree.roots) - 1, np.bool_)
    counts[missed], is_missed[missed] = np.diff(others.node.searchsorted(others.tree.roots)), True
    is_other, columns = is_missed.repeat(counts), []
    for name in ("series", "time", "value", "reason_codes"):
        column = np.empty(len(is_other), getattr(others, name).dtype)
        column[is_other], column[~is_other] = getattr(others, name), getattr(matched, name)
        columns.append(column)
    return _create_readings(counts, *columns)
