"""Scans binary Avro into a tree, by following the tables of a compiled schema."""

import numpy as np

from monitor.decode.formats.avro_schema import (
    BOOLEAN,
    BYTES,
    DECIMAL,
    DOUBLE,
    ENUM,
    LIST,
    LOCAL,
    LONG,
    MAP,
    MAX_SCALE,
    NULL_TYPE,
    RECORD,
    SINGLE,
    UNION,
    VARIABLE_DECIMAL,
    VARIABLE_SIZE,
    AvroSchemaTable,
)
from monitor.decode.tree import (
    ARRAY,
    END,
    FALSE_OFFSET,
    FLOAT,
    INTEGER,
    LOCAL_TIME,
    MALFORMED,
    MAX_DEPTH,
    MAX_NODES,
    NAME_OFFSET,
    NO_SPAN,
    NULL,
    OBJECT,
    PARENT,
    TEXT,
    TOO_DEEP,
    TOO_LARGE,
    TRUE_OFFSET,
    Nodes,
    Tree,
    Words,
    add_node,
    join_payloads,
    to_int64,
)
from monitor.model.arrays import Codes, Floats, Ints, inlined, kernel

NO_SCHEMA = -1
MAX_DECIMAL_BYTES = 32
POWERS_OF_TEN = np.array([float(10**power) for power in range(MAX_SCALE + 1)])
# Nulls and records take no bytes, so only a node count can bound them.
NODES_PER_BYTE, SPARE_NODES = 3, 16


def scan_avro(table: AvroSchemaTable, payloads: list[bytes], root_types: list[int]) -> Tree:
    names, types, members = table.get_arrays()
    data, edges = join_payloads(payloads, names)
    max_nodes = NODES_PER_BYTE * int(edges[-1] - edges[0]) + SPARE_NODES * len(edges)
    tree = Tree.allocate_nodes(data, len(payloads), max_nodes)
    tree.numbers = np.empty(max_nodes, np.int64)
    inputs = tree.text, tree.words, edges, np.array(root_types, np.int64), types, members
    outputs = tree.nodes, tree.numbers, tree.numbers.view(float), tree.roots, tree.error_codes
    _scan_messages(*inputs, *outputs)
    return tree.trim_nodes()


@inlined
def _get_row(table: Ints, index: int) -> tuple[int, int, int]:
    return table[index, 0], table[index, 1], table[index, 2]


@inlined
def _read_long(text: Codes, offset: int, limit: int) -> tuple[int, int]:
    """Return a zigzag varint and the offset after it, which is past `limit` if it is invalid."""
    bits = shift = 0
    while offset < limit and shift < 64:
        byte = to_int64(text[np.uint64(offset)])
        bits, shift, offset = bits | (byte & 0x7F) << shift, shift + 7, offset + 1
        if byte < 0x80:
            return to_int64(np.uint64(bits) >> np.uint64(1)) ^ -(bits & 1), offset
    return 0, limit + 1


@kernel
def _scan_messages(
    text: Codes, words: Words, edges: Ints, root_types: Ints, types: Ints, members: Ints,
    nodes: Nodes, integers: Ints, floats: Floats, roots: Ints, error_codes: Codes,
) -> None:  # fmt: skip
    """While a container is open, `integers` holds its type, and `remaining` its member count."""
    count, remaining = 0, np.empty(MAX_DEPTH + 2, np.int64)
    for message in range(len(error_codes)):
        offset, limit = edges[message], edges[message + 1] - 1
        root = parent = roots[message] = count
        count = add_node(nodes, count, -1, ARRAY, NO_SPAN, NO_SPAN)
        max_count = root + min(NODES_PER_BYTE * (limit - offset) + SPARE_NODES, MAX_NODES)
        next_type, key_start, key_end, depth, error_code = root_types[message], 0, 0, 0, MALFORMED
        while next_type != NO_SCHEMA and offset <= limit:
            code, first, size = _get_row(types, next_type)
            start, kind = offset, FLOAT
            if code in (UNION, ENUM):
                choice, offset = _read_long(text, offset, limit)
                if not 0 <= choice < size:
                    break
                next_type, start, end = _get_row(members, first + choice)
                if code == UNION:
                    continue
                kind = TEXT
            elif code == DOUBLE:
                integers[count] = to_int64(words[offset])
                offset = end = offset + 8
            elif code == SINGLE:
                floats[count] = np.uint32(words[offset]).view(np.float32)
                offset = end = offset + 4
            elif code in (LONG, LOCAL):
                integers[count], offset = _read_long(text, offset, limit)
                end, kind = offset, INTEGER if code == LONG else LOCAL_TIME
            elif code in (BYTES, DECIMAL, VARIABLE_DECIMAL):
                scale = first
                if code == VARIABLE_DECIMAL:
                    scale, offset = _read_long(text, offset, limit)
                if size == VARIABLE_SIZE:
                    size, start = _read_long(text, offset, limit)
                if not 0 <= size <= limit - start:
                    break
                offset = end = start + size
                if (
                    code != BYTES
                    and 0 < size <= MAX_DECIMAL_BYTES
                    and -MAX_SCALE <= scale <= MAX_SCALE
                ):
                    unscaled = float(np.int8(text[start]))
                    for byte_offset in range(start + 1, end):
                        unscaled = unscaled * 256 + text[byte_offset]
                    power = POWERS_OF_TEN[abs(scale)]
                    floats[count] = unscaled / power if scale >= 0 else unscaled * power
                else:
                    kind = TEXT
            elif code == BOOLEAN:
                start, end = (
                    (TRUE_OFFSET, FALSE_OFFSET) if text[offset] else (FALSE_OFFSET, NAME_OFFSET)
                )
                offset, kind = offset + 1, TEXT
            else:
                end, kind = offset, NULL if code == NULL_TYPE else ARRAY if code == LIST else OBJECT
            count = add_node(nodes, count, parent, kind, (key_start, key_end), (start, end))
            if kind <= ARRAY:
                parent, depth, integers[count - 1] = count - 1, depth + 1, next_type
                remaining[depth] = size if code == RECORD else 0
            if depth > MAX_DEPTH or count >= max_count:
                error_code = TOO_DEEP if depth > MAX_DEPTH else TOO_LARGE
                break

            while depth:
                code, first, size = _get_row(types, integers[parent])
                if remaining[depth] == 0 and code != RECORD:
                    remaining[depth], offset = _read_long(text, offset, limit)
                    if remaining[depth] < 0:  # The block's size in bytes follows.
                        remaining[depth] = -remaining[depth]
                        _, offset = _read_long(text, offset, limit)
                if remaining[depth]:
                    break
                nodes[parent, END] = min(offset, limit)
                parent, depth = to_int64(nodes[parent, PARENT]), depth - 1
            if not depth:
                error_code = 0 if offset == limit else MALFORMED
                break
            member = first + size - remaining[depth] if code == RECORD else first
            next_type, key_start, key_end = _get_row(members, member)
            remaining[depth] -= 1
            if code == MAP:
                size, key_start = _read_long(text, offset, limit)
                if not 0 <= size <= limit - key_start:
                    break
                offset = key_end = key_start + size
        if error_code:
            error_codes[message], count = error_code, root + 1
    roots[len(error_codes)] = count
