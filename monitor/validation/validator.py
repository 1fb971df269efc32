"""Validates the rows of one asset."""

import sys

import numpy as np

from monitor.config.channels import ChannelLimits, ChannelSettings
from monitor.config.globs import matches_channel
from monitor.model.arrays import Codes, Flags, Floats, Ints, Records, Singles, copy_records
from monitor.model.columns import find_origins, reindex_table
from monitor.model.snapshot import Role
from monitor.model.state import State, restore_records, save_records
from monitor.model.times import DAY, SECOND
from monitor.validation.kernel import validate_rows
from monitor.validation.records import CHANNEL, SETTINGS, Failure

MIN_FLAT_TIME = 15 * SECOND  # Shorter flat runs, such as a gateway's cached values, are ignored.
SATURATION_TIME = 7 * DAY  # The time within which a process is expected to revisit a level.
COSINE_SUFFIX = "\0cos"  # Names the second column of an angle.


class Validator:
    """Its output has a column per channel, and then one for the cosine of each angle."""

    def __init__(self, asset: str, settings: ChannelSettings) -> None:
        self._asset, self._config = asset, settings
        self.channels: tuple[str, ...] = ()
        self.columns: tuple[str, ...] = ()
        self.records = _create_records(0)
        self._settings = np.zeros(0, SETTINGS)
        self._cosine_columns = np.zeros(0, np.int64)

    def set_channels(self, channels: tuple[str, ...], period: int) -> None:
        """Apply the config to `channels`, keeping the state of those that were already known."""
        origins = find_origins(self.channels, channels)
        self.channels = channels
        self.records = reindex_table(self.records, origins, _create_records(1)[0])
        self._settings = np.zeros(len(channels), SETTINGS)
        self._settings["min_value"], self._settings["max_value"] = -np.inf, np.inf
        self._settings["min_flat_rows"] = MIN_FLAT_TIME // period
        self._settings["saturation_rows"] = SATURATION_TIME // period
        has_rules = self._config.roles or self._config.limits or self._config.map
        for index, name in enumerate(channels if has_rules else ()):
            settings, limits = self._settings[index], self._find_limits(name)
            settings["min_value"], settings["max_value"] = limits.min, limits.max
            settings["max_flat_rows"] = limits.max_flat.to_rows(period) if limits.max_flat else 0
            if role := self._config.get_role(self._asset, name):
                settings["is_role_set"], self.records["role"][index] = True, Role[role.upper()]
        self.update_columns()

    def update_columns(self) -> None:
        angles = np.flatnonzero(self.records["role"] == Role.ANGLE)
        self.columns = (*self.channels, *(self.channels[angle] + COSINE_SUFFIX for angle in angles))
        self._cosine_columns = np.zeros(len(self.channels), np.int64)
        self._cosine_columns[angles] = np.arange(len(self.channels), len(self.columns))

    def validate_rows(
        self, values: Floats, cells: Codes, first_row: int, hop: int
    ) -> tuple[Singles, bool]:
        """Return features[row, column], and whether a channel's status changed in their last hop.

        In that case they may cover only the first rows of `values`.
        """
        return self._run_kernel(self.records, values, cells, first_row, hop)

    def would_change(self, values: Floats, cells: Codes, first_row: int) -> bool:
        """Return whether these rows would change a channel's status. No state changes."""
        records = copy_records(self.records)
        return self._run_kernel(records, values, cells, first_row, len(values))[1]

    def find_instruments(self) -> Flags:
        return np.asarray(self.records["role"] == Role.MEASUREMENT)

    def is_stopped(self) -> bool:
        return bool(np.count_nonzero(self.records["is_stopped"]))

    def extend_range(self, channels: Ints, values: Floats) -> None:
        """Take values[row, channel] as valid, and end the failures that they caused."""
        records = self.records
        records["low"][channels] = np.fmin(records["low"][channels], np.fmin.reduce(values))
        records["high"][channels] = np.fmax(records["high"][channels], np.fmax.reduce(values))
        jumped = channels[np.isin(records["invalid_type"][channels], Failure.JUMP)]
        records["invalid_run"][jumped] = records["episode_count"][jumped] = 0
        records["failure"][jumped] *= records["failure"][jumped] > Failure.JUMP

    def clear_failures(self) -> None:
        for field in ("failure", "presence", "invalid_run", "episode_count", "missing_run"):
            self.records[field] = 0

    def reset_run_lengths(self, channel: int) -> None:
        """Reset the learned lengths of the flat runs of `channel`."""
        record = self.records[channel]
        record["failure"], record["distinct_count"] = Failure.NONE, 0
        record["change_count"] = record["repeat_count"] = record["fall_count"] = 0

    def reset_channel(self, channel: int) -> None:
        """Reset the statistics of `channel`, keeping its role and presence."""
        kept = self.records[["role", "presence"]][channel].item()
        self.records[channel] = _create_records(1)[0]
        self.records["role"][channel], self.records["presence"][channel] = kept

    def save(self) -> State:
        return {"channels": list(self.channels), "records": save_records(self.records)}

    def restore(self, state: State) -> None:
        """Call `set_channels` next."""
        self.channels = tuple(map(sys.intern, state["channels"]))
        self.records = _create_records(len(self.channels))
        restore_records(self.records, state["records"])
        self.update_columns()

    def _run_kernel(
        self, records: Records, values: Floats, cells: Codes, first_row: int, hop: int
    ) -> tuple[Singles, bool]:
        features = np.empty((len(values), len(self.columns)), np.float32)
        row_count, has_changed = validate_rows(
            records, self._settings, values, cells, first_row, hop, self._cosine_columns, features
        )
        return features[:row_count], has_changed

    def _find_limits(self, name: str) -> ChannelLimits:
        for pattern, limits in self._config.limits.items():
            if matches_channel(self._asset, name, pattern):
                return limits
        return ChannelLimits()


def _create_records(count: int) -> Records:
    records = np.zeros(count, CHANNEL)
    records["low"], records["high"], records["rest_value"] = np.inf, -np.inf, np.nan
    records["rests"] = np.nan
    return records
