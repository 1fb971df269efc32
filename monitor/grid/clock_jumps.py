"""Decides where stream time starts, and whether it jumps to the buffered readings."""

import numpy as np

from monitor.grid.buffering import MAX_BUFFERED_READINGS, MIN_BACKWARD_ROUNDS, MIN_FORWARD_ROUNDS
from monitor.grid.fingerprints import FingerprintTable, has_new_values, is_resend
from monitor.grid.records import CHANNEL_TIMES, NEVER, Record, Records
from monitor.grid.skew import ON_TIME
from monitor.model.arrays import Ints
from monitor.model.times import SECOND

WEEK = 7 * 86400 * SECOND
MIN_LASTING_DURATION = 120 * SECOND
# Old readings from a minority of the channels are nearly always one gateway's backlog.
MIN_MINORITY_ROUNDS = 3600
# A step back that recurs within this multiple of its size indicates two sources under one name.
MIN_STEP_DISTANCE = 3


def find_start_time(sample: Records, clock: Record) -> int:
    """Return the start of a sample by the clock of most channels, ignoring a few wrong dates."""
    times = sample["time"][~np.isin(sample["slot"], _find_lagging_slots(sample))]
    median = np.sort(times)[(len(times) - 1) // 2]
    max_distance = max(WEEK, 100 * int(clock.period))
    first = times[np.argmax((times <= median) & (times >= median - max_distance))]
    return int(times[times >= first - clock.window_rows * clock.step].min())


def _find_lagging_slots(sample: Records) -> Ints:
    """Return the regular channels whose readings all precede those of the median channel."""
    ordered = sample[np.lexsort((sample["time"], sample["slot"]))]
    slots, starts, counts = np.unique(ordered["slot"], return_index=True, return_counts=True)
    is_regular = counts >= MIN_BACKWARD_ROUNDS
    if not is_regular.any():
        return np.empty(0, np.int64)
    median_start = np.sort(ordered["time"][starts][is_regular])[is_regular.sum() // 2]
    lagging: Ints = slots[is_regular & (ordered["time"][starts + counts - 1] < median_start)]
    return lagging


def find_jump_time(
    buffered: Records, channels: Records, clock: Record, table: FingerprintTable, *, is_final: bool
) -> int | None:
    """Return the time to jump to, or None. Sets `clock.is_resend` or `clock.is_collision`.

    The evidence is the readings that were buffered while stream time did not advance.
    """
    recent = buffered[clock.stalled_index :]
    if not len(recent):
        return None
    is_ahead = recent["time"] > clock.latest_time
    is_forward = 2 * is_ahead.sum() >= len(recent)
    recent = recent[is_ahead == is_forward]
    times, slots = np.unique(recent["time"]), np.unique(recent["slot"])
    window = int(clock.window_rows * clock.step)
    if not is_forward:
        times = _select_middle_run(times, MIN_BACKWARD_ROUNDS * window)
    round_count = min(len(times), len(recent) / len(slots))
    is_reporting = channels["is_allocated"] & (channels["latest_tick"] >= clock.tick - 3)
    is_majority = 2 * is_reporting[slots].sum() >= is_reporting.sum()
    is_forced = len(buffered) >= MAX_BUFFERED_READINGS and len(times) > 1
    is_lasting = round_count >= MIN_BACKWARD_ROUNDS and np.ptp(times) >= MIN_LASTING_DURATION
    if is_forward:
        is_confirmed = is_majority and round_count >= MIN_FORWARD_ROUNDS
        if not (is_confirmed or is_lasting or is_forced or (is_final and len(times) > 1)):
            return None
        earliest = max(times[0] - window, clock.latest_time + 1)
        return int(buffered["time"][buffered["time"] >= earliest].min())
    clock.is_resend = is_resend(channels[slots])
    if clock.is_resend:
        return None
    min_rounds = MIN_BACKWARD_ROUNDS if is_majority else MIN_MINORITY_ROUNDS
    if round_count < min_rounds and not is_forced:
        return None
    is_step = _is_step_back(times, channels[slots], clock, table, is_lasting or is_forced)
    return int(times[0]) if is_step else None


def _is_step_back(
    times: Ints, channels: Records, clock: Record, table: FingerprintTable, is_lasting: bool
) -> bool:
    if not has_new_values(channels):
        has_match = channels["match_count"].any()
        return is_lasting and not has_match and not table.was_scored(int(times[-1]), clock)
    if not table.contains_any(times):
        return True
    # Other values under the same timestamps are a step only if they last and do not recur.
    step_size = clock.latest_time - times[0]
    recurs = clock.covered_time - clock.step_covered_time < MIN_STEP_DISTANCE * step_size
    if recurs:
        clock.step_covered_time = clock.covered_time
    clock.is_collision = recurs or not is_lasting
    return not clock.is_collision


def _select_middle_run(times: Ints, max_gap: int) -> Ints:
    run_indices = np.concatenate([[0], np.cumsum(np.diff(times) > max_gap)])
    run: Ints = times[run_indices == run_indices[len(times) // 2]]
    return run


def jump_forward(clock: Record, channels: Records, time: int, phase: int) -> None:
    """Centre a row near `time`. No row may be open."""
    row_count = round((time + phase - clock.anchor_time) / clock.step)
    row = max(clock.head_row, clock.anchor_row + row_count)
    if row - clock.filled_row > clock.max_bridged_rows:
        clock.head_row, clock.is_resumed = row, 1
    # A gap of the whole asset does not count as a pause of any channel.
    channels["arrival_row"][channels["arrival_row"] != NEVER] += row - clock.newest_row
    _anchor_row(clock, channels, row, time, phase)


def restart_at(clock: Record, channels: Records, time: int, phase: int) -> None:
    """Give the next row a time unrelated to the previous one. No row may be open."""
    clock.is_resumed, clock.emitted_time = clock.tick > 0, time - clock.step
    for field in CHANNEL_TIMES:
        channels[field] = NEVER
    _anchor_row(clock, channels, clock.head_row, time, phase)


def step_back(
    clock: Record, channels: Records, table: FingerprintTable, time: int, phase: int
) -> None:
    """Apply a backward clock step. No row may be open."""
    precedes_first_row = time < table.get_first_time() - 2 * clock.window_rows * clock.step
    if precedes_first_row and clock.latest_time >= table.get_first_time():
        # This may be a resend that began earlier than the monitor did.
        clock.overlap_start = table.get_first_time() - 2 * clock.step
        clock.overlap_end = clock.latest_time
    table.discard_after(time, keeps_first=precedes_first_row)
    clock.step_covered_time = clock.covered_time
    restart_at(clock, channels, time, phase)


def skip_overlap(clock: Record, channels: Records) -> None:
    """Return to the end of the range that was scored, so that it is tested as a resend."""
    restart_at(clock, channels, clock.overlap_end + clock.step, 0)
    clock.latest_time, clock.step_covered_time = clock.overlap_end, NEVER
    channels["latest_time"] = channels["latest_timestamp"] = clock.overlap_end
    channels["latest_row"] = clock.head_row - 1


def _anchor_row(clock: Record, channels: Records, row: int, time: int, phase: int) -> None:
    clock.newest_row = clock.anchor_row = row
    clock.anchor_time, clock.latest_time = time + phase, time
    clock.cached_time, clock.awaited_count = NEVER, -1
    clock.small_step_rows = clock.small_step_count = 0
    clock.phase_error_sum = clock.phase_error_count = clock.is_offset_evaluation_due = 0
    channels["skew_kind"] = ON_TIME
