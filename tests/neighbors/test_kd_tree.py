import pickle
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors as theirs

from fastml._ext.search import Searcher
from fastml._runtime.memory import TooLargeError
from fastml._runtime.pool import checkpoint
from fastml.neighbors import BallTree, KDTree, NearestNeighbors
from tests.reference import neighbors as reference

X, QUERIES = np.split(np.random.default_rng(0).normal(size=(540, 3)), [500])
MATRIX = reference.minkowski(QUERIES, X)


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "brute"])
def test_timestamps_in_half_of_the_rows_cost_no_digits(algorithm):
    data = np.random.default_rng(0).normal(size=(400, 30))
    data[::2, 5] += 1.7e9
    found = NearestNeighbors(algorithm=algorithm).fit(data[:300]).kneighbors(data[300:])
    assert_array_equal(found, reference.k_nearest(reference.minkowski(data[300:], data[:300]), 5))


def test_masses_of_duplicates_make_one_leaf_each_and_give_their_first_rows():
    sites = np.array([[0, 0], [2, 1], [2, np.nextafter(1, 2)]])
    tree = KDTree(np.tile(sites, (100_000, 1)))
    assert len(tree._index_.nodes) == 5
    assert_array_equal(tree.query(sites, 3)[1], [[0, 3, 6], [1, 4, 7], [2, 5, 8]])
    assert_array_equal(tree.query_radius(sites, 0, count_only=True), [100_000] * 3)


def test_the_distance_of_the_kth_neighbour_as_a_radius_finds_all_k():
    distances, rows = (tree := KDTree(X)).query(QUERIES, 6)
    around, their_distances = tree.query_radius(QUERIES, distances[:, -1], True, sort_results=True)
    assert_array_equal(np.stack(around), rows)
    assert_array_equal(np.stack(their_distances), distances)
    inside = tree.query_radius(QUERIES, np.nextafter(distances[:, -1], 0), count_only=True)
    assert (inside == 5).all()


def test_any_layout_gives_the_same_answer(tmp_path):
    np.save(tmp_path / "X.npy", X)
    mapped, backwards = np.load(tmp_path / "X.npy", mmap_mode="r"), X[::-1].copy()[::-1]
    for held in np.asfortranarray(X), X.astype(">f8"), X.tolist(), backwards, mapped:
        assert_array_equal(KDTree(held).query(held, 3), KDTree(X).query(X, 3))


def test_queries_keep_their_shape():
    tree, grid = KDTree(X), QUERIES.reshape(5, 8, 3)
    assert_array_equal(tree.query(grid, 2, False), tree.query(QUERIES, 2)[1].reshape(5, 8, 2))
    assert tree.query_radius(grid, np.ones((5, 8))).shape == tree.kernel_density(grid, 1).shape


@pytest.mark.parametrize("k", [1, 30, 20_000])
def test_a_few_queries_in_a_large_tree(k):
    large = np.random.default_rng(1).random((20_000, 3))
    expected = reference.k_nearest(reference.minkowski(QUERIES[:5], large), k)
    assert_array_equal(KDTree(large).query(QUERIES[:5], k), expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_it_keeps_its_own_copy_of_the_data_through_a_pickle(metric):
    given = X.copy()
    tree = BallTree(given, metric=metric)
    given[:] = 0
    loaded = pickle.loads(pickle.dumps(tree))
    assert_array_equal(loaded.data, X)
    assert_array_equal(loaded.query(QUERIES, 2), BallTree(X, metric=metric).query(QUERIES, 2))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_index_takes_less_than_twice_the_data(dtype):
    points = np.random.default_rng(0).random((100_000, 3), dtype)
    assert len(pickle.dumps(KDTree(points))) < 2 * points.nbytes


@pytest.mark.parametrize(
    "kernel", ["gaussian", "exponential", "tophat", "epanechnikov", "linear", "cosine"]
)
def test_kernel_density_agrees_with_scikit_learn(kernel):
    weights = np.random.default_rng(1).integers(3, size=len(X)).astype(float)
    found = KDTree(X, sample_weight=weights).kernel_density(QUERIES, 0.4, kernel)
    tree = theirs.KDTree(X.repeat(weights.astype(int), axis=0))
    assert_allclose(found, tree.kernel_density(QUERIES, 0.4, kernel), rtol=1e-7, atol=1e-9)


def test_the_log_density_far_from_all_rows_does_not_underflow():
    found = KDTree([[0.0]]).kernel_density([[100.0]], 1, return_log=True)
    assert_allclose(found, -5000 - np.log(2 * np.pi) / 2)


@pytest.mark.parametrize("listed", [0, 10**6])
def test_two_point_correlation_counts_pairs(listed, monkeypatch):
    monkeypatch.setattr("fastml._algorithms.neighbors.queries._LISTED_PER_COUNT", listed)
    radii = np.array([1.0, 0, 0.3, np.inf])
    expected = (MATRIX.ravel() <= radii[:, None]).sum(axis=1)
    assert_array_equal(KDTree(X).two_point_correlation(QUERIES, radii), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KDTree(X[:0]), "0 sample"),
        (lambda: KDTree([[np.nan]]), "NaN"),
        (lambda: KDTree(X, leaf_size=0), "leaf_size must be"),
        (lambda: KDTree(X, metric="mahalanobis"), "Whiten"),
        (lambda: KDTree(X, metric=lambda a, b: 0), "precomputed"),
        (lambda: KDTree(X, p=-1), "p must be"),
        (lambda: KDTree(X, metric="cosine", p=3), "takes no parameter 'p'"),
        (lambda: KDTree(X, w=[1, -1, 1]), "cannot be negative"),
        (lambda: KDTree(X, boxsize=[1, 2]), "one for each of the 3"),
        (lambda: KDTree(X, metric="cosine", boxsize=1), "Minkowski"),
        (lambda: KDTree(X, metric="haversine"), "3 columns"),
        (lambda: KDTree([[48.9, 2.4]], metric="haversine"), "degrees.*numpy.radians"),
        (lambda: KDTree([[0.8, 0]], metric="haversine").query([[0.5, 120]]), "degrees"),
        (lambda: KDTree(X).query(QUERIES, 501), "at most the number of rows, 500"),
        (lambda: KDTree(X).query(QUERIES, 0), "k must be"),
        (lambda: KDTree(X).query(QUERIES, eps=-1), "eps must be"),
        (lambda: KDTree(X).query(QUERIES[:, :2]), "2 features"),
        (lambda: KDTree(X).query([[0, 0, np.inf]]), "infinity"),
        (lambda: KDTree(X).query_radius(QUERIES, -1), "negative"),
        (lambda: KDTree(X).query_radius(QUERIES, np.nan), "NaN"),
        (lambda: KDTree(X).query_radius(QUERIES, [1, 2]), "each of the 40 queries"),
        (lambda: KDTree(X).kernel_density(QUERIES, 0), "h must be"),
    ],
)
def test_bad_input_gets_a_clear_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_an_answer_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr("fastml._runtime.memory.memory_limit", lambda: 100_000)
    with pytest.raises(TooLargeError, match="fewer neighbours"):
        KDTree(X).query(X, 100)
    with pytest.raises(TooLargeError, match="smaller radius"):
        KDTree(X).query_radius(X, 10)


@pytest.mark.parametrize(("column", "value"), [(0, -1), (1, 10**6), (2, 1), (2, 10**6)])
def test_damaged_nodes_are_noticed(column, value):
    tree = KDTree(X)
    tree._index_.nodes[1, column] = value
    with pytest.raises(ValueError, match="form a tree"):
        tree._check_state()


def test_a_signal_stops_a_slow_search_within_its_packet():
    data = np.random.default_rng(0).normal(size=(40_000, 150))
    searcher, counts = Searcher(KDTree(data, p=0.5)._index_, checkpoint), np.zeros(1, np.intp)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    query = data[:1], np.zeros(1, np.int32), np.full(1, 2500.0), counts
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        with pytest.raises(KeyboardInterrupt):
            searcher.within(*query)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert counts[0] == 0  # written when the packet ends
