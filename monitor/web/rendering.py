"""Renders a template of the status page, with the context that all pages share."""

import asyncio
import time
from functools import cached_property

from aiohttp import web
from jinja2 import Environment

from monitor.config.links import build_alert_path, build_page_link
from monitor.model.status import Monitor
from monitor.model.times import SECOND
from monitor.reports.html import build_environment
from monitor.web.filters import LabelFilter
from monitor.web.guards import SettingsGetter, get_action_token
from monitor.web.summaries import describe_unmute


class PageRenderer:
    def __init__(self, monitor: Monitor, settings: SettingsGetter) -> None:
        self._monitor, self._settings = monitor, settings

    @cached_property
    def _templates(self) -> Environment:
        environment = build_environment("monitor.web")
        environment.globals.update(
            build_page_link=build_page_link,
            build_alert_path=build_alert_path,
            describe_unmute=describe_unmute,
        )
        return environment

    async def render_page(
        self, request: web.Request, template: str, status: int = 200, **context: object
    ) -> web.Response:
        mutes, now = self._monitor.get_mutes(), time.time()
        context |= {
            "path": request.path,
            "query": dict(request.query),
            "health": self._monitor.get_health(),
            "snapshots": dict(self._monitor.get_assets()),
            "mutes": {(mute.asset, mute.channel): mute for mute in mutes if mute.has_started(now)},
            "all_mutes": mutes,
            "labels": self._monitor.get_labels(),
            "label_filter": LabelFilter(request.query, self._monitor.get_labels()),
            "units": self._monitor.get_units(),
            "now": now * SECOND,
            "can_act": bool(get_action_token(self._settings())),
        }
        text = await asyncio.to_thread(
            lambda: self._templates.get_template(template).render(context)
        )
        return web.Response(text=text, status=status, content_type="text/html")
