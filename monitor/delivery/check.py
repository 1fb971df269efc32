"""Tests the receivers, with or without sending a notification."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime

import aiohttp
from msgspec.structs import replace

from monitor.config.root import Config
from monitor.delivery.http import DeliveryError, open_session
from monitor.delivery.receivers import build_senders
from monitor.delivery.receivers.base import Sender
from monitor.model.events import Event, compute_alert_id
from monitor.model.times import from_datetime

Attempt = Callable[[Sender, aiohttp.ClientSession], Awaitable[None]]


async def check_receivers(config: Config) -> dict[str, str | None]:
    """Return the connection error of each receiver, or None. Sends no notification."""
    return await _run_for_each(
        build_senders(config), lambda sender, session: sender.probe_endpoint(session)
    )


async def send_test_alert(
    senders: Mapping[str, Sender], *, is_resolved: bool
) -> dict[str, str | None]:
    """Make one attempt per receiver and event. Return each receiver's error, or None."""
    alert = _build_test_alert()
    errors = await _send_event(senders, alert)
    if is_resolved:
        reachable = {name: sender for name, sender in senders.items() if not errors[name]}
        await asyncio.sleep(
            max((receiver.min_interval for receiver in reachable.values()), default=0)
        )
        resolution = replace(alert, status="resolved", resolution="recovered")
        errors |= await _send_event(reachable, resolution)
    return errors


def _build_test_alert() -> Event:
    now = datetime.now(UTC)
    return Event(
        id=compute_alert_id("sensor-monitor", None, "test", from_datetime(now)),
        status="firing",
        time=now,
        since=now,
        asset="sensor-monitor",
        channel=None,
        kind="test",
        severity="info",
        detector="test",
        score=0.0,
        threshold=0.0,
        summary="This is a test notification. No sensor is at fault.",
    )


async def _send_event(senders: Mapping[str, Sender], event: Event) -> dict[str, str | None]:
    return await _run_for_each(
        senders, lambda sender, session: sender.send_events(session, [event])
    )


async def _run_for_each(senders: Mapping[str, Sender], attempt: Attempt) -> dict[str, str | None]:
    async def get_error(sender: Sender, session: aiohttp.ClientSession) -> str | None:
        try:
            await attempt(sender, session)
        except DeliveryError as error:
            return error.describe_with_body()
        return None

    async with open_session() as session:
        errors = await asyncio.gather(*(get_error(sender, session) for sender in senders.values()))
    return dict(zip(senders, errors, strict=True))
