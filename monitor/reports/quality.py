"""Each channel's data quality, gathered in one pass and in constant memory per channel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from monitor.model.arrays import Floats, Ints, kernel
from monitor.model.readings import Readings
from monitor.reports.axes import build_value_axis
from monitor.reports.plots import draw_band

BUCKET_COUNT = 48
COUNTERS = (
    "reading_count", "valid_count", "repeat_count", "out_of_order_count", "bucket_size",
    "first_time", "latest_time", "gap_start", "gap_end",
    "run_start", "run_count", "flat_start", "flat_end", "flat_count",
)  # fmt: skip
STATISTICS = np.dtype(
    [(name, np.int64) for name in COUNTERS]
    + [(name, np.float64) for name in ("previous_value", "running_mean", "square_sum")]
)

# The thresholds of the findings.
MAX_MISSING_FRACTION, MAX_REPEAT_FRACTION = 0.05, 0.9
MAX_GAP_INTERVALS = 10
MIN_FLAT_READINGS, MAX_FLAT_RATIO = 20, 20  # The ratio is to the mean length of the other runs.


@kernel
def _accumulate_readings(
    slots: Ints, channel: Ints, times: Ints, values: Floats, statistics: Any, outlines: Floats
) -> None:
    for index in range(len(values)):
        slot, time, value = slots[channel[index]], times[index], values[index]
        record = statistics[slot]
        previous_count = record.reading_count
        record.reading_count += 1
        if previous_count == 0:
            record.first_time, record.bucket_size = time, 1
        elif time <= record.latest_time:
            record.out_of_order_count += 1
        elif time - record.latest_time > record.gap_end - record.gap_start:
            record.gap_start, record.gap_end = record.latest_time, time
        record.latest_time = time
        if previous_count >= BUCKET_COUNT * record.bucket_size:
            record.bucket_size *= 2
            _merge_buckets(outlines, slot)
        if not np.isfinite(value):
            continue
        if record.valid_count > 0 and value == record.previous_value:
            record.repeat_count += 1
            record.run_count += 1
            if record.run_count > record.flat_count:
                record.flat_start, record.flat_end = record.run_start, time
                record.flat_count = record.run_count
        else:
            record.run_start, record.run_count = time, 1
        record.previous_value = value
        record.valid_count += 1
        deviation = value - record.running_mean
        record.running_mean += deviation / record.valid_count
        record.square_sum += deviation * (value - record.running_mean)
        bucket = previous_count // record.bucket_size
        outlines[slot, bucket, 0] = min(outlines[slot, bucket, 0], value)
        outlines[slot, bucket, 1] = max(outlines[slot, bucket, 1], value)


@kernel
def _merge_buckets(outlines: Floats, slot: int) -> None:
    """Merge a full outline's buckets in pairs, which frees its second half."""
    for bucket in range(BUCKET_COUNT):
        low, high = np.inf, -np.inf
        for source in range(2 * bucket, min(2 * bucket + 2, BUCKET_COUNT)):
            low = min(low, outlines[slot, source, 0])
            high = max(high, outlines[slot, source, 1])
        outlines[slot, bucket, 0] = low
        outlines[slot, bucket, 1] = high


class Span(NamedTuple):
    start: int
    end: int

    @property
    def duration(self) -> int:
        return self.end - self.start


class Finding(NamedTuple):
    name: str
    span: Span | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ChannelQuality:
    """Fractions run from 0 to 1, times are in microseconds, and NaN is no value."""

    channel: str
    valid_count: int
    missing_fraction: float  # Of the readings of the asset's most frequent channel.
    repeat_fraction: float
    interval: float  # The mean, without the longest gap.
    longest_gap: int
    mean: float
    deviation: float
    lows: Floats  # The outline of the readings, in order of arrival.
    highs: Floats
    findings: list[Finding]

    @property
    def low(self) -> float:
        return float(np.fmin.reduce(self.lows))

    @property
    def high(self) -> float:
        return float(np.fmax.reduce(self.highs))

    def draw_outline(self) -> str:
        x, y = np.linspace(0, 1, len(self.lows)), build_value_axis(self.lows, self.highs)
        return draw_band(x, y.to_position(self.lows), y.to_position(self.highs))


class QualityStatistics:
    """The channels of one asset."""

    def __init__(self) -> None:
        self._slots: dict[str, int] = {}
        self._cached_names: tuple[str, ...] = ()
        self._cached_slots = np.empty(0, dtype=np.int64)
        self._statistics = np.zeros(0, STATISTICS)
        self._outlines = np.zeros((0, BUCKET_COUNT, 2))

    def add_readings(self, readings: Readings) -> None:
        if readings.names != self._cached_names:
            self._cached_names = readings.names
            self._cached_slots = self._allocate_slots(readings.names)
        arrays = readings.channel, readings.time, readings.value
        _accumulate_readings(self._cached_slots, *arrays, self._statistics, self._outlines)

    def get_span(self) -> Span | None:
        records = self._statistics[self._statistics["reading_count"] > 0]
        if not len(records):
            return None
        return Span(int(records["first_time"].min()), int(records["latest_time"].max()))

    def describe_channels(self) -> list[ChannelQuality]:
        if (span := self.get_span()) is None:
            return []
        max_count = int(self._statistics["reading_count"].max())
        records = self._statistics.view(np.recarray)
        return [
            _describe_channel(name, records[slot], self._outlines[slot], max_count, span)
            for name, slot in self._slots.items()
            if records[slot].reading_count
        ]

    def _allocate_slots(self, names: Sequence[str]) -> Ints:
        slots = [self._slots.setdefault(name, len(self._slots)) for name in names]
        if (count := len(self._slots) - len(self._statistics)) > 0:
            self._statistics = np.concatenate((self._statistics, np.zeros(count, STATISTICS)))
            outlines = np.tile([np.inf, -np.inf], (count, BUCKET_COUNT, 1))
            self._outlines = np.concatenate((self._outlines, outlines))
        return np.array(slots, dtype=np.int64)


def _describe_channel(
    name: str, record: Any, outline: Floats, max_count: int, asset_span: Span
) -> ChannelQuality:
    count, valid_count = int(record.reading_count), int(record.valid_count)
    outline = outline[: -(-count // record.bucket_size)]
    outline = np.where(np.isfinite(outline), outline, np.nan)
    gap = int(record.gap_end - record.gap_start)
    duration = abs(record.latest_time - record.first_time)
    interval = abs(duration - gap) / (count - 2) if count > 2 else duration or np.nan
    return ChannelQuality(
        channel=name,
        valid_count=valid_count,
        missing_fraction=1 - valid_count / max_count,
        repeat_fraction=record.repeat_count / (valid_count - 1) if valid_count > 1 else np.nan,
        interval=interval,
        longest_gap=gap,
        mean=record.running_mean if valid_count else np.nan,
        deviation=abs(record.square_sum / (valid_count - 1)) ** 0.5 if valid_count > 1 else np.nan,
        lows=outline[:, 0],
        highs=outline[:, 1],
        findings=_list_findings(record, interval, max_count, asset_span),
    )


def _list_findings(record: Any, interval: float, max_count: int, asset_span: Span) -> list[Finding]:
    if not record.valid_count:
        return [Finding("no usable value")]
    change_count = record.valid_count - record.repeat_count - 1
    mean_run_count = (record.valid_count - record.flat_count) / max(change_count, 1)
    min_flat_count = max(MIN_FLAT_READINGS, MAX_FLAT_RATIO * mean_run_count)
    is_repetitive = record.repeat_count > MAX_REPEAT_FRACTION * (record.valid_count - 1)
    gaps = {
        "gap": Span(int(record.gap_start), int(record.gap_end)),
        "starts late": Span(asset_span.start, int(record.first_time)),
        "ends early": Span(int(record.latest_time), asset_span.end),
    }
    conditions = {
        Finding("often missing"): record.valid_count < (1 - MAX_MISSING_FRACTION) * max_count,
        Finding("constant"): not change_count,
        Finding("rarely changes"): change_count and is_repetitive,
        Finding("flat", Span(int(record.flat_start), int(record.flat_end))): (
            change_count and record.flat_count >= min_flat_count
        ),
        **{
            Finding(name, span): span.duration > MAX_GAP_INTERVALS * interval
            for name, span in gaps.items()
        },
        Finding("out of order"): record.out_of_order_count,
    }
    return [finding for finding, applies in conditions.items() if applies]
