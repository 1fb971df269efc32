"""The E-score: how much the tightness of a channel's neighbourhood has changed.

After Idé, Papadimitriou and Vlachos, "Computing Correlation Anomaly Scores using Stochastic
Nearest Neighbors". With d = -log|r|, the weight exp(-d / sigma) of a neighbour is |r|^(1 / sigma).
sigma is solved on the reference for both windows: solved per window, it would cancel the change.
"""

import math

import numpy as np

from monitor.config.scoring import EScoreSettings
from monitor.model.arrays import Floats, jitable, kernel

# Which window's |r|, at which window's neighbours.
TEST_AT_TEST, REFERENCE_AT_TEST, TEST_AT_REFERENCE, REFERENCE_AT_REFERENCE = range(VIEW_COUNT := 4)
LOG_POWER_RANGE = math.log(1e6)


def compute_e_scores(strengths: Floats, settings: EScoreSettings) -> Floats:
    """Return scores [hop, channel] from |r| [hop, view, channel, rank]; 0 is no neighbour."""
    scores = np.empty((len(strengths), strengths.shape[2]))
    _score_hops(
        np.array(strengths.swapaxes(2, 3), np.float64, order="C"),
        settings.perplexity or 0.0,
        scores,
    )
    return scores


@kernel
def _score_hops(strengths: Floats, perplexity: float, scores: Floats) -> None:
    for hop in range(len(scores)):
        score_hop(strengths[hop], perplexity, scores[hop])


@jitable
def score_hop(strengths: Floats, perplexity: float, scores: Floats) -> None:
    """Fill scores[channel], overwriting strengths[view, rank, channel].

    A `perplexity` of 0 means that sigma is 1.
    """
    for channel in range(len(scores) if perplexity else 0):
        power = _solve_power(strengths[REFERENCE_AT_REFERENCE, :, channel], perplexity)
        for view in range(VIEW_COUNT):
            for rank in range(strengths.shape[1]):
                strengths[view, rank, channel] **= power
    for view in range(VIEW_COUNT):
        for rank in range(1, strengths.shape[1]):
            for channel in range(len(scores)):
                strengths[view, 0, channel] += strengths[view, rank, channel]
    for channel in range(len(scores)):
        a = 1 + strengths[TEST_AT_TEST, 0, channel]
        b = 1 + strengths[REFERENCE_AT_TEST, 0, channel]
        c = 1 + strengths[TEST_AT_REFERENCE, 0, channel]
        d = 1 + strengths[REFERENCE_AT_REFERENCE, 0, channel]
        # The tightness s / (1 + s) is 1 - 1 / (1 + s).
        scores[channel] = max(abs(a - b) / (a * b), abs(c - d) / (c * d))


@jitable
def _solve_power(strengths: Floats, perplexity: float) -> float:
    """Solve 1 / sigma by Newton's method on its log, safeguarded by bisection."""
    low, high, guess = -LOG_POWER_RANGE, LOG_POWER_RANGE, 0.0
    for _ in range(100):
        power, total, mean, square, outcomes = math.exp(guess), 1.0, 0.0, 0.0, 1
        for strength in strengths:
            if strength > 0:
                energy = -power * math.log(strength)
                weight = math.exp(-energy)
                total, outcomes = total + weight, outcomes + 1
                mean, square = mean + weight * energy, square + weight * energy * energy
        mean /= total
        excess = math.log(total / perplexity) + mean
        if outcomes <= perplexity or abs(excess) < 1e-13 or high - low < 1e-13:
            break
        low, high = (guess, high) if excess > 0 else (low, guess)
        guess += excess / (square / total - mean * mean)
        if not low < guess < high:
            guess = (low + high) / 2
    return math.exp(guess)
