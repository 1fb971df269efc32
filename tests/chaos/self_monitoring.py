"""A user with only a webhook is notified when the monitor cannot score or deliver."""

import gzip
import json
import resource
import time

from tests.servers import find_free_ports
from tests.servers.webhook import Collector


def check_no_broker(harness):
    """The alert survives a crash, and resolves once the address is corrected."""
    harness.set_alert_delay("4s")
    unreachable = {"bootstrap_servers": [f"127.0.0.1:{find_free_ports(1)[0]}"]}
    monitor = harness.create_replica()
    monitor.write_config(harness.config | {"kafka": harness.config["kafka"] | unreachable})
    monitor.start(wait=False).wait_for_problem("connection refused")
    harness.wait_for_event(kind="monitor", detector="source", severity="critical")
    monitor.kill()
    monitor.write_config(harness.config)
    monitor.start()
    for alert in harness.find_events(status="firing"):
        harness.wait_for_event(id=alert["id"], resolution="recovered")


def check_undecodable_input(harness):
    """A clean stop resolves the alert."""
    harness.set_alert_delay()
    monitor = harness.create_replica().start()
    harness.broker.produce_messages(harness.topic, [b"{oops"] * 20)
    monitor.wait_for_problem("20 of the latest 20 messages .* cannot be decoded")
    alert = harness.wait_for_event(kind="monitor", detector="undecodable", severity="critical")
    assert monitor.stop() == 0
    assert harness.find_events(id=alert["id"], resolution="retired")


def check_failing_checkpoints(harness):
    harness.set_alert_delay()
    harness.start_publishing()
    monitor = harness.create_replica().start()
    resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    alert = harness.wait_for_event(kind="monitor", detector="checkpoint")
    resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    harness.wait_for_event(id=alert["id"], resolution="recovered")


def check_failing_receiver(harness):
    harness.set_alert_delay()
    with Collector() as pager:
        pager.get_response = lambda post: (400, {}, b"Invalid routing key")
        harness.config["receivers"].append({"type": "webhook", "name": "pager", "url": pager.url})
        harness.start_publishing()
        monitor = harness.create_replica().start()
        alert = harness.wait_for_event(kind="monitor", detector="receiver")
        assert "Receiver pager is failing: HTTP 400" in alert["summary"]
        assert "Invalid routing key" in monitor.log
        pager.get_response = lambda post: 200
        harness.wait_for_event(id=alert["id"], resolution="recovered")
        harness.stop_publishing()
        monitor.wait_for_metric("messages_total", harness.published_count)
        monitor.wait_for_metric("outbox_pending_events", 0)
        assert {event["id"] for event in pager.events} == {
            event["id"] for event in harness.webhook.events
        }


def check_growing_lag(harness):
    """Each small message takes the monitor far longer to decode than it takes to produce."""
    harness.set_alert_delay("10s")
    harness.config["kafka"]["topics"][0]["envelope"] = "gzip"
    row = {"asset": "pump", "timestamp": 1_700_000_000, "values": {"flow": 1}}
    message = gzip.compress(json.dumps([row] * 20_000).encode())
    monitor = harness.create_replica().start()

    def has_alerted():
        harness.broker.produce_messages(harness.topic, [message] * 300)
        time.sleep(0.5)
        return harness.find_events(kind="monitor", detector="lag")

    monitor.wait_until(has_alerted, "the lag alert")


SCENARIOS = dict.fromkeys(
    (
        check_no_broker,
        check_undecodable_input,
        check_failing_checkpoints,
        check_failing_receiver,
        check_growing_lag,
    ),
    ("directory",),
)
