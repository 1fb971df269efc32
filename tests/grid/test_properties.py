"""Invariants of the grid, on seeded streams with every kind of irregularity."""

import os
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from monitor.grid.grid import Stall
from monitor.grid.records import NEVER
from monitor.model.readings import Cell, Rows
from monitor.model.times import MAX_TIME, SECOND
from tests.grid.streams import (
    DAY,
    HOUR,
    T0,
    Result,
    build_readings,
    build_stream,
    create_grid,
    flatten_blocks,
    run_grid,
)

SEEDS = range(int(os.environ.get("GRID_SEEDS", "30")))  # Raise it after changing the kernel.
SETTINGS = [
    {},
    {},
    {"period": "1s"},
    {"hold": "40s", "lateness": "3s"},
    {"lateness": "0s", "silence": "5s", "holds": {"a": "2m"}},
    {"retire": "90s", "silence": "10s"},
]


def build_irregular_stream(random):
    """Return consecutive segments, each with up to two distortions."""
    period = int(random.choice([SECOND, SECOND, SECOND, 100_000, 60 * SECOND]))
    resolution = int(random.choice([1, 1, 1, SECOND]))
    stream, now, names = [], T0, list("abcd")
    for _ in range(random.integers(3, 10)):
        distortions = random.choice(list(DISTORTIONS), random.integers(3))
        rows, scale = int(random.integers(5, 260)), random.choice([1] * 6 + [0.99, 1.02, 0.1, 7])
        segment = [
            (name, now + int(row * period * scale), round(random.normal(), 2))
            for row in range(rows)
            for name in names
        ]
        now += int(rows * period * scale)
        for kind in distortions:
            segment = DISTORTIONS[kind](segment, period, random)
        stream += segment
        now += random.choice([0] * 6 + [3 * period, 40 * period, 2 * DAY + 7, -HOUR, -9 * period])
        if random.random() < 0.3:
            names = list(map(str, random.permutation(list("abcdef"))[: random.integers(1, 7)]))
    return [(name, int(time - time % resolution), value) for name, time, value in stream]


DISTORTIONS = {
    "jitter": lambda s, p, r: [(n, t + int(r.uniform(-0.4, 0.4) * p), v) for n, t, v in s],
    "message jitter": lambda s, p, r: [(n, t + t**2 % 997 * p // 2500, v) for n, t, v in s],
    "disorder": lambda s, p, r: sorted(s, key=lambda reading: reading[1] + r.exponential(4 * p)),
    "loss": lambda s, p, r: [reading for reading in s if r.random() < 0.4],
    "slow": lambda s, p, r: [
        reading for reading in s if reading[0] != "a" or reading[1] // p % 12 == 0
    ],
    "duplicates": lambda s, p, r: [reading for reading in s for _ in range(1 + (r.random() < 0.2))],
    "resent": lambda s, p, r: s + s[len(s) // 2 :],
    "unusable": lambda s, p, r: [(n, t, np.nan if r.random() < 0.1 else v) for n, t, v in s],
    "dates": lambda s, p, r: [
        (n, r.choice([t, 0, t + DAY], p=[0.96, 0.02, 0.02]), v) for n, t, v in s
    ],
    "offset": lambda s, p, r: [
        (n, t + 90 * p * (n == "a") - 70 * p * (n == "b"), v) for n, t, v in s
    ],
    "bursts": lambda s, p, r: sorted(
        s,
        key=lambda reading: (
            -(-reading[1] // (40 * p)) * 40 * p if reading[0] in "ab" else reading[1]
        ),
    ),
    "stuck": lambda s, p, r: [(n, s[0][1], v) for n, _, v in s],
    "heartbeat": lambda s, p, r: [s[0] if reading[0] == s[0][0] else reading for reading in s],
}


def select_stalls(updates):
    return [update for update in updates if isinstance(update, Stall)]


def build_case(seed):
    random = np.random.default_rng(seed)
    return build_irregular_stream(random), SETTINGS[seed % len(SETTINGS)], random


@pytest.mark.parametrize("seed", SEEDS)
def test_disorder_duplicates_and_rewinds_give_the_pivoted_table(seed):
    """The reference is a pivot by time and name, with each lost reading filled forward."""
    random = np.random.default_rng(seed)
    table = random.normal(size=(1500, 4))
    is_sent = random.random(table.shape) > 0.02
    is_sent[:20] = is_sent[:, 0] = is_sent[::2] = True
    stream = [
        ("abcd"[column], T0 + row * SECOND, table[row, column])
        for row, column in np.argwhere(is_sent).tolist()
    ]
    stream = sorted(stream, key=lambda reading: reading[1] + random.integers(3 * SECOND))
    stream = [reading for reading in stream for _ in range(1 + (random.random() < 0.1))]
    start, stop = sorted(random.integers(len(stream), size=2))
    result = run_grid(stream[:stop] + stream[start:])
    source_rows = np.maximum.accumulate(np.arange(len(table))[:, None] * is_sent)
    for column, name in enumerate("abcd"):
        assert result.get_values(name) == table[source_rows[:, column], column].tolist()
        assert (
            result.get_cells(name) == np.where(is_sent[:, column], Cell.FRESH, Cell.HELD).tolist()
        )
    assert sum(result.rejected.values()) == len(stream) + stop - start - is_sent.sum()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fresh_cell_is_a_reading_and_is_not_also_rejected(seed):
    stream, settings, _ = build_case(seed)
    stream = [(name, time, float(index)) for index, (name, time, _) in enumerate(stream)]
    result = run_grid(stream, **settings)
    fresh = Counter((name, value) for name in "abcdef" for value in result.get_fresh_values(name))
    assert all(stream[int(value)][0] == name for name, value in fresh)
    assert max(fresh.values(), default=1) == 1
    assert len(fresh) + sum(result.rejected.values()) <= len(stream)


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_do_not_depend_on_batches_name_order_or_restarts(seed):
    stream, settings, random = build_case(seed)
    settings = settings | {"bounds": {"channels_per_asset": int(random.choice([3, 5, 100]))}}
    cuts = np.cumsum(random.choice([1, 1, 2, 4, 30, 400], len(stream)))
    current, updates = create_grid(**settings), []
    for start, stop in pairwise([0, *cuts[cuts < len(stream)], len(stream)]):
        names = [str(name) for name in random.permutation(list("abcdefunsd"))]
        updates += current.process_readings(
            build_readings(stream[start:stop], names=dict.fromkeys(names))
        )
        if random.random() < 0.3:
            previous, current = current, create_grid(**settings)
            current.restore(previous.save())
            current.rejected = previous.rejected
    blocks = [update for update in updates if isinstance(update, Rows)] + current.finish_input()
    expected_updates = create_grid(**settings).process_readings(build_readings(stream))
    assert select_stalls(updates) == select_stalls(expected_updates)
    assert Result(flatten_blocks(blocks), current.rejected) == run_grid(stream, **settings)
    for rows in blocks:
        assert rows.values.flags.c_contiguous
        assert np.array_equal(np.isfinite(rows.values), rows.cells <= Cell.HELD)
    assert all(rows.times.min() >= -DAY for rows in blocks)
    assert all(
        after[0] > before[0] or after[2] for before, after in pairwise(flatten_blocks(blocks))
    )


@pytest.mark.parametrize("seed", range(10))
def test_rows_do_not_depend_on_the_order_within_a_message(seed):
    random = np.random.default_rng(seed)
    rows = np.flatnonzero(random.random(400) < 0.95)
    rows = rows + random.uniform(-0.3, 0.3, len(rows)) + 5000 * (rows > 200)
    shuffled = [
        reading for row in rows for reading in build_stream([row], random.permutation(list("abcd")))
    ]
    assert run_grid(shuffled) == run_grid(build_stream(rows, "abcd"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", SEEDS)
def test_random_times_give_rows_with_valid_dates(seed):
    random = np.random.default_rng(seed)
    jumps = random.choice([-1, 1, 1], 600) * 10 ** random.uniform(0, random.uniform(1, 17.6), 600)
    times = T0 + (np.cumsum(jumps) if seed % 2 else jumps).clip(-1e18, 1e18).astype(int)
    values = random.choice([0, 1, np.inf, -1e308, 1e308, np.nan], 600)
    stream = list(zip(random.choice(list("abc"), 600), times, values, strict=True))
    result = run_grid(stream, **SETTINGS[seed // 2 % len(SETTINGS)])
    assert all(-DAY < time < MAX_TIME + DAY for time in result.times)


def build_mostly_steady_stream(random):
    """Return whole rows with jitter and drift, and a rare irregularity of each kind."""
    names, time, stream = list("abcde"), 1_700_000_000 * SECOND, []
    jitter, period = random.choice([0, 0.02, 0.3]), SECOND * random.choice([1, 1.001])
    values, is_repeating = random.normal(size=len(names)), random.random(len(names)) < 0.3
    for _ in range(1500):
        event = random.integers(400)
        time += period * {0: 2, 1: 40, 2: -3, 3: 0.5}.get(event, 1)
        values = values + random.normal(size=len(names)) * ~(is_repeating & (event % 50 == 9))
        names = random.permutation(names).tolist() if event == 4 else names
        row_time = int(time + jitter * SECOND * random.uniform(-1, 1))
        row = [(name, row_time, value) for name, value in zip(names, values, strict=True)]
        stream += {
            5: row[1:],
            6: [*row, row[0]],
            7: [(names[0], row_time, np.nan), *row[1:]],
            8: [*row[:-1], (names[-1], row_time + 1000, values[-1])],
            9: [row[1], *row[1:]],
        }.get(event, row)
    return stream


def assert_batches_match_single_readings(stream, settings):
    """A batch of one reading takes no shortcut."""
    actual, expected = create_grid(**settings), create_grid(**settings)
    for start in range(0, len(stream), 203):
        batch = stream[start : start + 203]
        actual_rows = actual.push_readings(build_readings(batch))
        expected_rows = [
            rows for reading in batch for rows in expected.push_readings(build_readings([reading]))
        ]
        np.testing.assert_equal(flatten_blocks(actual_rows), flatten_blocks(expected_rows))
        states = actual.save(), expected.save()
        for state in states:
            del state["clock"]["is_block_resumed"]  # It describes the latest batch.
            state["ring"]["value"][state["ring"]["time"] == NEVER] = 0
        np.testing.assert_equal(*states)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_shortcuts_change_nothing_in_an_irregular_stream(seed):
    assert_batches_match_single_readings(*build_case(seed)[:2])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_shortcuts_change_nothing_in_a_mostly_steady_stream(seed):
    stream = build_mostly_steady_stream(np.random.default_rng(seed))
    assert_batches_match_single_readings(stream, SETTINGS[seed % len(SETTINGS)])
