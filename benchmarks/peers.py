"""Other ways to consume the native messages, each following its library's documentation.

python -m benchmarks.peers NAME BROKER TOPIC MESSAGES prints the CPU seconds from the first
message to the last.
"""

import asyncio
import json
import sys
import time
import uuid
from collections import defaultdict
from tempfile import TemporaryDirectory

TEST, REFERENCE, HOP = 120, 2400, 10


class Stopwatch:
    def __init__(self, messages):
        self.remaining_count, self.start_time = messages, None

    def count_messages(self, messages=1):
        """Return whether messages remain."""
        self.start_time = self.start_time or time.process_time()
        self.remaining_count -= messages
        if self.remaining_count <= 0:
            print(time.process_time() - self.start_time, flush=True)
        return self.remaining_count > 0


class RowAssembler:
    """Returns a wide message's row, or the row that a narrow message completes."""

    def __init__(self):
        self.open_rows = {}

    def __call__(self, message):
        if "values" in message:
            return message["values"]
        row_time, row = self.open_rows.get(message["asset"], (None, None))
        if row_time == message["timestamp"]:
            row[message["channel"]] = message["value"]
            return None
        self.open_rows[message["asset"]] = (
            message["timestamp"],
            {message["channel"]: message["value"]},
        )
        return row


def consume_with_quix(broker, topic, stopwatch):
    """Quix Streams, with River's HalfSpaceTrees for each asset, kept in memory."""
    from quixstreams import Application
    from river import anomaly, preprocessing

    models = defaultdict(lambda: preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=1))
    rows = RowAssembler()

    def score_message(message):
        if row := rows(message):
            model = models[message["asset"]]
            model.score_one(row)
            model.learn_one(row)
        stopwatch.count_messages()

    with TemporaryDirectory() as state:
        options = {"auto_offset_reset": "earliest", "state_dir": state, "loglevel": "ERROR"}
        app = Application(broker, consumer_group=uuid.uuid4().hex, **options)
        app.dataframe(app.topic(topic, value_deserializer="json")).update(score_message)
        app.run(count=stopwatch.remaining_count, collect=False)


def consume_with_confluent(broker, topic, stopwatch):
    """confluent-kafka and json, with both correlation matrices recomputed each hop."""
    import numpy as np
    from confluent_kafka import Consumer

    from benchmarks.kernels import compute_numpy_e_scores

    options = {"bootstrap.servers": broker, "auto.offset.reset": "earliest"}
    consumer = Consumer(options | {"group.id": uuid.uuid4().hex})
    consumer.subscribe([topic])
    # Each row is written twice, so that the windows are always one slice.
    rings, row_counts, length = {}, defaultdict(int), TEST + REFERENCE
    rows = RowAssembler()
    while True:
        if (record := consumer.poll(1.0)) is None:
            continue
        message = json.loads(record.value())
        if row := rows(message):
            asset = message["asset"]
            if asset not in rings:
                rings[asset] = np.empty((2 * length, len(row)))
            position = row_counts[asset] % length
            rings[asset][position::length] = list(row.values())
            row_counts[asset] += 1
            if row_counts[asset] % HOP == 0 and row_counts[asset] >= 2 * TEST:
                table = rings[asset][position + 1 : position + 1 + length][-row_counts[asset] :]
                with np.errstate(all="ignore"):
                    compute_numpy_e_scores(
                        [np.corrcoef(table[:-TEST].T), np.corrcoef(table[-TEST:].T)]
                    )
        if not stopwatch.count_messages():
            break
    consumer.close()


def consume_with_aiokafka(broker, topic, stopwatch):
    """aiokafka, only counting."""
    from aiokafka import AIOKafkaConsumer

    async def consume_messages():
        options = {"bootstrap_servers": broker, "auto_offset_reset": "earliest"}
        async with AIOKafkaConsumer(topic, group_id=uuid.uuid4().hex, **options) as consumer:
            while stopwatch.count_messages(
                sum(map(len, (await consumer.getmany(timeout_ms=1000)).values()))
            ):
                pass

    asyncio.run(consume_messages())


if __name__ == "__main__":
    name, broker, topic, messages = sys.argv[1:]
    {"quix": consume_with_quix, "confluent": consume_with_confluent, "bare": consume_with_aiokafka}[
        name
    ](broker, topic, Stopwatch(int(messages)))
