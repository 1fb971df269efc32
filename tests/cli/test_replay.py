import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import polars as pl
import pytest

from monitor.evaluation import batches
from monitor.sources.files import text
from tests.recordings import ONSET, generate_pump_table, save_table


@pytest.fixture
def file(tmp_path):
    return save_table(generate_pump_table(), tmp_path / "pump.csv")


@pytest.fixture
def replay_events(run_cli):
    def run_replay(*arguments):
        result = run_cli("replay", *arguments, "--output", "jsonl")
        assert result.code == 0, result.err
        return [json.loads(line) for line in result.out.splitlines()]

    return run_replay


def get_sensors(events):
    return {(event["asset"], event["channel"]) for event in events}


def test_table_goes_to_stdout_and_notes_to_stderr(run_cli, file):
    code, out, err = run_cli("replay", file)
    assert code == 0
    assert out.split()[0] == "Fired"
    assert any("pump-1/flow" in line and "to the end" in line for line in out.splitlines())
    assert "pump.csv: read 31,000 readings of 1 asset, 10 channels" in err
    assert "in 3,100 rows of 1 asset; 1 still firing at the end" in err.splitlines()[-1]


def test_every_form_of_a_recording_gives_the_same_events(
    replay_events, file, tmp_path, monkeypatch
):
    expected, table = replay_events(file), generate_pump_table()
    assert ("pump-1", "flow") in get_sensors(expected)
    long = table.unpivot(index=["timestamp", "asset"], variable_name="channel")
    native = table.select("timestamp", "asset", values=pl.struct(pl.exclude("timestamp", "asset")))
    monkeypatch.setattr(text, "BLOCK_BYTES", 100_000)
    monkeypatch.setattr(batches, "TARGET_READINGS_PER_ASSET", 1)
    for name, form in {
        "blocks.csv": table,
        "wide.parquet": table,
        "rows.jsonl": table,
        "newest-first.csv": table.reverse(),
        "tag-after-tag.csv": long,
        "native.jsonl": native,
    }.items():
        assert replay_events(save_table(form, tmp_path / name)) == expected, name


def test_a_short_file_is_reported_as_unarmed(run_cli, tmp_path):
    for rows in (1, 200):
        code, out, err = run_cli(
            "replay", save_table(generate_pump_table(0, rows), tmp_path / "short.csv")
        )
        assert (code, out) == (0, "")
        assert "pump-1 was too short to arm alerts" in err
        assert "--reference" in err
        assert "does not show that it is healthy" in err


def test_a_reference_arms_alerts_from_the_start(run_cli, replay_events, tmp_path):
    short = save_table(generate_pump_table(ONSET - 50), tmp_path / "short.csv")
    healthy = save_table(generate_pump_table(0, ONSET - 50), tmp_path / "healthy.csv")
    assert replay_events(short) == []
    pinned = replay_events(short, "--reference", healthy)
    assert get_sensors(pinned) == {("pump-1", "flow")}

    unnamed = save_table(generate_pump_table(0, ONSET - 50).drop("asset"), tmp_path / "unnamed.csv")
    assert replay_events(short, "--reference", unnamed) == pinned
    (tmp_path / "plant.yaml").write_text(
        "assets: {pump-*: {windows: {pinned: healthy.csv}}}\n"
        "receivers: [{type: slack, url: '${A_SECRET_THAT_IS_NOT_SET}'}]"
    )
    assert replay_events(short, "--config", tmp_path / "plant.yaml") == pinned


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.with_columns(asset=pl.lit("fan")), "has no asset pump-1, only fan"),
        (lambda table: table.rename(str.upper), "has none of pump-1's channels"),
    ],
)
def test_mismatched_reference_is_reported(run_cli, tmp_path, change, message):
    other = save_table(change(generate_pump_table(0, 300)), tmp_path / "other.csv")
    result = run_cli(
        "replay", save_table(generate_pump_table(0, 300), tmp_path / "a.csv"), "--reference", other
    )
    assert message in result.err


def test_a_file_with_no_time_column(replay_events, tmp_path):
    file = save_table(generate_pump_table().drop("timestamp", "asset"), tmp_path / "bare.csv")
    fired = next(
        event for event in replay_events(file, "--period", "1h") if event["channel"] == "flow"
    )
    assert fired["asset"] == "default"
    assert fired["time"].startswith("2000-04-2")  # After 2,700 hours.


def test_channels_are_excluded_by_option_or_config(replay_events, file, tmp_path):
    (tmp_path / "plant.yaml").write_text("channels: {exclude: [flow]}")
    for arguments in (["--exclude", "fl*"], ["--config", tmp_path / "plant.yaml"]):
        assert ("pump-1", "flow") not in get_sensors(replay_events(file, *arguments))


def test_a_setting_that_matches_nothing_is_reported(run_cli, file, tmp_path):
    (tmp_path / "plant.yaml").write_text("channels: {exclude: [flwo, speed]}")
    notes = run_cli("replay", file, "--config", tmp_path / "plant.yaml").err
    assert "channels.exclude: 'flwo' matches no channel" in notes
    assert "'speed' matches no" not in notes


def test_table_escapes_control_characters(run_cli, tmp_path):
    file = save_table(
        generate_pump_table().rename({"flow": "[/bold]:smile:\x1b[2Jflow"}), tmp_path / "odd.csv"
    )
    _, out, err = run_cli("replay", file)
    assert r"pump-1/[/bold]:smile:\x1b[2Jflow" in out
    assert "\x1b" not in out + err


def test_report_is_written_and_never_overwrites_the_input(run_cli, file, tmp_path):
    assert run_cli("replay", file, "--report", tmp_path / "report.html").code == 0
    assert "flow" in (tmp_path / "report.html").read_text()
    before = file.read_bytes()
    assert run_cli("replay", file, "--report", file).code == 2
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    "arguments", [["--period", "5"], ["--zone", "Mars"], ["--reference", "absent.csv"], ["-c", "."]]
)
def test_invalid_usage_prints_one_line_and_exits_with_status_2(run_cli, file, arguments):
    code, out, err = run_cli("replay", file, *arguments)
    assert (code, out) == (2, "")
    assert err.startswith("error: ")
    assert err.count("\n") == 1


def test_progress_goes_to_the_terminal_and_not_to_stdout(file):
    controller, terminal = pty.openpty()
    arguments = [sys.executable, "-m", "monitor", "replay", file, "--output", "jsonl"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=terminal, env=environment
    ) as replay:
        os.close(terminal)
        output = b""
        with suppress(OSError):
            while chunk := os.read(controller, 4096):
                output += chunk
        assert get_sensors(map(json.loads, replay.stdout)) >= {("pump-1", "flow")}
    os.close(controller)
    assert b"100%" in output


def test_json_is_utf8_in_any_locale(tmp_path):
    file = save_table(generate_pump_table().rename({"flow": "Kühlwasser"}), tmp_path / "pump.csv")
    arguments = [sys.executable, "-m", "monitor", "replay", file, "--output", "jsonl"]
    out = subprocess.check_output(arguments, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert ("pump-1", "Kühlwasser") in get_sensors(map(json.loads, out.splitlines()))


def test_help_imports_no_large_dependency():
    script = "import sys, monitor.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "typer" in loaded
    assert not {"numpy", "numba", "polars", "aiohttp", "aiokafka"} & set(loaded)
