"""PageRank."""

from typing import Any

import numpy as np

from fastml._algorithms.graph.pagerank import stationary_ranks
from fastml._protocol.affinities import check_amounts
from fastml._protocol.ecosystem import ConvergenceWarning
from fastml._protocol.estimator import warn
from fastml._protocol.parameters import real
from fastml.graph._inputs import check_graph


def pagerank(
    A: Any, damping: float = 0.85, *, personalization: Any = None, tol: float = 1e-6
) -> np.ndarray:
    """Return the share of its time that a random walk with restarts spends at each vertex.

    Parameters
    ----------
    A : array or sparse matrix of shape (n, n)
        A[i, j] is the non-negative weight of the edge from i to j. Loops count.
    damping : float, default=0.85
        The chance, below one, that a step follows an edge. Otherwise the walk restarts, as it
        always does at a vertex that no edge leaves.
    personalization : array of shape (n,), default=None
        Non-negative weights of the vertices at which the walk restarts; equal by default.
    tol : float, default=1e-6
        The greatest sum of the ranks' absolute errors.

    Returns
    -------
    ndarray of shape (n,)
        The ranks, which sum to one.

    Examples
    --------
    >>> from fastml.graph import pagerank
    >>> pagerank([[0, 1, 1], [0, 0, 1], [0, 0, 0]]).round(3)
    array([0.198, 0.282, 0.521])
    """
    real(0, 1, "[)").check("damping", damping)
    real(1e-14).check("tol", tol)
    graph = check_graph(A, directed=True)
    restart = check_amounts(personalization, "personalization", graph.n_vertices, 1)
    restart = restart / restart.max()
    ranks, error = stationary_ranks(graph, float(damping), restart / restart.sum(), tol)
    if not error <= tol:
        warn(
            f"pagerank did not converge: its error may be {error:.1g}. Lower damping or raise tol.",
            ConvergenceWarning,
        )
    return ranks
