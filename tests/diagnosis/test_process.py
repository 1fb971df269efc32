"""Process alerts, through the whole core."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from monitor.config.root import build_config
from monitor.core.engine import Engine
from monitor.model.actions import Accept, MarkFalse
from monitor.model.readings import Readings
from monitor.model.times import SECOND, from_datetime
from tests.process_data import NAMES, START, generate_healthy_rows, round_trip_state

PRESET = yaml.safe_load((Path(__file__).parents[2] / "config/process.yaml").read_text())
SLIDING = {
    "windows": {"test": 60, "reference": 600},
    "alerts": {"sensors": False},
    "process": {"detectors": ["dynamic", "knn"]},
}


def build_readings(values, first=0):
    times = (START + first + np.arange(len(values))) * SECOND
    return Readings.from_table("rig", NAMES, times, values)


def create_pinned_engine(reference=None):
    engine = Engine(build_config(PRESET))
    reference = generate_healthy_rows(1500) if reference is None else reference
    engine.pin_reference("rig", [build_readings(reference, -len(reference))])
    return engine


def list_transitions(engine, values, first=0):
    events = engine.process_batch([build_readings(values, first)]).events
    return [
        (event.resolution or "fired", from_datetime(event.time) // SECOND - START)
        for event in events
    ]


def shift_channels(rows, start, stop=None, size=3.0):
    values = generate_healthy_rows(rows, seed=1)
    values[start:stop, 1] += size
    return values


def test_a_fault_fires_once_names_its_channel_and_clears_promptly():
    fired, resolved = (
        create_pinned_engine().process_batch([build_readings(shift_channels(900, 300, 600))]).events
    )
    assert (fired.kind, fired.channel, fired.channels[0].channel) == ("process", None, "pressure")
    assert "pressure" in fired.summary
    assert fired.score > fired.threshold
    assert 300 <= from_datetime(fired.time) // SECOND - START < 312
    assert 600 <= from_datetime(resolved.time) // SECOND - START < 630


def test_the_long_window_finds_a_shift_smaller_than_the_noise():
    (status, row), *_ = list_transitions(create_pinned_engine(), shift_channels(900, 300, size=0.2))
    assert status == "fired"
    assert 300 < row < 450


def test_a_single_outlier_raises_no_lasting_alert():
    (_, fired), (_, resolved) = list_transitions(
        create_pinned_engine(), shift_channels(600, 300, 301, size=1e30)
    )
    assert 300 <= fired < resolved < 330


def test_drift_that_the_reference_shows_raises_no_alert():
    values = generate_healthy_rows(1600)
    values[:, 5] = np.linspace(20, 30, 1600) + np.random.default_rng(5).normal(0, 0.05, 1600)
    assert list_transitions(create_pinned_engine(values[:800]), values[800:]) == []


def test_a_pinned_reference_never_learns_a_fault():
    assert [
        status for status, _ in list_transitions(create_pinned_engine(), shift_channels(4000, 200))
    ] == ["fired"]


def test_a_sliding_reference_excludes_a_fault_from_training():
    values = shift_channels(2400, 1000, 1200, size=6)
    values[1700:1900, 1] += 6
    transitions = list_transitions(Engine(build_config(SLIDING)), values)
    assert [status for status, _ in transitions] == ["fired", "recovered"] * 2
    assert transitions[1][1] > 1200
    assert transitions[2][1] < 1730


def test_a_lasting_change_resolves_as_new_normal():
    transitions = list_transitions(
        Engine(build_config(SLIDING)), shift_channels(3000, 1000, size=6)
    )
    assert [status for status, _ in transitions] == ["fired", "new_normal"]


@pytest.mark.parametrize("size", [37, 500])
def test_batches_and_restarts_change_no_event(size):
    config, values = build_config(SLIDING), shift_channels(1500, 1000, 1200, size=6)
    values[np.random.default_rng(0).random(values.shape) < 0.01] = np.nan
    engine, events = Engine(config), []
    for start in range(0, len(values), size):
        events += engine.process_batch([build_readings(values[start : start + size], start)]).events
        state, engine = round_trip_state(engine.save("rig"))[0], Engine(config)
        engine.restore("rig", state)
    assert events
    assert events == Engine(config).process_batch([build_readings(values)]).events


def test_accept_retrains_and_the_next_fault_is_detected():
    engine, values = create_pinned_engine(), shift_channels(2000, 200)
    values[1700:, 3] += 4
    list_transitions(engine, values[:400])
    assert [event.resolution for event in engine.apply_action(Accept(asset="rig")).events] == [
        "accepted"
    ]
    ((status, row),) = list_transitions(engine, values[400:], 400)
    assert status == "fired"
    assert 1700 <= row < 1720


def test_marking_an_alert_false_raises_its_limit():
    engine = create_pinned_engine()
    (alert,) = engine.process_batch([build_readings(shift_channels(400, 200))]).events
    engine.apply_action(MarkFalse(asset="rig", alert=alert.id))
    engine.process_batch([build_readings(generate_healthy_rows(20), 400)])
    assert engine.get_snapshot("rig").process[alert.detector][1] > alert.score
