import json
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from monitor.cli import app
from monitor.model.errors import InputError
from tests.process_data import NAMES, START, generate_healthy_rows, write_csv

PRESET = Path(__file__).parents[2] / "config/process.yaml"
IS_FAULTY = (np.arange(800) >= 300) & (np.arange(800) < 500)
VALUES = generate_healthy_rows(800, seed=1) + np.outer(IS_FAULTY, [0, 3, 0, 0, 0, 0])


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def get_evaluation(*arguments):
    return json.loads(run_command("evaluate", *arguments, "--output", "json"))


@pytest.fixture
def reference_options(tmp_path):
    reference = write_csv(tmp_path / "healthy.csv", generate_healthy_rows(800), first=-800)
    return "--config", PRESET, "--reference", reference


@pytest.fixture
def labelled_file(tmp_path):
    return write_csv(tmp_path / "labelled.csv", VALUES, anomaly=IS_FAULTY.astype(int))


def test_alert_metrics_match_the_replay_events(labelled_file, reference_options):
    events = map(
        json.loads,
        run_command("replay", labelled_file, *reference_options, "--output", "jsonl").splitlines(),
    )
    start, stop = (datetime.fromisoformat(event["time"]).timestamp() - START for event in events)
    result = get_evaluation(labelled_file, *reference_options)
    alerts, detectors = result["alerts"], {row["detector"]: row for row in result["detectors"]}
    assert (result["rows"], result["faulty_rows"]) == (800, 200)
    assert alerts["recall"] == pytest.approx((500 - start) / 200)
    assert alerts["false_alarm_rate"] == pytest.approx((stop - 500) / 600)
    assert (alerts["events_caught"], alerts["delay_rows"]) == (1, start - 300)
    assert detectors["dynamic"]["pr_auc"] > 0.9


def test_text_label_column_is_not_a_channel(labelled_file, reference_options, tmp_path):
    expected = get_evaluation(labelled_file, *reference_options)
    write_csv(labelled_file, VALUES, Verdict=np.where(IS_FAULTY, "leak", "normal"))
    write_csv(reference_options[-1], generate_healthy_rows(800), first=-800, Verdict=[0] * 800)
    assert get_evaluation(labelled_file, *reference_options, "--label", "verdict") == expected | {
        "label": "verdict"
    }


def test_unlabelled_rows_are_not_scored(labelled_file, reference_options):
    write_csv(labelled_file, VALUES, anomaly=[""] * 100 + IS_FAULTY[100:].astype(int).tolist())
    assert get_evaluation(labelled_file, *reference_options)["rows"] == 700


def test_table_and_report_show_the_metrics(labelled_file, reference_options, tmp_path):
    output = run_command(
        "evaluate", labelled_file, *reference_options, "--report", tmp_path / "out.html"
    )
    assert "always alarming would score F1 0.400" in output
    assert any(line.startswith("alerts") and "1/1" in line for line in output.splitlines())
    page = (tmp_path / "out.html").read_text()
    assert "PR-AUC" in page
    assert "faulty" in page


def test_injected_faults_are_identified_and_a_constant_channel_is_skipped(tmp_path):
    values = np.c_[generate_healthy_rows(3600), np.ones(3600)]
    file = write_csv(tmp_path / "healthy.csv", values, (*NAMES, "flag"))
    options = "--inject", "--channel", "fl*", "--trials", 1
    result = get_evaluation(file, *options, "--report", tmp_path / "out.html")
    trial_counts = {row["channel"]: row["trials"] for row in result["channels"]}
    assert trial_counts == {"flow": 9, "flag": 0}
    assert result["named"] >= 6
    assert result["faults"]["frozen"]["named"] == 1
    assert result["false_per_10k"] == 1e4 * result["false_alerts"] / result["armed_rows"]
    assert "Injected faults" in (tmp_path / "out.html").read_text()
    assert get_evaluation(file, *options) == result


def test_no_injected_fault_is_identified_with_sensor_alerts_disabled(tmp_path):
    file, config = (
        write_csv(tmp_path / "healthy.csv", generate_healthy_rows(2000)),
        tmp_path / "off.yaml",
    )
    config.write_text("alerts: {sensors: false}")
    result = get_evaluation(
        file, "--inject", "--channel", "flow", "--trials", 1, "--config", config
    )
    assert (result["trials"], result["named"]) == (9, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "found no label column"),
        (["--label", "flaw"], "no column 'flaw'"),
        (["--label", "heat"], "never armed"),
        (["--inject"], "no fault could be injected"),
        (["--inject", "--channel", "x"], "matches nothing"),
        (["--inject", "--label", "heat"], "drop one"),
        (["--channel", "flow"], "add --inject"),
        (["--tolerance", "1h"], "add --events"),
    ],
)
def test_invalid_evaluation_input_is_rejected(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        get_evaluation(write_csv(tmp_path / "short.csv", VALUES[:300]), *options)
