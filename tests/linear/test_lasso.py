import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import linear_model as theirs
from sklearn.exceptions import ConvergenceWarning

from fastml._algorithms.linear.quadratic import GramDescent
from fastml.linear_model import ElasticNet, Lasso, LassoCV, LinearRegression, lasso_path
from tests.linear.problems import awkward, each_form, table, violation

each_route = pytest.mark.parametrize(
    ("shape", "alpha"),
    [((200, 12, 1), 0.05), ((60, 900, 0.2), 0.05), ((250, 900, 0.1), 0.002), ((600, 480, 1), 0.01)],
    ids=["gram", "gram of a working set", "columns of a working set", "working sets, then gram"],
)


def objective(model, X, y, weights=None):
    l1, l2 = model.alpha * model.l1_ratio, model.alpha * (1 - model.l1_ratio)
    error = np.average((model.predict(X) - y) ** 2, weights=weights)
    return error / 2 + l1 * abs(model.coef_).sum() + l2 * model.coef_ @ model.coef_ / 2


@given(st.integers(0, 10_000), st.integers(2, 25), st.booleans())
def test_gram_descent_meets_the_optimality_conditions(seed, n_rows, positive):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 1)) + 0.01 * rng.normal(size=(n_rows, 12))
    X[:, 5], X[:, 6] = X[:, 4], 0
    xy, l1 = rng.normal(size=(3, n_rows)) @ X, 0.01 * rng.random(12)
    coefs = np.zeros((3, 12))
    _, is_done = GramDescent(X.T @ X).improve(l1, positive, -xy, coefs, np.full(3, 1e-20), 1000)
    assert is_done.all()
    assert violation(coefs @ X.T @ X - xy, coefs, l1, positive) < 1e-8


@each_form
@each_route
@pytest.mark.parametrize(
    "params",
    [{"l1_ratio": 1}, {"positive": True}, {"fit_intercept": False}, {"l1_ratio": 0}],
    ids=str,
)
def test_the_gradient_vanishes_and_the_gap_bounds_the_error(form, shape, alpha, params):
    X, y, weights = table(*shape)
    X[:, 0] += 3
    exact = ElasticNet(alpha, tol=1e-11, **params).fit(form(X), y, weights)
    slopes = weights * (exact.predict(X) - y) / weights.sum()
    gradient = slopes @ X + alpha * (1 - exact.l1_ratio) * exact.coef_
    assert violation(gradient, exact.coef_, alpha * exact.l1_ratio, exact.positive) < 1e-6
    assert abs(slopes.sum()) < 1e-6 or not exact.fit_intercept

    quick = ElasticNet(alpha, **params).fit(form(X), y, weights)
    value, least = (objective(model, X, y, weights) for model in (quick, exact))
    assert value - least - 1e-12 <= quick.dual_gap_ <= 1e-4 * value


@each_form
def test_unscaled_offset_and_collinear_columns_reach_the_optimum(form):
    X, y, _ = table()
    model = Lasso(1e-14).fit(form(awkward(X)), y)
    assert_allclose(model.predict(awkward(X)), LinearRegression().fit(X, y).predict(X), atol=1e-3)


@pytest.mark.parametrize("shape", [(80, 10), (30, 600)])
def test_the_path_and_its_cross_validation_are_scikit_learns(shape):
    X, y, weights = table(*shape)
    options = {"alphas": 8, "eps": 0.05, "tol": 1e-10, "max_iter": 10_000}
    ours, expected = (path(X, y, **options) for path in (lasso_path, theirs.lasso_path))
    assert_allclose(ours[0], expected[0])
    assert_allclose(ours[1], expected[1], atol=1e-6)
    kinds = LassoCV, theirs.LassoCV
    ours, expected = (kind(cv=3, **options).fit(X, y, weights + 1) for kind in kinds)
    for name in "alphas_", "alpha_", "mse_path_", "coef_", "intercept_":
        assert_allclose(getattr(ours, name), getattr(expected, name), atol=1e-5, err_msg=name)


def test_targets_are_fitted_apart():
    X, y, _ = table()
    both = Lasso(0.05).fit(X, np.c_[y, y**2])
    assert_allclose(both.coef_[1], Lasso(0.05).fit(X, y**2).coef_, atol=1e-9)
    assert_allclose(both.sparse_coef_.toarray(), both.coef_)


@each_route
def test_a_warm_start_has_little_left_to_do_and_a_short_fit_warns(shape, alpha):
    X, y, _ = table(*shape)
    model = Lasso(alpha, warm_start=True, tol=1e-8)
    assert model.fit(X, y).n_iter_ > model.fit(X, y).n_iter_
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X[:, :3], y)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        Lasso(alpha, max_iter=1, tol=1e-12).fit(X + 5 * X[:, :1], y)
