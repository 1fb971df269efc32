"""Receivers, and the delivery of events to them."""

import base64
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, TypeVar
from urllib.parse import urlsplit

from msgspec import Meta, field

from monitor.config.globs import matches_channel, matches_glob
from monitor.config.types import Duration, Secret, Section, check_positive
from monitor.model.events import Event, Kind, Severity

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
MIN_SIGNING_KEY_BYTES = 24  # Required by Standard Webhooks 1.0.0.


class DeliverySettings(Section, frozen=True):
    max_pending: Annotated[int, Meta(ge=2)] = 10_000
    """Events queued per receiver. Resolved alerts are dropped first."""
    max_backoff: Duration = Duration("30s")
    """The longest retry delay. Retry-After or status 410 can extend it to an hour."""
    stale_after: Duration = Duration("5m")
    """With `skip_stale`, an older event waits up to this long for its asset to catch up."""
    group_wait: Duration = Duration("10s")
    """How long a silence waits for others to share its notification. `0s` sends each alone."""
    monitor_alert_after: Duration = Duration("5m")
    """How long the monitor's own problem lasts before it alerts."""

    def __post_init__(self) -> None:
        check_positive("max_backoff", self.max_backoff)
        check_positive("monitor_alert_after", self.monitor_alert_after)


class BaseReceiver(Section, frozen=True, kw_only=True, tag_field="type"):
    url: Secret
    name: str | None = None
    """Unset, it is the type, numbered if repeated."""
    assets: tuple[str, ...] = ()
    """Globs that an alert must match, if set. `monitor` alerts ignore them."""
    channels: tuple[str, ...] = ()
    """Globs that an alert must match, if set. `monitor` alerts ignore them."""
    asset_labels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Globs that an alert must match, if set. `monitor` alerts ignore them."""
    fallback: bool = False
    """Send only alerts that no receiver without `fallback` accepts."""
    kinds: tuple[Kind, ...] = ()
    """If set, only these are sent."""
    severities: tuple[Severity, ...] = ()
    """If set, only these are sent."""
    skip_stale: bool = True
    """Do not announce alerts that resolved over `delivery.stale_after` ago."""
    headers: dict[str, Secret] = field(default_factory=dict)
    timeout: Duration = Duration("15s")
    proxy: Secret | None = None
    """An HTTP proxy's URL. Proxy environment variables are ignored."""
    ca_file: Path | None = None
    """PEM certificates to trust, in place of the system's."""

    def __post_init__(self) -> None:
        _check_url("url", self.url)
        if self.proxy:
            _check_url("proxy", self.proxy)
        check_positive("timeout", self.timeout)
        for name, value in self.headers.items():
            if not (HEADER_NAME.fullmatch(name) and value.get_value().isprintable()):
                raise ValueError(f"header {name!r} needs a one-word name and a one-line value")
            if name.lower() == "authorization" and urlsplit(self.url.get_value()).username:
                raise ValueError("log in through the url or an Authorization header, not both")

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def groups_silences(self) -> bool:
        return self.type not in ("webhook", "alertmanager")

    def accepts_event(self, event: Event) -> bool:
        asset_matches = (matches_glob(event.asset, name) for name in self.assets)
        return (
            (not self.assets or event.kind == "monitor" or any(asset_matches))
            and (event.kind == "monitor" or self._matches_channel_and_labels(event))
            and (not self.kinds or event.kind in self.kinds)
            and (not self.severities or event.severity in self.severities)
        )

    def _matches_channel_and_labels(self, event: Event) -> bool:
        labels, channel = event.get_labels(), event.channel
        matches = (
            channel and matches_channel(event.asset, channel, glob) for glob in self.channels
        )
        return (not self.channels or any(matches)) and all(
            name in labels and any(matches_glob(labels[name], glob) for glob in globs)
            for name, globs in self.asset_labels.items()
        )


class WebhookReceiver(BaseReceiver, frozen=True, kw_only=True, tag="webhook"):
    skip_stale: bool = False
    secret: Secret | None = None
    """A Standard Webhooks signing key: `whsec_` and base64. To rotate, give two, separated by a
    space."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.get_signing_keys()

    def get_signing_keys(self) -> list[bytes]:
        if self.secret is None:
            return []
        return [_decode_signing_key(text) for text in self.secret.get_value().split() or [""]]


class AlertmanagerReceiver(BaseReceiver, frozen=True, kw_only=True, tag="alertmanager"):
    url: Secret
    """Such as http://localhost:9093. List each replica as a receiver."""
    resend: Duration = Duration("1m")
    """Active alerts expire after four times this."""
    labels: dict[Annotated[str, Meta(pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*$")], str] = field(
        default_factory=dict
    )
    """Added to `asset`, `channel`, `kind`, `severity`, `alert_id` and the asset's labels, which get
    the prefix `asset_` on a clash."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("resend", self.resend)


class SlackReceiver(BaseReceiver, frozen=True, kw_only=True, tag="slack"):
    url: Secret
    """An incoming webhook."""


class TeamsReceiver(BaseReceiver, frozen=True, kw_only=True, tag="teams"):
    url: Secret
    """A Workflows webhook."""


class PagerDutyReceiver(BaseReceiver, frozen=True, kw_only=True, tag="pagerduty"):
    routing_key: Secret
    """An Events API v2 integration key."""
    url: Secret = Secret("https://events.pagerduty.com/v2/enqueue")
    """The default is the US region."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.routing_key.get_value().split()) != 1:
            raise ValueError("routing_key must be one word; copy the service's integration key")


Receiver = (
    WebhookReceiver | AlertmanagerReceiver | SlackReceiver | TeamsReceiver | PagerDutyReceiver
)
AnyReceiver = TypeVar("AnyReceiver", bound=BaseReceiver)


def name_receivers(receivers: Iterable[AnyReceiver]) -> dict[str, AnyReceiver]:
    """Give each receiver a unique name. The default is `slack`, `slack-2` and so on."""
    named: dict[str, AnyReceiver] = {}
    use_counts: Counter[str] = Counter()
    for receiver in receivers:
        name = stem = receiver.name or receiver.type
        while name in named:
            use_counts[stem] += 1
            name = f"{stem}-{use_counts[stem] + 1}"
        named[name] = receiver
    return named


def _check_url(key: str, url: Secret) -> None:
    try:
        (text,) = url.get_value().split()
        parts = urlsplit(text)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:  # The exception message would quote the secret.
        is_valid = False
    if not is_valid:
        raise ValueError(f"{key} is not an HTTP URL; write it like https://host/path")


def _decode_signing_key(text: str) -> bytes:
    encoded = text.removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < MIN_SIGNING_KEY_BYTES:
        raise ValueError(
            f"secret must be whsec_ and then at least {MIN_SIGNING_KEY_BYTES} bytes in base64; "
            "make one with: echo whsec_$(openssl rand -base64 32)"
        )
    return key
