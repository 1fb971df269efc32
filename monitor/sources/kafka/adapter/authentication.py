"""Makes a refused OAUTHBEARER token an error. aiokafka treats it as a successful login."""

from typing import Any

from aiokafka import conn
from aiokafka.errors import SaslAuthenticationFailed


class _CheckedOAuthAuthenticator(conn.OAuthAuthenticator):  # type: ignore[misc]
    async def step(self, payload: bytes | None) -> Any:
        # The server sends a challenge only to report a failure: RFC 7628, section 3.2.2.
        if payload:
            raise SaslAuthenticationFailed("the broker refused the token")
        return await super().step(payload)


def install_token_check() -> None:
    conn.OAuthAuthenticator = _CheckedOAuthAuthenticator
