import csv
import json

from tests.recordings import generate_pump_table, save_table


def test_faulty_sensor_is_first_and_escaped_in_each_format(run_cli, tmp_path):
    file = save_table(generate_pump_table().rename({"flow": "=flow"}), tmp_path / "pump.csv")
    channels = json.loads(run_cli("worklist", file, "--output", "json").out)["channels"]
    assert (channels[0]["channel"], channels[0]["status"]) == ("=flow", "alerting")
    assert channels[0]["peer_deviation"] is None
    healthy = [channel for channel in channels if channel["status"] == "ok"]
    assert {channel["trend_per_day"] for channel in healthy} == {None}
    assert max(abs(channel["gain_error"] or 0) for channel in healthy) < 0.1
    rows = list(csv.DictReader(run_cli("worklist", file, "--output", "csv").out.splitlines()))
    assert (rows[0]["channel"], len(rows)) == ("'=flow", len(channels))
    assert run_cli("worklist", file).out.splitlines()[1].startswith("pump-1/=flow")


def test_file_options_require_a_file(run_cli):
    result = run_cli("worklist", "--period", "1s")
    assert result.code == 2
    assert "require FILE" in result.err
