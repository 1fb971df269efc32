"""The HTTP server."""

import re
from urllib.parse import urlsplit

from monitor.config.types import Secret, Section

LISTEN = re.compile(r"(?:\[(?P<ipv6>[\w:.%]+)\]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,5})")
MAX_PORT = 65535


class HttpSettings(Section, frozen=True):
    listen: str = "127.0.0.1:9464"
    """Port 0 takes any free one."""
    external_url: str | None = None
    """The status page's address in notifications. Unset, it follows `listen`."""
    allowed_hosts: tuple[str, ...] = ()
    """Globs for further host names to serve. Against DNS rebinding, others get a 403, except IP
    addresses, private names such as `*.local`, and those configured above. Scrapers and probes are
    exempt."""
    token: Secret | None = None
    """Enables actions."""

    def __post_init__(self) -> None:
        split_address(self.listen)
        if self.token and not re.fullmatch(r"[ -~]*", self.token.get_value().strip()):
            raise ValueError("token must be one line of ASCII; make one with: openssl rand -hex 24")
        if any(re.search("[:/]", host) for host in self.allowed_hosts):
            raise ValueError("allowed_hosts takes bare names, such as plant.example.com")
        if self.external_url:
            url = urlsplit(self.external_url)
            has_extras = url.username or url.query or url.fragment
            if url.scheme not in ("http", "https") or not url.hostname or has_extras:
                raise ValueError(
                    "external_url must look like https://plant.example.com/monitor, "
                    "with no login or query"
                )


def split_address(listen: str) -> tuple[str, int]:
    match = LISTEN.fullmatch(listen)
    if not match or int(match["port"]) > MAX_PORT:
        raise ValueError(
            f"cannot listen on {listen!r}; write host:port, such as 127.0.0.1:9464, "
            "or 0.0.0.0:9464 for every interface"
        )
    return match["ipv6"] or match["host"], int(match["port"])
