"""Metrics of a fake monitor, for the tests and the generated reference."""

from dataclasses import replace
from datetime import UTC, datetime

from monitor.config.root import build_config
from monitor.delivery.outbox import Outbox
from monitor.metrics import Metrics
from monitor.model.actions import Mute
from monitor.model.snapshot import Coverage, PeerStatus
from tests.web.samples import FakeMonitor, build_alert, build_snapshot

SPECIAL_NAME = 'a "b" \\n \n {c}=, ü'


def build_metrics(*snapshots, **settings):
    monitor = FakeMonitor(*snapshots)
    return Metrics(monitor, build_config({"metrics": settings})), monitor


def build_full_metrics(directory):
    """Return metrics with a sample in every family."""
    alerting = build_snapshot(
        alerts=(build_alert(),), process={"pca": (1.5, 2.0)}, clock_offsets={"flow": -20 * 10**6}
    )
    peer = PeerStatus(group="a", channel="flow", deviation=-0.1, is_deviating=True, score=0.5)
    alerting = replace(alerting, peers=(peer,))
    metrics, monitor = build_metrics(
        alerting, build_snapshot(SPECIAL_NAME, [SPECIAL_NAME], Coverage.WARMING_UP)
    )
    (directory / "tags.csv").write_text(f"tag,asset,area\nT1,{alerting.asset},north\n")
    metrics.apply_config(build_config({"channels": {"map": str(directory / "tags.csv")}}))
    monitor.muted["pump-2", None] = Mute(asset="pump-2", until=datetime(2100, 1, 1, tzinfo=UTC))
    receiver = {"type": "slack", "url": "http://127.0.0.1/s3cret"}
    metrics.watch_receivers(Outbox(build_config({"receivers": [receiver]})).get_stats)
    metrics.watch_problems(lambda: ["receiver:slack"])
    entries = []

    async def refresh_worklist():
        entries[:] = await monitor.get_worklist()

    metrics.watch_worklist(refresh_worklist, entries.copy)
    metrics.messages.labels("plant").inc()
    metrics.set_lag({("plant", 0): 5})
    return metrics
