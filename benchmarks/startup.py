"""How long `--help` takes, and `replay` of a small file once the kernels are cached."""

import tempfile
from pathlib import Path
from statistics import median

from benchmarks.commands import MONITOR, run_command, write_recording
from benchmarks.harness import create_parser, format_against_target, print_table

ROWS, CHANNELS = 3000, 10


def measure_command(name, arguments, target, repeats):
    run_command(*MONITOR, *arguments)
    costs = [run_command(*MONITOR, *arguments) for _ in range(repeats)]
    wall = format_against_target(
        median(cost.wall_seconds for cost in costs), target, " s", at_most=True
    )
    return name, wall, median(cost.cpu_seconds for cost in costs)


def main():
    repeats = 1 if create_parser(__doc__).parse_args().quick else 7
    with tempfile.TemporaryDirectory() as directory:
        file = write_recording(Path(directory, "pump.csv"), ROWS, CHANNELS)
        results = [
            measure_command("--help", ["--help"], 0.3, repeats),
            measure_command(f"replay, {ROWS:,} rows of {CHANNELS}", ["replay", file], 2, repeats),
        ]
    print_table(f"Start-up, median of {repeats}", ["Command", "Wall time", "CPU seconds"], results)


if __name__ == "__main__":
    main()
