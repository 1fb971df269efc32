"""Recognizes a brief deviation that recurs at one time of day, such as an automatic calibration."""

import msgspec
import numpy as np

from monitor.model.state import State
from monitor.model.times import DAY, SECOND

MIN_EPISODES = 2  # The episodes that alert before a schedule is recognized.
TOLERANCE = 900 * SECOND
MAX_DAYS = 7  # The most days between two episodes.
MAX_DURATION = DAY // 4  # The longest episode, including its off-delay.
MAX_OVERRUN = 1.5  # Times the shortest duration. A longer episode alerts.


class ScheduleSet:
    def __init__(self) -> None:
        # Start time and duration, by channel.
        self._episodes: dict[str, list[tuple[int, int]]] = {}

    def record_episode(self, channel: str, time: int, duration: int) -> None:
        """Record a fault that has ended. The faults of one episode are merged."""
        earlier, start = self._split_episodes(channel, time)
        self._episodes[channel] = [*earlier, (start, time + duration - start)]

    def predict_duration(self, channel: str, time: int) -> int:
        """Return how long a fault that starts at `time` may last, or 0 if none is due."""
        earlier, start = self._split_episodes(channel, time)
        if len(earlier) < MIN_EPISODES:
            return 0
        times, durations = zip(*earlier, strict=True)
        is_daily = all(
            abs(interval - np.clip(round(interval / DAY), 1, MAX_DAYS) * DAY) <= TOLERANCE
            for interval in np.diff([*times, start])
        )
        if not is_daily or min(durations) >= MAX_DURATION:
            return 0
        return max(start + round(MAX_OVERRUN * min(durations)) - time, 0)

    def retain_channels(self, channels: set[str]) -> None:
        self._episodes = {
            name: episodes for name, episodes in self._episodes.items() if name in channels
        }

    def save(self) -> State:
        return {
            name: [list(episode) for episode in episodes]
            for name, episodes in self._episodes.items()
        }

    def restore(self, state: State) -> None:
        self._episodes = msgspec.convert(state, dict[str, list[tuple[int, int]]])

    def _split_episodes(self, channel: str, time: int) -> tuple[list[tuple[int, int]], int]:
        """Return the episodes before the one that `time` is in, and the start of that one."""
        episodes = self._episodes.get(channel, [])
        if episodes and time - episodes[-1][0] < MAX_DURATION:
            return episodes[:-1], episodes[-1][0]
        return episodes[-MIN_EPISODES:], time
