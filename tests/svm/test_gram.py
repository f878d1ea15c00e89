"""Kernel evaluation, against the definitions."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from fastml._algorithms.gram import Groups, Kernel, gram
from fastml._algorithms.gram.sparse import SparseGram
from tests.reference.kernel_functions import kernel_matrix

KERNELS = [
    Kernel("linear"),
    Kernel("rbf", 0.3),
    Kernel("poly", 0.2, 5, 1.0),
    Kernel("poly", 0.2, 0),
    Kernel("sigmoid", 0.1, coef0=-0.5),
]
each_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def holey(rng, n_rows, n_features):
    return rng.normal(size=(n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.5)


@each_form
@given(st.sampled_from(KERNELS), st.integers(1, 140), st.integers(1, 140), st.integers(1, 9))
def test_matrix_and_product_match_the_definition(form, kernel, n_rows, n_columns, n_features):
    rng = np.random.default_rng([n_rows, n_columns])
    X, Y = holey(rng, n_rows, n_features), holey(rng, n_columns, n_features)
    expected, found = kernel_matrix(X, Y, *kernel[:4]), gram(kernel, form(X), form(Y))
    assert_allclose(found.matrix(), expected, rtol=1e-12, atol=1e-12)

    rows, columns = rng.integers(n_rows, size=70), rng.integers(n_columns, size=45)
    for coefficients in rng.normal(size=45), rng.normal(size=(3, 45)):
        product = coefficients @ expected[np.ix_(rows, columns)].T
        assert_allclose(found.product(coefficients, rows, columns), product, atol=1e-9)


@each_form
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_float32_stays_within_its_bound(form, kernel):
    rng = np.random.default_rng(0)
    X = holey(rng, 200, 12) * rng.uniform(0.1, 2, (200, 1))
    found, expected = gram(kernel, form(X)), kernel_matrix(X, X, *kernel[:4])
    bounds = np.add.outer(*found.single_errors())
    assert (abs(found.matrix(np.float32) - expected) <= bounds).all()
    weights = rng.random(200)
    errors = found.product(weights, dtype=np.float32) - expected @ weights
    assert (abs(errors) <= bounds @ weights).all()
    assert_allclose(found.diagonal(), expected.diagonal(), rtol=1e-12)


@pytest.mark.parametrize("name", ["rbf", "precomputed"])
def test_groups_add_to_their_own_outputs(name):
    rng = np.random.default_rng(1)
    X, coefficients = rng.normal(size=(50, 3)), rng.normal(size=(2, 50))
    K = kernel_matrix(X, X, "rbf")
    groups = Groups(np.array([0, 40, 40, 50]), np.array([[0, 1], [0, 2], [1, 2]]))
    head, tail = coefficients[:, :40] @ K[:40], coefficients[:, 40:] @ K[40:]
    found = gram(Kernel(name), X if name == "rbf" else K).product(coefficients, groups=groups)
    assert_allclose(found, [head[0], head[1] + tail[0], tail[1]], atol=1e-12)


@each_form
def test_rbf_keeps_its_digits_far_from_the_origin(form):
    X = holey(np.random.default_rng(2), 80, 3) + np.array([1.7e9, 0, -5e6])
    assert_allclose(gram(Kernel("rbf"), form(X)).matrix(), kernel_matrix(X, X, "rbf"), atol=1e-12)


@each_form
def test_rbf_keeps_its_digits_in_clusters_far_apart(form):
    rng = np.random.default_rng(3)
    X = holey(rng, 80, 4) + 1e8 * rng.integers(3, size=(80, 1)) * [0, 1, 0, 0]
    expected, weights = kernel_matrix(X, X, "rbf"), rng.normal(size=80)
    found = gram(Kernel("rbf"), form(X))
    assert_allclose(found.matrix(), expected, atol=1e-12)
    assert_allclose(found.product(weights), expected @ weights, atol=1e-12)
    for row in range(8):
        found = gram(Kernel("rbf"), form(X[[row]]), form(X))
        assert_allclose(found.matrix(), expected[[row]], atol=1e-12)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_a_few_rows_may_meet_rows_of_either_form(kernel):
    X = holey(np.random.default_rng(5), 30, 4)
    X[1] = 0
    for form, other in itertools.product([np.asarray, sparse.csr_array], repeat=2):
        found = gram(kernel, form(X[:3]), other(X)).matrix()
        assert_allclose(found, kernel_matrix(X[:3], X, *kernel[:4]), atol=1e-12)


def test_one_hot_columns_take_the_sparse_route_to_the_same_values():
    rng = np.random.default_rng(4)
    X = np.c_[np.eye(30)[rng.integers(30, size=2000)], rng.normal(size=2000)]
    found, weights = gram(Kernel("rbf", 0.5), X), rng.normal(size=2000)
    assert isinstance(found, SparseGram)
    expected = kernel_matrix(X[:50], X, "rbf", 0.5) @ weights
    assert_allclose(found.product(weights, np.arange(50)), expected, atol=1e-10)


def test_a_matrix_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="2,000,000 x 2,000,000 kernel matrix needs"):
        gram(Kernel("rbf"), np.ones((2_000_000, 1))).matrix()
