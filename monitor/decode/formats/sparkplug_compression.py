"""Eclipse Tahu's compressed payloads: a whole payload, deflated, in the `body` of another."""

import zlib

from monitor.decode.envelopes import inflate_stream
from monitor.decode.reasons import Reason, RejectedError

COMPRESSED_UUID = b"SPBV1.0_COMPRESSED"
ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS  # Tahu's DEFLATE has a zlib header.
UUID_FIELD, BODY_FIELD = 4, 5


def decompress_payload(payload: bytes, max_bytes: int) -> bytes:
    """Return the inner payload, or `payload` itself if it is not compressed."""
    if COMPRESSED_UUID not in payload:
        return payload
    from google.protobuf import empty_pb2, message, unknown_fields

    try:
        fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(payload))
    except message.DecodeError:
        raise RejectedError(Reason.MALFORMED, "the message is not a Sparkplug B payload") from None
    contents = {field.field_number: field.data for field in fields if isinstance(field.data, bytes)}
    if contents.get(UUID_FIELD) != COMPRESSED_UUID:
        return payload
    return inflate_stream(contents.get(BODY_FIELD, b""), max_bytes, ZLIB_OR_GZIP)
