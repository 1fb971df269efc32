"""The API as the command line calls it."""

import asyncio
import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec

from monitor.config.http import HttpSettings
from monitor.config.links import get_local_url
from monitor.config.types import Secret
from monitor.model.errors import InputError
from monitor.model.text import escape_control_characters
from monitor.model.worklist import WorklistEntry
from monitor.web.guards import TOKEN_HEADER, get_action_token

TOKEN_VARIABLE = "SENSOR_MONITOR_TOKEN"
# A large fleet's first worklist takes tens of seconds of the scoring thread.
TIMEOUT = aiohttp.ClientTimeout(total=300, connect=30)


class Client:
    def __init__(
        self, settings: HttpSettings, url: str | None, *, needs_token: bool = True
    ) -> None:
        if token := os.environ.get(TOKEN_VARIABLE):
            try:
                settings = HttpSettings(listen=settings.listen, token=Secret(token))
            except ValueError as error:
                raise InputError(f"{TOKEN_VARIABLE}: {error}") from error
        self._token = get_action_token(settings)
        if needs_token and not self._token:
            raise InputError(f"no token; set {TOKEN_VARIABLE}, or give the monitor's --config")
        url = (url or get_local_url(settings)).partition("#")[0].rstrip("/")
        self._base_url = url if "://" in url else f"http://{url}"

    def send_action(self, action: Mapping[str, object]) -> str:
        """Send an action, and describe its result."""
        response = self._call_api("actions", "done", action)
        done = response["done"]
        message = escape_control_characters(str(response.get("message", "")))
        details = (f"{key}={value!r}" for key, value in done.items() if value and key != "action")
        return f"done: {done['action']} {' '.join(details)}\n{message}".rstrip()

    def get_alert_asset(self, alert: str) -> str:
        return str(self._call_api(f"alerts/{quote(alert, safe='')}", "alert")["alert"]["asset"])

    def get_worklist(self) -> list[WorklistEntry]:
        return msgspec.convert(
            self._call_api("worklist", "channels")["channels"], list[WorklistEntry]
        )

    def _call_api(self, path: str, field: str, body: object = None) -> dict[str, Any]:
        """Return the response, which must contain the object or array `field`."""
        try:
            status, response_body = asyncio.run(self._send_request(path, body))
        except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError) as error:
            raise InputError("--url must look like http://127.0.0.1:9464") from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise InputError(
                "no response from the monitor "
                f"({escape_control_characters(str(error)) or 'timed out'}); "
                "check that it runs, and give its address as --url"
            ) from error
        if isinstance(response_body, dict):
            if isinstance(response_body.get(field), dict | list):
                return response_body
            if "error" in response_body:
                raise InputError(escape_control_characters(str(response_body["error"])))
        raise InputError(
            f"the response (status {status}) is not from the monitor's API; "
            "check --url and http.allowed_hosts"
        )

    async def _send_request(self, path: str, body: object) -> tuple[int, object]:
        method, url = "POST" if body else "GET", f"{self._base_url}/api/{path}"
        headers = {TOKEN_HEADER: self._token} if self._token else {}
        async with aiohttp.ClientSession(headers=headers, timeout=TIMEOUT) as session:
            # A redirect would send the token to another host.
            response = await session.request(method, url, json=body, allow_redirects=False)
            try:
                return response.status, await response.json(content_type=None)
            except ValueError:
                return response.status, None
