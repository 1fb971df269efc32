"""Measures the monitored time of each channel in a recording."""

from collections import Counter

import numpy as np

from monitor.model.snapshot import Trace

MAX_HOP_DURATION_RATIO = 1.5  # A hop that took longer than this many median hops spans a gap.


class MonitoredTime:
    """One asset's microseconds with an armed detector, in all and by channel."""

    def __init__(self) -> None:
        self.total_time = 0
        self.by_channel = Counter[str]()
        self.start_time: int | None = None  # The time of the first armed hop.
        self._latest_time: int | None = None
        self._hop_durations = np.empty(0)  # The most recent durations.

    def add_trace(self, trace: Trace) -> None:
        if not len(trace.times):
            return
        previous_time = trace.times[0] if self._latest_time is None else self._latest_time
        durations = np.diff(trace.times, prepend=previous_time).clip(0)
        self._latest_time = int(trace.times[-1])
        self._hop_durations = np.append(self._hop_durations[-8:], durations[durations > 0])
        median_duration = np.median(self._hop_durations) if len(self._hop_durations) else 0
        durations = np.where(
            durations > MAX_HOP_DURATION_RATIO * median_duration, int(median_duration), durations
        )
        is_armed = np.zeros((len(trace.times), len(trace.channels)), bool)
        for ratios in trace.ratios.values():
            is_armed |= ~np.isnan(ratios)
        is_any_armed = is_armed.any(axis=1)
        if self.start_time is None and is_any_armed.any():
            self.start_time = int(trace.times[is_any_armed.argmax()])
        self.total_time += int(durations @ is_any_armed)
        self.by_channel.update(
            dict(zip(trace.channels, (durations @ is_armed).tolist(), strict=True))
        )
