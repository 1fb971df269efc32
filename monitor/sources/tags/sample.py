"""A summary of each tag's readings, whose size does not depend on the recording's length."""

import numpy as np

from monitor.config.tag_map import Name
from monitor.model.arrays import Floats, Ints, Singles
from monitor.model.errors import InputError
from monitor.model.readings import Readings

MAX_TAGS = 50_000
BIN_COUNT = 512
HEAD_LENGTH = 512


class TagSample:
    """Keeps means over common time bins, which double as needed, and each tag's first readings."""

    def __init__(self) -> None:
        self.indexes: dict[Name, int] = {}
        self._sums = np.zeros((2, 0, BIN_COUNT))  # Sums and counts. Bin b is at b % BIN_COUNT.
        self._heads, self._head_counts = np.zeros((0, HEAD_LENGTH)), np.zeros(0, np.int64)
        self._shift = 0  # A bin lasts 2**shift microseconds.
        self._bins = range(0)
        self._known_names: dict[str, tuple[tuple[str, ...], Ints]] = {}  # The latest, by asset.

    def add_readings(self, readings: Readings) -> None:
        is_valid = np.isfinite(readings.value)
        tags = self._register_tags(readings)[readings.channel[is_valid]]
        times, values = readings.time[is_valid], readings.value[is_valid]
        if len(tags):
            self._extend_time_range(int(times.min()), int(times.max()))
            cells = tags * BIN_COUNT + (times >> self._shift) % BIN_COUNT
            np.add.at(self._sums[0].reshape(-1), cells, values)
            np.add.at(self._sums[1].reshape(-1), cells, 1.0)
            is_needed = self._head_counts[tags] < HEAD_LENGTH
            self._extend_heads(tags[is_needed], values[is_needed])

    def get_heads(self) -> Floats:
        """Return the first readings as [tag, reading], padded with NaN."""
        return self._heads[: len(self.indexes)]

    def compute_changes(self, step_count: int) -> Singles:
        """Return each tag's changes over 1 / `step_count` of the recording, with unit norm.

        Their dot products are correlations. Levels would correlate through any common trend.
        """
        sums, counts = self._sums[
            :, : len(self.indexes), np.array(self._bins, np.int64) % BIN_COUNT
        ]
        sums, counts = sums[:, counts.any(0)], counts[:, counts.any(0)]
        latest = np.maximum.accumulate(np.where(counts > 0, np.arange(counts.shape[1]), 0), 1)
        lag = max(counts.shape[1] // step_count, 1)
        with np.errstate(all="ignore"):
            means = np.take_along_axis(sums / counts, latest, 1)
            changes = np.nan_to_num(means[:, lag:] - means[:, :-lag], posinf=0, neginf=0)
            changes[np.abs(changes) <= 1e-12 * np.abs(means[:, lag:])] = 0  # Rounding of the sums.
            changes -= changes.sum(1, keepdims=True) / changes.shape[1]
            changes /= np.linalg.norm(changes, axis=1, keepdims=True)
        return np.asarray(np.nan_to_num(changes), np.float32)

    def _register_tags(self, readings: Readings) -> Ints:
        names, tags = self._known_names.get(readings.asset, ((), np.zeros(0, np.int64)))
        if names != readings.names:
            indexes, asset = self.indexes, readings.asset
            tags = np.array(
                [indexes.setdefault((asset, name), len(indexes)) for name in readings.names]
            )
            self._known_names[asset] = readings.names, tags
        if len(self.indexes) > MAX_TAGS:
            raise InputError(f"the input has over {MAX_TAGS:,} tags; organize a part at a time")
        if (count := len(self.indexes) - len(self._heads)) > 0:
            count = max(count, len(self._heads) // 4)
            self._sums = np.pad(self._sums, ((0, 0), (0, count), (0, 0)))
            self._heads = np.pad(self._heads, ((0, count), (0, 0)), constant_values=np.nan)
            self._head_counts = np.pad(self._head_counts, (0, count))
        return tags

    def _extend_time_range(self, first_time: int, last_time: int) -> None:
        first, last, extra_shift = first_time >> self._shift, last_time >> self._shift, 0
        if self._bins:
            first, last = min(first, self._bins[0]), max(last, self._bins[-1])
        while (last >> extra_shift) - (first >> extra_shift) >= BIN_COUNT:
            extra_shift += 1
        if extra_shift:
            previous, self._sums = self._sums, np.zeros_like(self._sums)
            for index in self._bins:
                self._sums[..., (index >> extra_shift) % BIN_COUNT] += previous[
                    ..., index % BIN_COUNT
                ]
        self._shift += extra_shift
        self._bins = range(first >> extra_shift, (last >> extra_shift) + 1)

    def _extend_heads(self, tags: Ints, values: Floats) -> None:
        order = tags.argsort(kind="stable")
        tags, values = tags[order], values[order]
        positions = self._head_counts[tags] + np.arange(len(tags)) - tags.searchsorted(tags)
        has_room = positions < HEAD_LENGTH
        self._heads[tags[has_room], positions[has_room]] = values[has_room]
        np.add.at(self._head_counts, tags, 1)
