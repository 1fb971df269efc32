"""Maps values and times to positions from 0 to 1, and selects the labelled ticks."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from monitor.model.arrays import Floats, Ints
from monitor.model.times import DAY, HOUR, MINUTE, SECOND, to_datetime
from monitor.reports.formatting import UTC_FORMAT, TimeFormat

MAX_VALUE = 1e300  # Keeps the difference of any two values finite.
MAX_LABEL_LENGTH = 7
MAX_TIME_TICKS = 5  # The maximum that fits a phone's width.
MAX_GAP_STEPS = 10
CLOCK_STEPS = [
    *(unit * count for unit in (SECOND, MINUTE) for count in (1, 2, 5, 10, 15, 30)),
    *(HOUR * count for count in (1, 2, 3, 6, 12)),
]


class Tick(NamedTuple):
    position: float
    label: str


@dataclass(frozen=True, slots=True)
class Axis:
    """A piecewise linear map from `knots` to `positions`."""

    knots: Floats
    positions: Floats
    ticks: tuple[Tick, ...] = ()
    note: str = ""

    def to_position(self, values: ArrayLike) -> Floats:
        return np.asarray(np.interp(np.asarray(values, dtype=float), self.knots, self.positions))


def build_linear_axis(low: float, high: float, labels: dict[float, str], note: str = "") -> Axis:
    ticks = tuple(Tick((value - low) / (high - low), label) for value, label in labels.items())
    return Axis(np.array([low, high], dtype=float), np.array([0.0, 1.0]), ticks, note)


def _round_up_step(min_step: float) -> float:
    power = 10.0 ** math.floor(math.log10(min_step))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)


def _list_multiples(step: float, low: float, high: float) -> list[float]:
    return [count * step for count in range(math.ceil(low / step), math.floor(high / step) + 1)]


def build_number_axis(low: float, high: float, max_ticks: int = 5) -> Axis:
    ticks = _list_multiples(_round_up_step((high - low) / max_ticks), low, high)
    if len(ticks) < 2:  # A scale needs two ticks.
        return build_number_axis(low, high, max_ticks + 1)
    labels, note = [f"{tick:.14g}" for tick in ticks], ""
    if any(len(label) > MAX_LABEL_LENGTH for label in labels):
        labels = [f"{tick:.3g}" for tick in ticks]
        if any(
            abs(float(label) - tick) > (high - low) / 1000
            for label, tick in zip(labels, ticks, strict=True)
        ):
            labels = [f"{tick - ticks[0]:+.4g}" for tick in ticks]
            note = f"relative to {ticks[0]:.14g}"
    return build_linear_axis(low, high, dict(zip(ticks, labels, strict=True)), note)


def build_value_axis(*series: Floats, max_ticks: int = 5) -> Axis:
    """Return an axis that contains every finite value, with a margin."""
    values = np.concatenate(series)
    values = values[np.isfinite(values)].clip(-MAX_VALUE, MAX_VALUE)
    if not len(values):
        return build_linear_axis(0, 1, {})
    low, high = float(values.min()), float(values.max())
    size = max(-low, high)
    if high - low <= max(size * 1e-13, 1 / MAX_VALUE):
        margin = size / 100 if size > 1 / MAX_VALUE else 1.0
    else:
        margin = (high - low) * 0.06
    return build_number_axis(low - margin, high + margin, max_ticks)


def _format_tick(time: float, step: float, span: float, time_format: TimeFormat) -> str:
    date = to_datetime(round(time))
    if step >= DAY or (step >= MINUTE and time % DAY == 0):
        return time_format.format_date(round(time), has_year=span > 180 * DAY)
    if step >= MINUTE:
        return f"{date:%H:%M}"
    return f"{date:%H:%M:%S}" if step >= SECOND else f"{date:%M:%S.%f}"[:-3]


def build_time_axis(start: int, stop: int, time_format: TimeFormat = UTC_FORMAT) -> Axis:
    span = max(stop - start, 1000 * MAX_TIME_TICKS)
    min_step = span / MAX_TIME_TICKS
    if min_step < SECOND:
        step = _round_up_step(min_step)
    elif min_step > CLOCK_STEPS[-1]:
        step = DAY * _round_up_step(max(1, min_step / DAY))
    else:
        step = next(step for step in CLOCK_STEPS if step >= min_step)
    labels = {
        value: _format_tick(value, step, span, time_format)
        for value in _list_multiples(step, start, start + span)
    }
    return build_linear_axis(start, start + span, labels, time_format.zone)


def build_row_axis(times: Ints, time_format: TimeFormat = UTC_FORMAT) -> tuple[Axis, Floats]:
    """Return an axis and each row's position. Gaps over MAX_GAP_STEPS steps are removed."""
    steps = np.diff(times)
    max_step = MAX_GAP_STEPS * max(1.0, float(np.median(steps))) if len(steps) else 1.0
    if ((steps >= 0) & (steps <= max_step)).all():
        axis = build_time_axis(int(times[0]), int(times[-1]), time_format)
        return axis, axis.to_position(times)
    positions = np.linspace(0, 1, len(times))
    ticks = tuple(
        Tick(positions[row], time_format.format_short_time(int(times[row])))
        for row in (len(times) * sixths // 6 for sixths in (1, 3, 5))
    )
    knots = np.maximum.accumulate(times).astype(float)
    return Axis(knots, positions, ticks, f"{time_format.zone}, gaps removed"), positions
