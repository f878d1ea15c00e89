"""Every accelerated path follows the iterations of plain Lloyd's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml._algorithms.kmeans import lloyd as driver
from fastml._algorithms.kmeans.rows import Rows, totals_of
from fastml._algorithms.kmeans.search import ElkanSearch, ScreenSearch, SparseSearch, nearest
from tests.reference import kmeans as naive


class LargeSearch(ScreenSearch):
    """Acts as on large data: a call for each step, and the distances between the centres."""

    def __init__(self, rows, centers):
        super().__init__(rows, centers)
        self.is_small, self._is_local = False, True


SEARCHES = [ScreenSearch, LargeSearch, ElkanSearch, SparseSearch]
each_search = pytest.mark.parametrize("search", SEARCHES)
each_dense_search = pytest.mark.parametrize("search", SEARCHES[:3])
each_float = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def blobs(n_rows, n_features, seed=0):
    rng = np.random.default_rng(seed)
    centers = 1.5 * rng.normal(size=(12, n_features))
    return rng.normal(size=(n_rows, n_features)) + centers[rng.integers(12, size=n_rows)]


def assert_follows_lloyd(search, X, start, weights=None, steps=(1, 2, 5, 40), spherical=False):
    weights = np.ones(len(X)) if weights is None else weights
    rows = Rows(sparse.csr_array(X) if search is SparseSearch else X)
    for max_iter in steps:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(driver, "new_search", search)
            run = driver.lloyd(rows, weights, start, max_iter=max_iter, tol=0, spherical=spherical)
        centers, labels, n_iter = naive.lloyd(X, weights, start, max_iter, spherical)
        assert_array_equal(run.labels, labels)
        assert run.n_iter == n_iter
        eps = np.finfo(X.dtype).eps
        assert_allclose(run.centers, centers, rtol=4 * eps, atol=4 * eps * np.median(abs(X)))
        costs = naive.squared_distances(X, run.centers).min(axis=1)
        assert run.inertia == pytest.approx(
            weights @ costs, rel=1e-9, abs=1e-12 * X.var(dtype="f8")
        )


@each_search
@each_float
@pytest.mark.parametrize("shape", [(5000, 2, 21), (700, 33, 70), (300, 100, 5), (90, 16, 1)])
def test_the_iterations_are_lloyds(search, dtype, shape):
    n_rows, n_features, n_clusters = shape
    X = blobs(n_rows, n_features).astype(dtype)
    weights = np.random.default_rng(1).choice([0, 0.3, 1, 7], n_rows)
    assert_follows_lloyd(search, X, X[:n_clusters], weights, steps=(2, 25))


@each_search
@given(st.integers(1, 150), st.integers(1, 40), st.integers(1, 20), st.integers(0, 1000))
def test_any_shape_is_lloyds(search, n_rows, n_features, n_clusters, seed):
    X = blobs(n_rows + n_clusters, n_features, seed)
    assert_follows_lloyd(search, X, X[:n_clusters], steps=[10])


@each_search
def test_spherical_iterations_are_lloyds(search):
    X = blobs(400, 20)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    assert_follows_lloyd(search, X, X[:9], spherical=True)


@each_search
def test_empty_clusters_take_the_farthest_rows(search):
    X = blobs(300, 5)
    assert_follows_lloyd(search, X, np.vstack([X[:3], X[:2], X[:2] + 1000]))


@each_search
def test_columns_far_from_zero_keep_their_digits(search):
    X = blobs(400, 4) + np.array([1e9, 0, -1e7, 0])
    assert_follows_lloyd(search, X, X[:9])


@each_dense_search
@each_float
@pytest.mark.parametrize("scale", [1e-30, 1e-21, 1e-15, 1e15, 3e18, 1e30])
def test_scales_beyond_the_screens_range_are_exact(search, dtype, scale):
    X = (blobs(150, 35) * scale).astype(dtype)
    assert_follows_lloyd(search, X, X[:7], steps=[20])


@each_dense_search
@pytest.mark.parametrize("n_features", [3, 40])
def test_structure_finer_than_float32_is_found(search, n_features):
    X = blobs(600, n_features)
    X[::2] += 1e9
    X[-1] = 1e25
    assert_follows_lloyd(search, X, X[:10])


@each_search
@each_float
@pytest.mark.parametrize("n_features", [3, 40])
def test_ties_go_to_the_first_centre(search, dtype, n_features):
    X = np.random.default_rng(0).integers(3, size=(500, n_features)).astype(dtype)
    centers = X[:20].astype(np.float64)
    rows = Rows(sparse.csr_array(X) if search is SparseSearch else X)
    expected = naive.squared_distances(X, centers).argmin(axis=1)
    assert_array_equal(search(rows, centers).assign(), expected)
    assert_array_equal(nearest(rows, centers), expected)
    assert_array_equal(nearest(Rows(X[:3]), centers), expected[:3])


def test_a_row_that_leaves_takes_away_what_it_brought():
    X = np.array([[0.1], [1e15], [0.2]])
    rows, weights, together = Rows(X), np.array([0.5, 3e5, 0.5]), np.zeros(3, np.int32)
    sums = rows.sums(weights, together, 2)
    assert rows.move(weights, together, np.array([0, 1, 0], np.int32), sums, 1) == 1
    totals, masses = totals_of(sums, 1)
    assert_allclose(totals[:, 0], [0.15, 3e20], rtol=1e-15)
    assert_array_equal(masses, [1, 3e5])
