"""Cleans, compares and orders the names of assets, channels and files."""

import re
import unicodedata


def clean_name(name: str) -> str:
    """Replace no-break spaces and remove padding and zero-width characters."""
    return re.sub("[\0\u200b\u2060\ufeff]", "", re.sub(r"\s", " ", name)).strip()


def normalize_unicode(text: str) -> str:
    """Return the NFKC form, in which full-width and decomposed spellings are equal."""
    return unicodedata.normalize("NFKC", text)


def get_natural_sort_key(name: str) -> str:
    """Return a key that sorts pump-2 before pump-10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name.casefold())
