"""What a sample of a topic contains when it is decoded with given settings."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.config.root import Config
from monitor.config.topics import Topic
from monitor.decode import Record, build_decoder
from monitor.decode.selection import ChannelSelector
from monitor.model.arrays import Floats, Ints
from monitor.model.times import SECOND

Sample = Sequence[Sequence[Record]]  # By partition.


@dataclass(frozen=True, slots=True)
class ChannelSample:
    times: Ints
    values: Floats

    @property
    def usable_values(self) -> Floats:
        return self.values[~np.isnan(self.values)]

    @property
    def period_seconds(self) -> float | None:
        steps = np.diff(np.unique(self.times))
        return float(np.median(steps.astype(float))) / SECOND if len(steps) else None

    def count_collisions(self) -> int:
        """Count the values that differ from another at the same time."""
        pairs = np.column_stack([self.times, self.values.view(np.int64)])[~np.isnan(self.values)]
        return len(np.unique(pairs, axis=0)) - len(np.unique(pairs[:, 0]))


class TopicProfile:
    def __init__(
        self, topic: Topic, config: Config, sample: Sample, selector: ChannelSelector | None = None
    ) -> None:
        """Raises RetryLaterError if the schema registry is unavailable."""
        self.topic = topic
        self.message_count = sum(map(len, sample))
        self.rejected: Counter[str] = Counter()
        self.failures: list[tuple[Record, str]] = []
        self.partition_counts: Counter[str] = Counter()  # By asset.
        self.unmapped_paths: dict[str, None] = {}
        selector = selector or ChannelSelector(config.channels)
        parts: dict[str, dict[str, list[ChannelSample]]] = defaultdict(lambda: defaultdict(list))
        for records in sample:
            decoder = build_decoder(topic, config.bounds, selector)
            decoded = decoder.decode_records(records)
            self.rejected += decoded.rejected
            self.failures += decoded.failures
            self.unmapped_paths |= decoder.unmapped_paths
            self.partition_counts.update({readings.asset for readings in decoded.readings})
            for readings in decoded.readings:
                order = readings.channel.argsort(kind="stable")
                for rows in np.split(order, np.flatnonzero(np.diff(readings.channel[order])) + 1):
                    part = ChannelSample(readings.time[rows], readings.value[rows])
                    parts[readings.asset][readings.names[readings.channel[rows[0]]]].append(part)
        self.assets = {
            asset: {name: _concatenate_samples(samples) for name, samples in channels.items()}
            for asset, channels in sorted(parts.items())
        }
        self.channels = [item for channels in self.assets.values() for item in channels.values()]
        self.reading_count = sum(len(channel.values) for channel in self.channels)
        self.usable_count = sum(len(channel.usable_values) for channel in self.channels)

    @property
    def is_decodable(self) -> bool:
        return self.usable_count > 0 and 2 * len(self.failures) <= self.message_count

    @property
    def has_only_single_channel_assets(self) -> bool:
        """Whether the assets are really sensors, which cannot be compared with anything."""
        counts = [
            sum(len(channel.usable_values) > 0 for channel in channels.values())
            for channels in self.assets.values()
        ]
        return len(counts) > 1 and max(counts) <= 1

    def find_name_collisions(self) -> list[str]:
        """Return the channels where over a tenth of the values collide with another."""
        return [
            f"{asset}/{name}"
            for asset, channels in self.assets.items()
            for name, channel in channels.items()
            if 10 * channel.count_collisions() > len(channel.values)
        ]


def _concatenate_samples(parts: list[ChannelSample]) -> ChannelSample:
    times, values = zip(*((part.times, part.values) for part in parts), strict=True)
    return ChannelSample(np.concatenate(times), np.concatenate(values))
