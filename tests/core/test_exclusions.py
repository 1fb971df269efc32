"""Periods that a mute excludes from training."""

import numpy as np
import pytest

from monitor.model.actions import ExcludePeriod
from monitor.model.times import to_datetime
from tests.core.engine_driver import EngineDriver, generate_coupled

WORK_START, WORK_STOP, FAULT_START, ROW_COUNT = 200, 400, 1900, 2200


def exclude_rows(driver, start, stop, channel=None):
    since, until = (to_datetime(row * driver.period) for row in (start, stop))
    driver.apply_action(ExcludePeriod, channels=(channel,), since=since, until=until)
    return driver


@pytest.fixture(scope="module")
def table():
    """Maintenance shifts c0 before alerts are armed, and later a fault shifts it again."""
    table = generate_coupled(ROW_COUNT)
    offset = 3 * table[:, 0].std()
    table[WORK_START:WORK_STOP, 0] += offset
    table[FAULT_START:, 0] += np.linspace(0, offset / 2, ROW_COUNT - FAULT_START)
    return table


def test_maintenance_that_is_learned_hides_a_later_fault(table):
    assert EngineDriver(period=60).push_rows(table).outcomes == []


@pytest.mark.parametrize("action_row", [100, 300, 1000, 1800])
@pytest.mark.parametrize("channel", [None, "c0"])
def test_an_exclusion_works_before_during_and_after_its_period(table, action_row, channel):
    driver = exclude_rows(
        EngineDriver(period=60).push_until(table, action_row), WORK_START, WORK_STOP, channel
    )
    [alert] = driver.restart_engine().push_until(table).alerts
    assert (alert.channel, alert.fired >= FAULT_START) == ("c0", True)


def test_an_empty_period_cancels_the_exclusion(table):
    driver = exclude_rows(EngineDriver(period=60).push_until(table, 100), WORK_START, WORK_STOP)
    assert exclude_rows(driver, WORK_START, WORK_START).push_until(table).outcomes == []


def test_batch_boundaries_change_no_limit():
    table = generate_coupled(3000)
    rigs = [
        exclude_rows(EngineDriver(period=60).push_until(table, 100), 1234, 2345) for _ in range(2)
    ]
    rigs[0].push_until(table, 3000)
    for row in (*range(137, 3000, 137), 3000):
        rigs[1].push_until(table, row)
    np.testing.assert_equal(*(dict(rig.snapshot.limits) for rig in rigs))


def test_a_fault_in_an_excluded_period_alerts_and_a_long_period_raises_nothing():
    table = generate_coupled(12_000)
    table[3200:3500, 0] += 3 * table[:, 0].std()
    driver = exclude_rows(EngineDriver().push_until(table, 3000), 3000, 9000).push_until(table)
    assert driver.outcomes == [("c0", "recovered")]
    assert (driver.snapshot.state, driver.snapshot.warm_up_ratio) == ("healthy", 1)
