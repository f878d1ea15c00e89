"""Every machine meets the KKT conditions, recomputed here in float64."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm as libsvm
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from fastml.svm import SVC, SVR, OneClassSVM
from tests.reference.kernel_functions import (
    dense,
    dual_objective,
    kernel_matrix,
    lone_weights,
    pair_machines,
    slope_range,
)

NAMES = ["linear", "poly", "rbf", "sigmoid"]
SHAPE = {"gamma": 0.1, "degree": 3, "coef0": 0.5}
each_kernel = pytest.mark.parametrize("name", NAMES)
each_form = pytest.mark.parametrize("form", ["dense", "sparse", "precomputed", "callable"])


def noisy(n_rows, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    target = X[:, 0] + np.sin(2 * X[:, 1]) + 0.4 * rng.normal(size=n_rows)
    return X, target, target.argsort().argsort() * n_classes // n_rows


def posed(form, name, X):
    """Return the kernel matrix, and the input and parameters that stand for it."""
    K = kernel_matrix(X, X, name, **SHAPE)
    if form == "precomputed":
        return K, K, {"kernel": form}
    if form == "callable":
        return K, X, {"kernel": lambda A, B: kernel_matrix(A, B, name, **SHAPE)}
    return K, sparse.csr_array(X) if form == "sparse" else X, {"kernel": name, **SHAPE}


def assert_optimal(model, machines):
    """Each machine is an intercept and the arguments of `slope_range`."""
    worst, rounding = 0.0, 1e-13
    for intercept, K, targets, weights, *rest in machines:
        top, bottom = slope_range(K, targets, weights, *rest)
        rounding = max(rounding, 1e-15 * (abs(K) @ abs(weights)).max())
        assert top - model.tol - rounding <= intercept <= bottom + model.tol + rounding
        worst = max(worst, top - bottom)
    assert model.kkt_violation_ <= model.tol
    assert_allclose(model.kkt_violation_, worst, atol=2 * rounding)


def assert_optimal_classifier(model, K, y, costs):
    machines = []
    for rows, signs, weights, intercept in pair_machines(model, y):
        assert abs(weights.sum()) <= 1e-12 * abs(weights).sum()
        ends = signs * np.broadcast_to(costs, y.shape)[rows]
        box = np.minimum(ends, 0), np.maximum(ends, 0)
        machines.append((intercept, K[np.ix_(rows, rows)], signs, weights, *box))
    assert_optimal(model, machines)


@each_kernel
@each_form
@pytest.mark.parametrize("n_classes", [2, 4])
def test_svc(name, form, n_classes):
    X, _, y = noisy(240, n_classes)
    K, data, options = posed(form, name, X)
    weights = np.random.default_rng(1).integers(4, size=240)
    model = SVC(C=2, class_weight={1: 3}, **options).fit(data, y, weights)
    assert_optimal_classifier(model, K, y, 2 * weights * np.where(y == 1, 3, 1))


@each_kernel
@each_form
def test_svr(name, form):
    X, y, _ = noisy(240)
    K, data, options = posed(form, name, X)
    costs = np.random.default_rng(1).integers(4, size=240)
    model = SVR(epsilon=0.2, **options).fit(data, y, costs)
    weights = lone_weights(model, 240)
    assert abs(weights.sum()) < 1e-10
    assert_optimal(model, [(model.intercept_[0], K, y, weights, -costs, costs, 0.2)])


@each_kernel
@each_form
def test_one_class(name, form):
    K, data, options = posed(form, name, noisy(240)[0] + 1)
    costs = np.random.default_rng(1).integers(4, size=240)
    model = OneClassSVM(nu=0.3, **options).fit(data, sample_weight=costs)
    weights = lone_weights(model, 240)
    assert_allclose(weights.sum(), 0.3 * costs.sum())
    assert_optimal(model, [(model.intercept_[0], K, 0, weights, 0, costs)])


@given(st.sampled_from(NAMES), st.integers(4, 90), st.integers(2, 4), st.integers(-3, 4))
def test_any_small_problem_with_repeated_rows(name, n_rows, n_classes, log_cost):
    X, _, y = noisy(n_rows, n_classes, seed=n_rows)
    K, X, options = posed("dense", name, X.round())
    model = SVC(C=10.0**log_cost, **options).fit(X, y)
    assert_optimal_classifier(model, K, y, model.C)


@pytest.mark.parametrize("name", ["linear", "rbf"])
@pytest.mark.parametrize(
    "options", [{}, {"shrinking": False}, {"cache_size": 0.1}, {"tol": 1e-10}], ids=str
)
def test_many_blocks_with_shrunk_rows(name, options):
    X, target, y = noisy(3000)
    K, X, options = *posed("dense", name, X)[:2], {"kernel": name, **SHAPE, **options}
    assert_optimal_classifier(SVC(**options).fit(X, y), K, y, 1)
    model = SVR(**options).fit(X, target)
    assert_optimal(model, [(model.intercept_[0], K, target, lone_weights(model, 3000), -1, 1, 0.1)])


def test_machines_that_are_solved_one_by_one():
    X, _, y = noisy(1500, 3)
    K, X, options = posed("dense", "rbf", X)
    assert_optimal_classifier(SVC(**options).fit(X, y), K, y, 1)


@pytest.mark.parametrize("name", ["linear", "poly", "rbf"])
def test_the_objective_is_as_good_as_libsvms(name):
    X, target, y = noisy(600, 3)
    K, X, options = posed("dense", name, X)

    def objectives(library_svc, library_svr, library_one_class):
        machines = pair_machines(library_svc(**options).fit(X, y), y)
        return [
            *(dual_objective(K[np.ix_(rows, rows)], *rest) for rows, *rest, _ in machines),
            dual_objective(
                K, target, lone_weights(library_svr(**options).fit(X, target), 600), 0.1
            ),
            dual_objective(K, 0 * y, lone_weights(library_one_class(**options).fit(X), 600)),
        ]

    theirs = np.array(objectives(libsvm.SVC, libsvm.SVR, libsvm.OneClassSVM))
    assert (objectives(SVC, SVR, OneClassSVM) >= theirs - 1e-6 * (abs(theirs) + 1)).all()


@pytest.mark.parametrize("name", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_huge_cost_converges(name, n_classes):
    X, _, y = noisy(200, n_classes)
    K, X, options = posed("dense", name, X)
    assert_optimal_classifier(SVC(C=1e6, **options).fit(X, y), K, y, 1e6)


@pytest.mark.parametrize("seed", range(4))
def test_a_huge_cost_converges_once_few_rows_are_left_active(seed):
    X, _, y = noisy(1500, seed=seed)
    assert_optimal_classifier(SVC(kernel="linear", C=1e4, tol=1e-5).fit(X, y), X @ X.T, y, 1e4)


def test_unscaled_columns_reach_the_optimum():
    X, y = load_breast_cancer(return_X_y=True)
    assert_optimal_classifier(SVC(kernel="linear", C=100).fit(X, y), X @ X.T, y, 100)


def test_a_column_of_vast_scale_that_says_nothing_is_ignored():
    noise = np.random.default_rng(0).normal(0, 2e5, 25)
    signal, y = np.repeat([3, 3, -3, -3, 3], 25), np.repeat([1, 1, 0, 0, 0], 25)
    X = np.c_[np.tile(noise, 5), signal]
    assert_allclose(SVC(kernel="linear").fit(X, y).decision_function(X), signal / 3, atol=0.02)


@pytest.mark.parametrize(
    ("options", "advice"),
    [({"max_iter": 7}, "Raise max_iter"), ({"tol": 1e-30}, "Raise tol")],
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_falling_short_warns_with_advice(options, advice, n_classes):
    X, _, y = noisy(100, n_classes)
    with pytest.warns(ConvergenceWarning, match=advice):
        model = SVC(**options).fit(X, y)
    assert model.fit_status_ == 1
    assert model.kkt_violation_ > model.tol
    assert (model.n_iter_ <= options.get("max_iter", 10_000)).all()


def assert_no_duality_gap(model, X, targets, losses, epsilon=0.0):
    """The weights must also add up to the normal, to the rounding of each column."""
    weights, normal, centred = lone_weights(model, len(X)), dense(model.coef_)[0], X - X.mean(0)
    assert (abs(weights @ centred - normal) <= (1e-11 * abs(weights) + 1e-15) @ abs(centred)).all()
    gap = normal @ normal + losses.sum() - (targets @ weights - epsilon * abs(weights).sum())
    assert abs(gap) < model.tol * 10


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", ["timestamp", "all vast", "outlier", "sharp step"])
def test_linear_machines_are_exact_beside_vast_columns(form, kind):
    X, target, y = noisy(300)
    if kind == "outlier":
        X[0, 0] = 1e8
    elif kind == "sharp step":
        y = (X[:, 0] > 0) & (X[:, 1] > -2.5)
    if kind != "outlier":
        X = X * ([3e7, 1e5, 1e6, 1e12] if kind == "all vast" else [3e7, 1, 1e4, 1]) + [
            1.7e9,
            0,
            0,
            0,
        ]
    signs, model = 2.0 * y - 1, SVC(kernel="linear").fit(form(X), y)
    assert_no_duality_gap(model, X, signs, np.maximum(1 - signs * model.decision_function(X), 0))
    model = SVR(kernel="linear").fit(form(X), target)
    assert_no_duality_gap(
        model, X, target, np.maximum(abs(model.predict(X) - target) - 0.1, 0), 0.1
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("size", [1e12, 1e15])
def test_an_outlier_on_the_side_of_its_class_changes_nothing(form, size):
    X, _, y = noisy(300)
    expected = SVC(kernel="linear").fit(X[1:], y[1:])
    X[0, 0] = size * np.sign(expected.coef_[0, 0]) * (2 * y[0] - 1)
    found = SVC(kernel="linear").fit(form(X), y)
    assert_allclose(found.decision_function(X[1:]), expected.decision_function(X[1:]), atol=0.01)


@pytest.mark.parametrize(("size", "n_rows", "n_columns"), [(1e30, 1, 1), (1e20, 4, 2)])
def test_outliers_that_round_their_columns_away_warn(size, n_rows, n_columns):
    X, _, y = noisy(100)
    X[:n_rows, :n_columns] = size * (2 * y[0] - 1)
    with pytest.warns(ConvergenceWarning, match="StandardScaler"):
        SVC(kernel="linear", max_iter=20_000).fit(X, y)


def test_probabilities_of_many_classes_beside_a_timestamp():
    X, _, y = noisy(150, 3)
    model = SVC(kernel="linear", probability=True, random_state=0, tol=1e-6)
    found, expected = (
        model.fit(rows, y).predict_proba(rows)
        for rows in (X * [3e7, 1, 1, 1] + [1.7e9, 0, 0, 0], X * [300, 1, 1, 1])
    )
    assert_allclose(found, expected, atol=1e-3)
    assert np.median(found.max(axis=1)) > 0.6


def test_columns_beyond_float64s_reach_warn():
    X, _, y = noisy(100)
    with pytest.warns(ConvergenceWarning, match="StandardScaler"):
        SVC(kernel="poly", degree=1, gamma=1).fit(X * [1, 1e12, 1, 1], y)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_memory_stays_within_the_cache_size(n_classes):
    X, _, y = noisy(4000, n_classes)
    model = SVC(cache_size=1).fit(X, y)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20 + 400 * len(X)
