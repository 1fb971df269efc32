"""A loopback OAuth 2.0 token endpoint, whose RS256 tokens the test broker verifies."""

import base64
import json
import subprocess
import time
from urllib.parse import parse_qs, unquote_plus

from tests.servers.webhook import Collector

CLIENT_ID, CLIENT_SECRET = "monitor", "dummy secret:+/"
AUDIENCE, KEY_ID = "kafka", "test-key"


def _encode_base64url(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def _run_openssl(directory, *arguments, data=None):
    options = {"cwd": directory, "input": data, "capture_output": True, "check": True}
    return subprocess.run(["openssl", *arguments], **options).stdout


def create_signing_key(directory):
    """Write oauth.key, and its public part as jwks.json."""
    _run_openssl(directory, "genrsa", "-out", "oauth.key", "2048")
    output = _run_openssl(directory, "rsa", "-in", "oauth.key", "-noout", "-modulus")
    modulus = bytes.fromhex(output.decode().partition("=")[2])
    key = {
        "kty": "RSA",
        "alg": "RS256",
        "kid": KEY_ID,
        "n": _encode_base64url(modulus),
        "e": "AQAB",
    }
    (directory / "jwks.json").write_text(json.dumps({"keys": [key]}))


class TokenServer(Collector):
    """Signs with the key in `directory`. The requested scope becomes the token's audience."""

    def __init__(self, directory, lifetime=3600):
        super().__init__()
        self.lifetime = lifetime
        self.get_response = self._issue_token
        self._directory = directory

    def build_sasl(self, **overrides):
        login = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET, "scope": AUDIENCE}
        return {"mechanism": "OAUTHBEARER", "token_url": self.url} | login | overrides

    def _issue_token(self, post):
        login = base64.b64decode(post.headers["authorization"].removeprefix("Basic ")).decode()
        form = parse_qs(post.body.decode())
        if [unquote_plus(part) for part in login.split(":")] != [CLIENT_ID, CLIENT_SECRET]:
            error = {"error": "invalid_client", "error_description": login}
            return 401, {}, json.dumps(error).encode()
        assert form["grant_type"] == ["client_credentials"]
        now = int(time.time())
        claims = {"sub": CLIENT_ID, "aud": form["scope"], "iat": now, "exp": now + self.lifetime}
        parts = {"alg": "RS256", "kid": KEY_ID}, claims
        signed = ".".join(_encode_base64url(json.dumps(part).encode()) for part in parts)
        command = "dgst", "-sha256", "-sign", "oauth.key"
        signature = _run_openssl(self._directory, *command, data=signed.encode())
        body = {
            "access_token": f"{signed}.{_encode_base64url(signature)}",
            "expires_in": self.lifetime,
        }
        return 200, {}, json.dumps(body).encode()
