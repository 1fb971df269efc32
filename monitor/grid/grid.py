"""Turns one asset's readings into rows. docs/concepts.md gives the rules."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from monitor.config.bounds import Bounds
from monitor.config.grid import GridSettings
from monitor.grid import clock_jumps, clock_offsets, records
from monitor.grid.buffering import MAX_BUFFERED_READINGS, SAMPLE_SIZE, clear_buffer, reject_buffer
from monitor.grid.phase import estimate_phase
from monitor.grid.placement import place_on_grid
from monitor.grid.rate_change import select_changed_channels
from monitor.grid.records import FOREVER, NEVER, READING, Records
from monitor.grid.rejections import DUPLICATE, REASONS
from monitor.grid.sampling import adopt_rate, configure_sampling, select_rate, start_sampling
from monitor.grid.silence import MIN_PAUSE, SilenceTimeout, get_base_timeout
from monitor.grid.state import GridState
from monitor.grid.timeouts import configure_channel
from monitor.model.arrays import Floats, Ints
from monitor.model.readings import Readings, Rows
from monitor.model.state import State
from monitor.model.times import SECOND

MAX_BLOCK_CELLS = 2**21
PAUSE_PERIODS = 3
TIMING_FIELDS = [
    *("is_sampling", "buffered_count", "spacing", "shared_offset"),
    *("latest_time", "head_row", "anchor_row", "anchor_time", "step"),
]


@dataclass(slots=True)
class Activity:
    """A new reading was accepted. It precedes the rows that this reading closes."""

    time: int


@dataclass(slots=True)
class Stall:
    """Values have kept changing under one timestamp for longer than `timeout`."""

    time: int
    timeout: int


Update = Rows | Activity | Stall


class Grid:
    def __init__(
        self, settings: GridSettings, bounds: Bounds, required_channel: str | None = None
    ) -> None:
        """`required_channel` is a column from its first reading, however rarely it is sent."""
        self.rejected: Counter[str] = Counter()
        self._settings = settings
        self._required_channel = required_channel
        self._state = GridState(bounds)
        self._clock = self._state.clock
        # Views of the fields that each batch reads. A record's attributes are much slower.
        self._period = self._state.clock_array["period"]
        self._is_block_resumed = self._state.clock_array["is_block_resumed"]
        self._timing = self._state.clock_array[TIMING_FIELDS]
        self._silence_timeout = SilenceTimeout(settings)
        self._rejection_counts = np.zeros(len(REASONS), np.int64)
        self._updates: list[Update] = []
        self._is_active = False  # Since the start of the batch, or the latest stall.

    @property
    def has_period(self) -> bool:
        """Whether the period is known."""
        return bool(self._period.item())

    @property
    def time(self) -> int:
        """The time of the newest accepted reading."""
        sample_time = self._state.channels["sample_time"].max()
        return int(
            sample_time
            if self._clock.is_sampling and sample_time != NEVER
            else self._clock.latest_time
        )

    @property
    def buffered_count(self) -> int:
        """The readings that wait for the period, or for a clock jump to be confirmed."""
        return int(self._clock.buffered_count)

    def predict_interval(self, row_count: int) -> tuple[int, int]:
        """Return the newest time, and the time before which readings close only `row_count` rows.

        The interval is empty while readings are buffered, or their timestamps are adjusted.
        """
        *adjustments, latest_time, head_row, anchor_row, anchor_time, step = self._timing.item()
        if any(adjustments):
            return latest_time, latest_time
        return latest_time, anchor_time + (head_row + row_count - anchor_row) * step - step // 2

    def get_pause_time(self) -> int:
        """Return the time without readings from which the grid must be up to date."""
        silence = self._settings.silence
        return min(
            PAUSE_PERIODS * int(self._period.item()),
            MIN_PAUSE,
            silence.microseconds if silence else MIN_PAUSE,
        )

    def set_min_period(self, period: int) -> None:
        """Infer no period much shorter than `period`, that of a pinned reference."""
        self._clock.min_period = period

    def get_clock_offsets(self) -> dict[str, int]:
        """Return the microseconds added to the timestamps of each channel that has an offset."""
        offsets, slots = self._state.channels["clock_offset"], self._state.registry.slots
        if not np.count_nonzero(offsets):
            return {}
        return {name: int(offsets[slot]) for name, slot in slots.items() if offsets[slot]}

    def process_readings(self, readings: Readings) -> list[Update]:
        """Return the rows that `readings` close, in order with each Activity and Stall."""
        self._run_kernel(
            readings.names,
            _as_kernel_array(readings.channel, np.int64),
            _as_kernel_array(readings.time, np.int64),
            _as_kernel_array(readings.value, np.float64),
        )
        self._state.release_unused_memory()
        return self._take_updates()

    def push_readings(self, readings: Readings) -> list[Rows]:
        """Return the rows that `readings` close."""
        return _select_rows(self.process_readings(readings))

    def flush_rows(self) -> list[Rows]:
        """Close the open rows, as when the asset has stopped."""
        self._close_open_rows()
        return _select_rows(self._take_updates())

    def finish_input(self) -> list[Rows]:
        """Place or reject the buffered readings and close the open rows, at the end of input."""
        while self._clock.buffered_count and self._evaluate_buffer(is_final=True):
            pass
        self._reject_buffer()
        return self.flush_rows()

    def update_silence_timeout(self, quiet_seconds: float) -> int | None:
        """Record a time without a new reading, and return how long that may last.

        Return None for an asset with too few readings to expect more.
        """
        state = self._state
        if self.has_period:
            quiet_time = int(quiet_seconds * SECOND)
            return self._silence_timeout.update_timeout(self._clock, state.channels, quiet_time)
        # Its timestamp may have been stuck from the start.
        is_repeating = self.buffered_count > 2 * SAMPLE_SIZE * self._clock.channel_count
        if is_repeating and state.channels["sample_count"].max() == 1:
            return 2 * get_base_timeout(self._settings, self._clock)
        return None

    def retire_channel(self, name: str) -> bool:
        """Remove a channel from the next row on, and return whether it existed.

        If it reports again, it joins as a new channel.
        """
        state, slot = self._state, self._state.registry.slots.get(name)
        if slot is None:
            return False
        state.channels["is_allocated"][slot] = False
        state.rebuild_columns(state.channels["is_column"])
        self._clock.awaited_count = -1
        return True

    def save(self) -> State:
        return self._state.save() | {
            "configured_period": self._configured_period,
            "silence_timeout": self._silence_timeout.save(),
        }

    def restore(self, state: State) -> None:
        self._state.restore(state)
        self._silence_timeout.restore(state["silence_timeout"])
        for name, slot in self._state.registry.slots.items():
            self._state.channels["is_required"][slot] = name == self._required_channel
        if self.has_period:
            configure_sampling(self._settings, self._state)
            if self._configured_period not in (state["configured_period"], self._clock.period):
                start_sampling(self._state, self._state.channels["is_allocated"])

    @property
    def _configured_period(self) -> int:
        return self._settings.period.microseconds if self._settings.period else 0

    def _take_updates(self) -> list[Update]:
        updates, self._updates, self._is_active = self._updates, [], False
        return updates

    def _run_kernel(
        self, names: tuple[str, ...] | None, channel: Ints, time: Ints, value: Floats
    ) -> None:
        """Process all of the readings. If `names` is None, `channel` holds slots."""
        state, registry = self._state, self._state.registry
        index, status, capacity = 0, records.BLOCK_ENDS, 2
        while status != records.DONE:
            if width := len(registry.column_slots):
                capacity = max(capacity, (len(time) - index) // width + 2)
                capacity = min(capacity, MAX_BLOCK_CELLS // width + 1)
            times = np.empty(capacity, np.int64)
            values, cells = np.empty((capacity, width)), np.empty((capacity, width), np.uint8)
            slots = (
                np.arange(len(registry.records)) if names is None else registry.look_up_slots(names)
            )
            status, index, row_count, rejected_count, activity_time = place_on_grid(
                state.clock_array, registry.records, state.ring, state.buffer,
                self._rejection_counts, state.fingerprints.times, state.fingerprints.hashes,
                slots, channel, time, value, index, registry.column_slots, times, values, cells,
            )  # fmt: skip
            if rejected_count:
                self._count_rejections()
            if activity_time != NEVER and not self._is_active:
                self._is_active = True
                self._updates.append(Activity(activity_time))
            if row_count and width:
                arrays = times[:row_count], values[:row_count], cells[:row_count]
                if capacity > 2 * row_count + 2:  # A view would retain the whole allocation.
                    arrays = arrays[0].copy(), arrays[1].copy(), arrays[2].copy()
                period, is_resumed = self._period.item(), bool(self._is_block_resumed.item())
                self._updates.append(Rows(registry.column_names, period, *arrays, is_resumed))
            if status == records.NEW_NAME and names:
                self._register_channel(names[channel[index]], channel[index])
            elif status == records.BLOCK_ENDS:
                capacity = min(4 * row_count + 2, MAX_BLOCK_CELLS)
            elif status != records.DONE:
                self._handle_status(status)

    def _handle_status(self, status: int) -> None:
        state, clock = self._state, self._clock
        match status:
            case records.RING_FULL:
                state.grow_ring()
            case records.BUFFER_FULL:
                state.grow_buffer()
            case records.COLUMN_CHANGE:
                self._update_columns()
            case records.EVALUATE_BUFFER:
                self._evaluate_buffer(is_final=False)
            case records.EVALUATE_OFFSETS:
                self._evaluate_offsets()
            case records.RATE_CHANGE:
                start_sampling(state, select_changed_channels(state.channels))
            case records.OVERLAP:
                is_inside = clock.cached_time <= clock.overlap_end
                clock.overlap_start = FOREVER
                if is_inside:
                    self._reject_buffer()
                    self._close_open_rows()
                    clock_jumps.skip_overlap(clock, state.channels)
            case records.STALLED:
                self._is_active = False
                self._updates.append(Stall(self.time, get_base_timeout(self._settings, clock)))

    def _register_channel(self, name: str, index: int) -> None:
        state, clock = self._state, self._clock
        slot = state.registry.register_channel(name, index)
        if slot is None:
            return
        channel = state.channels[slot]
        channel.valid_tick = channel.first_tick = clock.tick
        channel.latest_tick = NEVER if self.has_period else 0
        channel.is_required = name == self._required_channel
        if self.has_period:
            configure_channel(self._settings, clock.period, name, channel)
        state.resize_slots()

    def _update_columns(self) -> None:
        registry, channels = self._state.registry, self._state.channels
        is_column = registry.select_columns(channels["reading_count"])
        if not self._clock.replay_depth:
            joining_count = int((is_column & ~channels["is_column"]).sum())
            registry.evict_stale_columns(self._clock, joining_count)
        self._state.rebuild_columns(is_column)
        self._clock.has_column_change = self._clock.is_full = 0

    def _evaluate_buffer(self, *, is_final: bool) -> bool:
        """Return whether the buffered readings were placed."""
        state, clock = self._state, self._clock
        buffered = state.get_buffered()
        if clock.is_sampling:
            self._end_sampling(buffered)
            return True
        time = clock_jumps.find_jump_time(
            buffered, state.channels, clock, state.fingerprints, is_final=is_final
        )
        if time is not None:
            self._jump_to(time, buffered)
        elif clock.is_resend or clock.buffered_count >= MAX_BUFFERED_READINGS:
            self._reject_buffer()
        else:
            clock.evaluation_count = clock.timestamp_count + clock.timestamp_count // 8 + 1
        return time is not None

    def _end_sampling(self, sample: Records) -> None:
        state = self._state
        rate = select_rate(self._settings, state, sample)
        readings = self._detach_buffer()
        if rate is not None:
            self._close_open_rows()
            adopt_rate(self._settings, state, rate, sample)
        self._replay_readings(readings)

    def _evaluate_offsets(self) -> None:
        state, clock = self._state, self._clock
        clock.is_offset_evaluation_due = 0
        if (time := clock_offsets.find_live_time(clock, state.channels)) is not None:
            self._jump_to(time, state.get_buffered())
            return
        changes = clock_offsets.estimate_offsets(clock, state.channels, state.fingerprints)
        if changes.any():
            self._reject_buffer()
            clock_offsets.apply_offsets(clock, state.channels, changes)
            clock_offsets.adopt_majority_clock(
                clock, state.channels, state.ring, state.fingerprints
            )

    def _jump_to(self, time: int, buffered: Records) -> None:
        state, clock = self._state, self._clock
        # The replay starts with a reading that is placed, so it cannot repeat the jump.
        distances = buffered["time"] - time
        start = int(np.argmax((distances >= 0) & (distances < clock.window_rows * clock.step)))
        readings = state.buffer[start : self.buffered_count]
        clock.buffered_count = start
        self._reject_buffer()
        self._detach_buffer()
        self._close_open_rows()
        phase = estimate_phase(buffered["time"], time, clock.step)
        if time > clock.latest_time:
            clock_jumps.jump_forward(clock, state.channels, time, phase)
        else:
            clock_jumps.step_back(clock, state.channels, state.fingerprints, time, phase)
        self._replay_readings(readings)

    def _detach_buffer(self) -> Records:
        """Empty the buffer for `_replay_readings`. No slot is freed until that returns."""
        readings = self._state.buffer[: self.buffered_count]
        self._state.buffer = np.empty(0, READING)
        clear_buffer(self._clock)
        self._clock.replay_depth += 1
        return readings

    def _replay_readings(self, readings: Records) -> None:
        self._run_kernel(None, *(readings[field].copy() for field in ("slot", "time", "value")))
        self._clock.replay_depth -= 1

    def _close_open_rows(self) -> None:
        self._clock.is_flushing = 1
        self._run_kernel(None, np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
        self._clock.is_flushing = 0

    def _reject_buffer(self) -> None:
        state = self._state
        reject_buffer(state.clock_array, state.channels, state.buffer, self._rejection_counts)
        self._count_rejections()

    def _count_rejections(self) -> None:
        counts = self._rejection_counts.tolist()
        self.rejected.update(
            {reason: count for reason, count in zip(REASONS, counts, strict=True) if count}
        )
        self._silence_timeout.has_duplicate |= counts[DUPLICATE] > 0
        self._rejection_counts[:] = 0


def _select_rows(updates: list[Update]) -> list[Rows]:
    return [update for update in updates if isinstance(update, Rows)]


def _as_kernel_array(array: Records, dtype: type) -> Records:
    """A strided or read-only array would make numba compile the kernel again."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()
