import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from fastml.cluster import KernelKMeans
from fastml.kernel_methods import (
    KernelLogisticRegression,
    KernelNeighborsClassifier,
    KernelPerceptron,
)
from fastml.svm import SVC
from tests.reference.kernel_functions import kernel_matrix

SHAPE = {"gamma": 0.5, "degree": 2, "coef0": 1.0}
NAMES = ["linear", "poly", "rbf"]
each_kernel = pytest.mark.parametrize("name", NAMES)
each_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def overlapping(n_rows, n_classes, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_classes
    return rng.normal(size=(n_rows, 3)) + 2 * np.eye(3)[y], y


@given(st.sampled_from(NAMES), st.integers(12, 150), st.integers(1, 6))
def test_kmeans_ends_with_each_row_at_its_nearest_mean(name, n_rows, k):
    X, weights = overlapping(n_rows, 3, seed=n_rows)[0], np.arange(n_rows) % 4
    model = KernelKMeans(k, kernel=name, random_state=0, **SHAPE).fit(X, sample_weight=weights)
    K, shares = kernel_matrix(X, X, name, **SHAPE), np.eye(k)[model.labels_] * weights[:, None]
    shares /= shares.sum(axis=0)
    squares = K.diagonal()[:, None] - 2 * K @ shares + (shares.T @ K @ shares).diagonal()
    assert_array_equal(model.labels_, squares.argmin(axis=1))
    assert_array_equal(model.predict(X), model.labels_)
    assert_allclose(model.inertia_, weights @ squares.min(axis=1))


def test_kmeans_separates_rings():
    X, ring = make_circles(300, factor=0.2, noise=0.04, random_state=0)
    assert adjusted_rand_score(KernelKMeans(2, gamma=4, random_state=0).fit_predict(X), ring) == 1


def test_kmeans_warns_of_too_few_rows_or_iterations():
    with pytest.warns(ConvergenceWarning, match="Only 2 of 3 clusters"):
        KernelKMeans(3).fit([[0], [0], [1], [1]])
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        KernelKMeans(max_iter=1, random_state=0).fit(overlapping(300, 3)[0])


def naive_perceptron(K, signs, n_epochs):
    """Return the last coefficients, and their mean after each visit."""
    coefficients, total = np.zeros((2, len(K)))
    for row in list(range(len(K))) * n_epochs:
        if signs[row] * (K[row] @ coefficients) <= 0:
            coefficients[row] += signs[row]
        total += coefficients
    return coefficients, total / (len(K) * n_epochs)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@each_kernel
@pytest.mark.parametrize(("n_classes", "average", "bias"), [(2, 0, 1), (3, 1, 1), (3, 0, 0)])
def test_the_perceptron_is_the_one_that_visits_rows_in_turn(name, n_classes, average, bias):
    X, y = overlapping(600, n_classes)
    options = {"average": bool(average), "fit_intercept": bool(bias), **SHAPE}
    model = KernelPerceptron(kernel=name, max_iter=3, shuffle=False, **options).fit(X, y)
    K, owners = kernel_matrix(X, X, name, **SHAPE) + bias, range(3) if n_classes == 3 else [1]
    expected = [K @ naive_perceptron(K, np.where(y == c, 1, -1), 3)[average] for c in owners]
    assert_allclose(model.decision_function(X), np.squeeze(expected).T, atol=1e-9)


def test_the_perceptron_stops_when_all_rows_are_right_and_warns_otherwise():
    X, ring = make_circles(300, factor=0.5, noise=0.04, random_state=0)
    model = KernelPerceptron(random_state=0).fit(X, ring)
    assert model.score(X, ring) == 1
    assert model.n_iter_ < 10
    with pytest.warns(ConvergenceWarning, match="average=True"):
        KernelPerceptron(kernel="linear").fit(X, ring)


@each_form
@each_kernel
@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_regression_has_no_gradient_left(form, name, n_classes):
    (X, y), weights = overlapping(300, n_classes), np.arange(300) % 5
    model = KernelLogisticRegression(C=3, kernel=name, tol=1e-9, **SHAPE).fit(form(X), y, weights)
    errors = weights[:, None] * (np.eye(n_classes)[y] - model.predict_proba(form(X)))
    errors = errors[:, 1:] if n_classes == 2 else errors
    # At the optimum, the function is C times the sum of the rows' errors in the feature space.
    queries = overlapping(50, 3, seed=1)[0]
    expected = 3 * kernel_matrix(queries, X, name, **SHAPE) @ errors + model.intercept_
    assert_allclose(model.decision_function(queries), expected.squeeze(), atol=1e-4)
    assert_allclose(errors.sum(axis=0), 0, atol=1e-5)
    assert model.support_.size == {"linear": 3, "poly": 10, "rbf": 300}[name]


def test_logistic_regression_refuses_a_kernel_without_a_feature_space():
    with pytest.raises(ValueError, match="not positive semi-definite"):
        KernelLogisticRegression(kernel="sigmoid").fit(*overlapping(100, 2))


@each_form
@pytest.mark.parametrize("name", [*NAMES, "callable"])
def test_neighbours_are_the_nearest_in_the_feature_space(form, name):
    (X, y), queries = overlapping(600, 3), overlapping(40, 3, seed=1)[0]

    def kernel(A, B):
        return kernel_matrix(A, B, "poly" if name == "callable" else name, **SHAPE)

    squares = kernel(queries, queries).diagonal()[:, None] + kernel(X, X).diagonal()
    distances = np.sqrt(squares - 2 * kernel(queries, X))
    rows = distances.argsort(axis=1)[:, :4]
    distances = np.take_along_axis(distances, rows, axis=1)
    chosen = kernel if name == "callable" else name
    model = KernelNeighborsClassifier(4, weights="distance", kernel=chosen, **SHAPE).fit(form(X), y)
    assert_allclose(model.kneighbors(form(queries)), (distances, rows), rtol=1e-9)
    votes = (np.eye(3)[y[rows]] / distances[..., None]).sum(axis=1)
    assert_allclose(model.predict_proba(form(queries)), votes / votes.sum(axis=1, keepdims=True))
    assert_array_equal(model.predict(form(X[:30])), y[:30])


@pytest.mark.parametrize(
    "model",
    [
        KernelKMeans(3, random_state=0),
        KernelPerceptron(average=True, max_iter=3, random_state=0),
        KernelLogisticRegression(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_precomputed_or_far_off_linear_kernel_gives_the_same_labels(model):
    X, y = overlapping(120, 3)
    K = kernel_matrix(X, X, "rbf", 0.5)
    expected = model.set_params(kernel="rbf", gamma=0.5).fit(X, y).predict(X)
    assert_array_equal(model.set_params(kernel="precomputed").fit(K, y).predict(K), expected)
    model.set_params(kernel="linear")
    expected = model.fit(X + 1e3, y).predict(X + 1e3)
    assert_array_equal(model.fit(X + 1e9, y).predict(X + 1e9), expected)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("scale", [1e-60, 1e-170])
def test_linear_clusters_are_the_same_at_tiny_scales(form, scale):
    X = overlapping(120, 3)[0] + 1e6
    model = KernelKMeans(3, kernel="linear", random_state=0)
    labels, inertia = model.fit_predict(X), model.inertia_
    stored = pickle.loads(pickle.dumps(model.fit(form(X * scale))))
    assert_array_equal(stored.predict(form(X * scale)), labels)
    assert_allclose(model.inertia_, inertia * scale**2)


def test_logistic_regression_on_rows_of_zeros_gives_the_class_shares():
    model = KernelLogisticRegression(kernel="linear").fit(np.zeros((4, 2)), [0, 1, 1, 1])
    assert_allclose(model.predict_proba([[1, 2]]), [[0.25, 0.75]], atol=1e-4)


def test_logistic_regression_warns_of_columns_that_rounding_hides():
    X = np.random.default_rng(0).normal(size=(50, 2)) * [1, 1e8]
    with pytest.warns(UserWarning, match="StandardScaler"):
        KernelLogisticRegression(kernel="poly", degree=1, gamma=1).fit(X, X[:, 0] > 0)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_linear_logistic_regression_keeps_small_columns_beside_a_timestamp(form, n_classes):
    Z = np.random.default_rng(0).normal(size=(200, 4))
    y = Z.sum(axis=1).argsort().argsort() * n_classes // 200
    X, mild = Z[:, :3] * [3e7, 1, 1] + [1.7e9, 0, 0], Z[:, :3] * [1e3, 1, 1]
    model = KernelLogisticRegression(kernel="linear", tol=1e-8)
    found, expected = (
        model.fit(form(X), y).predict_proba(form(X)),
        model.fit(mild, y).predict_proba(mild),
    )
    assert_allclose(found, expected, atol=1e-5)
    expansion = mild @ (model.dual_coef_ @ model.support_vectors_).T + model.intercept_
    assert_allclose(expansion.squeeze(), model.decision_function(mild), atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("kind", [SVC, KernelLogisticRegression, KernelNeighborsClassifier])
def test_a_scaled_gamma_serves_rows_whose_squares_underflow(kind, kernel, form):
    X = np.random.default_rng(0).normal(size=(60, 3))
    model = kind(kernel=kernel)
    model.set_params(**{"tol": 1e-9} if hasattr(model, "tol") else {"weights": "distance"})

    def answers(rows):
        stored = pickle.loads(pickle.dumps(model.fit(rows[:40], X[:40, 0] > 0)))
        return (stored.decision_function if kind is SVC else stored.predict_proba)(rows[40:])

    assert_allclose(answers(form(X * 1e-170)), answers(X), atol=1e-6)
