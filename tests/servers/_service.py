"""Process management for Prometheus and Alertmanager."""

import json
import subprocess
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from tests.servers import find_free_ports, wait_until


class Service:
    """A server of the Prometheus family, on a free loopback port."""

    def __init__(self, directory, command):
        (port,) = find_free_ports(1)
        self.url = f"http://127.0.0.1:{port}"
        self._command = [*command, f"--web.listen-address=127.0.0.1:{port}"]
        self._log = directory / "server.log"
        self._process = None

    def get(self, path, **query):
        address = f"{self.url}{path}?{urlencode(query)}"
        with build_opener(ProxyHandler({})).open(address, timeout=60) as response:
            body = response.read()
        return json.loads(body) if path.startswith("/api/") else body

    def start(self):
        with self._log.open("a") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log)
        try:
            wait_until(self._is_ready, f"{self._command[0]} to be ready")
        except BaseException:
            self.stop()
            raise

    def stop(self):
        self._process.kill()
        self._process.wait()

    def _is_ready(self):
        assert self._process.poll() is None, self._log.read_text()
        try:
            return self.get("/-/ready") is not None
        except OSError:
            return False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
