import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, log_expit, log_softmax

from fastml.linear_model import (
    LinearRegression,
    LogisticRegression,
    OrdinalRegression,
    SGDClassifier,
)


def unsorted(X):
    """Return X as a CSR matrix that holds each value in two halves, in falling order."""
    n, d = X.shape
    columns = np.tile(np.arange(2 * d)[::-1] % d, n)
    return sparse.csr_array(
        (np.hstack([X, X])[:, ::-1].ravel() / 2, columns, 2 * d * np.arange(n + 1))
    )


def with_coefficients(model, n_columns, n_classes):
    random, n_scores = np.random.default_rng(0), 1 if n_classes == 2 else n_classes
    model.coef_ = random.normal(size=(n_scores, n_columns))
    model.intercept_, model.classes_ = random.normal(size=n_scores), np.arange(n_classes)
    model.n_features_in_ = n_columns
    return model


@pytest.mark.parametrize("form", [np.asarray, np.float32, pd.DataFrame, unsorted])
@pytest.mark.parametrize("shape", [(1, 5), (2003, 5), (650, 230)])
@pytest.mark.parametrize("n_classes", [2, 3, 40])
def test_scores_classes_and_probabilities_follow_their_definitions(form, shape, n_classes):
    X = np.random.default_rng(1).normal(size=shape).astype(np.float32).astype(float)
    X[::7] *= 512  # far enough out for probabilities to underflow
    joint = with_coefficients(LogisticRegression(), shape[1], n_classes)
    apart = with_coefficients(SGDClassifier("log_loss"), shape[1], n_classes)
    scores, rows = X @ joint.coef_.T + joint.intercept_, form(X)
    assert_allclose(joint.decision_function(rows).reshape(scores.shape), scores, atol=1e-9)

    if n_classes == 2:
        logs = [log_expit(np.c_[-scores, scores])] * 2
    else:
        logs = log_softmax(scores, axis=1), log_softmax(log_expit(scores), axis=1)
    assert_array_equal(joint.predict(rows), logs[0].argmax(axis=1))
    for model, expected in zip((joint, apart), logs, strict=True):
        assert_allclose(model.predict_log_proba(rows), expected, atol=1e-9)
        assert_allclose(model.predict_proba(rows), np.exp(expected), atol=1e-300)


@pytest.mark.parametrize("n_stored", [0, 3])
def test_a_short_sparse_row_meets_only_its_own_coefficients(n_stored):
    model, X = with_coefficients(LogisticRegression(), 100, 3), np.zeros((2, 100))
    X[1, 50 : 50 + n_stored] = 2
    expected = X @ model.coef_.T + model.intercept_
    assert_allclose(model.decision_function(sparse.csr_array(X)), expected)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [2, 50_000])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_value_that_is_not_finite_is_named_even_if_its_coefficient_is_zero(
    form, n_rows, n_classes
):
    model, X = with_coefficients(LogisticRegression(), 4, n_classes), np.ones((n_rows, 4))
    model.coef_[:, 3] = 0
    for X[-1, 3], message in (np.nan, "NaN"), (np.inf, "infinity"):
        with pytest.raises(ValueError, match=message):
            model.predict(form(X))


def test_a_score_that_overflows_is_named():
    with pytest.raises(ValueError, match="overflows"):
        LinearRegression().fit([[0], [1]], [0, 10]).predict([[1e308]])


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [2, 2001])
def test_an_overflow_is_named_whichever_class_it_strikes(form, n_rows):
    model, X = with_coefficients(LogisticRegression(), 4, 3), np.ones((n_rows, 4))
    model.coef_[2, 0], X[-1, 0] = 1e200, 1e200
    with pytest.raises(ValueError, match="overflows"):
        model.predict_proba(form(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_score_is_exact_for_rows_of_every_length_and_number(dtype):
    for n_columns in range(1, 35):
        model = with_coefficients(LogisticRegression(), n_columns, 2)
        model.coef_, model.intercept_ = np.arange(n_columns)[None] - 3.0, np.array([0.5])
        X = np.random.default_rng(0).integers(9, size=(4100 + n_columns, n_columns)).astype(dtype)
        assert_array_equal(model.decision_function(X), X @ model.coef_[0] + 0.5)


@pytest.mark.parametrize("n_rows", [1, 4000, 30_000])
def test_grades_take_the_differences_of_sigmoids_in_the_order_of_the_classes(n_rows):
    model = OrdinalRegression(order=[2, 0, 4, 1, 3]).fit(np.c_[:10.0], [2, 0, 4, 1, 3] * 2)
    X = np.linspace(-40, 40, n_rows)[:, None]
    below = expit(np.r_[-np.inf, model.thresholds_, np.inf] - X * model.coef_)
    assert_allclose(model.predict_proba(X)[:, model.order_], np.diff(below), atol=1e-15)
    assert_array_equal(model.predict(X), model.order_[np.diff(below).argmax(axis=1)])
