"""Scans Influx line protocol into the tree that Telegraf's JSON would give.

A line is `name[,tag=text...] field=value[,field=value...] [timestamp]`. An invalid line fails its
message, but the other lines in it are still read.
"""

import re

import numpy as np

from monitor.decode.records import RecordChunk
from monitor.decode.tree import (
    ARRAY,
    END,
    ESCAPED,
    FALSE_OFFSET,
    FIELDS_OFFSET,
    HEAD_END,
    MALFORMED,
    MAX_NODES,
    NAME_OFFSET,
    NO_SPAN,
    OBJECT,
    TAGS_OFFSET,
    TEXT,
    TIMESTAMP_OFFSET,
    TOO_LARGE,
    TRUE_OFFSET,
    Nodes,
    Tree,
    add_node,
    join_payloads,
)
from monitor.model.arrays import Codes, Ints, inlined, kernel

QUOTE, BACKSLASH, EQUALS, COMMA, SPACE, NEWLINE, RETURN, HASH = b'"\\=, \n\r#'
SIGNED, UNSIGNED, LETTER_T, LETTER_F, NINE = b"iutf9"
LOWER_CASE = 0x20
IS_DELIMITER = np.isin(np.arange(256), list(b"\0\n\r ,="))
ESCAPE = re.compile(rb'\\([ ,="])')
INVALID = -1


def scan_influx(chunk: RecordChunk) -> Tree:
    data, edges = join_payloads(chunk.payloads)
    tree = Tree.allocate_nodes(data, len(chunk.payloads), len(data) + len(edges))
    tree.unescape = lambda raw: ESCAPE.sub(rb"\1", raw).decode()
    _scan_messages(tree.text, edges, tree.nodes, tree.roots, tree.error_codes)
    chunk.report_scan_errors(tree.error_codes, "a line is not Influx line protocol")
    return tree.trim_nodes()


# A zero byte follows each message, and every loop below stops at one.


@inlined
def _find_name_end(text: Codes, offset: int, is_key: bool) -> int:
    while True:
        while not IS_DELIMITER[text[np.uint64(offset)]]:
            offset += 1
        is_escaped = text[offset] >= SPACE and text[offset - 1] == BACKSLASH
        if not is_escaped and (is_key or text[offset] != EQUALS):
            return offset
        offset += 1


@inlined
def _scan_value(text: Codes, offset: int) -> tuple[int, int, int, int]:
    """Return a field's kind, its span and the offset after it."""
    start = offset
    if text[offset] == QUOTE:
        offset, kind = offset + 1, TEXT
        while text[offset] != QUOTE:
            if text[offset] == BACKSLASH:
                offset, kind = offset + 1, ESCAPED
            if text[offset] == 0:
                return INVALID, 0, 0, offset
            offset += 1
        return kind, start + 1, offset, offset + 1
    while not IS_DELIMITER[text[np.uint64(offset)]]:
        offset += 1
    last = text[offset - 1]
    if offset - start == 1 and last | LOWER_CASE == LETTER_T:
        return TEXT, TRUE_OFFSET, FALSE_OFFSET, offset
    if offset - start == 1 and last | LOWER_CASE == LETTER_F:
        return TEXT, FALSE_OFFSET, NAME_OFFSET, offset
    has_suffix = last in (SIGNED, UNSIGNED) and offset - start > 1 and text[offset - 2] <= NINE
    return TEXT, start, offset - has_suffix, offset


@inlined
def _scan_line(text: Codes, offset: int, nodes: Nodes, root: int, count: int) -> tuple[int, int]:
    """Return the offset reached, and the new node count or INVALID."""
    line, end = count, _find_name_end(text, offset, False)
    if end == offset:
        return offset, INVALID
    count = add_node(nodes, count, root, OBJECT, NO_SPAN, (offset, offset))
    tags = add_node(nodes, count, line, ESCAPED, (NAME_OFFSET, TAGS_OFFSET), (offset, end))
    count = add_node(nodes, tags, line, OBJECT, (TAGS_OFFSET, FIELDS_OFFSET), (end, end))
    offset = end
    while text[offset] == COMMA:
        key_end = _find_name_end(text, offset + 1, True)
        if text[key_end] != EQUALS:
            return key_end, INVALID
        end = _find_name_end(text, key_end + 1, False)
        count = add_node(nodes, count, tags, ESCAPED, (offset + 1, key_end), (key_end + 1, end))
        offset = end
    nodes[tags, END] = offset
    if text[offset] != SPACE:
        return offset, INVALID
    while text[offset + 1] == SPACE:
        offset += 1
    fields, key = count, (FIELDS_OFFSET, TIMESTAMP_OFFSET)
    count = add_node(nodes, count, line, OBJECT, key, (offset, offset))
    while count == fields + 1 or text[offset] == COMMA:
        key_start, key_end = offset + 1, _find_name_end(text, offset + 1, True)
        if text[key_end] != EQUALS:
            return key_end, INVALID
        kind, start, end, offset = _scan_value(text, key_end + 1)
        if kind == INVALID:
            return key_end, INVALID
        count = add_node(nodes, count, fields, kind, (key_start, key_end), (start, end))
    end = offset
    while text[offset] == SPACE:
        offset += 1
    if offset > end and not IS_DELIMITER[text[offset]]:
        start, offset = offset, _find_name_end(text, offset, True)
        count = add_node(nodes, count, line, TEXT, (TIMESTAMP_OFFSET, HEAD_END), (start, offset))
    while text[offset] == SPACE or text[offset] == RETURN:
        offset += 1
    return offset, count if text[offset] == NEWLINE or text[offset] == 0 else INVALID


@kernel
def _scan_messages(text: Codes, edges: Ints, nodes: Nodes, roots: Ints, error_codes: Codes) -> None:
    count = 0
    for message in range(len(error_codes)):
        offset, limit = edges[message], edges[message + 1] - 1
        root = roots[message] = count
        count = add_node(nodes, count, -1, ARRAY, NO_SPAN, NO_SPAN)
        while offset < limit:
            if 0 < text[offset] <= SPACE:
                offset += 1
                continue
            if text[offset] != HASH:
                offset, scanned = _scan_line(text, offset, nodes, root, count)
                if scanned == INVALID or (text[offset] == 0 and offset < limit):
                    error_codes[message] = MALFORMED
                else:
                    count = scanned
            if count - root > MAX_NODES:
                error_codes[message], count = TOO_LARGE, root + 1
                break
            while offset < limit and text[offset] != NEWLINE:
                offset += 1
    roots[len(error_codes)] = count
