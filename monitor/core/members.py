"""Adds the peer comparison to the snapshot and the worklist of a group's member."""

from dataclasses import replace

from msgspec.structs import replace as replace_fields

from monitor.model.snapshot import AssetSnapshot
from monitor.model.worklist import WorklistEntry
from monitor.peers.alerts import is_comparable
from monitor.peers.group import PeerGroup


def extend_snapshot(snapshot: AssetSnapshot, group: PeerGroup) -> AssetSnapshot:
    """Add the peer status. `alerts` becomes the published ones, without delayed or withheld."""
    alerts = [alert for alert in snapshot.alerts if not is_comparable(alert)]
    alerts += group.members[snapshot.asset].alerts.list_active()
    return replace(snapshot, alerts=tuple(alerts), peers=group.get_statuses(snapshot.asset))


def extend_worklist(entries: list[WorklistEntry], snapshot: AssetSnapshot) -> list[WorklistEntry]:
    """A compared channel gets an entry whatever its role."""
    by_channel = {entry.channel: entry for entry in entries}
    kinds = {alert.channel: alert.kind for alert in snapshot.alerts}
    for peer in snapshot.peers:
        entry = by_channel.get(peer.channel)
        if peer.deviation is None:
            continue
        if entry is None:
            kind = kinds.get(peer.channel)
            entry = WorklistEntry(
                asset=snapshot.asset,
                channel=peer.channel,
                status="alerting" if kind else "ok",
                kind=kind,
            )
        is_raised = peer.is_deviating and entry.status in ("ok", "unchecked")
        by_channel[peer.channel] = replace_fields(
            entry, peer_deviation=peer.deviation, status="deviating" if is_raised else entry.status
        )
    return list(by_channel.values())
