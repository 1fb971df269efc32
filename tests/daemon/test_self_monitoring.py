"""Problems, and the alerts of kind `monitor` that they become."""

import numpy as np
import pytest

from monitor.config.state import StateSettings
from monitor.daemon import health as health_module
from monitor.daemon.checkpoint_schedule import CheckpointSchedule
from monitor.daemon.health import HealthState, Problem
from monitor.daemon.input_health import InputHealth
from monitor.daemon.monitor_alerts import MonitorAlertFile, MonitorAlerts, MonitorAlertState

ON_DELAY = 300
NO_BROKER = {"source": Problem("No broker.", "critical")}


def run_timeline(alerts, get_problems, times):
    """Return the time and status of each event."""
    return [
        (now, event.status)
        for now in times
        for event in alerts.update_alerts(get_problems(now), now, ON_DELAY)
    ]


@pytest.mark.parametrize(
    ("is_present", "expected"),
    [
        (lambda now: now < 299, []),
        (lambda now: now <= 400, [(300, "firing"), (430, "resolved")]),
        (lambda now: now % 20 < 5, [(300, "firing")]),
        (lambda now: now % 100 < 50, []),
    ],
    ids=["brief", "lasting", "flapping", "intermittent"],
)
def test_problem_alerts_after_the_on_delay(is_present, expected):
    def get_problems(now):
        return NO_BROKER if is_present(now) else {}

    assert run_timeline(MonitorAlerts("host"), get_problems, range(1000)) == expected


def test_transactions_that_commit_regularly_do_not_alert():
    def get_problems(now):
        return {"transaction": Problem("Blocked.")} if now % 120 > 10 else {}

    assert run_timeline(MonitorAlerts("host"), get_problems, range(1000)) == []


def test_alert_survives_a_crash_under_its_id(tmp_path):
    before, path = MonitorAlerts("host"), tmp_path / "group" / "alerts.json"
    run_timeline(before, lambda now: NO_BROKER, range(301))
    MonitorAlertFile(path).write_state(MonitorAlertState(before.get_active()))
    after, file = MonitorAlerts("host"), MonitorAlertFile(path)
    after.restore(file.read_state().alerts, 0)
    assert after.update_alerts(NO_BROKER, 400, ON_DELAY) == []
    [resolved] = after.update_alerts({}, 500, ON_DELAY)
    assert (resolved.id, resolved.resolution) == (before.get_active()["source"].id, "recovered")
    file.write_state(MonitorAlertState(after.get_active()))
    assert not path.exists()


@pytest.fixture
def health():
    state = HealthState()
    state.set_ready()
    return state


def test_loss_alerts_at_once_and_expires(health):
    health.report_loss("lost_messages", "Lost.", 60)
    health.report_loss("lost_state", "Expired.", -1)
    [alert] = MonitorAlerts("host").update_alerts(health.get_problems(), 0, ON_DELAY)
    assert (alert.detector, health.get_health().ready) == ("lost_messages", True)


def test_liveness_fails_without_progress(health, monkeypatch):
    health.record_progress()
    assert health.get_health().live
    monkeypatch.setattr(health_module, "STALLED_SECONDS", 0)
    assert not health.get_health().live


@pytest.mark.parametrize(
    ("get_lag", "is_problem"),
    [
        (lambda now: 100 + now, True),
        (lambda now: 10_000 - now, False),
        (lambda now: now % 50, False),
    ],
    ids=["growing", "shrinking", "bursty"],
)
def test_lag_is_a_problem_only_if_it_does_not_shrink(health, get_lag, is_problem):
    inputs = InputHealth(health, ON_DELAY)
    for now in range(190):
        inputs.record_lag(get_lag(now), now)
    inputs.update_problems()
    assert ("lag" in health.get_problems()) is is_problem


def test_undecodable_input_is_a_problem_until_good_input_follows(health):
    inputs = InputHealth(health, ON_DELAY)
    inputs.record_messages("hourly", 1, ["the message is not valid JSON"], 0)
    inputs.record_messages("busy", 1000, ["the message is not valid JSON"], 3000)
    inputs.update_problems()
    assert list(health.get_problems()) == ["undecodable:hourly"]
    inputs.record_messages("hourly", 1, [], 3600)
    inputs.update_problems()
    assert not health.get_problems()


def test_dropped_readings_are_a_problem_but_duplicates_are_not(health):
    inputs = InputHealth(health, ON_DELAY)
    inputs.record_readings(1000, {"duplicate": 500, "late": 10, "too_many_assets": 1}, 0)
    inputs.update_problems()
    assert list(health.get_problems()) == ["rejected:too_many_assets"]


def simulate_round_times(round_bytes, day_count=3):
    schedule, round_times = CheckpointSchedule(0), []
    for now in range(10, day_count * 86_400 + 1, 10):
        if schedule.is_due(StateSettings(), 0, now):
            schedule.record_write([0, 1], round_bytes)
            schedule.record_round(0, 0, now)
            round_times.append(now)
    return np.array(round_times)


@pytest.mark.parametrize("round_gigabytes", [0.01, 1.5, 3.3, 3.9, 12])
def test_checkpoint_writes_of_any_24_hours_are_within_the_budget(round_gigabytes):
    times = simulate_round_times(round(round_gigabytes * 10**9))
    round_count = (times.searchsorted(times + 86_400) - np.arange(len(times))).max()
    assert 45 <= round_count * round_gigabytes <= 50


@pytest.mark.parametrize(("round_bytes", "interval"), [(10**6, 10), (10**11, 86_400)])
def test_checkpoint_interval_is_between_the_setting_and_a_day(round_bytes, interval):
    assert set(np.diff(simulate_round_times(round_bytes))) == {interval}
