"""What the benchmarks share: options, CPU timing on one core, and a table of results."""

import argparse
import time
from collections.abc import Callable, Iterable, Sequence

from threadpoolctl import threadpool_limits


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Create an argument parser that has `--quick`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--quick", action="store_true", help="smaller inputs, to check that it runs"
    )
    return parser


def measure_cpu_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """Return the minimum CPU time of `job` in this process, with one BLAS thread."""
    times = []
    with threadpool_limits(1):
        for _ in range(repeats):
            start = time.process_time()
            job()
            times.append(time.process_time() - start)
    return min(times)


def format_against_target(
    value: float, target: float, unit: str = "x", *, at_most: bool = False
) -> str:
    """Format `value` as a table cell, marked if it misses its target."""
    met = value <= target if at_most else value >= target
    return f"{_format_cell(value)}{unit}" + ("" if met else f" (MISSES {target:g}{unit})")


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, ready for the docs."""
    lines = [list(header), *([_format_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|", flush=True)


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)
