import tracemalloc
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from monitor.config.files import FileSettings
from monitor.model.errors import InputError
from monitor.model.readings import Readings
from monitor.sources.files import FileReader, columns, sorting, tables, text
from monitor.sources.files.context import ReadStatistics

T = 1772615730
allow_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def flatten_batches(batches):
    return [
        (item.asset, time, item.names[channel], value)
        for batch in batches
        for item in batch
        for time, channel, value in zip(item.time, item.channel, item.value, strict=True)
    ]


@allow_fixtures
@given(st.lists(st.tuples(st.sampled_from("pq"), st.integers(1, 90), st.integers(1, 99))))
def test_sorting_equals_a_stable_sort(small_blocks, runs):
    random = np.random.default_rng(0)
    batches = [
        [
            Readings(
                asset,
                tuple(random.permutation(["a", "b", "c"])),
                random.integers(3, size=size),
                random.integers(span, size=size),
                random.random(size),
            )
        ]
        for asset, size, span in runs
    ]
    actual = sorted(
        flatten_batches(sorting.sort_by_time(batches, ReadStatistics())), key=lambda row: row[0]
    )
    assert actual == sorted(flatten_batches(batches), key=lambda row: row[:2])


def test_block_size_does_not_change_readings(read_content, monkeypatch):
    cells = ["1.5", "2", "Bad", "", "-3e2", "7", "8"]
    rows = [
        f'{T + index},p{index % 3},{cells[index % 7]},{index},"two\nlines, ""x"""'
        for index in range(400)
    ]
    content = "\n".join(["timestamp,asset,flow,speed,note", *rows])
    single_block = read_content(content)
    monkeypatch.setattr(text, "BLOCK_BYTES", 333)
    many_blocks = read_content(content)
    assert len(single_block.values["speed"]) == 400
    assert sorted(many_blocks.rows, key=str) == sorted(single_block.rows, key=str)
    assert many_blocks.statistics.missing_counts == single_block.statistics.missing_counts


@pytest.mark.parametrize("row_group_size", [3, 40, 170, 1000])
def test_parquet_row_groups_do_not_change_readings(
    tmp_path, read_paths, monkeypatch, row_group_size
):
    monkeypatch.setattr(tables, "FRAME_CELLS", 100)
    path, flow = tmp_path / "plant.parquet", np.arange(401) / 2
    table = pl.DataFrame({"timestamp": T + np.arange(401), "flow": flow})
    table.write_parquet(path, row_group_size=row_group_size)
    assert read_paths(path).values["flow"] == flow.tolist()
    reader = FileReader(path, FileSettings())
    sizes, fractions = zip(
        *((len(batch[0]), reader.statistics.progress) for batch in reader), strict=True
    )
    assert max(sizes) <= 102
    assert fractions == pytest.approx(np.cumsum(sizes) / 401)


@given(st.lists(st.tuples(st.sampled_from([0, 1, 300]), st.sampled_from([0, 2, 255, 70_000]))))
def test_series_are_grouped_in_their_order_of_arrival(pairs):
    series = np.array([asset << columns.TAG_BITS | tag for asset, tag in pairs], np.int64)
    indices = np.arange(len(series))
    actual = [(code, indices[rows].tolist()) for code, rows in columns.group_rows(series)]
    assert actual == [(code, indices[series == code].tolist()) for code in np.unique(series)]


def test_tags_that_first_appear_in_later_blocks_keep_their_values(read_content, small_blocks):
    rows = [
        f"{T + index},tag {tag}{' ' * (index % 3)},{1000 * tag + index}"
        for index in range(300)
        for tag in range(index // 60 + 2)
    ]
    result = read_content("\n".join(["timestamp,tag,value", *rows]))
    assert result.values == {
        f"tag {tag}": [1000 * tag + index for index in range(max(tag - 1, 0) * 60, 300)]
        for tag in range(6)
    }


def test_shuffled_rows_are_sorted_by_default(read_content):
    order = np.random.default_rng(0).permutation(50).tolist()
    content = "timestamp,flow\n" + "".join(f"{T + index},{index}\n" for index in order)
    assert read_content(content).values["flow"] == list(range(50))
    assert read_content(content, sort=False).values["flow"] == order


@pytest.mark.parametrize("direction", [1, -1], ids=["oldest first", "newest first"])
def test_memory_is_independent_of_file_size(tmp_path, monkeypatch, direction):
    monkeypatch.setattr(text, "BLOCK_BYTES", 2**16)
    monkeypatch.setattr(sorting, "BATCH_READINGS", 2**14)

    def measure_peak(rows):
        path = tmp_path / f"{rows}.csv"
        lines = (f"{T + direction * index},1.5,2.5,3.5,4.5\n" for index in range(rows))
        path.write_text("timestamp,a,b,c,d\n" + "".join(lines))
        reader = FileReader(path, FileSettings())
        tracemalloc.start()
        fractions = [reader.statistics.progress for _ in reader]
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert reader.statistics.reading_count == 4 * rows
        assert fractions == sorted(fractions)
        assert fractions[0] < fractions[-1] == 1
        return peak_bytes

    measure_peak(20_000)
    assert measure_peak(200_000) < 1.5 * measure_peak(20_000)


CELLS = st.sampled_from(
    [
        *("timestamp", "date", "time", "asset", "tag", "value", "quality", "flow", "", " ", '"'),
        *("1", "0", "-1", "1,5", "1.234", "1e999", "nan", "9" * 30, "Good", "*", "é", "\0", "²"),
        *("1772615730", "2026-03-14", "10:15:30", "1/2/2026", "2026-03-14T10:15:30Z", "0000-01-01"),
    ]
)


@settings(allow_fixtures, max_examples=150)
@given(st.lists(st.lists(CELLS, min_size=1, max_size=4), max_size=5), st.sampled_from(",;\t"))
def test_arbitrary_table_is_read_or_rejected(read_content, rows, separator):
    with suppress(InputError):
        result = read_content("\n".join(map(separator.join, rows)), zone="Europe/Berlin")
        assert len(result.rows) == result.statistics.reading_count > 0
