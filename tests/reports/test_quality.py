import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.model.readings import Readings
from monitor.reports.quality import QualityStatistics


def get_finding_names(channel):
    return [finding.name for finding in channel.findings]


def measure_quality(names, times, table, step=10**6):
    quality, readings = QualityStatistics(), Readings.from_table("pump", names, times, table)
    for start in range(0, len(readings), step):
        quality.add_readings(readings.select_indexes(slice(start, start + step)))
    return quality.describe_channels()


@given(st.integers(20, 700), st.integers(1, 300))
def test_statistics_match_numpy_for_any_batch_size(rows, step):
    random = np.random.default_rng(rows)
    table = 1e9 + random.integers(0, 4, (rows, 2)).astype(float)
    table[random.random(table.shape) < 0.1] = np.nan
    times = np.cumsum(random.integers(1, 50, rows))
    for actual, values in zip(
        measure_quality(("a", "b"), times, table, step), table.T, strict=True
    ):
        usable = values[~np.isnan(values)]
        assert (actual.valid_count, actual.low, actual.high) == (
            len(usable),
            usable.min(),
            usable.max(),
        )
        assert actual.missing_fraction == pytest.approx(np.isnan(values).mean())
        assert actual.repeat_fraction == pytest.approx((np.diff(usable) == 0).mean())
        assert actual.mean == pytest.approx(usable.mean(), abs=1e-4)
        assert actual.deviation == pytest.approx(usable.std(ddof=1), rel=1e-5)
        assert actual.longest_gap == np.diff(times).max()


def test_outline_preserves_spike_position():
    values = np.zeros((10_000, 1))
    values[7500] = 5
    (actual,) = measure_quality(("a",), np.arange(10_000), values)
    assert actual.highs.argmax() / len(actual.highs) == pytest.approx(0.75, abs=0.04)


def test_findings_match_the_quality_defect():
    wave = np.sin(np.arange(1000.0))
    columns = {
        "healthy": (wave, []),
        "dead": (wave * np.nan, ["no usable value"]),
        "sparse": (np.where(wave > 0.5, np.nan, wave), ["often missing"]),
        "flat": (wave * 0, ["constant"]),
        "setpoint": (np.arange(1000) // 300, ["rarely changes"]),
    }
    table = np.column_stack([values for values, _ in columns.values()])
    actual = measure_quality(tuple(columns), np.arange(1000), table)
    assert [get_finding_names(channel) for channel in actual] == [
        findings for _, findings in columns.values()
    ]
    (irregular,) = measure_quality(("a",), np.r_[0:500, 499, 900:1399], wave[:, None])
    assert get_finding_names(irregular) == ["gap", "out of order"]


def test_empty_cells_count_as_missing():
    quality, wave = QualityStatistics(), np.sin(np.arange(1000.0))[:, None]
    for name, rows in (("whole", np.r_[0:1000]), ("old", np.r_[0:400]), ("new", np.r_[500:1000])):
        quality.add_readings(Readings.from_table("pump", (name,), rows, wave[rows]))
    assert [
        (channel.missing_fraction, get_finding_names(channel))
        for channel in quality.describe_channels()
    ] == [
        (0, []),
        (0.6, ["often missing", "ends early"]),
        (0.5, ["often missing", "starts late"]),
    ]


def test_channels_may_be_added_in_any_order():
    quality = QualityStatistics()
    quality.add_readings(Readings.from_table("pump", ("a",), np.array([0]), np.array([[1.0]])))
    quality.add_readings(
        Readings.from_table("pump", ("b", "a"), np.array([1]), np.array([[7.0, 3.0]]))
    )
    assert [(channel.channel, channel.mean) for channel in quality.describe_channels()] == [
        ("a", 2),
        ("b", 7),
    ]


def test_a_flat_run_and_a_gap_are_found_in_a_long_recording():
    times = np.r_[0:20_000, 20_024:36_000]
    values = np.random.default_rng(0).normal(size=(len(times), 1)).round(1)
    values[5000:6000] = 7
    (actual,) = measure_quality(("a",), times, values, step=777)
    assert actual.findings == [("flat", (5000, 5999)), ("gap", (19_999, 20_024))]
