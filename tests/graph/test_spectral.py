import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn import cluster, manifold
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsTransformer

from fastml._runtime import memory
from fastml.cluster import SpectralClustering, spectral_clustering
from fastml.graph import sweep_cut
from fastml.manifold import SpectralEmbedding, spectral_embedding
from tests.reference import graph as naive

each_method = pytest.mark.parametrize("method", ["kmeans", "cluster_qr", "discretize", "sweep"])


def assert_same_partition(found, expected):
    assert adjusted_rand_score(found, expected) == 1


def blobs(sizes, spacing, spread=0.5):
    truth = np.arange(len(sizes)).repeat(sizes)
    noise = np.random.default_rng(0).uniform(0, 2 * spread, (len(truth), 2))
    return noise + spacing * truth[:, None], truth


@each_method
def test_components_of_very_different_sizes_become_the_clusters(method):
    X, truth = blobs([12, 12, 40, 150, 400], spacing=30)
    model = SpectralClustering(
        5, affinity="nearest_neighbors", assign_labels=method, random_state=0
    )
    assert_same_partition(model.fit_predict(X), truth)


@each_method
def test_a_row_whose_affinities_all_underflow_is_a_cluster(method):
    X, truth = blobs([50, 1, 70], spacing=200)
    model = SpectralClustering(3, assign_labels=method, random_state=0)
    assert_same_partition(model.fit_predict(X), truth)


@each_method
def test_a_faint_outlier_joins_its_nearest_cluster(method):
    X, truth = blobs([50, 60], spacing=2.5)
    X[0] = -8, -8
    model = SpectralClustering(2, assign_labels=method, random_state=0)
    assert_same_partition(model.fit_predict(X), truth)


@each_method
def test_a_long_chain_is_cut_once_in_the_middle(method):
    labels = spectral_clustering(
        naive.grid(5000), n_clusters=2, assign_labels=method, random_state=0
    )
    (place,) = np.flatnonzero(np.diff(labels))
    assert abs(place - 2500) < 100


def test_more_components_than_clusters_are_kept_whole():
    A = naive.cliques([4, 9, 6, 3, 8], [0] * 4)
    with pytest.warns(UserWarning, match="5 components for 3 clusters"):
        labels = spectral_clustering(A, n_clusters=3, random_state=0)
    assert_same_partition(labels, np.repeat([0, 1, 0, 0, 2], [4, 9, 6, 3, 8]))


@each_method
def test_features_too_wide_for_gamma_are_reported(method):
    with pytest.warns(UserWarning, match="20 components.*lower gamma"):
        SpectralClustering(2, assign_labels=method).fit(100.0 * np.arange(20)[:, None])


def test_a_callable_may_return_a_sparse_graph_of_many_rows(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 10**8)
    model = SpectralEmbedding(1, affinity=lambda X: naive.grid(len(X)))
    steps = np.diff(model.fit_transform(np.zeros((5000, 1)))[::100, 0])
    assert abs(np.sign(steps).sum()) == steps.size


def test_a_graph_with_wide_indices_is_clustered_and_left_alone():
    A = naive.cliques([20] * 3, [0.1] * 2)
    A.indices, A.indptr = A.indices.astype(np.int64), A.indptr.astype(np.int64)
    before = A.toarray()
    assert_same_partition(spectral_clustering(A, n_clusters=3), np.arange(60) // 20)
    assert_array_equal(A.toarray(), before)


@pytest.mark.parametrize(
    "params",
    [
        {"gamma": 30},
        {"gamma": 30, "assign_labels": "cluster_qr"},
        {"gamma": 30, "assign_labels": "discretize"},
        {"affinity": "nearest_neighbors", "n_neighbors": 40},
        {"affinity": "precomputed_nearest_neighbors", "n_neighbors": 40},
        {"affinity": "laplacian", "gamma": 9},
        {"affinity": "polynomial", "gamma": 0.5, "degree": 2, "coef0": 2},
        {"affinity": lambda a, b, c: np.exp(-c * abs(a - b).sum()), "kernel_params": {"c": 9}},
    ],
)
def test_graph_and_labels_are_scikit_learns(params):
    X = make_moons(130, noise=0.05, random_state=0)[0]
    X = cdist(X, X) if params.get("affinity") == "precomputed_nearest_neighbors" else X
    ours, theirs = (
        kind(2, random_state=0, **params).fit(X)
        for kind in (SpectralClustering, cluster.SpectralClustering)
    )
    assert type(ours.affinity_matrix_) is type(theirs.affinity_matrix_)
    assert_allclose(*(naive.dense(model.affinity_matrix_) for model in (ours, theirs)), atol=1e-12)
    assert_same_partition(ours.labels_, theirs.labels_)


def test_neighbours_may_come_from_a_sparse_graph_of_distances():
    X = make_moons(130, noise=0.05, random_state=0)[0]
    distances = KNeighborsTransformer(n_neighbors=15).fit_transform(X)
    given = SpectralClustering(2, affinity="precomputed_nearest_neighbors").fit(distances)
    found = SpectralClustering(2, affinity="nearest_neighbors").fit(X)
    assert_array_equal(given.affinity_matrix_.toarray(), found.affinity_matrix_.toarray())


@pytest.mark.parametrize("method", ["kmeans", "sweep"])
def test_masses_move_the_cut(method):
    def place(masses):
        options = {"n_clusters": 2, "assign_labels": method, "masses": masses, "random_state": 0}
        return np.diff(spectral_clustering(naive.grid(100), **options)).nonzero()[0].item() + 1

    assert place("ones") == 50
    assert place(np.where(np.arange(100) < 20, 100, 1)) < 30


def test_normalised_rows_are_what_k_means_sees():
    A = naive.power_law(300, 2)
    vectors = manifold.spectral_embedding(A.toarray(), n_components=4, drop_first=False)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    expected = cluster.KMeans(4, n_init=10, random_state=0).fit_predict(vectors)
    labels = spectral_clustering(A, n_clusters=4, normalize_rows=True, random_state=0)
    assert_same_partition(labels, expected)


def test_sweeps_split_the_lightest_bridges_first_and_give_a_dendrogram():
    A = naive.cliques([10] * 5, [0.01, 1e-4, 1, 1e-6])
    model = SpectralClustering(5, affinity="precomputed", assign_labels="sweep").fit(A)
    assert hierarchy.is_valid_linkage(model.linkage_matrix_)
    assert sorted(hierarchy.dendrogram(model.linkage_matrix_, no_plot=True)["leaves"]) == [
        *range(5)
    ]
    for groups in [0, 0, 0, 0, 1], [0, 0, 2, 2, 1], [0, 3, 2, 2, 1], [0, 1, 2, 3, 4]:
        merged = hierarchy.fcluster(model.linkage_matrix_, max(groups) + 1, "maxclust")
        assert_same_partition(merged[model.labels_], np.repeat(groups, 10))
    assert_allclose(model.cut_scores_[-1], sweep_cut(A, np.arange(50), naive.degrees(A)).score)


@each_method
@pytest.mark.parametrize("n_clusters", [1, 6])
def test_one_cluster_or_one_for_each_row(method, n_clusters):
    labels = spectral_clustering(naive.grid(6), n_clusters=n_clusters, assign_labels=method)
    assert_array_equal(np.unique(labels), np.arange(n_clusters))


@pytest.mark.parametrize(
    "params", [{}, {"affinity": "rbf"}, {"affinity": lambda X: 1 / (1 + cdist(X, X))}]
)
def test_the_embedding_is_scikit_learns(params):
    X = np.random.default_rng(0).random((700, 3)) * [4, 3, 1]
    expected = manifold.SpectralEmbedding(3, random_state=0, **params).fit_transform(X)
    found = SpectralEmbedding(3, **params).fit_transform(X)
    assert_allclose(found, expected, atol=1e-5 * abs(expected).max())


def test_a_tolerance_of_zero_gives_nearly_all_digits():
    options = {"n_components": 3, "norm_laplacian": False, "drop_first": False, "eigen_tol": 0}
    found = spectral_embedding(naive.grid(900), **options)
    waves = np.cos(np.outer(np.arange(900) + 0.5, [0, 1, 2]) * np.pi / 900)
    assert_allclose(abs(found), abs(waves) / np.linalg.norm(waves, axis=0), atol=1e-11)


def test_embedding_a_disconnected_graph_warns():
    with pytest.warns(UserWarning, match="not fully connected"):
        SpectralEmbedding().fit(blobs([50, 50], spacing=30)[0])


PATH = naive.grid(5).toarray()


@pytest.mark.parametrize("kind", [SpectralClustering, SpectralEmbedding])
@pytest.mark.parametrize(
    ("affinity", "X", "message"),
    [
        ("precomputed", np.triu(PATH), r"symmetric.*\(A \+ A.T\) / 2"),
        ("precomputed", sparse.csr_array(-PATH), "non-negative"),
        ("precomputed", PATH[:4], "square"),
        ("precomputed_nearest_neighbors", PATH[:4], "square"),
        ("rbf", np.zeros((2_000_000, 1)), 'GB of memory.*affinity="nearest_neighbors"'),
    ],
)
def test_a_bad_graph_gets_a_clear_error(kind, affinity, X, message):
    with pytest.raises(ValueError, match=message):
        kind(2, affinity=affinity).fit(X)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SpectralClustering(6), "n_samples=5 should be >= n_clusters=6"),
        (SpectralClustering(2, masses=[1, 1, -1, 1, 1]), "masses must be non-negative"),
        (SpectralClustering(2, assign_labels="sweep", normalize_rows=True), "takes neither"),
        (SpectralEmbedding(5), "n_components must be at most 4"),
    ],
)
def test_a_bad_parameter_gets_a_clear_error(model, message):
    with pytest.raises(ValueError, match=message):
        model.set_params(affinity="precomputed").fit(PATH)
