"""The output of every scanner: one table of nodes that point into the messages' bytes.

Nodes are in document order, parents first. Each message has a root, which is an array of the
documents in it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from monitor.decode.reasons import CODE, Reason, RejectedError
from monitor.model.arrays import Codes, Flags, Ints, inlined

Nodes = NDArray[np.int32]
Words = NDArray[np.uint64]
Span = tuple[int, int]

# In a kernel, `int` would leave an integer as narrow or unsigned as it was.
to_int64 = cast(Callable[[Any], int], np.int64)

PARENT, KIND, KEY_START, KEY_END, START, END = range(6)
COLUMNS = 6
NO_SPAN = (0, 0)

OBJECT, ARRAY, NULL = range(3)
TEXT, ESCAPED = 3, 4  # Literal text, and text that needs `unescape`.
FLOAT, INTEGER, LOCAL_TIME = 5, 6, 7  # From a binary format, with their bits in `numbers`.

MAX_DEPTH = 32
MAX_NODES = 2**20  # In one message. Tiny fields would otherwise cost a hundred times their size.
MALFORMED, TOO_DEEP, TOO_LARGE = (
    CODE[reason] for reason in (Reason.MALFORMED, Reason.TOO_DEEP, Reason.TOO_LARGE)
)

# The bytes start with keywords that a scanner may point to, where the format only implies them.
HEAD = b"truefalsenametagsfieldstimestamp"
TRUE_OFFSET, FALSE_OFFSET, NAME_OFFSET, TAGS_OFFSET = 0, 4, 9, 13
FIELDS_OFFSET, TIMESTAMP_OFFSET, HEAD_END = 17, 23, 32
# They end with padding, so that a 64-bit word can be read at any offset.
PADDING = bytes(8)

MAX_BYTES_PER_CHARACTER = 12  # A surrogate pair, escaped.


@inlined
def add_node(nodes: Nodes, count: int, parent: int, kind: int, key: Span, value: Span) -> int:
    """Write the next node, and return the new count."""
    row = np.uint64(count)
    nodes[row, PARENT], nodes[row, KIND] = parent, kind
    nodes[row, KEY_START], nodes[row, KEY_END] = key
    nodes[row, START], nodes[row, END] = value
    return count + 1


def join_payloads(payloads: list[bytes], head: bytes = HEAD) -> tuple[bytes, Ints]:
    """Return one text with a zero byte after each payload, and the offsets of their edges."""
    pieces = [head, *payloads, PADDING]
    sizes = np.fromiter(map(len, pieces), np.int64, len(pieces) - 1)
    return b"\0".join(pieces), (sizes + 1).cumsum()


def view_words(data: bytes) -> Words:
    """Return the eight bytes that start at each offset."""
    return np.ndarray(len(data) - 7, np.uint64, data, strides=(1,))


@dataclass(slots=True)
class Tree:
    data: bytes
    nodes: Nodes
    roots: Ints  # A node per message, and then the number of nodes.
    error_codes: Codes  # A reason's code per message.
    unescape: Callable[[bytes], str] = bytes.decode
    numbers: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    # By node, if the format distinguishes nodes of one path. Labels are part of the interned path.
    labels: Codes = field(default_factory=lambda: np.empty(0, np.uint8))
    # The indices of array elements, once paths are interned.
    positions: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def allocate_nodes(cls, data: bytes, messages: int, max_nodes: int) -> Self:
        nodes = np.empty((max_nodes, COLUMNS), np.int32)
        return cls(data, nodes, np.empty(messages + 1, np.int64), np.zeros(messages, np.uint8))

    def trim_nodes(self) -> Self:
        self.nodes = self.nodes[: self.roots[-1]]
        return self

    def add_text_nodes(self, values: list[bytes | None]) -> Ints:
        """Return a new node, outside any message, for each of `values`, or -1 if it is empty."""
        texts = [value or b"" for value in values]
        data, edges = join_payloads(texts, head=self.data)
        added = np.full((len(texts), COLUMNS), TEXT, np.int32)
        added[:, START], added[:, END] = edges[:-1], edges[1:] - 1
        indices = np.arange(len(self.nodes), len(self.nodes) + len(texts))
        self.data, self.nodes = data, np.concatenate([self.nodes, added])
        return np.where(added[:, END] > added[:, START], indices, -1)

    @property
    def text(self) -> Codes:
        return np.frombuffer(self.data, np.uint8)

    @property
    def words(self) -> Words:
        return view_words(self.data)

    def get_message_indices(self, nodes: Ints) -> Ints:
        return self.roots.searchsorted(nodes, side="right") - 1

    def is_unquoted(self, nodes: Ints) -> Flags:
        """Whether each scalar is written as a number or a keyword, and not as a string."""
        if len(self.numbers):
            return np.asarray(self.nodes[nodes, KIND] >= FLOAT)
        return np.asarray(self.text[self.nodes[nodes, START] - 1] != ord('"'))

    def get_key(self, node: int, max_length: int) -> str:
        _, _, start, end, _, _ = self.nodes[node].tolist()
        return self._decode_span(start, end, self.unescape, max_length)

    def get_text(self, node: int, max_length: int) -> str:
        """Return a node as text. An object gives its members' values, ordered by key."""
        _, kind, _, _, start, end = self.nodes[node].tolist()
        if kind >= FLOAT:
            return str(self.numbers[node].view(np.float64 if kind == FLOAT else np.int64))
        if kind > ARRAY:
            return self._decode_span(
                start, end, self.unescape if kind == ESCAPED else None, max_length
            )
        _check_length(end - start, max_length)
        following = self.nodes[node + 1 : node + 1 + end - start]
        is_member = (following[:, PARENT] == node) & (following[:, KIND] > NULL)
        members = (node + 1 + np.flatnonzero(is_member)).tolist()
        members.sort(key=lambda member: self.get_key(member, max_length))
        return "/".join(self.get_text(member, max_length) for member in members)

    def get_text_or_none(self, node: int, max_bytes: int) -> str | None:
        """Return a node as text, or None if it is too long or not UTF-8."""
        if self.nodes[node, END] - self.nodes[node, START] > max_bytes:
            return None
        try:
            return self.get_text(node, max_bytes)
        except RejectedError:
            return None

    def _decode_span(
        self, start: int, end: int, unescape: Callable[[bytes], str] | None, max_length: int
    ) -> str:
        _check_length(end - start, max_length)
        raw = self.data[start:end]
        try:
            return unescape(raw) if unescape and b"\\" in raw else raw.decode()
        except ValueError:
            raise RejectedError(Reason.BAD_NAME) from None


def _check_length(size: int, max_length: int) -> None:
    if size > max_length * MAX_BYTES_PER_CHARACTER:
        raise RejectedError(Reason.NAME_TOO_LONG)
