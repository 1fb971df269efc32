"""The error of the worklist's bias and of validated estimates, on injected offsets.

Each varying measurement in turn gets an offset in the last part of a healthy recording. With no
FILE, the recording comes from the simulator.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import create_parser, print_table
from monitor.config.root import Config, build_config
from monitor.core.engine import Engine
from monitor.evaluation.recordings import Recording, align_recordings
from monitor.model.state import State
from monitor.model.validated import Quality
from monitor.sources.files import FileReader
from monitor.sources.simulator import Plant

SIMULATED_ROWS = 10_000
OFFSETS = (0.5, -1.5, 3.0, 10.0)  # In standard deviations of the channel.
MAX_ERROR = 0.2
HEADER = (
    *("Data", "Offset", "Trials", "With a bias", "Within 20%", "Within 20% or +/-"),
    *("Median error", "Estimated", "Estimate RMSE"),
)


class Trial(NamedTuple):
    bias_error: float  # Relative to the offset, like the next. NaN if there is no bias.
    uncertainty: float
    estimated_share: float  # The fraction of the faulty rows that have an estimate.
    estimate_error: float  # The RMSE, in standard deviations.


def read_recordings(paths: list[Path], config: Config) -> Iterator[tuple[str, Recording]]:
    for path in paths:
        for recording in align_recordings(FileReader(path, config.files), config).values():
            yield path.stem, recording
    if not paths:
        yield "simulator", align_recordings([Plant(1).read_batch(SIMULATED_ROWS)], config)["pump-1"]


def run_trial(recording: Recording, state: State, onset: int, column: int, size: float) -> Trial:
    """Continue from `state`, which was saved at row `onset`."""
    name, truth = recording.names[column], recording.values[:, column]
    table, deviation = recording.values[onset:].copy(), np.nanstd(truth)
    table[:, column] += size * deviation
    engine = Engine(Config(), validate=True)
    engine.restore(recording.asset, state)
    output = engine.process_batch([recording.get_readings(onset, len(truth), table)])
    errors = []
    for rows in output.validated or ():
        index, indexes = rows.channels.index(name), recording.times.searchsorted(rows.times)
        is_used = (rows.quality[:, index] == Quality.ESTIMATED) & (indexes >= onset)
        errors += (rows.values[is_used, index] - truth[indexes[is_used]]).tolist()
    entries = [entry for entry in engine.get_worklist(recording.asset) if entry.channel == name]
    bias, uncertainty = (entries[0].bias, entries[0].bias_uncertainty) if entries else (None, None)
    return Trial(
        np.nan if bias is None else abs(bias / (size * deviation) - 1),
        np.nan if uncertainty is None else uncertainty / abs(size * deviation),
        len(errors) / len(table),
        np.sqrt(np.nanmean(np.square(errors))) / deviation if errors else np.nan,
    )


def measure_recording(recording: Recording, onset: int, max_channels: int) -> Iterator[tuple]:
    engine = Engine(Config())
    engine.process_batch([recording.get_readings(0, onset)])
    state, deviations = engine.save(recording.asset), np.nanstd(recording.values, 0)
    columns = [
        recording.names.index(entry.channel) for entry in engine.get_worklist(recording.asset)
    ]
    columns = [column for column in columns if deviations[column] > 0][:max_channels]
    for size in OFFSETS:
        trials = [run_trial(recording, state, onset, column, size) for column in columns]
        errors, uncertainties, shares, rmse = np.array(trials).T
        is_counted = (
            np.isfinite(errors),
            errors <= MAX_ERROR,
            errors <= np.fmax(uncertainties, MAX_ERROR),
        )
        yield (
            *(size, len(trials), *(int(flags.sum()) for flags in is_counted)),
            *(f"{np.nanmedian(errors):.0%}", f"{shares.mean():.0%}"),
            f"{np.nanmedian(rmse):.2f}" if shares.any() else "-",
        )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--period", default="1s", help="for a file with no time column")
    parser.add_argument("--rows", type=int, default=1000, help="the duration of each offset")
    parser.add_argument("--share", type=float, default=1.0, help="of each recording to use")
    arguments, lines = parser.parse_args(), []
    config = build_config({"files": {"period": arguments.period}})
    for name, whole in read_recordings(arguments.files, config):
        stop = int(arguments.share * len(whole.times))
        recording = replace(
            whole,
            times=whole.times[:stop],
            values=whole.values[:stop],
            is_fresh=whole.is_fresh[:stop],
        )
        rows = measure_recording(recording, stop - arguments.rows, 2 if arguments.quick else 32)
        lines += ((name, *row) for row in rows)
    print_table("Injected offsets", HEADER, lines)


if __name__ == "__main__":
    main()
