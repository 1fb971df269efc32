"""Tests a config and its services. A failure does not stop the other tests."""

import asyncio
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from monitor.config.root import Config
from monitor.config.topics import Topic
from monitor.config.unmatched import find_unmatched_settings
from monitor.decode import RetryLaterError, build_decoder
from monitor.decode.profile import TopicProfile
from monitor.decode.reasons import Reason, RejectedError
from monitor.decode.registry import RegistryClient
from monitor.decode.selection import ChannelSelector
from monitor.delivery.check import check_receivers
from monitor.model.errors import InputError
from monitor.model.text import escape_control_characters
from monitor.reports.topic import find_warnings, format_summary
from monitor.sources.files.references import ReferenceRecordings
from monitor.sources.kafka.admin import SourceError
from monitor.sources.kafka.probe import Cluster, probe_cluster
from monitor.sources.kafka.sample import extend_with_history, sample_topic
from monitor.state.topic import inspect_state_topic

SAMPLE_MESSAGES = 1000


class ConfigChecker:
    def __init__(
        self, config: Config, write_line: Callable[[str], None], log_note: Callable[[str], None]
    ) -> None:
        self._write_line, self._log_note = write_line, log_note
        logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
        self._config = config
        self.has_failed = False
        self._selector = ChannelSelector(config.channels)
        self._channels: dict[str, dict[str, None]] = {}  # By asset, over all topics.
        self._has_samples = False

    def report_result(
        self, status: Literal["ok", "note", "FAIL"], subject: str, text: str = ""
    ) -> None:
        self.has_failed |= status == "FAIL"
        self._write_line(
            escape_control_characters(f"{status:<4}  {subject}: {text}".removesuffix(": "))
        )

    async def run_checks(self) -> None:
        with self._report_errors("reference"):
            for path in ReferenceRecordings(self._config, log_note=self._log_note).paths:
                self.report_result("ok", "reference", str(path))
        self._check_state()
        cluster = Cluster()
        with self._report_errors("broker"):
            cluster = await probe_cluster(self._config.kafka)
            self._report_problems("broker", cluster.problems)
        if not self._config.kafka.topics:
            self.report_result("FAIL", "topics", "no topic is configured; set kafka.topics")
        for topic in self._config.kafka.topics:
            with self._report_errors(f"topic {topic.name}"):
                await self._check_topic(topic, cluster)
        self._check_settings()
        for name in filter(None, (self._config.kafka.dead_letter_topic, self._config.state.topic)):
            if cluster.is_usable and name not in cluster.partitions:
                self.report_result(
                    "note", f"topic {name}", "the topic is absent, so `run` will try to create it"
                )
        with self._report_errors("state"):
            await self._check_state_topic(cluster)
        if not self._config.receivers:
            self.report_result(
                "note", "receivers", "no receiver is configured, so alerts are not delivered"
            )
        with self._report_errors("receivers"):
            self._report_problems("receiver", await check_receivers(self._config))

    @contextmanager
    def _report_errors(self, subject: str) -> Iterator[None]:
        try:
            yield
        except (InputError, SourceError, RetryLaterError, RejectedError) as error:
            self.report_result("FAIL", subject, str(error))

    def _report_problems(self, kind: str, problems: dict[str, str | None]) -> None:
        for name, problem in problems.items():
            self.report_result("FAIL" if problem else "ok", f"{kind} {name}", problem or "")

    def _check_settings(self) -> None:
        """A sample may miss an asset, so an unmatched setting is a note and not a failure."""
        if self._has_samples:
            matched = self._selector.matched
            for finding in find_unmatched_settings(self._config, self._channels, matched):
                self.report_result("note", "in the sampled messages", finding)

    def _check_state(self) -> None:
        if self._config.state.topic:
            return
        directory = self._config.state.directory.absolute()
        nearest = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
        if os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK):  # noqa: PTH112
            self.report_result("ok", "state", str(directory))
        else:
            self.report_result("FAIL", "state", f"{nearest} is not a writable directory")

    async def _check_state_topic(self, cluster: Cluster) -> None:
        name = self._config.state.topic
        if name and cluster.is_usable and name in cluster.partitions:
            if await inspect_state_topic(self._config.kafka, name, cluster.partitions[name]):
                self.report_result("ok", "state", f"topic {name}")
            else:
                text = f"cannot read the config of {name}; it needs cleanup.policy=compact"
                self.report_result("note", "state", text)

    async def _check_topic(self, topic: Topic, cluster: Cluster) -> None:
        subject = f"topic {topic.name}"
        build_decoder(topic, self._config.bounds)
        if topic.registry:
            await asyncio.to_thread(RegistryClient(topic.registry).check_connection)
        if not cluster.is_usable:
            return self.report_result("note", subject, "not tested, because no broker is reachable")
        sample = await sample_topic(self._config.kafka, cluster, topic.name, SAMPLE_MESSAGES)
        if not sample:
            return self.report_result(
                "note", subject, "the topic is empty, so its format is not tested"
            )
        profile = TopicProfile(topic, self._config, sample)
        # The births that a Sparkplug sample needs are rarely among its newest messages.
        is_valid = profile.is_decodable or profile.rejected[Reason.UNKNOWN_ALIAS] > 0
        text = format_summary(profile)
        for cause, _ in Counter(cause for _, cause in profile.failures).most_common(1):
            text += f"; others fail because {cause}"
        remedy = (
            "" if profile.usable_count or profile.failures else "; no reading is a usable number"
        )
        self.report_result(
            "ok" if is_valid else "FAIL",
            subject,
            text if is_valid else f"{text}{remedy}; try `peek`",
        )
        for note in find_warnings(profile):
            self.report_result("note", subject, note)
        history = await extend_with_history(self._config.kafka, sample)
        for asset, channels in TopicProfile(
            topic, self._config, history, self._selector
        ).assets.items():
            self._channels.setdefault(asset, {}).update(dict.fromkeys(channels))
        self._has_samples = True
        return None
