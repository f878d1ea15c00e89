"""Codes such as 999999999 among ordinary values: a fit reaches the optimum, or else it warns."""

import warnings

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from fastml import dask
from fastml import linear_model as lm
from fastml.svm import LinearSVC, LinearSVR
from tests.linear.problems import classes, each_form

CODE = 999_999_999
MILD = 1e5  # troubles no solver, and has the same optimum to three digits
LOW, MIDDLE, HIGH = 0, 100, -1


def spiked(places, size, n_columns=4):
    """Return a table sorted by its target, with `size` times a sign at each (row, column, sign)."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, n_columns))
    X[:, 4:] *= rng.random((200, n_columns - 4)) < 0.02
    y = X[:, :4] @ [1, 0.4, -0.7, 0.5] + rng.normal(size=200)
    X, y = X[y.argsort()], np.sort(y)
    for row, column, sign in places:
        X[row, column] = sign * size
    return X, y


def fitted(model, n_classes, X, y, form=np.asarray):
    if isinstance(model, lm.PoissonRegressor):
        y = np.floor(np.exp(y / 2))
    return clone(model).fit(form(X), classes(y, n_classes) if n_classes else y)


def expected(model, n_classes, places, n_columns=4):
    if "tol" in model.get_params():
        model = clone(model).set_params(tol=1e-6)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return fitted(model, n_classes, *spiked(places, MILD, n_columns)).coef_


def each(*cases):
    return pytest.mark.parametrize(("model", "n_classes"), cases, ids=str)


SMOOTH = [
    (lm.LogisticRegression(), 2),
    (lm.LogisticRegression(C=np.inf), 2),
    (lm.LogisticRegression(), 3),
    (lm.OrdinalRegression(), 3),
    (lm.PairwiseRanker(), 3),
    (lm.PoissonRegressor(alpha=0.01), 0),
    (LinearSVR(loss="squared_epsilon_insensitive"), 0),
]
OTHERS = [
    (lm.LogisticRegression(l1_ratio=1), 2),
    (lm.LogisticRegression(l1_ratio=1), 3),
    (lm.LogisticRegression(l1_ratio=0.5), 3),
    (lm.HuberRegressor(), 0),
    (lm.QuantileRegressor(alpha=0.01), 0),
    (lm.Lasso(0.01), 0),
    (LinearSVC(), 2),
    (LinearSVC("l1"), 2),
    (LinearSVC(loss="hinge"), 2),
    (LinearSVR(), 0),
]
LONE = {
    "high": [(HIGH, 0, 1)],
    "middle": [(MIDDLE, 0, 1)],
    "negative": [(MIDDLE, 0, -1), (MIDDLE + 1, 0, -1)],
    "three columns": [(HIGH, 0, 1), (LOW, 1, 1), (LOW + 1, 2, 1)],
}
SHARED = [(row, column, 1) for row in (LOW, MIDDLE, HIGH) for column in (0, 2)]


@each_form
@each(*SMOOTH, *OTHERS)
@pytest.mark.parametrize("places", LONE.values(), ids=LONE)
def test_a_spike_does_not_hide_its_column(form, model, n_classes, places):
    found = fitted(model, n_classes, *spiked(places, CODE), form)
    assert_allclose(found.coef_, expected(model, n_classes, places), atol=5e-3)


def test_a_spike_of_a_middle_class_ties_only_that_class_to_the_highest():
    low, middle, high = fitted(lm.LogisticRegression(), 3, *spiked(LONE["middle"], CODE)).coef_[
        :, 0
    ]
    assert 0 < middle - high < 1e-7
    assert low < middle - 1


@each_form
@each(*SMOOTH)
def test_spikes_in_the_same_rows_do_not_hide_the_difference_of_their_columns(
    form, model, n_classes
):
    found = fitted(model, n_classes, *spiked(SHARED, CODE / 10), form)
    assert_allclose(found.coef_, expected(model, n_classes, SHARED), atol=5e-3)


@each((lm.Ridge(), 0), (lm.LogisticRegression(), 2), (LinearSVC(), 2), (lm.HuberRegressor(), 0))
def test_nor_do_they_in_wide_data(model, n_classes):
    places, n_columns = SHARED, 250
    found = fitted(model, n_classes, *spiked(places, 1e6, n_columns), sparse.csr_array)
    assert_allclose(found.coef_, expected(model, n_classes, places, n_columns), atol=0.02)


def test_nor_from_conjugate_gradients():
    X = np.random.default_rng(0).normal(size=(450, 500))
    X[abs(X) < 2] = 0
    y = X[:, 0] - X[:, 1]
    X[0, :2] = 1e6
    model = lm.Ridge().fit(sparse.csr_array(X), y)
    assert model.solver_ == "sparse_cg"
    assert_allclose(model.coef_, lm.Ridge().fit(X, y).coef_, atol=1e-3)


@each(*SMOOTH, *OTHERS)
def test_a_fit_warns_if_rounding_may_hide_its_optimum(model, n_classes):
    model = clone(model).set_params(max_iter=30) if "max_iter" in model.get_params() else model
    with pytest.warns(ConvergenceWarning, match="impute"):
        fitted(model, n_classes, *spiked(SHARED, 1e30))


@pytest.mark.parametrize(("l1_ratio", "n_classes"), [(0, 2), (0, 3), (1, 2), (1, 3)])
@pytest.mark.parametrize("where", ["high", "middle"])
def test_a_spike_does_not_hide_its_column_on_dask(l1_ratio, n_classes, where):
    X, y = spiked(LONE[where], CODE)
    model = dask.LogisticRegression(l1_ratio=l1_ratio)
    model.fit(da.from_array(X, ((199, 1), 4)), da.from_array(classes(y, n_classes), ((199, 1),)))
    local = lm.LogisticRegression(l1_ratio=l1_ratio)
    assert_allclose(model.coef_, expected(local, n_classes, LONE[where]), atol=5e-3)


def test_a_spike_of_no_weight_is_no_trouble():
    X, y = spiked(LONE["middle"], 1e30)
    is_kept, y = X[:, 0] < 1e30, classes(y, 3)
    found = lm.LogisticRegression().fit(X, y, is_kept).coef_
    assert_allclose(found, lm.LogisticRegression().fit(X[is_kept], y[is_kept]).coef_, atol=1e-6)


DIRECT = [lm.LinearRegression(), lm.Ridge(), lm.RidgeCV(), dask.LinearRegression(), dask.Ridge()]


def directly(model, X, y):
    if type(model).__module__ == "fastml.dask":
        X, y = da.from_array(X, (70, -1)), da.from_array(y, 70)
    return clone(model).fit(X, y).coef_


@pytest.mark.parametrize("n_columns", [4, 250])
@pytest.mark.parametrize("model", DIRECT, ids=str)
def test_shared_spikes_in_float32_leave_least_squares_its_rank(model, n_columns):
    X, y = spiked(SHARED, CODE, n_columns)
    rows = X.astype(np.float32)
    assert_allclose(directly(model, rows, y), directly(model, rows.astype(float), y), atol=1e-3)


@pytest.mark.parametrize("n_columns", [4, 250])
@pytest.mark.parametrize("model", DIRECT, ids=str)
def test_least_squares_warns_if_shared_spikes_round_a_direction_away(model, n_columns):
    with pytest.warns(ConvergenceWarning, match="mpute"):
        directly(model, *spiked(SHARED, 1e30, n_columns))


def starts_and_ends(model, n_classes, spread, n_rows=200, n_columns=4):
    """Return the coefficient of a duration that only the difference of two times gives."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    y = X[:, 1] + X[:, 2] + rng.normal(size=n_rows)
    X[:, 0] = 1.7e9 + spread * X[:, 0]
    X[:, 1] += X[:, 0]
    return fitted(model, n_classes, X, y).coef_[..., 1]


@each(*SMOOTH[:1], *SMOOTH[2:4], SMOOTH[5], (lm.HuberRegressor(), 0))
def test_columns_equal_to_seven_digits_give_their_difference(model, n_classes):
    found, mild = (starts_and_ends(model, n_classes, spread) for spread in (1e7, 1e3))
    assert_allclose(found, mild, atol=5e-3)


@each((lm.LogisticRegression(), 2), (lm.HuberRegressor(), 0))
def test_a_fit_warns_if_rounding_hides_the_difference_of_columns(model, n_classes):
    with pytest.warns(ConvergenceWarning):
        starts_and_ends(model, n_classes, 1e10, 30, 20)
