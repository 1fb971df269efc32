"""Distinguishes a stop, a start or a changeover of the machine from a sensor fault."""

import numpy as np

from monitor.diagnosis.statistics import compute_deviation, compute_mean, compute_quantiles
from monitor.model.arrays import Flags, Floats, Ints

LATEST_COUNT = 4  # The rows that give the level after a change.
GUARD_COUNT = 24  # The rows before the onset in which a ramp may already have begun.
# A fraction of the earlier level; high, as the machine may be slowing down.
MAX_STOPPED_LEVEL = 0.7
MIN_STARTED_LEVEL = 3.0
MIN_CORRELATION, MIN_SHARED_CORRELATION = 0.7, 0.9
MAX_UNMOVED_SHARE = 0.25
MACHINE_SHARE = 0.4  # If this many of the instruments stop or start, the whole machine has.


def find_transition(
    values: Floats, onset: int, suspects: Ints, is_instrument: Flags, has_stopped: Flags
) -> Ints | None:
    """Return the channels that a change of operation explains, if it explains `suspects`.

    `values[row, channel]` are in the channels' units, and `onset` indexes their rows.
    `has_stopped` marks the channels that are known to rest at zero.
    """
    before, after = values[: max(onset - GUARD_COUNT, onset // 2)], values[-LATEST_COUNT:]
    if len(before) < LATEST_COUNT:
        return None
    low, usual, high = compute_quantiles(before, [0.02, 0.5, 0.98])
    [level] = compute_quantiles(after, [0.5])
    has_moved = np.maximum(low - level, level - high) > (high - low) / 2
    stops = has_moved & is_instrument & (np.abs(level) < MAX_STOPPED_LEVEL * np.abs(usual))
    stops &= level * np.sign(usual) > -0.1 * np.abs(usual)
    starts = has_moved & (np.abs(level) > MIN_STARTED_LEVEL * np.maximum(-low, high))
    # A machine at rest reads near zero, or only noise.
    is_noise = compute_mean(np.abs(np.diff(before, axis=0)), 0) > (high - low) / 6
    starts &= is_noise | (np.abs(usual) <= (high - low) / 2 + np.abs(level) / 1000)
    switches = has_moved & ~is_instrument & (low == high)
    changes = stops | starts | switches
    if changes.sum() < 2 or not changes[suspects].any():
        return None
    related = _find_related(before, np.flatnonzero(changes), MIN_CORRELATION) & is_instrument
    is_commanded = switches.any() or (stops.any() and starts.any()) or has_stopped[changes].all()
    if not is_commanded and (related & ~has_moved).sum() > MAX_UNMOVED_SHARE * changes.sum():
        return None
    is_machine = changes.sum() >= MACHINE_SHARE * len(changes) and not (
        stops.any() and starts.any()
    )
    return np.flatnonzero(changes | has_moved | is_machine)


def has_rare_switch(values: Floats, is_state: Flags) -> bool:
    """Whether a state has changed in the last rows of values[row, channel], and not before."""
    has_changed = np.abs(np.diff(values[:, is_state], axis=0)) > 0
    is_recent = has_changed[-2 * LATEST_COUNT :].any(0)
    return bool((is_recent & ~has_changed[: -2 * LATEST_COUNT].any(0)).any())


def has_correlated_channel(values: Floats, channel: int, is_valid: Flags) -> bool:
    """Whether a channel in `is_valid` moves with `channel` in values[row, channel]."""
    return bool(
        (_find_related(values, np.array([channel]), MIN_SHARED_CORRELATION) & is_valid).any()
    )


def locate_largest_jump(values: Floats, row_count: int) -> int:
    """Return the index, among the last `row_count` of values[row, channel], that changed most."""
    jumps = np.nansum(np.diff(values, axis=0) ** 2 / (compute_deviation(values) ** 2 + 1e-300), 1)
    first = max(len(jumps) - row_count, 0)
    return first + int(np.append(0, jumps[first:]).argmax())


def _find_related(values: Floats, channels: Ints, min_correlation: float) -> Flags:
    z = np.nan_to_num((values - compute_mean(values, 0)) / compute_deviation(values))
    return np.asarray((np.abs(z[:, channels].T @ z) > min_correlation * len(z)).any(0))
