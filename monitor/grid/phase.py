"""Maps times to rows, with a phase-locked loop that follows jitter and clock drift."""

import numpy as np

from monitor.grid.records import Record
from monitor.model.arrays import Ints, inlined

# The fractions of the mean phase error by which the phase and the step are corrected per row.
PHASE_GAIN, STEP_GAIN = 1 / 4, 1 / 128


@inlined
def locate_time(clock: Record, time: int) -> None:
    """Cache the row nearest to `time`, and update the loop if that is a new row."""
    row_count = (time - clock.anchor_time + clock.step // 2) // clock.step
    clock.cached_time, clock.cached_row = time, clock.anchor_row + row_count
    if row_count > 0 and clock.cached_row <= clock.newest_row + clock.window_rows:
        error = int(clock.phase_error_sum / max(clock.phase_error_count, 1))
        clock.anchor_time += row_count * clock.step + int(error * PHASE_GAIN)
        clock.anchor_row, clock.phase_error_sum, clock.phase_error_count = clock.cached_row, 0, 0
        deviation, limit = (
            clock.step + int(error * STEP_GAIN) - clock.period,
            clock.max_step_deviation,
        )
        clock.step = clock.period + min(max(deviation, -limit), limit)
    row_time = clock.anchor_time + (clock.cached_row - clock.anchor_row) * clock.step
    clock.cached_phase = time - row_time


@inlined
def select_row(clock: Record, channel: Record, time: int) -> tuple[int, int, bool]:
    """Return a reading's row, its phase there, and whether it is the channel's next sample.

    A reading one step after the channel's latest takes the next row, even if another is nearer.
    """
    row, phase, step = clock.cached_row, clock.cached_phase, clock.step
    interval = time - channel.latest_time
    if 9 * step // 16 < interval < 3 * step // 2:
        next_row_phase = phase + (row - channel.latest_row - 1) * step
        if 5 * (abs(next_row_phase) + 1) <= 4 * step:
            return channel.latest_row + 1, next_row_phase, True
    if interval == 0 or (interval > 0 and row < channel.latest_row):
        row = channel.latest_row
    return row, phase, False


@inlined
def spread_timestamp(clock: Record, channel: Record, timestamp: int) -> int:
    """Return the time of a reading whose timestamp is coarser than the period."""
    if timestamp < channel.latest_timestamp:
        return timestamp
    spacing = clock.spacing
    if timestamp > channel.latest_timestamp:  # Catch up, at a rate that the loop can follow.
        spacing -= min(3 * spacing, clock.resolution) // 8
    time = max(timestamp, channel.latest_time + spacing)
    return int(min(time, timestamp + 2 * clock.resolution))


def estimate_phase(times: Ints, start: int, step: int) -> int:
    """Return the offset of a row's centre from `start`: the circular mean of the first `times`."""
    offsets = times[(times >= start) & (times < start + 4 * step)] - start
    angles = 2 * np.pi * np.sort(offsets % step) / step
    fraction = np.arctan2(np.sin(angles).sum(), np.cos(angles).sum()) / (2 * np.pi)
    return round(0.98 * float(fraction) * step)  # Keep `start` inside its row.
