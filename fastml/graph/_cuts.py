"""Spectral bisection, and its two halves."""

from typing import Any

import numpy as np

from fastml._algorithms.graph.adjacency import Graph
from fastml._algorithms.graph.eigen import NOT_CONVERGED, TOLERANCE, lowest_eigenpairs
from fastml._algorithms.graph.sweep import Cut, best_prefix_cut
from fastml._protocol.affinities import check_amounts
from fastml._protocol.ecosystem import ConvergenceWarning
from fastml._protocol.estimator import warn
from fastml._protocol.inputs import check_vector
from fastml._protocol.parameters import one_of, real
from fastml.graph._inputs import check_graph

_CRITERION = one_of("sparsity", "conductance")


def fiedler_vector(A: Any, masses: Any = None, *, tol: float = TOLERANCE) -> np.ndarray:
    """Return the second eigenvector of L v = lambda M v, where L is the graph's Laplacian.

    Parameters
    ----------
    A : array or sparse matrix of shape (n, n)
        Symmetric, non-negative edge weights. The diagonal is ignored.
    masses : array of shape (n,), default=None
        The non-negative diagonal of M; ones by default. The degrees give the normalised cut.
    tol : float, default=1e-7
        The greatest norm of the residual L v - lambda M v, relative to the mean eigenvalue, or to
        10,000 times lambda if that is less.

    Returns
    -------
    ndarray of shape (n,)
        The vector, with `masses @ v == 0`, `masses @ v**2 == 1` and its largest element positive.
        On a disconnected graph it sets the heaviest component against the others.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.graph import fiedler_vector
    >>> path = np.eye(3, k=1) + np.eye(3, k=-1)
    >>> fiedler_vector(path, masses=[2, 1, 1]).round(2)
    array([-0.46,  0.2 ,  0.73])
    """
    graph = check_graph(A)
    return _fiedler_vector(graph, check_amounts(masses, "masses", graph.n_vertices, 2), tol)


def sweep_cut(A: Any, vector: Any, masses: Any = None, *, criterion: str = "sparsity") -> Cut:
    """Sort the vertices by `vector`, and return the best of the n - 1 prefix cuts.

    Parameters
    ----------
    A : array or sparse matrix of shape (n, n)
        Symmetric, non-negative edge weights. The diagonal is ignored.
    vector : array of shape (n,)
        A value for each vertex. Equal values keep the order of their vertices.
    masses : array of shape (n,), default=None
        The non-negative mass of each vertex; ones by default.
    criterion : {"sparsity", "conductance"}, default="sparsity"
        Divide a cut's weight by the product of the two sides' masses, or by the lesser of them.

    Returns
    -------
    Cut
        A named tuple of `side` (True for the vertices before the cut), the cut's `weight`, its
        `score`, and the `profile` of all n - 1 scores, infinite where a side has no mass.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.graph import sweep_cut
    >>> path = np.diag([3, 1, 3], k=1)
    >>> sweep_cut(path + path.T, [0.1, 0.2, 0.3, 0.4])
    Cut(side=array([ True,  True, False, False]), weight=1.0, score=0.25,
        profile=array([1.  , 0.25, 1.  ]))
    """
    _CRITERION.check("criterion", criterion)
    graph = check_graph(A)
    masses = check_amounts(masses, "masses", graph.n_vertices, 2)
    return best_prefix_cut(graph, check_vector(vector, "vector", len(masses)), masses, criterion)


def spectral_bisection(
    A: Any, masses: Any = None, *, criterion: str = "sparsity", tol: float = TOLERANCE
) -> Cut:
    """Cut a graph in two, by a sweep of its Fiedler vector.

    Parameters
    ----------
    A : array or sparse matrix of shape (n, n)
        Symmetric, non-negative edge weights. The diagonal is ignored.
    masses : array of shape (n,), default=None
        The non-negative mass of each vertex; ones by default.
    criterion : {"sparsity", "conductance"}, default="sparsity"
        As in `sweep_cut`.
    tol : float, default=1e-7
        As in `fiedler_vector`.

    Returns
    -------
    Cut
        As from `sweep_cut`.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.graph import spectral_bisection
    >>> path = np.diag([3, 3, 1, 3], k=1)
    >>> cut = spectral_bisection(path + path.T)
    >>> cut.side, cut.weight
    (array([ True,  True,  True, False, False]), 1.0)
    """
    _CRITERION.check("criterion", criterion)
    graph = check_graph(A)
    masses = check_amounts(masses, "masses", graph.n_vertices, 2)
    return best_prefix_cut(graph, _fiedler_vector(graph, masses, tol), masses, criterion)


def _fiedler_vector(graph: Graph, masses: np.ndarray, tol: float) -> np.ndarray:
    real(0).check("tol", tol)
    pairs = lowest_eigenpairs(graph, masses, 2, tol)
    if not pairs.converged:
        warn(f"fiedler_vector did not converge: {NOT_CONVERGED}", ConvergenceWarning)
    return pairs.vectors[:, 1].copy()
