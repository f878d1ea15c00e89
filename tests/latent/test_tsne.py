import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness

from fastml._algorithms.manifold.forces import Forces, table_of
from fastml._algorithms.manifold.tsne import neighbour_chances
from fastml.manifold import TSNE

DIGITS, LABELS = load_digits(return_X_y=True)


def measured(points, angle):
    """Return our forces, and the definition's pull, push and sums of kernel values."""
    (n, k), table = points.shape, table_of(points)
    links = sparse.random_array((n, n), density=0.3, format="csr", dtype=np.float32, rng=0)
    forces = Forces(links, k, angle)
    forces.regroup(table[::-1].copy() if angle == 0 else table)  # the points then move
    forces.measure(table, table)
    gaps, freedom = points[:, None] - points, max(k - 1, 1)
    near = 1 / (1 + (gaps**2).sum(axis=2) / freedom)
    values = near ** ((freedom + 1) / 2)
    pull, push = (np.einsum("ij,ijk->ik", w * near, gaps) for w in (-links.toarray(), values))
    return forces, pull, push, values.sum(axis=1)


@given(st.integers(2, 150), st.integers(1, 4), st.booleans())
def test_forces_equal_their_definition(n_points, k, has_copies):
    points = 3 * np.random.default_rng(n_points).normal(size=(n_points, k))
    points[: has_copies * n_points // 2] = points[-1]
    forces, pull, push, sums = measured(points, 0)
    assert_allclose(forces.pull[:, :k], pull, atol=1e-4)
    assert_allclose(forces.push[:, :k], push, atol=1e-4)
    assert_allclose(forces.push[:, -1], sums, rtol=1e-5)


def test_cells_err_by_a_few_hundredths():
    forces, _, push, sums = measured(20 * np.random.default_rng(0).normal(size=(800, 2)), 0.5)
    assert 1e-5 < np.linalg.norm(forces.push[:, :2] - push) / np.linalg.norm(push) < 0.03
    assert forces.push[:, -1].sum() == pytest.approx(sums.sum(), rel=0.03)


@given(st.integers(5, 100), st.sampled_from([1e-100, 1, 1e100]))
def test_chances_are_gaussian_with_the_asked_perplexity(k, unit):
    distances = np.sort(np.random.default_rng(k).random((3, k)))
    chances = neighbour_chances(
        (distances * unit, np.tile(np.arange(k), (3, 1))), k / 3, k
    ).toarray()
    assert_allclose(chances.sum(axis=1), 1, rtol=1e-5)
    assert_allclose(np.exp(stats.entropy(chances, axis=1)), k / 3, rtol=1e-4)
    assert np.corrcoef(distances[0, :4] ** 2, np.log(chances[0, :4]))[0, 1] < -0.9999


@pytest.mark.parametrize("k", [2, 3, 4])
def test_the_reported_divergence_is_the_maps(k):
    X = DIGITS[:60]
    model = TSNE(k, perplexity=8, method="exact", max_iter=400).fit(X)
    rows = cdist(X, X).argsort(axis=1)[:, 1:]
    P = neighbour_chances((np.take_along_axis(cdist(X, X), rows, 1), rows), 8, 60).toarray()
    Q = (1 + cdist(model.embedding_, model.embedding_) ** 2 / (k - 1)) ** (-k / 2) - np.eye(60)
    assert model.kl_divergence_ == pytest.approx(stats.entropy(P + P.T, Q, axis=None), abs=1e-4)
    assert model.kl_divergence_ < 0.5


def test_digits_keep_their_neighbours_and_new_ones_land_among_their_kind():
    model = TSNE().fit(DIGITS[:600])
    before, places = model.embedding_.copy(), model.transform(DIGITS[600:800])
    assert trustworthiness(DIGITS[:600], before) > 0.99
    assert (LABELS[cdist(places, before).argmin(axis=1)] == LABELS[600:800]).mean() > 0.9
    assert cdist(places, before).min() > 0
    assert_array_equal(model.transform(DIGITS[:600]), before)
    assert_array_equal(model.transform(DIGITS[605:606]), places[5:6])


def test_precomputed_distances_give_the_same_map():
    X, options = DIGITS[:80], {"init": "random", "random_state": 0, "max_iter": 250}
    expected = TSNE(**options).fit_transform(X)
    assert_allclose(TSNE(metric="precomputed", **options).fit_transform(cdist(X, X)), expected)


def test_a_map_without_clusters_opens_up_after_exaggeration():
    X = np.random.default_rng(0).normal(size=(500, 40))
    assert TSNE(max_iter=500).fit_transform(X).std(axis=0).min() > 1
    assert np.isfinite(TSNE(perplexity=3).fit_transform(np.ones((20, 1)))).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"perplexity": 40}, r"perplexity \(40\) must be less than n_samples \(40\)"),
        ({"n_components": 4}, "Use 'exact'"),
        ({"metric": "precomputed"}, "init='random'"),
        ({"init": np.zeros((3, 2))}, "init must have the shape"),
    ],
)
def test_a_refusal_names_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        TSNE(**options).fit(np.eye(40))


def test_the_tree_is_built_anew_when_the_points_have_mixed():
    table = table_of(np.random.default_rng(0).normal(size=(500, 2)))
    stale, fresh = (Forces(sparse.csr_array((500, 500), dtype=np.float32), 2, 0.5) for _ in "ab")
    for forces, before in (stale, table[::-1].copy()), (fresh, table):
        forces.regroup(before)
        forces.measure(table, table)
    assert_array_equal(stale.push, fresh.push)
