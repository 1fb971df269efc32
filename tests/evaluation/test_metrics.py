import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from monitor.evaluation.metrics import (
    Metrics,
    Predictions,
    compute_average_precision,
    compute_metrics,
)
from monitor.model.times import SECOND


def build_predictions(faulty, alarm):
    faulty, alarm = (np.array([mark == "x" for mark in marks]) for marks in (faulty, alarm))
    return Predictions(np.arange(len(faulty)) * 2 * SECOND, faulty, alarm, alarm * 2.0)


def test_metrics_have_no_point_adjustment():
    metrics = compute_metrics([build_predictions("..xxxx..xx", "x...x.....")])
    assert metrics == Metrics(0.5, 1 / 6, 0.25, 0.25, pytest.approx(7 / 12), 2, 1, 2.0, 4.0)


def test_events_do_not_span_assets():
    metrics = compute_metrics(
        [build_predictions("..xx", "...x"), build_predictions("xx..", "....")]
    )
    assert (metrics.events, metrics.events_caught) == (2, 1)


def test_a_zero_denominator_gives_no_metric():
    assert compute_metrics([build_predictions("...", "...")]) == Metrics(
        None, None, None, 0, None, 0, 0, None, None
    )


@given(st.lists(st.tuples(st.sampled_from([np.nan, 0, 0.5, 1, 3]), st.booleans()), max_size=30))
def test_pr_auc_agrees_with_scikit_learn(rows):
    scores, faulty = map(np.array, zip((1.0, True), *rows, strict=True))
    expected = average_precision_score(faulty, np.nan_to_num(scores, nan=-1))
    assert compute_average_precision(scores, faulty) == pytest.approx(expected)


def test_a_detector_that_scored_nothing_has_no_metrics():
    predictions = build_predictions(".xx", "...")._replace(ratios=np.full(3, np.nan))
    assert compute_metrics([predictions]) == Metrics(None, None, None, None, None, 1, 0, None, None)
