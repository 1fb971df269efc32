"""The cost of one scrape of /metrics, with the default budget."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace
from typing import cast

from benchmarks.harness import (
    create_parser,
    format_against_target,
    measure_cpu_seconds,
    print_table,
)
from monitor.config.root import Config
from monitor.core.engine import Engine
from monitor.metrics import Metrics
from monitor.model.status import Health, Monitor
from monitor.sources.simulator import Plant

CHANNELS, WARM_ROWS = 50, 1500


def main() -> None:
    sizes = (10, 100) if create_parser(__doc__).parse_args().quick else (10, 100, 1000, 10_000)
    engine = Engine(Config())
    engine.process_batch(Plant(assets=1, channels=CHANNELS).read_batch(WARM_ROWS))
    (scored,) = filter(None, map(engine.get_snapshot, engine.assets))
    rows = []
    for size in sizes:
        assets = {f"pump-{n}": replace(scored, asset=f"pump-{n}") for n in range(size)}
        monitor = SimpleNamespace(
            get_assets=assets.copy, get_mutes=list, get_health=lambda: Health(True, True)
        )
        seconds, body = _render_metrics(Metrics(cast(Monitor, monitor), Config()))
        cost = format_against_target(seconds, 1, " s", at_most=True)
        rows.append((f"{size * CHANNELS:,}", f"{body.count(b'} '):,}", len(body) / 1e6, cost))
    print_table("One scrape", ("Channels", "Series", "MB", "CPU time"), rows)


def _render_metrics(metrics: Metrics) -> tuple[float, bytes]:
    with asyncio.Runner() as runner:
        return measure_cpu_seconds(lambda: runner.run(metrics.render_scrape())), runner.run(
            metrics.render_scrape()
        )[0]


if __name__ == "__main__":
    main()
