"""The statistics that test a channel against its prediction. docs/methods.md has the equations."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from monitor.detectors import formulas as f
from monitor.detectors import terms as t
from monitor.detectors.base import Margin
from monitor.model.detectors import SensorDetectorName


class Family(IntEnum):
    """What a statistic responds to."""

    LEVEL, AMPLITUDE, NOISE, RANGE, STEP, SPIKE = range(6)


@dataclass(frozen=True, slots=True)
class Statistic:
    detector: SensorDetectorName
    formula: int
    window: int
    margin: Margin
    family: Family
    is_two_sided: bool = False


STATISTICS = (
    Statistic("residual", f.RESIDUAL, t.LONG, Margin(1.8, 0.25), Family.LEVEL),
    Statistic("short_residual", f.RESIDUAL, t.SHORT, Margin(4.5, 0.18), Family.LEVEL),
    Statistic("drift", f.BIAS, t.LONG, Margin(1.4, 0.45), Family.LEVEL, is_two_sided=True),
    Statistic("drift", f.BIAS, t.SHORT, Margin(2.4, 0.8), Family.LEVEL, is_two_sided=True),
    Statistic("gain", f.GAIN, t.LONG, Margin(1.0, 0.26), Family.AMPLITUDE),
    Statistic("gain", f.CHANGE_GAIN, t.SHORT, Margin(1.6, 1.0), Family.AMPLITUDE),
    Statistic("attenuation", f.CHANGE_LOSS, t.LONG, Margin(1.0, 0.23), Family.AMPLITUDE),
    Statistic("attenuation", f.SHORTFALL, t.SHORT, Margin(4.1, 0.035), Family.AMPLITUDE),
    Statistic("attenuation", f.LAG, t.LONG, Margin(1.0, 0.085), Family.AMPLITUDE),
    Statistic("attenuation", f.LAG, t.SHORT, Margin(1.9, 0.045), Family.AMPLITUDE),
    Statistic("stiction", f.STICTION, t.LONG, Margin(1.3, 0.13), Family.AMPLITUDE),
    Statistic("coupling", f.OPPOSITION, t.LONG, Margin(1.6, 0.3), Family.AMPLITUDE),
    Statistic("noise", f.NOISE, t.LONG, Margin(1.9, 0.09, min_share=1), Family.NOISE),
    Statistic("noise", f.NOISE, t.SHORT, Margin(2.8, 0.7, min_share=1), Family.NOISE),
    Statistic("stiction", f.REPETITION, t.LONG, Margin(6.0, 0.35, min_share=1), Family.NOISE),
    Statistic("range", f.EXCURSION, t.LONG, Margin(1.0, 0.8, min_share=3), Family.RANGE),
    Statistic("step", f.STEP, t.SHORT, Margin(1.05, 3.8, min_share=1), Family.STEP),
    Statistic("spike", f.SPIKE, t.SHORT, Margin(1.7, 2.3, min_share=1), Family.SPIKE),
)
FAMILIES = np.array([statistic.family for statistic in STATISTICS])
WINDOW_INDEXES = np.array([statistic.window for statistic in STATISTICS])
IS_TWO_SIDED = np.array([statistic.is_two_sided for statistic in STATISTICS])
IS_LEVEL = np.isin(FAMILIES, (Family.LEVEL, Family.SPIKE))  # In units of the channel's `spread`.
IS_RELATIONAL = ~np.isin(FAMILIES, (Family.NOISE, Family.SPIKE))  # Needs a predicted channel.
IS_TRANSIENT = np.isin(FAMILIES, (Family.STEP, Family.SPIKE))
MARGINS = np.array([statistic.margin for statistic in STATISTICS]).T
_FORMULAS = np.array([statistic.formula for statistic in STATISTICS])
IS_AMPLITUDE = FAMILIES == Family.AMPLITUDE
