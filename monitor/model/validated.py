"""Validated data: each value with its quality, and an estimate in place of a faulty reading."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from monitor.model.arrays import Codes, Floats, Ints


class Quality(IntEnum):
    GOOD = 0
    ESTIMATED = 1  # The reading is faulty or missing, and the value is the model's.
    BAD = 2  # The same, with no usable estimate.
    UNCHECKED = 3  # The reading was not tested against a model.


QUALITY_NAMES = tuple(quality.name.lower() for quality in Quality)


@dataclass(frozen=True, slots=True)
class ValidatedRows:
    """Tables are [row, channel], and NaN marks a missing value."""

    asset: str
    channels: tuple[str, ...]
    times: Ints
    raw: Floats
    values: Floats
    quality: Codes

    @classmethod
    def from_unscored(cls, asset: str, channels: tuple[str, ...], times: Ints, raw: Floats) -> Self:
        quality = np.where(np.isnan(raw), Quality.BAD, Quality.UNCHECKED).astype(np.uint8)
        return cls(asset, channels, times, raw, raw, quality)
