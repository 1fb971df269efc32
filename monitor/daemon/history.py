"""The event loop's view of the assets' histories, which the engine keeps and checkpoints."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping

from monitor.model.alerts import AlertLog, AlertRecord
from monitor.model.events import Event
from monitor.model.history import ActionRecord, AssetHistory
from monitor.model.snapshot import Evidence

MAX_RECENT_EVENTS = 1000


class HistoryView:
    def __init__(self) -> None:
        self._histories: dict[str, AssetHistory] = {}
        # These include the events that no history holds, such as those of a retired asset.
        self._recent_events: deque[Event] = deque()
        self._records: dict[str, Mapping[str, AlertRecord]] = {}
        self._stale_assets: set[str] = set()  # Their entries in `_records` are out of date.

    def update_histories(self, histories: Mapping[str, AssetHistory | None]) -> list[str]:
        """Return the assets whose history has changed."""
        changed = [
            name for name, history in histories.items() if history is not self._histories.get(name)
        ]
        self._stale_assets.update(changed)
        for name in changed:
            if history := histories[name]:
                self._histories[name] = history
            else:
                del self._histories[name]
        return changed

    def add_events(self, events: Iterable[Event]) -> None:
        for event in events:
            if len(self._recent_events) == MAX_RECENT_EVENTS:
                self._stale_assets.add(self._recent_events.popleft().asset)
            self._recent_events.append(event)
            self._stale_assets.add(event.asset)
        if len(self._stale_assets) > 2 * (len(self._histories) + MAX_RECENT_EVENTS):
            self._update_records()  # Without requests, retired assets' names would accumulate.

    def remove_assets(self, assets: Collection[str]) -> None:
        self.update_histories(dict.fromkeys(assets))
        kept = (event for event in self._recent_events if event.asset not in assets)
        self._recent_events = deque(kept)
        self._stale_assets.update(assets)

    def get_alert_records(self) -> Mapping[str, Mapping[str, AlertRecord]]:
        if self._stale_assets:
            self._update_records()
        return self._records

    def _update_records(self) -> None:
        logs = {asset: AlertLog() for asset in self._stale_assets}
        for asset in logs.keys() & self._histories.keys():
            logs[asset].records.update(self._histories[asset].alerts)
        for event in self._recent_events:
            if log := logs.get(event.asset):
                record = log.records.get(event.id)
                if record is None or (event.status == "resolved" and not record.resolved):
                    log.add_events([event])
        for asset, log in logs.items():
            if log.records:
                self._records[asset] = log.records
            else:
                self._records.pop(asset, None)
        self._stale_assets.clear()

    def list_actions(self, asset: str | None) -> list[ActionRecord]:
        histories = (history for name, history in self._histories.items() if asset in (None, name))
        records = (record for history in histories for record in history.actions)
        return sorted(records, key=lambda record: record.time, reverse=True)

    def find_plot(self, alert_id: str) -> Evidence | None:
        plots = (history.plots.get(alert_id) for history in self._histories.values())
        return next(filter(None, plots), None)
