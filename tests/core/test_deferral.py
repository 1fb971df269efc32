"""A fleet's readings wait until they can end a hop, and its history is packed. Neither may change
a result."""

import numpy as np
import pytest

from monitor.core import engine as engine_module
from monitor.model.readings import PackedReadings
from monitor.model.times import SECOND
from tests.core.engine_driver import (
    ASSET,
    EngineDriver,
    create_fault,
    generate_coupled,
    inject_faults,
)

LIVE_ROW = 2950


@pytest.fixture(autouse=True)
def defer_in_any_fleet(monkeypatch):
    monkeypatch.setattr(engine_module, "MIN_FLEET_ASSETS", 1)


def push_row(driver, table, row):
    output = driver.engine.process_batch([driver.create_readings(table[row : row + 1], row)])
    driver.events += output.events
    return output


def test_each_hop_is_scored_with_the_row_that_ends_it():
    table = generate_coupled(700)
    driver, deferred_count = EngineDriver().push_rows(table[:600]), 0
    for row in range(600, 700):
        output = push_row(driver, table, row)
        deferred_count += len(output.deferred_assets)
        assert output.active_assets == {ASSET}
        assert driver.snapshot.hop_count == (row + 1) // 10
    assert deferred_count == 90


@pytest.mark.parametrize("restart_interval", [1000, 37])
def test_events_equal_those_of_one_batch(restart_interval):
    table = inject_faults(generate_coupled(3400), create_fault("inverted"))
    expected, driver = EngineDriver().push_rows(table), EngineDriver().push_rows(table[:LIVE_ROW])
    for row in range(LIVE_ROW, len(table)):
        push_row(driver, table, row)
        if row % restart_interval == 0:
            driver.restart_engine()
    assert driver.events == expected.events != []
    np.testing.assert_array_equal(driver.snapshot.e_score, expected.snapshot.e_score)
    np.testing.assert_array_equal(driver.snapshot.peak_ratio, expected.snapshot.peak_ratio)


def test_packed_readings_give_the_results_of_one_batch():
    table = inject_faults(generate_coupled(3400), create_fault("inverted"))
    expected, driver = EngineDriver().push_rows(table), EngineDriver().push_rows(table[:LIVE_ROW])
    deferred_count = 0
    for start in range(LIVE_ROW, len(table), 3):  # Any of the three parts may end a hop.
        parts = [
            driver.create_readings(table[row : row + 1], row) for row in range(start, start + 3)
        ]
        deferred, others = driver.engine.defer_readings(
            list(map(PackedReadings.from_readings, parts))
        )
        assert len(deferred) + len(others) == len(parts)
        driver.events += driver.engine.process_batch(others).events
        deferred_count += len(deferred)
    assert deferred_count > 0.7 * (len(table) - LIVE_ROW)
    assert driver.events == expected.events != []
    assert not driver.engine.rejected
    np.testing.assert_array_equal(driver.snapshot.e_score, expected.snapshot.e_score)


@pytest.mark.parametrize("kind", ["inverted", "offset", "frozen"])
@pytest.mark.parametrize("start", [3000, 3010])
def test_scoring_hops_in_pairs_delays_no_event(monkeypatch, kind, start):
    table = inject_faults(generate_coupled(3700), create_fault(kind, start=start, rows=250))
    table[start + 400, 5] = -9999

    def run_rows():
        driver = EngineDriver().push_rows(table[:LIVE_ROW])
        rows, hop_counts = [], set()
        for row in range(LIVE_ROW, len(table)):
            rows += [(row, event) for event in push_row(driver, table, row).events]
            hop_counts.add(driver.snapshot.hop_count)
            if row % 97 == 0:
                driver.restart_engine()
        driver.engine.finish_input()
        return rows, hop_counts, driver.snapshot

    expected_rows, all_hop_counts, expected = run_rows()
    monkeypatch.setattr(engine_module, "MIN_PAIRING_ASSETS", 1)
    rows, hop_counts, snapshot = run_rows()
    assert rows == expected_rows != []
    assert len(hop_counts) < 0.8 * len(all_hop_counts)
    np.testing.assert_equal(
        *([one.e_score, one.peak_ratio, dict(one.scores)] for one in (snapshot, expected))
    )


def test_a_deferred_hop_is_scored_when_the_asset_pauses(monkeypatch):
    monkeypatch.setattr(engine_module, "MIN_PAIRING_ASSETS", 1)
    table = generate_coupled(700)
    driver = EngineDriver().push_rows(table[:600])
    for row in range(600, 610):
        push_row(driver, table, row)
    assert driver.snapshot.hop_count == 60
    assert driver.engine.check_silence({ASSET: 4}).changed_assets == {ASSET}
    assert driver.snapshot.hop_count == 61


def test_a_resent_row_is_rejected_at_once_and_is_no_activity():
    table = generate_coupled(700)
    driver = EngineDriver().push_rows(table[:600])
    assert push_row(driver, table, 600).deferred_assets == {ASSET}
    driver.engine.process_batch([driver.create_readings(table[600:601], 600)])
    assert driver.engine.rejected == {"duplicate": table.shape[1]}
    assert not push_row(driver, table, 600).active_assets


def test_a_silence_alert_names_the_last_deferred_reading():
    table = generate_coupled(700)
    driver = EngineDriver().push_rows(table[:600])
    for row in range(600, 604):
        push_row(driver, table, row)
    [event] = driver.engine.check_silence({ASSET: 100}).events
    assert event.time.timestamp() == 603 + event.threshold
    assert [event.resolution for event in push_row(driver, table, 604).events] == ["recovered"]


def test_the_end_of_the_input_includes_deferred_rows():
    table = generate_coupled(700)
    driver = EngineDriver().push_rows(table[:600])
    push_row(driver, table, 600)
    driver.engine.finish_input()
    assert (driver.snapshot.row_count, driver.snapshot.time) == (601, 600 * SECOND)
