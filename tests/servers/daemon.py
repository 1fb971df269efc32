"""The monitor as a subprocess."""

import json
import re
import signal
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.servers import find_free_ports, wait_until

COMMAND = [sys.executable, "-m", "monitor"]
START_SECONDS = 300  # Enough to compile every kernel on a busy machine.


class Replica:
    """Runs a command with a config file in `directory`. `lines` has the output of all runs."""

    def __init__(self, directory, config, command="run", **process_options):
        self._process_options = process_options
        self.address = f"127.0.0.1:{find_free_ports(1)[0]}"
        self.config_file = Path(directory) / f"{self.address.split(':')[1]}.yaml"
        self.command = command
        self.process = None
        self.lines = []
        self.write_config(config)

    def write_config(self, config):
        self.config = config | {"http": config.get("http", {}) | {"listen": self.address}}
        self.config_file.write_text(yaml.safe_dump(self.config))

    def start(self, *, wait=True):
        self.process = subprocess.Popen(
            [*COMMAND, self.command, "--config", self.config_file],
            cwd=self.config_file.parent,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **self._process_options,
        )
        self._reader = threading.Thread(
            target=self._read_output, args=(self.process.stdout,), daemon=True
        )
        self._reader.start()
        if wait:
            self.wait_until(lambda: self.get("/readyz")[0] == 200, "readiness", START_SECONDS)
        return self

    def _read_output(self, output):
        with output:
            for line in output:
                self.lines.append(line)

    @property
    def log(self):
        return "".join(self.lines)

    @property
    def log_tail(self):
        """The end of the log, without the alerts."""
        return "".join(line for line in self.lines if " INFO Alert " not in line)[-4000:]

    def check_running(self):
        assert self.process.poll() is None, f"the monitor stopped:\n{self.log_tail}"

    def wait_until(self, condition, description, seconds=120):
        """Fails at once, with the log, if the process ends."""

        def check_condition():
            self.check_running()
            return condition()

        try:
            return wait_until(check_condition, description, seconds)
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.log_tail}") from None

    def wait_for_log(self, pattern, seconds=START_SECONDS):
        return self.wait_until(lambda: re.search(pattern, self.log), repr(pattern), seconds)

    def get(self, path):
        """Return the status and the body. The status is 0 if the connection fails."""
        try:
            with urllib.request.urlopen(f"http://{self.address}{path}", timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def request_api(self, path):
        return json.loads(self.get(f"/api/{path}")[1])

    def send_action(self, token, **action):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        url, body = f"http://{self.address}/api/actions", json.dumps(action).encode()
        urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=60).close()

    def get_series(self, name):
        lines = self.get("/metrics")[1].splitlines()
        own = [line for line in lines if re.match(rf"(sensor_monitor_)?{name}[{{ ]", line)]
        families = text_string_to_metric_families("\n".join(own))
        return [sample for family in families for sample in family.samples]

    def get_metric(self, name):
        return sum(sample.value for sample in self.get_series(name))

    def wait_for_metric(self, name, expected, seconds=120):
        self.wait_until(lambda: self.get_metric(name) == expected, f"{name} == {expected}", seconds)

    def wait_for_problem(self, pattern, seconds=120):
        self.wait_until(lambda: re.search(pattern, self.get("/readyz")[1]), repr(pattern), seconds)

    def get_memory_mib(self, field="VmHWM"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024

    def list_assets(self):
        self.check_running()
        return {sample.labels["asset"] for sample in self.get_series("e_score")}

    def send_signal(self, number):
        self.process.send_signal(number)

    def stop(self, number=signal.SIGTERM):
        """Returns the exit code."""
        self.send_signal(number)
        code = self.process.wait(60)
        self._reader.join()
        return code

    def kill(self):
        if self.process and self.process.poll() is None:
            self.stop(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


@pytest.fixture
def replica(tmp_path):
    """Yield a factory of replicas, which are killed after the test."""
    replicas = []

    def create_replica(config, command="run"):
        replicas.append(Replica(tmp_path, config, command))
        return replicas[-1]

    yield create_replica
    for replica in replicas:
        replica.kill()
