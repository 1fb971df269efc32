import numpy as np
import pytest

from monitor.aggregation.corrections import CORRECTION, MASK
from monitor.aggregation.store import BlockStore
from monitor.storage.integers import CHUNK_ROWS
from tests.process_data import round_trip_state

NO_CORRECTIONS = np.zeros(0, CORRECTION)


@pytest.mark.parametrize("seed", range(10))
def test_blocks_are_the_means_of_calendar_intervals_in_any_batches(seed):
    random = np.random.default_rng(seed)
    times = np.cumsum(random.choice([1, 1, 1, 25], 2000))
    values = random.normal(size=(2000, 3)).astype(np.float32)
    values[random.random(values.shape) < 0.3] = np.nan
    store = BlockStore(10, 3, 0)
    for rows in np.split(np.arange(2000), np.sort(random.integers(0, 2000, 30))):
        store.append(values[rows], times[rows], np.ones(len(rows), bool))
    blocks, buckets = store.read(0, store.stop, NO_CORRECTIONS), np.unique(times // 10)[:-1]
    assert len(blocks.times) == len(buckets)
    for index, bucket in enumerate(buckets):
        rows = np.ma.masked_invalid(values[times // 10 == bucket])
        expected = np.where(2 * rows.count(0) >= len(rows), rows.mean(0).filled(np.nan), np.nan)
        np.testing.assert_allclose(blocks.values[:, index], expected, atol=1e-6)
    np.testing.assert_array_equal(blocks.joined[1:], np.diff(buckets) == 1)


def test_corrections_apply_in_proportion_and_survive_eviction():
    store = BlockStore(20, 2, 0)
    store.append(np.zeros((101, 2), np.float32), np.arange(101), np.ones(101, bool))
    store.evict_blocks(1)
    corrections = np.array([(0, 39, 65, MASK), (1, 0, 50, 4.0)], CORRECTION)
    expected = [[0, np.nan, np.nan, 0], [4, 2, 0, 0]]
    np.testing.assert_array_equal(store.read(0, 5, corrections).values, expected)
    assert not store.read(0, 5, NO_CORRECTIONS).values.any()


def create_store(values):
    store = BlockStore(0, values.shape[1], 0)
    store.append(values.astype(np.float32), np.arange(len(values)), np.ones(len(values), bool))
    return store


def read_values(store, start=0, stop=None):
    return store.read(start, store.stop if stop is None else stop, NO_CORRECTIONS).values


@pytest.mark.parametrize("seed", range(5))
def test_rounding_keeps_the_sign_of_each_change_and_errs_by_a_fraction_of_one(seed):
    random, scales = np.random.default_rng(seed), np.array([1, 1e6, 1e-6, 0])
    changes = random.normal(size=(2560, 4)) * (random.random((2560, 4)) < [1, 1, 0.7, 1])
    values = changes.cumsum(0) * scales
    values[random.random(values.shape) < 0.02] = np.nan
    values[300:700, 1] = np.nan
    store = create_store(values)
    expected = read_values(store)
    store.round_blocks(store.stop)
    actual = read_values(store)
    is_within_chunk = np.arange(2, 2561) % CHUNK_ROWS > 0
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
    np.testing.assert_array_equal(
        *(np.sign(np.diff(table))[:, is_within_chunk] for table in (actual, expected))
    )
    assert (np.sqrt(np.nanmean((actual - expected) ** 2, 1)) <= 0.003 * scales).all()


def test_a_flat_run_stays_flat_across_chunks():
    values = np.random.default_rng(0).normal(size=(4 * CHUNK_ROWS, 1)).cumsum(0) ** 3
    values[CHUNK_ROWS - 9 : 2 * CHUNK_ROWS + 9] = 0.123
    store = create_store(values)
    store.round_blocks(store.stop)
    assert np.ptp(read_values(store, CHUNK_ROWS - 9, 2 * CHUNK_ROWS + 9)) == 0


def test_rounded_blocks_pack_into_under_12_bits_each():
    store = create_store(np.random.default_rng(0).normal(size=(1919, 50)).cumsum(0))
    store.round_blocks(store.stop)
    store.pack_blocks()
    assert round_trip_state(store.save())[1] < 1919 * 50 * 12 / 8


@pytest.mark.parametrize("outlier", [1e6, -3e38, np.inf])
def test_an_outlier_does_not_reduce_the_precision_of_its_chunk(outlier):
    values = np.random.default_rng(0).normal(size=(CHUNK_ROWS, 2)).astype(np.float32)
    values[50, 1] = outlier
    store = create_store(values)
    store.round_blocks(store.stop)
    np.testing.assert_allclose(read_values(store)[1], values[:, 1], atol=0.1)


@pytest.mark.parametrize("duration", [0, 3])
@pytest.mark.parametrize("seed", range(4))
def test_a_packed_store_reads_like_a_plain_one_after_any_operations(seed, duration):
    random, times = np.random.default_rng(seed), np.zeros(1, np.int64)
    plain, packed = BlockStore(duration, 3, 5), BlockStore(duration, 3, 5)
    for _ in range(40):
        values = random.normal(size=(random.integers(1, 400), 3)).astype(np.float32)
        values[random.random(values.shape) < 0.002] = 1e9
        times = times[-1] + random.choice([1, 1, 1, 9], len(values)).cumsum()
        start, lag = plain.stop - int(random.choice([5, 700, 2000])), int(random.integers(300))
        origins = random.permutation([0, 1, -1]) if random.random() < 0.2 else None
        for store in (plain, packed):
            store.append(values, times, values[:, 0] < 2)
            store.evict_blocks(start)
            store.round_blocks(store.stop - lag)
            if origins is not None:
                store.reindex_columns(origins)
        packed.pack_blocks()
        if random.random() < 0.3:
            state, packed = round_trip_state(packed.save())[0], BlockStore(duration, 0, 0)
            packed.restore(state)
        bounds = np.sort(random.integers(0, plain.stop + 1, 2)).tolist()
        np.testing.assert_equal(*(store.read(*bounds, NO_CORRECTIONS) for store in (plain, packed)))
        edges = plain.read(0, plain.stop, NO_CORRECTIONS).edges
        for row in [
            *random.integers(0, edges[-1], 3).tolist(),
            *range(edges[-1] - 1, edges[-1] + 2),
        ]:
            closed_count = np.count_nonzero(edges[1:] + bool(duration) <= row)
            assert packed.count_blocks(row) == plain.start + closed_count
