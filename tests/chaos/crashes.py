"""Each scenario gets a harness with one running replica, and leaves at least one running."""

import resource
import signal
import time

from tests.chaos.harness import PARTITIONS, SESSION_SECONDS
from tests.servers import wait_until


def kill_repeatedly(harness, first, count=50):
    """Most kills hit scoring and checkpointing; some hit the start, the join or the restore."""
    for _ in range(count):
        harness.sleep_randomly(2)
        first.kill()
        first.start(wait=harness.random.random() < 0.75)
    first.wait_until(lambda: first.get("/readyz")[0] == 200, "readiness")


def check_broker_restart(harness, first):
    with harness.publish_lock:
        harness.broker.stop()
        first.wait_until(lambda: first.get("/readyz")[0] == 503, "the outage to show")
        assert first.get("/healthz")[0] == 200
        harness.broker.start()
    harness.wait_for_new_events()


def scale_out_and_in(harness, first):
    while len(harness.replicas) < PARTITIONS:
        harness.create_replica().start(wait=False)
    others = harness.replicas[1:]
    harness.wait_for_asset_distribution(first, *others)
    harness.wait_for_new_events(3)
    assert first.stop() == 0
    others[0].kill()
    harness.wait_for_asset_distribution(others[1])


def pause_replica(harness, first):
    """The replica is paused with undelivered events, which are stale when it resumes."""
    second = harness.create_replica().start()
    harness.wait_for_asset_distribution(first, second)
    harness.webhook.get_response = lambda post: 503
    first.wait_until(lambda: first.get_metric("outbox_pending_events"), "an undelivered event")
    first.send_signal(signal.SIGSTOP)
    pause_time = time.monotonic()
    harness.webhook.get_response = lambda post: 200
    harness.wait_for_asset_distribution(second)
    harness.wait_for_checkpoints(second)
    time.sleep(max(0, pause_time + SESSION_SECONDS - time.monotonic()))
    first.send_signal(signal.SIGCONT)
    first.wait_for_log("was paused")
    harness.wait_for_asset_distribution(first, second)


def check_failing_then_slow_receiver(harness, first):
    harness.webhook.stop()
    first.wait_until(lambda: first.get_metric("outbox_pending_events") >= 3, "undelivered events")
    harness.wait_for_checkpoints(first)
    first.kill()
    first.start()
    posts, before = harness.webhook.posts, len(harness.webhook.posts)
    harness.webhook.get_response = lambda post: (429, {"Retry-After": "1"})
    harness.webhook.start()
    wait_until(lambda: len(posts) >= before + 2, "attempts that get 429")
    harness.webhook.get_response = lambda post: time.sleep(2.5) or 504  # Slower than the timeout.
    before = len(posts)
    wait_until(lambda: len(posts) >= before + 2, "attempts that time out")
    harness.webhook.get_response = lambda post: 200


def check_full_disk(harness, first):
    """A limit on the size of its files fails a write halfway, as a full disk does."""
    harness.wait_for_checkpoints(first)
    resource.prlimit(first.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    first.wait_for_log("Cannot write checkpoints")
    harness.wait_for_new_events(3)
    assert harness.count_committed() < harness.published_count
    first.kill()
    first.start()


def check_truncated_checkpoint(harness, first):
    harness.wait_for_checkpoints(first, 2 * PARTITIONS)
    first.kill()
    files = harness.directory.glob("state/*/*.checkpoint")
    newest = max(files, key=lambda path: path.stat().st_mtime_ns)
    newest.write_bytes(newest.read_bytes()[: harness.random.randrange(newest.stat().st_size)])
    first.start()
    first.wait_for_log("is corrupt")


BOTH_STORE_SCENARIOS = (
    kill_repeatedly,
    check_broker_restart,
    scale_out_and_in,
    pause_replica,
    check_failing_then_slow_receiver,
)
DIRECTORY_SCENARIOS = (check_full_disk, check_truncated_checkpoint)
