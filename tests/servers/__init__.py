"""Real servers for tests, on loopback, and their shared helpers."""

import fcntl
import os
import shutil
import socket
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "sensor-monitor"


class UnavailableError(Exception):
    """A server cannot be installed on this machine."""


def skip_or_fail(reason):
    """A missing server skips its tests, except under CI."""
    if os.environ.get("CI") == "true":
        pytest.fail(str(reason))
    pytest.skip(str(reason))


def get_cached_directory(name, fetch):
    """Return the cache directory `name`, which `fetch(directory)` fills once, under a lock."""
    CACHE.mkdir(parents=True, exist_ok=True)
    directory, partial = CACHE / name, CACHE / f"{name}.partial"
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not directory.exists():
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fetch(partial)
            partial.rename(directory)
    return directory


def find_free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for listener in sockets:
            listener.bind(("127.0.0.1", 0))
        return [listener.getsockname()[1] for listener in sockets]


def wait_until(condition, description, seconds=120):
    """Poll `condition()` and return its first true result."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {description}")
        time.sleep(0.05)
    return result
