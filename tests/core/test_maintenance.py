"""The worklist, the history, maintenance records and long plots, through the engine."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from msgspec.structs import replace

from monitor.model import history
from monitor.model.actions import Accept, Pin, Recalibrated, Replaced
from monitor.model.times import DAY, SECOND, to_datetime
from monitor.model.worklist import rank_entries
from tests.core.engine_driver import ASSET, ONSET, EngineDriver, generate_coupled


def create_offset_table(size, row_count=8000):
    table = generate_coupled(row_count)
    offset = size * table[:, 0].std()
    table[ONSET:, 0] += offset
    return table, offset


def get_entry(driver, channel="c0"):
    return next(entry for entry in driver.engine.get_worklist(ASSET) if entry.channel == channel)


@pytest.mark.parametrize(
    ("size", "status"), [(3, "alerting"), (-3, "alerting"), (40, "alerting"), (0.25, "deviating")]
)
def test_an_offset_ranks_first_with_its_size(size, status):
    table, offset = create_offset_table(size)
    driver = EngineDriver().push_until(table, ONSET + 300)
    first, *others = rank_entries(driver.engine.get_worklist(ASSET))
    assert (first.channel, first.status) == ("c0", status)
    assert first.bias == pytest.approx(offset, rel=0.2)
    assert others[-1].status == "ok"


def test_a_step_is_measured_across_its_onset_although_the_residual_drifts():
    table = generate_coupled(ONSET + 600)
    deviation = table[:, 0].std()
    table[:, 0] += 0.5 * deviation * np.sin(np.arange(len(table)) * np.pi / 1400)
    table[ONSET:, 0] += deviation
    assert get_entry(EngineDriver().push_rows(table)).bias == pytest.approx(deviation, rel=0.1)


def test_gain_error_and_trend_are_measured():
    table = generate_coupled()
    table[ONSET:, 0] += 0.5 * (table[ONSET:, 0] - table[:, 0].mean())
    table[ONSET:, 1] += 0.01 * np.arange(len(table) - ONSET)
    driver = EngineDriver().push_rows(table)
    assert get_entry(driver).gain_error == pytest.approx(0.5, rel=0.2)
    assert get_entry(driver, "c1").trend_per_day == pytest.approx(864, rel=0.2)


def test_a_flat_channel_reports_hours_flat_and_no_bias():
    table = generate_coupled(ONSET + 1800)
    table[ONSET:, 0] = table[ONSET, 0]
    entry = get_entry(EngineDriver().push_rows(table))
    assert (entry.kind, entry.bias) == ("frozen", None)
    assert entry.hours_flat == pytest.approx(0.5, abs=0.05)


def test_an_accepted_offset_stays_listed_until_it_is_recalibrated():
    table, offset = create_offset_table(3)
    table[5000:, 0] -= offset
    driver = EngineDriver().push_until(table, 3600)
    driver.apply_action(Accept, channel="c0")
    entry = get_entry(driver.push_until(table, 5000))
    assert entry.status == "accepted"
    assert entry.bias == pytest.approx(offset, rel=0.2)
    driver.apply_action(Recalibrated, channel="c0")
    entry = get_entry(driver.restart_engine().push_until(table))
    assert (entry.status, entry.accepted_bias) == ("ok", 0)
    assert driver.outcomes == [("c0", "accepted")]


@pytest.mark.parametrize("action", [Recalibrated, Replaced])
@pytest.mark.parametrize("is_pinned", [False, True])
def test_maintenance_ends_the_alert_and_a_later_fault_alerts(action, is_pinned):
    table, offset = create_offset_table(3)
    table[7500:, 0] += 2 * offset
    driver = EngineDriver().push_until(table, ONSET - 100)
    if is_pinned:
        driver.apply_action(Pin)
    driver.push_until(table, 3600).apply_action(action, channel="c0")
    resolution = action.__name__.lower()
    assert driver.push_until(table, 7500).outcomes == [("c0", resolution)]
    assert driver.push_until(table).outcomes[-1] == ("c0", None)


def test_a_record_from_before_the_alert_does_not_end_it():
    driver = EngineDriver(period=60).push_until(create_offset_table(3)[0], 3600)
    driver.apply_action(Replaced, channel="c0", at=to_datetime(DAY // 2))
    assert driver.outcomes == [("c0", None)]


def test_history_survives_a_restart():
    table, _ = create_offset_table(3)
    driver = EngineDriver().push_until(table, 3600)
    driver.apply_action(Replaced, channel="c0")
    driver.engine.record_action(Replaced(asset=ASSET, channel="c0", note="WO 7"), to_datetime(DAY))
    before, after = (
        driver.engine.get_history(ASSET),
        driver.restart_engine().engine.get_history(ASSET),
    )
    [(alert_id, record)] = after.alerts.items()
    assert record.resolved.resolution == "replaced"
    assert (after.alerts, after.actions) == (before.alerts, before.actions)
    np.testing.assert_array_equal(after.plots[alert_id].observed, before.plots[alert_id].observed)
    assert (get_entry(driver).last_calibration, get_entry(driver).note) == (
        to_datetime(DAY),
        "WO 7",
    )


def test_history_is_bounded_and_keeps_active_alerts_and_last_calibrations(monkeypatch):
    for name in ("MAX_RESOLVED_ALERTS", "MAX_PLOTS", "MAX_ACTIONS"):
        monkeypatch.setattr(history, name, 3)
    driver = EngineDriver().push_until(create_offset_table(3)[0], 3600)
    stored, [active], now = driver.engine.get_history(ASSET), driver.events, datetime.now(UTC)
    stored = stored.add_action(Recalibrated(asset=ASSET, channel="c1"), now)
    for index in range(6):
        event = replace(active, id=str(index), status="resolved")
        stored = stored.add_event(event, stored.plots[active.id]).add_action(Pin(asset=ASSET), now)
    assert list(stored.alerts) == [active.id, "3", "4", "5"]
    assert set(stored.plots) == {active.id, "4", "5"}
    assert [record.name for record in stored.actions] == ["recalibrated", "pin", "pin"]
    later = replace(active, id="later", time=active.time + timedelta(days=731))
    assert list(stored.add_event(later, None).alerts) == [active.id, "later"]


def test_a_long_plot_covers_its_duration_and_shows_a_past_fault():
    table = generate_coupled(15_000)
    offset = 3 * table[:, 0].std()
    table[12_000:12_600, 0] += offset
    driver = EngineDriver(period=60).push_rows(table)
    assert driver.outcomes == [("c0", "recovered")]
    hour, week = (driver.engine.get_long_plot(ASSET, "c0", span) for span in (DAY // 24, 7 * DAY))
    assert len(hour.times) == 60
    assert np.ptp(week.times) == pytest.approx(7 * DAY, rel=0.01)
    is_faulty = abs(week.times - 12_300 * 60 * SECOND) < 250 * 60 * SECOND
    assert (week.observed - week.expected)[is_faulty].mean() == pytest.approx(offset, rel=0.1)
