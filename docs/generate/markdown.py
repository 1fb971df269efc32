"""Markdown formatting that the generators share."""

from itertools import groupby
from operator import itemgetter


def format_list(items):
    """Return an empty line, then a list of (term, description) pairs.

    Adjacent terms with the same description, or with none, share one item.
    """
    lines = [""]
    for description, group in groupby(items, itemgetter(1)):
        terms = ", ".join(term for term, _ in group)
        lines.append(f"- {terms}: {join_lines(description)}" if description else f"- {terms}")
    return lines if len(lines) > 1 else []


def format_names(names):
    return ", ".join(f"`{name}`" for name in names)


def join_lines(text):
    return " ".join(text.split())
