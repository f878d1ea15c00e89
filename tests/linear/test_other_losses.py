import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.special import expit
from sklearn import linear_model as theirs
from sklearn import metrics
from sklearn.exceptions import ConvergenceWarning

from fastml import linear_model as lm
from fastml._algorithms.linear import huber, objectives, programs
from tests.linear.problems import awkward, classes, each_form, table

each_shape = pytest.mark.parametrize("shape", [(200, 6, 1), (80, 1200, 0.05)], ids=str)


@each_form
@each_shape
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_poisson_leaves_no_gradient(form, shape, fit_intercept):
    X, y, weights = table(*shape)
    y = np.random.default_rng(0).poisson(np.exp(y + 1))
    model = lm.PoissonRegressor(alpha=0.1, fit_intercept=fit_intercept, tol=1e-9)
    means = model.fit(form(X), y, weights).predict(X)
    slopes = weights * (means - y) / weights.sum()
    assert_allclose(slopes @ X + 0.1 * model.coef_, 0, atol=1e-7)
    assert abs(slopes.sum()) < 1e-7 or not fit_intercept
    expected = metrics.d2_tweedie_score(y, means, sample_weight=weights, power=1)
    assert model.score(X, y, weights) == pytest.approx(expected)


def test_poisson_takes_huge_counts_but_not_negative_ones():
    X, _, _ = table()
    model = lm.PoissonRegressor(alpha=0).fit(X, np.exp(20 + 3 * X[:, 0]))
    assert_allclose(model.coef_, 3 * np.eye(6)[0], atol=1e-5)
    with pytest.raises(ValueError, match="negative"):
        model.fit(X, X[:, 0])


@each_form
@pytest.mark.parametrize(
    ("shape", "alpha"), [((200, 6, 1), 0.1), ((80, 1200, 0.05), 3000)], ids=str
)
def test_huber_leaves_no_gradient_in_its_coefficients_or_its_scale(form, shape, alpha):
    X, y, weights = table(*shape)
    y[::9] += 30
    model = lm.HuberRegressor(alpha=alpha, tol=1e-9).fit(form(X), y, weights)
    residuals = (y - model.predict(X)) / model.scale_
    clipped = residuals.clip(-1.35, 1.35)
    assert_allclose(weights * clipped @ X, alpha * model.coef_, atol=1e-5)
    assert_allclose(np.average([clipped, clipped**2], 1, weights), [0, 1], atol=1e-6)
    assert_array_equal(model.outliers_, residuals != clipped)


def test_huber_finds_a_plane_that_most_rows_lie_on():
    X, _, _ = table()
    y = X.sum(axis=1) + 50 * (np.arange(200) % 10 == 0)
    assert_allclose(lm.HuberRegressor().fit(X, y).coef_, 1, atol=1e-5)


@each_form
@pytest.mark.parametrize(("quantile", "alpha"), [(0.5, 0), (0.8, 0.05)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_quantile_regression_is_the_optimum_of_the_primal_program(
    form, quantile, alpha, fit_intercept
):
    X, y, weights = table(80)
    params = {"quantile": quantile, "alpha": alpha, "fit_intercept": fit_intercept}
    ours = lm.QuantileRegressor(**params).fit(form(X), y, weights)
    expected = theirs.QuantileRegressor(**params).fit(X, y, weights)
    assert_allclose(ours.coef_, expected.coef_, atol=1e-8)
    assert_allclose(ours.intercept_, expected.intercept_, atol=1e-8)


@each_form
@pytest.mark.parametrize("shape", [(300, 4, 1), (200, 30, 0.05), (40, 300, 0.1)], ids=str)
@pytest.mark.parametrize(("quantile", "alpha"), [(0.5, 0), (0.1, 0.01)])
@pytest.mark.parametrize("few_rows", [0, 1000], ids=["grouped", "whole"])
def test_quantile_regression_on_some_rows_and_columns_is_optimal_for_all(
    monkeypatch, form, shape, quantile, alpha, few_rows
):
    monkeypatch.setattr(programs, "_FEW_ROWS", few_rows)
    X, y, weights = table(*shape)
    y[::2] = y[::2].round()

    def objective(kind, rows):
        model = kind(quantile=quantile, alpha=alpha).fit(rows, y, weights)
        loss = metrics.mean_pinball_loss(y, model.predict(X), sample_weight=weights, alpha=quantile)
        return loss + alpha * abs(model.coef_).sum()

    least = objective(theirs.QuantileRegressor, X)
    assert objective(lm.QuantileRegressor, form(X)) == pytest.approx(least, abs=1e-9)


def test_groups_are_split_and_columns_join_until_a_poor_start_leaves_no_trace(monkeypatch):
    X, y, _ = table(1000)
    expected = lm.QuantileRegressor(alpha=0).fit(X, y).coef_
    start = np.arange(1000) % 2, np.zeros(7, bool)
    monkeypatch.setattr(programs, "_FEW_ROWS", 0)
    monkeypatch.setattr(programs, "_quantile_start", lambda *_: start)
    assert_allclose(lm.QuantileRegressor(alpha=0).fit(X, y).coef_, expected, atol=1e-9)


def test_chebyshev_minimises_errors_far_below_the_solver_s_tolerance():
    x = np.cos(np.linspace(0, np.pi, 801))
    powers = np.vander(x, 9)
    model = lm.ChebyshevRegressor().fit(powers[:, 1:-1], x + 1e-8 * powers[:, 0])
    assert model.max_error_ == pytest.approx(1e-8 / 2**7, rel=1e-4)  # Chebyshev's theorem


@each_form
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_chebyshev_errors_balance_at_their_maximum(form, fit_intercept):
    X, y, weights = table(2000)
    model = lm.ChebyshevRegressor(fit_intercept=fit_intercept).fit(form(X), y, weights)
    X, errors = X[weights > 0], (y - model.predict(X))[weights > 0]
    assert abs(errors).max() == pytest.approx(model.max_error_)
    # No direction shrinks all the largest errors: zero is in the hull of their gradients.
    worst = abs(errors) > model.max_error_ - 1e-7
    pulls = np.c_[X, np.full(len(X), fit_intercept)][worst].T * np.sign(errors[worst])
    assert optimize.nnls(np.vstack([pulls, np.ones(worst.sum())]), np.eye(8)[-1])[1] < 1e-9


@each_form
@each_shape
@pytest.mark.parametrize("n_classes", [2, 5])
def test_ordinal_regression_leaves_no_gradient(form, shape, n_classes):
    X, y, weights = table(*shape)
    y, rows = classes(y, n_classes), np.arange(len(y))
    model = lm.OrdinalRegression(C=2, tol=1e-9).fit(form(X), y, weights)
    below = expit(np.r_[-np.inf, model.thresholds_, np.inf] - (X @ model.coef_)[:, None])
    assert_allclose(model.predict_proba(X), np.diff(below), atol=1e-12)
    edges = np.eye(n_classes + 1)[y + 1] - np.eye(n_classes + 1)[y]
    pulls = 2 * (weights / np.diff(below)[rows, y])[:, None] * edges * below * (1 - below)
    assert_allclose(pulls.sum(axis=1) @ X + model.coef_, 0, atol=1e-5)
    assert_allclose(pulls.sum(axis=0), 0, atol=1e-5)


def test_ordinal_classes_follow_the_order_given_or_that_of_their_type():
    X, y, _ = table()
    order, codes = ["low", "mid", "high"], classes(y, 3)
    names, expected = np.array(order)[codes], lm.OrdinalRegression().fit(X, codes).predict_proba(X)
    for model in (
        lm.OrdinalRegression(order=order).fit(X, names),
        lm.OrdinalRegression().fit(X, pd.Series(pd.Categorical(names, order, ordered=True))),
        lm.OrdinalRegression().fit(X, pl.Series(names, dtype=pl.Enum(order))),
    ):
        assert model.order_.tolist() == order
        assert_allclose(model.predict_proba(X), expected[:, [2, 0, 1]])
    with pytest.raises(ValueError, match=r"lacks.*high"):
        lm.OrdinalRegression(order=order[:2]).fit(X, names)


@each_form
@pytest.mark.parametrize("shape", [(1200, 6, 1), (80, 1200, 0.05)], ids=str)
@pytest.mark.parametrize("n_groups", [1, 7])
def test_the_ranker_leaves_no_gradient_over_its_pairs(form, shape, n_groups):
    X, y, weights = table(*shape)
    y, groups = y.round(), np.arange(len(y)) % n_groups
    X[:, 0] += 5 * groups
    model = lm.PairwiseRanker(tol=1e-9).fit(form(X), y, weights, groups)
    pair_weights = np.outer(weights, weights) * (y[:, None] > y) * (groups[:, None] == groups)
    margins = np.subtract.outer(*[model.predict(X)] * 2)
    pulls = pair_weights * expit(-margins)
    assert_allclose((pulls.sum(1) - pulls.sum(0)) @ X, model.coef_, atol=1e-8 * pair_weights.sum())
    expected = np.average((np.sign(margins) + 1) / 2, weights=pair_weights)
    assert model.score(X, y, weights, groups) == pytest.approx(expected)


def test_listed_pairs_are_a_logistic_regression_on_differences():
    X, _, _ = table()
    pairs = np.random.default_rng(0).integers(200, size=(300, 2))
    gaps = X[pairs[:, 0]] - X[pairs[:, 1]]
    expected = lm.LogisticRegression(C=0.5, fit_intercept=False)
    expected.fit(np.r_[gaps, -gaps], np.arange(600) < 300)
    assert_allclose(lm.PairwiseRanker().fit(X, pairs=pairs).coef_, expected.coef_[0], atol=1e-5)
    with pytest.raises(ValueError, match="from 0 to 199"):
        lm.PairwiseRanker().fit(X, pairs=pairs + 1000)
    with pytest.raises(ValueError, match="No row is preferred"):
        lm.PairwiseRanker().fit(X, np.ones(200))


@pytest.mark.parametrize("kind", [lm.OrdinalRegression, lm.PairwiseRanker])
def test_rows_in_perfect_order_are_named_when_there_is_no_penalty(kind):
    X, _, _ = table()
    with pytest.warns(ConvergenceWarning, match="separable"):
        kind(C=np.inf).fit(X, classes(X[:, 0], 3))


@each_form
@pytest.mark.parametrize(
    "model",
    [
        lm.PoissonRegressor(alpha=0),
        lm.HuberRegressor(alpha=0),
        lm.QuantileRegressor(alpha=0),
        lm.ChebyshevRegressor(),
        lm.OrdinalRegression(C=np.inf),
        lm.PairwiseRanker(C=np.inf),
    ],
    ids=str,
)
def test_unscaled_offset_and_collinear_columns_reach_the_optimum(form, model):
    X, y, _ = table()
    y = classes(y, 4) if isinstance(model, lm.OrdinalRegression) else np.exp(y / 3)
    answers = []
    for columns in X, awkward(X):
        model.fit(form(columns), y)
        answer = getattr(model, "predict_proba", model.predict)(columns)
        answers.append(answer - answer.mean() * isinstance(model, lm.PairwiseRanker))
    assert_allclose(*answers, atol=2e-3)


def test_huber_finds_the_shortest_exact_fit_of_wide_text():
    random = np.random.default_rng(0)
    X = random.poisson(4 / np.arange(1, 5001), (200, 5000)).astype(float)
    y = X @ random.normal(size=5000) + random.standard_t(2, 200)
    model = lm.HuberRegressor().fit(sparse.csr_array(X), y)
    assert_allclose(model.coef_, lm.LinearRegression().fit(X, y).coef_, atol=1e-3)


def test_huber_converges_on_square_text_that_is_too_large_for_a_hessian(monkeypatch):
    random = np.random.default_rng(0)
    X = sparse.csr_array(random.poisson(5 / np.arange(1, 151) ** 0.8, (150, 150)) / 6)
    y = X @ random.normal(size=150) + random.standard_t(3, 150)
    by_newton = lm.HuberRegressor().fit(X, y).predict(X)
    monkeypatch.setattr(objectives, "MOST_FACTORISED", 0)
    assert_allclose(lm.HuberRegressor().fit(X, y).predict(X), by_newton, atol=0.02)


@each_form
@pytest.mark.parametrize("outlier", [0, 1e9])
def test_huber_with_few_rows_for_each_column_is_least_absolute_deviations(form, outlier):
    X, y, _ = table(60, 45)
    y[0] += 100
    expected = lm.QuantileRegressor(alpha=0).fit(X, y)
    y[0] += outlier * np.sign(y[0] - expected.predict(X)[0])
    model = lm.HuberRegressor(alpha=0).fit(form(X), y)
    assert_allclose(model.coef_, expected.coef_, atol=1e-4)
    assert_array_equal(model.outliers_, abs(y - expected.predict(X)) > 1e-6)
    assert model.n_iter_ < (40 if outlier else 20)


@each_form
@pytest.mark.parametrize("shape", [(60, 20), (30, 70)], ids=str)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_huber_by_interior_points_is_huber_by_newton(monkeypatch, form, shape, fit_intercept):
    X, y, weights = table(*shape)
    model = lm.HuberRegressor(alpha=8, fit_intercept=fit_intercept, tol=1e-7, max_iter=500)
    coef, scale = model.fit(form(X), y, weights).coef_, model.scale_
    monkeypatch.setattr(huber, "_FEW_INLIERS", 0)
    monkeypatch.setattr(huber, "_MOST_SPANNED", 0)
    assert_allclose(coef, model.fit(X, y, weights).coef_, atol=1e-5)
    assert_allclose(scale, model.scale_, atol=1e-5)


def test_huber_without_a_penalty_fits_wide_data_exactly():
    X, y, _ = table(20, 60)
    assert_allclose(lm.HuberRegressor(alpha=0).fit(X, y).predict(X), y, atol=1e-6)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"y": [0, 1, 0, 1], "groups": [np.nan, np.nan, 1, 1]}, "groups has missing"),
        ({"y": [0, 1, 0, 1], "groups": [None, None, "a", "a"]}, "groups has missing"),
        ({"pairs": [(0, 1)], "sample_weight": [0, 0, 1, 1]}, "every row in pairs"),
    ],
)
def test_the_ranker_names_missing_groups_and_weightless_pairs(given, message):
    with pytest.raises(ValueError, match=message):
        lm.PairwiseRanker().fit(np.eye(4), **given)


def test_huber_by_interior_points_does_not_pass_over_a_nearly_collinear_column_in_silence():
    X, y, _ = table(60, 25)
    y += 3 * X[:, 1]
    X[:, 1] = X[:, 0] + 3e-8 * X[:, 1]
    with pytest.warns(ConvergenceWarning):
        lm.HuberRegressor(alpha=0, max_iter=20).fit(X, y)
