"""Search and pagination, which bound the size of a page for any fleet."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Generic, TypeVar

from monitor.config.links import build_page_link

PAGE_SIZE = 50
Item = TypeVar("Item")


@dataclass(frozen=True, slots=True)
class Listing(Generic[Item]):
    items: Sequence[Item]
    first_index: int
    total_count: int
    previous_link: str | None
    next_link: str | None


def paginate_items(
    items: Sequence[Item], get_text: Callable[[Item], str], query: Mapping[str, str]
) -> Listing[Item]:
    """Return page `query["page"]` of the items whose text has every word of `query["q"]`."""
    if words := query.get("q", "").casefold().split():
        # Alerts repeat few distinct texts, so each is searched only once.
        matches_text = cache(lambda text: all(map(text.casefold().__contains__, words)))
        items = [item for item in items if matches_text(get_text(item))]
    page_count = max(1, math.ceil(len(items) / PAGE_SIZE))
    requested = query.get("page", "")
    page = min(int(requested), page_count) if re.fullmatch("[1-9][0-9]{0,8}", requested) else 1
    first_index = (page - 1) * PAGE_SIZE

    def build_link(number: int) -> str | None:
        return (
            build_page_link("", **{**query, "page": number}) if 1 <= number <= page_count else None
        )

    page_items = items[first_index : first_index + PAGE_SIZE]
    return Listing(page_items, first_index, len(items), build_link(page - 1), build_link(page + 1))
