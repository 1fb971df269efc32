"""TLS and SASL settings."""

import re
import ssl
from pathlib import Path
from typing import Literal

from msgspec import field

from monitor.config.types import Secret, Section
from monitor.model.errors import InputError

# The required and the optional keys of the mechanisms that use no password.
SASL_KEYS = {
    "OAUTHBEARER": (
        ("token_url", "client_id", "client_secret"),
        ("scope", "extensions", "token_ca_file"),
    ),
    "AWS_MSK_IAM": (("region",), ()),
}


class Tls(Section, frozen=True):
    ca_file: Path | None = None
    """PEM certificates to trust, in place of the system's."""
    cert_file: Path | None = None
    """For mutual TLS. `cert_file` may also hold the key."""
    key_file: Path | None = None
    """For mutual TLS. `cert_file` may also hold the key."""
    key_password: Secret | None = None
    """For mutual TLS. `cert_file` may also hold the key."""

    def __post_init__(self) -> None:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file requires cert_file")

    def create_context(self) -> ssl.SSLContext:
        """Create a client context that verifies the server's certificate and name."""
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise InputError(f"cannot load the PEM file {self.ca_file}: {error}") from error
        if self.cert_file:
            # With password=None, OpenSSL would prompt on the terminal.
            password = self.key_password.get_value() if self.key_password else ""
            try:
                context.load_cert_chain(self.cert_file, self.key_file, password)
            except OSError as error:
                raise InputError(
                    f"cannot load the certificate {self.cert_file} and its key: {error}; "
                    "check cert_file, key_file and key_password"
                ) from error
        return context


class Sasl(Section, frozen=True):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
    """All but SCRAM send a reusable credential, so use `tls`."""
    username: str | None = None
    """For PLAIN and SCRAM."""
    password: Secret | None = None
    """For PLAIN and SCRAM."""
    token_url: str | None = None
    """For OAUTHBEARER."""
    client_id: str | None = None
    """For OAUTHBEARER."""
    client_secret: Secret | None = None
    """For OAUTHBEARER."""
    scope: str | None = None
    """For OAUTHBEARER."""
    extensions: dict[str, str] = field(default_factory=dict)
    """For OAUTHBEARER."""
    token_ca_file: Path | None = None
    """For OAUTHBEARER."""
    region: str | None = None
    """For AWS_MSK_IAM."""

    def __post_init__(self) -> None:
        required, optional = SASL_KEYS.get(self.mechanism, (("username", "password"), ()))
        provided = [key for key in self.__struct_fields__[1:] if getattr(self, key)]
        if missing := [key for key in required if key not in provided]:
            raise ValueError(f"mechanism {self.mechanism} needs {' and '.join(missing)}")
        if unused := [key for key in provided if key not in (*required, *optional)]:
            raise ValueError(f"mechanism {self.mechanism} does not use {unused[0]}; remove it")
        if self.token_url and not re.fullmatch(r"https?://[^/@\s]+(/\S*)?", self.token_url):
            raise ValueError("write token_url like https://host/path, without a login")
