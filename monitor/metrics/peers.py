"""Series for the members of peer groups."""

from collections.abc import Iterator, Sequence
from heapq import nlargest

from monitor.metrics.family import Family, format_labels
from monitor.model.snapshot import AssetSnapshot

FAMILIES = {
    "deviation": Family(
        "peer_deviation_ratio",
        "A member's recent difference from its group's median, as a fraction.",
    ),
    "score": Family("peer_score_ratio", "The change of a member's usual ratio, over its limit."),
}


def render_peer_series(snapshots: Sequence[AssetSnapshot], max_count: int) -> Iterator[str]:
    """Render up to `max_count` channels. The largest deviations have priority."""
    members = [(snapshot.asset, peer) for snapshot in snapshots for peer in snapshot.peers]
    if len(members) > max_count:
        members = nlargest(max_count, members, key=lambda pair: abs(pair[1].deviation or 0))
    for field, family in FAMILIES.items():
        yield family.render_samples(
            (format_labels(group=peer.group, asset=asset, channel=peer.channel), value)
            for asset, peer in members
            if (value := getattr(peer, field)) is not None
        )
