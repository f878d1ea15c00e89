"""Single trees, as users meet them."""

import _thread
import pickle
import signal
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import tree as sklearn_tree
from sklearn.datasets import load_digits

import fastml
from fastml._algorithms.tree import builder, sharing
from fastml.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ObliqueTreeClassifier,
    export_graphviz,
    export_text,
)


def noisy(n_rows=300, seed=0):
    """Return columns that float32 holds exactly, and a target that rises with the first."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3)).astype(np.float32).astype(float)
    return X, X[:, 0] + np.sin(3 * X[:, 1]) + rng.normal(size=n_rows)


@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 4},
        {"min_samples_split": 0.1},
        {"min_impurity_decrease": 0.02},
        {"min_impurity_decrease": 0.002, "criterion": "poisson"},
        {"max_leaf_nodes": 17},
        {"ccp_alpha": 0.03},
        {"monotonic_cst": [1, 0, -1]},
    ],
    ids=str,
)
def test_the_rules_of_growth_give_scikit_learns_tree(params):
    X, y = noisy()
    ours, theirs = (
        kind(min_samples_leaf=8, **params).fit(X, y + 9)
        for kind in (DecisionTreeRegressor, sklearn_tree.DecisionTreeRegressor)
    )
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert ours.tree_.needs_float64.size == 0
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert_allclose(ours.feature_importances_, theirs.feature_importances_)
    for name in "impurity", "value", "n_node_samples", "threshold":
        assert_allclose(*(np.sort(getattr(m.tree_, name), axis=0) for m in (ours, theirs)))


@pytest.mark.parametrize("n_leaves", [2, 3, 12])
def test_a_leaf_whose_split_was_found_but_not_made_keeps_its_classes(n_leaves):
    X, y = noisy()
    y = np.digitize(y, [-1, 0, 1])
    model = DecisionTreeClassifier(max_leaf_nodes=n_leaves).fit(X, y)
    leaves = model.apply(X)
    shares = np.array([np.eye(4)[y[leaves == leaf]].mean(axis=0) for leaf in leaves])
    assert model.get_n_leaves() == n_leaves
    assert_allclose(model.predict_proba(X), shares)
    assert_allclose(model.tree_.value[leaves, 0], shares)


def test_the_pruning_path_is_scikit_learns():
    X, y = noisy()
    ours, theirs = (
        kind(min_samples_leaf=8).cost_complexity_pruning_path(X, y)
        for kind in (DecisionTreeRegressor, sklearn_tree.DecisionTreeRegressor)
    )
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas)
    assert_allclose(ours.impurities, theirs.impurities)


def test_probabilities_keep_a_monotonic_constraint():
    X, y = noisy()
    model = DecisionTreeClassifier(monotonic_cst=[1, -1, 0]).fit(X, y > 0)
    for step in [0.3, 0, 0], [0, -0.3, 0]:
        rise = model.predict_proba(X + step)[:, 1] - model.predict_proba(X)[:, 1]
        assert rise.min() == 0 < rise.max()


def test_the_median_of_an_even_leaf_lies_halfway():
    model = DecisionTreeRegressor(criterion="absolute_error", max_depth=1)
    model.fit([[0], [0], [1], [1], [1]], [1, 2, 30, 31, 90], [1.0, 1, 1, 1, 1])
    assert_array_equal(model.tree_.value.ravel(), [30, 1.5, 31])


@pytest.mark.parametrize(
    "column",
    [
        1.8e9 + np.arange(400),
        1e-300 * np.arange(400),
        1 + np.finfo(float).eps * np.arange(400),
        np.linspace(-1, 1, 400) * 1.7e308,
    ],
    ids=["timestamps", "tiny", "adjacent", "huge"],
)
def test_a_stump_parts_any_two_floats(column):
    y = np.arange(400) >= 173
    model = DecisionTreeClassifier(max_depth=1).fit(column[:, None], y)
    assert_array_equal(model.predict(column[:, None]), y)
    assert model.tree_.needs_float64.tolist() == [0]


@pytest.mark.parametrize(("scale", "weight"), [(1e-200, 1), (1e200, 1), (1, 1e-250), (1, 1e250)])
def test_the_scale_of_targets_and_weights_changes_no_split(scale, weight):
    X, y = noisy()
    model = DecisionTreeRegressor(max_depth=5, random_state=0)
    expected = model.fit(X, y).predict(X)
    assert_allclose(model.fit(X, y * scale, np.full(300, weight)).predict(X) / scale, expected)


def test_a_column_with_more_values_than_two_bytes_can_number():
    X = np.random.default_rng(0).permutation(70_000)[:, None]
    assert DecisionTreeClassifier().fit(X, X[:, 0] > 68_000).tree_.threshold[0] == 68_000.5


def test_tied_features_are_chosen_at_random():
    X, y = np.arange(8)[:, None].repeat(6, axis=1), np.arange(8) > 3
    trees = [DecisionTreeClassifier(random_state=seed).fit(X, y).tree_ for seed in range(60)]
    assert {tree.feature[0] for tree in trees} == set(range(6))


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_predictions_follow_the_node_arrays(splitter):
    X, y = noisy(600)
    X[::5, 0] = np.nan
    model = DecisionTreeRegressor(splitter=splitter, random_state=0).fit(X, y)
    assert_array_equal(model.predict(X), y)
    tree, queries = model.tree_, noisy(200, seed=1)[0]
    queries[::3, 0] = queries[::4, 1] = np.nan
    for row, leaf in zip(queries, model.apply(queries), strict=True):
        node = 0
        while tree.feature[node] >= 0:
            value = row[tree.feature[node]]
            left = (
                tree.missing_go_to_left[node] if np.isnan(value) else value <= tree.threshold[node]
            )
            node = (tree.children_left if left else tree.children_right)[node]
        assert node == leaf


def test_sparse_and_dense_rows_grow_the_same_tree():
    X, y = load_digits(return_X_y=True)
    X = np.where(X[:300] > 12, X[:300] - 14.5, 0)
    dense, thin = (
        DecisionTreeClassifier(random_state=0).fit(rows, y[:300])
        for rows in (X, sparse.csc_array(X))
    )
    assert_array_equal(thin.tree_.threshold, dense.tree_.threshold)
    assert_array_equal(thin.predict(sparse.csr_array(X)), dense.predict(X))


def test_a_tree_as_deep_as_its_rows_fits_exports_and_pickles():
    X, y = np.arange(2500)[:, None], np.arange(2500) % 2
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(X, y)))
    assert model.get_depth() == 2499
    assert_array_equal(model.predict(X), y)
    assert export_text(model, max_depth=None, spacing=1).count("class") == 2500
    assert export_graphviz(model).count("->") == 4998


def test_a_tree_works_from_read_only_buffers_and_stores_no_cache():
    X, y = noisy()
    model, buffers = DecisionTreeRegressor().fit(X, y), []
    stream = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    loaded = pickle.loads(stream, buffers=[bytes(buffer.raw()) for buffer in buffers])
    assert_array_equal(loaded.predict(X), y)
    size = len(pickle.dumps(model))
    assert not model.tree_.value.flags.writeable
    assert len(pickle.dumps(model)) == size


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_pruning_leaves_just_the_splits_that_lower_the_validation_error(kind):
    (X, y), (X_valid, y_valid) = noisy(), noisy(seed=1)
    if kind is DecisionTreeClassifier:
        y, y_valid = 1 * (y > 0), 1 * (y_valid > 0)
    model = kind(random_state=0).fit(X, y)
    tree, paths = model.tree_, model.decision_path(X_valid).toarray()
    said = (
        tree.value[:, 0].argmax(axis=1) if kind is DecisionTreeClassifier else tree.value[:, 0, 0]
    )
    errors = (paths * (y_valid[:, None] - said) ** 2).sum(axis=0)

    def least(node):
        if tree.feature[node] < 0:
            return errors[node], 1
        below = np.add(least(tree.children_left[node]), least(tree.children_right[node]))
        return (errors[node], 1) if errors[node] <= below[0] else below

    model.prune(X_valid, y_valid)
    error = ((model.predict(X_valid) - y_valid) ** 2).sum()
    assert_allclose((error, model.get_n_leaves()), least(0))


def test_class_weights_multiply_sample_weights():
    X, y = noisy()
    y = np.where(y > 1, "rare", "common")
    model = DecisionTreeClassifier(max_depth=3, random_state=0)
    expected = model.fit(X, y, np.where(y == "rare", 3, 1)).predict_proba(X)
    assert_allclose(model.set_params(class_weight={"rare": 3}).fit(X, y).predict_proba(X), expected)
    assert_allclose(model.set_params(class_weight="balanced").fit(X, y).tree_.value[0], 0.5)


def test_an_oblique_tree_follows_a_slanted_boundary_far_from_the_origin():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    y = np.digitize(X @ [1, -2, 1, 0], [-1, 1])
    X = X * [1, 1e-6, 1e3, 1] + [1e9, 0, 0, 0]
    X[::9, 3] = np.nan
    model = ObliqueTreeClassifier(max_depth=2, random_state=0).fit(X[:1500], y[:1500])
    assert model.score(X[1500:], y[1500:]) > 0.94
    assert sorted(model.tree_.plane(0)[0]) == [0, 1, 2]
    assert " * feature_" in export_text(model)
    whole = model.set_params(max_depth=None).fit(X, y)
    assert_array_equal(whole.predict(X), y)
    assert whole.feature_importances_.sum() == pytest.approx(1)


COLOURS = ["red", "green", "blue", "grey"] * 10
IS_BRIGHT = [colour in ("red", "blue") for colour in COLOURS]
FRAMES = {
    "text": lambda values: pd.DataFrame({"colour": values}),
    "objects": lambda values: pd.DataFrame({"colour": values}, dtype=object),
    "category": lambda values: pd.DataFrame({"colour": values}, dtype="category"),
    "polars": lambda values: pl.DataFrame({"colour": values}),
    "polars category": lambda values: pl.DataFrame({"colour": values}).cast(pl.Categorical),
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_levels_are_matched_by_value_and_unseen_ones_are_missing(frame):
    model = DecisionTreeClassifier().fit(frame([*COLOURS, None]), [*IS_BRIGHT, True])
    assert model.get_n_leaves() == 2
    for other in FRAMES.values():
        said = model.predict(other(["grey", "pink", None, "red", "green"]))
        assert said.tolist() == [False, True, True, True, False]
    assert "colour in {green, grey}" in export_text(model, feature_names=["colour"])


@pytest.mark.parametrize("chosen", [[1], [False, True]])
def test_an_array_may_name_its_categorical_columns(chosen):
    X = [[0.5, colour] for colour in COLOURS]
    model = DecisionTreeClassifier(max_depth=1, categorical_features=chosen).fit(X, IS_BRIGHT)
    assert model.predict(X).tolist() == IS_BRIGHT
    with pytest.raises(ValueError, match="held text in fit"):
        model.predict([[0.5, 2]])


def test_ordered_levels_split_by_their_order():
    order = ["red", "blue", "grey", "green"]
    X = pd.DataFrame({"colour": pd.Categorical(COLOURS, order, ordered=True)})
    for frame in X, pl.DataFrame({"colour": pl.Series(COLOURS, dtype=pl.Enum(order))}):
        model = DecisionTreeClassifier().fit(frame, IS_BRIGHT)
        assert export_text(model).startswith("|--- feature_0 <= blue\n")
        assert model.fit(frame, np.equal(COLOURS, "blue")).get_n_leaves() == 3


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({}, "'customer' has 40 different values"),
        ({"categorical_features": ["size"]}, "'size', which is not a column"),
        ({"categorical_features": ["customer"], "monotonic_cst": [1]}, "no order"),
        ({"categorical_features": ["customer"], "monotonic_cst": [1, 0]}, "each of X's 1"),
        ({"categorical_features": ["customer"], "class_weight": {True: -1}}, "not negative"),
    ],
)
def test_what_cannot_be_learnt_is_refused_by_name(params, message):
    X = pd.DataFrame({"customer": [f"c{number}" for number in range(40)]})
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier(**params).fit(X, IS_BRIGHT)


@pytest.mark.parametrize(
    ("model", "form"),
    [
        (DecisionTreeRegressor(criterion="absolute_error", splitter="random"), sparse.csr_array),
        (DecisionTreeClassifier(splitter="random", categorical_features=[2]), np.asarray),
        (ObliqueTreeClassifier(max_leaf_nodes=999, categorical_features=[2]), np.asarray),
    ],
)
def test_options_combine_to_a_tree_that_knows_its_rows(model, form):
    X, y = noisy()
    X[:, 2] = X[:, 2].round()
    y = y.round().clip(-2, 2)
    assert_array_equal(model.fit(form(X), y).predict(form(X)), y)


def test_medians_keep_a_monotonic_constraint():
    X, y = noisy()
    model = DecisionTreeRegressor(criterion="absolute_error", monotonic_cst=[1, 0, 0]).fit(X, y)
    rise = model.predict(X + np.array([0.3, 0, 0])) - model.predict(X)
    assert rise.min() == 0 < rise.max()
    assert model.score(X, y) > 0.5


@pytest.mark.parametrize(
    "model", [ObliqueTreeClassifier(), DecisionTreeRegressor(criterion="absolute_error")], ids=repr
)
def test_ctrl_c_does_not_wait_for_a_long_search(model, monkeypatch, request):
    # A job in the background of a shell starts with the signal ignored.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    X, y = noisy()
    expected = model.set_params(random_state=0).fit(X, y > 0).predict(X)
    monkeypatch.setattr(sharing, "_LONGEST_NS", 1)
    assert_array_equal(model.fit(X, y > 0).predict(X), expected)
    released, finished = threading.Event(), threading.Event()

    def long_search(*_):
        _thread.interrupt_main()
        released.wait(30)
        finished.set()

    compilers = []
    long_search.compile = lambda _: compilers.append(threading.current_thread())
    long_search.typeof_pyval = type
    monkeypatch.setattr(builder, "grow", long_search)
    with fastml.set_threads(1), pytest.raises(KeyboardInterrupt):
        model.fit(X, y > 0)
    assert not finished.is_set()
    assert compilers == [threading.current_thread()]
    released.set()


@pytest.mark.parametrize("n_filled", [0, 3, 150])
def test_sparse_rows_reach_the_leaves_of_dense_ones(n_filled):
    """The columns outnumber the bits that mark them, and a stump is too small for any."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3000)) * (rng.random((200, 3000)) < 0.1)
    rows = rng.normal(size=X.shape) * (rng.random(X.shape) < n_filled / 3000)
    for depth in 1, None:
        model = DecisionTreeRegressor(max_depth=depth, max_features=9).fit(X, rng.random(200))
        assert_array_equal(model.apply(sparse.csr_array(rows)), model.apply(rows))


@pytest.mark.parametrize("weight", [1e-315, 1e100])
def test_importances_ignore_the_scale_of_the_weights(weight):
    X, y = noisy()
    model = DecisionTreeRegressor(max_depth=3, random_state=0)
    expected = model.fit(X, y).feature_importances_
    assert_allclose(model.fit(X, y, np.full(len(y), weight)).feature_importances_, expected)
