"""The grid's state, as numpy records that a kernel updates in place.

Times are microseconds of stream time, with the channel's clock offset applied. Rows are numbered
along the grid, gaps included. Ticks count only the rows that held a reading, so that a pause of
the whole asset does not age its channels.
"""

from typing import Any

import numpy as np

from monitor.model.state import State

Records = np.ndarray[Any, Any]
Record = Any

NEVER, FOREVER = -(2**62), 2**62

# Readings of names past `bounds.channels_per_asset` advance stream time through this slot.
OVERFLOW_SLOT = 0

# The result of a name lookup that has no slot.
UNKNOWN, NO_ROOM, NAME_TOO_LONG = -1, -2, -3

# Why a kernel returned. It resumes at the same reading once `Grid` has handled the status.
DONE, NEW_NAME, RING_FULL, BUFFER_FULL, BLOCK_ENDS, COLUMN_CHANGE = range(6)
EVALUATE_BUFFER, EVALUATE_OFFSETS, RATE_CHANGE, OVERLAP, STALLED = range(6, 11)


def _define_record(*fields: str | tuple[str, type]) -> np.dtype[Any]:
    typed = [(field, np.int64) if isinstance(field, str) else field for field in fields]
    return np.dtype((np.record, np.dtype(typed, align=True)))


# A buffered reading. Its time is the source's timestamp, without the clock offset.
READING = _define_record("slot", "time", ("value", np.float64))

# A cell of an open row. The cell in OVERFLOW_SLOT holds the time of the row's latest reading.
CELL = _define_record("time", ("value", np.float64))

CHANNEL = _define_record(
    ("is_allocated", np.bool_),
    ("is_column", np.bool_),
    ("is_required", np.bool_),  # A column from its first reading on.
    ("is_awaited", np.bool_),  # The head row lacks its reading.
    ("expects_more", np.bool_),  # It is fast enough to report again within `latest_row`.
    ("sets_period", np.bool_),  # It has reported at the grid's period.
    ("has_changed", np.bool_),  # `value` differs from the one before.
    ("has_repeated", np.bool_),  # It has sent one value twice in a row.
    ("has_heartbeat", np.bool_),  # It renews its hold by resending the current reading.
    ("has_matched", np.bool_),  # A reading had the hash in `fingerprint`.
    ("skew_kind", np.int8),  # See skew.py.
    # The newest reading that arrived.
    "clock_offset",  # Added to each of its timestamps.
    "latest_time",
    "latest_timestamp",  # `latest_time` before spreading.
    "latest_interval",  # In microseconds.
    "latest_row",
    "latest_tick",  # The tick at which `latest_row` closes.
    "arrival_row",  # `newest_row` when it arrived.
    "rate_score",  # Positive while it is faster than the period, negative while it is slower.
    # The current reading, which closed rows hold.
    "time",
    ("value", np.float64),
    "row",
    "valid_row",  # The row of the latest finite value.
    "valid_tick",
    # The reporting pattern, in rows.
    "reading_count",  # Finite values only.
    "interval",
    "due_row",
    "irregularity",  # Rises while intervals vary, as under report-by-exception.
    ("max_interval", np.float64),  # A decaying maximum.
    "max_idle_ticks",  # The longest known or presumed time without a change.
    "lone_idle_ticks",  # Since its latest reading. See lone_idle.py.
    "max_lone_idle_ticks",
    "configured_hold",  # -1 if unset.
    "hold",
    "silence_timeout",
    "first_tick",
    "collision_tick",
    # While the period is inferred.
    "sample_count",  # Distinct timestamps.
    "sample_time",
    # The current run of readings that missed the open rows. See skew.py.
    "skew_first_time",
    "skew_first_row",
    "skew_jump",  # The discontinuity in the timestamps with which the run began.
    "skew_time",
    ("skew_value", np.float64),
    "max_lag",
    "window_start",
    "window_lag",  # The minimum in the current window.
    "stable_lag",
    "stable_window_count",
    "catch_up_window_count",
    # The comparison of that run with the rows that were scored. See fingerprints.py.
    "fingerprint_time",
    "fingerprint",
    "match_count",
    "mismatch_count",
)

CLOCK = _define_record(
    "period",  # 0 until it is known.
    "spacing",  # Between readings that share a coarse timestamp, or 0.
    "resolution",  # The timestamps' resolution if it is no finer than the period, or 0.
    "collision_score",
    "collision_tick",
    # The phase-locked loop: `anchor_row` is centred on `anchor_time`, and rows are `step` apart.
    "step",
    "max_step_deviation",
    "anchor_row",
    "anchor_time",
    "phase_error_sum",
    "phase_error_count",
    # The latest result of `locate_time`.
    "cached_time",
    "cached_row",
    "cached_phase",
    # The open rows, from `head_row` to `newest_row`.
    "head_row",
    "newest_row",
    "latest_time",  # Stream time.
    "awaited_count",  # The channels that the head row waits for, or -1 to count them again.
    "filled_row",  # The latest closed row that held a reading.
    "emitted_time",
    "covered_time",  # The total duration of the closed rows, gaps excluded.
    "tick",
    ("max_row_distance", np.float64),  # Between filled rows; a decaying maximum.
    "max_bridged_rows",  # Filled rows further apart have a gap between them.
    "window_rows",  # A reading further from the open rows is not placed.
    "lateness",  # `base_lateness`, or more while uploads arrive in bursts.
    "max_disorder",  # The most that a placed reading has preceded its channel's latest.
    "burst_lag",
    "burst_row",
    # Settings, in rows or ticks.
    "base_lateness",
    "max_burst_lag",  # 0 if `grid.lateness` is set.
    "min_bridged_rows",
    "silence_timeout",
    "silence_hold_count",  # 1 if `grid.silence` is set.
    "max_provisional_interval",
    "presumed_idle_ticks",
    "lone_idle_timeout",  # 0 if `grid.silence` is set.
    "retire_timeout",
    "probation_timeout",
    # The buffer: a sample for inferring the period, or readings outside the window.
    "buffered_count",
    "buffered_row",  # `newest_row` at its first reading.
    "buffered_timestamp",  # The timestamp of its last reading.
    "stalled_index",  # Stream time has not advanced since the reading at this index.
    "timestamp_count",  # From `stalled_index` on.
    "evaluation_count",  # The `timestamp_count` at which it is evaluated next.
    "vote_count",  # The readings that were accepted since its first reading.
    "is_resend",
    "is_collision",
    # Inferring the period.
    "is_sampling",
    "sampled_channel_count",
    "channel_count",
    "min_period",  # The period of a pinned reference.
    "follows_rate",  # 0 if `grid.period` is set.
    "rate_backoff",  # Multiplies the evidence that a rate change needs.
    "is_rate_vote_due",
    # Clock offsets and steps.
    "is_offset_evaluation_due",
    "shared_offset",  # The latest estimate, which channels that report rarely may adopt.
    "shared_offset_row",
    "small_step_rows",  # The size of a suspected step within the lateness, or 0.
    "small_step_row",  # The first row after it.
    "small_step_count",  # The rows since then that closed with that lag.
    "step_covered_time",  # `covered_time` at the latest step back.
    "overlap_start",  # After a step to before the first row, the range that was scored.
    "overlap_end",
    # Results for the caller.
    "activity_time",  # The time of the first new reading since `Grid` last reset it.
    "stalled_count",  # Name collisions since the latest new reading.
    "is_flushing",
    "replay_depth",
    "is_resumed",  # A gap precedes the next row.
    "is_block_resumed",
    "is_full",  # A name was refused since the previous row.
    "has_column_change",
)

CHANNEL_TIMES = ("latest_time", "latest_timestamp", "time")
CHANNEL_ROWS = ("latest_row", "arrival_row", "row", "due_row")

_CLOCK_NEVER = (
    "cached_time", "latest_time", "emitted_time", "burst_row", "buffered_timestamp",
    "shared_offset_row", "step_covered_time", "activity_time",
)  # fmt: skip
DEFAULTS: dict[np.dtype[Any], dict[str, float]] = {
    READING: {},
    CELL: {"time": NEVER},
    CHANNEL: dict.fromkeys([*CHANNEL_TIMES, *CHANNEL_ROWS, "collision_tick", "sample_time"], NEVER)
    | {"value": np.nan, "max_interval": 1, "configured_hold": -1, "hold": 3},
    CLOCK: dict.fromkeys(_CLOCK_NEVER, NEVER)
    | dict.fromkeys(("evaluation_count", "overlap_start"), FOREVER)
    | dict.fromkeys(("max_row_distance", "is_sampling", "rate_backoff"), 1),
}


def _create_default(dtype: np.dtype[Any]) -> Records:
    record = np.zeros((), dtype)
    for name, value in DEFAULTS[dtype].items():
        record[name] = value
    return record


_DEFAULT_RECORDS = {dtype: _create_default(dtype) for dtype in DEFAULTS}


def create_records(shape: int | tuple[int, int], dtype: np.dtype[Any]) -> Records:
    return np.full(shape, _DEFAULT_RECORDS[dtype], dtype)


def restore_records(state: State, dtype: np.dtype[Any]) -> Records:
    """Fields that `state` lacks keep their defaults."""
    records = create_records(next(iter(state.values())).shape, dtype)
    for name, column in state.items():
        records[name] = column
    return records
