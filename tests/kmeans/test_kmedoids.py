import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances

from fastml._algorithms.kmeans import medoids
from fastml.cluster import KMedoids

X = np.random.default_rng(0).uniform(-1, 1, (150, 2))


def assert_no_swap_gains(model, distances, weights):
    chosen = model.medoid_indices_
    assert len(set(chosen)) == model.n_clusters
    assert weights[chosen].all()
    assert_array_equal(model.labels_, distances[:, chosen].argmin(axis=1))
    assert model.inertia_ == pytest.approx(weights @ distances[:, chosen].min(axis=1), abs=1e-7)
    for leaving in range(len(chosen)):
        others = distances[:, np.delete(chosen, leaving)].min(axis=1, initial=np.inf)
        costs = weights @ np.minimum(distances[:, weights > 0], others[:, None])
        assert costs.min() >= model.inertia_ * (1 - 1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "metric", ["euclidean", "manhattan", "chebyshev", "sqeuclidean", "cosine", "haversine"]
)
def test_the_result_is_a_local_optimum_under_any_metric(form, metric):
    model = KMedoids(6, metric=metric, random_state=0).fit(form(X))
    distances = pairwise_distances(X, metric=metric)
    assert_no_swap_gains(model, distances, np.ones(len(X)))
    assert_allclose(model.transform(form(X)), distances[:, model.medoid_indices_], atol=1e-7)
    assert_array_equal(model.predict(X), model.labels_)
    assert model.score(X) == pytest.approx(-model.inertia_)


@given(st.integers(0, 60), st.integers(1, 8), st.sampled_from(["k-medoids++", "random"]))
def test_weighted_asymmetric_distances_reach_a_local_optimum(n_more, n_clusters, init):
    rng, n_rows = np.random.default_rng(n_more), n_clusters + n_more
    distances = rng.random((n_rows, n_rows)) * (1 - np.eye(n_rows))
    weights = rng.integers(3, size=n_rows) + 0.5 * (np.arange(n_rows) < n_clusters)
    model = KMedoids(n_clusters, metric="precomputed", init=init, random_state=0)
    assert_no_swap_gains(model.fit(distances, sample_weight=weights), distances, weights)
    assert_array_equal(model.predict(distances[:5]), model.labels_[:5])


@pytest.mark.parametrize(("scale", "offset"), [(1e-100, 0), (1e100, 0), (1, 1e9)])
def test_scale_and_offset_change_no_medoid(scale, offset):
    plain, moved = (KMedoids(5, random_state=0).fit(rows) for rows in (X, X * scale + offset))
    assert_array_equal(moved.medoid_indices_, plain.medoid_indices_)


def test_distances_that_do_not_fit_are_measured_again(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(2500, 3))
    monkeypatch.setattr(medoids, "_BLOCK_ENTRIES", 100_000)
    kept = KMedoids(5, random_state=0).fit(rows)
    monkeypatch.setattr(medoids, "_KEPT_BYTES", 1_000_000)
    tracemalloc.start()
    streamed = KMedoids(5, random_state=0).fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(rows) ** 2  # a quarter of the matrix in float32
    assert_array_equal(streamed.medoid_indices_, kept.medoid_indices_)
    assert_no_swap_gains(streamed, pairwise_distances(rows), np.ones(len(rows)))


def test_more_starts_are_no_worse_and_a_given_optimum_stays():
    one, many = (KMedoids(12, n_init=n, random_state=0).fit(X) for n in (1, 8))
    again = KMedoids(12, init=many.medoid_indices_).fit(X)
    assert many.inertia_ <= one.inertia_
    assert (again.inertia_, again.n_iter_) == (many.inertia_, 1)
    assert_array_equal(again.cluster_centers_, X[many.medoid_indices_])


def test_too_few_distinct_rows_and_too_few_passes_are_reported():
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        assert KMedoids(4).fit(np.tile(X[:2], (10, 1))).inertia_ == 0
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        KMedoids(9, max_iter=1, random_state=0).fit(X)


@pytest.mark.parametrize(
    ("params", "rows", "message"),
    [
        ({"n_clusters": 4}, X[:3], "n_samples=3 should be >= n_clusters=4"),
        ({"n_clusters": 2, "init": [1, 1]}, X, "2 different rows"),
        ({"n_clusters": 2, "init": [1, 150]}, X, "2 different rows"),
        ({"n_clusters": 2, "init": X[:2]}, X, "2 different rows"),
        ({"n_clusters": 2, "init": [0, 1], "n_init": 2}, X, "n_init must be 1"),
        ({"metric": "precomputed"}, abs(X), "square"),
        ({"metric": "precomputed"}, -np.eye(9), "Negative"),
    ],
)
def test_mistakes_are_named(params, rows, message):
    with pytest.raises(ValueError, match=message):
        KMedoids(**params).fit(rows)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_mirrored_distances_of_wide_rows_give_the_medoids_of_the_whole_matrix(metric):
    X = np.random.default_rng(0).normal(size=(150, 70))
    whole = KMedoids(5, metric="precomputed", random_state=0).fit(
        pairwise_distances(X, metric=metric)
    )
    found = KMedoids(5, metric=metric, random_state=0).fit(X)
    assert found.medoid_indices_.tolist() == whole.medoid_indices_.tolist()
