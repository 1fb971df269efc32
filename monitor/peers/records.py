"""The state of a peer group, as structured arrays that the kernel updates in place."""

import numpy as np

from monitor.model.arrays import Records

NEVER, FOREVER = -(2**62), 2**62
PLOT_ROWS = 384
# The time constants of the moving averages, in rows at the group's peak level. The last one is
# not tested: it only serves to estimate the noise of the one before.
TIME_CONSTANTS = (3.0, 12.0, 48.0, 192.0, 768.0, 3072.0, 12288.0)
SCALE_COUNT = len(TIME_CONSTANTS) - 1
UNKNOWN, MEASUREMENT, COUNTER = range(3)  # A channel's role.

# One per group.
CLOCK = np.dtype(
    [
        ("cursor", "i8"),  # The end of the latest row. Earlier readings are late.
        ("time", "i8"),  # The time of the latest row's newest reading.
        ("period", "i8"),
        ("row_count", "i8"),
        ("plot_times", "i8", PLOT_ROWS),  # A ring buffer, indexed by `row_count`.
    ],
    align=True,
)

# One per group and channel. Weights are sums of the centre's magnitude, so that what was learned
# at a low level has little weight once the level has risen.
CHANNEL = np.dtype(
    [
        ("role", "i8"),
        ("is_role_set", "?"),
        ("rise_count", "f8"),  # In rows, as the sum of the share of the members that rose.
        ("fall_count", "f8"),
        ("quantum", "f8"),  # The resolution of a counter.
        ("time", "i8"),  # The time of the latest row with a centre.
        ("rest_time", "i8"),  # The time of the latest row in which the group was at rest.
        ("centres", "f8", 2),  # The magnitudes in the two previous rows.
        ("peak", "f8"),
        ("min_centre", "f8"),
        ("max_centre", "f8"),
        ("weight", "f8"),
        ("mean_level", "f8"),
        ("variance", "f8"),
        ("recent_spread", "f8"),  # Moving averages of the members' relative spread.
        ("usual_spread", "f8"),
    ],
    align=True,
)

# One per member and channel.
CELL = np.dtype(
    [
        # Alignment.
        ("time", "i8"),
        ("value", "f8"),
        ("interval", "i8"),
        ("hold", "i8"),  # From the config, or 0.
        ("is_fresh", "?"),
        ("is_idle", "?"),  # The member's `running` condition is false.
        ("previous_time", "i8"),
        ("previous_value", "f8"),
        ("change", "f8"),
        ("signal", "f8"),  # What is compared in this row: the value or a counter's increment.
        ("expected", "f8"),
        # The baseline.
        ("ratio", "f8"),  # The usual ratio to the centre.
        ("weight", "f8"),
        ("peak", "f8"),
        ("noise", "f8"),  # The mean absolute residual, in the centre's unit.
        ("last_ratios", "f8", 2),
        ("excluded_from", "i8"),  # The next period that is excluded from training.
        ("excluded_until", "i8"),
        # The recent ratio to the centre is `recent_sum / recent_precision`.
        ("recent_sum", "f8"),
        ("recent_precision", "f8"),
        ("recent_weight", "f8"),
        # Deviations, as fractions of the expected value.
        ("deviation", "f8"),
        ("run_length", "i8"),  # Consecutive large deviations in one direction, signed.
        ("means", "f8", SCALE_COUNT + 1),
        ("variances", "f8", SCALE_COUNT),
        ("limits", "f8", SCALE_COUNT),
        ("score", "f8"),  # The highest mean over limit.
        ("scale", "i8"),  # The index of that mean.
        ("limit_factor", "f8"),  # Raised by `false`.
        ("sensitivity", "f8"),
        ("is_deviating", "?"),
        ("fault_size", "f8"),
        ("recovery", "f8"),
        ("recovery_rows", "f8"),  # The `recovery` at which the fault ends.
        # Trips.
        ("is_tripped", "?"),
        ("has_started", "?"),  # Since the group was last at rest.
        ("trip_rows", "i8"),
        ("trip_level", "f8"),  # The centre's magnitude in the first of `trip_rows`.
        ("extra_trip_rows", "i8"),  # Raised by `false`.
        ("running_rows", "i8"),
        ("cooldown_rows", "i8"),
        ("has_changed", "?"),  # A fault began or ended, or an exclusion ended, in the latest row.
        ("plot", "f4", (2, PLOT_ROWS)),  # Observed and expected.
    ],
    align=True,
)


def create_clock() -> Records:
    clock = np.zeros(1, CLOCK)
    clock["cursor"] = clock["time"] = NEVER
    return clock


def create_channels(count: int) -> Records:
    channels = np.zeros(count, CHANNEL)
    channels["time"] = channels["rest_time"] = NEVER
    channels["quantum"] = np.inf
    return channels


def create_cells(member_count: int, channel_count: int) -> Records:
    cells = np.zeros((member_count, channel_count), CELL)
    cells["time"] = cells["previous_time"] = NEVER
    cells["excluded_from"] = cells["excluded_until"] = FOREVER
    for name in ("value", "previous_value", "signal", "expected", "score", "plot"):
        cells[name] = np.nan
    cells["ratio"] = cells["limit_factor"] = cells["sensitivity"] = 1
    return cells
