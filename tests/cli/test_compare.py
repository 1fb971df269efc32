import json

import numpy as np
import pytest
from typer.testing import CliRunner

from monitor.cli import app
from monitor.model.errors import InputError
from tests import naive
from tests.process_data import NAMES, START, generate_healthy_rows, write_csv

BEFORE, AFTER = generate_healthy_rows(500), generate_healthy_rows(300, seed=1)
AFTER[:, 3] = np.random.default_rng(2).normal(size=300)


@pytest.fixture
def files(tmp_path):
    return write_csv(tmp_path / "before.csv", BEFORE), write_csv(tmp_path / "after.csv", AFTER)


def run_compare(*arguments):
    return CliRunner().invoke(app, ["compare", *map(str, arguments)], catch_exceptions=False)


def get_scores(*arguments):
    channels = json.loads(run_compare(*arguments, "--output", "json").stdout)["channels"]
    return {row["channel"]: row["e_score"] for row in channels}


@pytest.mark.parametrize(("k", "perplexity"), [(3, None), (1, None), (40, None), (5, 4.5)])
def test_scores_follow_the_definition(files, k, perplexity):
    actual = get_scores(*files, "--k", k, *(["--perplexity", perplexity] if perplexity else []))
    expected = naive.compute_e_scores(BEFORE, AFTER, k, perplexity)
    assert actual == pytest.approx(dict(zip(NAMES, expected, strict=True)), abs=1e-9)
    assert next(iter(actual)) == "speed"


def get_ranking(files, apply_fault):
    """Compare on channels with levels and scales of their own."""
    scales, levels = np.array([1, 1, 3, 1, 10, 2]), np.array([0, 0, 30, 0, 500, 90])
    write_csv(files[0], generate_healthy_rows(2000) * scales + levels)
    write_csv(files[1], apply_fault(generate_healthy_rows(1000, seed=1) * scales + levels))
    rows = json.loads(run_compare(*files, "--output", "json").stdout)["channels"]
    assert [row["score"] for row in rows] == sorted((row["score"] for row in rows), reverse=True)
    return [(row["channel"], row["finding"], row["crossed_with"]) for row in rows if row["finding"]]


@pytest.mark.parametrize(("first", "second"), [(0, 3), (1, 2), (2, 4), (0, 5), (4, 5)])
def test_a_crossed_pair_ranks_first(files, first, second):
    order = np.arange(6)
    order[[first, second]] = second, first
    ranking = get_ranking(files, lambda table: table[:, order])
    assert ranking[:2] == [
        (NAMES[first], "crossed", NAMES[second]),
        (NAMES[second], "crossed", NAMES[first]),
    ]


@pytest.mark.parametrize(
    ("gain", "offset", "expected"),
    [(-1, 0, "inverted"), (1, 6, "level"), (2, 0, "scale"), (1, 0, None)],
)
def test_a_change_that_keeps_the_correlations_is_the_only_finding(files, gain, offset, expected):
    def apply_fault(table):
        table[:, 1] = 50 + offset + gain * (table[:, 1] - 50)
        return table

    assert get_ranking(files, apply_fault) == [("pressure", expected, None)] * bool(expected)


def test_columns_match_by_name_and_exclusions_are_reported(files):
    after = np.c_[AFTER[:, ::-1], AFTER[:, 0]]
    after[2:, 0], after[::7, 3] = np.nan, np.nan
    write_csv(files[1], after, (*NAMES[::-1], "extra"))
    expected = naive.compute_e_scores(BEFORE[:, :5], after[:, 5:0:-1])
    assert get_scores(*files) == pytest.approx(dict(zip(NAMES, expected, strict=False)), abs=1e-9)
    notes = run_compare(*files).stderr
    assert "channels missing from the reference, so excluded: extra" in notes
    assert "too few values, so excluded: heat" in notes


def test_channels_that_report_at_different_times_are_aligned(files):
    lines = [
        f"{START + row + column / 20},{name},{cells[column]}"
        for row, cells in enumerate(AFTER)
        for column, name in enumerate(NAMES)
    ]
    wide = get_scores(*files)
    files[1].write_text("\n".join(["timestamp,channel,value", *lines]))
    assert get_scores(*files) == pytest.approx(wide, abs=0.01)


def test_each_asset_is_compared_with_its_own_reference(files):
    assets = ["a"] * 300 + ["b"] * 300
    write_csv(files[0], np.vstack([BEFORE[:300], AFTER]), asset=assets)
    write_csv(files[1], np.vstack([AFTER, AFTER]), asset=assets)
    rows = json.loads(run_compare(*files, "--output", "json").stdout)["channels"]
    assert (rows[0]["asset"], rows[0]["channel"]) == ("a", "speed")
    assert [row["e_score"] for row in rows if row["asset"] == "b"] == [0] * 6


def test_table_escapes_names_and_report_is_written(files, tmp_path):
    names = ("a", "b", "c", "[red]d\x1b[2J", "e", "f")
    write_csv(files[0], BEFORE, names)
    write_csv(files[1], AFTER, names)
    printed = run_compare(*files, "--report", tmp_path / "out.html").stdout
    assert printed.splitlines()[1].startswith(r"[red]d\x1b[2J")
    assert "E-scores by the number of neighbours" in (tmp_path / "out.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--k", 0], "--k"), (["--perplexity", 9], "below k"), (["--perplexity", "nan"], "--perp")],
)
def test_invalid_options_are_rejected(files, options, message):
    with pytest.raises(InputError, match=message):
        run_compare(*files, *options)


def test_files_without_shared_channels_are_rejected(files):
    write_csv(files[1], AFTER, tuple("uvwxyz"))
    with pytest.raises(InputError, match="share at least two channels"):
        run_compare(*files)


def test_a_standby_channel_that_stays_idle_is_no_finding_but_a_stuck_one_is(files):
    before, after = generate_healthy_rows(2000), generate_healthy_rows(1000, seed=1)
    before[:, 5] = after[:, 5] = after[:, 4] = 0
    before[700:704, 5] = 40
    write_csv(files[0], before)
    write_csv(files[1], after)
    rows = json.loads(run_compare(*files, "--output", "json").stdout)["channels"]
    assert (rows[0]["channel"], rows[0]["finding"]) == (NAMES[4], "scale")
    assert NAMES[5] not in [row["channel"] for row in rows if row["finding"]]
