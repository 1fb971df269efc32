"""Sets the period from a sample of readings: at the start, and after a rate change."""

import numpy as np

from monitor.config.grid import GridSettings
from monitor.grid.clock_jumps import find_start_time, jump_forward, restart_at
from monitor.grid.intervals import update_timeouts
from monitor.grid.period import Rate, infer_rate
from monitor.grid.phase import estimate_phase
from monitor.grid.rate_change import MAX_BACKOFF, TOLERANCE, rescale_channels
from monitor.grid.records import FOREVER, NEVER, Records
from monitor.grid.state import GridState
from monitor.grid.timeouts import configure_channel, configure_clock
from monitor.model.arrays import Flags


def configure_sampling(settings: GridSettings, state: GridState) -> None:
    configure_clock(settings, state.clock)
    period = int(state.clock.period)
    for name, slot in state.registry.slots.items():
        configure_channel(settings, period, name, state.channels[slot])
    # A steady channel does not recompute its timeouts.
    channels = state.channels
    is_reporting = channels["valid_tick"] >= state.clock.tick - 1
    is_steady = (channels["interval"] == 1) & (channels["max_interval"] == 1)
    for index in np.flatnonzero(is_reporting & is_steady):
        update_timeouts(state.clock, channels[index])


def start_sampling(state: GridState, sets_period: Flags) -> None:
    """Buffer all readings until the rate of the channels in `sets_period` is known."""
    state.channels["sets_period"] = sets_period
    state.clock.is_sampling, state.clock.evaluation_count = 1, FOREVER


def select_rate(settings: GridSettings, state: GridState, sample: Records) -> Rate | None:
    """End the sampling. Return the new rate, or None to keep the current one."""
    clock, channels = state.clock, state.channels
    clock.is_sampling = clock.sampled_channel_count = 0
    channels["sample_count"], channels["sample_time"], channels["rate_score"] = 0, NEVER, 0
    if clock.period:
        sample = _select_new_readings(state, sample)
    rate = infer_rate(sample) if len(sample) else None
    if clock.period and rate is None and not settings.period:
        return None
    rate = rate or Rate()
    given_period = settings.period.microseconds if settings.period else 0
    if not given_period and clock.min_period > 1.5 * rate.step:
        given_period = int(clock.min_period)
    if given_period:
        rate = Rate(given_period, given_period, rate.resolution, rate.spacing)
    tolerance = 0 if given_period else TOLERANCE / 2
    if abs(rate.period - clock.period) <= tolerance * clock.period:
        clock.rate_backoff = min(2 * clock.rate_backoff, MAX_BACKOFF)
        return None
    return rate


def adopt_rate(settings: GridSettings, state: GridState, rate: Rate, sample: Records) -> None:
    """Position the grid at the start of `sample`. No row may be open."""
    clock, old_period = state.clock, int(state.clock.period)
    clock.period, clock.step = rate.period, rate.step
    clock.spacing, clock.resolution, clock.collision_score = rate.spacing, rate.resolution, 0
    clock.max_row_distance = clock.rate_backoff = 1
    clock.lateness = clock.window_rows = clock.max_bridged_rows = clock.max_disorder = 0
    configure_sampling(settings, state)
    if old_period:
        sample = _select_new_readings(state, sample)
    time = find_start_time(sample, clock) if len(sample) else clock.latest_time + clock.step
    phase = estimate_phase(sample["time"], time, clock.step)
    if old_period:
        rescale_channels(clock, state.channels, old_period)
        clock.anchor_row, clock.anchor_time = clock.head_row - 1, clock.emitted_time
        jump_forward(clock, state.channels, time, phase)
    else:
        restart_at(clock, state.channels, time, phase)
        slots = sample["slot"][np.isfinite(sample["value"])]
        reading_counts = np.bincount(slots, minlength=len(state.channels))
        state.rebuild_columns(state.registry.select_columns(reading_counts))


def _select_new_readings(state: GridState, sample: Records) -> Records:
    is_new = sample["time"] > state.clock.latest_time
    selected: Records = sample[is_new & state.channels["sets_period"][sample["slot"]]]
    return selected
