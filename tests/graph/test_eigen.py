import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

import fastml
from fastml._algorithms.graph import blocks, iteration, multilevel
from fastml._algorithms.graph.eigen import lowest_eigenpairs
from fastml.graph import fiedler_vector, spectral_bisection
from fastml.graph._inputs import check_graph
from tests.reference import graph as naive

GRAPHS = {
    "chain": naive.grid(700),
    "square": naive.grid(26, 26),
    "cube": naive.grid(9, 9, 9),
    "uneven grid": naive.grid(30, 22, decades=4),
    "star": naive.star(700),
    "hypercube": naive.hypercube(9),
    "complete": naive.cliques([610], []),
    "barbell": naive.cliques([120, *[1] * 400, 130], [1] * 401),
    "caves": naive.cliques([20] * 30, [0.01] * 29),
    "expander": naive.expander(700),
    "communities": sparse.block_diag([naive.expander(250)] * 4, "csr")
    + naive.joined([0, 250, 500], [251, 501, 751], [1, 2, 3], 1000),
    "power law": naive.power_law(700, 3),
    "tree": naive.power_law(700, 1),
    "plane": naive.neighbours(700, 2),
    "cloud": naive.neighbours(700, 10),
    "smooth kernel": naive.rbf(650, 2, gamma=0.1),
    "sharp kernel": naive.rbf(650, 2, gamma=3),
    "kernel of low rank": naive.rbf(650, 1, gamma=0.01),
    "tiny": naive.grid(4, 5),
    "pieces": sparse.block_diag([naive.grid(300), naive.star(5), naive.grid(20, 20)], "csr"),
}


def solve(A, masses, count):
    pairs = lowest_eigenpairs(check_graph(A), masses, count)
    assert pairs.converged
    return pairs.values, pairs.vectors


def assert_lowest_pairs(A, masses, count):
    values, vectors = solve(A, masses, count)
    assert_allclose(values, naive.eigenvalues(A, masses, count), rtol=1e-6, atol=1e-11)
    assert_allclose(vectors.T @ (masses[:, None] * vectors), np.eye(count), atol=1e-7)
    residuals = naive.laplacian(A) @ vectors - masses[:, None] * vectors * values
    scale = min(max(naive.degrees(A).sum() / masses.sum(), values[-1]), 1e4 * values[-1])
    assert np.sqrt(1 / masses @ residuals**2).max() <= 1e-7 * scale + 1e-11


@pytest.mark.parametrize("count", [2, 12])
@pytest.mark.parametrize("name", GRAPHS)
def test_the_pairs_are_the_lowest_and_pass_their_residual(name, count):
    A = GRAPHS[name]
    assert_lowest_pairs(A, np.ones(A.shape[0]), count)
    assert_lowest_pairs(A, naive.degrees(A), count)


def test_many_pairs_of_a_sparse_graph():
    assert_lowest_pairs(GRAPHS["plane"], np.ones(700), 70)


@given(st.integers(2, 400), st.floats(0.5, 6), st.integers(2, 9), st.integers(0, 99))
def test_random_graphs_with_components_and_loops(n, edges_each, count, seed):
    rng = np.random.default_rng(seed)
    ends = rng.integers(n, size=(2, int(n * edges_each)))
    A = naive.joined(*ends, rng.exponential(size=ends.shape[1]), n)
    assert_lowest_pairs(A, rng.uniform(0.1, 10, n), min(count, n))


def chain_value(weights, masses):
    """Return a chain's second eigenvalue by inverse iteration, which needs only running sums."""
    vector = np.arange(len(masses), dtype=float)
    for _ in range(3000):
        vector -= np.average(vector, weights=masses)
        vector /= np.sqrt(masses @ vector**2)
        flows = -np.cumsum(masses * vector)[:-1]
        vector = np.append(0, np.cumsum(flows / weights))
    return 1 / (flows @ (flows / weights))


@pytest.mark.parametrize("n", [60, 3000])
@pytest.mark.parametrize(("weight_decades", "mass_decades"), [(0, 0), (14, 0), (0, 14), (10, 10)])
def test_weights_and_masses_may_span_many_orders_of_magnitude(n, weight_decades, mass_decades):
    A = naive.grid(n, decades=weight_decades)
    masses = 10 ** np.random.default_rng(1).uniform(0, mass_decades, n)
    vector = fiedler_vector(A, masses)
    assert_allclose(masses @ vector**2, 1)
    assert_allclose(naive.energy(A, vector), chain_value(A.diagonal(1), masses), rtol=1e-6)


@pytest.mark.parametrize("size", [10, 150])
def test_the_lightest_bridge_is_found_far_below_the_rounding_of_the_others(size):
    A = naive.cliques([size] * 4, [1e-17, 1e-23, 1e-20])
    cut = spectral_bisection(A)
    assert (cut.side.sum(), cut.weight) == (2 * size, 1e-23)


def test_eigenvalues_too_small_to_tell_apart_still_converge():
    A = naive.grid(40, 40, decades=100)
    _, vectors = solve(A, None, 10)
    assert max(naive.energy(A, vector) for vector in vectors.T) < 1e-28


@pytest.mark.parametrize("mass_decades", [0, 20])
@pytest.mark.parametrize("side", [9, 13])
def test_vectors_that_share_their_rounding_converge(side, mass_decades):
    A = naive.grid(side, side, decades=60)
    masses = 10 ** np.random.default_rng(1).uniform(-mass_decades, 0, side**2)
    values, vectors = solve(A, masses, 20)
    assert_allclose(vectors.T @ (masses[:, None] * vectors), np.eye(20), atol=1e-7)
    energies = [naive.energy(A, vector) for vector in vectors.T]
    assert_allclose(
        energies,
        values,
        rtol=1e-6,
        atol=1e-28 * (naive.degrees(A) @ vectors**2).max() + 1e-11 * values[-1],
    )


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_unit_of_the_weights_does_not_matter(scale):
    A = GRAPHS["uneven grid"]
    assert_allclose(fiedler_vector(A * scale), fiedler_vector(A), atol=1e-6)


@pytest.mark.parametrize("n", [100, 700])
def test_an_outlier_takes_its_value_from_its_neighbours(n):
    X = np.append(np.linspace(0, 8, n - 3), [-6, 18, 31])[:, None]
    A = np.exp(-cdist(X, X, "sqeuclidean"))
    values, vectors = solve(A, None, 3)
    averages = (A - np.eye(n)) @ vectors / (A - np.eye(n)).sum(axis=1)[:, None]
    assert_allclose((1 - values) * vectors, averages, atol=1e-4 * abs(vectors[:-3]).max())


def test_a_disconnected_graph_is_split_between_components():
    A = sparse.block_diag([naive.grid(3), naive.grid(9), np.zeros((1, 1))], "csr")
    cut = spectral_bisection(A)
    assert cut.weight == 0
    assert len(set(cut.side[3:12])) == 1


def test_a_vertex_without_mass_follows_the_others():
    A = sparse.block_diag([naive.grid(300), np.zeros((1, 1))], "csr")
    masses = naive.degrees(A)
    assert_allclose(
        abs(fiedler_vector(A, masses)[:-1]), abs(fiedler_vector(A[:-1, :-1], masses[:-1]))
    )
    ends = np.zeros(300)
    ends[[0, -1]] = 1, 3
    assert_allclose(
        fiedler_vector(naive.grid(300), ends), np.linspace(3, -1, 300) / 12**0.5, atol=1e-6
    )


@pytest.mark.usefixtures("four_cores")
@pytest.mark.parametrize("count", [2, 12])
def test_neither_threads_nor_the_length_of_kernel_calls_change_a_bit(count, monkeypatch):
    A = naive.neighbours(8000, 2)
    with fastml.set_threads(1):
        expected = solve(A, None, count)[1]
    monkeypatch.setattr(blocks, "_EDGES_PER_CALL", 10_000)
    monkeypatch.setattr(multilevel, "_SLAB_EDGES", 3000)
    with fastml.set_threads(3):
        assert_array_equal(solve(A, None, count)[1], expected)


def test_running_out_of_steps_is_reported(monkeypatch):
    monkeypatch.setattr(iteration, "_MOST_STEPS", 1)
    with pytest.warns(ConvergenceWarning, match="did not reach"):
        fiedler_vector(GRAPHS["chain"])
