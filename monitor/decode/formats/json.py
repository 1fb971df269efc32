"""Scans JSON into a tree, a chunk at a time and with no Python object per value.

The structure must be valid, but any bare token may be a value. So `NaN` or `1.#INF`, which real
gateways write and JSON libraries reject, invalidates one reading and not the message.
"""

import string

import msgspec
import numpy as np

from monitor.decode.records import RecordChunk
from monitor.decode.swar import count_numeric_bytes, count_plain_bytes
from monitor.decode.tree import (
    ARRAY,
    END,
    ESCAPED,
    KIND,
    MALFORMED,
    MAX_DEPTH,
    MAX_NODES,
    NO_SPAN,
    NULL,
    OBJECT,
    PARENT,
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
from monitor.model.arrays import Codes, Ints, inlined, kernel

QUOTE, BACKSLASH, COLON, COMMA, SPACE = b'"\\:, '
OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY = b"{}[]"
CASE_BIT = OPEN_OBJECT ^ OPEN_ARRAY
IS_WHITESPACE = np.isin(np.arange(256), list(b" \t\r\n"))
IS_TOKEN_BYTE = np.isin(
    np.arange(256), list((string.ascii_letters + string.digits + "+-./#").encode())
)
NULL_WORD, BYTE_ORDER_MARK = (int.from_bytes(word, "little") for word in (b"null", b"\xef\xbb\xbf"))


def scan_json(chunk: RecordChunk) -> Tree:
    data, edges = join_payloads(chunk.payloads)
    tree = Tree.allocate_nodes(
        data, len(chunk.payloads), len(data) // 2 + len(edges) + 2 * MAX_DEPTH
    )
    tree.unescape = unescape_string
    _scan_messages(tree.text, tree.words, edges, tree.nodes, tree.roots, tree.error_codes)
    chunk.report_scan_errors(tree.error_codes, "the message is not valid JSON")
    return tree.trim_nodes()


def unescape_string(raw: bytes) -> str:
    return msgspec.json.decode(b'"%s"' % raw, type=str)


# A zero byte follows each message, and every loop below stops at one.


@inlined
def _skip_whitespace(text: Codes, offset: int) -> int:
    while text[np.uint64(offset)] <= SPACE and IS_WHITESPACE[text[np.uint64(offset)]]:
        offset += 1
    return offset


@inlined
def find_string_end(text: Codes, words: Words, offset: int) -> tuple[int, int]:
    """Return the offset of the closing quote, or of a zero byte, and the kind."""
    kind = TEXT
    while True:
        plain_count = count_plain_bytes(words[np.uint64(offset)])
        if plain_count == 8:
            offset += 8
            continue
        offset += plain_count
        byte = text[np.uint64(offset)]
        if byte == QUOTE or byte == 0:
            return offset, kind
        if byte == BACKSLASH and text[np.uint64(offset + 1)] != 0:
            offset, kind = offset + 1, ESCAPED
        offset += 1


@inlined
def find_token_end(text: Codes, words: Words, offset: int) -> int:
    while count_numeric_bytes(words[np.uint64(offset)]) == 8:
        offset += 8
    offset += count_numeric_bytes(words[np.uint64(offset)])
    while IS_TOKEN_BYTE[text[np.uint64(offset)]]:
        offset += 1
    return offset


@kernel
def _scan_messages(
    text: Codes, words: Words, edges: Ints, nodes: Nodes, roots: Ints, error_codes: Codes
) -> None:
    u = np.uint64
    count = 0
    for message in range(len(error_codes)):
        offset, limit = edges[message], edges[message + 1] - 1
        root = parent = roots[message] = count
        count = add_node(nodes, count, -1, ARRAY, NO_SPAN, NO_SPAN)
        if words[offset] & u(2**24 - 1) == BYTE_ORDER_MARK:
            offset += 3
        depth, in_object, error_code = 0, False, MALFORMED
        while True:
            offset = _skip_whitespace(text, offset)
            key_start = key_end = 0
            if in_object:
                if text[u(offset)] != QUOTE:
                    break
                key_start = offset + 1
                key_end, _ = find_string_end(text, words, key_start)
                if text[u(key_end)] != QUOTE:
                    break
                offset = _skip_whitespace(text, key_end + 1)
                if text[u(offset)] != COLON:
                    break
                offset = _skip_whitespace(text, offset + 1)

            start, byte = offset, text[u(offset)]
            if byte == QUOTE:
                start += 1
                end, kind = find_string_end(text, words, start)
                if text[u(end)] != QUOTE:
                    break
                offset = end + 1
            elif byte | CASE_BIT == OPEN_OBJECT:
                end, kind, offset = offset, OBJECT if byte == OPEN_OBJECT else ARRAY, offset + 1
            else:
                offset = find_token_end(text, words, offset)
                if offset == start:
                    break
                is_null = offset - start == 4 and words[start] & u(2**32 - 1) == NULL_WORD
                end, kind = offset, NULL if is_null else TEXT
            count = add_node(nodes, count, parent, kind, (key_start, key_end), (start, end))
            if count - root > MAX_NODES:
                error_code = TOO_LARGE
                break

            offset = _skip_whitespace(text, offset)
            if kind <= ARRAY:
                parent, depth, in_object = count - 1, depth + 1, kind == OBJECT
                if depth > MAX_DEPTH:
                    error_code = TOO_DEEP
                    break
                if text[u(offset)] != (CLOSE_OBJECT if in_object else CLOSE_ARRAY):
                    continue
            while depth and text[u(offset)] == (CLOSE_OBJECT if in_object else CLOSE_ARRAY):
                nodes[parent, END] = offset + 1
                parent, depth = to_int64(nodes[parent, PARENT]), depth - 1
                in_object = nodes[parent, KIND] == OBJECT
                offset = _skip_whitespace(text, offset + 1)
            if depth:
                if text[u(offset)] != COMMA:
                    break
                offset += 1
            elif offset == limit:
                error_code = 0
                break
            elif count == root + 2 and kind > ARRAY:
                break
            elif text[u(offset)] | CASE_BIT != OPEN_OBJECT:
                break  # Only objects and arrays may follow one another, as in JSON Lines.
        if error_code:
            error_codes[message], count = error_code, root + 1
    roots[len(error_codes)] = count
