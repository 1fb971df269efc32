"""Each statistic responds to its own kind of fault, and healthy data stays under its limit."""

import numpy as np
import pytest
from scipy.signal import lfilter

from monitor.config.root import build_config
from monitor.core.engine import Engine
from monitor.detectors.sensors import STATISTICS
from monitor.model.readings import Readings
from monitor.model.times import SECOND
from tests.core.engine_driver import create_names, generate_coupled

ONSET, ROW_COUNT = 4000, 4300
NOISE = np.random.default_rng(0).normal(size=ROW_COUNT - ONSET)
# Each takes the standardized signal. The set covers every detector that has a statistic.
FAULTS = {
    "residual": lambda z: z + 1,
    "short_residual": lambda z: z + 2,
    "drift": lambda z: z - 1.5,
    "gain": lambda z: 2 * z,
    "attenuation": lambda z: z / 3,
    "stiction": lambda z: lfilter([0.02], [1, -0.98], z),
    "noise": lambda z: z + 1.5 * NOISE,
    "coupling": lambda z: -z,
    "range": lambda z: z + 9,
    "step": lambda z: z + 4,
    "spike": lambda z: z + 9 * (np.arange(len(z)) == 50),
}


def compute_ratios(table):
    """Return each detector's ratios[hop, channel], with no alert to change the models."""
    engine = Engine(build_config({"alerts": {"sensors": False}}), trace=True)
    times = np.arange(len(table)) * SECOND
    readings = Readings.from_table("rig", create_names(table.shape[1]), times, table)
    traces = engine.process_batch([readings]).traces
    return {name: np.vstack([trace.ratios[name] for trace in traces]) for name in traces[0].ratios}


@pytest.mark.parametrize("detector", sorted({statistic.detector for statistic in STATISTICS}))
def test_a_detector_passes_its_limit_on_its_fault_and_only_from_then(detector):
    table = generate_coupled(ROW_COUNT)
    mean, deviation = table[:ONSET, 0].mean(), table[:ONSET, 0].std()
    table[ONSET:, 0] = mean + deviation * FAULTS[detector]((table[ONSET:, 0] - mean) / deviation)
    ratios = compute_ratios(table)[detector]
    assert np.nanmax(ratios[: ONSET // 10]) < 1 < ratios[ONSET // 10 :, 0].max()


def test_no_limit_is_exceeded_in_100_000_rows_of_heavy_tailed_noise():
    table = generate_coupled(100_000)
    table += 0.05 * table.std(0) * np.random.default_rng(0).standard_t(5, table.shape)
    ratios = compute_ratios(table)
    assert all(np.isfinite(ratios[name][-1]).all() for name in FAULTS)
    assert max(np.nanmax(ratios[name]) for name in FAULTS) < 1
