"""Text formatting for terminals and logs."""

from collections.abc import Collection
from itertools import islice

MAX_LISTED_NAMES = 12


def escape_control_characters(text: str) -> str:
    """Replace each non-printable character with its escape sequence, such as `\\x1b`."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(names: Collection[str]) -> str:
    """Join `names` with commas, truncated to MAX_LISTED_NAMES."""
    omitted_count = len(names) - MAX_LISTED_NAMES
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(islice(names, MAX_LISTED_NAMES)) + suffix
