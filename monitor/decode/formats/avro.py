"""Avro in Confluent's framing."""

from pathlib import Path

from monitor.decode.envelopes import CONFLUENT_PREFIX
from monitor.decode.formats.avro_scan import NO_SCHEMA, scan_avro
from monitor.decode.formats.avro_schema import AvroSchemaTable
from monitor.decode.formats.confluent import SCHEMA_HEADER, ConfluentDecoder, get_frames
from monitor.decode.reasons import RejectedError
from monitor.decode.records import RecordChunk, get_header
from monitor.decode.registry import NamedSchema
from monitor.decode.tree import Tree


class AvroDecoder(ConfluentDecoder[int]):
    """A compiled schema is the index of its root type in the table."""

    SCHEMA_TYPE = "AVRO"

    def clear_schemas(self) -> None:
        super().clear_schemas()
        self._table = AvroSchemaTable()

    def compile_schema(self, schemas: list[NamedSchema]) -> int:
        return self._table.add_schema([schema.text for schema in schemas])

    def load_schema(self, path: Path) -> int:
        return self._table.add_schema([path.read_text("utf-8-sig")])

    def scan_chunk(self, chunk: RecordChunk) -> Tree:
        frames = get_frames(chunk.records)
        types = [self.schemas.get(frame, NO_SCHEMA) for frame in frames]
        for message, frame in enumerate(frames if NO_SCHEMA in types else ()):
            if types[message] == NO_SCHEMA and chunk.payloads[message]:
                try:
                    types[message] = self.get_schema(frame)
                except RejectedError as error:
                    chunk.fail_message(message, error.reason, str(error))
        bodies = [
            payload
            if record.headers and get_header(record, SCHEMA_HEADER)
            else payload[CONFLUENT_PREFIX:]
            for record, payload in zip(chunk.records, chunk.payloads, strict=True)
        ]
        tree = scan_avro(self._table, bodies, types)
        chunk.report_scan_errors(tree.error_codes, "the message does not match its Avro schema")
        return tree
