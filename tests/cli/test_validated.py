import numpy as np
import polars as pl
import pytest

from monitor.config.root import build_config
from monitor.core.engine import Engine
from monitor.model.validated import Quality
from tests.core.engine_driver import ONSET, EngineDriver, create_names, generate_coupled
from tests.recordings import save_table


def create_tables():
    truth = generate_coupled(4005)
    table = truth.copy()
    table[ONSET:, 0] += 3 * truth[:, 0].std()
    table[2800, 1], table[2000:2100, 3] = -9999, np.nan
    return truth, table


def test_faulty_readings_are_replaced_and_every_cell_is_written(run_cli, tmp_path):
    truth, table = create_tables()
    file = save_table(pl.from_numpy(table, list(create_names(8))), tmp_path / "rig.parquet")
    path = tmp_path / "validated [1].parquet"
    assert run_cli("replay", file, "--period", "1s", "--validated", path).code == 0
    result = pl.read_parquet(path, glob=False).sort("timestamp", "channel")
    assert result.columns == ["timestamp", "asset", "channel", "value", "raw", "quality"]
    values, raw, quality = (result[name].to_numpy().reshape(-1, 8) for name in result.columns[3:])
    np.testing.assert_array_equal(raw[ONSET:], table[ONSET:])
    assert set(quality[:100].ravel()) == {"unchecked"}
    assert set(quality[ONSET:4000, 1:].ravel()) == {"good"}
    assert {*quality[3200:4000, 0], quality[2800, 1], *quality[2050:2100, 3]} == {"estimated"}
    errors = ((values - truth) / truth.std(0))[quality == "estimated"]
    assert np.sqrt(np.mean(errors**2)) < 0.2
    np.testing.assert_array_equal(values[quality == "good"], raw[quality == "good"])
    assert (quality[-1, 0], np.isnan(values[-1, 0])) == ("bad", True)


def test_batch_boundaries_change_no_value_and_validation_changes_no_event():
    table, results = create_tables()[1], []
    for size in (37, len(table)):
        engine, driver, blocks, events = (
            Engine(build_config({}), validate=True),
            EngineDriver(),
            [],
            [],
        )
        for row in range(0, len(table), size):
            output = engine.process_batch([driver.create_readings(table[row : row + size], row)])
            blocks, events = blocks + output.validated, events + output.events
        assert events == driver.push_rows(table).events
        results.append([np.vstack([getattr(b, n) for b in blocks]) for n in ("values", "quality")])
    np.testing.assert_allclose(results[0][0], results[1][0], rtol=1e-5)
    np.testing.assert_array_equal(results[0][1], results[1][1])
    assert Quality.ESTIMATED in results[0][1]


@pytest.mark.parametrize("name", ["rig.parquet", "out.csv", "missing/out.parquet"])
def test_invalid_output_path_is_rejected(run_cli, tmp_path, name):
    file = save_table(pl.DataFrame({"a": [1.0, 2.0], "b": [2.0, 1.0]}), tmp_path / "rig.parquet")
    result = run_cli("replay", file, "--period", "1s", "--validated", tmp_path / name)
    assert (result.code, list(tmp_path.iterdir())) == (2, [file])
