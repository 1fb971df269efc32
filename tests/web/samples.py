"""Sample snapshots, events and evidence, and a fake monitor that serves them."""

import asyncio
from collections import defaultdict, namedtuple
from concurrent.futures import Future
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from threading import Thread

import numpy as np
from msgspec.structs import replace

from monitor.model.actions import Mute, Unmute
from monitor.model.alerts import AlertLog
from monitor.model.errors import InputError
from monitor.model.events import Event, Neighbour, compute_alert_id
from monitor.model.snapshot import AssetSnapshot, Coverage, Evidence
from monitor.model.status import Health
from monitor.model.times import SECOND, to_datetime
from monitor.model.worklist import WorklistEntry
from monitor.web.server import serve_http

START = 1_772_615_400 * SECOND
NOW = START + 400 * SECOND
CHANNELS = ("flow", "pressure", "motor_current", "speed")
NEIGHBOURS = (Neighbour("pressure", 0.97, 0.08), Neighbour("motor_current", -0.94, -0.91))
TOKEN = "test-token"
MARKUP_NAME = "<img src=x onerror=alert(1)> \"'&/../?#%{{7*7}} Ü"

Response = namedtuple("Response", "status text headers")


def build_alert(asset="pump-2", channel="flow", time=START + 300 * SECOND, **changes):
    event = Event(
        id=compute_alert_id(asset, channel, "decoupled", time),
        status="firing",
        time=to_datetime(time),
        since=to_datetime(time),
        asset=asset,
        channel=channel,
        kind="decoupled",
        severity="warning",
        detector="residual",
        score=0.52,
        threshold=0.21,
        summary=f"{channel} no longer follows pressure (r 0.97 -> 0.08)",
        observed=41.0,
        expected=55.3,
        neighbours=NEIGHBOURS,
    )
    return replace(event, **changes)


def resolve_alert(event, resolution="recovered", time=NOW):
    return replace(event, status="resolved", time=to_datetime(time), resolution=resolution)


def build_evidence(asset="pump-2", channel="flow", rows=400):
    wave = np.sin(np.arange(rows) / 25)
    noise = np.random.default_rng(0).normal(0, 0.3, (rows, 3))
    return Evidence(
        asset=asset,
        channel=channel,
        times=START + np.arange(rows) * SECOND,
        observed=np.where(np.arange(rows) < 270, 50 + 6 * wave, 41) + noise[:, 0],
        expected=50 + 6 * wave,
        neighbours=NEIGHBOURS,
        neighbour_values=np.column_stack((6 + wave, 20 - 3 * wave)) + noise[:, 1:] / 4,
    )


def build_snapshot(asset="pump-2", channels=CHANNELS, coverage=Coverage.COVERED, **changes):
    count, is_warming_up = len(channels), coverage == Coverage.WARMING_UP
    fields = {
        "asset": asset,
        "channels": tuple(channels),
        "time": NOW,
        "period": SECOND,
        "row_count": 3000,
        "hop_count": 290,
        "is_running": True,
        "is_stopped": False,
        "is_pinned": False,
        "roles": np.zeros(count, dtype=np.uint8),
        "horizon_seconds": np.full(count, 0.0 if is_warming_up else 480.0),
        "warm_up": np.full(count, 0.4 if is_warming_up else 1.0),
        "warm_up_reason": "learning limits" if is_warming_up else "",
        "coverage": np.full(count, coverage, dtype=np.uint8),
        "e_score": np.linspace(0.01, 0.4, count),
        "grubbs_outliers": np.zeros(count, dtype=np.int64),
        "grubbs_flagged_hops": np.zeros(count, dtype=np.int64),
        "observed": np.full(count, 41.0),
        "expected": np.full(count, np.nan if is_warming_up else 55.3),
        "scores": {"residual": np.linspace(0.1, 0.02, count)},
        "limits": {"residual": np.full(count, np.nan if is_warming_up else 0.2)},
        "peak_ratio": np.linspace(0.5, 0.1, count) * (np.nan if is_warming_up else 1),
        "process": {},
        "alerts": (),
    }
    return AssetSnapshot(**fields | changes)


class FakeMonitor:
    def __init__(self, *snapshots):
        self.snapshots = {}
        self.events = []
        self.stored_evidence = {}
        self.actions = []
        self.muted = {}
        self.labels, self.units = {}, {}
        self.state = Health(live=True, ready=True)
        for snapshot in snapshots:
            self.set_snapshot(snapshot)

    def set_snapshot(self, snapshot):
        self.snapshots = self.snapshots | {snapshot.asset: snapshot}
        for alert in snapshot.alerts:
            self.events.append(alert)
            self.stored_evidence[alert.id] = build_evidence(alert.asset, alert.channel or "flow")

    def get_health(self):
        return self.state

    def get_assets(self):
        return self.snapshots

    def get_alert_records(self):
        records = defaultdict(dict)
        for alert_id, record in AlertLog(self.events).records.items():
            records[record.alert.asset][alert_id] = record
        return records

    def list_actions(self, asset=None):
        return []

    async def get_worklist(self):
        fields = {"status": "alerting", "bias": 1.5, "bias_uncertainty": 0.1}
        alerts = (alert for snapshot in self.snapshots.values() for alert in snapshot.alerts)
        return [
            WorklistEntry(asset=alert.asset, channel=alert.channel, **fields) for alert in alerts
        ]

    def get_labels(self):
        return self.labels

    def get_units(self):
        return self.units

    def get_mutes(self):
        return list(self.muted.values())

    def get_alert_evidence(self, alert):
        return self.stored_evidence.get(alert)

    async def get_evidence(self, asset, channel):
        return build_evidence(asset, channel) if asset in self.snapshots else None

    async def apply_action(self, action):
        if action.asset not in self.snapshots:
            raise InputError(f"no asset is named {action.asset!r}")
        self.actions.append(action)
        if isinstance(action, Mute):
            self.muted[action.asset, action.channel] = action
        elif isinstance(action, Unmute):
            self.muted.pop((action.asset, action.channel), None)


class FakeMetrics:
    async def render_scrape(self):
        return b"up 1\n", "text/plain; version=0.0.4; charset=utf-8"


@contextmanager
def run_server(monitor, settings):
    """Run the real server on its own thread, for blocking clients."""
    started, stop = Future(), Future()

    async def serve_until_stopped():
        try:
            async with serve_http(monitor, FakeMetrics(), settings) as server:
                started.set_result(server)
                await asyncio.wrap_future(stop)
        except InputError as error:
            started.set_exception(error)

    thread = Thread(target=lambda: asyncio.run(serve_until_stopped()), daemon=True)
    thread.start()
    try:
        yield started.result(60)
    finally:
        stop.set_result(None)
        thread.join()


def send_request(server, path, body=None, **headers):
    """Return the status, text and headers of one response. A body makes it a POST."""
    with closing(HTTPConnection(server.settings.listen, timeout=60)) as connection:
        request_headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("GET" if body is None else "POST", path, body, request_headers)
        response = connection.getresponse()
        return Response(response.status, response.read().decode(), response.headers)
