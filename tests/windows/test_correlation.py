import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.config.scoring import EScoreSettings
from monitor.windows.correlation import Correlations, compute_correlation_matrix
from monitor.windows.history import EarlierRows, History, RowBlock
from monitor.windows.shape import Shape
from tests import naive

SHAPE = Shape(test=24, reference=90, hop=7)
DEFAULTS = EScoreSettings()


def generate_coupled(rows, channels, seed=0):
    rng = np.random.default_rng(seed)
    signals = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, channels))
    return signals + 0.3 * rng.normal(size=(rows, channels))


def get_hop_ends(values, shape=SHAPE):
    return np.arange(shape.test, len(values) + 1, shape.hop)


def compute_expected(values, end, shape=SHAPE, options=DEFAULTS, reference=None):
    split = end - shape.test
    if reference is None:
        reference = values[max(split - shape.reference, 0) : split]
    min_count = max(shape.test // 2, 3)
    return naive.compute_e_scores(
        reference, values[split:end], options.k, options.perplexity, min_count
    )


def assert_matches_naive(values, shape=SHAPE, options=DEFAULTS, stride=1):
    ends = get_hop_ends(values, shape)
    scores = Correlations(values.shape[1], shape, options).advance_windows(values, ends)
    expected = [compute_expected(values, end, shape, options) for end in ends[::stride]]
    np.testing.assert_allclose(scores[::stride], expected, rtol=0, atol=1e-9)
    return scores


def generate_corrupted(channels=11, seed=0):
    values = generate_coupled(420, channels, seed)
    values[np.random.default_rng(seed).random(values.shape) < 0.02] = np.nan
    values[100, 0], values[150:230, 1], values[200:330, -1] = 1e30, 0.1, np.nan
    values[:, 2] += 1e9
    return values


@pytest.mark.parametrize(("channels", "k"), [(1, 3), (2, 3), (8, 1), (9, 3), (19, 5)])
def test_scores_match_the_definition(channels, k):
    scores = assert_matches_naive(
        generate_coupled(220, channels), options=EScoreSettings(k=k), stride=2
    )
    assert 0 <= np.nanmin(scores) <= np.nanmax(scores) <= k / (k + 1)


@pytest.mark.parametrize("perplexity", [1.2, 2.5, 3.9])
def test_sigma_is_solved_on_the_reference(perplexity):
    values = generate_coupled(160, 6)
    values[:, 3] = 5
    assert_matches_naive(values, options=EScoreSettings(perplexity=perplexity), stride=3)


@settings(max_examples=25)
@given(
    test=st.integers(6, 50),
    extra_rows=st.integers(0, 40),
    hop=st.integers(1, 50),
    missing=st.sampled_from([0, 0.02, 0.4]),
    seed=st.integers(0, 99),
)
def test_any_window_lengths(test, extra_rows, hop, missing, seed):
    shape = Shape(test, test + extra_rows, min(hop, test))
    values = generate_coupled(3 * test + extra_rows, 5, seed)
    values[np.random.default_rng(seed).random(values.shape) < missing] = np.nan
    assert_matches_naive(values, shape, stride=max(1, 12 // shape.hop))


def test_large_offsets():
    assert_matches_naive(1e9 + generate_coupled(300, 5))


def test_glitches_gaps_and_constant_runs_together():
    assert_matches_naive(generate_corrupted())


@pytest.mark.parametrize("glitch", [1e8, 1e30, -np.finfo(float).max])
def test_scores_recover_after_a_glitch(glitch):
    values = generate_coupled(400, 10)
    clean = Correlations(10, SHAPE, DEFAULTS).advance_windows(values, get_hop_ends(values))
    values[130, 4] = glitch
    scores = Correlations(10, SHAPE, DEFAULTS).advance_windows(values, get_hop_ends(values))
    after = get_hop_ends(values) > 130 + SHAPE.test + SHAPE.reference
    np.testing.assert_allclose(scores[after], clean[after], rtol=0, atol=1e-9)
    assert np.isfinite(scores[2:]).all()


def test_a_glitch_in_a_row_where_the_partner_is_missing():
    values = generate_coupled(300, 4)
    values[130, :2] = 1e30, np.nan
    assert_matches_naive(values)


def test_a_missing_channel_affects_only_its_own_scores():
    values = generate_coupled(300, 10)
    without = Correlations(9, SHAPE, DEFAULTS).advance_windows(values[:, 1:], get_hop_ends(values))
    values[150:, 0] = np.nan
    scores = Correlations(10, SHAPE, DEFAULTS).advance_windows(values, get_hop_ends(values))
    is_missing = get_hop_ends(values) >= 150 + SHAPE.test
    assert np.isnan(scores[is_missing, 0]).all()
    np.testing.assert_allclose(scores[is_missing, 1:], without[is_missing], rtol=0, atol=1e-12)


def test_a_constant_channel_has_correlation_zero():
    values = generate_coupled(300, 4)
    values[:, 0], values[140:, 1] = 0.1, 1e9 + 0.1
    assert not compute_correlation_matrix(values, 3)[0][0].any()
    assert not assert_matches_naive(values)[2:, 0].any()


def test_accuracy_after_ten_million_rows():
    shape, chunk = Shape(120, 2400, 10), 100_000
    kept = shape.test + shape.reference + shape.hop
    noise, correlations = generate_coupled(chunk + 100, 4), Correlations(4, shape, DEFAULTS)
    values = noise[-kept:]
    for chunk_index in range(100):
        drift = np.linspace(chunk_index, chunk_index + 1, chunk)[:, None] * [0, 1e3, -1e5, 0]
        values = np.vstack(
            [values[-kept:], noise[chunk_index : chunk_index + chunk] + drift + [1e9, 0, 0, 0]]
        )
        scores = correlations.advance_windows(values, np.arange(kept + 10, len(values) + 1, 10))
        np.testing.assert_allclose(
            scores[-1], compute_expected(values, len(values), shape), 0, 1e-10
        )


@given(st.lists(st.integers(0, 57), max_size=8), st.booleans(), st.sampled_from([None, 2.0]))
def test_results_are_bit_identical_across_batches_and_restarts(cuts, pinned, perplexity):
    values, options = generate_corrupted(), EScoreSettings(perplexity=perplexity)
    whole, part = Correlations(11, SHAPE, options), Correlations(11, SHAPE, options)
    if pinned:
        whole.pin_reference(generate_corrupted(seed=1))
        part.pin_reference(generate_corrupted(seed=1))
    pieces = []
    for ends in np.split(get_hop_ends(values), sorted(cuts)):
        dropped = max(ends[0] - SHAPE.test - SHAPE.reference - SHAPE.hop, 0) if len(ends) else 0
        pieces.append(part.advance_windows(values[dropped:], ends - dropped))
        state, part = part.save(), Correlations(11, SHAPE, options)
        part.restore(state)
    np.testing.assert_array_equal(
        np.vstack(pieces), whole.advance_windows(values, get_hop_ends(values))
    )


def test_a_fresh_instance_starts_on_an_existing_history():
    values = generate_corrupted()
    scores = Correlations(11, SHAPE, DEFAULTS).advance_windows(values, np.array([300, 307]))
    np.testing.assert_allclose(scores[1], compute_expected(values, 307), rtol=0, atol=1e-9)


def test_a_pinned_reference_does_not_slide():
    values, healthy = generate_coupled(100, 11), generate_corrupted()
    healthy[:, 5], healthy[:, 6] = np.nan, 2
    correlations = Correlations(11, SHAPE, DEFAULTS)
    correlations.pin_reference(healthy)
    expected = [compute_expected(values, end, reference=healthy) for end in get_hop_ends(values)]
    np.testing.assert_allclose(
        correlations.advance_windows(values, get_hop_ends(values)), expected, 0, 1e-9
    )


@pytest.mark.parametrize("end", [10, 500])
def test_a_hop_outside_the_history_is_rejected(end):
    with pytest.raises(ValueError, match=r"test window|ends at row"):
        Correlations(3, SHAPE, DEFAULTS).advance_windows(generate_coupled(100, 3), np.array([end]))


@pytest.mark.parametrize("seed", range(6))
def test_scores_from_a_packed_history_are_identical(seed):
    random, shape = np.random.default_rng(seed), Shape(60, 400, 10)
    values = generate_coupled(1800, 10, seed=seed).round(4)
    # A glitch forces a rebuild when it leaves, and cancels a pair's sums if its partner is missing.
    values[[200, 900], [1, 2]], values[900, 3] = 1e12, np.nan
    values[random.random(values.shape) < 0.01] = np.nan
    first_end = 60 + 200 * seed
    expected = Correlations(10, shape, DEFAULTS).advance_windows(
        values, np.arange(first_end, 1801, 10)
    )
    block = RowBlock.create_empty(*values.shape)
    block.values[:] = values
    history, correlations = History(10, shape.depth, 0), Correlations(10, shape, DEFAULTS)
    history.append(block[: first_end - 10])
    row, scores = first_end - 10, []
    while row < len(values):
        history.pack_rows(row - shape.test)
        stop = min(row + 10 * int(random.choice([1, 1, 3, 50])), len(values))
        history.append(block[row:stop])
        first_row = history.packed_stop
        ends = np.arange(row + 10, stop + 1, 10) - first_row
        recent, earlier = history.read_values(first_row, stop), EarlierRows(history, first_row)
        scores.append(correlations.advance_windows(recent, ends, earlier))
        row = stop
    np.testing.assert_array_equal(np.vstack(scores), expected)
