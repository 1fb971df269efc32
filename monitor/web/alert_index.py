"""Looks up alerts. Sorting a fleet's whole history after each event would block the event loop."""

from bisect import bisect_left, insort
from collections.abc import Mapping, Sequence

from monitor.model.alerts import AlertRecord
from monitor.model.status import Monitor
from monitor.web.filters import AlertFilter, LabelFilter
from monitor.web.summaries import list_active_alerts

MAX_INCREMENTAL_CHANGES = 2000  # With more, sorting again is faster than inserting each record.


class AlertIndex:
    """On each request, it applies the changes of the assets whose records have been replaced."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._records: dict[str, Mapping[str, AlertRecord]] = {}  # By asset, and then by id.
        self._resolved: list[AlertRecord] = []  # Replaced on change: a page may be rendering it.

    def list_resolved(self, asset: str | None = None) -> Sequence[AlertRecord]:
        """Return the most recently resolved first."""
        if asset is not None:
            records = self._monitor.get_alert_records().get(asset, {})
            return sorted(_list_resolved_difference(records, {}), key=_get_sort_key)
        self._update_resolved()
        return self._resolved

    def select_alerts(self, selection: AlertFilter, labels: LabelFilter) -> Sequence[AlertRecord]:
        """Return the matching active alerts, then the resolved ones."""
        records = list(map(AlertRecord, list_active_alerts(self._monitor.get_assets().values())))
        if selection.status != "firing":
            records += self.list_resolved()
        return selection.select_records(labels.select_records(records))

    def find_alert(self, alert_id: str) -> AlertRecord | None:
        for records in self._monitor.get_alert_records().values():
            if alert_id in records:
                return records[alert_id]
        snapshots = self._monitor.get_assets().values()
        alerts = (alert for snapshot in snapshots for alert in snapshot.alerts)
        return next((AlertRecord(alert) for alert in alerts if alert.id == alert_id), None)

    def _update_resolved(self) -> None:
        previous, self._records = self._records, dict(self._monitor.get_alert_records())
        added: list[AlertRecord] = []
        removed: list[AlertRecord] = []
        for asset in previous.keys() | self._records.keys():
            old, new = previous.get(asset, {}), self._records.get(asset, {})
            if old is not new:
                added += _list_resolved_difference(new, old)
                removed += _list_resolved_difference(old, new)
        if len(added) + len(removed) > MAX_INCREMENTAL_CHANGES:
            removed_ids = {record.alert.id for record in removed}
            kept = [record for record in self._resolved if record.alert.id not in removed_ids]
            self._resolved = sorted(kept + added, key=_get_sort_key)
        elif added or removed:
            self._resolved = resolved = self._resolved.copy()
            for record in removed:
                del resolved[bisect_left(resolved, _get_sort_key(record), key=_get_sort_key)]
            for record in added:
                insort(resolved, record, key=_get_sort_key)


def _list_resolved_difference(
    records: Mapping[str, AlertRecord], others: Mapping[str, AlertRecord]
) -> list[AlertRecord]:
    """Return the resolved records that `others` lacks."""
    return [
        record
        for alert_id, record in records.items()
        if record.resolved and others.get(alert_id) is not record
    ]


def _get_sort_key(record: AlertRecord) -> tuple[float, str]:
    event = record.resolved or record.alert
    return -max(event.time, event.since).timestamp(), event.id
