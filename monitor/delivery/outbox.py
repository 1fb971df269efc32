"""Keeps each event until every receiver whose route matches has it. Runs on the event loop."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct, field

from monitor.config.root import Config
from monitor.delivery.identity import hash_destination, match_queues
from monitor.delivery.notifications import PendingNotification
from monitor.delivery.queue import Holds, Queue
from monitor.delivery.receivers import build_senders
from monitor.delivery.receivers.webhook import build_event_body
from monitor.delivery.silences import Membership, OverdueFinder
from monitor.delivery.topics import TopicMessage, TopicWriter
from monitor.delivery.worker import DeliveryStats, DeliveryWorker
from monitor.model.actions import Mute, Unmute
from monitor.model.events import Event

log = logging.getLogger(__name__)

DRAIN_POLL_SECONDS = 0.01


class QueueState(Struct):
    pending: list[PendingNotification] = field(default_factory=list)
    announced: list[Event] = field(default_factory=list)
    memberships: dict[str, Membership] = field(default_factory=dict)  # By alert id.


class OutboxState(Struct):
    """What is stored for one asset, or for the monitor's own alerts."""

    mutes: list[Mute] = field(default_factory=list)
    suppressed: list[str] = field(default_factory=list)
    queues: dict[str, QueueState] = field(default_factory=dict)  # By receiver name.
    # The destination hash of every receiver, by name.
    destinations: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, list[TopicMessage]] = field(default_factory=dict)  # By kafka.outputs key.


def _get_owner(event: Event) -> str | None:
    """Return the asset that an event is stored with. Monitor alerts belong to the process."""
    return None if event.kind == "monitor" else event.asset


def _is_asset_silence(event: Event) -> bool:
    return event.kind == "silent" and event.channel is None


class Outbox:
    def __init__(self, config: Config, find_overdue: OverdueFinder = lambda _: ()) -> None:
        self._holds = Holds(find_overdue=find_overdue)
        self._workers: dict[str, DeliveryWorker] = {}
        self._destinations: dict[str, str] = {}
        self._active: dict[str, Event] = {}
        self._suppressed: set[str] = set()  # Ids of active alerts.
        self._reconfigured = asyncio.Event()
        self.topic_writers = {
            name: TopicWriter(topic, config.kafka, self._holds)
            for name, topic in msgspec.structs.asdict(config.kafka.outputs).items()
            if topic
        }
        self.apply_config(config)

    def add_events(self, events: Sequence[Event], suppressed: Collection[str] = ()) -> None:
        """Queue events without blocking.

        Alerts whose ids are in `suppressed` are historical. `skip_stale` receivers get them only
        after `unsuppress_assets`, and no receiver gets a suppressed silence of an asset.
        """
        self._suppressed.update(suppressed)
        if writer := self.topic_writers.get("events"):
            writer.add_messages(map(self._encode_event, events))
        now = time.time()
        for name, worker in self._workers.items():
            queue = worker.queue
            previous_overflow_count = queue.dropped["overflow"]
            for event in events:
                if self._is_suppressed(event, queue):
                    queue.dropped["stale"] += queue.accepts_event(event)
                else:
                    queue.add_event(event, now)
            worker.notify_pending()
            overflow_count = queue.dropped["overflow"]
            # Log each time the count doubles.
            if overflow_count.bit_length() > previous_overflow_count.bit_length():
                log.error(
                    "Receiver %s exceeds delivery.max_pending: %d events lost", name, overflow_count
                )
        for event in events:
            if event.status == "firing":
                self._active[event.id] = event
            else:
                self._active.pop(event.id, None)
                self._suppressed.discard(event.id)

    def get_suppressed_assets(self) -> set[str]:
        """Return the assets with an alert that `unsuppress_assets` would announce."""
        alerts = (self._active[alert_id] for alert_id in self._suppressed)
        return {alert.asset for alert in alerts if not _is_asset_silence(alert)}

    def unsuppress_assets(self, assets: Collection[str]) -> None:
        for alert in [self._active[alert_id] for alert_id in self._suppressed]:
            if alert.asset in assets and not _is_asset_silence(alert):
                self._suppressed.remove(alert.id)
        self.announce_active_alerts()

    def announce_active_alerts(self, alerts: Iterable[Event] | None = None) -> None:
        """Queue each active alert for the receivers that lack it, up to `max_pending`."""
        now, alerts = time.time(), list(self._active.values() if alerts is None else alerts)
        for worker in self._workers.values():
            queue = worker.queue
            for alert in alerts:
                is_missing = not (queue.has_alert(alert.id) or self._is_suppressed(alert, queue))
                if is_missing and len(queue.pending) < queue.settings.max_pending:
                    queue.add_event(alert, now)
                    worker.notify_pending()

    def hold_until_stored(self, events: Iterable[Event]) -> None:
        """Call before `add_events`, and call `release_stored` once they are checkpointed."""
        self._holds.unstored.update((event.id, event.status) for event in events)

    def release_stored(self, events: Iterable[Event]) -> None:
        self._holds.unstored.difference_update((event.id, event.status) for event in events)
        self._reapply_queue_rules(only_held=True)

    async def run(self) -> None:
        """Deliver until cancelled."""
        tasks: dict[DeliveryWorker, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            for writer in self.topic_writers.values():
                group.create_task(writer.run())
            while True:
                self._reconfigured.clear()
                workers = set(self._workers.values())
                for worker in tasks.keys() - workers:
                    tasks.pop(worker).cancel()
                for worker in workers - tasks.keys():
                    tasks[worker] = group.create_task(worker.run())
                await self._reconfigured.wait()

    async def wait_until_drained(self, timeout: float) -> bool:  # noqa: ASYNC109
        """Wait until nothing is ready to send. Returns False on timeout. Requires `run`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while any(worker.queue.ready for worker in self._workers.values()):  # noqa: ASYNC110
                    await asyncio.sleep(DRAIN_POLL_SECONDS)
                return True
        return False

    def update_mutes(self, *actions: Mute | Unmute) -> list[Mute]:
        """Apply `actions`, and return the mutes that they have replaced or ended."""
        mutes, now, ended = self._holds.mutes, time.time(), list[Mute]()
        for action in actions:
            if isinstance(action, Mute):
                ended += mutes.add_mute(action, now)
            else:
                ended += mutes.remove_mute(action, now)
        self._reapply_queue_rules()
        return ended

    def list_mutes(self) -> list[Mute]:
        return self._holds.mutes.list_unexpired(time.time())

    def set_lagging(self, assets: Iterable[str]) -> None:
        """Set the assets that are reading a backlog. Call before adding their events."""
        lagging = frozenset(assets)
        caught_up = self._holds.lagging_assets - lagging
        self._holds.lagging_assets = lagging
        if caught_up:
            self._reapply_queue_rules(only_held=True)

    def get_stats(self) -> dict[str, DeliveryStats]:
        return {name: worker.get_stats() for name, worker in self._workers.items()}

    def apply_config(self, config: Config) -> None:
        """Raises InputError, with nothing changed, if a receiver is invalid."""
        senders = build_senders(config)
        receivers = {name: sender.settings for name, sender in senders.items()}
        matches = match_queues(receivers, self._destinations)
        self._holds.primary_receivers = tuple(
            receiver for receiver in receivers.values() if not receiver.fallback
        )
        self._http_settings = config.http
        for writer in self.topic_writers.values():
            writer.settings = config.kafka
        previous, self._workers = self._workers, {}
        for name, sender in senders.items():
            if name in matches:
                worker = previous.pop(matches[name])
                worker.name = name
                worker.replace_sender(sender)
                worker.queue.receiver, worker.queue.settings = sender.settings, config.delivery
            else:
                queue = Queue(sender.settings, config.delivery, self._holds)
                worker = DeliveryWorker(name, sender, queue)
            self._workers[name] = worker
        for name, worker in previous.items():
            _log_removed_receiver(name, len(worker.queue.pending))
        self._destinations = {
            name: hash_destination(receiver) for name, receiver in receivers.items()
        }
        self.announce_active_alerts()
        self._reapply_queue_rules()
        self._reconfigured.set()

    def save(self) -> dict[str, bytes]:
        """Return the encoded state of each asset that has any."""
        states = self._collect_states()
        return {asset: msgspec.json.encode(states[asset]) for asset in states if asset is not None}

    def save_monitor_alerts(self) -> bytes | None:
        state = self._collect_states().get(None)
        return msgspec.json.encode(state) if state else None

    def restore(self, saved: bytes | None, active_alerts: Sequence[Event]) -> None:
        """Add one saved state, and announce its `active_alerts` to receivers that are new."""
        state = msgspec.json.decode(saved, type=OutboxState) if saved else OutboxState()
        for name, messages in state.outputs.items():
            if writer := self.topic_writers.get(name):
                writer.add_messages(messages)
        for mute in state.mutes:
            self._holds.mutes.restore(mute)
        self._active |= {alert.id: alert for alert in active_alerts}
        self._suppressed |= self._active.keys() & set(state.suppressed)
        receivers = {name: worker.sender.settings for name, worker in self._workers.items()}
        for name, saved_name in match_queues(receivers, state.destinations).items():
            worker, queue_state = self._workers[name], state.queues.pop(saved_name, QueueState())
            worker.queue.announced |= {event.id: event for event in queue_state.announced}
            worker.queue.silence_groups.memberships |= queue_state.memberships
            for notification in queue_state.pending:
                worker.queue.put_notification(notification, time.time())
            worker.request_resend()
            worker.notify_pending()
        for name, queue_state in state.queues.items():
            _log_removed_receiver(name, len(queue_state.pending))
        self.announce_active_alerts(active_alerts)

    def drop_assets(self, assets: Iterable[str]) -> None:
        """Remove all state of assets that another replica now owns."""
        names = set(assets)
        for writer in self.topic_writers.values():
            writer.drop_assets(names)
        self._holds.mutes.remove_assets(names)
        self._active = {
            event.id: event for event in self._active.values() if _get_owner(event) not in names
        }
        self._suppressed &= self._active.keys()
        for worker in self._workers.values():
            worker.queue.remove_if(lambda event: _get_owner(event) in names)

    def _encode_event(self, event: Event) -> TopicMessage:
        value = msgspec.json.encode(build_event_body(event, self._http_settings))
        return TopicMessage(_get_owner(event), event.asset, value, (event.id, event.status))

    def _is_suppressed(self, event: Event, queue: Queue) -> bool:
        if event.id not in self._suppressed or queue.has_alert(event.id):
            return False
        return _is_asset_silence(event) or (queue.receiver.skip_stale and event.status == "firing")

    def _collect_states(self) -> dict[str | None, OutboxState]:
        states: dict[str | None, OutboxState] = defaultdict(
            lambda: OutboxState(destinations=self._destinations)
        )
        for mute in self.list_mutes():
            states[mute.asset].mutes.append(mute)
        for name, writer in self.topic_writers.items():
            for message in writer.pending:
                states[message.owner].outputs.setdefault(name, []).append(message)
        for alert_id in sorted(self._suppressed):
            states[self._active[alert_id].asset].suppressed.append(alert_id)
        for name, worker in self._workers.items():
            for notification in worker.queue.pending.values():
                queues = states[_get_owner(notification.event)].queues
                queues.setdefault(name, QueueState()).pending.append(notification)
            for event in worker.queue.announced.values():
                queues = states[_get_owner(event)].queues
                queues.setdefault(name, QueueState()).announced.append(event)
                if membership := worker.queue.silence_groups.memberships.get(event.id):
                    queues[name].memberships[event.id] = membership
        return states

    def _reapply_queue_rules(self, *, only_held: bool = False) -> None:
        for worker in self._workers.values():
            queue = worker.queue
            if not only_held or len(queue.ready) < len(queue.pending):
                queue.reapply_rules(time.time())
                worker.notify_pending()


def _log_removed_receiver(name: str, event_count: int) -> None:
    if event_count:
        log.warning("Receiver %s is no longer configured: %d events dropped", name, event_count)
