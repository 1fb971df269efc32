import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from monitor.metrics import instruments
from monitor.model.status import Health
from tests.metrics.samples import SPECIAL_NAME, build_full_metrics, build_metrics
from tests.servers.prometheus import run_promtool
from tests.web.samples import build_alert, build_snapshot, resolve_alert


async def scrape_samples(metrics):
    """Return values by unprefixed metric name, then by label values in order of label name."""
    body, _ = await metrics.render_scrape()
    samples = {}
    for family in text_string_to_metric_families(body.decode()):
        for sample in family.samples:
            series = samples.setdefault(sample.name.removeprefix("sensor_monitor_"), {})
            labels = tuple(value for _, value in sorted(sample.labels.items()))
            assert labels not in series
            series[labels] = sample.value
    return samples


def build_snapshots(seed, **changes_to_last):
    """Healthy noise on 100 assets of 10 channels."""
    random, names = np.random.default_rng(seed), [f"c{number}" for number in range(10)]
    fields = [
        {"e_score": random.uniform(0, 0.1, 10), "peak_ratio": random.uniform(0, 0.5, 10)}
        for _ in range(100)
    ]
    fields[-1] |= changes_to_last
    return [
        build_snapshot(f"a{number:02}", names, **overrides)
        for number, overrides in enumerate(fields)
    ]


@pytest.fixture
def full_metrics(tmp_path):
    return build_full_metrics(tmp_path)


async def test_promtool_accepts_the_scrape(full_metrics):
    body, _ = await full_metrics.render_scrape()
    checked = run_promtool("check", "metrics", stdin=body.decode())
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    assert b"s3cret" not in body


async def test_values_match_the_snapshot():
    snapshot = build_snapshot(
        e_score=np.array([1 / 3, 0, 0, np.nan]), grubbs_outliers=np.array([0, 3, 0, 0])
    )
    samples = await scrape_samples(build_metrics(snapshot)[0])
    assert samples["e_score"]["pump-2", "flow"] == 1 / 3
    assert ("pump-2", "speed") not in samples["e_score"]
    assert list(samples["grubbs_flag"].values()) == [0, 1, 0, 0]
    assert samples["score"]["pump-2", "speed", "residual"] == 0.02
    assert samples["limit"]["pump-2", "speed", "residual"] == 0.2


async def test_special_characters_and_warm_up_are_exported(full_metrics):
    samples = await scrape_samples(full_metrics)
    assert samples["observed"][SPECIAL_NAME, SPECIAL_NAME] == 41
    assert samples["asset_warm_up_ratio"] == {(SPECIAL_NAME,): 0.4, ("pump-2",): 1}
    assert samples["asset_channels"][SPECIAL_NAME, "warming_up"] == 1
    assert samples["alert_muted"] == {("pump-2", "flow", "decoupled", "warning"): 1}


async def test_only_channels_with_a_clock_offset_have_an_offset_series(full_metrics):
    assert (await scrape_samples(full_metrics))["clock_offset_seconds"] == {("pump-2", "flow"): -20}


async def test_moved_asset_or_partition_leaves_no_series():
    metrics, monitor = build_metrics(build_snapshot(alerts=(build_alert(),)))
    metrics.count_events([resolve_alert(build_alert(channel="speed"))])
    metrics.set_lag({("plant", 0): 5, ("plant", 1): 2})
    assert (await scrape_samples(metrics))["consumer_lag_messages"] == {(): 7}
    monitor.snapshots, monitor.state = {}, Health(live=True, ready=False)
    metrics.set_lag({("plant", 1): 2})
    assert b"pump-2" not in (await metrics.render_scrape())[0]
    samples = await scrape_samples(metrics)
    assert samples["partition_lag_messages"] == {("1", "plant"): 2}
    assert (samples["live"], samples["ready"]) == ({(): 1}, {(): 0})


async def test_alert_between_two_scrapes_is_exported(monkeypatch):
    recurring, brief = build_alert(), build_alert(channel="speed")
    metrics, _ = build_metrics(build_snapshot(alerts=(recurring,)))
    metrics.count_events(
        [recurring, resolve_alert(recurring), brief, resolve_alert(brief), recurring]
    )
    samples = await scrape_samples(metrics)
    assert {key[1]: value for key, value in samples["alert_firing"].items()} == {
        "flow": 1,
        "speed": 0,
    }
    assert samples["events_total"]["decoupled", "firing"] == 3
    monkeypatch.setattr(instruments, "RESOLVED_ALERT_SECONDS", 0)
    assert list((await scrape_samples(metrics))["alert_firing"].values()) == [1]


async def test_worst_channels_are_within_the_budget():
    e_score, ratio = np.zeros(10), np.zeros(10)
    e_score[1], ratio[2] = 0.7, 0.9
    snapshots = build_snapshots(
        0, e_score=e_score, peak_ratio=ratio, alerts=(build_alert("a99", "c3"),)
    )
    samples = await scrape_samples(build_metrics(*snapshots, channels=100, detailed_channels=20)[0])
    assert (len(samples["e_score"]), len(samples["score"])) == (100, 20)
    assert samples["channels_omitted"] == {(): 900}
    for channel in ("c1", "c2", "c3"):
        assert samples["e_score"]["a99", channel] == e_score[int(channel[1])]
        assert ("a99", channel, "residual") in samples["score"]
    assert len(samples["asset_peak_ratio"]) == 100


async def test_healthy_noise_changes_few_series():
    first = await scrape_samples(build_metrics(*build_snapshots(1), channels=100)[0])
    second = await scrape_samples(build_metrics(*build_snapshots(2), channels=100)[0])
    assert len(first["e_score"].keys() & second["e_score"].keys()) >= 75


@pytest.mark.parametrize(("settings", "expected_count"), [({}, 1000), ({"channels": 0}, 0)])
async def test_all_channels_are_exported_unless_limited(settings, expected_count):
    samples = await scrape_samples(build_metrics(*build_snapshots(0), **settings)[0])
    assert len(samples.get("e_score", ())) == len(samples.get("limit", ())) == expected_count
