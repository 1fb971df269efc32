"""Protects against cross-site request forgery and DNS rebinding.

An action needs a token in a header, which a browser never adds automatically. Requests whose Host
header is an unknown public name are refused.
"""

import hmac
import socket
from collections.abc import Callable
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from monitor.config.globs import matches_glob
from monitor.config.http import HttpSettings, split_address

SettingsGetter = Callable[[], HttpSettings]

TOKEN_HEADER = "X-Monitor-Token"  # For use behind a proxy that consumes the Authorization header.
PROBES = ("/healthz", "/readyz", "/metrics")
# Reserved domains, which cannot be registered publicly.
PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".home.arpa", ".svc")
SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


async def add_security_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(SECURITY_HEADERS)


def is_known_host(header: str, settings: HttpSettings) -> bool:
    try:
        name = (urlsplit(f"//{header}").hostname or "").removesuffix(".")
    except ValueError:
        return False
    if "." not in name or name.endswith(PRIVATE_DOMAINS) or _is_address(name):
        return True
    known_hosts = [socket.gethostname(), split_address(settings.listen)[0], *settings.allowed_hosts]
    known_hosts.append(urlsplit(settings.external_url or "").hostname or "")
    return any(matches_glob(name, pattern.lower()) for pattern in known_hosts)


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


def build_host_guard(settings: SettingsGetter) -> Middleware:
    @web.middleware
    async def check_host(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Scrapers and probes may use any name. A browser always sends Accept-Language.
        is_probe = request.path in PROBES and hdrs.ACCEPT_LANGUAGE not in request.headers
        if not is_probe and not is_known_host(request.headers.get(hdrs.HOST, ""), settings()):
            raise web.HTTPForbidden(
                text="The monitor does not serve this host name. "
                "Set http.external_url to it, or add it to http.allowed_hosts.\n"
            )
        return await handler(request)

    return check_host


def get_action_token(settings: HttpSettings) -> str:
    """Return "" if actions are off. A token from a file often ends in a newline."""
    return settings.token.get_value().strip() if settings.token else ""


def authorize_request(request: web.Request, settings: HttpSettings) -> None:
    token = get_action_token(settings)
    if not token:
        raise web.HTTPForbidden(text="actions are off; set http.token in the monitor's config")
    if request.headers.get("Sec-Fetch-Site", "same-origin") not in ("same-origin", "none"):
        raise web.HTTPForbidden(text="actions from another site's page are refused")
    scheme, _, bearer = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    request_token = request.headers.get(TOKEN_HEADER, bearer if scheme.lower() == "bearer" else "")
    if not hmac.compare_digest(request_token.strip().encode(errors="replace"), token.encode()):
        raise web.HTTPUnauthorized(
            text="the token is missing or wrong; use the value of http.token",
            headers={hdrs.WWW_AUTHENTICATE: "Bearer"},
        )
