"""The real Prometheus, and its promtool."""

import shutil
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from tests.servers import UnavailableError, get_cached_directory, skip_or_fail, wait_until
from tests.servers._service import Service

PACKAGE = "prometheus"


def _find_executable(name):
    """Search PATH, then Debian's package, which is unpacked without installing it."""
    try:
        return shutil.which(name) or str(
            get_cached_directory(PACKAGE, _unpack_package) / "usr/bin" / name
        )
    except UnavailableError as error:
        return skip_or_fail(f"{name} is not on PATH, and {error}")


def _unpack_package(directory):
    if not shutil.which("apt-get"):
        raise UnavailableError("there is no apt-get to fetch it with")
    # Package lists of its own: a fresh machine has none, and updating the system's needs root.
    lists = directory / "lists"
    (lists / "partial").mkdir(parents=True)
    own_lists = ["-o", f"Dir::State::Lists={lists}", "-o", f"Dir::Cache={lists}"]
    if _run_apt(directory, "download", PACKAGE).returncode:
        _run_apt(directory, *own_lists, "update")
        result = _run_apt(directory, *own_lists, "download", PACKAGE)
        if result.returncode:
            raise UnavailableError(f"apt-get could not download it: {result.stderr[-500:]}")
    (archive,) = directory.glob("*.deb")
    subprocess.run(["dpkg", "--extract", archive, directory], check=True)
    archive.unlink()
    shutil.rmtree(lists)


def _run_apt(directory, *arguments):
    return subprocess.run(["apt-get", *arguments], cwd=directory, capture_output=True, text=True)


def run_promtool(*arguments, stdin=None):
    command = [_find_executable("promtool"), *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True)


class Prometheus(Service):
    """Scrapes `targets` (host:port) as the job sensor-monitor. The first scrape takes 5 s or so."""

    def __init__(self, directory, targets, interval="1s", rule_files=()):
        job = {"job_name": "sensor-monitor", "static_configs": [{"targets": list(targets)}]}
        config = {
            "global": {"scrape_interval": interval, "evaluation_interval": interval},
            "rule_files": [str(path) for path in rule_files],
            "scrape_configs": [job],
        }
        (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
        command = [
            _find_executable("prometheus"),
            f"--config.file={directory / 'prometheus.yml'}",
            f"--storage.tsdb.path={directory / 'data'}",
        ]
        super().__init__(directory, command)

    def query(self, expression):
        """Return the instant result, as pairs of labels and value."""
        result = self.get("/api/v1/query", query=expression)["data"]["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]

    def wait_for_series(self, expression, seconds=120):
        return wait_until(lambda: self.query(expression), f"data for {expression}", seconds)


@pytest.fixture
def prometheus(tmp_path_factory):
    """Yield a function that starts a Prometheus for the given scrape targets."""
    with ExitStack() as stack:
        yield lambda *targets, **options: stack.enter_context(
            Prometheus(tmp_path_factory.mktemp("prometheus"), targets, **options)
        )
