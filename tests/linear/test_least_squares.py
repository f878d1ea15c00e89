import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model as theirs
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold

from fastml.linear_model import LinearRegression, Ridge, RidgeClassifier, RidgeCV
from tests.linear.problems import awkward, classes, each_form, table, violation

each_shape = pytest.mark.parametrize(
    "shape", [(200, 6, 1.0), (20, 50, 0.5), (60, 600, 0.1)], ids=["tall", "wide", "wider"]
)


@each_form
@each_shape
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_least_squares_gives_the_shortest_minimiser(form, shape, fit_intercept):
    X, y, weights = table(*shape)
    X, Y = np.c_[X, 3 * X[:, 0]], np.c_[y, y**2]
    model = LinearRegression(fit_intercept=fit_intercept, tol=1e-12).fit(form(X), Y, weights)
    x_mean, y_mean = (np.average(a, 0, weights) * fit_intercept for a in (X, Y))
    roots = np.sqrt(weights)[:, None]
    coef, _, rank, singular = np.linalg.lstsq((X - x_mean) * roots, (Y - y_mean) * roots, 1e-10)
    assert_allclose(model.coef_, coef.T, atol=1e-8)
    assert_allclose(model.intercept_, y_mean - x_mean @ coef, atol=1e-8)
    if form is np.asarray:
        assert model.rank_ == rank
        assert_allclose(model.singular_, singular, atol=1e-6)


@each_form
@each_shape
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("kind", ["one", "per target", "per feature", "some free"])
def test_ridge_leaves_no_gradient(form, shape, positive, kind):
    X, y, weights = table(*shape)
    Y, ramp = np.c_[y, -y], np.arange(X.shape[1]) / 10
    alpha = {"one": 0.3, "per target": [0.1, 5], "per feature": ramp + 1, "some free": ramp}[kind]
    model = Ridge(alpha, tol=1e-10, positive=positive).fit(form(X), Y, weights)
    slopes = (model.predict(X) - Y) * weights[:, None]
    pull = np.reshape(alpha, (-1, 1) if kind == "per target" else (1, -1)) * model.coef_
    assert violation(slopes.T @ X + pull, model.coef_, positive=positive) < 1e-6
    assert_allclose(slopes.sum(axis=0), 0, atol=1e-6)
    assert not positive or model.coef_.min() == 0


@each_form
def test_unscaled_offset_and_collinear_columns_change_no_prediction(form):
    X, y, _ = table()
    model = LinearRegression().fit(form(awkward(X)), y)
    assert_allclose(model.predict(awkward(X)), LinearRegression().fit(X, y).predict(X), atol=1e-5)
    assert model.rank_ == 6


def test_small_columns_of_tall_float32_data_are_kept():
    scales = np.array([1e4, 1, 1e-3])
    X = (np.random.default_rng(0).normal(size=(50_000, 3)) * scales).astype(np.float32)
    model = LinearRegression().fit(X, (X @ (1 / scales) + 5).astype(np.float32))
    assert_allclose(np.append(model.coef_ * scales, model.intercept_), [1, 1, 1, 5], rtol=1e-5)


def test_a_sum_of_float32_columns_counts_as_collinear():
    X, y, _ = table()
    X = (X + 10).astype(np.float32)
    assert LinearRegression().fit(np.c_[X, X[:, 0] + X[:, 1]], y).rank_ == 6


def test_a_polynomial_too_hard_for_the_normal_equations_is_recovered():
    X = np.linspace(0, 1, 5000)[:, None] ** np.arange(1, 13)
    assert_allclose(LinearRegression().fit(X, X.sum(axis=1)).coef_, 1, rtol=1e-5)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_standard_errors_are_statsmodels(fit_intercept):
    api = pytest.importorskip("statsmodels.api")
    X, y, weights = table()
    X += 50
    summary = LinearRegression(fit_intercept=fit_intercept).fit(X, y, weights).summary()
    X, y = (a.repeat(weights.astype(int), axis=0) for a in (X, y))
    expected = api.OLS(y, api.add_constant(X, prepend=False) if fit_intercept else X).fit()
    assert_allclose(summary.standard_error, expected.bse)
    assert_allclose(summary.z_score, expected.tvalues)
    assert_allclose(summary.p_value, expected.pvalues, rtol=1e-6)


def test_the_summary_names_columns_and_marks_the_aliased():
    X, y, _ = table(n_columns=2)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "twice b": 2 * X[:, 1]})
    summary = pd.DataFrame(LinearRegression().fit(frame, y).summary()).set_index("name")
    assert summary.p_value.isna().to_dict() == {"a": 0, "b": 1, "twice b": 1, "intercept": 0}
    expected = LinearRegression().fit(X, y).summary().standard_error[[0, 2]]
    assert_allclose(summary.standard_error.dropna(), expected)
    with pytest.raises(ValueError, match="more rows than columns"):
        LinearRegression().fit(X[:3], y[:3]).summary()


@each_form
@each_shape
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alphas", [[0.1, 10], np.logspace(-1, 1, 5)], ids=["few", "many"])
def test_leave_one_out_errors_are_those_of_refitting(form, shape, fit_intercept, alphas):
    X, y, weights = table(*shape)
    model = RidgeCV(alphas, fit_intercept=fit_intercept, store_cv_results=True)
    model.fit(form(X), y, weights)
    for row in range(6):
        without = weights * (np.arange(len(y)) != row)
        refits = (Ridge(a, fit_intercept=fit_intercept).fit(X, y, without) for a in model.alphas)
        errors = [weights[row] * (refit.predict(X)[row] - y[row]) ** 2 for refit in refits]
        assert_allclose(model.cv_results_[row], errors, rtol=1e-6)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"cv": 3},
        {"scoring": "r2"},
        {"alpha_per_target": True},
        {"alpha_per_target": True, "scoring": "r2"},
        {"cv": 4, "scoring": "neg_mean_absolute_error"},
    ],
    ids=str,
)
def test_ridge_cv_chooses_as_scikit_learn_does(params):
    X, y, weights = table(40)
    data, alphas = (X, np.c_[y, np.sin(9 * y)], weights + 1), np.logspace(-1, 3, 9)
    ours, expected = (kind(alphas, **params).fit(*data) for kind in (RidgeCV, theirs.RidgeCV))
    for name in "alpha_", "best_score_", "coef_", "intercept_":
        assert_allclose(getattr(ours, name), getattr(expected, name), err_msg=name)


def test_groups_reach_the_splitter():
    X, y, _ = table()
    groups = np.arange(200) % 7
    expected = RidgeCV(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y).best_score_
    assert RidgeCV(cv=GroupKFold(3)).fit(X, y, groups=groups).best_score_ == expected


@pytest.mark.parametrize("labels", ["two", "three", "multilabel"])
def test_the_ridge_classifier_is_scikit_learns(labels):
    X, y, _ = table()
    y = {"two": y > 1, "three": classes(y**3, 3), "multilabel": 1 * (X[:, :3] > y[:, None])}[labels]
    kinds = RidgeClassifier, theirs.RidgeClassifier
    ours, expected = (kind(class_weight="balanced").fit(X, y) for kind in kinds)
    assert_allclose(ours.coef_, expected.coef_, strict=True)
    assert_array_equal(ours.predict(X), expected.predict(X))


def test_bad_penalties_and_short_solves_are_named():
    X, y, _ = table(60, 600, 0.1)
    for alpha, message in ([1, 2], "each of 600 features"), ([-1], "not negative"):
        with pytest.raises(ValueError, match=message):
            Ridge(alpha).fit(X, y)
    with pytest.raises(ValueError, match="alphas must be positive"):
        RidgeCV([0, 1]).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        Ridge(max_iter=1).fit(sparse.csr_array(np.tile(X, (7, 1))), np.tile(y, 7))


@pytest.mark.parametrize("n_rows", [60, 420], ids=["direct", "iterative"])
@pytest.mark.parametrize("alpha", [0, 0.3])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e-140, 1e-170), (1e140, 1e160)])
def test_wide_sparse_data_gets_the_dense_fit_in_any_units(n_rows, alpha, x_unit, y_unit):
    X, y, weights = table(n_rows, 1500, 0.05)
    X[:, ::2], Y = 0, np.c_[y, y**2]
    expected = theirs.Ridge(alpha + 1e-9).fit(X, Y, weights + 1)
    model = Ridge(alpha * x_unit**2, tol=1e-10)
    model.fit(sparse.csr_array(X * x_unit), Y * y_unit, weights + 1)
    assert model.solver_ == ("cholesky" if n_rows == 60 else "sparse_cg")
    assert_allclose(model.coef_ * x_unit / y_unit, expected.coef_, atol=1e-7)
    assert_allclose(model.intercept_ / y_unit, expected.intercept_, atol=1e-7)


def test_a_non_negative_fit_ends_when_it_is_exact():
    X = sparse.random_array((60, 3000), density=0.005, rng=0)
    y = np.random.default_rng(0).normal(size=60)
    assert_allclose(LinearRegression(positive=True).fit(X, y).predict(X), y, atol=1e-6)


def test_squares_that_overflow_are_named():
    X, y, _ = table()
    with pytest.raises(ValueError, match="overflow"):
        Ridge().fit(X * 1e200, y)


def wide_counts(scales):
    random = np.random.default_rng(0)
    counts = random.poisson(0.03, (150, 600)).astype(float)
    measures = random.normal(size=(150, len(scales)))
    y = counts @ random.normal(size=600) + measures.sum(axis=1)
    return np.column_stack([counts, measures * scales]), y


@pytest.mark.parametrize("scale", [1, 1e3, 1e6])
def test_a_large_column_does_not_hide_the_others_in_wide_sparse_data(scale):
    X, y = wide_counts([scale])
    shortest = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-15)[0]
    model = LinearRegression().fit(sparse.csr_array(X), y)
    assert_allclose(model.predict(X), y, atol=1e-3)
    assert_allclose(model.coef_, shortest, atol=1e-3)


def test_wide_sparse_data_is_fitted_whatever_the_scales_of_its_columns():
    X, y = wide_counts(np.logspace(-9, 12, 100))
    model = LinearRegression().fit(sparse.csr_array(X), y)
    assert_allclose(model.predict(X), y, atol=1e-3)


@pytest.mark.parametrize("model", [LinearRegression, Ridge])
@pytest.mark.parametrize(
    ("scale", "dtype"), [(1e5, np.float32), (1e8, np.float32), (1e9, float), (1e16, float)]
)
def test_a_large_column_does_not_hide_the_others_in_wide_dense_data(model, scale, dtype):
    (X, y), (mild, _) = wide_counts([scale, 3 * scale]), wide_counts([1e3, 3e3])
    X[0], mild[0] = X[1], mild[1]
    X = X.astype(dtype)
    assert_allclose(model().fit(X, y).predict(X), model().fit(mild, y).predict(mild), atol=1e-3)


def test_sparse_ridge_fits_what_a_dominant_column_leaves():
    X, y = wide_counts([1e5])
    y += X[:, -1]
    exact = Ridge().fit(X, y).predict(X)
    assert_allclose(Ridge().fit(sparse.csr_array(X), y).predict(X), exact, atol=0.05)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_columns", [30, 600])
@pytest.mark.parametrize("scale", [1e6, 1e9, 1e16])
def test_leaving_out_rows_is_not_upset_by_large_columns(form, n_columns, scale):
    def outcome(scale):
        X, y = wide_counts([scale, 3 * scale])
        X, weights = X[:, -n_columns:], 1 + np.arange(len(y)) % 3
        X[0] = X[1]
        model = RidgeCV(store_cv_results=True).fit(form(X), y, sample_weight=weights)
        return np.column_stack([model.predict(X), model.cv_results_**0.5])

    assert_allclose(outcome(scale), outcome(300), atol=1e-3)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_text_gets_the_shortest_fit_though_some_rows_contradict_others(fit_intercept):
    rng = np.random.default_rng(0)
    X = rng.poisson(rng.lognormal(1.5, 1, (420, 1)) / np.arange(1, 1501)).astype(float)
    X[:20], X[20] = X[30:50], 0
    Y, weights = rng.normal(size=(420, 2)), rng.integers(0, 4, 420)
    found, expected = (
        LinearRegression(fit_intercept=fit_intercept, tol=1e-9).fit(rows, Y, weights)
        for rows in (sparse.csr_array(X), X)
    )
    assert_allclose(found.coef_, expected.coef_, atol=1e-5)
    assert_allclose(found.intercept_, expected.intercept_, atol=1e-5)
