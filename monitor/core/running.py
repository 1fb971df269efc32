"""Leaves out the rows in which the machine is not running."""

import numpy as np

from monitor.config.scoring import RunningCondition
from monitor.model.readings import Cell, Rows
from monitor.model.state import Stateful
from monitor.windows.history import RowBlock


class RunningGate(Stateful):
    SAVED = ("running",)

    def __init__(self, condition: RunningCondition | None) -> None:
        self.condition = condition
        self.running = True

    def filter_rows(self, rows: Rows) -> RowBlock:
        block, condition = RowBlock.from_rows(rows), self.condition
        if condition is None or condition.channel not in rows.channels:
            self.running = True
            return block
        column = rows.channels.index(condition.channel)
        values, cells = rows.values[:, column], rows.cells[:, column]
        above = -np.inf if condition.above is None else condition.above
        below = np.inf if condition.below is None else condition.below
        # A silent `condition.channel` counts as running; a missing cell keeps the previous state.
        states = np.append(
            self.running, (above < values) & (values < below) | (cells == Cell.SILENT)
        )
        is_known = np.append(True, cells != Cell.MISSING)
        running = states[np.maximum.accumulate(np.arange(len(is_known)) * is_known)]
        self.running = bool(running[-1])
        block.joined[:] &= running[:-1]
        return block[running[1:]]
