"""The daemon's HTTP server: probes, metrics, the JSON API and the status page."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Protocol

from aiohttp import hdrs, web
from msgspec.structs import replace

from monitor.config.http import HttpSettings, split_address
from monitor.config.links import get_local_url
from monitor.model.errors import InputError
from monitor.model.status import Monitor
from monitor.web.alert_index import AlertIndex
from monitor.web.api import Api
from monitor.web.guards import add_security_headers, build_host_guard
from monitor.web.pages import Pages

MAX_BODY_BYTES = 64 * 1024
SHUTDOWN_SECONDS = 1.0


class MetricsSource(Protocol):
    async def render_scrape(self) -> tuple[bytes, str]: ...


@dataclass
class Server:
    settings: HttpSettings  # `listen` holds the port that was bound.

    @property
    def url(self) -> str:
        return get_local_url(self.settings)

    def apply_settings(self, settings: HttpSettings) -> None:
        """Apply a new token and new host names. `listen` changes only at a restart."""
        self.settings = replace(settings, listen=self.settings.listen)


def _build_probe_response(is_ok: bool, problems: tuple[str, ...]) -> web.Response:
    lines = ["ok" if is_ok else "not ok", *problems]
    return web.Response(status=200 if is_ok else 503, text="\n".join(lines) + "\n")


def _build_probe_routes(monitor: Monitor, metrics: MetricsSource) -> list[web.RouteDef]:
    async def get_live(_: web.Request) -> web.Response:
        health = monitor.get_health()
        return _build_probe_response(health.live, health.problems)

    async def get_ready(_: web.Request) -> web.Response:
        health = monitor.get_health()
        return _build_probe_response(health.ready, health.problems)

    async def get_metrics(request: web.Request) -> web.Response:
        body, content_type = await metrics.render_scrape()
        return web.Response(body=body, headers={hdrs.CONTENT_TYPE: content_type})

    return [
        web.get("/healthz", get_live),
        web.get("/readyz", get_ready),
        web.get("/metrics", get_metrics),
    ]


@asynccontextmanager
async def serve_http(
    monitor: Monitor, metrics: MetricsSource, settings: HttpSettings
) -> AsyncIterator[Server]:
    server = Server(settings)

    def get_settings() -> HttpSettings:
        return server.settings

    app = web.Application(
        client_max_size=MAX_BODY_BYTES, middlewares=[build_host_guard(get_settings)]
    )
    alerts = AlertIndex(monitor)
    app.on_response_prepare.append(add_security_headers)
    app.add_routes(_build_probe_routes(monitor, metrics))
    app.add_routes(Api(monitor, alerts, get_settings).get_routes())
    app.add_routes(Pages(monitor, alerts, get_settings).get_routes())
    runner = web.AppRunner(
        app, access_log=None, auto_decompress=False, shutdown_timeout=SHUTDOWN_SECONDS
    )
    await runner.setup()
    try:
        port = await _bind_address(runner, settings.listen)
        server.settings = replace(settings, listen=f"{settings.listen.rpartition(':')[0]}:{port}")
        yield server
    finally:
        await runner.cleanup()


async def _bind_address(runner: web.AppRunner, address: str) -> int:
    try:
        await web.TCPSite(runner, *split_address(address)).start()
    except OSError as error:
        raise InputError(
            f"cannot listen on {address}: {error.strerror}; choose another address in http.listen"
        ) from error
    return int(runner.addresses[0][1])
