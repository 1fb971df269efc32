"""Envelopes that are removed from a message before its format is scanned."""

import base64
import zlib
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

import msgspec

from monitor.config.bounds import Bounds
from monitor.config.topics import Topic
from monitor.decode.reasons import Reason, RejectedError
from monitor.model.times import EPOCH

CONFLUENT_PREFIX = 5  # A zero, then a four-byte schema id.
GZIP_WINDOW = 16 + zlib.MAX_WBITS
DECIMAL = "org.apache.kafka.connect.data.Decimal"
VARIABLE_SCALE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
# Debezium encodes a DATETIME without a zone as if it were UTC. Units per millisecond, by type.
DEBEZIUM_LOCAL_TIMES = {
    "io.debezium.time.Timestamp": 1,
    "io.debezium.time.MicroTimestamp": 1000,
    "io.debezium.time.NanoTimestamp": 1_000_000,
}
MAX_DECIMAL_BYTES = 48


def build_unwrapper(topic: Topic, bounds: Bounds) -> Callable[[bytes], bytes] | None:
    if "connect" in (topic.envelope, topic.format):
        return ConnectEnvelope(has_zone=topic.zone is not None).unwrap_message
    if topic.envelope == "gzip":
        return partial(inflate_stream, max_bytes=bounds.message_bytes, window=GZIP_WINDOW)
    return _strip_schema_id if topic.envelope == "confluent" else None


def inflate_stream(data: bytes, max_bytes: int, window: int) -> bytes:
    stream = zlib.decompressobj(window)
    try:
        payload = stream.decompress(data, max_bytes + 1)
    except zlib.error:
        raise RejectedError(Reason.MALFORMED, "the compressed data is invalid") from None
    if len(payload) > max_bytes:
        raise RejectedError(Reason.TOO_LARGE)
    if not stream.eof or stream.unused_data:
        raise RejectedError(Reason.MALFORMED, "the message is not one complete compressed stream")
    return payload


def format_decimal(unscaled: bytes, scale: int) -> str | None:
    """Format a big-endian two's complement integer and its scale as a number."""
    if not 0 < len(unscaled) <= MAX_DECIMAL_BYTES:
        return None
    return f"{int.from_bytes(unscaled, signed=True)}e{-scale}"


def _strip_schema_id(message: bytes) -> bytes:
    return message[CONFLUENT_PREFIX:] if message[0] == 0 else message


class _Envelope(msgspec.Struct):
    schema: msgspec.Raw
    payload: msgspec.Raw


class ConnectEnvelope:
    """Kafka Connect's JsonConverter, which with `schemas.enable` sends a schema and a payload."""

    def __init__(self, *, has_zone: bool) -> None:
        self._plain_prefix = b'{"schema":null,"payload":'
        self._local_times = DEBEZIUM_LOCAL_TIMES if has_zone else {}
        self._logical_types = [
            name.encode() for name in (DECIMAL, VARIABLE_SCALE_DECIMAL, *self._local_times)
        ]
        self._schema_text = b""  # The latest schema with logical types.
        self._schema: dict[str, Any] = {}

    def unwrap_message(self, message: bytes) -> bytes:
        # The schema is most of a message, and rarely changes.
        if message.startswith(self._plain_prefix) and message.endswith(b"}}"):
            payload = message[len(self._plain_prefix) : -1]
            if payload.startswith(b"{"):
                return payload
        try:
            envelope = msgspec.json.decode(message, type=_Envelope)
        except (ValueError, RecursionError):
            return message
        try:
            return self._convert_payload(bytes(envelope.schema), bytes(envelope.payload))
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError):
            raise RejectedError(Reason.MALFORMED, "the payload does not match its schema") from None

    def _convert_payload(self, schema: bytes, payload: bytes) -> bytes:
        if payload == b"null":
            return b""
        if payload.startswith(b'"'):  # A bridge has put a whole message into a string or bytes.
            text = msgspec.json.decode(payload, type=str)
            is_bytes = (msgspec.json.decode(schema) or {}).get("type") == "bytes"
            return base64.b64decode(text) if is_bytes else text.encode()
        if schema != self._schema_text:
            if not any(name in schema for name in self._logical_types):
                self._plain_prefix = b'{"schema":%s,"payload":' % schema
                return payload
            self._schema_text, self._schema = schema, msgspec.json.decode(schema)
        return msgspec.json.encode(self._convert_value(self._schema, msgspec.json.decode(payload)))

    def _convert_value(self, schema: dict[str, Any], value: Any) -> Any:
        """Rewrite decimals as numbers, and local times as ISO 8601 without an offset."""
        name = schema.get("name")
        if isinstance(value, str) and name == DECIMAL:
            return _decode_decimal(value, int(schema["parameters"]["scale"]))
        if isinstance(value, int) and name in self._local_times:
            time = EPOCH + timedelta(microseconds=value * 1000 // self._local_times[name])
            return time.replace(tzinfo=None).isoformat()
        if isinstance(value, list) and "items" in schema:
            return [self._convert_value(schema["items"], item) for item in value]
        if not isinstance(value, dict):
            return value
        if name == VARIABLE_SCALE_DECIMAL:
            return _decode_decimal(value["value"], int(value["scale"]))
        if "fields" in schema and "by_name" not in schema:
            schema["by_name"] = {field["field"]: field for field in schema["fields"]}
        members, default = schema.get("by_name", {}), schema.get("values", {})
        return {
            key: self._convert_value(members.get(key, default), item) for key, item in value.items()
        }


def _decode_decimal(text: str, scale: int) -> str:
    try:
        return format_decimal(base64.b64decode(text, validate=True), scale) or text
    except ValueError:
        return text
