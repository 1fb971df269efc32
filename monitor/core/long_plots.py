"""Plots a channel over a chosen duration, from the blocks of the time scales."""

import numpy as np

from monitor.aggregation.corrections import OPEN
from monitor.core.sensor_state import SensorState
from monitor.model.snapshot import Evidence, Role


def create_long_plot(state: SensorState, asset: str, name: str, duration: int) -> Evidence | None:
    """Use the shortest scale that holds `duration`. A counter or an angle has no such plot."""
    if name not in state.channels:
        return None
    channel, scales = state.channels.index(name), state.bank.scales
    if state.validator.records["role"][channel] >= Role.COUNTER:
        return None
    is_sufficient = [
        scale.capacity * scale.block_time >= duration or not scale.store.start for scale in scales
    ]
    index = is_sufficient.index(True) if any(is_sufficient) else len(scales) - 1
    if index and not scales[index].is_fitted:
        # An unfitted scale has no expected values; use the shorter one if it spans half.
        shorter, longer = (state.row - scales[i].store.get_row(0) for i in (index - 1, index))
        index -= 2 * shorter >= min(longer, duration // state.period)
    context = state.get_context(index)
    scale, block_count = context.scale, max(duration // context.scale.block_time, 2)
    if context.stop <= scale.store.start:
        return None
    series = context.read_series(
        channel, scale.model.select_targets(np.array([channel])), block_count
    )
    # Past faults and accepted offsets are shown as they were measured.
    corrections = context.feedback.corrections
    is_mask = np.isnan(corrections["shift"])
    start, origin = context.stop - len(series.times), context.origins[channel]
    observed, shifted = (
        scale.store.read(start, context.stop, corrections[selected]).values[channel].astype(float)
        for selected in (is_mask & (corrections["start"] == -OPEN), ~is_mask)
    )
    expected = series.expected - np.nan_to_num(shifted - observed)
    if not context.feedback.is_instrument[channel]:
        expected[:] = np.nan
    is_shown = series.times >= series.times[-1] - duration
    return Evidence(
        asset=asset,
        channel=name,
        times=series.times[is_shown],
        observed=observed[is_shown] + origin,
        expected=expected[is_shown] + origin,
        neighbours=(),
        neighbour_values=np.empty((int(is_shown.sum()), 0)),
    )
