"""Operating conditions: the latent variables that drive all of a machine's signals."""

from dataclasses import dataclass

import numpy as np

from monitor.model.arrays import Floats, Ints
from monitor.sources.noise import compute_smoothstep, generate_smooth_noise, hash_uniform

SHIFT_ROWS = 640  # Each shift has one break: idling and shutdown alternate.
RAMP_ROWS = 25
THERMAL_ROWS = 12


@dataclass(frozen=True, slots=True)
class OperatingConditions:
    """Tables that broadcast to [row, section]. The sections of a machine share its load."""

    speed: Floats  # 0 at rest, about 0.35 idling, up to 1.
    heat: Floats  # Follows the power with a lag.
    valve: Floats  # From -1 to 1, as are `supply` and `ambient`.
    supply: Floats
    ambient: Floats


def generate_conditions(key: int, start: int, stop: int, sections: int) -> OperatingConditions:
    memory = 6 * THERMAL_ROWS
    speed = _generate_speed(key, np.arange(start - memory, stop))
    decay = np.exp(-np.arange(memory + 1) / THERMAL_ROWS)
    heat = np.convolve(speed**2, decay / decay.sum(), "valid")
    rows, keys = np.arange(start, stop)[:, None], key + 8 + 4 * np.arange(sections)
    return OperatingConditions(
        speed=speed[memory:, None],
        heat=heat[:, None],
        valve=0.7 * generate_smooth_noise(keys, rows, 47, 20)
        + 0.3 * generate_smooth_noise(keys + 1, rows, 13),
        supply=0.7 * generate_smooth_noise(keys + 2, rows, 37)
        + 0.3 * generate_smooth_noise(keys + 3, rows, 11),
        ambient=generate_smooth_noise(key, rows, 170),
    )


def _generate_speed(key: int, rows: Ints) -> Floats:
    load = (
        0.75
        + 0.17 * generate_smooth_noise(key + 1, rows, 70, 18)
        + 0.07 * generate_smooth_noise(key + 2, rows, 17)
    )
    shift, offset = np.divmod(rows, SHIFT_ROWS)
    break_start, break_rows = (
        100 + 350 * hash_uniform(key + 3, shift),
        50 + 40 * hash_uniform(key + 4, shift),
    )
    break_weight = compute_smoothstep((offset - break_start) / RAMP_ROWS) - compute_smoothstep(
        (offset - break_start - break_rows) / RAMP_ROWS
    )
    return load + break_weight * (np.where(shift % 2, 0.35, 0.0) - load)
