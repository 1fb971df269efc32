import pytest

from monitor.alerts.lifecycle import Lifecycle
from monitor.diagnosis.conditions import Condition, Rank, Subject
from monitor.model.events import Diagnosis

FLOW = Subject("sensors", "flow")


def create_conditions(rank, kind="offset"):
    diagnosis = Diagnosis(
        channel="flow", kind=kind, detector="step", score=2, threshold=1, summary=kind
    )
    return {FLOW: Condition(diagnosis, rank)}


def test_an_alert_fires_once_and_resolves_once_with_the_fields_that_it_fired_with():
    alerts = Lifecycle("pump")
    [fired] = alerts.update_alerts(create_conditions(Rank.FAULT), {}, 10)
    assert alerts.update_alerts(create_conditions(Rank.FAULT, "gain"), {}, 20) == []
    assert alerts.update_alerts(create_conditions(Rank.SPIKE, "spike"), {}, 25) == []
    [resolved] = alerts.update_alerts({}, {FLOW: "recovered"}, 30)
    assert (resolved.id, resolved.kind, resolved.resolution) == (fired.id, "offset", "recovered")
    assert alerts.update_alerts({}, {FLOW: "recovered"}, 40) == []


def test_a_more_severe_condition_supersedes_the_alert():
    alerts = Lifecycle("pump")
    [spike] = alerts.update_alerts(create_conditions(Rank.SPIKE, "spike"), {}, 10)
    resolved, fired = alerts.update_alerts(create_conditions(Rank.FAULT), {}, 20)
    assert (resolved.id, resolved.resolution) == (spike.id, "superseded")
    assert (spike.severity, fired.severity, fired.status) == ("info", "warning", "firing")


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_condition_removed_without_a_resolution_is_retired(is_restored):
    alerts = Lifecycle("pump")
    [fired] = alerts.update_alerts(create_conditions(Rank.FAULT), {}, 10)
    if is_restored:
        state, alerts = alerts.save(), Lifecycle("pump")
        alerts.restore(state)
    [resolved] = alerts.update_alerts({}, {}, 20)
    assert (resolved.id, resolved.resolution) == (fired.id, "retired")
