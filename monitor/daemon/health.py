"""The single source of readiness, liveness and the current problems."""

import logging
import re
import time
from dataclasses import dataclass

from monitor.model.events import Severity
from monitor.model.status import Health
from monitor.model.text import escape_control_characters

log = logging.getLogger(__name__)

STALLED_SECONDS = 180
NOT_READY = "source"


@dataclass(frozen=True, slots=True)
class Problem:
    text: str  # A sentence, with its remedy.
    severity: Severity = "warning"
    is_immediate: bool = False  # Alert without waiting for the on-delay.
    expiry: float | None = None  # On the monotonic clock.


class HealthState:
    """A problem's key is its kind, optionally followed by a colon and a topic or a receiver."""

    def __init__(self) -> None:
        self._problems = {NOT_READY: Problem("Compiling the kernels.", "critical")}
        self._last_progress: float | None = None

    @property
    def is_ready(self) -> bool:
        return NOT_READY not in self._problems

    def set_ready(self) -> None:
        self._problems.pop(NOT_READY, None)

    def set_not_ready(self, reason: str, *, is_error: bool = False) -> None:
        if is_error:
            self._store_problem(NOT_READY, Problem(reason, "critical"))
        else:
            self._problems[NOT_READY] = Problem(reason, "critical")

    def record_progress(self) -> None:
        """Record that a batch was processed, or that the process is idle."""
        self._last_progress = time.monotonic()

    def set_problem(self, key: str, text: str | None, severity: Severity = "warning") -> None:
        """Set a problem, or clear it if `text` is None."""
        if text is None:
            self._problems.pop(key, None)
        else:
            self._store_problem(key, Problem(text, severity))

    def clear_problems(self, *kinds: str) -> None:
        items = self._problems.items()
        self._problems = {
            key: problem for key, problem in items if key.partition(":")[0] not in kinds
        }

    def report_loss(self, key: str, text: str, duration: float) -> None:
        """Report a loss that has already happened. It is listed for `duration` seconds."""
        self._store_problem(key, Problem(text, "warning", True, time.monotonic() + duration))

    def _store_problem(self, key: str, problem: Problem) -> None:
        previous, self._problems[key] = self._problems.get(key), problem
        # Do not log again if only a count in the text has changed.
        if not previous or re.sub(r"[\d,]", "", previous.text) != re.sub(
            r"[\d,]", "", problem.text
        ):
            log.error("%s", escape_control_characters(problem.text), extra={"rate_limit_key": key})

    def get_problems(self) -> dict[str, Problem]:
        now = time.monotonic()
        items = self._problems.items()
        self._problems = {
            key: problem for key, problem in items if not problem.expiry or problem.expiry > now
        }
        idle_seconds = now - (self._last_progress or now)
        if idle_seconds < STALLED_SECONDS:
            return dict(self._problems)
        text = f"No progress for {idle_seconds:.0f} s; restart the monitor."
        return {"stalled": Problem(text, "critical", True), **self._problems}

    def get_health(self) -> Health:
        problems = self.get_problems()
        is_live = "stalled" not in problems
        ordered = sorted(problems.values(), key=lambda problem: problem.severity != "critical")
        return Health(
            is_live, is_live and self.is_ready, tuple(problem.text for problem in ordered)
        )
