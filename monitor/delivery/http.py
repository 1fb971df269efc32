"""One HTTP attempt, and the classification of its failure. URLs are secret and never quoted."""

import asyncio
import os
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from enum import Enum, auto
from http.client import responses
from pathlib import Path

import aiohttp
from yarl import URL

from monitor.config.delivery import BaseReceiver
from monitor.config.types import Secret
from monitor.delivery.redaction import list_secret_tokens, redact_secrets
from monitor.model.errors import InputError
from monitor.model.text import escape_control_characters

MAX_RETRY_AFTER = 3600.0
MAX_BODY_BYTES = 2**14
MAX_LOGGED_BODY_LENGTH = 300
BUSY_STATUSES = {408, 429, 502, 503, 504}
GONE = 410
REMEDIES = {
    400: "check the url and the key or secret",
    401: "check the credentials",
    403: "check the credentials",
    404: "check the url",
    405: "check the url",
    407: "check the proxy's credentials",
    GONE: "give the receiver a new url",
}


class FailureScope(Enum):
    RECEIVER = auto()  # No message can be delivered at present.
    UNKNOWN = auto()  # The cause may be this message, or the URL or key.


class DeliveryError(Exception):
    """The text is safe for pages and alerts. `body` is for the log and the terminal only."""

    def __init__(
        self,
        cause: str,
        scope: FailureScope = FailureScope.RECEIVER,
        *,
        retry_after: float = 0.0,
        may_have_arrived: bool = False,
    ) -> None:
        super().__init__(cause)
        self.scope = scope
        self.retry_after = retry_after
        self.may_have_arrived = may_have_arrived
        self.body = ""

    def describe_with_body(self) -> str:
        return f"{self} (response: {self.body})" if self.body else str(self)


@dataclass(frozen=True, slots=True)
class Request:
    url: URL
    body: bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    method: str = "POST"
    accept_any_status: bool = False  # For a connectivity test.


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        headers={"Content-Type": "application/json", "User-Agent": "sensor-monitor"},
        cookie_jar=aiohttp.DummyCookieJar(),
    )


class Endpoint:
    def __init__(self, settings: BaseReceiver) -> None:
        self.url = _parse_url(settings.url)
        self._secrets = list_secret_tokens(settings)
        self._timeout = settings.timeout
        self._proxy = _parse_url(settings.proxy) if settings.proxy else None
        self._headers = {name: value.get_value() for name, value in settings.headers.items()}
        self._tls = _load_ca_file(settings.ca_file) if settings.ca_file else True

    async def send_request(self, session: aiohttp.ClientSession, request: Request) -> None:
        try:
            async with session.request(
                request.method,
                request.url,
                data=request.body,
                headers={**self._headers, **request.headers},
                allow_redirects=False,
                proxy=self._proxy,
                ssl=self._tls,
                timeout=aiohttp.ClientTimeout(total=self._timeout.seconds),
            ) as response:
                if not (request.accept_any_status or 200 <= response.status < 300):
                    retry_after = response.headers.get("Retry-After", "")
                    failure = _build_status_error(response.status, retry_after)
                    failure.body = await self._read_error_body(response)
                    raise failure
        except aiohttp.ClientConnectorError as error:
            raise DeliveryError(_describe_connection_error(error)) from None
        except aiohttp.ClientHttpProxyError as error:
            raise DeliveryError(f"the proxy returned HTTP {error.status}") from None
        except TimeoutError:
            raise DeliveryError(f"no response in {self._timeout}", may_have_arrived=True) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            cause = f"the request was interrupted ({type(error).__name__})"
            raise DeliveryError(cause, FailureScope.UNKNOWN, may_have_arrived=True) from None

    async def _read_error_body(self, response: aiohttp.ClientResponse) -> str:
        try:
            data = await response.content.readexactly(MAX_BODY_BYTES)
        except asyncio.IncompleteReadError as error:
            data = error.partial
        except (aiohttp.ClientError, TimeoutError):
            return ""
        text = redact_secrets(data.decode(errors="replace"), self._secrets)
        return escape_control_characters(" ".join(text.split()))[:MAX_LOGGED_BODY_LENGTH]


def parse_retry_after(header: str, now: float) -> float:
    """Parse whole seconds or an HTTP date as a delay. Returns 0 if the header is invalid."""
    try:
        date = parsedate_tz(header)
        seconds = mktime_tz(date) - now if date else float(int(header))
    except (ValueError, OverflowError):
        return 0.0
    return min(max(seconds, 0.0), MAX_RETRY_AFTER)


def _build_status_error(status: int, retry_after: str) -> DeliveryError:
    cause = f"HTTP {status} {responses.get(status, '')}".strip()
    remedy = "set url to where it redirects" if 300 <= status < 400 else REMEDIES.get(status)
    if remedy:
        cause += f"; {remedy}"
    delay = MAX_RETRY_AFTER if status == GONE else parse_retry_after(retry_after, time.time())
    scope = FailureScope.RECEIVER if status in BUSY_STATUSES or delay else FailureScope.UNKNOWN
    return DeliveryError(cause, scope, retry_after=delay, may_have_arrived=status in (502, 504))


def _describe_connection_error(error: aiohttp.ClientConnectorError) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "the TLS certificate is expired, for another host or not trusted; see ca_file"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed; does the url need http:// in place of https://?"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "the host name was not found; check the url"
    target = " to the proxy" if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
    return f"cannot connect{target}: {os.strerror(error.errno) if error.errno else 'no route'}"


def _parse_url(url: Secret) -> URL:
    """Keep the given percent-encoding, because requoting can invalidate a signed query."""
    text = url.get_value().strip()
    try:
        return URL(text, encoded=text.isascii())
    except ValueError:
        raise InputError("a receiver's url or proxy has an invalid host name") from None


def _load_ca_file(ca_file: Path) -> ssl.SSLContext | bool:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InputError(f"cannot read ca_file {ca_file} as PEM: {error.strerror}") from None
