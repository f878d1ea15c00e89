"""Every method of search against the matrix of distances."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastml
from fastml._algorithms.neighbors import (
    Index,
    Metric,
    build_index,
    count_within,
    distances_to,
    nearest,
    scan,
    screen,
    walk,
    within,
)
from fastml._algorithms.neighbors.tree import is_well_formed
from fastml.neighbors import KDTree, NearestNeighbors
from tests.reference import neighbors as reference

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "ties": lambda rng, size: rng.integers(4, size=size).astype(float),
    "sorted": lambda rng, size: np.sort(rng.random(size), axis=0),
    "constant columns": lambda rng, size: rng.random(size) * (np.arange(size[1]) == 0),
    "heavy tails": lambda rng, size: np.exp(8 * rng.normal(size=size)),
    "identical": lambda rng, size: np.ones(size),
}


def assert_found(found, expected):
    assert_array_equal(found[1], expected[1])
    assert_array_equal(found[0], expected[0])


def assert_within(found, matrix, radii):
    distances, rows = reference.k_nearest(matrix, matrix.shape[1])
    is_near = distances <= radii[:, None]
    assert_array_equal(np.diff(found.edges), is_near.sum(axis=1))
    assert_found(found, (distances[is_near], rows[is_near]))


@pytest.mark.parametrize("shape", SHAPES)
@given(
    n_rows=st.integers(1, 400),
    n_features=st.integers(1, 6),
    n_queries=st.integers(1, 40),
    k=st.sampled_from([1, 2, 7, 40, 150]),
    p=st.sampled_from([1.0, 2.0, np.inf]),
    dtype=st.sampled_from([np.float32, np.float64]),
    leaf_size=st.sampled_from([1, 5, 30]),
)
def test_tree_and_scan_give_the_defined_neighbours_ties_included(
    shape, n_rows, n_features, n_queries, k, p, dtype, leaf_size
):
    data = SHAPES[shape](np.random.default_rng(n_rows), (n_rows + n_queries, n_features))
    X, queries = np.split(data.astype(dtype), [n_rows])
    matrix, k, metric = reference.minkowski(queries, X, p), min(k, n_rows), Metric(p=p)
    expected = reference.k_nearest(matrix, k)
    radii = expected[0][:, -1]
    for index in build_index(X, metric, leaf_size=leaf_size, tree=True), Index(metric, X):
        assert_array_equal(distances_to(index, queries), matrix)
        assert_found(nearest(index, queries[:1], k), [part[:1] for part in expected])
        for held in queries, sparse.csr_array(queries):
            assert_found(nearest(index, held, k), expected)
            assert_within(within(index, held, radii, sort=True), matrix, radii)
            assert_array_equal(count_within(index, held, radii), (matrix <= radii[:, None]).sum(1))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n_features", [1, 3, 7])
@pytest.mark.usefixtures("four_cores")
def test_a_tree_built_by_many_threads_is_sound(shape, n_features):
    X = SHAPES[shape](np.random.default_rng(0), (400_000 // n_features, n_features))
    index = build_index(X)
    with fastml.set_threads(1):
        assert_array_equal(build_index(X).nodes, index.nodes)
    assert is_well_formed(index.nodes, len(X))
    assert_array_equal(index.points, X[index.rows])
    leaves = index.nodes[:, 2] == 0
    starts, stops, _ = index.nodes[leaves].T
    assert_array_equal(index.boxes[leaves, 0], np.minimum.reduceat(index.points, starts))
    assert_array_equal(index.boxes[leaves, 1], np.maximum.reduceat(index.points, starts))
    assert not np.ptp(index.boxes[leaves][stops - starts > 30], axis=1).any()
    assert_found(nearest(index, X[:20], 3), nearest(Index(Metric(), X), X[:20], 3))


@pytest.mark.parametrize(("n_factors", "has_tree"), [(2, True), (4, True), (40, False)])
def test_wide_rows_get_a_tree_if_they_lie_near_a_surface(n_factors, has_tree):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, n_factors)) @ rng.normal(size=(n_factors, 64))
    assert (build_index(X).nodes is not None) == has_tree


@pytest.mark.parametrize("spread", [0, 0.01])
@pytest.mark.parametrize("n_clusters", [200, 307, 500])
@pytest.mark.parametrize("order", [np.asarray, np.sort, np.random.default_rng(1).permutation])
def test_wide_rows_in_many_tight_clusters_get_a_tree(spread, n_clusters, order):
    rng, labels = np.random.default_rng(0), order(np.arange(15_000) % n_clusters)
    X = rng.normal(size=(n_clusters, 40))[labels] + rng.normal(0, spread, (15_000, 40))
    assert build_index(X).nodes is not None


def test_wide_rows_of_a_few_categories_get_a_tree():
    levels = np.random.default_rng(0).integers(12, size=(30_000, 3))
    assert build_index(np.eye(12)[levels].reshape(-1, 36)).nodes is not None


@pytest.mark.parametrize("n_queries", [1, 4, 40])
def test_a_few_queries_walk_the_tree_of_wide_rows(n_queries):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(15_000, 2)) @ rng.normal(size=(2, 200))
    index = build_index(X)
    walk_ns, _ = walk.forecast(index, walk.batch_of(index, X[:n_queries], 5), 5)
    assert not screen.pays(index, n_queries, 5, walk_ns)


def test_points_at_every_scale_give_a_shallow_tree():
    X = np.tile(2.0 ** np.arange(-1074, 200), 3)[:, None]
    index = build_index(X, leaf_size=1)
    assert is_well_formed(index.nodes, len(X))
    assert len(index.nodes) == 2 * len(X) // 3 - 1


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [60, 500])
def test_a_row_is_not_its_own_neighbour_but_its_copies_are(n_rows, convert):
    X = SHAPES["ties"](np.random.default_rng(0), (n_rows, 2))
    matrix, index = reference.minkowski(X, X), build_index(convert(X))
    assert_found(nearest(index, None, 4, include_self=True), reference.k_nearest(matrix, 4))
    np.fill_diagonal(matrix, np.inf)
    assert_found(nearest(index, None, 4), reference.k_nearest(matrix, 4))
    assert_within(within(index, None, 1, sort=True), matrix, np.ones(n_rows))


WEIGHTS = np.array([0.25, 4])
METRICS = [
    ({"metric": "cosine"}, reference.cosine),
    ({"metric": "haversine"}, reference.haversine),
    ({"metric": "sqeuclidean"}, lambda a, b: reference.minkowski(a, b) ** 2),
    ({"metric": "chebyshev"}, lambda a, b: reference.minkowski(a, b, np.inf)),
    ({"metric": "l1"}, lambda a, b: reference.minkowski(a, b, 1)),
    ({"p": 3}, lambda a, b: reference.minkowski(a, b, 3)),
    ({"p": 0.5}, lambda a, b: reference.minkowski(a, b, 0.5)),
    (
        {"metric_params": {"w": WEIGHTS**2}},
        lambda a, b: reference.minkowski(a * WEIGHTS, b * WEIGHTS),
    ),
]


@pytest.mark.parametrize(("params", "definition"), METRICS, ids=[str(case[0]) for case in METRICS])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_each_metric_follows_its_definition(params, definition, convert):
    X, queries = np.split(np.random.default_rng(0).uniform(-1.5, 1.5, (650, 2)), [600])
    model = NearestNeighbors(**params).fit(convert(X))
    distances, rows = model.kneighbors(convert(queries))
    expected = reference.k_nearest(definition(queries, X), 5)
    assert_array_equal(rows, expected[1])
    assert_allclose(distances, expected[0], atol=1e-12)
    around = model.radius_neighbors(queries, distances[:, -1], False, sort_results=True)
    assert_array_equal(np.stack(around), rows)


@pytest.mark.parametrize("p", [1.0, 2.0, 3.0, np.inf])
def test_sparse_rows_give_the_answers_of_dense_ones(p):
    rng = np.random.default_rng(0)
    X = rng.integers(-2, 3, (200, 30)) * (rng.random((200, 30)) < 0.1).astype(float)
    X[::3, 0] += 1e9  # sums of products cancel here
    found = nearest(build_index(sparse.csr_array(X), Metric(p=p)), None, 9)
    assert_found(found, nearest(build_index(X, Metric(p=p)), None, 9))


@pytest.mark.parametrize("p", [1.0, 2.0, 3.0])
@pytest.mark.usefixtures("four_cores")
def test_sparse_rows_indexed_by_many_threads_have_their_columns_and_norms(p):
    rng = np.random.default_rng(0)
    X = rng.integers(-2, 3, (3001, 450)).astype(float)
    X[::7], X[:, ::9] = 0, 0
    index, expected = build_index(sparse.csr_array(X), Metric(p=p)), sparse.csr_array(X.T)
    for part in "indptr", "indices", "data":
        assert_array_equal(getattr(index.columns, part), getattr(expected, part), strict=True)
    assert_allclose(index.norms, (abs(X) ** p).sum(axis=1), rtol=1e-14)


@pytest.mark.parametrize("p", [1.0, 2.0, np.inf])
def test_wide_rows_within_a_radius(p):
    X = SHAPES["ties"](np.random.default_rng(0), (150, 70))
    matrix, index = reference.minkowski(X, X, p), build_index(X, Metric(p=p))
    radii = np.sort(matrix)[:, 5]
    for queries in X, None:
        assert_within(within(index, queries, radii, sort=True, include_self=True), matrix, radii)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_cosine_copes_with_rows_of_zeros_and_of_any_length(convert):
    X = convert(np.array([[0, 0], [1e-200, 0], [0, 1e200], [0, 0], [-3, 0]]))
    expected = [[0, 1, 1, 0, 1], [1, 0, 1, 1, 2], [1, 1, 0, 1, 1], [0, 1, 1, 0, 1], [1, 2, 1, 1, 0]]
    assert_array_equal(distances_to(build_index(X, Metric("cosine")), X), expected)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("convert", [np.asarray, np.float32, sparse.csr_array])
def test_cosine_refuses_rows_that_are_not_finite(value, convert):
    X = np.ones((3000, 11))
    X[-1, -1] = value
    with pytest.raises(ValueError, match="NaN or infinity"):
        NearestNeighbors(metric="cosine").fit(convert(X))


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("boxsize", [1.0, np.array([1, np.inf, 0.5])])
def test_distances_wrap_around_a_periodic_box(p, boxsize):
    X, queries = np.split(np.random.default_rng(0).uniform(-2, 2, (900, 3)), [800])
    distances, rows = KDTree(X, p=p, boxsize=boxsize).query(queries, 4)
    expected = reference.k_nearest(reference.minkowski(queries, X, p, boxsize), 4)
    assert_array_equal(rows, expected[1])
    assert_allclose(distances, expected[0])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
@pytest.mark.parametrize("eps", [0.5, 3])
def test_approximate_neighbours_are_within_their_guarantee(metric, eps):
    X, queries = np.split(np.random.default_rng(0).normal(size=(20_300, 5)), [20_000])
    tree = KDTree(X, metric=metric)
    exact, (distances, rows) = tree.query(queries, 5)[0], tree.query(queries, 5, eps=eps)
    assert (distances > exact).any()
    assert (distances <= (1 + eps) * exact).all()
    matrix = distances_to(tree._index_, queries)
    assert_array_equal(distances, np.take_along_axis(matrix, rows, axis=1))


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_squares_neither_underflow_nor_overflow(scale, convert):
    X = np.random.default_rng(0).normal(size=(300, 3))
    distances, rows = nearest(build_index(convert(X)), convert(X), 3)
    found = nearest(build_index(convert(scale * X)), convert(scale * X), 3)
    assert_found(found, (scale * distances, rows))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_a_wild_row_leaves_the_others_their_neighbours(convert):
    X = np.random.default_rng(0).normal(size=(100, 3))
    X[0] = -np.finfo(np.float64).max  # a common mark for missing data
    found = nearest(build_index(convert(X)), convert(X[1:]), 3)
    assert_array_equal(found.rows - 1, reference.k_nearest(reference.minkowski(X[1:], X[1:]), 3)[1])


@pytest.mark.parametrize("p", [1.5, 2.0, 7.0])
@pytest.mark.parametrize(
    ("convert", "tree"), [(np.asarray, True), (np.asarray, False), (sparse.csr_array, False)]
)
def test_wild_rows_have_their_own_neighbours_and_distances(p, convert, tree):
    X = np.random.default_rng(0).normal(size=(100, 3))
    X[-8:] *= 10.0 ** np.array([[50, 51, 160, 161, 162, 250, 305, 306]]).T
    gaps = abs(X[:, None] - X)
    peaks = gaps.max(axis=2)
    matrix = peaks * np.linalg.norm(gaps / np.maximum(peaks, 1e-300)[..., None], p, axis=2)
    index = build_index(convert(X), Metric(p=p), leaf_size=4, tree=tree)
    for queries in None, convert(X):
        distances, rows = nearest(index, queries, 100, include_self=True)
        assert_allclose(distances, np.sort(matrix), rtol=1e-11)
        assert_allclose(distances, np.take_along_axis(matrix, rows, axis=1), rtol=1e-11)
        assert_array_equal(np.sort(rows), np.tile(np.arange(100), (100, 1)))


@pytest.mark.parametrize(
    ("p", "scale"), [(1.5, 1e-250), (2.0, 1e-170), (3.0, 1e-300), (7.0, 1e-50)]
)
@pytest.mark.parametrize("n_features", [3, 9])
@pytest.mark.parametrize(
    ("convert", "tree"), [(np.asarray, True), (np.asarray, False), (sparse.csr_array, False)]
)
def test_tiny_columns_decide_among_rows_that_agree_in_the_others(
    p, scale, n_features, convert, tree
):
    fine = np.random.default_rng(0).normal(size=(240, n_features - 1))
    groups = np.arange(240) % 3
    X = convert(np.column_stack([scale * fine, groups]))
    matrix = np.where(groups == groups[:, None], scale * reference.minkowski(fine, fine, p), 1)
    distances, rows = reference.k_nearest(matrix, 5)
    radii = distances[:, 3:].mean(axis=1)
    index = build_index(X, Metric(p=p), leaf_size=4, tree=tree)
    for queries, n in (None, 240), (X, 240), (X[:1], 1), (sparse.csr_matrix(X[:9]), 9):
        for found in (
            nearest(index, queries, 4, include_self=True),
            within(index, queries, radii[:n], sort=True, include_self=True),
        ):
            assert_array_equal(found.rows.ravel(), rows[:n, :4].ravel())
            assert_allclose(found.distances.ravel(), distances[:n, :4].ravel(), rtol=1e-11)
        assert_array_equal(count_within(index, queries, 0), np.ones(n))
    assert_allclose(within(index, X[:1], 0.5, sort=True).distances, np.sort(matrix[0])[:80])


def test_a_query_of_zeros_tells_tiny_values_apart():
    X = np.column_stack([1e-200 * np.arange(90.0, 0, -1), np.arange(90) % 3])
    distances, rows = nearest(build_index(X), np.array([[0.0, 2]]), 2)
    assert_array_equal(rows, [[89, 86]])
    assert_allclose(distances, [[1e-200, 4e-200]])


@pytest.mark.parametrize("n_queries", [1, 50])
@pytest.mark.parametrize(
    ("convert", "tree"), [(np.asarray, True), (np.asarray, False), (sparse.csr_array, False)]
)
def test_a_query_of_zeros_tells_a_lone_tiny_value_from_a_copy(n_queries, convert, tree):
    X = np.column_stack([np.zeros(20_000), np.arange(20_000.0)])
    X[7] = 1e-200, 8
    index, queries = build_index(convert(X), tree=tree), convert(X[[8] * n_queries])
    assert_array_equal(nearest(index, queries, 1).rows, 8)
    assert_array_equal(nearest(index, convert(X[[3, 8]] + [[0.1], [0]]), 1).rows, [[3], [8]])
    assert_allclose(nearest(index, queries, 2).distances[0], [0, 1e-200])
    assert_allclose(within(index, queries, 0.5, sort=True).distances[:2], [0, 1e-200])
    assert_array_equal(count_within(index, queries, 0), 1)


@pytest.mark.parametrize("value", [1e-200, 1e200])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_a_matrix_of_distances_reaches_tiny_and_wild_rows(value, convert):
    line = np.append(np.arange(99.0), value)
    X, expected = convert(line[:, None]), abs(line - line[:, None])
    assert_allclose(distances_to(build_index(X), None), expected, rtol=1e-12)
    assert_allclose(distances_to(build_index(X[:5]), X), expected[:, :5], rtol=1e-12)
    assert_allclose(distances_to(build_index(X), X[:1]), expected[:1], rtol=1e-12)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_a_radius_may_reach_a_wild_row(convert):
    X = convert(np.append(np.arange(99.0), 1e200)[:, None])
    index = build_index(X)
    assert_array_equal(count_within(index, X[:2], [0.9e200, 1.1e200]), [99, 100])
    assert_allclose(within(index, X[:1], np.inf, sort=True).distances[-2:], [98, 1e200])


@pytest.mark.parametrize(("p", "scale", "offset"), [(50.0, 1, 1.7e9), (2.0, 2.0**-600, [0, 0, 1])])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_the_unit_follows_the_gaps_and_not_the_offset(p, scale, offset, convert):
    X = np.random.default_rng(0).integers(1000, size=(100, 3)) * [1.0, 1, 0]
    moved = convert(scale * X + offset)
    found = nearest(build_index(moved, Metric(p=p)), moved, 3)
    assert_array_equal(found.rows, reference.k_nearest(reference.minkowski(X, X, p), 3)[1])


@pytest.mark.parametrize("p", [0.3, 1.5, 6.9, 7.5, 300.0, 1e9])
@pytest.mark.parametrize(
    ("convert", "tree"), [(np.asarray, True), (np.asarray, False), (sparse.csr_array, False)]
)
def test_any_power_keeps_its_digits_over_many_decades(p, convert, tree):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3)) * 10.0 ** rng.integers(-9, 9, (200, 1))
    gaps = abs(X[:, None] - X)
    peaks = gaps.max(axis=2)
    matrix = peaks * np.linalg.norm(gaps / np.maximum(peaks, 1e-99)[..., None], p, axis=2)
    index = build_index(convert(X), Metric(p=p), leaf_size=4, tree=tree)
    measured = distances_to(index, convert(X))
    assert_allclose(measured, matrix, rtol=1e-11)
    expected = reference.k_nearest(measured, 4)
    assert_found(nearest(index, convert(X), 4), expected)
    assert_within(
        within(index, convert(X), expected[0][:, 3], sort=True), measured, expected[0][:, 3]
    )


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
@pytest.mark.parametrize("p", [2, 300])
def test_a_periodic_box_may_be_of_any_size(scale, p):
    X = np.random.default_rng(0).uniform(-2, 2, (300, 3))
    distances, rows = KDTree(X, p=p, boxsize=1.5).query(X, 3)
    found = KDTree(scale * X, p=p, boxsize=scale * 1.5).query(scale * X, 3)
    assert_found(found, (scale * distances, rows))


@pytest.mark.parametrize("scale", [1e-20, 2.0**-600])
def test_rows_around_the_corner_of_a_vast_box_keep_their_digits(scale):
    X = scale * np.random.default_rng(0).normal(size=(300, 3))
    assert_found(KDTree(X, boxsize=1.0).query(X, 3), KDTree(X).query(X, 3))


@pytest.mark.parametrize("metric", ["sqeuclidean", "haversine"])
def test_squares_that_float64_cannot_hold_are_refused(metric):
    with pytest.raises(ValueError, match="leave float64"):
        KDTree(1e-170 * np.random.default_rng(0).random((30, 2)), metric=metric)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e9), (2.0**-75, 0), (2.0**70, 0)])
@pytest.mark.parametrize(("n_rows", "n_features", "k"), [(13, 1, 1), (401, 9, 5), (4096, 2, 20)])
def test_shortlists_miss_no_neighbour(shape, scale, offset, n_rows, n_features, k):
    data = scale * SHAPES[shape](np.random.default_rng(0), (n_rows + 40, n_features))
    data[::2] += offset
    X, queries = data[:n_rows], np.vstack([data[:1], data[n_rows:]])
    index = Index(Metric(), X)
    assert walk.batch_of(index, queries, k).shortlists
    assert_found(
        nearest(index, queries, k), reference.k_nearest(reference.minkowski(queries, X), k)
    )


@pytest.mark.parametrize("p", [1.0, 2.0, np.inf])
@pytest.mark.parametrize("n_queries", [1, 50])
def test_counts_are_exact_when_whole_nodes_lie_within_the_radius(p, n_queries):
    X = np.random.default_rng(0).integers(60, size=(20_000, 2)).astype(np.float32)
    queries, radii = X[:n_queries], np.arange(50.0)[-n_queries:]
    expected = (reference.minkowski(queries, X, p) <= radii[:, None]).sum(axis=1)
    assert_array_equal(count_within(build_index(X, Metric(p=p)), queries, radii), expected)


@pytest.mark.parametrize(("p", "n_queries"), [(2.0, 1), (2.5, 70)])
def test_a_scan_cut_by_points(p, n_queries):
    X = np.random.default_rng(0).normal(size=(1000, 40))
    found = nearest(build_index(X, Metric(p=p)), -X[:n_queries], 3)
    assert_allclose(found, reference.k_nearest(reference.minkowski(-X[:n_queries], X, p), 3))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("p", [1.0, 2.0, 3.0, 20.0, np.inf])
@pytest.mark.parametrize(("n_features", "dtype"), [(32, float), (41, np.float32), (103, float)])
def test_sifting_misses_no_neighbour(shape, p, n_features, dtype):
    data = SHAPES[shape](np.random.default_rng(0), (2103, n_features)).astype(dtype)
    index, queries = Index(Metric(p=p), data[3:]), data[: n_features // 32 or 1]
    assert scan.sifts(index, len(queries), 7)
    matrix = distances_to(index, queries)
    expected = reference.k_nearest(matrix, 7)
    radii = expected[0][:, -1]
    assert_found(nearest(index, queries, 7), expected)
    assert_within(within(index, queries, radii, sort=True), matrix, radii)
    assert_array_equal(count_within(index, queries, radii), (matrix <= radii[:, None]).sum(1))


@pytest.mark.parametrize("tree", [True, False])
def test_more_neighbours_than_a_packet_holds(tree):
    X = SHAPES["ties"](np.random.default_rng(0), (20_000, 3))
    index = build_index(X, tree=True) if tree else Index(Metric(), X)
    expected = reference.k_nearest(reference.minkowski(X[:5], X), 17_000)
    assert_found(nearest(index, X[:5], 17_000), expected)
