"""Temporary storage for readings that may not fit in memory."""

import pickle
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from monitor.model.errors import InputError
from monitor.model.readings import Readings

MAX_MEMORY_BYTES = 2**25


@contextmanager
def translate_scratch_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror};"
            " free some space, or set TMPDIR to a larger disk"
        ) from None


class ReadingSpool:
    """Stores readings by asset, at about 9 bytes each, on disk past MAX_MEMORY_BYTES."""

    def __init__(self) -> None:
        self.channels: dict[str, dict[str, None]] = defaultdict(dict)  # Ordered sets, by asset.
        self._offsets: dict[str, list[int]] = defaultdict(list)
        self._file = tempfile.SpooledTemporaryFile(MAX_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append_readings(self, readings: Readings) -> None:
        self.channels[readings.asset] |= dict.fromkeys(readings.names)
        run_starts = np.flatnonzero(np.diff(readings.time, prepend=-1))
        record = (
            readings.names,
            readings.channel.astype(np.min_scalar_type(len(readings.names))),
            readings.time[run_starts],
            np.diff(run_starts, append=len(readings)).astype(np.int32),
            readings.value,
        )
        with translate_scratch_errors():
            self._offsets[readings.asset].append(self._file.seek(0, 2))
            pickle.dump(record, self._file)
            self._file.flush()

    def read_asset(self, asset: str, rename_to: str) -> Iterator[Readings]:
        for offset in self._offsets[asset]:
            self._file.seek(offset)
            names, channel, times, run_lengths, values = pickle.load(self._file)
            time = np.repeat(times, run_lengths)
            yield Readings(rename_to, names, channel.astype(np.int64), time, values)
