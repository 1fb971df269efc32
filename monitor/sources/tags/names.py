"""Proposes an asset and a channel for each flat tag name, from the structure of the names.

An asset is a part that several names share and that is bounded by an id: a prefix, a suffix, or
both. Each name takes the best of these, so a site may mix styles.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from monitor.sources.tags.tokens import Token, tokenize_name

MIN_ASSET_TAGS = 3
# The size limit of a cluster, and of an asset that no id in the names confirms.
MAX_ASSET_TAGS = 64
# An affix is a parent of assets, such as a building, if this share of its tags has a further id.
MIN_PARENT_SHARE = 0.8
SEPARATORS = "_./:\\ -|#"

TokenizedTags = Mapping[str, list[Token]]


class Split(NamedTuple):
    asset: str
    channel: str
    is_certain: bool  # The asset ends with an id, and its channels mostly have none.


def split_tags(tags: Collection[str]) -> dict[str, Split]:
    """Return the split of each tag that can be assigned unambiguously."""
    tokenized = {tag: tokenize_name(tag) for tag in tags}
    prefixes, suffixes = (_split_by_affix(tokenized, is_suffix=flag) for flag in (False, True))
    candidates = prefixes, suffixes, _combine_affixes(prefixes, suffixes)
    splits = {}
    for tag in tags:
        if options := [candidate[tag] for candidate in candidates if tag in candidate]:
            splits[tag] = max(options, key=lambda split: split.is_certain)
    splits |= _split_by_number([tag for tag in tags if tag not in splits])
    return keep_distinct(splits)


def keep_distinct(splits: Mapping[str, Split]) -> dict[str, Split]:
    """Drop the tags that would get the same asset and channel as another."""
    counts = Counter(split[:2] for split in splits.values())
    return {tag: split for tag, split in splits.items() if counts[split[:2]] == 1}


def _list_splits(tag: str, tokens: list[Token], is_suffix: bool) -> Iterator[Split]:
    """Yield each affix from the shortest on. `is_certain` is set if it ends with an id."""
    for count in range(1, len(tokens)):
        if is_suffix:
            edge = tokens[-count]
            asset, channel = tag[edge.start :], tag[: edge.start]
        else:
            edge = tokens[count - 1]
            asset, channel = tag[: edge.stop], tag[edge.stop :]
        yield Split(asset, channel.strip(SEPARATORS), edge.is_id)


def _split_by_affix(tokenized: TokenizedTags, *, is_suffix: bool) -> dict[str, Split]:
    """Use the shortest shared affix that ends with an id and is no parent of others."""
    options = {tag: [*_list_splits(tag, tokens, is_suffix)] for tag, tokens in tokenized.items()}
    tag_counts = Counter(split.asset for splits in options.values() for split in splits)
    channel_counts = Counter(split.channel for splits in options.values() for split in splits)
    nested_counts, child_counts = Counter[str](), Counter[str]()
    for tag, splits in options.items():
        assets = [split.asset for split in splits if split.is_certain]
        ends_with_id = bool(splits) and tokenized[tag][0 if is_suffix else -1].is_id
        nested_counts.update(assets if ends_with_id else assets[:-1])
        child_counts.update([asset for asset in assets if tag_counts[asset] >= MIN_ASSET_TAGS][:-1])

    def compute_cost(split: Split) -> float:
        """Return the tag's share of the distinct assets and channels, if its channel recurs."""
        count = channel_counts[split.channel]
        return 1 / tag_counts[split.asset] + 1 / count if count > 1 else 2.0

    selected = {}
    for tag, splits in options.items():
        shared = [split for split in splits if tag_counts[split.asset] >= MIN_ASSET_TAGS]
        bounded = [split for split in shared if split.is_certain]
        for split in bounded:
            minimum = MIN_PARENT_SHARE * tag_counts[split.asset]
            if child_counts[split.asset] < minimum:
                selected[tag] = split._replace(is_certain=nested_counts[split.asset] < minimum)
                break
        if tag not in selected and shared and not is_suffix:
            best = bounded[-1] if bounded else min(reversed(shared), key=compute_cost)
            selected[tag] = best._replace(is_certain=False)
    return selected


def _combine_affixes(
    prefixes: Mapping[str, Split], suffixes: Mapping[str, Split]
) -> dict[str, Split]:
    """Handle names whose ids surround the channel, as in `B2_SupplyTemp_RTU3`."""
    splits = {}
    for tag in prefixes.keys() & suffixes.keys():
        prefix, suffix = prefixes[tag].asset, suffixes[tag].asset
        channel = tag[len(prefix) : -len(suffix)].strip(SEPARATORS)
        if not all(token.is_id for token in tokenize_name(channel)):
            splits[tag] = Split(f"{prefix}_{suffix}", channel, True)
    return _keep_shared(splits)


def _split_by_number(tags: Collection[str]) -> dict[str, Split]:
    """Handle instrument tags, whose function codes share a loop number: `TT101`, `PT101`."""
    return _keep_shared(
        {
            tag: Split("-".join(numbers), re.sub(r"[\W_]*\d+", "", tag) or tag, False)
            for tag in tags
            if (numbers := re.findall(r"\d+", tag))
        }
    )


def _keep_shared(splits: dict[str, Split]) -> dict[str, Split]:
    counts = Counter(split.asset for split in splits.values())
    return {tag: split for tag, split in splits.items() if counts[split.asset] >= MIN_ASSET_TAGS}
