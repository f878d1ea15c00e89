import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastml._algorithms.latent.affine import affine_map, affine_map_in_parts
from fastml._algorithms.latent.products import product, project, row_products


def whole(*shape, dtype=np.float64, order="C"):
    """Small whole numbers keep every sum exact."""
    return np.random.default_rng(shape).integers(9, size=shape).astype(dtype, order)


@pytest.mark.parametrize(
    "shape",
    [
        (1001, 301, 19),
        (17, 9001, 35),
        (7, 301, 2003),
        (999, 301, 2),
        (99, 9001, 5),
        (2100, 300, 5),
        (9, 1030, 1101),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC"])
def test_products_equal_numpys(shape, dtype, orders):
    A = whole(*shape[:2], dtype=dtype, order=orders[0])
    B = whole(*shape[1:], dtype=dtype, order=orders[1])
    assert_array_equal(product(A, B), A @ B)
    assert_array_equal(product(A[::-1, 1:], B[:-1]), A[::-1, 1:] @ B[:-1])
    assert_array_equal(project(A, B.T, A[0], B[0]), (A - A[0]) @ B + B[0])


@pytest.mark.parametrize("shape", [(9001, 65, 2), (2001, 64, 6), (2001, 203, 11)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_thin_projections_equal_numpys_and_keep_nan_to_its_row(shape, dtype):
    A, B = whole(*shape[:2], dtype=dtype), whole(*shape[1:], dtype=dtype)
    A[[7, -1], 0] = np.nan
    assert_array_equal(project(A, B.T), A @ B)
    assert_array_equal(project(A, B.T, A[0], B[0]), (A - A[0]) @ B + B[0])


@pytest.mark.parametrize("dtypes", ["dd", "ff", "fd", "df"])
@pytest.mark.parametrize("order", "CF")
def test_projections_of_any_size_equal_numpys(dtypes, order):
    for n_rows, depth, width in itertools.product([5, 96, 1205], [1, 7, 40], [1, 2, 9, 71]):
        X, axes = (
            whole(n_rows, depth, dtype=dtypes[0], order=order),
            whole(width, depth, dtype=dtypes[1]),
        )
        assert_array_equal(project(X, axes), X @ axes.T, strict=True)
        assert_array_equal(project(X, axes, X[0], axes[:, 0]), (X - X[0]) @ axes.T + axes[:, 0])


@pytest.mark.parametrize(
    "shape", [(5, 3, 4), (100, 5, 40), (100, 64, 3), (40, 5000, 3), (70_000, 5, 9)]
)
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e308])
def test_a_checked_projection_refuses_any_result_that_is_not_finite(shape, value):
    axes = np.zeros((shape[2], shape[1]))
    axes[-1] = 2
    for row in 0, shape[0] // 2, -1:
        X = whole(*shape[:2])
        X[row, -1] = value
        with pytest.raises(ValueError, match="overflow"):
            project(X, axes, checks=True)


def test_a_checked_projection_refuses_sparse_rows_that_overflow_float32():
    X, axes = np.full((3, 4), 3e38, np.float32), np.ones((2, 4), np.float32)
    with pytest.raises(ValueError, match="overflow"):
        project(sparse.csr_array(X), axes, checks=True)


def test_a_checked_projection_refuses_shares_whose_sum_overflows():
    X = np.zeros((40, 5000))
    X[7, [0, -1]] = 1e308
    with pytest.raises(ValueError, match="overflow"):
        project(X, np.ones((2, 5000)), checks=True)


@pytest.mark.parametrize("order", "CF")
def test_an_affine_map_in_parts_equals_numpys(order):
    X, axes, out = whole(1500, 29, order=order), whole(50, 29), np.empty((1497, 50))
    affine_map_in_parts(X, axes, X[0], axes[:, 0], 7)(X[3:], out)
    assert_array_equal(out, (X[3:] - X[0]) @ axes.T + axes[:, 0])


def test_columns_that_clash_in_the_cache_are_projected_like_others():
    X, axes = whole(4096, 1025, order="F"), whole(3, 1025)
    assert_array_equal(project(X, axes, X[0], 2, checks=True), (X - X[0]) @ axes.T + 2)


def test_results_near_overflow_are_not_refused():
    X = np.full((100, 3), 1e308)
    assert_array_equal(project(X, np.eye(3), checks=True), X)


@pytest.mark.parametrize("shape", [(3, 5), (131, 700)])
def test_row_products_equal_numpys(shape):
    assert_array_equal(row_products(whole(*shape)), whole(*shape) @ whole(*shape).T)


@pytest.mark.parametrize("distance", [0, 1e6])
def test_a_projection_keeps_the_digits_of_distant_rows(distance):
    X, axes = whole(3000, 40, dtype=np.float32), whole(3, 40, dtype=np.float32)
    mean = np.full(40, 4 + distance, np.float32)
    assert_array_equal(project(X + np.float32(distance), axes, mean), (X - 4) @ axes.T)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtypes", ["dd", "ff", "fd"])
def test_an_affine_map_writes_its_own_rows_and_no_others(order, dtypes):
    for depth, width in itertools.product([1, 7, 70], [*range(1, 35), 71]):
        X, axes = (
            whole(205, depth, dtype=dtypes[0], order=order),
            whole(width, depth, dtype=dtypes[1]),
        )
        for origin, stop in itertools.product([None, X[0]], [4, 99, 204]):
            out, wanted = np.full((2, 205, width), -1, axes.dtype)
            wanted[3:stop] = (X[3:stop] - (0 if origin is None else origin)) @ axes.T + 2
            assert affine_map(X, axes, origin, 2)(X[3:stop], out[3:stop])
            assert_array_equal(out, wanted)


@pytest.mark.parametrize("n_rows", [1, 9, 900])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_projections_equal_numpys(n_rows, order, dtype):
    X = whole(n_rows, 300, dtype=dtype)
    X[X < 8] = 0
    for width in 1, 4, 7:
        axes = whole(width, 600, dtype=dtype, order=order)[:, :300]
        assert_array_equal(project(sparse.csr_array(X), axes, X[0], 2), (X - X[0]) @ axes.T + 2)


def test_a_mean_keeps_the_digits_that_the_rows_lack():
    X, axes = np.full((100, 4), 2**24, np.float32), np.eye(4, dtype=np.float32)
    assert_array_equal(project(X, axes, np.full(4, 2**24 + 0.5)), -0.5)


def test_factors_that_do_not_fit_never_reach_the_tile():
    with pytest.raises(ValueError, match="mismatch"):
        project(whole(3000, 40), whole(32, 50))
