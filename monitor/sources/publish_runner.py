"""Feeds a recording or the simulator to the publisher, and reports the progress."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import chain
from pathlib import Path

import msgspec

from monitor.config.kafka import KafkaSettings
from monitor.config.root import Config
from monitor.config.topics import Fields, Topic
from monitor.model.errors import InputError
from monitor.model.readings import Readings
from monitor.model.text import format_count
from monitor.model.times import SECOND
from monitor.sources.native import encode_native_messages
from monitor.sources.publisher import Publisher

SIMULATED_ROWS = 256

# Takes a title, and yields a callback for the fraction done and a status.
ProgressDisplay = Callable[[str], AbstractContextManager[Callable[[float, str], None]]]


class PublishRunner:
    def __init__(
        self,
        config: Config,
        broker: str | None,
        topic: str | None,
        narrow: bool,
        log_note: Callable[[str], None],
        show_progress: ProgressDisplay,
    ) -> None:
        self._log_note, self._show_progress = log_note, show_progress
        self._config, self._narrow, self._kafka = config, narrow, config.kafka
        try:
            self._topic = Topic(topic).name if topic else _find_native_topic(config.kafka)
            if broker:
                servers = KafkaSettings(tuple(map(str.strip, broker.split(",")))).bootstrap_servers
                self._kafka = msgspec.structs.replace(config.kafka, bootstrap_servers=servers)
        except ValueError as error:
            raise InputError(f"bad --broker or --topic: {error}") from None

    def send_recording(self, paths: list[Path], speed: float | None, from_now: bool) -> None:
        from monitor.sources.files import FileReader

        files = self._config.files
        if (speed or from_now) and files.sort is None:
            # Interleave assets that the file lists one after another.
            files = msgspec.structs.replace(files, sort=True)
        reader = FileReader(paths, files, bounds=self._config.bounds)
        batches = iter(reader)
        first = next(batches)  # Fail on an invalid file before connecting.
        start = min(int(readings.time[0]) for readings in first)
        all_batches: Iterable[list[Readings]] = chain([first], batches)
        if from_now:
            now = _get_current_time()
            all_batches, start = _shift_times(all_batches, now - start), now
        self._send_batches(all_batches, speed, start, lambda: reader.statistics.progress)
        for note in reader.format_notes():
            self._log_note(note)

    def send_simulation(self, speed: float | None, rows: int | None, seed: int) -> None:
        """The healthy rows that arm the alerts are backdated, and sent without delay."""
        from monitor.sources.simulator import DEMO_HEALTHY_ROWS, create_demo_plant

        configured_period = self._config.files.period
        period, now = (
            configured_period.microseconds if configured_period else SECOND,
            _get_current_time(),
        )
        backfill_rows = rows if rows and not speed else DEMO_HEALTHY_ROWS
        if backfill_rows * period > now:
            raise InputError("the first row would be dated before 1970; shorten --period or --rows")
        plant = create_demo_plant(seed=seed, start=now - backfill_rows * period, period=period)
        self._log_note(f"sending {', '.join(plant.machines)} to {self._topic}")
        batches = plant.iterate_batches(SIMULATED_ROWS, rows)
        self._send_batches(batches, speed, now, lambda: plant.row / rows if rows else 0)

    def _send_batches(
        self,
        batches: Iterable[list[Readings]],
        speed: float | None,
        start: int,
        get_progress: Callable[[], float],
    ) -> None:
        logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
        publisher = Publisher(self._kafka, self._topic, speed, start)
        messages = (
            item for batch in batches for item in encode_native_messages(batch, narrow=self._narrow)
        )
        with self._show_progress(self._topic) as update_progress:
            asyncio.run(
                publisher.publish_messages(
                    messages,
                    lambda: update_progress(
                        get_progress(), format_count(publisher.sent_count, "message")
                    ),
                )
            )
        self._log_note(f"sent {format_count(publisher.sent_count, 'message')} to {self._topic}")


def _find_native_topic(kafka: KafkaSettings) -> str:
    native = [
        topic.name
        for topic in kafka.topics
        if (topic.format, topic.fields, topic.envelope) == ("json", Fields(), None)
    ]
    if len(native) != 1:
        raise InputError("name the topic with --topic, or give a --config with one native topic")
    return native[0]


def _get_current_time() -> int:
    return int(time.time()) * SECOND


def _shift_times(batches: Iterable[list[Readings]], shift: int) -> Iterator[list[Readings]]:
    return ([replace(item, time=item.time + shift) for item in batch] for batch in batches)
