"""The real Alertmanager, and its amtool."""

import shutil
import subprocess

import yaml

from tests.servers import skip_or_fail
from tests.servers._service import Service


def _find_executable(*names):
    """From PATH only: Debian's build reads its templates from /usr/share, not its own directory."""
    found = next(filter(None, map(shutil.which, names)), None)
    return found or skip_or_fail(f"{names[0]} is not on PATH; apt install prometheus-alertmanager")


def run_amtool(*arguments):
    command = [_find_executable("amtool"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


class Alertmanager(Service):
    """Passes each alert on to `webhook_url` without delay. It is in no cluster."""

    def __init__(self, directory, webhook_url):
        route = {"group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
        config = {
            "route": {"receiver": "webhook", **route},
            "receivers": [{"name": "webhook", "webhook_configs": [{"url": webhook_url}]}],
        }
        (directory / "alertmanager.yml").write_text(yaml.safe_dump(config))
        command = [
            _find_executable("alertmanager", "prometheus-alertmanager"),
            f"--config.file={directory / 'alertmanager.yml'}",
            f"--storage.path={directory / 'data'}",
            "--cluster.listen-address=",
        ]
        super().__init__(directory, command)

    def list_alerts(self):
        """The alerts that are firing."""
        return self.get("/api/v2/alerts")
