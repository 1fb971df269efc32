import numpy as np
import pytest

from monitor.evaluation import batches
from monitor.evaluation.batches import merge_batches
from monitor.model.readings import Readings


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(batches, "TARGET_READINGS_PER_ASSET", 8)
    monkeypatch.setattr(batches, "MAX_BATCH_READINGS", 100)


def create_row(asset, time, names=("flow", "speed")):
    return Readings.from_table(asset, names, np.array([time]), np.full((1, len(names)), 1.0 * time))


def list_readings(all_batches, asset):
    return [
        (part.names[channel], time, value)
        for batch in all_batches
        for part in batch
        if part.asset == asset
        for channel, time, value in zip(part.channel, part.time, part.value, strict=True)
    ]


def test_each_asset_keeps_its_readings_and_their_order():
    source = [
        [create_row("a", time), create_row("b", -time, ("speed", f"level {time % 3}"))]
        for time in range(10)
    ]
    merged = list(merge_batches([[], *source, []]))
    assert [list(map(len, batch)) for batch in merged] == [[8, 8], [8, 8], [4, 4]]
    for asset in "ab":
        assert list_readings(merged, asset) == list_readings(source, asset)


def test_the_batch_size_is_bounded_for_any_number_of_assets():
    source = ([create_row(f"pump-{index}", time)] for time in range(4) for index in range(50))
    assert [sum(map(len, batch)) for batch in merge_batches(source)] == [100] * 4


def test_a_large_batch_is_neither_copied_nor_delayed():
    readings = create_row("a", 0, tuple("abcdefgh"))
    source = iter([[readings], [readings]])
    assert next(merge_batches(source))[0] is readings
    assert len(list(source)) == 1
