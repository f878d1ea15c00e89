import math
import pickle
from collections import Counter
from itertools import pairwise, product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from fastml.sequence import MarkovChain

corpora = st.lists(st.lists(st.integers(0, 3), max_size=9), min_size=1, max_size=5).filter(
    lambda sequences: any(map(len, sequences))
)
alphas = st.sampled_from([0, 0, 0.5])


def every_path(chain, length, initial=None):
    initial, matrix = chain.initial_ if initial is None else initial, chain.transition_matrix_
    paths = product(range(len(matrix)), repeat=length)
    return {p: initial[p[0]] * math.prod(matrix[step] for step in pairwise(p)) for p in paths}


@given(corpora, alphas)
def test_fit_counts_steps(sequences, alpha):
    chain = MarkovChain(alpha, states=range(4)).fit(sequences)
    steps = Counter(step for sequence in sequences for step in pairwise(sequence))
    for i in range(4):
        row = np.array([steps[i, j] + alpha for j in range(4)])
        assert_allclose(chain.transition_matrix_[i], row / row.sum() if row.any() else 0.25)
    firsts = np.bincount([sequence[0] for sequence in sequences if sequence], minlength=4) + alpha
    assert_allclose(chain.initial_, firsts / firsts.sum())


@given(corpora, alphas, st.integers(1, 5))
def test_scores_marginals_and_samples_equal_enumeration(sequences, alpha, length):
    chain = MarkovChain(alpha, states=range(4)).fit(sequences)
    paths = every_path(chain, length)
    assert_allclose(np.exp(chain.score_samples([[], *paths])), [1, *paths.values()])
    assert_allclose(np.exp(chain.score([min(paths)])), paths[min(paths)])
    ends = np.bincount([path[-1] for path in paths], list(paths.values()))
    assert_allclose(chain.marginal(length - 1), ends)

    drawn = Counter(map(tuple, chain.sample(length, 4000, random_state=0).tolist()))
    for path, probability in paths.items():
        assert abs(drawn[path] - 4000 * probability) <= 6 * math.sqrt(4000 * probability)


@given(corpora, alphas, st.dictionaries(st.integers(0, 4), st.integers(0, 3), max_size=3))
def test_the_most_probable_path_equals_enumeration(sequences, alpha, known):
    chain = MarkovChain(alpha, states=range(4)).fit(sequences)
    paths = every_path(chain, 5, np.ones(4) if 0 in known else None)
    allowed = {p: chance for p, chance in paths.items() if all(p[t] == known[t] for t in known)}
    if max(allowed.values()) == 0:
        with pytest.raises(ValueError, match="impossible"):
            chain.most_probable_path(5, known=known)
    else:
        found = tuple(chain.most_probable_path(5, known=known))
        assert allowed[found] == pytest.approx(max(allowed.values()))


@given(corpora, alphas)
def test_the_stationary_distribution_is_the_only_fixed_point_or_is_refused(sequences, alpha):
    chain = MarkovChain(alpha).fit(sequences)
    matrix = chain.transition_matrix_
    if np.linalg.matrix_rank(matrix - np.eye(len(matrix)), 1e-9) < len(matrix) - 1:
        with pytest.raises(ValueError, match="no unique stationary"):
            chain.stationary_distribution()
    else:
        found = chain.stationary_distribution()
        assert_allclose([*found @ matrix, found.sum()], [*found, 1])


@pytest.mark.parametrize("size", [50, 450])
@pytest.mark.parametrize("up", [0.5, 0.45, 0.99])
def test_the_stationary_distribution_of_a_slow_walk(size, up):
    matrix = up * np.eye(size, k=1) + (1 - up) * np.eye(size, k=-1)
    matrix[0, 0], matrix[-1, -1] = 1 - up, up
    logs = np.arange(size) * np.log(up / (1 - up))
    expected = np.exp(logs - logs.max())
    found = MarkovChain.from_matrix(matrix).stationary_distribution()
    assert_allclose(found, expected / expected.sum(), rtol=1e-8, atol=1e-15)


@pytest.mark.parametrize("rare", [1e-7, 1e-30])
def test_large_groups_of_states_that_rarely_meet(rare):
    matrix = np.kron(np.eye(2), np.full((210, 210), 1 / 210))
    matrix[0, -1], matrix[-1, 0] = rare, 3 * rare
    found = MarkovChain.from_matrix(matrix).stationary_distribution()
    assert_allclose(found[:210].sum(), 0.75, rtol=1e-9)


def test_a_state_of_a_large_chain_that_is_rarely_entered_and_more_rarely_left():
    matrix = np.zeros((451, 451))
    matrix[1:, 1:], matrix[1:, 0] = 1 / 450, 1e-40
    matrix[0, 0], matrix[0, 1:] = 1, 1e-40 / 450
    assert_allclose(MarkovChain.from_matrix(matrix).stationary_distribution()[0], 0.5)


@pytest.mark.parametrize("shape", [(1, 20_000), (50, 50)])
def test_a_walk_on_a_weighted_grid_stays_in_proportion_to_the_weights(shape):
    grid = np.arange(math.prod(shape)).reshape(shape)
    edges = np.vstack([np.column_stack([g[:-1].ravel(), g[1:].ravel()]) for g in (grid, grid.T)])
    steps = np.vstack([edges, edges[:, ::-1]])
    weights = np.tile(10 ** np.random.default_rng(0).uniform(-8, 8, len(edges)), 2)
    found = MarkovChain().fit(steps, sample_weight=weights).stationary_distribution()
    assert_allclose(found, np.bincount(steps[:, 0], weights) / weights.sum(), rtol=1e-10)


def test_flows_balance_in_a_slow_chain_that_is_not_reversible():
    rng, states = np.random.default_rng(0), np.arange(3000).repeat(4)
    steps = np.column_stack([states, (states + np.tile([1, 2, 7, -3], 3000)) % 3000])
    chain = MarkovChain().fit(steps, sample_weight=rng.random(len(steps)))
    found = chain.stationary_distribution()
    assert_allclose(found @ chain.transition_matrix_, found, rtol=1e-12)


@pytest.mark.parametrize("size", [300, 1500])
def test_odds_beyond_the_range_of_floats(size):
    up, down = np.eye(size, k=1), np.eye(size, k=-1)
    up[-1, -1] = down[0, 0] = 1
    order = np.roll(np.arange(size), 1)  # the two ends come first
    matrix = ((1 - 1e-4) * up + 1e-4 * down)[order][:, order]
    found = MarkovChain.from_matrix(matrix).stationary_distribution()
    assert_allclose(found[0], 1 - 1e-4 / (1 - 1e-4))

    rise = np.where(np.arange(size) < size / 2, 1e-4, 1 - 1e-4)[:, None]
    two_wells = MarkovChain.from_matrix((rise * up + (1 - rise) * down)[order][:, order])
    with pytest.raises(ValueError, match="in floating point"):
        two_wells.stationary_distribution()


def test_stored_steps_that_leave_the_chain_are_refused():
    chain = MarkovChain().fit(["abab"])
    chain._steps_.indices[0] = 2
    with pytest.raises(ValueError, match="malformed"):
        pickle.dumps(chain)


def test_periodic_and_nearly_split_chains():
    cycle = MarkovChain.from_matrix(np.roll(np.eye(3), 1, axis=1), states=["x", "y", "z"])
    assert_allclose(cycle.stationary_distribution(), 1 / 3)
    assert_array_equal(cycle.marginal(10**18, start="x"), [0, 1, 0])
    assert cycle.most_probable_path(3, known={-1: "x"}).tolist() == ["y", "z", "x"]
    sticky = MarkovChain.from_matrix([[1, 1e-20], [3e-20, 1]])
    assert_allclose(sticky.stationary_distribution(), [0.75, 0.25])
    with pytest.raises(ValueError, match=r"no unique stationary.* 'a' and 'b'"):
        MarkovChain().fit(["caa", "cbb"]).stationary_distribution()


@pytest.mark.parametrize("alpha", [0, 1e-6])
def test_a_chain_too_large_for_a_dense_matrix(alpha):
    rng = np.random.default_rng(0)
    text = rng.permutation(np.arange(600_000) % 200_000 * (rng.random(600_000) < 0.7))
    chain = MarkovChain(alpha).fit([text])
    assert_allclose(chain.stationary_distribution(), chain.marginal(60), rtol=1e-4, atol=1e-12)
    paths = [chain.most_probable_path(9), chain.sample(9, random_state=0)]
    best, drawn = chain.score_samples(paths)
    assert best >= drawn > -np.inf


def test_a_long_path_neither_underflows_nor_breaks_between_batches():
    chain = MarkovChain().fit(["aabbc" * 3])
    assert np.isfinite(chain.score([chain.sample(300_000, random_state=0)]))
    assert "".join(chain.most_probable_path(3000, known={-1: "c"})) == "abc" * 1000


def test_scores_of_long_sequences_and_rare_steps_do_not_underflow():
    chain = MarkovChain.from_matrix([[0.5, 0.5], [1e-300, 1]])
    expected = np.log(0.5) * np.array([5000, 4]) + np.log(1e-300) * np.array([0, 3])
    assert_allclose(chain.score_samples([[0] * 5000, [0, 1] * 3 + [0]]), expected)


@pytest.mark.parametrize("stranger", [-(2**63), -4, -2, 4, 2**63 - 1])
def test_a_number_beside_or_between_the_states_is_unknown(stranger):
    with pytest.raises(ValueError, match=f"unknown state {stranger}"):
        MarkovChain().fit([[-3, 0, 3]]).score(np.array([[0, 3, -3, stranger]]))


def test_weights_repeat_and_drop_sequences():
    weighted = MarkovChain(0.5).fit(["abba", "", "zz", "bab"], sample_weight=[2, 5, 0, 1])
    repeated = MarkovChain(0.5).fit(["abba", "abba", "bab"])
    assert_array_equal(weighted.transition_matrix_, repeated.transition_matrix_)
    assert_array_equal(weighted.initial_, repeated.initial_)


def test_every_form_of_sequences_gives_the_same_chain():
    rows = [list("abcab"), list("bcbca")]
    expected = MarkovChain().fit(rows).score_samples(rows)
    texts, array = ["".join(row) for row in rows], np.array(rows)
    for held in texts, array, pd.Series(rows), pl.Series(rows), pd.DataFrame(rows):
        assert_array_equal(MarkovChain().fit(held).score_samples(held), expected)
    reordered = MarkovChain(states=["c", "a", "b"]).fit(rows)
    assert reordered.states_.tolist() == ["c", "a", "b"]
    assert_array_equal(reordered.score_samples(texts), expected)


def test_narrow_numpy_integers_do_not_overflow():
    chain = MarkovChain(np.uint8(200)).fit(["abab"])
    assert_allclose(chain.transition_matrix_[0], [200 / 402, 202 / 402])
    assert "".join(chain.most_probable_path(np.uint8(4), known={-1: "b"})) == "abab"


def test_a_grid_search_chooses_smoothing():
    search = GridSearchCV(MarkovChain(), {"alpha": [0.1, 100]}, cv=2).fit(["abab", "ababb"] * 2)
    assert search.best_params_ == {"alpha": 0.1}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda chain: chain.score(["abz"]), "unknown state 'z'. The states are 'a', 'b'"),
        (lambda chain: chain.sample(3, start=1), "unknown state 1"),
        (lambda chain: chain.most_probable_path(3, known={1: "z"}), "unknown state 'z'"),
        (lambda chain: chain.most_probable_path(3, known={3: "a"}), "position in known"),
        (lambda chain: chain.most_probable_path(3, known={2: "a", -1: "b"}), "two states"),
        (lambda chain: chain.most_probable_path(10**15), "Split it"),
        (lambda chain: chain.marginal(-1), "t must be"),
        (lambda chain: chain.fit("abab"), "in brackets"),
        (lambda chain: chain.fit([1, 2, 1]), "in brackets"),
        (lambda chain: chain.fit([[]]), "no states"),
        (lambda chain: chain.fit([[1.0, np.nan]]), "missing"),
        (lambda chain: chain.from_matrix([[0.5, 0.4], [0, 1]]), "sum to 1"),
        (lambda chain: chain.from_matrix(np.eye(2), states=["a", "a"]), "each once"),
    ],
)
def test_bad_input_gets_a_clear_error(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(MarkovChain().fit(["abab"]))
