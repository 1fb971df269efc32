"""A client of a Confluent-compatible schema registry."""

import base64
import http.client
import urllib.error
import urllib.request
import uuid
from typing import Literal, NamedTuple
from urllib.parse import quote

import msgspec

from monitor.config.topics import SchemaRegistry
from monitor.decode.reasons import Reason, RejectedError, RetryLaterError

TIMEOUT_SECONDS = 5
MAX_RESPONSE_BYTES = 2**23
MAX_REFERENCES = 100
# The registry's own codes for an unknown subject, version and schema. Any other 404 may come from
# a proxy or a wrong address, and does not justify dropping a message.
NOT_FOUND_CODES = (40401, 40402, 40403)

SchemaType = Literal["AVRO", "PROTOBUF"]


class NamedSchema(NamedTuple):
    name: str  # The name under which another schema refers to it.
    text: str


class _Reference(msgspec.Struct):
    subject: str
    version: int
    name: str = ""


class _Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[_Reference] | None = None


class _ErrorResponse(msgspec.Struct):
    error_code: int


class RegistryClient:
    def __init__(self, settings: SchemaRegistry) -> None:
        self._settings = settings
        self._context = settings.tls.create_context() if settings.tls else None

    def fetch_schemas(self, key: bytes, schema_type: SchemaType) -> list[NamedSchema]:
        """Return the schema with this id (4 bytes) or GUID (16), after all that it refers to."""
        schemas: list[NamedSchema] = []
        # With this format, a Protobuf schema is a FileDescriptorProto in base64, not source text.
        query = ["format=serialized"] if schema_type == "PROTOBUF" else []
        visited: set[tuple[str, str]] = set()

        def fetch_recursively(name: str, path: str, *parameters: str) -> None:
            visited.add((name, path))
            schema = self._fetch_schema(f"{path}?{'&'.join(parameters)}".removesuffix("?"))
            if schema.schema_type != schema_type:
                cause = f"the schema is not of type {schema_type}; check the topic's format"
                raise RejectedError(Reason.UNKNOWN_SCHEMA, cause)
            if len(visited) > MAX_REFERENCES:
                raise RejectedError(Reason.UNKNOWN_SCHEMA, "the schema has too many references")
            for reference in schema.references or ():
                target = (
                    f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
                )
                if (reference.name, target) not in visited:
                    fetch_recursively(reference.name, target, "deleted=true", *query)
            schemas.append(NamedSchema(name, schema.schema))

        fetch_recursively("", _get_schema_path(key), *query)
        return schemas

    def fetch_schema_type(self, key: bytes) -> str:
        return self._fetch_schema(_get_schema_path(key)).schema_type

    def check_connection(self) -> None:
        """Raise RetryLaterError unless the registry answers and accepts the credentials."""
        self._send_request("subjects")

    def _fetch_schema(self, path: str) -> _Schema:
        try:
            return msgspec.json.decode(self._send_request(path), type=_Schema)
        except ValueError:
            raise self._build_retry_error("did not answer with a schema; check the url") from None

    def _send_request(self, path: str) -> bytes:
        request = urllib.request.Request(f"{self._settings.url.rstrip('/')}/{path}")
        if self._settings.username:
            password = self._settings.password.get_value() if self._settings.password else ""
            credentials = base64.b64encode(f"{self._settings.username}:{password}".encode())
            request.add_unredirected_header("Authorization", f"Basic {credentials.decode()}")
        try:
            try:
                response = urllib.request.urlopen(
                    request, None, TIMEOUT_SECONDS, context=self._context
                )
            except urllib.error.HTTPError as error_response:
                response = error_response
            with response:
                status, body = response.status, bytes(response.read(MAX_RESPONSE_BYTES))
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise self._build_retry_error(f"cannot be reached: {cause}") from None
        if status == 200:
            return body
        if status == 404 and _parse_error_code(body) in NOT_FOUND_CODES:
            raise RejectedError(Reason.UNKNOWN_SCHEMA, "the registry does not have the schema")
        remedy = "; check username and password" if status in (401, 403) else ""
        raise self._build_retry_error(f"answered HTTP {status}{remedy}")

    def _build_retry_error(self, problem: str) -> RetryLaterError:
        return RetryLaterError(f"the schema registry at {self._settings.url} {problem}")


def _get_schema_path(key: bytes) -> str:
    if len(key) == 16:
        return f"schemas/guids/{uuid.UUID(bytes=key)}"
    return f"schemas/ids/{int.from_bytes(key)}"


def _parse_error_code(body: bytes) -> int | None:
    try:
        return msgspec.json.decode(body, type=_ErrorResponse).error_code
    except ValueError:
        return None
