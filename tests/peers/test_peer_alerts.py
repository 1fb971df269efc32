"""Peer alerts through the engine, on simulated fleets."""

import numpy as np
import pytest

from monitor.config.root import build_config
from monitor.core.engine import Engine
from monitor.model.actions import Accept, ExcludePeriod, MarkFalse, Recalibrated, Undo
from monitor.model.alerts import AlertLog
from monitor.model.times import SECOND, from_datetime, to_datetime
from monitor.model.worklist import rank_entries
from monitor.sources.simulator.fleets import MINUTE, create_pump_station, create_solar_farm
from monitor.state.format import AssetPart, build_preamble, decode_single_asset, serialize_part

DAY_ROWS, NOON = 96, 48
GROUP = {"name": "farm", "assets": "*", "channels": ["ac_power", "dc_power"]}


def create_engine(group=GROUP, **document):
    return Engine(build_config({"peers": [group], **document}), threads=1)


def create_farm(member_count=6, day_count=8, seed=0, **options):
    farm = create_solar_farm(member_count, day_count, seed, **options)
    farm.is_reported[:] = True
    return farm


def scale_output(fleet, members, start, stop, gain=0.0):
    for table in fleet.tables.values():
        table[start:stop, members] *= gain


def run_fleet(fleet, engine=None):
    engine = engine or create_engine()
    return engine.process_batch(fleet.read_batch()).events + engine.finish_input().events


def summarize_alerts(fleet, events):
    """Return each alert's asset and kind, and the rows at which it fired and resolved."""

    def find_row(time):
        return None if time is None else int(np.searchsorted(fleet.times, time))

    records = AlertLog(events).records.values()
    return sorted(
        (
            record.alert.asset,
            record.alert.kind,
            find_row(record.start_time),
            find_row(record.end_time),
        )
        for record in records
    )


def sort_events(events):
    return sorted(events, key=lambda event: (event.asset, event.time, event.id, event.status))


def copy_through_checkpoint(engine, target):
    events = []
    for asset in reversed(list(engine.assets)):
        part = AssetPart(name=asset, home=0, merge={}, engine=engine.save(asset), outbox=None)
        saved = decode_single_asset(build_preamble() + serialize_part(part))
        events += target.restore(asset, saved.engine).events
    return events


@pytest.mark.parametrize("member_count", [3, 22])
def test_a_trip_on_the_first_day_is_one_alert_that_resolves(member_count):
    farm = create_farm(member_count, 3, size_spread=0.5)
    scale_output(farm, 1, 40, 44)
    farm.add_counters("ac_power")
    events = run_fleet(farm, create_engine(GROUP | {"channels": list(farm.tables)}))
    events = [event for event in events if event.detector == "peer"]
    assert summarize_alerts(farm, events) == [("inverter-2", "tripped", 42, 45)]
    assert events[0].channel == "ac_power"


def test_most_members_can_trip_at_once():
    farm = create_farm(10)
    scale_output(farm, slice(7), 140, 150)
    expected = [(f"inverter-{number}", "tripped", 142, 151) for number in range(1, 8)]
    assert summarize_alerts(farm, run_fleet(farm)) == expected


@pytest.mark.parametrize("member_count", [3, 5])
def test_all_but_one_member_of_a_small_group_can_trip(member_count):
    farm = create_farm(member_count)
    scale_output(farm, slice(1, None), 140, 150)
    expected = [(asset, "tripped", 142, 151) for asset in farm.assets[1:]]
    assert summarize_alerts(farm, run_fleet(farm)) == expected


@pytest.mark.parametrize("fault", ["frozen", "tenfold"])
def test_one_faulty_member_does_not_trip_the_other_two(fault):
    farm = create_farm(3)
    for table in farm.tables.values():
        table[330:, 0] = table[330, 0] if fault == "frozen" else 10 * table[330:, 0]
    assert {event.asset for event in run_fleet(farm)} == {"inverter-1"}


def test_a_trip_stays_active_through_the_night():
    farm = create_farm()
    scale_output(farm, 0, NOON, DAY_ROWS + NOON)
    assert summarize_alerts(farm, run_fleet(farm)) == [("inverter-1", "tripped", 50, 145)]


def test_common_change_raises_no_peer_alert():
    farm = create_solar_farm(12, 30, 1)
    scale_output(farm, slice(None), 520, 540)
    scale_output(farm, slice(None), 1000, 1500, 0.5)
    assert [event for event in run_fleet(farm) if event.detector == "peer"] == []


def test_noise_around_zero_in_the_first_night_is_no_trip():
    farm, random = create_farm(5, 1, period=MINUTE), np.random.default_rng(0)
    for table in farm.tables.values():
        table[:] = np.maximum(table + random.normal(0, 3, table.shape), 0)
    assert [event for event in run_fleet(farm) if event.detector == "peer"] == []


def test_a_new_member_needs_no_warm_up():
    farm = create_farm()
    farm.is_reported[: 3 * DAY_ROWS + 40, 5] = False
    scale_output(farm, 5, 0, 3 * DAY_ROWS + 50)
    assert summarize_alerts(farm, run_fleet(farm)) == [("inverter-6", "tripped", 330, 339)]


def test_staggered_polls_are_aligned():
    farm, engine = create_farm(), create_engine()
    scale_output(farm, 2, 140, 150)
    batch, random = farm.read_batch(), np.random.default_rng(0)
    for index, readings in enumerate(batch):
        readings.time += index * MINUTE + np.repeat(random.integers(30 * SECOND, size=768), 2)
    events = engine.process_batch(batch).events
    assert [(event.asset, event.kind) for event in events] == [("inverter-3", "tripped")] * 2


def test_simultaneous_derates_are_one_alert_each():
    farm = create_farm(10, 20)
    scale_output(farm, [0, 1], 800, 1400, 0.6)
    alerts = summarize_alerts(farm, run_fleet(farm))
    assert [alert[:2] for alert in alerts] == [(f"inverter-{n}", "deviates") for n in (1, 2)]
    assert all(800 < fired < 920 and 1400 < resolved < 1650 for *_, fired, resolved in alerts)


def test_a_constant_deficit_is_ranked_first_and_does_not_alert():
    farm, engine = create_farm(22, 3, size_spread=0.005), create_engine()
    scale_output(farm, 7, 0, None, 0.95)
    assert run_fleet(farm, engine) == []
    first = rank_entries(entry for asset in farm.assets for entry in engine.get_worklist(asset))[0]
    assert (first.asset, first.status) == ("inverter-8", "deviating")
    assert first.peer_deviation == pytest.approx(-0.05, abs=0.02)


def test_idle_member_is_excluded():
    farm = create_farm()
    scale_output(farm, 0, 140, 150)
    farm.tables["is_enabled"] = np.ones_like(farm.tables["ac_power"])
    farm.tables["is_enabled"][140:150, 0] = 0
    assert run_fleet(farm, create_engine(running={"channel": "is_enabled", "above": 0.5})) == []


def test_alerts_detectors_can_disable_peer():
    farm = create_farm()
    scale_output(farm, 0, 140, 150)
    assert run_fleet(farm, create_engine(alerts={"detectors": ["frozen"]})) == []


@pytest.fixture(scope="module")
def station():
    """The first flow sensor reads zero for a while, and the second pump's power is frozen."""
    pumps = create_pump_station(4, 4000, 10, MINUTE)
    assert pumps.level[3000:3200].min() > 0
    pumps.tables["flow"][3000:3200, 0] = 0
    pumps.tables["power"][3050:3400, 1] = pumps.tables["power"][3050, 1]
    return pumps


def create_station_engine():
    return create_engine(GROUP | {"channels": ["flow"]})


def test_member_alert_does_not_duplicate_a_peer_alert(station):
    def list_fired(engine):
        events = run_fleet(station, engine)
        return [
            (e.asset, e.channel, e.detector == "peer")
            for e in sort_events(events)
            if not e.resolution
        ]

    alone = [("pump-1", "flow", False), ("pump-2", "power", False)]
    assert list_fired(Engine(build_config({}))) == alone
    assert list_fired(create_station_engine()) == [("pump-1", "flow", True), alone[1]]


@pytest.mark.parametrize("seed", range(2))
def test_events_do_not_depend_on_batches_arrival_order_or_restarts(station, seed):
    expected = run_fleet(station, create_station_engine())
    random, engine, events = np.random.default_rng(seed), create_station_engine(), []
    stops = [*sorted(random.integers(4000, size=20)), *range(2995, 3210, 7), 4000]
    start = 0
    for now, stop in enumerate(sorted(stops)):
        batch, start = station.read_batch(start, stop), stop
        for index in random.permutation(len(batch)):
            events += engine.process_batch([batch[index]], is_ordered=False).events
            events += engine.compare_peers(10 * now, dict.fromkeys(engine.assets, 10 * now)).events
        if now % 5 == 0:
            previous, engine = engine, create_station_engine()
            assert copy_through_checkpoint(previous, engine) == []
            for asset in previous.assets:
                before, after = previous.get_snapshot(asset), engine.get_snapshot(asset)
                assert (before and before.alerts) == (after and after.alerts)
    events += engine.finish_input().events
    assert sort_events(events) == sort_events(expected)
    assert not engine.rejected


def test_a_silent_member_does_not_stall_the_group():
    farm, engine = create_farm(), create_engine()
    farm.is_reported[100:, 0] = False
    scale_output(farm, 1, 140, 200)
    engine.process_batch(farm.read_batch(0, 146), is_ordered=False)
    assert engine.compare_peers(0, dict.fromkeys(farm.assets, 0)).events == []
    watermarks = dict.fromkeys(farm.assets, 60) | {"inverter-1": 0}
    assert engine.compare_peers(60, watermarks).events == []
    [event] = engine.compare_peers(61, dict.fromkeys(farm.assets, 61)).events
    assert (event.asset, from_datetime(event.time)) == ("inverter-2", farm.times[142])


def create_alerting_engine(gain):
    farm, engine = create_farm(6, 20), create_engine()
    scale_output(farm, 0, 800, None, gain)
    [alert] = engine.process_batch(farm.read_batch(0, 1100)).events
    assert engine.get_snapshot(alert.asset).alerts == (alert,)
    return farm, engine, alert


@pytest.mark.parametrize("gain", [0, 0.6])
@pytest.mark.parametrize("resolution", ["accepted", "false_alert", "recalibrated"])
def test_an_action_ends_the_alert_until_it_is_undone(gain, resolution):
    farm, engine, alert = create_alerting_engine(gain)
    action = {
        "accepted": Accept(asset=alert.asset),
        "false_alert": MarkFalse(asset=alert.asset, alert=alert.id),
        "recalibrated": Recalibrated(asset=alert.asset, channel="ac_power"),
    }[resolution]
    output = engine.apply_action(action)
    assert [(event.id, event.resolution) for event in output.events] == [(alert.id, resolution)]
    assert output.reply
    assert engine.process_batch(farm.read_batch(1100, 1500)).events == []
    events = engine.apply_action(Undo(asset=alert.asset)).events
    events += engine.process_batch(farm.read_batch(1500)).events
    assert [(event.kind, event.status) for event in events] == [(alert.kind, "firing")]


def exclude_rows(engine, farm, start, stop):
    since, until = (to_datetime(int(farm.times[row])) for row in (start, stop))
    engine.apply_action(
        ExcludePeriod(asset="inverter-1", channels=(None,), since=since, until=until)
    )


def get_usual_ratio(engine):
    return engine.save("inverter-1")["peers"]["cells"]["ratio"][0]


def test_excluded_periods_do_not_train_the_baseline():
    farm, engine, restored = create_farm(), create_engine(), create_engine()
    engine.process_batch(farm.read_batch(0, 192))
    ratio = get_usual_ratio(engine)
    exclude_rows(engine, farm, 384, 576)
    exclude_rows(engine, farm, 192, 384)
    copy_through_checkpoint(engine, restored)
    restored.process_batch(farm.read_batch(192, 576))
    assert get_usual_ratio(restored) == ratio
    restored.process_batch(farm.read_batch(576))
    assert get_usual_ratio(restored) != ratio


def test_excluding_a_past_period_removes_it_from_the_baseline():
    farm, engine = create_farm(6, 12), create_engine()
    scale_output(farm, 0, 0, 384, 0.6)
    assert {event.kind for event in run_fleet(farm)} == {"deviates"}
    engine.process_batch(farm.read_batch(0, 384))
    exclude_rows(engine, farm, 0, 383)
    assert engine.process_batch(farm.read_batch(384)).events == []


def test_reload_keeps_the_alerts_of_an_unchanged_group():
    _, engine, alert = create_alerting_engine(0)
    assert engine.apply_config(build_config({"peers": [GROUP | {"assets": "inv*"}]})).events == []
    assert engine.get_snapshot(alert.asset).alerts == (alert,)
    [event] = engine.apply_config(build_config({})).events
    assert (event.id, event.resolution) == (alert.id, "retired")
    assert "peers" not in engine.save(alert.asset)
