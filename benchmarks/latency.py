"""From sending the reading that closes a hop to its event at the webhook, at half load."""

import asyncio
import time
from datetime import datetime

import numpy as np

from benchmarks.harness import create_parser, format_against_target, print_table
from benchmarks.live import Topic, create_monitor, read_cpu_seconds, start_broker, warm_up
from monitor.model.times import from_datetime
from monitor.sources.native import encode_native_messages
from tests.chaos.harness import build_faulty_plant
from tests.servers.webhook import Collector

ASSETS, CHANNELS = 8, 64
SENDS_PER_SECOND = 200
FIRST_ROWS_PER_SEND = 1.0
LOAD = 0.5


async def send_live(topic, plant, rows_per_send, seconds):
    """Returns when each row was sent, by its stream time."""
    ends = np.round(plant.row + rows_per_send * np.arange(1, seconds * SENDS_PER_SECOND + 1))
    sends = [list(encode_native_messages(plant.read_batch(int(end) - plant.row))) for end in ends]
    sent_at = {}
    async with topic.create_producer() as producer:
        started = time.time()
        for send_index, messages in enumerate(sends):
            await asyncio.sleep(started + send_index / SENDS_PER_SECOND - time.time())
            sent_at |= dict.fromkeys((message.time for message in messages), time.time())
            await topic.send_messages(producer, messages)
    return sent_at


def measure_load(topic, plant, monitor, rows_per_send, seconds):
    """Return the fraction of a core that the daemon used, and when each row was sent."""
    before = read_cpu_seconds(monitor)
    sent_at = asyncio.run(send_live(topic, plant, rows_per_send, seconds))
    cpu_fraction = (read_cpu_seconds(monitor) - before) / (
        max(sent_at.values()) - min(sent_at.values())
    )
    time.sleep(1)
    return cpu_fraction, sent_at


def main():
    seconds = 5 if create_parser(__doc__).parse_args().quick else 30
    with start_broker() as (broker, directory), Collector() as webhook:
        topic, plant = Topic(broker), build_faulty_plant(1, ASSETS, CHANNELS)
        with create_monitor(topic, directory, webhook) as monitor:
            warm_up(monitor, topic, plant)
            monitor.start()
            rows = FIRST_ROWS_PER_SEND
            for _ in range(3):  # Converge on the rate that takes half of the daemon's core.
                rows *= LOAD / measure_load(topic, plant, monitor, rows, 2)[0]
            cpu_fraction, sent_at = measure_load(topic, plant, monitor, rows, seconds)
    times = (from_datetime(datetime.fromisoformat(post.json["time"])) for post in webhook.posts)
    timed_posts = zip(times, webhook.posts, strict=True)
    delays = [
        1000 * (post.arrival_time - sent_at[event_time])
        for event_time, post in timed_posts
        if event_time in sent_at
    ]
    median, p99 = np.percentile(delays, [50, 99]).tolist()
    rate = len(sent_at) * ASSETS * CHANNELS / (max(sent_at.values()) - min(sent_at.values()))
    row = (
        rate,
        f"{cpu_fraction:.0%}",
        len(delays),
        median,
        format_against_target(p99, 100, " ms", at_most=True),
    )
    header = "Readings a second", "Of one core", "Events", "Median, ms", "p99"
    print_table(f"Reading to webhook: {ASSETS} assets x {CHANNELS} channels", header, [row])


if __name__ == "__main__":
    main()
