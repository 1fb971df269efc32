"""A sudden fault raises one alert on the faulty sensor, and healthy operation raises none."""

import numpy as np
import pytest

from monitor.model.snapshot import Coverage
from monitor.sources.faults import FAULT_KINDS, Fault
from monitor.sources.simulator import Plant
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

REPAIR = ONSET + 600
DURING = slice(ONSET, REPAIR)


@pytest.mark.parametrize(("channels", "causes"), [(1, 1), (3, 1), (8, 2), (200, 20)])
def test_healthy_signals_raise_no_alert(channels, causes):
    assert find_alerts(generate_coupled(8000, channels, causes)) == []


def test_load_changes_idling_and_stops_raise_no_alert():
    plant = Plant(seed=3)
    assert [find_alerts(plant.read_table(name, 0, 8000)) for name in plant.machines] == [[]] * 4


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", sorted({*FAULT_KINDS} - {"swapped", "spike"}))
def test_a_fault_raises_one_alert_on_its_sensor_for_as_long_as_it_lasts(kind, seed):
    [alert] = find_alerts(inject_faults(generate_coupled(seed=seed), create_fault(kind)))
    assert alert.channel == "c0"
    assert alert.kind in ("deviates", {"unplugged": "decoupled"}.get(kind, kind))
    assert ONSET <= alert.fired < ONSET + (300 if kind == "drift" else 120)
    assert REPAIR <= alert.resolved < REPAIR + 300
    assert alert.resolution == "recovered"


@pytest.mark.parametrize("kind", ["offset", "gain", "inverted", "noisy", "unplugged", "drift"])
def test_the_current_diagnosis_converges_to_the_injected_kind(kind):
    driver = EngineDriver().push_rows(
        inject_faults(generate_coupled(ONSET + 500), create_fault(kind))
    )
    [diagnosis] = driver.snapshot.diagnoses.values()
    assert diagnosis.kind == {"unplugged": "decoupled"}.get(kind, kind)


def test_a_fault_on_a_wide_asset_is_identified():
    table = inject_faults(generate_coupled(channels=150, causes=15), create_fault("offset", "c77"))
    assert find_outcomes(table) == [("c77", "recovered")]


@pytest.mark.parametrize("size", [20, 1e30, 1e308])
def test_a_spike_is_reported_with_its_value_and_hides_no_later_fault(size):
    table = inject_faults(generate_coupled(), create_fault("offset", start=ONSET + 700))
    table[ONSET, 0] += size
    spike, offset = find_alerts(table)
    assert (spike.channel, spike.kind, spike.event.severity) == ("c0", "spike", "info")
    assert spike.event.observed == pytest.approx(min(table[ONSET, 0], 1e60), rel=1e-5)
    assert (offset.channel, offset.event.severity) == ("c0", "warning")


def test_a_more_severe_condition_supersedes_an_active_alert():
    table = inject_faults(generate_coupled(), create_fault("offset", start=ONSET + 70, rows=9000))
    table[ONSET, 0] += 20
    assert find_outcomes(table) == [("c0", "superseded"), ("c0", None)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("wiring", ["rescaled", "raw", "raw twins"])
def test_a_swap_flags_both_channels(wiring, seed):
    table, other = generate_coupled(seed=seed), 2 if wiring == "raw twins" else 1
    if wiring == "rescaled":
        table = inject_faults(table, create_fault("swapped", partner="c1"))
    else:
        table[DURING, [0, other]] = table[DURING, [other, 0]]
    alerts = [alert for alert in find_alerts(table) if alert.resolution != "superseded"]
    assert sorted(alert.channel for alert in alerts) == ["c0", f"c{other}"]
    assert all(REPAIR <= alert.resolved < REPAIR + 300 for alert in alerts)


@pytest.mark.parametrize("seed", [1, 3, 4, 7])
def test_swapped_correlated_channels_are_flagged_and_resolve_together(seed):
    swap = Fault("swapped", "flow", ONSET, partner="pressure")
    plant = Plant(1, seed=seed, faults={"pump-1": [swap]})
    names = plant.machines["pump-1"].names
    alerts = find_alerts(plant.read_table("pump-1", 0, swap.stop + 500))
    expected = {f"c{names.index(name)}" for name in swap.faulty_channels}
    assert sorted(alert.channel for alert in alerts) == sorted(expected)
    assert alerts[0].resolved == alerts[1].resolved >= swap.stop


def test_a_known_stop_at_the_onset_does_not_make_a_fault_normal():
    swap = Fault("swapped", "flow", ONSET, partner="pressure")
    plant = Plant(1, seed=2, faults={"pump-1": [swap]})
    table, names = plant.read_table("pump-1", 0, swap.stop), plant.machines["pump-1"].names
    assert table[ONSET + 20, names.index("speed")] < 50
    outcomes = EngineDriver().push_rows(table, names).outcomes
    assert ("pressure", None) in outcomes
    assert {channel for channel, _ in outcomes} <= set(swap.faulty_channels)


def test_a_swap_partner_is_flagged_although_its_predictor_is_excluded():
    swap = Fault("swapped", "tank_level", ONSET, partner="valve_position")
    plant = Plant(1, seed=5, faults={"pump-1": [swap]})
    driver = EngineDriver().push_rows(
        plant.read_table("pump-1", 0, swap.stop), plant.machines["pump-1"].names
    )
    assert sorted(alert.channel for alert in driver.alerts) == ["tank_level", "valve_position"]
    assert {diagnosis.kind for diagnosis in driver.snapshot.diagnoses.values()} == {"swapped"}


@pytest.mark.parametrize("seed", range(4))
def test_noise_on_a_main_predictor_at_a_load_step_is_not_an_asset_alert(seed):
    random = np.random.default_rng(seed)
    load = np.repeat(random.integers(0, 2, 110), 40) * 6 + generate_causes(4400, 1, seed)[:, 0] / 3
    table = 50 + load[:, None] + random.normal(0, 1, (4400, 6)) * [0.001, 0.001, *[0.05] * 4]
    onset = ONSET + int(np.abs(np.diff(load[ONSET:])).argmax())
    alerts = find_alerts(inject_faults(table, create_fault("noisy", start=onset - 3)))
    assert [alert.channel for alert in alerts] == ["c0"]


def test_a_sensor_that_sticks_only_briefly_is_identified():
    table = generate_coupled(memory=0.7)
    for row in range(ONSET, REPAIR):
        if abs(table[row, 0] - table[row - 1, 0]) < 0.5 * table[:ONSET, 0].std():
            table[row, 0] = table[row - 1, 0]
    [alert] = find_alerts(table)
    assert (alert.channel, alert.event.detector, alert.resolution) == (
        "c0",
        "stiction",
        "recovered",
    )
    assert alert.resolved >= REPAIR


def test_a_fault_just_after_nulls_on_every_channel_is_identified():
    table = inject_faults(generate_coupled(9000), create_fault("offset", start=8300, size=1))
    table[8000:8100] = np.nan
    assert [alert.channel for alert in find_alerts(table)] == [None, "c0"]


def test_the_refills_of_a_tank_with_no_neighbour_raise_at_most_one_alert():
    table = generate_coupled(14_000)
    table[:, 7] = (
        100 - np.arange(14_000) / 30 % 90 + np.random.default_rng(0).normal(0, 0.05, 14_000)
    )
    assert len(find_alerts(table, 60)) <= 1


def test_repeated_noise_on_a_channel_with_no_neighbour_alerts_each_time():
    table = generate_coupled(12_000)
    table[:, 7] = generate_causes(12_000, 1, 9, memory=0.99)[:, 0]
    faults = [create_fault("noisy", "c7", start, rows=300) for start in (4000, 9000)]
    assert find_outcomes(inject_faults(table, *faults)) == [("c7", "recovered")] * 2


def test_a_fault_on_an_unarmed_channel_is_not_attributed_to_its_dependent():
    plant = Plant(1, faults={"pump-1": [Fault("offset", "speed", 1500, size=2)]})
    speed = f"c{plant.machines['pump-1'].names.index('speed')}"
    windows = {"test": 40, "reference": 800, "hop": 10}
    alerts = find_alerts(plant.read_table("pump-1", 0, 2000), windows=windows)
    assert [alert.channel for alert in alerts] == [speed]


def test_two_channels_that_exchange_their_ranges_are_classified_as_swapped():
    table = generate_coupled() + np.array([0, 500, 0, 0, 0, 0, 0, 0])
    table[DURING, :2] = table[DURING, 1::-1]
    assert [alert.kind for alert in find_alerts(table)] == ["swapped", "swapped"]


def test_the_alert_reports_observed_and_expected_values_and_changed_correlations():
    healthy = generate_coupled()
    table = inject_faults(healthy, create_fault("inverted"))
    [alert] = find_alerts(table)
    event = alert.event
    row = ONSET + np.abs(table[ONSET : alert.fired + 1, 0] - event.observed).argmin()
    assert event.observed == pytest.approx(table[row, 0], abs=1e-3)
    assert event.expected == pytest.approx(healthy[row, 0], abs=0.5 * healthy[:, 0].std())
    assert event.score > event.threshold
    assert 0 <= event.e_score <= 0.75
    assert event.grubbs_outliers >= 0
    assert {other.channel for other in event.neighbours} == {"c2", "c4", "c6"}
    assert all(other.reference > 0.95 > other.test for other in event.neighbours)


def test_the_e_score_and_grubbs_alone_identify_a_swap_and_a_spike():
    faults = create_fault("swapped", partner="c1"), create_fault("spike", "c5", ONSET - 600)
    table = inject_faults(generate_coupled(), *faults, create_fault("offset", "c6", REPAIR + 400))
    alerts = find_alerts(table, alerts={"detectors": ["e_score", "grubbs"]})
    found = sorted(
        (alert.channel, alert.event.detector) for alert in alerts if alert.fired < REPAIR
    )
    assert found == [("c0", "e_score"), ("c1", "e_score"), ("c5", "grubbs")]
    assert {alert.event.detector for alert in alerts} == {"e_score", "grubbs"}


def test_active_faults_stay_active_and_do_not_hide_the_next():
    first = create_fault("offset", rows=30_000, size=2)
    second = create_fault("frozen", "c2", ONSET + 500, rows=30_000)
    table = inject_faults(generate_coupled(30_000), first, second)
    assert find_outcomes(table) == [("c0", None), ("c2", None)]


def test_an_intermittent_fault_merges_into_one_alert():
    bursts = [create_fault("offset", start=ONSET + 200 * n, rows=30, size=2) for n in range(8)]
    alerts = find_alerts(inject_faults(generate_coupled(5400), *bursts))
    assert [alert.channel for alert in alerts] in (["c0"], ["c0", "c0"])
    assert alerts[-1].resolved > bursts[-1].stop


def test_a_mode_raises_one_asset_alert_and_its_recurrence_none():
    table = generate_coupled(20_000)
    shift = np.array([6, -3, 3, 3, -3]) * table[:, :5].std(0)
    for start in range(ONSET, 20_000, 4000):
        table[start : start + 600, :5] += shift
    [alert] = find_alerts(table)
    assert (alert.channel, alert.kind, alert.resolution) == (None, "process", "recovered")
    assert alert.resolved >= REPAIR
    shares = [contribution.share for contribution in alert.event.channels]
    assert len(shares) >= 3
    assert shares == sorted(shares, reverse=True)


@pytest.mark.parametrize("seed", range(3))
def test_three_channels_that_ramp_together_raise_one_asset_alert(seed):
    table = generate_coupled(seed=seed)
    ramp = np.interp(np.arange(len(table)), [ONSET, ONSET + 4, REPAIR, REPAIR + 4], [0, 1, 1, 0])
    table[:, [0, 2, 4]] += np.outer(ramp, [15, -6, 4]) * table[:, [0, 2, 4]].std(0)
    assert [alert.channel for alert in find_alerts(table)] == [None]


def test_a_setpoint_that_keeps_taking_new_values_explains_no_fault():
    table = inject_faults(generate_coupled(), create_fault("offset", size=1))
    table[:, 7] = (np.arange(len(table)) + 5) // 150 * 1.7 % 11
    outcomes = EngineDriver(channels={"roles": {"c7": "setpoint"}}).push_rows(table).outcomes
    assert outcomes == [("c0", "recovered")]


def test_a_coarse_measurement_with_few_values_is_monitored():
    table = generate_coupled()
    table[:, 0] = 3 + 0.01 * np.round((table[:, 0] - table[:, 0].mean()) / table[:, 0].std())
    assert len(np.unique(table[:, 0])) <= 8
    table[DURING, 0] = 6 - table[DURING, 0]
    assert find_outcomes(table) == [("c0", "recovered")]


def test_one_sensor_that_fails_repeatedly_is_not_a_mode():
    faults = [create_fault("offset", start=start, rows=300) for start in range(ONSET, 20_000, 4000)]
    table = inject_faults(generate_coupled(21_000), *faults)
    assert find_outcomes(table) == [("c0", "recovered")] * len(faults)


def test_a_sensor_fault_is_identified_while_an_asset_alert_is_active():
    fault = create_fault("offset", "c10", ONSET + 900, size=2)
    table = inject_faults(generate_coupled(5000, 12), fault)
    table[ONSET:, :5] += np.array([6, -3, 3, 3, -3]) * table[:, :5].std(0)
    assert [alert.channel for alert in find_alerts(table)] == [None, "c10"]


@pytest.mark.parametrize("ramp_rows", [1, 30])
def test_a_first_stop_is_a_state_and_does_not_reduce_sensitivity(ramp_rows):
    table = inject_faults(generate_coupled(10_000), create_fault("offset", start=9000))
    corners = [ONSET, ONSET + ramp_rows, 6000, 6000 + ramp_rows]
    table *= np.interp(np.arange(len(table)), corners, [1, 3e-3, 3e-3, 1])[:, None]
    driver = EngineDriver().push_until(table, 5000)
    assert driver.snapshot.state == "stopped"
    assert driver.push_until(table, 8900).snapshot.state == "healthy"
    assert driver.push_until(table).outcomes == [("c0", "recovered")]


def test_exact_zeros_on_every_channel_raise_one_asset_alert():
    table = generate_coupled(10_000)
    table[ONSET : ONSET + 300] = table[8000:8300] = 0
    assert find_outcomes(table) == [(None, "recovered")]


def test_a_first_start_after_learning_the_machine_at_rest_is_no_fault():
    table = generate_coupled(6000)
    table[:ONSET] = np.random.default_rng(0).normal(1, 0.1, (ONSET, 8))
    assert find_alerts(table) == []


@pytest.mark.parametrize("shift", [-6, 20])
def test_a_shift_of_half_the_channels_is_neither_a_stop_nor_a_start(shift):
    table = generate_coupled() + 100
    table[DURING, :4] += shift * table[:, :4].std(0)
    assert [alert.channel for alert in find_alerts(table)] == [None]


@pytest.mark.parametrize("relation", ["delayed", "filtered", "squared"])
def test_a_channel_that_lags_or_is_nonlinear_is_still_covered(relation):
    table = generate_coupled(9000)
    cause = generate_causes(9000, 2)[:, 0]
    table[:, 0] = {
        "delayed": np.roll(cause, 5),
        "filtered": np.convolve(cause, np.ones(10) / 10)[:9000],
        "squared": (cause + 2) ** 2 / 4,
    }[relation] + np.random.default_rng(5).normal(0, 0.05, 9000)
    table[8000:, 0] += np.linspace(0, 1.5, 1000)
    assert find_outcomes(table) == [("c0", None)]


def test_a_running_condition_pauses_scoring_and_learning():
    table = generate_coupled()
    table[DURING, 0], table[DURING, 1] = 0, 1e4
    driver = EngineDriver(running={"channel": "c0", "above": 10}).push_until(table, ONSET + 300)
    assert (driver.snapshot.state, driver.snapshot.row_count) == ("idle", ONSET)
    assert driver.push_until(table).snapshot.state == "healthy"
    assert driver.events == []
    assert find_alerts(table) != []


def test_sensitivity_trades_false_alerts_for_weak_faults():
    table = inject_faults(generate_coupled(), create_fault("offset", size=0.25))
    assert find_alerts(table) == []
    assert "c0" in [alert.channel for alert in find_alerts(table, alerts={"sensitivity": 2})]


def test_each_channel_reports_its_coverage():
    table = generate_coupled(2000, 9)
    table[:, 4], table[1980:, 5], table[1500:, 7] = 3.0, np.nan, -9999
    table[:, 6] = np.random.default_rng(1).normal(size=2000)
    table[:, 8] = np.arange(2000) // 100 % 2
    driver = EngineDriver().push_until(table, 300)
    assert driver.snapshot.state == "warming_up"
    assert 0 < driver.snapshot.warm_up[0] < 1
    assert "more rows" in driver.snapshot.warm_up_reason
    assert driver.push_until(table, 960).snapshot.warm_up_reason == ""
    coverage = [Coverage(code).name for code in driver.push_until(table).snapshot.coverage[3:]]
    assert coverage == ["COVERED", "CONSTANT", "MISSING", "ISOLATED", "INVALID", "AUXILIARY"]


def test_a_neighbour_that_goes_missing_does_not_hide_a_fault():
    fault = create_fault("offset", start=ONSET + 100, size=2)
    table = inject_faults(generate_coupled(3600), fault)
    table[ONSET:, [2, 4]] = np.nan
    [alert] = [alert for alert in find_alerts(table) if alert.kind != "silent"]
    assert (alert.channel, alert.fired // 50) == ("c0", fault.start // 50)


@pytest.mark.parametrize("missing", [[0], [2, 4, 6], list(range(8))])
def test_no_recovery_is_reported_without_evidence(missing):
    table = inject_faults(generate_coupled(9000), create_fault("offset", rows=9000))
    table[REPAIR:, missing] = np.nan
    first = find_alerts(table)[0]
    assert (first.channel, first.resolution) == ("c0", None)


@pytest.mark.parametrize(("silent", "expected"), [([0], "c0"), ([0, 1, 2, 3], None)])
def test_silent_channels_raise_one_alert(silent, expected):
    table = generate_coupled()
    table[ONSET:3500, silent] = np.nan
    [alert] = find_alerts(table)
    assert (alert.channel, alert.kind) == (expected, "silent")
    assert 3500 <= alert.resolved < 3530


def test_channels_that_stop_reporting_in_sequence_raise_three_alerts():
    table = generate_coupled(3600, 20)
    for channel in range(12):
        table[ONSET + 10 * channel :, channel] = np.nan
    assert [alert.channel for alert in find_alerts(table)] == ["c0", "c1", None]
