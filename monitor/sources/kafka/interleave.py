"""The kernel that merges several sequences of timestamps, without reordering any one of them."""

import numpy as np

from monitor.model.arrays import Flags, Ints, kernel
from monitor.model.times import SECOND

EARLIEST, LATEST = -(2**62), 2**62
LOOKAHEAD = 4  # In distinct times. Fewer consecutive wrong timestamps do not affect the order.
CLOCK_STEP = 5 * SECOND  # A lane this far behind the merged stream has had its clock set back.


@kernel
def _find_due_time(times: Ints, start: int, stop: int, clock: int) -> tuple[int, int, int]:
    """Return when a lane's head is due, where its run of equal times ends, and the run count.

    It is due at the earliest plausible time in the lookahead, so a reading with a wrong date is
    released with its neighbours.
    """
    due_time, run_end, run_count, index = LATEST, start, 0, start
    while index < stop and run_count < LOOKAHEAD:
        time = times[index]
        if clock - CLOCK_STEP <= time < due_time:
            due_time = time
        while index < stop and times[index] == time:
            index += 1
        if run_count == 0:
            run_end = index
        run_count += 1
    return due_time, run_end, run_count


@kernel
def interleave_lanes(
    times: Ints, heads: Ints, stops: Ints, awaited: Flags, clock: int, horizon: int, order: Ints
) -> tuple[int, int]:
    """Write the indices that are due by `horizon` to `order`, and advance `heads`.

    Stops when an `awaited` lane has too few readings. Returns the index count and the new clock.
    """
    count = 0
    while True:
        first, first_due, first_end, has_stepped = -1, LATEST, 0, False
        for lane in range(len(heads)):
            due_time, run_end, run_count = _find_due_time(times, heads[lane], stops[lane], clock)
            if run_count < LOOKAHEAD and awaited[lane]:
                return count, clock
            has_stepped |= run_count > 0 and due_time == LATEST
            if due_time < first_due:
                first, first_due, first_end = lane, due_time, run_end
        if has_stepped:  # Reset the clock once the other lanes have reached the step.
            if first_due > clock + CLOCK_STEP:
                clock = EARLIEST
                continue
        elif first < 0 or first_due > horizon:
            return count, clock
        else:
            clock = first_due
        for index in range(heads[first], first_end):
            order[count] = index
            count += 1
        heads[first] = first_end


def warm_merge() -> None:
    empty = np.zeros(0, np.int64)
    interleave_lanes(empty, empty, empty, np.zeros(0, np.bool_), EARLIEST, LATEST, empty)
