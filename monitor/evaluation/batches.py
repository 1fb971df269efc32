"""Merges a recording's batches, because the engine has a fixed cost for each asset in a batch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from monitor.decode.selection import concatenate_readings
from monitor.model.readings import Readings

TARGET_READINGS_PER_ASSET = 2**16
MAX_BATCH_READINGS = 2**22  # 96 MiB.


def merge_batches(batches: Iterable[list[Readings]]) -> Iterator[list[Readings]]:
    """Yield batches with one part for each asset, in which its readings keep their order."""
    pending: defaultdict[str, list[Readings]] = defaultdict(list)
    reading_count = 0
    for batch in batches:
        for readings in filter(len, batch):
            pending[readings.asset].append(readings)
            reading_count += len(readings)
        max_count = min(TARGET_READINGS_PER_ASSET * len(pending), MAX_BATCH_READINGS)
        if pending and reading_count >= max_count:
            yield _take_batch(pending)
            reading_count = 0
    if pending:
        yield _take_batch(pending)


def _take_batch(pending: dict[str, list[Readings]]) -> list[Readings]:
    """Empty `pending`, and release each asset's parts as soon as they are concatenated."""
    return [concatenate_readings(pending.pop(asset)) for asset in list(pending)]
