"""Decides when a routine round of checkpoints is due. No I/O; the time is passed in.

Writes are limited by a leaky bucket. Its capacity and its daily leak add up to
`state.max_daily_gigabytes`, so routine rounds exceed that in no period of 24 hours.
"""

from collections.abc import Collection

from monitor.config.state import StateSettings

# A round waits for this many times its own cost, in scoring time or else in elapsed time.
WORK_PER_COST, TIME_PER_COST = 25, 100
MAX_COST_DELAY_SECONDS = 3600
# The bucket's capacity as a fraction of the daily budget; at least one round.
BURST_FRACTION = 0.02
SECONDS_PER_DAY = 86_400


class CheckpointSchedule:
    def __init__(self, now: float) -> None:
        self.budget_interval = 0.0  # The mean seconds between rounds that the budget allows.
        self._round_time = now
        self._busy_seconds_at_round = 0.0
        self._round_cost = 0.0
        self._slot_bytes: dict[int, float] = {}
        self._bucket_bytes = 0.0
        self._leak_time = now

    def record_write(self, slots: Collection[int], size: int) -> None:
        self._bucket_bytes += size
        self._slot_bytes |= dict.fromkeys(slots, size / len(slots))

    def record_round(self, cost_seconds: float, busy_seconds: float, now: float) -> None:
        self._round_cost, self._busy_seconds_at_round = cost_seconds, busy_seconds
        self._round_time = now

    def is_due(self, settings: StateSettings, busy_seconds: float, now: float) -> bool:
        elapsed = now - self._round_time
        is_cheap = (
            busy_seconds - self._busy_seconds_at_round >= WORK_PER_COST * self._round_cost
            or elapsed >= min(TIME_PER_COST * self._round_cost, MAX_COST_DELAY_SECONDS)
        )
        is_within_budget = self._update_bucket(settings.max_daily_gigabytes * 10**9, now)
        return elapsed >= settings.interval.seconds and (
            (is_cheap and is_within_budget) or elapsed >= SECONDS_PER_DAY
        )

    def _update_bucket(self, daily_bytes: float, now: float) -> bool:
        """Return whether the bucket has capacity for a round."""
        round_bytes = sum(self._slot_bytes.values())
        capacity = max(BURST_FRACTION * daily_bytes, round_bytes)
        rate = max(daily_bytes - capacity, daily_bytes / 2) / SECONDS_PER_DAY
        self._bucket_bytes = max(0.0, self._bucket_bytes - rate * (now - self._leak_time))
        self._leak_time, self.budget_interval = now, min(round_bytes / rate, SECONDS_PER_DAY)
        return self._bucket_bytes + round_bytes <= capacity
