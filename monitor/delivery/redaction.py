"""Removes a receiver's secrets from a response body, which may echo the request."""

import re
from base64 import b64encode
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from msgspec.structs import astuple

from monitor.config.delivery import BaseReceiver
from monitor.config.types import Secret

# A server may escape the other characters in any way, so only these runs are matched.
TOKEN = re.compile(r"[A-Za-z0-9]{4,}")


def list_secret_tokens(receiver: BaseReceiver) -> list[str]:
    """Return the alphanumeric runs of each secret setting and header, longest first."""
    values = (*astuple(receiver), *receiver.headers.values())
    secrets = [value.get_value() for value in values if isinstance(value, Secret)]
    for url in filter(None, (receiver.url, receiver.proxy)):
        if login := urlsplit(url.get_value()).netloc.rpartition("@")[0]:
            secrets.append(b64encode(unquote(login).encode()).decode())
    text = " ".join(secrets)
    tokens = set(TOKEN.findall(f"{text} {unquote(text)}")) - {"http", "https"}
    return sorted(tokens, key=len, reverse=True)


def redact_secrets(text: str, tokens: Iterable[str]) -> str:
    for token in tokens:
        text = text.replace(token, "***")
    return text
