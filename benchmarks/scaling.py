"""The commands, the reports and the HTTP routes: small, usual, and ten times that size."""

import asyncio
import json
import sys
import tempfile
import time
from datetime import timedelta
from functools import partial
from pathlib import Path
from uuid import uuid4

import aiohttp
import numpy as np
import polars as pl
from msgspec.structs import replace

from benchmarks.commands import MONITOR, run_command
from benchmarks.harness import create_parser, format_against_target, print_table
from benchmarks.live import start_broker
from monitor.cli.runtime import configure_runtime
from monitor.config.links import build_alert_path
from monitor.config.root import build_config
from monitor.daemon.scoring import ScoringResult
from monitor.daemon.service import Daemon
from monitor.model.alerts import AlertRecord
from monitor.model.history import AssetHistory
from monitor.model.snapshot import Output
from monitor.model.times import SECOND
from monitor.sources.simulator import Fault, Plant
from monitor.web.guards import TOKEN_HEADER
from monitor.web.server import serve_http

ROWS_BETWEEN_FAULTS = 4000
RESOLVED_ALERTS = 200
MAX_GROWTH = 11  # For ten times the input, with a tenth for noise.
GROWTH = "Growth, usual to 10x"
# A child's peak memory starts at its parent's, so a small intermediate process starts it.
WITH_PEAK_MEMORY = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
MEMORY_UNITS_PER_MIB = 2**20 if sys.platform == "darwin" else 2**10
TOKEN = "benchmark"
REQUEST_COUNT = 5
ROUTES = (
    "/",
    "/?q=flow",
    "/alerts",
    "/alerts?q=pump-1",
    "/alerts?channel=fl*&status=recovered&since=2026-01-01",
    "/alert",
    "/asset?name=pump-1",
    "/channel?asset=pump-1&name=flow",
    "/channel?asset=pump-1&name=flow&span=year",
    "/peers",
    "/worklist",
    "/metrics",
    "/api/assets",
    "/api/assets/pump-1",
    "/api/alerts",
    "/api/alerts?status=firing",
    "/api/alerts/ALERT",
    "/api/peers",
    "/api/worklist",
    "/api/worklist.csv",
    "act acknowledge",
    "act mute",
    "/api/actions",
    "/api/mutes",
)


def write_recordings(directory, rows, channels, assets):
    """Write healthy.csv, faulty.csv with periodic labelled faults on the pumps, and log.csv."""
    starts = range(3000, rows, ROWS_BETWEEN_FAULTS)
    faults = [Fault("frozen", "flow", start) for start in starts]
    plant = Plant(1, channels, faults={"pump-1": faults})
    pump, times = plant.machines["pump-1"], plant.get_times(0, rows)
    healthy, faulty = pump.read(0, rows), plant.read_table("pump-1", 0, rows)
    labels = {"anomaly": (healthy != faulty).any(axis=1).astype(np.int8)}
    names = pl.DataFrame({"asset": [f"pump-{index + 1}" for index in range(assets)]})
    for name, table, extra in (("healthy", healthy, {}), ("faulty", faulty, labels)):
        columns = dict(zip(pump.names, table.T, strict=True))
        frame = pl.DataFrame({"timestamp": times, **columns, **extra})
        frame = frame.join(names, how="cross", maintain_order="left") if assets > 1 else frame
        frame.write_csv(directory / f"{name}.csv")
    onsets = times[list(starts)]
    log = pl.DataFrame({"channel": "flow", "start": onsets, "end": onsets + 600 * SECOND})
    (log.join(names, how="cross") if assets > 1 else log).write_csv(directory / "log.csv")
    return directory / "healthy.csv", directory / "faulty.csv"


def measure_command(*arguments):
    """Return CPU seconds and peak MiB."""
    cost = run_command(sys.executable, "-c", WITH_PEAK_MEMORY, *MONITOR, *arguments)
    return cost.cpu_seconds, int(cost.output.split()[-1]) / MEMORY_UNITS_PER_MIB


def measure_file_commands(rows=4000, channels=16, assets=1):
    """Return CPU seconds, peak MiB and the report's MiB, by command."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        healthy, faulty = write_recordings(directory, rows, channels, assets)
        report = directory / "report.html"
        report_commands = {
            "replay": ("replay", faulty),
            "compare": ("compare", healthy, faulty),
            "evaluate --label": ("evaluate", faulty),
            "evaluate --events": ("evaluate", faulty, "--events", directory / "log.csv"),
            "evaluate --inject": ("evaluate", healthy, "--inject", "--channel=flow", "--trials=1"),
        }
        other_commands = {
            "replay --validated": ("replay", faulty, "--validated", directory / "out.parquet"),
            "worklist": ("worklist", faulty),
            "organize": ("organize", healthy, "--output", directory / "tags.csv"),
        }
        costs = {}
        for label, command in (report_commands | other_commands).items():
            costs[label] = (*measure_command(*command), 0)
            if label in report_commands:
                cost = measure_command(*command, "--report", report)
                costs[f"{label} --report"] = (*cost, report.stat().st_size / 2**20)
        return costs


def measure_kafka_commands(rows):
    """Return CPU seconds and peak MiB, by command."""
    with start_broker() as (broker, directory):
        healthy, _ = write_recordings(directory, rows, channels=16, assets=1)
        topic, config = broker.create_topic(partitions=4), directory / "monitor.yaml"
        kafka = {"bootstrap_servers": [broker.address], "topics": [{"name": topic}]}
        config.write_text(json.dumps({"kafka": kafka, "state": {"directory": "state"}}))
        commands = {
            "publish": ("publish", healthy),
            "peek": ("peek",),
            "check": ("check",),
            "organize --topic": ("organize", "--topic", topic, "--output", directory / "tags.csv"),
        }
        return {label: measure_command(*each, "-c", config) for label, each in commands.items()}


def add_history(daemon, template):
    """Give each asset RESOLVED_ALERTS past alerts."""
    histories = {}
    for asset in daemon.get_assets():
        stored, alerts = daemon.scoring.engine.get_history(asset), {}
        for day in range(RESOLVED_ALERTS, 0, -1):
            fired = template.time - timedelta(days=day)
            alert = replace(template, id=f"{asset}-{day}", asset=asset, time=fired, since=fired)
            resolved = replace(alert, status="resolved", resolution="recovered")
            alerts[alert.id] = AlertRecord(alert, resolved)
        histories[asset] = AssetHistory(alerts | dict(stored.alerts), stored.plots)
    daemon.publish_result(ScoringResult(Output(), histories=histories))


async def start_daemon(assets, channels):
    """Return a daemon with alert histories, whose pumps are one peer group and are alerting."""
    peers = [{"name": "pumps", "assets": "pump-*", "channels": ["power"]}]
    config = build_config({"http": {"listen": "127.0.0.1:0", "token": TOKEN}, "peers": peers})
    daemon = Daemon(config, announce=lambda event: None)
    frozen = [Fault("frozen", "flow", 1200)]
    plant = Plant(assets, channels, faults={f"pump-{n}": frozen for n in range(1, assets + 1, 4)})
    for batch in plant.iterate_batches(100, total=1400):
        await daemon.run_scoring_task(partial(daemon.scoring.score_batch, batch, is_ordered=True))
    await daemon.run_scoring_task(partial(daemon.scoring.build_result, Output(), plant.machines))
    add_history(daemon, daemon.get_assets()["pump-1"].alerts[0])
    return daemon


async def measure_routes(assets=1, channels=50):
    """Return CPU milliseconds at first, after a new event and when repeated, and KiB, by route."""
    daemon = await start_daemon(assets, channels)
    alert = daemon.get_assets()["pump-1"].alerts[0]
    paths = {
        "/alert": f"/{build_alert_path(alert)}",
        "/api/alerts/ALERT": f"/api/alerts/{alert.id}",
    }
    actions = {
        "act acknowledge": {"action": "acknowledge", "asset": "pump-1", "alert": alert.id},
        "act mute": {"action": "mute", "asset": "*", "until": "9000-01-01T00:00:00Z"},
    }
    async with (
        serve_http(daemon, daemon.metrics, daemon.config.http) as server,
        aiohttp.ClientSession(
            server.url, headers={TOKEN_HEADER: TOKEN}, raise_for_status=True
        ) as session,
    ):

        async def measure_request(route):
            start_time = time.process_time()
            if route in actions:
                response = await session.post("/api/actions", json=actions[route])
            else:
                response = await session.get(paths.get(route, route))
            size = len(await response.read())
            return 1000 * (time.process_time() - start_time), size / 1024

        costs = {}
        for route in ROUTES:
            results = [await measure_request(route) for _ in range(REQUEST_COUNT)]
            event = replace(alert, id=uuid4().hex, status="resolved", resolution="recovered")
            daemon.publish_result(ScoringResult(Output(events=[event])))
            after_event, size = await measure_request(route)
            costs[route] = (results[0][0], after_event, min(results)[0], size)
            if route == "act acknowledge":  # It has replaced the asset's history.
                add_history(daemon, alert)
        return costs


def print_growth(title, figures, sizes, costs):
    """`costs` has, for each size, the figures of each job."""
    rows = [
        (
            job,
            figure,
            small,
            usual,
            large,
            format_against_target(large / usual, MAX_GROWTH, at_most=True),
        )
        for job in costs[0]
        for figure, small, usual, large in zip(
            figures, *(costs_at_size[job] for costs_at_size in costs), strict=True
        )
        if usual
    ]
    print_table(title, ["Job", "Figure", *(f"{size:,}" for size in sizes), GROWTH], rows)


def measure_http(**size):
    return asyncio.run(measure_routes(**size))


FILE_FIGURES = ("CPU s", "peak MiB", "report MiB")
HTTP_FIGURES = ("first CPU ms", "CPU ms after an event", "CPU ms", "KiB")
# The function, its figures, the argument that varies, and its full and quick sizes.
CASES = {
    "files-by-rows": (measure_file_commands, FILE_FIGURES, "rows", (4000, 100_000), (4000, 8000)),
    "files-by-channels": (measure_file_commands, FILE_FIGURES, "channels", (10, 50), (10, 12)),
    "files-by-assets": (measure_file_commands, FILE_FIGURES, "assets", (1, 10), (1, 2)),
    "kafka-by-rows": (
        measure_kafka_commands,
        FILE_FIGURES[:2],
        "rows",
        (4000, 100_000),
        (4000,) * 2,
    ),
    "http-by-assets": (measure_http, HTTP_FIGURES, "assets", (12, 100), (1, 4)),
    "http-by-channels": (measure_http, HTTP_FIGURES, "channels", (10, 200), (10, 20)),
}


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--only", choices=CASES, action="append", help="run only this case")
    options = parser.parse_args()
    configure_runtime()
    measure_file_commands()  # Compiles the kernels.
    for name in options.only or CASES:
        measure, figures, argument, full_sizes, quick_sizes = CASES[name]
        small, usual = quick_sizes if options.quick else full_sizes
        sizes = (small, usual, 10 * usual)
        print_growth(name, figures, sizes, [measure(**{argument: size}) for size in sizes])


if __name__ == "__main__":
    main()
