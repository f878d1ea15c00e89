import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn import cluster
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import kneighbors_graph

import fastml
from fastml._algorithms.proximity import centroids, matrix, spanning
from fastml.cluster import AgglomerativeClustering, linkage
from tests.reference.proximity import assert_greedy

METHODS = ["single", "complete", "average", "centroid", "ward"]
each_method = pytest.mark.parametrize("method", METHODS)
each_shared_method = pytest.mark.parametrize("method", ["single", "complete", "average", "ward"])


def cloud(n_rows, n_features):
    return np.random.default_rng(n_rows).normal(size=(n_rows, n_features))


@each_method
@pytest.mark.parametrize("shape", [(2, 1), (17, 3), (2400, 2), (600, 20), (300, 70)])
def test_untied_rows_give_scipys_matrix(method, shape):
    X = cloud(*shape)
    expected = hierarchy.linkage(X, method)
    assert_allclose(linkage(X, method), expected, rtol=1e-10)
    assert_allclose(linkage(pdist(X), method), expected, rtol=1e-10)


@each_method
@settings(max_examples=30)
@given(
    seed=st.integers(0, 2**32 - 1),
    shape=st.tuples(st.integers(2, 120), st.integers(1, 3)),
    side=st.sampled_from([1, 2, 5, 40]),
    as_if_large=st.booleans(),
)
def test_copies_and_ties_give_a_valid_tree(method, seed, shape, side, as_if_large):
    X = np.random.default_rng(seed).integers(side, size=shape)
    with pytest.MonkeyPatch.context() as patch:
        if as_if_large:
            patch.setattr(matrix, "_CACHED_ROWS", 0)
            patch.setattr(spanning, "_FEW_ROWS", 0)
            patch.setattr(centroids, "_FEW_CLUSTERS", 1)
            patch.setattr(centroids, "_FEW_MERGES", 0)
        merges = linkage(X, method)
    assert hierarchy.is_valid_linkage(merges)
    assert_greedy(merges, X, method)
    assert_greedy(linkage(pdist(X), method), X, method)


@pytest.mark.parametrize("method", ["single", "ward"])
@pytest.mark.usefixtures("four_cores")
def test_ties_are_broken_alike_on_any_number_of_threads(method):
    X = np.random.default_rng(0).integers(150, size=(20_000, 2))
    with fastml.set_threads(1):
        expected = linkage(X, method)
    assert_array_equal(linkage(X, method), expected)


@pytest.mark.parametrize("method", ["single", "complete", "average"])
@pytest.mark.parametrize("metric", ["cityblock", "chebyshev", "cosine", "sqeuclidean"])
def test_metrics_and_given_distances(method, metric, monkeypatch):
    monkeypatch.setattr(spanning, "_FEW_ROWS", 100)
    X = cloud(300, 2)
    distances = pdist(X, metric)
    expected = hierarchy.linkage(distances, method)[:, 2]
    for given_as in (X, metric), (distances, metric), (squareform(distances), "precomputed"):
        assert_allclose(linkage(given_as[0], method, given_as[1])[:, 2], expected, atol=1e-12)


@each_method
@pytest.mark.parametrize(("scale", "shift"), [(1, 2.0**30), (2.0**-600, 0), (2.0**600, 0)])
def test_the_origin_and_the_unit_do_not_matter(method, scale, shift):
    X = np.rint(cloud(50, 3) * 2**20) / 2**20
    expected = linkage(X, method) * [1, 1, scale, 1]
    assert_allclose(linkage(X * scale + shift, method), expected, rtol=1e-12)
    assert_allclose(linkage(pdist(X) * scale, method), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.zeros((2_000_000, 1)), ["average"], "GB .* 'single', 'ward' and 'centroid'"),
        (np.ones(4), [], "reshape"),
        ([1, -1, 1], [], "non-negative"),
        ([1, np.nan, 1], [], "NaN"),
        (np.eye(3), ["ward", "precomputed"], "only on rows"),
        (np.eye(3), ["centroid", "cosine"], "'euclidean'"),
        (np.eye(3), ["median"], "nearest is 'centroid'"),
        (np.eye(3)[:1], [], "1 sample"),
        (np.eye(40, 1, -1) * 1e300, [], "overflow"),
    ],
)
def test_what_cannot_be_linked_is_refused(X, options, message):
    with pytest.raises(ValueError, match=message):
        linkage(X, *options)


def assert_as_scikit_learn(X, **params):
    ours = AgglomerativeClustering(compute_distances=True, **params).fit(X)
    theirs = cluster.AgglomerativeClustering(compute_distances=True, **params).fit(X)
    assert_array_equal(ours.children_, np.sort(theirs.children_[: len(ours.children_)]))
    assert_allclose(ours.distances_, theirs.distances_[: len(ours.children_)])
    assert_array_equal(
        ours.labels_[:, None] == ours.labels_, theirs.labels_[:, None] == theirs.labels_
    )
    assert ours.n_connected_components_ == theirs.n_connected_components_
    return ours, theirs


@each_shared_method
@pytest.mark.parametrize(
    "cut", [{"n_clusters": 9}, {"n_clusters": 120}, {"n_clusters": None, "distance_threshold": 0.7}]
)
@pytest.mark.parametrize("connectivity", [None, lambda X: kneighbors_graph(X, 6)])
def test_the_estimator_agrees_with_scikit_learn(method, cut, connectivity):
    ours, theirs = assert_as_scikit_learn(
        cloud(200, 3), linkage=method, connectivity=connectivity, **cut
    )
    if method != "single":  # for which scikit-learn lists each pair of children in any order
        assert_array_equal(ours.labels_, theirs.labels_)
        assert ours.children_.shape == theirs.children_.shape
    assert len(hierarchy.dendrogram(ours.linkage_matrix_, no_plot=True)["leaves"]) == 200


@pytest.mark.parametrize("metric", ["manhattan", "cosine", "precomputed"])
def test_a_graph_in_pieces_is_completed(metric):
    X = cloud(60, 4)
    graph = kneighbors_graph(X, 1)
    X = pairwise_distances(X) if metric == "precomputed" else X
    with pytest.warns(UserWarning, match="connected components"):
        assert_as_scikit_learn(X, linkage="average", connectivity=graph, metric=metric)


@each_method
def test_a_complete_graph_constrains_nothing(method):
    X = np.random.default_rng(0).integers(4, size=(40, 2))
    model = AgglomerativeClustering(linkage=method, connectivity=np.ones((40, 40))).fit(X)
    assert_greedy(model.linkage_matrix_, X, method)


@pytest.mark.parametrize("method", ["ward", "average"])
def test_a_hub_may_absorb_its_neighbours_one_by_one(method):
    X, star = cloud(150, 3), np.zeros((150, 150))
    star[0] = 1
    assert_as_scikit_learn(X, linkage=method, connectivity=star, n_clusters=40)


def test_a_threshold_stops_centroid_linkage_at_the_first_merge_above_it():
    model = AgglomerativeClustering(None, linkage="centroid", distance_threshold=1.9)
    assert model.fit([[0, 0], [2, 0], [1, 1.8]]).n_clusters_ == 3
    assert_allclose(model.distances_, [2, 1.8])


def test_a_function_may_give_the_distances_and_a_folder_may_keep_the_tree(tmp_path):
    X = cloud(30, 2)
    model = AgglomerativeClustering(
        linkage="average", metric=pairwise_distances, memory=str(tmp_path)
    )
    for n_clusters in 2, 3:
        assert model.set_params(n_clusters=n_clusters).fit(X).labels_.max() == n_clusters - 1
        assert_allclose(model.linkage_matrix_, linkage(X, "average"))
    assert len(list(tmp_path.rglob("output.pkl"))) == 1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_clusters": None}, "Exactly one"),
        ({"n_clusters": 6}, "more clusters than samples"),
        ({"n_clusters": None, "distance_threshold": 1, "compute_full_tree": False}, "must be True"),
        ({"connectivity": np.eye(4)}, "each of the 5 rows"),
        ({"linkage": "single", "metric": lambda X: np.eye(2)}, "shape"),
    ],
)
def test_contradictory_parameters_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        AgglomerativeClustering(**params).fit(cloud(5, 2))


@pytest.mark.parametrize("method", ["single", "complete", "average", "centroid", "ward"])
@pytest.mark.parametrize("n_rows", [30, 1300])
def test_a_tiny_column_orders_the_merges_of_rows_that_agree_in_the_others(method, n_rows):
    fine = np.random.default_rng(0).normal(size=(2, n_rows, 1))
    X = np.column_stack([1e-250 * fine.ravel(), np.repeat([1.0, 2.0], n_rows)])
    expected = np.sort(np.concatenate([linkage(group, method)[:, 2] for group in fine]))
    heights = linkage(X, method)[:, 2]
    assert_allclose(np.sort(heights[:-1]), 1e-250 * expected, rtol=1e-9)
    assert_allclose(heights[-1], n_rows**0.5 if method == "ward" else 1)
