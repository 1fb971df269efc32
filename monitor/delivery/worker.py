"""Sends one receiver's queue, and schedules retries."""

import asyncio
import logging
import random
import time
from contextlib import suppress
from dataclasses import dataclass

import aiohttp

from monitor.delivery.http import DeliveryError, FailureScope, open_session
from monitor.delivery.notifications import PendingNotification
from monitor.delivery.queue import Queue
from monitor.delivery.receivers.base import Sender
from monitor.delivery.silences import GroupMessage

log = logging.getLogger(__name__)

INITIAL_BACKOFF_SECONDS = 0.25
RULE_CHECK_SECONDS = 1.0  # Mutes and holds expire without a notification.
# After this many, the event is deferred so that it does not block others.
MAX_CONSECUTIVE_REFUSALS = 5
# How long a resolved alert's events are retried. Others have no limit.
MAX_REFUSED_SECONDS = 86_400


@dataclass(frozen=True, slots=True, kw_only=True)
class DeliveryStats:
    pending_count: int
    held_count: int
    capacity: int
    oldest_seconds: float
    delivered_count: int
    failure_count: int
    dropped_counts: dict[str, int]
    problem: str | None


def compute_backoff(failure_count: int, maximum: float) -> float:
    """Exponential backoff, with jitter so that replicas do not retry simultaneously."""
    delay = min(INITIAL_BACKOFF_SECONDS * 2.0 ** min(failure_count - 1, 32), maximum)
    return delay * random.uniform(0.5, 1)


class DeliveryWorker:
    def __init__(self, name: str, sender: Sender, queue: Queue) -> None:
        self.name = name
        self.sender = sender
        self.queue = queue
        self._has_work = asyncio.Event()
        self._delivered_count = 0
        self._failure_count = 0
        self._failed_rounds = 0
        self._problem: str | None = None
        self._last_success = 0.0  # Unix time.
        self._next_attempt = 0.0  # These three use the monotonic clock.
        self._next_rule_check = 0.0
        self._next_resend = 0.0

    def notify_pending(self) -> None:
        self._has_work.set()

    def request_resend(self) -> None:
        self._next_resend = 0.0

    def replace_sender(self, sender: Sender) -> None:
        """Changed settings cancel the backoff, so that a corrected URL is tried at once."""
        if sender.settings != self.sender.settings:
            self.sender = sender
            self._next_attempt = self._next_resend = 0.0
            self._reset_backoff()
        self.sender.http_settings = sender.http_settings

    async def run(self) -> None:
        async with open_session() as session:
            while True:
                self._has_work.clear()
                if time.monotonic() < self._next_attempt or not await self._send_ready(session):
                    await self._wait_for_work()

    def get_stats(self) -> DeliveryStats:
        now, queue = time.time(), self.queue
        due = (queue.pending[key] for key in (*queue.ready, *queue.deferred))
        return DeliveryStats(
            pending_count=len(queue.pending),
            held_count=len(queue.pending) - len(queue.ready),
            capacity=queue.settings.max_pending,
            oldest_seconds=now
            - min((notification.queue_time for notification in due), default=now),
            delivered_count=self._delivered_count,
            failure_count=self._failure_count,
            dropped_counts=dict(queue.dropped),
            problem=self._problem,
        )

    async def _wait_for_work(self) -> None:
        delay = self._next_attempt - time.monotonic()
        timeout = delay if 0 < delay < RULE_CHECK_SECONDS else RULE_CHECK_SECONDS
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._has_work.wait()

    async def _send_ready(self, session: aiohttp.ClientSession) -> bool:
        """Send one round of concurrent messages. Returns whether there were any."""
        now = time.monotonic()
        if now >= self._next_rule_check or self.queue.group_messages:
            self._next_rule_check = now + RULE_CHECK_SECONDS
            self.queue.reapply_rules(time.time())
        if self.sender.resend_interval and now >= self._next_resend:
            await self._resend_active_alerts(session, self.sender.resend_interval)
        if groups := self.queue.group_messages[:1]:
            requests = [self._send_message(session, group.notifications, group) for group in groups]
        else:
            messages = self.sender.group_notifications(self.queue.iterate_sendable())
            requests = [self._send_message(session, message) for message in messages]
        if requests:
            errors = await asyncio.gather(*requests)
            self._schedule_next_attempt([error for error in errors if error])
        return bool(requests)

    async def _resend_active_alerts(self, session: aiohttp.ClientSession, interval: float) -> None:
        self._next_resend = time.monotonic() + interval
        try:
            if await self.sender.resend_active_alerts(session, [*self.queue.announced.values()]):
                self._record_success()
        except DeliveryError as error:
            self._record_failure(error)
            self._next_resend = time.monotonic() + max(interval / 4, error.retry_after)

    async def _send_message(
        self,
        session: aiohttp.ClientSession,
        message: list[PendingNotification],
        group: GroupMessage | None = None,
    ) -> DeliveryError | None:
        """Make one attempt. Returns the error if the whole receiver must back off."""
        events = (
            [group.event]
            if group and group.event
            else [notification.event for notification in message]
        )
        previous_flags = [notification.may_have_arrived for notification in message]
        for notification in message:
            notification.may_have_arrived = True
        try:
            await self.sender.send_events(session, events)
        except DeliveryError as error:
            self._record_failure(error)
            for notification, previous in zip(message, previous_flags, strict=True):
                notification.may_have_arrived = previous or error.may_have_arrived
            if error.scope is FailureScope.RECEIVER:
                return error
            for notification in message:
                self._record_refusal(notification)
            is_deferred = all(
                notification.refusal_count > MAX_CONSECUTIVE_REFUSALS for notification in message
            )
            return None if is_deferred else error
        self._delivered_count += len(message)
        if group:
            self.queue.mark_group_delivered(group, time.time())
        else:
            for notification in message:
                self.queue.mark_delivered(notification)
        self._record_success()
        return None

    def _record_refusal(self, notification: PendingNotification) -> None:
        notification.refusal_count += 1
        if notification.refusal_count < MAX_CONSECUTIVE_REFUSALS:
            return
        now, event = time.time(), notification.event
        # A later success shows that the receiver rejects this event, and not the URL or the key.
        is_expired = notification.queue_time < min(now - MAX_REFUSED_SECONDS, self._last_success)
        if is_expired and self.queue.is_resolved(event):
            log.error("Receiver %s has refused alert %s for a day; dropped", self.name, event.id)
            self.queue.drop_notification(notification, "rejected")
        else:
            self.queue.defer_notification(
                notification, self._compute_backoff(notification.refusal_count), now
            )
        self._next_rule_check = 0.0

    def _schedule_next_attempt(self, errors: list[DeliveryError]) -> None:
        delays = [self.sender.min_interval, *(error.retry_after for error in errors)]
        if errors:
            self._failed_rounds += 1
            delays.append(self._compute_backoff(self._failed_rounds))
        self._next_attempt = time.monotonic() + max(delays)

    def _reset_backoff(self) -> None:
        self._failed_rounds, self._next_rule_check = 0, 0.0
        self.queue.deferred.clear()

    def _compute_backoff(self, failure_count: int) -> float:
        return compute_backoff(failure_count, self.queue.settings.max_backoff.seconds)

    def _record_failure(self, error: DeliveryError) -> None:
        """Count every failure, but log only a change of cause."""
        self._failure_count += 1
        if str(error) != self._problem:
            detail = error.describe_with_body()
            log.warning("Receiver %s failed and will be retried: %s", self.name, detail)
        self._problem = str(error)

    def _record_success(self) -> None:
        self._last_success = time.time()
        has_refused_events = bool(self.queue.deferred)
        if self._failed_rounds:
            self._reset_backoff()
        if self._problem and not has_refused_events:
            log.info("Receiver %s has recovered", self.name)
            self._problem = None
