import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastml._algorithms.linear.design import Design, centred_design
from fastml._algorithms.linear.moments import merge_moments, moments
from tests.linear.problems import each_form, table


def assert_moments(found, columns, weights):
    mean = np.average(columns, axis=0, weights=weights)
    assert found.weight == pytest.approx(weights.sum())
    assert_allclose(found.mean, mean, atol=1e-12)
    assert_allclose(found.scatter, (columns - mean).T * weights @ (columns - mean), atol=1e-9)


@each_form
@given(st.integers(5, 150), st.sampled_from([1, 7, 8, 15, 70, 330]), st.sampled_from([0.05, 1]))
def test_moments_follow_their_definition(form, n_rows, n_columns, density):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < density)
    targets, weights = rng.normal(size=(n_rows, 2)), np.arange(n_rows) % 3.0
    assert_moments(moments(form(X), weights, targets), np.c_[X, targets], weights)


@each_form
def test_distant_columns_keep_their_digits_and_constant_ones_have_no_scatter(form):
    X, _, weights = table(20_000, 4)
    X = np.round(X * 1024) / 1024 * [1, 1, 0, 1]
    far = moments(form(X + np.array([1.7e9, 0, 0.1, -1e12])), weights)
    assert_allclose(far.scatter, moments(X, weights).scatter, atol=1e-7)
    assert not far.scatter[2].any()


def test_merged_moments_are_those_of_all_the_rows():
    X, _, weights = table()
    parts = [moments(X[rows], weights[rows]) for rows in np.split(np.arange(200), [10, 150])]
    assert_moments(merge_moments(parts), X, weights)


@each_form
@pytest.mark.parametrize("width", [(), (1,), (11,)])
@pytest.mark.parametrize("n_columns", [45, 67])
def test_a_design_multiplies_as_its_shifted_matrix_does(form, width, n_columns):
    X, _, weights = table(3001, n_columns, density=0.1)
    X[:, 3] += 100
    design, rng = centred_design(form(X), weights), np.random.default_rng(0)
    assert_array_equal(np.flatnonzero(design.origin), [3])
    columns = np.array([1, 3, 44])
    for found, kept in (design, ...), (design.compressed(), ...), (design.take(columns), columns):
        matrix = (X - design.origin)[:, kept]
        coef, factors = (rng.normal(size=(n, *width)) for n in matrix.shape[::-1])
        assert_allclose(found.times(coef), matrix @ coef, atol=1e-10)
        assert_allclose(found.transposed_times(factors), matrix.T @ factors, atol=1e-10)
    assert design.compressed().is_sparse


def test_a_table_that_only_looks_sparse_stays_dense():
    X = np.ones((3200, 40))
    X[::100] = 0
    assert not Design(X).compressed().is_sparse
