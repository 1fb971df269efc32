"""The incremental alert index agrees with pairing and sorting every retained event."""

import random
from types import SimpleNamespace

import pytest

from monitor.daemon import history as history_module
from monitor.daemon.history import HistoryView
from monitor.model import history as history_model
from monitor.model.history import AssetHistory
from monitor.model.times import SECOND
from monitor.web import alert_index
from monitor.web.alert_index import AlertIndex
from tests.web.samples import START, build_alert, resolve_alert

RECENT_EVENT_COUNT = 12


def create_index(view):
    return AlertIndex(SimpleNamespace(get_alert_records=view.get_alert_records, get_assets=dict))


@pytest.mark.parametrize("max_changes", [0, 1000], ids=["sorted again", "inserted"])
def test_index_follows_events_evictions_and_removals(max_changes, monkeypatch):
    monkeypatch.setattr(alert_index, "MAX_INCREMENTAL_CHANGES", max_changes)
    monkeypatch.setattr(history_module, "MAX_RECENT_EVENTS", RECENT_EVENT_COUNT)
    monkeypatch.setattr(history_model, "MAX_RESOLVED_ALERTS", 3)
    generator, view = random.Random(0), HistoryView()
    index, histories, active_alerts, recent_events = create_index(view), {}, {}, []
    for step in range(600):
        asset, time = generator.choice("abcde"), START + step // 3 * SECOND
        if generator.random() < 0.03:
            view.remove_assets([asset])
            histories.pop(asset, None)
            recent_events = [event for event in recent_events if event.asset != asset]
            continue
        if alert := active_alerts.pop(asset, None):
            event = resolve_alert(alert, time=time)
        else:
            event = active_alerts[asset] = build_alert(asset, f"channel-{step}", time)
        if asset != "e":  # Like a retired asset, it has events but no history.
            histories[asset] = histories.get(asset, AssetHistory()).add_event(event, None)
            view.update_histories(histories)
        view.add_events([event])
        recent_events = [*recent_events, event][-RECENT_EVENT_COUNT:]
        if generator.random() < 0.5:
            continue
        records = [record for history in histories.values() for record in history.alerts.values()]
        events = {*recent_events, *(record.resolved for record in records if record.resolved)}
        expected = [event for event in events if event.status == "resolved"]
        expected.sort(key=lambda event: (-event.time.timestamp(), event.id))
        assert [record.resolved for record in index.list_resolved()] == expected
        assert [record.resolved for record in index.list_resolved(asset)] == [
            event for event in expected if event.asset == asset
        ]
        assert all(index.find_alert(event.id).resolved == event for event in expected)


def test_event_replaces_only_its_own_assets_records():
    view = HistoryView()
    view.add_events([build_alert("a"), build_alert("b")])
    previous = dict(view.get_alert_records())
    view.add_events([resolve_alert(build_alert("a"))])
    assert view.get_alert_records()["b"] is previous["b"]
    assert not previous["a"][build_alert("a").id].resolved
    assert view.get_alert_records()["a"][build_alert("a").id].resolved
