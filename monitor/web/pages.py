"""The status page. Each view is a complete HTML document, which `static/live.js` polls."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from monitor.config.names import get_natural_sort_key
from monitor.model.actions import SignedAction
from monitor.model.errors import InputError
from monitor.model.events import Event
from monitor.model.history import ActionRecord
from monitor.model.snapshot import Evidence
from monitor.model.status import Monitor
from monitor.model.times import DAY, format_time
from monitor.reports.evidence import Figure, draw_evidence
from monitor.reports.html import read_stylesheet
from monitor.web.alert_index import AlertIndex
from monitor.web.filters import KINDS, STATUSES, AlertFilter, LabelFilter
from monitor.web.guards import SettingsGetter
from monitor.web.listing import paginate_items
from monitor.web.peers import rank_members
from monitor.web.rendering import PageRenderer
from monitor.web.search import find_peak, get_search_text, match_channels, sort_channels
from monitor.web.summaries import (
    ASSET_STATES,
    is_loading,
    list_active_alerts,
    summarize_asset,
    summarize_channel,
)

MAX_ALERT_CARDS, MAX_PEER_PLOTS = 6, 6
PLOT_DURATIONS = {"hour": DAY // 24, "week": 7 * DAY, "year": 365 * DAY}
EVIDENCE_TIMEOUT_SECONDS = 1.0  # After this, the page is served without its live plots.


class Card(NamedTuple):
    alert: Event
    figure: Figure | None


class Pages:
    def __init__(self, monitor: Monitor, alerts: AlertIndex, settings: SettingsGetter) -> None:
        self._monitor, self._alerts = monitor, alerts
        self._renderer = PageRenderer(monitor, settings)

    def get_routes(self) -> list[web.AbstractRouteDef]:
        return [
            web.get("/", self._get_fleet),
            web.get("/alerts", self._list_alerts),
            web.get("/alert", self._get_alert),
            web.get("/worklist", self._get_worklist),
            web.get("/peers", self._get_peers),
            web.get("/asset", self._get_asset),
            web.get("/channel", self._get_channel),
            web.get("/style.css", self._get_stylesheet),
            web.static("/static", Path(__file__).with_name("static")),
        ]

    async def _get_stylesheet(self, _: web.Request) -> web.Response:
        return web.Response(text=read_stylesheet(), content_type="text/css")

    async def _get_fleet(self, request: web.Request) -> web.Response:
        labels, assets = self._parse_labels(request), self._monitor.get_assets()
        snapshots = {
            name: snapshot for name, snapshot in assets.items() if labels.matches_asset(name)
        }
        summaries = [summarize_asset(snapshot) for snapshot in snapshots.values()]
        states = Counter(summary.state for summary in summaries)
        if state := request.query.get("state"):
            summaries = [summary for summary in summaries if summary.state == state]
        summaries.sort(
            key=lambda summary: (
                ASSET_STATES.index(summary.state),
                get_natural_sort_key(summary.asset),
            )
        )
        listing = paginate_items(
            summaries,
            lambda summary: "\n".join((summary.asset, *snapshots[summary.asset].channels)),
            request.query,
        )
        active_alerts = list_active_alerts(snapshots.values())
        return await self._renderer.render_page(
            request,
            "fleet.html",
            states={state: states[state] for state in ASSET_STATES},
            listing=listing,
            matches={
                summary.asset: match_channels(snapshots[summary.asset], request.query.get("q", ""))
                for summary in listing.items
            },
            peaks={summary.asset: find_peak(snapshots[summary.asset]) for summary in listing.items},
            active_alerts=active_alerts,
            cards=await self._build_cards(active_alerts),
            resolved=labels.select_records(self._alerts.list_resolved()),
            asset_count=len(snapshots),
        )

    async def _list_alerts(self, request: web.Request) -> web.Response:
        try:
            selection, error = AlertFilter.from_query(request.query), ""
            records = self._alerts.select_alerts(selection, self._parse_labels(request))
        except InputError as cause:
            selection, records, error = AlertFilter(), [], str(cause)
        times = {"since": selection.since, "until": selection.until}
        return await self._renderer.render_page(
            request,
            "alerts.html",
            400 if error else 200,
            listing=paginate_items(records, get_search_text, request.query),
            error=error,
            times={
                name: "" if value is None else format_time(value) for name, value in times.items()
            },
            choices={"kind": KINDS, "status": STATUSES},
        )

    async def _get_worklist(self, request: web.Request) -> web.Response:
        listing = paginate_items(
            self._parse_labels(request).select_entries(await self._monitor.get_worklist()),
            lambda entry: "\n".join((entry.asset, entry.channel, entry.status, entry.kind or "")),
            request.query,
        )
        return await self._renderer.render_page(request, "worklist.html", listing=listing)

    async def _get_peers(self, request: web.Request) -> web.Response:
        """Show one channel of one group: by default, the first that is configured."""
        snapshots, labels = self._monitor.get_assets().values(), self._parse_labels(request)
        pairs = dict.fromkeys(
            (peer.group, peer.channel) for snapshot in snapshots for peer in snapshot.peers
        )
        choices = sorted(pairs, key=lambda pair: pair[0])
        requested = request.query.get("name"), request.query.get("channel")
        group, channel = requested if requested in choices else next(iter(choices), (None, None))
        members = [
            member
            for member in rank_members(snapshots)
            if (member.group, member.channel) == (group, channel)
            and labels.matches_asset(member.asset)
        ]
        listing = paginate_items(
            members, lambda member: f"{member.asset}\n{member.status}", request.query
        )
        figures = []
        with suppress(TimeoutError):
            async with asyncio.timeout(EVIDENCE_TIMEOUT_SECONDS):
                for member in listing.items[:MAX_PEER_PLOTS]:
                    plot = await self._monitor.get_peer_plot(member.asset, member.channel)
                    figures.append((member, draw_evidence(plot)))
        selection = {"choices": choices, "group": group, "channel": channel}
        return await self._renderer.render_page(
            request, "peers.html", 200, listing=listing, figures=figures, **selection
        )

    async def _get_alert(self, request: web.Request) -> web.Response:
        query = request.query
        record = self._alerts.find_alert(query.get("id", ""))
        if record is None:
            return await self._render_channel(request, query.get("asset"), query.get("channel"))
        alert = record.alert
        records = self._list_actions(alert.asset, alert.channel)
        return await self._renderer.render_page(
            request,
            "alert.html",
            alert=alert,
            resolved=record.resolved,
            initial=draw_evidence(self._monitor.get_alert_evidence(alert.id), alert),
            current=draw_evidence(
                await self._fetch_evidence(alert.asset, _get_plotted_channel(alert)),
                alert,
                records=_list_marks(records),
            ),
            records=[action for action in records if action.time >= alert.since],
        )

    async def _get_asset(self, request: web.Request) -> web.Response:
        snapshot = self._monitor.get_assets().get(request.query.get("name", ""))
        if snapshot is None:
            return await self._render_channel(request, request.query.get("name"), None)
        active_alerts = list_active_alerts([snapshot])
        alerts_by_channel = {alert.channel: alert for alert in reversed(active_alerts)}
        order = sort_channels(snapshot, alerts_by_channel, request.query.get("sort"))
        listing = paginate_items(order, lambda index: snapshot.channels[index], request.query)
        return await self._renderer.render_page(
            request,
            "asset.html",
            asset=summarize_asset(snapshot),
            process=snapshot.process,
            records=self._monitor.list_actions(snapshot.asset),
            listing=listing,
            channels=[summarize_channel(snapshot, index) for index in listing.items],
            alerts_by_channel=alerts_by_channel,
            active_alerts=active_alerts,
            cards=await self._build_cards(active_alerts),
            resolved=self._alerts.list_resolved(snapshot.asset),
        )

    async def _get_channel(self, request: web.Request) -> web.Response:
        return await self._render_channel(
            request, request.query.get("asset"), request.query.get("name")
        )

    async def _render_channel(
        self, request: web.Request, asset: str | None, channel: str | None
    ) -> web.Response:
        """This also serves the link of an alert that has been discarded."""
        snapshot = self._monitor.get_assets().get(asset or "")
        if snapshot is None or channel not in snapshot.channels:
            is_pending = is_loading(self._monitor, asset)
            context = {"asset": asset, "channel": channel, "is_loading": is_pending}
            return await self._renderer.render_page(
                request, "not_found.html", 503 if is_pending else 404, **context
            )
        active_alerts = [
            alert for alert in list_active_alerts([snapshot]) if alert.channel == channel
        ]
        duration = PLOT_DURATIONS.get(request.query.get("span", ""))
        evidence = await self._fetch_evidence(snapshot.asset, channel, duration)
        records = self._list_actions(snapshot.asset, channel)
        return await self._renderer.render_page(
            request,
            "channel.html",
            asset=snapshot.asset,
            channel=summarize_channel(snapshot, snapshot.channels.index(channel)),
            figure=draw_evidence(
                evidence, next(iter(active_alerts), None), records=_list_marks(records)
            ),
            records=records,
            spans=PLOT_DURATIONS,
            active_alerts=active_alerts,
            resolved=[
                record
                for record in self._alerts.list_resolved(snapshot.asset)
                if record.alert.channel == channel
            ],
        )

    def _parse_labels(self, request: web.Request) -> LabelFilter:
        return LabelFilter(request.query, self._monitor.get_labels())

    def _list_actions(self, asset: str, channel: str | None) -> list[ActionRecord]:
        return [record for record in self._monitor.list_actions(asset) if record.channel == channel]

    async def _build_cards(self, alerts: Sequence[Event]) -> list[Card]:
        async def build_card(alert: Event) -> Card:
            evidence = await self._fetch_evidence(alert.asset, _get_plotted_channel(alert))
            evidence = evidence or self._monitor.get_alert_evidence(alert.id)
            return Card(alert, draw_evidence(evidence, alert, max_neighbours=0))

        return await asyncio.gather(*map(build_card, alerts[:MAX_ALERT_CARDS]))

    async def _fetch_evidence(
        self, asset: str, channel: str | None, duration: int | None = None
    ) -> Evidence | None:
        if channel is not None:
            with suppress(TimeoutError):
                async with asyncio.timeout(EVIDENCE_TIMEOUT_SECONDS):
                    if duration:
                        return await self._monitor.get_long_plot(asset, channel, duration)
                    return await self._monitor.get_evidence(asset, channel)
        return None


def _list_marks(records: Sequence[ActionRecord]) -> list[tuple[datetime, str]]:
    return [
        (record.time, record.name) for record in records if isinstance(record.action, SignedAction)
    ]


def _get_plotted_channel(alert: Event) -> str | None:
    """Return the alert's channel, or for an alert on the asset its largest contributor."""
    return alert.channel or (alert.channels[0].channel if alert.channels else None)
