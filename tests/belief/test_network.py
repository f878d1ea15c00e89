import math
from collections import Counter
from itertools import combinations, product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastml._algorithms.belief import elimination
from fastml.belief import BeliefNetwork

seeds = st.integers(0, 10**6)
DAYS = {
    "rain": [True, True, False, False, False, False],
    "hose": [0, 0, 1, 0, 0, 1],
    "grass": ["wet", "wet", "wet", "dry", "dry", "dry"],
}
GARDEN = [("rain", "grass"), ("hose", "grass")]


def random_network(rng, n_variables=6):
    """Return a network with some zeros in its tables, and the probability of every row."""
    sizes = rng.choice([1, 2, 2, 3, 3], n_variables)
    edges = [e for e in combinations(rng.permutation(n_variables), 2) if rng.random() < 0.5]
    families = [[p for p, child in edges if child == v] + [v] for v in range(n_variables)]
    tables = {}
    for variable, family in enumerate(families):
        odds = rng.random(sizes[family])
        odds *= (odds > 0.2) | (odds == odds.max(axis=-1, keepdims=True))
        tables[variable] = odds / odds.sum(axis=-1, keepdims=True)
    joint = {
        row: math.prod(tables[f[-1]][tuple(row[member] for member in f)] for f in families)
        for row in product(*map(range, sizes))
    }
    return BeliefNetwork.from_tables(edges, tables), joint


def coins(edges):
    """Return a network of variables that are fair coins whatever their parents."""
    n_parents = Counter(child for _, child in edges)
    tables = {v: np.full([2] * (n_parents[v] + 1), 0.5) for edge in edges for v in edge}
    return BeliefNetwork.from_tables(edges, tables)


@pytest.mark.parametrize("slice_size", [3, elimination._SLICE])
@given(seeds)
def test_queries_equal_enumeration(monkeypatch, slice_size, seed):
    monkeypatch.setattr(elimination, "_SLICE", slice_size)
    rng = np.random.default_rng(seed)
    network, joint = random_network(rng)
    asked = rng.permutation(6)[: rng.integers(1, 3)].tolist()
    evidence = {v: rng.choice(network.states_[v]) for v in rng.permutation(6)[: rng.integers(4)]}
    odds = Counter()
    for row, chance in joint.items():
        odds[tuple(row[v] for v in asked)] += chance * all(row[v] == evidence[v] for v in evidence)
    if odds.total() == 0:
        with pytest.raises(ValueError, match="impossible"):
            network.query(asked, evidence)
    else:
        expected = {states: chance / odds.total() for states, chance in odds.items()}
        assert network.query(asked, evidence) == pytest.approx(expected)


@given(seeds)
def test_scores_and_samples_equal_enumeration(seed):
    network, joint = random_network(np.random.default_rng(seed), 4)
    assert_allclose(np.exp(network.score_samples(list(joint))), list(joint.values()))
    drawn = network.sample(3000, random_state=seed).value_counts()
    for row, chance in joint.items():
        assert abs(drawn.get(row, 0) - 3000 * chance) <= 6 * math.sqrt(3000 * chance)


def test_fit_counts_each_family():
    network = BeliefNetwork(GARDEN).fit(DAYS)
    assert network.parents_ == {"rain": [], "hose": [], "grass": ["rain", "hose"]}
    assert_allclose(network.tables_["grass"], [[[1, 0], [0.5, 0.5]], [[0, 1], [0.5, 0.5]]])
    assert network.query("rain") == pytest.approx({False: 2 / 3, True: 1 / 3})
    assert_allclose(network.score({"rain": [False], "hose": [0], "grass": ["dry"]}), np.log(4 / 9))

    smooth = BeliefNetwork(GARDEN, alpha=1, states={"grass": ["wet", "icy", "dry"]}).fit(DAYS)
    found = smooth.query("grass", {"rain": True, "hose": 0})
    assert found == pytest.approx({"wet": 3 / 5, "icy": 1 / 5, "dry": 1 / 5})


def test_weights_repeat_and_drop_rows():
    frame, weights = pd.DataFrame(DAYS), [2, 1, 0, 3, 1, 0]
    weighted = BeliefNetwork(GARDEN, alpha=0.5).fit(frame, sample_weight=weights)
    repeated = BeliefNetwork(GARDEN, alpha=0.5).fit(frame.loc[frame.index.repeat(weights)])
    np.testing.assert_equal(weighted.tables_, repeated.tables_)


def test_every_form_of_a_table_gives_the_same_network():
    network, frame = BeliefNetwork(GARDEN).fit(DAYS), pd.DataFrame(DAYS, index=[9, 9, 3, 2, 1, 0])
    expected = network.score_samples(DAYS)
    for held in (
        frame[["grass", "rain", "hose"]],
        frame.convert_dtypes(),
        frame.astype("category"),
        pl.DataFrame(DAYS),
        pl.DataFrame(DAYS).cast({"grass": pl.Categorical}),
    ):
        assert_allclose(BeliefNetwork(GARDEN).fit(held).score_samples(DAYS), expected)
        assert_array_equal(network.score_samples(held), expected)
    assert_array_equal(network.score_samples(frame.to_numpy()), expected)
    assert network.sample(5).dtypes.equals(frame.dtypes)


def test_much_evidence_does_not_underflow():
    tables = {"cause": [0.3, 0.7]} | {i: [[0.99, 0.01], [0.01, 0.99]] for i in range(600)}
    network = BeliefNetwork.from_tables([("cause", i) for i in range(600)], tables)
    evidence = {i: i // 300 for i in range(600)}
    assert network.query("cause", evidence) == pytest.approx({0: 0.3, 1: 0.7})


def test_a_long_chain_is_easy_and_a_wide_grid_is_refused():
    assert coins([(i, i + 1) for i in range(2000)]).query(2000, {0: 1}) == {0: 0.5, 1: 0.5}
    corners = list(product(range(40), repeat=2))
    edges = [((i, j), (i + 1, j)) for i, j in corners] + [((i, j), (i, j + 1)) for i, j in corners]
    grid = coins(edges)
    assert grid.query((5, 5)) == pytest.approx({0: 0.5, 1: 0.5})
    for asked in (39, 39), corners[:50]:
        with pytest.raises(MemoryError, match=r"This query needs .* fewer variables"):
            grid.query(asked)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda n: n.set_params(edges=[*GARDEN, ("grass", "rain")]).fit(DAYS), "cycle, 'rain' ->"),
        (lambda n: n.set_params(edges=[("rain", "rain")]).fit(DAYS), "cycle"),
        (lambda n: n.set_params(edges=[("rain", "snow")]).fit(DAYS), "'snow', which X lacks"),
        (lambda n: n.set_params(edges=("rain", "grass")).fit(DAYS), "pairs"),
        (lambda n: n.set_params(states={"snow": [1]}).fit(DAYS), "'snow', which X lacks"),
        (lambda n: n.fit(DAYS | {"hose": [None] * 6}), "'hose' has missing"),
        (lambda n: n.fit(DAYS | {"hose": [1]}), "same length"),
        (lambda n: BeliefNetwork([(i, 0) for i in range(1, 60)]).fit(np.eye(60)), "fewer parents"),
        (lambda n: n.query("hose", {"rain": False, "hose": 0, "grass": "wet"}), "impossible"),
        (lambda n: n.query("rain", {"grass": "icy"}), "'grass' has the unknown state 'icy'"),
        (lambda n: n.query("snow"), "no variable 'snow'"),
        (lambda n: n.query(["rain", "rain"]), "each once"),
        (lambda n: n.score({"rain": [True]}), "lacks the column 'hose'"),
        (lambda n: n.from_tables([], {"a": [0.5, 0.6]}), "sum to 1"),
        (lambda n: n.from_tables([("a", "b")], {"a": [1], "b": [1]}), r"shape \(1, 1\)"),
    ],
)
def test_bad_input_gets_a_clear_error(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(BeliefNetwork(GARDEN).fit(DAYS))


def test_a_query_takes_the_columns_of_a_frame():
    frame = pd.DataFrame({"a": [0, 1], "b": [1, 0]})
    network = BeliefNetwork([("a", "b")]).fit(frame)
    assert network.query(frame.columns) == {(0, 0): 0, (0, 1): 0.5, (1, 0): 0.5, (1, 1): 0}


@pytest.mark.parametrize(
    "dtype", ["str", "category", pd.CategoricalDtype(["z", "on", "off"], True)]
)
def test_pandas_text_and_categories_count_as_their_values(dtype):
    plain = {"a": ["on", "off", "on", "on"], "b": ["on", "on", "off", "z"]}
    frame, weights = pd.DataFrame(plain, index=[3, 2, 1, 0], dtype=dtype), [1, 2, 3, 0]
    network = BeliefNetwork([("a", "b")]).fit(frame, sample_weight=weights)
    assert network.states_["b"].tolist() == ["off", "on"]
    np.testing.assert_array_equal(network.tables_["b"], [[0, 1], [0.75, 0.25]])
    np.testing.assert_allclose(np.exp(network.score_samples(frame[:3])), [1 / 6, 1 / 3, 1 / 2])
    with pytest.raises(ValueError, match="unknown state 'z'"):
        network.score_samples(frame)
    with pytest.raises(ValueError, match="missing"):
        network.fit(frame.shift())
