import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import fastml.dask as fd
from fastml._algorithms.blockwise.passes import Block
from fastml._algorithms.blockwise.pools import deal, plan_pools
from tests.dask.helpers import problem, split


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_sorted_by_class_give_a_good_forest(form):
    X, y, *_ = problem(4, n_rows=4000)
    model = fd.RandomForestClassifier(40, random_state=0)
    local = model.to_local().fit(X[::2], y[::2])
    model.fit(split(form(X[::2]), (100,) * 20), split(y[::2], (100,) * 20))
    assert len(model.estimators_) == 40
    assert model.score(X[1::2], y[1::2]) > local.score(X[1::2], y[1::2]) - 0.015
    assert not hasattr(model, "estimators_samples_")


def test_rows_sorted_by_target_give_good_means_and_quantiles():
    X, _, y, _ = problem(n_rows=4000)
    X, y = X[y.argsort()], np.sort(y)
    model = fd.RandomForestRegressor(30, min_samples_leaf=8, random_state=0)
    local = model.to_local().fit(X[::2], y[::2])
    model.fit(split(X[::2], (500,) * 4), split(y[::2], (500,) * 4))
    assert model.score(X[1::2], y[1::2]) > local.score(X[1::2], y[1::2]) - 0.03
    low, high = model.predict_quantiles(X[1::2], [0.1, 0.9]).T
    assert 0.75 < ((low <= y[1::2]) & (y[1::2] <= high)).mean() < 0.9


def test_pools_are_bounded_even_and_hold_every_row_that_has_weight():
    sizes = np.full(40, 100_000)
    assert plan_pools(sizes, None, 100) == (31, 2**17 / 4e6)
    assert plan_pools(sizes, 10**6, 5) == (5, 0.25)
    rows = np.arange(2000)
    hands = deal(Block(0, rows[:, None], rows, rows % 2), np.zeros(1), 10, 0.1001, 0)
    assert {len(hand.y) for hand in hands} <= {98, 99, 100, 101, 102}
    assert all(700 < hand.y.mean() < 1300 for hand in hands)
    assert set(np.concatenate([hand.y for hand in hands])) == set(rows[1::2])


def test_levels_and_classes_that_blocks_lack():
    town = np.repeat(["d", "a", "c", "b"], 150)
    frame = pd.DataFrame({"town": town, "x": np.nan, "y": np.char.upper(town)})
    blocks = dd.from_pandas(frame, 4).astype({"town": "category"})
    model = fd.RandomForestClassifier(9, random_state=0).fit(blocks[["town", "x"]], blocks["y"])
    assert model.categories_ == [list("abcd"), None]
    assert_array_equal(model.predict(blocks[["town", "x"]]).compute(), frame["y"])


def test_weights_outputs_and_max_samples():
    X, y, _, weights = problem()
    outputs = np.column_stack([np.where(weights > 0, y, 7), y > 0])
    model = fd.RandomForestClassifier(3, max_samples=50, random_state=0)
    model.fit(split(X), split(outputs), split(weights))
    first, second = model.predict_proba(split(X))
    assert second.shape == (600, 2)
    assert model.classes_[0][-1] == 7
    assert not first[:, -1].any().compute()
    assert {tree.tree_.weighted_n_node_samples[0] for tree in model.estimators_} == {50}
    with pytest.raises(ValueError, match="oob_score and warm_start must be False"):
        fd.RandomForestRegressor(oob_score=True).fit(split(X), split(y))
