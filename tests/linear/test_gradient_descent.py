import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model as theirs
from sklearn.exceptions import ConvergenceWarning

from fastml import linear_model as lm
from fastml.linear_model import Perceptron, SGDClassifier, SGDRegressor
from tests.linear.problems import classes, each_form, table

IN_ORDER = {"shuffle": False, "tol": None, "max_iter": 3}


@each_form
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("SGDClassifier", {"alpha": 0.01}),
        ("SGDClassifier", {"loss": "log_loss", "alpha": 0.1, "class_weight": {0: 2}}),
        ("SGDClassifier", {"loss": "modified_huber", "alpha": 0.1}),
        ("SGDClassifier", {"loss": "squared_hinge", "learning_rate": "constant"}),
        ("SGDClassifier", {"learning_rate": "pa1", "penalty": None}),
        ("Perceptron", {}),
        ("SGDRegressor", {"fit_intercept": False}),
        ("SGDRegressor", {"penalty": "elasticnet", "alpha": 0.1, "power_t": 0.3}),
        ("SGDRegressor", {"loss": "huber", "average": 50, "fit_intercept": False}),
        ("SGDRegressor", {"loss": "squared_epsilon_insensitive", "eta0": 0.003, "average": True}),
        ("SGDRegressor", {"loss": "epsilon_insensitive", "learning_rate": "pa2", "penalty": None}),
    ],
    ids=str,
)
def test_rows_in_order_take_scikit_learns_steps(form, name, params):
    X, y, weights = table()
    y = y if name == "SGDRegressor" else classes(y, 3)
    ours, expected = (
        getattr(library, name)(**IN_ORDER, **params).fit(
            form(X), y, sample_weight=weights / 4 + 0.1
        )
        for library in (lm, theirs)
    )
    assert_allclose(ours.coef_, expected.coef_, atol=1e-6, strict=True)
    assert_allclose(ours.intercept_, expected.intercept_, atol=1e-6, strict=True)
    assert (ours.t_, ours.n_iter_) == (expected.t_, expected.n_iter_)
    if hasattr(expected, "predict_proba"):
        assert_allclose(ours.predict_proba(X), expected.predict_proba(X), atol=1e-6)


@each_form
def test_a_batch_steps_along_its_mean_gradient(form):
    X, y, _ = table(50, density=0.5)
    params = {"learning_rate": "constant", "alpha": 0.5, "fit_intercept": False, "average": True}
    model, iterates = (
        SGDRegressor(batch_size=16, **IN_ORDER, **params).fit(form(X), y),
        [np.zeros(6)],
    )
    for rows in 3 * np.split(np.arange(50), [16, 32, 48]):
        coef = iterates[-1]
        iterates.append(coef - 0.01 * ((X[rows] @ coef - y[rows]) @ X[rows] / len(rows) + coef / 2))
    assert_allclose(model.coef_, np.mean(iterates[1:], axis=0))


@each_form
def test_full_batches_backtrack_to_the_optimum(form):
    X, y, weights = table()
    full = {
        "batch_size": None,
        "tol": 1e-14,
        "penalty": "elasticnet",
        "l1_ratio": 0.5,
        "alpha": 0.1,
    }
    model = SGDRegressor(eta0=1e6, **full).fit(form(X), y, sample_weight=weights)
    assert_allclose(model.coef_, lm.ElasticNet(0.1).fit(X, y, weights).coef_, atol=1e-5)
    model = SGDClassifier("log_loss", **full).fit(form(X), y > 0)
    assert_allclose(
        model.coef_, lm.LogisticRegression(C=0.05, l1_ratio=0.5).fit(X, y > 0).coef_, atol=1e-5
    )


@pytest.mark.parametrize("average", [False, True, 130])
def test_partial_fits_add_up_to_a_fit(average):
    X, y, _ = table()
    y = np.array(["a", "b", "c"])[classes(y, 3)]
    whole, parts = (SGDClassifier(alpha=0.01, average=average, **IN_ORDER) for _ in range(2))
    for rows in 3 * np.split(np.arange(200), [1, 3, 100]):
        parts.partial_fit(X[rows], y[rows], classes=["c", "a", "b"])
    assert_allclose(parts.coef_, whole.fit(X, y).coef_, atol=1e-9)


def test_partial_fit_needs_all_the_classes():
    X, y, _ = table()
    with pytest.raises(ValueError, match="first call"):
        Perceptron().partial_fit(X, y > 0)
    model = Perceptron().partial_fit(X, classes(y, 2), [0, 1])
    coef = model.coef_.copy()
    with pytest.raises(ValueError, match=r"not in classes: \[2\]"):
        model.partial_fit(X, classes(y, 3))
    assert_array_equal(model.coef_, coef)


def test_rows_of_weight_zero_are_dropped():
    X, y, weights = table()
    kept, model = weights > 0, SGDRegressor(random_state=0)
    expected = model.fit(X[kept], y[kept]).coef_
    assert_array_equal(model.fit(X, y, sample_weight=kept).coef_, expected)


@pytest.mark.parametrize(
    "params", [{"early_stopping": True}, {"learning_rate": "adaptive"}, {"penalty": "l1"}], ids=str
)
def test_each_way_of_stopping_ends_near_the_optimum(params):
    X, y, _ = table(2000)
    best = lm.LinearRegression().fit(X, y).score(X, y)
    assert SGDRegressor(random_state=0, **params).fit(X, y).score(X, y) > best - 0.01
    best = lm.LogisticRegression().fit(X, y > 0).score(X, y > 0)
    model = SGDClassifier(alpha=0.01, random_state=0, **params)
    assert model.fit(X, y > 0).score(X, y > 0) > best - 0.02


@pytest.mark.parametrize("batch_size", [1, 10, None])
def test_the_perceptron_separates_what_can_be(batch_size):
    X, _, _ = table()
    y = X[:, 0] > 0
    X[:, 0] += 2 * y - 1
    assert Perceptron(batch_size=batch_size, tol=None, max_iter=100).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("change", [lambda x: x * 1e4, lambda x: x + 1e3, lambda x: x / 1e6])
@pytest.mark.parametrize("kind", [SGDRegressor, SGDClassifier, Perceptron])
def test_badly_scaled_columns_are_named(kind, change):
    X, y, _ = table(n_columns=2)
    frame = pd.DataFrame({"fine": X[:, 0], "odd": change(X[:, 1])})
    with pytest.warns(UserWarning, match=r"\['odd'\].*StandardScaler"):
        assert np.isfinite(kind(random_state=0).fit(frame, y > 0).coef_).all()


@pytest.mark.parametrize("learning_rate", ["constant", "invscaling"])
def test_a_diverging_step_size_is_an_error(learning_rate):
    X, y, _ = table()
    with pytest.raises(ValueError, match=r"diverged.*eta0"):
        SGDRegressor(learning_rate=learning_rate, eta0=5).fit(X, y)


def test_too_few_epochs_get_advice():
    X, y, _ = table()
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        SGDRegressor(max_iter=2).fit(X, y)


def test_parts_of_one_batch_each_follow_the_schedule():
    X, y, _ = table()
    params = {"batch_size": 20, "shuffle": False, "max_iter": 1, "tol": None}
    streamed = SGDRegressor(**params)
    for start in range(0, 200, 20):
        streamed.partial_fit(X[start : start + 20], y[start : start + 20])
    assert_allclose(streamed.coef_, SGDRegressor(**params).fit(X, y).coef_)


def test_early_stopping_scores_a_regression_on_signs_as_a_regression():
    X, y, _ = table()
    model = SGDRegressor(early_stopping=True, eta0=0.001, random_state=0)
    assert model.fit(X, np.sign(y)).n_iter_ == model.fit(X, 1.001 * np.sign(y)).n_iter_
