"""The interface of a detector. Limits, diagnosis and alerts are kept outside the detectors."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from monitor.model.arrays import Floats, Ints
from monitor.model.state import Stateful
from monitor.windows.history import RowBlock


class Margin(NamedTuple):
    """How a limit follows from the peak of a statistic on healthy, held-out data."""

    factor: float  # Multiplies the peak.
    tolerance: float  # Added to factor * peak, in the statistic's unit. Reduced for a tiny peak.
    min_share: float = 0.02  # The fraction of `tolerance` that remains at a peak of 0.


class Detector(Stateful, ABC):
    """Scores rows, for a sensor or for the process. Results do not depend on the batching.

    The statistics in `sensors.py` share their predictions, so one kernel scores them together.
    """

    name: ClassVar[str]
    margin: Margin

    @abstractmethod
    def fit_reference(self, reference: RowBlock) -> None:
        """Fit the detector to the healthy rows in `reference`."""

    @abstractmethod
    def score_hops(self, block: RowBlock, ends: Ints) -> Floats:
        """Return scores[hop, channel] of the hops that stop at `ends`; NaN where unknown."""
