"""Detects input that is not being scored: rejected messages or readings, and growing lag."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping

from monitor.daemon.health import HealthState
from monitor.decode.reasons import describe_name_collision
from monitor.model.events import Severity

WINDOW_FRACTION = 0.2  # The window length, as a fraction of `delivery.monitor_alert_after`.
MAX_UNDECODABLE_RATIO = 0.01
# The reasons that drop a reading, with the tolerated ratio and the remedy.
REJECTION_LIMITS = {
    "late": (0.05, "raise grid.lateness, or correct the sender's clock"),
    "future": (0.05, "correct the sender's clock"),
    "name_collision": (0.05, describe_name_collision()),
    "bad_time": (0.01, "check time_unit and time_format"),
    "bad_name": (0.01, "check fields.channel"),
    "unknown_alias": (0.01, "ask the Sparkplug node for a rebirth"),
    "name_too_long": (0.0, "correct the names, or raise bounds.name_length"),
    "too_many_assets": (0.0, "correct fields.asset, or raise bounds.assets"),
    "too_many_channels": (0.0, "correct fields.channel, or raise bounds.channels_per_asset"),
}
TOTAL = ""


class CountWindow:
    """Sums counts over a window that ends at the latest input, so that slow input is covered."""

    def __init__(self) -> None:
        self.totals = Counter[str]()
        self._buckets: deque[tuple[int, Counter[str]]] = deque()

    def add_counts(self, counts: Mapping[str, int], now: float, length: float) -> None:
        if not self._buckets or self._buckets[-1][0] != int(now):
            self._buckets.append((int(now), Counter()))
        self._buckets[-1][1].update(counts)
        self.totals.update(counts)
        while self._buckets[0][0] < int(now - length):
            self.totals.subtract(self._buckets.popleft()[1])


class InputHealth:
    """No I/O; the monotonic time is passed in."""

    def __init__(self, health: HealthState, alert_after: float) -> None:
        self.alert_after = alert_after
        self._health = health
        self._messages: dict[str, CountWindow] = defaultdict(CountWindow)
        self._causes: dict[str, str] = {}
        self._readings = CountWindow()
        self._lags: deque[tuple[float, int]] = deque()

    @property
    def _window_seconds(self) -> float:
        return WINDOW_FRACTION * self.alert_after

    def record_messages(self, topic: str, count: int, causes: list[str], now: float) -> None:
        """`causes` has an entry for each message that could not be decoded."""
        self._messages[topic].add_counts(
            {TOTAL: count, "failed": len(causes)}, now, self._window_seconds
        )
        if causes:
            self._causes[topic] = causes[-1]

    def record_readings(self, count: int, rejected: Mapping[str, int], now: float) -> None:
        if count or rejected:
            self._readings.add_counts({TOTAL: count, **rejected}, now, self._window_seconds)

    def record_lag(self, lag: int, now: float) -> None:
        if not lag:
            self._lags.clear()
        elif not self._lags or now - self._lags[-1][0] >= 1:
            self._lags.append((now, lag))
        while len(self._lags) > 1 and self._lags[1][0] <= now - self._window_seconds:
            self._lags.popleft()

    def reset_counts(self) -> None:
        """Discard the counts, which may describe partitions or settings that no longer apply."""
        self._messages.clear()
        self._readings = CountWindow()
        self._health.clear_problems("undecodable", "rejected")

    def update_problems(self) -> None:
        self._update_undecodable()
        self._update_rejected()
        text = None
        if self._lags:
            (first_time, first_lag), (last_time, last_lag) = self._lags[0], self._lags[-1]
            if last_time - first_time >= self._window_seconds and last_lag >= first_lag:
                text = f"Lag is {last_lag:,} messages and not shrinking; add replicas or CPU."
        self._health.set_problem("lag", text, "critical")

    def _update_undecodable(self) -> None:
        for topic, window in self._messages.items():
            failed, total, text = window.totals["failed"], window.totals[TOTAL], None
            if failed > MAX_UNDECODABLE_RATIO * total:
                text = (
                    f"{failed:,} of the latest {total:,} messages of {topic} cannot be decoded: "
                    f"{self._causes[topic]}. Run sensor-monitor peek."
                )
            severity: Severity = "critical" if 2 * failed > total else "warning"
            self._health.set_problem(f"undecodable:{topic}", text, severity)

    def _update_rejected(self) -> None:
        totals = self._readings.totals
        for reason, (max_ratio, remedy) in REJECTION_LIMITS.items():
            text = None
            if totals[reason] > max_ratio * totals[TOTAL]:
                text = f"{totals[reason]:,} recent readings were rejected as {reason}; {remedy}."
            self._health.set_problem(f"rejected:{reason}", text)
