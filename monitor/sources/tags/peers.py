"""Proposes peer groups: assets of one type whose corresponding channels move together."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from monitor.model.arrays import Singles
from monitor.sources.tags.clusters import (
    MAX_CLUSTERED_ITEMS,
    MIN_CLUSTER_SIZE,
    find_clusters,
    get_min_correlation,
)

MIN_PEER_CORRELATION = 0.7
MIN_CHANNEL_SHARE = 0.8  # The fraction of the members that must have a compared channel.
MAX_PEER_CHANNELS = 8

ChannelIndexes = Mapping[str, Mapping[str, int]]  # Rows of `changes`, by asset and channel.


class PeerProposal(NamedTuple):
    name: str
    assets: list[str]
    channels: list[str]  # The most closely correlated first.


def propose_peer_groups(assets: ChannelIndexes, changes: Singles) -> list[PeerProposal]:
    types, groups = defaultdict(list), list[PeerProposal]()
    for asset in sorted(assets):
        types[_get_type_name(asset)].append(asset)
    for type_name, members in types.items():
        found = list(_find_groups(members[:MAX_CLUSTERED_ITEMS], assets, changes))
        groups += (
            PeerProposal(type_name if len(found) == 1 else f"{type_name}-{number}", *group)
            for number, group in enumerate(sorted(found), 1)
        )
    return groups


def _get_type_name(asset: str) -> str:
    """Return the name without its numbers and lone letters: `RTU` for `B2_RTU-3`."""
    return "-".join(re.findall(r"[^\W\d_]{2,}", asset)) or "peers"


def _find_groups(
    members: list[str], assets: ChannelIndexes, changes: Singles
) -> Iterator[tuple[list[str], list[str]]]:
    minimum = max(MIN_PEER_CORRELATION, get_min_correlation(changes))
    similarities = np.zeros((len(members), len(members)), np.float32)
    for _, positions, correlations in _correlate_channels(members, assets, changes):
        pairs = np.ix_(positions, positions)
        similarities[pairs] = np.maximum(similarities[pairs], correlations)
    for cluster in find_clusters(similarities, minimum, len(members)):
        group = [members[position] for position in cluster]
        strengths = Counter[str]()
        for channel, positions, correlations in _correlate_channels(group, assets, changes):
            median = np.median(correlations[np.triu_indices(len(positions), 1)])
            if median >= minimum and len(positions) >= MIN_CHANNEL_SHARE * len(group):
                strengths[channel] = round(100 * median)
        if strengths:
            yield group, [channel for channel, _ in strengths.most_common(MAX_PEER_CHANNELS)]


def _correlate_channels(
    members: list[str], assets: ChannelIndexes, changes: Singles
) -> Iterator[tuple[str, list[int], Singles]]:
    """Yield each shared channel, the positions of the members that have it, and their matrix."""
    rows: dict[str, dict[int, int]] = defaultdict(dict)
    for position, member in enumerate(members):
        for channel, row in assets[member].items():
            rows[channel][position] = row
    for channel, by_position in rows.items():
        if len(by_position) >= MIN_CLUSTER_SIZE:
            table = changes[list(by_position.values())]
            yield channel, list(by_position), table @ table.T
