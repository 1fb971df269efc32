"""A faulty plant that publishes to a real broker, its replicas, and the check of their events."""

import json
import random
import subprocess
import threading
import time
import uuid
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import yaml

from monitor.model.times import SECOND, from_datetime
from monitor.sources.faults import FAULT_KINDS
from monitor.sources.native import encode_native_messages
from monitor.sources.simulator import Fault, Plant
from tests.servers import wait_until
from tests.servers.daemon import COMMAND, Replica
from tests.servers.webhook import Collector

PARTITIONS, ASSETS, CHANNELS = 3, 6, 8
HEALTHY_ROWS, FAULT_INTERVAL_ROWS, FAULT_ROWS = 1500, 500, 150
SLICE_ROWS, SLICE_SECONDS = 60, 0.4
TAIL_ROWS = 100  # `replay` closes the last rows at the end of its file, and the daemon cannot.
SESSION_SECONDS = 6
SCORING = {
    "windows": {"test": 40, "reference": 800, "hop": 10},
    # Silence is timed by the wall clock, which `replay` does not have.
    "grid": {"silence": "1h"},
}


def build_faulty_plant(seed, assets=ASSETS, channels=CHANNELS):
    def generate_faults(asset, start, stop):
        first, last = (max(0, (row - HEALTHY_ROWS) // FAULT_INTERVAL_ROWS) for row in (start, stop))
        for cycle in range(max(0, first - 1), last + 1):
            generator = random.Random(f"{seed} {asset} {cycle}")
            channel, partner = generator.sample(plant.machines[asset].names, 2)
            begin = (
                HEALTHY_ROWS
                + cycle * FAULT_INTERVAL_ROWS
                + generator.randrange(FAULT_INTERVAL_ROWS)
            )
            kind = generator.choice(FAULT_KINDS)
            yield Fault(kind, channel, begin, FAULT_ROWS, partner if kind == "swapped" else None)

    plant = Plant(assets, channels, seed=seed, faults=generate_faults)
    return plant


def partition_by_asset(index, readings):
    return [(index % PARTITIONS, readings)]


def partition_by_tag(index, readings):
    """Spread the channels of each asset over all partitions, as a historian bridge does."""
    partitions = (readings.channel + index) % PARTITIONS
    return [(number, readings.select_indexes(partitions == number)) for number in range(PARTITIONS)]


def run_replay(directory, plant, scoring):
    """Return the events of the `replay` command for the rows that `plant` has generated."""
    recording, config = directory / "readings.csv", directory / "replay.yaml"
    config.write_text(yaml.safe_dump(scoring))
    with recording.open("w") as file:
        print("timestamp,asset,channel,value", file=file)
        for asset, machine in plant.machines.items():
            table = plant.read_table(asset, 0, plant.row).tolist()
            for at, row in zip(plant.get_times(0, plant.row).tolist(), table, strict=True):
                cells = zip(machine.names, row, strict=True)
                file.writelines(f"{at / SECOND},{asset},{n},{value}\n" for n, value in cells)
    command = [*COMMAND, "replay", recording, "--config", config, "--output", "jsonl"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def find_differences(expected, delivered):
    """List how the deliveries, which may have duplicates, differ from the expected events."""
    expected_by_key = {(event["id"], event["status"]): event for event in expected}
    seen, latest, problems = set(), {}, []
    for body in delivered:
        event = {name: value for name, value in body.items() if name != "link"}
        key = alert, status = event["id"], event["status"]
        if key not in expected_by_key:
            problems.append(f"extra: {event}")
        elif event != expected_by_key[key]:
            problems.append(f"different: {event} is not {expected_by_key[key]}")
        if status == "resolved" and (alert, "firing") not in seen:
            problems.append(f"resolved before it fired: {event}")
        seen.add(key)
        latest[alert] = status
    problems += [f"lost: {expected_by_key[key]}" for key in expected_by_key.keys() - seen]
    resolved_ids = (alert for alert, status in seen if status == "resolved")
    return problems + [
        f"left firing: {alert}" for alert in resolved_ids if latest[alert] == "firing"
    ]


class ChaosHarness(ExitStack):
    def __init__(self, broker, directory, seed, store="directory"):
        super().__init__()
        self.broker, self.directory, self.store = broker, Path(directory), store
        self.directory.mkdir(parents=True, exist_ok=True)
        self.random = random.Random(seed)
        self.plant = build_faulty_plant(seed)
        self.topic = broker.create_topic(partitions=PARTITIONS)
        self.group = f"group-{uuid.uuid4().hex[:8]}"
        self.webhook = self.enter_context(Collector())
        self.replicas = []
        self.partitioner = partition_by_asset
        self.allowed_problems = set()  # The monitor alerts that `stop_and_verify` tolerates.
        self.published_count = 0
        self.publish_lock = threading.Lock()
        self._done = threading.Event()
        self._publisher = threading.Thread(target=self._publish_until_stopped)
        self.callback(self.stop_publishing)
        state = {"topic": f"{self.topic}.state"} if store == "topic" else {}
        self.config = SCORING | {
            "kafka": {
                "bootstrap_servers": [broker.address],
                "topics": [{"name": self.topic}],
                "group_id": self.group,
                "session_timeout": f"{SESSION_SECONDS}s",
            },
            "receivers": [{"type": "webhook", "url": self.webhook.url, "timeout": "2s"}],
            "delivery": {"max_backoff": "1s"},
            "state": {"interval": "500ms"} | state,
        }

    def create_replica(self):
        self.replicas.append(self.enter_context(Replica(self.directory, self.config)))
        return self.replicas[-1]

    def publish_rows(self, rows):
        with self.publish_lock:
            messages = []
            for index, readings in enumerate(self.plant.read_batch(rows)):
                for partition, part in self.partitioner(index, readings):
                    encoded = encode_native_messages([part])
                    messages += [(message.time, partition, message.value) for message in encoded]
            records = [{"partition": at, "value": value} for _, at, value in sorted(messages)]
            self.broker.produce_messages(self.topic, records, max_batch_size=2**18)
            self.published_count += len(records)

    def start_publishing(self):
        """Publish the warm-up, and from then on keep publishing."""
        self.publish_rows(HEALTHY_ROWS)
        self._publisher.start()

    def _publish_until_stopped(self):
        while not self._done.wait(SLICE_SECONDS):
            self.publish_rows(SLICE_ROWS)

    def stop_publishing(self):
        self._done.set()
        if self._publisher.ident:
            self._publisher.join()

    def sleep_randomly(self, max_seconds):
        time.sleep(self.random.uniform(0, max_seconds))

    def wait_for_new_events(self, count=1):
        """Wait until the webhook has accepted events that it had not seen before."""

        def count_distinct():
            return len({(event["id"], event["status"]) for event in self.webhook.events})

        before = count_distinct()
        wait_until(lambda: count_distinct() >= before + count, "new events")

    def wait_for_checkpoints(self, replica, count=PARTITIONS):
        before = replica.get_metric("checkpoint_seconds_count")
        has_enough = lambda: replica.get_metric("checkpoint_seconds_count") >= before + count  # noqa: E731
        replica.wait_until(has_enough, "checkpoints")

    def wait_for_asset_distribution(self, *replicas):
        """Wait until each asset shows on exactly one replica, and each replica has some."""

        def is_distributed():
            asset_sets = [replica.list_assets() for replica in replicas]
            listed = sorted(asset for assets in asset_sets for asset in assets)
            return all(asset_sets) and listed == sorted(self.plant.machines)

        replicas[0].wait_until(is_distributed, f"{len(replicas)} replica(s) to share the assets")

    def wait_for_event(self, seconds=120, **fields):
        """Wait until the webhook has accepted an event with these fields, and return it."""
        description = f"an event with {fields}"
        return wait_until(lambda: self.find_events(**fields), description, seconds)[0]

    def find_events(self, **fields):
        return [event for event in self.webhook.events if event.items() >= fields.items()]

    def count_committed(self):
        offsets = self.broker.run_admin_request(
            lambda admin: admin.list_consumer_group_offsets(self.group)
        )
        items = offsets.items()
        return sum(at.offset for key, at in items if not key.topic.endswith(".repartition"))

    def stop_and_verify(self):
        """Let the replicas finish and stop them. Returns the expected events and the problems."""
        self.stop_publishing()
        end = self.plant.get_times(self.plant.row, self.plant.row + 1)[0]
        self.publish_rows(TAIL_ROWS)

        def select_before_end(events):
            return [e for e in events if from_datetime(datetime.fromisoformat(e["time"])) < end]

        scoring = SCORING | {"peers": self.config.get("peers", [])}
        expected = select_before_end(run_replay(self.directory, self.plant, scoring))
        running = [replica for replica in self.replicas if replica.process.poll() is None]
        running[0].wait_until(
            lambda: self.count_committed() == self.published_count, "the last commit"
        )
        last_row = self.plant.get_times(self.plant.row - TAIL_ROWS // 2, self.plant.row)[0] / SECOND

        def has_scored_all():
            series = [
                sample
                for replica in running
                for sample in replica.get_series("asset_timestamp_seconds")
            ]
            return sum(sample.value >= last_row for sample in series) == len(self.plant.machines)

        running[0].wait_until(has_scored_all, "the last rows")
        for replica in running:
            replica.wait_until(
                lambda replica=replica: not replica.get_metric("outbox_pending_events"),
                "an empty outbox",
            )
        codes = [replica.stop() for replica in running]
        delivered = [event for event in self.webhook.events if event["kind"] != "monitor"]
        problems = find_differences(expected, select_before_end(delivered))
        problems += [
            f"monitor alert: {event['summary']}"
            for event in self.find_events(kind="monitor")
            if event["detector"] not in self.allowed_problems
        ]
        problems += [f"SIGTERM gave exit code {code}" for code in codes if code]
        crashes = (replica.log.partition("Traceback")[2] for replica in self.replicas)
        problems += [f"traceback{crash[:3000]}" for crash in crashes if crash]
        return expected, problems

    def assert_matches_replay(self, min_event_count=1):
        if self._publisher.is_alive():
            self.wait_for_new_events()
        expected, problems = self.stop_and_verify()
        assert len(expected) >= min_event_count
        assert not problems, "\n".join(problems[:8])

    def assert_no_traceback(self):
        for replica in self.replicas:
            assert "Traceback" not in replica.log, replica.log.partition("Traceback")[2][:3000]

    def set_alert_delay(self, duration="2s"):
        self.config["delivery"] = self.config["delivery"] | {"monitor_alert_after": duration}
