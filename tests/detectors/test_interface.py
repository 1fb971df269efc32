"""The checks that every detector must pass, whether it scores sensors or the process."""

import numpy as np
import pytest

from monitor.calibration.limits import compute_limits
from monitor.config.process import ProcessSettings
from monitor.config.scoring import EScoreSettings, GrubbsSettings
from monitor.detectors.process import DETECTORS
from monitor.detectors.windows import WINDOW_DETECTORS, EScore, Grubbs
from monitor.windows.shape import Shape
from tests.process_data import generate_healthy_rows, round_trip_state, to_row_block

SHAPE, CHANNEL_COUNT, FAULTY_CHANNEL = Shape(60, 600, 5), 6, 2
ENDS = np.arange(5, 401, 5)
pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.parametrize("name", [*WINDOW_DETECTORS, *DETECTORS]),
]


def create_detector(name):
    if name in DETECTORS:
        return DETECTORS[name](SHAPE, ProcessSettings())
    if name == EScore.name:
        return EScore(CHANNEL_COUNT, SHAPE, EScoreSettings())
    return Grubbs(SHAPE, GrubbsSettings())


def fit_detector(name):
    detector = create_detector(name)
    detector.fit_reference(to_row_block(generate_healthy_rows(600, CHANNEL_COUNT)))
    return detector


def generate_test_rows():
    return generate_healthy_rows(400, CHANNEL_COUNT, seed=1)


def test_scores_are_bit_identical_across_batches_and_restarts(name):
    values = generate_test_rows()
    values[200:300, FAULTY_CHANNEL] += 2
    values[np.random.default_rng(0).random(values.shape) < 0.02] = np.nan
    block, detector, parts = to_row_block(values), fit_detector(name), []
    for ends in np.split(ENDS, [1, 2, 9, 40, 41, 70]):
        state, detector = round_trip_state(detector.save())[0], create_detector(name)
        detector.restore(state)
        first = max(ends[0] - getattr(detector, "context", SHAPE.test + SHAPE.hop), 0)
        parts.append(detector.score_hops(block[first : ends[-1]], ends - first))
    expected = fit_detector(name).score_hops(block, ENDS)
    assert np.isfinite(expected[SHAPE.test < ENDS]).all()
    np.testing.assert_array_equal(np.vstack(parts), expected)


def test_a_faulty_channel_passes_the_limit_of_its_healthy_peak(name):
    values = generate_test_rows()
    values[250:270:4, FAULTY_CHANNEL] += 40
    detector = fit_detector(name)
    scores = detector.score_hops(to_row_block(values), ENDS)[SHAPE.test < ENDS]
    healthy, faulty = np.split(scores[:, FAULTY_CHANNEL], [(250 - SHAPE.test) // SHAPE.hop])
    assert faulty.max() > compute_limits(healthy.max(), detector.margin)


def test_a_missing_channel_affects_only_its_own_scores(name):
    values = generate_test_rows()
    values[100:, 0] = np.nan
    scores = fit_detector(name).score_hops(to_row_block(values), ENDS)[100 + SHAPE.test < ENDS]
    assert not (scores[:, 0] > 0).any()
    assert (scores[:, 1:] >= 0).all()
    assert scores[:, 1:].any(0).all()
