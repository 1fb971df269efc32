"""Ranks the members of each peer group, for the status page and the API."""

from collections.abc import Iterable

from msgspec import Struct

from monitor.model.snapshot import AssetSnapshot
from monitor.model.worklist import compute_peer_priority


class MemberSummary(Struct, frozen=True):
    group: str
    asset: str
    channel: str
    status: str  # alerting, deviating, unchecked or ok.
    deviation: float | None
    score: float | None


def rank_members(snapshots: Iterable[AssetSnapshot]) -> list[MemberSummary]:
    """Return an entry for each member and compared channel, by group and then worst first."""
    members = []
    for snapshot in snapshots:
        alerted = {alert.channel for alert in snapshot.alerts if alert.detector == "peer"}
        for peer in snapshot.peers:
            status = "unchecked" if peer.deviation is None else "ok"
            if peer.channel in alerted or peer.is_deviating:
                status = "alerting" if peer.channel in alerted else "deviating"
            names = peer.group, snapshot.asset, peer.channel
            members.append(MemberSummary(*names, status, peer.deviation, peer.score))
    return sorted(
        members,
        key=lambda member: (
            member.group,
            member.status != "alerting",
            -compute_peer_priority(member.deviation or 0.0),
            member.asset,
        ),
    )
