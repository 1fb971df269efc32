"""Sparkplug as JSON, as Eclipse Tahu and Cirrus Link's injectors serialize it.

The JSON tree is reduced to the binary format's tree of metrics, so the two share all their rules.
"""

from dataclasses import replace
from functools import lru_cache

import msgspec
import numpy as np

from monitor.decode.base import Decoder
from monitor.decode.formats import sparkplug_scan as scan
from monitor.decode.formats.json import scan_json
from monitor.decode.formats.sparkplug import Payloads, SparkplugDecoder
from monitor.decode.formats.sparkplug_births import (
    MAX_TOPIC_BYTES,
    Address,
    get_address,
    parse_address,
)
from monitor.decode.keywords import build_keyword_table, match_keyword
from monitor.decode.reasons import Reason
from monitor.decode.records import RecordChunk
from monitor.decode.scalars import parse_digits, parse_number
from monitor.decode.tree import (
    ARRAY,
    END,
    KEY_END,
    KEY_START,
    KIND,
    NULL,
    OBJECT,
    PARENT,
    START,
    TEXT,
    Nodes,
    Words,
    to_int64,
)
from monitor.model.arrays import Codes, Ints, inlined, kernel

# What a JSON container is. Those from TOPIC on are also the codes of their keys.
OTHER, DOCUMENTS, METRIC, TOPIC, PAYLOAD, METRICS, VALUE, PROPERTIES, QUALITY = range(9)
NAME, ALIAS, TIMESTAMP, DATATYPE, HISTORICAL, IS_NULL, DEFINITION = range(9, 16)
KEYS = build_keyword_table(
    {"topic": TOPIC, "payload": PAYLOAD, "metrics": METRICS, "value": VALUE, "name": NAME}
    | {"properties": PROPERTIES, "Quality": QUALITY, "alias": ALIAS, "timestamp": TIMESTAMP}
    | {"dataType": DATATYPE, "datatype": DATATYPE, "isHistorical": HISTORICAL, "isNull": IS_NULL}
    | {"isDefinition": DEFINITION}
)
# JSON integers carry their sign, so only the types that are not read need a code.
DATATYPES = build_keyword_table(
    {"DateTime": 13, "UUID": 15, "DataSet": 16, "Bytes": 17, "File": 18}
)
LETTER_T = ord("t")


class _Topic(msgspec.Struct, rename="camel"):
    group_id: str
    edge_node_id: str
    device_id: str | None = None
    type: str | None = None


class SparkplugJsonDecoder(SparkplugDecoder):
    def needs_unwrapping(self, chunk: RecordChunk) -> bool:
        return Decoder.needs_unwrapping(self, chunk)

    def unwrap_payload(self, payload: bytes) -> bytes:
        return Decoder.unwrap_payload(self, payload)

    def scan_payloads(self, chunk: RecordChunk) -> Payloads:
        source = scan_json(chunk)
        count = len(source.nodes)
        tree = replace(source, nodes=np.empty_like(source.nodes), roots=np.empty_like(source.roots))
        details, documents = np.empty((count, 4), np.int64), np.empty((count + 1, 3), np.int64)
        arrays = source.text, source.words, source.nodes, tree.nodes, tree.roots, details, documents
        documents = documents[: _collect_metrics(KEYS, DATATYPES, *arrays)]
        roots = np.append(documents[:, 0], tree.roots[-1])
        _, starts, ends = documents.T
        ends = np.where(ends - starts <= MAX_TOPIC_BYTES, ends, starts)
        topics = map(tree.data.__getitem__, map(slice, starts.tolist(), ends.tolist()))
        addresses = list(map(_parse_topic, topics))
        if not all(address and address.verb == "DATA" for address in set(addresses)):
            messages = tree.get_message_indices(documents[:, 0]).tolist()
            addresses = [
                _resolve_address(chunk, *pair) for pair in zip(messages, addresses, strict=True)
            ]
        for message in np.flatnonzero(np.diff(tree.roots) == 0).tolist():
            address = get_address(chunk.records[message])
            if chunk.payloads[message] and not (address and address.is_control):
                chunk.fail_message(
                    message, Reason.NO_READINGS, "the message is not a Sparkplug JSON object"
                )
        return Payloads(tree.trim_nodes(), details[: tree.roots[-1]], roots, addresses)


def _resolve_address(chunk: RecordChunk, message: int, address: Address | None) -> Address | None:
    """Fall back to the record's key and headers. Return None for a payload that is not read."""
    if not (address := address or get_address(chunk.records[message])):
        cause = "the message has no Sparkplug topic, in its body, key or headers"
        chunk.fail_message(message, Reason.MALFORMED, cause)
    return None if not address or address.is_control else address


@lru_cache(2**14)
def _parse_topic(text: bytes) -> Address | None:
    """Parse the `topic` member: an object, or the inside of a string with the MQTT topic."""
    if not text.startswith(b"{"):
        return parse_address(text.replace(b"\\/", b"/"))
    try:
        topic = msgspec.json.decode(text, type=_Topic)
    except ValueError:
        return Address("STATE") if b'"STATE"' in text else None
    message_type = topic.type or ("DDATA" if topic.device_id else "NDATA")
    parts = "spBv1.0", topic.group_id, message_type, topic.edge_node_id, topic.device_id
    return parse_address("/".join(filter(None, parts)).encode())


@inlined
def _set_metric_field(
    datatypes: np.ndarray, text: Codes, words: Words, source: Nodes, node: int, key: int,
    nodes: Nodes, details: Ints, metric: int,
) -> None:  # fmt: skip
    start, end = to_int64(source[node, START]), to_int64(source[node, END])
    kind = source[node, KIND]
    if key == VALUE:  # An object is a data set, unless metrics follow in it.
        nodes[metric, KIND], nodes[metric, START], nodes[metric, END] = max(kind, ARRAY), start, end
    elif kind < TEXT or end == start:
        return
    elif key == NAME:
        details[metric, scan.FLAGS] |= scan.HAS_NAME
        nodes[metric, KEY_START], nodes[metric, KEY_END] = start, end
    elif key == ALIAS:
        details[metric, scan.ALIAS] = parse_digits(words, start, end, np.uint64(0))[0]
        details[metric, scan.FLAGS] |= scan.HAS_ALIAS
        # Include the key, so that an alias cannot equal a name.
        if not details[metric, scan.FLAGS] & scan.HAS_NAME:
            nodes[metric, KEY_START], nodes[metric, KEY_END] = source[node, KEY_START], end
    elif key == DATATYPE:
        details[metric, scan.DATATYPE] = match_keyword(datatypes, words, start, end)
    elif key in (HISTORICAL, IS_NULL) and text[start] == LETTER_T:
        details[metric, scan.FLAGS] |= scan.IS_HISTORICAL if key == HISTORICAL else scan.IS_NULL


@kernel
def _collect_metrics(
    keys: np.ndarray, datatypes: np.ndarray, text: Codes, words: Words, source: Nodes,
    nodes: Nodes, roots: Ints, details: Ints, documents: Ints,
) -> int:  # fmt: skip
    """Fill the tree, and each document's root and span of `topic`. Return the document count."""
    u = np.uint64
    contexts, owners = np.empty(len(source), np.uint8), np.empty(len(source), np.int32)
    count = message_count = document_count = 0
    for node in range(len(source)):
        parent, kind = to_int64(source[node, PARENT]), source[node, KIND]
        if parent < 0:
            roots[message_count], contexts[node], owners[node] = count, DOCUMENTS, -1
            message_count += 1
            continue
        outer, owner, context = contexts[u(parent)], to_int64(owners[u(parent)]), OTHER
        start, end = to_int64(source[node, START]), to_int64(source[node, END])
        key = match_keyword(
            keys, words, to_int64(source[node, KEY_START]), to_int64(source[node, KEY_END])
        )
        if outer == DOCUMENTS and kind == ARRAY:
            context = DOCUMENTS
        elif outer == DOCUMENTS and kind == OBJECT:
            documents[document_count, 0], documents[document_count, 1] = count, 0
            documents[document_count, 2], document_count = 0, document_count + 1
            context, owner = PAYLOAD, count
            count = scan.add_metric(nodes, details, count, -1, OBJECT)
        elif outer == METRICS and kind == OBJECT:
            count = scan.add_metric(nodes, details, count, owner, NULL)
            context, owner = METRIC, count - 1
        elif key == TIMESTAMP and outer in (PAYLOAD, METRIC) and kind == TEXT:
            time = parse_number(text, words, start, end)
            details[owner, scan.TIME] = to_int64(time) if abs(time) < 2.0**62 else -1
        elif key == METRICS and outer in (PAYLOAD, VALUE) and kind == ARRAY:
            context = METRICS
        elif outer == PAYLOAD and key == TOPIC:
            documents[document_count - 1, 1], documents[document_count - 1, 2] = start, end
        elif outer == METRIC:
            _set_metric_field(datatypes, text, words, source, node, key, nodes, details, owner)
            context = key if key in (VALUE, PROPERTIES) else OTHER
        elif (outer == PAYLOAD and key == PAYLOAD) or (outer == PROPERTIES and key == QUALITY):
            context = key
        elif outer == VALUE and key == DEFINITION and text[start] == LETTER_T:
            details[owner, scan.FLAGS] |= scan.IS_DEFINITION
        elif outer == QUALITY and key == VALUE and kind == TEXT:
            is_good = scan.FIRST_GOOD <= parse_number(text, words, start, end) <= scan.LAST_GOOD
            details[owner, scan.FLAGS] |= 0 if is_good else scan.IS_BAD
        contexts[node], owners[node] = context, owner
    roots[message_count] = count
    scan.inherit_details(nodes, details, count)
    return document_count
