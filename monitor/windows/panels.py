"""Reads a panel: eight adjacent channels of a row."""

from monitor.model.arrays import Floats, inlined
from monitor.model.lanes import WIDTH, Lanes, broadcast, insert_lane, load, maximum, minimum

MAX_MAGNITUDE = 1e60  # Values are clipped to this, so that no square overflows.


@inlined
def read_panel(values: Floats, row: int, first: int) -> Lanes:
    """Load eight channels of a row, clipped to MAX_MAGNITUDE; 0 past the last channel."""
    if first + WIDTH <= values.shape[1]:
        lanes = load(values, (row, first))
    else:
        lanes = broadcast(0.0)
        for lane in range(WIDTH):
            if first + lane < values.shape[1]:
                lanes = insert_lane(lanes, values[row, first + lane], lane)
    return maximum(minimum(lanes, broadcast(MAX_MAGNITUDE)), broadcast(-MAX_MAGNITUDE))
