"""Reads files with a message on each line, through the same decoder as a topic."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from monitor.config.channels import ChannelSettings
from monitor.config.topics import Topic
from monitor.decode import Message, Record, build_decoder
from monitor.decode.reasons import MESSAGE_REASONS
from monitor.decode.selection import ChannelSelector
from monitor.model.readings import Readings
from monitor.sources.files.context import ReadContext
from monitor.sources.files.inputs import InputFile
from monitor.sources.files.text import read_blocks
from monitor.sources.files.time_parsers import EPOCH_UNITS


class FileChannelSelector(ChannelSelector):
    """Applies `files.exclude` and `files.labels`."""

    def __init__(self, context: ReadContext) -> None:
        super().__init__(ChannelSettings())
        self._context = context

    def resolve_name(self, asset: str, channel: str) -> tuple[str, str] | None:
        asset, channel = map(self._context.resolve_spelling, (asset, channel))
        if channel != self._context.label and (
            reason := self._context.get_exclusion_reason(channel)
        ):
            self._context.statistics.exclusion_reasons[channel] = reason
            return None
        return asset, channel


class MessageReader:
    """Keeps the order of arrival, as the daemon would, unless the dump has another order."""

    has_times = True

    def __init__(self, files: Sequence[InputFile], context: ReadContext) -> None:
        settings = self._settings = context.settings
        self._statistics = context.statistics
        topic = Topic(
            name="file",
            format=settings.format or "json",
            fields=settings.fields,
            zone=settings.zone,
            time_unit=EPOCH_UNITS.get(settings.time_format, "auto"),
            time_format=settings.time_format if "%" in (settings.time_format or "") else None,
        )
        self._decoder = build_decoder(topic, context.bounds, FileChannelSelector(context))
        batches = chain.from_iterable(map(self._decode_file, files))
        first_batch = next(batches, [])
        self.needs_sorting = self._statistics.source_count > 1 or any(
            map(_is_unordered, first_batch)
        )
        self._batches = chain([first_batch], batches)

    def read_batches(self) -> Iterator[list[Readings]]:
        is_sorted = self.needs_sorting if self._settings.sort is None else self._settings.sort
        latest_times: dict[str, int] = {}
        for batch in self._batches:
            for readings in () if is_sorted else batch:
                times = np.append(latest_times.get(readings.asset, 0), readings.time)
                self._statistics.check_order(times[:-1], times[1:])
                latest_times[readings.asset] = times[-1]
            yield batch

    def _decode_file(self, file: InputFile) -> Iterator[list[Readings]]:
        statistics, first_line = self._statistics, 1
        statistics.source = file.name
        for block, fraction in read_blocks(file.path, self._settings.encoding):
            messages: list[Record] = list(map(Message, map(bytes.strip, block.splitlines())))
            decoded = self._decoder.decode_records(messages)
            for reason, count in decoded.rejected.items():
                if reason not in MESSAGE_REASONS:
                    statistics.count_missing(reason, count)
            if failures := decoded.failures:
                example = f"line {first_line + messages.index(failures[0][0])}: {failures[0][1]}"
                statistics.count_skipped_rows("that cannot be decoded", len(failures), example)
            first_line += len(messages)
            statistics.update_progress(fraction)
            yield decoded.readings


def _is_unordered(readings: Readings) -> bool:
    """Whether the readings are newest first, or grouped by channel."""
    steps = np.diff(readings.time)
    switch_count = np.count_nonzero(np.diff(readings.channel))
    is_grouped = switch_count < len(readings.names) < len(readings) / 2
    return bool(is_grouped or (steps < 0).sum() > 2 * (steps > 0).sum())
