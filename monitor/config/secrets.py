"""Expands `${NAME}`, `${NAME:-default}` and `${file:PATH}`. `$${` escapes `${`."""

import os
import re
from pathlib import Path

from monitor.config.scalars import resolve_path

PLACEHOLDER = re.compile(
    r"\$\$\{|\$\{(?:(?:file:(?P<file>[^{}]+)|(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^{}]*))?)\})?"
)
MAX_SECRET_LENGTH = 2**16
MIN_UNQUOTED_LENGTH = 4  # Shorter values would match inside ordinary words.


class UnavailableError(ValueError):
    """A valid placeholder names an unset variable or an unreadable file."""


class Secrets:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._placeholders: dict[str, str] = {}  # By substituted value.

    def expand_placeholders(self, text: str) -> str:
        return PLACEHOLDER.sub(self._resolve_placeholder, text)

    def redact_message(self, message: str) -> str:
        """Replace each substituted value in `message` with its placeholder."""
        for value in sorted(self._placeholders, key=len, reverse=True):
            forms = [repr(value), repr(value)[1:-1], value]
            for form in forms if len(value) >= MIN_UNQUOTED_LENGTH else forms[:1]:
                message = message.replace(form, self._placeholders[value])
        return message

    def _resolve_placeholder(self, match: re.Match[str]) -> str:
        if match[0] == "$${":
            return "${"
        if match["file"]:
            value = self._read_file(match["file"])
        elif match["name"]:
            value = os.environ.get(match["name"], "").rstrip("\r\n")
            if not value and match["default"] is not None:
                return match["default"]
            if not value:
                raise UnavailableError(
                    f"the environment variable {match['name']} is empty or not set;"
                    f" set it, or give a default as in ${{{match['name']}:-default}}"
                )
        else:
            raise ValueError(
                "has a malformed placeholder; write ${NAME}, ${NAME:-default} or ${file:PATH},"
                " or $${ for a plain ${"
            )
        self._placeholders[value] = match[0]
        return value

    def _read_file(self, name: str) -> str:
        path = resolve_path(name.strip(), self._directory)
        try:
            with path.open(encoding="utf-8-sig") as file:
                value = file.read(MAX_SECRET_LENGTH).strip()
        except OSError as error:
            raise UnavailableError(
                f"cannot read {path}: {error.strerror}; check its path and permissions"
            ) from None
        except UnicodeError:
            value = ""
        if not 0 < len(value) < MAX_SECRET_LENGTH - 2:
            raise ValueError(f"{path} is empty, too long or not UTF-8; put only the value in it")
        return value
