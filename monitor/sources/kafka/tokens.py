"""Bearer tokens for SASL OAUTHBEARER: OAuth 2.0 client credentials, or AWS's signer for MSK."""

import asyncio
import re
import time
from abc import abstractmethod
from base64 import b64encode
from importlib.util import find_spec
from urllib.parse import quote_plus

import aiohttp
import msgspec
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaError

from monitor.config.security import Sasl, Tls
from monitor.model.errors import InputError

REQUEST_TIMEOUT_SECONDS = 8
# Refresh after this fraction of a token's lifetime, as Kafka's Java client does.
REFRESH_FRACTION = 0.8
DEFAULT_LIFETIME_SECONDS = 60.0
FAILURE_CACHE_SECONDS = 2.0  # aiokafka reconnects every 100 ms.


class TokenError(KafkaError):  # type: ignore[misc]
    def __str__(self) -> str:
        return f"cannot get a token: {self.args[0]}"


class _TokenResponse(msgspec.Struct):
    access_token: str = ""
    expires_in: float = DEFAULT_LIFETIME_SECONDS
    error: str = ""


class _CachingProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, sasl: Sasl) -> None:
        self.sasl = sasl
        self._result: str | TokenError = ""
        self._refresh_time = 0.0  # Unix time, which also advances while the host is suspended.

    @abstractmethod
    async def _fetch_token(self) -> tuple[str, float]:
        """Return a token and its lifetime in seconds, or raise TokenError."""

    async def token(self) -> str:
        if time.time() >= self._refresh_time:
            try:
                self._result, lifetime = await self._fetch_token()
                self._refresh_time = time.time() + REFRESH_FRACTION * lifetime
            except TokenError as error:
                self._result, self._refresh_time = error, time.time() + FAILURE_CACHE_SECONDS
        if isinstance(self._result, TokenError):
            raise TokenError(*self._result.args)
        return self._result

    def extensions(self) -> dict[str, str]:
        return self.sasl.extensions


class _ClientCredentialsProvider(_CachingProvider):
    """https://www.rfc-editor.org/rfc/rfc6749#section-4.4"""

    async def _fetch_token(self) -> tuple[str, float]:
        try:
            status, body = await self._post_request()
        except aiohttp.ClientSSLError:
            raise TokenError("TLS to kafka.sasl.token_url failed; see token_ca_file") from None
        except (aiohttp.ClientError, OSError) as error:
            cause = type(error).__name__
            raise TokenError(f"kafka.sasl.token_url is not reachable ({cause})") from None
        except InputError as error:
            raise TokenError(str(error)) from None
        try:
            response = msgspec.json.decode(body, type=_TokenResponse, strict=False)
        except msgspec.DecodeError:
            response = _TokenResponse()
        if status != 200 or not response.access_token:
            # Only the error code is quoted, because a description may echo the credentials.
            code = f" ({response.error})" if re.fullmatch("[a-z_]{1,40}", response.error) else ""
            raise TokenError(
                f"kafka.sasl.token_url answered HTTP {status}{code} without a token; "
                "check it, client_id, client_secret and scope"
            )
        return response.access_token, response.expires_in

    async def _post_request(self) -> tuple[int, bytes]:
        sasl = self.sasl
        assert sasl.token_url and sasl.client_id and sasl.client_secret  # noqa: PT018
        login = f"{quote_plus(sasl.client_id)}:{quote_plus(sasl.client_secret.get_value())}"
        form = {"grant_type": "client_credentials"} | ({"scope": sasl.scope} if sasl.scope else {})
        async with aiohttp.ClientSession() as session:
            response = await session.post(
                sasl.token_url,
                data=form,
                headers={"Authorization": f"Basic {b64encode(login.encode()).decode()}"},
                allow_redirects=False,
                ssl=Tls(ca_file=sasl.token_ca_file).create_context(),
                timeout=aiohttp.ClientTimeout(total=REQUEST_TIMEOUT_SECONDS),
            )
            return response.status, await response.read()


class _MskIamProvider(_CachingProvider):
    def __init__(self, sasl: Sasl) -> None:
        super().__init__(sasl)
        if not find_spec("aws_msk_iam_sasl_signer"):
            raise InputError("AWS_MSK_IAM needs AWS's signer; pip install 'sensor-monitor[msk]'")

    async def _fetch_token(self) -> tuple[str, float]:
        return await asyncio.to_thread(self._sign_token)

    def _sign_token(self) -> tuple[str, float]:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token

        try:
            token, expiry_ms = generate_auth_token(self.sasl.region)
        except Exception as error:  # With no credentials, the signer raises AttributeError.
            raise TokenError(
                f"no usable AWS credentials ({type(error).__name__}); "
                "set AWS_PROFILE or the access key variables, or attach a role"
            ) from None
        # Temporary credentials can expire before the token does, and signing is local and cheap.
        return token, min(expiry_ms / 1000 - time.time(), DEFAULT_LIFETIME_SECONDS)


_current_provider: _CachingProvider | None = None


def get_token_provider(sasl: Sasl) -> AbstractTokenProvider:
    """All clients of the process share one provider, and so one token."""
    global _current_provider
    if _current_provider is None or _current_provider.sasl != sasl:
        is_msk = sasl.mechanism == "AWS_MSK_IAM"
        _current_provider = _MskIamProvider(sasl) if is_msk else _ClientCredentialsProvider(sasl)
    return _current_provider
