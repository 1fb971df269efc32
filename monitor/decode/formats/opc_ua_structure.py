"""Labels the nodes of an OPC UA PubSub JSON message by its structure (Parts 6 and 14).

Paths alone cannot do this: every header is optional, and a key such as `Value` or `Status`
belongs to a DataValue in one object and to a user's structure in the next.
"""

import numpy as np

from monitor.decode.interning import IS_INDEXED, MAX_POSITION
from monitor.decode.keywords import build_keyword_table, match_keyword
from monitor.decode.tree import (
    ARRAY,
    KEY_END,
    KEY_START,
    KIND,
    NULL,
    OBJECT,
    PARENT,
    START,
    TEXT,
    Nodes,
    Tree,
    Words,
    to_int64,
)
from monitor.model.arrays import Codes, Ints, inlined, kernel

# Labels. A HEADER node is left to the field mapping. FIELD and ELEMENT add to a channel's name.
HEADER, PAYLOAD, FIELD, VALUE, SOURCE_TIME, SERVER_TIME, PAYLOAD_TIME = range(7)
STATUS, STATUS_CODE, STATUS_SYMBOL, METADATA, UNMAPPED = range(7, 12)
ELEMENT = IS_INDEXED

# Keys, as bits, so that an object's members combine into a mask.
(
    OTHER_KEY, VALUE_KEY, BODY_KEY, STATUS_KEY, SOURCE_KEY, SERVER_KEY, TYPE_KEY, ANNOTATION_KEY,
    CODE_KEY, SYMBOL_KEY, PAYLOAD_KEY, MESSAGES_KEY, NODE_KEY, HEADER_KEY, TIMESTAMP_KEY,
    HAS_DATA_VALUES,
) = (1 << bit for bit in range(16))  # fmt: skip
TIME_KEYS = SOURCE_KEY | SERVER_KEY
WRAPPER_KEYS = VALUE_KEY | BODY_KEY | STATUS_KEY | TIME_KEYS | TYPE_KEY | ANNOTATION_KEY
KEYWORDS = build_keyword_table(
    {
        keyword: code
        for code, keywords in {
            VALUE_KEY: "Value",
            BODY_KEY: "Body UaBody",
            STATUS_KEY: "Status StatusCode",
            SOURCE_KEY: "SourceTimestamp",
            SERVER_KEY: "ServerTimestamp",
            TYPE_KEY: "Type TypeId Encoding Dimensions",
            ANNOTATION_KEY: "UaType UaTypeId UaEncoding SourcePicoseconds ServerPicoseconds",
            CODE_KEY: "Code",
            SYMBOL_KEY: "Symbol",
            PAYLOAD_KEY: "Payload",
            MESSAGES_KEY: "Messages",
            NODE_KEY: "NodeId DisplayName",
            HEADER_KEY: "MessageType MessageId PublisherId DataSetWriterId DataSetWriterName",
            TIMESTAMP_KEY: "Timestamp",
        }.items()
        for keyword in keywords.split()
    }
)
# The null DateTime of JSON, and that of the binary encoding.
NULL_TIME_PREFIXES = tuple(np.frombuffer(b"0001-01-1601-01-", np.uint64))


def label_nodes(tree: Tree) -> Ints:
    """Set `tree.labels`, and return the first member of each DataValue that has no value."""
    count = len(tree.nodes)
    tree.labels, placeholders = np.empty(count, np.uint8), np.empty(count, np.int64)
    keys, masks = np.empty(count, np.int32), np.empty(count, np.int32)
    _collect_keys(KEYWORDS, tree.words, tree.nodes, keys, masks)
    return placeholders[
        : _assign_labels(tree.words, tree.nodes, keys, masks, tree.labels, placeholders)
    ]


@inlined
def _is_wrapper(mask: int) -> bool:
    """Whether an object with these members is a DataValue, a Variant or an ExtensionObject."""
    if mask & TIME_KEYS and mask & VALUE_KEY:
        return True
    has_content = mask & (VALUE_KEY | BODY_KEY | STATUS_KEY | TIME_KEYS) != 0
    return has_content and mask & ~(WRAPPER_KEYS | HAS_DATA_VALUES) == 0


@kernel
def _collect_keys(
    keywords: np.ndarray, words: Words, nodes: Nodes, keys: Nodes, masks: Nodes
) -> None:
    """Compute each node's key, and the mask of each object's members."""
    u = np.uint64
    masks[:] = 0
    for index in range(len(nodes) - 1, -1, -1):  # Children precede their parents here.
        node = u(index)
        parent, mask = to_int64(nodes[node, PARENT]), masks[node]
        start, end = to_int64(nodes[node, KEY_START]), to_int64(nodes[node, KEY_END])
        key = keys[node] = match_keyword(keywords, words, start, end) or OTHER_KEY
        if parent < 0 or nodes[u(parent), KIND] != OBJECT:
            continue
        is_variant = mask & (BODY_KEY | TYPE_KEY | ANNOTATION_KEY) and not mask & (
            TIME_KEYS | STATUS_KEY
        )
        has_data_values = (_is_wrapper(mask) and not is_variant) or (
            key == PAYLOAD_KEY and mask & HAS_DATA_VALUES
        )
        masks[u(parent)] |= key | (HAS_DATA_VALUES if has_data_values else 0)


@inlined
def _label_message(mask: int) -> int:
    if mask & (PAYLOAD_KEY | MESSAGES_KEY | HEADER_KEY) or (mask & NODE_KEY and mask & VALUE_KEY):
        return HEADER
    return VALUE if _is_wrapper(mask) else PAYLOAD


@inlined
def _label_header_member(key: int, parent_mask: int) -> int:
    if key == PAYLOAD_KEY:
        return PAYLOAD
    if key == VALUE_KEY and parent_mask & NODE_KEY:  # OPC Publisher's samples.
        return VALUE
    # OPC Publisher copies one bad field's status to the message, so it is ignored with DataValues.
    if key == STATUS_KEY and parent_mask & HAS_DATA_VALUES:
        return METADATA
    return HEADER


@inlined
def _label_value_member(key: int, parent_mask: int) -> int:
    if key & TIME_KEYS:
        return SOURCE_TIME if key == SOURCE_KEY else SERVER_TIME
    if key == ANNOTATION_KEY:
        return METADATA
    if not _is_wrapper(parent_mask):
        return FIELD
    if key & (VALUE_KEY | BODY_KEY):
        return VALUE
    return STATUS if key == STATUS_KEY else METADATA if key == TYPE_KEY else UNMAPPED


@kernel
def _assign_labels(
    words: Words, nodes: Nodes, keys: Nodes, masks: Nodes, labels: Codes, placeholders: Ints
) -> int:
    """While an array is open, its cell in `masks` counts its elements."""
    u = np.uint64
    placeholder_count = 0
    for index in range(len(nodes)):
        node = u(index)
        parent, kind, key = to_int64(nodes[node, PARENT]), nodes[node, KIND], keys[node]
        if parent < 0:
            labels[node], keys[node] = HEADER, MESSAGES_KEY
            continue
        label = outer = to_int64(labels[u(parent)])
        is_element, parent_mask = nodes[u(parent), KIND] == ARRAY, masks[u(parent)]
        if outer == HEADER:
            holds_messages = is_element and keys[u(parent)] == MESSAGES_KEY
            if kind == OBJECT and (holds_messages or key == MESSAGES_KEY):
                label = _label_message(masks[node])
            elif holds_messages:
                keys[node] = MESSAGES_KEY
            elif not is_element:
                label = _label_header_member(key, parent_mask)
        elif outer == STATUS:
            label = (
                STATUS_CODE if key == CODE_KEY else STATUS_SYMBOL if key == SYMBOL_KEY else METADATA
            )
        elif outer not in (PAYLOAD, FIELD, VALUE, ELEMENT):
            label = UNMAPPED if outer == UNMAPPED else METADATA
        elif is_element:
            masks[u(parent)] += 1
            if kind <= ARRAY:
                label = ELEMENT if parent_mask <= MAX_POSITION else UNMAPPED
            else:  # An array of scalars is one `text` reading, unless it is nested in another.
                label = UNMAPPED if outer == ELEMENT else METADATA
        elif outer == PAYLOAD:
            is_headerless = keys[u(parent)] != PAYLOAD_KEY
            has_time = is_headerless and key & (TIMESTAMP_KEY | TIME_KEYS) and kind == TEXT
            label = PAYLOAD_TIME if has_time else FIELD
        else:
            label = _label_value_member(key, parent_mask)
        labels[node] = label
        is_time = SOURCE_TIME <= label <= PAYLOAD_TIME or (label == HEADER and key == TIMESTAMP_KEY)
        if kind == TEXT and is_time and words[u(nodes[node, START])] in NULL_TIME_PREFIXES:
            nodes[node, KIND] = NULL
        elif kind == OBJECT and label in (FIELD, VALUE, ELEMENT):
            if not masks[node]:
                nodes[node, KIND] = NULL
            elif _is_wrapper(masks[node]) and not masks[node] & (VALUE_KEY | BODY_KEY):
                placeholders[placeholder_count] = index + 1
                placeholder_count += 1
    return placeholder_count
