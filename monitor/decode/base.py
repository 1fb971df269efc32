"""The base class of decoders, from records to a batch. A format adds `extract_readings`."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from monitor.config.bounds import Bounds
from monitor.config.topics import Topic
from monitor.decode.catalog import IGNORED, Catalog
from monitor.decode.envelopes import build_unwrapper
from monitor.decode.interning import SMALL_TABLE_CAPACITY, InternTable
from monitor.decode.reasons import CAUSES, CODE, REASON, Reason, RejectedError
from monitor.decode.records import Record, RecordChunk
from monitor.decode.scalars import parse_numbers
from monitor.decode.selection import ChannelSelector
from monitor.decode.times import NO_TIME
from monitor.decode.tree import KIND, NULL, TEXT, Tree
from monitor.decode.values import parse_value_text
from monitor.model.arrays import Codes, Flags, Floats, Ints
from monitor.model.readings import PackedReadings, Readings
from monitor.model.state import Stateful

CHUNK_BYTES = 2**20  # Small enough for a chunk's tables to stay in the CPU cache.
MAX_VALUE_BYTES = 64
# By reason code: whether a message fails if all its readings are dropped for that reason.
IS_FAILURE = np.isin(np.arange(256), [CODE[reason] for reason in CAUSES])

Columns = tuple[Ints, Ints, Floats]  # Series, time and value.


@dataclass(slots=True)
class DecodedBatch:
    packed: list[PackedReadings] = field(default_factory=list)
    rejected: Counter[str] = field(default_factory=Counter)
    failures: list[tuple[Record, str]] = field(default_factory=list)

    @property
    def readings(self) -> list[Readings]:
        return [readings for part in self.packed for readings in part.split_by_asset()]


@dataclass(slots=True)
class ExtractedReadings:
    """The readings of a chunk, including those without a valid name or time."""

    tree: Tree
    node: Ints
    series: Ints
    time: Ints
    value: Floats
    reason_codes: Codes


class Decoder(Stateful, ABC):
    """Decodes one partition. Results do not depend on how its records are split into calls."""

    def __init__(self, topic: Topic, bounds: Bounds, selector: ChannelSelector) -> None:
        self.topic = topic
        self.bounds = bounds
        self.catalog = Catalog(bounds, selector)
        self.unmapped_paths: dict[str, None] = {}  # Examples of `Reason.UNMAPPED_FIELD`.
        self._selector = selector
        self._unwrap = build_unwrapper(topic, bounds)
        self._value_texts = InternTable((np.float64, 2), SMALL_TABLE_CAPACITY)

    @abstractmethod
    def extract_readings(self, chunk: RecordChunk) -> ExtractedReadings:
        """Find the readings in `chunk`, and register their series with `catalog`."""

    def decode_records(self, records: Sequence[Record]) -> DecodedBatch:
        """Never raises for bad input. After RetryLaterError, pass the same records again."""
        decoded = DecodedBatch()
        parts: list[Columns] = []
        for chunk in self._split_into_chunks(records, decoded.rejected):
            parts.append(self._apply_rejections(chunk, self.extract_readings(chunk)))
            causes = sorted(chunk.causes.items())
            decoded.failures += [(chunk.records[message], cause) for message, cause in causes]
            if self.catalog.is_full:
                decoded.packed += self._build_batch(parts)
                self.catalog, parts = Catalog(self.bounds, self._selector), []
        decoded.packed += self._build_batch(parts)
        return decoded

    def parse_values(self, tree: Tree, nodes: Ints) -> tuple[Floats, Codes]:
        """Return the number in each node, and the reason code of each NaN."""
        values, codes = parse_numbers(tree, nodes), np.zeros(len(nodes), np.uint8)
        if len(rows := np.flatnonzero(np.isnan(values))):
            others = nodes[rows]
            ids = self._value_texts.intern_fields(tree, others[None], MAX_VALUE_BYTES)
            parsed = self._value_texts.get_values(
                ids, lambda row: self._parse_non_numeric_value(tree, others[row])
            )
            values[rows], codes[rows] = parsed[:, 0], parsed[:, 1]
        return values, codes

    def parse_value_text(self, text: str) -> tuple[float, Reason | None]:
        return parse_value_text(text)

    def needs_unwrapping(self, chunk: RecordChunk) -> bool:
        return self._unwrap is not None

    def unwrap_payload(self, payload: bytes) -> bytes:
        return self._unwrap(payload) if self._unwrap else payload

    def prepare_chunk(self, chunk: RecordChunk) -> int:
        """Check and unwrap the payloads, truncate a large chunk, and return its size in bytes."""
        size, max_bytes = sum(map(len, chunk.payloads)), self.bounds.message_bytes
        needs_unwrapping = self.needs_unwrapping(chunk)
        is_within_bounds = size <= max_bytes or max(map(len, chunk.payloads)) <= max_bytes
        if not needs_unwrapping and size <= 2 * CHUNK_BYTES and is_within_bounds:
            return size
        size = 0
        for message, payload in enumerate(chunk.payloads):
            if size > CHUNK_BYTES:
                chunk.truncate_records(message)
                break
            try:
                if len(payload) > max_bytes:
                    raise RejectedError(Reason.TOO_LARGE)
                if payload and needs_unwrapping:
                    payload = chunk.payloads[message] = self.unwrap_payload(payload)
                size += len(payload)
            except RejectedError as error:
                chunk.fail_message(message, error.reason, str(error))
        return size

    def _parse_non_numeric_value(self, tree: Tree, node: int) -> tuple[float, int]:
        kind = tree.nodes[node, KIND]
        if kind >= TEXT and (text := tree.get_text_or_none(node, MAX_VALUE_BYTES)) is not None:
            value, reason = self.parse_value_text(text)
            return value, CODE[reason] if reason else 0
        return np.nan, CODE[Reason.NULL if kind == NULL else Reason.TEXT]

    def _split_into_chunks(
        self, records: Sequence[Record], rejected: Counter[str]
    ) -> Iterator[RecordChunk]:
        payloads = [record.value or b"" for record in records]
        start, count = 0, 1024
        while start < len(records):
            span = slice(start, start + count)
            chunk = RecordChunk(records[span], payloads[span], rejected)
            size = self.prepare_chunk(chunk)
            yield chunk
            start += len(chunk.records)
            count = max(1, len(chunk.records) * CHUNK_BYTES // max(size, 32 * len(chunk.records)))

    def _apply_rejections(self, chunk: RecordChunk, extracted: ExtractedReadings) -> Columns:
        """Count every reason, set missing values to NaN, and drop the invalid readings."""
        series, time, value = extracted.series, extracted.time, extracted.value
        codes = extracted.reason_codes
        if len(self._selector.sentinels):
            codes[self._selector.is_sentinel(value) & (codes == 0)] = CODE[Reason.SENTINEL]
        if codes.any():
            value[codes != 0] = np.nan
        kept: slice | np.ndarray = slice(None)
        if len(series) and (series.min() < 0 or time.min() == NO_TIME):
            kept = (series >= 0) & (time != NO_TIME)
            codes[time == NO_TIME] = CODE[Reason.BAD_TIME]
            codes[series < 0] = np.where(series == IGNORED, 0, -series)[series < 0]
            _add_failure_causes(chunk, extracted, ~kept & IS_FAILURE[codes])
        if codes.any():
            counts = enumerate(np.bincount(codes).tolist())
            chunk.rejected.update({REASON[code]: count for code, count in counts if code and count})
        if (order := _sort_within_messages(extracted)) is not None:
            kept = order if isinstance(kept, slice) else order[kept[order]]
        return series[kept], time[kept], value[kept]

    def _build_batch(self, parts: list[Columns]) -> list[PackedReadings]:
        if len(parts) > 1:
            return self.catalog.build_batch(*map(np.concatenate, zip(*parts, strict=True)))
        return self.catalog.build_batch(*parts[0]) if parts else []


def _sort_within_messages(extracted: ExtractedReadings) -> Ints | None:
    """A gateway may list its buffer tag by tag, which would make all but the first tag late."""
    tree, node = extracted.tree, extracted.node
    steps_back = np.flatnonzero(extracted.time[1:] < extracted.time[:-1])
    if not len(steps_back):
        return None
    before, after = (tree.get_message_indices(node[steps_back + shift]) for shift in (0, 1))
    if (before != after).all():
        return None
    return np.lexsort((extracted.time, tree.get_message_indices(node)))


def _add_failure_causes(chunk: RecordChunk, extracted: ExtractedReadings, is_failed: Flags) -> None:
    """Give a cause to each message whose readings all failed. They are counted already."""
    messages = extracted.tree.get_message_indices(extracted.node)
    is_lost = np.bincount(messages[~is_failed], minlength=len(chunk.records))[messages] == 0
    failed_messages, first_rows = np.unique(messages[is_lost], return_index=True)
    codes = extracted.reason_codes[is_lost][first_rows]
    for message, code in zip(failed_messages.tolist(), codes.tolist(), strict=True):
        chunk.causes.setdefault(message, CAUSES[REASON[code]])
