import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster as peer
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from fastml.cluster import KMeans, MiniBatchKMeans

X, _ = make_blobs(4000, n_features=6, centers=5, cluster_std=2.5, random_state=0)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 3, len(X))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("params", "weights"),
    [
        ({}, None),
        ({"init": "random", "compute_labels": False}, WEIGHTS),
        ({"tol": 1e-3, "max_no_improvement": None}, None),
        ({"reassignment_ratio": 0.4, "n_init": 2}, None),
    ],
)
def test_a_seed_gives_scikit_learns_model(form, params, weights):
    ours, theirs = (
        kind(12, batch_size=128, random_state=0, **params).fit(form(X), sample_weight=weights)
        for kind in (MiniBatchKMeans, peer.MiniBatchKMeans)
    )
    assert (ours.n_steps_, ours.n_iter_) == (theirs.n_steps_, theirs.n_iter_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)


def test_a_stream_survives_restarts_and_ends_near_the_full_fit():
    whole, resumed = (MiniBatchKMeans(5, random_state=0) for _ in range(2))
    for batch in np.split(X.astype(np.float32), 20):
        whole.partial_fit(batch)
        resumed = pickle.loads(pickle.dumps(resumed.partial_fit(batch)))
    assert_array_equal(resumed.cluster_centers_, whole.cluster_centers_)
    assert (resumed.cluster_centers_.dtype, resumed.n_steps_) == (np.float32, 20)
    assert -whole.score(X) < 1.02 * KMeans(5, random_state=0).fit(X).inertia_


def test_a_centre_is_the_mean_of_its_stream_even_in_float32():
    rows = (1e6 + np.linspace(0, 8, 2000)[:, None]).astype(np.float32)
    model = MiniBatchKMeans(1)
    for batch in np.split(np.arange(2000), 400):
        model.partial_fit(rows[batch], sample_weight=WEIGHTS[batch])
    assert model.cluster_centers_ == np.average(rows[:, 0], weights=WEIGHTS[:2000]).astype("f4")


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_rows_of_no_weight_never_become_centres(method):
    is_kept = np.arange(len(X)) % 50 == 0
    model = MiniBatchKMeans(10, init_size=30, reassignment_ratio=0.5, random_state=0)
    getattr(model, method)(np.where(is_kept[:, None], X, 1e6), sample_weight=is_kept)
    assert model.cluster_centers_.max() < 100


def test_a_starved_centre_is_moved_to_the_data():
    start = np.vstack([X[:4], X[4] + 1e4])
    moved, left = (MiniBatchKMeans(5, init=start, reassignment_ratio=r).fit(X) for r in (0.01, 0))
    assert moved.cluster_centers_.max() < 100 < left.cluster_centers_.max()


def test_fit_predict_labels_even_without_compute_labels():
    model = MiniBatchKMeans(5, compute_labels=False, random_state=0)
    assert_array_equal(model.fit_predict(X), model.predict(X))


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="n_samples=3 should be >= n_clusters=5"):
        MiniBatchKMeans(5).partial_fit(X[:3])
    with pytest.raises(ValueError, match="cannot change the number of clusters"):
        MiniBatchKMeans(5).partial_fit(X).set_params(n_clusters=6).partial_fit(X)
    with pytest.warns(RuntimeWarning, match="init_size=2"):
        MiniBatchKMeans(5, init_size=2).fit(X)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        MiniBatchKMeans(5, tol=1e-12, max_iter=1).fit(X)


def test_narrow_integers_as_parameters_do_not_wrap():
    plain, narrow = (
        MiniBatchKMeans(kind(100), batch_size=kind(20), max_iter=kind(1), random_state=0).fit(X)
        for kind in (int, np.uint8)
    )
    assert_array_equal(narrow.cluster_centers_, plain.cluster_centers_)
    assert narrow.n_iter_ == plain.n_iter_
