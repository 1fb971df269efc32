"""Leave-one-out isolation: a fault disturbs every channel that is predicted from it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.calibration.limits import WEAK_PREDICTION, compute_limits
from monitor.detectors.sensors import MARGINS
from monitor.diagnosis.context import Assessment, Context
from monitor.diagnosis.statistics import compute_deviation, compute_mean
from monitor.model.arrays import Flags, Floats, Ints, Records
from monitor.prediction.regression import MAX_PREDICTORS
from monitor.scales.model import (
    CONFIRMED_FACTOR,
    compute_noise_levels,
    compute_ratios,
    select_confirmed,
)

MAX_CANDIDATES = 7
MAX_FAULTY = 5
GROUP_SIZE = 3  # This many simultaneous faults indicate the process or a shared component.
# Log odds per unit of each term of `_compute_evidence`, by logistic regression on injected faults.
EVIDENCE_WEIGHTS = np.array([1.2, -0.23, -3.3, -1.0, 2.9, -2.0])
MIN_LOG_ODDS = 1.5  # The least log odds of the best candidate over the runner-up.
MAX_REMAINING_SHARE = 0.8
RARITY_WIDTH = 0.05  # Values within this many standard deviations count as equal.
# A predictor is flagged if its own score reaches MIN_OWN_RATIO, or its dependent's reaches
# MIN_DEPENDENT_RATIO.
MIN_OWN_RATIO, MIN_DEPENDENT_RATIO = 0.5, 1.6
MIN_FURTHER_RATIO = 1.25  # Above 1, as a model without its best predictor is less well calibrated.
UNARMED_FACTOR = 3.5
# Channels that jump together discount each other's scores, so this many noise levels suffice.
MAX_COINCIDENT_SIZE = 3.0
MIN_JUMP, JUMP_BLOCKS = 3.5, 4  # MIN_JUMP is in mean absolute swings.


class Isolation(NamedTuple):
    faulty: list[int]  # Empty if no single channel can be isolated.
    runner_up: int | None = None  # A channel outside `faulty` explains the scores nearly as well.


def find_main_source(predictors: Records) -> int:
    """Return the column with the largest share of the weights in predictors[band, slot]."""
    weights = np.abs(predictors["weight"][:, :MAX_PREDICTORS])
    shares = weights / (weights.sum(1, keepdims=True) + 1e-30)
    sources = predictors["source"][:, :MAX_PREDICTORS]
    return int(np.bincount(sources.ravel(), shares.ravel()).argmax())


def is_confirmed(context: Context, scores: Assessment, ratios: Floats, channel: int) -> bool:
    """Whether a channel stays past a limit without its main predictor, where that is required.

    `ratios` are its scores over limit. With no other good predictor, a higher score suffices.
    """
    required = np.flatnonzero(select_confirmed(context.scale.block_time))
    if (np.delete(ratios, required) > 1).any():
        return True
    main = find_main_source(scores.model.predictors[channel])
    second = context.score_targets(np.array([channel]), [main])
    shares = second.deviations[:, 0] / scores.deviations[:, channel]
    if not second.model.profiles["unexplained"][0] < WEAK_PREDICTION:
        shares = np.fmax(shares, CONFIRMED_FACTOR)
    return bool((ratios[required] * np.minimum(shares[required], 1) > 1).any())


def isolate_faults(context: Context, scores: Assessment, suspects: Ints) -> Isolation:
    """Find the channels without which no other is past a limit. `scores` covers all columns."""
    feedback = context.feedback
    is_testable = feedback.is_instrument & ~feedback.is_faulty
    worst = _compute_worst_ratios(scores) * is_testable
    suspects = suspects[np.argsort(-worst[suspects], kind="stable")]
    predictors = scores.model.predictors[suspects[:MAX_FAULTY], :, :MAX_PREDICTORS]
    sources = predictors["source"][predictors["weight"] != 0]
    others = np.setdiff1d(
        np.append(suspects[:MAX_FAULTY], sources[is_testable[sources]]), suspects[0]
    )
    others = others[np.argsort(-_standardize_scores(scores).max(0)[others], kind="stable")]
    candidates = np.append(suspects[0], others)[:MAX_CANDIDATES]
    evidence = _compute_evidence(context, scores, candidates)
    faulty = [int(candidates[evidence.argmax()])]
    # If most of a group has moved, the unchanged channel may appear to be the faulty one.
    for channel in dict.fromkeys([int(suspects[0]), faulty[0]]):
        if group := _find_coincident_group(context, channel, faulty[0], is_testable):
            return Isolation(group)
    is_weak = worst[faulty[0]] < MIN_OWN_RATIO and worst[suspects[0]] < MIN_DEPENDENT_RATIO
    if is_weak and faulty[0] not in suspects:
        return Isolation([])
    while len(faulty) < MAX_FAULTY:
        # A large fault also hides those of its dependents, whose residuals it discounts.
        dependents = (
            context.scale.find_dependents(np.isin(np.arange(len(worst)), faulty)) & is_testable
        )
        others = np.append(suspects, np.flatnonzero(dependents))[: 4 * MAX_FAULTY]
        others = np.setdiff1d(others, faulty)
        if not len(others):
            break
        remaining = context.score_targets(others, faulty).ratios.max(0)
        if remaining.max() <= MIN_FURTHER_RATIO:
            break
        faulty.append(int(others[remaining.argmax()]))
    # A channel that is predicted from two faulty ones scores higher than either.
    for channel in list(faulty) if len(faulty) >= GROUP_SIZE else ():
        rest = [other for other in faulty if other != channel]
        if len(rest) > 1 and 0 < context.score_targets(np.array([channel]), rest).ratios.max() < 1:
            faulty = rest
    other_evidence = np.where(np.isin(candidates, faulty), -np.inf, evidence)
    is_ambiguous = other_evidence.max() > evidence.max() - MIN_LOG_ODDS
    return Isolation(faulty, int(candidates[other_evidence.argmax()]) if is_ambiguous else None)


def _find_coincident_group(
    context: Context, channel: int, top_candidate: int, is_testable: Flags
) -> list[int]:
    """Return `channel` and those that jumped with it, unless `top_candidate` explains them."""
    scale, stop = context.scale, context.stop
    latest = scale.store.read(stop - scale.windows.long, stop, context.feedback.corrections)
    changes = np.abs(latest.values[:, JUMP_BLOCKS:] - latest.values[:, :-JUMP_BLOCKS])
    jumps = np.nan_to_num(changes / scale.model.profiles["swing"][:, None])
    block = jumps[channel].argmax()
    has_jumped = jumps[:, block] > MIN_JUMP
    others = np.setdiff1d(np.flatnonzero(has_jumped & is_testable), channel)
    if not has_jumped[channel] or len(others) < GROUP_SIZE - 1:
        return []
    before, after = (
        _standardize_scores(variant.score_targets(others, [channel, top_candidate])).max(0)
        for variant in (replace(context, row=int(latest.edges[block + 1])), context)
    )
    is_member = (after > MAX_COINCIDENT_SIZE * np.maximum(before, 1)) & (others != top_candidate)
    is_group = is_member.sum() >= GROUP_SIZE - 1
    return [channel, *others.tolist()] if is_group else []


def _compute_worst_ratios(scores: Assessment) -> Floats:
    """Return each target's highest score over limit, with a wide limit where it has none yet.

    A channel that cannot raise an alert can still be the cause of one on its dependents.
    """
    provisional = UNARMED_FACTOR * compute_limits(scores.model.peaks, MARGINS).T
    ratios = compute_ratios(scores.deviations, provisional)
    return np.asarray(np.where(np.isnan(scores.limits), ratios, scores.ratios).max(0))


def _compute_evidence(context: Context, scores: Assessment, candidates: Ints) -> Floats:
    """Return the log odds that each candidate's fault explains the score of the first one."""
    reduced = [context.score_targets(candidates, [channel]) for channel in candidates.tolist()]
    # [left out, statistic, candidate]. Leaving a candidate out does not change its own scores.
    sizes = np.array([_standardize_scores(assessment) for assessment in reduced])
    # A fault shows against every set of predictors; its effect on another channel does not.
    own = np.log1p((sizes**2).sum(1)).min(0)
    others = np.log1p((sizes**4).sum(1))
    np.fill_diagonal(others, 0)
    statistic = scores.ratios[:, candidates[0]].argmax()
    remaining = np.array([assessment.deviations[statistic, 0] for assessment in reduced])
    remaining = np.nan_to_num(remaining / scores.deviations[statistic, candidates[0]]).clip(0, 1.5)
    remaining[0] = 0
    # A well-predicted channel has a low noise level, which inflates its standardized score.
    errors = np.nan_to_num(scores.model.profiles["unexplained"][candidates], nan=1)
    terms = own, others.sum(1), remaining, np.log(errors + 0.02)
    evidence = EVIDENCE_WEIGHTS @ np.array([*terms, *_compute_rarity(context, candidates)])
    # A channel that scores normally, and whose exclusion leaves the score, is not its cause.
    is_unrelated = (remaining > MAX_REMAINING_SHARE) & (sizes.max(1).min(0) < MAX_COINCIDENT_SIZE)
    return np.where(is_unrelated, -np.inf, evidence)


def _standardize_scores(scores: Assessment) -> Floats:
    """Return scores over their healthy peaks, which exist also where there is no limit."""
    return compute_ratios(scores.deviations, compute_noise_levels(scores.model.peaks).T)


def _compute_rarity(context: Context, channels: Ints) -> tuple[Floats, Floats]:
    """Return how rare each channel's latest values are in training, and how far from its mean.

    Load changes also move a channel far from its mean, but only a fault moves it to values that are
    rare in training.
    """
    scale, rarities = context.scale, []
    training = scale.read_training_blocks(context.feedback).values[channels]
    start = context.stop - 2 * scale.windows.short
    latest = scale.store.read(start, context.stop, context.feedback.corrections).values[channels]
    spreads = compute_deviation(training.T)
    for known, recent, spread in zip(np.sort(training), latest, spreads, strict=True):
        width = RARITY_WIDTH * spread
        usual, present = (
            np.log1p(known.searchsorted(values + width) - known.searchsorted(values - width)).sum()
            / max(len(values), 1)
            for values in (known[np.isfinite(known)], recent[np.isfinite(recent)])
        )
        rarities.append(usual - present)
    shifts = compute_mean(latest[:, -scale.windows.short :], 1) - compute_mean(training, 1)
    return np.log1p(np.maximum(rarities, 0)), np.log1p(np.nan_to_num(shifts / spreads) ** 2)
