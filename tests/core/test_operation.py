"""Healthy operation that a model has not seen, beside the faults that resemble it."""

import numpy as np
import pytest

from monitor.config.root import Config
from monitor.core.engine import Engine
from monitor.diagnosis.backcast import is_unchanged
from monitor.sources.simulator import Plant
from tests.core.engine_driver import (
    ASSET,
    ONSET,
    EngineDriver,
    create_fault,
    find_alerts,
    find_outcomes,
    generate_causes,
    generate_coupled,
    inject_faults,
)

DAY_ROWS = 1440  # At a period of 60 s.


def generate_station(is_running, seed=0):
    """Two pumps on one header, from is_running[row, pump]. The last four channels are unrelated.

    Per pump: the run state, current, power and discharge pressure.
    """
    random, row_count = np.random.default_rng(seed), len(is_running)
    load = 1 + 0.1 * generate_causes(row_count, 1, seed + 1)
    header = 1 + (is_running.sum(1, keepdims=True) * load) ** 2
    tables = [
        is_running,
        is_running * (20 * load + random.normal(0, 0.2, is_running.shape)),
        is_running * (10 * load + random.normal(0, 0.1, is_running.shape)),
        np.where(is_running, header, 0.2) + random.normal(0, 0.007, is_running.shape),
    ]
    return np.hstack([*tables, generate_coupled(row_count, 4, seed=seed)])


def create_rotation(row_count, turn_rows):
    return np.arange(row_count)[:, None] // turn_rows % 2 == [0, 1]


@pytest.mark.parametrize("seed", range(3))
def test_two_pumps_that_first_run_together_raise_no_alert(seed):
    is_running = create_rotation(6000, 150)
    for start in range(4000, 4300, 30):
        is_running[start : start + 6] = True
    assert find_alerts(generate_station(is_running, seed)) == []


@pytest.mark.parametrize(("channel_count", "seed"), [(64, 0), (50, 1)])
def test_a_fan_whose_stops_mask_most_channels_raises_no_alert(channel_count, seed):
    plant, engine = Plant(3, channel_count, seed=seed), Engine(Config())
    plant.machines = {"fan-1": plant.machines["fan-1"]}
    batches = plant.iterate_batches(5000, 32_000)
    assert [event for batch in batches for event in engine.process_batch(batch).events] == []


def test_a_fault_that_begins_in_a_new_state_is_identified_after_it():
    is_running = create_rotation(6000, 150)
    is_running[4000:4030] = True
    table = generate_station(is_running)
    table[4000:, 8] += 2 * table[:4000, 8].std()
    assert find_outcomes(table) == [("c8", None)]


def test_a_fault_is_identified_on_a_machine_that_runs_far_outside_its_pinned_reference():
    table = generate_coupled(6000)
    deviations = table.std(0)
    table[3000:, ::2] += np.minimum(np.arange(3000)[:, None] / 100, 8) * deviations[::2]
    table[5000:, 0] += 10 * deviations[0]
    driver = EngineDriver().pin_reference(table[:3000]).push_until(table)
    assert driver.outcomes == [("c0", None)]


def test_a_standby_pressure_that_rises_tenfold_at_its_first_turn_is_no_change_of_unit():
    table = generate_station(create_rotation(6000, 3000))
    assert find_alerts(np.delete(table, [2, 3, 4, 5], axis=1)) == []


def test_the_brief_runs_of_a_standby_pump_are_valid():
    is_running = np.tile([True, False], (5000, 1))
    for start in range(100, 5000, 90):
        is_running[start : start + 3] = False, True
    table = generate_station(is_running)
    driver = EngineDriver().push_rows(table[:-35])
    assert driver.alerts == []
    assert np.isfinite(driver.snapshot.expected[7])


@pytest.mark.parametrize("kind", ["offset", "gain", "drift", "swapped", None])
def test_only_a_healthy_channel_is_unchanged_when_two_predictors_diverge(kind):
    """c0 follows c3 and c4. Before ONSET, so do c1 and c2, which have less noise."""
    causes = generate_causes(ONSET + 400, 2)
    other = np.where(np.arange(len(causes)) < ONSET, *causes.T) if not kind else causes[:, 0]
    table = np.column_stack([causes[:, 0], other, other, causes[:, [0, 0, 1, 1]]])
    table += np.random.default_rng(0).normal(0, [0.01, 0.01, 0.01, *[0.1] * 4], table.shape)
    if kind:
        table = inject_faults(
            table, create_fault(kind, partner="c5" if kind == "swapped" else None)
        )
    driver = EngineDriver(alerts={"sensors": False}).push_rows(table)
    context = driver.engine._assets[ASSET].scorer._pipeline.sensors.get_context(0)
    assert is_unchanged(context, 0, ONSET) == (kind is None)


def add_calibrations(table, starts, row_count=10):
    mean, deviation = table[:, 0].mean(), table[:, 0].std()
    for start in starts:
        levels = np.repeat([-4, 6], row_count)
        table[start : start + 2 * row_count, 0] = mean + deviation * levels
        table[start : start + 2 * row_count, 0] += np.linspace(0, 0.1, 2 * row_count) ** 2
    return table


def test_a_daily_calibration_raises_two_alerts_across_a_restart():
    table = add_calibrations(generate_coupled(12 * DAY_ROWS), range(900, 12 * DAY_ROWS, DAY_ROWS))
    driver = EngineDriver(60).push_until(table, 3 * DAY_ROWS).restart_engine().push_until(table)
    assert driver.outcomes == [("c0", "recovered")] * 2


def test_a_daily_check_of_zero_and_span_far_outside_the_range_stops_alerting():
    day_rows = 6 * DAY_ROWS
    table = generate_coupled(6 * day_rows)
    for start in range(3000, len(table), day_rows):
        table[start : start + 30, 0], table[start + 100 : start + 130, 0] = 0, 900
    alerts = find_alerts(table, 10)
    assert {alert.fired // day_rows for alert in alerts} == {0, 1}


def test_a_configured_limit_alerts_each_day():
    table = add_calibrations(generate_coupled(5 * DAY_ROWS), range(900, 5 * DAY_ROWS, DAY_ROWS))
    limits = {"c0": {"max": float(table[:, 0].max() - 1)}}
    alerts = find_alerts(table, 60, channels={"limits": limits}, alerts={"detectors": ["limits"]})
    assert {alert.fired // DAY_ROWS for alert in alerts} == set(range(5))


def test_a_calibration_that_does_not_end_alerts():
    table = add_calibrations(generate_coupled(6 * DAY_ROWS), range(900, 5 * DAY_ROWS, DAY_ROWS))
    onset = 900 + 5 * DAY_ROWS
    table[onset:, 0] += 4 * table[:, 0].std()
    *_, alert = alerts = find_alerts(table, 60)
    assert (len(alerts), alert.channel, alert.resolution) == (3, "c0", None)
    assert alert.fired < onset + 300


def test_a_deviation_that_recurs_at_other_times_of_day_alerts_each_time():
    starts = range(900, 8 * DAY_ROWS, DAY_ROWS + 200)
    table = add_calibrations(generate_coupled(8 * DAY_ROWS), starts)
    fired = np.array([alert.fired for alert in find_alerts(table, 60)])
    assert all(((start <= fired) & (fired < start + 60)).any() for start in starts)


def generate_rooms(seed):
    """Temperatures. c0 follows c1 closely, and the other rooms less so."""
    weather, wing = generate_causes(2600, 2, seed, 0.9).T
    table = weather[:, None] + 0.3 * np.outer(wing, [1, 1, 0, 0, 0])
    return (
        20 + table + np.random.default_rng(seed).normal(0, [0.05, 0.05, 0.2, 0.2, 0.2], table.shape)
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_slow_deviation_from_one_untested_predictor_alone_raises_no_alert(seed):
    table = generate_rooms(seed)
    table[1800:, 1] += np.linspace(0, 1, 800)
    assert find_alerts(table, 3600, channels={"roles": {"c1": "setpoint"}}) == []


@pytest.mark.parametrize("channel", [0, 1])
def test_a_slow_drift_of_one_of_two_redundant_sensors_is_identified(channel):
    for seed in range(6):
        table = generate_rooms(seed)
        table[1800:, channel] += np.linspace(0, 2, 800)
        assert find_outcomes(table, 600) == [(f"c{channel}", None)]


def test_an_ambiguous_isolation_waits_for_a_window_and_then_names_both_channels():
    table = generate_rooms(3)[:, :2]
    table[1800:, 0] += np.linspace(0, 0.6, 800)
    driver = EngineDriver().push_rows(table[:1800])
    while not (driver.push_rows(table[driver.row :][:10]).snapshot.peak_ratio > 1).any():
        assert driver.row < len(table)
    exceeded_row = driver.row
    [alert] = driver.push_until(table).alerts
    other = "c1" if alert.channel == "c0" else "c0"
    assert alert.fired >= exceeded_row + 120
    assert alert.event.summary.endswith(f"If it is in order, check {other}")
