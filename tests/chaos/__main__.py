"""Runs every scenario against a real broker. Exits with 1 if any fails."""

import argparse
import random
import sys
import time
import traceback
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.chaos import crashes, keying, managed, peers, self_monitoring, silence, state, topics
from tests.chaos.harness import ChaosHarness
from tests.servers.kafka import Broker

STORES = ("directory", "topic")


def run_during_stream(scenario, harness):
    harness.start_publishing()
    first = harness.create_replica().start()
    harness.wait_for_new_events()
    scenario(harness, first)
    harness.assert_matches_replay()


def get_name(scenario):
    return scenario.__name__.removeprefix("check_")


def list_runs():
    """Yield the group, name, function and store of each run."""
    for scenario in (*crashes.BOTH_STORE_SCENARIOS, *crashes.DIRECTORY_SCENARIOS):
        for store in STORES if scenario in crashes.BOTH_STORE_SCENARIOS else STORES[:1]:
            yield "crashes", get_name(scenario), partial(run_during_stream, scenario), store
    for module in (self_monitoring, silence, keying, peers, topics, state, managed):
        for scenario, stores in module.SCENARIOS.items():
            for store in stores:
                yield module.__name__.rpartition(".")[2], get_name(scenario), scenario, store


def run_scenario(name, scenario, harness):
    start_time, failure = time.monotonic(), ""
    try:
        scenario(harness)
        harness.assert_no_traceback()
    except (AssertionError, TimeoutError):
        failure = traceback.format_exc() + "".join(replica.log_tail for replica in harness.replicas)
    seconds, outcome = time.monotonic() - start_time, "FAILED" if failure else "ok"
    deliveries = f"{len(harness.webhook.events)} deliveries"
    print(f"{name:36}{harness.store:11}{deliveries:17}{seconds:4.0f} s  {outcome}", flush=True)
    print(failure, end="", flush=True)
    return not failure


def main():
    runs = list(list_runs())
    names = sorted({name for run in runs for name in run[:2]})
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--only", choices=names, action="append", help="a scenario or a group")
    parser.add_argument("--store", choices=STORES, help="use only this store")
    options = parser.parse_args()
    print(f"seed {options.seed}", flush=True)
    results = []
    with TemporaryDirectory() as root, Broker(Path(root, "broker"), secure=True) as broker:
        for index, (group, name, scenario, store) in enumerate(runs):
            if {group, name} & set(options.only or names) and options.store in (None, store):
                directory, seed = Path(root, str(index)), options.seed + index
                with ChaosHarness(broker, directory, seed, store) as harness:
                    results.append(run_scenario(name, scenario, harness))
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
