"""An asset's past alerts, their plots, and operators' actions. Each update returns a new object."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Self

import msgspec
import numpy as np
from msgspec import Struct

from monitor.model.actions import AnyAction, Recalibrated, Replaced
from monitor.model.alerts import AlertLog, AlertRecord
from monitor.model.events import Event, Neighbour
from monitor.model.snapshot import Evidence
from monitor.model.state import State

# Limits per asset.
RETENTION = timedelta(days=730)  # How long a resolved alert is kept, from the latest event.
MAX_RESOLVED_ALERTS = 500
MAX_PLOTS = 50
MAX_ACTIONS = 1000
PLOT_ARRAYS = ("times", "observed", "expected", "neighbour_values")


class ActionRecord(Struct, frozen=True):
    time: datetime  # The action's `at`, or else when it was received.
    channel: str | None
    action: AnyAction

    @property
    def name(self) -> str:
        return str(self.action.__struct_config__.tag)


@dataclass(frozen=True, slots=True)
class AssetHistory:
    alerts: Mapping[str, AlertRecord] = field(default_factory=dict)  # By id, oldest first.
    plots: Mapping[str, Evidence] = field(default_factory=dict)  # By alert id.
    actions: tuple[ActionRecord, ...] = ()

    def add_event(self, event: Event, plot: Evidence | None) -> Self:
        log = AlertLog()
        log.records = dict(self.alerts)
        log.add_events([event])
        alerts, cutoff = log.records, event.time - RETENTION
        resolved_times = {
            key: entry.resolved.time for key, entry in alerts.items() if entry.resolved
        }
        for index, key in enumerate(sorted(resolved_times, key=resolved_times.__getitem__)):
            if index < len(resolved_times) - MAX_RESOLVED_ALERTS or resolved_times[key] < cutoff:
                del alerts[key]
        plots = {**self.plots, event.id: plot} if plot else self.plots
        # The plots of active alerts are the last to be dropped.
        kept = sorted(
            (key for key in plots if key in alerts), key=lambda key: key not in resolved_times
        )
        return replace(self, alerts=alerts, plots={key: plots[key] for key in kept[-MAX_PLOTS:]})

    def add_action(self, action: AnyAction, received_time: datetime) -> Self:
        """At MAX_ACTIONS, drop the oldest record that is not a channel's last calibration."""
        alert = self.alerts.get(getattr(action, "alert", ""))
        channel = alert.alert.channel if alert else getattr(action, "channel", None)
        record = ActionRecord(getattr(action, "at", None) or received_time, channel, action)
        actions = [*self.actions, record]
        if len(actions) > MAX_ACTIONS:
            kept = set(replace(self, actions=tuple(actions)).find_last_calibrations().values())
            actions.remove(next((entry for entry in actions if entry not in kept), actions[0]))
        return replace(self, actions=tuple(actions))

    def find_last_calibrations(self) -> dict[str, ActionRecord]:
        """Return each channel's latest `recalibrated` or `replaced` record."""
        return {
            record.action.channel: record
            for record in sorted(self.actions, key=lambda record: record.time)
            if isinstance(record.action, Recalibrated | Replaced)
        }

    def save(self) -> State:
        plots = {
            key: {name: np.ascontiguousarray(getattr(plot, name)) for name in PLOT_ARRAYS}
            | {"asset": plot.asset, "channel": plot.channel}
            | {"neighbours": msgspec.to_builtins(plot.neighbours)}
            for key, plot in self.plots.items()
        }
        return {"plots": plots, "records": msgspec.to_builtins([self.alerts, self.actions])}

    @classmethod
    def restore(cls, state: State | None) -> Self:
        if not state:
            return cls()
        alerts, actions = msgspec.convert(
            state["records"], tuple[dict[str, AlertRecord], tuple[ActionRecord, ...]]
        )
        plots = {}
        for key, plot in state["plots"].items():
            neighbours = msgspec.convert(plot["neighbours"], tuple[Neighbour, ...])
            plots[key] = Evidence(**plot | {"neighbours": neighbours})
        return cls(alerts, plots, actions)
