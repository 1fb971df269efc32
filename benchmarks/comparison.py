"""How often `compare` ranks a crossed pair or a changed channel first, on healthy recordings."""

from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

import numpy as np

from benchmarks.harness import create_parser, print_table
from monitor.config.root import Config
from monitor.evaluation.comparison import compare_asset
from monitor.evaluation.recordings import align_recordings
from monitor.sources.files import FileReader

CONFIG = Config()
GAINS = (-1, 3)  # About the mean, for each channel that varies.


def measure_ranking(recording):
    """The first half is the reference, and the second half gets the faults."""
    names, (first_half, second_half) = recording.names, np.array_split(recording.values, 2)

    def rank_channels(values):
        halves = replace(recording, values=first_half), replace(recording, values=values)
        comparison = compare_asset(*halves, names, CONFIG.e_score)
        return comparison.rank_channels(), comparison.channels

    pairs, crossed_count = list(combinations(range(len(names)), 2)), 0
    for pair in pairs:
        values = second_half.copy()
        values[:, pair] = values[:, pair[::-1]]
        crossed_count += set(rank_channels(values)[0][:2]) == set(pair)
    columns, gain_counts = np.flatnonzero(np.nanstd(second_half, 0) > 0), dict.fromkeys(GAINS, 0)
    for column, gain in product(columns, GAINS):
        values, mean = second_half.copy(), np.nanmean(second_half[:, column])
        values[:, column] = mean + gain * (values[:, column] - mean)
        gain_counts[gain] += rank_channels(values)[0][0] == column
    false_count = sum(change.finding == "crossed" for change in rank_channels(second_half)[1])
    shares = (f"{count} of {len(columns)}" for count in gain_counts.values())
    return f"{crossed_count} of {len(pairs)}", *shares, false_count


def main():
    parser = create_parser(__doc__)
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE")
    rows = [
        (path.name, *measure_ranking(recording))
        for path in parser.parse_args().files
        for recording in align_recordings(FileReader(path, CONFIG.files), CONFIG).values()
    ]
    print_table(
        "Ranked first", ["File", "Crossed pairs", "Inverted", "Tripled", "Falsely crossed"], rows
    )


if __name__ == "__main__":
    main()
