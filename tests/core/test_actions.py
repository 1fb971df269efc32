"""The effect of each operator action, over thousands of following rows."""

import numpy as np
import pytest

from monitor.model.actions import Accept, MarkFalse, Pin, Undo, Unpin
from monitor.model.errors import InputError
from monitor.model.snapshot import Coverage
from tests.core.engine_driver import (
    ASSET,
    ONSET,
    EngineDriver,
    create_fault,
    generate_coupled,
    inject_faults,
)

KINDS = ["offset", "gain", "inverted", "noisy", "unplugged", "frozen"]
ACTION_ROW, CHANGE_ROW, ROW_COUNT = ONSET + 300, 9000, 9600


def start_fault(kind, rows=ROW_COUNT, **options):
    """Return the driver at ACTION_ROW with an alert on c0, and all its rows."""
    table = inject_faults(generate_coupled(ROW_COUNT), create_fault(kind, rows=rows, **options))
    return EngineDriver().push_until(table, ACTION_ROW), table


@pytest.mark.parametrize("channel", [None, "c0"])
@pytest.mark.parametrize("kind", KINDS)
def test_an_accepted_fault_stays_resolved_and_a_further_change_alerts(kind, channel):
    driver, table = start_fault(kind)
    table[CHANGE_ROW:, 0] += 60
    driver.apply_action(Accept, channel=channel)
    assert driver.restart_engine().push_until(table, CHANGE_ROW).outcomes == [("c0", "accepted")]
    assert driver.push_until(table).outcomes == [("c0", "accepted"), ("c0", None)]


@pytest.mark.parametrize("kind", KINDS)
def test_accepting_just_after_a_repair_keeps_the_history(kind):
    driver, table = start_fault(kind, rows=280)
    table = inject_faults(table, create_fault("offset", start=ACTION_ROW + 300))
    driver.apply_action(Accept, channel="c0")
    assert driver.push_until(table).outcomes == [("c0", "accepted"), ("c0", "recovered")]
    assert ACTION_ROW + 300 <= driver.alerts[1].fired < ACTION_ROW + 360


def test_an_accepted_offset_keeps_the_channel_covered():
    driver, table = start_fault("offset")
    driver.apply_action(Accept, channel="c0")
    table[ACTION_ROW + 300 :, 0] -= table[:ONSET, 0].std()
    assert driver.push_until(table, ACTION_ROW + 400).outcomes == [("c0", "accepted"), ("c0", None)]


@pytest.mark.parametrize("kind", ["offset", "noisy"])
def test_accept_resolves_a_fault_against_a_pinned_reference(kind):
    table = inject_faults(generate_coupled(ROW_COUNT), create_fault(kind, rows=ROW_COUNT))
    driver = EngineDriver().pin_reference(table[:2800]).push_until(table, ACTION_ROW)
    driver.apply_action(Accept, channel="c0")
    assert driver.push_until(table).outcomes == [("c0", "accepted")]


def test_an_accepted_change_of_unit_is_monitored_in_the_new_unit():
    table = inject_faults(generate_coupled(ROW_COUNT), create_fault("offset", start=CHANGE_ROW))
    table[ONSET:, 0] *= 1000
    driver = EngineDriver().push_until(table, ACTION_ROW)
    driver.apply_action(Accept, channel="c0")
    assert driver.push_until(table).outcomes == [("c0", "accepted"), ("c0", None)]


def test_an_accepted_silent_channel_shows_as_not_monitored():
    table = generate_coupled()
    table[ONSET:, 0] = np.nan
    driver = EngineDriver().push_until(table, ACTION_ROW)
    assert "Not monitored" in driver.apply_action(Accept, channel="c0").reply
    assert driver.push_until(table).outcomes == [("c0", "accepted")]
    assert driver.snapshot.coverage[0] == Coverage.MISSING


def test_a_silent_asset_is_not_healthy_after_its_alert_is_accepted():
    driver = EngineDriver().push_rows(generate_coupled(1500))
    driver.events += driver.engine.check_silence({ASSET: 600}).events
    driver.apply_action(Accept)
    assert (driver.outcomes, driver.snapshot.state) == ([(None, "accepted")], "unwatched")


@pytest.mark.parametrize("kind", KINDS)
def test_an_alert_marked_false_does_not_return(kind):
    driver, table = start_fault(kind)
    [event] = driver.events
    reply = driver.apply_action(MarkFalse, alert=event.id).reply
    assert f"c0: {event.detector}" in reply
    assert driver.restart_engine().push_until(table).outcomes == [("c0", "false_alert")]


def test_mark_false_raises_one_limit_permanently_and_keeps_the_model():
    driver, table = start_fault("offset", rows=2000)
    control, _ = start_fault("offset", rows=2000)
    [event] = driver.events
    driver.apply_action(MarkFalse, alert=event.id)
    marked, unmarked = (source.push_until(table).snapshot for source in (driver, control))
    raised = [
        name for name in marked.limits if marked.limits[name][0] > 1.2 * unmarked.limits[name][0]
    ]
    assert raised == [event.detector]
    assert marked.expected[0] == pytest.approx(unmarked.expected[0], abs=0.05)


def test_a_dismissed_fault_alerts_again_when_it_grows():
    driver, table = start_fault("offset", size=1)
    table[6000:, 0] += 2 * table[:ONSET, 0].std()
    driver.apply_action(MarkFalse, alert=driver.events[0].id)
    assert driver.push_until(table).outcomes == [("c0", "false_alert"), ("c0", None)]


def test_mark_false_on_one_swapped_channel_resolves_both():
    table = generate_coupled(ROW_COUNT)
    table[ONSET:, [0, 1]] = table[ONSET:, [1, 0]]
    driver = EngineDriver().push_until(table, ACTION_ROW)
    driver.apply_action(MarkFalse, alert=driver.events[-1].id)
    assert sorted(driver.push_until(table).outcomes[-2:]) == [
        ("c0", "false_alert"),
        ("c1", "false_alert"),
    ]


@pytest.mark.parametrize("kind", ["offset", "noisy", "frozen"])
@pytest.mark.parametrize("action", [Accept, MarkFalse])
def test_undo_restores_the_alert_until_the_repair(action, kind):
    driver, table = start_fault(kind, rows=3000)
    driver.apply_action(
        action, **{"channel": "c0"} if action is Accept else {"alert": driver.events[0].id}
    )
    driver.push_until(table, ACTION_ROW + 1000).restart_engine().apply_action(Undo, channel="c0")
    _, second = driver.push_until(table).alerts
    assert (second.channel, second.resolution) == ("c0", "recovered")
    assert ONSET + 3000 <= second.resolved < ONSET + 4000


def test_pin_freezes_the_limits_until_unpin():
    table, driver = generate_coupled(9000), EngineDriver()
    driver.push_until(table, ONSET).apply_action(Pin)
    pinned = driver.snapshot.limits["spike"]
    np.testing.assert_array_equal(driver.push_until(table, 6000).snapshot.limits["spike"], pinned)
    driver.apply_action(Unpin)
    assert (driver.push_until(table).snapshot.limits["spike"] != pinned).any()
    assert driver.events == []


@pytest.mark.parametrize(
    ("action", "fields", "message"),
    [
        (Accept, {"channel": "unknown"}, "no channel 'unknown'"),
        (MarkFalse, {"alert": "abc"}, "no active alert 'abc'"),
        (Undo, {"channel": "c0"}, "no accept or false action"),
        (Pin, {}, "still warming up"),
    ],
)
def test_an_invalid_action_raises_an_input_error(action, fields, message):
    with pytest.raises(InputError, match=message):
        EngineDriver().push_rows(generate_coupled(200)).apply_action(action, **fields)
