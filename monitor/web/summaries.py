"""Summaries of assets, channels, alerts and mutes, for the page and the API."""

import time
from collections.abc import Iterable
from datetime import datetime
from typing import get_args

import numpy as np
from msgspec import Struct

from monitor.model.actions import Mute
from monitor.model.events import Event, Severity
from monitor.model.snapshot import AssetSnapshot, AssetState, Coverage, Role
from monitor.model.status import Monitor
from monitor.model.text import format_list
from monitor.model.times import SECOND, format_time, from_datetime, to_datetime

ASSET_STATES: tuple[AssetState, ...] = get_args(AssetState)
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
COVERAGES = tuple(coverage.name.lower() for coverage in Coverage)
CANCELLED_MESSAGE = "A mute that starts at that time no longer applies, nor does its exclusion."


class AssetSummary(Struct, frozen=True):
    asset: str
    state: AssetState
    time: datetime
    period_seconds: float
    rows: int
    pinned: bool
    warm_up: float
    warm_up_reason: str
    coverage: dict[str, int]  # Channel counts.
    alerts: list[str]


class ChannelSummary(Struct, frozen=True):
    channel: str
    role: str
    coverage: str
    horizon_seconds: float  # How slowly a fault may develop and still be detected.
    clock_offset_seconds: float  # Added to its timestamps.
    warm_up: float
    observed: float
    expected: float
    peak_ratio: float  # The highest recent score over limit, of any detector.
    e_score: float
    grubbs_outliers: int
    scores: dict[str, float]
    limits: dict[str, float]


def summarize_asset(snapshot: AssetSnapshot) -> AssetSummary:
    counts = np.bincount(snapshot.coverage, minlength=len(Coverage)).tolist()
    return AssetSummary(
        asset=snapshot.asset,
        state=snapshot.state,
        time=to_datetime(int(snapshot.time)),
        period_seconds=int(snapshot.period) / SECOND,
        rows=int(snapshot.row_count),
        pinned=bool(snapshot.is_pinned),
        warm_up=snapshot.warm_up_ratio,
        warm_up_reason=snapshot.warm_up_reason,
        coverage=dict(zip(COVERAGES, counts, strict=True)),
        alerts=[alert.id for alert in snapshot.alerts],
    )


def summarize_channel(snapshot: AssetSnapshot, index: int) -> ChannelSummary:
    return ChannelSummary(
        channel=snapshot.channels[index],
        role=Role(snapshot.roles[index]).name.lower(),
        coverage=COVERAGES[snapshot.coverage[index]],
        horizon_seconds=float(snapshot.horizon_seconds[index]),
        clock_offset_seconds=snapshot.clock_offsets.get(snapshot.channels[index], 0) / SECOND,
        warm_up=float(snapshot.warm_up[index]),
        observed=float(snapshot.observed[index]),
        expected=float(snapshot.expected[index]),
        peak_ratio=float(snapshot.peak_ratio[index]),
        e_score=float(snapshot.e_score[index]),
        grubbs_outliers=int(snapshot.grubbs_outliers[index]),
        scores={name: float(scores[index]) for name, scores in snapshot.scores.items()},
        limits={name: float(limits[index]) for name, limits in snapshot.limits.items()},
    )


def list_active_alerts(snapshots: Iterable[AssetSnapshot]) -> list[Event]:
    """Return the most severe first, and among those the newest."""
    alerts = (alert for snapshot in snapshots for alert in snapshot.alerts)
    return sorted(
        alerts, key=lambda alert: (SEVERITIES.index(alert.severity), -alert.since.timestamp())
    )


def is_loading(monitor: Monitor, asset: str | None) -> bool:
    """Return whether an unknown alert or asset may only be absent because of the start-up."""
    assets = monitor.get_assets()
    return not monitor.get_health().ready and (asset not in assets if asset else not assets)


def describe_unmute(mutes: Iterable[Mute], asset: str, channel: str | None) -> str:
    """Describe the effect of an unmute, given the other mutes that overlap its target."""
    remaining = [
        mute
        for mute in mutes
        if mute.asset == asset
        and mute.channel != channel
        and None in (channel, mute.channel)
        and mute.has_started(time.time())
    ]
    if not remaining:
        return "Notifications are sent again."
    if channel is not None:
        until = format_time(from_datetime(remaining[0].until))
        return f"No notifications are sent yet: all of {asset} is still muted, until {until} UTC."
    names = format_list([mute.channel or "" for mute in remaining])
    return f"Notifications are sent again, except for the channels that are still muted: {names}."
