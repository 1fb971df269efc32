"""State that is corrupt, deleted or slow to upload."""

import shutil
import signal
import time

from tests.chaos.harness import HEALTHY_ROWS
from tests.servers.proxy import LimitingProxy


def check_all_checkpoints_corrupt(harness):
    harness.allowed_problems = {"lost_state"}
    harness.publish_rows(HEALTHY_ROWS + 400)
    monitor = harness.create_replica().start()
    monitor.wait_for_metric("messages_total", harness.published_count)
    assert monitor.stop() == 0
    for path in harness.directory.glob("state/*/*.checkpoint"):
        path.write_bytes(path.read_bytes()[:-9])
    harness.publish_rows(1000)
    monitor.start()
    assert "rebuilt" in harness.wait_for_event(kind="monitor")["summary"]
    harness.assert_matches_replay()


def check_store_deleted(harness):
    harness.start_publishing()
    monitor = harness.create_replica().start()
    harness.wait_for_checkpoints(monitor)
    if harness.store == "topic":
        harness.broker.run_admin_request(
            lambda admin: admin.delete_topics([harness.config["state"]["topic"]])
        )
        monitor.wait_for_log("state topic .* was deleted")
    else:
        (harness.directory / "state").rename(harness.directory / "deleted")
        shutil.rmtree(harness.directory / "deleted")
    kafka = harness.config["kafka"] | {"session_timeout": "7s"}  # Forces a reconnect.
    monitor.write_config(harness.config | {"kafka": kafka})
    monitor.send_signal(signal.SIGHUP)
    monitor.wait_until(lambda: monitor.get_metric("consumer_restarts_total"), "the reconnect")
    harness.wait_for_checkpoints(monitor, 6)
    monitor.kill()
    monitor.start()
    harness.assert_matches_replay()


def check_slow_checkpoint_upload(harness):
    """Scoring never pauses for as long as an upload takes."""
    with LimitingProxy(harness.broker) as proxy:
        harness.config["kafka"]["bootstrap_servers"] = [proxy.address]
        harness.start_publishing()
        monitor = harness.create_replica().start()
        harness.wait_for_checkpoints(monitor, 6)
        proxy.bytes_per_second = monitor.get_metric("checkpoint_bytes") / 8
        upload_seconds, change_times, count = monitor.get_metric("checkpoint_seconds_sum"), [], 0
        while monitor.get_metric("checkpoint_seconds_sum") < upload_seconds + 14:
            if (latest := monitor.get_metric("readings_total")) != count:
                count = latest
                change_times.append(time.monotonic())
            time.sleep(0.1)
        pauses = [b - a for a, b in zip(change_times, change_times[1:], strict=False)]  # noqa: RUF007
        assert max(pauses) < 4, max(pauses)
        proxy.bytes_per_second = float("inf")
        harness.assert_matches_replay()


SCENARIOS = {
    check_all_checkpoints_corrupt: ["directory"],
    check_store_deleted: ["directory", "topic"],
    check_slow_checkpoint_upload: ["topic"],
}
