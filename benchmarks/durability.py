"""How soon scoring resumes, what checkpoints cost, and whether memory stays flat."""

import asyncio
import signal
import time

from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from benchmarks.harness import create_parser, format_against_target, print_table
from benchmarks.live import (
    WARM_ROWS,
    Topic,
    create_monitor,
    read_cpu_seconds,
    start_broker,
    warm_up,
)
from monitor.model.times import SECOND
from monitor.sources.native import encode_native_messages
from monitor.sources.simulator import Plant
from tests.servers.webhook import Collector

ASSETS, CHANNELS = 100, 50
CHUNK_ROWS, BACKLOG_ROWS, CYCLE_ROWS = 100, 2000, 2000
MEMORY_POINTS = 5


def measure_restart(monitor, topic, plant, stop_signal):
    monitor.stop(stop_signal)
    topic.publish_batches([plant.read_batch(20)])
    started = time.monotonic()
    monitor.start()
    monitor.wait_until(lambda: monitor.get_metric("readings_total"), "scoring")
    return time.monotonic() - started


def generate_chunks(plant):
    """Yield chunks of messages. Values repeat, so that publishing is faster than scoring."""
    row, cycle = plant.row, []
    for batch in plant.iterate_batches(CHUNK_ROWS, row + CYCLE_ROWS):
        cycle.append(
            [(item.key, item.value.partition(b",")[2]) for item in encode_native_messages(batch)]
        )
    while True:
        for chunk in cycle:
            seconds = (plant.get_times(row, row + CHUNK_ROWS) // SECOND).repeat(ASSETS).tolist()
            row += CHUNK_ROWS
            pairs = zip(seconds, chunk, strict=True)
            yield [
                (second, key, b'{"timestamp":%d,%s' % (second, rest))
                for second, (key, rest) in pairs
            ]


def delete_committed_records(topic):
    async def delete_records(admin):
        offsets = await admin.list_consumer_group_offsets(topic.name)
        deletions = {
            TopicPartition(*item): RecordsToDelete(position.offset)
            for item, position in offsets.items()
        }
        await admin.delete_records(deletions)

    topic.broker.run_admin_request(delete_records)


async def run_soak_test(monitor, topic, plant, readings):
    """Maintain a consumer backlog, and return the daemon's memory at evenly spaced points."""
    first, sent, processed, memory = monitor.get_metric("readings_total"), 0, 0, []
    chunks, backlog = generate_chunks(plant), BACKLOG_ROWS * ASSETS * CHANNELS
    async with topic.create_producer() as producer:
        while len(memory) < MEMORY_POINTS:
            while sent < min(processed + backlog, readings):
                await topic.send_messages(producer, next(chunks))
                sent += CHUNK_ROWS * ASSETS * CHANNELS
            await asyncio.sleep(0.5)
            monitor.check_running()
            processed = monitor.get_metric("readings_total") - first
            delete_committed_records(topic)
            if processed >= readings * (len(memory) + 1) / MEMORY_POINTS:
                memory.append((processed, monitor.get_memory_mib("VmRSS")))
    return memory


def main():
    parser = create_parser(__doc__)
    parser.add_argument(
        "--readings", type=float, help="how many to send in the soak test; 1e9, or 3e7 if quick"
    )
    arguments = parser.parse_args()
    readings = arguments.readings or (3e7 if arguments.quick else 1e9)
    size = f"{ASSETS} assets x {CHANNELS} channels, {WARM_ROWS:,} rows in"
    with start_broker() as (broker, directory), Collector() as webhook:
        topic, plant = Topic(broker), Plant(ASSETS, CHANNELS)
        with create_monitor(topic, directory, webhook) as monitor:
            warm_up(monitor, topic, plant)
            monitor.start()
            rows = [
                (
                    stop_signal.name,
                    format_against_target(
                        measure_restart(monitor, topic, plant, stop_signal), 5, " s", at_most=True
                    ),
                )
                for stop_signal in (signal.SIGTERM, signal.SIGKILL)
            ]
            title = f"A restart, on a broker with no initial rebalance delay: {size}"
            print_table(title, ("After", "From start to scoring"), rows)
            before = read_cpu_seconds(monitor)
            memory = asyncio.run(run_soak_test(monitor, topic, plant, readings))
            cpu_seconds = read_cpu_seconds(monitor) - before
            cost = monitor.get_metric("checkpoint_seconds_sum") / cpu_seconds
            rounds = monitor.get_metric("checkpoint_seconds_count") / topic.partitions
    header = "Readings per CPU-second", "Rounds", "Their time, disk included, over all CPU time"
    row = (
        memory[-1][0] / cpu_seconds,
        rounds,
        format_against_target(100 * cost, 10, "%", at_most=True),
    )
    print_table("Checkpoints under a backlog", header, [row])
    print_table("Memory under a backlog", ("Readings", "MiB"), memory)


if __name__ == "__main__":
    main()
