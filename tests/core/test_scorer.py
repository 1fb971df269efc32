"""Batching, restarts, pinned references, and changes of channels and settings."""

import json

import msgspec
import numpy as np
import pytest

from monitor.model.errors import InputError
from tests import naive
from tests.core.engine_driver import (
    ASSET,
    ONSET,
    EngineDriver,
    create_fault,
    create_names,
    generate_coupled,
    inject_faults,
)
from tests.process_data import round_trip_state


def generate_eventful(seed):
    table = inject_faults(
        generate_coupled(9000, seed=seed),
        create_fault("drift", start=2000),
        create_fault("swapped", "c2", 2900, partner="c3"),
        create_fault("spike", "c5", 3000),
        create_fault("frozen", "c6", 6000),
        create_fault("offset", "c7", 7200, rows=2000, size=0.6),
    )
    table[4000:4200] *= 0.03
    table[5300:5500, :4] += np.array([3, -3, -3, 3]) * 5
    table[np.random.default_rng(seed).random(table.shape) < 0.002] = np.nan
    return table


@pytest.mark.parametrize("seed", range(4))
def test_results_do_not_depend_on_batches_or_restarts(seed):
    table, random = generate_eventful(seed), np.random.default_rng(seed)
    whole, parts = EngineDriver().push_rows(table), EngineDriver().push_rows(table[:30])
    assert len(whole.events) >= 8
    while parts.row < len(table):
        parts.push_until(table, parts.row + int(random.choice([1, 7, 10, 45, 400])))
        if random.random() < 0.3:
            parts.restart_engine()
    assert parts.events == whole.events
    np.testing.assert_equal(parts.engine.save(ASSET)["scorer"], whole.engine.save(ASSET)["scorer"])


def test_state_stops_growing():
    driver, table = EngineDriver(3600), generate_coupled(40_000)
    before = round_trip_state(driver.push_until(table, 20_000).engine.save(ASSET))[1]
    assert round_trip_state(driver.push_until(table).engine.save(ASSET))[1] < 1.05 * before


def test_e_scores_are_exported_as_defined_while_a_channel_is_faulty():
    table = inject_faults(generate_coupled(ONSET + 500), create_fault("unplugged"))
    driver = EngineDriver().push_rows(table)
    assert driver.events
    expected = naive.compute_e_scores(table[-2520:-120], table[-120:], 3)
    np.testing.assert_allclose(driver.snapshot.e_score, expected, atol=1e-9)


def test_a_pinned_reference_arms_alerts_from_the_first_row_and_stays_fixed():
    table = inject_faults(generate_coupled(8000), create_fault("offset", rows=9000))
    [alert] = EngineDriver().pin_reference(table[:ONSET]).push_until(table).alerts
    assert (alert.channel, alert.resolution) == ("c0", None)
    assert alert.fired < ONSET + 60


def test_a_reference_that_is_too_short_is_refused():
    with pytest.raises(InputError, match=r"has 100 rows .* give 360 or more"):
        EngineDriver().pin_reference(generate_coupled(100))


def test_a_new_channel_is_learned_while_the_others_keep_their_history():
    faults = create_fault("offset", "c1", ONSET + 200), create_fault("offset", "c6", 6200)
    table = inject_faults(generate_coupled(7000), *faults)
    driver = EngineDriver().push_rows(table[:ONSET, :6]).push_rows(table[ONSET:])
    assert [alert.channel for alert in driver.alerts] == ["c1", "c6"]


def test_a_channel_that_a_reload_excludes_is_retired_at_once():
    table = inject_faults(generate_coupled(), create_fault("offset"))
    driver = (
        EngineDriver().push_until(table, ONSET + 205).restart_engine(channels={"exclude": ["c0"]})
    )
    assert driver.outcomes == [("c0", "retired")]
    assert driver.push_rows(table[driver.row :, 1:], create_names(8)[1:]).outcomes == [
        ("c0", "retired")
    ]
    assert driver.snapshot.channels == create_names(8)[1:]


@pytest.mark.parametrize("is_pinned", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"e_score": {"k": 2}},
        {"windows": {"reference": 1200}},
        {"windows": {"test": 63, "hop": 7}},
        {"windows": {"hop": 25}},
        {"alerts": {"sensitivity": 0.9}},
    ],
)
def test_a_changed_config_keeps_what_was_learned_and_the_active_alert(settings, is_pinned):
    faults = create_fault("offset"), create_fault("offset", "c1", ONSET + 305)
    table = inject_faults(generate_coupled(), *faults)
    driver = EngineDriver().pin_reference(table[:2800]) if is_pinned else EngineDriver()
    driver.push_until(table, ONSET + 205).restart_engine(**settings).push_until(table)
    assert driver.outcomes == [("c0", "recovered"), ("c1", "recovered")]
    assert driver.alerts[0].resolved >= ONSET + 600
    assert driver.alerts[1].fired < ONSET + 400


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(25))
def test_any_windows_and_any_values_give_finite_events_in_any_batches(seed):
    random = np.random.default_rng(seed)
    lengths = {"test": [3, 20, 50], "reference": [3, 100, 600], "hop": [1, 4, 7, 50]}
    windows = {name: int(random.choice(choices)) for name, choices in lengths.items()}
    table = generate_coupled(1500, int(random.integers(1, 8)), seed=seed)
    for _ in range(12):
        start, columns = random.integers(30, 1500), random.random(table.shape[1]) < 0.4
        rows = table[start : start + random.choice([1, 5, 150])]
        rows[:, columns] = random.choice([np.nan, 0, -9999, 1e18, -1e308, 1e-300])
    whole, parts = EngineDriver(windows=windows).push_rows(table), EngineDriver(windows=windows)
    while parts.row < len(table):
        parts.push_until(table, parts.row + 37)
    assert parts.events == whole.events
    json.dumps(msgspec.to_builtins(whole.events), allow_nan=False)
    assert whole.snapshot.row_count == 1500
    assert len(whole.engine.get_evidence(ASSET, "c0").times) > 0
