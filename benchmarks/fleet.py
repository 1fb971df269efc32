"""A fleet on one core, live at 1 Hz with a year's state, scraped every 15 s and checkpointed."""

import asyncio
import gc
import itertools
import time

from benchmarks.harness import create_parser, format_against_target, print_table
from benchmarks.live import Topic, create_monitor, read_cpu_seconds, start_broker, write_checkpoints
from monitor.config.root import Config
from monitor.core.engine import Engine
from monitor.model.readings import Readings
from monitor.model.times import SECOND
from monitor.sources.native import encode_native_messages
from monitor.sources.simulator import Plant
from tests.servers.webhook import Collector

CHANNELS, PARTITIONS, SCRAPE_SECONDS = 50, 12, 15
SENDS_PER_SECOND = 50  # Gateways do not all report at the same moment.
# The period in seconds and the row count of each part of the history. A time scale keeps its blocks
# when the period changes, so 77,000 rows fill every scale as a year at 1 Hz would. The last part is
# long, because a model is fitted less often as its history grows.
YEAR_HISTORY = ((7200, 4000), (1200, 7200), (200, 7200), (20, 7200), (3, 8000), (1, 43_200))
HOUR_HISTORY = ((1, 3600),)
STAGGER_ROWS = 960  # The longest time between model updates.
MAX_ROUND_SECONDS = 600


class Fleet:
    """Copies of four machines, each at another row, so that hops and updates are spread evenly."""

    def __init__(self, asset_count, history, seconds):
        self.asset_count, self.row = asset_count, 0  # The next live row.
        self._plant = plant = Plant(channels=CHANNELS)
        engine = Engine(Config())
        for period, row_count in history:
            plant.start += plant.row * (plant.period - period * SECOND)
            plant.period = period * SECOND
            for batch in plant.iterate_batches(1000, plant.row + row_count):
                engine.process_batch(batch)
        names, stop = list(plant.machines), plant.row + STAGGER_ROWS + MAX_ROUND_SECONDS + seconds
        self._states = {name: engine.save(name) for name in names}
        self._tables = {name: plant.read_table(name, plant.row, stop) for name in names}
        self._times = plant.get_times(plant.row, stop)
        # The machine and the first live row of each asset.
        self._assets = {
            f"asset-{index}": (names[index % len(names)], 1 + index * 37 % STAGGER_ROWS)
            for index in range(asset_count)
        }

    def read_rows(self, asset, start, stop):
        """Return the rows from `start` to `stop`, counted from the asset's first live row."""
        name, offset = self._assets[asset]
        rows, names = slice(max(offset + start, 0), offset + stop), self._plant.machines[name].names
        return Readings.from_table(asset, names, self._times[rows], self._tables[name][rows])

    def read_batch(self):
        self.row += 1
        return [self.read_rows(asset, self.row - 1, self.row) for asset in self._assets]

    def write_checkpoints(self, monitor, topic):
        for slot in range(PARTITIONS):  # One at a time, to bound this process's memory.
            assets = [name for name in self._assets if topic.get_partition(name.encode()) == slot]
            states = [(asset, self._states[self._assets[asset][0]]) for asset in assets]
            batches = ([self.read_rows(asset, -STAGGER_ROWS, 0)] for asset in assets)
            asyncio.run(write_checkpoints(monitor, topic, {slot}, batches, states))
            gc.collect()


async def publish_live(topic, fleet, monitor, is_done):
    """Send a row of each asset every second. Return the elapsed and the CPU seconds."""
    started, cpu_seconds, scrapes = time.monotonic(), read_cpu_seconds(monitor), []
    async with topic.create_producer() as producer:
        for second in itertools.count():
            if is_done(second):
                break
            messages = list(encode_native_messages(fleet.read_batch()))
            if second % SCRAPE_SECONDS == 0:
                scrapes.append(asyncio.create_task(asyncio.to_thread(monitor.get, "/metrics")))
            for send_index in range(SENDS_PER_SECOND):
                await asyncio.sleep(
                    started + second + send_index / SENDS_PER_SECOND - time.monotonic()
                )
                await topic.send_messages(producer, messages[send_index::SENDS_PER_SECOND])
    assert {status for status, _ in await asyncio.gather(*scrapes)} == {200}
    return time.monotonic() - started, read_cpu_seconds(monitor) - cpu_seconds


def measure_fleet(topic, fleet, monitor, state_directory, seconds):
    """A replica writes a checkpoint round when it starts. Later ones may be hours apart."""
    old_files = set(state_directory.glob("*/*.checkpoint"))
    monitor.start()

    def list_new_sizes():
        files = set(state_directory.glob("*/*.checkpoint")) - old_files
        return [file.stat().st_size for file in files]

    def has_round_ended(second):
        assert second < MAX_ROUND_SECONDS, "the first checkpoint round did not end"
        return len(list_new_sizes()) >= PARTITIONS

    first_elapsed, first_cpu = asyncio.run(publish_live(topic, fleet, monitor, has_round_ended))
    round_bytes = sum(list_new_sizes())
    elapsed, cpu = asyncio.run(publish_live(topic, fleet, monitor, lambda at: at >= seconds))
    sent = fleet.asset_count * fleet.row
    monitor.wait_until(lambda: monitor.get_metric("messages_total") == sent, "the rest", 5)
    interval = monitor.get_metric("checkpoint_interval_seconds")
    round_cpu = max(first_cpu - first_elapsed * cpu / elapsed, 0)
    steady_percent = 100 * (cpu / elapsed + round_cpu / max(interval, elapsed))
    return {
        "Of one core": format_against_target(steady_percent, 15, "%", at_most=True),
        "% since the start": 100 * (first_cpu + cpu) / (first_elapsed + elapsed),
        "Peak memory": format_against_target(
            monitor.get_memory_mib() / 1024, 2, " GiB", at_most=True
        ),
        "MiB a round": round_bytes / 2**20,
        "Seconds apart": interval,
        "GB a day": format_against_target(
            round_bytes / 1e9 * 86_400 / interval, 50, "", at_most=True
        ),
    }


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--repartition", action="store_true", help="use the repartition topic")
    parser.add_argument("--young", action="store_true", help="an hour's state, not a year's")
    parser.add_argument("--assets", type=int, help="1000, or 100 if quick")
    parser.add_argument("--seconds", type=int, help="600, or 30 if quick")
    arguments = parser.parse_args()
    assets, seconds = (100, 30) if arguments.quick else (1000, 600)
    assets, seconds = arguments.assets or assets, arguments.seconds or seconds
    fleet = Fleet(assets, HOUR_HISTORY if arguments.young else YEAR_HISTORY, seconds)
    with start_broker() as (broker, directory), Collector() as webhook:
        topic = Topic(broker, PARTITIONS)
        with create_monitor(topic, directory, webhook) as monitor:
            fleet.write_checkpoints(monitor, topic)
            if arguments.repartition:
                broker.create_topic(f"{topic.name}.repartition", PARTITIONS)
                monitor.start().wait_for_log("Transferred")
                monitor.wait_until(
                    lambda: len(monitor.request_api("assets")["assets"]) == assets, "assets"
                )
                monitor.stop()
            result = measure_fleet(topic, fleet, monitor, directory / "state", seconds)
    title = f"{assets:,} assets x {CHANNELS} channels at 1 Hz, for {fleet.row} s"
    print_table(title, list(result), [list(result.values())])


if __name__ == "__main__":
    main()
