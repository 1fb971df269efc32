"""No false alerts at any sampling period, and detection of faults that develop over weeks."""

import numpy as np
import pytest
from scipy.signal import lfilter

from tests.core.engine_driver import EngineDriver, find_alerts, generate_causes

DAY = 86_400


def generate_plant(days, period, seed=0):
    """Two groups of three channels, with shifts, weekends, weather and fast load changes."""
    time = np.arange(0, days * DAY, period)
    hours = np.arange(0, (days + 1) * DAY, 3600)
    weather = np.interp(time, hours, generate_causes(len(hours), 1, seed, 0.97)[:, 0])
    shift = (time % DAY > 6 * 3600) & (time % DAY < 22 * 3600) & (time // DAY % 7 < 5)
    load = 2 * shift + 0.5 * generate_causes(len(time), 1, seed + 1, np.exp(-period / 300))[:, 0]
    ambient = weather + np.sin(2 * np.pi * time / DAY)
    table = np.column_stack(
        [load, load, load + 0.2 * ambient, ambient, ambient, ambient + 0.3 * load]
    )
    return 50 + table + np.random.default_rng(seed).normal(0, 0.05, table.shape)


@pytest.mark.parametrize(("days", "period"), [(3, 1), (15, 10), (60, 60), (400, 3600)])
def test_shifts_weekends_and_weather_raise_no_alert_at_any_period(days, period):
    assert find_alerts(generate_plant(days, period), period) == []


SLOW_FAULTS = {
    "creeping": lambda x: x + np.linspace(0, 1.5, len(x)),
    "fading": lambda x: 50 + (x - 50) * np.linspace(1, 0.3, len(x)),
    "clipped": lambda x: np.minimum(x, np.median(x)),
    "lagging": lambda x: 50 + lfilter([0.03], [1, -0.97], x - 50),
    "sticking": lambda x: np.round(x / 1.5) * 1.5,
}


@pytest.mark.parametrize("kind", SLOW_FAULTS)
def test_a_fault_of_a_month_raises_one_alert_until_its_repair(kind):
    table, day = generate_plant(90, 600), DAY // 600
    table[50 * day : 80 * day, 3] = SLOW_FAULTS[kind](table[50 * day : 80 * day, 3])
    [alert] = find_alerts(table, 600)
    assert (alert.channel, alert.resolution) == ("c3", "recovered")
    assert 50 * day <= alert.fired < 70 * day
    assert 80 * day <= alert.resolved < 88 * day


@pytest.mark.parametrize("seed", range(4))
def test_a_slow_loss_of_gain_is_identified_on_a_plant_that_stops_every_night(seed):
    random, days = np.random.default_rng(seed), np.arange(48 * 288) / 288
    clouds = np.interp(days, np.arange(0, 49, 0.25), random.uniform(0.4, 1, 196))
    sun = np.maximum(-np.cos(2 * np.pi * days), 0) * clouds
    table = np.outer(sun, [900, 950, 70, 45]) * random.normal(1, 0.01, (len(days), 4))
    table[:, 0] *= 1 - 0.006 * np.maximum(days - 20, 0)
    assert EngineDriver(period=300).push_rows(table).outcomes == [("c0", None)]


def test_a_marginal_shift_is_not_resolved_as_recovered():
    table = generate_plant(150, 3600)
    table[60 * 24 :, 3] += 0.55
    driver = EngineDriver(3600).push_rows(table)
    assert driver.outcomes == [("c3", "new_normal")]
    assert "has not recovered" in driver.events[-1].summary


def test_a_clipped_sensor_does_not_recover_while_its_signal_is_below_the_limit():
    table, day = generate_plant(60, 600), DAY // 600
    cold_spell = np.interp(np.arange(len(table)) / day, [53, 53.5, 56, 56.5], [0, -3, -3, 0])
    table += np.outer(cold_spell, [0, 0, 0.2, 1, 1, 1])
    clipped = np.minimum(table[50 * day :, 3], np.median(table[50 * day : 53 * day, 3]))
    table[50 * day :, 3] = clipped + np.random.default_rng(0).normal(0, 0.01, len(clipped))
    assert [(alert.channel, alert.resolution) for alert in find_alerts(table, 600)] == [
        ("c3", None)
    ]


def test_a_marginal_alert_that_recovers_does_not_disarm_longer_scales():
    table, day = generate_plant(60, 600), DAY // 600
    table[40 * day : 40 * day + 100, 3] += 0.6
    driver = EngineDriver(600).push_until(table, 40 * day)
    horizon = driver.snapshot.horizon_seconds[3]
    driver.push_until(table, 45 * day)
    assert driver.outcomes == [("c3", "recovered")]
    assert driver.alerts[0].event.score < 1.3 * driver.alerts[0].event.threshold
    assert driver.snapshot.horizon_seconds[3] >= horizon


def test_the_horizon_grows_with_the_history():
    table, driver = generate_plant(120, 600), EngineDriver(600)
    horizons = [
        driver.push_until(table, days * 144).snapshot.horizon_seconds[0] for days in (1, 12, 120)
    ]
    assert horizons[0] == 0
    assert DAY / 2 < horizons[1] < 5 * DAY
    assert horizons[2] >= 20 * DAY


def test_all_rows_of_a_long_reference_are_trained_on():
    """Only the first of its 65,000 rows hold the second mode."""
    table = generate_plant(50, 60)
    mode = np.array([3, -2, 2, 0, 0, 0])
    table[5000:9000] += mode
    table[67_000:68_000] += mode
    assert EngineDriver(60).pin_reference(table[:65_000]).push_until(table).events == []
    assert (
        EngineDriver(60).pin_reference(table[15_000:65_000]).push_rows(table[65_000:]).events != []
    )
