"""The JSON API: assets, alerts and mutes to read, and actions to send."""

import asyncio
import logging
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import wraps
from typing import Any

import msgspec
import numpy as np
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from monitor.model.actions import AnyAction, Mute, SignedAction, Unmute
from monitor.model.errors import InputError
from monitor.model.snapshot import AssetSnapshot
from monitor.model.status import Monitor
from monitor.model.text import escape_control_characters
from monitor.model.times import EPOCH
from monitor.model.worklist import WorklistEntry, format_worklist_csv
from monitor.web.alert_index import AlertIndex
from monitor.web.filters import LABEL_PREFIX, PARAMETERS, AlertFilter, LabelFilter
from monitor.web.guards import SettingsGetter, authorize_request
from monitor.web.peers import rank_members
from monitor.web.summaries import (
    CANCELLED_MESSAGE,
    describe_unmute,
    is_loading,
    summarize_asset,
    summarize_channel,
)

log = logging.getLogger(__name__)

MAX_CLOCK_SKEW = timedelta(minutes=5)
MAX_MUTE_TIME = datetime(9999, 1, 1, tzinfo=UTC)


def _encode_numpy(value: np.ndarray | np.generic) -> Any:
    return value.tolist()


def _build_json_response(content: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(content, enc_hook=_encode_numpy)
    return web.Response(body=body, status=status, content_type="application/json")


def _wrap_json_errors(handler: Handler) -> Handler:
    @wraps(handler)
    async def handle_request(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except InputError as error:
            return _build_json_response({"error": str(error)}, 400)
        except web.HTTPClientError as error:
            response = _build_json_response({"error": error.text}, error.status)
            if challenge := error.headers.get(hdrs.WWW_AUTHENTICATE):
                response.headers[hdrs.WWW_AUTHENTICATE] = challenge
            return response

    return handle_request


def _parse_action(body: bytes) -> AnyAction:
    try:
        action: AnyAction = msgspec.json.decode(body, type=AnyAction)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"not an action: {error}") from error
    if isinstance(action, Mute | Unmute) and isinstance(action.since, datetime):
        _check_time("since", action.since)
    if isinstance(action, Mute):
        return _validate_mute(action)
    if isinstance(action, SignedAction) and action.at:
        if not EPOCH <= action.at <= datetime.now(UTC) + MAX_CLOCK_SKEW:
            raise InputError("at must be between 1970 and now")
        return msgspec.structs.replace(action, at=action.at.astimezone(UTC))
    return action


def _check_time(name: str, time: datetime) -> None:
    if time.tzinfo is None:
        raise InputError(f"{name} needs a time zone, as in 2030-01-31T18:00:00Z")
    if not EPOCH <= time < MAX_MUTE_TIME:
        raise InputError(f"{name} must be after 1970, and before the year 9999")


def _validate_mute(mute: Mute) -> Mute:
    """Return the mute, with `since` set if it excludes its period from training."""
    _check_time("until", mute.until)
    now = datetime.now(UTC).replace(microsecond=0)
    if mute.until <= now and not (mute.since and mute.exclude_from_training):
        raise InputError(
            "until must be in the future, unless a past period is excluded from training"
        )
    since = mute.since if isinstance(mute.since, datetime) else now
    if since >= mute.until:
        raise InputError("since must be before until")
    return msgspec.structs.replace(mute, since=since) if mute.exclude_from_training else mute


class Api:
    def __init__(self, monitor: Monitor, alerts: AlertIndex, settings: SettingsGetter) -> None:
        self._monitor, self._alerts = monitor, alerts
        self._settings = settings

    def get_routes(self) -> list[web.RouteDef]:
        handlers = {
            "/api/assets": self._list_assets,
            "/api/assets/{asset:.+}": self._get_asset,
            "/api/alerts": self._list_alerts,
            "/api/alerts/{alert}": self._get_alert,
            "/api/mutes": self._list_mutes,
            "/api/actions": self._list_actions,
            "/api/peers": self._list_peers,
            "/api/worklist": self._get_worklist,
            "/api/worklist.csv": self._get_worklist_csv,
        }
        get_routes = [
            web.get(path, _wrap_json_errors(handler)) for path, handler in handlers.items()
        ]
        return [*get_routes, web.post("/api/actions", _wrap_json_errors(self._run_action))]

    async def _list_assets(self, request: web.Request) -> web.Response:
        """`assets`: a summary of each, with any `labels`."""
        assets = self._monitor.get_assets()
        names = filter(self._parse_labels(request).matches_asset, sorted(assets))
        return _build_json_response(
            {"assets": [self._describe_asset(assets[name]) for name in names]}
        )

    def _describe_asset(self, snapshot: AssetSnapshot) -> dict[str, Any]:
        labels = self._monitor.get_labels().get(snapshot.asset)
        summary = msgspec.structs.asdict(summarize_asset(snapshot))
        return summary | {"labels": labels} if labels else summary

    def _parse_labels(self, request: web.Request) -> LabelFilter:
        return LabelFilter(request.query, self._monitor.get_labels())

    async def _get_asset(self, request: web.Request) -> web.Response:
        """The asset's summary, with `process` scores and a summary of each of its `channels`."""
        snapshot = self._monitor.get_assets().get(request.match_info["asset"])
        if snapshot is None:
            raise web.HTTPNotFound(text="no such asset; /api/assets lists them")
        channels = [summarize_channel(snapshot, index) for index in range(len(snapshot.channels))]
        process = {
            name: {"score": score, "limit": limit}
            for name, (score, limit) in snapshot.process.items()
        }
        summary = self._describe_asset(snapshot)
        return _build_json_response(summary | {"channels": channels, "process": process})

    async def _list_alerts(self, request: web.Request) -> web.Response:
        """`firing` and `resolved`: lists of events."""
        # A name with a leading underscore is a cache buster.
        unknown = [
            name
            for name in request.query
            if name not in PARAMETERS and not name.startswith(("_", LABEL_PREFIX))
        ]
        if unknown:
            raise InputError(f"unknown parameter {unknown[0]!r}; use {', '.join(PARAMETERS)}")
        if len(set(request.query)) < len(request.query):
            raise InputError("give each parameter once; asset and channel take a glob")
        selection, labels = AlertFilter.from_query(request.query), self._parse_labels(request)
        records = self._alerts.select_alerts(selection, labels)
        firing = [record.alert for record in records if not record.resolved]
        resolved = [record.resolved for record in records if record.resolved]
        return _build_json_response({"firing": firing, "resolved": resolved})

    async def _get_alert(self, request: web.Request) -> web.Response:
        """`alert`, `resolved`, the latest `diagnosis`, and `evidence`: the plotted rows, with
        `times` in epoch microseconds."""
        record = self._alerts.find_alert(request.match_info["alert"])
        if record is None and is_loading(self._monitor, None):
            return _build_json_response({"error": "the monitor has not loaded its state yet"}, 503)
        if record is None:
            raise web.HTTPNotFound(text="no such alert is active or recent; /api/alerts lists them")
        evidence = self._monitor.get_alert_evidence(record.alert.id)
        snapshot = self._monitor.get_assets().get(record.alert.asset)
        diagnosis = snapshot.diagnoses.get(record.alert.id) if snapshot else None
        details = {"evidence": evidence, "diagnosis": diagnosis}
        return _build_json_response(msgspec.structs.asdict(record) | details)

    async def _list_mutes(self, _: web.Request) -> web.Response:
        """`mutes`, current and scheduled."""
        return _build_json_response({"mutes": list(self._monitor.get_mutes())})

    async def _list_actions(self, request: web.Request) -> web.Response:
        """`actions`, newest first. Takes the parameters `asset` and `channel`."""
        records = self._monitor.list_actions(request.query.get("asset") or None)
        channel = request.query.get("channel")
        actions = [
            msgspec.to_builtins(record.action) | {"time": record.time, "channel": record.channel}
            for record in records
            if not channel or record.channel == channel
        ]
        return _build_json_response({"actions": actions})

    async def _select_entries(self, request: web.Request) -> Sequence[WorklistEntry]:
        return self._parse_labels(request).select_entries(await self._monitor.get_worklist())

    async def _list_peers(self, _: web.Request) -> web.Response:
        """`members`: each compared channel's `status`, `deviation` and `score`, worst first."""
        return _build_json_response({"members": rank_members(self._monitor.get_assets().values())})

    async def _get_worklist(self, request: web.Request) -> web.Response:
        """`channels`: the worklist entries, worst first."""
        return _build_json_response({"channels": await self._select_entries(request)})

    async def _get_worklist_csv(self, request: web.Request) -> web.Response:
        """The worklist as CSV. Text that a spreadsheet would evaluate has an apostrophe prefix."""
        text = await asyncio.to_thread(format_worklist_csv, await self._select_entries(request))
        # Excel needs the byte order mark to decode UTF-8.
        return web.Response(text=f"\ufeff{text}", content_type="text/csv")

    async def _run_action(self, request: web.Request) -> web.Response:
        """`done`: the action as applied, and any `message` about its effect."""
        authorize_request(request, self._settings())
        action = _parse_action(await request.read())
        message = await self._monitor.apply_action(action)
        text = escape_control_characters(msgspec.json.encode(action).decode())
        log.info("Action from %s: %s", request.remote, text)
        result: dict[str, object] = {"done": action}
        if isinstance(action, Unmute) and not message:
            message = describe_unmute(self._monitor.get_mutes(), action.asset, action.channel)
            message = CANCELLED_MESSAGE if action.since else message
        if message:
            result["message"] = message
        return _build_json_response(result)
