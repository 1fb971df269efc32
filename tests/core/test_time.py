"""Irregular timestamps cause no false alerts and no new warm-up, and faults are still detected."""

from dataclasses import replace

import numpy as np
import pytest

from monitor.model.times import SECOND
from monitor.sources.simulator import START, Fault
from tests.core.pump_readings import (
    PUMP,
    create_engine,
    generate_pump_readings,
    get_alerted_channels,
    get_event_row,
    get_rows,
    match_channels,
    shift_times,
    summarize_events,
)

ROWS, DISTURBANCE_ROW = 3600, 2900
DAY = 86400 * SECOND
# So soon after the disturbance that a new warm-up would miss it.
FAULT = Fault("offset", "pressure", DISTURBANCE_ROW + 250, size=2)


def collect_events(readings, engine=None):
    engine = engine or create_engine()
    return engine.process_batch([readings]).events + engine.finish_input().events


def summarize_scores(events):
    return [(event.status, event.channel, event.kind, round(event.score, 9)) for event in events]


@pytest.fixture(scope="module")
def readings():
    return generate_pump_readings(ROWS, FAULT)


@pytest.fixture(scope="module")
def clean(readings):
    events = collect_events(readings)
    assert get_alerted_channels(events) == ["pressure"]
    return events


def test_disorder_and_duplicates_change_no_event(readings, clean):
    random = np.random.default_rng(0)
    sent = np.repeat(np.arange(len(readings)), 1 + (random.random(len(readings)) < 0.1))
    order = np.argsort(readings.time[sent] + random.integers(10 * SECOND, size=len(sent)))
    engine = create_engine()
    assert collect_events(readings.select_indexes(sent[order]), engine) == clean
    assert engine.rejected.total() == len(sent) - len(readings)


def test_jitter_changes_only_the_times(readings, clean):
    jitter = np.random.default_rng(0).integers(-200_000, 200_000, len(readings))
    assert summarize_scores(collect_events(shift_times(readings, 1, jitter))) == summarize_scores(
        clean
    )


def test_whole_second_timestamps_at_10_hz(readings, clean):
    coarse = replace(readings, time=START + get_rows(readings) // 10 * SECOND)
    assert summarize_scores(collect_events(coarse)) == summarize_scores(clean)


@pytest.mark.parametrize(("error", "reason"), [(DAY, "future"), (-START, "late")])
@pytest.mark.parametrize("row", [0, DISTURBANCE_ROW])
def test_a_wrong_date_changes_no_event(readings, clean, error, reason, row):
    engine, at = create_engine(), row * len(readings.names)
    wrong = shift_times(readings.select_indexes(slice(at, at + 1)), 1, error)
    parts = [readings.select_indexes(slice(at)), wrong, readings.select_indexes(slice(at, None))]
    assert engine.process_batch(parts).events == clean
    assert engine.rejected == {reason: 1}


@pytest.mark.parametrize("step", [3 * DAY, 3600 * SECOND + 123_456, -3600 * SECOND, -START])
def test_a_clock_step_or_a_weekend(readings, step):
    engine = create_engine()
    assert get_alerted_channels(
        collect_events(shift_times(readings, get_rows(readings) >= DISTURBANCE_ROW, step), engine)
    ) == ["pressure"]
    assert (engine.get_snapshot(PUMP).row_count, engine.rejected) == (ROWS, {})


@pytest.mark.parametrize("lost", [10, 45, 130])
def test_an_outage_during_which_the_operating_point_changed(readings, lost):
    rows = get_rows(readings)
    assert get_alerted_channels(
        collect_events(
            readings.select_indexes((rows < DISTURBANCE_ROW) | (rows >= DISTURBANCE_ROW + lost))
        )
    ) == ["pressure"]


@pytest.mark.parametrize("interval_rows", [5, 60, 300])
@pytest.mark.parametrize("slow_channel", ["bearing_temp", "speed"])
def test_a_slow_channel_is_not_frozen_and_hides_no_other_fault(
    readings, slow_channel, interval_rows
):
    kept = ~match_channels(readings, slow_channel) | (get_rows(readings) % interval_rows == 0)
    assert get_alerted_channels(collect_events(readings.select_indexes(kept))) == ["pressure"]


@pytest.mark.parametrize("interval_rows", [2, 5])
def test_a_channel_that_begins_to_report_less_often_is_not_sticking(readings, interval_rows):
    rows = get_rows(readings)
    kept = (
        ~match_channels(readings, "flow")
        | (rows % interval_rows == 0)
        | (rows < DISTURBANCE_ROW - 1200)
    )
    assert get_alerted_channels(collect_events(readings.select_indexes(kept))) == ["pressure"]


@pytest.mark.parametrize("grid", [{}, {"hold": "10m"}])
def test_report_by_exception(readings, grid):
    table = readings.value.reshape(ROWS, -1)
    deadband, last = 0.01 * np.ptp(table[:DISTURBANCE_ROW], axis=0), np.inf
    sent = np.zeros(table.shape, bool)
    for row, values in enumerate(table):
        sent[row] = np.abs(values - last) > deadband
        last = np.where(sent[row], values, last)
    assert sent.mean() < 0.6
    assert get_alerted_channels(
        collect_events(readings.select_indexes(sent.ravel()), create_engine(grid=grid))
    ) == ["pressure"]


def test_a_sensor_that_repeats_one_value_is_frozen():
    events = collect_events(
        generate_pump_readings(ROWS, Fault("frozen", "flow", DISTURBANCE_ROW, rows=ROWS))
    )
    assert get_alerted_channels(events) == ["flow"]


@pytest.mark.parametrize("outage", ["no readings", "bad quality"])
def test_a_silent_channel_raises_one_alert(outage):
    healthy = generate_pump_readings(ROWS)
    is_outage = (
        match_channels(healthy, "flow")
        & (get_rows(healthy) >= DISTURBANCE_ROW)
        & (get_rows(healthy) < DISTURBANCE_ROW + 400)
    )
    unusable = replace(healthy, value=np.where(is_outage, np.nan, healthy.value))
    events = collect_events(
        healthy.select_indexes(~is_outage) if outage == "no readings" else unusable
    )
    assert summarize_events(events) == [
        ("firing", "flow", "silent"),
        ("resolved", "flow", "silent"),
    ]
    assert 59 <= get_event_row(events[0]) - DISTURBANCE_ROW < 70


def test_bad_quality_on_every_channel_raises_one_alert():
    healthy = generate_pump_readings(ROWS)
    is_outage = (get_rows(healthy) >= DISTURBANCE_ROW) & (get_rows(healthy) < DISTURBANCE_ROW + 300)
    events = collect_events(replace(healthy, value=np.where(is_outage, np.nan, healthy.value)))
    assert summarize_events(events) == [("firing", None, "silent"), ("resolved", None, "silent")]


def test_a_new_channel_does_not_affect_the_others(readings):
    engine = create_engine()
    kept = ~match_channels(readings, "bearing_temp") | (get_rows(readings) >= DISTURBANCE_ROW)
    assert get_alerted_channels(collect_events(readings.select_indexes(kept), engine)) == [
        "pressure"
    ]
    assert "bearing_temp" in engine.get_snapshot(PUMP).channels


def test_a_retired_channel_does_not_affect_the_others(readings):
    engine = create_engine(grid={"retire": "5m"})
    kept = ~match_channels(readings, "tank_level") | (get_rows(readings) < DISTURBANCE_ROW - 300)
    events = collect_events(readings.select_indexes(kept), engine)
    assert get_alerted_channels(events) == ["tank_level", "pressure"]
    assert [event.resolution for event in events if event.resolution] == ["retired"]
    assert "tank_level" not in engine.get_snapshot(PUMP).channels
