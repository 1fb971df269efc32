from pathlib import Path

import pytest

from monitor.config.load import load_config
from monitor.config.root import Config

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def secret_environment(monkeypatch):
    for name in ("ALERT_URL", "SLACK_URL", "KAFKA_PASSWORD", "PAGERDUTY_KEY"):
        monkeypatch.setenv(name, "https://receiver.example/path")


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/*.yaml")), ids=lambda path: path.name)
def test_each_example_loads(path):
    assert load_config(path) != Config()
