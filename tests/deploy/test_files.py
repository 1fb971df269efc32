"""Checks of the deployment files that need no container engine or cluster."""

import re
import tomllib
from configparser import ConfigParser
from pathlib import Path

import pytest
import yaml

from deploy.grafana.generate import OUTPUT_DIRECTORY, render_dashboards
from monitor.config.load import load_config
from tests.servers.alertmanager import run_amtool
from tests.servers.prometheus import run_promtool

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def read_yaml(path):
    return yaml.safe_load((DEPLOY / path).read_text())


@pytest.mark.parametrize(
    ("tool", "command", "path"),
    [
        (run_promtool, "check config", "prometheus/prometheus.yml"),
        (run_promtool, "test rules", "prometheus/rules.test.yml"),
        (run_amtool, "check-config", "compose/alertmanager.yml"),
    ],
)
def test_file_is_accepted_by_its_tool(tool, command, path):
    result = tool(*command.split(), DEPLOY / path)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("rules", ["sensors", "monitor"])
def test_every_rule_is_expected_to_fire_in_a_rule_test(rules):
    firing = set()
    for test in read_yaml("prometheus/rules.test.yml")["tests"]:
        firing |= {
            case["alertname"] for case in test.get("alert_rule_test", ()) if case["exp_alerts"]
        }
        for query in test.get("promql_expr_test", ()):
            for sample in query["exp_samples"]:
                firing.update(re.findall(r'alertname="(\w+)"', sample["labels"]))
    (group,) = read_yaml(f"prometheus/{rules}.rules.yml")["groups"]
    assert {rule["alert"] for rule in group["rules"]} <= firing


def test_dashboards_are_up_to_date():
    committed = {path.name: path.read_text() for path in OUTPUT_DIRECTORY.iterdir()}
    assert committed == render_dashboards(), "run: python -m deploy.grafana.generate"


def test_stack_pins_its_images_and_publishes_only_on_loopback():
    for service in read_yaml("compose/compose.yaml")["services"].values():
        assert re.fullmatch(r"[\w/-]+:v?\d+\.\d+\.\d+", service["image"])
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        for volume in service.get("volumes", ()):
            if volume.startswith("."):
                assert (DEPLOY / "compose" / volume.split(":")[0]).exists()


def test_image_is_tagged_with_the_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert read_yaml("compose/compose.yaml")["x-monitor"]["image"] == f"sensor-monitor:{version}"
    assert read_yaml("kubernetes/kustomization.yaml")["images"][0]["newTag"] == version


@pytest.mark.parametrize("path", ["compose/monitor/monitor.yaml", "kubernetes/monitor.yaml"])
def test_configs_load_and_listen_on_the_probed_port(path, monkeypatch):
    monkeypatch.setenv("ALERT_URL", "http://127.0.0.1/")
    assert load_config(DEPLOY / path).http.listen == "0.0.0.0:9464"


def test_systemd_restarts_after_any_exit_but_an_invalid_config():
    unit = ConfigParser(strict=False, interpolation=None)
    unit.read(DEPLOY / "systemd/sensor-monitor.service")
    service = unit["Service"]
    assert (service["Restart"], service["RestartPreventExitStatus"]) == ("always", "2")
