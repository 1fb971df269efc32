"""Applies recalibrations, replacements and exclusions to a channel's alerts and models."""

import numpy as np

from monitor.core.actions import accept_channel
from monitor.core.exclusions import find_row
from monitor.core.pipeline import Pipeline
from monitor.model.actions import ExcludePeriod, Recalibrated, Replaced
from monitor.model.events import Resolution
from monitor.model.times import DAY, from_datetime

MAX_APPLIED_AGE = DAY  # An older record is only stored, unless it ends an active alert.


def apply_maintenance(pipeline: Pipeline, action: Recalibrated | Replaced) -> str:
    """Apply `action` from the current row, and describe its effect."""
    state, name = pipeline.sensors, action.channel
    if action.at and from_datetime(action.at) < pipeline.time - MAX_APPLIED_AGE:
        events = (alert.event for alert in pipeline.alerts.alerts.values())
        if not any(event.channel == name and event.since <= action.at for event in events):
            return "Recorded. It is over a day old, so no alert or model has changed."
    is_replaced = isinstance(action, Replaced)
    resolution: Resolution = "replaced" if is_replaced else "recalibrated"
    state.calibration_rows[name] = state.row
    # A pinned reference cannot be retrained, so its rows are shifted instead.
    if not is_replaced or state.bank.is_pinned:
        accept_channel(state, name)
        state.faults.resolutions = dict.fromkeys(state.faults.resolutions, resolution)
        return f"Recorded. The next valid readings of {name} are taken as correct."
    for fault in state.faults:
        if fault.channel == name and fault.source == "silence":
            fault.dismissal = state.faults.resolutions[fault.subject] = resolution
        elif fault.channel == name:
            state.faults.remove(fault, resolution)
    channel = state.channels.index(name)
    state.raised_limits.pop(name, None)
    state.undo_records.pop(name, None)
    state.faults.relapses.pop(name, None)
    state.validator.reset_channel(channel)
    state.discard_history(np.array([channel]), state.row)
    return f"Recorded. {name} is learned anew, and warms up first."


def apply_exclusion(pipeline: Pipeline, action: ExcludePeriod) -> None:
    """Mask the period for training, and fit again without the part that has passed."""
    state, names = pipeline.sensors, set(action.channels)
    start_time, stop_time = from_datetime(action.since), from_datetime(action.until)
    is_target = np.array([None in names or name in names for name in state.validator.columns])
    previous_stop = min(
        state.exclusions.set_period(name, start_time, stop_time) for name in action.channels
    )
    state.update_feedback()
    start_row = find_row(state.bank, start_time, state.row, rounds_up=False)
    if start_row > state.row - state.shape.lookback:  # The period is not in the training data yet.
        return
    is_added = previous_stop < min(stop_time, pipeline.time)
    is_affected = is_target.copy()
    for scale in state.bank.scales:
        is_affected |= scale.find_dependents(is_target)
        if is_added and scale.reference is None:
            # Stored peaks have no timestamps, so the limits restart from the retained blocks.
            scale.memory.reset_columns(is_target)
            scale.evicted_count[is_target] = 0
    state.refit_channels(np.flatnonzero(is_affected))
