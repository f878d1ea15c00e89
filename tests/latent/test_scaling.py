import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist, pdist
from sklearn import manifold as theirs
from sklearn.datasets import make_swiss_roll

from fastml._algorithms.manifold.geodesics import edges_of, geodesic_distances
from fastml.manifold import MDS, ClassicalMDS, Isomap, Sammon

ROWS = np.random.default_rng(0).normal(size=(50, 4)) * [4, 2, 1, 0.5]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "precomputed"])
def test_classical_scaling_agrees_with_scikit_learn(metric):
    X = cdist(ROWS, ROWS) if metric == "precomputed" else ROWS
    ours, other = ClassicalMDS(metric=metric).fit(X), theirs.ClassicalMDS(metric=metric).fit(X)
    assert_allclose(ours.embedding_, other.embedding_, atol=1e-9)
    assert_allclose(ours.eigenvalues_, other.eigenvalues_)


@pytest.mark.parametrize("options", [{"init": "classical_mds"}, {"init": "random", "n_init": 2}])
def test_smacof_takes_scikit_learns_steps(options):
    ours, other = (kind(random_state=0, **options).fit(ROWS) for kind in (MDS, theirs.MDS))
    assert_allclose(ours.embedding_, other.embedding_, atol=1e-6)
    assert (ours.stress_, ours.n_iter_) == (pytest.approx(other.stress_), other.n_iter_)


def test_ordinal_scaling_needs_only_the_order():
    flat = ROWS[:, :2]
    model = MDS(metric_mds=False, metric="precomputed", init="classical_mds")
    model.fit(cdist(flat, flat) ** 3)
    assert model.stress_ < 0.02
    assert stats.spearmanr(pdist(model.embedding_), pdist(flat)).statistic > 0.999


def test_sammons_map_is_stationary_and_reports_its_stress():
    model, given = Sammon(eps=1e-12).fit(ROWS), cdist(ROWS, ROWS) + np.eye(50)
    points = model.embedding_
    found = cdist(points, points) + np.eye(50)
    assert model.stress_ == pytest.approx(((found - given) ** 2 / given).sum() / (given.sum() - 50))
    slopes = np.einsum("ij,ijk->ik", 1 / given - 1 / found, points[:, None] - points)
    assert abs(slopes).max() < 1e-3


def test_sammon_keeps_equal_rows_together():
    X = np.vstack([ROWS, ROWS[:5], ROWS[5:10] + 1e-14])
    model = Sammon(init="random", random_state=0).fit(X)
    assert_allclose(model.embedding_[50:], model.embedding_[:10], atol=1e-5)
    assert model.stress_ < 0.05


@given(st.integers(1, 60), st.floats(0, 0.5))
def test_shortest_paths_equal_scipys(n, density):
    graph = sparse.random_array((n, n), density=density, format="csr", rng=n)
    graph.data = graph.data.round(1)  # ties, and edges of length zero
    assert_allclose(geodesic_distances(edges_of(graph), n), shortest_path(graph, "D", False))


def test_isomap_unrolls_a_swiss_roll():
    X, turn = make_swiss_roll(900, random_state=0)
    model = Isomap(n_neighbors=8).fit(X[:800])
    places = np.vstack([model.embedding_, model.transform(X[800:])])
    assert abs(np.corrcoef(places[:, 0], turn**2)[0, 1]) > 0.999  # the length along the spiral
    assert abs(np.corrcoef(places[:, 1], X[:, 1])[0, 1]) > 0.95


@pytest.mark.parametrize("options", [{}, {"n_neighbors": None, "radius": 6}, {"p": 1}])
def test_isomap_agrees_with_scikit_learn(options):
    ours, other = (kind(**options).fit(ROWS) for kind in (Isomap, theirs.Isomap))
    assert_allclose(ours.transform(ROWS + 0.1), other.transform(ROWS + 0.1), atol=1e-8)
    assert ours.reconstruction_error() == pytest.approx(other.reconstruction_error())


def test_a_disconnected_graph_is_named_and_joined_at_its_nearest_rows():
    line = np.array([[0.0], [0], [1], [20], [21], [10], [11]])
    with pytest.warns(UserWarning, match="disconnected: it has 3 .* Raise n_neighbors"):
        model = Isomap(n_neighbors=1, n_components=1).fit(line)
    assert_allclose(model.dist_matrix_, cdist(line, line))


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (ClassicalMDS(4), np.eye(3), "n_components=4 is more than n_samples=3"),
        (Isomap(n_components=4), np.eye(3), "n_components=4 is more than n_samples=3"),
        (Isomap(radius=1), np.eye(9), "either n_neighbors or radius"),
        (MDS(metric="precomputed"), np.tri(3), "symmetric"),
        (Sammon(), np.zeros((10**6, 1)), "GB of memory"),
    ],
)
def test_a_refusal_names_the_cause(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)


@pytest.mark.parametrize("model", [MDS(), Isomap(n_neighbors=2)])
@pytest.mark.parametrize(("unit", "message"), [(1e-170, "underflow"), (1e170, "overflow")])
def test_distances_that_cannot_be_squared_are_refused(model, unit, message):
    with pytest.raises(ValueError, match=f"squared distances {message}"):
        model.fit(np.eye(3) * unit)
