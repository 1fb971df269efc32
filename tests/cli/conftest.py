import sys
from collections import namedtuple

import pytest

from monitor.cli import main

CommandResult = namedtuple("CommandResult", "code out err")


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """Runs `sensor-monitor` in this process."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["sensor-monitor", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return CommandResult(stop.value.code, *capsys.readouterr())

    return run_command
