import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model as theirs
from sklearn.exceptions import ConvergenceWarning

from fastml.linear_model import LogisticRegression, OrdinalRegression
from fastml.svm import LinearSVC
from tests.linear.problems import awkward, classes, each_form, table, violation

each_count = pytest.mark.parametrize("n_classes", [2, 3])


@each_form
@pytest.mark.parametrize("n_classes", [2, 3, 11])
@pytest.mark.parametrize("shape", [(200, 6, 1), (300, 60, 0.1), (80, 1200, 0.05)], ids=str)
@pytest.mark.parametrize(
    "params", [{}, {"l1_ratio": 1}, {"l1_ratio": 0.2}, {"fit_intercept": False}], ids=str
)
def test_the_gradient_vanishes(form, n_classes, shape, params):
    X, y, weights = table(*shape)
    y, weights = classes(y, n_classes), weights + (np.arange(len(y)) % 2)
    model = LogisticRegression(C=2, tol=1e-8, **params).fit(form(X), y, weights)
    slopes = 2 * weights[:, None] * (model.predict_proba(X) - np.eye(n_classes)[y])
    slopes = slopes[:, -len(model.coef_) :]
    gradient = slopes.T @ X + (1 - model.l1_ratio) * model.coef_
    assert violation(gradient, model.coef_, model.l1_ratio) < 1e-4
    assert abs(slopes.sum(axis=0)).max() < 1e-4 or not model.fit_intercept


@each_form
@each_count
@pytest.mark.parametrize(
    "params", [{"penalty": None}, {"C": 1e30}, {"C": 1e15, "l1_ratio": 1}], ids=str
)
def test_unscaled_offset_and_collinear_columns_reach_the_optimum(form, n_classes, params):
    X, y, _ = table()
    y = classes(y, n_classes)
    expected = LogisticRegression(None).fit(X, y).predict_proba(X)
    model = LogisticRegression(**params).fit(form(awkward(X)), y)
    assert_allclose(model.predict_proba(awkward(X)), expected, atol=1e-3)


@each_count
def test_the_model_is_scikit_learns(n_classes):
    X, y, weights = table()
    y = np.array(["a", "b", "c"])[classes(y, n_classes)]
    ours = LogisticRegression(class_weight="balanced").fit(X, y, weights)
    expected = theirs.LogisticRegression(class_weight="balanced", tol=1e-10).fit(X, y, weights)
    for name in "coef_", "intercept_":
        assert_allclose(getattr(ours, name), getattr(expected, name), atol=1e-5, strict=True)
    assert_allclose(ours.predict_log_proba(X), expected.predict_log_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"penalty": "l1"}, {"l1_ratio": 1}),
        ({"penalty": "l2", "l1_ratio": None}, {}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"l1_ratio": 0.3}),
        ({"penalty": None}, {"C": np.inf}),
    ],
)
def test_both_spellings_of_a_penalty_agree(old, new):
    X, y, _ = table()
    assert_array_equal(*(LogisticRegression(**params).fit(X, y > 0).coef_ for params in (old, new)))


def test_spellings_that_disagree_are_pointed_out():
    X, y, _ = table()
    for params in {"penalty": "l2", "l1_ratio": 0.5}, {"penalty": None, "C": 3}:
        with pytest.warns(UserWarning, match="overrides"):
            LogisticRegression(**params).fit(X, y > 0)


@each_count
def test_standard_errors_are_statsmodels(n_classes):
    api = pytest.importorskip("statsmodels.api")
    X, y, weights = table()
    X, y = X + 40 * np.eye(6)[1], classes(y, n_classes)
    summary = LogisticRegression(None).fit(X, y, weights).summary()
    X, y = (a.repeat(weights.astype(int), axis=0) for a in (X, y))
    kind = api.Logit if n_classes == 2 else api.MNLogit
    expected = kind(y, api.add_constant(X, prepend=False)).fit(disp=False)
    assert_allclose(summary.estimate, expected.params.T, rtol=1e-5)
    assert_allclose(summary.standard_error, expected.bse.T, rtol=1e-5)
    assert_allclose(summary.z_score, expected.tvalues.T, rtol=1e-5)
    assert_allclose(summary.p_value, expected.pvalues.T, rtol=1e-3)


def test_a_penalised_fit_has_no_standard_errors():
    X, y, _ = table()
    with pytest.raises(ValueError, match="penalty=None"):
        LogisticRegression().fit(X, y > 0).summary()


@each_count
@pytest.mark.parametrize("extent", ["whole", "part"])
def test_separable_classes_are_named(n_classes, extent):
    X, y, _ = table()
    y = classes(X[:, 0] if extent == "whole" else y, n_classes)
    if extent == "part":
        X[:, 0] = (y == 1) & (np.arange(200) < 30)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = LogisticRegression(None).fit(X, y)
    assert np.isfinite(model.predict_log_proba(X)).all()


@each_count
def test_a_warm_start_has_nothing_left_to_do_and_a_short_fit_warns(n_classes):
    X, y, _ = table()
    X, y = X + 1000, classes(y, n_classes)
    assert LogisticRegression(warm_start=True).fit(X, y).fit(X, y).n_iter_ == 1
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        LogisticRegression(max_iter=1).fit(X, y)


@each_form
@pytest.mark.parametrize("size", [1e6, 999_999_999, 1e20])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (LogisticRegression(), 2),
        (LogisticRegression(C=np.inf), 2),
        (LogisticRegression(l1_ratio=1), 2),
        (LogisticRegression(), 3),
        (OrdinalRegression(), 3),
        (LinearSVC(), 2),
        (LinearSVC("l1"), 2),
    ],
    ids=str,
)
def test_a_spike_counts_only_on_the_wrong_side_of_its_class(form, size, model, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = classes(X.sum(axis=1) + rng.normal(size=200), n_classes)
    X[:, 2] *= 1e5
    y[:2] = n_classes - 1
    expected = model.fit(X[1:], y[1:]).coef_
    X[0, 0] = size
    assert_allclose(model.fit(form(X), y).coef_, expected, rtol=1e-3, atol=1e-8)
    X[1, 1] = -1e6  # which only a coefficient of about zero can keep from a vast loss
    coef = np.atleast_2d(model.fit(form(X), y).coef_)[-1]
    assert coef[0] > 0.2
    assert abs(coef[1]) < 1e-4
