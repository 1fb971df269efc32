"""Tracks how far one partition has been read. No I/O; both clocks are passed in.

`poll_time` advances only while the consumer polls, so slow scoring is not taken for a stuck broker.
`connected_time` advances only while all partitions respond. Watermarks are on that clock.
"""

import math
from collections import deque
from dataclasses import dataclass, field

from monitor.sources.kafka.merge import Partition

SAMPLE_INTERVAL_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class FetchState:
    position: int
    last_stable_offset: int | None  # The end of what `read_committed` may read.
    high_watermark: int | None
    response_timestamp: int | None  # Changes with each response from the broker.
    response_time: float = -math.inf  # The same instant on the monotonic clock.


@dataclass(frozen=True, slots=True)
class ReadState:
    """The progress of all partitions at the end of one poll, which a rebalance does not change."""

    lagging: set[Partition]  # The partitions with unread messages.
    stalled: set[Partition]  # The partitions that cannot be read at present.
    watermarks: dict[Partition, float]
    request_times: dict[Partition, float]


@dataclass(slots=True)
class PartitionProgress:
    position: int
    last_progress: float  # A poll time.
    lag: int | None = None  # None until the first response.
    # Every message that was written before this connected time has been read.
    watermark: float = -math.inf
    blocked_since: float | None = None  # The poll time since which a transaction has been open.
    # A monotonic time before the latest fetch request, so `lag` covers all earlier messages.
    request_time: float = -math.inf
    _response_time: float = -math.inf
    _response_timestamp: int | None = None
    _end_samples: deque[tuple[float, int]] = field(default_factory=deque)

    def record_poll(
        self, state: FetchState, poll_time: float, connected_time: float, *, is_busy: bool = False
    ) -> None:
        """`connected_time` must not be later than the broker's response.

        `is_busy` means that the backlog of other partitions may have filled that response.
        """
        end, high_watermark = state.last_stable_offset, state.high_watermark
        has_moved = state.position != self.position
        has_responded = state.response_timestamp != self._response_timestamp
        self.position, self._response_timestamp = state.position, state.response_timestamp
        self.lag = None if end is None else max(0, end - state.position)
        if has_responded:  # A partition has one request in flight at most.
            self.request_time, self._response_time = self._response_time, state.response_time
        if has_moved or (has_responded and (self.lag == 0 or is_busy)):
            self.last_progress = poll_time
        if high_watermark is None:
            return
        if has_moved or self.lag or high_watermark <= state.position:
            self.blocked_since = None
        elif self.blocked_since is None:
            self.blocked_since = poll_time
        samples = self._end_samples
        is_due = not samples or connected_time - samples[-1][0] >= SAMPLE_INTERVAL_SECONDS
        if has_responded and is_due:
            samples.append((connected_time, high_watermark))
        while samples and samples[0][1] <= state.position:
            self.watermark = samples.popleft()[0]

    def rewind_to(self, offset: int) -> None:
        if offset < self.position and self.lag is not None:
            self.lag += self.position - offset
        else:
            self.lag = None
        self.position, self.watermark = offset, -math.inf
        self._end_samples.clear()
