"""Times whole commands, each in a process of its own on one core."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import polars as pl

from monitor.sources.simulator import Plant

MONITOR = (sys.executable, "-m", "monitor")
ONE_THREAD = dict.fromkeys(("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), "1")


class Cost(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    output: str


def run_command(*command):
    """Bytecode is cached, as it is in any installation."""
    environment = os.environ | ONE_THREAD | {"PYTHONDONTWRITEBYTECODE": ""}
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=output,
            env=environment,
            cwd=Path(__file__).parent.parent,
        )
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(process.pid, [max(os.sched_getaffinity(0))])
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - start, status
        output.seek(0)
        text = output.read()
    if status:
        raise SystemExit(f"{' '.join(process.args)} failed:\n{text[-2000:]}")
    return Cost(usage.ru_utime + usage.ru_stime, wall, text)


def write_recording(path, rows, channels):
    """Write a healthy simulated pump with ISO 8601 times, as CSV or Parquet by suffix."""
    plant = Plant(assets=1, channels=channels)
    table = pl.from_numpy(plant.read_table("pump-1", 0, rows), list(plant.machines["pump-1"].names))
    times = pl.Series("timestamp", plant.get_times(0, rows)).cast(pl.Datetime("us", "UTC"))
    table.insert_column(0, times)
    if path.suffix == ".csv":
        table.write_csv(path, datetime_format="%Y-%m-%dT%H:%M:%SZ")
    else:
        table.write_parquet(path)
    return path
