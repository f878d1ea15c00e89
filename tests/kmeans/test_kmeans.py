import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster as peer
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import fastml
from fastml._algorithms.kmeans import seeding
from fastml._algorithms.kmeans.rows import Rows
from fastml._runtime import cpu
from fastml.cluster import KMeans, MiniBatchKMeans, k_means, kmeans_plusplus
from tests.processes import in_fork

X, TRUTH = make_blobs(1500, n_features=6, centers=5, cluster_std=2.5, random_state=0)
WEIGHTS = np.random.default_rng(0).integers(4, size=len(X))
each_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
each_start = pytest.mark.parametrize("init", ["k-means++", "random", "random-partition"])


@pytest.fixture(params=[0, 10**9], ids=["in place", "packed"])
def packed_or_not(request, monkeypatch):
    monkeypatch.setattr(seeding, "_FREE_BYTES", request.param)


@each_form
@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("tol", [0, 1e-2])
def test_a_seed_gives_scikit_learns_model(form, init, tol):
    params = {"init": init, "n_init": 2, "tol": tol, "random_state": 3}
    ours, theirs = (kind(9, **params).fit(form(X)) for kind in (KMeans, peer.KMeans))
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert (ours.inertia_, ours.n_iter_) == (pytest.approx(theirs.inertia_), theirs.n_iter_)


@each_form
@pytest.mark.parametrize("trials", [None, 1, 40])
@pytest.mark.usefixtures("packed_or_not")
def test_seeding_picks_scikit_learns_rows(form, trials):
    params = {"sample_weight": WEIGHTS, "random_state": 1, "n_local_trials": trials}
    centers, indices = kmeans_plusplus(form(X), 20, **params)
    assert_array_equal(indices, peer.kmeans_plusplus(X, 20, **params)[1])
    assert_array_equal(centers, X[indices])


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e12), (1e-40, 0), (1e40, 0)])
@pytest.mark.usefixtures("packed_or_not")
def test_seeding_finds_every_distinct_row(scale, offset):
    distinct = scale * X[:12] + offset * (np.arange(12) % 2)[:, None]
    centers, _ = kmeans_plusplus(np.tile(distinct, (50, 1)), 12, random_state=0)
    assert len(np.unique(centers, axis=0)) == 12


@each_form
@each_start
def test_every_start_finds_the_blobs_and_ignores_rows_of_no_weight(form, init):
    spoilt = np.where(WEIGHTS[:, None] > 0, X, 1e6 * X)
    model = KMeans(5, init=init, n_init=10, random_state=0).fit(form(spoilt), sample_weight=WEIGHTS)
    assert adjusted_rand_score(model.labels_[WEIGHTS > 0], TRUTH[WEIGHTS > 0]) > 0.95
    assert_array_equal(model.labels_, cdist(spoilt, model.cluster_centers_).argmin(axis=1))


def test_a_callable_start_is_called_for_each_run_and_never_changed():
    start, calls = X[:4].copy(), []

    def init(rows, n_clusters, random_state):
        calls.append((rows.shape, n_clusters, type(random_state)))
        return start

    model = KMeans(4, init=init).fit(X)
    assert calls == [(X.shape, 4, np.random.RandomState)] * 10
    assert_array_equal(start, X[:4])
    assert_array_equal(model.labels_, k_means(X, 4, init=start)[1])


def test_whole_weights_repeat_rows():
    weighted = KMeans(7, init=X[:7]).fit(X, sample_weight=WEIGHTS)
    repeated = KMeans(7, init=X[:7]).fit(X.repeat(WEIGHTS, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)
    assert weighted.score(X, sample_weight=WEIGHTS) == pytest.approx(-repeated.inertia_)


@each_form
@pytest.mark.parametrize("fitted_on", [np.float32, np.float64])
@pytest.mark.parametrize("asked_in", [np.float32, np.float64])
def test_either_float_type_answers_for_the_other(form, fitted_on, asked_in):
    model = KMeans(70, random_state=0).fit(form(X.astype(fitted_on)))
    rows = (X[:200] + 0.5).astype(asked_in)
    exact = cdist(rows, model.cluster_centers_)
    assert model.cluster_centers_.dtype == fitted_on
    assert_array_equal(model.predict(form(rows)), exact.argmin(axis=1))
    assert_array_equal(model.predict(form(rows[:1])), exact[:1].argmin(axis=1))
    assert_allclose(model.transform(form(rows)), exact, rtol=1e-6)


@each_form
def test_float32_far_from_the_origin_is_exact(form):
    far = (X / 5 + 50_000).astype(np.float32)
    model = KMeans(5, n_init=3, random_state=0).fit(form(far))
    exact = cdist(far, model.cluster_centers_)
    assert adjusted_rand_score(model.labels_, TRUTH) > 0.95
    assert_array_equal(model.labels_, exact.argmin(axis=1))
    assert_array_equal(model.predict(form(far)), model.labels_)
    assert_allclose(model.transform(form(far)), exact, rtol=1e-6)
    assert model.inertia_ == pytest.approx((exact.min(axis=1) ** 2).sum())


@each_form
@pytest.mark.skipif("fma" not in cpu.FEATURES, reason="means are exact by fused multiply-adds")
def test_a_huge_constant_column_changes_nothing(form):
    padded = np.column_stack([X, np.full(len(X), 1.7123456789e18)])
    plain, wide = (
        KMeans(9, tol=tol, random_state=0).fit(form(rows), sample_weight=WEIGHTS / 3)
        for rows, tol in [(X, 1e-3 / 7), (padded, 1e-3 / 6)]
    )
    assert_array_equal(wide.labels_, plain.labels_)
    assert_array_equal(wide.cluster_centers_[:, -1], padded[0, -1])


@each_form
@each_start
@pytest.mark.parametrize("weights", [None, np.linspace(0.1, 0.7, 60)])
def test_fewer_distinct_rows_than_clusters_ends_at_once(form, init, weights):
    rows = np.tile(X[:3] * (X[:3] > 0), (20, 1))
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = KMeans(6, init=init, tol=0, random_state=0).fit(form(rows), sample_weight=weights)
    assert_allclose(model.cluster_centers_[model.labels_], rows)
    assert model.inertia_ == pytest.approx(0, abs=1e-11)
    assert model.n_iter_ < 10


@each_start
def test_fewer_weighted_rows_than_clusters_ends_on_those_rows(init):
    with pytest.warns(ConvergenceWarning, match="distinct clusters"):
        model = KMeans(4, init=init, random_state=0).fit(X, sample_weight=np.arange(len(X)) < 2)
    assert_array_equal(model.cluster_centers_[model.labels_[:2]], X[:2])


@pytest.mark.usefixtures("four_cores")
@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.parametrize(
    ("form", "shape"),
    [(np.asarray, (40_000, 5)), (np.asarray, (1500, 520)), (sparse.csr_array, (20_000, 8))],
)
def test_neither_threads_nor_a_fork_change_a_bit(form, shape):
    rows = form(np.random.default_rng(0).standard_normal(shape, np.float32))

    def run(threads):
        with fastml.set_threads(threads):
            model = KMeans(11, max_iter=15, random_state=0).fit(rows)
        return model.labels_.tobytes(), model.cluster_centers_.tobytes(), model.inertia_

    assert run(1) == run(3) == in_fork(lambda: run(2))


@each_form
def test_cosine_sees_only_directions(form):
    rows = X * np.random.default_rng(0).lognormal(0, 3, (len(X), 1))
    rows[5] = 0
    model = KMeans(5, metric="cosine", n_init=3, tol=0, random_state=0).fit(form(rows))
    exact = np.nan_to_num(cdist(rows, model.cluster_centers_, "cosine"), nan=1)
    unscaled = clone(model).fit(X, sample_weight=rows.any(axis=1))
    assert_allclose(model.cluster_centers_, unscaled.cluster_centers_)
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    assert_array_equal(model.labels_, exact.argmin(axis=1))
    assert_array_equal(model.predict(form(rows)), model.labels_)
    assert_allclose(model.transform(form(rows)), exact, atol=1e-12)
    assert model.inertia_ == pytest.approx(exact.min(axis=1).sum())
    assert model.score(form(rows)) == pytest.approx(-model.inertia_)


def test_opposite_rows_leave_a_cosine_centre_of_unit_length():
    for init in "k-means++", "random-partition":
        model = KMeans(1, init=init, metric="cosine", random_state=0).fit([[1, 0], [-1, 0]])
        assert np.linalg.norm(model.cluster_centers_) == pytest.approx(1)
        assert model.inertia_ == pytest.approx(2)


def test_a_few_sparse_rows_get_the_same_bits_as_in_a_batch():
    rows = sparse.random_array((400, 300), density=0.03, format="csr", rng=0)
    model = KMeans(20, random_state=0).fit(rows)
    pair = rows[[0, 1]]
    assert not np.intersect1d(*np.split(pair.indices, pair.indptr[1:2])).size  # none is centred
    assert_array_equal(model.transform(pair), model.transform(rows)[:2])
    assert_array_equal(model.predict(pair), model.labels_[:2])


def test_centres_that_the_user_assigns_are_used():
    model = KMeans(5, random_state=0).fit(X)
    model.cluster_centers_ = np.asfortranarray(X[:3])
    assert_array_equal(model.predict(X), cdist(X, X[:3]).argmin(axis=1))
    model.cluster_centers_ = X[:3, :2]
    with pytest.raises(ValueError, match="must have 6 columns"):
        model.predict(X)


@pytest.mark.filterwarnings("ignore:.*did not converge")
def test_a_large_fit_needs_less_memory_than_the_data(monkeypatch):
    monkeypatch.setattr(seeding, "_FREE_BYTES", 0)
    rows = np.random.default_rng(0).standard_normal((100_000, 16), np.float32)
    model = KMeans(20, max_iter=3, random_state=0)
    model.fit(rows)  # compiles
    tracemalloc.start()
    model.fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.7 * rows.nbytes


def test_running_out_of_iterations_and_needless_starts_are_reported():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        KMeans(9, max_iter=2, random_state=0).fit(X)
    with pytest.warns(RuntimeWarning, match="only one start"):
        KMeans(3, init=X[:3], n_init=2).fit(X)


@pytest.mark.parametrize(
    ("params", "rows", "message"),
    [
        ({"n_clusters": 4}, X[:3], "n_samples=3 should be >= n_clusters=4"),
        ({"init": X[:3]}, X, "shape of the initial centers"),
        ({"init": X[:8] * np.nan}, X, "init contains NaN"),
        ({"metric": "manhattan"}, X, "KMedoids"),
        ({"metric": "cosine"}, 0 * X, "not zero"),
        ({}, X * 1e200, "too large"),
    ],
)
def test_mistakes_are_named(params, rows, message):
    with pytest.raises(ValueError, match=message):
        KMeans(**params).fit(rows)


@each_form
@pytest.mark.parametrize(("scale", "message"), [(1e-170, "too small"), (1e170, "too large")])
@pytest.mark.parametrize(
    "run",
    [
        lambda rows: KMeans(3, init="random", tol=0).fit(rows),
        lambda rows: MiniBatchKMeans(3, init="random").partial_fit(rows),
        lambda rows: kmeans_plusplus(rows, 3),
    ],
)
def test_a_spread_that_float64_cannot_square_is_refused(form, scale, message, run):
    with pytest.raises(ValueError, match=message):
        run(form(np.column_stack([scale * X[:50], np.ones(50)])))


@each_form
@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_cosine_takes_rows_of_any_length(form, scale):
    model = KMeans(5, metric="cosine", random_state=0)
    assert_array_equal(model.fit_predict(form(scale * X)), model.fit_predict(X))


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_float32_distances_need_no_float32_squares(scale):
    rows = (scale * X).astype(np.float32)
    model = KMeans(5, random_state=0).fit(rows)
    assert_allclose(model.transform(rows), cdist(rows, model.cluster_centers_), rtol=1e-6)


def test_only_the_columns_that_every_sparse_row_stores_are_centred():
    rows = sparse.csr_array([[1.0, 2, 3, 0, 4], [5, 6, 7, 8, 9], [0, 1, 0, 0, 1], [1, 1, 1, 1, 1]])
    assert_array_equal(Rows(rows).sparse.origin, [0, 2, 0, 0, 4])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("n_clusters", [2, 9])
def test_rows_without_a_finite_distance_get_no_label(n_clusters, form, metric):
    rows = np.random.default_rng(0).normal(size=(100, 3))
    model = KMeans(n_clusters, metric=metric, random_state=0).fit(rows)
    faults = {np.nan: "contains NaN", -np.inf: "contains infinity", 1e200: "too large"}
    for value, message in list(faults.items())[: 2 if metric == "cosine" else 3]:
        rows[77, 1] = value
        for method in model.predict, model.score:
            with pytest.raises(ValueError, match=message):
                method(form(rows))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_sparse_columns_may_be_unsorted_and_repeated(offset, metric):
    rows = np.random.default_rng(0).normal(size=(200, 6)).clip(min=0)
    rows[:, 2] += offset * (metric == "euclidean")
    model, tidy = KMeans(11, metric=metric, random_state=0).fit(rows), sparse.csr_array(rows[::-1])
    halves = tidy.data[::-1].repeat(2) / 2, tidy.indices[::-1].repeat(2)
    untidy = sparse.csr_array((*halves, 2 * (tidy.nnz - tidy.indptr[::-1])), rows.shape)
    assert_array_equal(model.predict(untidy), model.labels_)


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_kmeans_plusplus_names_a_value_that_is_not_finite(form, value, name):
    for row in range(4):
        X = np.arange(1.0, 9).reshape(4, 2)
        X[row, 1] = value
        for n_clusters, weights in (1, None), (2, None), (2, np.arange(4) != row):
            with pytest.raises(ValueError, match=name):
                kmeans_plusplus(form(X), n_clusters, sample_weight=weights, random_state=0)
