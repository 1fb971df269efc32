"""Compiles the kernels, or loads them from the cache, before any real reading waits on them."""

import numpy as np

from monitor.config.peers import PeerSettings
from monitor.config.root import AssetSettings, Config
from monitor.core.engine import Engine
from monitor.model.actions import Pin
from monitor.model.readings import Readings
from monitor.model.times import SECOND

ROW_COUNT, CHANNELS = 2400, ("a", "b", "c", "d", "e", "f")


def warm_kernels(config: Config) -> None:
    """Score a small asset with a fault under each distinct kernel configuration in `config`."""
    random = np.random.default_rng(0)
    table = np.sin(np.arange(ROW_COUNT) / 9)[:, None] + random.normal(
        0, 0.05, (ROW_COUNT, len(CHANNELS))
    )
    table[-300:, 0] *= -1
    table[50:60, 1] = np.nan
    batch = [Readings.from_table("warm-up", CHANNELS, SECOND * np.arange(ROW_COUNT), table)]
    if config.peers:
        peers = PeerSettings("warm-up", "*", CHANNELS[:1])
        Engine(Config(peers=(peers,))).process_batch(batch)
    compiled: list[Config] = []
    for settings in (config, *config.assets.values()):
        if (kernel_settings := _get_kernel_settings(settings)) not in compiled:
            compiled.append(kernel_settings)
            engine = Engine(kernel_settings)
            engine.process_batch(batch)
            engine.finish_input()
            engine.get_snapshot("warm-up")
            engine.get_evidence("warm-up", "a")
            engine.get_worklist("warm-up")
            engine.apply_action(Pin(asset="warm-up"))


def _get_kernel_settings(settings: AssetSettings) -> Config:
    """Return the settings that determine which kernels run."""
    return Config(e_score=settings.e_score, process=settings.process)
