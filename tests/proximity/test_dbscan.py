import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster, neighbors
from sklearn.metrics import pairwise_distances

from fastml._algorithms.neighbors import queries
from fastml._algorithms.proximity import dbscan as driver
from fastml.cluster import DBSCAN, dbscan
from tests.reference.proximity import dbscan_labels


def clumps(n_rows, n_features, seed=0):
    rng = np.random.default_rng(seed)
    centers = 2 * rng.normal(size=(12, n_features))
    return centers[rng.integers(12, size=n_rows)] + 0.4 * rng.normal(size=(n_rows, n_features))


def assert_found(model, expected):
    assert_array_equal(model.labels_, expected[0])
    assert_array_equal(model.core_sample_indices_, expected[1])


@given(
    seed=st.integers(0, 2**32 - 1),
    n_rows=st.integers(1, 400),
    n_features=st.sampled_from([1, 2, 3, 9]),
    side=st.sampled_from([2, 6, 30]),
    eps=st.sampled_from([0.5, 1, 2, 5]),
    min_samples=st.sampled_from([1, 3, 8, 40]),
    lightest=st.sampled_from([None, 0, -1]),
)
def test_lattices_with_copies_ties_and_weights_follow_the_definition(
    seed, n_rows, n_features, side, eps, min_samples, lightest
):
    rng = np.random.default_rng(seed)
    X = rng.integers(side, size=(n_rows, n_features))
    weights = None if lightest is None else np.append(1.0, rng.integers(lightest, 4, n_rows - 1))
    model = DBSCAN(eps, min_samples=min_samples, leaf_size=5).fit(X, sample_weight=weights)
    assert_found(model, dbscan_labels(cdist(X, X), eps, min_samples, weights))


@pytest.mark.parametrize(
    ("metric", "params", "n_features", "convert"),
    [
        ("euclidean", {}, 3, np.array),
        ("euclidean", {}, 3, np.float32),
        ("euclidean", {}, 20, np.array),
        ("euclidean", {}, 4, sparse.csr_array),
        ("sqeuclidean", {}, 2, np.array),
        ("manhattan", {}, 3, np.array),
        ("chebyshev", {}, 3, np.array),
        ("cosine", {}, 4, np.array),
        ("haversine", {}, 2, lambda X: X / 6),
        ("minkowski", {"p": 3}, 2, np.array),
        ("minkowski", {"p": 1, "w": np.array([1, 4.0])}, 2, np.array),
    ],
)
def test_every_metric_follows_the_definition(metric, params, n_features, convert, monkeypatch):
    X = convert(clumps(800, n_features))
    distances = pairwise_distances(X.astype(float), metric=metric, **params)
    eps = 1.0001 * np.quantile(distances, 0.01)
    expected = dbscan_labels(distances, eps, 8)
    assert expected[0].max() > 0 > expected[0].min()
    model = DBSCAN(eps, min_samples=8, metric=metric, metric_params=params).fit(X)
    assert_found(model, expected)
    assert abs(model.components_ - X[expected[1]]).max() == 0
    assert_found(DBSCAN(eps, min_samples=8, metric="precomputed").fit(distances), expected)

    monkeypatch.setattr(driver, "_KEPT_PAIRS", 0)
    monkeypatch.setattr(driver, "_KEPT_PAIRS_PER_ROW", 0)
    monkeypatch.setattr(queries, "_BATCH_ENTRIES", 2000)
    weights = np.arange(800) % 3
    expected = dbscan_labels(distances, eps, 8, weights)
    assert_found(model.fit(X, sample_weight=weights), expected)
    model = DBSCAN(eps, min_samples=8, metric="precomputed")
    assert_found(model.fit(distances, sample_weight=weights), expected)


@pytest.mark.usefixtures("four_cores")
@pytest.mark.parametrize(("eps", "min_samples"), [(0.03, 4), (0.06, 5), (0.3, 200)])
def test_threads_that_share_the_sets_give_scikit_learns_labels(eps, min_samples):
    X = clumps(12_000, 2)
    cores, labels = cluster.dbscan(X, eps, min_samples=min_samples)
    found = dbscan(X, eps, min_samples=min_samples)
    assert_array_equal(found[0], cores)
    assert_array_equal(found[1], labels)


def test_a_sparse_graph_need_not_list_its_diagonal():
    X = clumps(500, 2)
    graph = neighbors.radius_neighbors_graph(X, 0.4, mode="distance")
    assert_found(DBSCAN(0.2, metric="precomputed").fit(graph), dbscan_labels(cdist(X, X), 0.2, 5))


def test_a_row_of_weight_zero_bridges_nothing():
    X = [[0], [1], [2], [3], [4]]
    labels = DBSCAN(1, min_samples=2).fit_predict(X, sample_weight=[1, 1, 0, 1, 1])
    assert_array_equal(labels, [0, 0, 0, 1, 1])


@pytest.mark.parametrize(("scale", "shift"), [(1, 2.0**40), (2.0**-600, 0), (2.0**600, 0)])
def test_the_origin_and_the_unit_do_not_matter(scale, shift):
    X = np.rint(20 * clumps(300, 2))
    assert_found(DBSCAN(5 * scale).fit(X * scale + shift), dbscan_labels(cdist(X, X), 5, 5))


@pytest.mark.parametrize("spread", [0, 1])
def test_an_eps_that_covers_everything_stores_no_neighbourhood(spread):
    X = spread * np.random.default_rng(0).random((100_000, 3))
    DBSCAN().fit(X[:50])
    tracemalloc.start()
    labels = DBSCAN(2).fit_predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not labels.any()
    assert peak < 10 * X.nbytes


def test_towns_across_the_date_line_form_one_area():
    towns = np.radians([[-16.8, 179.9], [-16.8, -179.9], [-16.9, 179.8], [-16.8, 170.0]])
    labels = DBSCAN(50 / 6371, min_samples=3, metric="haversine").fit_predict(towns)
    assert_array_equal(labels, [0, 0, 0, -1])


def test_a_tiny_eps_parts_rows_by_a_tiny_column():
    steps = np.arange(40)
    X = np.column_stack([1e-170 * (steps + 10 * (steps >= 20)), steps % 2])
    assert_array_equal(
        DBSCAN(eps=5e-170, min_samples=3).fit_predict(X), steps % 2 + steps // 20 * 2
    )
