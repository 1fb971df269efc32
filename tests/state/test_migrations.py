from dataclasses import fields
from datetime import UTC, datetime

from msgspec import json, msgpack

from monitor.config.root import build_config
from monitor.delivery.outbox import Outbox, OutboxState
from monitor.model.actions import Mute
from monitor.state import migrations
from monitor.state.format import VERSION
from monitor.state.migrations import MIGRATIONS, Migration, migrate_asset_part, migrate_manifest
from tests.web.samples import build_alert, resolve_alert


def build_marking_migration(version):
    """Each hook appends its name and version to the tree that it receives."""

    def build_hook(name):
        return lambda state: state | {"hooks": [*state.get("hooks", ()), (name, version)]}

    return Migration(**{hook.name: build_hook(hook.name) for hook in fields(Migration)})


def test_every_older_version_has_a_migration():
    assert sorted(MIGRATIONS) == list(range(1, VERSION))


def test_each_hook_receives_its_part_from_the_stored_version_on(monkeypatch):
    chain = {version: build_marking_migration(version) for version in (1, 2, 3)}
    monkeypatch.setattr(migrations, "MIGRATIONS", chain)
    manifest = migrate_manifest({"partitions": [{"decoder": {}}]}, 2)
    part = migrate_asset_part({"engine": {"grid": {}}, "merge": {}}, 2)
    trees = {
        "decoder": manifest["partitions"][0]["decoder"],
        "manifest": manifest,
        "grid": part["engine"]["grid"],
        "engine": part["engine"],
        "merge": part["merge"],
        "outbox": part,
    }
    for name, tree in trees.items():
        assert tree["hooks"] == [(name, 2), (name, 3)]


def test_version_1_outbox_keeps_its_queue_mute_and_unsent_resolution():
    sent, queued = build_alert(), build_alert(channel="speed")
    mute = Mute(asset="pump-2", channel="flow", until=datetime(2999, 1, 1, tzinfo=UTC))
    pending = [{"event": queued, "queued": 1.0, "may_have_arrived": False, "refusals": 0}]
    old = {"mutes": [mute], "pending": {"slack": pending}, "standing": {"slack": [sent]}}
    unsent = msgpack.decode(msgpack.encode([resolve_alert(sent)]))
    part = {"engine": None, "merge": {}, "outbox": json.encode(old), "unsent": unsent}
    receiver = {"type": "slack", "name": "named-since", "url": "http://127.0.0.1/"}
    outbox = Outbox(build_config({"receivers": [receiver]}))
    outbox.restore(migrate_asset_part(part, 1)["outbox"], [queued])
    queue = json.decode(outbox.save()["pump-2"], type=OutboxState).queues["named-since"]
    assert [notification.event for notification in queue.pending] == [queued, resolve_alert(sent)]
    assert (queue.announced, outbox.list_mutes()) == ([sent], [mute])
