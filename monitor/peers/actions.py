"""The effect of operator actions on a member's peer faults and baseline."""

from collections.abc import Collection

from monitor.diagnosis.summaries import format_names
from monitor.model.actions import (
    Accept,
    ExcludePeriod,
    MarkFalse,
    Recalibrated,
    Replaced,
    ScoringAction,
    Undo,
)
from monitor.model.events import Resolution
from monitor.model.snapshot import Output
from monitor.model.times import DAY, from_datetime
from monitor.peers.alerts import Incident
from monitor.peers.deviations import BASELINE_MEMORY, MIN_ARMED_ROWS
from monitor.peers.group import PeerGroup
from monitor.peers.member import Member
from monitor.peers.trips import TRIP_ROWS

FALSE_ALERT_FACTOR = 1.5
UNDONE_FIELDS = ("ratio", "weight", "limit_factor", "extra_trip_rows")


def apply_peer_action(
    group: PeerGroup, member: Member, action: ScoringAction, output: Output
) -> str:
    """Apply `action`, and return a description of its effect, or an empty string."""
    incidents = member.alerts.list_incidents()
    match action:
        case MarkFalse(alert=alert):
            subject = member.alerts.lifecycle.find_subject(alert)
            for incident in incidents:
                if incident.subject == subject:
                    return _raise_limit(group, member, incident, output)
        case Accept(channel=channel):
            return _accept_channel(group, member, channel, "accepted", output)
        case Recalibrated(channel=channel, at=at) | Replaced(channel=channel, at=at):
            alerts = (alert.event for alert in member.alerts.lifecycle.alerts.values())
            is_recent = at is None or from_datetime(at) >= group.time - DAY
            if is_recent or any(
                at and alert.channel == channel and alert.since <= at for alert in alerts
            ):
                is_replaced = isinstance(action, Replaced)
                resolution: Resolution = "replaced" if is_replaced else "recalibrated"
                return _accept_channel(group, member, channel, resolution, output)
        case Undo(channel=channel):
            return _undo_action(group, member, channel, output)
        case ExcludePeriod():
            _exclude_period(group, member, action)
    return ""


def _exclude_period(group: PeerGroup, member: Member, action: ExcludePeriod) -> None:
    """A baseline stores no rows, so it is reset if it has learned from the period."""
    start_time, stop_time = from_datetime(action.since), from_datetime(action.until)
    for name in group.settings.channels:
        if None not in action.channels and name not in action.channels:
            continue
        replaced = [period for period in member.exclusions if period[:2] == (name, start_time)]
        member.exclusions = [period for period in member.exclusions if period not in replaced]
        if start_time < stop_time:
            member.exclusions.append((name, start_time, stop_time))
        learned_time = min(stop_time, group.time) - max(start_time, group.time - BASELINE_MEMORY)
        cell = group.get_cell(member, name)
        if learned_time > MIN_ARMED_ROWS * group.period and not (replaced or cell["is_deviating"]):
            cell["weight"] = 0
    member.load_exclusions(group.cells[member.index], group.time)


def _accept_channel(
    group: PeerGroup, member: Member, channel: str | None, resolution: Resolution, output: Output
) -> str:
    """A trip is dismissed until it ends. Otherwise, the usual ratio is learned again."""
    incidents = [
        incident
        for incident in member.alerts.list_incidents()
        if channel in (None, incident.diagnosis.channel, *incident.faulty_channels)
    ]
    names = [
        name
        for incident in incidents
        if incident.source == "peers"
        for name in incident.faulty_channels
    ]
    if not incidents and channel in group.settings.channels:
        names = [str(channel)]
    for incident in incidents:
        incident.is_dismissed = True
    _save_for_undo(group, member, names)
    for name in names:
        cell = group.get_cell(member, name)
        cell["weight"] = 0
    _end_deviations(group, member, names, resolution, output)
    if names:
        return f"The ratio of {format_names(names)} to its peers is learned again."
    return "The trip does not alert again until the member has run." if incidents else ""


def _raise_limit(group: PeerGroup, member: Member, incident: Incident, output: Output) -> str:
    names, threshold = list(incident.faulty_channels), incident.diagnosis.threshold
    _save_for_undo(group, member, names)
    cells, incident.is_dismissed = [group.get_cell(member, name) for name in names], True
    if incident.source == "trip":
        row_count = int(FALSE_ALERT_FACTOR * max(cell["trip_rows"] for cell in cells)) + 1
        for cell in cells:
            cell["extra_trip_rows"] = row_count - TRIP_ROWS
        _end_deviations(group, member, (), "false_alert", output)
        return f"A trip of {format_names(names)} now alerts after {row_count} rows."
    factor = FALSE_ALERT_FACTOR * max(1.0, *(float(cell["score"]) for cell in cells))
    for cell in cells:
        cell["limit_factor"] *= factor
    _end_deviations(group, member, names, "false_alert", output)
    return (
        f"Raised the peer limit of {format_names(names)} "
        f"from {threshold:.1%} to {threshold * factor:.1%}."
    )


def _end_deviations(
    group: PeerGroup, member: Member, names: Collection[str], resolution: Resolution, output: Output
) -> None:
    for name in names:
        cell = group.get_cell(member, name)
        cell["is_deviating"], cell["means"] = False, 0
    events = member.alerts.end_fault("peers", names, group.time, group.period, resolution)
    group.publish_events(member, events, output)


def _save_for_undo(group: PeerGroup, member: Member, names: Collection[str]) -> None:
    for name in names:
        cell = group.get_cell(member, name)
        member.undo_records[name] = [float(cell[field]) for field in UNDONE_FIELDS]


def _undo_action(group: PeerGroup, member: Member, channel: str | None, output: Output) -> str:
    names = [name for name in member.undo_records if channel in (None, name)]
    for name in names:
        cell = group.get_cell(member, name)
        for field, value in zip(UNDONE_FIELDS, member.undo_records.pop(name), strict=True):
            cell[field] = value
    for incident in member.alerts.list_incidents():
        if incident.is_dismissed and channel in (None, *incident.faulty_channels):
            incident.is_dismissed = False
            names += incident.faulty_channels
    if not names:
        return ""
    # An id derives from the time, so it must differ from that of an alert in the same row.
    group.publish_events(member, member.alerts.update_alerts(group.time + 1), output)
    return f"Undone for the peer comparison of {format_names(list(dict.fromkeys(names)))}."
