from typing import get_args

import numpy as np
import pytest

from monitor.config.process import DetectorName
from monitor.config.root import build_config
from monitor.core import engine as engine_module
from monitor.model.actions import Accept, MarkFalse, Replaced
from monitor.model.errors import InputError
from monitor.model.readings import Readings
from monitor.model.times import SECOND
from monitor.sources.simulator import START, Fault, Plant, create_demo_plant
from monitor.state.format import serialize_part
from tests.core.pump_readings import (
    PUMP,
    create_engine,
    generate_pump_readings,
    generate_steady_readings,
    get_alerted_channels,
    get_event_row,
    get_rows,
    summarize_events,
)

FIRING, RESOLVED = ("firing", None, "silent"), ("resolved", None, "silent")
FAULT = Fault("offset", "pressure", 2700, rows=400, size=2)


def group_by_asset(events):
    return sorted(events, key=lambda event: event.asset)


def restart_engine(engine, **document):
    fresh = create_engine(**document)
    for asset in engine.assets:
        fresh.restore(asset, engine.save(asset))
    return fresh


@pytest.fixture
def running_engine():
    engine = create_engine()
    engine.process_batch([generate_steady_readings("rig", 200)])
    return engine


def test_batches_and_restarts_change_no_event():
    whole = create_engine(threads=1).process_batch(create_demo_plant().read_batch(4000)).events
    engine, plant, events = create_engine(), create_demo_plant(), []
    for rows in (1, 7, 9, 1000, 1640, 1, 2, 333, 1007):
        events += engine.process_batch(plant.read_batch(rows)).events
        engine = restart_engine(engine)
    assert len({event.asset for event in whole}) > 1
    assert group_by_asset(events) == group_by_asset(whole)


@pytest.mark.parametrize("document", [{}, {"process": {"detectors": list(get_args(DetectorName))}}])
def test_later_work_changes_no_saved_state_or_snapshot(document, monkeypatch):
    """Other threads encode the state and read the snapshot while scoring continues."""
    monkeypatch.setattr(engine_module, "MIN_FLEET_ASSETS", 1)
    engine, copy, plant = create_engine(**document), create_engine(**document), create_demo_plant()
    for rows in (2640, 300, 500):
        engine.process_batch(plant.read_batch(rows))
        states = {asset: engine.save(asset) for asset in engine.assets}
        snapshots = {asset: engine.get_snapshot(asset) for asset in engine.assets}
        encoded = {asset: serialize_part(state) for asset, state in states.items()}
        for asset in states:
            copy.restore(asset, engine.save(asset))
            engine.apply_action(Replaced(asset=asset, channel=snapshots[asset].channels[1]))
        engine.process_batch(plant.read_batch(700))
        for asset, snapshot in snapshots.items():
            assert serialize_part(states[asset]) == encoded[asset]
            expected = copy.get_snapshot(asset)
            np.testing.assert_equal(dict(snapshot.scores), dict(expected.scores))
            np.testing.assert_equal(dict(snapshot.limits), dict(expected.limits))


def test_events_do_not_depend_on_the_thread_count(monkeypatch):
    pools, executor = [], engine_module.ThreadPoolExecutor
    monkeypatch.setattr(
        engine_module, "ThreadPoolExecutor", lambda n: pools.append(n) or executor(n)
    )
    serial, threaded = (
        create_engine(threads=n).process_batch(create_demo_plant().read_batch(4000)) for n in (1, 3)
    )
    assert pools == [3]
    assert serial.events == threaded.events != []
    assert list(serial.evidence) == list(threaded.evidence)


def test_a_pinned_asset_alerts_without_a_warm_up():
    engine, plant = create_engine(), Plant(1, faults={PUMP: [FAULT]})
    engine.pin_reference(PUMP, plant.read_batch(2600))
    assert get_alerted_channels(engine.process_batch(plant.read_batch(400)).events) == ["pressure"]


def test_a_dropped_asset_is_unknown(running_engine):
    running_engine.drop_asset("rig")
    assert (
        list(running_engine.assets),
        running_engine.get_snapshot("rig"),
        running_engine.get_evidence("rig", "a"),
    ) == (
        [],
        None,
        None,
    )
    assert running_engine.check_silence({"rig": 1e6}).events == []
    with pytest.raises(InputError, match="no asset is called 'rig'"):
        running_engine.apply_action(Accept(asset="rig"))


def test_a_silent_asset_raises_one_alert_until_its_next_reading(running_engine):
    assert running_engine.check_silence({"rig": 59}).events == []
    (alert,) = running_engine.check_silence({"rig": 60}).events
    assert running_engine.check_silence({"rig": 600}).events == []
    assert (summarize_events([alert]), get_event_row(alert)) == ([FIRING], 259)
    assert running_engine.get_snapshot("rig").alerts == (alert,)
    engine = restart_engine(running_engine)
    assert engine.check_silence({"rig": 700}).events == []
    (resolved,) = engine.process_batch([generate_steady_readings("rig", 1, start=1000)]).events
    assert (resolved.id, resolved.resolution, get_event_row(resolved)) == (
        alert.id,
        "recovered",
        1000,
    )
    assert engine.get_snapshot("rig").alerts == ()
    assert engine.process_batch([generate_steady_readings("rig", 300, start=1001)]).events == []
    (repeated,) = engine.check_silence({"rig": 60}).events
    assert repeated.id != alert.id


def test_only_a_new_reading_marks_an_asset_active_and_resolves_its_silence(running_engine):
    running_engine.check_silence({"rig": 60})
    for start in (199, 190, 100):
        output = running_engine.process_batch(
            [
                generate_steady_readings("rig", 1, start=start),
                generate_steady_readings(f"new-{start}", 1),
            ]
        )
        assert (output.active_assets, output.events) == ({f"new-{start}"}, [])
    output = running_engine.process_batch([generate_steady_readings("rig", 1, start=200)])
    assert (output.active_assets, summarize_events(output.events)) == ({"rig"}, [RESOLVED])


def test_a_past_gap_raises_no_alert(running_engine):
    assert (
        running_engine.process_batch([generate_steady_readings("rig", 300, start=100_000)]).events
        == []
    )


@pytest.mark.parametrize(
    ("period", "grid", "seconds"),
    [(3600, {}, 36_000), (1, {"silence": "5s"}, 5), (1, {"hold": "1h"}, 3600)],
)
def test_asset_silence_timeout(period, grid, seconds):
    engine = create_engine(grid=grid)
    engine.process_batch(Plant(1, period=period * SECOND).read_batch(50))
    assert engine.check_silence({PUMP: seconds - 1}).events == []
    assert summarize_events(engine.check_silence({PUMP: seconds}).events) == [FIRING]


@pytest.mark.parametrize("resolution", ["accepted", "false_alert"])
def test_a_dismissed_silence_does_not_fire_again(running_engine, resolution):
    (alert,) = running_engine.check_silence({"rig": 60}).events
    action = (
        Accept(asset="rig") if resolution == "accepted" else MarkFalse(asset="rig", alert=alert.id)
    )
    assert [event.resolution for event in running_engine.apply_action(action).events] == [
        resolution
    ]
    assert running_engine.check_silence({"rig": 61}).events == []


@pytest.mark.parametrize(
    "changed",
    [
        {"grid": {"lateness": "1m", "hold": "5s"}},
        {"grid": {"period": "1s"}},
        {"bounds": {"channels_per_asset": 20}},
    ],
)
def test_a_changed_config_keeps_the_rows_and_the_alert(changed):
    engine, readings = create_engine(), generate_pump_readings(3600, FAULT)
    early = get_rows(readings) < 2900
    (alert,) = engine.process_batch([readings.select_indexes(early)]).events
    assert engine.apply_config(build_config(changed)).events == []
    (resolved,) = engine.process_batch([readings.select_indexes(~early)]).events
    assert (resolved.id, resolved.resolution) == (alert.id, "recovered")
    assert engine.get_snapshot(PUMP).row_count == 3600


def test_a_changed_period_is_applied(running_engine):
    engine = restart_engine(running_engine, grid={"period": "5s"})
    engine.process_batch([generate_steady_readings("rig", 1500, start=200)])
    assert engine.get_snapshot("rig").period == 5 * SECOND


def test_a_flood_of_asset_names_is_bounded_and_blocks_no_real_asset():
    engine = create_engine(bounds={"assets": 20})
    engine.process_batch([generate_steady_readings("old", 100)])
    engine.process_batch(
        [generate_steady_readings(f"junk-{number}", 1, start=100) for number in range(1000)]
    )
    assert (len(engine.assets), engine.rejected) == (20, {"too_many_assets": 2 * 981})
    for row in range(100, 400):
        engine.process_batch(
            [generate_steady_readings(asset, 1, start=row) for asset in ("new", "old", "newer")]
        )
    assert len(engine.assets) == 20
    assert [engine.get_snapshot(asset).row_count for asset in ("old", "new", "newer")] == [
        400,
        299,
        299,
    ]


def test_continuous_flood_of_one_off_names_does_not_starve_a_new_asset():
    engine = create_engine(bounds={"assets": 20})
    for row in range(100):
        names = [*(f"one-off-{row}-{number}" for number in range(50)), "pump"]
        engine.process_batch([generate_steady_readings(name, 1, start=row) for name in names])
    assert engine.get_snapshot("pump").row_count == 99


def test_one_off_name_does_not_evict_a_silent_asset():
    engine = create_engine(bounds={"assets": 1})
    engine.process_batch([generate_steady_readings("pump", 100)])
    engine.check_silence({"pump": 60})
    engine.process_batch([generate_steady_readings("one-off", 1, start=500)])
    assert list(engine.assets) == ["pump"]


def test_more_real_assets_than_the_bound_do_not_evict_each_other():
    engine = create_engine(bounds={"assets": 2})
    for row in range(100):
        engine.process_batch([generate_steady_readings(asset, 1, start=row) for asset in "xyz"])
    assert {asset: engine.get_snapshot(asset).row_count for asset in engine.assets} == {
        "x": 100,
        "y": 100,
    }
    assert engine.rejected == {"too_many_assets": 200}


def test_a_silent_asset_is_evicted_at_the_bound():
    engine = create_engine(bounds={"assets": 1})
    engine.process_batch([generate_steady_readings("gone", 100)])
    engine.check_silence({"gone": 600})
    events = engine.process_batch([generate_steady_readings("new", 100, start=500)]).events
    assert (summarize_events(events), events[0].resolution) == ([RESOLVED], "retired")
    assert list(engine.assets) == ["new"]


def test_a_long_asset_name_and_an_empty_batch_create_no_asset():
    engine = create_engine()
    empty_readings = Readings.from_table("rig", "ab", START + np.arange(0), np.empty((0, 2)))
    engine.process_batch([generate_steady_readings("x" * 513, 3), empty_readings])
    assert (list(engine.assets), engine.rejected) == ([], {"name_too_long": 6})
