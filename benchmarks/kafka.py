"""From a real broker to alerts: the daemon against two peers and a bare aiokafka loop."""

import asyncio
import math
import subprocess
import sys
import time
from statistics import mean

from aiokafka import AIOKafkaConsumer, TopicPartition

from benchmarks.harness import create_parser, format_against_target, print_table
from benchmarks.live import Topic, create_monitor, pin_to_one_core, read_cpu_seconds, start_broker
from monitor.sources.simulator import Plant
from tests.servers.webhook import Collector

ASSETS, CHANNELS, HOP_ROWS = 4, 64, 10
SCRAPE_SECONDS = 15
IDLE_SECONDS = 0.05  # The daemon is idle below this much CPU time per half second.
PEERS = {"quix": "Quix Streams + River", "confluent": "confluent-kafka + numpy"}
NARROW_PEERS = {"bare": "aiokafka, only counting"}


def count_messages(broker, topic_name):
    """Return the end offset of a topic with one partition."""

    async def fetch_end_offset():
        partition = TopicPartition(topic_name, 0)
        async with AIOKafkaConsumer(bootstrap_servers=broker.address) as consumer:
            return (await consumer.end_offsets([partition]))[partition]

    return asyncio.run(fetch_end_offset())


def wait_for_next_scrape(monitor):
    """Wait for a usual scrape interval, or until the daemon is idle."""
    deadline, cpu_seconds = time.monotonic() + SCRAPE_SECONDS, -math.inf
    while time.monotonic() < deadline and read_cpu_seconds(monitor) > cpu_seconds + IDLE_SECONDS:
        cpu_seconds = read_cpu_seconds(monitor)
        time.sleep(0.5)
        monitor.check_running()


def measure_daemon(monitor, topic, plant, rows, narrow):
    """Return the CPU time for the backlog, excluding start-up and the final checkpoint."""
    for _ in range(2):  # The first may compile the kernels.
        idle = read_cpu_seconds(monitor.start())
        monitor.stop()
    topic.publish_batches(plant.iterate_batches(500, plant.row + rows), narrow=narrow)
    monitor.start()
    while monitor.get_metric("readings_total") < rows * ASSETS * CHANNELS:
        wait_for_next_scrape(monitor)
    validated = monitor.config["kafka"]["outputs"].get("validated")
    while validated and count_messages(topic.broker, validated) < (rows - HOP_ROWS) * ASSETS:
        assert "Dropped" not in monitor.log, monitor.log[-2000:]
        time.sleep(0.5)
    seconds = read_cpu_seconds(monitor) - idle
    monitor.stop()
    return seconds


def measure_peer(name, topic, messages):
    command = [sys.executable, "-m", "benchmarks.peers", name, topic.broker.address, topic.name]
    output = subprocess.check_output([*command, str(messages)], preexec_fn=pin_to_one_core)
    return float(output.split()[0])


def measure_round(broker, directory, rows, narrow, peers):
    """Return the CPU seconds of the daemon, of the daemon on the next rows, and of each peer."""
    topic, plant = Topic(broker), Plant(ASSETS, CHANNELS)
    messages = rows * ASSETS * (CHANNELS if narrow else 1)
    with Collector() as webhook, create_monitor(topic, directory, webhook) as monitor:
        first_seconds = measure_daemon(monitor, topic, plant, rows, narrow)
        peer_seconds = [measure_peer(name, topic, messages) for name in peers]
        # New assets refit their models often, so the next rows cost less.
        return first_seconds, measure_daemon(monitor, topic, plant, rows, narrow), *peer_seconds


def compare_with_peers(broker, directory, rows, narrow, round_count=1):
    """A shared machine's speed varies, so the times are means over alternating runs."""
    readings, peers = rows * ASSETS * CHANNELS, PEERS | (NARROW_PEERS if narrow else {})
    rounds = [measure_round(broker, directory, rows, narrow, peers) for _ in range(round_count)]
    first_seconds, next_seconds, *peer_seconds = map(mean, zip(*rounds, strict=True))
    table = [
        ("sensor-monitor", readings / first_seconds, "", ""),
        ("sensor-monitor, the next rows", readings / next_seconds, "", ""),
    ]
    for name, seconds in zip(peers, peer_seconds, strict=True):
        target = 0.5 if name in NARROW_PEERS else 3 if narrow else 5
        ratios = (
            format_against_target(seconds / own, target) for own in (first_seconds, next_seconds)
        )
        table.append((peers[name], readings / seconds, *ratios))
    shape = "one reading per message" if narrow else "wide JSON"
    title = f"Kafka to alerts, {shape}: {ASSETS} assets x {CHANNELS} channels x {rows:,} rows"
    header = "Consumer", "Readings per CPU-second", "sensor-monitor's ratio", "On the next rows"
    print_table(title, header, table)
    ratios = (f"{min(own[2 : 2 + len(PEERS)]) / own[0]:.1f}x" for own in rounds)
    print("\nAgainst the faster peer, by round:", ", ".join(ratios), flush=True)


def measure_options(broker, directory, rows):
    """Compare the same work with no option, through a repartition topic, and with an output."""
    seconds = {}
    for option in ("None", "Repartition topic", "Validated output"):
        topic = Topic(broker)
        outputs = {"validated": f"{topic.name}.validated"} if option == "Validated output" else {}
        if option == "Repartition topic":
            broker.create_topic(f"{topic.name}.repartition", topic.partitions)
        with Collector() as webhook, create_monitor(topic, directory, webhook, outputs) as monitor:
            seconds[option] = measure_daemon(monitor, topic, Plant(ASSETS, CHANNELS), rows, False)
    table = [
        (option, cost, format_against_target(cost / seconds["None"], 2.5, at_most=True))
        for option, cost in seconds.items()
    ]
    print_table(f"Options, wide JSON: {rows:,} rows", ("Option", "CPU seconds", "Ratio"), table)


def main():
    quick = create_parser(__doc__).parse_args().quick
    with start_broker() as (broker, directory):
        rows, round_count = (5_000, 1) if quick else (50_000, 3)
        compare_with_peers(broker, directory, rows, narrow=False, round_count=round_count)
        compare_with_peers(broker, directory, 2_000 if quick else 20_000, narrow=True)
        measure_options(broker, directory, rows)


if __name__ == "__main__":
    main()
