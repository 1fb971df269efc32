"""Scans Sparkplug B's protobuf into a tree with a node per metric, and a table of their details.

Field numbers are those of Eclipse Tahu's sparkplug_b.proto. A node's key is the metric's name or,
if it has none, the bytes of its alias field.
"""

import numpy as np

from monitor.decode.tree import (
    ARRAY,
    END,
    FLOAT,
    INTEGER,
    KEY_END,
    KEY_START,
    KIND,
    MALFORMED,
    MAX_DEPTH,
    MAX_NODES,
    NO_SPAN,
    NULL,
    OBJECT,
    PARENT,
    START,
    TEXT,
    TOO_DEEP,
    TOO_LARGE,
    Nodes,
    Tree,
    Words,
    add_node,
    join_payloads,
    to_int64,
)
from monitor.decode.values import GOOD_OPC_DA_CODES
from monitor.model.arrays import Codes, Ints, inlined, kernel

ALIAS, TIME, DATATYPE, FLAGS = range(4)  # The columns of the details.
HAS_NAME, HAS_ALIAS, IS_NULL, IS_LONG, IS_HISTORICAL, IS_BAD, IS_DEFINITION = (
    1 << bit for bit in range(7)
)
INHERITED = IS_HISTORICAL | IS_BAD | IS_DEFINITION
NO_NUMBER = ARRAY  # The kind of a metric that holds bytes, an array or a data set.

# A tag is a field's number and its wire type.
VARINT, FIXED_64, DELIMITED, FIXED_32 = 0, 1, 2, 5
PAYLOAD_TIME, METRIC, DEFINITION = 1 << 3, 2 << 3 | DELIMITED, 5 << 3
METRIC_ALIAS, METRIC_TIME, METRIC_TYPE, HISTORICAL, NULLED = (
    field << 3 for field in (2, 3, 4, 5, 7)
)
INT_VALUE, LONG_VALUE, BOOLEAN_VALUE = (field << 3 for field in (10, 11, 14))
FLOAT_VALUE, DOUBLE_VALUE = 12 << 3 | FIXED_32, 13 << 3 | FIXED_64
NAME, PROPERTIES, STRING_VALUE, BYTES_VALUE, DATA_SET, TEMPLATE = (
    field << 3 | DELIMITED for field in (1, 9, 15, 16, 17, 18)
)
PROPERTY_KEY, PROPERTY_VALUE = 1 << 3 | DELIMITED, 2 << 3 | DELIMITED
PROPERTY_INT, PROPERTY_LONG = 3 << 3, 4 << 3
QUALITY = int.from_bytes(b"Quality", "little")
FIRST_GOOD, LAST_GOOD = GOOD_OPC_DA_CODES[0], GOOD_OPC_DA_CODES[-1]
INVALID = -1


def scan_sparkplug(payloads: list[bytes]) -> tuple[Tree, Ints]:
    data, edges = join_payloads(payloads)
    max_nodes = len(data) // 2 + len(edges)
    tree = Tree.allocate_nodes(data, len(payloads), max_nodes)
    tree.numbers, details = np.empty(max_nodes, np.int64), np.empty((max_nodes, 4), np.int64)
    outputs = tree.nodes, tree.numbers, details, tree.roots, tree.error_codes
    _scan_messages(tree.text, tree.words, edges, *outputs)
    return tree.trim_nodes(), details[: tree.roots[-1]]


@inlined
def _read_varint(text: Codes, offset: int) -> tuple[int, int]:
    """The zero byte after each message ends a truncated varint."""
    bits = shift = 0
    while True:
        byte = to_int64(text[np.uint64(offset)])
        bits, shift, offset = bits | (byte & 0x7F) << shift, shift + 7, offset + 1
        if byte < 0x80 or shift > 63:
            return bits, offset


@inlined
def _read_field(text: Codes, words: Words, offset: int, limit: int) -> tuple[int, int, int]:
    """Return a field's tag or INVALID, its bits or the offset of its bytes, and its end."""
    tag, offset = _read_varint(text, offset)
    wire, bits = tag & 7, 0
    if tag < 8 or offset >= limit:
        return INVALID, 0, limit
    if wire == VARINT:
        bits, offset = _read_varint(text, offset)
    elif wire == DELIMITED:
        size, bits = _read_varint(text, offset)
        offset = bits + size if 0 <= size <= limit else limit + 1
    elif wire in (FIXED_64, FIXED_32):
        bits, offset = to_int64(words[np.uint64(offset)]), offset + (8 if wire == FIXED_64 else 4)
    else:
        offset = limit + 1
    return (tag, bits, offset) if offset <= limit else (INVALID, 0, limit)


@inlined
def _has_bad_quality(text: Codes, words: Words, start: int, limit: int) -> bool:
    """A property set lists its keys and its values separately, in the same order."""
    offset, quality_index, keys = start, -1, 0
    while offset < limit:
        tag, key, offset = _read_field(text, words, offset, limit)
        if tag == INVALID:
            return True
        if tag == PROPERTY_KEY:
            if offset - key == 7 and to_int64(words[key]) & (1 << 56) - 1 == QUALITY:
                quality_index = keys
            keys += 1
    offset = start
    while offset < limit and quality_index >= 0:
        tag, inner, offset = _read_field(text, words, offset, limit)
        quality_index -= tag == PROPERTY_VALUE
        while quality_index < 0 and inner < offset:
            tag, code, inner = _read_field(text, words, inner, offset)
            if tag in (PROPERTY_INT, PROPERTY_LONG):
                return not FIRST_GOOD <= code <= LAST_GOOD
    return False


@inlined
def add_metric(nodes: Nodes, details: Ints, count: int, parent: int, kind: int) -> int:
    for column in (ALIAS, TIME, DATATYPE, FLAGS):
        details[count, column] = 0
    return add_node(nodes, count, parent, kind, NO_SPAN, NO_SPAN)


@inlined
def inherit_details(nodes: Nodes, details: Ints, count: int) -> None:
    """Copy each payload's and template's time and flags to its metrics."""
    for node in range(count):
        parent = nodes[node, PARENT]
        if parent < 0:
            continue
        nodes[parent, KIND] = OBJECT
        details[node, FLAGS] |= details[parent, FLAGS] & INHERITED
        if details[node, TIME] == 0:
            details[node, TIME] = details[parent, TIME]
        if details[node, FLAGS] & IS_NULL and nodes[node, KIND] > NULL:
            nodes[node, KIND] = NULL


@kernel
def _scan_messages(
    text: Codes, words: Words, edges: Ints,
    nodes: Nodes, numbers: Ints, details: Ints, roots: Ints, error_codes: Codes,
) -> None:  # fmt: skip
    """Levels alternate: a payload or a template at even depths, and a metric at odd ones."""
    count, limits = 0, np.empty(2 * MAX_DEPTH + 2, np.int64)
    for message in range(len(error_codes)):
        offset, limits[0] = edges[message], edges[message + 1] - 1
        root = node = roots[message] = count
        count, depth, error_code = add_metric(nodes, details, count, -1, OBJECT), 0, 0
        while not error_code and (depth or offset < limits[0]):
            if offset == limits[depth]:
                node, depth = to_int64(nodes[node, PARENT]) if depth & 1 else node, depth - 1
                continue
            start = offset
            tag, bits, offset = _read_field(text, words, offset, limits[depth])
            if tag == INVALID:
                error_code = MALFORMED
            elif not depth & 1:
                if tag == METRIC:
                    count = add_metric(nodes, details, count, node, NULL)
                    node, depth = count - 1, depth + 1
                    limits[depth], offset = offset, bits
                    if depth > 2 * MAX_DEPTH or count - root > MAX_NODES:
                        error_code = TOO_DEEP if depth > 2 * MAX_DEPTH else TOO_LARGE
                elif tag == PAYLOAD_TIME and not depth:
                    details[root, TIME] = bits
                elif tag == DEFINITION and depth and bits:
                    details[node, FLAGS] |= IS_DEFINITION
            elif tag == METRIC_TIME:
                details[node, TIME] = bits
            elif tag == DOUBLE_VALUE:
                nodes[node, KIND], numbers[node] = FLOAT, bits
            elif tag == METRIC_ALIAS:
                details[node, ALIAS] = bits
                details[node, FLAGS] |= HAS_ALIAS
                if not details[node, FLAGS] & HAS_NAME:
                    nodes[node, KEY_START], nodes[node, KEY_END] = start, offset
            elif tag == NAME and offset > bits:
                details[node, FLAGS] |= HAS_NAME
                nodes[node, KEY_START], nodes[node, KEY_END] = bits, offset
            elif tag == METRIC_TYPE:
                details[node, DATATYPE] = bits
            elif tag == FLOAT_VALUE:
                widened = np.float64(np.uint32(bits).view(np.float32))
                nodes[node, KIND], numbers[node] = FLOAT, widened.view(np.int64)
            elif tag in (INT_VALUE, LONG_VALUE, BOOLEAN_VALUE):
                nodes[node, KIND], numbers[node] = INTEGER, bits
                details[node, FLAGS] |= IS_LONG if tag == LONG_VALUE else 0
            elif tag == STRING_VALUE:
                nodes[node, KIND], nodes[node, START], nodes[node, END] = TEXT, bits, offset
            elif tag in (HISTORICAL, NULLED) and bits:
                details[node, FLAGS] |= IS_HISTORICAL if tag == HISTORICAL else IS_NULL
            elif tag == PROPERTIES:
                details[node, FLAGS] |= IS_BAD if _has_bad_quality(text, words, bits, offset) else 0
            elif tag in (BYTES_VALUE, DATA_SET):
                nodes[node, KIND] = NO_NUMBER
            elif tag == TEMPLATE:
                depth += 1
                nodes[node, KIND], limits[depth], offset = OBJECT, offset, bits
        if error_code:
            error_codes[message], count = error_code, root + 1
    roots[len(error_codes)] = count
    inherit_details(nodes, details, count)
