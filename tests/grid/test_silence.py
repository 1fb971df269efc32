"""The silence of a whole asset, driven as the daemon drives it: by batches and by elapsed time."""

import numpy as np
import pytest

from monitor.config.root import build_config
from monitor.core.engine import Engine
from monitor.model.times import SECOND
from tests.grid.streams import HOUR, T0, build_readings, build_stream


def run_timeline(deliveries, end, **settings):
    """Deliver each (second, stream), and return each event of the asset with its second."""
    engine, deliveries = Engine(build_config({"grid": settings})), dict(deliveries)
    events, active_second = [], 0
    for second in sorted({*range(0, end, 5), *deliveries}):
        outputs = [engine.check_silence({"rig": second - active_second})]
        if second in deliveries:
            outputs.append(engine.process_batch([build_readings(deliveries[second])]))
            active_second = second if outputs[-1].active_assets else active_second
        events += [
            (second, event.status)
            for output in outputs
            for event in output.events
            if event.detector == "silence"
        ]
    return events


def deliver_live(rows, shift=0):
    return [(row, build_stream([row], shift=shift)) for row in rows]


def deliver_uploads(ends):
    starts = [0, *ends[:-1]]
    return [(end, build_stream(range(start, end))) for start, end in zip(starts, ends, strict=True)]


def test_a_gateway_that_resends_its_last_message_is_silent():
    resent = [(second, build_stream([300])) for second in range(301, 600)]
    assert run_timeline([*deliver_live(range(301)), *resent], 600) == [(360, "firing")]


def test_a_timestamp_that_is_stuck_from_the_start_is_silent():
    stuck = [(second, [("a", T0, float(second))]) for second in range(300)]
    assert run_timeline(stuck, 300) == [(120, "firing")]


@pytest.mark.parametrize(("interval", "event_count"), [(45, 0), (75, 0), (170, 0), (900, 2)])
def test_regular_uploads_are_not_silence(interval, event_count):
    ends = list(range(interval, 9 * interval, interval))
    events = run_timeline(deliver_uploads(ends), ends[-1] + 4 * interval)
    assert len(events) == event_count + 1
    assert ends[-1] + interval < events[-1][0] <= ends[-1] + 3 * interval


def test_irregular_uploads_are_not_silence():
    ends = np.cumsum([100, *np.random.default_rng(0).integers(50, 125, 30)]).tolist()
    assert run_timeline(deliver_uploads(ends), ends[-1]) == []


@pytest.mark.parametrize("first_row", [300, 1000])
def test_one_outage_does_not_lengthen_the_timeout(first_row):
    recovery = (1000, build_stream(range(first_row, 1001)))
    events = run_timeline(
        [*deliver_live(range(300)), recovery, *deliver_live(range(1001, 1201))], 1500
    )
    assert events == [(360, "firing"), (1000, "resolved"), (1260, "firing")]


@pytest.mark.parametrize("interval", [90, 600, 3600])
def test_a_longer_interval_is_at_most_one_alert(interval):
    rows = [*range(300), *range(300, 40 * interval, interval)]
    assert run_timeline(deliver_live(rows), rows[-1]) == [
        (360, "firing"),
        (300 + interval, "resolved"),
    ]


@pytest.mark.parametrize("step", [HOUR, T0])
def test_a_clock_that_is_set_back_is_not_silence(step):
    deliveries = [(0, build_stream(range(-9000, 0))), *deliver_live(range(600), -step)]
    assert run_timeline(deliveries, 600) == []


def test_a_configured_timeout_is_not_extended():
    events = run_timeline(deliver_uploads([75, 150, 225, 300]), 300, silence="1m")
    assert [second for second, status in events if status == "firing"] == [135, 210, 285]


def test_heartbeats_keep_an_asset_alive_if_all_channels_are_sent_on_change():
    random = np.random.default_rng(0)
    stream = [reading for reading in build_stream(1000) if random.random() < 0.3]
    latest = list({reading[0]: reading for reading in stream}.values())
    heartbeats = [(second, latest) for second in range(30, 1000, 30)]
    assert run_timeline([(0, stream), *heartbeats], 2000) == [(1055, "firing")]


def test_open_rows_are_scored_when_the_asset_stops():
    engine = Engine(build_config({}))
    engine.process_batch([build_readings(build_stream(290) + build_stream(range(290, 300), "ab"))])
    engine.check_silence({"rig": 60})
    assert engine.get_snapshot("rig").time == T0 + 299 * SECOND


def test_a_silent_asset_is_critical_and_a_silent_channel_is_a_warning():
    engine = Engine(build_config({}))
    stream = build_stream(100) + build_stream(range(100, 300), "ab")
    [channel_alert] = engine.process_batch([build_readings(stream)]).events
    [asset_alert] = engine.check_silence({"rig": 60}).events
    assert [
        (alert.kind, alert.channel, alert.severity) for alert in (channel_alert, asset_alert)
    ] == [("silent", "c", "warning"), ("silent", None, "critical")]
