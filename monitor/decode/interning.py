"""Interns names and caches a value for each, so that Python handles a name once.

The hash table is one array of 64-bit words: a header, the slots, then the entries. An entry is a
tag, a length, an id, a hash and the name's bytes. A table that is full at its capacity is cleared.
"""

import secrets
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.decode.tree import (
    ARRAY,
    END,
    KEY_END,
    KEY_START,
    KIND,
    PARENT,
    START,
    Nodes,
    Tree,
    Words,
    to_int64,
)
from monitor.model.arrays import Codes, Ints, inlined, kernel

COUNT, USED, SLOTS, MULTIPLIER, NEXT_ENTRY, HEADER = range(6)
TAG, LENGTH, ID, HASH, TAIL, BODY = np.arange(6, dtype=np.uint64)
MIN_SLOTS = 2**11
WORDS_PER_SLOT = 3
FULL = -1
MAX_POSITION = 254  # Later elements of an array share its path.
IS_INDEXED = 0x80  # The label of a container whose path includes its position in an array.
SMALL_TABLE_CAPACITY = 2**15

Key = tuple[np.uint64, np.uint64, np.uint64, np.uint64]  # Tag, start, length and last word.


@inlined
def _match_entry(table: Words, words: Words, entry: np.uint64, key: Key) -> bool:
    """Return whether `entry` has `key`. If so, the entry after it is expected next."""
    u = np.uint64
    tag, start, length, tail = key
    if table[entry + TAG] != tag or table[entry + LENGTH] != length:
        return False
    difference, word_count = table[entry + TAIL] ^ tail, length >> u(3)
    for index in range(word_count):
        difference |= table[entry + BODY + index] ^ words[start + (index << u(3))]
    if not difference:
        table[NEXT_ENTRY] = entry + BODY + word_count
    return not difference


@inlined
def _intern_key(table: Words, words: Words, tag: int, start: int, length: int) -> int:
    """Return the id of a tag and a span of bytes, inserting them if new, or FULL."""
    u = np.uint64
    word_count, multiplier, mask = u(length >> 3), table[MULTIPLIER], table[SLOTS] - u(1)
    tail = words[u(start) + (word_count << u(3))] & ((u(1) << u((length & 7) << 3)) - u(1))
    key, entry = (u(tag), u(start), u(length), tail), table[NEXT_ENTRY]
    # Messages repeat their names in one order, so most lookups need no hash.
    if entry < table[USED] and _match_entry(table, words, entry, key):
        return to_int64(table[entry + ID])
    state = u(tag) * multiplier
    for index in range(word_count):
        state = (state ^ (state >> u(29)) ^ words[u(start) + (index << u(3))]) * multiplier
    state = (state ^ (state >> u(29)) ^ tail) * multiplier
    slot = hash_value = ((state ^ (state >> u(29))) * multiplier) >> u(32)
    while table[u(HEADER) + (slot & mask)]:
        entry = table[u(HEADER) + (slot & mask)]
        if _match_entry(table, words, entry, key):
            return to_int64(table[entry + ID])
        slot += u(1)
    entry, count = table[USED], table[COUNT]
    if count > mask >> u(1) or entry + BODY + word_count > u(len(table)):
        return FULL
    table[u(HEADER) + (slot & mask)] = entry
    table[entry + TAG], table[entry + LENGTH], table[entry + ID] = u(tag), u(length), count
    table[entry + HASH], table[entry + TAIL] = hash_value, tail
    for index in range(word_count):
        table[entry + BODY + index] = words[u(start) + (index << u(3))]
    table[USED], table[COUNT] = entry + BODY + word_count, count + u(1)
    return to_int64(count)


@kernel
def _rehash_entries(table: Words) -> None:
    u = np.uint64
    entry, mask = u(HEADER) + table[SLOTS], table[SLOTS] - u(1)
    while entry < table[USED]:
        slot = table[entry + HASH]
        while table[u(HEADER) + (slot & mask)]:
            slot += u(1)
        table[u(HEADER) + (slot & mask)] = entry
        entry += BODY + (table[entry + LENGTH] >> u(3))


@kernel
def _intern_paths(
    table: Words, words: Words, nodes: Nodes, labels: Codes, ids: Ints, positions: Ints
) -> bool:
    """Intern each node by its keys and labels. In an array, a scalar also has its position."""
    u = np.uint64
    lengths = np.zeros(len(nodes), np.int32)
    for node in range(u(len(nodes))):
        parent, positions[node], tag = nodes[node, PARENT], 0, 0
        label = to_int64(labels[node]) if len(labels) else 0
        if parent >= 0:
            tag = label << 48 | (ids[u(parent)] + 1) << 8
            if nodes[u(parent), KIND] == ARRAY:
                lengths[u(parent)] += 1
                if nodes[node, KIND] > ARRAY or label == IS_INDEXED:
                    positions[node] = min(lengths[u(parent)] - 1, MAX_POSITION)
                    tag += positions[node] + 1
                elif not label:
                    ids[node] = ids[u(parent)]
                    continue
        start = to_int64(nodes[node, KEY_START])
        key_id = ids[node] = _intern_key(table, words, tag, start, nodes[node, KEY_END] - start)
        if key_id == FULL:
            return False
    return True


@kernel
def _intern_fields(
    table: Words, words: Words, nodes: Nodes, fields: Ints, max_length: int, ids: Ints
) -> bool:
    """Intern each row by the contents of its nodes, `fields[:, row]`."""
    for row in range(len(ids)):
        is_repeat = row > 0
        for column in range(len(fields)):
            is_repeat = is_repeat and fields[column, row] == fields[column, row - 1]
        key_id = ids[row - 1] - 1 if is_repeat else FULL
        for column in range(0 if is_repeat else len(fields)):
            node = fields[column, row]
            if node < 0:
                continue
            start = to_int64(nodes[node, START])
            tag, length = (column + 1) << 4 | nodes[node, KIND], nodes[node, END] - start
            if length > max_length:
                tag, length = tag | 8, 0
            field_id = _intern_key(table, words, tag, start, length)
            if field_id != FULL and key_id != FULL:
                field_id = _intern_key(table, words, (key_id + 1) << 32 | field_id, 0, 0)
            if field_id == FULL:
                return False
            key_id = field_id
        ids[row] = key_id + 1  # 0 is for a row with no nodes.
    return True


@kernel
def _intern_pairs(table: Words, words: Words, first_ids: Ints, second_ids: Ints, ids: Ints) -> bool:
    for row in range(len(ids)):
        ids[row] = _intern_key(table, words, first_ids[row] << 32 | second_ids[row], 0, 0)
        if ids[row] == FULL:
            return False
    return True


@kernel
def _find_uncached_rows(ids: Ints, is_cached: NDArray[np.bool_], rows: Ints) -> int:
    count = 0
    for row in range(len(ids)):
        if not is_cached[np.uint64(ids[row])]:
            is_cached[ids[row]] = True
            rows[count] = row
            count += 1
    return count


class InternTable:
    """Maps names to ids, and ids to cached values. Ids are valid until `generation` changes."""

    def __init__(self, value_type: Any = np.int64, capacity: int = 2**19) -> None:
        self._max_slots = 2 * capacity
        self.generation = 0
        self._dependencies: tuple[object, ...] = ()
        self._value_type = value_type
        self.clear_entries()

    def clear_entries(self) -> None:
        self.generation += 1
        # The multiplier is secret so that no sender can choose names that collide.
        self._table = np.array([0, HEADER, 0, secrets.randbits(64) | 1, 0], np.uint64)
        self._is_cached, self._values = np.zeros(0, np.bool_), np.zeros(0, self._value_type)
        self._grow_table()

    def clear_if_changed(self, *dependencies: object) -> None:
        """Clear the table if `dependencies` differ from those of the previous call."""
        if dependencies != self._dependencies:
            self._dependencies = dependencies
            self.clear_entries()

    def intern_paths(self, tree: Tree) -> Ints:
        ids, positions = np.empty(len(tree.nodes), np.int64), np.empty(len(tree.nodes), np.int64)
        self._intern_with_retry(
            lambda table: _intern_paths(table, tree.words, tree.nodes, tree.labels, ids, positions)
        )
        tree.positions = positions
        return ids

    def intern_fields(self, tree: Tree, fields: Ints, max_length: int) -> Ints:
        """Return an id for each `fields[:, row]`. All texts over `max_length` bytes share one."""
        ids, fields = np.empty(fields.shape[1], np.int64), np.ascontiguousarray(fields)
        self._intern_with_retry(
            lambda table: _intern_fields(table, tree.words, tree.nodes, fields, max_length, ids)
        )
        return ids

    def intern_pairs(self, tree: Tree, first_ids: Ints, second_ids: Ints) -> Ints:
        ids = np.empty(len(first_ids), np.int64)
        self._intern_with_retry(
            lambda table: _intern_pairs(table, tree.words, first_ids, second_ids, ids)
        )
        return ids

    def get_values(self, ids: Ints, compute_value: Callable[[int], Any]) -> NDArray[Any]:
        return self.update_cache(ids, compute_value).take(ids, axis=0)

    def update_cache(self, ids: Ints, compute_value: Callable[[int], Any]) -> NDArray[Any]:
        """Return all values by id. `compute_value` receives the first row of each new id."""
        rows = np.empty(len(ids), np.int64)
        if count := _find_uncached_rows(ids, self._is_cached, rows):
            self._values[ids[rows[:count]]] = [compute_value(row) for row in rows[:count].tolist()]
        return self._values

    def _intern_with_retry(self, intern_keys: Callable[[Words], bool]) -> None:
        """The table exceeds `capacity` only for a single chunk that needs it."""
        may_clear = True
        if self._table[SLOTS] > self._max_slots:
            self.clear_entries()
        while not intern_keys(self._table):
            if may_clear and self._table[SLOTS] >= self._max_slots:
                self.clear_entries()
                may_clear = False
            else:
                self._grow_table()

    def _grow_table(self) -> None:
        count, used, slots, multiplier, _ = self._table[:HEADER].tolist()
        entries, slots = self._table[HEADER + slots : used], max(2 * slots, MIN_SLOTS)
        start = HEADER + slots
        self._table = np.zeros(start + slots * WORDS_PER_SLOT, np.uint64)
        self._table[:HEADER] = count, start + len(entries), slots, multiplier, start
        self._table[start : start + len(entries)] = entries
        _rehash_entries(self._table)
        added = slots // 2 + 1 - len(self._is_cached)
        self._is_cached = np.concatenate([self._is_cached, np.zeros(added, np.bool_)])
        self._values = np.concatenate([self._values, np.zeros(added, self._value_type)])
