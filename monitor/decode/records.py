"""Kafka records as the decoders see them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from monitor.decode.reasons import CAUSES, REASON, Reason
from monitor.decode.times import convert_epochs
from monitor.model.arrays import Codes, Ints


class Record(Protocol):
    """The subset of aiokafka's ConsumerRecord that decoding uses."""

    @property
    def value(self) -> bytes | None: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def headers(self) -> Sequence[tuple[str, bytes | None]]: ...
    @property
    def timestamp(self) -> int | None: ...


class Message(NamedTuple):
    """A record that does not come from Kafka."""

    value: bytes | None
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()
    timestamp: int | None = None


@dataclass(slots=True)
class RecordChunk:
    """Consecutive records that are scanned together. An empty payload is skipped."""

    records: Sequence[Record]
    payloads: list[bytes]
    rejected: Counter[str]
    causes: dict[int, str] = field(default_factory=dict)  # By index of the failed message.

    def fail_message(self, message: int, reason: Reason, cause: str = "") -> None:
        if message not in self.causes:
            self.causes[message] = cause or CAUSES[reason]
            self.rejected[reason] += 1
            self.payloads[message] = b""

    def report_scan_errors(self, error_codes: Codes, malformed_cause: str) -> None:
        for message in np.flatnonzero(error_codes).tolist():
            reason = REASON[error_codes[message]]
            if self.payloads[message]:
                self.fail_message(message, reason, malformed_cause * (reason is Reason.MALFORMED))

    def truncate_records(self, count: int) -> None:
        """Leave the records from index `count` on to the next chunk."""
        self.records, self.payloads = self.records[:count], self.payloads[:count]

    def select_records(self, messages: Ints, rejected: Counter[str]) -> "RecordChunk":
        indexes = messages.tolist()
        records = [self.records[index] for index in indexes]
        return RecordChunk(records, [self.payloads[index] for index in indexes], rejected)

    def get_record_times(self, messages: Ints) -> Ints:
        timestamps = [self.records[message].timestamp for message in messages.tolist()]
        return convert_epochs(np.array(timestamps, np.float64), "ms")


def get_header(record: Record, name: str) -> bytes | None:
    for key, value in reversed(record.headers):
        if key == name:
            return value
    return None
