"""`organize` writes a file that `channels.map` reads."""

import json

import yaml
from typer.testing import CliRunner

from monitor.cli import app
from monitor.config.tag_map import TagMap
from tests.core.engine_driver import generate_causes
from tests.decode.writers import NOW_MS


def test_output_round_trips_and_is_not_overwritten(tmp_path):
    tags = [f"B2_RTU{unit}_{name}" for unit in (1, 2) for name in ("Temp", "Flow", "Amps", "Rpm")]
    recording, output = tmp_path / "site.csv", tmp_path / "tags.csv"
    rows = [f"2026-01-01T00:00:0{second}Z" + f",{second}.5" * 9 for second in range(9)]
    recording.write_text("\n".join([",".join(["time", *tags, "=1+1"]), *rows]))
    arguments = ["organize", str(recording), "--output", str(output)]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    targets = TagMap(output).targets
    assert targets["B2_RTU2_Flow"] == ("B2_RTU2", "Flow")
    assert targets["=1+1"] == ("default", "=1+1")
    assert "'=1+1" in output.read_text(encoding="utf-8")
    assert "File exists" in str(CliRunner().invoke(app, arguments).exception)


def test_a_flat_topic_is_flagged_by_peek_and_organized(kafka, run_cli, tmp_path):
    tags = [
        f"RTU2{unit}_{name}" for unit in "ABCDEFGHIJKLMNOPQR" for name in ("Temp", "Flow", "Rpm")
    ]
    loads, topic = generate_causes(200)[:, 0].tolist(), kafka.create_topic()
    rows = [{"ts": NOW_MS + 1000 * n} | dict.fromkeys(tags, load) for n, load in enumerate(loads)]
    kafka.produce_messages(topic, [{"value": json.dumps(row).encode()} for row in rows])
    config, output = tmp_path / "monitor.yaml", tmp_path / "tags.csv"
    config.write_text(yaml.safe_dump({"kafka": {"bootstrap_servers": [kafka.address]}}))
    assert (
        "54 tags are in the asset default; see `organize"
        in run_cli("peek", topic, "-c", config).out
    )

    result = run_cli("organize", "--topic", topic, "-c", config, "--output", output)
    assert result.code == 0, result.err
    proposed = yaml.safe_load(result.out)
    [group] = proposed["peers"]
    assert (group["name"], len(group["assets"])) == ("RTU", 18)
    assert TagMap(output).labels["RTU2C"] == {"peer_group": "RTU"}
    config.write_text(config.read_text() + result.out)
    report = run_cli("peek", topic, "-c", config).out
    assert "assets 18," in report
    assert "organize" not in report
