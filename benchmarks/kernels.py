"""Correlation update plus E-scores per hop, against numpy recomputation and incremental BLAS."""

import numpy as np
from scipy.linalg.blas import dgemm
from threadpoolctl import threadpool_limits

from benchmarks.harness import (
    create_parser,
    format_against_target,
    measure_cpu_seconds,
    print_table,
)
from monitor.config.scoring import EScoreSettings
from monitor.windows.correlation import Correlations
from monitor.windows.shape import Shape

SHAPE, K = Shape(test=120, reference=2400, hop=10), 3
FIRST_END = SHAPE.test + SHAPE.reference + SHAPE.hop
HOPS_PER_CALL = 12
REPEATS = 3


def generate_values(rows, channels):
    """Groups of about eight channels, each driven by slowly drifting latent factors."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(rows, channels // 8 + 1))
    for row in range(1, rows):
        factors[row] += 0.98 * factors[row - 1]
    drivers = rng.integers(factors.shape[1], size=(2, channels))
    mixed = factors[:, drivers[0]] + 0.4 * factors[:, drivers[1]]
    return np.ascontiguousarray(100 + mixed + rng.normal(size=(rows, channels)))


def get_windows(values, end):
    split = end - SHAPE.test
    return values[split - SHAPE.reference : split], values[split:end]


def compute_numpy_e_scores(matrices):
    changes = []
    for matrix in matrices:
        np.abs(matrix, out=matrix)
        np.fill_diagonal(matrix, 0)
    for matrix in matrices:
        neighbours = np.argpartition(matrix, -K, axis=1)[:, -K:]
        before, after = (np.take_along_axis(a, neighbours, 1).sum(axis=1) for a in matrices)
        changes.append(np.abs(after / (1 + after) - before / (1 + before)))
    return np.maximum(*changes)


def create_recomputing_scorer(values):
    return lambda ends: [
        compute_numpy_e_scores([np.corrcoef(rows.T) for rows in get_windows(values, end)])
        for end in ends
    ]


def create_incremental_scorer(values):
    """One in-place BLAS call per window and hop. It handles neither missing values nor outliers."""
    values = values - values[0]
    totals = [rows.sum(axis=0) for rows in get_windows(values, FIRST_END)]
    products = [rows.T @ rows for rows in get_windows(values, FIRST_END)]
    signs = np.repeat([1.0, -1.0], SHAPE.hop)[:, None]

    def slide_window(total, product, stop, length):
        start = stop - length
        changed_rows = np.vstack(
            [values[stop - SHAPE.hop : stop], values[start - SHAPE.hop : start]]
        )
        signed = changed_rows * signs
        total += signed.sum(axis=0)
        dgemm(1.0, signed.T, changed_rows.T, 1.0, product.T, trans_b=True, overwrite_c=True)
        matrix = dgemm(-1 / length, total[:, None], total[None], 1.0, product.T).T
        scale = matrix.diagonal() ** -0.5
        matrix *= scale
        matrix *= scale[:, None]
        return matrix

    def score_hop(end):
        reference = slide_window(totals[0], products[0], end - SHAPE.test, SHAPE.reference)
        return compute_numpy_e_scores(
            [reference, slide_window(totals[1], products[1], end, SHAPE.test)]
        )

    return lambda ends: [score_hop(end) for end in ends]


def create_kernel_scorer(values, hops_per_call=HOPS_PER_CALL):
    correlations = Correlations(values.shape[1], SHAPE, EScoreSettings(k=K))
    correlations.advance_windows(values, np.array([FIRST_END]))
    return lambda ends: [
        correlations.advance_windows(values, ends[start : start + hops_per_call])
        for start in range(0, len(ends), hops_per_call)
    ]


def measure_scorer(score, hops):
    """Return microseconds per hop, and the scores of the first hop."""
    runs = iter(FIRST_END + SHAPE.hop * np.arange(1, REPEATS * hops + 1).reshape(REPEATS, hops))
    results = []
    seconds = measure_cpu_seconds(lambda: results.append(score(next(runs))), REPEATS)
    return 1e6 * seconds / hops, np.atleast_2d(results[0][0])[0]


def compare_scorers(channels):
    hops = HOPS_PER_CALL * max(1, 1024 // channels)
    values = generate_values(FIRST_END + REPEATS * hops * SHAPE.hop, channels)
    kernel_microseconds, scores = measure_scorer(create_kernel_scorer(values), hops)
    peers = []
    for peer in (create_recomputing_scorer, create_incremental_scorer):
        microseconds, peer_scores = measure_scorer(peer(values), hops // 6)
        np.testing.assert_allclose(scores, peer_scores, rtol=0, atol=1e-9)
        peers.append(microseconds)
    single_hop_microseconds, _ = measure_scorer(create_kernel_scorer(values, hops_per_call=1), hops)
    values[np.random.default_rng(1).random(values.shape) < 0.001] = np.nan
    gapped, _ = measure_scorer(create_kernel_scorer(values), hops)
    return (
        channels,
        kernel_microseconds,
        format_against_target(peers[0] / kernel_microseconds, 30),
        format_against_target(peers[1] / kernel_microseconds, 2),
        single_hop_microseconds,
        format_against_target(peers[0] / single_hop_microseconds, 30),
        gapped,
    )


def main():
    threadpool_limits(1)  # After the set-up, idle BLAS threads would spin and count as CPU time.
    quick = create_parser(__doc__).parse_args().quick
    print_table(
        f"Correlation update and E-scores, {HOPS_PER_CALL} hops a call",
        [
            "channels",
            "µs a hop",
            "vs numpy",
            "vs BLAS",
            "µs, 1 hop a call",
            "vs numpy",
            "µs, 0.1% missing",
        ],
        map(compare_scorers, (16, 64) if quick else (16, 64, 256, 1024, 2048)),
    )


if __name__ == "__main__":
    main()
