"""The state that validation keeps for each channel. Counts are of fresh readings, not rows."""

from enum import IntEnum

import numpy as np

SEED_COUNT = 24  # The first readings, from which the initial range is estimated.
MAX_STATE_VALUES = 8  # A channel with more distinct values is not a state.


class Failure(IntEnum):
    NONE = 0
    SPIKE = 1  # One short episode of invalid readings.
    INTERMITTENT = 2  # Repeated episodes.
    # Steady failures. The channel is not used as a predictor while one lasts.
    ERROR_VALUE = 3
    JUMP = 4  # Far outside the channel's range.
    OUT_OF_LIMITS = 5
    FLAT = 6


class Presence(IntEnum):
    PRESENT = 0
    ABSENT = 1  # Missing for long enough that its dependents need other predictors.
    SILENT = 2


# From the config. These are not saved.
SETTINGS = np.dtype(
    [
        ("min_value", "f8"),
        ("max_value", "f8"),
        ("max_flat_rows", "i8"),  # 0 if the limit is learned.
        ("min_flat_rows", "i8"),
        ("saturation_rows", "i8"),
        ("is_role_set", "?"),
    ],
    align=True,
)

CHANNEL = np.dtype(
    [
        # Outputs. The kernel returns after a hop in which one of these three has changed.
        ("role", "i8"),
        ("failure", "i8"),
        ("presence", "i8"),
        ("onset_row", "i8"),
        ("failed_value", "f8"),
        # The valid readings.
        ("reading_count", "i8"),
        ("valid_count", "i8"),
        ("last", "f8"),
        ("last_row", "i8"),
        ("low", "f8"),
        ("high", "f8"),
        ("origin", "f8"),  # Subtracted from values, so that single precision suffices.
        ("rate", "f8"),
        # Changes between consecutive valid readings.
        ("change_count", "i8"),
        ("repeat_count", "i8"),  # Outside the channel's rest values.
        ("fall_count", "i8"),  # Decreases that are too small to be a counter's reset.
        ("quantum", "f8"),  # The smallest change.
        ("quantum_count", "i8"),  # Changes of about that size.
        ("mean_change", "f8"),
        ("distinct_count", "i8"),
        # The current run of equal readings.
        ("run_length", "i8"),
        ("run_row", "i8"),
        ("is_resting", "?"),  # At a value where a flat run is normal.
        ("is_zero", "?"),  # Near zero, and that is the low end of its range.
        ("is_stopped", "?"),  # Most other measurements are at zero too.
        ("has_switched", "?"),  # `is_stopped` has changed. The reader clears this.
        ("longest_run", "i8"),
        ("rest_value", "f8"),  # A value at which flat runs are accepted.
        # Episodes of invalid readings.
        ("invalid_run", "i8"),
        ("invalid_row", "i8"),
        ("invalid_type", "i8"),
        ("last_invalid", "i8"),  # In `reading_count`.
        ("episode_count", "i8"),
        ("episode_length", "i8"),
        ("longest_gap", "f8"),
        # Recovery.
        ("progress", "f8"),
        ("off_delay", "f8"),
        ("flat_row", "i8"),  # The first row of the failed run.
        ("last_flat", "i8"),  # In `reading_count`.
        # The side on which it left `failed_value`, while saturation is possible.
        ("exit_side", "f8"),
        ("recovered_at", "i8"),  # In `reading_count`.
        ("relapse_count", "i8"),
        ("missing_run", "i8"),
        ("present_run", "i8"),
        ("rests", "f8", (4,)),  # Where it first, and last, stayed at the two ends of its range.
        ("distinct", "f8", (MAX_STATE_VALUES,)),
        ("seeds", "f8", (SEED_COUNT,)),
    ],
    align=True,
)
