"""Invalid readings, flat runs and channel roles."""

import numpy as np
import pytest

from monitor.model.snapshot import Role
from tests.core.engine_driver import (
    ONSET,
    EngineDriver,
    create_fault,
    find_alerts,
    find_outcomes,
    generate_causes,
    generate_coupled,
    inject_faults,
)

ROWS = np.arange(4400)


def generate_with_late_offset(channel="c7"):
    return inject_faults(generate_coupled(), create_fault("offset", channel, 3900, rows=9000))


@pytest.mark.parametrize("start", [0, 200, ONSET])
@pytest.mark.parametrize("value", [-127, -9999, 65535, 3.4e38])
def test_an_error_value_is_identified_at_once_and_hides_no_other_fault(value, start):
    table = generate_with_late_offset("c2")
    table[start:, 0] = value
    error, offset = find_alerts(table)
    assert (error.channel, error.kind, error.resolution) == ("c0", "invalid", None)
    assert error.fired < start + 20
    assert offset.channel == "c2"


@pytest.mark.parametrize("start", [200, ONSET])
def test_an_unlisted_error_value_is_identified(start):
    table = generate_coupled()
    table[start:, 0] = -4242
    [alert] = find_alerts(table)
    assert (alert.channel, alert.event.observed, alert.resolution) == ("c0", -4242, None)


@pytest.mark.parametrize("value", [-9999, -4242])
def test_intermittent_error_values_do_not_hide_an_offset_on_their_channel(value):
    table = generate_with_late_offset("c0")
    table[np.random.default_rng(0).random(len(table)) < 0.01, 0] = value
    assert find_outcomes(table) == [("c0", "superseded"), ("c0", None)]


def test_one_error_value_on_every_channel_raises_one_alert():
    table = generate_coupled()
    table[ONSET:] = 65535
    [alert] = find_alerts(table)
    assert (alert.channel, alert.kind, len(alert.event.channels)) == (None, "invalid", 8)


@pytest.mark.parametrize("bits", [16, 32])
def test_a_negative_number_read_as_unsigned_is_identified(bits):
    table = generate_coupled()
    table[:, 0] = (15 + 10 * generate_causes(4400, 2)[:, 0]).round() % 2**bits
    assert set(find_outcomes(table)) <= {("c0", None), ("c0", "superseded")}
    assert ("c0", None) in find_outcomes(table)


def test_a_change_of_unit_is_identified_on_a_channel_with_no_neighbour():
    table = generate_coupled()
    table[:, 7] = 101_300 + 400 * generate_causes(4400, 1, 7, 0.99)[:, 0]
    table[ONSET:, 7] /= 100
    [alert] = find_alerts(table)
    assert (alert.channel, alert.resolution) == ("c7", None)
    assert "unit" in alert.event.summary


def test_channels_at_zero_alert_while_the_others_stay_monitored():
    table = inject_faults(
        generate_coupled(6000, 6, 1), create_fault("offset", "c5", 5000, rows=9000)
    )
    table[ONSET:, :3] = 0
    assert find_outcomes(table) == [(None, None), ("c5", None)]


def test_an_earlier_flat_line_does_not_raise_the_limit():
    table = generate_coupled()
    table[1500:2500, 0], table[3500:, 0] = table[1500, 0], table[3500, 0]
    first, second = find_alerts(table)
    assert (first.kind, first.resolution, second.kind) == ("frozen", "recovered", "frozen")
    assert second.fired < 3600


def test_a_sensor_that_freezes_near_the_end_of_its_early_range_is_identified():
    table = generate_coupled()
    table[300:, 0] = table[:300, 0].max() - np.ptp(table[:300, 0]) / 100
    assert [(alert.channel, alert.kind) for alert in find_alerts(table)] == [("c0", "frozen")]


def test_fixed_limits_are_armed_from_the_first_row():
    table = generate_coupled(200)
    table[5:, 0], table[20:, 1] = 1000 + table[5:, 0], 7
    limits = {"c0": {"max": 500}, "rig/c1": {"max_flat": "30s"}}
    alerts = find_alerts(table, channels={"limits": limits})
    found = [(alert.channel, alert.kind, alert.fired) for alert in alerts]
    assert found == [("c0", "out_of_limits", 9), ("c1", "frozen", 59)]


AUXILIARY_SIGNALS = {
    Role.STATE: 100.0 * np.where(ROWS < ONSET, ROWS // 400 % 2, ROWS // 3 % 2),
    Role.SETPOINT: np.array([60.0, 62, 58, 61, 64, 90])[ROWS // 750],
    Role.COUNTER: ((ROWS % 1500 < 1200) * (50 + np.sin(ROWS))).cumsum().round(1),
    Role.ANGLE: (230 + ROWS / 20 + 2 * np.random.default_rng(0).normal(size=len(ROWS))) % 360,
}


@pytest.mark.parametrize("role", AUXILIARY_SIGNALS)
def test_an_auxiliary_channel_is_inferred_and_never_flagged(role):
    driver = EngineDriver().push_rows(
        np.column_stack([generate_with_late_offset(), AUXILIARY_SIGNALS[role]])
    )
    assert driver.snapshot.roles.tolist() == [Role.MEASUREMENT] * 8 + [role]
    assert driver.outcomes == [("c7", None)]


@pytest.mark.parametrize("role", ["counter", "angle"])
def test_a_counter_predicts_by_its_rate_and_an_angle_by_its_sine_and_cosine(role):
    cause = generate_causes(4400)[:, 0]
    auxiliary = (10 + cause).cumsum() if role == "counter" else (90 * cause) % 360
    signal = cause if role == "counter" else np.cos(np.radians(auxiliary + 40))
    table = np.column_stack([signal + np.random.default_rng(1).normal(0, 0.05, 4400), auxiliary])
    table[ONSET:, 0] += np.linspace(0, 2, 1400)
    assert find_outcomes(table, channels={"roles": {"c1": role}}) == [("c0", None)]


def test_a_configured_role_overrides_the_inferred_one():
    table = generate_with_late_offset()
    driver = EngineDriver(channels={"roles": {"c7": "setpoint"}}).push_rows(table)
    assert driver.snapshot.roles[7] == Role.SETPOINT
    assert "c7" not in [alert.channel for alert in driver.alerts]


def test_a_daily_counter_is_not_frozen_before_its_role_is_known():
    table, rows = generate_coupled(96 * 6), np.arange(96 * 6) % 96
    yields = np.clip(rows - 24, 0, 48) * (1 + 0.3 * (np.arange(96 * 6) // 96 % 2 - 0.5))
    table[:, 0] = yields * np.where(np.arange(96 * 6) < 96, 2, 1)
    assert find_alerts(table, period=900) == []


@pytest.mark.parametrize("seed", range(4))
def test_the_first_stop_of_one_of_two_running_pumps_raises_no_alert(seed):
    random, demand = np.random.default_rng(seed), 140 + 3 * generate_causes(6000, 1, seed)[:, 0]
    is_on = np.arange(6000) < 4000
    ramp = np.exp(np.minimum(4000 - np.arange(6000), 0) / 4)
    flows = np.array([demand / 2 * ramp, demand * (1 - ramp / 2)])
    speeds = (900 + 4 * flows) * [ramp, np.ones(6000)]
    table = np.column_stack([*flows, *speeds, *(flows**2 / 300), demand, demand**2 / 5000])
    table *= random.normal(1, 0.004, table.shape)
    assert find_alerts(np.column_stack([table, is_on])) == []


def test_a_third_mode_code_is_still_a_state():
    table, rows = generate_coupled(9000), np.arange(9000)
    table[:, 7] = np.where(rows > 7000, 3, 1 + rows // 700 % 2)
    table[:, 0] += np.select([table[:, 7] == 2, table[:, 7] == 3], [1, 4]) * table[:, 0].std()
    assert find_alerts(table) == []


@pytest.mark.parametrize("seed", range(3))
def test_a_sticking_sensor_does_not_recover_while_it_sticks_at_the_end_of_its_range(seed):
    table = generate_coupled(6000, seed=seed)
    healthy = table[:ONSET, 0]
    levels = [healthy.mean(), healthy.max(), healthy.mean() - healthy.std(), healthy.min()]
    table[ONSET:, 0] = np.resize(np.repeat(levels, 100), 3000)
    outcomes = find_outcomes(table, alerts={"detectors": ["frozen"]})
    assert outcomes == [("c0", None)]


def test_duty_and_standby_pumps_raise_no_alert():
    table = generate_coupled(9000)
    is_first = (np.arange(9000) // 1500 % 2 == 0)[:, None]
    noise = np.random.default_rng(0).normal(0, 0.2, (2, 9000, 2))
    pumps = [
        is_on * (table[:, [0, 2]] + pump_noise)
        for is_on, pump_noise in zip((is_first, ~is_first), noise, strict=True)
    ]
    assert find_alerts(np.hstack([table, *pumps])) == []


@pytest.mark.parametrize("method", ["deadband", "interpolation"])
def test_historian_compression_raises_no_alert(method):
    table = generate_coupled(8000, memory=0.99)
    for column in table.T:
        kept, band = [0], 0.5 * column.std()
        for row, value in enumerate(column):
            kept += [row] * bool(abs(value - column[kept[-1]]) > band)
        rows = np.arange(len(column))
        held = column[kept][np.searchsorted(kept, rows, "right") - 1]
        column[:] = held if method == "deadband" else np.interp(rows, kept, column[kept])
    assert find_alerts(table[:7900]) == []


def test_live_values_with_fewer_decimals_than_the_reference_raise_no_alert():
    table = generate_coupled(8000)
    table[:, 0] = 2.976 + 0.002 * (table[:, 0] - table[:, 0].mean()) / table[:, 0].std()
    assert EngineDriver().pin_reference(table[:4000]).push_rows(table[4000:].round(2)).events == []
