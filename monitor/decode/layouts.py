"""Matches JSON messages against the layouts of earlier ones.

A layout is a message's text with holes for its numeric readings, its time and its names. A message
that differs from it only within the holes has the same tree, so it needs no scan.
"""

from typing import NamedTuple

import numpy as np

from monitor.decode.field_index import FieldRows
from monitor.decode.formats.json import find_string_end, find_token_end, unescape_string
from monitor.decode.mapping import TIME
from monitor.decode.scalars import MAX_SCALAR_BYTES, ZERO, parse_number
from monitor.decode.tree import (
    COLUMNS,
    END,
    KIND,
    NO_SPAN,
    PADDING,
    START,
    TEXT,
    Nodes,
    Tree,
    Words,
    add_node,
    join_payloads,
    to_int64,
    view_words,
)
from monitor.model.arrays import Codes, Floats, Ints, inlined, kernel

# A step is a literal, and then a hole of one type. A field is the time at index 0, or a name.
LITERAL_START, LITERAL_LENGTH, HOLE_TYPE, FIELD_INDEX = range(4)
READING, QUOTED_FIELD, NUMERIC_FIELD, NO_HOLE = range(4)
NO_LAYOUT = -1


class Matches(NamedTuple):
    layouts: Ints  # By message: an index, or NO_LAYOUT.
    tree: Tree  # Has only the nodes of `fields`.
    fields: Ints  # [field, matched message]: a node, or -1.
    values: Floats  # The readings of the matched messages.
    failed_step_count: int  # The work that was spent on other layouts.


class LayoutSet:
    def __init__(self, naming_slots: slice) -> None:
        self.reading_counts = np.zeros(0, np.int64)  # By layout.
        self._slots = [TIME, *range(naming_slots.start, naming_slots.stop)]
        self._literals = b""
        self._steps = np.zeros((0, 4), np.int32)
        self._first_steps = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self._first_steps)

    def add_layout(self, tree: Tree, rows: FieldRows, readings: slice, span: slice) -> None:
        """Add the message at tree.data[span], unless its `readings` have several times."""
        holes = dict.fromkeys(rows.reading[readings].tolist(), (READING, 0))
        fields = rows.fields[self._slots][:, rows.row_indexes[readings]]
        for index, nodes in enumerate(fields):
            is_shared, node = (nodes == nodes[0]).all(), int(nodes[0])
            is_text = 0 <= node < tree.roots[-1] and tree.nodes[node, KIND] == TEXT
            if is_shared and is_text and not tree.is_unquoted(nodes[:1])[0]:
                holes[node] = QUOTED_FIELD, index
            elif is_shared and is_text and not index:
                holes[node] = NUMERIC_FIELD, index
            elif not index and nodes.max() >= 0:
                return
        steps, offset, shift = [], span.start, len(self._literals) - span.start
        for node, hole in sorted(holes.items()):
            steps.append((offset + shift, tree.nodes[node, START] - offset, *hole))
            offset = tree.nodes[node, END]
        steps.append((offset + shift, span.stop - offset, NO_HOLE, 0))
        self._literals += tree.data[span] + PADDING
        self._first_steps = np.append(self._first_steps, len(self._steps))
        self._steps = np.concatenate([self._steps, np.array(steps, np.int32)])
        self.reading_counts = np.append(self.reading_counts, readings.stop - readings.start)

    def match_payloads(self, payloads: list[bytes]) -> Matches:
        data, edges = join_payloads(payloads)
        layouts, values = np.empty(len(payloads), np.int64), np.empty(len(data) // 2)
        fields = np.empty((len(self._slots), len(payloads)), np.int64)
        nodes = np.empty((fields.size, COLUMNS), np.int32)
        tree = Tree(data, nodes, edges[:0], np.empty(0, np.uint8), unescape_string)
        match_count, value_count, failed_step_count = _match_messages(
            tree.text, tree.words, edges, view_words(self._literals), self._steps,
            self._first_steps, layouts, nodes, fields, values,
        )  # fmt: skip
        values = values[:value_count]
        return Matches(layouts, tree, fields[:, :match_count], values, failed_step_count)


@kernel
def _match_messages(
    text: Codes, words: Words, edges: Ints, literals: Words, steps: Nodes, first_steps: Ints,
    layouts: Ints, nodes: Nodes, fields: Ints, values: Floats,
) -> tuple[int, int, int]:  # fmt: skip
    """Return the counts of matched messages, of their values, and of the steps that were undone."""
    match_count = value_count = failed_step_count = layout = 0
    for message in range(len(layouts)):
        layouts[message] = NO_LAYOUT
        for _ in range(len(first_steps)):  # The previous message's layout is tried first.
            own = steps[first_steps[layout] :]
            for index in range(len(fields)):
                fields[index, match_count] = -1
            is_match, step_count, count = _match_layout(
                text, words, range(edges[message], edges[message + 1] - 1), literals, own,
                nodes, fields, match_count, values[value_count:],
            )  # fmt: skip
            if is_match:
                layouts[message] = layout
                match_count, value_count = match_count + 1, value_count + count
                break
            failed_step_count += step_count
            layout = layout + 1 if layout + 1 < len(first_steps) else 0
    return match_count, value_count, failed_step_count


@inlined
def _match_layout(
    text: Codes, words: Words, span: range, literals: Words, steps: Nodes,
    nodes: Nodes, fields: Ints, row: int, values: Floats,
) -> tuple[bool, int, int]:  # fmt: skip
    """Return whether text[span] matches, the count of steps taken, and the count of values."""
    u, offset, count = np.uint64, span.start, 0
    for step in range(len(steps)):
        length, hole_type = to_int64(steps[step, LITERAL_LENGTH]), steps[step, HOLE_TYPE]
        start = offset + length
        if start > span.stop or _is_different(
            words, offset, literals, steps[step, LITERAL_START], length
        ):
            break
        if hole_type == NO_HOLE:
            return start == span.stop, step, count
        if hole_type == QUOTED_FIELD:
            offset, kind = find_string_end(text, words, start)
            is_valid = kind == TEXT
        else:
            offset = find_token_end(text, words, start)
            is_valid = 0 < offset - start <= MAX_SCALAR_BYTES
        if hole_type == READING:
            value = parse_number(text, words, start, offset) if is_valid else np.nan
            values[u(count)], count, is_valid = value, count + 1, value == value
        else:
            is_valid &= hole_type == QUOTED_FIELD or 0 <= text[u(start)] - ZERO < 10
            index = steps[step, FIELD_INDEX]
            node = fields[index, row] = row * len(fields) + index
            add_node(nodes, node, -1, TEXT, NO_SPAN, (start, offset))
        if not is_valid:
            break
    return False, step + 1, 0


@inlined
def _is_different(words: Words, offset: int, others: Words, other_offset: int, length: int) -> bool:
    u = np.uint64
    start, other_start, whole = u(offset), u(other_offset), u(length & -8)
    difference = words[start + whole] ^ others[other_start + whole]
    difference &= (u(1) << u((length & 7) << 3)) - u(1)
    index = u(0)
    while index < whole and not difference:
        difference, index = words[start + index] ^ others[other_start + index], index + u(8)
    return bool(difference)
