"""Forests."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble as sklearn_ensemble
from sklearn.datasets import load_digits, make_friedman1

from fastml.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

DIGITS = load_digits(return_X_y=True)
X, Y = make_friedman1(400, 5, noise=1, random_state=0)


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        (RandomForestClassifier, DIGITS),
        (ExtraTreesClassifier, DIGITS),
        (RandomForestRegressor, (X, Y)),
        (ExtraTreesRegressor, (X, Y)),
    ],
)
def test_as_good_as_scikit_learns_in_a_third_of_the_bytes(kind, data):
    rows, y = data
    ours, theirs = (
        forest(30, random_state=0).fit(rows[::2], y[::2])
        for forest in (kind, getattr(sklearn_ensemble, kind.__name__))
    )
    assert ours.score(rows[1::2], y[1::2]) > theirs.score(rows[1::2], y[1::2]) - 0.03
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.04)
    assert 3 * len(pickle.dumps(ours)) <= len(pickle.dumps(theirs))


@pytest.mark.usefixtures("four_cores")
def test_no_bit_depends_on_n_jobs_or_on_the_other_rows():
    queries = np.random.default_rng(0).random((3000, 5))
    models = [RandomForestRegressor(20, n_jobs=n, random_state=0).fit(X, Y) for n in (1, 2, 4)]
    expected = models[0].predict(queries)
    for model in models:
        assert_array_equal(model.predict(queries), expected)
        assert model.predict(queries[7:8]) == expected[7]


def test_the_trees_samples_and_out_of_bag_predictions_agree():
    model = RandomForestRegressor(40, oob_score=True, random_state=0).fit(X, Y)
    each = np.array([tree.predict(X) for tree in model.estimators_])
    drawn = np.array([np.bincount(rows, minlength=400) for rows in model.estimators_samples_])
    assert_allclose(each.mean(axis=0), model.predict(X))
    assert_array_equal(each == Y, drawn > 0)
    assert_allclose(model.oob_prediction_, np.average(each, axis=0, weights=drawn == 0))
    assert model.oob_score_ == pytest.approx(
        1 - np.mean((model.oob_prediction_ - Y) ** 2) / Y.var()
    )
    paths, firsts = model.decision_path(X)
    assert paths[np.arange(400)[:, None], model.apply(X) + firsts[:-1]].sum() == 400 * 40


def test_weights_are_chances_of_being_drawn():
    weights = np.arange(400) % 4
    model = RandomForestClassifier(50, random_state=0).fit(X, Y > 14, weights)
    drawn = np.bincount(weights[np.concatenate(model.estimators_samples_)])
    assert_allclose(drawn / drawn.sum(), np.arange(4) / 6, atol=0.01)


def test_each_sample_can_be_balanced():
    model = RandomForestClassifier(5, class_weight="balanced_subsample").fit(X, Y > 20)
    assert_allclose([tree.tree_.value[0] for tree in model], 0.5)


def test_a_warm_start_grows_the_forest_of_one_fit():
    params = {"random_state": 0, "min_samples_leaf": 4}
    model = RandomForestRegressor(4, warm_start=True, **params).fit(X, Y)
    model.set_params(n_estimators=9).fit(X, Y)
    whole = RandomForestRegressor(9, **params).fit(X, Y)
    assert_array_equal(model.predict(X), whole.predict(X))
    assert_array_equal(model.predict_quantiles(X), whole.predict_quantiles(X))
    model.set_params(n_estimators=18).fit(X, Y + 100)
    assert (np.diff(model.predict_quantiles(X, [0.5, 0.51])) > 70).all()
    with pytest.raises(ValueError, match="at least the 18 trees"):
        model.set_params(n_estimators=3).fit(X, Y)


def test_a_warm_start_keeps_its_classes():
    model = RandomForestClassifier(2, warm_start=True).fit([[0], [1], [2]], ["a", "b", "c"])
    model.set_params(n_estimators=9).fit([[0], [1]], ["c", "c"])
    assert model.predict([[0]]) == "c"
    with pytest.raises(ValueError, match="do not know"):
        model.set_params(n_estimators=12).fit([[0], [1]], ["a", "d"])


def test_forests_are_joined_by_assigning_their_trees():
    first, second = (RandomForestClassifier(3, random_state=s).fit(X, Y > 14) for s in (0, 1))
    expected = (first.predict_proba(X) + second.predict_proba(X)) / 2
    first.estimators_ += second.estimators_
    assert_allclose(pickle.loads(pickle.dumps(first)).predict_proba(X), expected)
    with pytest.raises(ValueError, match="this forest's"):
        first.estimators_ = RandomForestRegressor(2).fit(X, Y).estimators_


@pytest.mark.parametrize("params", [{}, {"max_depth": 4}, {"bootstrap": False, "ccp_alpha": 0.2}])
def test_quantiles_are_those_of_the_weighted_targets_in_the_leaves(params):
    weights, wanted = np.random.default_rng(0).exponential(size=400), [0, 0.123, 0.567, 0.91, 1]
    model = RandomForestRegressor(7, random_state=0, **params).fit(X, Y, weights)
    queries, chances = 1 - X[:20], np.zeros((20, 400))
    for tree, drawn in zip(model, model.estimators_samples_, strict=True):
        held = np.bincount(drawn, minlength=400) if model.bootstrap else weights
        near = (tree.apply(queries)[:, None] == tree.apply(X)) * held
        chances += near / near.sum(axis=1, keepdims=True)
    expected = [
        np.quantile(Y[row > 0], wanted, weights=row[row > 0], method="inverted_cdf")
        for row in chances
    ]
    assert_array_equal(model.predict_quantiles(queries, wanted), expected)
    assert model.predict_quantiles(queries, 0.5).shape == (20,)


def test_quantiles_need_targets_and_a_range():
    with pytest.raises(ValueError, match="store_targets=True"):
        RandomForestRegressor(2, store_targets=False).fit(X, Y).predict_quantiles(X)
    with pytest.raises(ValueError, match="from 0 to 1"):
        RandomForestRegressor(2).fit(X, Y).predict_quantiles(X, [5, 95])


def test_nullable_columns_and_labels_give_the_forest_of_plain_arrays():
    plain, labels = np.where(X > 0.9, np.nan, (10 * X).round()), np.where(Y > 14, 30, 10)
    frame = pd.DataFrame(plain, columns=list("abcde")).astype({"a": "Int64", "b": "Float64"})
    model = RandomForestClassifier(5, random_state=0)
    expected = model.fit(plain, labels).predict_proba(plain)
    assert_array_equal(
        model.fit(frame, pd.Series(labels, dtype="Int64")).predict_proba(frame), expected
    )


def test_each_tree_of_a_forest_keeps_its_own_subsets():
    levels = np.random.default_rng(0).integers(40, size=(400, 2))
    frame, y = pd.DataFrame(levels).astype("category"), levels[:, 0] * 7 % 3
    model = pickle.loads(pickle.dumps(RandomForestClassifier(20, random_state=0).fit(frame, y)))
    assert model.score(frame, y) == 1
    each = [tree.predict_proba(frame) for tree in model]
    assert_allclose(model.predict_proba(frame), np.mean(each, axis=0))


@pytest.mark.parametrize("n_classes", [2, 10])
def test_rows_that_skip_the_last_trees_keep_their_likeliest_class(n_classes):
    rows, y = DIGITS
    model = RandomForestClassifier(30, random_state=0).fit(rows[:200], y[:200] % n_classes)
    assert_array_equal(model.predict(rows), model.predict_proba(rows).argmax(axis=1))
