"""`evaluate --events`, on a pump whose flow meter is unplugged from row ONSET on."""

import json
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from monitor.cli import app
from monitor.config.files import FileSettings
from monitor.config.load import apply_overrides
from monitor.evaluation.fault_log import LoggedFault, read_fault_log
from monitor.model.errors import InputError
from monitor.model.times import SECOND, format_time, from_datetime
from monitor.sources.simulator import START
from tests.recordings import ONSET, generate_pump_table, save_table


def get_time(*fields):
    return from_datetime(datetime(*fields, tzinfo=UTC))


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return save_table(generate_pump_table(), tmp_path_factory.mktemp("recording") / "pump.csv")


@pytest.fixture
def run_backtest(recording, tmp_path):
    def run_evaluate(faults, *options):
        lines = [
            ",".join([channel, *(format_time(START + row * SECOND) for row in rows)])
            for channel, *rows in faults
        ]
        (tmp_path / "faults.csv").write_text("\n".join(["channel,start,end", *lines]), "utf-8")
        arguments = ["evaluate", recording, "--events", tmp_path / "faults.csv", *options]
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout

    return run_evaluate


def test_each_logged_fault_gets_its_outcome(run_backtest, tmp_path):
    faults = {
        ("FLOW", ONSET, ONSET + 399): "caught",
        ("\N{FULLWIDTH LATIN SMALL LETTER B}earing_temp", ONSET, ONSET + 399): "missed",
        ("flow", 2200, 2300): "missed",
        ("flow", 2, 5): "missed_in_warm_up",
        ("flow", 90_000, 90_100): "outside_recording",
        ("flw", ONSET, ONSET + 399): "unknown_channel",
    }
    result = json.loads(run_backtest(faults, "--output", "json"))
    assert [event["outcome"] for event in result["events"]] == list(faults.values())
    assert (result["caught"], result["missed"], result["not_scored"]) == (1, 3, 2)
    fired = datetime.fromisoformat(result["events"][0]["alert"]["since"])
    assert result["delay_seconds"] == (from_datetime(fired) - START) / SECOND - ONSET >= 0
    assert result["unmatched_alerts"] == []
    assert "Caught 1 of 4 logged faults" in run_backtest(faults, "--report", tmp_path / "a.html")
    assert "missed in warm up" in (tmp_path / "a.html").read_text()


@pytest.mark.parametrize(("tolerance", "outcome"), [("1s", "missed"), ("10m", "caught")])
def test_an_alert_after_a_fault_counts_within_the_tolerance(run_backtest, tolerance, outcome):
    faults = [("flow", ONSET - 20, ONSET - 10)]
    result = json.loads(run_backtest(faults, "--tolerance", tolerance, "--output", "json"))
    assert result["events"][0]["outcome"] == outcome
    assert bool(result["unmatched_alerts"]) == (outcome == "missed")


@pytest.mark.parametrize(
    "text",
    [
        "channel,start,end\nflow,2026-03-14 08:00:00,2026-03-15 09:30:00\n",
        "\ufeffTag;From;To;Note\r\n\r\n flow ;14.03.2026 08:00;15.03.2026 09:30;a, b\r\n;;;\r\n",
        "Maintenance log\n\nEnd\tStart\tSensor\n3/15/2026 9:30 AM\t3/14/2026 8:00 AM\tflow\n",
        "channel,start,end\nflow,2026-03-14T09:00:00+01:00,2026-03-15T09:30:00Z",
        "channel,start,end,tz\nflow,2026-03-14 04:00,2026-03-15 05:30,EDT",
        "channel,start,end\nflow,1773475200,1773567000",
    ],
)
def test_log_variants_give_the_same_fault(tmp_path, text):
    (tmp_path / "log.csv").write_text(text, encoding="utf-8")
    expected = LoggedFault(None, "flow", get_time(2026, 3, 14, 8), get_time(2026, 3, 15, 9, 30))
    assert read_fault_log(tmp_path / "log.csv", FileSettings(), print) == [expected]


def test_dates_zones_assets_and_open_ends(tmp_path):
    (tmp_path / "log.csv").write_text(
        "asset,channel,start,end\np,,2026-01-14,2026-01-14\np,a,2026-01-15,"
    )
    settings = apply_overrides(FileSettings(), {"zone": "Europe/Berlin"})
    assert read_fault_log(tmp_path / "log.csv", settings, print) == [
        LoggedFault("p", None, get_time(2026, 1, 13, 23), get_time(2026, 1, 14, 23) - 1),
        LoggedFault("p", "a", get_time(2026, 1, 14, 23), None),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("channel,start\nflow,2026-01-14", "lacks end"),
        ("channel,start,end,tz\nflow,2026-01-14,,", "fault 1 has no zone"),
        ("channel,start,end\n", "lists no fault"),
        ("channel,start,end\nflow,,2026-01-14", "fault 1 has no start"),
        ("channel,start,end\nflow,2026-01-14,2026-01-15\nflow,2026-01-14,soon", "'soon'"),
        ("channel,start,end\nflow,2026-01-14,2026-01-12", "fault 1 ends before it starts"),
    ],
)
def test_invalid_log_is_rejected_with_its_cause(tmp_path, text, cause):
    if text is not None:
        (tmp_path / "log.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_fault_log(tmp_path / "log.csv", FileSettings(), print)
