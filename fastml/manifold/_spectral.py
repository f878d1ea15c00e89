"""Spectral embedding, or Laplacian eigenmaps (Belkin and Niyogi, 2003)."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.gram import Kernel
from fastml._algorithms.graph.adjacency import Graph, graph_of
from fastml._algorithms.graph.affinity import affinity_graph
from fastml._algorithms.graph.eigen import NOT_CONVERGED, lowest_eigenpairs
from fastml._protocol.affinities import (
    AFFINITY,
    PRECOMPUTED,
    SPECTRAL_RULES,
    as_users_hold,
    checked_affinity,
)
from fastml._protocol.ecosystem import ConvergenceWarning, Tags
from fastml._protocol.estimator import Estimator, fitting, warn
from fastml._protocol.inputs import FLOAT64, check_features, check_matrix
from fastml._protocol.parameters import BOOLEAN, NONE, integer, real
from fastml._protocol.state import require


class SpectralEmbedding(Estimator):
    """Coordinates that keep the rows that have a high affinity close together.

    They are the eigenvectors of L v = lambda D v that follow the constant one, for the Laplacian L
    and the degrees D of the affinity graph.

    Parameters
    ----------
    n_components : int, default=2
        The number of coordinates.
    affinity : str or callable, default="nearest_neighbors"
        "nearest_neighbors"; "rbf"; "precomputed" if X is a symmetric matrix of non-negative
        affinities; "precomputed_nearest_neighbors" if X holds distances; or a function from X to
        its affinity matrix.
    gamma : float, default=None
        The coefficient in exp(-gamma * distance**2); 1 / n_features by default.
    random_state : int, random generator or None, default=None
        All values lead to the same result, since the solver's start is fixed.
    eigen_solver : {"arpack", "lobpcg", "amg"} or None, default=None
        All lead to the same eigenvectors, so fastml picks its method by the graph.
    eigen_tol : float or "auto", default="auto"
        As `tol` in `fastml.graph.fiedler_vector`.
    n_neighbors : int, default=None
        The neighbours of each row, itself included; a tenth of the rows by default.
    n_jobs : int, default=None
        The threads to use; all cores by default.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The coordinates.
    affinity_matrix_ : array or sparse matrix of shape (n_samples, n_samples)
        The graph.
    n_neighbors_ : int
        The number of neighbours, if the affinity uses them.
    gamma_ : float
        The coefficient, if the affinity is "rbf".

    Examples
    --------
    >>> from fastml.manifold import SpectralEmbedding
    >>> X = [[0], [1], [3], [6], [10]]
    >>> SpectralEmbedding(1, n_neighbors=2).fit_transform(X).ravel().argsort()
    array([0, 1, 2, 3, 4])
    """

    _rules: ClassVar = {
        **SPECTRAL_RULES,
        "n_components": integer(1),
        "affinity": AFFINITY,
        "gamma": real(0) | NONE,
        "n_neighbors": integer(1) | NONE,
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        affinity: Any = "nearest_neighbors",
        gamma: float | None = None,
        random_state: Any = None,
        eigen_solver: str | None = None,
        eigen_tol: float | str = "auto",
        n_neighbors: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.affinity = affinity
        self.gamma = gamma
        self.random_state = random_state
        self.eigen_solver = eigen_solver
        self.eigen_tol = eigen_tol
        self.n_neighbors = n_neighbors
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the graph of X, and find its rows' coordinates."""
        X = check_features(self, X, reset=True, accept_sparse=True, min_rows=2)
        n_neighbors = self.n_neighbors or max(X.shape[0] // 10, 1)
        affinity: Any = (
            checked_affinity(self.affinity) if callable(self.affinity) else self.affinity
        )
        if self.affinity == "rbf":
            self.gamma_ = 1 / X.shape[1] if self.gamma is None else self.gamma
            affinity = Kernel("rbf", float(self.gamma_))
        elif self.affinity in ("nearest_neighbors", "precomputed_nearest_neighbors"):
            self.n_neighbors_ = n_neighbors
        matrix, graph = affinity_graph(X, affinity, n_neighbors)
        self.affinity_matrix_ = as_users_hold(matrix, self.affinity)
        self.embedding_ = _embed(graph, None, self.n_components, True, self.eigen_tol)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return `embedding_`."""
        return self.fit(X).embedding_

    def _check_state(self) -> None:
        require(np.ndim(self.embedding_) == 2, "embedding_ is a matrix")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.affinity in PRECOMPUTED
        return tags


def spectral_embedding(
    adjacency: Any,
    *,
    n_components: int = 8,
    eigen_solver: str | None = None,
    random_state: Any = None,
    eigen_tol: float | str = "auto",
    norm_laplacian: bool = True,
    drop_first: bool = True,
) -> np.ndarray:
    """Return the lowest eigenvectors of a graph's Laplacian.

    Parameters
    ----------
    adjacency : array or sparse matrix of shape (n, n)
        Symmetric, non-negative edge weights. The diagonal is ignored.
    n_components : int, default=8
        The number of eigenvectors.
    eigen_solver, random_state, eigen_tol : optional
        As in `SpectralEmbedding`.
    norm_laplacian : bool, default=True
        Whether the vertices' masses are their degrees, or ones.
    drop_first : bool, default=True
        Whether to skip the constant eigenvector.

    Returns
    -------
    ndarray of shape (n, n_components)
        The eigenvectors, in columns.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.manifold import spectral_embedding
    >>> path = np.diag([2, 1], k=1)
    >>> spectral_embedding(path + path.T, n_components=1, norm_laplacian=False).round(2)
    array([[-0.58],
           [-0.21],
           [ 0.79]])
    """
    options = {"eigen_solver": eigen_solver, "random_state": random_state, "eigen_tol": eigen_tol}
    for name, value in {**options, "n_components": n_components}.items():
        SpectralEmbedding._rules[name].check(name, value)
    BOOLEAN.check("norm_laplacian", norm_laplacian)
    BOOLEAN.check("drop_first", drop_first)
    matrix = check_matrix(adjacency, "adjacency", dtypes=FLOAT64, accept_sparse=True)
    masses = None if norm_laplacian else np.ones(matrix.shape[0])
    return _embed(graph_of(matrix, "adjacency"), masses, n_components, drop_first, eigen_tol)


def _embed(
    graph: Graph, masses: np.ndarray | None, n_components: int, drop_first: bool, tol: float | str
) -> np.ndarray:
    first, n_components = int(drop_first), int(n_components)
    if n_components + first > graph.n_vertices:
        raise ValueError(
            f"n_components must be at most {graph.n_vertices - first} for "
            f"n_samples={graph.n_vertices}; got {n_components}."
        )
    values, vectors, converged = lowest_eigenpairs(graph, masses, n_components + first, tol)
    if not converged:
        warn(f"The spectral embedding did not converge: {NOT_CONVERGED}", ConvergenceWarning)
    if np.count_nonzero(values == 0) > 1:
        warn(
            "Graph is not fully connected, so the first coordinates only tell its components "
            "apart. Raise n_neighbors or lower gamma to join them."
        )
    return np.ascontiguousarray(vectors[:, first:])
