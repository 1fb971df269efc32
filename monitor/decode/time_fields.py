"""Parses the time fields of a tree: epoch numbers, ISO 8601 or the topic's `time_format`."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from monitor.config.topics import Topic
from monitor.decode.scalars import parse_numbers, read_iso_times
from monitor.decode.times import NO_TIME, LocalTimeConverter, convert_epochs
from monitor.decode.tree import KIND, LOCAL_TIME, Tree
from monitor.decode.values import NUMBER
from monitor.model.arrays import Flags, Ints
from monitor.model.state import State, Stateful
from monitor.model.times import MAX_TIME

if TYPE_CHECKING:
    from monitor.decode.time_text import TextTimeParser

MAX_TIME_BYTES = 128


class TimeFieldParser(Stateful):
    def __init__(self, topic: Topic) -> None:
        self._topic = topic
        self._converter = LocalTimeConverter(topic.zone.info) if topic.zone else None

    def parse_times(self, tree: Tree, nodes: Ints) -> tuple[Ints, Flags]:
        """Return each node's time or NO_TIME, and whether it is a local time."""
        is_local = np.zeros(len(nodes), np.bool_)
        if self._topic.time_format:
            times = np.full(len(nodes), NO_TIME)
        else:
            times = convert_epochs(parse_numbers(tree, nodes), self._topic.time_unit)
            read_iso_times(tree.text, tree.nodes, nodes, times, is_local)
        if len(rows := np.flatnonzero((times == NO_TIME) & (nodes >= 0))):
            distinct, inverse = np.unique(nodes[rows], return_inverse=True)
            texts = [tree.get_text_or_none(node, MAX_TIME_BYTES) or "" for node in distinct]
            times[rows], is_local[rows] = (column[inverse] for column in self._parse_texts(texts))
        if len(tree.numbers):
            is_local |= (tree.nodes[nodes, KIND] == LOCAL_TIME) & (times != NO_TIME)
        return times, is_local

    def convert_to_utc(self, times: Ints, rows: Ints, get_name: Callable[[int], str]) -> None:
        """Convert `times[rows]` in place. `get_name` returns a row's `asset/channel`."""
        if self._converter and len(rows):
            times[rows] = self._converter.convert_to_utc(times[rows], lambda i: get_name(rows[i]))

    def save(self) -> State:
        return {"repeated": dict(self._converter.previous_times) if self._converter else {}}

    def restore(self, state: State) -> None:
        if self._converter:
            self._converter.previous_times = dict(state["repeated"])

    def _parse_texts(self, texts: list[str]) -> tuple[Ints, Flags]:
        times, is_local = np.full(len(texts), NO_TIME), np.zeros(len(texts), np.bool_)
        is_number = np.zeros(len(texts), np.bool_)
        if not self._topic.time_format:
            is_number[:] = [bool(NUMBER.fullmatch(text.strip().lower())) for text in texts]
            numbers = np.array([float(texts[row]) for row in np.flatnonzero(is_number)])
            times[is_number] = convert_epochs(numbers, self._topic.time_unit)
        if rows := [row for row in np.flatnonzero(~is_number) if texts[row]]:
            import polars as pl  # Lazy: most topics never need it, and it costs memory.

            times[rows], is_local[rows] = self._text_parser(pl.Series([texts[i] for i in rows]))
        is_valid = (times >= 0) & (times < MAX_TIME)
        return np.where(is_valid, times, NO_TIME), is_local & is_valid

    @cached_property
    def _text_parser(self) -> "TextTimeParser":
        from monitor.decode.time_text import ISO_DATES, TextTimeParser

        if self._topic.time_format:
            return TextTimeParser.for_strptime(self._topic.time_format)
        return TextTimeParser.for_dates(*ISO_DATES)
