import numpy as np
import pytest

from monitor.sources.faults import FAULT_KINDS, Baseline, Fault, inject_fault
from monitor.sources.simulator import DEMO_HEALTHY_ROWS, Plant, create_demo_plant


def test_batches_of_any_size_give_the_same_readings():
    whole, plant = create_demo_plant().read_batch(4000), create_demo_plant()
    batches = [plant.read_batch(1), *plant.iterate_batches(333, total=4000)]
    for asset, readings in enumerate(whole):
        for field in ("channel", "time", "value"):
            parts = [getattr(batch[asset], field) for batch in batches]
            assert np.array_equal(np.concatenate(parts), getattr(readings, field))


def test_seeds_and_assets_differ():
    first, second = Plant(5).read_batch(100), Plant(5, seed=1).read_batch(100)
    assert len({readings.value.tobytes() for readings in first + second}) == 10


@pytest.mark.parametrize("channels", [1, 10, 64])
def test_any_number_of_assets_and_channels(channels):
    batch = Plant(9, channels).read_batch(5)
    assert len({readings.asset for readings in batch}) == 9
    assert {(len(set(readings.names)), len(readings)) for readings in batch} == {
        (channels, 5 * channels)
    }


def test_machines_stop_idle_and_run_and_their_sensors_are_correlated():
    plant = Plant()
    for asset in plant.machines:
        table = plant.read_table(asset, 0, 1500)
        speed = table[:, 0] / table[:, 0].max()
        assert np.all(np.histogram(speed, [-1, 0.02, 0.3, 0.42, 0.6, 1])[0][::2] > 20)
        assert np.median(np.sort(np.abs(np.corrcoef(table.T)))[:, -2]) > 0.9


def test_the_demo_starts_healthy_and_then_cycles_through_every_fault():
    plant = create_demo_plant()
    for start, kinds in [(0, set()), (10**9, set(FAULT_KINDS))]:
        stop = start + (5000 if start else DEMO_HEALTHY_ROWS)
        assert {
            fault.kind for asset in plant.machines for fault in plant.faults(asset, start, stop)
        } == kinds


SHAPES = {
    "frozen": lambda actual, expected: np.ptp(actual) == 0,
    "unplugged": lambda actual, expected: (
        abs(np.corrcoef(actual, expected)[0, 1]) < 0.2 < actual.std() < 0.4
    ),
    "swapped": lambda actual, expected: (
        abs(np.corrcoef(actual, expected)[0, 1]) < 0.2 < 0.9 < actual.std() < 1.1
    ),
    "inverted": lambda actual, expected: np.allclose(actual, -expected),
    "noisy": lambda actual, expected: 0.6 < (actual - expected).std() < 0.8,
    "offset": lambda actual, expected: np.allclose(actual, expected + 1.5),
    "gain": lambda actual, expected: np.allclose(actual, 2 * expected),
    "drift": lambda actual, expected: np.allclose(
        actual - expected, np.linspace(0, 3, 600), atol=0.01
    ),
    "spike": lambda actual, expected: np.allclose(actual - expected, [8] + [0] * 599),
}


@pytest.mark.parametrize("kind", FAULT_KINDS)
def test_a_fault_has_its_shape_and_changes_no_other_values(kind):
    healthy = np.random.default_rng(0).normal([5, 900, 0], [2, 40, 1], (2000, 3))
    fault = Fault(kind, "a", 1000, partner="b" if kind == "swapped" else None)
    table, baseline = healthy.copy(), Baseline.from_healthy_rows(healthy[:1000])
    inject_fault(fault, ("a", "b", "c"), table, baseline)
    actual, expected = (
        (x[1000:1600, 0] - baseline.mean[0]) / baseline.spread[0] for x in (table, healthy)
    )
    assert SHAPES[kind](actual, expected)
    rows, columns = np.nonzero(table != healthy)
    assert (rows.min(), rows.max() + 1) == (fault.start, fault.stop)
    assert set(columns) == set(range(len(fault.faulty_channels)))


def test_a_fault_leaves_missing_values_missing():
    table = np.array([[1], [3], [np.nan], [7], [np.nan], [9]])
    inject_fault(Fault("frozen", "a", 3), ("a",), table, Baseline.from_healthy_rows(table[:3]))
    assert np.array_equal(table[3:, 0], [3, np.nan, 3], equal_nan=True)
