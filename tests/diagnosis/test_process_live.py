"""Every process detector in the real daemon, with a restart in the middle of a fault."""

import msgspec

from monitor.config.root import build_config
from monitor.core.engine import Engine
from monitor.detectors.process import DETECTORS
from monitor.model.readings import Readings
from monitor.sources.native import encode_native_messages
from tests.process_data import NAMES, generate_healthy_rows, to_row_block

SCORING = {
    "grid": {"silence": "1h"},
    "windows": {"test": 60, "reference": 300},
    "alerts": {"sensors": False},
    "process": {"detectors": list(DETECTORS), "margin": 2},
}


def test_daemon_events_equal_replay_events(kafka, replica, webhook, tmp_path):
    reference, topic = to_row_block(generate_healthy_rows(700)), kafka.create_topic()
    reference.values[400:550, 1] += 9
    batches = [
        [Readings.from_table("rig", NAMES, part.times, part.values)]
        for part in (reference[:470], reference[470:])
    ]
    monitor = replica(
        SCORING
        | {
            "kafka": {"bootstrap_servers": [kafka.address], "topics": [{"name": topic}]},
            "receivers": [{"type": "webhook", "url": webhook.url}],
            "state": {"directory": str(tmp_path / "state")},
        }
    )
    for count, batch in enumerate(batches, 1):
        kafka.produce_messages(
            topic,
            [
                {"key": message.key, "value": message.value}
                for message in encode_native_messages(batch)
            ],
        )
        monitor.start()
        monitor.wait_until(lambda n=count: len({e["status"] for e in webhook.events}) == n, "news")
        assert monitor.stop() == 0
    expected = Engine(build_config(SCORING)).process_batch(batches[0] + batches[1]).events
    assert [event.status for event in expected] == ["firing", "resolved"]
    for event in msgspec.json.decode(msgspec.json.encode(expected)):
        assert any(event.items() <= delivered.items() for delivered in webhook.events)
