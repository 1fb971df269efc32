"""Series for alerts and receivers."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import get_args

from monitor.delivery.mutes import Mutes
from monitor.delivery.worker import DeliveryStats
from monitor.metrics.family import Family, format_labels
from monitor.model.actions import Mute
from monitor.model.events import Event, Severity

MAX_ALERT_SERIES = 10_000

FIRING = Family(
    "alert_firing",
    "1 while an alert is active, then 0 for five minutes. Limited to the 10,000 most severe.",
)
MUTED = Family("alert_muted", "1 while a mute covers the alert.")
PER_RECEIVER: dict[Family, Callable[[DeliveryStats], float]] = {
    Family("receiver_up", "0 if the latest attempt failed."): lambda stats: int(not stats.problem),
    Family("outbox_pending_events", "Events not yet delivered."): lambda stats: stats.pending_count,
    Family(
        "outbox_held_events", "Events held by a mute, a backlog, a checkpoint or a retry."
    ): lambda stats: stats.held_count,
    Family("outbox_capacity_events", "The value of delivery.max_pending."): lambda stats: (
        stats.capacity
    ),
    Family("outbox_oldest_seconds", "Age of the oldest event that is due."): (
        lambda stats: stats.oldest_seconds
    ),
    Family("delivered_events_total", "Events that the receiver accepted."): lambda stats: (
        stats.delivered_count
    ),
    Family("delivery_failures_total", "Attempts that failed."): lambda stats: stats.failure_count,
}
DROPPED = Family(
    "dropped_events_total",
    "Events not sent: overflow and rejected are losses; muted and stale are intended.",
)


def render_alert_series(
    active: Iterable[Event], resolved: Iterable[Event], mutes: Sequence[Mute]
) -> Iterator[str]:
    by_severity = sorted(active, key=lambda alert: get_args(Severity).index(alert.severity))
    firing = {_build_labels(alert): alert for alert in by_severity[:MAX_ALERT_SERIES]}
    exported = {_build_labels(alert): alert for alert in resolved} | firing
    yield FIRING.render_samples((labels, int(labels in firing)) for labels in exported)
    is_muted, now = Mutes(mutes).is_muted, time.time()
    yield MUTED.render_samples(
        (labels, 1) for labels, alert in exported.items() if is_muted(alert, now)
    )


def render_receiver_series(receivers: Mapping[str, DeliveryStats]) -> Iterator[str]:
    for family, get_value in PER_RECEIVER.items():
        yield family.render_samples(
            (format_labels(receiver=name), get_value(stats)) for name, stats in receivers.items()
        )
    yield DROPPED.render_samples(
        (format_labels(receiver=name, reason=reason), count)
        for name, stats in receivers.items()
        for reason, count in stats.dropped_counts.items()
    )


def _build_labels(alert: Event) -> str:
    channel = alert.channel or ""
    return format_labels(
        asset=alert.asset, channel=channel, kind=alert.kind, severity=alert.severity
    )
