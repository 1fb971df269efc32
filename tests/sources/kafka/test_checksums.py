"""The batches of a fetch response are verified as aiokafka would verify them."""

import pytest
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder

from monitor.sources.kafka.adapter import fetching


def build_batch(magic, value):
    if magic < 2:
        builder = LegacyRecordBatchBuilder(magic, 0, 2**20)
        builder.append(0, 1000, b"key", value)
    else:
        builder = DefaultRecordBatchBuilder(magic, 0, 0, -1, -1, -1, 2**20)
        builder.append(0, 1000, b"key", value, [])
    return bytes(builder.build())


def read_values(data):
    batches, values = fetching.fetcher.MemoryRecords(data), []
    while batches.has_next():
        values += [record.value for record in batches.next_batch()]
    return values


@pytest.mark.parametrize("magic", [1, 2])
def test_intact_batches_are_read_and_a_truncated_last_one_is_left(magic):
    values = [b"", b"12.5", bytes(range(256)) * 100]
    data = b"".join(build_batch(magic, value) for value in values)
    assert read_values(data) == values
    assert read_values(data[:-1]) == values[:-1]


@pytest.mark.parametrize("magic", [1, 2])
def test_a_changed_value_fails_the_checksum(magic):
    data = build_batch(magic, b"first") + build_batch(magic, b"12.5")
    with pytest.raises(CorruptRecordException):
        read_values(data.replace(b"12.5", b"13.5"))
