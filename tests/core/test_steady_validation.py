import numpy as np
import pytest

from monitor.config.root import build_config
from monitor.model.readings import Cell
from monitor.model.times import SECOND
from monitor.validation.validator import Validator

ROW_COUNT, HOP = 4000, 10


def generate_columns(random):
    def generate_signal():
        return np.sin(np.arange(ROW_COUNT) / 30) + 0.1 * random.normal(size=ROW_COUNT)

    is_running = np.arange(ROW_COUNT) % 1300 < 1200
    return {
        "plain": 50 + generate_signal(),
        "limited": 50 + generate_signal() * np.linspace(1, 1.3, ROW_COUNT),
        "centred": generate_signal(),
        "negative": generate_signal() - 9,
        "coarse": (50 + generate_signal()).round(2),
        "slow_counter": np.cumsum(random.random(ROW_COUNT) - np.linspace(0.03, 0, ROW_COUNT)),
        "late_angle": random.uniform(0, 360, ROW_COUNT).clip(0, np.linspace(300, 400, ROW_COUNT)),
        **{
            f"stopping_{index}": (20 + generate_signal()) * is_running
            + random.random(ROW_COUNT) / 9
            for index in range(7)
        },
    }


@pytest.mark.parametrize("seed", range(12))
def test_whole_hops_give_the_result_of_single_rows(seed):
    """A single row never takes the shortcut for steady readings."""
    random = np.random.default_rng(seed)
    columns = generate_columns(random)
    values = np.column_stack(list(columns.values()))
    cells = np.full(values.shape, Cell.FRESH, np.uint8)
    for kind in random.integers(5, size=30):
        start, column = random.integers(1, ROW_COUNT), random.integers(len(columns))
        rows = slice(start, start + random.choice([1, 3, 40]))
        values[rows, column] = (np.nan, values[start - 1, column], -9999, 1e6, 0)[kind]
        cells[rows, column] = (Cell.MISSING, Cell.HELD * (start % 2), 0, 0, 0)[kind]
    cells[np.isnan(values)] = Cell.MISSING
    settings = build_config({"channels": {"limits": {"limited": {"max": 51.3}}}}).channels
    actual, expected = Validator("rig", settings), Validator("rig", settings)
    for validator in (actual, expected):
        validator.set_channels(tuple(columns), SECOND)
    for start in range(0, ROW_COUNT, HOP):
        rows = slice(start, start + HOP)
        features, has_changed = actual.validate_rows(values[rows], cells[rows], start, HOP)
        results = [
            expected.validate_rows(values[row : row + 1], cells[row : row + 1], row, HOP)
            for row in range(start, start + HOP)
        ]
        np.testing.assert_array_equal(features, np.vstack([result[0] for result in results]))
        assert has_changed == any(result[1] for result in results)
        if start % 50 == 0:
            np.testing.assert_equal(actual.save(), expected.save())
