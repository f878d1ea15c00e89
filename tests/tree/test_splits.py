"""At every node, the split that was found gains as much as the best of all."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import fastml
from fastml._algorithms.tree import builder, grow
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.reference.trees import best_gain, loss

CLASS_CRITERIA = ["gini", "entropy"]
CRITERIA = [*CLASS_CRITERIA, "squared_error", "poisson", "absolute_error"]


def tree_for(criterion, **params):
    kind = DecisionTreeClassifier if criterion in CLASS_CRITERIA else DecisionTreeRegressor
    return kind(criterion=criterion, random_state=0, **params)


def table(rng, n_rows):
    """Return columns that are compared with few cuts, counted, and bounded in buckets."""
    normal = rng.normal(size=(n_rows, 4))
    return np.column_stack(
        [normal[:, 0].round(), (8 * normal[:, 1]).round(), normal[:, 2], normal[:, 3].clip(0)]
    )


def targets(rng, criterion, X, n_classes=3, noise=1.0):
    signal = np.sin(np.nan_to_num(X) * [1, 0.2, 2, 1]).sum(axis=1) + noise * rng.normal(size=len(X))
    if criterion in CLASS_CRITERIA:
        return np.digitize(signal, np.quantile(signal, np.arange(1, n_classes) / n_classes))
    return (
        rng.poisson(np.exp(signal / 2 / noise)).astype(float)
        if criterion == "poisson"
        else signal**3
    )


def assert_best_everywhere(model, X, y, weights=None, given_as=np.asarray, **limits):
    model.fit(given_as(X), y, weights)
    tree, paths = model.tree_, model.decision_path(given_as(X)).toarray().astype(bool)
    weights = np.ones(len(X)) if weights is None else weights
    paths[weights == 0] = False
    limits |= {"min_leaf": model.min_samples_leaf}
    limits |= {"min_weight": model.min_weight_fraction_leaf * weights.sum()}
    losses = np.array([loss(model.criterion, y[rows], weights[rows]) for rows in paths.T])
    np.testing.assert_array_equal(tree.n_node_samples, paths.sum(axis=0))
    np.testing.assert_allclose(tree.weighted_n_node_samples, weights @ paths)
    np.testing.assert_allclose(tree.impurity * (weights @ paths), losses, atol=1e-9)
    assert tree.n_node_samples.min() >= min(model.min_samples_leaf, len(X))
    for node, (rows, depth) in enumerate(zip(paths.T, tree.compute_node_depths() - 1, strict=True)):
        if depth == model.max_depth or (y[rows] == y[rows][0]).all():
            continue
        best = best_gain(model.criterion, X[rows], y[rows], weights[rows], **limits)
        left, right = tree.children_left[node], tree.children_right[node]
        found = losses[node] - losses[left] - losses[right] if left > 0 else -np.inf
        assert found == pytest.approx(best, abs=1e-9 * losses[node]), f"node {node}"


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_full_tree(criterion):
    rng = np.random.default_rng(0)
    X = table(rng, 150)
    assert_best_everywhere(tree_for(criterion), X, targets(rng, criterion, X))


@pytest.mark.parametrize("criterion", CRITERIA)
def test_weights_missing_values_and_small_leaves(criterion):
    rng = np.random.default_rng(1)
    X = table(rng, 300)
    X[rng.random(X.shape) < 0.15] = np.nan
    model = tree_for(criterion, min_samples_leaf=12, min_weight_fraction_leaf=0.03, max_depth=4)
    weights = rng.exponential(size=300) * (rng.random(300) < 0.9)
    assert_best_everywhere(model, X, targets(rng, criterion, X), weights)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_several_outputs(criterion):
    rng = np.random.default_rng(2)
    X = table(rng, 150)
    y = np.column_stack([targets(rng, criterion, X, n_classes) for n_classes in (2, 4)])
    assert_best_everywhere(tree_for(criterion, max_depth=3, min_samples_leaf=4), X, y)


@pytest.mark.parametrize("criterion", CRITERIA[:4])
def test_buckets_within_buckets(criterion):
    """Noise leaves many buckets in doubt, and two far rows crowd the rest into few."""
    rng = np.random.default_rng(3)
    X = rng.normal(size=(40_000, 1))
    y = targets(rng, criterion, X, noise=30)
    weights = np.zeros(len(X))
    weights[X[:, 0].argsort()[np.r_[0, 20_000:20_900, -1]]] = 1
    assert_best_everywhere(tree_for(criterion, max_depth=3), X, y, weights)


@pytest.mark.parametrize("criterion", CRITERIA[:4])
@pytest.mark.parametrize("min_leaf", [1, 2])
def test_tiny_nodes_screen_many_features_at_once(criterion, min_leaf):
    rng = np.random.default_rng(7)
    X = rng.integers(5, size=(40, 21)).astype(float)
    model = tree_for(criterion, min_samples_leaf=min_leaf)
    assert_best_everywhere(model, X, targets(rng, criterion, X[:, :4]))


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("min_leaf", [1, 3])
def test_screening_random_cuts_changes_no_tree(criterion, min_leaf, monkeypatch):
    rng = np.random.default_rng(12)
    X = np.hstack([table(rng, 300) for _ in range(6)])
    y = targets(rng, criterion, X[:, :4])
    model = tree_for(criterion, splitter="random", max_features=21, min_samples_leaf=min_leaf)
    screened = model.fit(X, y).tree_
    monkeypatch.setattr(builder, "FEWEST_SCREENED", 99)
    np.testing.assert_array_equal(model.fit(X, y).tree_.threshold, screened.threshold)


@settings(max_examples=25)
@given(
    st.integers(0, 10**6), st.integers(2, 200), st.sampled_from(CRITERIA[:4]), st.integers(1, 30)
)
def test_any_stump(seed, n_rows, criterion, min_leaf):
    rng = np.random.default_rng(seed)
    X = table(rng, n_rows)[:, rng.integers(4, size=1)]
    y = targets(rng, criterion, X, n_classes=rng.integers(2, 12), noise=3) + (
        criterion == "poisson"
    )
    assert_best_everywhere(tree_for(criterion, max_depth=1, min_samples_leaf=min_leaf), X, y)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_sparse_columns(criterion):
    rng = np.random.default_rng(4)
    X = table(rng, 200) * (rng.random((200, 4)) < [0.9, 0.03, 0.6, 0.3])
    model = tree_for(criterion, min_samples_leaf=2, max_depth=9)
    assert_best_everywhere(model, X, targets(rng, criterion, X), given_as=sparse.csr_array)


@pytest.mark.parametrize(
    ("criterion", "n_classes", "n_levels", "min_leaf"),
    [
        ("gini", 2, 10, 1),
        ("gini", 4, 9, 1),
        ("gini", 2, 6, 15),
        ("entropy", 3, 5, 1),
        ("squared_error", 0, 10, 1),
        ("squared_error", 0, 8, 15),
        ("poisson", 0, 9, 1),
        ("poisson", 0, 6, 15),
        ("absolute_error", 0, 5, 3),
    ],
)
def test_subsets_of_levels(criterion, n_classes, n_levels, min_leaf):
    """A missing value is one level more than `n_levels`."""
    rng = np.random.default_rng(5)
    X = rng.integers(n_levels + 1, size=(150, 1)).astype(float)
    X[n_levels == X] = np.nan
    model = tree_for(criterion, categorical_features=[0], min_samples_leaf=min_leaf)
    assert_best_everywhere(model, X, targets(rng, criterion, X, n_classes), categorical=[0])


@pytest.mark.parametrize("criterion", CRITERIA[:4])
def test_the_order_of_many_levels_holds_their_best_subset(criterion):
    rng = np.random.default_rng(8)
    X = rng.integers(12, size=(100, 1)).astype(float)
    y = targets(rng, criterion, X, n_classes=2) + (criterion == "poisson")
    model = tree_for(criterion, categorical_features=[0], max_depth=1)
    assert_best_everywhere(model, X, y, rng.exponential(size=100), categorical=[0])


@pytest.mark.parametrize("criterion", CRITERIA)
def test_subsets_of_levels_for_several_outputs(criterion):
    rng = np.random.default_rng(9)
    X = rng.integers(6, size=(80, 1)).astype(float)
    y = np.column_stack([targets(rng, criterion, X * step) for step in (1, 2)])
    assert_best_everywhere(tree_for(criterion, categorical_features=[0]), X, y, categorical=[0])


def test_outliers_do_not_disorder_many_levels_under_the_absolute_error():
    X = np.arange(12.0).repeat(7)[:, None]
    y = X[:, 0] % 2 + np.random.default_rng(0).normal(size=84) * np.tile([0.01] * 6 + [99], 12)
    model = tree_for("absolute_error", categorical_features=[0], max_depth=1)
    assert_best_everywhere(model, X, y, categorical=[0])


@pytest.mark.parametrize("criterion", CRITERIA)
def test_best_first_splits(criterion):
    rng = np.random.default_rng(10)
    X = table(rng, 60)
    assert_best_everywhere(tree_for(criterion, max_leaf_nodes=60), X, targets(rng, criterion, X))


@pytest.mark.usefixtures("four_cores")
@pytest.mark.parametrize("params", [{}, {"monotonic_cst": [1, 0, 0, 0]}])
@pytest.mark.parametrize("noise", [0.1, 30])
def test_best_first_rounds_grow_the_tree_of_one_heap(monkeypatch, params, noise):
    """Noise makes rounds overshoot, and those are taken back."""
    rng = np.random.default_rng(11)
    X = table(rng, 600)
    y = targets(rng, "squared_error", X, noise=noise)
    for max_leaves in 2, 9, 12, 30, 100, 1000:
        model = tree_for("squared_error", max_leaf_nodes=max_leaves, **params)
        expected = model.fit(X, y).tree_
        with monkeypatch.context() as sharing:
            sharing.setattr(grow, "_SHARING_NS", 10)
            found = model.fit(X, y).tree_
        for name in "feature", "threshold", "value":
            np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))


@pytest.mark.usefixtures("four_cores")
def test_searching_in_slices_and_sharing_subtrees(monkeypatch):
    monkeypatch.setattr(grow, "_SLICE_NS", (10, 400))
    monkeypatch.setattr(grow, "_SHARING_NS", 10)
    rng = np.random.default_rng(6)
    X = table(rng, 100)
    y = targets(rng, "gini", X)
    assert_best_everywhere(shared := tree_for("gini"), X, y)
    with fastml.set_threads(1):
        np.testing.assert_array_equal(
            tree_for("gini").fit(X, y).tree_.threshold, shared.tree_.threshold
        )


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_heavy_rows_that_swing_the_median_past_all_others(repeats, seed):
    """The heavy rows lie in the middle of the feature, so both sides come to meet them."""
    rng = np.random.default_rng(seed)
    X = np.arange(600.0)[:, None] // repeats
    y, weights = rng.normal(size=600), rng.uniform(1, 2, 600)
    y[150:450] += np.resize([9, -9], 300)
    weights[150:450], weights[[150, 449]] = 2e6, 1e6
    assert_best_everywhere(tree_for("absolute_error", max_depth=2), X, y, weights)


def test_many_values_that_differ_only_in_their_last_bits():
    steps = np.random.default_rng(14).permutation(np.arange(-4000, 4000))
    X = np.sign(steps) * (1 + abs(steps) * 2.0**-52)
    X[:50] = np.nan
    y = np.isnan(X) | (abs(steps) > 1234)
    model = tree_for("gini").fit(X[:, None], y)
    assert model.get_n_leaves() == 3
    np.testing.assert_array_equal(model.predict(X[:, None]), y)
