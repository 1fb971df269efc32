"""`replay` of CSV and Parquet, against a pandas script that recomputes its scores each hop."""

import sys
import tempfile
from pathlib import Path
from statistics import mean

from benchmarks.commands import MONITOR, run_command, write_recording
from benchmarks.harness import create_parser, format_against_target, print_table

CHANNELS, RUNS_PER_SIDE = 64, 2
PEER = (sys.executable, "-m", "benchmarks.pandas_replay")


def measure_replay(path, rows):
    cost = run_command(*MONITOR, "replay", path, "--output", "jsonl")
    assert f"in {rows:,} rows" in cost.output, cost.output[-2000:]
    return cost.cpu_seconds


def compare_with_peers(path, rows):
    run_command(*MONITOR, "replay", write_recording(path.with_stem("warm"), 6000, CHANNELS))
    write_recording(path, rows, CHANNELS)
    # A shared machine's speed varies, so the short runs surround the long one.
    seconds = [measure_replay(path, rows) for _ in range(RUNS_PER_SIDE)]
    peer = run_command(*PEER, path).cpu_seconds
    seconds += [measure_replay(path, rows) for _ in range(RUNS_PER_SIDE)]
    path.unlink()
    cost = f"{mean(seconds):.1f} ({min(seconds):.1f} to {max(seconds):.1f})"
    return path.suffix[1:], cost, peer, format_against_target(peer / mean(seconds), 10)


def main():
    rows = 20_000 if create_parser(__doc__).parse_args().quick else 1_000_000
    with tempfile.TemporaryDirectory() as directory:
        results = [
            compare_with_peers(Path(directory, f"pump.{kind}"), rows) for kind in ("csv", "parquet")
        ]
    print_table(
        f"Replay of {rows:,} rows of {CHANNELS} channels, in CPU seconds, start-up included",
        ["File", "replay, all default detectors", "pandas, E-scores and Grubbs", "Ratio"],
        results,
    )


if __name__ == "__main__":
    main()
