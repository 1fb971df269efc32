import numpy as np
import pytest

from monitor.storage.buffer import RowBuffer
from monitor.storage.integers import CHUNK_ROWS
from monitor.storage.packing import pack_chunk, unpack_chunks
from tests.process_data import round_trip_state


def generate_columns(random):
    walk = random.normal(size=CHUNK_ROWS).cumsum()
    return {
        "decimals": (50 + walk).round(3),
        "singles": (50 + walk).astype(np.float32),
        "decimal_singles": walk.round(2).astype(np.float32),
        "doubles": walk,
        "times": 1.8e15 + 1e6 * np.arange(CHUNK_ROWS) + random.integers(1000, size=CHUNK_ROWS),
        "late_times": 7e15 + 1e6 * np.arange(CHUNK_ROWS) + 1,
        "constant": np.full(CHUNK_ROWS, 0.1),
        "missing": np.full(CHUNK_ROWS, np.nan),
        "large": 1e9 + walk.round(6),
        "small": walk.round(2) * 2.0 ** random.integers(-140, 140),
        "extremes": random.choice([1e308, -1e308, 5e-324, 0, np.inf, -np.inf], CHUNK_ROWS),
        "bits": random.integers(-(2**63), 2**63, CHUNK_ROWS).view(float),
    }


@pytest.mark.parametrize("seed", range(40))
def test_any_values_are_unpacked_exactly(seed):
    random = np.random.default_rng(seed)
    tables = [np.column_stack(list(generate_columns(random).values())) for _ in range(3)]
    tables[1][random.random(tables[1].shape) < random.random()] = np.nan
    tables[2][random.integers(CHUNK_ROWS)] = random.choice([-9999, 1e30, np.inf])
    chunks, expected = [pack_chunk(table) for table in tables], np.vstack(tables)
    np.testing.assert_array_equal(unpack_chunks(chunks, expected.shape[1]), expected)
    np.testing.assert_array_equal(unpack_chunks(chunks[1:], 2), expected[CHUNK_ROWS:, :2])


@pytest.mark.parametrize(
    ("kind", "max_bits"),
    [
        ("decimals", 14),
        ("singles", 21.5),
        ("decimal_singles", 10.5),
        ("times", 13),
        ("constant", 1),
        ("doubles", 66),
    ],
)
def test_packed_size_follows_the_precision_of_the_values(kind, max_bits):
    random = np.random.default_rng(0)
    table = np.column_stack([generate_columns(random)[kind] for _ in range(50)]).astype(float)
    assert 8 * len(pack_chunk(table)) <= max_bits * table.size


@pytest.mark.parametrize("column_count", [2, 50, 200])
def test_a_column_that_follows_an_earlier_one_costs_only_its_noise(column_count):
    random = np.random.default_rng(0)
    walk = 1e5 * random.normal(size=(CHUNK_ROWS, 1)).cumsum(0)
    table = np.rint(walk * random.choice([-1, 1], column_count))
    table += random.integers(4, size=table.shape)
    chunk = pack_chunk(table)
    np.testing.assert_array_equal(unpack_chunks([chunk], column_count), table)
    assert 8 * len(chunk) <= CHUNK_ROWS * (24 + 5 * (column_count - 1))


@pytest.mark.parametrize("seed", range(5))
def test_a_buffer_reads_like_plain_tables_after_any_operations(seed):
    random = np.random.default_rng(seed)
    expected = [random.normal(size=(6000, 3)).round(2), np.arange(6000), random.random(6000) < 0.5]
    buffer = RowBuffer(7, *(table[:0] for table in expected))
    for count in random.integers(1, 190, 30).tolist():
        buffer.reserve_rows(count)
        for table, rows in zip(buffer.tables, expected, strict=True):
            table[buffer.stop - buffer.packed_stop :][:count] = rows[buffer.stop :][:count]
        buffer.stop += count
        buffer.evict_rows(buffer.stop - int(random.choice([5, 700, 2000])))
        buffer.pack_rows(buffer.stop - int(random.integers(300)))
        if random.random() < 0.2:
            buffer.transform_tables(lambda values, *others: [values[:, ::-1].copy(), *others])
            expected[0] = expected[0][:, ::-1]
        if random.random() < 0.3:
            buffer.restore(round_trip_state(buffer.save())[0])
        start, stop = np.sort(random.integers(buffer.start, buffer.stop + 1, 2)).tolist()
        for actual, rows in zip(buffer.read_rows(start, stop), expected, strict=True):
            np.testing.assert_array_equal(actual, rows[start:stop], strict=True)
