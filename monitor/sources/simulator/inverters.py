"""The demo's peer group: solar inverters under the same passing clouds."""

import numpy as np

from monitor.config.peers import PeerSettings
from monitor.model.arrays import Floats
from monitor.sources.noise import generate_smooth_noise, hash_normal

DEMO_PEERS = PeerSettings("solar", "inverter-*", ("ac_power", "dc_power"))
EFFICIENCIES = (1.0, 1.008, 0.93, 0.994, 1.003)  # The third has been 7% low from the start.
TRIPPING_INDEX = 4
FIRST_TRIP_ROW, TRIP_INTERVAL_ROWS, TRIP_ROWS = 2850, 1200, 200
SKY_KEY = 7


class Inverter:
    names = DEMO_PEERS.channels

    def __init__(self, index: int) -> None:
        self.name = f"inverter-{index + 1}"
        self._index = index

    def read(self, start: int, stop: int, faults: object = ()) -> Floats:
        """Return rows `start` to `stop`. Its trips are built in, so `faults` is not used."""
        rows, key = np.arange(start, stop), SKY_KEY + 10 * (self._index + 1)
        light = 0.62 + 0.25 * generate_smooth_noise(SKY_KEY, rows, 90)
        light += 0.1 * generate_smooth_noise(SKY_KEY + 1, rows, 19)
        light *= 1 + 0.015 * generate_smooth_noise(key, rows, 11)
        dc_power = 250 * EFFICIENCIES[self._index] * light + 0.6 * hash_normal(key + 1, rows)
        ac_power = 0.975 * dc_power + 0.6 * hash_normal(key + 2, rows)
        table = np.stack([ac_power, dc_power], axis=1).round(2)
        if self._index == TRIPPING_INDEX:
            age = rows - FIRST_TRIP_ROW
            table[(age >= 0) & (age % TRIP_INTERVAL_ROWS < TRIP_ROWS)] = 0
        return table


def create_inverters() -> dict[str, Inverter]:
    return {inverter.name: inverter for inverter in map(Inverter, range(len(EFFICIENCIES)))}
