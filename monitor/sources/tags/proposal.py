"""Combines the evidence of names and readings into a tag map, and writes it."""

import csv
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from monitor.config.tag_map import TAG_COLUMNS, Name, escape_cell
from monitor.model.arrays import Singles
from monitor.model.errors import InputError
from monitor.model.readings import DEFAULT_ASSET
from monitor.model.snapshot import Role
from monitor.sources.tags import clusters
from monitor.sources.tags.names import MAX_ASSET_TAGS, split_tags
from monitor.sources.tags.peers import PeerProposal, propose_peer_groups
from monitor.sources.tags.roles import propose_roles
from monitor.sources.tags.sample import TagSample
from monitor.sources.tags.words import correct_splits

MIN_ATTACHED_CORRELATION = 0.6


@dataclass(frozen=True, slots=True)
class Proposal:
    """The lists are indexed by tag."""

    tags: list[str]
    targets: list[Name]
    roles: list[Role]
    peer_groups: list[PeerProposal]
    correlated_count: int  # The tags that correlation, and not their name, has assigned.

    def write_map(self, path: Path) -> None:
        groups = {asset: group.name for group in self.peer_groups for asset in group.assets}
        rows = [
            (tag, *target, "", role.name.lower() if role else "", groups.get(target[0], ""))
            for target, tag, role in sorted(zip(self.targets, self.tags, self.roles, strict=True))
        ]
        try:
            with path.open("x", encoding="utf-8-sig", newline="") as file:
                writer = csv.writer(file)
                writer.writerow((*TAG_COLUMNS, "peer_group"))
                writer.writerows(map(escape_cell, row) for row in rows)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}; see --output") from None


def create_proposal(sample: TagSample) -> Proposal:
    """Only the tags of the default asset move."""
    sources, changes = list(sample.indexes), sample.compute_changes(clusters.STEP_COUNT)
    flat = {
        name: index for (asset, name), index in sample.indexes.items() if asset == DEFAULT_ASSET
    }
    splits, targets = correct_splits(flat, split_tags(flat), changes), sources.copy()
    sizes = Counter(split.asset for split in splits.values())
    for tag, split in splits.items():
        targets[flat[tag]] = split.asset, split.channel
    unassigned = [
        index
        for tag, index in flat.items()
        if tag not in splits
        or (sizes[splits[tag].asset] > MAX_ASSET_TAGS and not splits[tag].is_certain)
    ]
    moved = _assign_by_correlation(unassigned[: clusters.MAX_CLUSTERED_ITEMS], targets, changes)
    taken = set(targets)
    for index, asset in moved.items():
        if (target := (asset, sources[index][1])) not in taken:
            targets[index] = target
    roles = propose_roles([channel for _, channel in targets], sample.get_heads())
    measurements: dict[str, dict[str, int]] = defaultdict(dict)
    for index, (asset, channel) in enumerate(targets):
        if roles[index] == Role.MEASUREMENT and asset != DEFAULT_ASSET:
            measurements[asset][channel] = index
    tags = [name if asset == DEFAULT_ASSET else f"{asset}/{name}" for asset, name in sources]
    return Proposal(tags, targets, roles, propose_peer_groups(measurements, changes), len(moved))


def _assign_by_correlation(
    unassigned: list[int], targets: list[Name], changes: Singles
) -> dict[int, str]:
    """Cluster the `unassigned` tags, and attach the rest to the asset of their closest tag."""
    minimum, table, assets = (
        clusters.get_min_correlation(changes),
        changes[unassigned],
        dict[int, str](),
    )
    found = clusters.find_clusters(np.abs(table @ table.T), minimum, MAX_ASSET_TAGS)
    for number, cluster in enumerate(sorted(found, key=min), 1):
        assets |= {unassigned[position]: f"cluster-{number}" for position in cluster}
    assigned = np.setdiff1d(np.arange(len(targets)), unassigned)
    assigned_changes = changes[assigned]
    for index in unassigned if len(assigned) else ():
        if index not in assets:
            correlations = np.abs(assigned_changes @ changes[index])
            if correlations.max() >= max(minimum, MIN_ATTACHED_CORRELATION):
                assets[index] = targets[assigned[correlations.argmax()]][0]
    return assets
