"""Counter-based random numbers, so that any range of rows can be generated independently."""

import numpy as np

from monitor.model.arrays import Floats, Ints

_SPLITMIX_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))  # SplitMix64's.


def hash_uniform(key: int | Ints, position: Ints) -> Floats:
    """Return values in the open interval (0, 1)."""
    bits = (position + key * 1_000_003_019).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in _SPLITMIX_ROUNDS:
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(multiplier)
    return ((bits >> np.uint64(12)) + 0.5) / 2**52


def hash_normal(key: int, position: Ints) -> Floats:
    radius: Floats = np.sqrt(-2 * np.log(hash_uniform(key, 2 * position)))
    angle: Floats = 2 * np.pi * hash_uniform(key, 2 * position + 1)
    return radius * np.cos(angle)


def compute_smoothstep(progress: Floats) -> Floats:
    """Interpolate from 0 to 1, with zero slope at both ends."""
    clipped = np.clip(progress, 0, 1)
    return clipped * clipped * (3 - 2 * clipped)


def generate_smooth_noise(
    key: int | Ints, rows: Ints, interval: int, ramp: int | None = None
) -> Floats:
    """Move to a new random level in (-1, 1) every `interval` rows, over `ramp` rows."""
    level, offset = np.divmod(rows, interval)
    old, new = hash_uniform(key, level), hash_uniform(key, level + 1)
    return 2 * (old + (new - old) * compute_smoothstep(offset / (ramp or interval))) - 1
