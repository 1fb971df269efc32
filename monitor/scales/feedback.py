"""The input to the time scales from diagnosis and from operator actions."""

from dataclasses import dataclass

from monitor.model.arrays import Flags, Floats, Records


@dataclass(frozen=True, slots=True)
class Feedback:
    """Arrays are indexed by column."""

    corrections: Records  # Applied to every read.
    training_corrections: Records  # `corrections`, plus the masks of the active faults.
    is_excluded: Flags  # Faulty or absent, so it is not used as a predictor.
    is_faulty: Flags  # Its model and limits are kept as they were before the fault.
    is_grouped: Flags  # Faulty together. These still predict each other, to show a recovery.
    is_instrument: Flags  # Has the role `measurement`. Only these can be flagged.
    limit_factors: Floats  # [statistic, column]
