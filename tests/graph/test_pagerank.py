import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fastml._algorithms.graph import pagerank as driver
from fastml.graph import pagerank
from tests.reference import graph as naive


@given(st.integers(1, 80), st.sampled_from([0, 0.5, 0.85, 0.99]), st.integers(0, 99))
def test_directed_graphs_with_loops_dangling_vertices_and_personalisation(n, damping, seed):
    rng = np.random.default_rng(seed)
    A = sparse.csr_array((rng.random(2 * n), rng.integers(n, size=(2, 2 * n))), shape=(n, n))
    restart = rng.integers(3, size=n) + (np.arange(n) == 0)
    ranks = pagerank(A, damping, personalization=restart)
    assert abs(ranks - naive.pagerank(A, damping, restart)).sum() < 1e-6
    assert ranks.min() >= 0
    assert_allclose(ranks.sum(), 1)


GRAPHS = {
    "grid": naive.grid(20, 15),
    "caves": naive.cliques([5, 40, 20, 90], [1, 1, 1]),
    "cycle": np.roll(np.eye(200), 1, axis=1),
    "reversed cycle": np.roll(np.eye(200), -1, axis=1),
    "no edges": np.zeros((5, 5)),
}


@pytest.mark.parametrize(("damping", "tol"), [(0.85, 1e-6), (0.85, 1e-12), (0.995, 1e-6)])
@pytest.mark.parametrize("A", GRAPHS.values(), ids=GRAPHS)
def test_the_error_is_within_the_tolerance(A, damping, tol):
    restart = np.arange(A.shape[0]) ** 4.0
    ranks = pagerank(A, damping, personalization=restart, tol=tol)
    assert abs(ranks - naive.pagerank(A, damping, restart)).sum() < tol


def test_each_row_may_have_its_own_unit():
    A = naive.grid(4, 3).toarray()
    units = np.resize([1e308, 1, 1e-315], (12, 1))
    assert_allclose(pagerank(A * units), pagerank(A), atol=1e-6)


def test_running_out_of_sweeps_is_reported(monkeypatch):
    monkeypatch.setattr(driver, "_MOST_SWEEPS", 2)
    with pytest.warns(ConvergenceWarning, match="Lower damping"):
        pagerank(GRAPHS["caves"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"damping": 1}, r"damping must be a number in \[0, 1\)"),
        ({"personalization": [0, 0]}, "positive personalization"),
        ({"personalization": [1, -1]}, "personalization must be non-negative"),
        ({"A": [[0, -1], [1, 0]]}, "must be non-negative"),
    ],
)
def test_a_bad_argument_gets_a_clear_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        pagerank(**{"A": np.ones((2, 2))} | arguments)
