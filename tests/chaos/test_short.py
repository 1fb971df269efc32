"""A short, seeded selection of the chaos scenarios."""

import signal

import pytest

from tests.chaos import crashes, keying, topics
from tests.chaos.harness import SCORING, ChaosHarness, find_differences
from tests.servers.kafka import Broker


def test_crashes_and_failing_disks_and_receivers(kafka, tmp_path):
    with ChaosHarness(kafka, tmp_path, seed=1) as harness:
        harness.start_publishing()
        first = harness.create_replica().start()
        crashes.kill_repeatedly(harness, first, count=2)
        for scenario in (*crashes.DIRECTORY_SCENARIOS, crashes.check_failing_then_slow_receiver):
            scenario(harness, first)
        harness.assert_matches_replay(min_event_count=10)


def test_replicas_pause_join_and_leave(kafka, tmp_path):
    with ChaosHarness(kafka, tmp_path, seed=2, store="topic") as harness:
        harness.start_publishing()
        first = harness.create_replica().start()
        crashes.pause_replica(harness, first)
        crashes.scale_out_and_in(harness, first)
        harness.assert_matches_replay(min_event_count=10)


@pytest.mark.usefixtures("kafka")  # For its skip.
def test_broker_restart_raises_no_silence_alert(tmp_path):
    with Broker(tmp_path / "broker") as broker, ChaosHarness(broker, tmp_path, seed=3) as harness:
        harness.config["grid"] = {"silence": "8s"}  # Shorter than the outage.
        harness.start_publishing()
        first = harness.create_replica().start()
        crashes.check_broker_restart(harness, first)
        assert first.get_metric("consumer_restarts_total") >= 1
        harness.wait_for_new_events()
        assert not harness.find_events(kind="silent")
        first.write_config(harness.config | SCORING)  # The final check stops publishing.
        first.send_signal(signal.SIGHUP)
        first.wait_for_log("Reloaded")
        harness.assert_matches_replay(min_event_count=10)


@pytest.mark.parametrize(
    "scenario", [keying.check_keyed_by_tag_scale_out, topics.check_deleted_then_recreated_smaller]
)
def test_scenario(kafka, tmp_path, scenario):
    with ChaosHarness(kafka, tmp_path, seed=4) as harness:
        scenario(harness)


def test_find_differences_detects_each_kind_of_failure():
    firing = {"id": "a", "status": "firing", "score": 1}
    resolved = firing | {"status": "resolved"}

    def list_kinds(*delivered):
        return [text.split(":")[0] for text in find_differences([firing, resolved], delivered)]

    assert list_kinds(firing, resolved, firing, resolved) == []
    assert list_kinds(firing) == ["lost"]
    assert list_kinds(firing, resolved, firing | {"id": "b"}) == ["extra"]
    assert list_kinds(firing | {"score": 2}, resolved) == ["different"]
    assert list_kinds(resolved, firing) == ["resolved before it fired", "left firing"]
