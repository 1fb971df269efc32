"""No sequence of readings, restarts and actions raises, or breaks the life cycle of an alert."""

import contextlib

import numpy as np
import pytest

from monitor.config.root import build_config
from monitor.core import engine as engine_module
from monitor.core.engine import Engine
from monitor.model.actions import Accept, MarkFalse, Pin, Recalibrated, Undo, Unpin
from monitor.model.errors import InputError
from tests.chaos.harness import SCORING, build_faulty_plant
from tests.core.engine_driver import ASSET, EngineDriver, create_names, generate_coupled

ROW_COUNT, CHANNEL_COUNT = 7000, 6
SETTINGS = [
    {},
    {"channels": {"exclude": ["*"]}},
    {"channels": {"exclude": ["c[0-4]"]}},
    {"channels": {"roles": {"c0": "counter", "c1": "angle", "c2": "state"}}},
    {"windows": {"test": 20, "reference": 200, "hop": 5}},
    {"alerts": {"detectors": ["e_score"]}},
]


def corrupt_table(table, generator):
    for start in generator.integers(ROW_COUNT, size=10):
        rows = slice(start, start + generator.choice([1, 30, 400, 2000]))
        columns = generator.random(CHANNEL_COUNT) < generator.choice([0.2, 0.5, 1])
        gain, offset = generator.choice([0, 0, 1, -1, 1e6]), generator.choice([0, 4, -9999, np.nan])
        table[rows, columns] = gain * table[rows, columns] + offset
    return table


def apply_operation(driver, generator):
    channel = str(generator.choice(create_names(CHANNEL_COUNT)))
    alert = driver.alerts[-1].event.id if driver.alerts else ""
    operations = [
        lambda: driver.restart_engine(**generator.choice(SETTINGS)),
        driver.restart_engine,
        lambda: driver.apply_action(Accept),
        lambda: driver.apply_action(Accept, channel=channel),
        lambda: driver.apply_action(Recalibrated, channel=channel),
        lambda: driver.apply_action(MarkFalse, alert=alert),
        lambda: driver.apply_action(generator.choice([Undo, Pin, Unpin])),
    ]
    with contextlib.suppress(InputError):  # An action may not apply.
        generator.choice(operations)()


def test_events_do_not_depend_on_the_batch_size():
    """Around row 19,240, a diagnosis depends on what validation learns only later."""

    def find_events(batch_rows):
        engine, batches = Engine(build_config(SCORING)), build_faulty_plant(1).iterate_batches
        return [
            event
            for batch in batches(batch_rows, 19_500)
            for event in engine.process_batch(batch[-1:]).events
        ]

    expected = find_events(19_500)
    assert len(expected) > 20
    assert find_events(170) == expected


@pytest.mark.parametrize("seed", range(8))
def test_each_alert_fires_once_and_resolves_at_most_once(seed):
    generator = np.random.default_rng(seed)
    table = corrupt_table(generate_coupled(ROW_COUNT, CHANNEL_COUNT, seed=seed), generator)
    driver = EngineDriver(period=int(generator.choice([1, 60, 3600])))
    for row in np.unique(generator.integers(100, ROW_COUNT, 20)).tolist():
        driver.push_until(table, row)
        apply_operation(driver, generator)
        active = {alert.event.id for alert in driver.alerts if alert.resolution is None}
        assert {alert.id for alert in driver.snapshot.alerts} == active
        driver.engine.get_evidence(driver.snapshot.asset, "c0")


@pytest.mark.parametrize("seed", range(4))
def test_packing_and_deferred_hops_change_no_event(seed, monkeypatch):
    def run_operations():
        generator = np.random.default_rng(seed)
        table = corrupt_table(generate_coupled(ROW_COUNT, CHANNEL_COUNT, seed=seed), generator)
        driver = EngineDriver()
        for row in np.unique(generator.integers(100, ROW_COUNT, 12)).tolist():
            driver.push_until(table, max(row - 40, driver.row))
            while driver.row < row:
                driver.push_until(table, min(driver.row + 5, row))
            driver.engine.check_silence({ASSET: 4})  # A pause scores the deferred rows.
            apply_operation(driver, generator)
        return driver.events

    expected = run_operations()
    monkeypatch.setattr(engine_module, "MIN_FLEET_ASSETS", 1)
    monkeypatch.setattr(engine_module, "MIN_PAIRING_ASSETS", 1)
    assert run_operations() == expected != []
